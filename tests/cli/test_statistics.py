"""What is printed must be the model: its baselines, its digits, and the rows that it cannot answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.linear.predictor import Predictor

i = np.arange(36)
YEARS, WAVE = 1990 + i, np.cos(i / 4)


@pytest.fixture
def shops(houses):
    region = np.array(["east", "north", "south"])[i % 3]
    frame = pd.DataFrame({"x": i, "region": region, "n": 1 + i % 4, "sales": np.exp(WAVE + i % 3)})
    frame.to_csv("shops.csv", index=False)
    return frame


def test_baseline_counts_and_an_expression(command, shops):
    line = "fit shops.csv --target log(sales) --baseline region=south --counts n"
    result = command(line, "--json").json
    assert (result["target"], result["baselines"]) == ("log(sales)", {"region": "south"})
    assert result["features"] == ["x", "region=east", "region=north"]
    rows = shops.loc[shops.index.repeat(shops.n)]
    X = np.column_stack([rows.x, rows.region == "east", rows.region == "north", np.ones(len(rows))])
    assert_allclose([*result["coef"], result["intercept"]], np.linalg.lstsq(X, np.log(rows.sales))[0])
    assert "baseline: region=south" in command(line, "--plot", "fit.png").out
    assert "--weights or --counts" in command(line, "--weights", "n").err
    assert "NAME=LEVEL" in command("fit shops.csv --baseline south").err


def test_undetermined_rows_are_counted_apart(command, shops, monkeypatch):
    command("fit shops.csv --features x,region --save model.json")
    answer = Predictor.__call__
    monkeypatch.setattr(Predictor, "__call__", lambda self, X: np.where(X[:, 0] < 1, np.nan, answer(self, X)))
    Path("new.csv").write_text("x,region\n0,east\n,east\n0,south\n2,south\n")
    done = command("predict model.json new.csv --json")
    assert (done.json["missing_rows"], done.json["undetermined_rows"]) == (1, 2)
    assert "2 of 4 rows: the training rows do not determine" in done.err
    assert np.isnan(jaxreg.fit(i, WAVE).predict([1e-300, 0])).all()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("x", "degree"), [(i, 1), (i, 7), (YEARS, 2), (YEARS, 4), (4155915305 + 200 * i, 1), (1e-18 * i, 3)]
)
def test_printed_coefficients_reproduce_the_model(x, degree, intercept):
    model = jaxreg.fit(x, WAVE, degree=degree, intercept=intercept)
    printed = [float(line.split()[1]) for line in str(model).splitlines()[2 : 3 + degree]]
    assert model.coef_reproduces
    wanted = model.predict(x)
    assert_allclose(np.polynomial.polynomial.polyval(x, printed), wanted, atol=1.1e-3 * np.ptp(wanted))


@pytest.mark.parametrize("basis", ["orthogonal", "power"])
@pytest.mark.filterwarnings("ignore::jaxreg.RankWarning")
def test_plain_powers_are_withheld_where_they_fail(command, basis):
    pd.DataFrame({"year": YEARS, "y": WAVE}).to_csv("years.csv", index=False)
    line = f"fit years.csv --degree 7 --basis {basis} --save model.json"
    result, text = command(line, "--json").json, command(line).out
    assert [result[key] for key in ("coef", "intercept", "stderr", "intercept_stderr")] == [None] * 4
    assert "scaled orthogonal terms" in text and "std. error" not in text
    assert max(abs(float(row.split()[1])) for row in text.splitlines()[2:10]) < 2
    loaded = jaxreg.load("model.json")
    assert (result["coef_reproduces"], loaded.coef_reproduces, len(loaded.coef)) == (False, False, 7)
