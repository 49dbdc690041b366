"""The config file of a neutron-star run, and the presets that it starts from."""

import numbers
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import pydantic
import tomli_w

from eosdask.delimited import read_text
from eosdask.errors import InputError
from eosdask.formats.sets import TableSet
from eosdask.observations.base import Observation
from eosdask.observations.catalogue import CURRENT, PAPER, AnyObservation, with_mass_prior
from eosdask.observations.population import MassPrior
from eosdask.process.generate import DEFAULT_CHUNK, Prior
from eosdask.runs.cluster import Cluster, Local, with_workers
from eosdask.runs.priors import AS_PRINTED, ColdPrior
from eosdask.settings import Settings
from eosdask.stars.prune import Cuts
from eosdask.stars.solve import Solver

Config = TypeVar("Config", bound=Settings)
PAPER_SAMPLES = 900_000
MAX_CHUNK = 100_000  # a worker holds some 8 kB for each sample of a chunk


class Preset(NamedTuple):
    prior: Mapping[str, Any]
    observations: tuple[Observation, ...]


PRESETS = {
    "paper": Preset({}, PAPER),
    "paper-as-printed": Preset(AS_PRINTED, PAPER),
    "current": Preset({}, CURRENT),
}


def _whole(given: Any) -> Any:
    if isinstance(given, bool):
        raise InputError(f"expected a whole number, not {str(given).lower()}")
    if isinstance(given, str) and re.fullmatch(r"\d+\.?\d*[eE]\+?\d\d?", given):  # as in --samples 1e7
        return float(given)
    return int(given) if isinstance(given, numbers.Integral) else given


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) and given != "all" else given


def _source(given: Any, prior: pydantic.ValidatorFunctionWrapHandler, info: pydantic.ValidationInfo) -> Any:
    if isinstance(given, Prior) and not type(given).__module__.startswith("eosdask."):
        # Even a subclass would be recorded, and resumed, as the built-in prior that it is not.
        raise InputError(
            f"a run's config can record only built-in priors, not {type(given).__name__}; "
            "use generate, solve_tov, prune and weigh"
        )
    # Trying both halves of the union would report every fault twice.
    if isinstance(given, TableSet) or (isinstance(given, dict) and given.get("kind") in ("tables", "table")):
        return TableSet.model_validate(given, context=info.context)
    return pydantic.TypeAdapter(ColdPrior).validate_python(given, context=info.context)


Whole = Annotated[int, pydantic.BeforeValidator(_whole)]


class ObservationChanges(Settings):
    """How the observations differ from those of a preset, or of the run that is reweighted."""

    drop: Annotated[tuple[str, ...] | Literal["all"], pydantic.BeforeValidator(_listed)] = ()
    """Names of observations to leave out, or "all"."""
    mass_prior: MassPrior | None = None
    """One population for all observed stars, in place of each observation's own `mass_prior`."""
    observations: tuple[AnyObservation, ...] = ()
    """Observations to add. One that has the name of an earlier one replaces it."""

    def dropped(self, names: Iterable[str]) -> list[str]:
        """Return those of the earlier observations that are left out or replaced."""
        names = list(names)
        for name in () if self.drop == "all" else self.drop:
            if name not in names:
                raise InputError(f"drop: there is no {name!r}; the observations are {', '.join(names)}")
        added = {observation.name for observation in self.observations}
        return [name for name in names if self.drop == "all" or name in self.drop or name in added]


class RunConfig(ObservationChanges):
    """Everything about a run. Only `chunk` and `cluster` leave the result as it is."""

    preset: Literal["paper", "paper-as-printed", "current"] = "paper"
    """The prior and the observations that the rest of the config changes."""
    samples: Whole = pydantic.Field(default=PAPER_SAMPLES, ge=1, le=10**11)
    """How many equations of state to draw. A larger number extends a run."""
    seed: Whole = pydantic.Field(default=1, ge=0, lt=2**63)
    """Sample i of a seed is always the same."""
    chunk: Whole = pydantic.Field(default=DEFAULT_CHUNK, ge=1, le=MAX_CHUNK)
    """Samples drawn for each shard."""
    keep: Literal["everything", "scalars"] = "everything"
    """Store the kept samples whole, or only their scalars. The latter cannot be reweighted or exported."""
    prior: Annotated[ColdPrior | TableSet, pydantic.WrapValidator(_source)]
    """The prior to draw from, or a set of tables to read."""
    solver: Solver = pydantic.Field(default_factory=Solver)
    """How the stars are solved."""
    cuts: Cuts = pydantic.Field(default_factory=Cuts)
    """Which samples are kept."""
    cluster: Cluster = Local()
    """Where the work is done."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        preset, prior = PRESETS.get(str(given.get("preset")), PRESETS["paper"]), given.get("prior", {})
        if isinstance(prior, dict) and prior.get("kind") not in ("tables", "table"):
            has_trends = str(prior.get("kind", "modified_gp")).endswith("gp")
            prior = {
                key: value for key, value in preset.prior.items() if has_trends or key != "trends"
            } | prior
        if given.get("observations") in ([], ()):  # who writes that wants none, and not the preset's
            given = {"drop": "all"} | given
        return given | {"prior": prior}

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        self.all_observations()
        if isinstance(self.prior, TableSet) and (given := {"samples", "seed"} & self.model_fields_set):
            raise InputError(f"{min(given)} does not apply to a set of tables, all of which are read")
        return self

    def all_observations(self) -> tuple[Observation, ...]:
        """Return the preset's observations, as changed by this config."""
        presets = PRESETS[self.preset].observations
        dropped = self.dropped(observation.name for observation in presets)
        chosen = (*(one for one in presets if one.name not in dropped), *self.observations)
        return with_mass_prior(chosen, self.mass_prior) if self.mass_prior else chosen

    def to_toml(self) -> str:
        """Return the config with nothing left to a default, or to the preset."""
        complete = plain(self) | {"drop": "all", "observations": list(map(plain, self.all_observations()))}
        if isinstance(self.prior, TableSet):
            del complete["samples"], complete["seed"]
        return dump_toml(complete)


def plain(settings: Settings) -> dict[str, Any]:
    """Return settings as TOML can hold them."""
    return settings.model_dump(mode="json", exclude_none=True, serialize_as_any=True)


def dump_toml(config: Mapping[str, Any]) -> str:
    """Write a config, with short lists of numbers on one line."""
    text = tomli_w.dumps(config)
    return re.sub(
        r"\[\n(?: +[-+.\de]+,\n)+ *\]", lambda rows: f"[{' '.join(rows[0][1:-1].split())[:-1]}]", text
    )


def read_toml(path: Path | str | None) -> dict[str, Any]:
    """Return the content of a TOML file, if one is named."""
    if path and Path(path).is_dir():
        raise InputError(f"{path} is a folder; a run's own config is {Path(path, 'config.toml')}")
    try:
        return tomllib.loads(read_text(path)) if path else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def configure(
    kind: type[Config],
    given: dict[str, Any],
    path: Path | str | None,
    workers: int | None = None,
    **overrides: Any,
) -> Config:
    """Validate what the file at `path` holds. Keywords that are not None take precedence."""
    given = given | {key: value for key, value in overrides.items() if value is not None}
    config: Any = kind.model_validate(given, context={"folder": Path(path or "config").absolute().parent})
    if workers is None:
        return config
    return config.model_copy(update={"cluster": with_workers(config.cluster, workers)})


def load_config(path: Path | str | None = None, **overrides: Any) -> RunConfig:
    """Read a config file. Paths in it are relative to it. Keywords, `workers` among them, take precedence."""
    return configure(RunConfig, read_toml(path), path, **overrides)
