"""Sort the files of a delivery into surveys, in each of which a tree is counted once."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.progress import Progress, silent
from silvapoint.scans.footprints import Footprint, read_footprint
from silvapoint.scans.overlaps import Relation, relation_of
from silvapoint.scans.seams import WIDEST_GAP
from silvapoint.scans.visits import are_months_apart, evidence_of_positions
from silvapoint.terrain.boxes import pairs_within, without_buffers

JOINING = {Relation.TILES, Relation.ROTATED_TILES, Relation.SAME_PLACE}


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
        for files that such boxes cannot describe, as scan positions and rotated tiles.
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
    """The surveys among ``files``. Each file is in exactly one."""
    if one_plot and not adjacent:
        raise SilvapointError(
            "--one-plot joins all files and --no-adjacent keeps them all apart. Give only one."
        )
    if len(files) < 2 or not adjacent:
        return [Survey((path,)) for path in files]
    footprints: dict[int, Footprint] = {}
    for row, path in enumerate(files):
        progress(row / len(files), "Comparing the files")
        with suppress(SilvapointError), messages.collected(pass_on=False):
            if footprint := read_footprint(path, units, 200_000):
                footprints[row] = footprint
    rows = list(footprints)
    boxes = np.array([footprints[row].box for row in rows]).reshape(-1, 4)
    pairs = [(rows[i], rows[j]) for i, j in pairs_within(boxes, WIDEST_GAP)]
    relations = {(i, j): relation_of(footprints[i], footprints[j]) for i, j in pairs}
    links = [pair for pair in pairs if relations[pair] in JOINING]
    if not one_plot:
        links = [(i, j) for i, j in links if not are_months_apart(footprints[i], footprints[j])]
        for i, j in links:
            if relations[i, j] is Relation.SAME_PLACE and not evidence_of_positions(
                (files[i], files[j]), footprints[i], footprints[j]
            ):
                raise SilvapointError(
                    f"{files[i].name} and {files[j].name} show the same place. If they are scan "
                    "positions of one plot, use --one-plot (in Python one_plot=True). If they are "
                    "different dates or to be taken separately, use --no-adjacent (adjacent=False)."
                )
    surveys = []
    for group in [list(range(len(files)))] if one_plot else _components(len(files), links):
        kinds = {relations[pair] for pair in links if pair[0] in group}
        cores = None
        if kinds == {Relation.TILES} and all(row in footprints for row in group):
            cores = without_buffers(np.array([footprints[row].box for row in group]))
            messages.note(f"{len(group)} files are tiles of one survey.")
        surveys.append(Survey(tuple(files[row] for row in group), cores))
    return surveys


def _components(count: int, links: Iterable[tuple[int, int]]) -> list[list[int]]:
    first, second = np.array(list(links), int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    groups: dict[int, list[int]] = {}
    for row, label in enumerate(connected_components(graph, directed=False)[1]):
        groups.setdefault(label, []).append(row)
    return list(groups.values())
