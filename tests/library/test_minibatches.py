import numpy as np
import pytest

import jaxreg
from tests.library import oracles
from tests.library.oracles import assert_close, parameters

RATES = [0.003, 0.02]


@pytest.mark.parametrize(
    ("batch_size", "options", "oracle", "cost"),
    [
        (1, {}, {}, {}),
        (1, {"solver": "adam"}, {"rule": oracles.adam}, {"l2": 0.1}),
        (1, {"solver": "momentum"}, {"rule": oracles.momentum}, {"loss": "log_cosh", "delta": 2.0}),
        (7, {}, {}, {"loss": "huber", "delta": 0.7, "l2": 0.1}),
        (7, {"schedule": "linear"}, {"schedule": lambda done: 1 - done / 30}, {}),
        (1000, {}, {}, {}),
    ],
)
def test_batches_follow_a_plain_loop(data, batch_size, options, oracle, cost):
    runs = jaxreg.sweep(*data, alpha=RATES, batch_size=batch_size, epochs=5, seed=3, **options, **cost)
    for model in runs:
        history, theta = oracles.descend_in_batches(
            oracles.design(data[0]), data[1], model.alpha, 5, batch_size, 3, **oracle, **cost
        )
        assert_close(model.history, history)
        assert_close(parameters(model), theta)


@pytest.mark.parametrize("columns", [1, 16, 70])
def test_single_rows_at_many_rates_and_widths(columns):
    X, y = oracles.problem(columns=columns)
    runs = jaxreg.sweep(X, y, solver="sgd", alpha=np.geomspace(1e-4, 1e-2, 32), epochs=5)
    assert_close(runs.history[-1], oracles.descend_in_batches(oracles.design(X), y, 1e-2, 5, 1, 0)[0])


def test_steps_count_updates_and_may_end_within_an_epoch(data):
    model = jaxreg.sweep(*data, alpha=RATES, batch_size=7, steps=26)[1]
    Z, cut_short = oracles.design(data[0]), lambda done: done < 26
    history, theta = oracles.descend_in_batches(Z, data[1], RATES[1], 5, 7, 0, schedule=cut_short)
    assert_close([*model.history, *parameters(model)], [*history, *theta])


def test_the_seed_decides_the_order(data):
    first, again, other = (
        jaxreg.sweep(*data, solver="sgd", alpha=RATES, epochs=5, seed=s) for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.history, again.history)
    assert (first.history != other.history).all()


@pytest.mark.parametrize(("seed", "unit", "offset"), [(0, 1, 0), (1, 1e-8, 0), (2, 1e9, 0), (3, 1, 1e6)])
def test_default_sgd_finds_the_weights_whatever_the_seed_and_units(H, seed, unit, offset):
    X, y = H[0], unit * H[1] + offset
    model = jaxreg.fit(X, y, solver="sgd", seed=seed)
    np.testing.assert_allclose(parameters(model), oracles.ridge(oracles.design(X), y), rtol=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.geomspace(0.01, 100, 100)},
        {"weights": np.arange(100) % 3},
        {"l2": 50},
        {"scale": "mean"},
        {"loss": "huber"},
        {"loss": "log_cosh"},
    ],
    ids=["uneven weights", "zero weights", "ridge", "mean", "huber", "log_cosh"],
)
def test_default_sgd_finds_the_optimum_of_other_costs(H, options):
    model, exact = jaxreg.fit(*H, solver="sgd", **options), jaxreg.fit(*H, **options)
    assert oracles.rmse(model.predict(H[0]), exact.predict(H[0])) < 0.02 * H[1].std()


def test_default_sgd_survives_unscaled_columns_and_admits_it_is_slow(H):
    with pytest.warns(jaxreg.ConvergenceWarning):
        assert jaxreg.fit(*H, solver="sgd", scale="none").r2 > 0.5
