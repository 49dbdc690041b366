"""Run tallies over the chunks of an ensemble."""

import fnmatch
import json
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr

from eosdask import blocks
from eosdask.errors import InputError
from eosdask.inference.census import stored_census
from eosdask.inference.diagnostics import TooFewSamples, caveats
from eosdask.inference.tallies import Tallies, merge, tally
from eosdask.variables import require


class _Tallying(NamedTuple):
    tally: Callable[[xr.Dataset], Tallies]
    conclude: Callable[[Tallies], xr.Dataset]
    subject: str | None

    def partial(self, block: xr.Dataset) -> Tallies:
        return {**self.tally(block), **tally("rows", "count", "", block.sizes["sample"])}

    def merge(self, first: Tallies, second: Tallies) -> Tallies:
        return merge(first, second)

    def finish(self, total: Tallies) -> xr.Dataset:
        result = self.conclude(total)
        if self.subject and total["rows_count"].values:
            nothing = [] if result["ess"].any() else [f"no sample has any weight in {self.subject}"]
            for sentence in nothing + caveats(result, self.subject):
                # On a worker, Dask's own `warn` shows it to the user, who would not read the worker's log.
                sys.modules.get("distributed", warnings).warn(sentence, TooFewSamples)
        return result


def reduce_tallies(
    ensemble: xr.Dataset,
    count: Callable[[xr.Dataset], Tallies],
    conclude: Callable[[Tallies], xr.Dataset],
    *,
    needs: Iterable[str],
    may_read: Iterable[str] = (),
    subject: str | None = None,
) -> xr.Dataset:
    """Return `conclude` of the merged `count`s of all blocks; lazily if the ensemble is chunked.

    Blocks hold the variables in `needs` and any that match a pattern in `may_read`, but no stored census,
    which belongs to the whole. With a `subject`, computing a result that is not sound gives a warning.
    """
    needs = list(needs)
    require(ensemble, *needs)
    needs += [name for pattern in may_read for name in fnmatch.filter(map(str, ensemble.variables), pattern)]
    stored = stored_census(ensemble)
    if "census_family_count" in stored:
        drawn, kept = stored["census_family_count"].values.sum(axis=0)
        if kept < ensemble.sizes["sample"] != drawn:
            raise InputError("the ensemble has more rows than its run kept; to get more, extend the run")
    rows = ensemble.drop_vars(stored)
    result = blocks.reduce(_Tallying(count, conclude, subject), rows, needs)
    return result.assign_attrs(ensemble.attrs)


def with_families(ensemble: xr.Dataset) -> xr.Dataset:
    """Add to the listed families any that a user has put in an in-memory `family`."""
    if "family" not in ensemble.variables or ensemble.variables["family"].chunks:
        return ensemble
    listed = json.loads(ensemble.attrs.get("families", "[]"))
    found = np.unique(blocks.conformed(ensemble).variables["family"].values.astype(str)).tolist()
    return ensemble.assign_attrs(families=json.dumps(list(dict.fromkeys(listed + found))))
