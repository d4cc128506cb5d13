"""Measure the trees of a cloud, and build their clouds and meshes."""

from __future__ import annotations

import colorsys
import csv
import re
from pathlib import Path
from typing import Any

import numpy as np
import pycc

from . import clouds, jobs
from .bundle import bridge

_FACES_PER_CANCEL_CHECK = 50_000
_MODEL_COLOUR = (1.0, 0.95, 0.8)
_HUE_STEP = 0.382  # the golden angle as a share of a turn, which keeps successive trees distinct
_SATURATION, _BRIGHTNESS = 0.7, 0.95


def _mesh(file: Path, like: pycc.ccPointCloud, monitor: bridge.Monitor) -> list[pycc.ccHObject]:
    """One of the engine's meshes, shifted ``like`` a cloud, and its vertices.

    The host's own loader would choose a shift of its own, or ask for one.
    """
    header, _, body = file.read_bytes().partition(b"end_header\n")
    count = int(re.findall(rb"element vertex (\d+)", header)[0])
    xyz = np.frombuffer(body, "<f8", 3 * count).reshape(-1, 3)
    faces = np.frombuffer(body, [("count", "u1"), ("corners", "<i4", 3)], offset=xyz.nbytes)
    shift = like.getGlobalShift()
    local = (xyz + np.array([shift.x, shift.y, shift.z])) * like.getGlobalScale()
    vertices = pycc.ccPointCloud(*np.ascontiguousarray(local.T, np.float32))
    vertices.copyGlobalShiftAndScale(like)
    vertices.colorize(*_MODEL_COLOUR, 1.0)
    vertices.setName("vertices")
    vertices.setEnabled(False)
    mesh = pycc.ccMesh(vertices)
    for first in range(0, len(faces), _FACES_PER_CANCEL_CHECK):
        if monitor.cancelled():
            raise bridge.Cancelled
        for corners in faces["corners"][first : first + _FACES_PER_CANCEL_CHECK].tolist():
            mesh.addTriangle(*corners)
    mesh.showColors(True)
    return [mesh, vertices]


def _title(row: dict[str, str]) -> str:
    if row["status"] != "ok":
        return f"tree {row['tree_id']} (not modelled)"
    dbh, volume = float(row["dbh_m"]), float(row["volume_m3"])
    return f"tree {row['tree_id']} (DBH {100 * dbh:.1f} cm, {volume:.3f} m³)"


def measure(
    cloud: pycc.ccPointCloud,
    options: dict[str, Any],
    engine: bridge.Engine,
    monitor: bridge.Monitor,
) -> tuple[str, list[list[pycc.ccHObject]]]:
    """The summary, and chains of entities in which each is the parent of the next."""
    summary = jobs.run_into_folder("qsm", cloud, options, {"tree_id": ""}, engine, monitor)
    folder, tree_id = Path(options["output"]), clouds.read_field(cloud, "tree_id")
    with (folder / "trees.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    entities = []
    for number, row in enumerate(rows):
        monitor.report(number / len(rows), "Adding the trees")
        points = clouds.part_of(cloud, tree_id == int(row["tree_id"]), monitor)
        points.setName(_title(row))
        points.colorize(*colorsys.hsv_to_rgb(_HUE_STEP * number % 1, _SATURATION, _BRIGHTNESS), 1.0)
        points.showSF(False)
        points.showColors(True)
        entities.append([points])
        if row["status"] == "ok":
            entities.append(_mesh(folder / f"meshes/tree_{row['tree_id']}.ply", cloud, monitor))
            entities[-1][0].setName(f"tree {row['tree_id']} cylinders")
    return summary, entities
