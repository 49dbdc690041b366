"""A new run from the stored stars of another: other observations or tighter cuts, and no new solve."""

import bisect
import dataclasses
import functools
import json
import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
import xarray as xr

from eosdask.blocks import concatenate, extend
from eosdask.errors import InputError
from eosdask.inference.analysis import Analysis
from eosdask.inference.census import census, merge_census
from eosdask.observations.base import Observation
from eosdask.observations.catalogue import AnyObservation, with_mass_prior
from eosdask.observations.population import MassPrior
from eosdask.observations.weigh import load_observations, weigh_block
from eosdask.runs.cluster import Cluster
from eosdask.runs.cold import describe_observations, keep_passing
from eosdask.runs.config import ObservationChanges, RunConfig, configure, dump_toml, plain, read_toml
from eosdask.runs.driver import Job
from eosdask.runs.results import PROPOSAL, Reporter, carry_out, open_parent, read_examples, write_results
from eosdask.runs.shards import census_of, with_census, without_census
from eosdask.runs.store import open_store
from eosdask.runs.stored import StoredRun
from eosdask.settings import file_hash
from eosdask.stars.prune import Cuts

_ROWS_PER_SHARD = 9000


class Reweighting(ObservationChanges):
    """What to change in a run."""

    cuts: Cuts
    """Cuts to tighten; those that are not named stay as in the run."""
    cluster: Cluster | None = None
    """Where the work is done; by default on this machine's cores, without a Dask cluster."""


@dataclasses.dataclass(frozen=True)
class _Reweigh:
    parent: StoredRun
    edges: list[int]
    header: xr.Dataset
    cuts: Cuts
    observations: Sequence[Observation]
    drop: Sequence[str]

    def __call__(self, start: int, stop: int) -> xr.Dataset:
        parts = [
            self._read(index)
            for index in range(*(bisect.bisect_left(self.edges, at) for at in (start, stop)))
        ]
        counted = functools.reduce(merge_census, map(census_of, parts))
        return self.apply(with_census(concatenate(parts), counted))

    def _read(self, index: int) -> xr.Dataset:
        block = self.parent.read(index)
        if self.parent.packed:
            block = with_census(block, _share_of_census(self.header, block, first=index == 0))
        return block

    def apply(self, block: xr.Dataset) -> xr.Dataset:
        if self.cuts.model_dump_json() != block.attrs["cuts"]:
            block = keep_passing(block, self.cuts)
        return extend(block, weigh_block(block, self.observations, self.drop))


def reweight(
    run: Path | str,
    config: Path | str | Mapping[str, Any],
    out: Path | str,
    *,
    workers: int | None = None,
    reporter: Reporter | None = None,
) -> dict[str, Any]:
    """Apply observations and cuts to a run folder or packed file, and return the new summary.

    `config` is a TOML file, or a dict of the same keys.
    """
    parent = open_parent(run, out, "reweighted")
    header, earlier = parent.header(), tomllib.loads(parent.config_text())
    changes = _read_changes(config, earlier, Cuts.model_validate_json(header.attrs["cuts"]), workers)

    drop = changes.dropped(header["observation"].values.tolist())
    staying = [one for one in earlier["observations"] if one["name"] not in drop]
    added: Sequence[Observation] = changes.observations
    if changes.mass_prior:  # the stars that stay must be weighed again under the new population
        before = pydantic.TypeAdapter(list[AnyObservation]).validate_python(staying)
        after = with_mass_prior(before, changes.mass_prior)
        again = load_observations(new for new, old in zip(after, before, strict=True) if new != old)
        hashes = {one["name"]: one["data_hash"] for one in json.loads(header.attrs["observations"])}
        if changed := [one.name for one in again if one.data_hash != hashes.get(one.name)]:
            raise InputError(f"the data of {changed[0]!r} have changed since {parent.path} was made")
        added = [*again, *added]
        staying = [one for one, new, old in zip(staying, after, before, strict=True) if new == old]
        earlier["mass_prior"] = plain(changes.mass_prior)
    if "mass_prior" in earlier:
        # A stored config spells out defaults, which must not pass for the user's leave to cut off a star.
        stored = MassPrior(**MassPrior(**earlier["mass_prior"]).model_dump(exclude_defaults=True))
        added = with_mass_prior(added, changes.mass_prior or stored)
    added = load_observations(added)

    edges = parent.edges()
    # Each shard has a fixed cost, which would outweigh that of one likelihood on a small shard's rows.
    starts, samples = edges[: -1 : max(_ROWS_PER_SHARD // max(*parent.rows(), 1), 1)], edges[-1]
    block = _Reweigh(parent, edges, header, changes.cuts, added, drop)
    block.apply(header)  # refuses data that would count twice
    identity = {
        "command": "reweight",
        "parent": parent.identity(),
        "packed": parent.version if parent.packed else None,
        "cuts": plain(changes.cuts),
        "drop": drop,
    } | describe_observations(added)
    if (parent.path / PROPOSAL).is_file():  # a refined run's samples depend on it too
        identity["proposal"] = file_hash(parent.path / PROPOSAL)
    earlier.pop("cluster", None)
    merged = earlier | {"cuts": plain(changes.cuts), "observations": [*staying, *map(plain, added)]}
    row_bytes = sum(one.dtype.itemsize * math.prod(one.shape[1:]) for one in header.data_vars.values())
    size = row_bytes * sum(parent.rows()) + census_of(header).nbytes * parent.count
    job = Job(samples, starts, block, Analysis(), merge_census, bytes_per_sample=size / samples)
    examples = None if parent.packed else read_examples(parent.path)
    with open_store(out, identity) as store:
        text = dump_toml(merged)
        posterior = carry_out(job, store, changes.cluster, text, reporter).result
        return write_results(store, posterior, text, examples)


def _read_changes(config: Any, earlier: dict[str, Any], cuts: Cuts, workers: int | None) -> Reweighting:
    given, path = (dict(config), None) if isinstance(config, Mapping) else (read_toml(config), config)
    # An edited copy of the run's own config.toml will do.
    for key in sorted(given.keys() & (RunConfig.model_fields.keys() - Reweighting.model_fields.keys())):
        if given.pop(key) != earlier.get(key) and key != "chunk":
            raise InputError(f"{key} differs from the run's, and reweighting cannot change it")
    if isinstance(given.setdefault("cuts", {}), dict):
        given["cuts"] = cuts.model_dump() | given["cuts"]
    changes = configure(Reweighting, given, path, workers)
    if looser := changes.cuts.loosens(cuts):
        raise InputError(
            f"cuts.{looser[0]} can be tightened but not loosened: the run, at {plain(cuts)[looser[0]]}, "
            "did not store the samples that failed it"
        )
    return changes


def _share_of_census(header: xr.Dataset, block: xr.Dataset, first: bool) -> xr.Dataset:
    """Deal out a packed file's one census: each block counts its own rows as kept, and the first all else."""
    share = (census_of(header) if first else census(without_census(header))).copy(deep=True)
    for name, own in census(block).variables.items():
        if len(own.dims) > 1 and str(own.dims[1]).endswith("_stage"):
            share.variables[name].values[:, 1] = own.values[:, 1]
    return share
