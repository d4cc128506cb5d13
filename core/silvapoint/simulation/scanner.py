"""A virtual terrestrial laser scanner."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Component, Fuel
from silvapoint.progress import Progress, silent
from silvapoint.simulation import beams
from silvapoint.simulation.shapes import Scene

REFERENCE_RANGE = 10.0  # metres at which `spacing` is quoted, as on scanners' data sheets
LOWEST_ELEVATION = np.radians(-55)  # the tripod hides the rest
BEAMS_PER_BLOCK = 500_000
PILOT_SPACING = 0.12
FOLIAGE = (Fuel.CANOPY_FOLIAGE, Fuel.SURFACE_FOLIAGE)


@dataclass(frozen=True)
class Scanner:
    """The sources of error in a scan. Lengths are metres; the defaults make no errors."""

    exit_radius: float = 1e-5
    divergence: float = 0.0  # half-angle, radians
    range_noise: float = 0.0
    resolution: float = 0.0  # surfaces closer than this along a beam give one mixed return
    ghost_limit: float = np.inf  # mixed returns further than this from a surface are filtered
    threshold: float = 0.5  # share of a beam that a target must cover
    returns: int = 1
    blur: float = 0.0  # scatter in every direction, as from a moving platform
    registration: float = 0.0  # error of each position
    wind: float = 0.0  # sway of twigs and leaves
    bark: float = 0.0  # depth of furrows and lumps on thick wood

    @staticmethod
    def draw(rng: np.random.Generator, mobile: bool = False) -> Scanner:
        """A plausible tripod scanner, or a hand-held one."""
        return Scanner(
            exit_radius=rng.uniform(0.001, 0.004),
            divergence=rng.uniform(4e-4, 1.2e-3) if mobile else rng.uniform(8e-5, 3e-4),
            range_noise=rng.uniform(0.005, 0.018) if mobile else rng.uniform(0.001, 0.005),
            resolution=rng.uniform(0.08, 0.6),
            ghost_limit=float(np.exp(rng.uniform(np.log(0.015), np.log(0.25)))),
            threshold=rng.uniform(0.08, 0.4),
            returns=int(rng.choice([1, 4])),
            blur=rng.uniform(0.003, 0.012) if mobile else 0.0,
            registration=0.012 * rng.random() ** 2,
            wind=0.045 * rng.random() ** 2.5,
            bark=rng.uniform(0.001, 0.008),
        )


@dataclass(frozen=True)
class SimulatedReturns:
    """N recorded points."""

    xyz: np.ndarray  # (N, 3) metres
    fuel_class: np.ndarray
    tree_id: np.ndarray
    scan_id: np.ndarray  # row of the scanner position, from 1

    @property
    def component(self) -> np.ndarray:
        component = np.full(len(self.xyz), Component.WOOD, np.int8)
        component[np.isin(self.fuel_class, FOLIAGE)] = Component.LEAF
        component[self.fuel_class == Fuel.GROUND] = Component.GROUND
        return component


def _solids(scene: Scene) -> np.ndarray:
    """Rods, then blades, as the rows (N, 9) that the beam kernels read."""
    rods, blades = scene.rods, scene.blades
    radii = np.column_stack([rods["start_radius"], rods["end_radius"], np.zeros(len(rods), "f4")])
    return np.block(
        [
            [(rods["start"] + rods["end"]) / 2, (rods["end"] - rods["start"]) / 2, radii],
            [blades["centre"], blades["along"], blades["across"]],
        ]
    )


def _column_blocks(bounds: np.ndarray, circle: int, width: int) -> Iterator[np.ndarray]:
    """Runs of up to ``width`` consecutive columns that cover the angular ``bounds`` (N, 4)."""
    first = bounds[:, 0] % circle
    stop = first + np.clip(bounds[:, 1] - bounds[:, 0] + 1, 0, circle)
    opened = np.bincount(first, minlength=2 * circle) - np.bincount(stop, minlength=2 * circle)
    needed = np.flatnonzero(np.cumsum(opened).reshape(2, circle).any(axis=0))
    while len(needed):
        block = needed[needed < needed[0] + width]
        yield np.arange(block[0], block[-1] + 1)
        needed = needed[len(block) :]


def _sweep(
    solids: np.ndarray, rods: int, wanted: np.ndarray, scanner: Scanner, spacing: float
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Heading (N, 3), range (N,) and solid (N,) of the ``wanted`` solids' returns, in blocks."""
    circle = round(2 * np.pi * REFERENCE_RANGE / spacing)
    step = 2 * np.pi / circle
    optics = (step, scanner.exit_radius, scanner.divergence)
    bounds = beams.angular_bounds(solids, rods, *optics)
    aimed = bounds[wanted]
    lowest = max(aimed[:, 2].min(), int(LOWEST_ELEVATION / step))
    rows = np.arange(lowest, min(aimed[:, 3].max(), circle // 4) + 1)
    if not len(rows):
        return
    for columns in _column_blocks(aimed, circle, max(1, BEAMS_PER_BLOCK // len(rows))):
        hits = beams.cast(solids, rods, bounds, columns, rows, *optics)
        ranges, shares, solid_index = (hit.reshape(-1, beams.HITS_PER_BEAM) for hit in hits)
        found = beams.echoes(ranges, shares, solid_index, scanner.resolution, scanner.threshold)
        found = found[(found[:, 3] <= scanner.ghost_limit) & (found[:, 4] <= scanner.returns)]
        found = found[wanted[found[:, 2].astype(int)]]
        column, row = np.divmod(found[:, 0].astype(int), len(rows))
        azimuth, elevation = columns[column] * step, rows[row] * step
        level = np.cos(elevation)
        heading = [np.cos(azimuth) * level, np.sin(azimuth) * level, np.sin(elevation)]
        yield np.column_stack(heading), found[:, 1], found[:, 2].astype(int)


def _waves(xyz: np.ndarray, wave_vectors: np.ndarray) -> np.ndarray:
    """Smooth fields (N, W) of unit variance; ``wave_vectors`` is (3, W), radians per metre."""
    return np.sqrt(2) * np.sin((xyz @ wave_vectors + wave_vectors[0] * 50).astype(np.float32))


def scan(
    rng: np.random.Generator,
    scene: Scene,
    positions: np.ndarray,
    scanner: Scanner,
    spacing: float,
    progress: Progress = silent,
) -> SimulatedReturns:
    """Scan ``scene`` from ``positions`` (P, 3), with beams ``spacing`` metres apart at 10 m.

    Solids of class ``Fuel.UNUSABLE`` cast shadows, but their points are not kept.
    """
    solids = _solids(scene)
    fuel, tree = (np.concatenate([scene.rods[f], scene.blades[f]]) for f in ("fuel", "tree"))
    wanted = fuel != Fuel.UNUSABLE
    radius = np.pad(scene.rods["start_radius"], (0, len(scene.blades)))
    # Twigs and leaves flutter anywhere; high in a crown the limbs sway too.
    relative_height = np.clip((solids[:, 2] - positions[:, 2].mean()) / 25, 0, 1)
    flexibility = np.maximum(1 / (1 + (radius / 0.012) ** 2), relative_height**2)
    flexibility *= np.isin(fuel, [*FOLIAGE, Fuel.BRANCH, Fuel.STEM])
    roughness = np.where(fuel == Fuel.GROUND, scanner.bark, np.minimum(scanner.bark, radius / 15))
    # Furrows run up the stem; lumps are broad.
    bark = rng.normal(size=(3, 6)) * [[70], [70], [14]] * [1, 1, 1, 0.3, 0.12, 0.08]

    blocks = [(np.empty((0, 3)), np.empty(0, int), np.empty(0, np.uint16))]
    for number, position in enumerate(positions, 1):
        progress((number - 1) / len(positions), f"Scanning from position {number}")
        shift = rng.normal(0, scanner.registration / 2, 3)
        twist = rng.normal(0, scanner.registration / 2 / REFERENCE_RANGE, 3)
        gusts = rng.normal(0, 1.5, (3, 3))
        local = solids.copy()
        local[:, :3] -= position
        for heading, distance, solid in _sweep(local, len(scene.rods), wanted, scanner, spacing):
            xyz = position + heading * distance[:, None]
            error = roughness[solid] * _waves(xyz, bark).sum(axis=1) / np.sqrt(3)
            error += rng.normal(0, scanner.range_noise, len(xyz))
            sway = _waves(xyz, gusts) * [1, 1, 0.5] + 0.3 * rng.normal(size=xyz.shape)
            xyz += heading * error[:, None] + np.cross(twist, xyz - position) + shift
            xyz += scanner.wind * flexibility[solid, None] * sway
            if scanner.blur:
                xyz += rng.normal(0, scanner.blur, xyz.shape)
            blocks.append((xyz, solid, np.full(len(xyz), number, np.uint16)))
    xyz, solid, scan_id = (np.concatenate(part) for part in zip(*blocks, strict=True))
    return SimulatedReturns(xyz, fuel[solid], tree[solid], scan_id)


def pilot_scan(
    rng: np.random.Generator, scene: Scene, positions: np.ndarray, scanner: Scanner
) -> float:
    """Points times the square of the spacing, which is about the same at any spacing."""
    return len(scan(rng, scene, positions, scanner, PILOT_SPACING).xyz) * PILOT_SPACING**2
