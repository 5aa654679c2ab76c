"""Lay out an analysis as one self-contained HTML page."""

import base64
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml
from markupsafe import Markup, escape

from signrate import __version__
from signrate.closing import paragraphs

_ROWS_SHOWN = 25
_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "anndata", "h5py", "matplotlib")


@dataclass(frozen=True)
class Section:
    """Sentences, then a figure, then the top of a table whose whole is in `table_file`."""

    title: str
    sentences: Sequence[str] = ()
    figure: str | Path | None = None
    table: pd.DataFrame | None = None
    table_file: str | None = None


def write_report(
    page: str | Path,
    summary: str | Path,
    *,
    name: str,
    verdict: Sequence[str],
    sections: Sequence[Section],
    config: Mapping[str, Any],
    simulated: bool,
) -> None:
    """Write the page, which ends with the resolved `config`, and its verdict as plain text."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("signrate.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters.update(embedded=_embedded, prose=_prose, cell=_cell)
    html = templates.get_template("page.html").render(
        name=name,
        verdict=verdict,
        sections=sections,
        config=yaml.safe_dump(
            dict(config), sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
        versions=versions(),
        simulated=simulated,
        rows_shown=_ROWS_SHOWN,
    )
    Path(page).write_text(html, encoding="utf-8")
    title = f"{name} (simulated data)" if simulated else name
    Path(summary).write_text(paragraphs(title, [*verdict, f"Report: {page}"]), encoding="utf-8")


def versions() -> dict[str, str]:
    """Name the versions of the software that computed the results."""
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"signrate": __version__, "Python": platform.python_version(), **libraries}


def _embedded(path: str | Path) -> str:
    return "data:image/png;base64," + base64.b64encode(Path(path).read_bytes()).decode()


def _prose(text: str) -> Markup:
    """Escape a sentence, and show its `settings` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "\N{EN DASH}"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.api.types.is_float(value):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if pd.api.types.is_integer(value) else str(value)
