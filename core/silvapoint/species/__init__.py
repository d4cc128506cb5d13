"""Map tree species from airborne lidar and orthoimagery.

Each function here is one of the ``pipelines``. They load on first use, because they need pandas,
GDAL and compiled kernels, and a command such as ``--help`` does not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from silvapoint.species.options import (
    FitOptions,
    MapOptions,
    MapOutputs,
    SpeciesLabelOptions,
    SurveySources,
)

__all__ = [
    "FitOptions",
    "MapOptions",
    "MapOutputs",
    "SpeciesLabelOptions",
    "SurveySources",
    "assess",
    "build_dataset",
    "classify",
    "colour",
    "create_example",
    "make_grid",
    "summarise",
    "train",
    "train_on_pureforest",
]

if TYPE_CHECKING:
    from silvapoint.species.pipelines.assess import assess
    from silvapoint.species.pipelines.build_dataset import build_dataset
    from silvapoint.species.pipelines.classify import classify
    from silvapoint.species.pipelines.colour import colour
    from silvapoint.species.pipelines.create_example import create_example
    from silvapoint.species.pipelines.make_grid import make_grid
    from silvapoint.species.pipelines.summarise import summarise
    from silvapoint.species.pipelines.train import train
    from silvapoint.species.pipelines.train_on_pureforest import train_on_pureforest
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(import_module(f"{__name__}.pipelines.{name}"), name)


def __dir__() -> list[str]:
    return __all__
