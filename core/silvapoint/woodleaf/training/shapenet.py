"""ShapeNet-55 as Point-BERT distributes it: shapenet_pc/CATEGORY-ID.npy, in the unit sphere."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint.io import read_cloud
from silvapoint.woodleaf.training.examples import Example

_NAME = re.compile(r"(\d{8})-\w+\.npy")


def is_shapenet_file(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def shapenet_folder(path: Path) -> Path:
    """The folder of clouds if ``path`` is the root of ShapeNet-55, and otherwise ``path``."""
    return path / "shapenet_pc" if (path / "shapenet_pc").is_dir() else path


class ShapeNetExamples(Sequence[Example]):
    """Each file is read when it is needed: together they hold gigabytes."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = sorted(paths, key=lambda path: path.name)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return ShapeNetExamples(self.paths[index])
        xyz = read_cloud(self.paths[index]).xyz[:, [0, 2, 1]].astype(np.float32)  # y is up there
        return Example(xyz, np.full(len(xyz), -1, np.int8), category=self.paths[index].name[:8])
