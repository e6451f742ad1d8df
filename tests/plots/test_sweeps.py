import numpy as np
import pytest

import jaxreg
from jaxreg import InputError, plots
from tests.plots.drawn import fits_its_figure, legend_of, line


def test_each_curve_is_its_runs_history_under_its_verdict(H, ax):
    runs = jaxreg.sweep(*H, alpha=[0.001, 0.1, 1.0, 3.0], steps=200)
    assert plots.learning_curves(runs, ax) is ax
    assert legend_of(ax) == ["α 0.001: slow", "α 0.1: converged", "α 1: best", "α 3: diverged"]
    np.testing.assert_array_equal(
        line(ax, "α 0.1:"), np.column_stack([np.arange(201), [runs.initial_cost[1], *runs.history[1]]])
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("step", "cost J")


@pytest.mark.parametrize("steps", [10, 1000])
def test_curves_start_at_the_cost_of_zero_and_the_optimum_is_labelled(H, steps):
    runs = jaxreg.sweep(*H, alpha=[0.001, 0.1], steps=steps)
    for ax, one in zip(plots.panels(2)[1], (None, 1), strict=True):
        plots.learning_curves(runs, ax, run=one)
        for each in ax.lines:
            np.testing.assert_allclose(each.get_xydata()[0], [0, np.mean(H[1] ** 2) / 2])
        assert ax.get_xlim()[0] <= 0 and [text.get_text() for text in ax.texts] == ["optimum 24.9"]
        level = ax.collections[0].get_segments()[0][0, 1]
        assert ax.get_ylim()[0] < level == pytest.approx(24.896219)


def test_a_model_starts_at_its_own_start_and_claims_an_optimum_only_if_it_got_there(H):
    done, slow = plots.panels(2)[1]
    plots.learning_curves(jaxreg.fit(*H, alpha=0.5, start=([0, 0, 0], 100)), done)
    np.testing.assert_allclose(done.lines[0].get_xydata()[0], [0, np.mean((H[1] - 100) ** 2) / 2])
    plots.learning_curves(jaxreg.sweep(*H, alpha=0.001, steps=10)[0], slow)
    assert [text.get_text() for text in (*done.texts, *slow.texts)] == ["optimum 24.9"]


def test_an_optimum_at_zero_is_pointed_to_and_does_not_flatten_the_curve(ax):
    x = np.arange(20.0)
    plots.learning_curves(jaxreg.sweep(x, x**2, degree=3, basis="power", alpha=0.1, steps=200), ax)
    assert [text.get_text() for text in ax.texts] == ["↓ optimum ≈ 0"] and ax.get_ylim()[0] > 1


def test_seeds_share_a_line_a_band_and_a_range(H):
    runs = jaxreg.sweep(*H, alpha=[0.01, 0.05], batch_size=[10, 25], seed=range(4), epochs=30)
    curves, rates, rows = plots.panels(3)[1]
    own = (runs.batch_size == 10) & (runs.alpha == 0.05)

    plots.learning_curves(runs, curves)
    assert len(curves.lines) == 4 and "4 seeds" in curves.get_title()
    np.testing.assert_allclose(line(curves, "batch 10, α 0.05")[1:, 1], np.median(runs.history[own], axis=0))
    band = curves.collections[2].get_paths()[0].vertices  # after the optimum's line and the first band
    np.testing.assert_allclose(np.unique(band[band[:, 0] == 30, 1]), np.quantile(runs.cost[own], [0, 1]))

    plots.cost_by_rate(runs, rates)
    np.testing.assert_allclose(line(rates, "batch 10")[1], [0.05, np.median(runs.excess[own])])
    np.testing.assert_allclose(
        rates.collections[0].get_segments()[1][:, 1], np.quantile(runs.excess[own], [0, 1])
    )

    plots.final_costs(runs, rows)
    row = [label.get_text() for label in rows.get_yticklabels()].index("batch 10, α 0.05")
    np.testing.assert_allclose(
        rows.collections[0].get_segments()[row][:, 0], np.quantile(runs.excess[own], [0, 1])
    )


def test_each_scale_has_its_own_line_and_limit(H, ax):
    plots.cost_by_rate(jaxreg.sweep(*H, scale=["none", "zscore"], steps=200), ax)
    assert {"scale none: limit 4.51e-7", "scale zscore: limit 1.86"} <= set(legend_of(ax))
    assert line(ax, "scale none")[:, 0].max() < 4.52e-7 < line(ax, "scale zscore")[:, 0].min()


def test_held_out_errors_are_pooled_over_the_seeds_of_the_folds(wave, ax):
    plots.validation_curve(jaxreg.sweep(*wave, degree=[4, 6], seed=[0, 1, 2]), ax)
    each = [jaxreg.sweep(*wave, degree=[4, 6], seed=seed).cv_mse for seed in range(3)]
    np.testing.assert_allclose(line(ax, "held out")[:, 1] ** 2, np.mean(each, axis=0))


def test_training_losses_at_different_thresholds_are_not_drawn_as_one_curve(wave):
    own, fixed = plots.panels(2)[1]
    plots.validation_curve(jaxreg.sweep(*wave, degree=[1, 6], loss="huber", folds=2), own)
    plots.validation_curve(jaxreg.sweep(*wave, degree=[1, 6], loss="huber", folds=2, delta=0.2), fixed)
    assert "training" not in legend_of(own) and "training" in legend_of(fixed)


def test_a_lasso_path_keeps_to_one_scale_and_seed(H, ax):
    runs = jaxreg.sweep(*H, l1=[0.1, 1, 10], scale=["zscore", "max"], seed=[0, 1])
    alone = jaxreg.sweep(*H, l1=[0.1, 1, 10], scale=runs.best.scale)
    np.testing.assert_allclose(line(plots.lasso_path(runs, ax), " x0")[:, 1], alone.scaled_coef[:, 0])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_overflowing_runs_leave_by_the_top_without_flattening_the_rest(H, ax, dtype):
    runs = jaxreg.sweep(*H, alpha=[0.001, 0.1, 1.0, 1e6], steps=200, dtype=dtype)
    low, high = plots.learning_curves(runs, ax).get_ylim()
    assert runs.cost[2] / 3 < low < runs.cost[2] and runs.history[0, 0] < high < 10 * runs.history[0, 0]
    assert line(ax, "α 1e6")[-1, 1] > high and fits_its_figure(ax)


def test_when_every_run_diverges_none_seems_to_level_off(H, ax):
    plots.learning_curves(jaxreg.sweep(*H, alpha=[5, 10, 20, 1e300], steps=200), ax)
    assert all(each.get_ydata()[-1] > ax.get_ylim()[1] for each in ax.lines) and len(ax.lines) == 4
    assert fits_its_figure(ax)


def test_a_thousand_runs_get_a_colour_bar_and_say_how_many_are_drawn(H, ax):
    runs = jaxreg.sweep(*H, alpha=np.geomspace(1e-4, 4, 1000), steps=200)
    plots.learning_curves(runs, ax)
    assert f"{len(ax.lines)} of 1,000 runs" in ax.get_title() and len(ax.lines) < 70
    assert legend_of(ax) == [f"α {runs.best.alpha:.3g}: best", "diverged"]
    assert ax.figure.axes[1].get_ylabel() == "learning rate α" and fits_its_figure(ax)


@pytest.mark.parametrize("rates", [[0.01, 0.1], np.geomspace(0.001, 0.5, 12)])
def test_each_optimizer_has_a_colour_of_its_own(H, ax, rates):
    plots.learning_curves(jaxreg.sweep(*H, solver=["gd", "momentum"], alpha=rates, steps=200), ax)
    named = {
        (each.get_label().split(",")[0], each.get_color()) for each in ax.lines if "α" in each.get_label()
    }
    assert sorted(name for name, _ in named) == ["gd", "momentum"]
    assert len({colour for _, colour in named}) == 2


def test_rates_are_shown_by_their_excess_cost_beside_the_limit(H, ax):
    runs = jaxreg.sweep(*H, alpha=[0.001, 0.1, 1.0, 3.0], steps=200)
    plots.cost_by_rate(runs, ax)
    np.testing.assert_allclose(line(ax, "slow"), [[0.001, runs.cost[0] - 24.896219]])
    assert line(ax, "stability limit")[0, 0] == pytest.approx(1.86814, rel=1e-5)
    assert line(ax, "diverged")[:, 0].tolist() == [3.0]


def test_the_map_puts_each_verdict_in_its_cell_whatever_the_order_given(wave, ax):
    runs = jaxreg.sweep(*wave, alpha=[3, 0.001, 0.9], degree=[3, 1], basis="power", steps=200)
    cells = plots.rate_degree_map(runs, ax).collections[0].get_array()
    verdicts = np.array(["converged", "slow", "oscillating", "diverged"])[cells.astype(int)]
    assert verdicts.tolist() == [["slow", "converged", "diverged"], ["slow", "diverged", "diverged"]]
    limits = [jaxreg.diagnose(*wave, degree=degree, basis="power").alpha_max for degree in (1, 3)]
    np.testing.assert_allclose(line(ax, "predicted stability limit"), np.column_stack([limits, [1, 3]]))


def test_the_validation_curve_shows_both_errors_and_both_choices(wave, ax):
    runs = jaxreg.sweep(*wave, degree=range(1, 31))
    plots.validation_curve(runs, ax)
    np.testing.assert_allclose(line(ax, "training")[:, 1] ** 2, runs.train_mse)
    np.testing.assert_allclose(line(ax, "held out, ±")[:12, 1] ** 2, runs.cv_mse[:12])
    assert (line(ax, "best")[0, 0], line(ax, "simplest")[0, 0]) == (runs.best.degree, runs.simplest.degree)
    assert 30 in line(ax, "held out, off the scale")[:, 0] and ax.get_ylim()[1] < 10


def test_an_exact_fit_of_the_training_rows_does_not_flatten_the_validation_curve(ax):
    rng = np.random.default_rng(0)
    runs = jaxreg.sweep(rng.normal(size=(20, 5)), rng.normal(size=20), degree=[1, 2, 3])
    plots.validation_curve(runs, ax)
    assert runs.train_mse.min() < 1e-12 and ax.get_ylim()[0] > 1e-3


def test_penalties_include_zero_and_each_takes_its_best_degree(wave, ax):
    runs = jaxreg.sweep(*wave, degree=[1, 6], l2=[0, 0.01, 1])
    plots.validation_curve(runs, ax, against="l2")
    np.testing.assert_allclose(
        line(ax, "held out").T, [[0, 0.01, 1], runs.cv_mse.reshape(2, 3).min(axis=0) ** 0.5]
    )
    assert ax.get_xlim()[0] <= 0 and fits_its_figure(ax)


@pytest.mark.parametrize(
    ("picture", "options", "message"),
    [
        (plots.learning_curves, {"degree": [1, 2]}, "no learning curves"),
        (plots.cost_by_rate, {"degree": [1, 2]}, "no learning rates"),
        (plots.rate_degree_map, {"degree": [1, 2]}, "several rates and several degrees"),
        (plots.validation_curve, {"alpha": [5, 6, 7, 8], "steps": 200}, "every run diverged"),
    ],
)
def test_a_picture_that_does_not_suit_the_sweep_says_why(H, ax, picture, options, message):
    with pytest.raises(InputError, match=message):
        picture(jaxreg.sweep(*H, **options), ax)
    with pytest.raises(InputError, match="result of sweep"):
        picture([1, 2], ax)
