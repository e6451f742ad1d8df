"""Compiled for an H100, and never run on one. A read is the size of X. Needs JAX's CUDA plugin, no GPU."""

import itertools
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

import jaxreg
from benchmarks.compiled.dry_run import Held, Ledger, as_on_a_gpu, dry_run, h100
from benchmarks.race import row, seconds, table
from jaxreg.runtime import programs
from jaxreg.selection import on_rows

HEADER = (
    "| program | kernels | host syncs | bytes moved | temporary memory | target |\n|---|--:|--:|--:|--:|---|"
)

_COLUMNS, _STAND_IN_ROWS, _STEPS = 64, 65_536, 1000
_RATES = np.geomspace(1e-3, 0.25, 4096)


class _Descended(Exception):
    """Ends a sweep on rows once its steps are taken."""


class Table:
    """That many rows, as if on this device."""

    def __init__(self, rows: int, device: jax.Device) -> None:
        self.rows, self.device = rows, device
        self.X, self.y = table(_STAND_IN_ROWS, _COLUMNS)

    def sweep(self, **options: Any) -> Ledger:
        """Of a sweep on rows, it leaves out the search for the optimum and all that follows the steps."""
        y = (self.y > np.median(self.y)).astype(float) if options.get("loss") == "logistic" else self.y
        descend = on_rows.sweep_problem

        def and_stop(*args: Any) -> None:
            descend(*args)
            raise _Descended

        with (
            dry_run(self.device) as ledger,
            patch.object(on_rows, "minima_of", lambda sets: []),
            patch.object(on_rows, "sweep_problem", and_stop),
            suppress(_Descended),
        ):
            X, y = (Held(ledger, (self.rows, *part.shape[1:]), part.dtype, part) for part in (self.X, y))
            jaxreg.sweep(X, y, **options)
        return ledger

    def report(
        self,
        work: str,
        ledger: Ledger,
        names: tuple[str, ...],
        over: int = 1,
        target: str = "",
        met: Callable[[dict[str, float]], bool] = lambda _: True,
    ) -> None:
        """The launches of the programs with these names, divided `over` that many steps."""
        launches = [launch for launch in ledger.launches if launch.name in names]
        assert launches, f"none of {names} was launched"
        total = sum((launch.counts for launch in launches), Counter())
        each = {name: total[name] / over for name in ("kernels", "syncs", "bytes")}
        each["reads"] = each["bytes"] / (self.rows * _COLUMNS * 8)
        each["temporary"] = max(launch.temporary for launch in launches)
        open_loops = ", and one each turn of a loop" * bool(total["open loops"])
        row(
            work,
            f"{each['kernels']:,.0f}",
            f"{each['syncs']:.3g}{open_loops}",
            f"{each['reads']:.2f} reads" if each["reads"] > 0.5 else _bytes(each["bytes"]),
            _bytes(each["temporary"]),
            target + " **missed**" * bool(target and (open_loops or not met(each))),
        )


def _bytes(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _host_time(X: np.ndarray, y: np.ndarray, **options: Any) -> float:
    """The best time of a sweep whose programs answer at once, with what they gave the first time."""
    answers, jitted = [], programs._jitted

    def recording(*key: Any) -> Callable[..., Any]:
        return lambda *args: answers.append(jax.block_until_ready(jitted(*key)(*args))) or answers[-1]

    resident, times = jax.device_put((X, y)), []
    with as_on_a_gpu(jax.Array):
        with patch.object(programs, "_jitted", recording):
            jaxreg.sweep(*resident, **options)
        replayed = itertools.cycle(answers)
        with patch.object(programs, "_jitted", lambda *_: lambda *_: next(replayed)):
            for _ in range(200):
                start = time.perf_counter()
                jaxreg.sweep(*resident, **options)
                times.append(time.perf_counter() - start)
    return min(times)


def _squared(data: Table) -> None:
    options = {"alpha": _RATES, "steps": _STEPS}
    plain, work = data.sweep(**options), f"{len(_RATES)} rates × {_STEPS} steps on the diagonal"
    data.report(
        f"the pass over {data.rows:,} × {_COLUMNS}",
        plain,
        ("_gram", "_extremes", "_first_look"),
        target="2 reads of X, no copy",
        # y and the partial sums add a little to the bytes.
        met=lambda each: each["reads"] < 2.2 and each["temporary"] < 0.1 * data.rows * _COLUMNS * 8,
    )
    others = {"momentum": {"solver": "momentum"}, "a cosine schedule": {"schedule": "cosine"}}
    for name, ledger in {
        "plain descent": plain,
        **{n: data.sweep(**options, **o) for n, o in others.items()},
    }.items():
        data.report(f"{work}, {name}", ledger, ("_advance",), 1, "250 kernels", lambda e: e["kernels"] <= 250)
    host = _host_time(data.X, data.y, **options)
    row(
        f"the whole call with plain descent; its host work, timed on this CPU, is {seconds(host)}",
        f"{sum(launch.counts['kernels'] for launch in plain.launches):,}",
        f"{sum(launch.counts['syncs'] for launch in plain.launches):,}",
        f"{_bytes(plain.fetched)} to the host",
        _bytes(max(launch.temporary for launch in plain.launches)),
        "2 ms, and no history" + " **missed**" * (host > 2e-3 or plain.fetched > 8 * len(_RATES) * _STEPS),
    )


def _on_rows(data: Table, steps: int = 100) -> None:
    for loss, rates in itertools.product(("huber", "logistic"), (12, 256)):
        data.report(
            f"a {loss} step, {rates} rates",
            data.sweep(loss=loss, alpha=np.geomspace(1e-3, 1, rates), steps=steps),
            ("_advance",),
            steps,
            "3 reads; a sync for several steps",
            lambda each: each["reads"] <= 3 and each["syncs"] < 1,
        )


def _in_batches(data: Table, size: int = 1024, epochs: int = 2) -> None:
    data.report(
        f"an epoch of {-(-data.rows // size):,} batches of {size}, 256 rates",
        data.sweep(batch_size=size, alpha=np.geomspace(1e-3, 0.1, 256), epochs=epochs),
        ("_advance", "_dealt_on_device"),
        epochs,
        "1 sync",
        lambda each: each["syncs"] <= 1,
    )


def run(size: float) -> None:
    try:
        data = Table(int(10_000_000 * size), h100())
    except RuntimeError as error:
        raise SystemExit(f"cannot compile for an H100 ({error}); pip install 'jaxreg[cuda]'") from None
    _squared(data)
    _on_rows(data)
    _in_batches(data)
