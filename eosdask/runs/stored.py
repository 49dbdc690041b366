"""Open what a run stored: its folder, or the single file that `pack` made of it."""

import contextlib
import functools
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import netCDF4
import numpy as np
import xarray as xr

from eosdask.blocks import from_blocks
from eosdask.errors import InputError
from eosdask.runs import netcdf
from eosdask.runs.shards import (
    DamagedShard,
    Shard,
    Shelf,
    census_of,
    digest,
    list_shards,
    parse_name,
    without_census,
)
from eosdask.runs.store import CONFIG, HEADER, MANIFEST, SHARDS, read_manifest

_PACKED_ROWS_PER_BLOCK = 4096
_PACK_ATTRS = ("format_version", "eosdask_version", "identity", "config", "fingerprint")


@dataclass(frozen=True)
class StoredRun:
    """A complete run, to be read a block at a time. It is small enough to travel with every task."""

    path: Path
    version: str
    """Tells this run from any that is written to the same place later."""
    count: int
    """The number of blocks."""
    salt: str = ""
    """That of the shards' checksums."""

    @property
    def packed(self) -> bool:
        return not self.path.is_dir()

    def read(self, index: int) -> xr.Dataset:
        """Return a block. That of a folder carries its own census, that of a packed file none."""
        layout = _layout(self)
        paths = {name: name for name in map(str, layout.data_vars)}
        paths |= {name: f"census/{name}" for name in map(str, census_of(layout).variables)}
        variables = dict(layout.variables)
        for name, values in zip(paths, self.peek(index).values(paths.values()), strict=True):
            variables[name] = xr.Variable(variables[name].dims, values, variables[name].attrs, fastpath=True)
        coords = xr.Coordinates({name: variables.pop(name) for name in layout.coords}, dict(layout.xindexes))
        return xr.Dataset(variables, coords, layout.attrs)

    def peek(self, index: int) -> "_Unread":
        """Return a block whose variables are decoded only as they are asked for."""
        if self.packed:
            first = index * _PACKED_ROWS_PER_BLOCK
            with self._open():
                return _Unread(self.path, slice(first, first + _PACKED_ROWS_PER_BLOCK))
        shard = _listed_shards(self)[index]
        return _Unread(Shelf(self.path / SHARDS, self.salt).content(shard.name))

    def rows(self) -> list[int]:
        """Return the number of rows in each block."""
        if not self.packed:
            return [shard.rows for shard in _listed_shards(self)]
        with self._open() as file:
            total = file.dimensions["sample"].size
        return [min(_PACKED_ROWS_PER_BLOCK, total - i * _PACKED_ROWS_PER_BLOCK) for i in range(self.count)]

    def edges(self) -> list[int]:
        """Return the number of each block's first sample, and the total. A packed file counts its rows."""
        if self.packed:
            return [0, *itertools.accumulate(self.rows())]
        return [0, *(shard.stop for shard in _listed_shards(self))]

    def header(self) -> xr.Dataset:
        """Return a block of no rows with the census of the whole run."""
        if self.packed:
            with self._open() as file:
                header = netcdf.read(file, slice(0, 0))
            header.attrs = {key: value for key, value in header.attrs.items() if key not in _PACK_ATTRS}
            return header
        return Shelf(self.path, self.version).read(HEADER)[0]

    def identity(self) -> dict[str, Any]:
        """Return everything that decided the run's numbers."""
        if not self.packed:
            return read_manifest(self.path)["identity"]
        with self._open() as file:
            return json.loads(file.identity)

    def config_text(self) -> str:
        """Return the run's `config.toml`."""
        if self.packed:
            with self._open() as file:
                return file.config
        text = (self.path / CONFIG).read_text(encoding="utf-8")
        if self.identity().get("command", "run") != "run":
            return text
        # An extension that was interrupted has left its own size there.
        return re.sub(r"(?m)^samples = \d+$", f"samples = {self.edges()[-1]}", text, count=1)

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with _open_packed(self.path) as file:
            if file.fingerprint != self.version:
                raise InputError(f"{self.path} has been replaced since it was opened")
            yield file


@dataclass(frozen=True)
class _Unread:
    """As much of a dataset as a lazy ensemble asks of its blocks: `variables[name]`."""

    source: bytes | Path
    rows: slice | None = None

    @property
    def variables(self) -> "_Unread":
        return self

    def __getitem__(self, name: str) -> xr.Variable:
        (values,) = self.values([name])
        return xr.Variable([f"axis_{axis}" for axis in range(values.ndim)], values, fastpath=True)

    def values(self, names: Iterable[str]) -> list[np.ndarray]:
        try:
            return netcdf.read_values(self.source, names, self.rows)
        except OSError as error:  # of a packed file; a shard's bytes have been checked
            raise InputError(f"{self.source!s} is damaged ({error})") from None

    def __sizeof__(self) -> int:  # for Dask, which would otherwise move it about freely
        return sys.getsizeof(self.source)


def open_run(path: Path | str | os.PathLike[str]) -> StoredRun:
    """Check that a folder or packed file holds a complete run, without reading its samples."""
    path = Path(path).expanduser().absolute()
    if path.is_file():
        with _open_packed(path) as file:
            rows = file.dimensions["sample"].size
            return StoredRun(path, file.fingerprint, -(-rows // _PACKED_ROWS_PER_BLOCK))
    manifest = read_manifest(path)
    names = manifest.get("shards")
    if names is None:
        raise InputError(f"{path} is not complete; repeat the command that started it to resume")
    run = StoredRun(path, digest(manifest["identity"], names), len(names), digest(manifest["identity"]))
    if missing := set(_listed_shards(run)) - set(list_shards(path / SHARDS)):
        raise DamagedShard.at(path / SHARDS / min(missing).name)
    return run


def open_ensemble(path: Path | str | os.PathLike[str]) -> xr.Dataset:
    """Return the kept samples of a run folder or a packed file, lazily.

    Coordinates named `census_*` describe all that was drawn, kept or not. Each shard is checked against its
    checksum when it is read.
    """
    run = open_run(path)
    rows, header = run.rows(), run.header()
    ensemble = from_blocks(cast(Any, run.peek), rows, header) if any(rows) else header
    if "hot" in run.identity():  # such a run stores only coefficients
        from eosdask.hot.priors import with_curves

        return with_curves(ensemble)
    return ensemble


@functools.lru_cache(maxsize=4)
def _layout(run: StoredRun) -> xr.Dataset:
    return without_census(run.header()) if run.packed else run.header()


@functools.lru_cache(maxsize=4)
def _listed_shards(run: StoredRun) -> list[Shard]:
    manifest = read_manifest(run.path)
    names = manifest.get("shards", [])[: run.count]  # an extension only appends
    shards = [shard for shard in map(parse_name, names) if shard]
    if len(shards) != run.count or digest(manifest["identity"], names) != run.version:
        raise InputError(f"{run.path / MANIFEST} is damaged, or has changed since the run was opened")
    return shards


@contextlib.contextmanager
def _open_packed(path: Path) -> Iterator[Any]:
    try:
        with netcdf.LOCK, netCDF4.Dataset(path) as file:
            netcdf.check_format(file.__dict__.get("format_version"), path)
            if not set(_PACK_ATTRS).issubset(file.ncattrs()) or "sample" not in file.dimensions:
                raise InputError(
                    f"{path} is not a packed run; name the run's folder, or a file from `eosdask pack`"
                )
            yield file
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a netCDF file ({error})") from None
