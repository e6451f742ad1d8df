"""Numbers and names as they stand in sentences."""

import math
import re

from markupsafe import Markup, escape

from jaxreg.runtime.errors import printable
from jaxreg.runtime.text import short

_LONG_RUN = re.compile(r"(\S{21,})")
_BETWEEN_WORDS = re.compile(r"(?<=[_*=/.:])(?=[^\W\d]|\()|(?<=[_*=])(?=\d)|(?<=[a-z])(?=[A-Z])")
_LOSS_NAMES = {"huber": "Huber", "poisson": "Poisson", "log_cosh": "log-cosh"}


def amount(number: float, digits: int = 3) -> str:
    """For prose: 68,700 rather than 6.87e4."""
    text = short(number, digits)
    is_large = min(1000, 10**digits - 0.5) <= abs(number) < 1e9
    return f"{float(text):,.0f}" if is_large and float(text).is_integer() else text


def share(fraction: float) -> str:
    """A percentage that is never rounded up to 100."""
    if not 0.995 <= fraction < 1:
        return f"{fraction:.0%}"
    decimals = -math.ceil(math.log10(1 - fraction)) - 1
    return f"{fraction:.{decimals}%}" if decimals <= 3 else "over 99.999%"


def in_full(name: str) -> str:
    """A page has room for a whole name, which keeps it distinct."""
    return printable(name, 500)


def loss_name(loss: str) -> str:
    return f"{_LOSS_NAMES.get(loss) or printable(loss)} loss"


def breakable(text: object) -> Markup:
    """Escaped, with places where a line may break between the words of a long name."""
    runs = _LONG_RUN.split(str(text))
    parts = (_BETWEEN_WORDS.split(run) if index % 2 else [run] for index, run in enumerate(runs))
    return Markup().join(Markup("<wbr>").join(map(escape, words)) for words in parts)
