"""The forest floor: terrain, grass, shrubs, saplings and fallen wood."""

from dataclasses import dataclass, replace

import numpy as np

from silvapoint.labels import COARSE_DIAMETER, Fuel
from silvapoint.simulation.branching import extend
from silvapoint.simulation.forms import FORMS, draw_form
from silvapoint.simulation.shapes import UP, Scene, make_blades, make_discs, make_rods, unit
from silvapoint.simulation.trees import grow_tree


@dataclass(frozen=True)
class Relief:
    """A tilted plane with waves on it."""

    gradient: np.ndarray  # (2,)
    wave_vectors: np.ndarray  # (W, 2), radians per metre
    amplitudes: np.ndarray  # (W,), metres
    phases: np.ndarray  # (W,)

    @staticmethod
    def draw(rng: np.random.Generator, slope_degrees: float) -> Relief:
        wavelengths = np.geomspace(0.9, 25, 14)
        bearings = rng.uniform(0, 2 * np.pi, 15)
        directions = np.column_stack([np.cos(bearings), np.sin(bearings)])
        return Relief(
            gradient=directions[0] * np.tan(np.radians(slope_degrees)),
            wave_vectors=directions[1:] * (2 * np.pi / wavelengths)[:, None],
            amplitudes=wavelengths * rng.uniform(0.002, 0.009) * rng.uniform(0.5, 1.5, 14),
            phases=rng.uniform(0, 2 * np.pi, 14),
        )

    def elevation(self, xy: np.ndarray) -> np.ndarray:
        """Ground elevation (...,) under ``xy`` (..., 2), in metres."""
        return xy @ self.gradient + np.sin(xy @ self.wave_vectors.T + self.phases) @ self.amplitudes

    def on_ground(self, xy: np.ndarray) -> np.ndarray:
        """The points (N, 3) of the ground under ``xy`` (N, 2)."""
        return np.column_stack([xy, self.elevation(xy)])


def soil(relief: Relief, size: float) -> np.ndarray:
    """Overlapping discs that tile the relief over a square of ``size`` metres."""
    step = 0.15
    line = np.arange(-size / 2, size / 2 + step, step)
    xy = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    centre = relief.on_ground(xy)
    east, north = (relief.on_ground(xy + nudge) - centre for nudge in np.eye(2) * 0.01)
    normal = unit(np.cross(east, north))
    return make_discs(centre, normal, 1.55 * step / normal[:, 2], Fuel.GROUND)


def _spots(rng: np.random.Generator, size: float, per_m2: float) -> np.ndarray:
    return rng.uniform(-size / 2, size / 2, (rng.poisson(per_m2 * size**2), 2))


def herbs(rng: np.random.Generator, relief: Relief, size: float, cover: float) -> np.ndarray:
    """Patches of grass tufts and of broad-leaved herbs."""
    patches = _spots(rng, size, 0.5 * cover)
    patch = np.repeat(np.arange(len(patches)), 12 * 25)
    count = len(patch)
    tufts = np.repeat(rng.normal(0, 0.45, (count // 25, 2)), 25, axis=0)
    foot = relief.on_ground(patches[patch] + tufts + rng.normal(0, 0.03, (count, 2)))
    tall = rng.uniform(0.12, 0.7, len(patches))[patch] * rng.uniform(0.4, 1, count)
    heading = unit(UP + rng.normal(0, 0.35, (count, 3)))
    scatter = rng.normal(size=(count, 3))
    grass = make_blades(
        foot + heading * tall[:, None] / 2,
        heading,
        scatter,
        tall,
        np.full(count, 0.008),
        Fuel.SURFACE_FOLIAGE,
    )
    leaves = make_discs(
        foot + heading * tall[:, None],
        UP + 0.4 * scatter,
        rng.uniform(0.03, 0.09, count),
        Fuel.SURFACE_FOLIAGE,
    )
    return np.where((rng.random(len(patches)) < 0.6)[patch], grass, leaves)


def _bush(rng: np.random.Generator, leaf_on: bool) -> Scene:
    """A sapling or a many-stemmed shrub at the origin."""
    if rng.random() < 0.5:
        form = draw_form(rng, str(rng.choice(list(FORMS))), rng.uniform(0.8, 3))
        form = replace(form, crown_base=rng.uniform(0.1, 0.4), dbh=form.height / 90)
    else:
        form = draw_form(rng, "open-grown", rng.uniform(0.5, 2.2))
        form = replace(form, crown_base=0.04, forks=6, dbh=form.height / 70, limbs_per_metre=8)
        form = replace(form, leaf_length=form.leaf_length / 2, leaf_width=form.leaf_width / 2)
    form = replace(form, crown_radius=min(form.crown_radius, 0.6 * form.height))
    scene = grow_tree(rng, form, leaf_on or form.needles, most_leaves=6000).scene
    for solids in (scene.rods, scene.blades):
        foliage = solids["fuel"] == Fuel.CANOPY_FOLIAGE
        solids["fuel"] = np.where(foliage, Fuel.SURFACE_FOLIAGE, Fuel.SHRUB_WOOD)
    return scene


def bushes(
    rng: np.random.Generator, relief: Relief, size: float, cover: float, leaf_on: bool
) -> Scene:
    feet = relief.on_ground(_spots(rng, size, 0.2 * cover))
    return Scene.join([_bush(rng, leaf_on).placed(foot) for foot in feet])


def _dead_wood(nodes: np.ndarray, radii: np.ndarray) -> Scene:
    """Rods along ``nodes`` (B, S + 1, 3), with sawn ends on the coarse ones."""
    rods = make_rods(nodes, radii, Fuel.COARSE_DEBRIS)
    rods["fuel"][rods["start_radius"] + rods["end_radius"] < COARSE_DIAMETER] = Fuel.FINE_DEBRIS
    ends = []
    for end, inner in ((0, 1), (-1, -2)):
        coarse = 2 * radii[:, end] >= COARSE_DIAMETER
        face, axis = nodes[coarse, end], nodes[coarse, end] - nodes[coarse, inner]
        ends.append(make_discs(face, axis, 2 * radii[coarse, end], Fuel.COARSE_DEBRIS))
    return Scene.of(rods, *ends)


def _lying(
    rng: np.random.Generator,
    relief: Relief,
    spots: np.ndarray,
    radius_range: tuple[float, float],
    wander: float,
) -> Scene:
    count = len(spots)
    radius = np.exp(rng.uniform(np.log(radius_range[0]), np.log(radius_range[1]), count))
    length = np.minimum(radius * rng.uniform(25, 90, count), 9)
    heading = unit(rng.normal(size=(count, 3)) * [1, 1, 0])
    nodes = extend(rng, relief.on_ground(spots), heading, length, 16, wander)
    radii = radius[:, None] * np.linspace(1, 0.65, 17)
    # Wood is stiff: it spans the hollows, and one end may rest on something.
    ground = relief.elevation(nodes[..., :2])
    propped = length * rng.uniform(0, 0.25, count) * (rng.random(count) < 0.25)
    line = np.linspace(ground[:, 0], ground[:, -1] + propped, 17, axis=1)
    nodes[..., 2] = line + (ground - line).max(axis=1, keepdims=True) + 0.7 * radii
    return _dead_wood(nodes, radii)


def fallen_wood(rng: np.random.Generator, relief: Relief, size: float, amount: float) -> Scene:
    """Logs, sticks and stumps."""
    logs = _lying(rng, relief, _spots(rng, size, 0.04 * amount), (0.05, 0.25), 0.04)
    sticks = _lying(rng, relief, _spots(rng, size, 0.5 * amount), (0.008, 0.035), 0.3)
    feet = relief.on_ground(_spots(rng, size, 0.015 * amount))
    tops = feet + UP * rng.uniform(0.2, 0.9, (len(feet), 1))
    radii = rng.uniform(0.08, 0.3, (len(feet), 1)) * [1.3, 1]
    return Scene.join([logs, sticks, _dead_wood(np.stack([feet - 0.2 * UP, tops], axis=1), radii)])
