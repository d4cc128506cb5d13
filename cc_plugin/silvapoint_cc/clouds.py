"""Read from and write to the host's point clouds, in ways that hold for 2.13 and 2.14."""

from __future__ import annotations

from typing import Iterable

import cccorelib
import numpy as np
import pycc

from .bundle import FOLDER, bridge

_RANGES_PER_CANCEL_CHECK = 20_000


def _host_view(view: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A float32 view of host memory, with its strides put right.

    Under NumPy 2, runtimes built with an old pybind11 give strides of 0, so that the first value
    repeats. The address is right all the same.
    """
    if not isinstance(view, np.ndarray) or view.size <= 1 or view.strides[0]:
        return view
    if view.flags.owndata:
        raise bridge.EngineError(
            f"This CloudCompare cannot hand over its points under NumPy {np.__version__}. "
            "Give its Python a NumPy below 2."
        )
    strides = (shape[1] * view.itemsize, view.itemsize) if len(shape) == 2 else (view.itemsize,)
    return np.lib.stride_tricks.as_strided(view, shape, strides, writeable=False)


def require_points(cloud: pycc.ccPointCloud) -> None:
    if not cloud.size():
        raise bridge.EngineError(f"The cloud '{cloud.getName()}' has no points.")


def field_names(cloud: pycc.ccPointCloud) -> list[str]:
    return [cloud.getScalarFieldName(index) for index in range(cloud.getNumberOfScalarFields())]


def displayed_field(cloud: pycc.ccPointCloud) -> str | None:
    index = cloud.getCurrentDisplayedScalarFieldIndex()
    return None if index < 0 else cloud.getScalarFieldName(index)


def read_field(cloud: pycc.ccPointCloud, name: str) -> np.ndarray:
    field = cloud.getScalarField(cloud.getScalarFieldIndexByName(name))
    return np.array(_host_view(field.asArray(), (cloud.size(),)))


def as_records(cloud: pycc.ccPointCloud, names: Iterable[str]) -> np.ndarray:
    """The cloud's global float64 x, y and z, and the scalar fields ``names``."""
    fields = {name: read_field(cloud, name) for name in names}
    columns = [(axis, np.float64) for axis in "xyz"] + [(n, v.dtype) for n, v in fields.items()]
    records = np.empty(cloud.size(), columns)
    local, shift = _host_view(cloud.points(), (cloud.size(), 3)), cloud.getGlobalShift()
    for column, axis in enumerate("xyz"):
        scaled = local[:, column].astype(np.float64) / cloud.getGlobalScale()
        records[axis] = scaled - getattr(shift, axis)
    for name, values in fields.items():
        records[name] = values
    return records


def write_field(cloud: pycc.ccPointCloud, name: str, values: np.ndarray, colours: str = "") -> None:
    """Add or replace a scalar field, coloured by the scale ``colours`` if that is given."""
    if len(values) != cloud.size():
        raise bridge.EngineError(f"'{cloud.getName()}' changed while it was being processed.")
    earlier = cloud.getScalarFieldIndexByName(name)
    if earlier >= 0:
        cloud.deleteScalarField(earlier)
    field = cloud.getScalarField(cloud.addScalarField(name, np.ascontiguousarray(values, "f4")))
    field.computeMinAndMax()
    if colours:
        field.setColorScale(
            pycc.ccColorScale.LoadFromXML(str(FOLDER / "colours" / f"{colours}.xml"))
        )


def show_field(cloud: pycc.ccPointCloud, name: str) -> None:
    cloud.setCurrentDisplayedScalarField(cloud.getScalarFieldIndexByName(name))
    cloud.showColors(False)
    cloud.showSF(True)


def part_of(
    cloud: pycc.ccPointCloud, chosen: np.ndarray, monitor: bridge.Monitor
) -> pycc.ccPointCloud:
    """A new cloud of the ``chosen`` (N,) points, with their fields, colours, shift and scale."""
    reference = cccorelib.ReferenceCloud(cloud)
    reference.reserve(int(chosen.sum()))
    # The host takes ranges of indices, but no arrays.
    ranges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    for first in range(0, len(ranges), _RANGES_PER_CANCEL_CHECK):
        if monitor.cancelled():
            raise bridge.Cancelled
        for start, stop in ranges[first : first + _RANGES_PER_CANCEL_CHECK].tolist():
            reference.addPointIndex(start, stop)
    part = cloud.partialClone(reference)
    part.copyGlobalShiftAndScale(cloud)
    part.setEnabled(True)
    return part
