"""A new run of the same analysis, drawn where the posterior is, up to an effective sample size."""

import contextlib
import dataclasses
import functools
import json
import math
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eosdask.blocks import extend
from eosdask.errors import InputError
from eosdask.inference.adaptation import ROUND_SAMPLES, Weighed, adapt
from eosdask.inference.analysis import Analysis
from eosdask.inference.census import merge_census
from eosdask.inference.proposal import Proposal, profile
from eosdask.inference.screen import Screen
from eosdask.inference.summary import part
from eosdask.observations.custom import Custom
from eosdask.observations.weigh import record_of
from eosdask.process.generate import Prior, build_block, draw_block, unweighed
from eosdask.process.linear import one_thread
from eosdask.runs.cluster import connected, with_workers
from eosdask.runs.cold import EXAMPLE_DRAWS, Pipeline, identity
from eosdask.runs.config import RunConfig, load_config, plain
from eosdask.runs.driver import Job
from eosdask.runs.results import (
    PROPOSAL,
    Reporter,
    carry_out,
    open_parent,
    origin,
    read_dataset,
    write_results,
)
from eosdask.runs.store import Store, open_store
from eosdask.runs.stored import StoredRun
from eosdask.stars.prune import Cuts
from eosdask.variables import labelled

PLAN = "refine.json"
_HEADING = "# `eosdask refine` drew this run; `eosdask run` would repeat it by plain sampling.\n"
MAX_ESS = 10**8
_CHUNK, _ROUND_CHUNK = 10_000, 5000
_LEARNING_ROWS = 300_000
_FINAL_STREAM = 1  # stream 0 is that of plain draws, and each round of adaptation takes a later one
_GIVE_UP = 10_000  # samples drawn for each effective one that was asked for
_PROPOSAL_DIMS = {
    "typical": ("mode",),
    "directions": ("direction", "mode"),
    "shares": ("component",),
    "slopes": ("component", "direction", "covariate"),
    "factors": ("component", "direction", "column"),
    "histograms": ("component", "choice", "bin"),
}
_SCREEN_DIMS = {"centre": ("profile",), "terms": ("term",)}


@dataclasses.dataclass(frozen=True)
class _Sampler:
    prior: Prior
    pipeline: Pipeline
    seed: int

    def block(
        self, proposal: Proposal, screen: Screen | None, stream: int, start: int, stop: int
    ) -> xr.Dataset:
        coefficients, choices, log_prior_weight, luck = proposal.draw(self.seed, stream, start, stop)
        sample_id = np.arange(start, stop)
        drawn = build_block(self.prior, coefficients, choices, sample_id, log_prior_weight)
        if screen:
            passes, log_prior_weight = screen.apply(profile(drawn), log_prior_weight, luck)
            drawn = extend(drawn, labelled(unweighed(sample_id, log_prior_weight))).isel(sample=passes)
        return self.pipeline(drawn.assign_attrs(seed=str(self.seed)))

    def weighed(self, proposal: Proposal, stream: int, start: int) -> Weighed:
        return Weighed.of(self.block(proposal, None, stream, start, start + _ROUND_CHUNK))


def refine(
    run: Path | str,
    ess: float,
    out: Path | str,
    *,
    config: RunConfig | Path | str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    reporter: Reporter | None = None,
) -> dict[str, Any]:
    """Repeat a run's analysis by adaptive importance sampling in the folder `out`, and return the summary.

    Calling it again resumes, and a larger `ess` extends. The seed is by default that of the run.
    A run may be anybody's, so its scripts and its cluster are used only if you name them in `config`, which
    must describe the same analysis.
    """
    if not 1 <= ess <= MAX_ESS:
        raise InputError(f"the effective sample size must be from 1 to {MAX_ESS:,}, not {ess:g}")
    parent, reporter = open_parent(run, out, "refined"), reporter or Reporter()
    config = _choose_config(parent, config, seed)
    if not isinstance(config.prior, Prior):
        raise InputError(f"{parent.path} is a set of tables, so there is no prior to draw more samples from")
    try:
        sampler = _Sampler(config.prior, Pipeline.of(config), config.seed)
    except InputError as error:
        raise InputError(f"{error}; if the data have moved, name them in a config, with --config") from None
    described = identity(config, sampler.pipeline) | {"command": "refine", "parent": parent.identity()}
    _refuse_another_analysis(parent, sampler.pipeline, described)
    cluster = config.cluster if workers is None else with_workers(config.cluster, workers)

    with open_store(out, described) as store, contextlib.ExitStack() as stack:
        examples = draw_block(config.prior, config.seed, 0, EXAMPLE_DRAWS)
        sampler.pipeline(examples)  # compiles once, before any worker would
        tasks = math.ceil(10 * max(ess, _CHUNK) / _CHUNK)
        client = stack.enter_context(connected(cluster, store.folder, reporter.say, tasks))
        if not (store.folder / PROPOSAL).exists():
            _learn(store, parent, sampler, client, reporter.say)
        stored = read_dataset(store.folder / PROPOSAL)
        proposal = Proposal(sampler.prior, **{name: stored[name].values for name in _PROPOSAL_DIMS})
        screen = Screen(**{name: stored[name].values for name in _SCREEN_DIMS})

        block = functools.partial(sampler.block, proposal, screen, _FINAL_STREAM)
        plan, text = store.folder / PLAN, _HEADING + config.to_toml()
        samples = (
            json.loads(plan.read_bytes())["samples"] if plan.exists() else _whole_chunks(min(5 * ess, 40_000))
        )
        while True:
            store.write_json(PLAN, {"samples": samples})
            job = Job(samples, _CHUNK, block, Analysis(), merge_census, scalars_only=config.keep == "scalars")
            posterior = carry_out(job, store, None, text, reporter).result
            pooled = part(posterior, "evidence", pooled=True)
            reached = np.nan_to_num(pooled["ess"].item())
            if reached >= ess or samples >= _GIVE_UP * ess:
                break
            # A small effective size is a poor guide, and one that a single row holds down soon recovers.
            most = max(2, min(reached / 20, 10**6 / samples))
            samples = _whole_chunks(samples * min(1.15 * ess / max(reached, 1), most))
        solved = int(pooled["samples"]) + int(stored.attrs["adaptation_samples"])
        summary = write_results(store, posterior, text, examples, samples=solved)
    if reached < ess:
        raise InputError(
            f"{solved:,} samples gave only {reached:,.0f} effective ones; {out} holds that result"
        )
    return summary


def _whole_chunks(samples: float) -> int:
    return _CHUNK * math.ceil(samples / _CHUNK)


def _choose_config(parent: StoredRun, named: RunConfig | Path | str | None, seed: int | None) -> RunConfig:
    """Return the config that the user named, or else what is safe to use of the stored one."""
    if isinstance(named, RunConfig):
        return named.model_copy(update={} if seed is None else {"seed": load_config(seed=seed).seed})
    if named is not None:
        return load_config(named, seed=seed)
    stored = tomllib.loads(parent.config_text())
    stored.pop("cluster", None)  # a job script holds shell commands, and a scheduler may be anywhere
    config = RunConfig.model_validate(stored | ({} if seed is None else {"seed": seed}))
    for one in config.observations:
        if isinstance(one, Custom):
            raise InputError(
                f"{one.name!r} would run the Python code in {str(one.file or one.function)!r}; if you trust "
                "it, name the run's config.toml with --config (`eosdask reweight` unpacks a packed file)"
            )
    return config


def _refuse_another_analysis(parent: StoredRun, pipeline: Pipeline, described: dict[str, Any]) -> None:
    drawn, attrs = origin(parent.identity()), parent.header().attrs
    before = {key: drawn[key] for key in ("prior", "solver")}
    before["cuts"] = plain(Cuts.model_validate_json(attrs["cuts"]))
    for key, value in before.items():
        if described[key] != value:
            raise InputError(f"[{key}] or its data are not those with which {parent.path} was made")
    then, now = (
        {one["name"]: (one["data_hash"], one["settings"]) for one in records}
        for records in (json.loads(attrs["observations"]), map(record_of, pipeline.observations))
    )
    for name in then | now:
        if then.get(name) != now.get(name):
            raise InputError(f"{name!r} or its data have changed since {parent.path} was made")


def _learn(
    store: Store, parent: StoredRun, sampler: _Sampler, client: Any, say: Callable[[str], object]
) -> None:
    """Fit a proposal, starting from the parent's samples, and store it."""
    parts: list[Weighed] = []
    for index in range(parent.count):
        parts.append(Weighed.of(parent.read(index)))
        if sum(len(one.log_likelihood) for one in parts) > _LEARNING_ROWS:
            break

    def sample(proposal: Proposal, round_number: int) -> Weighed:
        say(f"Adapting the proposal, round {round_number}.")
        task = functools.partial(sampler.weighed, proposal, _FINAL_STREAM + round_number)
        return Weighed.joined(
            client.gather(client.map(task, range(0, ROUND_SAMPLES, _ROUND_CHUNK), pure=False))
        )

    with one_thread():
        proposal, screen, rounds = adapt(sampler.prior, Weighed.joined(parts), sample, sampler.seed)
    variables = {name: (dims, getattr(proposal, name)) for name, dims in _PROPOSAL_DIMS.items()}
    variables |= {name: (dims, getattr(screen, name)) for name, dims in _SCREEN_DIMS.items()}
    store.write_dataset(PROPOSAL, xr.Dataset(variables, attrs={"adaptation_samples": rounds * ROUND_SAMPLES}))
