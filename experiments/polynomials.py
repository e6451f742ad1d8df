"""Engineered features: a straight line cannot fit a parabola, but the right column can."""

import numpy as np

import jaxreg
from jaxreg import plots
from jaxreg.experiment import Experiment
from jaxreg.selection.options import Options

with Experiment("polynomials") as lab:
    x = np.arange(20.0)
    raw: Options = {"scale": "none", "names": ["x"]}
    cubic: Options = {"degree": 3, "basis": "power", "names": ["x"]}
    fits: list[tuple[str, np.ndarray, Options, str]] = [
        ("x", 1 + x**2, {**raw, "alpha": 1e-2, "steps": 1000}, "18.7 -52.0834"),
        (
            "x^2",
            1 + x**2,
            {**raw, "derive": "square=x^2", "features": ["square"], "alpha": 1e-5, "steps": 10_000},
            "1.00 0.0490",
        ),
        ("x, x^2, x^3", x**2, {**raw, **cubic, "alpha": 1e-7, "steps": 10_000}, "0.08 0.54 0.03 0.0106"),
        (
            "x, x^2, x^3 z-scored",
            x**2,
            {**cubic, "alpha": 0.1, "steps": 100_000},
            "5.27e-5 1.13e2 8.43e-5 123.5000",
        ),
    ]
    figure, axes = plots.panels(len(fits), size=(5, 3.8))
    for (features, y, options, published), ax in zip(fits, axes, strict=True):
        lab.settings(**{features: options})
        model = jaxreg.sweep(x, y, **options)[0]
        lab.record(
            f"w, b on {features}", [*model.scaled_coef, model.scaled_intercept], published, source="published"
        )
        plots.fit_curve(model, x, y, ax).set_title(f"On {features}: {model.status}")
    lab.picture("fits", figure)

    powers = x[:, None] ** [1, 2, 3]
    lab.record("ranges of x, x^2, x^3", np.ptp(powers, axis=0), "19 361 6859", source="published")
    lab.record("the same, z-scored", np.ptp(model.transform(x), axis=0), "3.3 3.18 3.28", source="published")
    figure, axes = plots.panels(3, columns=3, size=(4, 3.2))
    for name, column, ax in zip(model.features, powers.T, axes, strict=True):
        plots.scatter(column, x**2, ax, names=(name, "y = x^2"))
    lab.picture("features", figure)

    sides = lab.rng(0).uniform(1, 5, (50, 3))
    boxes = {
        "length": sides[:, 0],
        "width": sides[:, 1],
        "height": sides[:, 2],
        "price": 4 + 3 * sides.prod(axis=1),
    }
    plain, engineered = jaxreg.fit(boxes), jaxreg.fit(boxes, derive="volume=length*width*height")
    lab.record("R² of box prices without, with volume", [plain.r2, engineered.r2])
    lab.claim(
        "length × width × height explains what its factors cannot", plain.r2 < 0.95 < 1 - 1e-9 < engineered.r2
    )
