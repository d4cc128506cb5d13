"""What tools accept as point clouds."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import READABLE, Cloud
from silvapoint.io.files import expand

PathLike = str | os.PathLike[str]
Clouds = PathLike | Sequence[PathLike] | np.ndarray | Cloud


def given_paths(clouds: Clouds) -> list[Path]:
    """The files and folders in ``clouds``; none if it holds points instead."""
    if isinstance(clouds, str | os.PathLike):
        return [Path(clouds)]
    if isinstance(clouds, np.ndarray | Cloud):
        return []
    paths = list(clouds)
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise SilvapointError("Give one or more files or folders, or a NumPy array of points.")
    return [Path(path) for path in paths]


def cloud_files(clouds: Clouds) -> list[Path]:
    """The files in ``clouds``, with each folder's point clouds in name order."""
    return expand(given_paths(clouds), READABLE)


def in_memory(clouds: Clouds) -> Cloud:
    from silvapoint.io.npy import as_cloud

    return clouds if isinstance(clouds, Cloud) else as_cloud(np.asarray(clouds))
