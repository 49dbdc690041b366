"""Draw samples from an ensemble and write them for other codes."""

import json
import numbers
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eosdask import __version__
from eosdask.blocks import conformed
from eosdask.errors import InputError
from eosdask.formats.hydro import HYDRO_WRITERS, HydroWriter
from eosdask.formats.sets import ABOUT_FILE
from eosdask.formats.writers import WRITERS, Draw, Writer, measurements_behind
from eosdask.hot.priors import is_hot
from eosdask.matter.state import MATTER_VARIABLES
from eosdask.process.draws import resample
from eosdask.variables import require

MAX_DRAWS = 10**5


def export(
    ensemble: xr.Dataset,
    out: str | os.PathLike[str],
    format: str | Writer = "csv",
    *,
    draws: int | None = None,
    samples: Sequence[int] | None = None,
    seed: int = 1,
    **options: Any,
) -> dict[int, int]:
    """Write posterior draws, or chosen samples, to a new folder, and return each sample id's multiplicity.

    `draws` is a number of draws by systematic resampling of `log_weight`, and `samples` a list of sample ids.
    `format` is a name or a `Writer`; `options` are the settings of a hydrodynamics format.
    """
    folder = Path(out).expanduser().resolve()
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{out} already exists and is not an empty folder; choose another")
    ensemble = conformed(ensemble)
    hot = is_hot(ensemble)
    writer = _writer(format, hot, options)
    require(ensemble, "sample_id", "log_weight")
    if isinstance(format, str):  # a user's writer may want any variable
        if not (hot or {"cs2", "table_pressure"} & set(ensemble.variables)):
            raise InputError('there are no equations of state to write; a run with keep = "scalars" has none')
        needed = ("sample_id", "log_weight", *(("coefficient", "uniform") if hot else MATTER_VARIABLES))
        ensemble = ensemble.drop_vars([name for name in ensemble.data_vars if name not in needed])

    rows, counts = _choose(ensemble, draws, samples, seed)
    block = ensemble.isel(sample=rows).compute()
    ids = block["sample_id"].values.tolist()
    if len(set(ids)) < len(ids):
        raise InputError("different samples share a sample_id, and would overwrite each other's files")
    chosen = [Draw(ids[row], int(count), block.isel(sample=[row])) for row, count in enumerate(counts)]
    about = {
        "eosdask": __version__,
        "conditioned_on": measurements_behind(block),
        "seed": int(seed) if draws else None,
        "sample_id": ids,
        "multiplicity": counts.tolist(),
    }

    # The files appear only once all are written.
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        staged = Path(scratch, "staged")
        staged.mkdir()
        writer(chosen, staged)
        (staged / ABOUT_FILE).write_text(json.dumps(about) + "\n")
        if folder.exists():  # it may be someone's working directory
            for path in list(staged.iterdir()):
                path.rename(folder / path.name)
        else:
            staged.rename(folder)
    return {draw.sample_id: draw.multiplicity for draw in chosen}


def _writer(format: str | Writer, hot: bool, options: dict[str, Any]) -> Writer:
    known = HYDRO_WRITERS if hot else WRITERS
    writer = known.get(format.lower()) if isinstance(format, str) else format
    if writer is None:
        kind = "functions of temperature" if hot else "cold equations of state"
        raise InputError(f"{format!r} is not a format for {kind}; choose from {', '.join(known)}")
    if not options:
        return writer
    if not isinstance(writer, HydroWriter):
        raise InputError(
            f"only the formats of hydrodynamics codes take options, such as {next(iter(options))}"
        )
    return type(writer)(**writer.model_dump() | options)


def _choose(
    ensemble: xr.Dataset, draws: int | None, samples: Sequence[int] | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to write and their multiplicities."""
    if draws is None and samples is None and ensemble.sizes["sample"] == 1:
        return np.array([0]), np.array([1])
    if (draws is None) == (samples is None):
        raise InputError("say either how many draws to make, or which samples to write")
    count = draws if samples is None else len(samples)
    if not (isinstance(count, numbers.Integral) and 1 <= count <= MAX_DRAWS):
        raise InputError(f"an export takes 1 to {MAX_DRAWS:,} draws or samples, not {count!r}")
    if samples is not None:
        ids = ensemble["sample_id"].values
        for missing in np.setdiff1d(samples, ids)[:1]:
            raise InputError(
                f"there is no sample {missing}; a stored run holds only those that passed its cuts"
            )
        rows = np.flatnonzero(np.isin(ids, samples))
        return rows, np.ones(len(rows), int)
    if not (isinstance(seed, numbers.Integral) and seed >= 0):
        raise InputError(f"the seed must be an integer from 0, not {seed!r}")
    log_weight = ensemble["log_weight"].values
    if not np.isfinite(highest := log_weight.max(initial=-np.inf)):
        raise InputError("no sample has any weight, so there is nothing to draw")
    counts = resample(np.exp(log_weight - highest), int(count), np.random.default_rng(seed))
    return np.flatnonzero(counts), counts[counts > 0]
