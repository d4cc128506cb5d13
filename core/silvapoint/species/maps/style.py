"""The colours of species, and the QGIS style that shows them."""

import zlib
from collections.abc import Iterable, Mapping

from silvapoint.reports.pages import render_page

UNCERTAIN = 0.6  # confidence below which a patch is hatched
_PALETTE = [
    "#1b7837",
    "#e69f00",
    "#3b7dd8",
    "#d6403a",
    "#9a62c4",
    "#a6d854",
    "#8c5a2b",
    "#f4a3c8",
    "#22b8c2",
    "#f0e442",
    "#12457a",
    "#7f1d3f",
    "#7fc9a4",
    "#ffb482",
    "#6b7a12",
    "#c2a5f0",
    "#d9229b",
    "#a6cee3",
    "#0b5a54",
    "#c9a86a",
]


def species_colours(names: Iterable[str]) -> dict[str, str]:
    """A colour that follows from the name, or the next free one if another name has taken it."""
    colours: dict[str, str] = {}
    for name in sorted(names, key=str.casefold):
        code = zlib.crc32(name.casefold().encode())
        start = code % len(_PALETTE)
        free = (
            colour
            for colour in _PALETTE[start:] + _PALETTE[:start]
            if colour not in colours.values()
        )
        colours[name] = next(free, f"#{code & 0xFFFFFF:06x}")
    return colours


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def qgis_style(colours: Mapping[str, str], species: str, confidence: str | None = None) -> str:
    """QML that fills by the field ``species``, and hatches where ``confidence`` is low."""
    fills = {name: ",".join(map(str, rgb(colour))) for name, colour in colours.items()}
    return render_page(
        "silvapoint.species",
        "species.qml",
        fills=fills,
        species=species,
        confidence=confidence,
        limit=UNCERTAIN,
    )
