import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import InputError, plots
from jaxreg.sampling import sample_rows
from tests.plots.drawn import fits_its_figure, legend_of, line

NAMES = ["size", "bed", "age"]


def test_the_curve_is_the_models_prediction_inside_its_band(wave, ax):
    model = jaxreg.fit(*wave, degree=7)
    x, curve = line(plots.fit_curve(model, *wave, ax), "fit").T
    np.testing.assert_allclose(curve, model.predict(x))
    band, (low, high) = ax.collections[0].get_paths()[0].vertices[:, 1], model.predict_interval(x)
    np.testing.assert_allclose([band.min(), band.max()], [low.min(), high.max()])


def test_a_derived_feature_is_drawn_against_the_column_that_it_came_from(ax):
    x = np.arange(20.0)
    model = jaxreg.fit(x, 1 + x**2, names=["x"], derive="square=x^2", features=["square"])
    across, curve = line(plots.fit_curve(model, x, 1 + x**2, ax), "fit").T
    np.testing.assert_allclose(curve, 1 + across**2)


def test_frames_are_read_by_name_and_incomplete_rows_are_skipped(H, ax):
    frame = pd.DataFrame(H[0], columns=NAMES).assign(price=H[1])
    model = jaxreg.fit(frame)
    shuffled = frame[["price", "age", "size", "bed"]].copy()
    shuffled.loc[0, "size"] = shuffled.loc[1, "price"] = np.nan
    plots.predictions(model, shuffled, ax=ax, feature="age")
    np.testing.assert_array_equal(line(ax, "actual").T, [H[0][2:, 2], H[1][2:]])
    np.testing.assert_allclose(line(ax, "predicted")[:, 1], model.predict(H[0][2:]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "price")


def test_residuals_are_actual_minus_predicted(H, ax):
    model = jaxreg.fit(*H)
    predicted, error = plots.residuals(model, *H, ax).lines[0].get_xydata().T
    np.testing.assert_allclose([predicted, predicted + error], [model.predict(H[0]), H[1]])


def test_a_million_rows_are_sampled_and_the_title_says_so(ax):
    x = np.linspace(0, 1, 1_000_000)
    drawn = plots.predicted_against_actual(jaxreg.fit(x, x**2), x, x**2, ax).lines[0].get_ydata()
    assert len(drawn) == 5000 and drawn.min() < 0.01 and drawn.max() > 0.99
    assert "5,000 of 1,000,000 rows" in ax.get_title()


def test_coefficients_are_ranked_per_standard_deviation_with_their_intervals(H, ax):
    model = jaxreg.fit(*H, names=NAMES)
    plots.coefficients(model, ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["size", "age", "bed"]
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(bars, (model.coef_interval() * H[0].std(axis=0)[:, None])[[0, 2, 1]])


def test_of_many_coefficients_the_largest_are_shown_and_a_penalty_removes_the_intervals(ax):
    X = np.random.default_rng(0).normal(size=(500, 60))
    plots.coefficients(jaxreg.fit(X, X @ np.arange(60) ** 2, l2=1e-9), ax)
    assert ax.get_title() == "Largest 40 of 60" and ax.get_yticklabels()[0].get_text() in (
        "x58",
        "x59",
        "x57",
    )
    assert not ax.collections and fits_its_figure(ax)


def test_ranges_span_each_column(H, ax):
    plots.feature_ranges(pd.DataFrame(H[0], columns=NAMES), ax)
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_array_equal(bars.T, [H[0].min(axis=0), H[0].max(axis=0)])
    assert [label.get_text() for label in ax.get_yticklabels()] == NAMES


@pytest.mark.parametrize("options", [{}, {"l2": 0.5}, {"loss": "huber", "delta": 20.0}])
def test_steps_on_the_parabola_start_at_the_start_and_end_at_the_models_cost(H, ax, options):
    weights = 1.0 + np.arange(100) % 3
    model = jaxreg.sweep(
        *H, alpha=0.5, steps=10, start=([7, 0, 0], 0), record=True, weights=weights, **options
    )[0]
    steps = line(plots.cost_parabola(model, *H, ax, weights=weights), "10 steps")
    np.testing.assert_allclose(steps[:, 0], [7, *model.path[:, 1]])
    assert steps[-1, 1] == pytest.approx(model.cost, rel=1e-10)


def test_contours_surround_the_optimum_where_the_path_ends(H, ax):
    model = jaxreg.fit(*H, names=NAMES, alpha=0.5, steps=200, l2=0.1, record=True)
    plots.cost_contours(model, *H, ax, terms=("age", "(intercept)"))
    optimum = jaxreg.fit(*H, l2=0.1)
    bottom = [optimum.scaled_coef[2], optimum.scaled_intercept]
    np.testing.assert_allclose([line(ax, "lowest point")[0], line(ax, "200 steps")[-1]], [bottom] * 2)
    assert ax.collections[0].get_paths()[0].contains_point(bottom)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_aspect()) == ("w for age", "b", 1)


def test_a_sample_with_categories_and_an_offset_gives_the_same_cost_as_its_table(ax):
    i = np.arange(90)
    table = {"x": np.sin(i), "g": np.where(i % 3, "a", "b"), "t": 1 + i % 4, "y": i % 5}
    options = {"loss": "poisson", "offset": "log(t)", "degree": 2}
    model = jaxreg.fit(table, l2=0.1, **options)
    plots.cost_parabola(model, sample_rows(table, None, options, 100), ax=ax, term="g=b")
    assert line(ax, "end")[0, 1] == pytest.approx(model.cost, rel=1e-10)


def test_two_classes_are_shown_apart_and_against_their_observed_shares():
    generator = np.random.default_rng(0)
    x = generator.normal(size=4000)
    y = np.where(generator.random(4000) < 1 / (1 + np.exp(-3 * x)), "yes", "no")
    model, (overlap, shares) = jaxreg.fit(x, y, loss="logistic"), plots.panels(2)[1]
    plots.class_overlap(model, x, y, overlap)
    assert legend_of(overlap) == [f"actually {word} ({np.sum(y == word):,})" for word in ("no", "yes")]
    heights = overlap.patches[1].get_data().values
    assert heights[10:].sum() == pytest.approx(100 * np.mean(model.predict(x[y == "yes"]) > 0.5))
    predicted, seen = line(plots.predicted_against_actual(model, x, y, shares), "local mean").T
    assert len(seen) == 10 and np.abs(predicted - seen).max() < 0.1


def test_contours_need_no_recorded_path(H, ax):
    assert legend_of(plots.cost_contours(jaxreg.fit(*H), *H, ax)) == ["lowest point", "end"]


@pytest.mark.parametrize("name", [r"cost $\oops{ in $", r"\$5_a^b", "_private <b>&", "größe µ"])
def test_any_name_is_drawn_as_typed(name, wave, tmp_path):
    table = {name: wave[0], f"{name}!": wave[1]}
    model = jaxreg.fit(table)
    figure, (curve, bars) = plots.panels(2)
    plots.fit_curve(model, table, ax=curve)
    plots.coefficients(model, bars)
    plots.save(figure, tmp_path / "names.png")  # TeX would fail here
    labels = [curve.xaxis.label, curve.yaxis.label, *bars.get_yticklabels()]
    assert [label.get_text() for label in labels] == [name, f"{name}!", name]
    assert not any(label.get_parse_math() for label in labels)


def test_a_character_that_the_default_font_lacks_is_taken_from_another(ax):
    plots.scatter([1, 2], [3, 4], ax, names=("⌖", "y"))  # matplotlib's own STIX fonts have it
    assert len(ax.xaxis.label.get_fontfamily()) == len(ax.yaxis.label.get_fontfamily()) + 1


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model, X, y, ax: plots.fit_curve(model, X, y, ax), "one numeric column"),
        (lambda model, X, y, ax: plots.residuals(model, X, y[:-1], ax), "equally long"),
        (lambda model, X, y, ax: plots.residuals(model, X, None, ax), "y is missing"),
        (lambda model, X, y, ax: plots.residuals(model, X, y * np.nan, ax), "no row"),
        (lambda model, X, y, ax: plots.residuals("model", X, y, ax), "needs a Model"),
        (lambda model, X, y, ax: plots.coefficients("model", ax), "needs a Model"),
        (lambda model, X, y, ax: plots.predictions(model, X, y, ax, feature="sise"), "did you mean 'size'"),
        (lambda model, X, y, ax: plots.cost_contours(model, X, y, ax, terms=(1, 1)), "two different"),
        (lambda model, X, y, ax: plots.learning_curves(model, ax), "no learning curve"),
        (lambda model, X, y, ax: plots.class_overlap(model, X, y, ax), "two classes"),
        (lambda model, X, y, ax: plots.scatter(X, y, ax), "one number a row"),
        (lambda model, X, y, ax: plots.feature_ranges(X, ax, names=["a"]), "3 different names"),
    ],
)
def test_bad_input_gets_a_plain_error(H, ax, draw, message):
    with pytest.raises(InputError, match=message):
        draw(jaxreg.fit(*H, names=NAMES), *H, ax)
