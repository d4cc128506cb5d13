"""Which tools become algorithms, and what differs from their declarations.

Saved models depend on the names here, on parameter names, and on the order of choices.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping

from .bundle import TOOLS

SET_UP, SPECIES, TERRESTRIAL = "Getting started", "Tree species", "Terrestrial scans"


@dataclass(frozen=True)
class AlgorithmEntry:
    """One algorithm. By default it takes its name and label from its tool."""

    tool: str
    group: str
    name: str = ""
    label: str = ""
    changes: Mapping[str, dict[str, Any] | None] = field(default_factory=dict)  # None hides
    shown: tuple[str, ...] = ()  # patterns of what to load from output folders

    @property
    def parameters(self) -> list[dict[str, Any]]:
        changed = (
            (parameter, self.changes.get(parameter["name"], {}))
            for parameter in TOOLS[self.tool]["parameters"]
        )
        return [{**parameter, **change} for parameter, change in changed if change is not None]


def entries() -> list[AlgorithmEntry]:
    one_scan = {
        "inputs": {"kind": "cloud", "label": "Point cloud", "help": "A scan of a tree or a plot."},
        "output": {"label": "Labelled cloud", "help": "Its extension sets its format."},
        "display_copy": {"help": "A COPC copy that opens coloured by component, in QGIS 3.26 on."},
        "output_format": None,
        "adjacent": None,
        "one_plot": None,
    }
    scans = {
        "inputs": {"kind": "folder", "label": "Folder of scans", "help": "Trees or plots."},
        "output": {"suffix": "/", "label": "Labelled clouds", "help": "A folder."},
        "display_copy": {
            "suffix": "/",
            "label": "Display copies",
            "help": "A folder of COPC files.",
        },
    }
    maps = ("crowns.gpkg", "trees.gpkg")
    rasters = tuple(f"rasters/{name}*.tif" for name in ("terrain", "surface", "ladder", "canopy"))
    special = [
        AlgorithmEntry("species_example", SET_UP, shown=("imagery/*.tif", "*_training.gpkg")),
        AlgorithmEntry("species_dataset", SPECIES, shown=("metadata/*.gpkg",)),
        AlgorithmEntry("segment", TERRESTRIAL, changes=one_scan),
        AlgorithmEntry("qsm", TERRESTRIAL, changes={"inputs": one_scan["inputs"]}, shown=maps),
        AlgorithmEntry(
            "qsm",
            TERRESTRIAL,
            "qsmfolder",
            "Measure trees in a folder",
            {"inputs": scans["inputs"], "measured": None},
            ("*/trees.gpkg",),
        ),
        AlgorithmEntry(
            "segment",
            TERRESTRIAL,
            "segmentfolder",
            "Separate wood and leaves in a folder",
            scans,
            ("*.copc.laz",),
        ),
        AlgorithmEntry("fuels", TERRESTRIAL, changes={"inputs": one_scan["inputs"]}, shown=rasters),
        AlgorithmEntry(
            "fuels",
            TERRESTRIAL,
            "fuelsfolder",
            "Map wildfire fuels in a folder",
            {"inputs": scans["inputs"], "scanners": {"kind": "folder"}},
            ("*/rasters/canopy_bulk_density.tif",),
        ),
    ]
    plain = [tool for tool in TOOLS if tool not in {"simulate", *(entry.tool for entry in special)}]
    return special + [
        AlgorithmEntry(tool, SPECIES if "species" in tool else TERRESTRIAL) for tool in plain
    ]
