"""A category of many levels is fitted without its indicators, to the same result."""

import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.library.oracles import assert_close


def shops(rows, levels):
    generator = np.random.default_rng(0)
    shop = np.append(0, 1 + generator.integers(levels - 1, size=rows - 1))  # the baseline has a single row
    x, kind = 1e9 + generator.normal(size=rows), generator.choice(["a", "b", "c"], rows)
    y = x - 1e9 + np.sin(shop) + (kind == "b") + generator.normal(size=rows)
    return pd.DataFrame({"kind": kind, "shop": pd.Categorical(shop), "x": x, "y": y})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False, "ignore": ["kind", "x"]},
        {"weights": 1 + np.arange(900) % 3, "covariance": "hac"},
        {"l2": 0.1, "folds": 4},
        {"offset": "x/1e9", "derive": "z=(x-1e9)^2"},
    ],
    ids=lambda options: " ".join(options),
)
def test_it_equals_the_fit_on_indicators(options, monkeypatch):
    frame = shops(900, 60)
    model = jaxreg.fit(frame, **options)
    assert model.encoding.packing
    monkeypatch.setattr("jaxreg.data.columns.encoding._WORTH_PACKING", 1000)
    expected = jaxreg.fit(frame, **options)
    assert not expected.encoding.packing
    assert_close(model.predict(frame), expected.predict(frame))
    np.testing.assert_allclose(model.to_frame(), expected.to_frame(), rtol=1e-6)
    assert model.cv_mse == pytest.approx(expected.cv_mse)
    np.testing.assert_array_equal(model.predictor.basis[:2], expected.predictor.basis[:2])


def test_a_column_that_follows_from_the_level_is_collinear():
    frame = shops(900, 60)
    with pytest.warns(jaxreg.RankWarning, match="collinear"):
        model = jaxreg.fit(frame.assign(area=np.sqrt(frame.shop.astype(int) + 0.1)), "y")
    assert_close(
        model.predict(frame.assign(area=np.sqrt(frame.shop.astype(int) + 0.1))),
        jaxreg.fit(frame).predict(frame),
    )


def test_its_saved_model_grows_with_its_terms_unless_a_covariance_is_asked_for(tmp_path):
    frame = shops(3000, 300)
    (model := jaxreg.fit(frame)).save(path := tmp_path / "m.json")
    assert path.stat().st_size < 400 * len(model.coef)
    pd.testing.assert_frame_equal(jaxreg.load(path).to_frame(), model.to_frame())
    with pytest.raises(jaxreg.InputError, match="covariance='classical'"):
        jaxreg.load(path).predict_interval(frame)
    jaxreg.fit(frame, covariance="classical").save(path)
    np.testing.assert_array_equal(jaxreg.load(path).predict_interval(frame), model.predict_interval(frame))
