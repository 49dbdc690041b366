"""What the columns of a table mean: their names, their units, and whether the result can be matter."""

import math
import re
from collections.abc import Sequence

import numpy as np

from eosdask import units as constants
from eosdask.errors import InputError
from eosdask.matter.tables import Table

PRESSURE, ENERGY_DENSITY, BARYON_DENSITY = QUANTITIES = ("pressure", "energy_density", "baryon_density")
PROTON_MASS = 938.27209  # MeV
GRAMS = "g/cm^3"
UNIT_SYSTEMS = {
    "nuclear": {PRESSURE: "MeV/fm^3", ENERGY_DENSITY: "MeV/fm^3", BARYON_DENSITY: "fm^-3"},
    "cgs": {PRESSURE: "dyn/cm^2", ENERGY_DENSITY: GRAMS, BARYON_DENSITY: "cm^-3"},
}

# One MeV/fm^3, and one fm^-3, in each unit. Masses stand for their rest energies.
_ENERGY_UNITS = {
    "MeV/fm^3": 1.0,
    "GeV/fm^3": 1e-3,
    "fm^-4": 1 / constants.HBAR_C,
    "MeV^4": constants.HBAR_C**3,
    "GeV^4": 1e-12 * constants.HBAR_C**3,
    "dyn/cm^2": constants.MEV_FM3_IN_ERG_CM3,
    "erg/cm^3": constants.MEV_FM3_IN_ERG_CM3,
    "Pa": constants.MEV_FM3_IN_PASCAL,
    "J/m^3": constants.MEV_FM3_IN_PASCAL,
    GRAMS: constants.MEV_FM3_IN_G_CM3,
    "kg/m^3": 1e3 * constants.MEV_FM3_IN_G_CM3,
    "km^-2": constants.MEV_FM3_IN_PER_KM2,
    "m^-2": 1e-6 * constants.MEV_FM3_IN_PER_KM2,
    "cm^-2": 1e-10 * constants.MEV_FM3_IN_PER_KM2,
    "Msun^-2": constants.SOLAR_MASS_IN_KM**2 * constants.MEV_FM3_IN_PER_KM2,
}
_NUMBER_UNITS = {"fm^-3": 1.0, "cm^-3": 1e39, "m^-3": 1e45, "MeV^3": constants.HBAR_C**3}
_SCALES = _ENERGY_UNITS | _NUMBER_UNITS

_ALIASES = {
    PRESSURE: "p|pr|pres|press|pressure|ptot|totalpressure",
    ENERGY_DENSITY: "e|ed|eps|(var)?epsilon|ε|ϵ|eden|edens|edensity|energy|(total|mass)?energydens(ity)?",
    BARYON_DENSITY: "n|nb|nbar|nbaryon|rhob|ρb|(baryon|baryonic|baryonnumber|number|restmass)dens(ity)?",
    "density": "rho|ρ|dens|density|massdensity",  # of energy or of baryons, as the other columns tell
}
# Any cold matter that a table may describe lies well within these bounds; a slip of units falls outside.
_LEAST_ENERGY, _MOST_ENERGY = 20.0, 1e7  # its highest energy density, in MeV/fm^3
_STIFFNESS = (1e-3, 10.0)  # its highest pressure over energy density
_SUPERSCRIPTS = str.maketrans("²³⁴", "234")
_IRON_ENERGY_PER_BARYON = 930.4  # MeV
# MeV/fm^3; here matter has that energy to 0.1%, and old tables have enough digits.
_OUTER_CRUST = (1e-7, 1e-3)


def _letters(text: str) -> str:
    """Reduce a name or unit to what all its spellings share: "MeV fm^{-3}" and "mev_per_fm3" to "mevfm3"."""
    text = re.sub(r"\\(mathrm|rm|text)|(?<![a-z])(per|in)(?![a-z])|1\s*/", "", text.lower())
    return re.sub("dynes?", "dyn", re.sub(r"[\W_]", "", text.translate(_SUPERSCRIPTS)))


_UNIT_BY_LETTERS = {_letters(unit): unit for unit in _SCALES} | {"gcc": GRAMS, "c2": GRAMS, "nm2": "Pa"}
_HEADING = re.compile(
    "(?:" + "|".join(f"(?P<{quantity}>{aliases})" for quantity, aliases in _ALIASES.items()) + ")"
    f"(?:c2)??(?P<unit>{'|'.join(_UNIT_BY_LETTERS)})?"
)


def parse_heading(heading: str) -> tuple[str | None, str | None]:
    """Return the quantity and the unit that a heading such as "P [MeV/fm^3]" names, or None for either."""
    heading = re.sub(r"^[\[(]?\d+[\]):.]", "", heading.strip())  # the column's number, as in "2:P"
    bracketed = re.fullmatch(r"([^\[(]*)[\[(](.+)[\])]", heading)
    match = _HEADING.fullmatch(_letters(heading))
    unit = _UNIT_BY_LETTERS.get(match["unit"]) if match else None
    if bracketed and not match:  # an unknown unit must not pass for an unstated one
        match, unit = _HEADING.fullmatch(_letters(bracketed[1])), bracketed[2]
    return (next(quantity for quantity in _ALIASES if match[quantity]), unit) if match else (None, None)


def locate(headings: Sequence[str]) -> dict[str, tuple[int, str | None]]:
    """Return the column and the stated unit of each quantity that the headings name."""
    parsed = [parse_heading(heading) for heading in headings]
    named = {quantity for quantity, _ in parsed}
    found: dict[str, tuple[int, str | None]] = {}
    for index, (quantity, unit) in enumerate(parsed):
        if unit == "MeV":  # an energy per baryon
            continue
        if quantity == "density":
            if unit in _NUMBER_UNITS or ENERGY_DENSITY in named:
                quantity = None if BARYON_DENSITY in named else BARYON_DENSITY
            elif BARYON_DENSITY in named or unit not in (GRAMS, "kg/m^3", None):
                quantity = ENERGY_DENSITY
        if quantity and not (quantity in found and found[quantity][1]):  # of two, the first with a unit
            if quantity in found and not unit:
                raise InputError(f"columns {found[quantity][0] + 1} and {index + 1} could both be {quantity}")
            found[quantity] = (index, unit)
    if "pressurec2" in map(_letters, headings):  # universality's baryon density is a rest-mass density
        found = {quantity: (index, unit or GRAMS) for quantity, (index, unit) in found.items()}
    return found


def scale(unit: str) -> float:
    """Return one MeV/fm^3, or one fm^-3, in a unit."""
    return _SCALES[unit]


def convert(columns: dict[str, tuple[np.ndarray, str]]) -> Table:
    """Return the table, in MeV/fm^3 and fm^-3, of each quantity's values and unit."""
    converted = {}
    for quantity, (values, unit) in columns.items():
        known = _SCALES if quantity == BARYON_DENSITY else _ENERGY_UNITS
        if "\N{REPLACEMENT CHARACTER}" in unit:
            raise InputError(f"the unit {unit!r} is not written in UTF-8; save the file as UTF-8 text or CSV")
        if unit not in known:
            raise InputError(f"{unit!r} is not a unit of {quantity}; the units are {', '.join(known)}")
        converted[quantity] = np.multiply(values, 1 / known[unit], dtype=float)
    density = converted.get(BARYON_DENSITY)
    if density is not None and columns[BARYON_DENSITY][1] in _ENERGY_UNITS:
        density /= _mass_per_baryon(converted[ENERGY_DENSITY], density)
    return Table(converted[PRESSURE], converted[ENERGY_DENSITY], density)


def _mass_per_baryon(energy_density: np.ndarray, rest_energy_density: np.ndarray) -> float:
    """Tell which mass a rest-mass density counts: files use both, and only one gives a crust of iron."""
    if len(energy_density) and energy_density[0] > energy_density[-1]:
        energy_density, rest_energy_density = energy_density[::-1], rest_energy_density[::-1]
    row = energy_density.searchsorted(_OUTER_CRUST[0])
    if row == len(energy_density) or not _OUTER_CRUST[0] <= energy_density[row] < _OUTER_CRUST[1]:
        return PROTON_MASS
    implied = _IRON_ENERGY_PER_BARYON * rest_energy_density[row] / energy_density[row]
    return min(PROTON_MASS, constants.ATOMIC_MASS_UNIT, key=lambda mass: abs(mass - implied))


def wrong_units(table: Table) -> str | None:
    """Say why finite values cannot be dense matter in MeV/fm^3 and fm^-3, if they cannot."""
    pressure, energy_density, density = table
    if len(pressure) < 2:
        return "it has fewer than two rows"
    top = energy_density.argmax()
    highest, ratio = energy_density[top], pressure[top] / max(energy_density[top], 1e-100)
    # A draw may end in a long soft tail, which is passed over.
    if highest > _MOST_ENERGY or ratio < _STIFFNESS[0]:
        ratios = pressure / energy_density.clip(1e-100)
        ratio = ratios.max()
        highest = min(highest, max(energy_density[ratios >= ratio / 2].min(initial=np.inf), _MOST_ENERGY))
    if not _LEAST_ENERGY < highest <= _MOST_ENERGY:
        return f"the energy density reaches {energy_density[top]:.3g} MeV/fm^3, where stars need some 1e3"
    if not _STIFFNESS[0] <= ratio <= _STIFFNESS[1]:
        return f"the highest pressure is {ratio:.3g} times the energy density"
    dilute = len(pressure) // 8 if 2 * top >= len(pressure) else -1 - len(pressure) // 8
    if pressure[dilute] > energy_density[dilute]:
        return "the pressure exceeds the energy density even at low density, as if they were swapped"
    if density is not None and density[dilute] > 0:
        per_baryon = energy_density[dilute] / density[dilute]
        if not 400 < per_baryon < 5000:
            return f"the energy per baryon is {per_baryon:.3g} MeV, not near 939"
    return None


def checked(table: Table) -> Table:
    """Return the table unless its values show that its units or columns were mistaken."""
    if not math.isfinite(table.pressure.dot(table.energy_density)):
        row = np.argmin(np.isfinite(table.pressure * table.energy_density))
        raise InputError(f"row {row + 1} is not finite")
    if reason := wrong_units(table):
        raise InputError(f"{reason}; are the units and the order of the columns right?")
    return table
