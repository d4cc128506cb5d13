"""Detect patches that are unlike anything in training, by the distance to their nearest match."""

from dataclasses import dataclass

import numpy as np

from silvapoint.species.models.kernels import ROWS_AT_ONCE, squared_distances

SOURCES = ("lidar", "imagery")
NOVELTY_Z_LIMIT = 10.0  # standard deviations; one extreme descriptor does not make a patch novel
# The threshold is this quantile of the training patches' distances, times a margin.
THRESHOLD_QUANTILE, MARGIN = 0.995, 1.25
# With N training patches the margin grows by this over N. A new patch can lie many standard
# deviations from a handful of samples, but they themselves cannot.
SMALL_SAMPLE_ALLOWANCE = 10


def _nearest(z: np.ndarray, known: np.ndarray, allowed: np.ndarray | bool = True) -> np.ndarray:
    """Distance (N,) to the nearest ``known`` row, among the pairs (N, L) that are ``allowed``."""
    return np.sqrt(squared_distances(z, known).min(axis=1, where=allowed, initial=np.inf))


@dataclass(frozen=True)
class NoveltyDetector:
    """Works on standardised descriptors, and on each of ``SOURCES`` by itself."""

    known: np.ndarray  # (L, F) training patches
    columns: np.ndarray  # (2, F) which descriptors belong to the source
    thresholds: np.ndarray  # (2,) the distance beyond which a patch is novel

    @staticmethod
    def fit(known: np.ndarray, blocks: np.ndarray, groups: np.ndarray) -> NoveltyDetector:
        """Set the thresholds by how far training patches lie from those of other ``groups``."""
        groups = groups if len(set(groups)) > 1 else np.arange(len(groups))
        other_group = groups[:, None] != groups
        columns = np.array([blocks == source for source in SOURCES])
        distances = [_nearest(known[:, used], known[:, used], other_group) for used in columns]
        margin = MARGIN * (1 + SMALL_SAMPLE_ALLOWANCE / len(known))
        thresholds = margin * np.quantile(distances, THRESHOLD_QUANTILE, axis=1, method="higher")
        return NoveltyDetector(known.astype(np.float32), columns, thresholds)

    def is_novel(self, z: np.ndarray) -> np.ndarray:
        """For each source, which rows of ``z`` (N, F) are beyond its threshold: (2, N)."""
        parts = np.array_split(z, 1 + len(z) // ROWS_AT_ONCE)
        distances = [
            np.concatenate([_nearest(part[:, used], self.known[:, used]) for part in parts])
            for used in self.columns
        ]
        return np.array(distances) > self.thresholds[:, None]
