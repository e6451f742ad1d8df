"""Every loss with every penalty and solver, and the ranking of their runs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import huber
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit

import jaxreg
from jaxreg import plots
from jaxreg.objective.analytic import analytic_gradient
from jaxreg.objective.losses import LOSSES
from tests.library.oracles import assert_close
from tests.models.helpers import assert_optimal, rows, zscores

SMOOTH = [name for name in LOSSES if name != "quantile"]
PENALTIES = [{"l1": 0.08}, {"l1": 0.06, "l2": 0.1}, {"positive": True}]


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_minimisers_meet_the_conditions_for_an_optimum(loss, penalty):
    X, y = rows(loss)
    for solver in ("auto", "newton"):
        model = jaxreg.fit(X, y, loss=loss, solver=solver, **penalty)
        point = (model.scaled_coef, model.scaled_intercept, zscores(X), y)
        dw, db = analytic_gradient(*point, loss=loss, delta=model.delta, l2=model.l2)
        assert_optimal(dw, model.scaled_coef, model.l1, model.positive)
        assert abs(db) < 1e-9
        assert 0 < np.count_nonzero(model.coef) < 4


@pytest.mark.parametrize(
    ("loss", "penalty", "solver"),
    [(loss, PENALTIES[i % 3], "gd") for i, loss in enumerate(LOSSES)]
    + [("squared", PENALTIES[2], solver) for solver in ("lbfgs", "sgd")]
    + [("poisson", PENALTIES[0], solver) for solver in ("momentum", "adam", "lbfgs", "sgd", "bfgs")],
    ids=str,
)
def test_descent_ends_at_the_same_optimum_with_the_same_zeros(loss, penalty, solver):
    X, y = rows(loss)
    options = {"loss": loss, "offset": np.sin(np.arange(300)) / 4, **penalty}
    batches = {"batch_size": 20, "epochs": 300} if solver == "sgd" else {}
    model, expected = jaxreg.fit(X, y, solver=solver, **options, **batches), jaxreg.fit(X, y, **options)
    assert_close(model.scaled_coef, expected.scaled_coef, 1e-2 if batches or loss == "quantile" else 1e-5)
    np.testing.assert_array_equal(model.coef == 0, expected.coef == 0)


def test_plain_descent_on_the_lasso_is_iterative_soft_thresholding():
    X, y = rows()
    Z, w = zscores(X), np.zeros(4)
    for step in jaxreg.sweep(X, y, l1=0.2, alpha=0.3, steps=20, record=True).path[0]:
        w -= 0.3 * (Z @ w - y) @ Z / 300
        w = np.sign(w) * np.maximum(abs(w) - 0.3 * 0.2, 0)
        assert_close(step[1:], w)


HELD_OUT = {
    "logistic": metrics.log_loss,
    "poisson": lambda y, mean: metrics.mean_poisson_deviance(y, mean) / 2,
    "quantile": lambda y, mean: metrics.mean_pinball_loss(y, mean, alpha=0.9),
    "huber": lambda y, mean: huber(0.7, y - mean).mean(),
}


@pytest.mark.parametrize("loss", HELD_OUT)
def test_runs_are_ranked_by_their_own_held_out_loss(loss):
    (X, y), labels = rows(loss, columns=1), np.arange(300) % 3
    options = {"loss": loss} | {"quantile": {"quantile": 0.9}, "huber": {"delta": 0.7}}.get(loss, {})
    offset = np.cos(np.arange(300)) / 3
    runs = jaxreg.sweep(X, y, degree=[1, 2, 3], l1=[0, 0.02], folds=labels, offset=offset, **options)
    for run, model in enumerate(runs):
        predicted, own = np.empty(300), {"degree": model.degree, "l1": model.l1, **options}
        for train, test in PredefinedSplit(labels).split():
            fitted = jaxreg.fit(X[train], y[train], offset=offset[train], **own)
            predicted[test] = fitted.predict(X[test], offset[test])
        assert runs.cv_loss[run] == pytest.approx(HELD_OUT[loss](y, predicted))
        assert runs.cv_mse[run] == pytest.approx(np.mean((y - predicted) ** 2))
        fitted = model.predict(X, offset)
        assert model.score(X, y, offset=offset)["loss"] == pytest.approx(HELD_OUT[loss](y, fitted))
        assert (runs.train_loss[run], model.rmse**2) == pytest.approx(
            (HELD_OUT[loss](y, fitted), np.mean((y - fitted) ** 2))
        )
    assert runs.best_index == runs.cv_loss.argmin()
    split = jaxreg.sweep(
        X, y, degree=[1, 2, 3], l1=[0, 0.02], folds=PredefinedSplit(labels), offset=offset, **options
    )
    assert_close(split.cv_loss, runs.cv_loss, 1e-7)


def test_a_quantile_that_bends_where_the_mean_does_not():
    generator = np.random.default_rng(0)
    x = generator.uniform(-1, 1, 600)
    y = x + (0.1 + 3 * x**2) * generator.normal(size=600)
    runs = jaxreg.sweep(x, y, loss="quantile", quantile=0.9, degree=[1, 2])
    assert (runs.best.degree, runs.degree[runs.cv_mse.argmin()]) == (2, 1)


def test_all_degrees_are_scored_with_one_threshold():
    x = np.linspace(-1, 1, 200)[np.arange(200) * 37 % 200]
    y, labels = 3 * x**2 + 0.1 * np.random.default_rng(0).normal(size=200), np.arange(200) % 2
    runs = jaxreg.sweep(x, y, loss="huber", degree=[1, 2], folds=labels)
    errors = [
        jaxreg.fit(x[1 - k :: 2], y[1 - k :: 2], loss="huber").predict(x[k::2]) - y[k::2] for k in (0, 1)
    ]
    assert runs.cv_loss[0] == pytest.approx(huber(runs[1].delta, errors).mean())


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_is_checked_saved_and_drawn(loss, tmp_path):
    X, y = rows(loss, columns=2)
    assert jaxreg.check_losses(X, y, loss=loss, l2=0.1).ok
    runs = jaxreg.sweep(X, y, loss=loss, l1=[0, 0.01, 0.3], folds=2)
    runs[0].save(tmp_path / "m.json")
    assert repr(loaded := jaxreg.load(tmp_path / "m.json")) == repr(runs[0])
    assert loaded.predict(X).tobytes() == runs[0].predict(X).tobytes()
    _, (path, curve, contours) = plots.panels(3)
    lines = {line.get_label().strip(): line.get_ydata() for line in plots.lasso_path(runs, path).lines}
    np.testing.assert_array_equal([lines["x0"], lines["x1"]], runs.scaled_coef.T)
    assert ("RMSE" in plots.validation_curve(runs, curve).get_ylabel()) == (loss == "squared")
    assert plots.cost_contours(runs[1], X, y, contours).collections


def test_scores_of_least_squares():
    X, y = rows()
    model, weights = jaxreg.fit({"x": X[:200, 0], "y": y[:200]}), 1.0 + np.arange(100) % 3
    new = {"y": np.append(y[200:], np.nan), "x": np.append(X[200:, 0], 1), "w": np.append(weights, 1)}
    pair = (y[200:], model.predict(X[200:, 0]))
    assert model.score(new, weights="w") == pytest.approx(
        {
            "rows": 100,
            "dropped_rows": 1,
            "loss": metrics.mean_squared_error(*pair, sample_weight=weights) / 2,
            "rmse": metrics.root_mean_squared_error(*pair, sample_weight=weights),
            "mae": metrics.mean_absolute_error(*pair, sample_weight=weights),
            "r2": metrics.r2_score(*pair, sample_weight=weights),
        }
    )
    with pytest.raises(jaxreg.InputError, match="100 rows but y has 3"):
        model.score(X[200:, 0], y[:3])


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        ("logistic", {}),
        ("poisson", {"l2": 0.1}),
        ("quantile", {}),
        ("squared", {"l1": 0.06}),
        ("logistic", {"l1": 0.06, "l2": 0.1}),
        ("quantile", {"l1": 0.03}),
        ("huber", {"positive": True}),
        (jaxreg.Loss(lambda prediction, y: jnp.exp(prediction) - y * prediction, jnp.exp), {"l1": 0.1}),
    ],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_solve_and_its_derivatives(loss, penalty):
    X, y = rows(loss if isinstance(loss, str) else "poisson", 101)
    X, weights = zscores(X), 1 + np.sin(np.arange(101)) / 2
    options = {"loss": loss, **penalty} | {"huber": {"delta": 1.0}, "quantile": {"quantile": 0.7}}.get(
        loss, {}
    )
    way = np.random.default_rng(1).normal(size=(101, 5))

    def moved(t):
        return (X + t * way[:, :4], y), {"weights": weights + t * way[:, 4], "offset": t * way[:, 0] ** 2}

    def fitted(t):
        model = jaxreg.fit(*moved(t)[0], **moved(t)[1], **options, scale="none")
        return np.append(model.coef, model.intercept)

    with jax.enable_x64():
        solved, slope = jax.jvp(
            lambda t: jnp.append(*jaxreg.solve(*moved(t)[0], **moved(t)[1], **options)), (0.0,), (1.0,)
        )
    assert_close(solved, fitted(0), 1e-7)
    np.testing.assert_array_equal(solved == 0, fitted(0) == 0)
    assert_close(slope, (fitted(1e-5) - fitted(-1e-5)) / 2e-5, 1e-3)


def test_solve_maps_over_penalties_in_float32_and_gives_nan_without_a_minimum():
    X, y = rows("logistic", 101)
    X, strengths = zscores(X), np.array([0.01, 0.1, 5], np.float32)
    w, _ = jax.jit(jax.vmap(lambda l1: jaxreg.solve(X, y, loss="logistic", l1=l1)))(strengths)
    assert_close(w, jaxreg.sweep(X, y, loss="logistic", l1=strengths).coef, 1e-4)
    assert_close(
        jaxreg.solve(X, X[:, 0] + y, loss="quantile")[0],
        jaxreg.fit(X, X[:, 0] + y, loss="quantile").coef,
        1e-3,
    )
    partly = np.column_stack([X[:, :3], y * (np.arange(101) < 9)])
    with jax.enable_x64():
        for data in ((X, X[:, 0] > 0), (partly, y), (X, 2 * y)):
            assert np.isnan(jaxreg.solve(*data, loss="logistic")[0]).all()
