"""Datasets to and from netCDF-4, laid out as xarray would, at half its cost per variable.

Files are built in memory and written whole. So HDF5 never locks a file nor meets a full disk.
"""

import contextlib
import io
import os
import secrets
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from eosdask.errors import InputError

FORMAT_VERSION = 1
TEMPORARY_SUFFIX = ".part"
LOCK = threading.RLock()  # the netCDF library is not thread-safe
_ROOM_FOR_METADATA = 2**18


def check_format(version: Any, source: Path) -> None:
    """Refuse a file that this release cannot be sure to read rightly."""
    if not isinstance(version, int | np.integer):
        raise InputError(f"{source} was not written by eosdask: it has no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, and this eosdask reads up to {FORMAT_VERSION}; "
            "upgrade eosdask"
        )


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, which becomes `path` in one step if all goes well."""
    temporary = path.with_name(f".{path.stem}.{secrets.token_hex(4)}{TEMPORARY_SUFFIX}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | memoryview | str) -> None:
    """Write a file completely or not at all, even if the machine crashes."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def encode(
    dataset: xr.Dataset, groups: Mapping[str, xr.Dataset] | None = None, compress: Collection[str] = ()
) -> memoryview:
    """Return the bytes of a netCDF file. `compress` names groups, with "/" for the root."""
    parts = {"/": dataset.assign_attrs(format_version=FORMAT_VERSION), **(groups or {})}
    size = _ROOM_FOR_METADATA + sum(part.nbytes for name, part in parts.items() if name not in compress)
    with LOCK:
        file = netCDF4.Dataset("memory", "w", memory=size)
        try:
            for name, part in parts.items():
                group = file if name == "/" else file.createGroup(name)
                define(group, part, compress=name in compress)
                fill(group, part.variables)
        finally:
            content = file.close()
    return content


def decode(content: bytes) -> dict[str, xr.Dataset]:
    """Return each group of a netCDF file, with "/" for the root."""
    with LOCK, netCDF4.Dataset("memory", memory=content) as file:
        return {name: read(group) for name, group in {"/": file, **file.groups}.items()}


def define(group: Any, dataset: xr.Dataset, *, compress: bool, rows: int | None = None) -> None:
    """Create a dataset's dims, variables and attributes, with `rows` samples if that is given."""
    group.set_fill_off()
    sizes = dict(dataset.sizes) | ({} if rows is None else {"sample": rows})
    for dim, size in sizes.items():
        group.createDimension(dim, size)
    for name, variable in dataset.variables.items():
        kind, shape = variable.dtype.kind, [sizes[dim] for dim in variable.dims]
        options: dict[str, Any] = {}
        if compress and kind not in "UO" and np.prod(shape) > 256:
            options = {"compression": "zlib", "complevel": 1, "shuffle": True}
            if variable.dims[0] == "sample":
                options["chunksizes"] = [min(shape[0], 1024), *shape[1:]]
        dtype = str if kind in "UO" else "i1" if kind == "b" else variable.dtype
        stored = group.createVariable(name, dtype, variable.dims, **options)
        stored.set_auto_maskandscale(False)
        stored.setncatts(variable.attrs)
        if kind == "b":
            stored.setncattr("dtype", "bool")
        elif kind == "U":  # Dask gives all chunks the width of the first, so each must get its own back
            stored.setncattr("width", variable.dtype.itemsize // 4)
    unindexed = " ".join(str(name) for name in dataset.coords if name not in dataset.dims)
    group.setncatts(dataset.attrs | ({"coordinates": unindexed} if unindexed else {}))


def fill(group: Any, variables: Mapping[Any, xr.Variable], rows: slice = slice(None)) -> None:
    """Write the values of variables that `define` has created."""
    for name, variable in variables.items():
        if variable.size:
            values = variable.values
            group[name][rows if variable.ndim else ...] = (
                values.view("i1") if values.dtype == bool else values
            )


def read(group: Any, rows: slice = slice(None)) -> xr.Dataset:
    """Read a group into memory, with these rows of `sample`."""
    variables = {}
    for name, stored in group.variables.items():
        stored.set_auto_maskandscale(False)
        attrs = dict(stored.__dict__)
        values = np.asarray(stored[rows if stored.dimensions[:1] == ("sample",) else ...])
        values = _restore_type(values, stored.dtype is str, attrs)
        variables[name] = xr.Variable(stored.dimensions, values, _without_type(attrs), fastpath=True)
    attrs = dict(group.__dict__)
    coords = {name: variables.pop(name) for name in attrs.pop("coordinates", "").split()}
    return xr.Dataset(variables, coords, attrs)


def read_values(source: bytes | Path, names: Iterable[str], rows: slice | None = None) -> list[np.ndarray]:
    """Read some variables' values. Unlike the netCDF library, h5py does not look at all the others first."""
    import h5py

    options: dict[str, Any] = {} if isinstance(source, bytes) else {"locking": False}
    found = []
    with LOCK, h5py.File(io.BytesIO(source) if isinstance(source, bytes) else source, **options) as file:
        for stored in map(file.__getitem__, names):
            text = stored.dtype.kind == "O"
            values = np.asarray((stored.asstr() if text else stored)[rows or ()])
            found.append(_restore_type(values, text, stored.attrs))
    return found


def _restore_type(values: np.ndarray, text: bool, attrs: Mapping[str, Any]) -> np.ndarray:
    if text:
        values = values.astype(str)
        return values.astype(np.promote_types(values.dtype, f"U{np.max(attrs.get('width', 1))}"))
    return values.view(bool) if "dtype" in attrs else values


def _without_type(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attrs.items() if key not in ("dtype", "width")}
