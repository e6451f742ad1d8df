"""The pool that parses blocks and runs tiles, and the thread count of BLAS."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count, permutations

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from jaxreg.runtime.threads import CORES, in_background, one_ahead, parallel_map, serial_blas, streaming_map


def test_a_stream_keeps_its_order_and_reads_only_a_little_ahead():
    source = count()
    squares = streaming_map(lambda n: n * n, source, ahead=3)
    assert [next(squares) for _ in range(5)] == [0, 1, 4, 9, 16]
    assert next(source) == 5 + 3


def test_tasks_keep_the_callers_error_state_and_raise_in_the_caller():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        parallel_map(np.reciprocal, [1.0, 0.0])


def test_tasks_may_use_the_pool_themselves():
    def total(length):
        return sum(one_ahead(streaming_map(abs, range(length), ahead=2)))

    lengths = range(4 * CORES)
    totals = in_background(lambda: parallel_map(total, lengths)).result(timeout=30)
    assert totals == [sum(range(length)) for length in lengths]


def blas_threads():
    return {library["filepath"]: library["num_threads"] for library in threadpool_info()}


@pytest.mark.parametrize("order", sorted(set(permutations("aabb"))), ids="".join)
def test_any_interleaving_of_threads_restores_blas(order):
    def enter_then_leave():
        with serial_blas():
            yield

    before, steps = blas_threads(), {name: enter_then_leave() for name in "ab"}
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        for name in order:
            {"a": a, "b": b}[name].submit(next, steps[name], None).result()
        assert blas_threads() == before
        with threadpool_limits(1):  # no thread has kept control of the setting
            assert set(blas_threads().values()) == {1}
