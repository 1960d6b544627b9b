"""A small thread pool for kernels, which release the GIL."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

from leanhmm.errors import InputError

_T = TypeVar("_T")
_R = TypeVar("_R")


def thread_count() -> int:
    """Return `LEANHMM_THREADS` if it is set, else the number of cores that this process may use."""
    setting = os.environ.get("LEANHMM_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"LEANHMM_THREADS must be a whole number from 1, got {setting!r}")
    return int(setting)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="leanhmm")


if hasattr(os, "register_at_fork"):  # A child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


@functools.cache
def _libc() -> ctypes.PyDLL:
    return ctypes.PyDLL(None)


def _other_cores() -> set[int]:
    """Return the allowed cores except the caller's, on Linux.

    Threads that pass the GIL back and forth look to its scheduler as if they belonged on one core.
    """
    return os.sched_getaffinity(0) - {_libc().sched_getcpu()} if sys.platform == "linux" else set()


def _run_on(cores: set[int], work: Callable[[_T], _R], item: _T) -> _R:
    if cores and sys.platform == "linux":
        with suppress(OSError):  # A sandbox may forbid it, and it is only a hint.
            os.sched_setaffinity(0, cores)
    return work(item)


def run_together(work: Callable[[_T], _R], items: Sequence[_T], failed: threading.Event) -> list[_R]:
    """Apply `work` to every item at once, the first in the calling thread.

    On an error or Ctrl-C, `failed` is set. Long work should watch it and return early.
    """
    if len(items) == 1:
        return [work(items[0])]
    cores = _other_cores()
    futures = [_pool().submit(_run_on, cores, work, item) for item in items[1:]]
    try:
        return [work(items[0]), *(future.result() for future in futures)]
    except BaseException:
        failed.set()
        wait(futures)
        raise
