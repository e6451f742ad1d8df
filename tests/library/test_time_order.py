"""Folds for rows in time order, and scikit-learn's splitters."""

import numpy as np
import pytest
from sklearn import model_selection as splitters

import jaxreg
from tests.library import oracles

x = np.arange(200.0)
DRIFTING = x / 2 + np.cumsum(np.random.default_rng(0).normal(size=200))


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}])
def test_a_drifting_series_is_validated_on_blocks(options):
    runs = jaxreg.sweep(x[:160], DRIFTING[:160], degree=range(1, 13), **options)
    # By Huber's own loss, degree 2 is a little better on the blocks, but not by a standard error.
    assert (runs.best.degree, runs.simplest.degree) == (2 if options else 1, 1)
    assert options or oracles.rmse(runs.best.predict(x[160:]), DRIFTING[160:]) == pytest.approx(8.7, abs=0.05)
    assert "blocks" in runs.advice
    assert "blocks" in runs.best.notes[-1]
    blocks = jaxreg.sweep(x[:160], DRIFTING[:160], degree=range(1, 13), folds="blocks", **options)
    np.testing.assert_array_equal(runs.cv_mse, blocks.cv_mse)


def test_a_long_series_in_a_file_with_outliers(tmp_path):
    generator = np.random.default_rng(1)
    y = np.cumsum(generator.normal(size=30_000)) + 1e3 * (generator.random(30_000) < 0.01)
    np.savetxt(
        tmp_path / "t.csv",
        np.column_stack([np.arange(30_000) / 7, y]),
        delimiter=",",
        header="t,y",
        comments="",
    )
    assert "blocks" in jaxreg.sweep(jaxreg.read_table(tmp_path / "t.csv"), degree=[1, 5]).advice


def test_folds_that_were_asked_for_stay():
    assert jaxreg.sweep(x[:160], DRIFTING[:160], degree=range(1, 13), folds=5).best.degree > 5


@pytest.mark.parametrize("noise", [0, 0.05])
def test_sorted_but_independent_rows_stay_shuffled(years, noise):
    y = years[1] + noise * np.random.default_rng(0).normal(size=36)
    runs, shuffled = (jaxreg.sweep(years[0], y, degree=range(1, 16), folds=folds) for folds in (None, 5))
    np.testing.assert_array_equal(runs.cv_mse, shuffled.cv_mse)
    assert "blocks" not in runs.advice


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"scale": "max", "l2": 0.1}], ids=str)
@pytest.mark.parametrize(
    ("folds", "splitter"),
    [
        ("blocks", splitters.KFold(5)),
        ("forward", splitters.TimeSeriesSplit(5)),
        (None, splitters.TimeSeriesSplit(3, gap=4, max_train_size=20)),
        (None, splitters.ShuffleSplit(7, random_state=0)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_held_out_errors_are_those_of_separate_fits(folds, splitter, options):
    X, y = oracles.problem(rows=60, columns=2)
    options = options | {"degree": 2}
    errors = [jaxreg.fit(X[a], y[a], **options).predict(X[b]) - y[b] for a, b in splitter.split(X)]
    model = jaxreg.fit(X, y, folds=folds or splitter, **options)
    assert model.cv_mse == pytest.approx(np.mean(np.concatenate(errors) ** 2), rel=1e-6)
    oracles.assert_close(model.coef, jaxreg.fit(X, y, **options).coef, 1e-6)


@pytest.mark.parametrize("splitter", [splitters.GroupKFold(3), splitters.PredefinedSplit(np.arange(50) % 2)])
def test_a_splitter_that_does_not_suit_the_rows_is_refused(data, splitter):
    with pytest.raises(jaxreg.InputError, match="splitter cannot split the 40 rows"):
        jaxreg.fit(*data, folds=splitter)


def test_a_summary_has_no_order(data):
    with pytest.raises(jaxreg.InputError, match="summary"):
        jaxreg.summarize([data], folds="blocks")
    with pytest.raises(jaxreg.InputError, match="summary"):
        jaxreg.fit(jaxreg.summarize([data], folds=5), folds="blocks")


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ({"degree": [1, 2]}, "highest"),
        ({"degree": [6, 9]}, "lowest"),
        ({"degree": [1, 3, 9]}, None),
        ({"l2": [5, 50]}, "lowest"),
    ],
)
def test_a_best_at_the_edge_of_the_grid_is_pointed_out(grid, words):
    generator = np.random.default_rng(0)
    x = generator.uniform(-1, 2, 40)
    advice = jaxreg.sweep(x, x**3 + 0.1 * generator.normal(size=40), **grid).advice
    assert (f"edge of the grid, the {words}" in advice) if words else "edge" not in advice
