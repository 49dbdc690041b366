"""Take a neutron-star job from its store to `posterior.nc`, `summary.json`, the figures and the report."""

import contextlib
import importlib
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr
from dask.utils import format_bytes

from eosdask.errors import InputError
from eosdask.inference.summary import summarise
from eosdask.runs import netcdf
from eosdask.runs.claim import claim
from eosdask.runs.cluster import Cluster, connected
from eosdask.runs.departures import departures
from eosdask.runs.driver import Job, Outcome, Progress, disk_needed, execute
from eosdask.runs.pool import local_pool
from eosdask.runs.store import CONFIG, Store, read_manifest
from eosdask.runs.stored import StoredRun, open_run

POSTERIOR, SUMMARY, EXAMPLES, FIGURES = "posterior.nc", "summary.json", "examples.nc", "figures"
PROPOSAL = "proposal.nc"
_REFINED_COUNTS = (
    "the samples were drawn where the posterior is, so the counts of those drawn, kept and removed say "
    "nothing of the prior; weighted results are not affected, but evidence and Bayes factors gain "
    "less than quantiles, so quote them from whichever run gives the smaller error"
)


def _in_notebook() -> bool:
    from rich.console import Console

    return Console().is_jupyter


def say_in_notebook(message: str) -> None:
    """Print a message in a notebook, and nothing in a script."""
    if _in_notebook():
        print(message, flush=True)


def _bar_in_notebook(total: int) -> AbstractContextManager[Progress | None]:
    if not _in_notebook():
        return contextlib.nullcontext()
    bar = importlib.import_module("IPython.display").ProgressBar(total)  # unlike Rich's, it needs no widgets
    bar.display()
    return contextlib.nullcontext(lambda done: setattr(bar, "progress", done))


class Reporter(NamedTuple):
    """How a run speaks to its user: single messages, and a progress bar over a total number of samples."""

    say: Callable[[str], object] = say_in_notebook
    progress: Callable[[int], AbstractContextManager[Progress | None]] = _bar_in_notebook


def carry_out(
    job: Job,
    store: Store,
    cluster: Cluster | None,
    config_text: str,
    reporter: Reporter | None = None,
    preload: str = "eosdask.plots.report",
) -> Outcome:
    """Check the disk, store the config, and execute a job on the current client, the cluster or a pool.

    The module `preload` is imported while the workers compute.
    """
    say, progress = reporter or Reporter()
    needed = disk_needed(job, store)
    store.write(CONFIG, config_text)
    say(f"Writing to {store.folder}; this needs about {format_bytes(needed)} of disk.")
    with connected(cluster, store.folder, say, job.chunk_count) as client, progress(job.samples) as show:

        def advance(done: int) -> None:
            if show:
                show(done)
            importlib.import_module(preload)

        return execute(job, store, client, advance)


def write_results(
    store: Store, posterior: xr.Dataset, config_text: str, examples: xr.Dataset | None, **more: Any
) -> dict[str, Any]:
    """Write all that follows from a finished `Analysis`, and return the summary, updated with `more`."""
    summary = summarise(posterior) | more
    summary["departures"] = departures(posterior.attrs, summary["samples"])
    if origin(store.identity)["command"] == "refine":
        summary["departures"].append(
            "The samples come from adaptive importance sampling, not from the prior."
        )
        summary["warnings"].append(_REFINED_COUNTS)
    entries = [
        entry for record in json.loads(posterior.attrs["observations"]) for entry in record["citations"]
    ]
    citations = "\n\n".join(dict.fromkeys([_METHOD, *entries]))
    posterior = posterior.assign_attrs(
        config=config_text, citations=citations, departures=json.dumps(summary["departures"])
    )
    store.write_dataset(POSTERIOR, posterior)
    store.write_json(SUMMARY, summary)
    if examples is not None:
        store.write_dataset(EXAMPLES, examples)
    _draw(store.folder, posterior, summary)
    return summary


def report(folder: Path | str) -> Path:
    """Draw a run's figures and write its `report.html` again, from its `posterior.nc` and `summary.json`."""
    folder = Path(folder)
    if folder.is_file():
        raise InputError(
            f"{folder} is a file; `eosdask reweight {folder} --out DIR` unpacks it, with a report"
        )
    _require_cold(read_manifest(folder)["identity"], folder, "reported on")
    with claim(folder):
        try:
            posterior = read_dataset(folder / POSTERIOR)
            summary = json.loads((folder / SUMMARY).read_bytes())
        except (OSError, RuntimeError, json.JSONDecodeError):
            raise InputError(
                f"{folder} lacks a sound {POSTERIOR} or {SUMMARY}; repeat the command that made the run"
            ) from None
        return _draw(folder, posterior, summary)


def origin(identity: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the identity of the run that drew the samples, however often they were reweighted since."""
    return origin(identity["parent"]) if identity["command"] == "reweight" else identity


def open_parent(run: Path | str, out: Path | str, what: str) -> StoredRun:
    """Open a run from whose stars a new one is to be made in `out`."""
    parent = open_run(run)
    if Path(out).resolve() == parent.path.resolve():
        raise InputError(f"a run is {what} into a new one, and stays as it is; choose another --out")
    _require_cold(parent.identity(), parent.path, what)
    if "star_mass" not in parent.header():
        raise InputError(f'{parent.path} was run with keep = "scalars", so it cannot be {what}')
    return parent


def _require_cold(identity: dict[str, Any], path: Path, what: str) -> None:
    """Refuse a run that is not of neutron stars."""
    if identity.get("command") not in ("run", "reweight", "refine"):
        raise InputError(f"{path} is not a neutron-star run, and only those can be {what}")


def read_dataset(path: Path) -> xr.Dataset:
    """Read a small netCDF file of a run."""
    dataset = netcdf.decode(path.read_bytes())["/"]
    netcdf.check_format(dataset.attrs.get("format_version"), path)
    return dataset


def read_examples(run: Path) -> xr.Dataset | None:
    """Return the few unpruned draws that a run keeps for its first figure, if it has them."""
    return read_dataset(run / EXAMPLES) if (run / EXAMPLES).is_file() else None


def _draw(folder: Path, posterior: xr.Dataset, summary: dict[str, Any]) -> Path:
    from eosdask.plots.paper import CAPTIONS, save_figures
    from eosdask.plots.report import write_report

    examples = read_examples(folder)
    with local_pool(
        lambda name: save_figures(posterior, examples, folder / FIGURES, [name]), len(CAPTIONS)
    ) as start:
        for future in [start(name) for name in sorted(CAPTIONS, reverse=True)]:  # the costliest are not last
            future.result()
    return write_report(posterior, summary, folder)


_METHOD = """@article{Mroczek2023,
  author = {Mroczek, D. and Miller, M. C. and Noronha-Hostler, J. and Yunes, N.},
  title = {Searching for phase transitions in neutron stars with modified {G}aussian processes},
  year = {2023},
  eprint = {2302.07978},
  archivePrefix = {arXiv}
}"""
