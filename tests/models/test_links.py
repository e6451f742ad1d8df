"""Logistic and Poisson regression, and a user's own `Loss`."""

import tracemalloc

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import jaxreg
from jaxreg.design.batch import Batch
from jaxreg.design.folds import Folding, dealt
from jaxreg.objective.analytic import analytic_gradient
from tests.library.oracles import assert_close, coefficients
from tests.models.helpers import rows, zscores

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
both = pytest.mark.parametrize("loss", FAMILIES)


def glm(loss, X, y, intercept=True, **options):
    return sm.GLM(y, sm.add_constant(X) if intercept else X, FAMILIES[loss], **options).fit(tol=1e-13)


def assert_agrees(model, expected):
    np.testing.assert_allclose(coefficients(model), expected.params, rtol=1e-7)
    np.testing.assert_allclose([model.intercept_stderr, *model.stderr], expected.bse, rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "table"), [("logistic", "spector"), ("logistic", "fair"), ("poisson", "randhie")]
)
def test_real_tables_agree_with_statsmodels(loss, table):
    data = getattr(sm.datasets, table).load_pandas()
    X, y = data.exog.to_numpy(), data.endog.to_numpy() > 0 if loss == "logistic" else data.endog.to_numpy()
    model, expected = jaxreg.fit(X, y, loss=loss), glm(loss, X, 1.0 * y)
    assert_agrees(model, expected)
    np.testing.assert_allclose(model.pvalue, expected.pvalues[1:], rtol=1e-3, atol=1e-250)
    np.testing.assert_allclose([model.deviance, model.aic], [expected.deviance, expected.aic], rtol=1e-10)
    assert_close(model.predict(X), expected.predict(), 1e-8)
    assert_close(model.coef_interval(0.9), expected.conf_int(0.1)[1:], 1e-5)
    assert_close(np.transpose(model.predict_interval(X)), expected.get_prediction().conf_int(), 1e-5)
    assert ("covariance='hc3'" in repr(model)) == (loss == "poisson")


def test_poisson_on_the_houses(H):
    z, i = zscores(H[0]), np.arange(100)
    y = np.round(np.exp(1 + 0.5 * z[:, 0] - 0.3 * z[:, 2]) + i % 3)
    model = jaxreg.fit(H[0], y, loss="poisson")
    np.testing.assert_allclose(
        coefficients(model), [0.625860, 5.46862e-4, -5.12320e-3, -8.41017e-3], rtol=2e-6
    )
    assert model.predict(H[0]).sum() == pytest.approx(y.sum())


@both
def test_counts_weights_offsets_and_no_intercept(loss):
    (X, y), counts = rows(loss), np.arange(300) % 4
    offset, kept = np.sin(np.arange(300)), counts > 0
    model = jaxreg.fit(X, y, loss=loss, counts=counts, offset=offset)
    expected = glm(loss, *(part.repeat(counts, axis=0) for part in (X, y)), offset=offset.repeat(counts))
    assert_agrees(model, expected)
    assert model.aic == pytest.approx(expected.aic)
    assert_close(model.predict(X, offset).repeat(counts), expected.predict(), 1e-8)
    relative = glm(loss, X[kept], y[kept], var_weights=counts[kept] / counts[kept].mean())
    for unit in (1e-6, 1e6):
        assert_agrees(jaxreg.fit(X, y, loss=loss, weights=unit * counts), relative)
    model, expected = jaxreg.fit(X, y, loss=loss, intercept=False), glm(loss, X, y, intercept=False)
    np.testing.assert_allclose([model.coef, model.stderr], [expected.params, expected.bse], rtol=1e-5)


@both
def test_ridge_agrees_with_scikit_learn(loss):
    X, y = rows(loss)
    settings = {"solver": "newton-cholesky", "tol": 1e-12}
    peer = (
        LogisticRegression(alpha=0.1 * 300, **settings)
        if loss == "logistic"
        else PoissonRegressor(alpha=0.1, **settings)
    )
    assert_close(jaxreg.fit(X, y, loss=loss, l2=0.1).scaled_coef, peer.fit(zscores(X), y).coef_.ravel(), 1e-8)


@both
def test_many_rows_with_a_rare_category_are_fitted_in_place(loss):
    X, y = rows(loss, 120_000, 12)
    X[:, -1], y[1:9:2], y[9:17:2] = np.isin(np.arange(len(y)), np.arange(1, 17, 2)), 0, 1
    jaxreg.fit(X, y, loss=loss)
    tracemalloc.start()
    model = jaxreg.fit(X, y, loss=loss)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert_agrees(model, glm(loss, X, y))


@both
@pytest.mark.parametrize(
    "options", [{"degree": 3}, {"degree": 3, "basis": "power"}, {"scale": "none"}], ids=str
)
def test_any_basis_gives_the_same_fit(loss, options):
    X, y = rows(loss, columns=1)
    model = jaxreg.fit(X, y, loss=loss, **options)
    expected = glm(loss, X ** np.arange(1, 1 + model.degree), y)
    np.testing.assert_allclose([model.coef, model.stderr], [expected.params[1:], expected.bse[1:]], rtol=1e-5)


def test_collinear_columns_and_wide_tables():
    X, y = rows("logistic")
    with pytest.warns(jaxreg.RankWarning):
        model = jaxreg.fit(more := np.column_stack([X, 3 * X[:, 0], np.ones(300)]), y, loss="logistic")
    expected = glm("logistic", X, y)
    assert_close(model.predict(more), expected.predict(), 1e-8)
    np.testing.assert_allclose(model.stderr, [np.nan, *expected.bse[2:], np.nan, np.nan], rtol=1e-5)
    X, y = rows("logistic", 40, 400)
    peer = LogisticRegression(alpha=0.5 * 40, solver="newton-cholesky", tol=1e-12).fit(zscores(X), y)
    assert_close(jaxreg.fit(X, y, loss="logistic", l2=0.5).scaled_coef, peer.coef_[0], 1e-8)


@pytest.mark.parametrize(
    ("loss", "prediction", "y"),
    [("logistic", p, y) for p in (-800, -40, 0, 40, 800) for y in (0, 1)]
    + [("poisson", -40, 0), ("poisson", 34.5387764, 1e15), ("poisson", 2, 1e300), ("poisson", -800, 3)],
)
def test_neither_overflow_nor_cancellation(loss, prediction, y):
    with mpmath.workdps(400):
        p = mpmath.mpf(prediction)
        mean = mpmath.exp(p) if loss == "poisson" else 1 / (1 + mpmath.exp(-p))
        value = (
            mean - y - y * (p - mpmath.log(y or 1))
            if loss == "poisson"
            else mpmath.log1p(mpmath.exp(p)) - y * p
        )
        expected = [float(value), float(mean - y)]
    point = (np.zeros(1), float(prediction), np.zeros((1, 1)), np.array([y], float))
    with jax.enable_x64():
        got = [jaxreg.cost(*point, loss=loss), jaxreg.gradient(*point, loss=loss)[1]]
    np.testing.assert_allclose(got, expected, rtol=1e-5 if y == 1e15 else 1e-12)
    assert analytic_gradient(*point, loss=loss)[1] == pytest.approx(expected[1], rel=1e-5, abs=1e-15)


def test_huge_counts_keep_their_digits():
    X = rows()[0]
    y = np.round(np.exp(30 + zscores(X)[:, 0]))
    np.testing.assert_allclose(jaxreg.fit(X, y, loss="poisson").predict(X), y, rtol=1e-10)


@pytest.mark.parametrize(
    ("loss", "value", "said"),
    [("logistic", 2, "0 or 1"), ("logistic", 0.5, "0 or 1"), ("poisson", -1, "0 or more")],
)
def test_a_y_out_of_range_is_named_by_its_row(loss, value, said):
    X, y = rows(loss)
    y[17] = value
    for data in ((X, y), ({"x": X[:, 0], "y": y},)):
        with pytest.raises(jaxreg.InputError, match=f"row 17.*{said}"):
            jaxreg.fit(*data, loss=loss)


def test_one_class_or_three_is_an_error():
    x = np.arange(12.0)
    for loss, y, said in [
        ("logistic", np.ones(12), "both classes"),
        ("poisson", np.zeros(12), "above 0"),
        ("logistic", ["a", "b"] * 5 + ["c", "a"], "'c' at row 10"),
        ("logistic", ["a"] * 12, "two classes"),
    ]:
        with pytest.raises(jaxreg.InputError, match=said):
            jaxreg.fit(x, y, loss=loss)
    with pytest.raises(jaxreg.InputError, match="too rare"):
        jaxreg.fit(x, x == 5, loss="logistic", folds=3)


def test_words_and_truth_values_are_classes(tmp_path):
    X, y = rows("logistic", columns=1)
    expected, words = jaxreg.fit(X, y, loss="logistic").predict(X), np.where(y, "yes", "no")
    frame = pd.DataFrame({"x": X[:, 0], "paid": words})
    spelled = frame.assign(paid=np.where(np.arange(300) % 7, words, np.char.upper(words)))
    for data in (
        (X, y == 1),
        (X, words),
        (X, words.tolist()),
        (frame,),
        (frame, frame.paid),
        (frame, words),
        (spelled,),
    ):
        model = jaxreg.fit(*data, loss="logistic")
        assert_close(model.predict(data[0]), expected)
        assert model.score(*data)["accuracy"] == pytest.approx(np.mean((expected > 0.5) == y))
    model.save(tmp_path / "m.json")
    assert jaxreg.load(tmp_path / "m.json").outcome == "paid=yes"
    declared = frame.assign(paid=pd.Categorical(words, ["yes", "no"]))
    for model in (
        jaxreg.fit(declared, loss="logistic"),
        jaxreg.fit(frame, loss="logistic", baseline={"paid": "yes"}),
    ):
        assert model.classes == ("yes", "no")
        assert_close(model.predict(frame), 1 - expected)


def test_an_offset_column_is_no_feature_and_is_needed_to_predict(tmp_path):
    X, y = rows("poisson", columns=1)
    frame = pd.DataFrame({"x": X[:, 0], "years": 1.0 + np.arange(300) % 5, "y": y})
    jaxreg.fit(frame, loss="poisson", offset="log(years)").save(tmp_path / "m.json")
    model, expected = jaxreg.load(tmp_path / "m.json"), glm("poisson", X, y, exposure=frame.years.to_numpy())
    assert model.features == ["x"]
    assert_close(model.predict(frame), expected.predict(), 1e-8)
    assert_close(model.predict(frame[["x"]], offset=0) * frame.years, expected.predict(), 1e-8)
    with pytest.raises(jaxreg.InputError, match="years"):
        model.predict(frame[["x"]])
    with pytest.raises(jaxreg.InputError, match="row 4"):
        jaxreg.fit(frame, loss="poisson", offset="log(5 - years)")
    with pytest.raises(jaxreg.InputError, match="answer away"):
        jaxreg.fit(frame, "y", loss="poisson", offset="y")
    shifted = jaxreg.fit(frame, offset="years")
    assert_close(shifted.predict(frame), jaxreg.fit(X, y - frame.years).predict(X) + frame.years)


@pytest.mark.parametrize(
    "options", [{}, {"solver": "bfgs"}, {"solver": "lbfgs"}, {"positive": True}], ids=str
)
@pytest.mark.parametrize("kind", ["complete", "one level", "two columns", "zeros"])
def test_separation_is_never_converged(kind, options):
    loss = "poisson" if kind == "zeros" else "logistic"
    X, y = rows(loss)
    z, rare = zscores(X), np.arange(300) % 50 == 0
    if kind in ("one level", "zeros"):
        X[:, 2], y[rare] = rare if kind == "one level" else ~rare, kind == "one level"
    else:
        y = z[:, 2] + (kind == "two columns") * z[:, 0] > 0.1
    blamed = "a combination of x[02], x[02] separates" if kind == "two columns" else "^x2 separates"
    with pytest.warns(jaxreg.ConvergenceWarning, match=f"{blamed}.*l2="):
        model = jaxreg.fit(X, y, loss=loss, **options)
    assert (model.status, model.stderr) == ("slow", None)
    assert jaxreg.fit(X, y, loss=loss, l2=0.01, **options).status == "converged"


def test_classes_that_barely_overlap_or_a_far_outlier_are_not_separated():
    x = np.linspace(-1, 1, 200)
    y = 1.0 * (x > 0)
    y[[99, 100]] = 1, 0
    assert_agrees(jaxreg.fit(x + 3, y, loss="logistic"), glm("logistic", x + 3, y))
    X, y = rows("logistic", columns=1)
    far = np.vstack([X, [[1e4]]])
    assert_close(
        jaxreg.fit(far, np.append(y, 1), loss="logistic").coef, jaxreg.fit(X, y, loss="logistic").coef, 1e-6
    )


@pytest.mark.parametrize("in_order", [False, True])
def test_every_fold_has_its_share_of_each_class(in_order):
    y = 1.0 * (np.arange(103) >= 96)
    batches = [Batch(y[part, None], y[part]) for part in (slice(98), slice(98, None))]
    labels = np.concatenate(
        [b.labels for b in dealt(batches, Folding(5, 3, in_order, rows=(96, 7), by_class=True))]
    )
    assert sorted(np.bincount(labels[y == 1])) == [1, 1, 1, 2, 2]
    assert sorted(np.bincount(labels[y == 0])) == [19, 19, 19, 19, 20]


def test_rows_sorted_by_class_are_validated_like_any_others():
    X, y = rows("logistic")
    order = np.argsort(y)
    runs, shuffled = (
        jaxreg.sweep(*data, loss="logistic", l2=[0, 0.1]) for data in ((X[order], y[order]), (X, y))
    )
    np.testing.assert_allclose(runs.cv_loss, shuffled.cv_loss, rtol=0.05)
    assert not runs[0].about_errors


def counts_loss(prediction, y):
    return jnp.exp(prediction) - y * prediction


@pytest.mark.parametrize(
    "options", [{}, {"l1": 0.05}, {"solver": "lbfgs"}, {"degree": 2, "folds": 3}], ids=str
)
def test_a_users_poisson_is_the_built_in_one(options, tmp_path):
    X, y = rows("poisson")
    own = jaxreg.Loss(counts_loss, mean=jnp.exp, likelihood=True)
    model, expected = (jaxreg.fit(X, y, loss=loss, **options) for loss in (own, "poisson"))
    model.save(tmp_path / "m.json")
    assert_close(jaxreg.load(tmp_path / "m.json").predict(X), expected.predict(X), 1e-5)
    assert model.cv_mse == pytest.approx(expected.cv_mse)
    assert (
        model.stderr is expected.stderr is None
        if model.l1
        else model.stderr == pytest.approx(expected.stderr, rel=1e-5)
    )
    assert model.score(X, y)["loss"] == pytest.approx(
        float(counts_loss(model.predict_linear(X), y).mean()), rel=1e-5
    )


def test_a_mean_of_ones_own_is_needed_to_open_the_model(tmp_path):
    def probit(prediction, y):
        return -jax.scipy.special.log_ndtr(jnp.where(y > 0, prediction, -prediction))

    own = jaxreg.Loss(probit, jax.scipy.special.ndtr, accepts=lambda y: (y == 0) | (y == 1), likelihood=True)
    X, y = rows("logistic")
    model, expected = jaxreg.fit(X, y, loss=own), sm.Probit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert_agrees(model, expected)
    model.save(tmp_path / "m.json")
    assert_close(jaxreg.load(tmp_path / "m.json", loss=own).predict(X), expected.predict(), 1e-8)
    with pytest.raises(jaxreg.InputError, match="loss="):
        jaxreg.load(tmp_path / "m.json")
    with pytest.raises(jaxreg.InputError, match="probit"):
        jaxreg.load(tmp_path / "m.json", loss="poisson")
    with pytest.raises(jaxreg.InputError, match="row 0"):
        jaxreg.fit(X, y + 2, loss=own)


def test_a_probability_can_be_traced():
    X, y = rows("logistic")
    model = jaxreg.fit(X, y, loss="logistic")
    chance = expit(X[0] @ model.coef + model.intercept)
    with jax.enable_x64():
        assert_close(jax.grad(lambda x: model.predict(x)[0])(X[0]), chance * (1 - chance) * model.coef)
