"""Saved models: whole, bit-identical, written atomically, and refused clearly when damaged."""

import dataclasses
import errno
import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxreg
from jaxreg import InputError

SAVED = Path(__file__).with_name("model_v1.json")
NEW_PLOTS = pd.DataFrame({"soil": ["sand", "clay", "clay"], "depth": [2.0, 3.5, 9], "width": [1.5, 4.0, 0]})


def plots():
    i = np.arange(60)
    width, depth, sandy = 1 + 7 * i % 11 / 2, 1 + 5 * i % 13 / 3, i % 3 == 0
    crop = 3 + width * depth - 2 * sandy + 0.1 * depth**2 + np.sin(i)
    return pd.DataFrame(
        {"width": width, "depth": depth, "soil": np.where(sandy, "sand", "clay"), "crop": crop}
    )


def fit_plots():
    """The model that the saved files hold. Version 1 also has the square of an indicator."""
    with pytest.warns(jaxreg.RankWarning):
        return jaxreg.fit(plots(), "crop", derive="shape=width/depth", degree=2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 3, "folds": 5, "l2": 0.1},
        {"degree": 2, "basis": "power", "intercept": False, "scale": "max"},
        {"alpha": 0.5, "steps": 1000, "record": True},
        {"alpha": 0.5, "steps": 1000, "dtype": "float32"},
        {"loss": lambda prediction, y: (prediction - y) ** 4},
        {"names": ["größe", 'a "b"\n', "価格"]},
    ],
)
def test_a_loaded_model_is_the_one_saved(data, path, options):
    X, model = data[0], jaxreg.fit(*data, **options)
    model.save(path)
    loaded = jaxreg.load(str(path))
    for field in dataclasses.fields(model):
        if field.name != "own_loss":
            np.testing.assert_equal(getattr(loaded, field.name), getattr(model, field.name), field.name)
    assert loaded.predict(X).tobytes() == model.predict(X).tobytes()
    assert repr(loaded) == repr(model)
    if model.stderr is not None:
        kind = None if model.least_squares else "confidence"
        np.testing.assert_array_equal(*(each.predict_interval(X, kind=kind) for each in (loaded, model)))


def test_gaps_are_saved_as_strict_json(path):
    with pytest.warns(jaxreg.RankWarning):
        jaxreg.fit([[1, 5], [2, 5], [3, 5]], [7, 7, 7]).save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert np.isnan([jaxreg.load(path).r2, jaxreg.load(path).stderr[1]]).all()


def test_categories_and_derived_columns_are_saved(path):
    (model := fit_plots()).save(path)
    assert jaxreg.load(path).predict(NEW_PLOTS).tobytes() == model.predict(NEW_PLOTS).tobytes()


@pytest.mark.parametrize(("version", "terms"), [(1, 14), (2, 13)])
def test_a_file_of_each_version_still_predicts_the_same(version, terms, path):
    jaxreg.load(SAVED.with_name(f"model_v{version}.json")).save(path)
    assert len(jaxreg.load(path).features) == len(jaxreg.load(path).coef) == terms
    np.testing.assert_allclose(
        jaxreg.load(path).predict(NEW_PLOTS),
        [4.363210325173265, 18.268181804161014, 8.408357328435347],
        rtol=1e-12,
    )


@pytest.mark.parametrize("name", ["weighted", "categorical_degree_2", "no_intercept", "log_cosh"])
def test_models_of_the_last_release_answer_as_they_did(name, path):
    """The files and their answers were written by commit ca436c0, from `plots()`."""
    folder = SAVED.with_name("released")
    stored = json.loads((folder / f"{name}.json").read_text())["model"]
    answers = json.loads((folder / "answers.json").read_text())[name]
    model = jaxreg.load(folder / f"{name}.json")
    assert model.coef.tolist() == stored["coef"]
    assert model.predictor.slopes.tolist() == stored["predictor"]["slopes"]
    # Another CPU's BLAS may add the same terms in another order.
    np.testing.assert_allclose(model.predict(NEW_PLOTS), answers["predictions"], rtol=1e-14)
    if "interval" in answers:
        np.testing.assert_allclose(model.predict_interval(NEW_PLOTS), answers["interval"], rtol=1e-12)
    model.save(path)
    np.testing.assert_array_equal(jaxreg.load(path).predict(NEW_PLOTS), model.predict(NEW_PLOTS))


def test_a_diverged_run_is_not_saved(H, path):
    with pytest.raises(jaxreg.DivergenceError):
        jaxreg.sweep(*H, alpha=3)[0].save(path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
@pytest.mark.parametrize("stage", ["fsync", "replace"])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(data, path, monkeypatch, stage, fault, raised):
    def fail(*_):
        raise fault

    path.write_text("old")
    monkeypatch.setattr(os, stage, fail)
    with pytest.raises(raised):
        jaxreg.fit(*data).save(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_saving_keeps_links_and_permissions(data, path):
    path.touch(0o600)
    (link := path.with_name("link.json")).symlink_to(path)
    jaxreg.fit(*data).save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, jaxreg.load(path).rows) == (True, 0o600, 40)


@pytest.mark.parametrize("place", ["", "missing/model.json"], ids=["folder", "missing"])
def test_an_unusable_path_is_named(data, tmp_path, place):
    for use in (jaxreg.fit(*data).save, jaxreg.load):
        with pytest.raises(InputError, match=tmp_path.name):
            use(tmp_path / place)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-20], "damaged"),
        (lambda text: text.replace('"rows": 60', '"rows": 61'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "newer"),
        (lambda text: "", "not a saved"),
        (lambda text: "a,b\n1,2\n", "not a saved"),
        (lambda text: '{"a":' * 100_000, "not a saved"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(path, damage, cause):
    path.write_text(damage(SAVED.read_text()))
    with pytest.raises(InputError, match=cause):
        jaxreg.load(path)


def test_reformatting_does_no_harm(path):
    path.write_bytes(
        b"\xef\xbb\xbf" + json.dumps(json.loads(SAVED.read_text()), indent=1, sort_keys=True).encode()
    )
    np.testing.assert_array_equal(jaxreg.load(path).coef, jaxreg.load(SAVED).coef)


@given(cut=st.integers(0, SAVED.stat().st_size), junk=st.binary(max_size=20), resume=st.booleans())
def test_stray_bytes_give_the_same_model_or_a_clear_error(path, cut, junk, resume):
    whole = SAVED.read_bytes()
    path.write_bytes(whole[:cut] + junk + whole[cut + len(junk) :] * resume)
    try:
        np.testing.assert_array_equal(jaxreg.load(path).coef, jaxreg.load(SAVED).coef)
    except InputError as error:
        assert "\n" not in str(error)


def places(node, trail=()):
    """The way to every value, and to the first entry of every list."""
    children = (
        node.items() if isinstance(node, dict) else enumerate(node[:1]) if isinstance(node, list) else ()
    )
    return [found for key, child in children for found in [(*trail, key), *places(child, (*trail, key))]]


ODD_VALUES = [None, True, 0, -1, 1, 3, 10**30, 1e308, "", "width", [], [[]], [None], ["a", "a"], {}]


@pytest.mark.parametrize("version", [1, 2])
@settings(max_examples=500)
@given(draw=st.data(), value=st.sampled_from(ODD_VALUES))
def test_any_edit_under_a_valid_checksum_works_or_gives_a_clear_error(path, version, draw, value):
    document = json.loads(SAVED.with_name(f"model_v{version}.json").read_text())
    node = document["model"]
    *way, last = draw.draw(st.sampled_from(places(node)))
    for key in way:
        node = node[key]
    node[last] = value
    canonical = json.dumps(document["model"], sort_keys=True, separators=(",", ":"))
    path.write_text(json.dumps(document | {"sha256": hashlib.sha256(canonical.encode()).hexdigest()}))
    try:
        model = jaxreg.load(path)
        assert model.predict(NEW_PLOTS).shape == (3,)
        assert "coefficient" in repr(model)
    except InputError as error:
        assert "\n" not in str(error)
