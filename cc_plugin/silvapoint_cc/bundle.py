"""What packaging puts into this plugin: the bridge, the tool declarations and the engine."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from silvapoint import bridge
else:
    from . import bridge

__all__ = ["FOLDER", "TOOLS", "WHEEL", "bridge", "options_of"]

FOLDER = Path(__file__).resolve().parent
WHEEL = FOLDER / f"silvapoint-{bridge.VERSION}-py3-none-any.whl"
TOOLS: dict[str, Any] = json.loads((FOLDER / "tools.json").read_bytes())
# Results go onto the selected clouds, so these have no meaning here.
_HIDDEN = {
    "segment": ("output", "output_format", "display_copy", "adjacent", "one_plot", "overwrite"),
    "qsm": ("point_format", "one_plot"),
    "fuels": ("point_format", "one_plot"),
}
_SHOWN = {"train": ("minutes", "from_", "units", "device")}


def options_of(tool: str) -> list[dict[str, Any]]:
    """The declared parameters that a user of CloudCompare can set."""
    return [
        parameter
        for parameter in TOOLS[tool]["parameters"]
        if parameter["kind"] != "clouds"
        and parameter["name"] not in _HIDDEN.get(tool, ())
        and (tool not in _SHOWN or parameter["name"] in _SHOWN[tool])
    ]
