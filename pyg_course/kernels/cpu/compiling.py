"""Compile numba kernels once per machine."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_SHARED_CODE = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}

inline = numba.njit(inline="always", **_OPTIONS)


@contextmanager
def _user_cache() -> Iterator[None]:
    """Files beside the source would outlive `pip uninstall`, and their folder would hide an editable install."""
    config: Any = numba.config
    chosen = config.CACHE_DIR
    config.CACHE_DIR = chosen or str(platformdirs.user_cache_path("pyg_course") / "kernels")
    try:
        yield
    finally:
        config.CACHE_DIR = chosen


def compiled(factory: Callable[..., Any], constants: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
    """The kernel `factory(*constants)`, compiled for contiguous arguments like these."""
    kinds = tuple(a.dtype.char if isinstance(a, np.ndarray) else type(a).__name__ for a in arguments)
    key = (factory, constants, kinds)
    if key not in _compiled:
        kernel = factory(*constants)
        signature = tuple(numba.typeof(argument) for argument in arguments)
        # One cache file per variant: two processes that add variants to one file can swap their code.
        # numba watches only the kernel's own source file, so the name covers all that it may inline.
        variant = zlib.crc32(repr((signature, _SHARED_CODE)).encode())
        kernel.__qualname__ = "_".join(map(str, [factory.__name__, *constants, variant]))
        try:
            with _user_cache():
                _compiled[key] = numba.njit(signature, cache=True, **_OPTIONS)(kernel)
        except (RuntimeError, OSError):  # no writable cache folder, or a full disk
            _compiled[key] = numba.njit(signature, **_OPTIONS)(kernel)
    return _compiled[key]


def run(factory: Callable[[], Any], *arguments: Any) -> Any:
    """Call a kernel that has no compile-time constants."""
    return compiled(factory, (), arguments)(*arguments)
