"""The figures that describe a plot's fuel: for the whole, by column and by layer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter, uniform_filter1d

from silvapoint.fuel.conversions import (
    CANOPY_FUEL,
    FINE_FUEL,
    LEAF_PROJECTION,
    SURFACE_FUEL,
    Conversions,
)
from silvapoint.fuel.loads import FOLIAGE, Loads
from silvapoint.labels import Fuel
from silvapoint.scans.thinning import Thinned

WINDOW, CARRIES_FIRE = 1.524, 0.012  # metres and kg/m³, as in FuelCalc
LADDER = (1.0, 8.0)  # metres
NEIGHBOURHOOD = 3.0  # metres over which a column's profile is averaged
TRACE = 0.01  # share of a column that fuel must shade to make a bed, and not just a stray blade
_CANOPY = (Fuel.CANOPY_FOLIAGE, Fuel.BRANCH)
_SURFACE = (Fuel.SURFACE_FOLIAGE, Fuel.SHRUB_WOOD, Fuel.FINE_DEBRIS)


@dataclass(frozen=True)
class Metrics:
    plot: dict[str, float]
    maps: dict[str, np.ndarray]  # (rows, columns), NaN where unobserved or undefined
    profile: dict[str, np.ndarray]  # (layers,)
    classes: dict[str, np.ndarray]  # the table of fuel by class

    def plot_row(self) -> dict[str, np.ndarray]:
        return {name: np.array([value]) for name, value in self.plot.items()}


def mixed(loads: Loads, shares: Mapping[str, float]) -> np.ndarray:
    """The bulk density in kg/m³ of these ``shares`` of the kinds of fuel."""
    total = np.zeros(loads.grid.shape, np.float32)
    for name, share in shares.items():
        total += share * loads.mass[name]
    return total / loads.grid.voxel_volume


def leaf_area(loads: Loads, conversions: Conversions, kinds: tuple[Fuel, ...]) -> np.ndarray:
    """One-sided square metres in each voxel."""
    shown = np.sum([loads.area[kind] for kind in kinds], axis=0)
    return shown / (LEAF_PROJECTION * conversions.clumping)


def base_and_bulk(density: np.ndarray, layer: float) -> tuple[np.ndarray, np.ndarray]:
    """Canopy base height and bulk density of profiles (layers, ...); the height NaN if empty."""
    smooth = uniform_filter1d(density, 2 * round(WINDOW / layer / 2 - 0.5) + 1, 0, mode="constant")
    bulk = np.maximum(smooth.max(axis=0), 0)
    threshold = np.minimum(CARRIES_FIRE, bulk / 10)
    first = np.argmax(smooth >= threshold, axis=0)[None]
    at, below = (np.take_along_axis(smooth, np.maximum(first - k, 0), 0)[0] for k in (0, 1))
    short = np.divide(at - threshold, at - below, np.full_like(at, 0.5), where=at > below)
    return np.where(bulk > 1e-6, (first[0] + 0.5 - short) * layer, np.nan), bulk


def _height_below(share: float, height: np.ndarray, weight: np.ndarray) -> float:
    """The height below which lies ``share`` of the ``weight``."""
    if not weight.any():
        return 0.0
    below = np.bincount((np.maximum(height, 0) / 0.01).astype(np.int32), weight).cumsum()
    return 0.01 * float(np.searchsorted(below, share * below[-1]) + 0.5)


def _tops(loads: Loads, rows: np.ndarray, height: np.ndarray) -> np.ndarray:
    """The height of the highest of ``rows`` in each column, or 0."""
    tops = np.zeros(loads.grid.inside.size, np.float32)
    np.maximum.at(tops, loads.voxel[rows] % len(tops), height[rows].astype(np.float32))
    return tops.reshape(loads.grid.inside.shape)


def _depths(loads: Loads, rows: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Twice the mean height of ``rows`` in each column, which is the depth of an even fuel bed."""
    inside, weight = loads.grid.inside, loads.weight[rows]
    column = loads.voxel[rows] % inside.size
    moment, total = (
        np.bincount(column, own, inside.size)
        for own in (weight * np.maximum(height[rows], 0), weight)
    )
    return (2 * moment / (total + TRACE * loads.grid.cell_size**2)).reshape(inside.shape)


def _around(loads: Loads, density: np.ndarray) -> np.ndarray:
    grid = loads.grid
    side = 2 * int(NEIGHBOURHOOD / grid.cell_size / 2) + 1
    within = uniform_filter(grid.inside.astype(np.float32), side, mode="constant")
    return uniform_filter(density, (1, side, side), mode="constant") / np.maximum(within, 1e-3)


def class_table(loads: Loads) -> dict[str, np.ndarray]:
    mass = np.array([own.sum(dtype=float) for own in loads.mass.values()])
    measured = ("stem", "coarse_debris", "litter")  # as wholes, so nothing is filled in
    filled = [
        own[~loads.observed].sum(dtype=float) * (name not in measured)
        for name, own in loads.mass.items()
    ]
    return {
        "fuel": np.array(list(loads.mass)),
        "mass_kg": mass,
        "load_kg_m2": mass / loads.grid.area,
        "filled_kg": np.array(filled),
        "in_quicfire_kg": mass * [FINE_FUEL.get(name, 0) for name in loads.mass],
    }


def measure_fuel(
    scan: Thinned, fuel: np.ndarray, loads: Loads, conversions: Conversions
) -> Metrics:
    grid, height = loads.grid, scan.height
    assert height is not None
    inside, footprint = grid.inside, grid.cell_size**2
    canopy, surface = (
        np.flatnonzero(np.isin(fuel, own) & (loads.voxel >= 0)) for own in (_CANOPY, _SURFACE)
    )
    available, leaves = mixed(loads, CANOPY_FUEL), leaf_area(loads, conversions, FOLIAGE)
    crowns = leaf_area(loads, conversions, (Fuel.CANOPY_FOLIAGE,)).sum(axis=0) / footprint
    profile = {
        "height_m": grid.heights,
        "leaf_area_density_m2_m3": leaves[:, inside].mean(axis=1) / grid.voxel_volume,
        "canopy_bulk_density_kg_m3": available[:, inside].mean(axis=1),
        "observed_share": loads.observed[:, inside].mean(axis=1),
    }
    canopy_height = _height_below(0.99, height[canopy], loads.weight[canopy])
    rungs = (grid.heights > LADDER[0]) & (grid.heights < LADDER[1])
    fine = np.minimum(_around(loads, mixed(loads, FINE_FUEL))[rungs] / CARRIES_FIRE, 1)
    shade = sum(loads.area[kind].sum(axis=0) for kind in _CANOPY) / footprint
    base, bulk = base_and_bulk(_around(loads, available), grid.layer_height)
    upper = {
        "canopy_height_m": _tops(loads, canopy, height),
        "canopy_cover": 1 - np.exp(-shade),
        "canopy_base_height_m": np.where(crowns > 0, base, np.nan),
        "canopy_bulk_density_kg_m3": bulk,
        "leaf_area_index": crowns,
        "ladder_continuity": np.maximum(fine, 0).sum(axis=0) / max(rungs.sum(), 1),
    }
    lower = {
        "surface_fuel_depth_m": _depths(loads, surface, height),
        "log_volume_m3_ha": loads.log_volume.sum(axis=0) * 10_000 / footprint,
    }
    seen, floor_seen = loads.observed.any(axis=0), loads.observed[0]
    loaded = {f"load_{name}_kg_m2": own.sum(axis=0) / footprint for name, own in loads.mass.items()}
    maps = {
        "terrain_m": np.where(inside, grid.terrain + scan.origin[2], np.nan),
        "observed_share": np.where(inside, loads.observed.mean(axis=0), np.nan),
    }
    for name, own in (upper | lower | loaded).items():
        on_floor = name in lower or name[5:-6] in (*SURFACE_FUEL, "coarse_debris")
        known = inside if "litter" in name else floor_seen if on_floor else seen
        if name.startswith(("log", "load_coarse", "load_stem")):  # followed through the shadows
            known = known | (own > 0) & floor_seen.any()
        maps[name] = np.where(known, own, np.nan)

    plot_base, plot_bulk = base_and_bulk(
        profile["canopy_bulk_density_kg_m3"][:, None], grid.layer_height
    )
    plot = {
        "area_m2": grid.area,
        "observed_share": float(profile["observed_share"][grid.heights < canopy_height + 1].mean()),
        "terrain_m": float(maps["terrain_m"][inside].mean()),
        "canopy_height_m": canopy_height,
        "canopy_base_height_m": float(plot_base[0]),
        "canopy_bulk_density_kg_m3": float(plot_bulk[0]),
        **{
            name: float(upper[name][inside].mean())
            for name in ("canopy_cover", "leaf_area_index", "ladder_continuity")
        },
        "surface_fuel_depth_m": float(
            lower["surface_fuel_depth_m"][floor_seen].sum() / max(floor_seen.sum(), 1)
        ),
        "log_volume_m3_ha": float(lower["log_volume_m3_ha"][inside].mean()),
        **{name: float(own[inside].mean(dtype=float)) for name, own in loaded.items()},
    }
    if not floor_seen.any():
        plot |= {name: np.nan for name in maps if np.isnan(maps[name]).all() and name in plot}
    return Metrics(plot, maps, profile, class_table(loads))
