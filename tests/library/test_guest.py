"""jaxreg inside another program: that program's threads, arrays, traces and meshes stay its own.

What needs several devices or a fork runs as `python -m tests.library.test_guest JOB`.
"""

import functools
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.backend import get_backend
from matplotlib.figure import Figure
from threadpoolctl import ThreadpoolController

import jaxreg
from jaxreg.runtime import placement, programs, threads

RATES = {"alpha": [0.01, 0.1], "steps": 20}
ROWS = np.random.default_rng(0).normal(size=(64, 3))
X, Y, WEIGHTS = (
    part.astype(np.float32) for part in (ROWS[:, :2], ROWS @ [1, 2, 0.3], 1 + ROWS[:, 0] ** 2)
)  # so that JAX holds them exactly


def quartic(prediction, y):
    return jnp.sqrt(1 + (prediction - y) ** 4)


def bowl(w, X, y):
    return jnp.mean((X @ w - y) ** 2)


def drawn(plot, X, y):
    ax = plot(jaxreg.fit(X, y), X, y, Figure().add_subplot())
    return np.concatenate([line.get_xydata() for line in ax.lines])


CALLS = {
    "fit": lambda X, y, w: jaxreg.fit(X, y, weights=w, degree=2).coef,
    "huber": lambda X, y, w: jaxreg.fit(X, y, weights=w, loss="huber").coef,
    "custom loss": lambda X, y, w: jaxreg.sweep(X, y, loss=quartic, **RATES).history,
    "sweep": lambda X, y, w: jaxreg.sweep(X, y, **RATES).history,
    "folds": lambda X, y, w: jaxreg.sweep(X, y, weights=w, l2=[0, 1], folds=2).cv_mse,
    "batches": lambda X, y, w: jaxreg.sweep(X, y, alpha=0.01, batch_size=8, epochs=2).history,
    "diagnose": lambda X, y, w: jaxreg.diagnose(X, y).alpha_max,
    "summarize": lambda X, y, w: jaxreg.fit(jaxreg.summarize([(X, y, w), (X, y, w)])).coef,
    "quadratic cost": lambda X, y, w: jaxreg.sweep_cost(bowl, np.zeros(2), X, y, **RATES).history,
    "closed cost": lambda X, y, w: (
        jaxreg.sweep_cost(lambda p: quartic(X @ p, y).mean(), np.zeros(2), **RATES).history
    ),
    "predict": lambda X, y, w: jaxreg.fit(X, y, degree=2).predict(X),
    "check_losses": lambda X, y, w: float(jaxreg.check_losses(X, y, loss="huber").ok),
    "contours": lambda X, y, w: drawn(jaxreg.plots.cost_contours, X, y),
    "parabola": lambda X, y, w: drawn(jaxreg.plots.cost_parabola, X, y),
}


def assert_same(got, expected, name=""):
    assert isinstance(got, np.ndarray | float), name
    np.testing.assert_allclose(got, expected, rtol=1e-7, atol=1e-12, err_msg=name)


def under(transform, call, *data):
    results = []

    def host(x):
        results.append(call(*data))
        return 2 * x

    assert (transform(host)(np.ones(4)) == 2).all()
    return results[0]


def run(job, devices=1):
    flags = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    command, root = (
        [sys.executable, "-m", "tests.library.test_guest", job.__name__],
        Path(__file__).parents[2],
    )
    done = subprocess.run(
        command, cwd=root, env=os.environ | flags, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("name", CALLS)
def test_a_call_under_the_hosts_jit_gives_the_usual_result(name):
    programs.forget_programs()
    inside = under(jax.jit, CALLS[name], X, Y, WEIGHTS)
    assert_same(inside, CALLS[name](X, Y, WEIGHTS))  # second, to meet any tracer that the first left behind


def test_a_call_under_the_hosts_jit_takes_concrete_jax_arrays():
    for name, call in CALLS.items():
        assert_same(under(jax.jit, call, *map(jnp.asarray, (X, Y, WEIGHTS))), call(X, Y, WEIGHTS), name)


def test_a_function_that_reads_a_tracer_is_refused():
    with pytest.raises(jaxreg.InputError, match="tracing"):
        jax.jit(lambda k: jaxreg.fit(X, Y, loss=lambda p, y: k * quartic(p, y)).coef)(2.0)
    with pytest.raises(jaxreg.InputError, match="tracing"):
        jax.grad(lambda k: jaxreg.sweep_cost(lambda w: k * w**2, 1.0).cost[0])(2.0)


def tilted(table, prediction, y):
    return (prediction - y) ** 2 + jnp.sum(table * prediction[..., None], axis=-1)


class Tilted:
    def __init__(self, table):
        self.settings = SimpleNamespace(tables={"tilt": table})

    def __call__(self, prediction, y):
        return tilted(self.settings.tables["tilt"], prediction, y)


HOLDERS = {
    "closure": lambda table: lambda p, y: tilted(table, p, y),
    "default": lambda table: lambda p, y, table=table: tilted(table, p, y),
    "global": lambda table: eval("lambda p, y: tilted(table, p, y)", {"tilted": tilted, "table": table}),
    "partial": lambda table: functools.partial(tilted, table),
    "object": Tilted,
    "method": lambda table: Tilted(table).__call__,
    "jit": lambda table: jax.jit(lambda p, y: tilted(table, p, y)),
}
USES = {
    "loss": lambda loss: jaxreg.fit(X, Y, loss=loss).intercept,
    "cost": lambda loss: jaxreg.sweep_cost(lambda b: loss(b + X[:, 0], Y).mean(), 0.0, **RATES).history,
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("host_first", [False, True])
def test_an_array_may_be_closed_over_in_both_precisions(use, holder, host_first):
    table = np.array([0.1, 0.7, 0.3])
    host, loss = jax.jit(lambda x: x * table), HOLDERS[holder](table)
    programs.forget_programs()
    if host_first:
        host(1.0)
    got = USES[use](loss)
    assert host(np.ones((2, 3))).dtype == np.float32
    np.testing.assert_allclose(got, USES[use](functools.partial(tilted, table.copy())), rtol=1e-13)


def test_a_schedule_may_close_over_the_hosts_array():
    table = np.array([0.1, 0.7, 0.3])
    jaxreg.sweep(X, Y, schedule=lambda step: jnp.sum(table / (1 + step)), **RATES)
    assert jax.jit(lambda x: x * table)(1.0).dtype == np.float32


@pytest.fixture
def blas():
    libraries = threads._blas()
    with libraries.limit(limits=2):
        yield libraries


def counts(libraries: ThreadpoolController):
    return {library.num_threads for library in libraries.lib_controllers}


def test_fits_in_several_threads_leave_blas_as_it_was(blas):
    wide = np.random.default_rng(0).normal(size=(500, 41))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: jaxreg.fit(wide[:, 1:], wide[:, 0]), range(40)))
    assert counts(blas) == {2}


def test_a_count_that_the_host_sets_meanwhile_stands(blas):
    with threads.serial_blas():
        assert counts(blas) == {1}
        blas.limit(limits=3)
    assert counts(blas) == {3}


def test_programs_long_unused_are_freed(monkeypatch):
    monkeypatch.setattr(programs, "_jitted", functools.lru_cache(3)(programs._jitted.__wrapped__))

    def alive_after(widths):
        for width in widths:
            rows = np.random.default_rng(0).normal(size=(30, 1 + width))
            jaxreg.sweep(rows[:, 1:], rows[:, 0], alpha=np.linspace(0.01, 0.1, width), steps=10 + width)
        return len(get_backend().live_executables())

    assert alive_after(range(1, 5)) >= alive_after(range(5, 10))


def meshes():
    mesh, grid = jax.make_mesh((4,), ("rows",)), jax.make_mesh((2, 2), ("rows", "columns"))
    plain = X, Y, WEIGHTS
    by_rows = jax.device_put(plain, jax.NamedSharding(mesh, jax.P("rows")))
    tiled = jax.device_put(X, jax.NamedSharding(grid, jax.P("rows", "columns"))), Y, WEIGHTS
    for name, call in CALLS.items():
        expected = call(*plain)
        for data, scope in ((by_rows, None), (tiled, None), (by_rows, mesh), (plain, mesh)):
            with jax.set_mesh(scope) if scope else nullcontext():
                before = jax.sharding.get_mesh()
                assert_same(call(*data), expected, name)
                assert jax.sharding.get_mesh() == before
        with jax.set_mesh(mesh):
            assert_same(under(jax.jit, call, *by_rows), expected, name)
    for devices in (1, 2, "all"):
        got = jaxreg.fit(*by_rows[:2], weights=by_rows[2], loss="huber", devices=devices).coef
        assert_same(got, CALLS["huber"](*plain))
    with jax.set_mesh(mesh):
        start, key = jnp.zeros(2), jax.random.key(0)
        runs = jaxreg.sweep_cost(lambda w: jnp.sum((w - jax.random.normal(key, (2,))) ** 2), start, alpha=0.4)
    assert runs.status[0] == "converged"
    for transform in (
        functools.partial(jax.shard_map, in_specs=jax.P(), out_specs=jax.P()),
        functools.partial(jax.vmap, axis_name="batch"),
    ):
        for name in ("sweep", "custom loss", "quadratic cost"):
            expected = CALLS[name](*plain)
            with jax.set_mesh(mesh):
                assert_same(under(transform, CALLS[name], *plain), expected, name)


def default_device():
    chosen = jax.devices()[1]

    def device_of_work(_):
        with placement.precision():
            return jnp.zeros(1).device

    with jax.default_device(chosen):
        with placement.precision():
            assert list(threads.streaming_map(device_of_work, range(2), 2)) == [chosen] * 2
        CALLS["custom loss"](X, Y, WEIGHTS)
        assert jnp.zeros(1).device == chosen
    assert list(threads.streaming_map(device_of_work, range(2), 2)) == [jax.devices()[0]] * 2


def outcome(name):
    try:
        CALLS[name](X, Y, WEIGHTS)
    except jaxreg.JaxregError as error:
        return str(error)
    return "works"


def blas_in_child():
    with threads.serial_blas():
        pass
    return counts(threads._blas())


def forks():
    def in_child(function, *args):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply_async(function, args).get(40)

    assert outcome("fit") == in_child(outcome, "huber") == "works"  # JAX has yet to start
    assert outcome("huber") == "works"
    for name in CALLS:
        exact = name in ("fit", "folds", "diagnose", "summarize", "predict")
        assert ("works" if exact else '"spawn"') in in_child(outcome, name), name

    lowered, forked = threading.Event(), threading.Event()

    def busy():
        with threads.serial_blas(), threads._blas_lock:
            lowered.set()
            forked.wait(60)

    threads._blas().limit(limits=2)
    threads.in_background(busy)
    lowered.wait()
    assert in_child(blas_in_child) == {2}
    forked.set()


def test_the_hosts_mesh_changes_no_result():
    run(meshes, devices=4)


def test_the_hosts_default_device_holds_in_our_threads():
    run(default_device, devices=2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_works_or_says_why_not():
    run(forks)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
