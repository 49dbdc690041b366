"""Any Python function as a likelihood."""

import functools
import hashlib
import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import cloudpickle
import numpy as np
import pydantic
import xarray as xr

from eosdask.errors import InputError
from eosdask.observations.base import Observation, Text
from eosdask.settings import DataFile, file_hash, function_in_script


class Custom(Observation):
    """A function from an in-memory block of kept samples to one log-likelihood for each."""

    kind: Literal["custom"] = "custom"
    function: Text | Callable[[xr.Dataset], Any]
    """The function, its name in `file`, or "package.module:name"."""
    file: DataFile | None = None
    """A Python script that defines the function. It is run, so it must be one that you trust."""
    variables: tuple[Text, ...] = ()
    """Variables that the function needs, such as "star_moment_of_inertia"."""

    @pydantic.field_serializer("function", when_used="json")
    def _function_name(self, function: Any) -> str:
        if isinstance(function, str):
            return function
        named = function if hasattr(function, "__qualname__") else type(function)
        return f"{named.__module__}:{named.__qualname__}"

    def log_likelihood(self, block: xr.Dataset) -> np.ndarray:
        return self._loaded[0](block)

    def load(self) -> Self:
        _ = self._loaded
        return self

    @property
    def needs(self) -> tuple[str, ...]:
        return self.variables

    @property
    def data_hash(self) -> str:
        return self._loaded[1]

    @functools.cached_property
    def _loaded(self) -> tuple[Callable[[xr.Dataset], Any], str]:
        """The function, and a hash that changes when it is edited."""
        if not isinstance(self.function, str):
            pickled = cloudpickle.dumps((self.function, getattr(self.function, "__code__", None)))
            return self.function, hashlib.sha256(pickled).hexdigest()
        if self.file:
            return function_in_script(self.file, self.function), file_hash(self.file)
        try:
            function = pkgutil.resolve_name(self.function)
            return function, file_hash(Path(inspect.getfile(function)))
        except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
            raise InputError(
                f"{self.name!r}: cannot load the function {self.function!r} ({error!r}); "
                'give a script as `file` and a name in it as `function`, or "package.module:name"'
            ) from error
