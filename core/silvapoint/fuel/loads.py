"""Turn fuel classes into dry mass per voxel.

Stems and logs have the volume of their fitted cylinders. For foliage and thin wood, each return
stands for a silhouette area, which ``Conversions`` turn into mass. An unobserved voxel is filled
with the mean of the observed ones in its layer.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.fuel.classes import Classes
from silvapoint.fuel.conversions import Conversions
from silvapoint.fuel.grid import VoxelGrid
from silvapoint.fuel.point_density import silhouette_areas
from silvapoint.labels import COARSE_DIAMETER, Fuel
from silvapoint.scans.thinning import Thinned
from silvapoint.trees.stems.tracks import RADIUS, segment_lengths

FOLIAGE = (Fuel.CANOPY_FOLIAGE, Fuel.SURFACE_FOLIAGE)
THIN_WOOD = (Fuel.BRANCH, Fuel.SHRUB_WOOD, Fuel.FINE_DEBRIS)
# The classes that a cell's share of leaf and its share of wood count towards, by its class.
LEAF_AND_WOOD_CLASS = {
    Fuel.CANOPY_FOLIAGE: (Fuel.CANOPY_FOLIAGE, Fuel.BRANCH),
    Fuel.BRANCH: (Fuel.CANOPY_FOLIAGE, Fuel.BRANCH),
    Fuel.SURFACE_FOLIAGE: (Fuel.SURFACE_FOLIAGE, Fuel.SHRUB_WOOD),
    Fuel.SHRUB_WOOD: (Fuel.SURFACE_FOLIAGE, Fuel.SHRUB_WOOD),
    Fuel.FINE_DEBRIS: (Fuel.SURFACE_FOLIAGE, Fuel.FINE_DEBRIS),
}

# These were set by hand.
MIN_FLUX = 10.0  # beams per square metre, for a voxel to count as observed
SURFACE_HEIGHT = 0.5  # metres within which a return shows that the floor of a column was seen
TOP_LENGTH_PER_RADIUS = 120  # how far a stem is taken to go on from where its track ends
PIECE_LENGTH = 0.1  # metres; a track's volume goes to voxels in pieces no longer than this


@dataclass(frozen=True)
class Loads:
    """A plot's fuel on its grid. Voxels not ``observed`` hold the mean of their layer."""

    grid: VoxelGrid
    observed: np.ndarray
    mass: dict[str, np.ndarray]  # kg, by the names of the classes, and twigs and litter
    silhouette: dict[Fuel, np.ndarray]  # m² that foliage and thin wood show to a beam
    log_volume: np.ndarray  # m³
    cell_silhouette: np.ndarray  # (M,) m² of each of the scan's cells
    voxel: np.ndarray  # (M,) flat index of each cell's voxel, or -1


def _observed_without_rays(grid: VoxelGrid, counts: np.ndarray, has_ground: bool) -> np.ndarray:
    """Beams come from below, so a column with returns was seen, and its floor if some are low."""
    observed = np.repeat(counts.any(axis=0, keepdims=True), grid.layers, axis=0)
    surface_layers = max(round(SURFACE_HEIGHT / grid.layer_height), 1)
    observed[:surface_layers] = counts[:surface_layers].any(axis=0) if has_ground else False
    return observed


def _fill_unobserved(grid: VoxelGrid, observed: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    observed_total = np.where(observed, amounts, 0).sum(axis=(1, 2))
    layer_mean = observed_total / np.maximum(observed.sum(axis=(1, 2)), 1)
    filled = np.where(observed, amounts, layer_mean[:, None, None])
    return np.where(grid.inside, filled, 0).astype(np.float32)


def _with_conical_top(track: np.ndarray, grid: VoxelGrid) -> np.ndarray:
    """A stem's track with a last section of no radius straight above its end, within the grid."""
    end = track[-1]
    ceiling = grid.terrain.ravel()[grid.column_of(track[:1])[0]] + grid.heights[-1]
    tip = end.copy()
    tip[2] = max(min(end[2] + TOP_LENGTH_PER_RADIUS * end[RADIUS], ceiling), end[2])
    tip[RADIUS] = 0
    return np.vstack([track, tip])


def _short_pieces(track: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres (P, 3), radii and volumes (P,) of a track cut into equal pieces."""
    arc_length = np.append(0, segment_lengths(track).cumsum())
    length = arc_length[-1]
    count = int(length / PIECE_LENGTH) + 1
    middles = (np.arange(count) + 0.5) * length / count
    xyz = np.column_stack([np.interp(middles, arc_length, values) for values in track[:, :3].T])
    radius = np.interp(middles, arc_length, track[:, RADIUS])
    return xyz, radius, np.pi * radius**2 * length / count


def _wood_volume(grid: VoxelGrid, tracks: list[np.ndarray], min_diameter: float) -> np.ndarray:
    """Cubic metres per voxel of the parts of ``tracks`` that are at least so thick."""
    if not tracks:
        return np.zeros(grid.shape, np.float32)
    xyz, radius, volume = map(np.concatenate, zip(*map(_short_pieces, tracks), strict=True))
    return grid.total(grid.voxel_of(xyz), np.where(2 * radius >= min_diameter, volume, 0))


def _masses(
    grid: VoxelGrid,
    silhouette: dict[Fuel, np.ndarray],
    stem_volume: np.ndarray,
    log_volume: np.ndarray,
    conversions: Conversions,
) -> dict[str, np.ndarray]:
    """``Loads.mass``, in the order of the classes."""
    mass = {
        Fuel.STEM: stem_volume * conversions.wood_density,
        Fuel.COARSE_DEBRIS: log_volume * conversions.wood_density,
    }
    for kind in FOLIAGE:
        mass[kind] = conversions.leaf_area(silhouette[kind]) * conversions.leaf_mass
    for kind in THIN_WOOD:  # a stick's volume is its mean silhouette times its diameter
        mass[kind] = silhouette[kind] * conversions.stick_diameter * conversions.wood_density
    litter = np.zeros(grid.shape, np.float32)
    litter[0, grid.inside] = conversions.litter_load * grid.cell_size**2
    return {
        **{kind.name.lower(): mass[kind] for kind in sorted(mass)},
        "twigs": mass[Fuel.CANOPY_FOLIAGE] * conversions.twig_mass,
        "litter": litter,
    }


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
    fuel = classes.fuel
    voxel = grid.voxel_of(scan.xyz, scan.height)
    fine = np.flatnonzero(np.isin(fuel, FOLIAGE + THIN_WOOD) & (voxel >= 0))
    cell_silhouette = np.zeros(len(scan), np.float32)
    if flux is None:
        observed = _observed_without_rays(grid, grid.total(voxel), (fuel == Fuel.GROUND).any())
        cell_silhouette[fine] = silhouette_areas(scan.xyz.take(fine, axis=0), returns[fine])
    else:
        observed = flux >= MIN_FLUX
        cell_silhouette[fine] = returns[fine] / np.maximum(flux.ravel()[voxel[fine]], MIN_FLUX)
    observed &= grid.inside

    # An uncertain cell counts partly as leaf and partly as wood, which keeps the sums stable.
    sums = {kind: np.zeros(grid.shape, np.float32) for kind in FOLIAGE + THIN_WOOD}
    for kind, (leaf_class, wood_class) in LEAF_AND_WOOD_CLASS.items():
        rows = fine[fuel[fine] == kind]
        sums[leaf_class] += grid.total(voxel[rows], cell_silhouette[rows] * (1 - wood_share[rows]))
        sums[wood_class] += grid.total(voxel[rows], cell_silhouette[rows] * wood_share[rows])
    silhouette = {kind: _fill_unobserved(grid, observed, area) for kind, area in sums.items()}

    log_volume = _wood_volume(grid, classes.logs, COARSE_DIAMETER)
    stem_volume = _wood_volume(grid, [_with_conical_top(stem, grid) for stem in classes.stems], 0)
    mass = _masses(grid, silhouette, stem_volume, log_volume, conversions)
    return Loads(grid, observed, mass, silhouette, log_volume, cell_silhouette, voxel)
