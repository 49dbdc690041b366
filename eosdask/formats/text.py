"""Read equations of state that are one text table: by their header, or by the layout of a known format."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eosdask.delimited import Delimited, parse_delimited, read_text
from eosdask.errors import InputError
from eosdask.formats.columns import (
    BARYON_DENSITY,
    ENERGY_DENSITY,
    PRESSURE,
    QUANTITIES,
    UNIT_SYSTEMS,
    convert,
    locate,
    parse_heading,
    wrong_units,
)
from eosdask.matter.tables import Table

Columns = dict[str, tuple[int, str]]


class Layout(NamedTuple):
    """A format without a header: its numbers of columns, and the headings that its first ones would have."""

    format: str
    widths: tuple[int, ...]
    headings: str
    telling: bool = True
    """Whether numbers that make sense in this layout can be nothing else."""


LAYOUTS = (
    Layout("lal", (2,), "P[m^-2] e[m^-2]"),
    Layout("lal", (9,), "- n[fm^-3] e[g/cm^3] P[dyn/cm^2]"),
    Layout("rns", (4, 5), "e[g/cm^3] P[dyn/cm^2] - n[cm^-3]"),
    Layout("lorene", (4, 5, 6), "- n[fm^-3] e[g/cm^3] P[dyn/cm^2]"),
    Layout("muses", (10, 11), "- - - - n[fm^-3] - - e[MeV/fm^3] P[MeV/fm^3]"),
    Layout("muses", (2,), "e[MeV/fm^3] P[MeV/fm^3]", telling=False),
    Layout("nmma", (3, 4), "n[fm^-3] e[MeV/fm^3] P[MeV/fm^3]", telling=False),
)
HOTTEST = 1.0  # MeV; the highest temperature that counts as cold
_LEAST_CERTAIN_TOP = 200.0  # no table in fm^-4, GeV/fm^3 or geometrised units reaches this number
_STATED_ROWS = re.compile(r"[#\s]*(\d+)\s*(?:<--|number of (?:lines|points|rows))", re.IGNORECASE)
_HOW_TO_SAY = (
    "pass the format (lal, rns, lorene, muses, nmma), or the columns and units, "
    "as in --columns energy_density,pressure --units nuclear"
)


@contextlib.contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put the name of a file before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def read_text_table(
    path: Path, format: str | None = None, columns: Sequence[str] = (), units: str | None = None
) -> Table:
    """Read a table in one of `LAYOUTS`, or with the headings that its header or `columns` gives."""
    text = read_text(path)
    rows = parse_delimited(text, str(path))
    with blaming(path):
        if layouts := [layout for layout in LAYOUTS if layout.format == format]:
            found = _by_layout(rows, layouts)
        else:
            found = _by_headings(rows, columns, units) if columns else _recognise(rows, units)
    values = {quantity: (rows.column(index), unit) for quantity, (index, unit) in found.items()}
    with blaming(path):
        table = convert(values)
    _refuse_cut_short(rows, text)
    for row in np.flatnonzero(table.energy_density < 0)[:1]:
        raise InputError(f"{rows.where(row)}: the energy density is negative")
    if reason := wrong_units(table):
        read_as = ", ".join(f"{name} in {unit} (column {index + 1})" for name, (index, unit) in found.items())
        raise InputError(
            f"{path}, lines {rows.lines[0]} to {rows.lines[-1]}: wrong units or columns: "
            f"read as {read_as}, {reason}"
        )
    return table


def _recognise(rows: Delimited, units: str | None) -> Columns:
    header = next((names for names in rows.headers if sum(any(parse_heading(n)) for n in names) > 1), ())
    for layout in LAYOUTS:
        if layout.telling and rows.values.shape[1] in layout.widths and not units:
            found = _by_headings(rows, layout.headings.split(), None)
            if _allows(header, found, rows) and _makes_sense(rows, found):
                return _by_layout(rows, [layout])
    if header:
        return _by_headings(rows, header, units)
    names = f" ({', '.join(rows.names)[:200]})" if rows.names else ""
    raise InputError(
        f"cannot tell the pressure and energy density among its {rows.values.shape[1]} columns{names}; "
        f"{_HOW_TO_SAY}"
    )


def _allows(header: Sequence[str], layout: Columns, rows: Delimited) -> bool:
    """Whether a header, if any, says nothing against a layout."""
    if not header:
        return True
    # LALSimulation's header omits the index, and has as many words as there are columns all the same.
    shift = int(parse_heading(header[0])[0] == BARYON_DENSITY and np.all(rows.values[:, 0] % 1 == 0))
    stated = [(parse_heading(header[index - shift]), name, unit) for name, (index, unit) in layout.items()]
    return all(found in (name, "density") and given in (unit, None) for (found, given), name, unit in stated)


def _by_layout(rows: Delimited, layouts: list[Layout]) -> Columns:
    width = rows.values.shape[1]
    for layout in layouts:
        if width in layout.widths:
            if layout.format == "muses" and width > 2 and np.any(rows.values[:, 0] > HOTTEST):
                raise InputError("it has rows at finite temperature; keep only those at T = 0")
            return _by_headings(rows, layout.headings.split(), None)
    widths = " or ".join(str(width) for layout in layouts for width in layout.widths)
    raise InputError(
        f"line {rows.lines[0]} has {width} columns, but {layouts[0].format} tables have {widths}"
    )


def _by_headings(rows: Delimited, headings: Sequence[str], units: str | None) -> Columns:
    if len(headings) > rows.values.shape[1]:
        raise InputError(f"{len(headings)} columns are named, but it has {rows.values.shape[1]}")
    found = locate(headings)
    if "density" in found:
        raise InputError(
            f"{headings[found['density'][0]]!r} may be the density of energy or of rest mass; "
            "name the columns, as in --columns 'energy_density[g/cm^3],pressure[dyn/cm^2]'"
        )
    for quantity in (PRESSURE, ENERGY_DENSITY):
        if quantity not in found:
            raise InputError(f"no {quantity} among the columns {', '.join(headings)[:200]}; {_HOW_TO_SAY}")
    # The names of our own variables imply our units, where the numbers leave no doubt of it.
    ours = all(re.sub(r"\W+", "_", headings[index].lower()) in QUANTITIES for index, _ in found.values())
    beyond_doubt = BARYON_DENSITY in found or np.any(
        rows.values[:, found[ENERGY_DENSITY][0]] > _LEAST_CERTAIN_TOP
    )
    defaults = UNIT_SYSTEMS.get(units or ("nuclear" if ours and beyond_doubt else ""), {})
    for quantity, (index, unit) in found.items():
        if not (unit or defaults):
            raise InputError(
                f"the unit of {headings[index]!r} is not stated; write it as in "
                f"'{quantity} [{UNIT_SYSTEMS['nuclear'][quantity]}]', or pass --units nuclear or --units cgs"
            )
    return {quantity: (index, unit or defaults[quantity]) for quantity, (index, unit) in found.items()}


def _makes_sense(rows: Delimited, found: Columns) -> bool:
    # The last row is left out, and so are damaged ones, for which there are better messages.
    values = rows.values[:-1]
    values = values[np.isfinite(values[:, [index for index, _ in found.values()]]).all(axis=1)]
    columns = {quantity: (values[:, index], unit) for quantity, (index, unit) in found.items()}
    return len(values) > 0 and wrong_units(convert(columns)) is None


def _refuse_cut_short(rows: Delimited, text: str) -> None:
    count, width = rows.values.shape
    for number, line in enumerate(rows.preamble, 1):
        stated = _STATED_ROWS.match(line) or (width > 3 and re.fullmatch(r'[\s"]*(\d+)[\s",;]*', line))
        if stated and count < int(stated[1][:18]):
            raise InputError(
                f"{rows.where(-1)}: the file is cut short: line {number} announces {stated[1]} rows, "
                f"and it has {count}"
            )
    # A file that stops within its last number still parses, but that number breaks the column's trend.
    if count > 2 and text.endswith(last := rows.cell(-1, -1)) and len(last) < len(rows.cell(-2, -1)):
        before, previous, value = rows.values[-3:, -1]
        turns = (value - previous) * (previous - before) < 0 and np.all(np.diff(rows.values[:-1, -1]) >= 0)
        if turns or abs(value) > 1e3 * abs(previous) > 0:
            raise InputError(f"{rows.where(-1)}: the file seems cut short within the number {last!r}")
