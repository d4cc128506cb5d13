"""Settle what depends on all points of a file, so that it is the same for each of its pieces."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from silvapoint.io.cloud import Cloud, bounding_box
from silvapoint.io.concatenation import Dtypes, common_dtypes, converted_fields, dtypes_of
from silvapoint.io.points import ray_clouds
from silvapoint.io.points.pieces import FilePiece
from silvapoint.io.points.scanner_columns import SCANNER_COLUMNS, ScannerCollector
from silvapoint.io.points.scanner_record import has_left, warn_of_moved_points


@dataclass(frozen=True)
class FileSummary:
    count: int
    dtypes: Dtypes
    scanners: np.ndarray | None
    has_non_returns: bool  # as ray clouds do

    def finish(self, piece: FilePiece) -> Cloud:
        """``piece`` with the fields and scanners of the whole file."""
        stored = converted_fields(piece.cloud.stored, self.dtypes, len(piece.cloud))
        cloud = replace(piece.cloud, stored=stored, scanners=self.scanners)
        if self.has_non_returns:
            return ray_clouds.withhold_non_returns(cloud, piece.by_raycloudtools)
        return cloud


def summarise(path: Path, pieces: Iterable[FilePiece]) -> FileSummary:
    """Look at each of a file's ``pieces`` once. None of them is kept."""
    count, layouts, scanners, collector = 0, [], None, ScannerCollector()
    is_ray_cloud = has_zero_alpha = have_points_moved = False
    for cloud, by_raycloudtools, recorded_box in pieces:
        # The types of an empty piece say nothing, and count only until there are points.
        if not count:
            layouts = [dtypes_of(cloud.stored)]
        elif len(cloud):
            layouts.append(dtypes_of(cloud.stored))
        count += len(cloud)
        scanners = cloud.scanners  # PTX reveals them one by one, so the last piece knows most
        collector.add(cloud)
        is_ray_cloud = is_ray_cloud or by_raycloudtools or ray_clouds.has_rays(cloud)
        has_zero_alpha = has_zero_alpha or ray_clouds.has_zero_alpha(cloud, by_raycloudtools)
        if recorded_box is not None:
            have_points_moved |= has_left(bounding_box(cloud.xyz), recorded_box)

    dtypes = common_dtypes(layouts)
    if have_points_moved:
        warn_of_moved_points(path)
        scanners = None
    elif scanners is None and (scanners := collector.scanners(path)) is not None:
        dtypes = {name: dtype for name, dtype in dtypes.items() if name not in SCANNER_COLUMNS}
    return FileSummary(count, dtypes, scanners, is_ray_cloud and has_zero_alpha)
