"""Whole trees and their true dimensions."""

from dataclasses import dataclass, replace

import numpy as np

from silvapoint.labels import Fuel
from silvapoint.simulation.branching import BREAST_HEIGHT, Branches, branch_radii, grow_skeleton
from silvapoint.simulation.foliage import grow_foliage, leafy_shoots
from silvapoint.simulation.forms import Form
from silvapoint.simulation.results import TreeTruth
from silvapoint.simulation.shapes import Scene, blade_areas, make_rods, rod_volumes, unit


@dataclass(frozen=True)
class SimulatedTree:
    scene: Scene
    truth: TreeTruth

    def planted(self, position: np.ndarray, tree_id: int) -> SimulatedTree:
        """This tree, grown at the origin, with its foot at ``position`` (3,)."""
        x, y, z = (float(value) for value in position)
        truth = replace(self.truth, tree_id=tree_id, x=x, y=y, z=z)
        return SimulatedTree(self.scene.placed(position, tree_id), truth)


def _exposed_share(skeleton: list[Branches], radii: list[np.ndarray]) -> np.ndarray:
    """Share of each rod outside its parent: branches start on the parent's axis."""
    shares = [np.ones(skeleton[0].segments)]
    for parents, radius, children in zip(skeleton, radii, skeleton[1:], strict=False):
        _, axis = parents.at(children.parent, children.station)
        heading = unit(children.nodes[:, 1] - children.nodes[:, 0])
        sine = np.maximum(np.linalg.norm(np.cross(axis, heading), axis=1), 0.2)
        buried = radius[children.parent, parents.segment_at(children.station)] / sine
        buried_rods = buried / children.length * children.segments
        ends = np.arange(1, children.segments + 1)
        shares.append(np.clip(ends - buried_rods[:, None], 0, 1).ravel())
    return np.concatenate(shares)


def grow_tree(
    rng: np.random.Generator, form: Form, leaf_on: bool = True, most_leaves: int = 250_000
) -> SimulatedTree:
    """A tree of ``form`` with its foot at the origin."""
    skeleton = grow_skeleton(rng, form)
    radii = branch_radii(rng, form, skeleton)
    parts = [
        make_rods(branches.nodes, radius, Fuel.BRANCH if order else Fuel.STEM)
        for order, (branches, radius) in enumerate(zip(skeleton, radii, strict=True))
    ]
    if leaf_on:
        for rods, branches, radius in zip(parts[1:], skeleton[1:], radii[1:], strict=True):
            rods["fuel"][leafy_shoots(form, branches, radius)] = Fuel.CANOPY_FOLIAGE
        parts.append(grow_foliage(rng, form, skeleton, most_leaves))
    scene = Scene.of(*parts)

    rods = scene.rods
    volume = rod_volumes(rods) * _exposed_share(skeleton, radii)
    diameter = rods["start_radius"] + rods["end_radius"]
    truth = TreeTruth(
        tree_id=0,
        form=form.name,
        x=0.0,
        y=0.0,
        z=0.0,
        height_m=float(scene.blades["centre"][:, 2].max(initial=rods["end"][:, 2].max())),
        dbh_m=float(2 * np.interp(BREAST_HEIGHT, skeleton[0].nodes[0, :, 2], radii[0][0])),
        crown_base_m=float(skeleton[0].at(np.array([0]), np.array([form.crown_base]))[0][0, 2]),
        volume_m3=float(volume.sum()),
        stem_volume_m3=float(volume[rods["fuel"] == Fuel.STEM].sum()),
        volume_over_7cm_m3=float(volume[diameter >= 0.07].sum()),
        volume_over_10cm_m3=float(volume[diameter >= 0.10].sum()),
        leaf_area_m2=float(blade_areas(scene.blades).sum()),
    )
    return SimulatedTree(scene, truth)
