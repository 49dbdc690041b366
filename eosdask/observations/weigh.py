"""Weigh an ensemble by observations, so that no data count twice."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from eosdask.blocks import apply_stage
from eosdask.errors import InputError
from eosdask.observations.base import Observation
from eosdask.observations.catalogue import PAPER
from eosdask.observations.custom import Custom
from eosdask.observations.population import sharing_populations
from eosdask.stars.solve import with_extras
from eosdask.variables import VARIABLES, labelled, require

Likelihood = Observation | Callable[[xr.Dataset], Any]
_DESIGNATION = re.compile(r"(?<![a-z])(j\d{4}(?:[+-]\d{2,4}[a-z]{0,2}(?![a-z]))?|gw\d{6}(?:_\d{6})?)")


def weigh(ensemble: xr.Dataset, observations: Likelihood | Iterable[Likelihood] = PAPER) -> xr.Dataset:
    """Add each observation's `log_likelihood`, and update `log_weight`; lazily if the ensemble is lazy.

    Likelihoods that the ensemble already has stay, unless one of the same name replaces them.
    """
    stage = functools.partial(weigh_block, observations=load_observations(observations))
    return apply_stage(stage, ensemble)


def drop_observations(ensemble: xr.Dataset, names: str | Iterable[str]) -> xr.Dataset:
    """Take the named likelihoods out of a weighed ensemble."""
    names = [names] if isinstance(names, str) else list(names)
    present = [record["name"] for record in _records(ensemble)]
    for name in names:
        if name not in present:
            raise InputError(f"cannot drop {name!r}; the observations are {', '.join(present) or 'none'}")
    stage = functools.partial(weigh_block, observations=(), drop=names)
    return apply_stage(stage, ensemble, ["kept", "log_prior_weight", "log_likelihood"])


def load_observations(observations: Likelihood | Iterable[Likelihood]) -> tuple[Observation, ...]:
    """Read the observations' files and refuse overlaps, before anything is sent to workers."""
    if isinstance(observations, Observation | str) or not isinstance(observations, Iterable):
        observations = [observations]
    loaded = tuple(_as_observation(observation).load() for observation in observations)
    _refuse_overlaps(list(map(record_of, loaded)), [])
    return loaded


def weigh_block(
    block: xr.Dataset, observations: Sequence[Observation], drop: Sequence[str] = ()
) -> xr.Dataset:
    """Return `log_likelihood`, earlier columns included, and `log_weight` of an in-memory block."""
    earlier = _records(block)
    leaving = {*drop, *(observation.name for observation in observations)}
    staying = [column for column, record in enumerate(earlier) if record["name"] not in leaving]
    records = [earlier[column] for column in staying] + list(map(record_of, observations))
    weighed = {measurement for record in earlier for measurement in record["measurements"]}
    in_prior = [key for key in json.loads(block.attrs.get("conditioned_on", "[]")) if key not in weighed]
    _refuse_overlaps(records, in_prior)

    require(block, "kept", "log_prior_weight")
    kept = block["kept"].values
    columns = np.full((len(kept), len(records)), -np.inf)
    if staying:
        columns[kept, : len(staying)] = block["log_likelihood"].values[kept][:, staying]
    if observations:
        survivors = _with_needs(block if kept.all() else block.isel(sample=kept), observations)
        with sharing_populations():
            for column, observation in enumerate(observations if kept.any() else (), len(staying)):
                columns[kept, column] = _evaluate(observation, survivors)
    log_weight = np.where(kept, block["log_prior_weight"].values + columns.sum(axis=1), -np.inf)
    return labelled(
        {
            "observation": [record["name"] for record in records],
            "log_likelihood": columns,
            "log_weight": log_weight,
        },
        observations=json.dumps(records),
        conditioned_on=json.dumps(in_prior + [key for record in records for key in record["measurements"]]),
    )


def _as_observation(given: Any) -> Observation:
    if isinstance(given, Observation):
        return given
    if not callable(given) or isinstance(given, type):
        raise InputError(f"expected an observation such as PulsarMass(...), or a function, not {given!r}")
    function = Custom(name=getattr(given, "__name__", type(given).__name__), function=given).load()
    if function.name not in ("<lambda>", "partial"):
        return function
    # Under a shared name, one such function would silently replace another.
    return function.model_copy(update={"name": f"function {function.data_hash[:8]}"})


def _with_needs(block: xr.Dataset, observations: Sequence[Observation]) -> xr.Dataset:
    for observation in observations:
        if observation.lightest_star < block.attrs.get("min_mass", 0):
            raise InputError(
                f"{observation.name!r} needs stars down to {observation.lightest_star:.2f} solar masses, but "
                f"the sequences start at {block.attrs['min_mass']:g}; solve them with a lower min_mass, "
                "or raise that of its mass_prior"
            )
    missing = [name for each in observations for name in each.needs if name not in block.variables]
    if any(name in VARIABLES and "extras" in VARIABLES[name].stage for name in missing):
        block = with_extras(block)
    require(block, *missing)
    return block


def _evaluate(observation: Observation, block: xr.Dataset) -> np.ndarray:
    values = np.asarray(observation.log_likelihood(block))
    if values.shape != (block.sizes["sample"],) or values.dtype.kind not in "fiu":
        raise InputError(
            f"{observation.name!r} must give one log-likelihood for each of {block.sizes['sample']} samples, "
            f"not {values.dtype} values of shape {values.shape}"
        )
    if not (values < np.inf).all():
        raise InputError(f"{observation.name!r} gave NaN or +inf; to exclude a sample, give -inf")
    return values


def record_of(observation: Observation) -> dict[str, Any]:
    """Return what a weighed ensemble remembers of an observation."""
    return {
        "name": observation.name,
        "measurements": observation.measurements,
        "data_hash": observation.data_hash,
        "samples_hash": observation.samples_hash,
        "citations": observation.citations,
        "departures": observation.departures,
        "settings": observation.model_dump(mode="json", exclude={"file"}, exclude_none=True),
    }


def _records(ensemble: xr.Dataset) -> list[dict[str, Any]]:
    """Describe each column of `log_likelihood`, in order."""
    if "log_likelihood" not in ensemble.variables:
        return []
    known = {record["name"]: record for record in json.loads(ensemble.attrs.get("observations", "[]"))}
    names = map(str, ensemble["observation"].values)
    return [known.get(name, {"name": name, "measurements": [name]}) for name in names]


def _refuse_overlaps(records: list[dict[str, Any]], in_prior: list[str]) -> None:
    prior = {"name": None, "measurements": in_prior}
    for first, second in itertools.combinations([prior, *records], 2):
        if first["name"] == second["name"]:
            raise InputError(f"two observations are named {first['name']!r}; give each its own name")
        if first.get("samples_hash") and first["samples_hash"] == second.get("samples_hash"):
            raise InputError(f"{first['name']!r} and {second['name']!r} are the same data; drop one")
        for one, other in itertools.product(first["measurements"], second["measurements"]):
            if not _same_source(one, other):
                continue
            if first is prior:
                raise InputError(
                    f"the ensemble is already conditioned on {one}, so {second['name']!r} would count it "
                    "twice; leave that observation out"
                )
            raise InputError(
                f"{first['name']!r} and {second['name']!r} both use {one}, which would count twice. Drop "
                f"one, or name the new one {first['name']!r} to replace it; if they are independent, give "
                "each its own `source`"
            )


@functools.lru_cache(maxsize=2**16)
def _same_source(one: str, other: str) -> bool:
    """Compare as people write: 'PSR J0740+6620' is 'my j0740 fit', and 'chiral EFT' is 'Chiral-EFT'."""
    texts = [text.casefold().replace("−", "-").replace("–", "-") for text in (one, other)]
    designations = itertools.product(*map(_DESIGNATION.findall, texts))
    if any(a.startswith(b) or b.startswith(a) for a, b in designations):
        return True
    first, second = (re.sub(r"[\s_-]", "", text) for text in texts)
    return first == second
