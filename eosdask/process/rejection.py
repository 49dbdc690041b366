"""Impose constraints by rejection. Rows stay in place; `kept` and `log_weight` say which ones count."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from eosdask.blocks import apply_stage, reduce
from eosdask.errors import InputError
from eosdask.variables import described, labelled, require

Constraint = Callable[[xr.Dataset], ArrayLike]


def reject(ensemble: xr.Dataset, **constraints: Constraint) -> xr.Dataset:
    """Add named constraints to an ensemble's cuts; lazily if it is chunked.

    A constraint takes a block of samples and returns booleans, `sample` first. A sample passes if all of
    its booleans are true: `reject(ensemble, small=lambda block: block.eta_over_s < 0.4)`.
    """
    require(ensemble, "kept", "log_weight")
    for name, constraint in constraints.items():
        if not callable(constraint):
            raise InputError(f"the constraint {name!r} must be a function of a block of samples")
        if name in _cuts(ensemble):
            raise InputError(f"the ensemble already has a cut named {name!r}; choose another name")
    if "passes" in ensemble:  # one dataset cannot hold the `cut` dim at its old and its new length
        ensemble = ensemble.rename(passes="earlier_passes", cut="earlier_cut")
    added = apply_stage(functools.partial(_with_constraints, constraints), ensemble)
    return added.drop_vars(["earlier_passes", "earlier_cut"], errors="ignore")


def _with_constraints(constraints: Mapping[str, Constraint], block: xr.Dataset) -> xr.Dataset:
    count = block.sizes["sample"]
    passes = np.ones((count, len(constraints)), bool)
    for column, (name, constraint) in enumerate(constraints.items() if count else ()):
        result = constraint(block)
        if isinstance(result, xr.DataArray) and "sample" in result.dims:
            result = result.transpose("sample", ...)
        holds = np.asarray(result)
        if holds.dtype != bool or holds.shape[:1] != (count,):
            raise InputError(f"the constraint {name!r} must return booleans, with `sample` as the first axis")
        passes[:, column] = holds.reshape(count, -1).all(axis=1)
    names = list(constraints)
    if "earlier_passes" in block:
        passes = np.hstack([block["earlier_passes"].values, passes])
        names = [*block["earlier_cut"].values, *names]
    kept = block["kept"].values & passes.all(axis=1)
    log_weight = np.where(kept, block["log_weight"].values, -np.inf)
    return labelled({"cut": names, "passes": passes, "kept": kept, "log_weight": log_weight})


def _cuts(ensemble: xr.Dataset) -> list[str]:
    return ensemble["cut"].values.tolist() if "passes" in ensemble else []


class _Rejections:
    def partial(self, block: xr.Dataset) -> xr.Dataset:
        fails = ~block["passes"].values if "passes" in block else np.zeros((block.sizes["sample"], 0), bool)
        alone = fails & (fails.sum(axis=1, keepdims=True) == 1)
        counts = {
            "samples": ((), len(fails), "samples in the ensemble"),
            "kept": ((), block["kept"].values.sum(), "samples that pass every cut"),
            "rejected": ("cut", fails.sum(axis=0), "samples that fail the cut"),
            "rejected_alone": ("cut", alone.sum(axis=0), "samples that fail this cut and no other"),
        }
        variables = {name: described(*one) for name, one in counts.items()}
        return xr.Dataset(variables, labelled({"cut": _cuts(block)}).coords)

    def merge(self, first: xr.Dataset, second: xr.Dataset) -> xr.Dataset:
        return first.copy(data={name: first[name].values + second[name].values for name in first.data_vars})

    def finish(self, total: xr.Dataset) -> xr.Dataset:
        return total


def count_rejections(ensemble: xr.Dataset) -> xr.Dataset:
    """Count `samples`, `kept`, and for each cut `rejected` and `rejected_alone`; lazily if chunked.

    These are counts of the ensemble's rows, and those of an opened run have all passed its own cuts.
    """
    require(ensemble, "kept")
    return reduce(_Rejections(), ensemble, needs=("kept", "passes"))
