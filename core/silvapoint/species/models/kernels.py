"""The default classifier: kernel ridge regression on descriptors, one expert per view of them.

With a few hundred samples, a model of the lidar, one of the imagery and one of both make different
mistakes, and their sum beats each.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

GAMMA, RIDGE, DAMPING = 0.4, 0.3, 10
BALANCE = 0.9  # 1 would weigh all classes alike, and 0 all samples
BLOCK_WEIGHTS = {"lidar": 1.0, "imagery": 1.0, "lidar around": 0.7, "imagery around": 1.0}
MOST_LANDMARKS = 3000  # beyond this many samples the fit is Nystroem's approximation
LIMIT = 1.5  # standard deviations
ROWS = 4096  # at a time


@dataclass(frozen=True)
class Standard:
    """Each descriptor's mean and standard deviation (F,) in training."""

    mean: np.ndarray
    deviation: np.ndarray

    @staticmethod
    def of(table: np.ndarray) -> Standard:
        known = np.ma.masked_invalid(table.astype(float))
        deviation = known.std(axis=0).filled(0)
        return Standard(known.mean(axis=0).filled(0), np.where(deviation > 1e-6, deviation, np.inf))

    def __call__(self, table: np.ndarray, limit: float = LIMIT) -> np.ndarray:
        """Standard scores that level off at ``limit``, and 0 where a descriptor is undefined."""
        return limit * np.tanh(np.nan_to_num((table - self.mean) / self.deviation) / limit)


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) between the rows of ``first`` (N, F) and ``second`` (M, F)."""
    distances = first @ (-2 * second.T)
    distances += np.square(first).sum(axis=1)[:, None]
    distances += np.square(second).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    distances = squared_distances(first, second)
    return np.exp(distances * -GAMMA, out=distances)


def draw_landmarks(labels: np.ndarray) -> np.ndarray:
    """At most ``MOST_LANDMARKS`` rows, among which rare classes are well represented."""
    if len(labels) <= MOST_LANDMARKS:
        return np.arange(len(labels))
    odds = np.bincount(labels)[labels] ** -0.5
    rng = np.random.default_rng(0)
    return np.sort(rng.choice(len(labels), MOST_LANDMARKS, replace=False, p=odds / odds.sum()))


def _expert_weights(z: np.ndarray, blocks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Per expert, a factor for each descriptor (E, F); their squares sum to 1.

    Blocks count by their weight, not their width, and descriptors by how they part the classes.
    """
    names, block, widths = np.unique(blocks, return_inverse=True, return_counts=True)
    shares = (np.array([BLOCK_WEIGHTS[name] for name in names]) / widths)[block]
    class_means = np.array([z[labels == label].mean(axis=0) for label in np.unique(labels)])
    shares = shares * (class_means.var(axis=0) / (z.var(axis=0) + 1e-6) + 1e-9)
    lidar = np.char.startswith(blocks, "lidar")
    views = [shares, shares * lidar, shares * ~lidar] if 0 < lidar.mean() < 1 else [shares]
    return np.sqrt([view / view.sum() for view in views])


def _projection(z: np.ndarray, factors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(F, F): ``factors``, and then less weight for directions in which a class itself varies.

    Many descriptors rise and fall together with sunlight or tree size, and would drown the rest.
    """
    used = np.flatnonzero(factors)
    scaled = z[:, used] * factors[used]
    within = scaled - targets @ (targets.T @ scaled / np.maximum(targets.sum(axis=0), 1)[:, None])
    variances, axes = np.linalg.eigh(within.T @ within / len(z))
    damped = axes / np.sqrt(variances + DAMPING * variances.mean() + 1e-9)
    spread = np.sqrt((scaled @ damped).var(axis=0).sum() + 1e-9)
    projection = np.zeros((len(factors), len(factors)), np.float32)
    projection[np.ix_(used, used)] = factors[used, None] * damped / spread
    return projection


def _solve(
    z: np.ndarray, landmarks: np.ndarray, targets: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Coefficients (L, K) of the weighted ridge regression on the ``landmarks`` (L, F)."""
    among = _kernel(landmarks, landmarks)
    if len(landmarks) == len(z):
        among[np.diag_indices(len(z))] += RIDGE / weight
        return linalg.cho_solve(linalg.cho_factor(among, overwrite_a=True), targets)
    normal, right = RIDGE * among, np.zeros((len(landmarks), targets.shape[1]))
    for start in range(0, len(z), ROWS):
        rows = slice(start, start + ROWS)
        root = np.sqrt(weight[rows, None])
        part = _kernel(z[rows], landmarks) * root
        normal += part.T @ part
        right += part.T @ (targets[rows] * root)
    normal[np.diag_indices(len(normal))] += 1e-9 * normal.diagonal().mean()
    return linalg.cho_solve(linalg.cho_factor(normal, overwrite_a=True), right)


@dataclass(frozen=True)
class KernelExperts:
    """E experts that work on standardised descriptors."""

    projections: np.ndarray  # (E, F, F)
    landmarks: np.ndarray  # (E, L, F), projected
    coefficients: np.ndarray  # (E, L, K)
    prior: np.ndarray  # (K,)

    @staticmethod
    def fit(z: np.ndarray, blocks: np.ndarray, labels: np.ndarray, classes: int) -> KernelExperts:
        weight = np.bincount(labels)[labels] ** -BALANCE
        weight /= weight.mean()
        targets, chosen = np.eye(classes)[labels], draw_landmarks(labels)
        prior = np.average(targets, axis=0, weights=weight)
        projections = [_projection(z, own, targets) for own in _expert_weights(z, blocks, labels)]
        landmarks, coefficients = [], []
        for projection in projections:
            projected = z @ projection
            landmarks.append(projected[chosen])
            coefficients.append(_solve(projected, projected[chosen], targets - prior, weight))
        return KernelExperts(
            np.array(projections), np.array(landmarks, np.float32), np.array(coefficients), prior
        )

    def scores(self, z: np.ndarray) -> np.ndarray:
        """(N, K), near 1 for the class of a row and near 0 for the others."""
        total = np.zeros((len(z), len(self.prior)))
        for start in range(0, len(z), ROWS):
            rows = slice(start, start + ROWS)
            for k, projection in enumerate(self.projections):
                total[rows] += (
                    _kernel(z[rows] @ projection, self.landmarks[k]) @ self.coefficients[k]
                )
        return total / len(self.projections) + self.prior
