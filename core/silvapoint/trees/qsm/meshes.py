"""Cylinders as a triangle mesh of closed prisms, for viewers."""

from pathlib import Path

import numpy as np

from silvapoint.trees.qsm.cylinders import Cylinders

# A prism's number of sides, by the radius in metres from which it applies. Twigs are many.
SIDES_FROM_RADIUS = {0.0: 3, 0.008: 6, 0.04: 20}
_PLY_FACE = np.dtype([("count", "u1"), ("vertices", "<i4", 3)])


def _prism_faces(sides: int) -> np.ndarray:
    """The triangles (F, 3) of a prism whose vertices run round its bottom, then round its top."""
    bottom = np.arange(sides)
    next_bottom = (bottom + 1) % sides
    fan = np.arange(1, sides - 1)
    hub = np.zeros_like(fan)
    return np.concatenate(
        [
            np.column_stack([bottom, next_bottom, next_bottom + sides]),
            np.column_stack([bottom, next_bottom + sides, bottom + sides]),
            np.column_stack([hub, fan + 1, fan]),
            np.column_stack([hub, fan, fan + 1]) + sides,
        ]
    )


def _prisms(model: Cylinders, rows: np.ndarray, sides: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices (V, 3) and triangles (F, 3) for the cylinders ``rows``."""
    axis = model.axis[rows]
    x_axis = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=1)])
    x_axis /= np.linalg.norm(x_axis, axis=1)[:, None]
    y_axis = np.cross(axis, x_axis)
    sector = 2 * np.pi / sides
    angle = sector * np.arange(sides)[:, None, None]
    # Widened, so that the prism has the volume of the cylinder.
    radius = model.radius[rows, None] * np.sqrt(sector / np.sin(sector))
    ring = radius * (np.cos(angle) * x_axis + np.sin(angle) * y_axis)
    vertices = np.concatenate([model.start[rows] + ring, model.end[rows] + ring]).swapaxes(0, 1)
    faces = _prism_faces(sides) + 2 * sides * np.arange(len(rows))[:, None, None]
    return vertices.reshape(-1, 3), faces.reshape(-1, 3)


def mesh_of(model: Cylinders) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (V, 3), and triangles (F, 3) that run anticlockwise seen from outside."""
    size_class = np.digitize(model.radius, list(SIDES_FROM_RADIUS)) - 1
    vertices: list[np.ndarray] = []
    faces: list[np.ndarray] = []
    for index, sides in enumerate(SIDES_FROM_RADIUS.values()):
        new_vertices, new_faces = _prisms(model, np.flatnonzero(size_class == index), sides)
        faces.append(new_faces + sum(map(len, vertices)))
        vertices.append(new_vertices)
    return np.concatenate(vertices), np.concatenate(faces)


def write_mesh(path: Path, vertices: np.ndarray, faces: np.ndarray) -> None:
    """A binary PLY file, in double precision for the sake of map coordinates."""
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property double {axis}" for axis in "xyz"),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    records = np.empty(len(faces), _PLY_FACE)
    records["count"] = 3
    records["vertices"] = faces
    path.write_bytes(
        "\n".join(header).encode() + vertices.astype("<f8").tobytes() + records.tobytes()
    )
