"""Read users' clouds for training, and check their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.evaluation.codes import ClassCodes, recode, unused_codes
from silvapoint.io import read_cloud
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.units import in_metres
from silvapoint.labels import Component
from silvapoint.progress import Progress
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.training.examples import Example, ExamplePool
from silvapoint.woodleaf.training.labelling import label_with

MOST_POINTS = 3_000_000  # per cloud; larger ones are thinned
# Shares of the training crops.
_LABELLED_SHARE = 0.4
_PSEUDO_LABELLED_SHARE = 0.15
_SIMULATED_SHARE = 0.45
# Labels are taken as swapped if the model's recalls of leaf and of wood add up to less. A model
# that bears no relation to the labels gives 1.
_SWAPPED_RECALL_SUM = 0.7


@dataclass(frozen=True)
class LabelledCloud:
    """A cloud without its ground. ``pseudo_labels`` (N,) are a model's: 1 wood, 0 leaf, -1 none."""

    name: str
    example: Example
    pseudo_labels: np.ndarray


@dataclass(frozen=True)
class CloudReader:
    """Reads clouds and removes their ground. ``teacher`` gives the pseudo-labels."""

    teacher: WoodLeafModel
    units: str
    check_density: bool = True

    def read(
        self, files: Sequence[Path], field: str | None, codes: ClassCodes, progress: Progress
    ) -> list[LabelledCloud]:
        """``codes`` are the values of leaf and wood in ``field``; without one, none is labelled."""
        clouds, unused = [], set()
        for number, file in enumerate(files):
            progress(number / len(files), f"Reading {file.name}")
            cloud = read_cloud(file)
            with errors_prefixed_with(file), messages.collected(about=file):
                values = cloud.require(field) if field else np.full(len(cloud), -1)
                wood = recode(values, codes)
                unused |= unused_codes(values, wood)
                xyz = in_metres(cloud.xyz, cloud.frame, self.units)
                clouds.append(self._vegetation(file.stem, xyz, wood))
                if field and not (clouds[-1].example.wood >= 0).any():
                    raise SilvapointError(
                        f"No point above the ground has a wood or leaf code in '{field}'."
                    )
        found = {int(label) for labelled in clouds for label in np.unique(labelled.example.wood)}
        if unused and not {0, 1} <= found:
            missing = "leaf" if 1 in found else "wood"
            raise SilvapointError(
                f"No point of '{field}' has a {missing} code, and it has the unused value "
                f"{min(unused):g}. Set 'wood_codes' and 'leaf_codes' to match."
            )
        return clouds

    def _vegetation(self, name: str, xyz: np.ndarray, wood: np.ndarray) -> LabelledCloud:
        """``xyz`` (N, 3) is in metres, and ``wood`` (N,) is 1, 0 or -1 for unknown."""
        labels = label_with(self.teacher, xyz, votes=1, check_density=self.check_density)
        rows = np.flatnonzero(np.isin(labels.component, (Component.LEAF, Component.WOOD)))
        if not len(rows):
            raise SilvapointError("It has too few points that are not ground.")
        if len(rows) > MOST_POINTS:
            rows = np.random.default_rng(0).choice(rows, MOST_POINTS, replace=False)
        local = (xyz[rows] - xyz[rows].min(axis=0)).astype(np.float32)
        example = Example(local, wood[rows].astype(np.int8))
        return LabelledCloud(name, example, labels.component[rows])


def refuse_swapped_labels(clouds: Sequence[LabelledCloud]) -> None:
    """Data sets disagree on whether 1 is wood.

    Clouds with few labels are not checked: those may be corrections, all against the model.
    """
    for cloud in clouds:
        wood = cloud.example.wood
        if (wood >= 0).mean() <= 0.5 or not ((wood == 0).any() and (wood == 1).any()):
            continue
        recalls = [(cloud.pseudo_labels[wood == label] == label).mean() for label in (0, 1)]
        if sum(recalls) < _SWAPPED_RECALL_SUM:
            raise SilvapointError(
                f"In {cloud.name}, most points labelled wood look like leaves and the reverse. "
                "Set 'wood_codes' and 'leaf_codes' the other way round."
            )


def training_pools(
    clouds: Sequence[LabelledCloud], simulated: Sequence[Example], fine_tuning: bool
) -> list[ExamplePool]:
    """The user's labels, mixed with data that keeps a model from forgetting what it knows.

    That is simulated trees and, where few points are labelled, pseudo-labels for the others: a
    handful of points marked as wood would otherwise teach it that everything is wood.
    """
    labelled, pseudo_labelled = [], []
    for cloud in clouds:
        example, known = cloud.example, cloud.example.wood >= 0
        centres = None if known.all() else example.xyz[known]
        labelled.append(replace(example, crop_centres=centres))
        if fine_tuning and (~known & (cloud.pseudo_labels >= 0)).mean() > 0.5:
            wood = np.where(known, example.wood, cloud.pseudo_labels)
            pseudo_labelled.append(replace(example, wood=wood))
    # Clouds with more labels are drawn more often, but far less than in proportion.
    weights = [float((example.wood >= 0).sum()) ** 0.3 for example in labelled]
    pools = [
        ExamplePool(labelled, _LABELLED_SHARE, weights),
        ExamplePool(pseudo_labelled, _PSEUDO_LABELLED_SHARE),
        ExamplePool(simulated, _SIMULATED_SHARE),
    ]
    return [pool for pool in pools if pool.examples]
