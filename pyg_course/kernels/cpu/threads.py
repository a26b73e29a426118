"""Share work among as many threads as torch uses.

numba's own thread pools either kill forked workers or are unsafe beside Python threads, so the
kernels are serial, release the GIL, and are called from several threads.
"""

import ctypes
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_OWNER = os.getpid()

# torch's OpenMP threads spin for milliseconds after each operation. Borrowing them avoids
# fighting them for the cores. Builds without this entry point get ordinary threads.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def thread_count() -> int:
    """torch's thread count; one in a forked child, which inherits a pool without its threads."""
    return torch.get_num_threads() if os.getpid() == _OWNER else 1


def share(task: Callable[[Any], Any], items: Iterable[Any], threads: int) -> None:
    """Run `task(item)` for each item; whichever thread is free takes the next."""
    queue = iter(list(items))
    failures: list[BaseException] = []

    def work(_: Any) -> None:
        try:
            for item in queue:
                task(item)
        except BaseException as failure:  # ctypes would swallow it, Ctrl-C included
            failures.append(failure)

    if threads == 1:
        work(None)
    elif _openmp_parallel is not None:
        _openmp_parallel(_Callback(work), None, threads, 0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            pool.map(work, range(threads))
    if failures:
        raise failures[0]
    for item in queue:  # left only if a signal struck every callback on entry
        task(item)
