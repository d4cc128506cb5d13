"""Find uncertain labels, correct them, and fine-tune a model on the corrections."""

from __future__ import annotations

import re
from typing import Any, Sequence

import numpy as np
import pycc

from . import clouds, jobs
from .bundle import bridge

FIELD, UNCERTAINTY = jobs.CORRECTIONS, "wood_uncertainty"
# What the host's own tools add to the names of the pieces that they cut.
_PIECE = re.compile(
    r"(\.(segmented|remaining|part|section|extract|clone|outside)| - (wood|leaf|ground))+$"
)


def show_uncertainty(cloud: pycc.ccPointCloud) -> None:
    """From 0 where the model is sure, or a point has been corrected, to 1 at even odds."""
    name = jobs.label_field(cloud)[: -len("component")] + "wood_prob"
    fields = clouds.field_names(cloud)
    if name not in fields:
        raise bridge.EngineError(f"The cloud '{cloud.getName()}' has no field '{name}'.")
    uncertainty = 1 - np.abs(2 * clouds.read_field(cloud, name) - 1)
    if FIELD in fields:
        uncertainty[~np.isnan(clouds.read_field(cloud, FIELD))] = 0
    clouds.write_field(cloud, UNCERTAINTY, uncertainty, "uncertainty")
    clouds.show_field(cloud, UNCERTAINTY)


def mark(cloud: pycc.ccPointCloud, code: int) -> None:
    """Give all of a piece that is not ground the label ``code``, and note it as a correction."""
    name = jobs.label_field(cloud)
    component = clouds.read_field(cloud, name)
    plant = np.isin(component, (jobs.PARTS["leaf"], jobs.PARTS["wood"]))
    clouds.write_field(cloud, FIELD, np.where(plant, code, np.nan))
    clouds.write_field(cloud, name, np.where(plant, code, component), "component")
    clouds.show_field(cloud, name)


def scans_of(selection: Sequence[pycc.ccPointCloud]) -> dict[str, np.ndarray]:
    """The corrected scans by name, each put together again from its selected pieces."""
    pieces: dict[str, list[np.ndarray]] = {}
    for cloud in selection:
        records = np.empty(cloud.size(), [(name, "f8") for name in ("x", "y", "z", FIELD)])
        records[["x", "y", "z"]] = clouds.as_records(cloud, [])
        records[FIELD] = (
            clouds.read_field(cloud, FIELD) if FIELD in clouds.field_names(cloud) else np.nan
        )
        pieces.setdefault(_PIECE.sub("", cloud.getName()), []).append(records)
    scans = {name: np.concatenate(parts) for name, parts in pieces.items()}
    corrected = {
        name: records for name, records in scans.items() if not np.isnan(records[FIELD]).all()
    }
    if not corrected:
        raise bridge.EngineError(
            "No selected cloud has corrections. Cut out wrongly labelled points, use 'Mark as "
            "wood' or 'Mark as leaf' on them, then select those pieces and the rest of the cloud."
        )
    for name, records in corrected.items():
        if len(pieces[name]) == 1 and len(np.unique(records[FIELD])) == 1:
            raise bridge.EngineError(
                f"Also select the rest of '{name}': the model needs the points around the piece."
            )
    return corrected


def fine_tune(
    scans: dict[str, np.ndarray],
    options: dict[str, Any],
    engine: bridge.Engine,
    monitor: bridge.Monitor,
) -> str:
    with jobs.file_exchange(engine, monitor) as exchange:
        for name, records in scans.items():
            exchange.send_records(name, records)
        return exchange.run("train", {**options, "inputs": exchange.files, "truth_field": FIELD})
