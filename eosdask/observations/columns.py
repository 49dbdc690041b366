"""Find out what the columns of a user's table hold."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from eosdask.delimited import Delimited
from eosdask.errors import InputError

SKIP = "skip"
# Each pattern is matched against a name in lower case, without punctuation or a unit in brackets.
WEIGHTS = {
    "weight": r"(posterior|sample|importance|normali[sz]ed)?(w|wg?ts?|weights?)|multiplicity|counts?",
    "log_weight": r"(log|ln)(w|wt|weights?)",
}
_MAY_BE_WEIGHT = re.compile(r".*weight.*|log\d+wt?|p|n|freq.*|prob.*|pdf|density|posterior.*")
_LOGARITHM = re.compile(r"^(ln|log[_\d]*)\s*[\[(](.*?)[\])]")  # the brackets of "log(weight)" hold no unit
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")


class Columns(NamedTuple):
    """Columns by meaning. Each is read, and checked to be finite, when it is called."""

    source: str
    readers: Mapping[str, Callable[[], np.ndarray]]
    where: Callable[[int], str]

    def has(self, *meanings: str) -> bool:
        return all(meaning in self.readers for meaning in meanings)

    def read(self, meaning: str) -> np.ndarray:
        if meaning not in self.readers:
            raise InputError(f"{self.source}: no column holds the {meaning}; name each in `columns`")
        return self.readers[meaning]()

    def refuse(self, bad: np.ndarray, values: np.ndarray, problem: str) -> None:
        """Name the first bad row, with its value in place of {} in `problem`."""
        for row in np.flatnonzero(bad)[:1]:
            raise InputError(f"{self.where(row)}: {problem.format(f'{values[row]:g}')}")


def recognise(names: Sequence[str], patterns: Mapping[str, str]) -> list[str]:
    """Return the meaning of each name, or SKIP."""
    return [
        next((meaning for meaning, pattern in patterns.items() if re.fullmatch(pattern, _plain(name))), SKIP)
        for name in names
    ]


def index_by_meaning(source: str, names: Sequence[str], meanings: Sequence[str]) -> dict[str, int]:
    """Return the position of each meaning, refusing one that two columns have."""
    positions: dict[str, int] = {}
    for position, meaning in enumerate(meanings):
        if meaning != SKIP and positions.setdefault(meaning, position) != position:
            raise InputError(
                f"{source}: both {names[positions[meaning]]!r} and {names[position]!r} could be the "
                f'{meaning}; say what each column holds in `columns`, with "{SKIP}" for the others'
            )
    return positions


def table_columns(
    table: Delimited,
    patterns: Mapping[str, str],
    given: Sequence[str] | None,
    example: Sequence[str],
    usual: Sequence[str] | None = None,
) -> Columns:
    """Label a table's columns as `given`, else by its header, else as is `usual` for its release."""
    width = table.values.shape[1]
    header = next((names for names in table.headers if len({*recognise(names, patterns)} - {SKIP}) > 1), None)
    if given is None and header is not None:
        names, meanings = header, recognise(header, patterns)
        _refuse_doubtful_weights(table.source, names, meanings, patterns)
    elif (stated := given or usual) is not None:
        names, meanings = tuple(stated), recognise(stated, patterns)
        _check_stated(table.source, names, meanings, patterns, width)
    else:
        listed = ", ".join(f'"{name}"' for name in example)
        first_row = ", ".join(f"{value:g}" for value in table.values[0, :6])
        raise InputError(
            f"{table.source}: no header says what its {width} columns hold (the first row is {first_row}); "
            f"name them in their order, as in columns = [{listed}]"
        )
    positions = index_by_meaning(table.source, names, meanings)
    readers = {meaning: lambda index=index: table.column(index) for meaning, index in positions.items()}
    return Columns(table.source, readers, table.where)


def _plain(name: str) -> str:
    name = _LOGARITHM.sub(r"\1\2", name[:100].casefold())
    return re.sub(r"[\W_]", "", _BRACKETED.sub("", name))


def _refuse_doubtful_weights(
    source: str, names: Sequence[str], meanings: Sequence[str], patterns: Mapping[str, str]
) -> None:
    if "weight" in patterns and not WEIGHTS.keys() & set(meanings):
        for position, (name, meaning) in enumerate(zip(names, meanings, strict=True)):
            unnamed = position > 0 and not name  # an unnamed first column counts the rows
            if meaning == SKIP and (unnamed or _MAY_BE_WEIGHT.fullmatch(_plain(name))):
                raise InputError(
                    f"{source}: is the column {name!r} a weight? Say what each column holds in `columns`, "
                    f'with "weight", "log_weight" or "{SKIP}" for this one'
                )


def _check_stated(
    source: str, names: Sequence[str], meanings: Sequence[str], patterns: Mapping[str, str], width: int
) -> None:
    for name, meaning in zip(names, meanings, strict=True):
        if meaning == SKIP and _plain(name) not in (SKIP, "ignore", ""):
            raise InputError(f"{source}: `columns` may hold {', '.join(patterns)} and {SKIP}, not {name!r}")
    if len(names) != width:
        raise InputError(
            f"{source} has {width} columns, but `columns` names {len(names)} ({', '.join(names)}); name "
            f'every one, so that no weight is lost, with "{SKIP}" for those that are not needed'
        )
