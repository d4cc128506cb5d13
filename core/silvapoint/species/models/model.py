"""A trained species model, and its file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from silvapoint.io.models import opened_model, write_model
from silvapoint.species.data.samples import BANDS, Reading
from silvapoint.species.features.observations import Observation, Status, descriptor_table
from silvapoint.species.models import novelty as familiarity
from silvapoint.species.models.kernels import KernelExperts, Standard
from silvapoint.species.models.methods import METHODS

if TYPE_CHECKING:
    from silvapoint.species.models.networks import Network

_PREFIX = "species-"


@dataclass(frozen=True)
class Prediction:
    """For N patches. Probabilities (N, K) are NaN unless the status is ok."""

    probabilities: np.ndarray
    status: np.ndarray
    reason: np.ndarray

    @staticmethod
    def blank(count: int, classes: int, status: Status, reason: str) -> Prediction:
        texts = (np.array([str(text)], object).repeat(count) for text in (status, reason))
        return Prediction(np.full((count, classes), np.nan, np.float32), *texts)

    def __setitem__(self, rows: Any, part: Prediction) -> None:
        for name, values in vars(self).items():
            values[rows] = getattr(part, name)

    @property
    def best(self) -> np.ndarray:
        """The likeliest class (N,), or -1."""
        return np.where(self.status == Status.OK, self.probabilities.argmax(axis=1), -1)


@dataclass(frozen=True)
class Classifier:
    """What was learnt from the patches."""

    standard: Standard
    familiarity: familiarity.Familiarity
    scorer: KernelExperts | Network
    sharpness: float  # turns scores into calibrated probabilities
    seen: np.ndarray  # (K,) the classes that had samples
    sparsest: float  # returns per square metre

    def predict(self, observations: Sequence[Observation]) -> Prediction:
        result = Prediction.blank(len(observations), len(self.seen), Status.OK, "")
        for row, own in enumerate(observations):
            result.status[row], result.reason[row] = str(own.status), own.reason
            if own.status == Status.OK and own.density < self.sparsest:
                result.status[row], result.reason[row] = str(Status.EMPTY), "lidar too sparse"
        if not len(rows := np.flatnonzero(result.status == Status.OK)):
            return result
        table = descriptor_table([observations[row] for row in rows.tolist()])[0]
        strange = self.familiarity.strange(self.standard(table, familiarity.LIMIT))
        for source, own_rows in zip(familiarity.SOURCES, strange, strict=True):
            result.status[rows[own_rows]] = str(Status.UNLIKE)
            result.reason[rows[own_rows]] = f"{source} unlike the training patches"
        if (familiar := ~strange.any(axis=0)).any():
            patches = [observations[row] for row in rows[familiar]]
            scores = self.sharpness * raw_scores(
                self.scorer, self.standard(table[familiar]), patches
            )
            result.probabilities[rows[familiar]] = softmax(np.where(self.seen, scores, -np.inf), 1)
        return result


def raw_scores(
    scorer: KernelExperts | Network, z: np.ndarray, observations: Sequence[Observation]
) -> np.ndarray:
    if isinstance(scorer, KernelExperts):
        return scorer.scores(z)
    return scorer.scores([own.network_input for own in observations if own.network_input])


@dataclass(frozen=True)
class SpeciesModel:
    method: str
    classes: list[str]
    reading: Reading
    patch_size: float  # metres; the side of a typical training patch, and so of the map's grid
    patch_range: tuple[float, float]  # the same for the smallest and the largest
    classifier: Classifier
    fingerprints: np.ndarray  # of the training polygons
    provenance: dict[str, Any]


def save_species_model(path: Path, model: SpeciesModel) -> None:
    classifier, scorer = model.classifier, model.classifier.scorer
    parts = {
        "standard": vars(classifier.standard),
        "familiarity": vars(classifier.familiarity),
        "scorer": vars(scorer) if isinstance(scorer, KernelExperts) else scorer.weights(),
        "training": {"seen": classifier.seen, "fingerprints": model.fingerprints},
    }
    description = {
        "architecture": _PREFIX + model.method,
        "classes": model.classes,
        "inputs": asdict(model.reading)
        | {
            "patch_size": model.patch_size,
            "patch_range": model.patch_range,
            "sparsest": classifier.sparsest,
            "image_side": getattr(scorer, "image_side", 0),
        },
        "sharpness": classifier.sharpness,
        "provenance": model.provenance,
    }
    weights = {f"{part}/{name}": own for part in parts for name, own in parts[part].items()}
    write_model(path, description, weights)


def load_species_model(path: Path, device: str = "cpu") -> SpeciesModel:
    with opened_model(path, "species", [_PREFIX + name for name in METHODS]) as (about, weights):

        def part(name: str) -> dict[str, np.ndarray]:
            keys = [key for key in weights if key.startswith(name + "/")]
            return {key.removeprefix(name + "/"): weights[key] for key in keys}

        name, classes, inputs = (
            about["architecture"].removeprefix(_PREFIX),
            about["classes"],
            about["inputs"],
        )
        size, limits = inputs.pop("patch_size"), inputs.pop("patch_range")
        sparsest, image_side = inputs.pop("sparsest"), inputs.pop("image_side")
        reading, training = Reading(**inputs), part("training")
        sound = len(classes) == len(training["seen"]) and set(reading.bands) <= set(BANDS)
        if not (sound and size > 0 and all(np.isfinite(v).all() for v in part("scorer").values())):
            raise ValueError("its parts do not agree")
        scorer: KernelExperts | Network
        if METHODS[name].network:
            from silvapoint.species.models import networks  # torch takes a second to load

            scorer = networks.Network.new(METHODS[name], len(classes), image_side, device)
            scorer.load(part("scorer"))
        else:
            scorer = KernelExperts(**part("scorer"))
        known = Standard(**part("standard")), familiarity.Familiarity(**part("familiarity"))
        classifier = Classifier(*known, scorer, about["sharpness"], training["seen"], sparsest)
        return SpeciesModel(
            name,
            classes,
            reading,
            size,
            tuple(limits),
            classifier,
            training["fingerprints"],
            about["provenance"],
        )
