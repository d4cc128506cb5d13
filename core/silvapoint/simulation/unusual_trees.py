"""Single trees that the growth forms do not cover.

They are for training only: the true dimensions in their stand are not updated.
"""

from dataclasses import replace

import numpy as np

from silvapoint.labels import Fuel
from silvapoint.simulation.shapes import UP, Scene, make_blades, make_rods, unit
from silvapoint.simulation.stands import Stand

FROND_NODES = 13


def _compass(bearing: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(bearing), np.sin(bearing), np.zeros(len(bearing))])


def _leaves(stand: Stand) -> np.ndarray:
    return stand.scene.blades[stand.scene.blades["fuel"] == Fuel.CANOPY_FOLIAGE]


def buttressed(rng: np.random.Generator, stand: Stand) -> Stand:
    """With buttress roots, each a fan of rods."""
    dbh = stand.trees[0].dbh_m
    bearing = rng.uniform(0, 2 * np.pi, rng.integers(3, 7)).repeat(30)
    share = np.tile(np.linspace(0.1, 1, 30), len(bearing) // 30)
    nodes = np.zeros((len(bearing), 2, 3))
    nodes[:, 0] = _compass(bearing) * share[:, None] * dbh * rng.uniform(1.5, 4)
    nodes[:, 1, 2] = dbh * rng.uniform(3, 9) * (1.3 - 0.8 * share)
    buttresses = make_rods(
        nodes, np.full((len(nodes), 2), dbh * rng.uniform(0.08, 0.16)), Fuel.STEM
    )
    return replace(stand, scene=Scene.join([stand.scene, Scene.of(buttresses)]))


def large_leaved(rng: np.random.Generator, stand: Stand) -> Stand:
    """With leaves or sprays several times as large, and as many fewer."""
    leaves = _leaves(stand)
    longer, wider = rng.uniform(2, 7), rng.uniform(1, 5)
    leaves = leaves[rng.random(len(leaves)) < 1 / (longer * wider)]
    leaves["along"] *= longer
    leaves["across"] *= wider
    return replace(stand, scene=Scene.of(stand.scene.rods, leaves))


def thin_crowned(rng: np.random.Generator, stand: Stand) -> Stand:
    """With few leaves, on shoots that a scanner sees as solid brushes."""
    rods, leaves = stand.scene.rods.copy(), _leaves(stand)
    shoots = rods["fuel"] == Fuel.CANOPY_FOLIAGE
    rods["start_radius"][shoots] = rods["end_radius"][shoots] = rng.uniform(0.003, 0.014)
    leaves = leaves[rng.random(len(leaves)) < rng.uniform(0.03, 0.4)]
    return replace(stand, scene=Scene.of(rods, leaves))


def _fronds(rng: np.random.Generator, top: np.ndarray) -> Scene:
    """Arching midribs with leaflets on both sides, all along or fanned out from one spot."""
    count, length, fanned = int(rng.integers(12, 45)), rng.uniform(1.5, 5), rng.random() < 0.35
    along = np.linspace(0, 1, FROND_NODES)
    rise = rng.uniform(rng.uniform(-1.2, 0.3), 1.5, (count, 1)) - rng.uniform(0.4, 1.8) * along**2
    outward = _compass(rng.uniform(0, 2 * np.pi, count))
    heading = outward[:, None] * np.cos(rise)[..., None] + UP * np.sin(rise)[..., None]
    ribs = top + np.cumsum(heading, axis=1) * length / FROND_NODES
    radii = np.tile(0.004 + rng.uniform(0.005, 0.025) * (1 - along), (count, 1))

    frond = np.arange(count).repeat(rng.integers(60, 220))
    station = rng.uniform(0.92 if fanned else rng.uniform(0.1, 0.3), 1, len(frond))
    node, rest = np.divmod(station * (FROND_NODES - 1), 1)
    forward = heading[frond, np.minimum(node.astype(int) + 1, FROND_NODES - 1)]
    base = ribs[frond, node.astype(int)] + forward * rest[:, None] * length / FROND_NODES
    sideways = np.cross(outward, UP)[frond]
    splay = rng.uniform(0 if fanned else 0.8, 2 if fanned else 1.1, len(frond))
    splay *= rng.choice([-1, 1], len(frond))
    pointing = forward * np.cos(splay)[:, None] + sideways * np.sin(splay)[:, None]
    pointing += rng.normal(-rng.uniform(-0.3, 1) * UP, rng.uniform(0.03, 0.25), pointing.shape)
    size = rng.uniform(0.4, 1.1) * (1 if fanned else 1.2 - 0.8 * station**3) * np.ones(len(frond))
    leaflets = make_blades(
        base + unit(pointing) * size[:, None] / 2,
        pointing,
        np.cross(forward, sideways),
        size,
        size * rng.uniform(0.03, 0.09),
        Fuel.CANOPY_FOLIAGE,
    )
    return Scene.of(make_rods(ribs, radii, Fuel.CANOPY_FOLIAGE), leaflets)


def palm(rng: np.random.Generator, stand: Stand) -> Stand:
    """In place of the stand's tree."""
    along = np.linspace(0, 1, 20)
    stem = np.outer(along, UP) * stand.trees[0].height_m * rng.uniform(0.2, 0.8)
    stem[:, 0] = rng.uniform(0, 0.15) * stem[-1, 2] * along ** rng.uniform(0.5, 2)
    radii = rng.uniform(0.05, 0.25) * (1 + 0.5 * np.exp(-10 * along))
    rods = make_rods(stem[None], radii[None], Fuel.STEM)
    return replace(stand, scene=Scene.join([Scene.of(rods), _fronds(rng, stem[-1])]))
