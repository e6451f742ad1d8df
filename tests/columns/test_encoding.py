import json
from contextlib import suppress

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxreg.data.columns import Encoding, as_table
from jaxreg.runtime.errors import InputError
from tests.columns.helpers import encoded, gather

HOUSES = {"lot width": [1, 2, 3, 4], "depth": [5, 7, 6, 8], "kind": ["flat", "villa"] * 2, "y": [1, 2, 4, 3]}
DERIVE = ["area=`lot width`*depth"]


@pytest.fixture(scope="module")
def encoding():
    return gather(HOUSES, derive=DERIVE, na=["-1"])[0].encoding


def test_prediction_matches_columns_by_name_and_keeps_every_row(encoding):
    assert encoding.names == ("lot width", "depth", "kind=villa", "area")
    new = {
        "extra": [0] * 4,
        "KIND": ["Villa", "flat", None, "flat"],
        " Depth": [2, -1, 1, 3],
        "lot_width": [3] * 4,
    }
    X = encoded(encoding, pd.DataFrame(new))
    assert X[[0, 3]].tolist() == [[3, 2, 1, 6], [3, 3, 0, 9]]
    assert np.isnan(X).any(axis=1).tolist() == [False, True, True, False]


def test_kept_columns_stay_in_step_and_exact(encoding):
    table = as_table(pd.DataFrame(HOUSES | {"id": 2**60 + np.arange(4)}))
    ((_, kept),) = encoding.encode_keeping(table, ["ID", "depth"])
    assert kept == [[str(2**60 + i) for i in range(4)], ["5", "7", "6", "8"]]


def test_prediction_refusals(encoding):
    with pytest.raises(InputError, match=r"row 1, column 'kind'.*not seen 'castle'.*flat, villa"):
        encoded(encoding, HOUSES | {"kind": ["flat", "castle"] * 2})
    with pytest.raises(InputError, match=r"needs depth.*did you mean 'dept'"):
        encoded(encoding, {"lot width": 1, "dept": 1, "kind": "flat"})
    with pytest.raises(InputError, match="has categories"):
        encoding.encode_array(np.ones((1, 3)))
    with pytest.raises(InputError, match="needs 2 columns"):
        Encoding.for_array(2).encode_array(np.ones((1, 3)))
    with pytest.raises(InputError, match="needs t"):
        encoded(Encoding.for_array(2, names=["T", "t"]), {"T": 1})


def test_the_training_mean_fills_gaps_at_prediction():
    encoding = gather({"x": [1, 2, 6], "y": [1, 2, 4]}, missing="mean")[0].encoding
    assert encoded(encoding, {"x": [None, 1]}).tolist() == [[3], [1]]
    assert encoding.encode_array(np.array([[np.nan]])).tolist() == [[3]]


def test_plain_arrays_pass_through():
    X = np.ones((3, 2))
    assert Encoding.for_array(2).names == ("x0", "x1")
    assert Encoding.for_array(2).encode_array(X) is X


@pytest.mark.parametrize(
    ("expression", "oracle"),
    [
        ("a + b*2 - 1e-1", lambda a, b: a + b * 2 - 0.1),
        ("-a^2 / (b + .5)", lambda a, b: -(a**2) / (b + 0.5)),
        ("a**-b^2", lambda a, b: a ** -(b**2)),
        ("LOG(a) + sqrt(abs(-B)) * exp(1)", lambda a, b: np.log(a) + np.sqrt(b) * np.e),
        ("a^40", lambda a, b: a**40),
    ],
)
def test_derived_columns(expression, oracle):
    X = np.array([[2, 3], [5, 1]])
    encoding = Encoding.for_array(2, ["a", "b"], [f"c={expression}", "d=2*c"], features=["d", "b"])
    expected = np.column_stack([X[:, 1], 2 * oracle(*X.T.astype(float))])
    assert encoding.names == ("b", "d")
    assert_allclose(encoding.encode_array(X), expected, rtol=1e-14)
    assert_allclose(encoding.encode_array(jnp.asarray(X)), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("depth*2", "name=expression"),
        ("depth=depth*2", "already a column"),
        ("a=dept", "did you mean 'depth'"),
        ("a=print(depth)", "unknown function"),
        ("a=depth[0]", "not allowed"),
        ("a=depth.real", "unknown column"),
        ("a=depth*", "not a formula"),
        ("a=log(*depth)", "not a formula"),
        ("a=9^9^9", "uses no column"),
        ("a=" + "-" * 300 + "depth", "the limit is"),
        ("a=depth/y", "uses the target"),
        ("a=kind*2", "holds text"),
        ("a=log(7-depth)", r"row 1: 'a=log\(7-depth\)'"),
    ],
)
def test_derived_refusals(definition, message):
    with pytest.raises(InputError, match=message):
        gather(HOUSES, derive=[definition])


def test_an_undefined_value_at_prediction_is_nan():
    encoding = Encoding.for_array(1, derive=["a=1/x0", "b=x0^0"], features=["a", "b"])
    assert_array_equal(encoding.encode_array(np.array([[0.0], [np.nan]])), [[np.nan, 1], [np.nan, np.nan]])


@given(st.lists(st.sampled_from([*"+-*/^() `.", "x0", "log", "2", "1e999", "é", "\0"]), max_size=8))
def test_any_expression_gives_a_column_or_an_error(parts):
    with suppress(InputError):
        encoding = Encoding.for_array(1, derive=["a=" + "".join(parts)])
        assert encoding.encode_array(np.ones((3, 1))).shape == (3, 2)


def test_json_round_trip(encoding):
    assert Encoding.from_json(json.loads(json.dumps(encoding.to_json(), allow_nan=False))) == encoding


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "kind", "depth", "a=kind", 10**400]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "levels"]), inner),
    max_leaves=4,
)


@given(
    st.sampled_from(["inputs", "derive", "features", "na", "name", "levels", "mean"]), st.integers(0, 2), JSON
)
def test_damaged_json_gives_a_usable_encoding_or_an_error(encoding, field, position, value):
    stored = encoding.to_json()
    (stored if field in stored else stored["inputs"][position])[field] = value
    with suppress(InputError):
        loaded = Encoding.from_json(stored)
        assert encoded(loaded, HOUSES).shape == (4, len(loaded.names))
