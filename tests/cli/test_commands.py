import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest

import jaxreg
from jaxreg.objective.analytic import SLOPES


def least_squares(X, y):
    return np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0]


def test_sweep_prints_a_table_and_names_the_column_to_blame(command):
    done = command("sweep houses.csv --scale none")
    assert (done.status, done.err) == (0, "")
    assert "price from size, bed, age (100 rows)" in done.out
    assert all(word in done.out for word in ("slow", "diverged", "excess", "<- best"))
    assert (
        "rates above 4.51e-7 diverge because size dwarfs the other columns; z-scoring allows 1.8" in done.out
    )


def test_sweep_json_is_strict_and_in_the_order_given(command):
    result = command("sweep houses.csv --alpha 1e-3:1:4,50 --json").json
    assert [run["alpha"] for run in result["runs"]] == [0.001, 0.01, 0.1, 1, 50]
    assert [run["status"] for run in result["runs"]] == ["slow", "slow", "converged", "converged", "diverged"]
    assert result["runs"][-1]["cost"] is None
    assert result["runs"][0]["cv_mse"] is None
    assert result["best"] == 3
    assert result["alpha_max"] == pytest.approx(1.86814, abs=5e-6)


def test_five_hundred_rates_make_a_short_table_and_a_picture(command):
    done = command("sweep houses.csv --alpha 1e-4:10:500 --plot curves.png")
    assert len(done.out.splitlines()) < 40
    assert "of 500 runs shown" in done.out
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def test_sweep_picks_and_saves_the_degree(command):
    x = np.linspace(1990, 2025, 80)
    y = (x - 2000) ** 3 / 100 + np.random.default_rng(0).normal(size=80)
    np.savetxt("years.txt", np.column_stack([x, y]))
    result = command("sweep years.txt --degree 1:8 --folds 5 --json --save best.json --plot fit.png").json
    assert [run["degree"] for run in result["runs"]] == list(range(1, 9))
    assert result["runs"][result["simplest"]]["degree"] == 3
    assert jaxreg.load("best.json").degree == result["runs"][result["best"]]["degree"]


def test_fit_json_matches_least_squares(command, H):
    result = command("fit houses.csv --json --plot fit.png").json
    assert result["features"] == ["size", "bed", "age"]
    np.testing.assert_allclose([*result["coef"], result["intercept"]], least_squares(*H), rtol=1e-10)
    assert (result["status"], result["rows"], result["dropped_rows"]) == ("converged", 100, 0)
    assert len(result["stderr"]) == 3


def test_fit_takes_columns_by_name_and_derives_new_ones(command, H):
    (size, bed, age), price = H[0].T, H[1]
    result = command("fit houses.csv --target AGE --features price,room --derive room=size/bed --json").json
    assert (result["target"], result["features"]) == ("age", ["price", "room"])
    np.testing.assert_allclose(result["coef"], least_squares(np.column_stack([price, size / bed]), age)[:2])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--loss huber --delta 3", {"loss": "huber", "delta": 3}),
        ("--loss log-cosh", {"loss": "log_cosh"}),
        ("--solver momentum --l2 0.1", {"solver": "momentum", "l2": 0.1}),
        ("--solver adam", {"solver": "adam"}),
        ("--solver lbfgs", {"solver": "lbfgs"}),
        ("--solver sgd --seed 3 --batch-size 10", {"solver": "sgd", "seed": 3, "batch_size": 10}),
        ("--no-intercept --degree 2 --basis power", {"intercept": False, "degree": 2, "basis": "power"}),
        ("--alpha auto --start -1,2,3,4", {"alpha": "auto", "start": ([-1, 2, 3], 4)}),
    ],
)
def test_flags_reach_the_library(command, H, flags, options):
    done = command(f"fit houses.csv --json {flags}")
    assert done.err == ""
    np.testing.assert_allclose(done.json["coef"], jaxreg.fit(*H, **options).coef, rtol=1e-7)


def test_optimizers_are_compared_in_one_table(command):
    result = command("sweep houses.csv --solver gd,adam --alpha 0.5,5 --json").json
    assert [(run["solver"], run["alpha_max"] is None) for run in result["runs"]] == [("gd", False)] * 2 + [
        ("adam", True)
    ] * 2


@pytest.mark.parametrize(
    "line", ["fit houses.csv --alpha 3 --save m.json", "sweep houses.csv --alpha 3,4 --save m.json"]
)
def test_divergence_exits_with_1_and_offers_a_rate(command, line):
    done = command(line)
    assert done.status == 1
    assert "try --alpha 0.992" in done.err
    assert not os.path.exists("m.json")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sweep absent.csv", "absent.csv"),
        ("sweep houses.csv --alpha 0", "positive"),
        ("sweep houses.csv --alpha -1e-3", "positive"),
        ("sweep houses.csv --alpha nan", "finite"),
        ("sweep houses.csv --alpha fast", "'fast'"),
        ("sweep houses.csv --alpha 1e-3:1:1000000000", "limit"),
        ("sweep houses.csv --degree 5:1", "5:1"),
        ("sweep houses.csv --degree 40", "limit"),
        ("sweep houses.csv --alhpa 1", "did you mean '--alpha'"),
        ("sweep houses.csv --scale zcore", "did you mean 'zscore'"),
        ("sweep houses.csv --solver adma", "did you mean 'adam'"),
        ("sweep houses.csv --folds 500", "500 folds"),
        ("sweep houses.csv --plot nowhere/curves.png", "folder"),
        ("fit houses.csv --target prize", "did you mean 'price'"),
        ("fit houses.csv --degree 1:3", "sweep"),
        ("fit houses.csv --save other.csv", "does not write a .csv"),
        ("predict m.json houses.csv --out out.xlsx", "does not write a .xlsx"),
        ("fit houses.csv --plot fit.doc", "format"),
        ("fit houses.csv extra", "extra"),
        ("fit", "FILE"),
        ("fti houses.csv", "did you mean 'fit'"),
        ("predict houses.csv houses.csv", "not a saved"),
        ("report houses.csv", "--out"),
    ],
)
def test_a_bad_call_gets_one_line_and_status_2(command, line, cause):
    done = command(line)
    assert (done.status, done.out) == (2, "")
    assert done.err.count("\n") == 1
    assert cause in done.err


@pytest.mark.parametrize(
    "line",
    [
        "fit houses.csv --save houses.csv",
        "fit houses.csv --save link.csv",
        "fit houses.csv --save a.png --plot ./a.png",
        "predict m.json houses.csv --out m.json",
        "predict m.json houses.csv --out hard.csv",
        "report houses.csv --out houses.csv",
    ],
)
def test_no_output_replaces_an_input(command, houses, line):
    command("fit houses.csv --save m.json")
    os.symlink("houses.csv", "link.csv")
    os.link("houses.csv", "hard.csv")
    before = houses.read_bytes(), Path("m.json").read_bytes()
    done = command(line)
    assert done.status == 2
    assert "would replace" in done.err
    assert (houses.read_bytes(), Path("m.json").read_bytes()) == before


def test_predict_gives_a_row_for_each_row_and_keeps_text_as_text(command, H):
    command("fit houses.csv --save m.json")
    Path("new.csv").write_text("id,AGE,bed,size\n=1+1,10,2,1000\nb,,2,1000\nc,10,2,9000\n")
    done = command("predict m.json new.csv --keep id --interval --out out.csv")
    header, *rows = csv.reader(io.StringIO(Path("out.csv").read_text()))
    assert header == ["id", "prediction", "lower", "upper"]
    assert [row[0] for row in rows] == ["'=1+1", "b", "c"]
    assert rows[1][1:] == ["", "", ""]
    prediction, lower, upper = map(float, rows[0][1:])
    assert prediction == pytest.approx(least_squares(*H) @ [1000, 2, 10, 1], rel=1e-10)
    assert lower < prediction < upper
    assert "no prediction for 1 of 3 rows" in done.err
    assert "1 of 3 rows outside the training range" in done.err
    assert command("predict m.json new.csv --json").json["prediction"][:2] == [prediction, None]
    assert len(command("predict m.json new.csv").out.splitlines()) == 4


def test_a_failed_prediction_leaves_the_old_output_whole(command):
    Path("cars.csv").write_text(
        "make,age,price\n" + "".join(f"{'ab'[i % 2]},{i},{i * i}\n" for i in range(20))
    )
    command("fit cars.csv --save m.json")
    Path("new.csv").write_text("make,age\na,1\nb,zeppelin\n")
    Path("out.csv").write_text("old")
    done = command("predict m.json new.csv --out out.csv")
    assert done.status == 2
    assert "zeppelin" in done.err
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".*"))


def test_notes_go_to_standard_error_and_names_stay_text(command):
    rows = "".join(f"{i},{'?' if i == 3 else i * i},7,{i % 7}\n" for i in range(30))
    Path("odd.csv").write_text(f"\x1b[31mred,b,same,y\n{rows}")
    done = command("fit odd.csv")
    assert "dropped 1 of 30 rows" in done.err
    assert "constant" in done.err
    assert "\\x1b[31mred" in done.out
    assert "\x1b" not in done.out + done.err


def test_check_verifies_each_loss_and_fails_on_a_wrong_formula(command, monkeypatch):
    done = command("check houses.csv --json")
    assert (done.status, done.json["ok"], list(done.json["losses"])) == (
        0,
        True,
        ["squared", "huber", "log_cosh", "logistic", "poisson", "quantile"],
    )
    monkeypatch.setitem(SLOPES, "huber", lambda prediction, y, delta: prediction - y)
    done = command("check houses.csv --loss huber")
    assert done.status == 1
    assert "size" in done.out.partition("wrong")[2]


def test_report_writes_a_page(command):
    assert command("report houses.csv --out page.html").status == 0
    assert "houses.csv" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("name", "flags", "rows", "features", "r2"),
    [
        ("winequality-red", "--target quality", 1599, 11, 0.36055170),
        ("Advertising", "--target Sales", 200, 3, 0.89721064),
        ("insurance", "--target charges", 1338, 8, 0.75091303),
        ("auto-mpg", "--target MPG", 392, 7, 0.82147808),
        ("housing", "--target median_house_value", 20433, 12, 0.64646383),
        ("AirQualityUCI", "--target C6H6(GT) --not-na -200", 9357, 12, 0.99924304),
        ("AirQualityUCI", "--target C6H6(GT) --na -200 --ignore NMHC(GT)", 6941, 11, 0.979),
    ],
)
def test_public_files(command, shared, name, flags, rows, features, r2):
    result = command(f"fit --json {flags}", shared(f"real/{name}.csv")).json
    assert (result["rows"], len(result["features"])) == (rows, features)
    assert round(result["r2"], 3 if r2 == 0.979 else 8) == r2
