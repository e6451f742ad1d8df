"""Scales, batch sizes, seeds and named optimizers as the axes of a sweep."""

import itertools

import numpy as np
import optax
import pytest

import jaxreg
from tests.library.oracles import assert_close


def test_each_run_is_the_sweep_of_its_own_settings(data):
    axes = {"seed": [3, 1], "scale": ["max", "zscore"], "batch_size": [8, None], "alpha": [0.01, 0.1]}
    runs = jaxreg.sweep(*data, **axes, epochs=6, folds=2)
    assert runs.varied() == ["scale", "batch_size", "seed", "alpha"]
    for run, (seed, scale, size, alpha) in enumerate(itertools.product(*axes.values())):
        length = {"batch_size": size, "epochs": 6} if size else {"steps": 6}
        alone = jaxreg.sweep(*data, seed=seed, scale=scale, alpha=alpha, folds=2, **length)
        assert (runs.seed[run], runs[run].scale, np.nan_to_num(runs.batch_size[run])) == (
            seed,
            scale,
            size or 0,
        )
        assert_close([*runs.history[run], runs.cv_mse[run]], [*alone.history[0], *alone.cv_mse])
        assert_close(runs[run].predict(data[0]), alone[0].predict(data[0]))
    assert_close(runs.initial_cost, np.full(16, np.mean(data[1] ** 2) / 2))
    assert runs.replicas.tolist() == [[run, run + 8] for run in range(8)]


def test_each_scale_gets_rates_around_its_own_limit(H):
    runs = jaxreg.sweep(*H, scale=["none", "zscore"])
    np.testing.assert_allclose(runs.alpha_max, np.repeat([4.51079e-7, 1.86814], 12), rtol=1e-5)
    assert runs.best.scale == "zscore"
    assert runs.advice.startswith("use scale zscore, alpha")


def test_with_a_penalty_the_scales_are_models_to_rank(H):
    runs = jaxreg.sweep(*H, scale=["max", "zscore", "none"], l2=0.5)
    expected = [jaxreg.fit(*H, scale=scale, l2=0.5, folds=5).cv_mse for scale in runs.scale]
    assert_close(runs.cv_mse, expected)
    assert runs.best_index == np.argmin(expected)


def test_seeds_are_one_line_of_the_table_and_no_lucky_one_wins(data):
    runs = jaxreg.sweep(*data, solver="sgd", alpha=[0.002, 0.01, 0.03, 0.1], epochs=8, seed=range(12))
    costs = runs.cost.reshape(12, 4)
    assert runs.best_index == costs.mean(axis=0).argmin()
    lines = repr(runs).splitlines()
    assert len(lines) == 6
    assert f"{costs[:, 0].mean():.6g} ± {costs[:, 0].std(ddof=1):.2g}" in lines[1]
    assert runs.to_frame().groupby("alpha").seed.nunique().tolist() == [12] * 4


def test_seeds_repeat_the_cross_validation(data):
    runs = jaxreg.sweep(*data, degree=[1, 2, 3], seed=[0, 1, 2])
    each = [jaxreg.sweep(*data, degree=[1, 2, 3], seed=seed).cv_mse for seed in range(3)]
    assert_close(runs.cv_mse, np.ravel(each))
    assert runs.best_index == np.mean(each, axis=0).argmin()


def test_optimizers_go_by_the_names_given(data):
    named = {"plain descent": "gd", "Nesterov's way": lambda alpha: optax.sgd(alpha, 0.9, nesterov=True)}
    runs = jaxreg.sweep(*data, solver=named, alpha=0.1, steps=20)
    assert runs.solver.tolist() == list(named)
    assert [model.solver for model in runs] == ["gd", "Nesterov's way"]
    assert_close(
        runs.history[1:], jaxreg.sweep(*data, solver=named["Nesterov's way"], alpha=0.1, steps=20).history
    )
    own = jaxreg.sweep_cost(lambda w: (w - 3) ** 2, 0.0, solver=named, alpha=0.1, steps=20)
    assert (own.solver.tolist(), own.initial_cost.tolist()) == (list(named), pytest.approx([9, 9]))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"seed": [1, 1]}, "twice"),
        ({"scale": []}, "empty"),
        ({"batch_size": [4, 0]}, "batch_size"),
        ({"solver": {}}, "empty"),
    ],
)
def test_a_bad_axis_is_named(data, options, said):
    with pytest.raises(jaxreg.InputError, match=said):
        jaxreg.sweep(*data, **options)
    with pytest.raises(jaxreg.InputError, match="use sweep"):
        jaxreg.fit(*data, seed=[1, 2])
