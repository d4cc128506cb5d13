"""What the species pipelines take. Paths may be text or path objects."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from silvapoint.io.inputs import PathLike
from silvapoint.species.models.methods import DEFAULT_METHOD

Paths = PathLike | Sequence[PathLike] | None

INFRARED_ROLES = "nir,red,green"  # the bands of a false-colour product
DEFAULT_PATCH_SIZE = 50  # metres, as in PureForest
DEFAULT_CAP = 1000
DEFAULT_FOLDS = 5
DEFAULT_EPOCHS = 100


def path_list(paths: Paths) -> list[Path]:
    """None, one path or several as a list."""
    if isinstance(paths, str | os.PathLike):
        return [Path(paths)]
    return [Path(path) for path in paths or ()]


@dataclass(frozen=True)
class SurveySources:
    """The files or folders of an airborne survey, and what they do not say about themselves.

    Attributes
    ----------
    lidar
        LAS, LAZ or COPC tiles, or a virtual point cloud.
    imagery, infrared
        Orthophotos, and a separate infrared product.
    dtm
        Rasters of ground altitude, in the lidar's unit.
    bands, infrared_bands
        What the bands of ``imagery`` and ``infrared`` hold, such as "nir,red,green,blue".
    full_scale
        The pixel value of white. By default it is inferred.
    crs
        The coordinate system of files that state none, polygons included.
    """

    lidar: Paths = None
    imagery: Paths = None
    infrared: Paths = None
    dtm: Paths = None
    bands: str | None = None
    infrared_bands: str = INFRARED_ROLES
    full_scale: float | None = None
    crs: str | None = None

    def with_absolute_paths(self) -> SurveySources:
        def absolute(paths: Paths) -> list[Path]:
            return [path.absolute() for path in path_list(paths)]

        return replace(
            self,
            lidar=absolute(self.lidar),
            imagery=absolute(self.imagery),
            infrared=absolute(self.infrared),
            dtm=absolute(self.dtm),
        )


@dataclass(frozen=True)
class SpeciesLabelOptions:
    """Polygons of known species, and how they become patches.

    Attributes
    ----------
    polygons
        Their file.
    field
        The field with the species.
    group_field
        Polygons that share its value are never split between training and testing.
    fold_field
        The field with the user's cross-validation folds.
    patch_size
        The side of a patch, in metres.
    cap
        The most patches that one polygon gives to training and validation.
    """

    polygons: PathLike
    field: str
    group_field: str | None = None
    fold_field: str | None = None
    patch_size: float = DEFAULT_PATCH_SIZE
    cap: int = DEFAULT_CAP


@dataclass(frozen=True)
class FitOptions:
    """How a classifier is fitted.

    Attributes
    ----------
    method
        A key of ``models.methods.METHODS``.
    seed
        Sets every random choice.
    epochs, device
        How long and where a network trains. The device is "auto", "cpu" or "cuda".
    imagenet
        A folder with the ResNet's weights, for sites without internet access.
    checkpoint
        A file from which an interrupted network's training resumes.
    """

    method: str = DEFAULT_METHOD
    seed: int = 0
    epochs: int = DEFAULT_EPOCHS
    device: str = "auto"
    imagenet: PathLike | None = None
    checkpoint: Path | None = None


@dataclass(frozen=True)
class MapOptions:
    """What is mapped.

    Attributes
    ----------
    polygons
        A file of polygons to classify instead of a grid.
    area
        Map only here: a file of polygons, or "west,east,south,north".
    mask
        A file of forest polygons. Patches mostly outside them are not forest.
    patch_size
        The side of the grid's squares in metres, by default the model's.
    """

    polygons: PathLike | None = None
    area: PathLike | None = None
    mask: PathLike | None = None
    patch_size: float | None = None


@dataclass(frozen=True)
class MapOutputs:
    """The files of a species map.

    Attributes
    ----------
    layer
        The GeoPackage.
    raster, areas
        The GeoTIFF and the table of areas, by default beside the GeoPackage.
    """

    layer: PathLike
    raster: PathLike | None = None
    areas: PathLike | None = None
