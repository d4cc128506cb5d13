import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from overviews import forest, ground, overview, pole_with_crown, real_scan, stand
from scipy.spatial.transform import Rotation
from solids import SHAPES, tube

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.scans.screening.orientation import check_orientation
from silvapoint.scans.screening.scale import FOOT, check_scale

TURNS = [("x", 180), ("x", 90), ("x", -90), ("y", 90), ("y", -90)]


def turned(xyz, axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).apply(xyz)


def warnings_about(xyz):
    centroids, counts, _ = overview(xyz)
    with messages.collected(pass_on=False) as collected:
        check_orientation(centroids, counts)
        check_scale(centroids, counts)
    return messages.warnings_among(collected)


def assert_refused_with_the_way_back(xyz, axis, degrees):
    state = "upside down" if degrees == 180 else "on its side"
    with pytest.raises(SilvapointError, match=f"{state}.*z up.*'check_orientation'") as refusal:
        warnings_about(turned(xyz, axis, degrees))
    rows = re.search(r"the rows (.*) / 0 0 0 1", str(refusal.value))[1]
    matrix = np.array([row.split() for row in rows.split("/")], float)[:, :3]
    assert np.allclose(turned(np.eye(3), axis, degrees) @ matrix.T, np.eye(3))
    angle, about = re.search(r"by (-?\d+)° about the (.) axis", str(refusal.value)).groups()
    assert np.allclose(turned(np.eye(3), about, int(angle)), matrix.T)


@pytest.mark.parametrize(("axis", "degrees"), TURNS)
@pytest.mark.parametrize("scene", [forest, pole_with_crown])
def test_a_turned_scan_is_refused_with_the_rotation_that_undoes_it(scene, axis, degrees):
    assert_refused_with_the_way_back(scene(), axis, degrees)


@pytest.mark.parametrize(("axis", "degrees"), TURNS)
def test_a_turned_real_plot_is_refused(scans, axis, degrees):
    assert_refused_with_the_way_back(real_scan(scans, "plots/treels_pine_plot"), axis, degrees)


def test_a_stand_without_ground_is_refused_on_its_side():
    assert_refused_with_the_way_back(stand(), "x", 90)


def test_an_inverted_stand_without_ground_or_clear_taper_gets_only_a_warning():
    (warning,) = warnings_about(turned(stand(), "x", 180))
    assert "may be upside down" in warning


def test_a_turned_plot_on_a_slope_is_refused():
    assert_refused_with_the_way_back(forest(slope=0.6), "y", 90)


def test_a_tree_that_is_wider_than_tall_gets_only_a_warning():
    wide = pole_with_crown(height=10)
    wide[wide[:, 2] > 6, 0] *= 5
    (warning,) = warnings_about(turned(wide, "x", 180))
    assert "may be upside down" in warning


def logs():
    return np.vstack([tube([1, y, 0.3], [11, y, 0.3], 0.2, spacing=0.04)[0] for y in range(2, 11)])


def between(xyz, low, high):
    return xyz[(xyz[:, 2] >= low) & (xyz[:, 2] <= high)]


def spruce_with_dead_leader():
    rng = np.random.default_rng(0)
    crown = rng.uniform([-3, -3, 0], [3, 3, 14], (60_000, 3))
    crown = crown[np.hypot(crown[:, 0], crown[:, 1]) < 3 * (1 - crown[:, 2] / 14)]
    return np.vstack([crown, tube([0, 0, 12], [0, 0, 18], 0.06, 0.01)[0]])


UPRIGHT_SCENES = {
    "forest": forest,
    "steep slope": lambda: forest(slope=1),
    "tilted": lambda: turned(forest(), "x", 10),
    "no ground": stand,
    "no crowns": lambda: between(forest(), 0, 9),
    "crowns cut flat": lambda: between(stand(), 0, 14),
    "slice": lambda: between(forest(), 1.2, 1.4),
    "ground": ground,
    "bank": lambda: ground(slope=1),
    "wall": lambda: turned(ground(), "x", 90),
    "hedge": lambda: np.random.default_rng(0).random((30_000, 3)) * [20, 1, 2],
    "logs": logs,
    "logs on the ground": lambda: np.vstack([ground(), logs()]),
    "leaning tree": lambda: turned(pole_with_crown(), "y", 40),
    "snag on the ground": lambda: np.vstack([ground(3), tube([1, 1, 0], [1, 1, 9], 0.2)[0]]),
    "dead leader": spruce_with_dead_leader,
    "giant": lambda: pole_with_crown(height=60, diameter=1.5),
    "stand of giants": lambda: stand(height=62, diameter=1.6, spacing=15),
    "tall fir": lambda: pole_with_crown(height=47, diameter=0.6),
}


@pytest.mark.parametrize("scene", UPRIGHT_SCENES)
def test_upright_scenes_in_metres_pass(scene):
    assert warnings_about(UPRIGHT_SCENES[scene]()) == []


@pytest.mark.parametrize("shape", SHAPES)
def test_solids_pass(shape):
    assert warnings_about(SHAPES[shape]()[0]) == []


def test_simulated_scans_pass(tree, plot):
    assert warnings_about(tree.xyz) == warnings_about(plot.xyz) == []


@pytest.mark.slow
def test_every_real_scan_passes(scans):
    for path in sorted(scans.rglob("*.laz")):
        name = path.relative_to(scans).with_suffix("")
        assert warnings_about(real_scan(scans, name)) == [], name


@given(
    count=st.integers(1, 3000),
    extent=st.tuples(*[st.sampled_from([0, 1, 10, 80, 1000])] * 3),
    seed=st.integers(0, 100),
)
def test_random_points_pass(count, extent, seed):
    assert warnings_about(np.random.default_rng(seed).random((count, 3)) * extent) == []


def test_a_tree_in_feet_is_refused_with_its_sizes():
    with pytest.raises(SilvapointError, match=r"about 108 m tall.* 33 m.*set 'units' to ft"):
        warnings_about(pole_with_crown(height=33, diameter=0.8) / FOOT)


def test_a_stand_of_slender_giants_is_in_feet():
    with pytest.raises(SilvapointError, match="is in feet"):
        warnings_about(stand(height=20, diameter=0.25) / FOOT)


def test_one_slender_giant_gets_only_a_warning():
    (warning,) = warnings_about(pole_with_crown(height=20, diameter=0.25) / FOOT)
    assert "may be in feet" in warning


def test_a_real_plot_in_feet_is_refused(scans):
    with pytest.raises(SilvapointError, match="set 'units' to ft, or to m if they are metres"):
        warnings_about(real_scan(scans, "plots/treels_pine_plot") / FOOT)
