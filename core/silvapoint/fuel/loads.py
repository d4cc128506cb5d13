"""Turn classes into dry mass per voxel."""

from dataclasses import dataclass

import numpy as np

from silvapoint.fuel.classes import Classes
from silvapoint.fuel.conversions import LEAF_PROJECTION, Conversions
from silvapoint.fuel.crowding import silhouettes
from silvapoint.fuel.grid import VoxelGrid
from silvapoint.fuel.logs import pieces_of
from silvapoint.labels import COARSE_DIAMETER, Fuel
from silvapoint.scans.thinning import Thinned
from silvapoint.trees.stems.tracks import RADIUS

FOLIAGE = (Fuel.CANOPY_FOLIAGE, Fuel.SURFACE_FOLIAGE)
THIN_WOOD = (Fuel.BRANCH, Fuel.SHRUB_WOOD, Fuel.FINE_DEBRIS)
EITHER = {
    **dict.fromkeys((Fuel.CANOPY_FOLIAGE, Fuel.BRANCH), (Fuel.CANOPY_FOLIAGE, Fuel.BRANCH)),
    **dict.fromkeys(
        (Fuel.SURFACE_FOLIAGE, Fuel.SHRUB_WOOD), (Fuel.SURFACE_FOLIAGE, Fuel.SHRUB_WOOD)
    ),
    Fuel.FINE_DEBRIS: (Fuel.SURFACE_FOLIAGE, Fuel.FINE_DEBRIS),
}
FEWEST_BEAMS = 10.0  # per square metre, for a voxel to count as observed
SURFACE = 0.5  # metres within which a return shows that the floor of a column was seen
TOP_LENGTH = 120  # radii: how far a stem is taken to go on from where it was lost


@dataclass(frozen=True)
class Loads:
    """A plot's fuel on its grid. Voxels not ``observed`` hold the mean of their layer."""

    grid: VoxelGrid
    observed: np.ndarray
    mass: dict[str, np.ndarray]  # kg, by the names of the classes, and twigs and litter
    area: dict[Fuel, np.ndarray]  # m² that each thin class shows to a beam
    log_volume: np.ndarray  # m³
    weight: np.ndarray  # (M,) the share of ``area`` of each of the scan's cells
    voxel: np.ndarray  # (M,) of each cell, or -1


def _observed_without_rays(grid: VoxelGrid, returns: np.ndarray, has_ground: bool) -> np.ndarray:
    """Beams come from below, so a column with returns was seen, and its floor if some are low."""
    observed = np.repeat(returns.any(axis=0, keepdims=True), grid.layers, axis=0)
    low = max(round(SURFACE / grid.layer_height), 1)
    observed[:low] = returns[:low].any(axis=0) & has_ground
    return observed


def _filled(grid: VoxelGrid, observed: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    mean = (amounts * observed).sum(axis=(1, 2)) / np.maximum(observed.sum(axis=(1, 2)), 1)
    return (np.where(observed, amounts, mean[:, None, None]) * grid.inside).astype(np.float32)


def _with_top(track: np.ndarray, grid: VoxelGrid) -> np.ndarray:
    top = track[-1].copy()
    ceiling = grid.terrain.ravel()[grid.column_of(track[:1])[0]] + grid.heights[-1]
    top[2], top[RADIUS] = max(min(top[2] + TOP_LENGTH * top[RADIUS], ceiling), top[2]), 0
    return np.vstack([track, top])


def _volume(grid: VoxelGrid, tracks: list[np.ndarray], thinnest: float) -> np.ndarray:
    if not tracks:
        return np.zeros(grid.shape, np.float32)
    xyz, radius, volume = map(np.concatenate, zip(*map(pieces_of, tracks), strict=True))
    return grid.total(grid.voxel_of(xyz), volume * (2 * radius >= thinnest))


def find_loads(
    scan: Thinned,
    returns: np.ndarray,
    wood_share: np.ndarray,
    classes: Classes,
    grid: VoxelGrid,
    flux: np.ndarray | None,
    conversions: Conversions,
) -> Loads:
    """``returns`` and ``wood_share`` (M,) describe the cells, ``flux`` the voxels' beams per m²."""
    fuel, voxel = classes.fuel, grid.voxel_of(scan.xyz, scan.height)
    thin = np.flatnonzero(np.isin(fuel, FOLIAGE + THIN_WOOD) & (voxel >= 0))
    weight = np.zeros(len(scan), np.float32)
    if flux is None:
        observed = _observed_without_rays(grid, grid.total(voxel), (fuel == Fuel.GROUND).any())
        weight[thin] = silhouettes(scan.xyz.take(thin, axis=0), returns[thin])
    else:
        observed = flux >= FEWEST_BEAMS
        weight[thin] = returns[thin] / np.maximum(flux.ravel()[voxel[thin]], FEWEST_BEAMS)
    observed &= grid.inside
    # A doubtful point counts in part as each, so that the sums hold where the labels waver.
    area = {kind: np.zeros(grid.shape, np.float32) for kind in FOLIAGE + THIN_WOOD}
    for kind, (as_leaf, as_wood) in EITHER.items():
        own = thin[fuel[thin] == kind]
        area[as_leaf] += grid.total(voxel[own], weight[own] * (1 - wood_share[own]))
        area[as_wood] += grid.total(voxel[own], weight[own] * wood_share[own])
    area = {kind: _filled(grid, observed, own) for kind, own in area.items()}
    logs = _volume(grid, classes.logs, COARSE_DIAMETER)
    stems = _volume(grid, [_with_top(track, grid) for track in classes.stems], 0)
    mass = {Fuel.STEM: stems * conversions.wood_density}
    for kind in FOLIAGE:
        mass[kind] = area[kind] / (LEAF_PROJECTION * conversions.clumping) * conversions.leaf_mass
    for kind in THIN_WOOD:  # a stick's volume is its mean silhouette times its diameter
        mass[kind] = area[kind] * conversions.stick_diameter * conversions.wood_density
    mass[Fuel.COARSE_DEBRIS] = logs * conversions.wood_density
    named = {kind.name.lower(): mass[kind] for kind in sorted(mass)}
    named["twigs"] = mass[Fuel.CANOPY_FOLIAGE] * conversions.twig_mass
    named["litter"] = np.zeros(grid.shape, np.float32)
    named["litter"][0] = conversions.litter_load * grid.cell_size**2 * grid.inside
    return Loads(grid, observed, named, area, logs, weight, voxel)
