import numpy as np
import pytest
from ground_scenes import ball, labels_of_parts, plant, soil, turned


@pytest.mark.parametrize("count", [50, 1000, 6000])
@pytest.mark.parametrize("slope", [0, 0.5])
def test_scattered_points_under_the_ground_are_reflections(count, slope):
    rng = np.random.default_rng(0)
    floor, wood = soil(rng, 5), plant(rng, (1, 1, 0))
    ghosts = rng.uniform([-5, -5, -20], [5, 5, -0.3], (count, 3))
    parts = (part + slope * part[:, :1] * [0, 0, 1] for part in (floor, wood, ghosts))
    on_floor, on_wood, on_ghosts = labels_of_parts(*parts)
    assert on_floor.is_ground.mean() > 0.99
    assert on_ghosts.is_below.mean() > 0.97
    assert not on_floor.is_below.any()
    assert not on_wood.is_below.any()
    assert np.abs(on_wood.height - wood[:, 2]).max() < 0.1


@pytest.mark.parametrize("foot", [(0, 0, 0), (1.3, 0, 0)])
@pytest.mark.parametrize("length", [3, 12])
def test_the_mirror_image_of_a_tree_beneath_a_puddle_is_a_reflection(foot, length):
    rng = np.random.default_rng(0)
    floor, wood = soil(rng, 4), plant(rng, foot, length)
    floor = floor[np.hypot(floor[:, 0], floor[:, 1]) > 1.1]
    image = wood[wood[:, 2] > 0.3] * [1, 1, -1]
    on_floor, on_wood, on_image = labels_of_parts(floor, wood, image)
    assert on_floor.is_ground.mean() > 0.99
    assert on_image.is_below.mean() > 0.97
    assert not on_floor.is_below.any()
    assert not on_wood.is_below.any()
    assert np.abs(on_wood.height - wood[:, 2]).max() < 0.1


@pytest.mark.parametrize(("width", "depth"), [(0.8, 0.6), (1.5, 1.5), (2.5, 3)])
@pytest.mark.parametrize("bearing", [0, 22])
def test_plants_that_hide_the_bottom_of_a_ditch_are_no_reflections(width, depth, bearing):
    rng = np.random.default_rng(0)
    floor = soil(rng, 5)
    plants = rng.uniform([-width / 2, -5, -depth], [width / 2, 5, 0.3], (20_000, 3))
    parts = floor[np.abs(floor[:, 0]) > width / 2], plants
    _, on_plants = labels_of_parts(*(turned(part, bearing) for part in parts))
    assert not on_plants.is_below.any()


def test_a_shrub_in_a_pit_and_trees_beyond_the_edge_of_the_ground_are_no_reflections():
    rng = np.random.default_rng(0)
    floor = soil(rng, 4)
    floor = floor[np.hypot(floor[:, 0], floor[:, 1]) > 1]
    plants = [ball(rng, (0, 0, -0.6), 0.9, 5000), plant(rng, (5.7, 0, -9)), plant(rng, (8, 3, -12))]
    _, on_plants = labels_of_parts(floor, np.vstack(plants))
    assert not on_plants.is_below.any()


@pytest.mark.parametrize("density", [5, 300])
def test_the_ground_under_a_broad_roof_is_no_reflection(density):
    rng = np.random.default_rng(0)
    floor, roof = labels_of_parts(soil(rng, 6, density), soil(rng, 4) + np.array([0, 0, 3.5]))
    assert floor.is_ground.mean() > 0.99
    assert not roof.is_ground.any()
