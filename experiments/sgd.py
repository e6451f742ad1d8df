"""Stochastic gradient descent on the houses: a noisy path to the same predictions as the exact solver."""

from importlib.util import find_spec

import numpy as np

import jaxreg
from experiments.course import HOUSE_COLUMNS, HOUSES, Lab
from jaxreg import plots
from jaxreg.plots import style


def beside_scikit_learn(lab: Lab, Z: np.ndarray, y: np.ndarray) -> None:
    from sklearn.linear_model import SGDRegressor

    peer = SGDRegressor(max_iter=1000, random_state=0).fit(Z, y)
    lab.record("scikit-learn w, b", [*peer.coef_, *peer.intercept_])
    lab.record("scikit-learn epochs", peer.n_iter_)
    lab.record("scikit-learn first predictions", peer.predict(Z[:4]))
    if not lab.synthetic:  # the course's run was unseeded, so its figures are shown and not matched
        lab.record("the course's run: w, b", [109.79, -20.87, -32.26, -38.1, 363.16])
        lab.record("the course's run: epochs", 106)
        lab.record("the course's run: first predictions", [295.19, 485.84, 389.68, 492.0])


with Lab("sgd", HOUSES) as lab:
    X, y = lab.load()
    houses = {**dict(zip(HOUSE_COLUMNS, X.T, strict=True)), "price ($1000s)": y}
    exact, runs = (
        jaxreg.fit(houses),
        jaxreg.sweep(houses, alpha="auto", **lab.settings(solver="sgd", seed=range(5))),
    )
    model = runs[0]
    lab.published("first targets", y[:4], "300 509.8 394 540")
    lab.published(
        "exact w, b", [*exact.scaled_coef, exact.scaled_intercept], "110.56 -21.27 -32.71 -37.97 363.16"
    )
    lab.record("jaxreg w, b", [*model.scaled_coef, model.scaled_intercept])
    lab.record("jaxreg epochs", model.history_steps[-1])
    lab.record("jaxreg first predictions", model.predict(X[:4]))
    worst = np.abs(runs.scaled_coef / exact.scaled_coef - 1).max()
    lab.record("worst relative error of a weight", worst)
    lab.claim("every weight is within 2% of the optimum, for five seeds", worst < 0.02)

    if find_spec("sklearn"):
        beside_scikit_learn(lab, exact.transform(X), y)
    else:
        print("  scikit-learn is not installed, so its run is left out.")

    figure, (curve, prices, gaps) = plots.panels(3, columns=3, size=(4.7, 4.4))
    figure.suptitle("SGD takes one house at a time, and ends where the exact solver does", weight="bold")
    plots.learning_curves(runs, curve, optimum=exact.cost).set_title("Five seeds fall alike, then jitter")

    best = exact.predict(X)
    style.styled(
        prices,
        "SGD's predictions sit inside the exact ones",
        "actual price ($1000s)",
        "predicted price ($1000s)",
    )
    prices.axline((y.min(), y.min()), slope=1, color=style.GREY, lw=1, ls="--", label="no error")
    prices.plot(y, best, "o", ms=8, mfc="none", color=style.BLUE, label="exact solver")
    prices.plot(y, model.predict(X), "o", ms=3, color=style.RED, label="SGD")
    style.legend(prices)

    misses = {
        "exact solver\nfrom actual price": np.abs(best - y),
        "SGD from\nexact solver": np.abs([run.predict(X) - best for run in runs]).ravel(),
    }
    errors, gap = (1000 * np.median(each) for each in misses.values())
    lab.record("median error, and SGD's gap ($)", [errors, gap])
    style.styled(gaps, f"Typically ${gap:.2f} apart, beside errors of ${errors:,.0f}", "", "distance ($)")
    for place, (distances, colour) in enumerate(zip(misses.values(), (style.BLUE, style.RED), strict=True)):
        style.dots(gaps, place + lab.rng(0).uniform(-0.2, 0.2, len(distances)), 1000 * distances, colour)
    style.logarithmic(gaps, "y")
    gaps.set(xticks=[0, 1], xticklabels=list(misses), xlim=(-0.6, 1.6))
    lab.picture("predictions", figure)
