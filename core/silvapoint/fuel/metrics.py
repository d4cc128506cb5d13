"""The metrics of a plot's fuel: as maps by column, as profiles by layer, and for the whole plot.

Canopy bulk density is the greatest running mean of the vertical profile of available fuel, and the
canopy base height is where that mean first reaches a threshold, as in FuelCalc. Canopy cover
follows from the silhouette area by the Beer-Lambert law.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter, uniform_filter1d

from silvapoint.fuel.conversions import CANOPY_FUEL, FINE_FUEL, SURFACE_FUEL, Conversions
from silvapoint.fuel.grid import VoxelGrid
from silvapoint.fuel.loads import FOLIAGE, Loads
from silvapoint.labels import Fuel
from silvapoint.scans.thinning import Thinned

# As in FuelCalc.
RUNNING_MEAN_DEPTH = 1.524  # metres
CRITICAL_BULK_DENSITY = 0.012  # kg/m³ that carry fire upwards
SPARSE_CANOPY_DIVISOR = 10  # the threshold is at most the canopy's bulk density over this

# These were set by hand.
LADDER_BOTTOM = 1.0  # metres
LADDER_TOP = 8.0
NEIGHBOURHOOD_WIDTH = 3.0  # metres over which a column's profile is averaged
CANOPY_HEIGHT_QUANTILE = 0.99
HEIGHT_RESOLUTION = 0.01  # metres, of that quantile
OBSERVED_HEADROOM = 1.0  # metres above the canopy that count towards the plot's observed share
MIN_BULK_DENSITY = 1e-6  # kg/m³; less is rounding error, and no canopy
TRACE_COVER = 0.01  # share of a column that fuel must shade to make a bed, and not a stray blade

SQUARE_METRES_PER_HECTARE = 10_000
_CANOPY_CLASSES = (Fuel.CANOPY_FOLIAGE, Fuel.BRANCH)
_SURFACE_CLASSES = (Fuel.SURFACE_FOLIAGE, Fuel.SHRUB_WOOD, Fuel.FINE_DEBRIS)
_NEVER_FILLED = ("stem", "coarse_debris", "litter")  # tracked through shadows, or given


@dataclass(frozen=True)
class Metrics:
    plot: dict[str, float]
    maps: dict[str, np.ndarray]  # (rows, columns), NaN where unobserved or undefined
    profile: dict[str, np.ndarray]  # (layers,)
    classes: dict[str, np.ndarray]  # the table of fuel by class

    def plot_row(self) -> dict[str, np.ndarray]:
        return {name: np.array([value]) for name, value in self.plot.items()}


def bulk_density(loads: Loads, shares: Mapping[str, float]) -> np.ndarray:
    """The kg/m³ in each voxel of these ``shares`` of the kinds of fuel."""
    total = np.zeros(loads.grid.shape, np.float32)
    for name, share in shares.items():
        total += share * loads.mass[name]
    return total / loads.grid.voxel_volume


def leaf_area(loads: Loads, conversions: Conversions, kinds: tuple[Fuel, ...]) -> np.ndarray:
    """One-sided square metres in each voxel."""
    return conversions.leaf_area(np.sum([loads.silhouette[kind] for kind in kinds], axis=0))


def canopy_base_and_density(
    density: np.ndarray, layer_height: float
) -> tuple[np.ndarray, np.ndarray]:
    """Canopy base height and bulk density of profiles (layers, ...); the height NaN if empty."""
    window = 2 * round(RUNNING_MEAN_DEPTH / layer_height / 2 - 0.5) + 1  # the nearest odd number
    running_mean = uniform_filter1d(density, window, axis=0, mode="constant")
    greatest = np.maximum(running_mean.max(axis=0), 0)
    threshold = np.minimum(CRITICAL_BULK_DENSITY, greatest / SPARSE_CANOPY_DIVISOR)
    # Interpolate between the first layer that reaches the threshold and the one below it.
    layer = np.argmax(running_mean >= threshold, axis=0)
    upper = np.take_along_axis(running_mean, layer[None], axis=0)[0]
    lower = np.take_along_axis(running_mean, np.maximum(layer - 1, 0)[None], axis=0)[0]
    fraction_down = np.divide(
        upper - threshold, upper - lower, out=np.full_like(upper, 0.5), where=upper > lower
    )
    base_height = (layer + 0.5 - fraction_down) * layer_height
    return np.where(greatest > MIN_BULK_DENSITY, base_height, np.nan), greatest


def _canopy_height(height: np.ndarray, silhouette: np.ndarray) -> float:
    """A high quantile of the canopy's ``height`` (N,), weighted by ``silhouette`` (N,)."""
    if not silhouette.any():
        return 0.0
    bins = (np.maximum(height, 0) / HEIGHT_RESOLUTION).astype(np.int32)
    cumulative = np.bincount(bins, silhouette).cumsum()
    quantile_bin = np.searchsorted(cumulative, CANOPY_HEIGHT_QUANTILE * cumulative[-1])
    return HEIGHT_RESOLUTION * float(quantile_bin + 0.5)


def _highest_by_column(loads: Loads, rows: np.ndarray, height: np.ndarray) -> np.ndarray:
    """The height of the highest of the cells ``rows`` in each column, or 0."""
    highest = np.zeros(loads.grid.inside.size, np.float32)
    np.maximum.at(highest, loads.voxel[rows] % len(highest), height[rows].astype(np.float32))
    return highest.reshape(loads.grid.inside.shape)


def _fuel_bed_depths(loads: Loads, rows: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Twice the mean height of ``rows`` in each column, which is the depth of an even fuel bed."""
    grid = loads.grid
    column = loads.voxel[rows] % grid.inside.size
    silhouette = loads.cell_silhouette[rows]
    moment = np.bincount(column, silhouette * np.maximum(height[rows], 0), grid.inside.size)
    total = np.bincount(column, silhouette, grid.inside.size)
    return (2 * moment / (total + TRACE_COVER * grid.cell_size**2)).reshape(grid.inside.shape)


def _neighbourhood_mean(grid: VoxelGrid, density: np.ndarray) -> np.ndarray:
    """A moving average within each layer, over the columns inside the plot."""
    window = 2 * int(NEIGHBOURHOOD_WIDTH / grid.cell_size / 2) + 1
    share_inside = uniform_filter(grid.inside.astype(np.float32), window, mode="constant")
    mean = uniform_filter(density, (1, window, window), mode="constant")
    return mean / np.maximum(share_inside, 1e-3)


def _ladder_continuity(loads: Loads) -> np.ndarray:
    """The share of each column's ladder layers that carry fire. Sparser ones count in part."""
    grid = loads.grid
    in_ladder = (grid.heights > LADDER_BOTTOM) & (grid.heights < LADDER_TOP)
    density = _neighbourhood_mean(grid, bulk_density(loads, FINE_FUEL))[in_ladder]
    return np.clip(density / CRITICAL_BULK_DENSITY, 0, 1).sum(axis=0) / max(in_ladder.sum(), 1)


def _load_metric(fuel_name: str) -> str:
    return f"load_{fuel_name}_kg_m2"


def _by_column(
    loads: Loads,
    canopy_density: np.ndarray,
    canopy_rows: np.ndarray,
    surface_rows: np.ndarray,
    height: np.ndarray,
    conversions: Conversions,
) -> dict[str, np.ndarray]:
    """The metrics (rows, columns), observed or not. The rows are of cells, at ``height`` (M,)."""
    grid = loads.grid
    cell_area = grid.cell_size**2
    leaf_area_index = leaf_area(loads, conversions, (Fuel.CANOPY_FOLIAGE,)).sum(axis=0) / cell_area
    optical_depth = sum(loads.silhouette[kind].sum(axis=0) for kind in _CANOPY_CLASSES) / cell_area
    smoothed = _neighbourhood_mean(grid, canopy_density)
    base_height, greatest_density = canopy_base_and_density(smoothed, grid.layer_height)
    return {
        "canopy_height_m": _highest_by_column(loads, canopy_rows, height),
        "canopy_cover": 1 - np.exp(-optical_depth),
        "canopy_base_height_m": np.where(leaf_area_index > 0, base_height, np.nan),
        "canopy_bulk_density_kg_m3": greatest_density,
        "leaf_area_index": leaf_area_index,
        "ladder_continuity": _ladder_continuity(loads),
        "surface_fuel_depth_m": _fuel_bed_depths(loads, surface_rows, height),
        "log_volume_m3_ha": loads.log_volume.sum(axis=0) * SQUARE_METRES_PER_HECTARE / cell_area,
        **{_load_metric(name): mass.sum(axis=0) / cell_area for name, mass in loads.mass.items()},
    }


def _where_known(loads: Loads, by_column: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The metrics ``by_column``, with NaN wherever the scan does not show them."""
    floor_observed = loads.observed[0]
    logs = ("log_volume_m3_ha", _load_metric("coarse_debris"))
    known = dict.fromkeys(by_column, loads.observed.any(axis=0))
    for name in ("surface_fuel_depth_m", *logs, *map(_load_metric, SURFACE_FUEL)):
        known[name] = floor_observed
    known[_load_metric("litter")] = loads.grid.inside  # it is given, not observed
    if floor_observed.any():
        for name in (*logs, _load_metric("stem")):  # these are tracked through shadows
            known[name] = known[name] | (by_column[name] > 0)
    return {name: np.where(known[name], values, np.nan) for name, values in by_column.items()}


def _profile(
    loads: Loads, canopy_density: np.ndarray, conversions: Conversions
) -> dict[str, np.ndarray]:
    grid = loads.grid
    mean_leaf_area = leaf_area(loads, conversions, FOLIAGE)[:, grid.inside].mean(axis=1)
    return {
        "height_m": grid.heights,
        "leaf_area_density_m2_m3": mean_leaf_area / grid.voxel_volume,
        "canopy_bulk_density_kg_m3": canopy_density[:, grid.inside].mean(axis=1),
        "observed_share": loads.observed[:, grid.inside].mean(axis=1),
    }


def _whole_plot(
    loads: Loads,
    by_column: dict[str, np.ndarray],
    profile: dict[str, np.ndarray],
    terrain: np.ndarray,
    canopy_height: float,
) -> dict[str, float]:
    grid = loads.grid

    def mean(name: str, dtype: type | None = None) -> float:
        return float(by_column[name][grid.inside].mean(dtype=dtype))

    [base_height], [density] = canopy_base_and_density(
        profile["canopy_bulk_density_kg_m3"][:, None], grid.layer_height
    )
    below_top = grid.heights < canopy_height + OBSERVED_HEADROOM
    depths = by_column["surface_fuel_depth_m"][loads.observed[0]]
    return {
        "area_m2": grid.area,
        "observed_share": float(profile["observed_share"][below_top].mean()),
        "terrain_m": float(terrain[grid.inside].mean()),
        "canopy_height_m": canopy_height,
        "canopy_base_height_m": float(base_height),
        "canopy_bulk_density_kg_m3": float(density),
        "canopy_cover": mean("canopy_cover"),
        "leaf_area_index": mean("leaf_area_index"),
        "ladder_continuity": mean("ladder_continuity"),
        "surface_fuel_depth_m": float(depths.sum() / max(len(depths), 1)),
        "log_volume_m3_ha": mean("log_volume_m3_ha"),
        **{name: mean(name, float) for name in map(_load_metric, loads.mass)},
    }


def _class_table(loads: Loads) -> dict[str, np.ndarray]:
    total = np.array([mass.sum(dtype=float) for mass in loads.mass.values()])
    filled = [
        0.0 if name in _NEVER_FILLED else mass[~loads.observed].sum(dtype=float)
        for name, mass in loads.mass.items()
    ]
    return {
        "fuel": np.array(list(loads.mass)),
        "mass_kg": total,
        "load_kg_m2": total / loads.grid.area,
        "filled_kg": np.array(filled),
        "in_quicfire_kg": total * [FINE_FUEL.get(name, 0) for name in loads.mass],
    }


def measure_fuel(
    scan: Thinned, fuel: np.ndarray, loads: Loads, conversions: Conversions
) -> Metrics:
    """The metrics of a ``scan`` with heights, whose cells have the classes ``fuel`` (M,)."""
    grid = loads.grid
    height = scan.height
    assert height is not None
    canopy_rows = np.flatnonzero(np.isin(fuel, _CANOPY_CLASSES) & (loads.voxel >= 0))
    surface_rows = np.flatnonzero(np.isin(fuel, _SURFACE_CLASSES) & (loads.voxel >= 0))
    canopy_density = bulk_density(loads, CANOPY_FUEL)
    by_column = _by_column(loads, canopy_density, canopy_rows, surface_rows, height, conversions)
    maps = {
        "terrain_m": np.where(grid.inside, grid.terrain + scan.origin[2], np.nan),
        "observed_share": np.where(grid.inside, loads.observed.mean(axis=0), np.nan),
        **_where_known(loads, by_column),
    }
    profile = _profile(loads, canopy_density, conversions)
    canopy_height = _canopy_height(height[canopy_rows], loads.cell_silhouette[canopy_rows])
    plot = _whole_plot(loads, by_column, profile, maps["terrain_m"], canopy_height)
    if not loads.observed[0].any():  # without ground, what no column shows is unknown, and not 0
        plot |= {name: np.nan for name, values in maps.items() if np.isnan(values).all()}
    return Metrics(plot, maps, profile, _class_table(loads))
