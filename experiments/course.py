"""The course's three data files, seeded stand-ins with their columns and scales, and a lab on either."""

import os
import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from jaxreg import InputError
from jaxreg.experiment import Experiment

FOLDER = Path(__file__).resolve().parent.parent / "data" / "course"
RESTAURANTS, PORTLAND, HOUSES = "ex1data1.txt", "ex1data2.txt", "houses.txt"
HOUSE_COLUMNS = ["size", "bedrooms", "floors", "age"]
STAND_IN_SEED = 0
FOLDER_VARIABLE = "JAXREG_COURSE"


class Lab(Experiment):
    """An experiment on one of the course's files. If that is absent, a stand-in runs and matches nothing."""

    def __init__(self, name: str, file: str) -> None:
        super().__init__(name)
        path = Path(os.environ.get(FOLDER_VARIABLE) or FOLDER) / file
        self.synthetic, self._path = not path.exists(), path
        self.settings(file=file, synthetic=self.synthetic)

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        if self.synthetic:
            print(f"{self._path} is absent: using a synthetic stand-in, and claiming no match.")
            self.settings(seed=STAND_IN_SEED)
        table = stand_in(self._path.name) if self.synthetic else read(self._path)
        return table[:, :-1], table[:, -1]

    def published(self, name: str, value: ArrayLike, figures: str) -> None:
        """Figures that the course prints."""
        self.record(name, value, None if self.synthetic else figures, source="published")

    def expected(self, name: str, value: ArrayLike, figures: str) -> None:
        """Figures of the course's data that the course does not give."""
        self.record(name, value, None if self.synthetic else figures)

    def picture(self, name: str, figure: Figure | Axes) -> Path:
        if self.synthetic:
            figure.figure.supxlabel("Synthetic stand-in data", fontsize=9, x=0.01, ha="left")
        return super().picture(name, figure)


def read(path: Path) -> np.ndarray:
    columns = stand_in(path.name).shape[1]
    try:
        with warnings.catch_warnings(action="ignore"):  # an empty file gets the error below
            # The course takes the first of the houses for a header, so its figures are for the other 99.
            table = np.loadtxt(path, delimiter=",", skiprows=int(path.name == HOUSES), ndmin=2)
    except ValueError:
        table = np.empty((0, 0))
    if table.shape[1] != columns or len(table) < 10:
        raise InputError(f"{path} is not the course's file, which has rows of {columns} numbers")
    return table


def stand_in(file: str) -> np.ndarray:
    random = np.random.default_rng(STAND_IN_SEED)
    if file == RESTAURANTS:
        population = 5 + random.exponential(3.2, 97)
        return np.column_stack([population, 1.2 * population - 4 + random.normal(0, 3, 97)])
    rows, mean_size, spread = (47, 2000, 0.37) if file == PORTLAND else (99, 1400, 0.28)
    size = np.round(mean_size * random.lognormal(-(spread**2) / 2, spread, rows))
    bedrooms = np.clip(np.round(1.5 + 1.4 * size / mean_size + random.normal(0, 0.5, rows)), 1, 5)
    if file == PORTLAND:
        price = 90_000 + 140 * size - 9000 * bedrooms + random.normal(0, 60_000, rows)
        return np.column_stack([size, bedrooms, price])
    floors, age = 1 + (size + random.normal(0, 300, rows) > 1550), np.round(12 + random.exponential(26, rows))
    price = 220 + 0.27 * size - 33 * bedrooms - 67 * floors - 1.5 * age + random.normal(0, 21, rows)
    return np.column_stack([size, bedrooms, floors, age, price])
