"""The ways to name point clouds: files, folders, an array or a ``Cloud``."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.files import expand
from silvapoint.io.formats import READABLE
from silvapoint.io.points.npy import as_cloud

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


def several(clouds: Clouds) -> bool:
    """Whether ``clouds`` calls for a result per file, as even a folder of one does."""
    return len(cloud_files(clouds)) > 1 or any(path.is_dir() for path in given_paths(clouds))


def in_memory(clouds: Clouds) -> Cloud:
    """``clouds``, which holds points rather than paths, as a ``Cloud``."""
    return clouds if isinstance(clouds, Cloud) else as_cloud(np.asarray(clouds))
