"""Save and load a species model.

The keys belong to the file format, and so some differ from the attributes that they hold:
"sharpness" is the inverse temperature, "familiarity" the novelty detector and "reach" its
thresholds, "seen" the trained classes, and "sparsest" and "densest" the limits of lidar density.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from silvapoint.io.models import opened_model, write_model
from silvapoint.species.data.samples import BANDS, ReadSettings
from silvapoint.species.models.kernels import KernelRidgeEnsemble, Standardiser
from silvapoint.species.models.methods import METHODS, SpeciesMethod
from silvapoint.species.models.model import SpeciesClassifier, SpeciesModel
from silvapoint.species.models.novelty import NoveltyDetector

if TYPE_CHECKING:
    from silvapoint.species.models.networks import NetworkScorer

_PREFIX = "species-"  # of the architecture's name


def save_species_model(path: Path, model: SpeciesModel) -> None:
    classifier, read_settings = model.classifier, model.read_settings
    scorer, novelty = classifier.scorer, classifier.novelty
    if isinstance(scorer, KernelRidgeEnsemble):
        scorer_arrays, image_side = vars(scorer), 0
    else:
        scorer_arrays, image_side = scorer.weights(), scorer.image_side
    parts = {
        "standard": vars(classifier.standardise),
        "familiarity": {
            "known": novelty.known,
            "columns": novelty.columns,
            "reach": novelty.thresholds,
        },
        "scorer": scorer_arrays,
        "training": {"seen": classifier.trained_classes, "fingerprints": model.fingerprints},
    }
    description = {
        "architecture": _PREFIX + model.method,
        "classes": model.classes,
        "inputs": {
            "lidar": read_settings.lidar,
            "bands": read_settings.bands,
            "pixel_size": read_settings.pixel_size,
            "densest": read_settings.max_density,
            "most_returns": read_settings.max_returns,
            "surroundings": read_settings.surroundings,
            "patch_size": model.patch_size,
            "patch_range": model.patch_range,
            "sparsest": classifier.min_density,
            "image_side": image_side,
        },
        "sharpness": classifier.inverse_temperature,
        "provenance": model.provenance,
    }
    weights = {f"{part}/{name}": array for part in parts for name, array in parts[part].items()}
    write_model(path, description, weights)


def _part(weights: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    prefix = name + "/"
    return {key.removeprefix(prefix): weights[key] for key in weights if key.startswith(prefix)}


def _load_scorer(
    method: SpeciesMethod, arrays: dict[str, np.ndarray], classes: int, image_side: int, device: str
) -> KernelRidgeEnsemble | NetworkScorer:
    if not method.network:
        return KernelRidgeEnsemble(**arrays)
    from silvapoint.species.models import networks  # torch takes a second to load

    scorer = networks.NetworkScorer.new(method, classes, image_side, device)
    scorer.load(arrays)
    return scorer


def load_species_model(path: Path, device: str = "cpu") -> SpeciesModel:
    architectures = [_PREFIX + name for name in METHODS]
    with opened_model(path, "species", architectures) as (description, weights):
        method = description["architecture"].removeprefix(_PREFIX)
        classes, inputs = description["classes"], description["inputs"]
        training, novelty = _part(weights, "training"), _part(weights, "familiarity")
        scorer_arrays = _part(weights, "scorer")
        if not (
            len(classes) == len(training["seen"])
            and set(inputs["bands"]) <= set(BANDS)
            and inputs["patch_size"] > 0
            and all(np.isfinite(array).all() for array in scorer_arrays.values())
        ):
            raise ValueError("its parts do not agree")
        read_settings = ReadSettings(
            lidar=inputs["lidar"],
            bands=inputs["bands"],
            pixel_size=inputs["pixel_size"],
            max_density=inputs["densest"],
            max_returns=inputs["most_returns"],
            surroundings=inputs["surroundings"],
        )
        classifier = SpeciesClassifier(
            standardise=Standardiser(**_part(weights, "standard")),
            novelty=NoveltyDetector(novelty["known"], novelty["columns"], novelty["reach"]),
            scorer=_load_scorer(
                METHODS[method], scorer_arrays, len(classes), inputs["image_side"], device
            ),
            inverse_temperature=description["sharpness"],
            trained_classes=training["seen"],
            min_density=inputs["sparsest"],
        )
        return SpeciesModel(
            method=method,
            classes=classes,
            read_settings=read_settings,
            patch_size=inputs["patch_size"],
            patch_range=tuple(inputs["patch_range"]),
            classifier=classifier,
            fingerprints=training["fingerprints"],
            provenance=description["provenance"],
        )
