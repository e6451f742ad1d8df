"""The command line, as whole processes. The first call starts with an empty compilation cache."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import JAXREG, Finished, alternately, write_table
from benchmarks.race import close, row, seconds, times

ROOT = Path(__file__).resolve().parent.parent
WINE = ROOT.parent / "shared/data/real/winequality-red.csv"
ONE_ADDITION = "import jax; jax.jit(lambda x: x + 1)(1.0).block_until_ready()"
PANDAS_FIT = """import sys, pandas
from sklearn.linear_model import LinearRegression
frame = pandas.read_csv(sys.argv[1])
frame = frame.dropna() if sys.argv[2:] else frame
print(LinearRegression().fit(frame.iloc[:, :-1], frame.iloc[:, -1]).coef_.tolist())"""
PANDAS_PREDICT = """import json, sys, pandas
model, frame = json.load(open(sys.argv[1]))["model"], pandas.read_csv(sys.argv[2])
(frame.iloc[:, :-1] @ model["coef"] + model["intercept"]).to_csv(sys.argv[3], index=False)"""


def _race(
    work: str, ours: list[str], peer: str, theirs: list[str], target: float | None, folder: Path
) -> tuple[str, str]:
    cache = Path(tempfile.mkdtemp(dir=folder))
    (first, warm), (_, other) = alternately([JAXREG + ours, [sys.executable, "-c", *theirs]], cache)
    ratio = other.seconds / warm.seconds
    verdict = "" if target is None else f"{target:.3g}×" + " **missed**" * (ratio < target)
    row(work, seconds(first.seconds), _spent(warm), peer, _spent(other), times(ratio), verdict)
    return warm.output, other.output


def _spent(finished: Finished) -> str:
    return f"{seconds(finished.seconds)}, {finished.megabytes:,.0f} MB"


def run(size: float) -> None:
    small = str(WINE if WINE.exists() else ROOT / "data/diabetes.csv")
    name, rows = Path(small).name, int(2_000_000 * size)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        large, model, out = (str(folder / file) for file in ("large.csv", "model.json", "out"))
        _race("`--help` (target: 0.3 s)", ["--help"], "an empty Python process", [""], None, folder)
        _race(f"`sweep {name}`", ["sweep", small], "import JAX, add once", [ONE_ADDITION], 1 / 1.6, folder)
        for command in (["fit"], ["check"], ["sweep", "--plot", f"{out}.png"], ["report", "--out", out]):
            shown = " ".join([command[0], name, *command[1:2]])
            _race(f"`{shown}`", [*command, small], "import JAX, add once", [ONE_ADDITION], None, folder)

        write_table(Path(large), rows, 20)
        fit = ["fit", large, "--json", "--save", model]
        ours, theirs = _race(
            f"`fit`, {rows:,} × 20 CSV", fit, "pandas + LinearRegression", [PANDAS_FIT, large], 3, folder
        )
        close(json.loads(ours)["coef"], json.loads(theirs))
        stray = str(folder / "stray.csv")
        with open(large, "rb") as clean, open(stray, "wb") as stream:
            for number, line in enumerate(clean, 1):
                stream.write(line + (b"," * 19 + b"\n") * (number % (rows // 100) == 0))
        ours, theirs = _race(
            "`fit`, the same with 100 rows of commas",
            ["fit", stray, "--json"],
            "pandas + LinearRegression",
            [PANDAS_FIT, stray, "dropna"],
            3,
            folder,
        )
        close(json.loads(ours)["coef"], json.loads(theirs))
        predict = ["predict", model, large, "--out", out]
        _race("`predict`, the same CSV", predict, "pandas", [PANDAS_PREDICT, model, large, out], None, folder)
