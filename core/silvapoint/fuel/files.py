"""The names of the files in a folder of fuel results."""

from silvapoint.labels import Fuel

_MASSES = (*(kind.name.lower() for kind in Fuel if kind > Fuel.GROUND), "twigs", "litter")
_RASTERS = (
    "terrain",
    "observed_share",
    "canopy_height",
    "canopy_cover",
    "canopy_base_height",
    "canopy_bulk_density",
    "leaf_area_index",
    "ladder_continuity",
    "surface_fuel_depth",
    "log_volume",
    *(f"load_{name}" for name in _MASSES),
)
_GRIDS = ("treesrhof", "treesmoist", "treesfueldepth", "treesss", "topo")
FILES = (
    "plot.csv",
    "fuels.csv",
    "profile.csv",
    "voxels.nc",
    *(f"rasters/{name}.{suffix}" for name in _RASTERS for suffix in ("tif", "qml")),
    *(f"quicfire/{name}.dat" for name in _GRIDS),
    "quicfire/grid.txt",
    *(f"fds/{name}.bdf" for name in _MASSES),
    "fds/fuels.fds",
)
