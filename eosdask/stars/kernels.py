"""The solver's entry points, each for a whole block."""

import math
from typing import NamedTuple

import numpy as np

from eosdask.accelerate import inlined, kernel, subroutine
from eosdask.matter.cells import DENSITY, ENERGY, Matter, P, load_rows
from eosdask.stars.curve import (
    AT_JUMP,
    CENTRAL_DENSITY,
    CENTRAL_ENERGY,
    CENTRAL_P,
    LOVE,
    MASS,
    MESH_CELL,
    MODES,
    NODE,
    RADIUS,
    Q,
    copy_star,
    cubic,
    root,
    stencil,
    tidal_deformability,
    value,
)
from eosdask.stars.equations import (
    BARYONS,
    COMPACTNESS,
    DRAG,
    FINAL_ENTHALPY,
    LARGEST_RADIUS,
    X,
    Z,
    march_extended,
)
from eosdask.stars.family import (
    REFERENCE_MASS,
    Aim,
    Workspace,
    describe_centre,
    heaviest_stable,
    solve_family,
)
from eosdask.stars.lanes import WIDTH
from eosdask.stars.mesh import GEOMETRIC, ROW, grow, locate, plan_route, set_centre
from eosdask.units import ATOMIC_MASS_UNIT, SOLAR_MASS_IN_KM

SOLVED, UNSOLVED, NO_STABLE_STAR, CUT_OFF = range(4)


class Solution(NamedTuple):
    """What `solve_families` fills in. Arrays of floats lead with the quantity, named in `solve.py`.

    All but `on_grid` and `stars` come filled with NaN or -1.
    """

    status: np.ndarray  # (sample,)
    scalars: np.ndarray  # (7, sample)
    on_grid: np.ndarray  # (3, sample, pressure)
    branch: np.ndarray  # (sample, pressure)
    ends: np.ndarray  # (4, sample, stable_branch)
    stars: np.ndarray  # (6, sample, star)
    star_branch: np.ndarray  # (sample, star)


@kernel
def solve_families(matter: Matter, space: Workspace, aim: Aim, out: Solution) -> None:
    """Solve every sample."""
    shared_cells = _mesh_crust(matter, space)
    for sample in range(len(out.status)):
        row_count = load_rows(matter, sample, space.rows)
        _rewind(space, shared_cells, max(len(matter.crust) - 1, 0))
        count, failed = 0, True
        if row_count > max(len(matter.crust), 1):
            count, failed = solve_family(space, matter.pressure, row_count, shared_cells, aim)
        _blank(out, sample)
        out.status[sample] = UNSOLVED if failed else _report(space, count, aim.min_mass, out, sample)


@subroutine
def _blank(out: Solution, sample: int) -> None:
    """Pad a sample's grids here, just before they are written, while they stay in the CPU's cache."""
    for grids in (out.on_grid, out.stars):
        for quantity in range(len(grids)):
            row = grids[quantity, sample]
            for k in range(len(row)):
                row[k] = math.nan


@inlined
def _mesh_crust(matter: Matter, space: Workspace) -> int:
    return grow(space.mesh, space.cells, 0, space.rows, matter.crust[-1, P]) if len(matter.crust) else 0


@inlined
def _rewind(space: Workspace, size: int, row: int) -> None:
    space.mesh[size, ROW] = row


@subroutine
def _report(space: Workspace, count: int, min_mass: float, out: Solution, sample: int) -> int:
    stars, kept = space.stars, space.centres
    heaviest = heaviest_stable(stars, count)

    # Copy the stable stars to `kept`, where MODES holds the branch instead.
    size = branches = first = 0
    while first < count - 1:
        last = first
        while last < count - 1 and stars[last, MODES] == 0:
            last += 1
        if last > first and stars[last, MASS] >= min(min_mass, heaviest):
            if branches == out.ends.shape[2]:
                return UNSOLVED
            size = _keep_branch(space, count, first, last, size, branches)
            for k in range(first, last + 1):
                if stars[k, NODE] >= 0:
                    out.branch[sample, int(stars[k, NODE])] = branches
            branches += 1
        first = last + 1

    for k in range(count):
        node, mass, radius = int(stars[k, NODE]), stars[k, MASS], stars[k, RADIUS]
        if node >= 0 and radius < LARGEST_RADIUS:
            out.on_grid[0, sample, node], out.on_grid[1, sample, node] = mass, radius
            out.on_grid[2, sample, node] = tidal_deformability(stars[k, LOVE], mass, radius)
            # The star nearest a turning point may lie on its unstable side.
            branch, pressure = out.branch[sample, node], stars[k, CENTRAL_P]
            if branch >= 0 and not space.work[0, branch] <= pressure <= space.work[1, branch]:
                out.branch[sample, node] = -1
    if branches == 0:
        return NO_STABLE_STAR
    _write_scalars(kept, size, out, sample)
    _write_stars(kept, size, out, sample)
    return CUT_OFF if stars[count - 1, MODES] == 0 else SOLVED


@subroutine
def _keep_branch(space: Workspace, count: int, first: int, last: int, size: int, branch: int) -> int:
    """Append a branch to `space.centres`, with its ends moved onto the turning points and its mass rising."""
    stars, kept, start = space.stars, space.centres, size
    for k in range(first, last + 1):
        copy_star(stars, k, kept, size)
        turns = k in (first, last) and 0 < k < count - 1 and stars[k - 1, RADIUS] < LARGEST_RADIUS
        if turns and not stars[k, AT_JUMP]:
            _move_to_extremum(space, count, k, size, 1.0 if k == last else -1.0)
        kept[size, MODES] = branch
        # Neighbours must differ in single precision too.
        while k == last and size > start + 1 and not _rises(kept, size):
            copy_star(kept, size, kept, size - 1)
            size -= 1
        if k in (first, last) or _rises(kept, size):
            size += 1
    space.work[0, branch], space.work[1, branch] = kept[start, CENTRAL_P], kept[size - 1, CENTRAL_P]
    return size


@inlined
def _rises(stars: np.ndarray, k: int) -> bool:
    return min(stars[k, MASS] / stars[k - 1, MASS], stars[k, Q] / stars[k - 1, Q]) > 1 + 1e-6


@subroutine
def _move_to_extremum(space: Workspace, count: int, k: int, target: int, sign: float) -> None:
    stars, kept = space.stars, space.centres
    for j in range(k - 1, k + 1):
        prepared = stencil(stars, 0, count - 1, j)
        a = cubic(stars, MASS, prepared)
        t = a[1] / (sign * math.sqrt(a[2] * a[2] - 3 * a[1] * a[3]) - a[2])
        if 0 < t < stars[j + 1, Q] - stars[j, Q] and sign * (value(a, t) - kept[target, MASS]) > 0:
            for column in (MASS, RADIUS, LOVE):
                kept[target, column] = value(cubic(stars, column, prepared), t)
            kept[target, Q], kept[target, CENTRAL_P] = stars[j, Q] + t, (stars[j, Q] + t) ** 4
    describe_centre(space.mesh, space.rows, kept, target, int(stars[k, MESH_CELL]))


@subroutine
def _write_scalars(kept: np.ndarray, size: int, out: Solution, sample: int) -> None:
    heaviest = first = 0
    for last in range(size):
        branch = int(kept[last, MODES])
        if last + 1 < size and kept[last + 1, MODES] == branch:
            continue
        out.ends[0, sample, branch], out.ends[1, sample, branch] = kept[first, MASS], kept[last, MASS]
        out.ends[2, sample, branch], out.ends[3, sample, branch] = (
            kept[first, CENTRAL_P],
            kept[last, CENTRAL_P],
        )
        if kept[last, MASS] > kept[heaviest, MASS]:
            heaviest = last
        if kept[first, MASS] <= REFERENCE_MASS <= kept[last, MASS] and math.isnan(out.scalars[5, sample]):
            j = first
            while kept[j + 1, MASS] < REFERENCE_MASS:
                j += 1
            prepared = stencil(kept, first, last, j)
            t = root(cubic(kept, MASS, prepared), REFERENCE_MASS, kept[j + 1, Q] - kept[j, Q])
            radius, love = value(cubic(kept, RADIUS, prepared), t), value(cubic(kept, LOVE, prepared), t)
            out.scalars[5, sample], out.scalars[6, sample] = (
                radius,
                tidal_deformability(love, REFERENCE_MASS, radius),
            )
        first = last + 1
    for row, column in enumerate((MASS, RADIUS, CENTRAL_P, CENTRAL_ENERGY, CENTRAL_DENSITY)):
        out.scalars[row, sample] = kept[heaviest, column]


@subroutine
def _write_stars(kept: np.ndarray, size: int, out: Solution, sample: int) -> None:
    while size > out.stars.shape[2]:  # drop the star that is nearest the line between its neighbours
        least, dropped = math.inf, 1
        for k in range(1, size - 1):
            if kept[k - 1, MODES] == kept[k + 1, MODES]:
                share = (kept[k, Q] - kept[k - 1, Q]) / (kept[k + 1, Q] - kept[k - 1, Q])
                loss = 0.0
                for column in (MASS, RADIUS):
                    loss += abs(
                        ((1 - share) * kept[k - 1, column] + share * kept[k + 1, column]) / kept[k, column]
                        - 1
                    )
                loss *= kept[k + 1, Q] / kept[k - 1, Q] - 1
                if loss < least:
                    least, dropped = loss, k
        size -= 1
        for k in range(dropped, size):
            copy_star(kept, k + 1, kept, k)
    for k in range(size):
        for row, column in enumerate((CENTRAL_P, CENTRAL_ENERGY, CENTRAL_DENSITY, MASS, RADIUS)):
            out.stars[row, sample, k] = kept[k, column]
        out.stars[5, sample, k] = tidal_deformability(kept[k, LOVE], kept[k, MASS], kept[k, RADIUS])
        out.star_branch[sample, k] = kept[k, MODES]


@kernel
def solve_interiors(
    matter: Matter, space: Workspace, centre: np.ndarray, final: np.ndarray, out: np.ndarray
) -> None:
    """Integrate from each pressure `centre[sample, k]`, rising in k until NaN, out to `final[k]`.

    Fill `out[:, sample, k]` with radius, mass, y, baryon mass, and moment of inertia (at the surface).
    An empty `final` stands for the surface.
    """
    mesh, rows, lanes = space.mesh, space.rows, space.lanes
    shared_cells = _mesh_crust(matter, space)
    for sample in range(len(centre)):
        top = rows[load_rows(matter, sample, rows) - 1, P]
        _rewind(space, shared_cells, max(len(matter.crust) - 1, 0))
        count = 0
        while count < centre.shape[1] and centre[sample, count] > rows[0, P]:
            count += 1
        if count == 0 or grow(mesh, space.cells, shared_cells, rows, min(centre[sample, count - 1], top)) < 0:
            continue
        per_baryon = ATOMIC_MASS_UNIT * rows[0, DENSITY] / (rows[0, ENERGY] + rows[0, P])
        for first in range(0, count, WIDTH):
            used = min(WIDTH, count - first)
            for lane in range(used):
                pressure = min(centre[sample, first + lane], top)
                cell, h, _, _ = locate(mesh, rows, shared_cells // 2, pressure)
                set_centre(lanes, lane, mesh, cell, h, pressure)
                lanes[FINAL_ENTHALPY, lane], space.work[0, lane], space.work[1, lane] = 0.0, h, 0.0
                if len(final) and final[first + lane] > rows[0, P]:
                    _, lanes[FINAL_ENTHALPY, lane], energy, _ = locate(mesh, rows, cell, final[first + lane])
                    space.work[1, lane] = GEOMETRIC * (energy + final[first + lane])
            march_extended(space.route, lanes, plan_route(mesh, space.cells, space.route, lanes, used))
            for lane in range(used):
                k, radius, drag = first + lane, math.sqrt(lanes[X, lane]), lanes[DRAG, lane]
                compactness, unit = lanes[COMPACTNESS, lane], radius / SOLAR_MASS_IN_KM
                gravity = compactness / radius**2 + (GEOMETRIC * final[k] if len(final) else 0.0)
                out[0, sample, k], out[1, sample, k] = radius, compactness * unit
                out[2, sample, k] = lanes[Z, lane] + space.work[1, lane] / gravity
                out[3, sample, k] = lanes[BARYONS, lane] * unit * per_baryon * math.exp(-space.work[0, lane])
                out[4, sample, k] = unit * radius**2 * drag / (6 + 2 * drag)


@kernel
def interpolate_branches(
    pressure: np.ndarray,
    columns: np.ndarray,
    where: np.ndarray,
    linear: bool,
    values: np.ndarray,
    stars: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[column, branch, k]` where the rising `columns[0]` takes `values`; `out[0]` gets the pressure.

    `columns` is (column, sample, star), and each row of `where` is a branch's sample, first star and last.
    """
    for b in range(len(where)):
        sample, first, last = where[b, 0], where[b, 1], where[b, 2]
        for k in range(first, last + 1):
            stars[k, Q] = math.sqrt(math.sqrt(np.float64(pressure[sample, k])))
            for column in range(len(columns)):
                stars[k, column + 1] = columns[column, sample, k]
        j, k, row = first, 0, b if len(values) > 1 else 0
        while k < out.shape[2]:
            if not (last > first and stars[first, 1] <= values[row, k] <= stars[last, 1]):
                for column in range(len(out)):
                    out[column, b, k] = math.nan
                k += 1
                continue
            while stars[j + 1, 1] < values[row, k]:
                j += 1
            while stars[j, 1] > values[row, k]:
                j -= 1
            low, high, width, start = stars[j, 1], stars[j + 1, 1], stars[j + 1, Q] - stars[j, Q], k
            prepared = stencil(stars, first, last, j)
            a = cubic(stars, 1, prepared)
            while k < out.shape[2] and low <= values[row, k] <= high:
                if linear or values[row, k] == high:
                    out[0, b, k] = width * (values[row, k] - low) / (high - low) if high > low else 0.0
                else:
                    out[0, b, k] = root(a, values[row, k], width)
                k += 1
            for column in range(1, len(out)):
                a = cubic(stars, column + 1, prepared)
                for point in range(start, k):
                    out[column, b, point] = value(a, out[0, b, point])
            for point in range(start, k):
                out[0, b, point] = (stars[j, Q] + out[0, b, point]) ** 4
