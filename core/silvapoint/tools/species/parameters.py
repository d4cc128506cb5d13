"""Parameters that several species tools share."""

from typing import Annotated

from silvapoint.io.inputs import PathLike
from silvapoint.species.models.methods import METHODS
from silvapoint.species.options import Paths
from silvapoint.tools.declaration import Parameter

Lidar = Annotated[
    Paths, Parameter("tiles", "Lidar", "LAS, LAZ or COPC tiles: a folder, files or a .vpc.")
]
Imagery = Annotated[
    Paths,
    Parameter("rasters", "Imagery", "Orthophotos as GeoTIFF, JPEG 2000 or VRT: a folder or files."),
]
Infrared = Annotated[
    Paths,
    Parameter(
        "rasters",
        "Infrared imagery",
        "A separate infrared product, such as BD ORTHO IRC.",
        advanced=True,
    ),
]
Terrain = Annotated[
    Paths,
    Parameter(
        "rasters",
        "Terrain model",
        "Ground altitudes, in the lidar's unit. Else class 2 is used, or else the lowest points.",
        advanced=True,
    ),
]
Bands = Annotated[
    str | None,
    Parameter(
        "bands",
        "Band roles",
        "What the imagery's bands hold, in order, such as nir,red,green,blue; also alpha or other. "
        "Needed unless the bands are named, or there are three: red,green,blue.",
        of="imagery",
    ),
]
InfraredBands = Annotated[
    str,
    Parameter("text", "Infrared band roles", "The same for the infrared product.", advanced=True),
]
FullScale = Annotated[
    float | None,
    Parameter(
        "number",
        "Value of white",
        "By default 255 for 8 bits, and else the first of 1, 255, 10000 and 65535 that fits.",
        bounds=(0.001, 1e10),
        advanced=True,
    ),
]
Crs = Annotated[
    str | None,
    Parameter(
        "crs",
        "Missing CRS",
        "The coordinate system of files that state none, such as EPSG:2154.",
        advanced=True,
    ),
]
Labels = Annotated[
    PathLike,
    Parameter("polygons", "Labelled polygons", "Stands, plots or crowns of known species."),
]
Field = Annotated[
    str,
    Parameter("field", "Species field", "Polygons where it is empty are left out.", of="labels"),
]
GroupField = Annotated[
    str | None,
    Parameter(
        "field",
        "Group field",
        "Polygons that share its value, such as a plot or a forest, are never split between "
        "training and testing. By default a group is a polygon, or the crowns in a 100 m block.",
        of="labels",
    ),
]
PatchSize = Annotated[
    float,
    Parameter(
        "number", "Patch size", "A polygon that holds no whole patch is one itself.", "m", (1, 500)
    ),
]
Cap = Annotated[
    int,
    Parameter(
        "integer",
        "Patches per polygon",
        "The most that one polygon gives to training and validation.",
        bounds=(1, 1e6),
        advanced=True,
    ),
]
MethodName = Annotated[
    str,
    Parameter(
        "choice",
        "Method",
        "descriptors trains in seconds. The others are networks for many thousands of patches.",
        choices=tuple(METHODS),
    ),
]
Epochs = Annotated[
    int,
    Parameter(
        "integer",
        "Epochs",
        "Passes of a network over the training data.",
        bounds=(1, 10_000),
        advanced=True,
    ),
]
ImageNet = Annotated[
    PathLike | None,
    Parameter(
        "folder",
        "ImageNet weights",
        "For resnet and fusion without internet access: a folder with the model.safetensors of "
        "timm/resnet18.a1_in1k.",
        advanced=True,
    ),
]
MapFile = Annotated[
    PathLike, Parameter("polygons", "Species map", "A map from 'species classify'.")
]
MapField = Annotated[
    str | None,
    Parameter(
        "field",
        "Map field",
        "Its species field, if it is another program's map.",
        advanced=True,
        of="map",
    ),
]
