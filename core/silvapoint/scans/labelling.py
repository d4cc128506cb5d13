"""Label a cloud as its file has it: in its own units, and with its own classes."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.io.memory import GIB
from silvapoint.io.source import Source
from silvapoint.io.units import in_metres, metres_per_unit
from silvapoint.jobs.resources import require_space
from silvapoint.jobs.resuming import load_step
from silvapoint.labels import GROUND_CLASS, UNLABELLED, Component
from silvapoint.progress import Progress
from silvapoint.scans import corrections
from silvapoint.scans.spill import Portion, Spill
from silvapoint.scans.streaming import DISK_PER_POINT
from silvapoint.woodleaf.segmentation import Segmentation, Settings, segment_points, usable_rows
from silvapoint.woodleaf.tiles import most_voxels

# Low and high noise, and the withheld flag as LAS and CloudCompare name it.
UNUSABLE_CODES = {"classification": (7, 18), "withheld": (1,), "withheld_flag": (1,)}


def codes_of(values: np.ndarray, field: str) -> np.ndarray:
    """Labels (N,) as components. Those that mean unlabelled become unusable."""
    unlabelled = np.isnan(values) | (values == UNLABELLED)
    if len(foreign := values[~unlabelled & ~np.isin(values, list(Component))]):
        raise SilvapointError(
            f"The field '{field}' holds {foreign[0]:g}, but labels must be 0 leaf, 1 wood, "
            "2 ground or -1. Set 'label_field' to another field, or to nothing to segment the scan."
        )
    return np.where(unlabelled, np.int8(Component.UNUSABLE), values).astype(np.int8)


def with_found_ground(given: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The ``given`` labels (N,), except where ground or an unusable point was ``found``."""
    return np.where(found == Component.WOOD, given.astype(np.int8), found)


@dataclass(frozen=True)
class Labeller:
    settings: Settings
    use_classes: bool
    units: tuple[str, str]

    def marks(self, cloud: Cloud) -> tuple[np.ndarray | None, np.ndarray]:
        """Which points (N,) the file calls ground, if that counts, and which noise."""
        classes = cloud.get("classification")
        known = classes == GROUND_CLASS if classes is not None and self.use_classes else None
        excluded = np.zeros(len(cloud), bool)
        for name, codes in UNUSABLE_CODES.items():
            if (values := cloud.get(name)) is not None:
                for code in codes:
                    excluded |= values == code
        return known, excluded

    def given(self, cloud: Cloud, field: str) -> np.ndarray:
        """The components (N,) that ``field`` holds. Labels that know no ground get it added."""
        component = codes_of(cloud.require(field), field)
        xyz = in_metres(cloud.xyz, cloud.frame, *self.units)
        known, excluded = self.marks(cloud)
        excluded |= component == Component.UNUSABLE
        if (component == Component.GROUND).any():
            usable = usable_rows(xyz, excluded, self.settings)
            return np.where(usable, component, np.int8(Component.UNUSABLE))
        found = segment_points(xyz, Settings(None), known, excluded).component
        return with_found_ground(component, found)

    def label(
        self, cloud: Cloud, progress: Progress, context: Portion | None = None
    ) -> Segmentation:
        """``context`` are points round the cloud, which are looked at but not labelled."""
        result = self._predict(cloud, progress, context)
        if (marked := corrections.corrections_of(cloud)) is not None:
            corrections.note_corrections(corrections.apply_corrections(marked, result.component))
        return result

    def _predict(self, cloud: Cloud, progress: Progress, context: Portion | None) -> Segmentation:
        xyz = in_metres(cloud.xyz, cloud.frame, *self.units)
        known, excluded = self.marks(cloud)
        if context is None or not len(xyz):
            return segment_points(xyz, self.settings, known, excluded, progress)
        known = np.append(np.zeros(len(xyz), bool) if known is None else known, context.mark > 0)
        excluded = np.append(excluded, ~context.usable)
        found = segment_points(
            np.vstack([xyz, context.xyz]), self.settings, known, excluded, progress
        )
        own = slice(len(xyz))
        return Segmentation(found.component[own], found.wood_prob[own], found.height[own])

    def portion_of(self, cloud: Cloud, field: str | None = None) -> Portion:
        """``cloud`` for spilling. Upper bits of marks hold ``field``, or corrections."""
        known, excluded = self.marks(cloud)
        mark = np.zeros(len(cloud), np.uint8) if known is None else known.astype(np.uint8)
        if field:
            given = codes_of(cloud.require(field), field)
            excluded, mark = excluded | (given < 0), mark | np.maximum(given, 0).astype("u1") << 1
        elif (marked := corrections.corrections_of(cloud)) is not None:
            mark |= (marked + 1).astype(np.uint8) << corrections.SPILL_SHIFT
        return Portion(in_metres(cloud.xyz, cloud.frame, *self.units), mark, ~excluded)

    def spill(
        self,
        source: Source,
        work: Path,
        files: ExitStack,
        progress: Progress,
        field: str | None = None,
        context: Portion | None = None,
    ) -> Spill:
        if load_step(work, "sorted") is None:
            require_space(work, source.count * DISK_PER_POINT + source.output_size(".laz"))

        def portions() -> Iterator[Portion]:
            for cloud, (first, _) in source.numbered_pieces():
                progress(first / source.count, "Reading")
                yield self.portion_of(cloud, field)
            yield from filter(None, [context])

        return Spill(work, files, self._anchor(source.sample), portions())

    def _anchor(self, sample: Cloud) -> np.ndarray:
        """The cloud's lowest corner, as a run in memory takes it, unless a stray sets that."""
        scale = metres_per_unit(sample.xyz, sample.frame, *self.units)
        some = sample.xyz[:: 1 + len(sample) // 10_000]
        some = some[np.isfinite(some).all(axis=1)]
        middle = np.median(some, axis=0) * scale if len(some) else np.zeros(3)
        corner = sample.las.header.mins if sample.las is not None else np.nanmin(sample.xyz, axis=0)
        return corner * scale if np.abs(corner * scale - middle).max() < 500 else middle


def points_in_memory(memory: float) -> float:
    """The largest cloud that is labelled in one go within ``memory`` GiB."""
    tile = most_voxels(memory) * 800
    return max(memory * GIB - tile - 0.4 * GIB, 0.1 * GIB) / 150
