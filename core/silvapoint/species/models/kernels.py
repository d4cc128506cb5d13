"""The default classifier: an ensemble of kernel ridge regressions on descriptors.

With a few hundred samples, a model of the lidar, one of the imagery and one of both make different
mistakes, and their sum beats each.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

# These settings were chosen by cross-validation on the four tasks of
# benchmarks/species_accuracy.py, with other draws of folds than those it scores.
GAMMA = 0.4  # of the Gaussian kernel
RIDGE = 0.3  # the regularisation
SHRINKAGE = 10  # of the within-class covariance, in multiples of its mean variance
BALANCE = 0.9  # 1 would weigh all classes alike, and 0 all samples
BLOCK_WEIGHTS = {"lidar": 1.0, "imagery": 1.0, "lidar around": 0.7, "imagery around": 1.0}
Z_LIMIT = 1.5  # standard deviations, at which a standardised descriptor levels off

MAX_LANDMARKS = 3000  # beyond this many samples the fit is Nystroem's approximation
ROWS_AT_ONCE = 4096  # to bound memory


@dataclass(frozen=True)
class Standardiser:
    """Each descriptor's mean and standard deviation (F,) in training."""

    mean: np.ndarray
    deviation: np.ndarray

    @staticmethod
    def of(table: np.ndarray) -> Standardiser:
        finite = np.ma.masked_invalid(table.astype(float))
        deviation = finite.std(axis=0).filled(0)
        return Standardiser(
            finite.mean(axis=0).filled(0), np.where(deviation > 1e-6, deviation, np.inf)
        )

    def __call__(self, table: np.ndarray, limit: float = Z_LIMIT) -> np.ndarray:
        """Standard scores that level off at ``limit``, and 0 where a descriptor is undefined."""
        return limit * np.tanh(np.nan_to_num((table - self.mean) / self.deviation) / limit)


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) between the rows of ``first`` (N, F) and ``second`` (M, F)."""
    distances = first @ (-2 * second.T)
    distances += np.square(first).sum(axis=1)[:, None]
    distances += np.square(second).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def _gaussian_kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    distances = squared_distances(first, second)
    return np.exp(distances * -GAMMA, out=distances)


def draw_landmarks(labels: np.ndarray) -> np.ndarray:
    """At most ``MAX_LANDMARKS`` rows, among which rare classes are well represented."""
    if len(labels) <= MAX_LANDMARKS:
        return np.arange(len(labels))
    weights = np.bincount(labels)[labels] ** -0.5
    rng = np.random.default_rng(0)
    return np.sort(rng.choice(len(labels), MAX_LANDMARKS, replace=False, p=weights / weights.sum()))


def _descriptor_weights(z: np.ndarray, blocks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Per member, a factor for each descriptor (E, F); their squares sum to 1.

    A block counts by its weight, however many descriptors it has. Within it, a descriptor counts
    by its ratio of between-class to total variance.
    """
    names, block, widths = np.unique(blocks, return_inverse=True, return_counts=True)
    shares = (np.array([BLOCK_WEIGHTS[name] for name in names]) / widths)[block]
    class_means = np.array([z[labels == label].mean(axis=0) for label in np.unique(labels)])
    shares = shares * (class_means.var(axis=0) / (z.var(axis=0) + 1e-6) + 1e-9)
    lidar = np.char.startswith(blocks, "lidar")
    views = [shares, shares * lidar, shares * ~lidar] if 0 < lidar.mean() < 1 else [shares]
    return np.sqrt([view / view.sum() for view in views])


def _projection(z: np.ndarray, factors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(F, F): scale by ``factors``, then whiten by the shrunken within-class covariance.

    Many descriptors rise and fall together with sunlight or tree size, and would dominate the rest.
    """
    used = np.flatnonzero(factors)
    scaled = z[:, used] * factors[used]
    within = scaled - targets @ (targets.T @ scaled / np.maximum(targets.sum(axis=0), 1)[:, None])
    variances, axes = np.linalg.eigh(within.T @ within / len(z))
    whitening = axes / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-9)
    total_deviation = np.sqrt((scaled @ whitening).var(axis=0).sum() + 1e-9)
    projection = np.zeros((len(factors), len(factors)), np.float32)
    projection[np.ix_(used, used)] = factors[used, None] * whitening / total_deviation
    return projection


def _solve(
    z: np.ndarray, landmarks: np.ndarray, targets: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Coefficients (L, K) of the weighted ridge regression on the ``landmarks`` (L, F)."""
    gram = _gaussian_kernel(landmarks, landmarks)
    if len(landmarks) == len(z):
        gram[np.diag_indices(len(z))] += RIDGE / weight
        return linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), targets)
    normal, right_side = RIDGE * gram, np.zeros((len(landmarks), targets.shape[1]))
    for start in range(0, len(z), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        root = np.sqrt(weight[rows, None])
        part = _gaussian_kernel(z[rows], landmarks) * root
        normal += part.T @ part
        right_side += part.T @ (targets[rows] * root)
    normal[np.diag_indices(len(normal))] += 1e-9 * normal.diagonal().mean()
    return linalg.cho_solve(linalg.cho_factor(normal, overwrite_a=True), right_side)


@dataclass(frozen=True)
class KernelRidgeEnsemble:
    """E regressions on F standardised descriptors ``z``, with L landmarks and K classes."""

    projections: np.ndarray  # (E, F, F)
    landmarks: np.ndarray  # (E, L, F), projected
    coefficients: np.ndarray  # (E, L, K)
    prior: np.ndarray  # (K,)

    @staticmethod
    def fit(
        z: np.ndarray, blocks: np.ndarray, labels: np.ndarray, classes: int
    ) -> KernelRidgeEnsemble:
        weight = np.bincount(labels)[labels] ** -BALANCE
        weight /= weight.mean()
        targets, chosen = np.eye(classes)[labels], draw_landmarks(labels)
        prior = np.average(targets, axis=0, weights=weight)
        projections = [
            _projection(z, factors, targets) for factors in _descriptor_weights(z, blocks, labels)
        ]
        landmarks, coefficients = [], []
        for projection in projections:
            projected = z @ projection
            landmarks.append(projected[chosen])
            coefficients.append(_solve(projected, projected[chosen], targets - prior, weight))
        return KernelRidgeEnsemble(
            np.array(projections), np.array(landmarks, np.float32), np.array(coefficients), prior
        )

    def scores(self, z: np.ndarray) -> np.ndarray:
        """(N, K), near 1 for the class of a row and near 0 for the others."""
        total = np.zeros((len(z), len(self.prior)))
        for start in range(0, len(z), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for k, projection in enumerate(self.projections):
                total[rows] += (
                    _gaussian_kernel(z[rows] @ projection, self.landmarks[k]) @ self.coefficients[k]
                )
        return total / len(self.projections) + self.prior
