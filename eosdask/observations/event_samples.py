"""Read gravitational-wave posteriors: GWTC, PESummary and bilby files, and delimited text."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eosdask.delimited import read_delimited, read_text
from eosdask.errors import InputError
from eosdask.observations.binary import chirp_mass, component_masses, tidal_coordinates
from eosdask.observations.columns import WEIGHTS, Columns, index_by_meaning, recognise, table_columns
from eosdask.observations.samples import Samples, check_masses, distinct_samples, read_weights
from eosdask.units import SPEED_OF_LIGHT

_MAX_ROWS = 20_000_000
_MAX_DEPTH = 4
_HUBBLE_CONSTANT, _MATTER_FRACTION = 67.74, 0.3075  # Planck 2015, as in the catalogues; km/s/Mpc
_SOURCE, _DETECTOR = "(source|src)(frame)?(msun)?", "((det|detector)(frame)?)?(msun)?"
_PATTERNS = {
    "mass_1_source": f"m(ass)?1{_SOURCE}",
    "mass_2_source": f"m(ass)?2{_SOURCE}",
    "chirp_mass_source": f"(chirpmass|mc|mchirp){_SOURCE}",
    "mass_1": f"m(ass)?1{_DETECTOR}",
    "mass_2": f"m(ass)?2{_DETECTOR}",
    "chirp_mass": f"(chirpmass|mc|mchirp){_DETECTOR}",
    "mass_ratio": "q|massratio",
    "lambda_1": "(lambda|λ)1",
    "lambda_2": "(lambda|λ)2",
    "redshift": "redshift|z",
    "luminosity_distance": "(luminositydistance|distance|dist|dl)(mpc)?",
    **WEIGHTS,
}
_Table = Mapping[str, Callable[[], Any]]


def read_event(
    path: Path, columns: Sequence[str] | None = None, label: str | None = None, redshift: float | None = None
) -> tuple[Samples, float]:
    """Return samples in the coordinates of `tidal_coordinates`, and the median source-frame chirp mass."""
    with _open(path, columns, label) as found:
        weights = read_weights(found)
        masses = _source_masses(found, redshift)
        lambdas = np.array([found.read("lambda_1"), found.read("lambda_2")])
    for mass, deformability in zip(masses, lambdas, strict=True):
        check_masses(found, mass, weights)
        found.refuse(deformability < 0, deformability, "a tidal deformability of {} is negative")
        if not deformability.any():
            raise InputError(
                f"{path}: one tidal deformability is always 0; both bodies must be neutron stars"
            )
    found.refuse(lambdas.sum(axis=0) == 0, lambdas[0], "both tidal deformabilities are {}")

    swapped = masses[0] < masses[1]
    masses, lambdas = (np.where(swapped, pair[::-1], pair) for pair in (masses, lambdas))
    coordinates, _ = tidal_coordinates(masses[1] / masses[0], *lambdas)
    samples = distinct_samples(str(path), np.array(coordinates), weights)
    weights = np.broadcast_to(weights, len(swapped))
    return samples, float(np.quantile(chirp_mass(*masses), 0.5, weights=weights, method="inverted_cdf"))


def _source_masses(found: Columns, redshift: float | None) -> np.ndarray:
    source, detector = _masses(found, "_source"), _masses(found, "")
    if redshift is None and source is not None:
        return source
    if detector is None:
        if source is not None:
            raise InputError(f"{found.source}: the masses are already in the source frame; remove `redshift`")
        raise InputError(f"{found.source}: no columns hold mass_1 and mass_2, or chirp_mass and mass_ratio")
    if redshift is not None:
        return detector / (1 + redshift)
    if found.has("redshift"):
        return detector / (1 + found.read("redshift"))
    if found.has("luminosity_distance"):
        distance = found.read("luminosity_distance")
        found.refuse((distance < 1) | (distance > 2e5), distance, "a luminosity distance of {} is not in Mpc")
        return detector / (1 + redshift_at(distance))
    raise InputError(
        f"{found.source}: the masses are not marked as source-frame, and no column holds a redshift or "
        "distance; give `redshift`, which is 0 if they are in the source frame"
    )


def _masses(found: Columns, frame: str) -> np.ndarray | None:
    if found.has(f"mass_1{frame}", f"mass_2{frame}"):
        return np.array([found.read(f"mass_1{frame}"), found.read(f"mass_2{frame}")])
    if found.has(f"chirp_mass{frame}", "mass_ratio"):
        ratio = found.read("mass_ratio")
        found.refuse((ratio <= 0) | (ratio > 1), ratio, "a mass ratio of {} is not m_2 / m_1 <= 1")
        return np.array(component_masses(found.read(f"chirp_mass{frame}"), ratio))
    return None


def redshift_at(luminosity_distance: np.ndarray) -> np.ndarray:
    """Return the redshift at distances in Mpc, in a flat universe of matter and a cosmological constant."""
    scale = np.geomspace(1, 21, 4001)  # 1 + z
    middle = (scale[1:] + scale[:-1]) / 2
    expansion = _HUBBLE_CONSTANT * np.sqrt(_MATTER_FRACTION * middle**3 + 1 - _MATTER_FRACTION)
    comoving = np.append(0, np.cumsum(SPEED_OF_LIGHT / 1000 * np.diff(scale) / expansion))
    return np.interp(luminosity_distance, scale * comoving, scale - 1)


@contextlib.contextmanager
def _open(path: Path, columns: Sequence[str] | None, label: str | None) -> Iterator[Columns]:
    import h5py

    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as root:
                yield _choose(str(path), root, label)
        elif ".json" in (suffix.lower() for suffix in path.suffixes):
            yield _choose(str(path), json.loads(read_text(path)), label)
        else:
            example = ["mass_1_source", "mass_2_source", "lambda_1", "lambda_2"]
            yield table_columns(read_delimited(path), _PATTERNS, columns, example)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, IndexError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as posterior samples: {error}") from error


def _choose(source: str, root: Any, label: str | None) -> Columns:
    """Pick the one posterior with tides out of a tree of HDF5 groups or JSON objects."""
    tables = {
        place: table
        for place, table in _tables(root, ())
        if {"lambda_1", "lambda_2"} <= set(recognise(list(table), _PATTERNS))
    }
    tables = {place: table for place, table in tables.items() if "posterior" in "".join(place)} or tables
    if not tables:
        raise InputError(f"{source}: no posterior in it has both lambda_1 and lambda_2")
    chosen = [place for place in tables if label is None or label in (*place, "/".join(place))]
    if len(chosen) != 1:
        labels = [next((part for part in place if part != "posterior_samples"), "") for place in tables]
        raise InputError(f"{source}: set `label` to one of its analyses: {', '.join(map(repr, labels))}")
    table = tables[chosen[0]]
    names = list(table)
    positions = index_by_meaning(source, names, recognise(names, _PATTERNS))
    for name in () if WEIGHTS.keys() & positions.keys() else names:
        if name.lower().endswith(("weight", "weights")):
            raise InputError(f"{source}: is {name!r} a weight? Call it weight or log_weight, or remove it")
    readers = {
        meaning: functools.partial(_finite, source, names[index], table[names[index]])
        for meaning, index in positions.items()
    }
    return Columns(source, readers, lambda row: f"{source}, sample {row}")


def _tables(node: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Table]]:
    """Yield whatever could be a table of samples, as a function to read each column."""
    if names := getattr(getattr(node, "dtype", None), "names", None):
        yield place, {name: functools.partial(_read, node, name) for name in names}
    elif isinstance(node, Mapping) and {"parameter_names", "samples"} <= set(node):
        names = [name.decode() if isinstance(name, bytes) else name for name in node["parameter_names"]]
        rows = functools.cache(lambda: np.asarray(_read(node["samples"], slice(None))))
        yield place, {name: lambda index=index: rows()[:, index] for index, name in enumerate(names)}
    elif isinstance(node, Mapping) and len(place) < _MAX_DEPTH:
        children = {key: child for key, child in node.items() if "prior" not in key.split("_")[-1].lower()}
        arrays = {key: a for key, a in children.items() if isinstance(a, list) or getattr(a, "ndim", 0) == 1}
        yield place, {key: functools.partial(_read, array, slice(None)) for key, array in arrays.items()}
        for key, child in children.items():
            yield from _tables(child, (*place, key))


def _read(array: Any, selection: str | slice) -> Any:
    if len(array) > _MAX_ROWS or getattr(array, "size", 0) > 10 * _MAX_ROWS:
        raise ValueError(f"it has more than {_MAX_ROWS:,} samples")
    return array[selection]


def _finite(source: str, name: str, read: Callable[[], Any]) -> np.ndarray:
    values = np.asarray(read(), float).ravel()
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise InputError(f"{source}, sample {row}: {name} is {values[row]}, not a finite number")
    return values
