"""Tell patches that are unlike anything in training, for which any species would be a guess."""

from dataclasses import dataclass

import numpy as np

from silvapoint.species.models.kernels import ROWS, squared_distances

SOURCES = ("lidar", "imagery")
LIMIT = 10.0  # standard deviations; one wild descriptor does not make a patch strange
MARGIN = 1.25


def _nearest(z: np.ndarray, known: np.ndarray, apart: np.ndarray | None = None) -> np.ndarray:
    """Distance (N,) to the nearest ``known`` row, among those that ``apart`` (N, L) allows."""
    distances = squared_distances(z, known)
    return np.sqrt(distances.min(axis=1, where=True if apart is None else apart, initial=np.inf))


@dataclass(frozen=True)
class Familiarity:
    """Works on standardised descriptors, and on each of ``SOURCES`` by itself."""

    known: np.ndarray  # (L, F) training patches
    columns: np.ndarray  # (2, F) which descriptors belong to the source
    reach: np.ndarray  # (2,) the distance beyond which a patch is strange

    @staticmethod
    def fit(known: np.ndarray, blocks: np.ndarray, groups: np.ndarray) -> Familiarity:
        """The reach is a little more than what parts the oddest patches from other groups'."""
        groups = groups if len(set(groups)) > 1 else np.arange(len(groups))
        apart = groups[:, None] != groups
        columns = np.array([blocks == source for source in SOURCES])
        gaps = np.array([_nearest(known[:, own], known[:, own], apart) for own in columns])
        # A new patch can lie many deviations from a handful of samples; they themselves cannot.
        allowance = MARGIN * (1 + 10 / len(known))
        reach = allowance * np.quantile(gaps, 0.995, axis=1, method="higher")
        return Familiarity(known.astype(np.float32), columns, reach)

    def strange(self, z: np.ndarray) -> np.ndarray:
        """For each source, which rows of ``z`` are out of reach: (2, N)."""
        parts = np.array_split(z, 1 + len(z) // ROWS)
        return np.array(
            [
                np.concatenate([_nearest(part[:, own], self.known[:, own]) for part in parts])
                > reach
                for own, reach in zip(self.columns, self.reach, strict=True)
            ]
        )
