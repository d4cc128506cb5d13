"""Find the stems of a scan.

The search is greedy. Seeds are taken in order of quality, and each is tracked up and down. A track
is accepted if it stands on the ground, has enough evidence and joins no earlier stem. Its points
are then withheld from later seeds.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Component
from silvapoint.scans.thinning import Thinned
from silvapoint.trees.stems.arcs import is_wide_arc
from silvapoint.trees.stems.moment_fit import fit_by_moments
from silvapoint.trees.stems.point_index import index_points
from silvapoint.trees.stems.sections import MAX_SPACING, is_valid_fit, unfitted
from silvapoint.trees.stems.seeds import (
    MAX_SEED_HEIGHT,
    MIN_REMAINING_SUPPORT,
    find_seeds,
    fit_seed,
    refit,
)
from silvapoint.trees.stems.tracking import BLURRED_STEM, MAX_COUNTED_STEPS, STEM, track_from
from silvapoint.trees.stems.tracks import (
    RADIUS,
    assign_to_track,
    clean_length,
    deviation_from_line,
    fitted_sections,
    median_fit,
    median_turn,
    segment_lengths,
    track_row,
)
from silvapoint.trees.stems.vectors import UP, norm, normalised

BREAST_HEIGHT = 1.3  # metres

# The constants below were set by hand, mostly against simulated trees and plots.
DIAMETER_SECTIONS = 5  # nearest to breast height, whose median is a stem's diameter
BLURRED_MARGIN = 0.05  # further metres round a blurred stem whose points belong to it

# Standing on the ground. The clearance is the height of a track's lower end.
MIN_STEM_LENGTH = 1.5  # metres that must be seen; less is a stump
MAX_LEAN = np.radians(50)
LEAN_LENGTH = 2.0  # metres from the lower end over which the lean is measured
CLEARANCE = 0.4  # metres allowed,
CLEARANCE_PER_METRE = 0.5  # plus this per metre seen,
MAX_CLEARANCE = 4.0  # up to this
NO_GROUND_CLEARANCE = 0.3  # the same three in a scan without ground
NO_GROUND_CLEARANCE_PER_METRE = 0.15
NO_GROUND_MAX_CLEARANCE = 1.5
NO_GROUND_DEPTH = 1.0  # metres that a stem is tracked below the surface that stands in for ground

# Evidence: a stem needs a clean_length, and more if it turns much.
MIN_CLEAN_LENGTH = 0.7  # metres
CLEAN_LENGTH_PER_TURN = 22.0  # metres per radian of median_turn
# The short sections of a thin, branchy stem turn much, although it is straight as a whole. These
# three were fitted on an 8 cm pine in rotated copies of one real plot.
POLE_COVERAGE = 0.6
POLE_DEVIATION = 0.04  # metres
POLE_CLEAN_LENGTH = 1.5  # metres
# Chance circles in a thicket have a high error and a low inlier share.
THICKET_RELATIVE_ERROR = 0.09
THICKET_INLIER_SHARE = 0.8

# Joining another stem.
JOIN_EXTENSIONS = (0.15, 0.3, 0.5)  # metres beyond a track's ends that are tested too
JOIN_MAX_BASE_DISTANCE = 10.0  # metres; stems farther apart are not compared
JOIN_MAX_HEIGHT_DIFFERENCE = 0.25  # metres between two sections
JOIN_DISTANCE_PER_RADIUS = 0.7  # from the track's axis to the other stem's bark

# The fallback for a single tree.
FALLBACK_MIN_POINTS = 100  # of wood
FALLBACK_SKIPPED_POINTS = 10  # the very lowest, which may be noise
FALLBACK_BASE_SIZE = 0.15  # metres round the lowest point
FALLBACK_MIN_RADIUS = 0.01  # metres
FALLBACK_UNCERTAINTY = 0.4  # share of the radius
FALLBACK_MIN_INLIER_SHARE = 0.8


@dataclass(frozen=True)
class Stem:
    """A ``track`` (S, 8) from the base up."""

    track: np.ndarray

    @property
    def xyz(self) -> np.ndarray:
        """The centres (S, 3) of the sections."""
        return self.track[:, :3]

    @property
    def diameter(self) -> float:
        """Roughly that at breast height, in metres; 0 if no section was fitted."""
        fitted = fitted_sections(self.track)
        if not len(fitted):
            return 0.0
        nearest = np.argsort(np.abs(fitted[:, 2] - self.track[0, 2] - BREAST_HEIGHT))
        return 2 * float(np.median(fitted[nearest[:DIAMETER_SECTIONS], RADIUS]))


def _has_enough_evidence(track: np.ndarray) -> bool:
    """Whether a track is better than those that chance finds among twigs."""
    fit = median_fit(track)
    is_thicket = (
        fit.relative_error > THICKET_RELATIVE_ERROR and fit.inlier_share < THICKET_INLIER_SHARE
    )
    if is_thicket:
        return False
    lower_part = track[track[:, 2] < track[1, 2] + MAX_SEED_HEIGHT]
    required = max(MIN_CLEAN_LENGTH, CLEAN_LENGTH_PER_TURN * median_turn(lower_part))
    if fit.coverage > POLE_COVERAGE and deviation_from_line(lower_part) < POLE_DEVIATION:
        required = min(required, POLE_CLEAN_LENGTH)
    return clean_length(track) >= required


def _joins_any(track: np.ndarray, stems: list[Stem]) -> bool:
    """Whether a track, extended a little, runs into one of ``stems``: a fork or a buttress."""
    xyz = track[:, :3]
    beyond_ends = [
        end + normalised(end - inner) * distance
        for end, inner in ((xyz[0], xyz[2]), (xyz[-1], xyz[-3]))
        for distance in JOIN_EXTENSIONS
    ]
    centres = np.vstack([xyz, *beyond_ends])
    radius = np.append(track[:, RADIUS], np.full(len(beyond_ends), np.median(track[:, RADIUS])))
    for stem in stems:
        if norm(stem.xyz[0] - xyz[0]) < JOIN_MAX_BASE_DISTANCE:
            offset = centres[:, None] - stem.xyz
            is_level = np.abs(offset[..., 2]) < JOIN_MAX_HEIGHT_DIFFERENCE
            to_bark = np.hypot(offset[..., 0], offset[..., 1]) - stem.track[:, RADIUS]
            if (is_level & (to_bark < JOIN_DISTANCE_PER_RADIUS * radius[:, None])).any():
                return True
    return False


def _base_direction(track: np.ndarray) -> np.ndarray:
    """The unit vector (3,) up the lowest part of a track."""
    row = int(np.searchsorted(np.cumsum(segment_lengths(track)), LEAN_LENGTH)) + 1
    return normalised(track[min(row, len(track) - 1), :3] - track[0, :3])


def _is_standing(track: np.ndarray, ground_z: float, has_ground: bool) -> bool:
    """Whether a track is long and upright enough for a stem, and starts near the ground."""
    seen = np.minimum(segment_lengths(track), MAX_COUNTED_STEPS * MAX_SPACING).sum()
    if has_ground:
        max_clearance = min(CLEARANCE + CLEARANCE_PER_METRE * seen, MAX_CLEARANCE)
    else:
        max_clearance = min(
            NO_GROUND_CLEARANCE + NO_GROUND_CLEARANCE_PER_METRE * seen, NO_GROUND_MAX_CLEARANCE
        )
    return bool(
        seen >= MIN_STEM_LENGTH
        and track[0, 2] - ground_z <= max_clearance
        and _base_direction(track)[2] >= np.cos(MAX_LEAN)
    )


def _extend_to_ground(track: np.ndarray, ground_z: float) -> None:
    """Move a track's lower end along its axis to the ground, unless a fit lies below that."""
    if track[1, 2] > ground_z:
        direction = _base_direction(track)
        track[0, :3] -= direction * (track[0, 2] - ground_z) / direction[2]


def find_stems(scan: Thinned) -> list[Stem]:
    """The stems of ``scan``, thickest first. Stems that join count as one."""
    wood = index_points(scan.xyz[scan.component == Component.WOOD])
    has_ground = scan.height is not None
    stems: list[Stem] = []
    for section, ground_z, blurred in find_seeds(scan, wood):
        # Its points may have been assigned to a stem in the meantime.
        seed = fit_by_moments(wood, section) if blurred else refit(wood, section)
        if not is_valid_fit(seed) or seed.support < MIN_REMAINING_SUPPORT * section.support:
            continue
        min_z = ground_z if has_ground else ground_z - NO_GROUND_DEPTH
        track = track_from(wood, seed, min_z, BLURRED_STEM if blurred else STEM)
        if not _is_standing(track, ground_z, has_ground):
            continue
        if has_ground:
            _extend_to_ground(track, ground_z)
        if _has_enough_evidence(track) and not (
            _joins_any(track, stems) or is_wide_arc(wood, track)
        ):
            assign_to_track(wood, track, 0, BLURRED_MARGIN if blurred else 0.0)
            stems.append(Stem(track))
    return sorted(stems, key=lambda stem: -stem.diameter)


def fallback_stem(scan: Thinned) -> list[Stem]:
    """At most one stem at the lowest wood, for a small or sparse single tree, or a branch.

    If no cylinder fits there, it is an unfitted stub, from which the skeleton leads on.
    """
    xyz = scan.xyz[scan.component == Component.WOOD]
    if len(xyz) < FALLBACK_MIN_POINTS:
        return []
    lowest = xyz[np.argsort(xyz[:, 2], kind="stable")[FALLBACK_SKIPPED_POINTS]]
    base = xyz[np.linalg.norm(xyz - lowest, axis=1) < FALLBACK_BASE_SIZE]
    centre = base.mean(axis=0)
    radius = max(float(np.hypot(*(base - centre)[:, :2].T).mean()), FALLBACK_MIN_RADIUS)
    wood = index_points(xyz)
    seed = fit_seed(wood, centre, UP, radius, FALLBACK_UNCERTAINTY)
    if is_valid_fit(seed) and seed.inlier_share > FALLBACK_MIN_INLIER_SHARE:
        return [Stem(track_from(wood, seed, -NO_GROUND_DEPTH, STEM))]
    elevations = (base[:, 2].min(), centre[2], base[:, 2].max())
    stub = [unfitted(np.append(centre[:2], z), UP, radius) for z in elevations]
    return [Stem(np.array([track_row(section) for section in stub]))]
