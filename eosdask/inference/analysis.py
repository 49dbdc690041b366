"""The whole of `posterior.nc` in one pass over the samples."""

import json

import xarray as xr

from eosdask import __version__
from eosdask.inference import census, influence, posteriors, selections
from eosdask.inference.diagnostics import tally_weights
from eosdask.inference.evidence import conclude_evidence
from eosdask.inference.groups import WEIGHTS, Groups
from eosdask.inference.quantities import NUMBERS, QUANTITIES
from eosdask.inference.reducing import reduce_tallies, with_families
from eosdask.inference.tallies import Tallies, merge, pool
from eosdask.matter.state import MATTER_VARIABLES

_QUANTITIES = (*NUMBERS, "radius_at_mass", "cs2_at_density", "cs2_at_pressure", "pressure_at_density")
_GRIDS = ("pressure", "density", "observation")
_OTHERS = {"map": selections.MAP_NEEDS, "influence": ("log_likelihood",)}
_PLAN = "analysis_plan"


class Analysis:
    """The reduction behind `posterior.nc`, for blocks that each carry their own census, or all their rows.

    A partial result is a flat dataset, which can be stored as it is. For an opened run, whose census is that
    of all its blocks together, use `analyse`.
    """

    def partial(self, block: xr.Dataset) -> xr.Dataset:
        """Tally a block."""
        frame = _frame(block)
        return frame.assign({**census.census(block).variables, **_count(frame, block)})

    def merge(self, first: xr.Dataset, second: xr.Dataset) -> xr.Dataset:
        """Return the partial result of the samples of both."""
        return xr.Dataset(merge(first.variables, second.variables), attrs=first.attrs)

    def finish(self, total: xr.Dataset) -> xr.Dataset:
        """Return the content of `posterior.nc`."""
        return _conclude(total, total.variables)


def analyse(ensemble: xr.Dataset) -> xr.Dataset:
    """Return all that `eosdask run` writes to `posterior.nc`; lazily."""
    ensemble = with_families(ensemble)
    frame, stored = _frame(ensemble), census.stored_census(ensemble)
    plan = _plan(frame)
    reads = [name for quantity in plan["quantities"] for name in QUANTITIES[quantity].needs]
    reads += [name for question in plan["questions"] for name in selections.QUESTIONS[question][1]]
    optional = [*census.NEEDS, *selections.MAP_NEEDS, *MATTER_VARIABLES, "*_at_density", "log_likelihood"]
    return reduce_tallies(
        ensemble,
        lambda block: census.count(block, stored) | _count(frame, block),
        lambda total: _conclude(frame, census.follow(stored, total)),
        needs=[*WEIGHTS, "family", *reads],
        may_read=optional,
    )


def _frame(ensemble: xr.Dataset) -> xr.Dataset:
    """Return the grids and attributes of an ensemble, and a plan of what its variables allow."""
    present = set(ensemble.variables)
    has_matter = bool(present & {"cs2", "table_pressure"})
    plan = {
        "quantities": [
            name
            for name in _QUANTITIES
            if set(QUANTITIES[name].needs) <= present
            and (has_matter or QUANTITIES[name].may_read != MATTER_VARIABLES)
        ],
        "questions": selections.answerable(ensemble),
        "others": [name for name, needs in _OTHERS.items() if set(needs) <= present],
    }
    grids = {name: ensemble.variables[name].to_base_variable() for name in _GRIDS if name in present}
    return xr.Dataset(grids | {_PLAN: ((), json.dumps(plan))}, attrs=ensemble.attrs)


def _plan(frame: xr.Dataset) -> dict[str, list[str]]:
    return json.loads(frame.variables[_PLAN].values.item())


def _distributions(frame: xr.Dataset) -> dict[str, posteriors.Distribution]:
    wanted = {}
    for name in _plan(frame)["quantities"]:
        if name == "radius_at_mass":
            wanted["mass_radius"] = posteriors.mass_radius_distribution(frame)
        elif name == "cs2_at_density":
            wanted["sound_speed"] = posteriors.sound_speed_distribution(frame)
        elif name == "cs2_at_pressure":
            wanted["pruning"] = posteriors.pruning_distribution(frame)
        else:
            wanted[name] = posteriors.distribution(frame, name)._replace(weightings=("posterior",))
    return wanted


def _influenced(frame: xr.Dataset) -> dict[str, posteriors.Quantity]:
    return {name: QUANTITIES[name] for name in influence.INFLUENCED if name in _plan(frame)["quantities"]}


def _count(frame: xr.Dataset, block: xr.Dataset) -> dict[str, xr.Variable]:
    block, plan, families = posteriors.kept_rows(block), _plan(frame), Groups.of(frame, "family")
    tallies = tally_weights(block, families) | selections.count_questions(block, plan["questions"])
    for wanted in _distributions(frame).values():
        tallies |= wanted.tally(block, families)
    if "map" in plan["others"]:
        tallies |= selections.count_map(block, selections.map_edges(frame))
    if "influence" in plan["others"]:
        tallies |= influence.count_influence(block, _influenced(frame))
    return tallies


def _conclude(frame: xr.Dataset, total: Tallies) -> xr.Dataset:
    plan, families = _plan(frame), Groups.of(frame, "family")
    samples = int(total["census_family_count"].values[:, 0].sum())
    by_family = {name: one for name, one in total.items() if not name.startswith(("influence", "census_mod"))}
    parts, pooled = {}, pool(by_family, families.size)
    for prefix, groups, tallies in (("", families, total), ("pooled_", Groups(), pooled)):
        parts[f"{prefix}evidence"] = conclude_evidence(tallies, groups, samples)
        for name, wanted in _distributions(frame).items():
            pruning = name == "pruning"
            result = posteriors.conclude_pruning(wanted, tallies) if pruning else wanted.conclude(tallies)
            parts[prefix + name] = groups.label(result)
    parts["cuts"] = xr.Dataset(posteriors.cut_counts(total))
    parts["phase_transitions"] = selections.conclude_questions(total, plan["questions"], samples)
    if "map" in plan["others"]:
        parts["evidence_map"] = selections.conclude_map(total, selections.map_edges(frame), samples)
    if "influence" in plan["others"]:
        observations = frame.variables["observation"].values
        parts["influence"] = influence.conclude_influence(total, _influenced(frame), observations)

    variables = {f"{name}__{one}": result.variables[one] for name, result in parts.items() for one in result}
    coords = {one: result.variables[one] for result in parts.values() for one in result.coords}
    attrs = {**frame.attrs, "eosdask_version": __version__}
    return xr.Dataset(variables, coords, attrs)
