"""Compose what gets scanned: one tree cut out of a forest, or a whole plot."""

from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Fuel
from silvapoint.simulation import floor
from silvapoint.simulation.forms import FORM_GROUPS, draw_form
from silvapoint.simulation.results import TreeTruth
from silvapoint.simulation.shapes import UP, Scene, make_discs
from silvapoint.simulation.trees import grow_tree

TRIPOD_HEIGHT = 1.5


@dataclass(frozen=True)
class Stand:
    scene: Scene
    trees: list[TreeTruth]
    positions: np.ndarray  # (P, 3) where the scanner stands
    relief: floor.Relief | None = None


def _ring(rng: np.random.Generator, count: int, radii: np.ndarray) -> np.ndarray:
    """Positions (count, 2) spread round the origin."""
    bearing = rng.uniform(0, 2 * np.pi) + 2 * np.pi / count * rng.normal(np.arange(count), 0.12)
    return np.column_stack([np.cos(bearing), np.sin(bearing)]) * radii[:, None]


def _neighbours(rng: np.random.Generator, height: float, clearing: float, shade: float) -> Scene:
    """Unrecorded foliage round a tree, which hides more of it the higher one looks."""
    count = int(shade * 5000)
    xy = _ring(rng, max(count, 1), rng.uniform(0.7 * clearing, clearing + 8, max(count, 1)))[:count]
    centre = np.column_stack([xy, rng.uniform(3, max(height, 4), count)])
    diameter = 0.1 + rng.exponential(0.22, count)
    return Scene.of(make_discs(centre, rng.normal(size=(count, 3)), diameter, Fuel.UNUSABLE))


def single_tree(
    rng: np.random.Generator, form: str, leaf_on: bool, scans: int, shade: float = 0.0
) -> Stand:
    """One tree without ground. ``shade``, from 0 to about 3, is how much its neighbours hide."""
    drawn = draw_form(rng, rng.choice(FORM_GROUPS.get(form, [form])))
    tree = grow_tree(rng, drawn, leaf_on).planted(np.zeros(3), 1)
    distance = 2 + drawn.crown_radius + drawn.height * rng.uniform(0.05, 0.5, scans)
    positions = np.column_stack([_ring(rng, scans, distance), np.full(scans, TRIPOD_HEIGHT)])
    scene = Scene.join([tree.scene, _neighbours(rng, drawn.height, drawn.crown_radius, shade)])
    return Stand(scene, [tree.truth], positions)


def _spread_out(
    rng: np.random.Generator, wanted: np.ndarray, taken: np.ndarray, gap: float
) -> np.ndarray:
    """Move each of ``wanted`` (N, 2) until it is ``gap`` metres from the rest and ``taken``."""
    for spot in wanted:
        while (np.linalg.norm(taken - spot, axis=1) < gap).any():
            spot = spot + rng.normal(0, gap / 2, 2)
        taken = np.vstack([taken, spot])
    return taken[len(taken) - len(wanted) :]


def plot(
    rng: np.random.Generator,
    form: str,
    leaf_on: bool,
    scans: int,
    size: float,
    slope_degrees: float,
    understorey: float,
) -> Stand:
    """A square plot of ``size`` metres round the origin; ``understorey`` runs from 0 to 1.

    Without ``leaf_on``, broadleaves are bare and needleleaves stay green.
    """
    relief = floor.Relief.draw(rng, slope_degrees)
    species = rng.choice(FORM_GROUPS.get(form, [form]), 3)
    canopy = draw_form(rng, species[0]).height
    per_m2 = rng.uniform(0.6, 1.2) / max(canopy, 10)
    spots = rng.uniform(-0.43 * size, 0.43 * size, (max(2, round(per_m2 * size**2)), 2))
    spots = _spread_out(rng, spots, np.empty((0, 2)), 1.5)

    trees = []
    for tree_id, foot in enumerate(relief.on_ground(spots), 1):
        rank = rng.uniform(0.8, 1.05) if rng.random() < 0.7 else rng.uniform(0.3, 0.8)
        name = rng.choice(species, p=[0.6, 0.25, 0.15])
        drawn = draw_form(rng, name, max(4, canopy * rank))
        tree = grow_tree(rng, drawn, leaf_on or drawn.needles, most_leaves=90_000)
        # Sunk a little, so that the downhill side of the stem meets the ground.
        sunk = drawn.dbh * np.hypot(*relief.gradient) * 0.7
        trees.append(tree.planted(foot - sunk * UP, tree_id))

    stations = _ring(rng, max(scans - 1, 1), np.full(max(scans - 1, 1), 0.42 * size))
    stations = _spread_out(rng, np.vstack([[0, 0], stations])[:scans], spots, 1.0)
    parts = [
        *(tree.scene for tree in trees),
        Scene.of(floor.soil(relief, size + 3), floor.herbs(rng, relief, size, understorey)),
        floor.bushes(rng, relief, size, understorey, leaf_on),
        floor.fallen_wood(rng, relief, size, understorey),
    ]
    positions = relief.on_ground(stations) + TRIPOD_HEIGHT * UP
    return Stand(Scene.join(parts), [tree.truth for tree in trees], positions, relief)
