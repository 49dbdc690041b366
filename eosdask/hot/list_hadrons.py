"""Print hadrons.json from the `particle` package: `python -m eosdask.hot.list_hadrons`.

The package follows each new PDG edition, so the gas reads the frozen list and never the package.
"""

import json
from collections import Counter

MAX_MASS = 2500  # MeV
# K_L and K_S repeat the neutral kaons; the two broad scalars are cancelled by repulsive channels.
LEFT_OUT = {130, 310, 9000221, 9000311, 9000321}


def list_hadrons() -> dict[str, object]:
    """Return the u, d, s hadrons, with the spin states of equal masses added up."""
    import particle

    states: Counter[tuple[float, int]] = Counter()
    for entry in particle.Particle.all():
        code = entry.pdgid
        light = code.is_hadron and not (code.has_charm or code.has_bottom)
        left_out = abs(code) in LEFT_OUT or abs(code) >= 10**9  # nucleons are listed again as nuclei
        if light and not left_out and 0 < (entry.mass or 0) < MAX_MASS:
            states[round(entry.mass / 1000, 9), int(code.is_baryon)] += int(2 * entry.J + 1)  # type: ignore
    return {
        "source": f"Particle Data Group, through particle {particle.__version__}",
        "table": particle.Particle.table_names()[0],
        "columns": ["mass [GeV]", "states", "fermion"],
        "rows": [[mass, count, fermion] for (mass, fermion), count in sorted(states.items())],
    }


if __name__ == "__main__":
    print(json.dumps(list_hadrons()).replace("], [", "],\n["))
