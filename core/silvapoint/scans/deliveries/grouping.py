"""Sort the files of a delivery into surveys, in each of which a tree is counted once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.progress import Progress, silent
from silvapoint.scans.deliveries.coordinate_systems import coordinate_systems
from silvapoint.scans.deliveries.file_pairs import FilePairs, Pair
from silvapoint.scans.deliveries.footprints import VOXEL
from silvapoint.scans.deliveries.overlaps import Kind
from silvapoint.scans.deliveries.registration import coincidence
from silvapoint.scans.deliveries.seams import WIDEST_GAP, WIDEST_OVERLAP, Seam
from silvapoint.scans.deliveries.visits import are_months_apart, evidence_of_positions
from silvapoint.terrain.boxes import (
    beyond,
    intersection,
    intersection_over_union,
    sides,
    without_buffers,
)

WIDEST_GAP_IN_PLOT = 50.0  # metres between the files of one plot
MOSTLY_OVERLAPPING = 0.5  # intersection over union of two boxes
NAMES_SHOWN = 4


@dataclass(frozen=True)
class Survey:
    """Files that show one piece of forest at one time.

    Attributes
    ----------
    files
        In the order in which they were given.
    cores
        (F, 4) west, south, east and north in metres: the box of each tile without its buffer.
        A place belongs to the tile ``beyond(place, cores).argmin()``. None for a lone file, and
        for files that such boxes cannot describe, such as scan positions and rotated tiles.
    """

    files: tuple[Path, ...]
    cores: np.ndarray | None = None


def group_files(
    files: Sequence[Path],
    units: tuple[str, str],
    adjacent: bool = True,
    one_plot: bool = False,
    progress: Progress = silent,
) -> list[Survey]:
    """The surveys among ``files``, in the order of their first files. Each file is in exactly one.

    Tiles, with or without buffers, are joined, and so are registered scan positions. Other files
    stay alone, as does one that cannot be read.

    Parameters
    ----------
    files
        Point clouds in any readable format.
    units
        Of x and y, and of z: keys of ``METRES_PER``, or "auto".
    adjacent
        If False, every file stays alone and none is read.
    one_plot
        Join all files.
    progress
        Told which file is being read.

    Raises
    ------
    SilvapointError
        If files show the same place, and nothing tells whether they are scan positions or dates;
        or if ``one_plot`` is set for files that cannot be one plot.
    """
    if one_plot and not adjacent:
        raise SilvapointError(
            "--one-plot (one_plot=True) joins all files, and --no-adjacent (adjacent=False) keeps "
            "them all apart. Give only one of them."
        )
    if len(files) < 2 or not adjacent:
        return [Survey((path,)) for path in files]
    pairs = FilePairs(files, units, progress)
    groups = _Groups(len(files))
    seams = _join_tiles(pairs, groups)
    tile_sets = groups.labels.copy()
    if one_plot:
        _check_one_plot(pairs)
        rows = sorted(pairs.headers)
        groups.join((rows[0], row) for row in rows[1:])
        evidence = {}
    else:
        evidence = _join_positions(pairs, groups)
        _warn_of_copies(pairs, groups)
        _warn_of_mixed_systems(pairs)

    surveys = []
    for rows in groups.members():
        cores = None
        if len(rows) > 1:
            are_tiles = len(set(tile_sets[rows])) == 1
            if are_tiles or not _overlap_across(pairs, rows, tile_sets):
                cores = _cores(pairs, rows, seams)
            if are_tiles:
                _note_tiles(pairs, rows, cores)
            else:
                _note_plot(rows, evidence)
        surveys.append(Survey(tuple(files[row] for row in rows), cores))
    return surveys


class _Groups:
    """Disjoint sets of rows. Rows with the same label are in one set."""

    def __init__(self, count: int) -> None:
        self.labels = np.arange(count)

    def together(self, pair: Pair) -> bool:
        return bool(self.labels[pair[0]] == self.labels[pair[1]])

    def join(self, links: Iterable[Pair], unless: Sequence[Pair] = ()) -> None:
        """Join the sets of each link in turn, ``unless`` that puts one of these pairs in one."""
        forbidden = np.array(unless, int).reshape(-1, 2)
        for i, j in links:
            if not self.together((i, j)):
                joined = np.where(self.labels == self.labels[j], self.labels[i], self.labels)
                first, second = joined[forbidden].T
                if not ((first == joined[i]) & (second == joined[i])).any():
                    self.labels = joined

    def members(self) -> list[list[int]]:
        rows_by_label = defaultdict(list)
        for row, label in enumerate(self.labels):
            rows_by_label[label].append(row)
        return list(rows_by_label.values())


def _without_copies(pairs: FilePairs, *kinds: Kind) -> list[Pair]:
    """The pairs of these ``kinds``, leaving out every file that is a copy of an earlier one."""
    copies = {later for _, later in pairs.of_kind(Kind.COPIES)}
    return [pair for pair in pairs.of_kind(*kinds) if copies.isdisjoint(pair)]


def _months_apart(pairs: FilePairs, pair: Pair) -> bool:
    first, second = (pairs.footprints.get(row) for row in pair)
    return first is not None and second is not None and are_months_apart(first, second)


def _common_start(first: str, second: str) -> int:
    """How many characters two names share before they first differ."""
    differences = (k for k, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _join_tiles(pairs: FilePairs, groups: _Groups) -> list[Pair]:
    """Join tiles, but never two files that cover the same ground. Returns the seams."""

    def count(row: int) -> int:
        return pairs.headers[row].count

    def strength(pair: Pair) -> tuple[bool, Seam, int, int]:
        """Where two files could be the next tile, the one with the better claim is taken."""
        same_date, seam = not _months_apart(pairs, pair), pairs.relations[pair].seam
        alike = _common_start(*(str(pairs.files[row]) for row in pair))
        return same_date, seam, alike, min(map(count, pair))

    seams = _without_copies(pairs, Kind.TILES)
    weak = [pair for pair in seams if pairs.relations[pair].seam is Seam.WEAK]
    strong = [pair for pair in seams if pairs.relations[pair].seam is not Seam.WEAK]
    tiles = {row for pair in strong for row in pair}
    # A narrow tile at the edge of a survey can lie wholly within the buffer of its neighbour.
    end_pieces = _without_copies(pairs, Kind.END_PIECE)
    strong += [pair for pair in end_pieces if max(pair, key=count) in tiles]
    buffered = {row for pair in strong if pairs.relations[pair].seam is Seam.BUFFER for row in pair}
    subsets = _without_copies(pairs, Kind.END_PIECE, Kind.SUBSET)
    strong += [pair for pair in subsets if buffered.issuperset(pair)]
    tiles |= buffered
    # A weak seam is enough for a sliver of a survey, but not for two trees that touch.
    seams = strong + [pair for pair in weak if not tiles.isdisjoint(pair)]
    seams.sort(key=strength, reverse=True)
    covering = pairs.of_kind(Kind.END_PIECE, Kind.SUBSET, Kind.SAME_PLACE, Kind.CONFLICTING)
    groups.join(seams, unless=sorted(set(covering) - set(seams)))
    return [pair for pair in seams if groups.together(pair)]


def _join_positions(pairs: FilePairs, groups: _Groups) -> dict[int, str]:
    """Join scan positions. Returns, by row, what shows that a file is one."""
    links, other_dates, undecided = [], [], set()
    evidence: dict[int, str] = {}
    for i, j in _without_copies(pairs, Kind.SAME_PLACE):
        paths = pairs.files[i], pairs.files[j]
        if _months_apart(pairs, (i, j)):
            other_dates.append((i, j))
        elif found := evidence_of_positions(paths, pairs.footprints[i], pairs.footprints[j]):
            links.append((i, j))
            evidence[i] = evidence[j] = found
        else:
            undecided |= {i, j}
    if undecided:
        raise SilvapointError(
            f"{_names(pairs, undecided)} show the same place with different points. If they are "
            "scan positions of one plot, use --one-plot (in Python one_plot=True). If they are "
            "different dates or to be taken separately, use --no-adjacent (adjacent=False)."
        )
    if other_dates:
        names = _names(pairs, {row for pair in other_dates for row in pair})
        messages.note(f"{names} show the same place months apart. Each date is taken separately.")
    groups.join(links, unless=other_dates)
    return evidence


def _warn_of_copies(pairs: FilePairs, groups: _Groups) -> None:
    copies = pairs.of_kind(Kind.COPIES, Kind.SUBSET, Kind.END_PIECE)
    if rows := {row for pair in copies if not groups.together(pair) for row in pair}:
        messages.warn(
            f"{_names(pairs, rows)} hold the same points, wholly or in part, and are each counted. "
            "Leave out the copies to count each tree once."
        )


def _warn_of_mixed_systems(pairs: FilePairs) -> None:
    systems = coordinate_systems(pairs.headers)
    meeting = [
        pair
        for pair in pairs.within(WIDEST_GAP)
        if systems[pair[0]] != systems[pair[1]]
        and all(pairs.headers[row].frame.wkt for row in pair)
    ]
    if meeting:
        messages.warn(
            f"{_names(pairs, {row for pair in meeting for row in pair})} meet, but their CRSs "
            "differ, so they are taken separately. If they are one survey, give them one CRS."
        )


def _check_one_plot(pairs: FilePairs) -> None:
    """Raise if the files are clearly not parts of one plot."""
    rows = sorted(pairs.headers)
    systems = coordinate_systems(pairs.headers)
    near = _Groups(len(pairs.files))
    near.join(pairs.within(WIDEST_GAP_IN_PLOT))
    for row in rows[1:]:
        pair = rows[0], row
        if systems[row] != systems[rows[0]]:
            raise SilvapointError(
                f"{_names(pairs, pair)} cannot be one plot: their coordinate systems or units "
                "differ. Reproject them to one system, or leave out --one-plot (one_plot=True)."
            )
        if not near.together(pair):
            raise _not_registered(pairs, pair, f"they are over {WIDEST_GAP_IN_PLOT:.0f} m apart")

    related = {
        row
        for pair, relation in pairs.relations.items()
        if relation.kind not in (Kind.UNRELATED, Kind.CONFLICTING)
        for row in pair
    }
    conflicts = defaultdict(list)
    for pair in pairs.of_kind(Kind.CONFLICTING):
        first, second = (pairs.footprints[row] for row in pair)
        if (
            not related.issuperset(pair)
            and intersection_over_union(first.box, second.box) > MOSTLY_OVERLAPPING
            and coincidence(first, second).out_of_register
        ):
            for row in set(pair) - related:
                conflicts[row].append(pair)
    for found in conflicts.values():
        # A cut-out tree overlaps a neighbour or two; an unregistered scan overlaps most others.
        if len(found) >= (len(rows) - 1) / 2:
            raise _not_registered(pairs, found[0], "they overlap, but their trees do not coincide")


def _not_registered(pairs: FilePairs, pair: Pair, reason: str) -> SilvapointError:
    return SilvapointError(
        f"{_names(pairs, pair)} cannot be one plot: {reason}. Register the scans to each other "
        "first, or leave out --one-plot (one_plot=True)."
    )


def _overlap_across(pairs: FilePairs, rows: list[int], tile_sets: np.ndarray) -> bool:
    """Whether any files of ``rows`` overlap that are not tiles of one set."""
    members = set(rows)
    return any(
        sides(intersection(pairs.headers[i].box, pairs.headers[j].box)).min() > 0
        for i, j in pairs.relations
        if members.issuperset((i, j)) and tile_sets[i] != tile_sets[j]
    )


def _cores(pairs: FilePairs, rows: list[int], seams: list[Pair]) -> np.ndarray | None:
    """The tiles' boxes without buffers, if those leave every point to a tile that holds it."""
    members = set(rows)
    inner = [pairs.relations[pair] for pair in seams if pair[0] in members]
    if any(relation.rotated and relation.seam > Seam.WEAK for relation in inner):
        return None
    boxes = np.array([pairs.headers[row].box for row in rows])
    footprints = [pairs.footprints.get(row) for row in rows]
    unflagged = [
        footprint.unflagged_box if footprint else box
        for footprint, box in zip(footprints, boxes, strict=True)
    ]
    cores = without_buffers(np.array(unflagged))
    for footprint, core in zip(footprints, cores, strict=True):
        if footprint is not None:
            xyz = footprint.sample[:: 1 + len(footprint.sample) // 500]
            xyz = xyz[beyond(xyz, core) > 0]
            owner = beyond(xyz[:, None], cores).argmin(axis=1)
            if (beyond(xyz, boxes[owner]) > VOXEL).any():
                return None
    return cores


def _note_tiles(pairs: FilePairs, rows: list[int], cores: np.ndarray | None) -> None:
    text = f"{len(rows)} files are tiles of one survey"
    if cores is not None:
        margins = np.abs(np.array([pairs.headers[row].box for row in rows]) - cores)
        buffers = margins[margins > WIDEST_OVERLAP / 2]
        if len(buffers):
            text += f", with buffers of {np.median(buffers):.1f} m"
    messages.note(f"{text}.")


def _note_plot(rows: list[int], evidence: dict[int, str]) -> None:
    if signs := sorted({evidence[row] for row in rows if row in evidence}):
        by = " and ".join(signs)
        messages.note(f"{len(rows)} files are scan positions of one plot, going by their {by}.")
    else:
        messages.note(f"{len(rows)} files are taken as one plot.")


def _names(pairs: FilePairs, rows: Iterable[int]) -> str:
    """A few of two or more files, with their folders if the names alone do not tell them apart."""
    paths = [pairs.files[row] for row in sorted(rows)]
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        names = [str(path) for path in paths]
    if len(names) > NAMES_SHOWN:
        names[NAMES_SHOWN - 1 :] = [f"{len(names) - NAMES_SHOWN + 1} more files"]
    return f"{', '.join(names[:-1])} and {names[-1]}"
