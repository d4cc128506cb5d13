import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from overviews import forest, ground, overview, pole_with_crown, real_scan
from solids import SHAPES

from silvapoint.scans.screening.noise import find_noise


def noise_among(xyz):
    centroids, counts, voxel = overview(xyz)
    return find_noise(centroids, counts)[voxel]


def rain(xyz, share, near_scanner=False):
    rng = np.random.default_rng(0)
    low, high = xyz.min(axis=0), xyz.max(axis=0)
    count = int(share * len(xyz))
    drops = rng.uniform(
        low, high + np.array([0, 0, 20]), (30 * count if near_scanner else count, 3)
    )
    if not near_scanner:
        return drops
    scanner = np.append((low + high)[:2] / 2, 2)
    weight = 1 / (((drops - scanner) ** 2).sum(axis=1) + 4)
    return rng.choice(drops, count, replace=False, p=weight / weight.sum())


def change_in_tree_heights(clean, kept):
    """Within 1.5 m of the highest point in each of nine 4 m quadrats."""

    def height_near(xyz, top):
        return xyz[np.hypot(*(xyz[:, :2] - top[:2]).T) < 1.5, 2].max()

    quadrat = np.clip(clean[:, :2] // 4, 0, 2) @ [3, 1]
    tops = [clean[np.where(quadrat == n, clean[:, 2], -np.inf).argmax()] for n in range(9)]
    return np.array([height_near(kept, top) - height_near(clean, top) for top in tops])


def assert_rain_leaves_heights(clean, drops):
    xyz = np.vstack([clean, drops])
    noise = noise_among(xyz)
    error = abs(change_in_tree_heights(clean, xyz[~noise]))
    assert np.median(error) < 0.3
    assert error.max() < 1
    assert noise[: len(clean)].mean() < 0.005


@pytest.mark.parametrize(
    ("share", "near_scanner"), [(0.001, False), (0.005, False), (0.03, False), (0.01, True)]
)
def test_rain_does_not_change_the_height_of_the_canopy(share, near_scanner):
    clean = forest()
    assert_rain_leaves_heights(clean, rain(clean, share, near_scanner))


@pytest.mark.parametrize("share", [0.001, 0.005, 0.03])
def test_rain_does_not_change_the_heights_in_a_real_plot(scans, share):
    clean = real_scan(scans, "plots/spanner_mls_sparse")
    assert_rain_leaves_heights(clean, rain(clean, share))


@pytest.mark.parametrize("share", [0.001, 0.005, 0.03])
def test_rain_does_not_raise_sparse_real_treetops(scans, share):
    # These tops are single points up to 1.8 m from the next. In rain, they may go with it.
    clean = real_scan(scans, "plots/treels_pine_plot")
    xyz = np.vstack([clean, rain(clean, share)])
    assert change_in_tree_heights(clean, xyz[~noise_among(xyz)]).max() < 1


@pytest.mark.parametrize(
    ("centre", "spread", "count"),
    [((6, 6, 23), 0.1, 200), ((2, 6, 30), 0.4, 500), ((6, 6, 900), 0, 1), ((6, 6, -8), 0, 1)],
    ids=["bird", "swarm", "far above", "under the ground"],
)
def test_what_lies_far_above_or_below_is_noise(centre, spread, count):
    clean = forest()
    strays = np.random.default_rng(0).normal(centre, spread, (count, 3))
    noise = noise_among(np.vstack([clean, strays]))
    assert noise[len(clean) :].all()
    assert not noise[: len(clean)].any()


def test_a_leader_of_three_points_stays_in_clean_air():
    leader = [[6, 6, 18.7], [6, 6.1, 19.5], [6, 6, 20.4]]
    assert not noise_among(np.vstack([forest(), leader])).any()


def test_the_foot_of_a_partly_hidden_stem_stays():
    tree = pole_with_crown()
    assert not noise_among(tree[(tree[:, 2] < 0.5) | (tree[:, 2] > 6)]).any()


def test_sparse_ground_down_a_slope_stays():
    distance = np.arange(4, 40, 4)
    beyond = np.column_stack([-distance, np.full(len(distance), 6), -0.8 * distance])
    assert not noise_among(np.vstack([ground(slope=0.8), beyond])).any()


def test_the_sparse_fringe_of_a_scan_is_not_rain():
    rng = np.random.default_rng(0)
    fringe = rng.uniform([25, 0, 0], [73, 12, 18], (2000, 3))
    assert not noise_among(np.vstack([forest(), fringe])).any()


@pytest.mark.parametrize("shape", ["sparse", "gapped", "thin branches"])
def test_solids_have_no_noise(shape):
    assert not noise_among(SHAPES[shape]()[0]).any()


@pytest.mark.parametrize(
    "name", ["plots/renon_setup01", "plots/hedgerow_alder", "heidelberg/PinSyl_KA10_03"]
)
@pytest.mark.parametrize("step", [1, 10])
def test_sparse_real_scans_lose_nothing(scans, name, step):
    assert not noise_among(real_scan(scans, name)[::step]).any()


@given(
    count=st.integers(1, 2000),
    extent=st.tuples(*[st.sampled_from([0, 0.1, 3, 30, 300])] * 3),
    seed=st.integers(0, 100),
)
def test_most_of_any_cloud_stays(count, extent, seed):
    xyz = np.random.default_rng(seed).random((count, 3)) * extent
    assert noise_among(xyz).mean() < 0.5
