"""Evidence and Bayes factors, with Monte Carlo errors."""

import numpy as np
import xarray as xr

from eosdask.inference import census
from eosdask.inference.diagnostics import diagnose, effective_size, soundness, tally_weights
from eosdask.inference.groups import Groups
from eosdask.inference.reducing import reduce_tallies, with_families
from eosdask.inference.tallies import Tallies, pool
from eosdask.variables import described

_ERROR = "Monte Carlo standard error"


def evidence(ensemble: xr.Dataset, *, by: str | None = None) -> xr.Dataset:
    """Return the prior-weighted mean likelihood of the kept samples, with errors and diagnostics; lazily.

    The `_unpruned` variables count pruned samples too, with zero likelihood. With the families gp and mgp
    comes their Bayes factor, GP over mGP.
    """
    ensemble = with_families(ensemble)
    groups, samples = Groups.of(ensemble, by), census.drawn(ensemble)
    stored = census.stored_census(ensemble)

    def conclude(total: Tallies) -> xr.Dataset:
        total = census.follow(stored, total)
        if by is None and "census_family_count" in total:
            counted = {name: total[name] for name in ("census_family_count", "census_family_log_sums")}
            total |= pool(counted, len(counted["census_family_count"]))
        return conclude_evidence(total, groups, samples)

    return reduce_tallies(
        ensemble,
        lambda block: tally_weights(block, groups) | census.count(block, stored),
        conclude,
        needs=groups.needs,
        may_read=["family"],
        subject="the evidence",
    )


def conclude_evidence(total: Tallies, groups: Groups, samples: int) -> xr.Dataset:
    """Return the result of `evidence` from tallies of weights and a census that are grouped alike."""
    sums = total["weights_log_sums"].values
    estimates = {"": (log_evidence(sums), covariance(sums, sums, sums), "the pruned prior")}
    ess = effective_size(sums[:, :2])
    result = diagnose(total, samples)
    result["prior_ess"] = described("group", ess[:, 1], "effective sample size of the pruned prior")
    counted = f"census_{groups.by or 'family'}"
    if f"{counted}_count" in total:
        result["samples"] = described("group", total[f"{counted}_count"].values[:, 0], "samples drawn")
        # Survival is the evidence of a likelihood of 0 or 1, whose error is independent of the other's.
        survival = total[f"{counted}_log_sums"].values[:, [1, 0, 1]]
        logs, variance, _ = estimates[""]
        variance = variance + covariance(survival, survival, survival)
        estimates["_unpruned"] = (logs + log_evidence(survival), variance, "the unpruned prior")

    for suffix, (logs, variance, prior) in estimates.items():
        result[f"log_evidence{suffix}"] = described("group", logs, f"log evidence against {prior}")
        result[f"log_evidence{suffix}_error"] = described("group", standard_error(variance), _ERROR)
        if groups.by == "family" and {"gp", "mgp"} <= set(groups.labels):
            gp, mgp = groups.labels.index("gp"), groups.labels.index("mgp")
            factor, error = ratio(logs[gp], logs[mgp], variance[gp] + variance[mgp])
            result[f"bayes_factor{suffix}"] = described("", factor, f"GP over mGP, against {prior}")
            result[f"bayes_factor{suffix}_error"] = described("", error, _ERROR)
    # An evidence is a ratio of two sums, and no better than the worse of them.
    judged = soundness("group", ess.min(axis=1), samples)
    return groups.label(result.assign(sound=judged["sound"], samples_needed=judged["samples_needed"]))


@np.errstate(invalid="ignore")
def log_evidence(sums: np.ndarray) -> np.ndarray:
    """Return the log of posterior weight over prior weight from `weight_sums`; NaN without samples."""
    return sums[..., 0, 0] - sums[..., 1, 0]


@np.errstate(invalid="ignore", over="ignore")
def covariance(one: np.ndarray, other: np.ndarray, both: np.ndarray) -> np.ndarray:
    """Return the covariance of the log evidences of two sets of samples, from their sums and those shared.

    By the delta method it is the sum over shared samples of (a/A1 - b/B1)(a/A2 - b/B2), where a and b are
    posterior and prior weights, and A and B their sums over either set.
    """
    (a1, b1), (a2, b2) = (np.moveaxis(sums[..., :2, 0], -1, 0) for sums in (one, other))
    aa, bb, ab = np.moveaxis(both[..., 1], -1, 0)
    return np.exp(aa - a1 - a2) - np.exp(ab - a1 - b2) - np.exp(ab - b1 - a2) + np.exp(bb - b1 - b2)


def standard_error(variance: np.ndarray) -> np.ndarray:
    """Return the root of a variance that rounding may have left just below zero."""
    return np.sqrt(np.maximum(variance, 0))


@np.errstate(invalid="ignore", over="ignore")
def ratio(log_top: np.ndarray, log_bottom: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a Bayes factor and its standard error, given the variance of its logarithm."""
    factor = np.exp(log_top - log_bottom)
    return factor, factor * standard_error(variance)
