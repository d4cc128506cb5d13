"""Tidy wood probabilities by their neighbourhoods, with the steps and settings of points2SBL."""

from collections.abc import Collection

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from silvapoint.errors import SilvapointError
from silvapoint_models.parallel import core_count

STEPS = ("outliers", "smooth", "support", "components")
UNCERTAIN = (0.2, 0.65)
LEAST_SUPPORT = 0.28  # share of wood among 16 neighbours
LINK, FEWEST_LINKED, CONFIDENT = 0.12, 24, 0.8  # metres, points, probability
_ROWS = 200_000


def parse_steps(text: str) -> frozenset[str]:
    words = set(text.lower().replace(",", " ").split()) - {"none"}
    if unknown := words - {*STEPS, "all"}:
        raise SilvapointError(
            f"There is no refinement '{min(unknown)}'. Set 'refine' to none, all, or some "
            f"of {','.join(STEPS)}."
        )
    return frozenset(STEPS if "all" in words else words)


def _around(
    tree: KDTree, rows: np.ndarray, count: int, values: np.ndarray | None = None
) -> np.ndarray:
    """For each of ``rows``, the mean of its neighbours' ``values``, or else of their distances."""
    means = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), _ROWS):
        chunk = slice(start, start + _ROWS)
        gaps, near = tree.query(
            tree.data[rows[chunk]], range(1, min(count, tree.n) + 1), workers=core_count()
        )
        means[chunk] = (gaps if values is None else values[near]).mean(axis=1)
    return means


def outliers(xyz: np.ndarray) -> np.ndarray:
    """Which points (N,) are unusually far from their neighbours, by three standard deviations."""
    gaps = _around(KDTree(xyz, balanced_tree=False), np.arange(len(xyz)), 16)
    return gaps > gaps.mean() + 3 * gaps.std()


def _weak_fragments(xyz: np.ndarray, probability: np.ndarray) -> np.ndarray:
    near = KDTree(xyz, balanced_tree=False).query(
        xyz, 12, distance_upper_bound=LINK, workers=core_count()
    )[1]
    rows, ranks = np.nonzero(near < len(xyz))
    links = sparse.coo_array((np.ones(len(rows), bool), (rows, near[rows, ranks])), (len(xyz),) * 2)
    part = sparse.csgraph.connected_components(links, directed=False)[1]
    sizes = np.bincount(part)
    return ((sizes < FEWEST_LINKED) & (np.bincount(part, probability) < CONFIDENT * sizes))[part]


def refined(xyz: np.ndarray, probability: np.ndarray, steps: Collection[str]) -> np.ndarray:
    """``probability`` (N,) after ``steps``. Wood that is turned down gets 0.5, which is leaf."""
    if not set(steps) - {"outliers"}:
        return probability
    tree, result = KDTree(xyz, balanced_tree=False), probability.copy()
    if "smooth" in steps:
        rows = np.flatnonzero((UNCERTAIN[0] < result) & (result < UNCERTAIN[1]))
        result[rows] = _around(tree, rows, 24, probability)
    if "support" in steps:
        rows = np.flatnonzero(result > 0.5)
        result[rows[_around(tree, rows, 16, result > 0.5) < LEAST_SUPPORT]] = 0.5
    if "components" in steps and len(rows := np.flatnonzero(result > 0.5)):
        result[rows[_weak_fragments(xyz[rows], result[rows])]] = 0.5
    return result
