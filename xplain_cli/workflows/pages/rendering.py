"""Rendering of a self-contained HTML page from a workflow's templates.

A page extends `base.html`. Every value is escaped, and the Content-Security-Policy admits only the
page's own style and script, so text from a table can neither run nor load anything.
"""

from base64 import b64encode
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from xplain_cli.results.summary import format_count
from xplain_cli.version import __version__
from xplain_cli.workflows.pages.bundling import bundle_modules

_SHARED_PACKAGE = "xplain_cli.workflows.pages"


def render_html(
    package: str,
    name: str,
    filters: Mapping[str, Callable[..., Any]],
    variables: Mapping[str, Any],
) -> bytes:
    """Render `templates/NAME.html` of `package` as UTF-8.

    The page embeds `base.css`, then `NAME.css`, and `NAME.js` if there is one. A larger script
    consists of the modules in `NAME-scripts/`, after the libraries in `NAME-scripts/vendor/`.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(_SHARED_PACKAGE)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"format_count": format_count, "compute_csp_hash": _compute_csp_hash}
    environment.filters |= filters
    page = environment.get_template(f"{name}.html").render(
        variables,
        created_at=datetime.now(UTC),
        version=__version__,
        style=_read_asset(_SHARED_PACKAGE, "base.css") + _read_asset(package, f"{name}.css"),
        script=_read_asset(package, f"{name}.js") or _bundle_scripts(package, f"{name}-scripts"),
    )
    return page.encode(errors="replace")  # a file name need not be valid UTF-8


def _read_asset(package: str, file_name: str) -> str:
    path = files(package) / "templates" / file_name
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def _bundle_scripts(package: str, directory_name: str) -> str:
    directory = files(package) / "templates" / directory_name
    if not directory.is_dir():
        return ""
    libraries = [path for path in (directory / "vendor").iterdir() if path.name.endswith(".js")]
    sources = [path.read_text(encoding="utf-8") for path in sorted(libraries, key=str)]
    return "\n".join([*sources, bundle_modules(directory)])


def _compute_csp_hash(text: str) -> str:
    """Return the Content-Security-Policy source that allows the inline script or style `text`."""
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"
