import subprocess
import sys

import numpy as np
import pytest

import jaxreg
from jaxreg import InputError, plots
from jaxreg.sampling import sample_rows

RATES = {"alpha": [0.001, 0.1, 1, 3], "steps": 200}


def titles(figure):
    return [ax.get_title() for ax in figure.axes if ax.get_title()]


@pytest.mark.parametrize(
    ("options", "starts", "reads_rows"),
    [
        (RATES, ["Learning", "Where"], False),
        ({"degree": [1, 5, 7]}, ["Error against degree", "Fit of degree"], True),
        ({"l2": [0, 1]}, ["Error against l2", "Fit"], True),
        ({"degree": [1, 5], "folds": 0}, ["Error against degree"], False),
        ({"alpha": 0.1, "scale": ["max", "zscore"], "steps": 20}, ["Learning", "Where each run"], False),
        ({"solver": "direct"}, ["Fit"], True),
        (
            {**RATES, "degree": [2, 5]},
            ["Learning", "Verdicts", "Error against degree", "Fit of degree 5"],
            True,
        ),
        ({**RATES, "alpha": [5, 6, 1e9, 1e300], "degree": [2, 5]}, ["Learning", "Verdicts"], False),
        ({**RATES, "alpha": [5, 6, 1e9, 1e300]}, ["Learning", "Where"], False),
    ],
)
def test_a_sweep_gets_the_panels_that_suit_it(wave, options, starts, reads_rows):
    reads = []
    figure = plots.sweep_figure(
        jaxreg.sweep(*wave, **options), lambda: reads.append(1) or sample_rows(*wave, {}, 50)
    )
    figure.draw_without_rendering()
    assert len(titles(figure)) == len(starts) and all(map(str.startswith, titles(figure), starts))
    assert len(reads) == reads_rows
    assert all(ax.get_xlabel() and (ax.get_ylabel() or ax.yaxis_inverted()) for ax in figure.axes)


def test_a_fit_gets_the_panels_that_suit_it(H, wave):
    one = plots.fit_figure(jaxreg.fit(*wave), lambda: sample_rows(*wave, {}, 50))
    assert titles(one) == ["Fit (50 of 60 rows)", "Residuals (50 of 60 rows)"]
    several = plots.fit_figure(jaxreg.fit(*H, alpha=0.5, steps=200), lambda: sample_rows(*H, {}, 100))
    assert titles(several) == [
        "Actual against predicted",
        "Residuals",
        "Coefficients, 95% intervals",
        "gd at α 0.5: converged",
    ]


def test_a_lone_category_is_not_drawn_as_a_curve():
    table = {"town": ["north", "south"] * 10, "price": np.arange(20.0) % 6}
    figure = plots.fit_figure(jaxreg.fit(table), lambda: sample_rows(table, None, {}, 100))
    assert titles(figure)[0] == "Actual against predicted"


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_the_suffix_chooses_the_format(ax, tmp_path, name, start):
    plots.save(ax, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(ax, tmp_path):
    (old := tmp_path / "old.png").write_text("old")
    with pytest.raises(InputError, match="unknown picture format 'csv'"):
        plots.save(ax, tmp_path / "a.csv")
    with pytest.raises(InputError, match="cannot write"):
        plots.save(ax, tmp_path / "absent" / "a.png")
    ax.set_title(r"$\oops$")
    with pytest.raises(ValueError, match="oops"):
        plots.save(ax, old)
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"


def test_only_a_picture_without_axes_touches_pyplot_and_none_changes_settings(tmp_path):
    program = """
import sys, matplotlib, jaxreg
from jaxreg import plots
from jaxreg.sampling import sample_rows
matplotlib.use("agg")
before, data = dict(matplotlib.rcParams), ([0, 1, 2, 3], [1, 3, 5, 8])
plots.save(plots.fit_figure(jaxreg.fit(*data), lambda: sample_rows(*data, {}, 10)), "fit.png")
assert "matplotlib.pyplot" not in sys.modules and "jax" not in sys.modules
ax = plots.scatter(*data)
assert sys.modules["matplotlib.pyplot"].gca() is ax and dict(matplotlib.rcParams) == before
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
