import pickle

import numpy as np
import pytest
from ground_scenes import bank, plant, soil, turned
from hypothesis import given, settings
from hypothesis import strategies as st

from silvapoint.terrain import detect_ground, surface_through
from silvapoint_models.geometry.voxels import voxelise


def scene(name):
    rng = np.random.default_rng(0)
    wood = plant(rng, (-2, 0, 0), 4)
    if name == "patch":
        return np.vstack([soil(rng, 0.35, 1500) - [2, 0, 0], wood])
    ghosts = rng.uniform([-4, -4, -9], [4, 4, -0.3], (200, 3))
    return turned(np.vstack([*bank(rng, 70, half=4), wood, wood * [1, 1, -1], ghosts]), 20)


class Chunks:
    """Gives the same chunks again and again, and counts how often."""

    def __init__(self, chunks):
        self.chunks, self.passes = list(chunks), 0

    def __call__(self):
        self.passes += 1
        return iter(self.chunks)


def results(xyz, classified, groups):
    """Whether each voxel is ground or below it, and its height, worked out group by group."""
    scan = Chunks((xyz[rows], classified[rows]) for rows in groups)
    ground = detect_ground(scan)
    is_ground, is_below = np.zeros((2, len(xyz)), bool)
    for rows in groups:
        is_ground[rows], is_below[rows] = ground.classify(xyz[rows], classified[rows])
    floor = Chunks(xyz[rows[is_ground[rows]]] for rows in groups)
    surface, height = surface_through(floor), np.zeros(len(xyz), np.float32)
    for rows in groups:
        height[rows] = surface.heights(xyz[rows])
    assert max(scan.passes, floor.passes) <= 3
    return is_ground, is_below, height


@pytest.fixture(scope="module", params=["bank", "bank with classes", "patch"])
def whole(request):
    # Whole centimetres make many ties for the lowest point.
    xyz = voxelise(scene(request.param))[0].xyz.round(2)
    classified = np.zeros(len(xyz), bool)
    everything = [np.arange(len(xyz))]
    if request.param == "bank with classes":
        classified = results(xyz, classified, everything)[0] & (xyz[:, 1] < 4)
    return xyz, classified, results(xyz, classified, everything)


@settings(max_examples=6)
@given(seed=st.integers(0, 2**32), count=st.integers(1, 12), side=st.sampled_from([0.1, 1.28]))
def test_results_do_not_depend_on_the_chunks_or_their_order(whole, seed, count, side):
    xyz, classified, expected = whole
    rng = np.random.default_rng(seed)
    group = rng.integers(count, size=(200, 200))[tuple((xyz[:, :2] // side).astype(int).T)]
    groups = [rng.permutation(np.flatnonzero(group == k)) for k in rng.permutation(count + 1)]
    for found, wanted in zip(results(xyz, classified, groups), expected, strict=True):
        assert found.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_height_does_not_depend_on_the_other_points(whole, dtype):
    xyz, _, (is_ground, _, height) = whole
    surface = surface_through(lambda: [xyz[is_ground]])
    assert abs(np.median(height[is_ground])) < 0.005
    points = np.random.default_rng(0).uniform(-3, 14, (200, 3)).astype(dtype)
    points[0] = np.nan
    together = pickle.loads(pickle.dumps(surface)).heights(points)
    assert together.dtype == np.float32
    assert np.isfinite(together[1:]).all()
    np.testing.assert_array_equal(together, [surface.heights(point[None])[0] for point in points])


@pytest.mark.parametrize("count", [0, 1, 2])
def test_too_few_points_have_no_ground(count):
    xyz = np.ones((count, 3), np.float32)
    assert detect_ground(lambda: [(xyz, np.ones(count, bool))]) is None
    assert detect_ground(list) is None
    assert surface_through(lambda: [xyz]) is None
