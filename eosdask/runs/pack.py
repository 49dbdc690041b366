"""Pack a run, or a weighted subset of it, into one compressed netCDF file."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np
import tomli_w
import xarray as xr

from eosdask import __version__
from eosdask.errors import InputError
from eosdask.process.draws import resample
from eosdask.runs import netcdf
from eosdask.runs.driver import Progress
from eosdask.runs.shards import digest
from eosdask.runs.stored import StoredRun, open_run

_WEIGHTS = ("log_prior_weight", "log_weight")
_PRIOR_SHARE = 0.3  # of a subset's rows, for the prior's panels, the evidence and reweighting by other data


def pack(
    run: Path | str,
    out: Path | str,
    *,
    draws: int | None = None,
    seed: int = 1,
    progress: Progress | None = None,
) -> int:
    """Write a run into one file, and return how many samples that holds.

    With `draws`, keep that many samples, mostly where the posterior lies, and correct their
    `log_prior_weight` for the odds of being picked. Prior, posterior and evidence then stay unbiased.
    """
    source, out = open_run(run), Path(out)
    if out.exists():
        raise InputError(f"{out} exists already; remove it, or choose another --out")
    if (draws is not None and draws < 1) or seed < 0:
        raise InputError("draws must be at least 1, and seed at least 0")
    rows = sum(source.rows())
    if not rows:
        raise InputError(f"{source.path} kept no samples, so there is nothing to pack")
    odds = None
    if draws is not None and draws < rows:
        odds, rows = _pick(source, draws, seed), draws
    config = tomllib.loads(source.config_text())
    config.pop("cluster", None)  # accounts and host names are nobody else's business
    header = source.header().assign_attrs(
        format_version=netcdf.FORMAT_VERSION,
        eosdask_version=__version__,
        identity=json.dumps(source.identity()),
        config=tomli_w.dumps(config),
        fingerprint=digest(source.version, rows, seed),
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with netcdf.replacing(out) as temporary, netcdf.LOCK, netCDF4.Dataset(temporary, "w") as file:
            netcdf.define(file, header, compress=True, rows=rows)
            netcdf.fill(file, header.variables)
            written = 0
            for done, block in enumerate(_blocks(source, odds), 1):
                variables = {name: one for name, one in block.variables.items() if "sample" in one.dims}
                netcdf.fill(file, variables, slice(written, written := written + block.sizes["sample"]))
                if progress:
                    progress(done)
    except RuntimeError as error:
        raise InputError(f"{out} could not be written; is the disk full? ({error})") from None
    return rows


def _pick(source: StoredRun, draws: int, seed: int) -> np.ndarray:
    """Return each row's probability of being picked, or 0 if it is not, by systematic sampling."""
    blocks = map(source.peek, range(source.count))
    logs = np.concatenate([[block.variables[name].values for name in _WEIGHTS] for block in blocks], axis=1)
    weights = np.exp(logs - logs.max(axis=1, keepdims=True).clip(min=np.finfo(float).min))
    prior, posterior = weights / weights.sum(axis=1, keepdims=True).clip(min=1)
    share = np.maximum(_PRIOR_SHARE * prior + (1 - _PRIOR_SHARE) * posterior, 1e-12 / len(prior))
    # The heaviest rows are picked for certain, and the others share the draws that are left.
    falling = np.sort(share)[::-1]
    scales = (draws - np.arange(draws)) / np.cumsum(falling[::-1])[::-1][:draws]
    odds = np.minimum(share * scales[np.argmax(scales * falling[:draws] <= 1)], 1)
    picked = odds == 1
    if left := draws - picked.sum():
        picked |= resample(np.where(picked, 0, odds), left, np.random.default_rng(seed)) > 0
    return odds * picked


def _blocks(source: StoredRun, odds: np.ndarray | None) -> Iterator[xr.Dataset]:
    first = 0
    for index in range(source.count):
        block = source.read(index)
        if odds is not None:
            own = odds[first : (first := first + block.sizes["sample"])]
            block = block.isel(sample=np.flatnonzero(own))
            for name in _WEIGHTS:
                block.variables[name].values -= np.log(own[own > 0])
        yield block
