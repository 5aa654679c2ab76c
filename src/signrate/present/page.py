"""Fill a template, and write it as one HTML file that needs nothing else."""

import base64
import hashlib
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata, resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml
from markupsafe import Markup, escape

from signrate import __version__
from signrate.errors import counted
from signrate.plots.style import capital
from signrate.present.columns import pack_table

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "anndata", "h5py", "matplotlib", "plotly")
_MOST_ROWS, _MOST_CELLS = 50_000, 500_000


@dataclass(frozen=True)
class Section:
    """A part of a report: sentences, a PNG figure, and a table that `table_file` has too."""

    title: str
    sentences: Sequence[str] = ()
    figure: str | Path | bytes | None = None
    table: pd.DataFrame | None = None
    table_file: str | None = None


def write_page(
    page: str | Path,
    template: str,
    *,
    scripts: Sequence[str],
    settings: Mapping[str, Any],
    **context: Any,
) -> None:
    """Write the page. Its security policy lets only `scripts` run, and nothing use the network."""
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()) for text in scripts)
    allowed = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    html = render(
        template,
        policy=(
            f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; "
            "img-src data: blob:; base-uri 'none'; form-action 'none'"
        ),
        scripts=[Markup(text) for text in scripts],
        settings=yaml.safe_dump(
            dict(settings), sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
        versions=versions(),
        **context,
    )
    Path(page).parent.mkdir(parents=True, exist_ok=True)
    Path(page).write_text(html, encoding="utf-8", newline="\n")


def render(template: str, **context: Any) -> str:
    """Fill a template, escaping every value."""
    return _templates().get_template(template).render(**context)


def static(*names: str) -> str:
    """Return the text of our own scripts, styles or pictures, joined."""
    folder = resources.files("signrate.present") / "static"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def page_script(*own: str) -> str:
    """Join the scripts that every report has around a page's `own`."""
    return static("columns.js", "address.js", "saving.js", "table.js", *own, "page.js")


def plotly_script() -> str:
    """Return plotly.js, licence notices included, without the cost of importing plotly."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("The report needs the package plotly.", name="plotly")
    bundle = Path(package.origin).with_name("package_data") / "plotly.min.js"
    return bundle.read_text(encoding="utf-8")


@cache
def glossary() -> dict[str, str]:
    """Return the terms that the page and the manual define."""
    return yaml.safe_load(static("glossary.yaml"))


def versions() -> dict[str, str]:
    """Name the versions of the software that made the results."""
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"signrate": __version__, "Python": platform.python_version(), **libraries}


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("signrate.present"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters.update(
        capital=capital,
        counted=counted,
        encoded=_encoded,
        fitting=_fitting,
        packed=pack_table,
        prose=_prose,
    )
    templates.globals.update(glossary=glossary, static=static)
    return templates


def _encoded(file: str | Path | bytes) -> str:
    return base64.b64encode(file if isinstance(file, bytes) else Path(file).read_bytes()).decode()


def _fitting(table: pd.DataFrame) -> pd.DataFrame:
    return table.head(min(_MOST_ROWS, _MOST_CELLS // table.shape[1]))


def _prose(text: str) -> Markup:
    """Escape a sentence, and show its `settings` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
