"""What must be remembered of the samples that pruning drops."""

import numpy as np
import xarray as xr

from eosdask.errors import InputError
from eosdask.inference.groups import WEIGHTS, Groups, log_weights
from eosdask.inference.histogram import CURVE_BINS, Histogram
from eosdask.inference.tallies import Tallies, histogram_tallies, log_sums, merge, tally

NEEDS = (*WEIGHTS, "family", "modification", "passes")
CS2_FLOOR = 1 / 16  # from 0 to 1, bins widen from 1/1024 to 1/128


def census(block: xr.Dataset) -> xr.Dataset:
    """Count a pruned block before its rows are dropped.

    If the block carries the census of an earlier, looser pruning, return that one brought up to date.
    """
    earlier = stored_census(block)
    return xr.Dataset(follow(earlier, count(block, earlier)))


def merge_census(first: xr.Dataset, second: xr.Dataset) -> xr.Dataset:
    """Return the census of the samples of both."""
    return xr.Dataset(merge(first.variables, second.variables))


def stored_census(ensemble: xr.Dataset) -> dict[str, xr.Variable]:
    """Return the census that an ensemble carries, if any."""
    return {
        str(name): variable.to_base_variable().compute()
        for name, variable in ensemble.variables.items()
        if str(name).startswith("census_")
    }


def drawn(ensemble: xr.Dataset) -> int:
    """Return how many samples were drawn to make an ensemble, including any that were dropped."""
    if "census_family_count" in ensemble.variables:
        return int(ensemble.variables["census_family_count"].values[:, 0].sum())
    return ensemble.sizes["sample"]


def count(block: xr.Dataset, earlier: Tallies) -> dict[str, xr.Variable]:
    """Tally the rows of a block; each `stage` dim runs over (drawn, kept).

    Rows that carry a census, `earlier`, are already pruned, so their c_s^2 is left out.
    """
    kept = block.variables["kept"].values
    unpruned = log_weights(block, "unpruned")
    tallies: dict[str, xr.Variable] = {}
    for by in ("family", "modification"):
        if by in block.variables:
            groups = Groups.of(block, by)
            group = groups.membership(block)
            stages = [(unpruned, group), (unpruned[kept], group[kept])]
            counts = np.stack([np.bincount(index, minlength=groups.size) for _, index in stages], axis=1)
            sums = np.stack([log_sums(*stage, groups.size) for stage in stages], axis=1)
            tallies |= tally(f"census_{by}", "count", "group stage", counts)
            tallies |= tally(f"census_{by}", "log_sums", "group stage power", sums)
            cs2 = None if earlier or by != "family" else block.variables.get("cs2")
            if cs2 is not None and cs2.dims == ("sample", "pressure"):
                rows, total = np.arange(len(kept)), sums[:, 0, 0]
                histogram = Histogram.of(cs2.values, rows, group, unpruned, total, CURVE_BINS, CS2_FLOOR)
                tallies |= histogram_tallies("census_cs2", histogram)
    if "passes" in block.variables:
        fails = ~block.variables["passes"].values
        removed = np.bincount(fails.argmax(axis=1)[fails.any(axis=1)], minlength=fails.shape[1])
        tallies |= _cut_tallies(block.variables["cut"].values, np.stack([removed, fails.sum(axis=0)], axis=1))
    return tallies


def follow(earlier: Tallies, later: Tallies) -> dict[str, xr.Variable]:
    """Return the census of two prunings in turn, the later one of rows that the earlier one kept.

    Only the share of weight that the later one keeps matters, so its rows may be a subset.
    """
    combined = {**later, **earlier}
    for by in ("family", "modification"):
        counts, sums = f"census_{by}_count", f"census_{by}_log_sums"
        if counts in earlier and counts in later:
            if earlier[counts].shape != later[counts].shape:
                raise InputError("the run was stored with other families; drop its census_* coordinates")
            combined[counts], combined[sums] = earlier[counts].copy(), earlier[sums].copy()
            combined[counts].values[:, 1] += np.diff(later[counts].values)[:, 0]
            before, after = np.moveaxis(later[sums].values, 1, 0)
            combined[sums].values[:, 1] += after - np.where(np.isfinite(before), before, 0)
    if "census_cut_count" in earlier and "census_cut_count" in later:
        cuts: dict[str, np.ndarray] = {}
        for tallies in (earlier, later):
            names, rows = tallies["census_cut_name"].values, tallies["census_cut_count"].values
            for name, row in zip(names, rows, strict=True):
                cuts[name] = cuts.get(name, 0) + row
        combined |= _cut_tallies(np.array(list(cuts)), np.array(list(cuts.values())))
    return combined


def _cut_tallies(names: np.ndarray, counts: np.ndarray) -> dict[str, xr.Variable]:
    """`counts` holds the samples for which each cut is the first to fail, and all those that fail it."""
    labels = tally("census_cut", "name", "index", names.astype(str))
    return labels | tally("census_cut", "count", "index kind", counts)
