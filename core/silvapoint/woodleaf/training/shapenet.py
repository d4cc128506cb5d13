"""ShapeNet-55 as Point-BERT distributes it: shapenet_pc/CATEGORY-ID.npy, in the unit sphere."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint.io import read_cloud
from silvapoint.woodleaf.training.examples import Example

_NAME = re.compile(r"(\d{8})-\w+\.npy")


def is_shape(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


class Shapes(Sequence[Example]):
    """Each file is read when it is needed: together they hold gigabytes."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = sorted(paths, key=lambda path: path.name)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Shapes(self.paths[index])
        xyz = read_cloud(self.paths[index]).xyz[:, [0, 2, 1]].astype(np.float32)  # y is up there
        return Example(xyz, np.full(len(xyz), -1, np.int8), kind=self.paths[index].name[:8])
