"""Let the adjacent files of one survey see across their borders."""

from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io.files import reading
from silvapoint.io.source import PIECE, is_las
from silvapoint.io.units import in_metres, metres_per_unit
from silvapoint.scans.labelling import Labeller
from silvapoint.scans.spill import Portion
from silvapoint.terrain.boxes import beyond
from silvapoint.woodleaf.segmentation import KNOWN
from silvapoint.woodleaf.suitability import near_the_rest
from silvapoint.woodleaf.tiles import BUFFER
from silvapoint_models.geometry.voxels import voxelise

WIDEST_SEAM = 0.5  # metres between the boxes of files that were cut from one cloud, or of overlap
# A tile has points flush with its box where it was cut; a tree touches its box with a few twigs.
# On real files that was 4 m or more for quarters of plots, and under 2 m for cut-out trees.
SHORTEST_CUT = 2.5  # metres
FLUSH, CUT_STEP = 0.05, 0.25  # metres from a side of the box, and along it
RIMS_KEPT = 12  # in memory


class Borders:
    """LAS and LAZ files of one CRS are adjacent if their boxes meet but do not overlap, and
    either was cut along a straight line.

    Scans in local coordinates of their own overlap, and so lend each other nothing.
    """

    def __init__(self, files: list[Path], labeller: Labeller) -> None:
        from silvapoint.io.points.las import frame_of, open_las

        self._labeller, self._boxes, self._systems = labeller, {}, {}
        self._was_cut = cache(self._find_cut)
        self._rim = lru_cache(RIMS_KEPT)(self._read_rim)
        for file in filter(is_las, files if len(files) > 1 else []):
            try:
                with reading(file), messages.collected(pass_on=False), open_las(file) as reader:
                    header, frame = reader.header, frame_of(reader.header)
                corners = np.array([header.mins, header.maxs])
                corners = corners * metres_per_unit(corners, frame, *labeller.units)
            except SilvapointError:
                continue  # its own turn will say what is wrong
            self._boxes[file], self._systems[file] = (
                np.r_[corners[:, :2].ravel(), corners[:, 2]],
                frame,
            )

    def box(self, file: Path) -> np.ndarray:
        """West, south, east and north, in metres."""
        return self._boxes[file][:4]

    def neighbours(self, file: Path) -> list[Path]:
        if file not in self._boxes:
            return []
        own, boxes = self._boxes[file], np.array(list(self._boxes.values()))
        shared = np.minimum(own[[2, 3, 5]], boxes[:, [2, 3, 5]]) - np.maximum(
            own[[0, 1, 4]], boxes[:, [0, 1, 4]]
        )
        meeting = (np.abs(shared[:, :2].min(axis=1)) < WIDEST_SEAM) & (shared[:, 2] > 0)
        found = (other for other, meets in zip(self._boxes, meeting, strict=True) if meets)
        return [
            other
            for other in found
            if other != file
            and self._systems[other] == self._systems[file]
            and (self._was_cut(file) or self._was_cut(other))
        ]

    def _find_cut(self, file: Path) -> bool:
        """Whether points lie flush with a side of the file's box over ``SHORTEST_CUT``."""
        from silvapoint.io.points.las import read_pieces

        steps: list[set[float]] = [set() for _ in self.box(file)]
        with suppress(SilvapointError), reading(file), messages.collected(pass_on=False):
            for cloud in read_pieces(file, PIECE // 10):  # a tile soon shows its cut
                xyz = in_metres(cloud.xyz, cloud.frame, *self._labeller.units)
                for side, edge in enumerate(self.box(file)):
                    across, along = xyz[:, side % 2], xyz[:, 1 - side % 2]
                    steps[side].update(np.unique(along[np.abs(across - edge) < FLUSH] // CUT_STEP))
                if max(map(len, steps)) * CUT_STEP >= SHORTEST_CUT:
                    return True
        return False

    def _read_rim(self, file: Path) -> Portion:
        """One point of each voxel near the edge of ``file``."""
        from silvapoint.io.points.las import read_pieces

        rims = [(np.empty((0, 3)), np.empty(0, np.uint8))]
        try:
            with reading(file), messages.collected(pass_on=False):
                for cloud in read_pieces(file, PIECE):
                    own = self._labeller.portion_of(cloud)
                    rim = own.usable & (beyond(own.xyz, self.box(file)) > -BUFFER - WIDEST_SEAM)
                    rows = np.flatnonzero(rim)[near_the_rest(own.xyz[rim])]
                    rows = rows[np.unique(voxelise(own.xyz[rows])[1], return_index=True)[1]]
                    rims.append((own.xyz[rows], own.mark[rows] & KNOWN))
        except SilvapointError:
            del rims[1:]
        xyz, mark = map(np.concatenate, zip(*rims, strict=True))
        return Portion(xyz, mark, np.ones(len(xyz), bool))

    def context(self, file: Path) -> Portion | None:
        """The points of its neighbours that lie round ``file``."""
        parts = [
            (rim.xyz[near], rim.mark[near])
            for rim in map(self._rim, self.neighbours(file))
            for near in [beyond(rim.xyz, self.box(file)) < BUFFER]
        ]
        if not any(len(xyz) for xyz, _ in parts):
            return None
        xyz, mark = map(np.concatenate, zip(*parts, strict=True))
        return Portion(xyz, mark, np.ones(len(xyz), bool))
