"""Programs that the tests start as processes of their own, because JAX fixes its devices at start-up.

Each prints JSON. Run as `python -m tests.devices.jobs NAME [ARGUMENTS]`.
"""

import json
import math
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from benchmarks.compiled.dry_run import as_on_a_gpu

ROWS = 6007  # a prime, so that no device count divides it
SHARDED_ROWS = 80_000


def data():
    generator = np.random.default_rng(5)
    X = generator.normal(size=(ROWS, 3)) * [1, 50, 0.01] + [0, 300, 1]
    y = X @ [2, 0.1, 80] + X[:, 0] ** 2 + generator.standard_t(3, ROWS)
    return X, y, generator.uniform(0.5, 2, ROWS), generator.choice(["a", "b", "c"], ROWS)


def quartic(prediction, y):
    return jnp.sqrt(1 + (prediction - y) ** 4 / 100)


def bowl(w, X, y):
    return jnp.mean((X @ (w / X.std(axis=0)) - y) ** 2) / 1e4


def valley(w, X, y):
    return jnp.sqrt(1 + bowl(w, X, y))


def own_costs(X, y, **options):
    sweeps = (
        jaxreg.sweep_cost(f, np.zeros(3), X, y, alpha=[0.01, 0.1, 0.3], steps=30, **options)
        for f in (bowl, valley)
    )
    return {"history": [runs.history.tolist() for runs in sweeps]}


def cases(weights, labels):
    rates = {"alpha": [0.01, 0.1, 0.3, 0.5, 0.7], "steps": 30}
    return {
        "exact": {"degree": [1, 2], "l2": [0, 0.1], "folds": labels, "weights": weights},
        "descent": rates,
        "adam": {**rates, "solver": "adam", "weights": weights},
        "huber": {**rates, "loss": "huber", "l2": 0.01, "weights": weights},
        "log_cosh": {**rates, "loss": "log_cosh", "folds": labels},
        "custom": {**rates, "loss": quartic},
        "minimum": {"loss": "huber", "l2": [0, 0.1], "folds": 0},
        "lasso": {"l1": [0.01, 1], "positive": True, "folds": labels},
        "quantile": {"loss": "quantile", "quantile": 0.8, "l1": [0, 0.05], "folds": labels},
        "poisson": {"loss": "poisson", "degree": [1, 2], "offset": np.log(weights), "folds": labels},
        "logistic": {**rates, "loss": "logistic", "l1": 0.01, "offset": weights, "weights": weights},
        "sgd": {"solver": "sgd", "alpha": [0.001, 0.003, 0.01], "epochs": 3, "batch_size": 7},
    }


def results(X, y, options):
    if options.get("loss") in ("logistic", "poisson"):
        y = np.asarray(y) > 112 if options["loss"] == "logistic" else (np.asarray(y) / 10).round().clip(min=0)
    runs = jaxreg.sweep(X, y, **options)
    figures = {name: getattr(runs, name) for name in ("coef", "history", "cv_mse", "cv_loss")}
    if runs[0].stderr is not None:
        figures["stderr"] = runs[0].stderr / runs[0].coef
    return {name: np.nan_to_num(values).tolist() for name, values in figures.items()}


def four_devices():
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    X, y, weights, labels = data()
    answers = {name: results(X, y, {**case, "devices": 4}) for name, case in cases(weights, labels).items()}
    answers["own costs"] = own_costs(X, y, devices=4)
    # Arrays that are already spread over devices, with a zero weight to make the count even.
    spread = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("rows",)), jax.P("rows"))
    with jax.enable_x64(True):
        X, y, weights = (
            jax.device_put(np.append(a, a[:1] * (a is not weights), axis=0), spread) for a in (X, y, weights)
        )
    on_devices = cases(weights, np.append(labels, "a"))
    answers["resident"] = {name: results(X, y, on_devices[name]) for name in ("exact", "adam", "huber")}
    answers["resident"]["predict"] = jaxreg.fit(X, y, weights=weights, degree=2).predict(X)[:ROWS].tolist()
    return answers


def stay_sharded():
    """The most values in any array of any program that XLA compiles for one of four devices."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XLA_FLAGS"] = f"--xla_dump_to={folder} --xla_dump_hlo_as_text"
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", 4)
        spread = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("rows",)), jax.P("rows"))
        X, y, weights = (np.resize(part, (SHARDED_ROWS, *part.shape[1:])) for part in data()[:3])
        with jax.enable_x64(True):
            X, y, classes, weights = jax.device_put((X, y, 1.0 * (y > 112), weights), spread)
        options = {"loss": "huber", "delta": 100, "alpha": [0.1, 0.2], "steps": 3, "weights": weights}
        on_cpus = jaxreg.sweep(X, y, **options).coef
        jaxreg.fit(X, classes, loss="logistic")
        jaxreg.sweep(X, y, l2=[0, 1], folds=np.arange(SHARDED_ROWS) % 3 // 2)
        with as_on_a_gpu(jax.Array):
            as_on_gpus = jaxreg.sweep(X, y, **options).coef
        np.testing.assert_allclose(as_on_gpus, on_cpus, rtol=1e-10)
        texts = {path.name: path.read_text() for path in Path(folder).glob("*after_optimizations.txt")}
    sizes = {
        name: max(
            math.prod(map(int, shape.split(","))) for shape in ["1", *re.findall(r"f64\[([\d,]+)\]", text)]
        )
        for name, text in texts.items()
    }
    return {"programs": len(sizes), "largest": max(sizes.values()), "in": max(sizes, key=sizes.get)}


def join(port, index):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        num_processes=2,
        process_id=index,
        coordinator_bind_address=f"127.0.0.1:{port}",
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=10,
        shutdown_timeout_seconds=10,
    )
    return slice(0, 2500) if index == 0 else slice(2500, None)


def two_processes(port, index, folder):
    mine = join(int(port), int(index))
    X, y, weights, labels = (part[mine] for part in data())
    chosen = {name: case for name, case in cases(weights, labels).items() if name != "sgd"}
    answers = {name: results(X, y, {**case, "devices": jax.devices()}) for name, case in chosen.items()}
    table = jaxreg.read_table(os.path.join(folder, f"part{index}.csv"))
    summary = jaxreg.summarize(table, target="y", devices=jax.devices())
    return {**answers, "files": {"rows": summary.rows, "coef": jaxreg.fit(summary).coef.tolist()}}


def lose_one(port, index):
    mine = join(int(port), int(index))
    X, y = (part[mine] for part in data()[:2])

    def progress(fraction):
        if index == "1":
            os._exit(9)

    return results(
        X,
        y,
        {
            "loss": "huber",
            "alpha": [0.1, 0.2],
            "steps": 100_000,
            "devices": jax.devices(),
            "progress": progress,
        },
    )


if __name__ == "__main__":
    warnings.simplefilter("error", jaxreg.JaxregWarning)
    print("\n" + json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
