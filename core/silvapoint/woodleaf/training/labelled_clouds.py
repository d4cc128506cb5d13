"""Turn users' clouds into examples to train on and examples to validate with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.evaluation.metrics import confusion_matrix, score
from silvapoint.labels import Component
from silvapoint.woodleaf.model_file import WoodLeafModel
from silvapoint.woodleaf.prediction import Predictor, wood_probability
from silvapoint.woodleaf.segmentation import Settings, segment_points
from silvapoint.woodleaf.training.crops import Source
from silvapoint.woodleaf.training.examples import Example
from silvapoint_models.geometry.voxels import voxelise

HELD_OUT = 0.25
MOST_POINTS = 3_000_000  # per cloud; the rest are thinned away
_FEWEST_BLOCKS = 12


@dataclass(frozen=True)
class Lesson:
    """A cloud without its ground. ``guess`` (N,) is what the starting model calls each point."""

    name: str
    example: Example
    guess: np.ndarray


def lesson_of(name: str, xyz: np.ndarray, wood: np.ndarray, settings: Settings) -> Lesson:
    """``xyz`` (N, 3) is in metres, and ``wood`` (N,) is 1, 0 or -1 for unknown."""
    component = segment_points(xyz, settings).component
    rows = np.flatnonzero(np.isin(component, (Component.LEAF, Component.WOOD)))
    if not len(rows):
        raise SilvapointError("It has too few points that are not ground.")
    if len(rows) > MOST_POINTS:
        rows = np.random.default_rng(0).choice(rows, MOST_POINTS, replace=False)
    local = (xyz[rows] - xyz[rows].min(axis=0)).astype(np.float32)
    return Lesson(name, Example(local, wood[rows].astype(np.int8)), component[rows])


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
    # Along their share of wood, so that both parts get both classes.
    woodiness = np.bincount(member, example.wood[known]) / np.bincount(member)
    order = np.argsort(woodiness + rng.uniform(0, 0.2, len(blocks)))
    return np.isin(block, blocks[order[1 :: round(1 / HELD_OUT)]])


def _only(lesson: Lesson, kept: np.ndarray) -> Lesson:
    example = replace(lesson.example, wood=np.where(kept, lesson.example.wood, np.int8(-1)))
    return Lesson(lesson.name, example, np.where(kept, lesson.guess, np.int8(-1)))


def split_lessons(
    lessons: Sequence[Lesson], groups: Sequence[str], seed: int
) -> tuple[list[Lesson], list[Lesson], str]:
    """Those to train on, those to validate with, and in words how they were parted."""
    rng, names = np.random.default_rng(seed), sorted(set(groups))
    if len(names) > 1:
        held = set(rng.choice(names, max(round(HELD_OUT * len(names)), 1), replace=False))
        parts = (
            [own for own, group in zip(lessons, groups, strict=True) if (group in held) == out]
            for out in (False, True)
        )
        return next(parts), next(parts), "Validated on " + ", ".join(sorted(held)) + "."
    blocks = [(own, _held_out_blocks(own.example, rng)) for own in lessons]
    training, validation = (
        [_only(own, ~out) for own, out in blocks],
        [_only(*pair) for pair in blocks],
    )
    return training, validation, "Validated on spatial blocks, a quarter of the labelled ones."


def sources_of(
    lessons: Sequence[Lesson], simulated: Sequence[Example], fine_tuning: bool
) -> list[Source]:
    """Crops come from the labels, and from what a model should not forget meanwhile.

    That is simulated trees and, where few points are labelled, its own calls on the others: a
    handful of marks of wood would otherwise teach it that everything is wood.
    """
    labelled, guessed = [], []
    for own in lessons:
        example, known = own.example, own.example.wood >= 0
        labelled.append(example if known.all() else replace(example, focus=example.xyz[known]))
        if fine_tuning and (~known & (own.guess >= 0)).mean() > 0.5:
            guessed.append(replace(example, wood=np.where(known, example.wood, own.guess)))
    odds = [float((own.wood >= 0).sum()) ** 0.3 for own in labelled]
    sources = [Source(labelled, 0.4, odds), Source(guessed, 0.15), Source(simulated, 0.45)]
    return [source for source in sources if source.examples]


def _within(example: Example, most: int) -> Example:
    """The ``most`` points nearest in plan to the labelled one in the middle."""
    if len(example.xyz) <= most:
        return example
    known = example.xyz[example.wood >= 0, :2]
    middle = known[np.square(known - np.median(known, axis=0)).sum(axis=1).argmin()]
    rows = np.argpartition(np.square(example.xyz[:, :2] - middle).sum(axis=1), most)[:most]
    return Example(example.xyz[rows], example.wood[rows])


class Validation:
    """Scores models on as many points as ``most`` allows, so that checks stay short."""

    def __init__(self, lessons: Sequence[Lesson], most: int, device: str) -> None:
        lessons = lessons[:: -(-len(lessons) // 8)]
        examples = [_within(own.example, most // len(lessons)) for own in lessons]
        self.clouds, self.device = [(*voxelise(own.xyz), own.wood) for own in examples], device

    def __call__(self, model: WoodLeafModel) -> float:
        """The mean over the clouds of their mIoU."""
        scores = []
        for voxels, voxel, wood in self.clouds:
            called = wood_probability(voxels, Predictor(model, self.device, votes=1))[voxel] > 0.5
            scores.append(score(confusion_matrix(wood, called.astype(int), 2), "lw").miou or 0)
        return float(np.mean(scores))
