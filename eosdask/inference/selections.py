"""Bayes factors between parts of a prior, and the search for phase transitions."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from eosdask.errors import InputError
from eosdask.inference import census
from eosdask.inference.diagnostics import effective_size, soundness, weight_sums
from eosdask.inference.evidence import covariance, log_evidence, ratio
from eosdask.inference.groups import WEIGHTS
from eosdask.inference.posteriors import kept_rows
from eosdask.inference.quantities import saturation_density
from eosdask.inference.reducing import reduce_tallies
from eosdask.inference.tallies import Tallies, tally
from eosdask.variables import DENSITY, MODIFICATIONS, described, require

PEAK_FALL = 0.1  # c_s^2 must fall by this fraction for its maximum to count as a peak
MAP_NEEDS = ("feature_kind", "feature_start_density", "feature_height")
_MAP_DENSITIES = np.array([1, 1.5, 2, 3, 4, 6, 8])  # in n_sat; a default run can fill cells no finer
_MAP_HEIGHTS = np.arange(5) / 4
_MAX_CELLS = 10_000
Pair = tuple[Any, Any]
Arrays = Mapping[str, np.ndarray]


def _modified(code: int) -> Callable[[Arrays], Pair]:
    return lambda arrays: (arrays["modification"] == code, arrays["modification"] == 0)


def _features(arrays: Arrays) -> Pair:
    """Return who has a feature inside a stable star, and who has none anywhere."""
    present = arrays["feature_kind"] > 0
    inside = present & (arrays["feature_start_density"] < arrays["max_central_density"][:, None])
    return inside.any(axis=1), ~present.any(axis=1)


def _features_above(arrays: Arrays) -> Pair:
    inside, smooth = _features(arrays)
    return ~inside & ~smooth, smooth


def _twins(arrays: Arrays) -> Pair:
    lowest, highest = arrays["branch_min_mass"], arrays["branch_max_mass"]
    twins = np.zeros(len(lowest), bool)
    for one, other in itertools.combinations(range(lowest.shape[1]), 2):
        twins |= (lowest[:, other] < highest[:, one]) & (lowest[:, one] < highest[:, other])
    return twins, ~twins


def _peak(arrays: Arrays) -> Pair:
    pressure, cs2 = arrays["pressure"], np.ascontiguousarray(arrays["cs2"].T)
    # A jump lies between two nodes, and shows only in the mean over its cell.
    gained = np.diff(arrays["energy_density"], prepend=0)
    with np.errstate(divide="ignore"):
        across = np.diff(pressure, prepend=0).astype(np.float32) / gained
    highest, peaked = np.zeros(cs2.shape[1], np.float32), np.zeros(cs2.shape[1], bool)
    for node, lowest in enumerate(np.fmin(cs2, across.T)):
        fallen = (highest > 1 / 3) & (lowest < (1 - PEAK_FALL) * highest)
        peaked |= fallen & (pressure[node] <= arrays["max_central_pressure"])
        highest = np.fmax(highest, cs2[node])
    return peaked, ~peaked


# Each question: what is compared with what, the variables that it reads, and the two masks.
_FEATURES = ("feature_kind", "feature_start_density", "max_central_density")
QUESTIONS: dict[str, tuple[str, tuple[str, ...], Callable[[Arrays], Pair]]] = {
    **{
        name: (f"{name.replace('_', ' ')}, against no modification", ("modification",), _modified(code))
        for code, name in enumerate(MODIFICATIONS)
        if code
    },
    "feature_in_stars": ("a feature inside stable stars, against no feature", _FEATURES, _features),
    "feature_above_stars": ("features only above all stars, against no feature", _FEATURES, _features_above),
    "twin_stars": ("twin stars, against none", ("branch_min_mass", "branch_max_mass"), _twins),
    "cs2_peak": (
        "a peak of the squared sound speed above 1/3 inside stars, against none",
        ("cs2", "energy_density", "pressure", "max_central_pressure"),
        _peak,
    ),
}


def bayes_factor(ensemble: xr.Dataset, selection: Any, against: Any = None) -> xr.Dataset:
    """Return the evidence of the selected samples over that of the others, or of `against`; lazily.

    Both are boolean arrays along `sample`, such as `ensemble.max_mass > 2.2`, and may overlap.
    """
    chosen = _mask(ensemble, selection)
    reference = ~chosen if against is None else _mask(ensemble, against)
    samples, masks = census.drawn(ensemble), ("selection", "reference")
    return reduce_tallies(
        ensemble.assign(selection=chosen, reference=reference),
        lambda block: _count(block, "pair", *(block.variables[name].values[:, None] for name in masks)),
        lambda total: _conclude(total, "pair", "", (), samples),
        needs=[*WEIGHTS, *masks],
        subject="the Bayes factor",
    )


def phase_transitions(ensemble: xr.Dataset) -> xr.Dataset:
    """Return the Bayes factor of each of `QUESTIONS` that the ensemble's variables can answer; lazily."""
    require(ensemble, "max_mass")
    asked, samples = answerable(ensemble), census.drawn(ensemble)
    return reduce_tallies(
        ensemble,
        lambda block: count_questions(block, asked),
        lambda total: conclude_questions(total, asked, samples),
        needs=[*WEIGHTS, *(name for question in asked for name in QUESTIONS[question][1])],
        subject="the Bayes factor",
    )


def evidence_map(ensemble: xr.Dataset, *, densities: Any = None, heights: Any = None) -> xr.Dataset:
    """Return the Bayes factor of a feature against none, by its first density and its c_s^2; lazily.

    `densities` (in fm^-3) and `heights` are the edges of the cells.
    """
    if "feature_kind" not in ensemble.variables:
        raise InputError("the evidence map needs a prior with features, such as ModifiedGP or TransitionGP")
    edges, samples = map_edges(ensemble, densities, heights), census.drawn(ensemble)
    return reduce_tallies(
        ensemble,
        lambda block: count_map(block, edges),
        lambda total: conclude_map(total, edges, samples),
        needs=WEIGHTS + MAP_NEEDS,
    )


def answerable(ensemble: xr.Dataset) -> list[str]:
    """Return the questions whose variables an ensemble has."""
    return [name for name, (_, needs, _) in QUESTIONS.items() if set(needs) <= set(ensemble.variables)]


def count_questions(block: xr.Dataset, asked: list[str]) -> dict[str, xr.Variable]:
    """Tally a block for `phase_transitions`."""
    block = kept_rows(block)
    masks = np.zeros((2, block.sizes["sample"], len(asked)), bool)
    for column, question in enumerate(asked):
        _, needs, split = QUESTIONS[question]
        masks[:, :, column] = split({name: block.variables[name].values for name in needs})
    return _count(block, "questions", *masks)


def conclude_questions(total: Tallies, asked: list[str], samples: int) -> xr.Dataset:
    """Return the result of `phase_transitions`."""
    return _conclude(total, "questions", "question", (len(asked),), samples).assign_coords(
        question=described("question", np.array(asked, str), "name of the question"),
        comparison=described("question", np.array([QUESTIONS[q][0] for q in asked], str), "what is compared"),
    )


def map_edges(ensemble: xr.Dataset, densities: Any = None, heights: Any = None) -> Pair:
    """Return the edges of the cells of `evidence_map`."""
    densities = _MAP_DENSITIES * saturation_density(ensemble) if densities is None else densities
    edges = np.array(densities, float), np.array(_MAP_HEIGHTS if heights is None else heights, float)
    if any(axis.ndim != 1 or len(axis) < 2 or not (np.diff(axis) > 0).all() for axis in edges):
        raise InputError("densities and heights are the cells' edges: two or more rising numbers each")
    if (len(edges[0]) - 1) * (len(edges[1]) - 1) > _MAX_CELLS:
        raise InputError(f"an evidence map has at most {_MAX_CELLS:,} cells")
    return edges


def count_map(block: xr.Dataset, edges: Pair) -> dict[str, xr.Variable]:
    """Tally a block for `evidence_map`. A sample counts once in each cell that holds a feature of it."""
    kind, density, height = (block.variables[name].values for name in MAP_NEEDS)
    shape = (len(edges[0]) - 1, len(edges[1]) - 1)
    across = np.searchsorted(edges[0], density, "right") - 1
    up = np.searchsorted(edges[1], height, "right") - 1
    inside = (kind > 0) & (across >= 0) & (across < shape[0]) & (up >= 0) & (up < shape[1])
    cells = shape[0] * shape[1]
    rows, cell = np.divmod(np.unique(np.nonzero(inside)[0] * cells + (across * shape[1] + up)[inside]), cells)
    smooth = np.flatnonzero(~(kind > 0).any(axis=1))
    selected = weight_sums(block, rows, cell, cells)
    reference = np.broadcast_to(weight_sums(block, smooth, np.zeros_like(smooth), 1), selected.shape)
    return _tally("map", [selected, reference, np.full(selected.shape, -np.inf)])


def conclude_map(total: Tallies, edges: Pair, samples: int) -> xr.Dataset:
    """Return the result of `evidence_map`."""
    axes = {
        "feature_density": (edges[0], "baryon density where the feature starts", DENSITY),
        "feature_height": (edges[1], "squared speed of sound within the feature", "1"),
    }
    result = _conclude(total, "map", " ".join(axes), tuple(len(axis) - 1 for axis in edges), samples)
    for dim, (axis, *attrs) in axes.items():
        result.coords[dim] = described(dim, (axis[1:] + axis[:-1]) / 2, *attrs)
        result.coords[f"{dim}_edge"] = described(f"{dim}_edge", axis, *attrs)
    return result


def _mask(ensemble: xr.Dataset, given: Any) -> xr.Variable:
    values = given.data if isinstance(given, xr.DataArray | xr.Variable) else np.asarray(given)
    if values.dtype != bool or values.shape != (ensemble.sizes["sample"],):
        raise InputError("a selection is one boolean per sample, such as ensemble.max_mass > 2.2")
    return xr.Variable("sample", values)


def _count(
    block: xr.Dataset, name: str, selected: np.ndarray, reference: np.ndarray
) -> dict[str, xr.Variable]:
    """Tally pairs of masks, each (sample, pair)."""
    entries = map(np.nonzero, (selected, reference, selected & reference))
    return _tally(name, [weight_sums(block, rows, pair, selected.shape[1]) for rows, pair in entries])


def _tally(name: str, sums: list[np.ndarray]) -> dict[str, xr.Variable]:
    """`sums` are the weight sums of the selected samples, of the reference, and of their intersection."""
    return tally(name, "log_sums", "side pair term power", sums)


def _conclude(total: Tallies, name: str, dims: str, shape: tuple[int, ...], samples: int) -> xr.Dataset:
    sums = total[f"{name}_log_sums"].values.reshape(3, *shape, 3, 2)
    one, other, both = sums
    variance = covariance(one, one, one) + covariance(other, other, other) - 2 * covariance(one, other, both)
    factor, error = ratio(log_evidence(one), log_evidence(other), variance)
    with np.errstate(invalid="ignore"):
        either = np.logaddexp(one[..., :2, 0], other[..., :2, 0])
        posterior, prior = np.moveaxis(np.exp(one[..., :2, 0] - either), -1, 0)
    ess = effective_size(sums[:2, ..., :2, :]).min(axis=(0, -1))
    variables = {
        "bayes_factor": (factor, "evidence of the selection over that of the reference"),
        "bayes_factor_error": (error, "Monte Carlo standard error"),
        "prior_probability": (prior, "the selection's share of both, in the pruned prior"),
        "posterior_probability": (posterior, "the selection's share of both, in the posterior"),
    }
    estimates = {name: described(dims, *one) for name, one in variables.items()}
    return xr.Dataset(estimates | soundness(dims, ess, samples))
