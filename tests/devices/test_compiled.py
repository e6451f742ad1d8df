"""The benchmark that counts what compiled programs do, and what it must find without a CUDA plugin."""

import jax
import numpy as np
import pytest

from benchmarks.compiled import Table
from benchmarks.compiled.hlo import counted

HLO = """
%take (all: f64[100,8], at: s32[]) -> f64[10,8] {
  %all = f64[100,8]{1,0} parameter(0)
  %at = s32[] parameter(1)
  ROOT %some = f64[10,8]{1,0} dynamic-slice(%all, %at, %at), dynamic_slice_sizes={10,8}
}

%product (left: f64[100,8], right: f64[800]) -> f64[8,8] {
  %left = f64[100,8]{1,0} parameter(0)
  %right = f64[800]{0} parameter(1)
  ROOT %dot = f64[8,8]{1,0} dot(%left, %right)
}

%body (state: (s32[], f64[100,8])) -> (s32[], f64[100,8]) {
  %state = (s32[], f64[100,8]{1,0}) parameter(0)
  %index = s32[] get-tuple-element(%state), index=0
  %rows = f64[100,8]{1,0} get-tuple-element(%state), index=1
  %block = f64[10,8]{1,0} fusion(%rows, %index), kind=kLoop, calls=%take
  ROOT %next = (s32[], f64[100,8]{1,0}) tuple(%index, %rows)
}

%going (state: (s32[], f64[100,8])) -> pred[] {
  ROOT %yes = pred[] constant(true)
}

ENTRY %main (X: f64[100,8], start: (s32[], f64[100,8])) -> f64[8,8] {
  %X = f64[100,8]{1,0} parameter(0)
  %start = (s32[], f64[100,8]{1,0}) parameter(1)
  %flat = f64[800]{0} bitcast(%X)
  %loop = (s32[], f64[100,8]{1,0}) while(%start), condition=%going, body=%body, backend_config={LENGTH}
  ROOT %gram = f64[8,8]{1,0} fusion(%X, %flat), kind=kCustom, calls=%product
}
"""
TURN, PRODUCT = 640 + 4 + 640, 6400 + 512


def test_a_loop_of_known_length_counts_that_often():
    counts = counted(HLO.replace("LENGTH", '"known_trip_count":{"n":"10"}'))
    assert counts == {"kernels": 11, "bytes": 10 * TURN + PRODUCT}


def test_any_other_loop_waits_for_the_host():
    assert counted(HLO) == {"kernels": 2, "bytes": TURN + PRODUCT, "syncs": 1, "open loops": 1}


@pytest.mark.parametrize(
    ("options", "most_syncs"),
    [({"loss": "huber", "delta": 1, "steps": 20}, 2), ({"batch_size": 1000, "epochs": 2}, 2)],
)
def test_steps_on_rows_do_not_wait_for_the_host(options, most_syncs):
    ledger = Table(2_000_000, jax.devices("cpu")[0]).sweep(alpha=np.geomspace(0.01, 0.1, 64), **options)
    steps = [launch.counts for launch in ledger.launches if launch.name == "_advance"]
    assert 0 < sum(counts["syncs"] for counts in steps) <= most_syncs
    assert not any(counts["open loops"] for counts in steps)
