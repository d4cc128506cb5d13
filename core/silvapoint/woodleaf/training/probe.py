"""Judge a pretrained encoder by how well a linear SVM reads labels from its frozen features."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from scipy import optimize

from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.training.block_crops import draw_octant, sampled_shape
from silvapoint.woodleaf.training.crops import draw_crop
from silvapoint.woodleaf.training.examples import Example
from silvapoint_models.architectures import Layout
from silvapoint_models.geometry.pyramid import build_pyramid
from silvapoint_models.geometry.voxels import voxelise
from silvapoint_models.published.point_m2ae import M2AEEncoder, scales_of
from silvapoint_models.published.point_operators import interpolate
from silvapoint_models.unet.numpy_operators import NumpyOperators
from silvapoint_models.unet.voxel_unet import VoxelUNet

_CROPS = 24
_POINTS_PER_CROP = 300


def svm_accuracy(features: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> float:
    """Mean recall on the ``held_out`` rows, of a squared-hinge SVM fitted to the others."""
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


def _voxel_features(
    rng: np.random.Generator, example: Example, network: VoxelUNet
) -> tuple[np.ndarray, np.ndarray]:
    """Features (M, C) of a whole object's voxels, or of a crop of a tree, and labels of wood."""
    depth = network.layout.depth
    if example.category:
        return network.features(build_pyramid(voxelise(example.xyz)[0], depth)), example.wood
    crop = draw_crop(rng, example, depth)
    return network.features(crop.pyramid), np.where(crop.weight > 0, crop.wood > 0.5, -1)


def _point_features(
    rng: np.random.Generator, example: Example, encoder: M2AEEncoder
) -> tuple[np.ndarray, np.ndarray]:
    """Features (M, C) of a whole object's points, or of an octant of a tree, and labels of wood."""
    if example.category:
        xyz, wood = sampled_shape(rng, example.xyz, encoder.size.points), example.wood
    else:
        octant = draw_octant(rng, example, encoder.size.points)
        xyz, wood = octant.block.xyz, octant.wood
    scales = scales_of([xyz], encoder.size)
    with torch.inference_mode():
        per_scale = [
            interpolate(tokens, scale.centres, [xyz])
            for tokens, scale in zip(encoder(scales), scales, strict=True)
        ]
    return torch.cat(per_scale, dim=1).numpy(force=True), wood


def probe_accuracy(model: WoodLeafModel, examples: Sequence[Example], device: str) -> float:
    """Balanced accuracy for objects' categories, or for trees' wood and leaves.

    Every other example is held out, or of a single tree every other crop.
    """
    rng = np.random.default_rng(0)
    if isinstance(model.layout, Layout):
        network = VoxelUNet(model.layout, model.weights, NumpyOperators())
        features_of = partial(_voxel_features, network=network)
    else:
        features_of = partial(_point_features, encoder=model.network(device).encoder.eval())

    rows: list[tuple[np.ndarray, object, bool]] = []  # features, label, and whether held out
    draws = len(examples) if examples[0].category else max(_CROPS, len(examples))
    for number in range(draws):
        example = examples[number % len(examples)]
        features, wood = features_of(rng, example)
        held_out = number % max(len(examples), 2) % 2 == 1
        if example.category:
            rows.append((features.max(axis=0) + features.mean(axis=0), example.category, held_out))
        else:
            chosen = rng.permutation(np.flatnonzero(wood >= 0))[:_POINTS_PER_CROP]
            rows += [(features[row], wood[row], held_out) for row in chosen]
    return svm_accuracy(*map(np.array, zip(*rows, strict=True)))
