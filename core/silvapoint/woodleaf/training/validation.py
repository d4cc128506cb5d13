"""Hold out a part of the labels, and score models on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.evaluation.metrics import confusion_matrix, score
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.prediction import Predictor, wood_probability
from silvapoint.woodleaf.training.examples import Example
from silvapoint.woodleaf.training.labelled_clouds import LabelledCloud
from silvapoint_models.geometry.voxels import voxelise

HELD_OUT = 0.25  # of the groups or spatial blocks
_FEWEST_BLOCKS = 12
_MOST_CLOUDS = 8  # that are scored


@dataclass(frozen=True)
class ValidationSplit:
    training: list[LabelledCloud]
    validation: list[LabelledCloud]
    description: str


def _held_out_blocks(example: Example, rng: np.random.Generator) -> np.ndarray:
    """Which points (N,) lie in a quarter of the labelled cubes, of 2 m or as small as it takes."""
    known = example.wood >= 0
    for side in (2, 1, 0.5, 0.25):
        block = (example.xyz // side).astype(np.int64) @ [1, 2**20, 2**40]
        blocks, member = np.unique(block[known], return_inverse=True)
        if len(blocks) >= _FEWEST_BLOCKS:
            break
    if len(blocks) < 2:
        raise SilvapointError("The labelled points lie within 25 cm. Label more of the cloud.")
    # Stratified by their share of wood, so that both parts get both classes.
    wood_share = np.bincount(member, example.wood[known]) / np.bincount(member)
    order = np.argsort(wood_share + rng.uniform(0, 0.2, len(blocks)))
    return np.isin(block, blocks[order[1 :: round(1 / HELD_OUT)]])


def _with_labels_only_at(cloud: LabelledCloud, kept: np.ndarray) -> LabelledCloud:
    example = replace(cloud.example, wood=np.where(kept, cloud.example.wood, np.int8(-1)))
    return LabelledCloud(cloud.name, example, np.where(kept, cloud.pseudo_labels, np.int8(-1)))


def split_for_validation(
    clouds: Sequence[LabelledCloud], groups: Sequence[str], seed: int
) -> ValidationSplit:
    """Hold out whole ``groups`` (one name per cloud), or spatial blocks if there is only one."""
    rng, names = np.random.default_rng(seed), sorted(set(groups))
    training: list[LabelledCloud] = []
    validation: list[LabelledCloud] = []
    if len(names) > 1:
        held_out = set(rng.choice(names, max(round(HELD_OUT * len(names)), 1), replace=False))
        for cloud, group in zip(clouds, groups, strict=True):
            (validation if group in held_out else training).append(cloud)
        description = f"Validated on {', '.join(sorted(held_out))}."
    else:
        for cloud in clouds:
            in_blocks = _held_out_blocks(cloud.example, rng)
            training.append(_with_labels_only_at(cloud, ~in_blocks))
            validation.append(_with_labels_only_at(cloud, in_blocks))
        description = "Validated on spatial blocks, a quarter of the labelled ones."
    return ValidationSplit(training, validation, description)


def _central_points(example: Example, most: int) -> Example:
    """The ``most`` points nearest in plan to the labelled one in the middle."""
    if len(example.xyz) <= most:
        return example
    known = example.xyz[example.wood >= 0, :2]
    middle = known[np.square(known - np.median(known, axis=0)).sum(axis=1).argmin()]
    rows = np.argpartition(np.square(example.xyz[:, :2] - middle).sum(axis=1), most)[:most]
    return Example(example.xyz[rows], example.wood[rows])


class Validator:
    """Scores models on up to ``most_points`` of ``clouds``, so that checks stay short."""

    def __init__(self, clouds: Sequence[LabelledCloud], most_points: int, device: str) -> None:
        clouds = clouds[:: math.ceil(len(clouds) / _MOST_CLOUDS)]
        examples = [_central_points(cloud.example, most_points // len(clouds)) for cloud in clouds]
        self.clouds = [(*voxelise(example.xyz), example.wood) for example in examples]
        self.device = device

    def __call__(self, model: WoodLeafModel) -> float:
        """The mean over the clouds of their mIoU."""
        predictor, scores = Predictor(model, self.device, votes=1), []
        for voxels, voxel, wood in self.clouds:
            predicted = wood_probability(voxels, predictor)[voxel] > 0.5
            confusion = confusion_matrix(wood, predicted.astype(int), 2)
            scores.append(score(confusion, ["leaf", "wood"]).miou or 0)
        return float(np.mean(scores))
