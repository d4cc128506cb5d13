import numpy as np
import pytest

from silvapoint import read_cloud
from silvapoint.labels import Fuel
from silvapoint.simulation import stands
from silvapoint.simulation.scanner import Scanner, scan
from silvapoint.terrain import classified_ground, find_ground
from silvapoint_models.geometry.voxels import voxelise


def ground_of(xyz):
    """Per point: whether it is ground, and its height. None without ground."""
    voxels, voxel = voxelise(xyz)
    ground = find_ground(voxels.xyz)
    return ground and (ground.is_ground[voxel], ground.height[voxel])


@pytest.mark.parametrize("slope", [0, 20, 40])
def test_ground_and_heights_on_simulated_slopes(slope):
    rng = np.random.default_rng(slope)
    stand = stands.plot(rng, "mixed", True, 4, 12, slope, 0.8)
    returns = scan(rng, stand.scene, stand.positions, Scanner.draw(rng), 0.08)
    true_height = returns.xyz[:, 2] - stand.relief.elevation(returns.xyz[:, :2])
    is_ground, height = ground_of(returns.xyz)
    assert is_ground[returns.fuel_class == Fuel.GROUND].mean() > 0.97
    assert is_ground[returns.fuel_class == Fuel.COARSE_DEBRIS].mean() < 0.15
    assert is_ground[true_height > 0.2].mean() < 0.001
    assert np.median(np.abs(height - true_height)) < 0.03


def test_points_far_below_and_a_roof_above_do_not_mislead():
    rng = np.random.default_rng(0)
    floor = rng.uniform([0, 0, 5], [20, 20, 5.01], (60_000, 3))
    floor = floor[np.abs(floor[:, :2] - 10).max(axis=1) > 2]
    roof = rng.uniform([8, 8, 11], [12, 12, 11.01], (5000, 3))
    ghosts = rng.uniform([0, 0, 0], [20, 20, 4], (40, 3))
    is_ground, _ = ground_of(np.concatenate([floor, roof, ghosts]))
    assert is_ground[: len(floor)].mean() > 0.99
    assert not is_ground[len(floor) :].any()


def test_a_single_tree_has_no_ground(tree):
    assert ground_of(tree.xyz) is None


def test_a_class_that_is_no_surface_is_not_taken_for_ground(tree, plot):
    leaves, floor = tree.fields["true_component"] == 0, plot.fields["true_component"] == 2
    assert classified_ground(tree.xyz - tree.xyz.min(axis=0), leaves) is None
    assert classified_ground(plot.xyz - plot.xyz.min(axis=0), floor) is not None


def test_real_ground_is_found_and_is_thinner_than_a_20_cm_band(scans):
    cloud = read_cloud(scans / "plots/spanner_mls_sparse.laz")
    is_ground, height = ground_of(cloud.xyz)
    classified = cloud.fields["classification"] == 2
    assert (np.abs(height[classified]) < 0.3).mean() >= 0.9
    assert is_ground[classified].mean() > 0.7
    assert np.quantile(height[is_ground], 0.99) < 0.1


def test_real_clouds_without_ground_get_none(scans):
    plots = [
        scans / f"plots/{n}.laz" for n in ("treeiso_lpine1", "treels_square", "hedgerow_alder")
    ]
    trees = [p for f in ("heidelberg", "ghent-*", "wood-only-*") for p in scans.glob(f"{f}/*.laz")]
    assert len(trees) > 30
    assert [path.name for path in plots + trees if ground_of(read_cloud(path).xyz)] == []
