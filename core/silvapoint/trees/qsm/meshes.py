"""Cylinders as closed prisms, for viewers."""

from pathlib import Path

import numpy as np

from silvapoint.trees.qsm.cylinders import Cylinders

# The thinnest radius in metres that gets each number of sides.
SIDES = {0.0: 3, 0.008: 6, 0.04: 20}
_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])


def _prisms(model: Cylinders, rows: np.ndarray, sides: int) -> tuple[np.ndarray, np.ndarray]:
    axis = model.axis[rows]
    across = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1)[:, None]
    turn = 2 * np.pi / sides
    angle = turn * np.arange(sides)[:, None, None]
    # Widened, so that the prism holds as much as the cylinder.
    radius = model.radius[rows, None] * np.sqrt(turn / np.sin(turn))
    ring = radius * (np.cos(angle) * across + np.sin(angle) * np.cross(axis, across))
    corners = np.concatenate([model.start[rows] + ring, model.end[rows] + ring]).swapaxes(0, 1)
    this, fan = np.arange(sides), np.arange(1, sides - 1)
    after = (this + 1) % sides
    triangles = [
        (this, after, after + sides),
        (this, after + sides, this + sides),
        (0 * fan, fan + 1, fan),
        (0 * fan + sides, fan + sides, fan + 1 + sides),
    ]
    faces = np.concatenate(list(map(np.column_stack, triangles)))
    return corners.reshape(-1, 3), (faces + 2 * sides * np.arange(len(rows))[:, None, None])


def mesh_of(model: Cylinders) -> tuple[np.ndarray, np.ndarray]:
    """Corners (V, 3), and triangles (F, 3) that run anticlockwise seen from outside."""
    kind = np.digitize(model.radius, list(SIDES)) - 1
    corners, faces = list[np.ndarray](), []
    for number, sides in enumerate(SIDES.values()):
        own, triangles = _prisms(model, np.flatnonzero(kind == number), sides)
        faces.append(triangles.reshape(-1, 3) + sum(map(len, corners)))
        corners.append(own)
    return np.concatenate(corners), np.concatenate(faces)


def write_mesh(path: Path, corners: np.ndarray, faces: np.ndarray) -> None:
    """A binary PLY file, in double precision for the sake of map coordinates."""
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(corners)}",
        *(f"property double {axis}" for axis in "xyz"),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    records = np.empty(len(faces), _FACE)
    records["count"], records["corners"] = 3, faces
    path.write_bytes(
        "\n".join(header).encode() + corners.astype("<f8").tobytes() + records.tobytes()
    )
