"""A saved sweep comes back whole, or with a clear error."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.library.test_saving import NEW_PLOTS, plots
from tests.models.helpers import rows

SAVED = Path(__file__).with_name("sweep_v1.zip")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.zip"


def assert_whole(loaded, runs):
    assert (repr(loaded), loaded.advice) == (repr(runs), runs.advice)
    pd.testing.assert_frame_equal(loaded.to_frame(), runs.to_frame(), check_exact=True)
    for name in ("history", "history_steps", "initial_cost", "path", "gradients"):
        np.testing.assert_equal(*(jax.tree.map(np.asarray, getattr(each, name)) for each in (loaded, runs)))


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": [0.01, 0.5, 9], "steps": 400, "record": True},
        {"degree": [1, 2, 3], "l2": [0, 0.1], "scale": ["mean", "max"], "basis": "power", "seed": [0, 1]},
        {"degree": [1, 2], "intercept": False, "covariance": "hac", "l1": [0, 0.1]},
        {"loss": "poisson", "degree": [1, 2], "offset": np.sin(np.arange(300))},
        {"loss": "quantile", "quantile": [0.2, 0.7]},
        {"loss": jaxreg.Loss(lambda p, y: jnp.exp(p) - y * p, jnp.exp, likelihood=True), "l2": [0, 1]},
    ],
    ids=lambda options: " ".join(options),
)
def test_every_run_and_every_model_comes_back(options, path):
    X, y = rows("poisson", columns=2)
    y = np.sort(y) if "alpha" in options else y  # so that its summary speaks of serial correlation
    (runs := jaxreg.sweep(X, y, **options)).save(path)
    assert_whole(loaded := jaxreg.load(path), runs)
    assert loaded.diagnosis == runs.diagnosis
    for ours, theirs in zip(loaded, runs, strict=True):
        assert repr(ours) == repr(theirs)
        for field in dataclasses.fields(ours):
            if field.name not in ("own_loss", "about_errors"):
                np.testing.assert_equal(getattr(ours, field.name), getattr(theirs, field.name), field.name)
    assert X[100].tobytes() not in path.read_bytes()


def test_a_file_of_version_1_still_opens():
    loaded, runs = (
        jaxreg.load(SAVED),
        jaxreg.sweep(plots(), "crop", loss="huber", degree=[1, 2], alpha=[0.5, 9], steps=300),
    )
    assert loaded.status.tolist() == runs.status.tolist()
    np.testing.assert_allclose(loaded.best.predict(NEW_PLOTS), runs.best.predict(NEW_PLOTS), rtol=1e-7)
    np.testing.assert_allclose(loaded.best.stderr, runs.best.stderr, rtol=1e-5)


class Layer(NamedTuple):
    weights: np.ndarray
    bias: float


def bowl(params):
    return sum(jnp.sum(jnp.cosh(leaf - 1)) for leaf in jax.tree.leaves(params) if leaf.dtype.kind == "f")


def test_a_sweep_of_ones_own_cost_keeps_its_pytree(path):
    start = {"a": [np.zeros((2, 3)), (0.0, None)], "count": jnp.arange(2), "layer": Layer(np.ones(2), 0.5)}
    (runs := jaxreg.sweep_cost(bowl, start, alpha=[0.1, 0.5], steps=30, record=True)).save(path)
    assert_whole(alike := jaxreg.load(path, like=start), runs)
    assert jax.tree.structure(alike.best_params) == jax.tree.structure(start)
    plain = runs.params | {"layer": runs.params["layer"]._asdict(), "count": np.arange(2)}
    np.testing.assert_equal(jaxreg.load(path).params, plain)
    with pytest.raises(jaxreg.InputError, match="like has 2"):
        jaxreg.load(path, like=np.zeros(2))


def test_damage_anywhere_is_reported_or_harmless(path):
    whole, expected = SAVED.read_bytes(), jaxreg.load(SAVED)
    for place in np.random.default_rng(0).integers(len(whole), size=60).tolist():
        path.write_bytes(whole[:place])
        with pytest.raises(jaxreg.InputError, match="damaged"):
            jaxreg.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            loaded = jaxreg.load(path)
        except jaxreg.InputError as error:
            assert str(path) in str(error)
        else:
            assert_whole(loaded, expected)


@pytest.mark.parametrize(
    ("change", "said"),
    [({"version": 2}, "upgrade jaxreg"), ({"format": "x"}, "not a saved"), ({"sweep": {}}, "lacks")],
)
def test_another_kind_of_file_is_named(path, change, said):
    with zipfile.ZipFile(SAVED) as old, zipfile.ZipFile(path, "w") as new:
        new.writestr("index.json", json.dumps(json.loads(old.read("index.json")) | change))
    with pytest.raises(jaxreg.InputError, match=said):
        jaxreg.load(path)


def test_a_failed_save_leaves_the_old_file(path, data, monkeypatch):
    path.write_bytes(b"old")
    runs = jaxreg.sweep(*data, degree=[1, 2])
    monkeypatch.setattr(np, "save", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        runs.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]
