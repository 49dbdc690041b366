"""A run of a hot prior: draw, reject, store and describe."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

from eosdask import __version__
from eosdask.blocks import extend
from eosdask.errors import InputError
from eosdask.hot.base import HotPrior
from eosdask.hot.priors import AnyHotPrior, named
from eosdask.inference.census import census, merge_census
from eosdask.process.generate import draw_block
from eosdask.runs.cluster import Cluster
from eosdask.runs.config import Whole, configure, dump_toml, plain, read_toml
from eosdask.runs.driver import Job
from eosdask.runs.hot_results import HotAnalysis, describe_hot, summarise_hot
from eosdask.runs.results import FIGURES, POSTERIOR, SUMMARY, Reporter, carry_out
from eosdask.runs.shards import with_census
from eosdask.runs.store import open_store
from eosdask.settings import Settings

NUMERICS_VERSION = 1  # raise it when a seed's samples change, so that older runs are not extended
_FIGURE_SAMPLES = 20_000


class HotConfig(Settings):
    """Everything that `eosdask hot` can be told."""

    samples: Whole = Field(default=100_000, ge=1, le=10**10)
    """How many samples to draw, kept or not."""
    seed: Whole = Field(default=1, ge=0, lt=2**63)
    """Sample `i` of a seed is always the same."""
    chunk: Whole = Field(default=20_000, ge=1, le=100_000)
    """Samples drawn for each shard."""
    band_samples: Whole = Field(default=100_000, ge=0)
    """The bands come from this many first samples, since curves cost more than the draws do."""
    store_curves: bool = False
    """Store the functions of temperature, up to 32 kB a sample, beside the coefficients that give them."""
    prior: AnyHotPrior
    """The prior's settings."""
    cluster: Cluster | None = None
    """Where the work is done; by default on this machine's cores, without a Dask cluster."""


def load_hot_config(
    prior: str | None,
    config: Path | None = None,
    prior_settings: dict[str, Any] | None = None,
    **settings: Any,
) -> HotConfig:
    """Join a prior's name, a config file and overriding settings; those that are None are not given."""
    given = read_toml(config)
    section = given.get("prior", {})
    if not isinstance(section, dict):
        raise InputError(f"{config}: `prior` must be a section, [prior], with a `kind`")
    if prior is None and "kind" not in section:
        raise InputError("name a prior, such as `eosdask hot eos-gong`, or give a config with a [prior] kind")
    implied = named(prior) if prior else {}
    written = dict(section)
    if "kind" in written:  # it may be spelled as on the command line
        written = named(str(written.pop("kind"))) | written
    for key in implied.keys() & written.keys():
        if implied[key] != written[key]:
            raise InputError(f"{prior} has {key} = {implied[key]!r}, but {config} says {written[key]!r}")
    return configure(HotConfig, given, config, prior=implied | written | (prior_settings or {}), **settings)


def run_hot(config: HotConfig, out: Path | str, reporter: Reporter | None = None) -> dict[str, Any]:
    """Start, resume or extend a run in a folder, and return its summary."""
    prior = config.prior
    analysis = HotAnalysis.of(prior, config.band_samples)  # finds the modes, so bad settings fail here
    block = functools.partial(_kept_block, prior, config.seed, config.store_curves)
    chunk = min(config.chunk, prior.default_chunk) if config.store_curves else config.chunk
    job = Job(config.samples, chunk, block, analysis, merge_census)
    identity = {
        "hot": plain(prior),
        "seed": config.seed,
        "store_curves": config.store_curves,
        "numerics_version": NUMERICS_VERSION,
    }
    with open_store(out, identity) as store:
        config_text = dump_toml(plain(config))
        reduced, header = carry_out(job, store, config.cluster, config_text, reporter, "eosdask.plots.hot")
        result = describe_hot(prior, reduced, header)
        summary = summarise_hot(result)
        store.write_dataset(POSTERIOR, result.assign_attrs(eosdask_version=__version__))
        store.write_json(SUMMARY, summary)

        from eosdask.plots.hot import save_hot_figures

        examples = draw_block(prior, config.seed, 0, min(config.samples, _FIGURE_SAMPLES))
        save_hot_figures(prior, result, examples, store.folder / FIGURES)
    return summary


def _kept_block(prior: HotPrior, seed: int, curves: bool, start: int, stop: int) -> xr.Dataset:
    block = draw_block(prior, seed, start, stop)
    kept = with_census(block.isel(sample=np.flatnonzero(block["kept"].values)), census(block))
    return extend(kept, prior.views(kept)) if curves else kept
