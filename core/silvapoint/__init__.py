"""Silvapoint: forest lidar on an ordinary laptop.

The verbs are ``segment``, ``qsm``, ``fuels``, ``species_train`` and so on; ``trees.measure`` and
``fuel.measure`` work on arrays. Names load on first use, so that importing needs only Python.
"""

from typing import TYPE_CHECKING

from silvapoint import lazy
from silvapoint.bridge import VERSION as __version__
from silvapoint.errors import IncompleteResultError, SilvapointError, SilvapointWarning

if TYPE_CHECKING:
    from silvapoint import fuel, scans, trees
    from silvapoint.evaluation.results import EvaluationResult
    from silvapoint.fuel.results import PlotFuels
    from silvapoint.io import Cloud, read_cloud, write_cloud
    from silvapoint.scans.results import Segmentation
    from silvapoint.simulation.results import SimulationResult
    from silvapoint.species.results import (
        PureForestResult,
        SpeciesAccuracyResult,
        SpeciesDatasetResult,
        SpeciesLayerResult,
        SpeciesMapResult,
        SpeciesResult,
    )
    from silvapoint.tools import (
        benchmark,
        evaluate,
        fuels,
        pretrain,
        qsm,
        segment,
        simulate,
        species_assess,
        species_classify,
        species_colour,
        species_dataset,
        species_example,
        species_grid,
        species_pureforest,
        species_summarise,
        species_train,
        train,
    )
    from silvapoint.trees.results import TreeVolumes
    from silvapoint.woodleaf.model import WoodLeafModel
    from silvapoint.woodleaf.model_file import load_model
    from silvapoint.woodleaf.training.results import BenchmarkResult, TrainingResult

__all__ = [
    "BenchmarkResult",
    "Cloud",
    "EvaluationResult",
    "IncompleteResultError",
    "PlotFuels",
    "PureForestResult",
    "Segmentation",
    "SilvapointError",
    "SilvapointWarning",
    "SimulationResult",
    "SpeciesAccuracyResult",
    "SpeciesDatasetResult",
    "SpeciesLayerResult",
    "SpeciesMapResult",
    "SpeciesResult",
    "TrainingResult",
    "TreeVolumes",
    "WoodLeafModel",
    "__version__",
    "benchmark",
    "evaluate",
    "fuel",
    "fuels",
    "load_model",
    "pretrain",
    "qsm",
    "read_cloud",
    "scans",
    "segment",
    "simulate",
    "species_assess",
    "species_classify",
    "species_colour",
    "species_dataset",
    "species_example",
    "species_grid",
    "species_pureforest",
    "species_summarise",
    "species_train",
    "train",
    "trees",
    "write_cloud",
]

if not TYPE_CHECKING:  # so that a type checker still finds misspelt names
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "evaluation.results": ["EvaluationResult"],
            "fuel.results": ["PlotFuels"],
            "io": ["Cloud", "read_cloud", "write_cloud"],
            "scans.results": ["Segmentation"],
            "simulation.results": ["SimulationResult"],
            "species.results": [
                "PureForestResult",
                "SpeciesAccuracyResult",
                "SpeciesDatasetResult",
                "SpeciesLayerResult",
                "SpeciesMapResult",
                "SpeciesResult",
            ],
            "tools": [
                "benchmark",
                "evaluate",
                "fuels",
                "pretrain",
                "qsm",
                "segment",
                "simulate",
                "species_assess",
                "species_classify",
                "species_colour",
                "species_dataset",
                "species_example",
                "species_grid",
                "species_pureforest",
                "species_summarise",
                "species_train",
                "train",
            ],
            "trees.results": ["TreeVolumes"],
            "woodleaf.model": ["WoodLeafModel"],
            "woodleaf.model_file": ["load_model"],
            "woodleaf.training.results": ["BenchmarkResult", "TrainingResult"],
            "fuel": [],
            "scans": [],
            "trees": [],
        },
    )
