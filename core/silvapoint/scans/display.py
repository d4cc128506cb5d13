"""A copy of a labelled cloud that QGIS opens in the colours of its components."""

from pathlib import Path

from silvapoint.io import Cloud
from silvapoint.io.points.copc import write_copc
from silvapoint.jobs import provenance
from silvapoint.labels import COMPONENT_COLOURS
from silvapoint.reports.pages import render_page


def write_display_copy(path: Path, style_path: Path, cloud: Cloud, field: str) -> None:
    """``cloud`` as COPC, and the style by ``field`` that QGIS applies on opening it."""
    style = render_page(
        "silvapoint.scans",
        "component.qml",
        field=field,
        colours=COMPONENT_COLOURS,
        seal=provenance.record()["seal"],
    )
    style_path.write_text(style, encoding="utf-8")
    with path.open("w+b") as stream:
        write_copc(stream, cloud, provenance.as_text())
