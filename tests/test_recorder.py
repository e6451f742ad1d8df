import json

import jax
import numpy as np
import optax
import pytest

import jaxreg
from jaxreg import InputError, plots
from jaxreg.experiment import Experiment, MismatchError


def kept(folder):
    return json.loads((folder / "trial.json").read_text(), parse_constant=pytest.fail)


def test_the_record_holds_figures_settings_seeds_versions_and_pictures(H, tmp_path, capsys):
    with Experiment("trial", folder := tmp_path / "new" / "folder") as experiment:
        noise = experiment.rng(7).normal(size=3)
        options = experiment.settings(alpha=np.array([0.1, 1e9]), solver={"mine": optax.sgd}, seed=range(2))
        experiment.record("runs", jaxreg.sweep(*H, steps=200, **options))
        experiment.record("noise", {"drawn": jax.numpy.ones(2), "worst": np.nan})
        experiment.record("cost", jaxreg.fit(*H).cost, 24.896219)
        experiment.claim("all finite", np.isfinite(noise))
        picture = experiment.picture("alpha=0.1", plots.scatter(noise, noise, plots.panels(1)[1][0]))
    record = kept(folder)
    np.testing.assert_array_equal(noise, np.random.default_rng(7).normal(size=3))
    assert record["settings"] == {"alpha": [0.1, 1e9], "solver": {"mine": "sgd"}} and record["seeds"] == [
        7,
        0,
        1,
    ]
    assert (record["versions"]["jaxreg"], record["versions"]["jax"]) == (jaxreg.__version__, jax.__version__)
    runs, drawn, cost = record["figures"]
    assert runs["computed"]["status"] == ["converged", "diverged"] * 2 and runs["computed"]["cost"][1] is None
    assert drawn["computed"] == {"drawn": [1, 1], "worst": None} and (drawn["match"], cost["match"]) == (
        None,
        True,
    )
    assert (
        record["ok"] and record["claims"] == {"all finite": True} and "24.896219" in capsys.readouterr().out
    )
    assert record["pictures"] == [picture.name] == ["trial-alpha=0.1.png"] and picture.stat().st_size > 1000


@pytest.mark.parametrize(
    ("expected", "inside", "outside", "options"),
    [
        ("4.50", 4.504, 4.506, {}),
        ("-5.5e5", -5.54e5, -5.56e5, {}),
        ("318709", 318709.4, 318709.6, {}),
        ("1.166362350335582", 1.166362350336, 1.1663623504, {}),
        ("1.0", 1.0, np.nan, {}),
        ("1 2", [1, 2], [1, 2, 3], {}),
        ("too slow", "too slow", "diverged", {}),
        ("slow diverged", np.array(["slow", "diverged"]), ["slow", "slow"], {}),
        (1e-9, 1.0000005e-9, 1.000002e-9, {}),
        ([[1, 2]], [[1.09, 2.19]], [[1, 2.21]], {"rtol": 0.1}),
        (0, 1e-4, 2e-3, {"atol": 1e-3}),
        (np.inf, np.inf, 1e308, {}),
        (True, np.True_, False, {}),
    ],
)
def test_a_figure_matches_within_its_margin_only(tmp_path, expected, inside, outside, options):
    with (
        pytest.raises(MismatchError, match=r"expected: outside$"),
        Experiment("trial", tmp_path) as experiment,
    ):
        experiment.record("outside", outside, expected, **options)
        experiment.record("inside", inside, expected, **options)
    record = kept(tmp_path)
    assert [figure["match"] for figure in record["figures"]] == [False, True] and not record["ok"]


def test_a_script_that_fails_replaces_the_record_of_its_last_success(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JAXREG_OUT", str(tmp_path))
    with Experiment("trial", quiet=True) as experiment:
        experiment.claim("it holds", True)
    with pytest.raises(ZeroDivisionError), Experiment("trial", quiet=True) as experiment:
        experiment.record("so far", 1)
        experiment.claim("it holds", [True, False])
        experiment.record("never", 1 / 0)
    record = kept(tmp_path)
    assert not record["ok"] and "ZeroDivisionError" in record["error"] and len(record["figures"]) == 1
    assert record["claims"] == {"it holds": False} and capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda each: Experiment("../up", each.folder), "letters, digits"),
        (lambda each: Experiment("trial", __file__), "cannot write to"),
        (lambda each: each.picture("a/b", plots.panels(1)[0]), "letters, digits"),
        (lambda each: each.picture("a", "figure"), "matplotlib figure"),
        (lambda each: [each.record("a", 1), each.record("a", 2)], "already a figure"),
        (lambda each: [each.settings(steps=1), each.settings(steps=2)], "another value"),
        (lambda each: each.record(1.5, "a"), "name first"),
        (lambda each: each.record("a", object()), "record numbers"),
        (lambda each: each.record("a", {"b": 1}, 1), "cannot be compared"),
        (lambda each: each.record("a", [1, 2], "1, 2"), "numbers between spaces"),
        (lambda each: each.record("a", 1, 1, rtol=-1), "rtol"),
        (lambda each: each.claim("a", 0.3), "True or False"),
        (lambda each: each.rng(-1), "seed"),
    ],
)
def test_misuse_gets_a_plain_error(tmp_path, misuse, message):
    with pytest.raises(InputError, match=message):
        misuse(Experiment("trial", tmp_path))
