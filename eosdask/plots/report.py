"""One self-contained HTML page about a run."""

import base64
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr

from eosdask.inference.diagnostics import MAX_PARETO_K, MIN_ESS
from eosdask.plots import tables
from eosdask.plots.paper import CAPTIONS


def write_report(posterior: xr.Dataset, summary: Mapping[str, Any], folder: Path) -> Path:
    """Write `report.html` into a run's folder, embedding the figures that are in its `figures/`."""
    figures = {name: path for name in CAPTIONS if (path := folder / "figures" / f"{name}.png").is_file()}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = resources.files("eosdask.plots").joinpath("report.html.jinja").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        summary=summary,
        attrs=posterior.attrs,
        columns=tables.columns(summary),
        images={name: base64.b64encode(path.read_bytes()).decode() for name, path in figures.items()},
        captions=CAPTIONS,
        config=posterior.attrs["config"],
        bibtex=posterior.attrs["citations"],
        tables=tables,
        min_ess=MIN_ESS,
        max_pareto_k=MAX_PARETO_K,
    )
    path = folder / "report.html"
    path.write_text(page, encoding="utf-8")
    return path
