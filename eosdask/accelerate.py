"""Numba's compile options, and a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs

_PACKAGE_PARENT = Path(__file__).parent.parent
# NaN and infinity carry meaning here, so the flags that assume them away stay off.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "fastmath": {"contract", "nsz"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    directory = _cache_directory(function.__module__)
    if directory is None:
        return numba.njit(function, **_OPTIONS)
    config: Any = numba.config
    users_directory, config.CACHE_DIR = config.CACHE_DIR, str(directory)
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    finally:
        config.CACHE_DIR = users_directory


def subroutine(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that only kernels call. It may not allocate arrays, so it counts no references."""
    options |= {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, **_OPTIONS, **options)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a subroutine into each of its callers."""
    return subroutine(function, forceinline=True)


def frozen(values: Any, dtype: Any = np.float64) -> np.ndarray:
    """Return a read-only, contiguous view or copy. A kernel compiles anew for each other kind of array."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


@functools.cache
def _cache_directory(module: str) -> Path | None:
    # Numba notices edits to a kernel's own file only, so the name covers all that the file imports.
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        path = _PACKAGE_PARENT.joinpath(*name.split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_bytes()
            pending += re.findall(r"^from (eosdask[\w.]*) import", sources[name].decode(), re.MULTILINE)
    root = cache_root()
    return root and root / hashlib.sha256(b"".join(sources.values())).hexdigest()[:16]


@functools.cache
def cache_root() -> Path | None:
    """Return the user's folder of compiled kernels, or if that is read-only, a private temporary one."""
    usual = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("eosdask"))
    with contextlib.suppress(OSError):
        usual.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(usual, os.W_OK):
            return usual
    with contextlib.suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"eosdask-kernels-{os.getuid()}")
        spare.mkdir(mode=0o700, exist_ok=True)
        found = spare.lstat()  # whoever else could write there could run code as this user
        if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.getuid(), stat.S_IFDIR | 0o700):
            return spare
    return None
