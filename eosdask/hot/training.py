"""A user's table of P/T^4, on which the prior of Gong et al. can be trained."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import pydantic
from pydantic import PositiveFloat

from eosdask.delimited import read_delimited
from eosdask.errors import InputError
from eosdask.hot.base import MAX_TEMPERATURE
from eosdask.settings import DataFile, Settings

# Names are compared in lower case, without spaces, brackets and the like.
_UNITS = {"": 1, "gev": 1, "ingev": 1, "mev": 1e-3, "inmev": 1e-3}
_IN_GEV = {name + unit: factor for name in ("t", "temp", "temperature") for unit, factor in _UNITS.items()}
_PRESSURE = ("pt4", "povert4", "pressuret4", "scaledpressure")


class TrainingTable(Settings):
    """P/T^4 at some temperatures. The values are held here, so that a prior does not depend on a file.

    In place of the values, give the path of a file, or `file` and `columns` as in `read`.
    """

    temperature: tuple[PositiveFloat, ...] = pydantic.Field(repr=False)
    """In GeV, in any order."""
    scaled_pressure: tuple[PositiveFloat, ...] = pydantic.Field(repr=False)
    """P/T^4 at each temperature."""

    @classmethod
    def read(cls, file: str | Path, columns: Sequence[str] | None = None) -> Self:
        """Read a text table with the columns "T [GeV]" or "T [MeV]", and "P/T^4"; others are ignored.

        `columns` names the columns in order, where the file does not.
        """
        table = read_delimited(file)
        width = table.values.shape[1]
        if columns is not None and len(columns) != width:
            raise InputError(f"{file}: {len(columns)} names in `columns` for {width} columns")
        for header in table.headers if columns is None else [columns]:
            names = [re.sub(r"[^a-z0-9]", "", name.lower().replace("⁴", "4")) for name in header]
            found = [[i for i, name in enumerate(names) if name in known] for known in (_IN_GEV, _PRESSURE)]
            if all(len(indices) == 1 for indices in found):
                break
        else:
            raise InputError(
                f"{file}: expected one column named 'T [GeV]' or 'T [MeV]' and one named 'P/T^4', but found "
                f"{list(columns or table.names) or 'no names'}; add such a header, or give `columns`"
            )
        (first,), (second,) = found
        temperature, pressure = table.column(first) * _IN_GEV[names[first]], table.column(second)
        for row in ((temperature <= 0) | (pressure <= 0)).nonzero()[0][:1]:
            raise InputError(
                f"{table.where(row)}: T and P/T^4 must be positive, as their logarithms are used"
            )
        return cls(temperature=temperature.tolist(), scaled_pressure=pressure.tolist())

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _read_files(cls, given: Any, validate: Any, info: pydantic.ValidationInfo) -> Any:
        if isinstance(given, str | Path):
            given = {"file": given}
        if isinstance(given, dict) and "file" in given:
            source = _Source.model_validate(given, context=info.context)
            given = cls.read(source.file, source.columns).model_dump()
        return validate(given)

    @pydantic.model_validator(mode="after")
    def _check_rows(self) -> Self:
        if len(self.temperature) != len(self.scaled_pressure):
            raise InputError("temperature and scaled_pressure must have the same length")
        if max(self.temperature, default=0) > MAX_TEMPERATURE:
            raise InputError(
                f"the temperatures reach {max(self.temperature):g} GeV; if in MeV, name the column 'T [MeV]'"
            )
        return self


class _Source(Settings):
    file: DataFile
    columns: tuple[str, ...] | None = None
