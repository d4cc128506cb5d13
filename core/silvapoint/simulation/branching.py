"""Grow a tree's woody skeleton, one branch order at a time."""

from dataclasses import dataclass

import numpy as np

from silvapoint.simulation.forms import Form
from silvapoint.simulation.shapes import UP, unit

BREAST_HEIGHT = 1.3
SHORTEST_PARENT = 0.22  # metres; anything shorter is a shoot and does not branch
SEGMENTS = (14, 7, 4, 2, 2)  # per branch, for orders 1 to 5
MOST_BRANCHES = 16_000  # per order
BRANCHES_PER_LEAF_AREA = 35  # per order and square metre


@dataclass
class Branches:
    """All B branches of one order, each a polyline of S equal segments."""

    nodes: np.ndarray  # (B, S + 1, 3)
    length: np.ndarray  # (B,)
    alive: np.ndarray  # (B,)
    parent: np.ndarray  # (B,) index into the order before
    station: np.ndarray  # (B,) where each leaves its parent, from 0 to 1

    @property
    def segments(self) -> int:
        return self.nodes.shape[1] - 1

    def at(self, branch: np.ndarray, station: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Position and unit heading, both (N, 3), at ``station`` along each ``branch``."""
        segment = self.segment_at(station)
        start = self.nodes[branch, segment]
        step = self.nodes[branch, segment + 1] - start
        return start + step * (station * self.segments - segment)[:, None], unit(step)

    def segment_at(self, station: np.ndarray) -> np.ndarray:
        return np.minimum((station * self.segments).astype(int), self.segments - 1)


def extend(
    rng: np.random.Generator,
    start: np.ndarray,
    heading: np.ndarray,
    length: np.ndarray,
    segments: int,
    wander: float,
    lift: float | np.ndarray = 0.0,
    flatness: float = 0.0,
) -> np.ndarray:
    """Polylines (B, segments + 1, 3) that wander from ``heading`` and bend up by ``lift``."""
    kinks = rng.normal(size=(len(start), segments, 3)) * [1, 1, 1 - 0.6 * flatness]
    random_walk = np.cumsum(kinks, axis=1) * wander / np.sqrt(segments)
    bend = np.reshape(lift, (-1, 1, 1)) * np.linspace(0.1, 1, segments)[:, None] * UP
    steps = unit(heading[:, None] + 0.6 * random_walk + 0.3 * wander * kinks + bend)
    path = np.cumsum(steps * (length / segments)[:, None, None], axis=1)
    return start[:, None] + np.pad(path, ((0, 0), (1, 0), (0, 0)))


def _turn(rng: np.random.Generator, axis: np.ndarray, angle: np.ndarray, flat: float) -> np.ndarray:
    """Headings at ``angle`` from ``axis``: all round it, or to its two sides if ``flat`` is 1."""
    sideways = np.cross(axis, UP) * rng.choice([-1, 1], (len(axis), 1))
    around = unit(np.cross(axis, rng.normal(size=axis.shape)))
    outward = unit(flat * sideways + (1.05 - flat) * around)
    return np.cos(angle)[:, None] * axis + np.sin(angle)[:, None] * outward


def _stem(rng: np.random.Generator, form: Form) -> Branches:
    bearing = rng.uniform(0, 2 * np.pi)
    heading = UP + form.lean * np.array([[np.cos(bearing), np.sin(bearing), 0]])
    length = np.array([form.height])
    segments = max(8, int(form.height / 0.3))
    nodes = extend(rng, np.zeros((1, 3)), heading, length, segments, 0.2 * form.crookedness)
    return Branches(nodes, length, np.array([True]), np.array([0]), np.array([0.0]))


def _limbs(rng: np.random.Generator, form: Form, stem: Branches) -> Branches:
    """Living limbs and forks in the crown; dead limbs and a few sprouts below it."""
    depth = form.height * (1 - form.crown_base)
    living = max(6, rng.poisson(depth * form.limbs_per_metre))
    forks = rng.poisson(form.forks)
    dead = rng.poisson((form.height - depth) * form.dead_limbs_per_metre)
    sprouts = 0 if form.needles or rng.random() < 0.6 else rng.poisson(0.8 * form.height)

    rise = rng.random(living)  # relative height within the crown
    beyond = np.where(rise < form.widest, 0.8 / form.widest, 1 / (1 - form.widest))
    beyond = beyond * np.abs(rise - form.widest)
    outline = 1 - beyond if form.needles and form.widest < 0.3 else np.sqrt(1 - beyond**2)
    angle = form.limb_angle * (1 - 0.45 * rise**2) + rng.normal(0, 0.14, living)
    reach = form.crown_radius * (0.08 + 0.92 * outline) / np.maximum(np.sin(angle), 0.65)
    fork_rise = rng.uniform(0, 0.4, forks)

    station = np.concatenate(
        [
            form.crown_base + (1 - form.crown_base) * np.concatenate([rise, fork_rise]),
            form.crown_base * rng.uniform(0.01, 1, dead) ** 0.6,
            rng.uniform(0.04, 0.8, sprouts),
        ]
    )
    length = np.concatenate(
        [
            reach * rng.uniform(0.45, 1.15, living),
            depth * (1 - fork_rise) * rng.uniform(0.7, 1, forks),
            0.1 + form.crown_radius * 0.7 * rng.random(dead) ** 2,
            rng.uniform(0.2, 1.1, sprouts) * min(1, form.height / 10),
        ]
    )
    angle = np.concatenate(
        [
            angle,
            rng.uniform(0.3, 0.75, forks),
            rng.normal(form.limb_angle + 0.1, 0.2, dead + sprouts),
        ]
    )
    if form.whorl_spacing:
        whorls = max(6, form.height / form.whorl_spacing)
        in_whorl = rng.random(len(station)) < 0.8
        station = np.where(in_whorl, np.ceil(station * whorls) / (whorls + 1), station)
    alive = np.repeat([True, False, True], [living + forks, dead, sprouts])
    lift = np.repeat([form.limb_lift, 0.7, -0.3, 0.2], [living, forks, dead, sprouts])
    parent = np.zeros(len(station), int)
    start, axis = stem.at(parent, station)
    heading = _turn(rng, axis, angle, 0)
    nodes = extend(rng, start, heading, length, SEGMENTS[0], 0.7 * form.crookedness, lift)
    return Branches(nodes, length, alive, parent, station)


def _side_branches(rng: np.random.Generator, form: Form, parents: Branches, order: int) -> Branches:
    wanted = parents.length**0.5 / form.twig_spacing * (parents.length > SHORTEST_PARENT)
    wanted *= np.where(parents.alive, 0.85, 0.25)
    most = min(MOST_BRANCHES, 50 + BRANCHES_PER_LEAF_AREA * form.leaf_area)
    wanted *= min(1, most / max(wanted.sum(), 1))
    parent = np.repeat(np.arange(len(wanted)), rng.poisson(wanted))
    count = len(parent)
    bare = form.bare * np.clip(parents.length[parent] / 2, 0.3, 1)
    station = rng.uniform(bare, 0.98)
    remaining = parents.length[parent] * (1.12 - station)
    length = 0.05 + form.twig_ratio * remaining * rng.uniform(0.3, 1.35, count)
    length = np.minimum(length, 0.8 * form.crown_radius)
    start, axis = parents.at(parent, station)
    heading = _turn(rng, axis, rng.normal(form.twig_angle, 0.18, count), form.flatness)
    lift = np.where(length > 1.2, form.limb_lift, form.twig_lift)
    segments = SEGMENTS[order - 1]
    nodes = extend(rng, start, heading, length, segments, form.crookedness, lift, form.flatness)
    alive = parents.alive[parent] & (rng.random(count) > 0.04)
    return Branches(nodes, length, alive, parent, station)


def grow_skeleton(rng: np.random.Generator, form: Form) -> list[Branches]:
    """The stem, standing at the origin, and up to five orders of branches."""
    skeleton = [_stem(rng, form)]
    skeleton.append(_limbs(rng, form, skeleton[0]))
    for order in range(2, len(SEGMENTS) + 1):
        skeleton.append(_side_branches(rng, form, skeleton[-1], order))
    return [branches for branches in skeleton if len(branches.length)]


def _carried_length(skeleton: list[Branches]) -> list[np.ndarray]:
    """Metres of branch beyond each node, (B, S + 1) per order."""
    carried = [b.length[:, None] * np.linspace(1, 0, b.segments + 1) for b in skeleton]
    for order in range(len(skeleton) - 1, 0, -1):
        children, parents = skeleton[order], skeleton[order - 1]
        joined = np.zeros_like(carried[order - 1])
        # A dead branch is as thick as it was when it still had its twigs.
        carried[order] *= np.where(children.alive, 1, 3 if order == 1 else 1)[:, None]
        at = (children.parent, parents.segment_at(children.station))
        np.add.at(joined, at, carried[order][:, 0])
        carried[order - 1] += np.cumsum(joined[:, ::-1], axis=1)[:, ::-1]
    return carried


def branch_radii(
    rng: np.random.Generator, form: Form, skeleton: list[Branches]
) -> list[np.ndarray]:
    """Radius at each node, (B, S + 1) per order, by the pipe model and a stem taper curve."""
    shoots = [1 + length / 0.3 for length in _carried_length(skeleton)]
    stem_radius = max(form.dbh / 2, 2 * form.twig_radius)
    fitting = np.log(0.8 * stem_radius / form.twig_radius) / np.log(shoots[0][0, 0])
    radii = [form.twig_radius * count ** min(form.pipe_exponent, fitting) for count in shoots]

    height = np.linspace(0, form.height, skeleton[0].segments + 1)
    above_breast = (form.height - height) / max(form.height - BREAST_HEIGHT, 0.7 * form.height)
    taper = stem_radius * above_breast ** rng.uniform(0.5, 0.75)
    # A stem narrows faster where forks take their share of the crown.
    share = (shoots[0][0] / shoots[0][0, 0]) ** (0.05 if form.needles else 0.2)
    flare = 1 + rng.uniform(0.1, 0.7) * np.exp(-height / rng.uniform(0.2, 0.5))
    radii[0] = np.maximum(radii[0], taper * share * flare)
    return radii
