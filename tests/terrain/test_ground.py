import numpy as np
import pytest
from ground_scenes import labels_of, labels_of_parts, plant, soil, stem

from silvapoint import read_cloud
from silvapoint.labels import Fuel
from silvapoint.simulation import stands
from silvapoint.simulation.scanner import Scanner, scan


@pytest.mark.parametrize("slope", [0, 20, 40])
def test_ground_and_heights_on_simulated_slopes(slope):
    rng = np.random.default_rng(slope)
    stand = stands.plot(rng, "mixed", True, 4, 12, slope, 0.8)
    returns = scan(rng, stand.scene, stand.positions, Scanner.draw(rng), 0.08)
    true_height = returns.xyz[:, 2] - stand.relief.elevation(returns.xyz[:, :2])
    labels = labels_of(returns.xyz)
    assert labels.is_ground[returns.fuel_class == Fuel.GROUND].mean() > 0.97
    assert labels.is_ground[returns.fuel_class == Fuel.COARSE_DEBRIS].mean() < 0.15
    assert labels.is_ground[true_height > 0.2].mean() < 0.001
    assert np.median(np.abs(labels.height - true_height)) < 0.03
    assert not labels.is_below[true_height > -0.1].any()


def test_points_far_below_and_a_roof_above_do_not_mislead():
    rng = np.random.default_rng(0)
    floor = rng.uniform([0, 0, 5], [20, 20, 5.01], (60_000, 3))
    floor = floor[np.abs(floor[:, :2] - 10).max(axis=1) > 2]
    roof = rng.uniform([8, 8, 11], [12, 12, 11.01], (5000, 3))
    ghosts = rng.uniform([0, 0, 0], [20, 20, 4], (40, 3))
    floor, roof, ghosts = labels_of_parts(floor, roof, ghosts)
    assert floor.is_ground.mean() > 0.99
    assert not roof.is_ground.any()
    assert not ghosts.is_ground.any()


def test_a_single_tree_has_no_ground(tree):
    assert labels_of(tree.xyz) is None


@pytest.mark.parametrize("side", [0.6, 0.8, 1.2])
@pytest.mark.parametrize("slope", [0, 0.4])
def test_a_small_patch_of_soil_under_one_tree_is_found(side, slope):
    rng = np.random.default_rng(0)
    patch, wood = soil(rng, side / 2, 1500), plant(rng, (0, 0, -0.1))
    patch = patch[np.hypot(patch[:, 0], patch[:, 1]) > 0.14]
    patch[:, 2] += slope * patch[:, 0]
    wood = wood[wood[:, 2] > slope * wood[:, 0]]
    on_patch, on_wood = labels_of_parts(patch, wood)
    assert on_patch.is_ground.mean() > 0.95
    assert not on_wood.is_ground[wood[:, 2] > 0.15].any()
    is_stem = wood[:, 2] < 5
    assert np.abs(on_wood.height - wood[:, 2])[is_stem].max() < 0.15


@pytest.mark.parametrize("flare", [0.3, 1.0])
def test_a_flared_foot_is_no_ground(flare):
    assert labels_of(stem(np.random.default_rng(0), (0, 0, 0), 0.4, 6, flare)) is None


def test_the_closed_end_of_a_stem_is_no_ground():
    rng = np.random.default_rng(0)
    end = soil(rng, 0.35, 2000) * [1, 1, 0.1]
    end = end[np.hypot(end[:, 0], end[:, 1]) < 0.35]
    assert labels_of(np.vstack([end, stem(rng, (0, 0, 0), 0.35, 6)])) is None


@pytest.mark.parametrize(("half", "height"), [(0.4, 0.35), (0.4, 3), (1.2, 3)])
def test_a_flat_spray_of_branches_is_no_ground(half, height):
    rng = np.random.default_rng(0)
    spray = soil(rng, half) + np.array([half, 0, height])
    assert labels_of(np.vstack([spray, plant(rng, (0, 0, 0))])) is None


def test_real_ground_is_found_and_is_thinner_than_a_20_cm_band(scans):
    cloud = read_cloud(scans / "plots/spanner_mls_sparse.laz")
    labels = labels_of(cloud.xyz)
    classified = cloud.fields["classification"] == 2
    assert (np.abs(labels.height[classified]) < 0.3).mean() >= 0.9
    assert labels.is_ground[classified].mean() > 0.7
    assert np.quantile(labels.height[labels.is_ground], 0.99) < 0.1


@pytest.mark.slow
def test_real_clouds_without_ground_get_none(scans):
    plots = [
        scans / f"plots/{n}.laz" for n in ("treeiso_lpine1", "treels_square", "hedgerow_alder")
    ]
    trees = [p for f in ("heidelberg", "ghent-*", "wood-only-*") for p in scans.glob(f"{f}/*.laz")]
    assert len(trees) > 30
    assert [path.name for path in plots + trees if labels_of(read_cloud(path).xyz)] == []
