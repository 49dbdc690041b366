"""The neutron-star analysis as a run: draw, solve, prune and weigh, fused into one task per chunk."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eosdask.blocks import extend
from eosdask.formats.sets import Tables, TableSet
from eosdask.inference.analysis import Analysis
from eosdask.inference.census import census, merge_census
from eosdask.observations.base import Observation
from eosdask.observations.weigh import load_observations, weigh_block
from eosdask.process.generate import Prior, draw_block
from eosdask.runs.config import RunConfig, plain
from eosdask.runs.driver import Job
from eosdask.runs.results import Reporter, carry_out, write_results
from eosdask.runs.shards import with_census
from eosdask.runs.store import open_store
from eosdask.settings import Settings
from eosdask.stars.family import REFERENCE_MASS
from eosdask.stars.prune import Cuts, prune_block
from eosdask.stars.solve import NUMERICS_VERSION, Solver, solve_block

EXAMPLE_DRAWS = 64
_PLACES = ("file", "tables", "path", "weights")


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """The stages that follow the draw. They are those of `solve_tov`, `prune` and `weigh`."""

    solver: Solver
    cuts: Cuts
    observations: Sequence[Observation]
    views: Callable[[xr.Dataset], xr.Dataset] | None = None

    @classmethod
    def of(cls, config: RunConfig) -> "Pipeline":
        """Return a config's stages, with the observations' files read and checked."""
        views = config.prior.views if isinstance(config.prior, Prior) else None
        return cls(config.solver, config.cuts, load_observations(config.all_observations()), views)

    def __call__(self, drawn: xr.Dataset) -> xr.Dataset:
        """Return the kept rows of a block, weighed, with the block's census."""
        # Below both masses a draw fails the same cuts, whatever its stars are.
        solved = solve_block(drawn, self.solver, min(self.cuts.max_mass, REFERENCE_MASS))
        kept = keep_passing(extend(drawn, solved), self.cuts)
        if self.views:
            kept = extend(kept, self.views(kept))
        return extend(kept, weigh_block(kept, self.observations))


def keep_passing(solved: xr.Dataset, cuts: Cuts) -> xr.Dataset:
    """Prune a block, bring its census up to date, and drop the rows that fail."""
    pruned = extend(solved, prune_block(solved, cuts))
    counted, kept = census(pruned), pruned.variables["kept"].values
    return with_census(pruned if kept.all() else pruned.isel(sample=np.flatnonzero(kept)), counted)


def describe_observations(observations: Sequence[Observation]) -> dict[str, Any]:
    """Return the observations' part of a run's identity."""
    described = {observation.name: _describe(observation) for observation in observations}
    return {"observations": described, "order_of_observations": list(described)}


def _describe(settings: Settings) -> dict[str, Any]:
    """Return settings with the hash of their data in place of where the files lie."""

    def placeless(section: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in section.items() if key not in _PLACES}
        return {key: placeless(value) if isinstance(value, dict) else value for key, value in kept.items()}

    return placeless(plain(settings)) | {"data": getattr(settings, "data_hash", None)}


def identity(config: RunConfig, pipeline: Pipeline) -> dict[str, Any]:
    """Return all that decides the numbers of a run's samples, however many there are."""
    return {
        "command": "run",
        "numerics_version": NUMERICS_VERSION,
        "seed": config.seed,
        "keep": config.keep,
        "prior": _describe(config.prior),
        "solver": plain(pipeline.solver),
        "cuts": plain(pipeline.cuts),
    } | describe_observations(pipeline.observations)


def run(config: RunConfig, out: Path | str, reporter: Reporter | None = None) -> dict[str, Any]:
    """Do, resume or extend the run of a config in the folder `out`, and return its summary.

    The work goes to the current Dask client if there is one, and otherwise to the config's cluster.
    """
    pipeline, prior = Pipeline.of(config), config.prior
    described = identity(config, pipeline)
    draw: Callable[[int, int], xr.Dataset]
    chunk: int | list[int]
    if isinstance(prior, TableSet):
        tables = Tables(prior, config.chunk if "chunk" in config.model_fields_set else None)
        *chunk, samples = 0, *itertools.accumulate(tables.sizes)
        config = config.model_copy(update={"chunk": tables.sizes[0]})
        draw, examples = functools.partial(_read_tables, tables), None
        described["prior"] |= {"crust": bool(prior.crust), "data": tables.fingerprint}
    else:
        chunk, samples = config.chunk, config.samples
        draw = functools.partial(draw_block, prior, config.seed)
        examples = draw(0, EXAMPLE_DRAWS)
    pipeline(draw(0, 0))  # refuses data that the prior already holds
    block = functools.partial(_compute, draw, pipeline)
    job = Job(samples, chunk, block, Analysis(), merge_census, scalars_only=config.keep == "scalars")
    with open_store(out, described) as store:
        text = config.to_toml()
        posterior = carry_out(job, store, config.cluster, text, reporter).result
        return write_results(store, posterior, text, examples)


def _compute(draw: Callable[[int, int], xr.Dataset], pipeline: Pipeline, start: int, stop: int) -> xr.Dataset:
    return pipeline(draw(start, stop))


def _read_tables(tables: Tables, start: int, stop: int) -> xr.Dataset:
    index = start // tables.sizes[0] if stop > start else len(tables.sizes)
    return tables.block(index).isel(sample=slice(stop - start))
