"""Spreads work that releases the GIL over the host's cores."""

__lazy_modules__ = ["threadpoolctl"]

import contextvars
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice, repeat

from threadpoolctl import LibController, ThreadpoolController

from jaxreg.runtime.errors import JaxregError

CORES = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 16)

_in_pool = contextvars.ContextVar("in_pool", default=False)
_blas_lock = threading.Lock()
_lowered: "dict[LibController, int]" = {}
"""The BLAS libraries that are held at one thread, and the counts to give back."""
_lost_jax = False


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, thread_name_prefix="jaxreg")


def _after_fork() -> None:
    """A child inherits pools, locks and lowered counts, but not the threads that would tend them."""
    global _blas_lock, _lost_jax
    _pool.cache_clear()
    _blas_lock = threading.Lock()
    _restore_blas(list(_lowered))
    # JAX has no public way to ask whether it has started, short of starting it.
    _lost_jax = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def require_jax_threads() -> None:
    """Raises where JAX would wait for ever."""
    if _lost_jax:
        raise JaxregError(
            "this process was forked after JAX had started, and JAX's threads do not survive a fork; "
            'start workers with multiprocessing.get_context("spawn") or "forkserver"'
        )


def _start[Item, Result](function: Callable[[Item], Result], item: Item) -> Future[Result]:
    if _in_pool.get():  # tasks that waited for the pool could take all of its threads
        done: Future[Result] = Future()
        done.set_result(function(item))
        return done
    context = contextvars.copy_context()  # carries np.errstate into the workers
    context.run(_in_pool.set, True)
    return _pool().submit(context.run, function, item)


def streaming_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Results in order, while the pool works on the next `ahead` items.

    Keep each item short: Ctrl-C cancels those not yet started, and the rest run to their end.
    """
    tasks = (_start(function, item) for item in items)
    pending: deque[Future[Result]] = deque()
    try:
        pending.extend(islice(tasks, ahead))
        while pending:
            result = pending.popleft().result()
            pending.extend(islice(tasks, 1))
            yield result
    finally:
        for task in pending:
            task.cancel()


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) == 1 or CORES == 1:
        return [function(item) for item in items]
    return list(streaming_map(function, items, ahead=len(items)))


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the caller works on the one before."""
    coming = streaming_map(lambda source: next(source, None), repeat(items), ahead=1)
    while (item := next(coming)) is not None:
        yield item


def in_background[Result](work: Callable[[], Result]) -> Future[Result]:
    """Runs on a thread of its own, which does not keep the process alive."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


@functools.cache
def _blas() -> "ThreadpoolController":
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Stops BLAS's own threads from competing with ours.

    Only the thread that lowered a library's count can restore it, so one that is already 1 is left alone.
    """
    mine = []
    try:
        with _blas_lock:
            for library in _blas().lib_controllers:
                if library not in _lowered and (count := library.num_threads) != 1:
                    mine.append(library)
                    _lowered[library] = count
                    library.set_num_threads(1)
        yield
    finally:
        _restore_blas(mine)


def _restore_blas(libraries: "Sequence[LibController]") -> None:
    with _blas_lock:
        for library in libraries:
            count = _lowered.pop(library, None)
            if count and library.num_threads == 1:  # otherwise the host has chosen a count since
                library.set_num_threads(count)
        for library in libraries:
            # OpenBLAS obeys only the thread that last set its count, until that thread lets go.
            if let_go := getattr(library, "clear_controlling_thread", None):
                let_go()


def blas_for(width: int) -> AbstractContextManager[None]:
    """For work on matrices this wide. On small ones BLAS's threads gain nothing, then spin and slow ours."""
    return serial_blas() if 16 < width < 300 else nullcontext()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
