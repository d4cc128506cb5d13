"""Cut clouds into the blocks that the published networks take, and run a network on those."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from silvapoint_models.geometry.grouping import groups_of

COLUMN = 2.0  # metres
FEWEST_POINTS = 64  # in a column; smaller ones are padded
_NEIGHBOURS = 12
_CHUNK_ROWS = 200_000


@dataclass(frozen=True)
class Block:
    xyz: np.ndarray  # (N, 3) float32, centred
    inputs: np.ndarray  # (N, 7) for a column; for an octant, ``xyz`` again


def eigenfeatures(xyz: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Linearity, planarity, scattering and curvature (M, 4) of ``rows``, from 12 neighbours."""
    tree, count, parts = KDTree(xyz, balanced_tree=False), min(_NEIGHBOURS, len(xyz)), []
    for chunk in np.array_split(rows, 1 + len(rows) // _CHUNK_ROWS):
        near = xyz[tree.query(xyz[chunk], range(1, count + 1))[1]]
        near -= near.mean(axis=1, keepdims=True)
        least, middle, most = np.linalg.eigvalsh(near.transpose(0, 2, 1) @ near).clip(1e-12).T
        shares = np.array([most - middle, middle - least, least]) / most
        parts.append(np.column_stack([*shares, least / (least + middle + most)]))
    return np.concatenate(parts, dtype=np.float32)


def column_block(xyz: np.ndarray, features: np.ndarray) -> Block:
    """Each of the seven inputs is standardised within the block, and clipped at 5."""
    centred = (xyz - xyz.mean(axis=0, dtype=float)).astype(np.float32)
    inputs = np.hstack([centred, features - features.mean(axis=0)])
    return Block(centred, (inputs / (inputs.std(axis=0) + 1e-6)).clip(-5, 5))


def octant_block(xyz: np.ndarray) -> Block:
    centred = xyz - xyz.mean(axis=0, dtype=float)
    unit = (centred / (np.linalg.norm(centred, axis=1).max() + 1e-9)).astype(np.float32)
    return Block(unit, unit)


def _grouped(rows: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    return [rows[group] for group in groups_of(keys)]


def columns(xy: np.ndarray, most: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Rows of each 2 m column of ``xy`` (N, 2), split at random into blocks of up to ``most``."""
    rows = rng.permutation(len(xy))
    for column in _grouped(rows, (xy[rows] // COLUMN).astype(np.int64) @ [1, 2**31]):
        yield from np.array_split(column, math.ceil(len(column) / most))


def octant_of(xyz: np.ndarray) -> np.ndarray:
    """Which eighth (N,) of their bounding box the points lie in."""
    return (xyz > (xyz.min(axis=0) + xyz.max(axis=0)) / 2) @ [1, 2, 4]


def octants(xyz: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Rows of blocks of up to ``most`` of the distinct points ``xyz``, by repeated halving."""
    waiting = [np.arange(len(xyz))]
    while waiting:
        rows = waiting.pop()
        if len(rows) <= most:
            yield rows
        else:
            waiting += _grouped(rows, octant_of(xyz[rows]))


def wood_logits(network: Any, blocks: Sequence[Block]) -> Any:
    """The log-odds of wood (M,) of the joined ``blocks``, as a tensor."""
    inputs = next(network.parameters()).new_tensor(
        np.concatenate([block.inputs for block in blocks])
    )
    logits = network([block.xyz for block in blocks], inputs).float()
    return logits[:, 1] - logits[:, 0]
