"""What each observation does: posteriors as the observations are added, and with each left out."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from eosdask.errors import InputError
from eosdask.inference.diagnostics import MIN_ESS
from eosdask.inference.groups import WEIGHTS, log_weights
from eosdask.inference.histogram import CURVE_BINS, Histogram
from eosdask.inference.posteriors import LEVELS, kept_rows
from eosdask.inference.quantities import Quantity, find
from eosdask.inference.reducing import reduce_tallies
from eosdask.inference.tallies import Tallies, histogram_tallies, log_sums, read_histogram
from eosdask.variables import described, label, require

INFLUENCED = ("radius_1p4", "max_mass", "cs2_2nsat", "cs2_4nsat")


def influence(ensemble: xr.Dataset, quantities: Sequence[str] = INFLUENCED) -> xr.Dataset:
    """Return quantiles of some numbers as each observation is added, and with each left out; lazily.

    All are given the cuts, which stay in force even where they were drawn from an observation left out.
    """
    require(ensemble, "log_likelihood")
    names = [quantities] if isinstance(quantities, str) else quantities
    wanted = {name: find(ensemble, name)[0] for name in names}
    if curves := [name for name, quantity in wanted.items() if quantity.dim]:
        raise InputError(f"influence takes numbers such as 'radius_1p4', and {curves[0]!r} is a curve")
    observations = ensemble.variables["observation"].values
    return reduce_tallies(
        ensemble,
        lambda block: count_influence(block, wanted),
        lambda total: conclude_influence(total, wanted, observations),
        needs=[*WEIGHTS, "log_likelihood", *(name for one in wanted.values() for name in one.needs)],
        may_read=[pattern for one in wanted.values() for pattern in one.may_read],
    )


def count_influence(block: xr.Dataset, wanted: dict[str, Quantity]) -> dict[str, xr.Variable]:
    """Tally a block under the prior, then each run of first observations, then all but each one."""
    block = kept_rows(block)
    terms = block.variables["log_likelihood"].values.T
    # Sums from either end leave a term out without subtracting it, which -inf would not survive.
    before = np.cumsum([log_weights(block, "prior"), *terms], axis=0)
    after = np.cumsum([np.zeros(terms.shape[1]), *terms[::-1]], axis=0)[::-1]
    logs = np.concatenate([before, before[:-1] + after[1:]])
    step, rows = (index.ravel() for index in np.indices(logs.shape))
    total = log_sums(logs.ravel(), step, len(logs))[:, 0]
    tallies: dict[str, xr.Variable] = {}
    for name, quantity in wanted.items():
        values = quantity.values(block, None).values
        histogram = Histogram.of(values, rows, step, logs.ravel(), total, CURVE_BINS, quantity.floor)
        tallies |= histogram_tallies(f"influence_{name}", histogram)
    return tallies


def conclude_influence(total: Tallies, wanted: dict[str, Quantity], observations: np.ndarray) -> xr.Dataset:
    """Return the result of `influence`."""
    count = len(observations)
    steps: dict[str, tuple[int | slice, str, str]] = {
        "prior": (0, "", "with no observation"),
        "added": (slice(1, count + 1), "observation", "with the observations up to this one"),
        "left_out": (slice(count + 1, None), "observation", "with all observations but this one"),
    }
    variables: dict[str, xr.Variable] = {}
    for name, quantity in wanted.items():
        histogram = read_histogram(total, f"influence_{name}")
        quantiles, errors = (array[:, 0] for array in histogram.quantiles(np.array(LEVELS)))
        ess = histogram.ess[:, 0]
        fields = {
            "quantiles": (quantiles, "quantile", "quantiles", quantity.units),
            "quantiles_error": (errors, "quantile", "Monte Carlo error of quantiles", quantity.units),
            "ess": (ess, "", "effective sample size", "1"),
            "sound": (ess >= MIN_ESS, "", "soundness", "1"),
        }
        for step, (index, dim, given) in steps.items():
            for field, (values, last, what, units) in fields.items():
                long_name = f"{what} of the {quantity.long_name}, {given}, given the cuts"
                variables[f"{name}_{step}_{field}"] = described(
                    f"{dim} {last}", values[index], long_name, units
                )
    levels = described("quantile", LEVELS, "cumulative probability")
    return xr.Dataset(variables, {"observation": label("observation", observations), "quantile": levels})
