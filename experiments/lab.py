"""What a lab script is handed: its data, and a record of its figures beside the published ones."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from experiments import course
from jaxreg import plots

_MOST_SHOWN = 44


class Lab:
    def __init__(self, name: str, data: Path, out: Path) -> None:
        self.name, self._data, self._out = name, data, out
        self.synthetic = False
        self.figures: list[dict[str, object]] = []
        self.claims: dict[str, bool] = {}
        self._pictures: list[str] = []

    def load(self, file: str) -> tuple[np.ndarray, np.ndarray]:
        """X and y from one of the course's files, or from a stand-in if it is absent."""
        if (self._data / file).exists():
            table = course.read(self._data / file)
        else:
            print(f"{file} is not in {self._data}: using a synthetic stand-in, and claiming no match.")
            table, self.synthetic = course.stand_in(file), True
        return table[:, :-1], table[:, -1]

    def compare(self, name: str, computed: ArrayLike, published: str) -> None:
        """`published` is words or numbers between spaces. Numbers must agree to the digits that it shows."""
        if self.synthetic:
            self.note(name, computed)
            return
        values, expected = np.ravel(computed).tolist(), published.split()
        match = len(values) == len(expected) and all(map(agrees, values, expected))
        self._record(name, values, " ".join(map(_written_like, values, expected)), published, match)

    def note(self, name: str, computed: ArrayLike, published: str | None = None) -> None:
        """A figure with nothing to match, or whose published value came from one random run."""
        values = np.ravel(computed).tolist()
        shown = " ".join(value if isinstance(value, str) else f"{value:.6g}" for value in values)
        self._record(name, values, shown, None if self.synthetic else published, None)

    def claim(self, statement: str, holds: bool | np.bool) -> None:
        """Something that must be true on the course's data and on stand-ins alike."""
        self.claims[statement] = bool(holds)
        print(f"  {'ok' if holds else 'FAILS':9}{statement}")

    def save(self, name: str, figure: Figure) -> None:
        if self.synthetic:
            figure.suptitle("Synthetic stand-in data", fontsize=9, x=0.01, ha="left")
        self._pictures.append(f"{self.name}-{name}.png")
        plots.save(figure, self._out / self._pictures[-1])

    def finish(self) -> None:
        results = {"synthetic": self.synthetic, "figures": self.figures, "claims": self.claims}
        text = json.dumps(
            {"lab": self.name, **results, "pictures": self._pictures}, indent=1, allow_nan=False
        )
        (self._out / f"{self.name}.json").write_text(text + "\n")

    def _record(
        self,
        name: str,
        values: list[float] | list[bool],
        shown: str,
        published: str | None,
        match: bool | None,
    ) -> None:
        strict = [value if isinstance(value, str) or np.isfinite(value) else None for value in values]
        self.figures.append({"name": name, "computed": strict, "published": published, "match": match})
        verdict = {True: "ok", False: "MISMATCH", None: ""}[match]
        gap = f"\n{'':41}" if len(shown) > _MOST_SHOWN else "  "
        print(f"  {verdict:9}{name:39} {shown}" + (f"{gap}published {published}" if published else ""))


def agrees(value: float | str, published: str) -> bool:
    """To the digits shown or to a relative 1e-11, whichever is looser."""
    if isinstance(value, str):
        return value == published
    half_unit = 0.5 * 10.0 ** int(Decimal(published).as_tuple().exponent)
    return abs(value - float(published)) <= max(half_unit, 1e-11 * abs(float(published)))


def _written_like(value: float | str, published: str) -> str:
    if isinstance(value, str):
        return value
    mantissa, scientific, _ = published.partition("e")
    text = f"{value:.{len(mantissa.partition('.')[2])}{scientific or 'f'}}"
    return text.replace("e+0", "e").replace("e-0", "e-")
