"""Use this machine's cores for a job that is too short to be worth a Dask cluster."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from dask.system import CPU_COUNT

from eosdask.errors import InputError

_inherited: Callable[[Any], Any]
_not_computing = threading.Lock()


@contextlib.contextmanager
def local_pool(function: Callable[[Any], Any], tasks: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """Yield a function that starts `function(argument)` in a process, and returns its future.

    The processes are forked, so they have all that is imported and compiled, and `function` is not pickled.
    Only Linux can be trusted to fork; elsewhere one thread does the work.
    """
    size = min(CPU_COUNT, tasks)
    if sys.platform != "linux" or size <= 1:
        threads = ThreadPoolExecutor(1)
        try:
            yield lambda argument: threads.submit(function, argument)
        finally:
            threads.shutdown(cancel_futures=True)
        return

    context = multiprocessing.get_context("fork")
    lifeline, held = os.pipe()
    pool = ProcessPoolExecutor(size, context, initializer=_adopt, initargs=(function, lifeline, held))
    try:
        pool.submit(int)  # fork now, before the caller starts any thread
        yield lambda argument: pool.submit(_call, argument)
    except BrokenExecutor:
        raise InputError(
            "a worker process was killed, perhaps for lack of memory; repeat the command"
        ) from None
    finally:
        os.close(held)  # ends the processes that are still computing
        pool.shutdown(cancel_futures=True)
        os.close(lifeline)


def _adopt(function: Callable[[Any], Any], lifeline: int, held: int) -> None:
    global _inherited
    _inherited = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.SIG_DFL)
    os.close(held)
    gc.freeze()  # searching inherited objects for garbage would copy their pages

    def end_with_parent() -> None:
        os.read(lifeline, 1)  # returns once the parent lets go, or dies
        _not_computing.acquire(timeout=2)  # the pool would wait for ever for the rest of a half-sent result
        os._exit(0)

    _not_computing.acquire()
    threading.Thread(target=end_with_parent, daemon=True).start()


def _call(argument: Any) -> Any:
    _not_computing.release()
    try:
        return _inherited(argument)
    finally:
        _not_computing.acquire()
