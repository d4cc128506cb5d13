"""Run a published network over a cloud, block by block."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from silvapoint.progress import Progress
from silvapoint_models.architectures import PublishedArchitecture
from silvapoint_models.published import blocks

_BATCH_POINTS = 8192
_HALF_STEPS = np.array([[0, 0], [0.5, 0.5], [0.5, 0], [0, 0.5]])


def _batches(parts: Iterable[np.ndarray], least: int, alone: float) -> Iterator[list[np.ndarray]]:
    """Groups of ``parts``, each padded to ``least`` rows. One over ``alone`` stays single."""
    waiting: list[np.ndarray] = []
    for rows in parts:
        if len(rows) > alone:
            yield [rows]
            continue
        waiting.append(np.resize(rows, max(len(rows), least)))
        if sum(map(len, waiting)) >= _BATCH_POINTS:
            yield waiting
            waiting = []
    if waiting:
        yield waiting


def _logits(
    network: Any, size: int, batches: Iterable[list[np.ndarray]], block_of: Any, progress: Progress
) -> np.ndarray:
    logits, done = np.empty(size, np.float32), 0
    with torch.inference_mode():
        for batch in batches:
            progress(min(done / size, 1), "Separating wood and leaves")
            rows = np.concatenate(batch)
            logits[rows] = blocks.wood_logits(network, list(map(block_of, batch))).numpy(force=True)
            done += len(rows)
    return logits


def octant_logits(
    network: Any,
    architecture: PublishedArchitecture,
    xyz: np.ndarray,
    most: int,
    progress: Progress,
) -> np.ndarray:
    """Log-odds (N,) from octants of up to ``most`` points, each passed whole."""
    batches = _batches(blocks.octants(xyz, most), architecture.points, architecture.points)
    return _logits(
        network, len(xyz), batches, lambda rows: blocks.octant_block(xyz[rows]), progress
    )


def column_logits(
    network: Any, xyz: np.ndarray, features: np.ndarray, most: int, vote: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Log-odds (N,) from one grid of columns, and how central each point was in its column.

    The first four votes shift the grid by half columns, and later ones at random.
    """
    rng = np.random.default_rng(vote)
    xy = xyz[:, :2] + blocks.COLUMN * (_HALF_STEPS[vote] if vote < 4 else rng.random(2))
    batches = _batches(blocks.columns(xy, most, rng), blocks.FEWEST_POINTS, np.inf)
    logits = _logits(
        network,
        len(xyz),
        batches,
        lambda rows: blocks.column_block(xyz[rows], features[rows]),
        progress,
    )
    return logits, np.exp(-4 * np.square(xy / blocks.COLUMN % 1 - 0.5).sum(axis=1))
