import base64
import re
import tempfile
import warnings
from html.parser import HTMLParser

import numpy as np
import pytest
import statsmodels.api as sm

import jaxreg
from jaxreg import InputError
from jaxreg.data.columns import dataset
from jaxreg.report import render
from jaxreg.report.cautions import cautions
from jaxreg.report.findings import findings, told
from jaxreg.report.prose import amount, share
from jaxreg.report.study import degrees_to_try, examine

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
MARKUP = '<script>alert("$x$")</script>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.text += " " * (tag == "td")

    def handle_data(self, data):
        self.text += data


def said(X, y=None, **options):
    study = examine(X, y, options)
    return " ".join(
        [*(f"{each.answer} {each.reason}" for each in findings(study).values()), *cautions(study)]
    )


def test_the_page_opens_with_the_findings_and_holds_all_its_evidence(H):
    page = Page(render(*H, title="houses", names=["size", "bed", "age"]))
    opening, evidence = page.text.split("The fit and its errors")
    for words in ("Degree 1, a linear model", "Each extra 1,000 units of size raises y by 200.", "α = "):
        assert words in opening
    for words in ("rate above 1.86 diverges", "above 4.51e-7", "blame is size"):
        assert words in evidence
    assert f"(RMSE) is {(2 * 24.896219) ** 0.5:.3g}" in opening and "Gradient ok" in evidence
    model = jaxreg.fit(*H)
    assert "bed {:.4g} {:.4g} to {:.4g}".format(model.coef[1], *model.coef_interval()[1]) in evidence

    images = [attributes for tag, attributes in page.tags if tag == "img"]
    for subject in ("Learning curves", "contours, unscaled", "Residuals", "Coefficients", "against degree"):
        assert any(subject in image["alt"] for image in images)
    assert all(base64.b64decode(image["src"].split(",")[1]).startswith(b"\x89PNG") for image in images)
    links = {value for _, found in page.tags for name, value in found.items() if name == "href"}
    assert links <= {f"#{found.get('id')}" for _, found in page.tags}
    assert all(tag == "img" for tag, found in page.tags if "src" in found)


def test_users_text_stays_text(H):
    table = {MARKUP: H[0][:, 0], '" onload="x': H[0][:, 1], "</td><b>": np.ones(100), f"y{MARKUP}": H[1]}
    page = Page(render(table, title=f"</title>{MARKUP}"))
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    assert not any("onload" in attributes for _, attributes in page.tags)
    assert f"</title>{MARKUP}" in page.text and f"Predicting y{MARKUP} from {MARKUP}" in page.text
    assert "Constant, so given the coefficient 0: </td><b>" in page.text


@pytest.mark.parametrize(
    ("X", "y", "options", "words"),
    [
        ([1, 2], [1, 3], {}, "not tried on held-out rows"),
        ([1, 1, 1, 1], [2, 2, 2, 2], {}, "never varies"),
        (np.eye(5, 45), np.arange(5), {}, "the fit is not unique"),
        ([1, 2, 3, 5], [1, 3, 4, 9], {"alpha": 50, "l2": 0.1}, "None of those tried"),
    ],
)
def test_awkward_data_still_get_a_truthful_page(X, y, options, words):
    text = Page(render(X, y, title="", **options)).text
    assert words in text and not re.search(r"\b(nan|inf|None\b(?! of))", text.split("Predicting")[1])


def test_the_rate_advised_works_at_the_degree_advised(wave):
    study = examine(*wave, {})
    assert study.model.degree == jaxreg.sweep(*wave, degree=range(1, 13)).simplest.degree > 4
    rate = float(re.search(r"α = ([\d.]+),", findings(study)["rate"].answer)[1])
    assert jaxreg.fit(*wave, degree=study.model.degree, alpha=rate).status == "converged"


def test_a_slow_rate_is_reported_as_slow_and_does_not_spoil_the_model(H):
    study = examine(*H, {"alpha": 1e-4, "degree": 1})
    assert study.model.cost == pytest.approx(24.896219)
    assert "has not fully converged" in findings(study)["rate"].reason


def test_another_loss_is_fitted_and_checked(H):
    study = examine(*H, {"loss": "huber", "delta": 5.0})
    np.testing.assert_allclose(study.model.coef, jaxreg.fit(*H, loss="huber", delta=5.0).coef)
    assert study.checks["huber"].ok and "Huber loss" in findings(study)["degree"].reason


def test_a_column_of_fold_labels_never_becomes_a_feature(H):
    table = {"size": H[0][:, 0], "bed": H[0][:, 1], "age": H[0][:, 2], "site": np.arange(100) % 4, "y": H[1]}
    study = examine(table, None, {"folds": "site"})
    assert study.rates.features == study.model.features == ["size", "bed", "age"]


def test_scaled_columns_with_plain_noise_raise_no_alarm():
    X = np.random.default_rng(0).normal(size=(400, 4))
    study = examine(X[:, :3], X.sum(axis=1), {})
    assert findings(study)["scaling"].answer == "Not much." and cautions(study) == []


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (lambda x, noise: np.minimum(3 * x + noise, 3), "highest value of y, 3, which looks like a cap"),
        (lambda x, noise: 5 * x + np.exp(x) * noise, "Errors are uneven"),
        (lambda x, noise: 9 * x + noise + 40 * (np.arange(400) % 100 == 0), "misses 4 of 400 rows"),
        (lambda x, noise: np.sign(x + noise), "takes only 2 values"),
        (lambda x, noise: noise, "Most of the variation is unexplained"),
        (lambda x, noise: x + 1e-3 * noise, "nearly perfect"),
    ],
)
def test_what_to_distrust(target, words):
    X = np.random.default_rng(0).normal(size=(400, 4))
    assert words in said(X[:, :3], target(X[:, 0], X[:, 3]), degree=1)


def test_an_overfitted_model_does_not_lead_with_its_training_figure_alone():
    X = np.random.default_rng(0).normal(size=(60, 31))
    assert ", but none on rows held out." in examine(X[:, 1:], X[:, 0], {}).accuracy.answer


def test_the_degrees_tried_shrink_with_more_columns_too_few_rows_or_too_many():
    X = np.random.default_rng(0).normal(size=(100, 40))
    cases = [(1, 1000), (1, 12), (8, 10_000), (8, 10_000_000), (40, 100_000)]
    assert [max(degrees_to_try(X[:, :columns], rows)) for columns, rows in cases] == [12, 4, 3, 2, 1]
    assert degrees_to_try(X[:, :1] > 0, 1000) == [1]


def test_numbers_in_prose_are_rounded_honestly():
    assert [share(each) for each in (0.646, 0.9951, 0.99924, 1 - 1e-9)] == [
        "65%",
        "99.5%",
        "99.92%",
        "over 99.999%",
    ]
    assert [amount(each) for each in (0.12345, 999.9, -68_712, 5.24e11)] == [
        "0.123",
        "1,000",
        "-68,700",
        "5.24e11",
    ]


def test_bad_input_gets_a_plain_error(H):
    with pytest.raises(InputError, match="unknown option 'degre'"):
        render(*H, title="", degre=2)
    with pytest.raises(InputError, match="summary does not hold"):
        render(jaxreg.summarize([H]), title="")


@pytest.mark.parametrize(
    ("file", "options", "words"),
    [
        ("AirQualityUCI.csv", {"target": "C6H6(GT)", "na": -200, "ignore": ["NMHC(GT)"]}, "Dropped 2,416 of"),
        ("housing.csv", {"target": "median_house_value"}, "500001"),
    ],
)
def test_the_known_faults_of_real_files_are_pointed_out(shared, file, options, words):
    assert words in said(jaxreg.read_table(shared(f"real/{file}")), degree=1, **options)


def test_an_expression_counts_and_baselines_reach_the_page_and_the_pictures(ax):
    i = np.arange(60)
    table = {"x": i, "g": np.where(i % 3, "a", "b"), "n": 1 + i % 4, "y": np.exp(i / 30 + np.sin(i))}
    options = {"counts": "n", "baseline": {"g": "b"}}
    text = Page(render(table, "log(y)", title="t", degree=1, **options)).text
    assert "Predicting log(y) from x, g," in text and "measured from their baseline: g=b." in text
    model = jaxreg.fit(table, "log(y)", **options)
    drawn = jaxreg.plots.predicted_against_actual(model, table, ax=ax).lines[0].get_xydata()
    np.testing.assert_allclose(drawn[:, 1], np.log(table["y"]))
    assert jaxreg.plots.coefficients(model, ax).get_xlabel().endswith("baseline: g=b")


def test_plain_powers_that_fail_are_not_listed():
    years = np.arange(1990, 2026)
    text = Page(render(years, np.cos((years - 1990) / 4), title="t", degree=7)).text
    assert "scaled orthogonal terms" in text and "data's own units" not in text


@pytest.fixture
def crossed():
    """bmi matters only for smokers."""
    generator = np.random.default_rng(0)
    age, bmi, smoker = generator.uniform(18, 64, 400), generator.normal(30, 5, 400), np.arange(400) % 4 == 0
    cost = 250 * age + smoker * 1500 * (bmi - 15) + generator.normal(0, 1000, 400)
    return {"age": age, "bmi": bmi, "smoker": np.where(smoker, "yes", "no"), "cost": cost}


def test_every_section_is_about_the_model_that_is_recommended(crossed):
    study, model = examine(crossed, None, {}), jaxreg.fit(crossed, degree=2)
    np.testing.assert_allclose(study.model.coef, model.coef)
    for runs in (study.rates, study.unscaled, study.scaled):
        assert runs.features == model.features and runs.optimum(0) == pytest.approx(model.cost, rel=1e-3)
    assert study.checks["squared"].coordinates == 1 + len(model.coef)

    opening, evidence = Page(render(crossed, title="")).text.split("The fit and its errors")
    assert "against the baseline smoker=no" in opening
    assert re.search(r"unit of bmi raises cost by [\d.]+ on average: \+1,[45]\d0 where smoker=yes", opening)
    assert f"bmi*(smoker=yes) {amount(model.coef[model.features.index('bmi*(smoker=yes)')], 4)}" in evidence


def test_the_contours_use_rates_under_the_limits_that_the_text_quotes(diabetes):
    study = examine(*diabetes, {"degree": 1})
    quoted = re.search(r"above (\S+) diverges.*the limit is (\S+)\.", findings(study)["scaling"].reason)
    for runs, limit in zip((study.unscaled, study.scaled), map(float, quoted.groups()), strict=True):
        assert runs.alpha[0] < limit == pytest.approx(runs.alpha_max[0], rel=0.01)


def test_insurance_shows_that_bmi_matters_for_smokers(shared):
    study = examine(jaxreg.read_table(shared("real/insurance.csv")), None, {})
    first, second = (" ".join(told(study.model, effect)) for effect in study.effects[:2])
    assert study.model.degree == 2 and first.startswith("smoker=yes raises charges by 23,900")
    assert "bmi" in second and "+1,500 where smoker=yes" in second


@pytest.mark.parametrize("loss", ["huber", "logistic", "poisson", "quantile"])
def test_a_page_speaks_of_its_own_loss_alone(loss):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(200, 2))
    y = generator.poisson(np.exp(X[:, 0]))
    page = Page(
        render(X, y > 0 if loss == "logistic" else y, title="", loss=loss, degree=[1, 2], folds=2, steps=50)
    )
    text = " ".join([page.text, *(found["alt"] for tag, found in page.tags if tag == "img")]).lower()
    losses = {"huber", "logistic", "poisson", "quantile", "squared", "least squares", "rmse", "r²"}
    assert {name for name in losses if name in text} == {loss}


def test_a_logistic_page_gives_the_figures_of_statsmodels(crossed):
    table = crossed | {
        "cost": np.where(crossed["cost"] + 9000 * np.sin(np.arange(400)) > 15_000, "high", "low")
    }
    study = examine(table, None, {"loss": "logistic", "degree": 1, "steps": 50})
    X = sm.add_constant(np.column_stack([table["age"], table["bmi"], table["smoker"] == "yes"]))
    peer = sm.Logit(table["cost"] == "low", X).fit(disp=0)
    assert f"rightly for {np.trace(peer.pred_table()) / 400:.0%} of the rows" in study.accuracy.answer
    (age,) = (effect for effect in study.effects if effect.column == "age")
    assert age.overall.change == pytest.approx(10 * peer.get_margeff().margeff[0], rel=0.02)
    assert "lowers the chance of cost=low by" in told(study.model, age)[1]


@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({"degree": [1, 2, 3]}, 1),
        ({"missing": "mean", "degree": 1}, 2),
        ({"folds": "blocks", "covariance": "hac", "scale": "max", "degree": [1, 2]}, 1),
        ({"loss": "huber", "degree": 1, "clusters": "site", "weights": "n", "steps": 50}, 1),
    ],
)
def test_a_file_too_large_to_hold_is_read_at_most_twice(tmp_path, monkeypatch, options, passes):
    monkeypatch.setattr(dataset, "HELD_BYTES", 1000)
    i = np.arange(30_000)
    rows = np.column_stack([np.sin(i), i % 7, 1 + i % 3, np.sin(i) + np.cos(i * i)])
    np.savetxt(tmp_path / "rows.csv", rows, delimiter=",", header="x,site,n,y", comments="")
    table, reads = jaxreg.read_table(tmp_path / "rows.csv"), []
    chunks = table.chunks
    monkeypatch.setattr(table, "chunks", lambda *args: reads.append(1) or chunks(*args))
    model = examine(table, None, options).model
    assert len(reads) == passes and (model.rows, model.target) == (30_000, "y")
    alone = jaxreg.fit(table, **{**options, "degree": model.degree, "steps": None, "folds": None})
    np.testing.assert_allclose([model.coef, model.stderr], [alone.coef, alone.stderr], rtol=1e-5, atol=1e-9)


def test_with_no_room_for_the_rows_the_error_says_what_to_set(crossed, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="set TMPDIR"):
        render(crossed, title="")


def test_long_and_foreign_names_reach_the_page_whole_and_without_warnings(H):
    first, second = (f"{'average_household_' * 4}income_in_{year}_before_tax" for year in (2025, 2026))
    with warnings.catch_warnings(action="error"):
        html = render({first: H[0][:, 0], second: H[0][:, 2], "价格𓀀": H[1]}, title="", degree=1)
    page = Page(html)
    assert f"of {first} raises 价格𓀀" in page.text and f"of {second} lowers" in page.text
    assert "average_<wbr>household_<wbr>" in html and "anywhere" not in html
    assert all("<wbr>" not in found["alt"] for tag, found in page.tags if tag == "img")
