"""Silvapoint: forest lidar on an ordinary laptop.

The verbs load on first use, so that importing the package needs nothing but Python.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from silvapoint.bridge import VERSION as __version__
from silvapoint.errors import IncompleteResultError, SilvapointError, SilvapointWarning

if TYPE_CHECKING:
    from silvapoint.io import read_cloud, write_cloud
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

__all__ = [
    "IncompleteResultError",
    "SilvapointError",
    "SilvapointWarning",
    "__version__",
    "benchmark",
    "evaluate",
    "fuels",
    "pretrain",
    "qsm",
    "read_cloud",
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
    "write_cloud",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'silvapoint' has no attribute '{name}'")
    return getattr(import_module("silvapoint.io" if "cloud" in name else "silvapoint.tools"), name)
