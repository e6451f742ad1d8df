"""Shapes that tend to be slow: long penalty paths, high degrees, wide tables and many categories."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import jaxreg
from benchmarks.race import Peer, race, shape, table, within

PROBES = 50


def _ridge_path(rows: float, columns: int) -> None:
    X, y = table(rows, columns)
    l2 = np.geomspace(1e-4, 1, 100)

    def theirs() -> np.ndarray:
        return make_pipeline(StandardScaler(), RidgeCV(l2 * len(X))).fit(X, y).predict(X[:PROBES])

    # Its leave-one-out is far quicker than its folds, so that is the peer for both. The penalties that
    # they choose may be neighbours.
    for folds, name in ((5, "5 folds"), ("loo", "leave-one-out")):
        race(
            f"ridge, 100 penalties, {name}, {shape(X)}",
            lambda folds=folds: jaxreg.sweep(X, y, l2=l2, folds=folds).best.predict(X[:PROBES]),
            Peer("RidgeCV", theirs, 2, agrees=within(0.01)),
        )


def _high_degree(rows: float) -> None:
    X, y = table(rows, 10)
    pipeline = make_pipeline(StandardScaler(), PolynomialFeatures(5, include_bias=False), LinearRegression())
    race(
        f"degree 5, {shape(X)}",
        lambda: jaxreg.fit(X, y, degree=5).predict(X[:PROBES]),
        Peer("LinearRegression", lambda: pipeline.fit(X, y).predict(X[:PROBES]), 2, agrees=within(1e-6)),
    )


def _wide(rows: float) -> None:
    X, y = table(rows, 2000)
    pipeline = make_pipeline(StandardScaler(), Ridge(0.01 * len(X)))
    race(
        f"ridge, {shape(X)}",
        lambda: jaxreg.fit(X, y, l2=0.01).predict(X[:PROBES]),
        Peer("Ridge", lambda: pipeline.fit(X, y).predict(X[:PROBES]), 1),
    )


def _many_levels(rows: float, levels: int) -> None:
    X, y = table(rows, 3)
    generator = np.random.default_rng(0)
    codes = generator.integers(levels, size=len(X))
    y += generator.standard_normal(levels)[codes]
    shop = pd.Categorical.from_codes(codes, [f"shop {level}" for level in range(levels)])
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(shop=shop)
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder=StandardScaler())
    pipeline = make_pipeline(encoder, LinearRegression(tol=1e-10))
    race(
        f"{levels:,} categories, {len(X):,} rows",
        lambda: jaxreg.fit(frame, y).predict(frame[:PROBES]),
        Peer(
            "sparse LinearRegression",
            lambda: pipeline.fit(frame, y).predict(frame[:PROBES]),
            agrees=within(1e-6),
        ),
    )


def run(size: float) -> None:
    _ridge_path(5000 * size, 500)
    _wide(500 * size)
    _wide(10_000 * size)
    _many_levels(100_000 * size, 1000)
    _high_degree(20_000 * size)
