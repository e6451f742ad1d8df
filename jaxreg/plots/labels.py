"""Users' names as labels: short enough to fit, and still told apart."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from jaxreg.runtime.errors import printable

_LONGEST = 1000
# A word of snake_case, CamelCase or prose with what follows it, or any other character.
_WORD = re.compile(r"\(?(?:[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+(?:[.,]\d+)*)[ _./:,-]*|.")
_PIECE = 4


def named(name: object, width: int = 40, among: Sequence[str] = ()) -> str:
    """On one line that fits a panel, and distinct from those others."""
    return shortened([*among, str(name)], width)[-1]


def shortened(names: Sequence[str], width: int = 40) -> list[str]:
    """A long name loses the words that it shares with the others first, and then its middle."""
    texts = [printable(name, _LONGEST) for name in names]
    if all(width_of(text) <= width for text in texts):
        return texts
    words = {text: _words(text, width // 2) for text in texts}
    shared = Counter(word for own in words.values() for word in set(own))
    labels: dict[str, str] = {}
    taken = {text for text in texts if width_of(text) <= width}
    for text, own in words.items():
        label = stem = text if width_of(text) <= width else _elided(own, shared, width)
        number = 1
        while label != text and label in taken:
            label = f"{stem} ({(number := number + 1)})"
        labels[text] = label
        taken.add(label)
    return [labels[text] for text in texts]


def _elided(words: list[str], shared: Counter[str], width: int) -> str:
    def worth(place: int) -> tuple[bool, int, float]:
        vital = place == 0 or words[place] in ("*", "=", "^")
        return vital, -shared[words[place]], abs(place - len(words) / 2)

    kept = list(words)
    for place in sorted(range(len(words)), key=worth):
        kept[place] = "…"
        if width_of(label := re.sub("…+", "…", "".join(kept))) <= width:
            break
    return label


def wrapped(label: str, width: int) -> str:
    """Broken between words only, unless one word is wider than a line."""
    lines = [""]
    for word in _words(label, width):
        if lines[-1] and word[0] not in "*=^) " and width_of(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)


def _words(text: str, longest: int) -> list[str]:
    words: list[str] = []
    for word in _WORD.findall(text):
        step = len(word) if width_of(word) <= longest else _PIECE
        words += (word[start : start + step] for start in range(0, len(word), step))
    return words


def width_of(text: str) -> int:
    """In Latin letters, of which an East Asian character is as wide as two."""
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)
