"""Other losses and penalties, from the command line."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics
from sklearn.linear_model import Lasso


@pytest.fixture
def claims(houses):
    generator = np.random.default_rng(0)
    age, years = generator.uniform(20, 70, 300), generator.uniform(0.5, 4, 300)
    count = generator.poisson(years * np.exp(0.5 - 0.02 * age))
    frame = pd.DataFrame({"age": age, "years": years, "town": np.arange(300) % 12, "claims": count})
    frame.to_csv("claims.csv", index=False)
    frame.assign(claims=np.where(count > 0, "Yes", "No")).to_csv("claimed.csv", index=False)
    return frame


def test_counts_with_an_exposure_are_fitted_saved_predicted_and_scored(command, claims):
    line = "fit claims.csv --loss poisson --offset log(years) --clusters town --save m.json --json"
    fitted = command(line).json
    model = sm.GLM(claims.claims, sm.add_constant(claims.age), sm.families.Poisson(), exposure=claims.years)
    expected = model.fit(tol=1e-12, cov_type="cluster", cov_kwds={"groups": claims.town})
    assert (fitted["features"], fitted["covariance"]) == (["age"], "clusters")
    got = [fitted[key][0] for key in ("coef", "stderr", "pvalue")] + [fitted["aic"]]
    np.testing.assert_allclose(
        got, [expected.params.age, expected.bse.age, expected.pvalues.age, expected.aic]
    )

    predicted = pd.read_csv(io.StringIO(command("predict m.json claims.csv --interval").out))
    bounds = expected.get_prediction(model.exog, exposure=claims.years.to_numpy()).summary_frame()[
        ["mean", "mean_ci_lower", "mean_ci_upper"]
    ]
    np.testing.assert_allclose(predicted, bounds, rtol=1e-7)
    scored = command("score m.json claims.csv --json").json
    assert (scored["rows"], scored["loss"]) == (300, pytest.approx(expected.deviance / 600))


def test_two_words_are_classes(command, claims):
    done = command("fit claimed.csv --loss logistic --features age,years --save m.json")
    assert done.out.startswith("claims=Yes from 300 rows")
    chance = sm.Logit(claims.claims > 0, sm.add_constant(claims[["age", "years"]])).fit(disp=0).predict()
    scored = command("score m.json claimed.csv --json").json
    assert scored["accuracy"] == pytest.approx(metrics.accuracy_score(claims.claims > 0, chance > 0.5))
    assert scored["auc"] == pytest.approx(metrics.roc_auc_score(claims.claims > 0, chance))
    assert "accuracy" in command("score m.json claimed.csv").out
    assert "--loss logistic" in command("fit claimed.csv --target claims").err


def test_a_target_outside_the_loss_is_refused_by_its_line(command, claims):
    done = command("fit claims.csv --loss logistic")
    assert done.status == 2
    assert f"line {2 + np.argmax(claims.claims > 1)}" in done.err


def test_the_lasso_and_its_path(command, H):
    runs = command("sweep houses.csv --l1 auto --plot path.png --json").json
    assert len(runs["runs"]) == 100
    assert runs["best"] == np.argmin([run["cv_loss"] for run in runs["runs"]])
    assert Path("path.png").stat().st_size > 10_000
    expected = Lasso(20, tol=1e-14).fit((H[0] - H[0].mean(axis=0)) / H[0].std(axis=0), H[1]).coef_
    fitted = command("fit houses.csv --l1 20 --json").json
    np.testing.assert_allclose(fitted["coef"], expected / H[0].std(axis=0))
    assert fitted["stderr"] is None
    assert "penalty" in fitted["about_errors"]
    assert min(command("fit houses.csv --positive --json").json["coef"]) == 0


def test_doubtful_errors_name_the_flag(command, houses):
    walk = np.random.default_rng(0).normal(size=200).cumsum()
    pd.DataFrame({"t": np.arange(200) / 7, "y": walk}).to_csv("walk.csv", index=False)
    assert "--covariance hac" in command("fit walk.csv").out
    assert "too small" not in command("fit walk.csv --covariance hac").out


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("claimed.csv --loss logistic --l1 0,0.01,0.1", "claims=Yes"),
        ("claims.csv --loss poisson --offset log(years)", "change in log claims"),
        ("houses.csv --loss quantile --quantile 0.9 --degree 1", "quantile 0.9 of price"),
    ],
)
def test_a_report_speaks_of_its_own_loss(command, claims, line, said):
    assert command(f"report {line} --out page.html").status == 0
    page = Path("page.html").read_text()
    assert said in page
    assert "R² " not in page
