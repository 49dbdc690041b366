"""Spread independent calls over Dask."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import dask


def spread(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Return `function(item)` for each item, computed on Dask's current scheduler."""
    shared = dask.delayed([function], traverse=False)  # sent once, however many tasks there are
    return list(dask.compute(*(dask.delayed(functools.partial(_call, item))(shared) for item in items)))


def _call(item: Any, shared: list[Callable[[Any], Any]]) -> Any:
    return shared[0](item)
