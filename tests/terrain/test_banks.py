import numpy as np
import pytest
from ground_scenes import ball, bank, labels_of_parts, plant, soil, stem, turned


@pytest.mark.parametrize(
    ("degrees", "rise", "bearing"),
    [(60, 2.5, 10), (70, 2.5, 0), (70, 1, 30), (70, 6, 45), (80, 2.5, 0), (80, 2.5, 25)],
)
def test_a_bank_is_ground_and_trees_stand_on_their_level(degrees, rise, bearing):
    rng = np.random.default_rng(0)
    crest = rise / np.tan(np.radians(degrees))
    lower, upper = stem(rng, (-0.6, 1, 0), 0.14, 9), stem(rng, (crest + 0.6, -1, rise), 0.14, 9)
    parts = (turned(part, bearing) for part in (*bank(rng, degrees, rise), lower, upper))
    terraces, face, on_lower, on_upper = labels_of_parts(*parts)
    assert terraces.is_ground.mean() > 0.99
    assert face.is_ground.mean() > 0.95
    assert np.quantile(np.abs(terraces.height), 0.98) < 0.05
    assert np.median(np.abs(face.height)) < 0.12
    for labels, true_height in ((on_lower, lower[:, 2]), (on_upper, upper[:, 2] - rise)):
        assert not labels.is_ground[true_height > 0.15].any()
        assert np.abs(labels.height - true_height).max() < 0.1
    assert not any(part.is_below.any() for part in (terraces, face, on_lower, on_upper))


def test_plants_on_and_beneath_a_bank_are_neither_ground_nor_reflections():
    rng = np.random.default_rng(0)
    centres = [(-0.3, -3, 0.5), (0.3, -1, 1.2), (0.2, 2, 0.9), (0.6, 3.5, 2)]
    shrubs = np.vstack([ball(rng, centre, 0.5, 1500) for centre in centres])
    offset = shrubs[:, 2] * np.cos(np.radians(70)) - shrubs[:, 0] * np.sin(np.radians(70))
    _, face, on_shrubs = labels_of_parts(*bank(rng, 70), shrubs[offset > 0])
    assert face.is_ground.mean() > 0.9
    assert on_shrubs.is_ground[offset[offset > 0] > 0.2].mean() < 0.02
    assert not on_shrubs.is_below.any()


def test_a_bank_whose_top_is_out_of_sight_is_ground():
    terraces, face = bank(np.random.default_rng(0), 70)
    _, face = labels_of_parts(terraces[terraces[:, 0] < 0], face)
    assert face.is_ground.mean() > 0.95


@pytest.mark.parametrize("one_sided", [False, True])
@pytest.mark.parametrize("slope", [0, 0.6])
def test_a_thick_flared_trunk_is_no_bank(one_sided, slope):
    rng = np.random.default_rng(0)
    floor, trunk = soil(rng, 5), stem(rng, (0, 0, -slope), 1.0, 6, flare=1.0)
    floor[:, 2] += slope * floor[:, 0]
    floor = floor[np.hypot(*floor[:, :2].T) > 1 + np.exp(-np.maximum(floor[:, 2] + slope, 0) / 0.6)]
    trunk = trunk[trunk[:, 2] > slope * trunk[:, 0]]
    if one_sided:
        floor, trunk = floor[(floor[:, 0] < 0) | (np.abs(floor[:, 1]) > 2)], trunk[trunk[:, 0] < 0]
    _, on_trunk = labels_of_parts(floor, trunk)
    assert not on_trunk.is_ground[trunk[:, 2] - slope * trunk[:, 0] > 0.6].any()


@pytest.mark.parametrize("slope", [0, 0.6])
def test_a_thick_log_is_no_bank(slope):
    rng = np.random.default_rng(0)
    floor, log = soil(rng, 5), stem(rng, (0, 0.5, -3), 0.5, 6)[:, [0, 2, 1]]
    floor = floor[(np.abs(floor[:, 0]) > 0.45) | (np.abs(floor[:, 1]) > 3)]
    floor[:, 2] += slope * floor[:, 0]
    log = log[log[:, 2] > 0.3]
    _, on_log = labels_of_parts(floor, log)
    assert on_log.is_ground[log[:, 2] - slope * log[:, 0] > 0.3].mean() < 0.01


def test_a_wall_and_a_leaning_stem_are_no_banks():
    rng = np.random.default_rng(0)
    floor, wall = soil(rng, 5), rng.uniform([3, -5, 0], [3.02, 5, 3], (15_000, 3))
    leaning = plant(rng, (-3, 0, 0))
    leaning[:, 0] += 0.4 * leaning[:, 2]
    _, on_wall, on_stem = labels_of_parts(floor[floor[:, 0] < 3], wall, leaning)
    assert not on_wall.is_ground[wall[:, 2] > 0.2].any()
    assert not on_stem.is_ground[leaning[:, 2] > 0.2].any()
