"""Label a scan's voxels: first the noise, then the ground, then wood and leaves."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from silvapoint import messages
from silvapoint.io.disk_array import LongArray
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion
from silvapoint.scans import marks as flags
from silvapoint.scans.options import LabelOptions
from silvapoint.scans.prediction import PLANT, predict_wood
from silvapoint.scans.screening.checks import overview_codes, screen
from silvapoint.scans.storage import PointStore
from silvapoint.scans.voxels import ScanVoxels, pool_points
from silvapoint.terrain import Surface, detect_ground, surface_through
from silvapoint.woodleaf.prediction import Predictor
from silvapoint_models.geometry.pyramid import NEIGHBOURS

# Labels that put more of a scan than this share so far under their "ground" mean something else.
MOST_BURIED, BURIED_DEPTH = 0.25, 0.5
_GIVEN_GROUND = flags.GIVEN[Component.GROUND]


@dataclass(frozen=True)
class VoxelLabels:
    """``cover`` is ``PLANT``, ground or unusable. Without ``wood_prob`` all plants are wood."""

    store: PointStore
    voxels: ScanVoxels
    cover: LongArray
    wood_prob: LongArray | None
    surface: Surface | None
    ground_was_given: bool

    def per_point(self, group: int, values: np.ndarray) -> np.ndarray:
        """``values`` (M,) of a group's voxels, for its points (N,)."""
        return values.repeat(self.voxels.point_count.gather(self.voxels.rows_of(group)))

    def of_points(self, group: int, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The component and wood_prob (N,) of a group's points, which have ``marks`` (N,)."""
        rows = self.voxels.rows_of(group)
        cover = self.cover.gather(rows)
        probability = (cover == PLANT).astype(np.float32)
        if self.wood_prob is not None:
            probability = self.wood_prob.gather(rows)
        component = np.where(cover == PLANT, (probability > 0.5).astype(np.int8), cover)
        component[np.isnan(probability)] = Component.UNUSABLE
        component = self.per_point(group, component)
        if marks.any():
            self._apply_marks(component, marks)
        return component, self.per_point(group, np.nan_to_num(probability))

    def _apply_marks(self, component: np.ndarray, marks: np.ndarray) -> None:
        usable = component != Component.UNUSABLE
        # Labels that know no ground get the ground that was found.
        takes_label = usable if self.ground_was_given else usable & (component != Component.GROUND)
        for label, flag in flags.GIVEN.items():
            applies = usable if label == Component.UNUSABLE else takes_label
            component[applies & (marks & flag > 0)] = label
        for label, flag in flags.CORRECTED.items():
            component[usable & (marks & flag > 0)] = label

    def heights(self, xyz: np.ndarray) -> np.ndarray | None:
        """Metres (N,) above the ground of ``xyz`` (N, 3), from the scan's origin."""
        return None if self.surface is None else self.surface.heights(xyz)


def _usable_cover(voxels: ScanVoxels, noise: np.ndarray, cover: LongArray) -> None:
    for rows in voxels.groups():
        given = voxels.marks.gather(rows) & flags.ANY_GIVEN
        unusable = given == flags.GIVEN[Component.UNUSABLE]
        if len(noise):
            unusable |= np.isin(overview_codes(voxels.code.gather(rows)), noise)
        cover.scatter(rows, np.where(unusable, np.int8(Component.UNUSABLE), np.int8(PLANT)))


def _take_given_ground(voxels: ScanVoxels, cover: LongArray) -> None:
    for rows in voxels.groups():
        values = cover.gather(rows)
        is_ground = (values == PLANT) & (voxels.marks.gather(rows) & _GIVEN_GROUND > 0)
        cover.scatter(rows, np.where(is_ground, np.int8(Component.GROUND), values))


def _find_ground(voxels: ScanVoxels, cover: LongArray, has_class_2: bool) -> None:
    def chunks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in voxels.groups():
            usable = cover.gather(rows) == PLANT
            xyz = voxels.xyz.gather(rows)
            classified = voxels.marks.gather(rows) & (flags.CLASS_2 | _GIVEN_GROUND) > 0
            yield (xyz, classified) if usable.all() else (xyz[usable], classified[usable])

    ground = detect_ground(chunks)
    if has_class_2 and not (ground and ground.used_classes):
        messages.warn("Class 2 does not form a ground surface here, and was ignored.")
    if ground is None:
        return
    reflections = 0
    for rows, chunk in zip(voxels.groups(), chunks(), strict=True):
        is_ground, is_below = ground.classify(*chunk)
        values = cover.gather(rows)
        found = np.where(is_ground, np.int8(Component.GROUND), np.int8(PLANT))
        found[is_below] = Component.UNUSABLE
        values[values == PLANT] = found
        cover.scatter(rows, values)
        reflections += int(is_below.sum())
    if reflections:
        messages.note(f"{reflections:,} returns under the ground are reflections, and unusable.")


def _surface(voxels: ScanVoxels, cover: LongArray) -> Surface | None:
    """It rests on the labels alone, so a labelled copy of the scan gets the same heights."""
    return surface_through(
        lambda: (
            voxels.xyz.gather(rows)[cover.gather(rows) == Component.GROUND]
            for rows in voxels.groups()
        )
    )


def _is_floor(surface: Surface, voxels: ScanVoxels, cover: LongArray) -> bool:
    buried = sampled = 0
    for rows in voxels.groups():
        xyz = voxels.xyz.gather(rows)[::100][cover.gather(rows)[::100] != Component.UNUSABLE]
        buried += int(np.sum(surface.heights(xyz) < -BURIED_DEPTH))
        sampled += len(xyz)
    return buried <= MOST_BURIED * sampled


def label_voxels(
    store: PointStore,
    options: LabelOptions,
    predictor: Predictor | None,
    all_given: bool,
    units_are_stated: bool,
    progress: Progress,
) -> VoxelLabels:
    """``all_given`` says that every point has come with a label."""
    voxels = pool_points(store, portion(progress, 0, 0.05))
    cover = store.array("cover", np.int8, len(voxels))
    if len(voxels) < NEIGHBOURS:
        messages.warn(
            f"Too few points to label: {len(voxels)} at least 2 cm apart, of {NEIGHBOURS} needed."
        )
        cover.scatter([(0, len(voxels))], np.full(len(voxels), Component.UNUSABLE, np.int8))
        return VoxelLabels(store, voxels, cover, None, None, False)
    marks = np.bitwise_or.reduce(
        [np.bitwise_or.reduce(voxels.marks.gather(rows)) for rows in voxels.groups()]
    )
    ground_was_given = all_given and bool(marks & _GIVEN_GROUND)
    progress(0.05, "Checking the scan")
    refuse_sparse = options.check_density and not ground_was_given
    _usable_cover(voxels, screen(voxels, options, units_are_stated, refuse_sparse), cover)
    progress(0.08, "Finding the ground")
    if ground_was_given:
        _take_given_ground(voxels, cover)
    elif options.ground != "none":
        _find_ground(voxels, cover, bool(marks & flags.CLASS_2))
    surface = _surface(voxels, cover)
    if ground_was_given and surface and not _is_floor(surface, voxels, cover):
        messages.warn("The points labelled 2 do not form a ground surface, so it is not used.")
        surface = None
    wood_prob = None
    if predictor:
        predicting = portion(progress, 0.12, 1)
        wood_prob = store.remembered(
            "wood_prob",
            lambda: predict_wood(store, voxels, cover, predictor, options.refine, predicting),
        )
    return VoxelLabels(store, voxels, cover, wood_prob, surface, ground_was_given)
