"""The sentences about columns, against models whose effects are known."""

import numpy as np
import pytest

import jaxreg
from jaxreg.report.effects import effects_of
from jaxreg.report.findings import told
from jaxreg.sampling import sample_rows

a, b, c, noise = np.random.default_rng(0).normal(size=(4, 1000))
town = np.array(["north", "south", "east"])[np.arange(1000) % 3]


def sentences(table, **options):
    model = jaxreg.fit(table, **options)
    return [
        " ".join(told(model, each)) for each in effects_of(model, sample_rows(table, None, options, 5000))
    ]


def test_columns_are_ranked_by_their_spread_and_told_in_their_own_units():
    table = {"grams": 3000 * a, "metres": b / 50, "lift": 1.0 * (c > 0), "town": town}
    table["y"] = 0.002 * table["grams"] - 400 * table["metres"] + table["lift"] + 5 * (town == "south")
    assert sentences(table) == [
        "Each extra 0.01 units of metres lowers y by 4.",
        "Each extra 1,000 units of grams raises y by 2.",
        "town=south raises y by 5, against the baseline town=east.",
        "lift at 1 rather than 0 raises y by 1.",
    ]


def test_a_column_that_matters_only_with_another_is_not_missed():
    said = sentences({"a": a, "b": b, "c": c, "y": 3 * a * b + c + noise}, degree=2)
    assert said[2].startswith("Each extra unit of c raises") and "where" not in said[2]
    assert {sentence.partition(" where ")[2][:10] for sentence in said[:2]} == {"a is above", "b is above"}


def test_a_bend_is_not_blamed_on_a_correlated_column():
    assert "where" not in sentences({"a": a, "b": a + b / 2, "y": (a + 3) ** 2 + noise / 9}, degree=2)[0]


@pytest.mark.parametrize("options", [{"degree": 2}, {"derive": "square=x^2"}])
def test_a_valley_is_told_as_one_however_it_was_modelled(options):
    x = np.arange(1000) % 10
    assert sentences({"x": x, "y": (x - 3.0) ** 2}, **options) == [
        "x works both ways: going from the trough near 3 to the peak near 9 raises y by 36."
    ]


def test_a_log_link_gives_percentages_whatever_the_exposure():
    years = 1 + np.arange(1000) % 4
    table = {"a": a, "town": town, "years": years, "n": years * 1.5**a * np.where(town == "north", 0.8, 1)}
    assert sentences(table, loss="poisson", offset="log(years)") == [
        "Each extra unit of a raises n by 50%.",
        "town=north lowers n by 20%, against the baseline town=east.",
    ]


def test_without_an_intercept_no_level_is_called_the_baseline():
    (said,) = sentences({"town": town, "y": 2 + 5.0 * (town == "south")}, intercept=False)
    assert said == "town=south raises y by 5, against town=east."


def test_noise_is_called_doubtful_and_what_the_lasso_drops_is_left_out():
    table = {"a": a, "b": b, "y": a + noise}
    assert ["in doubt" in sentence for sentence in sentences(table)] == [False, True]
    assert len(sentences(table, l1=0.3)) == 1


def test_of_many_columns_the_one_that_matters_is_found():
    X = np.random.default_rng(1).normal(size=(1000, 60))
    table = {f"x{j}": X[:, j] for j in range(60)} | {"y": 2 * X[:, 57] + 0.001 * noise}
    assert sentences(table)[0] == "Each extra unit of x57 raises y by 2."
