"""Priors and posteriors of numbers and curves: quantiles, bands and binned probabilities."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from eosdask.errors import InputError
from eosdask.inference import census
from eosdask.inference.diagnostics import MIN_ESS, diagnose, tally_weights
from eosdask.inference.groups import Groups, Weighting, log_weights
from eosdask.inference.histogram import Histogram
from eosdask.inference.quantities import MAX_GRID, Quantity, find
from eosdask.inference.reducing import reduce_tallies, with_families
from eosdask.inference.tallies import Tallies, histogram_tallies, log_sums, pool, read_histogram
from eosdask.variables import described

LEVELS = (0.05, 0.16, 0.5, 0.84, 0.95)
RADIUS_EDGES = np.arange(48, 161) / 8
CS2_EDGES = np.arange(65) / 64
_MAX_BINS = 2**20


class Distribution(NamedTuple):
    """One quantity under some weightings: what to tally from a block, and what to make of the total."""

    name: str
    quantity: Quantity
    grid: xr.Variable | None
    weightings: tuple[Weighting, ...] = ("prior", "posterior")
    levels: Sequence[float] = LEVELS
    edges: np.ndarray | None = None
    value_dim: str = "value"

    def tally(self, block: xr.Dataset, groups: Groups) -> dict[str, xr.Variable]:
        """Tally a block."""
        block = kept_rows(block)
        values, sample, share = self.quantity.values(block, None if self.grid is None else self.grid.values)
        rows = np.arange(len(values))
        sample = rows if sample is None else sample
        group = groups.membership(block)
        bins, floor = self.quantity.bins, self.quantity.floor
        tallies: dict[str, xr.Variable] = {}
        for weighting in self.weightings:
            logs = log_weights(block, weighting)
            total = log_sums(logs, group, groups.size)[:, 0]
            histogram = Histogram.of(values, rows, group[sample], logs[sample], total, bins, floor, share)
            tallies |= histogram_tallies(f"{self.name}_{weighting}", histogram)
        return tallies

    def conclude(self, total: Tallies) -> xr.Dataset:
        """Return the result, on a `group` dim."""
        variables: dict[str, xr.Variable] = {}
        for weighting in self.weightings:
            variables |= self.describe(weighting, read_histogram(total, f"{self.name}_{weighting}"))
        coords = {"quantile": described("quantile", self.levels, "cumulative probability")}
        if self.edges is not None:
            centres = (self.edges[1:] + self.edges[:-1]) / 2
            dim, long_name, units = self.value_dim, self.quantity.long_name, self.quantity.units
            coords[dim] = described(dim, centres, f"{long_name} at the middle of the bin", units)
            coords[f"{dim}_edge"] = described(f"{dim}_edge", self.edges, f"{long_name} at bin edges", units)
        if self.grid is not None:
            coords[str(self.quantity.dim)] = self.grid
        return xr.Dataset(variables, coords)

    def describe(self, weighting: str, histogram: Histogram) -> dict[str, xr.Variable]:
        """Return the variables of one weighting."""
        what, units = f"{weighting} {self.quantity.long_name}", self.quantity.units
        quantiles, errors = histogram.quantiles(np.array(self.levels))
        ess, coverage = histogram.ess, histogram.coverage
        fields = {
            "quantiles": (quantiles, "quantile", f"quantiles of the {what}", units),
            "quantiles_error": (errors, "quantile", f"Monte Carlo error of quantiles of the {what}", units),
            "mean": (histogram.mean, "", f"mean of the {what}", units),
            "coverage": (coverage, "", f"share of the weight that has a {what}", "1"),
            "ess": (ess, "", f"effective sample size of the {what}", "1"),
            "sound": (ess >= MIN_ESS, "", f"whether the {what} has {MIN_ESS} effective samples", "1"),
        }
        if self.edges is not None:
            binned = histogram.between(self.edges)
            inside = binned.sum(axis=(1, 2))[:, None, None]
            outside = np.maximum(1 - binned.sum(axis=2) / np.where(coverage > 0, coverage, np.nan), 0)
            probability = binned / np.where(inside > 0, inside, np.nan)
            fields["probability"] = (probability, self.value_dim, f"binned {what}, summing to 1", "1")
            fields["outside"] = (outside, "", f"share of the {what} that lies outside the bins", "1")
        dim = self.quantity.dim or ""
        return {
            f"{weighting}_{field}": described(f"group {dim} {last}", values if dim else values[:, 0], *attrs)
            for field, (values, last, *attrs) in fields.items()
        }


def kept_rows(block: xr.Dataset) -> xr.Dataset:
    """Drop the pruned rows of a block."""
    kept = block.variables["kept"].values
    return block if kept.all() else block.isel(sample=np.flatnonzero(kept))


def posterior(
    ensemble: xr.Dataset,
    quantity: str,
    *,
    by: str | None = None,
    grid: Any = None,
    quantiles: Sequence[float] = LEVELS,
    edges: Any = None,
    bins: int | None = None,
) -> xr.Dataset:
    """Return the prior and posterior of a number or a curve, with errors and diagnostics; lazily.

    `quantity` is a name in `QUANTITIES`, or any variable on `sample` and at most one other dim. `by` is
    "family", "modification" or a boolean variable. `grid` replaces a curve's default masses or densities.
    With `edges`, the result includes binned probabilities. `bins` sets the resolution behind the quantiles.
    """
    return _reduce(ensemble, distribution(ensemble, quantity, grid, quantiles, edges, bins), by)


def mass_radius(ensemble: xr.Dataset, *, by: str | None = None, masses: Any = None) -> xr.Dataset:
    """Return the binned prior and posterior of the radius at each mass, with their bands; lazily."""
    return _reduce(ensemble, mass_radius_distribution(ensemble, masses), by)


def sound_speed(ensemble: xr.Dataset, *, by: str | None = None, densities: Any = None) -> xr.Dataset:
    """Return the binned prior and posterior of c_s^2 at each density inside stars, with bands; lazily."""
    return _reduce(ensemble, sound_speed_distribution(ensemble, densities), by)


def pruning(ensemble: xr.Dataset, *, by: str | None = None) -> xr.Dataset:
    """Return c_s^2(P) bands before and after pruning, and what each cut removed; lazily."""
    if by not in (None, "family"):
        raise InputError(f"the unpruned prior is kept by family only, not by {by!r}")
    ensemble = with_families(ensemble)
    families, stored = Groups.of(ensemble, "family"), census.stored_census(ensemble)
    bands = pruning_distribution(ensemble)

    def count(block: xr.Dataset) -> Tallies:
        return census.count(block, stored) | bands.tally(block, families)

    def conclude(total: Tallies) -> xr.Dataset:
        total = census.follow(stored, total)
        result = conclude_pruning(bands, total if by else pool(total, families.size))
        return (families if by else Groups()).label(result).assign(cut_counts(total))

    return reduce_tallies(ensemble, count, conclude, needs=[*families.needs, "cs2"], may_read=["passes"])


def distribution(
    ensemble: xr.Dataset,
    name: str,
    grid: Any = None,
    levels: Sequence[float] = LEVELS,
    edges: Any = None,
    bins: int | None = None,
) -> Distribution:
    """Check the arguments of `posterior`."""
    quantity, points = find(ensemble, name, grid)
    probabilities = np.atleast_1d(np.array(levels, float))
    if not (0 < probabilities.size <= MAX_GRID and ((probabilities >= 0) & (probabilities <= 1)).all()):
        raise InputError(f"quantiles are 1 to {MAX_GRID} probabilities from 0 to 1, such as 0.05 for 5%")
    if edges is not None:
        edges = np.array(edges, float)
        if edges.ndim != 1 or not 1 < len(edges) <= MAX_GRID or not (np.diff(edges) > 0).all():
            raise InputError(f"edges are 2 to {MAX_GRID} rising numbers")
    if bins is not None:
        most = _MAX_BINS // (1 if points is None else points.size)
        if not 2 <= bins <= most:
            raise InputError(f"bins must be from 2 to {most:,} for this grid, not {bins}")
        quantity = quantity._replace(bins=bins)
    return Distribution(name, quantity, points, levels=probabilities.tolist(), edges=edges)


def mass_radius_distribution(ensemble: xr.Dataset, masses: Any = None) -> Distribution:
    """Return what `mass_radius` tallies."""
    return distribution(ensemble, "radius_at_mass", masses, edges=RADIUS_EDGES)._replace(value_dim="radius")


def sound_speed_distribution(ensemble: xr.Dataset, densities: Any = None) -> Distribution:
    """Return what `sound_speed` tallies."""
    return distribution(ensemble, "cs2_at_density", densities, edges=CS2_EDGES)._replace(value_dim="cs2")


def pruning_distribution(ensemble: xr.Dataset) -> Distribution:
    """Return what `pruning` tallies beside the census."""
    return distribution(ensemble, "cs2_at_pressure")._replace(weightings=("prior",))


def conclude_pruning(bands: Distribution, total: Tallies) -> xr.Dataset:
    """Return the bands of `pruning`, on a `group` dim."""
    known = "census_cs2_histogram_sums" in total
    unpruned = bands.describe("unpruned", read_histogram(total, "census_cs2")) if known else {}
    return bands.conclude(total).assign(unpruned)


def cut_counts(total: Tallies) -> dict[str, xr.Variable]:
    """Return what each cut of a census removed."""
    if "census_cut_count" not in total:
        return {}
    removed, failed = total["census_cut_count"].values.T
    return {
        "cut": described("cut", total["census_cut_name"].values.astype(str), "name of the cut"),
        "removed": described("cut", removed, "samples that pass the earlier cuts and fail this one"),
        "failed": described("cut", failed, "samples that fail this cut, whatever the others say"),
    }


def _reduce(ensemble: xr.Dataset, wanted: Distribution, by: str | None) -> xr.Dataset:
    ensemble = with_families(ensemble)
    groups, samples = Groups.of(ensemble, by), census.drawn(ensemble)
    return reduce_tallies(
        ensemble,
        lambda block: wanted.tally(block, groups) | tally_weights(block, groups),
        lambda total: groups.label(wanted.conclude(total).assign(diagnose(total, samples).variables)),
        needs=groups.needs + wanted.quantity.needs,
        may_read=wanted.quantity.may_read,
        subject="the posterior",
    )
