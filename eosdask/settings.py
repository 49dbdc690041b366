"""The base of everything that is both a Python object and a section of a config file."""

import difflib
import hashlib
import runpy
from pathlib import Path
from typing import Annotated, Any

import pydantic

from eosdask.errors import InputError


def _beside_config(path: Path, info: pydantic.ValidationInfo) -> Path:
    return (Path((info.context or {}).get("folder", ".")) / path.expanduser()).absolute()


# Made absolute, from the `folder` of the validation context or else the working directory.
DataFile = Annotated[Path, pydantic.AfterValidator(_beside_config)]


def file_hash(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def function_in_script(script: Path, name: str) -> Any:
    """Run a user's script, and return a function that it defines."""
    try:
        function = runpy.run_path(str(script)).get(name)
    except Exception as error:
        raise InputError(f"{script} cannot be run: {error!r}") from error
    if not callable(function):
        raise InputError(f"{script} defines no function {name!r}")
    return function


class Settings(pydantic.BaseModel):
    """Immutable, validated settings. A field's docstring is its entry in the config reference."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                nearest = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                known = ", ".join(cls.model_fields)
                hint = f"did you mean {nearest[0]!r}?" if nearest else f"the keys are {known}"
                raise InputError(f"unknown key {key!r}; {hint}")
        return given

    def __eq__(self, other: object) -> bool:
        # Pydantic would compare cached properties too, and some of those hold arrays.
        return type(other) is type(self) and self._state() == other._state()

    def __hash__(self) -> int:
        return hash(tuple(self._state()[1:]))

    def _state(self) -> list[Any]:
        return [self.__pydantic_private__, *(getattr(self, name) for name in type(self).model_fields)]
