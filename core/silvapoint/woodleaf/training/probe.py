"""Judge a pretrained encoder by how well a linear SVM reads labels from its frozen features."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import optimize

from silvapoint.woodleaf.model_file import WoodLeafModel
from silvapoint.woodleaf.training.block_crops import draw_octant, sampled_shape
from silvapoint.woodleaf.training.crops import draw_crop
from silvapoint.woodleaf.training.examples import Example
from silvapoint_models.architectures import PUBLISHED
from silvapoint_models.geometry.pyramid import build_pyramid
from silvapoint_models.geometry.voxels import voxelise
from silvapoint_models.published.point_m2ae import scales_of
from silvapoint_models.published.point_operators import interpolate
from silvapoint_models.unet.numpy_operators import NumpyOperators
from silvapoint_models.unet.voxel_unet import Layout, VoxelUNet

_CROPS, _POINTS_PER_CROP = 24, 300


def svm_accuracy(features: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> float:
    """Mean recall on the ``held_out`` rows, of squared hinges fitted to the others."""
    x = np.c_[
        (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6), np.ones(len(labels))
    ]
    classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    signs = 2 * np.eye(len(classes))[codes[~held_out]] - 1
    known, weight = x[~held_out], 1 / counts[codes[~held_out], None]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slack = np.maximum(1 - signs * (known @ flat.reshape(x.shape[1], -1)), 0)
        gradient = -2 * known.T @ (weight * slack * signs)
        return (weight * slack**2).sum() + 0.01 * flat @ flat, gradient.ravel() + 0.02 * flat

    start = np.zeros(x.shape[1] * len(classes))
    fitted = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
    right = (x @ fitted.reshape(x.shape[1], -1)).argmax(axis=1) == codes
    return float(np.mean([right[held_out & (codes == k)].mean() for k in set(codes[held_out])]))


def probe(model: WoodLeafModel, examples: Sequence[Example], device: str) -> float:
    """On objects, of their kind; on trees, of wood and leaf. Every other example is held out."""
    rng = np.random.default_rng(0)
    network = None if isinstance(model.layout, Layout) else model.network(device).encoder.eval()

    def described(example: Example) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(model.layout, Layout):
            crop = None if example.kind else draw_crop(rng, example, model.layout.depth)
            pyramid = (
                crop.pyramid
                if crop
                else build_pyramid(voxelise(example.xyz)[0], model.layout.depth)
            )
            features = VoxelUNet(model.layout, model.weights, NumpyOperators()).features(pyramid)
            return features, np.where(
                crop.weight > 0, crop.wood > 0.5, -1
            ) if crop else example.wood
        assert network is not None
        points = PUBLISHED[model.layout].points
        drawn = None if example.kind else draw_octant(rng, example, points)
        clouds = [drawn.block.xyz if drawn else sampled_shape(rng, example.xyz, points)]
        scales = scales_of(clouds, network.size)
        with torch.inference_mode():
            parts = [
                interpolate(own, s.centres, clouds)
                for own, s in zip(network(scales), scales, strict=True)
            ]
        return torch.cat(parts, dim=1).numpy(force=True), drawn.wood if drawn else example.wood

    rows: list[tuple[np.ndarray, object, bool]] = []
    for turn in range(len(examples) if examples[0].kind else max(_CROPS, len(examples))):
        example = examples[turn % len(examples)]
        (features, wood), odd = described(example), bool(turn % max(len(examples), 2) % 2)
        if example.kind:
            rows.append((features.max(axis=0) + features.mean(axis=0), example.kind, odd))
        else:
            chosen = rng.permutation(np.flatnonzero(wood >= 0))[:_POINTS_PER_CROP]
            rows += [(features[row], wood[row], odd) for row in chosen]
    return svm_accuracy(*map(np.array, zip(*rows, strict=True)))
