"""Single equations of state and their stars, as curves."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from eosdask.errors import InputError
from eosdask.plots import style
from eosdask.plots.bands import pressure_axes
from eosdask.stars.sequences import along, branches
from eosdask.variables import require

MAX_CURVES = 20_000
_LINE_STYLES = ("-", "--", "-.", ":")
_NAMED = len(style.COLOURS) * len(_LINE_STYLES)  # more curves than this cannot be told apart
_POINTS = 120


def plot_mass_radius_curves(
    solved: xr.Dataset, *, ax: Axes | None = None, labels: Sequence[str] | None = None
) -> Axes:
    """Draw every stable branch of each sample's mass against radius."""
    ax = _draw(ax, [[branch[:, ::-1] for branch in one] for one in _branches(solved, "radius")], labels)
    ax.set(xlabel=style.RADIUS_LABEL, ylabel=style.MASS_LABEL)
    if ax.get_xlim()[1] > 20 and (solved["max_mass_radius"] < 18).any():  # the lightest stars are huge
        ax.set_xlim(min(float(solved["star_radius"].min()) - 1, 8), 20)
    return ax


def plot_mass_tidal_curves(
    solved: xr.Dataset, *, ax: Axes | None = None, labels: Sequence[str] | None = None
) -> Axes:
    """Draw every stable branch of each sample's tidal deformability against mass."""
    ax = style.axes(ax)
    ax.set(yscale="log", xlabel=style.MASS_LABEL, ylabel=r"$\Lambda$")
    return _draw(ax, _branches(solved, "tidal_deformability"), labels)


def plot_draws(ensemble: xr.Dataset, *, ax: Axes | None = None, labels: Sequence[str] | None = None) -> Axes:
    """Draw each sample's c_s^2 against pressure. At a first-order transition it drops to zero."""
    pressure = ensemble["pressure"].values
    jumps = ("feature_latent_heat", "feature_first_node") if "feature_latent_heat" in ensemble else ()
    block = _load(ensemble, "cs2", *jumps)
    curves = [[np.column_stack([pressure, cs2])] for cs2 in block["cs2"].values]
    for sample, feature in np.argwhere(block["feature_latent_heat"].values > 0) if jumps else ():
        node = curves[sample][0][block["feature_first_node"].values[sample, feature]]
        curves[sample].append(np.array([node, [node[0], 0]]))
    return pressure_axes(_draw(ax, curves, labels), pressure)


def _load(ensemble: xr.Dataset, *names: str) -> xr.Dataset:
    require(ensemble, *names)
    if ensemble.sizes["sample"] > MAX_CURVES:
        raise InputError(f"at most {MAX_CURVES:,} curves are drawn; pick some with isel(sample=slice(100))")
    return ensemble[list(names)].compute()


def _branches(solved: xr.Dataset, name: str) -> list[list[np.ndarray]]:
    """Return each sample's branches as rows of (mass, quantity), interpolated so that they look smooth."""
    stars = ("branch", "mass", "radius", "central_pressure", "central_energy_density", name)
    block = _load(solved, *{f"star_{star}" for star in stars})
    curves: list[list[np.ndarray]] = [[] for _ in range(block.sizes["sample"])]
    found = branches(block)
    lightest, heaviest = (
        block["star_mass"].values[found.sample, end, None] for end in (found.first, found.last)
    )
    # Steps in mass shrink towards both ends, where a curve turns.
    masses = lightest + (heaviest.astype(float) - lightest) * np.sin(np.linspace(0, np.pi / 2, _POINTS)) ** 2
    points = np.dstack([masses, along(block, found, "mass", masses, [name])[0]])
    for sample, branch in zip(found.sample, points, strict=True):
        curves[sample].append(branch)
    return curves


def _draw(ax: Axes | None, curves: list[list[np.ndarray]], labels: Sequence[str] | None) -> Axes:
    if labels is not None and len(labels) != len(curves):
        raise InputError(f"there are {len(curves)} samples but {len(labels)} labels")
    ax = style.axes(ax)
    if len(curves) > _NAMED:
        segments = [branch for sample in curves for branch in sample]
        alpha = max(0.03, 4 / len(curves) ** 0.5)
        ax.add_collection(LineCollection(segments, colors=style.COLOURS[1], linewidths=0.5, alpha=alpha))
        ax.autoscale_view()
        return ax
    colours = np.roll(style.COLOURS, -1)  # blue comes last, since a posterior below would be blue
    handles = []
    for index, sample in enumerate(curves):
        cycle, colour = divmod(index, len(colours))
        look: dict = {"color": colours[colour], "linestyle": _LINE_STYLES[cycle]}
        handles.append(Line2D([], [], **look))
        for branch in sample:
            ax.plot(*branch.T, **look)
    if labels is not None:
        style.legend(ax, list(zip(handles, map(str, labels), strict=True)), ncols=1 + (len(labels) > 12))
    return ax
