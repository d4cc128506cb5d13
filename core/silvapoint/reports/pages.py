"""Fill a package's templates. Values are escaped, so none can add markup."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import jinja2

from silvapoint import messages
from silvapoint.bridge import VERSION
from silvapoint.jobs import provenance


@cache
def _environment(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name) for name in (package, "silvapoint.reports")]
    return jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True)


def render_page(package: str, template: str = "report.html", **values: object) -> str:
    """``template`` from the ``templates`` folder of ``package``; it may extend "page.html"."""
    return (
        _environment(package)
        .get_template(template)
        .render(version=VERSION, made_by=provenance.as_text, messages=messages.so_far, **values)
    )


def embedded_png(data: bytes) -> str:
    return "data:image/png;base64," + b64encode(data).decode()


def write_page(paths: Sequence[Path], page: str, figures: Mapping[str, object]) -> None:
    """``page`` into the first of ``paths``, and its ``figures`` as JSON into the second."""
    paths[0].write_text(page, encoding="utf-8", errors="replace")
    listing = json.dumps({**figures, "made_by": provenance.record()}, indent=1)
    paths[1].write_text(listing, encoding="ascii")
