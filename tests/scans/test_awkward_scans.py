"""Scans as they come: partly classified, rainy, turned, in feet, or with scanner positions."""

import subprocess
import sys

import numpy as np
import pytest

import silvapoint
from silvapoint import Cloud, SilvapointError

VERBS = (silvapoint.segment, silvapoint.qsm, silvapoint.fuels)


@pytest.fixture(scope="module")
def pines(scans):
    return silvapoint.read_cloud(scans / "plots/treels_pine_plot.laz").xyz


@pytest.mark.parametrize("part", ["key points", "western half"])
def test_soil_without_class_2_is_ground_too(pines, part):
    soil = silvapoint.segment(pines).component == 2
    chosen = pines[:, 0] < 5
    if part == "key points":
        chosen = np.random.default_rng(0).random(len(pines)) < 0.03
    cloud = Cloud(pines, {"classification": np.where(soil & chosen, 2, 1).astype("u1")})
    assert np.mean(silvapoint.segment(cloud).component[soil] == 2) > 0.97
    expected, found = (
        silvapoint.fuels(scan).metrics.plot["load_surface_foliage_kg_m2"] for scan in (pines, cloud)
    )
    assert found == pytest.approx(expected, rel=0.15)


def test_rain_leaves_the_heights_of_trees_and_canopy(pines):
    low, high = pines.min(axis=0), pines.max(axis=0)
    drops = np.random.default_rng(1).uniform(
        low, high + np.array([0, 0, 18]), (len(pines) // 100, 3)
    )
    rainy = np.vstack([pines, drops])
    clean, found = silvapoint.qsm(pines), silvapoint.qsm(rainy)
    assert found.trees["height_m"].max() == pytest.approx(clean.trees["height_m"].max(), abs=0.5)
    assert any("isolated returns" in note for note in found.notes) and not clean.notes
    heights = [silvapoint.fuels(xyz).metrics.plot["canopy_height_m"] for xyz in (pines, rainy)]
    assert heights[1] == pytest.approx(heights[0], abs=0.5)
    assert (
        np.mean(silvapoint.segment(rainy, filter_noise=False).component[len(pines) :] >= 0) > 0.98
    )


@pytest.mark.parametrize("name", ["renon_setup01", "spanner_tls_clip", "spanner_mls_clip"])
def test_sparse_real_treetops_are_not_noise(scans, name):
    xyz = silvapoint.read_cloud(scans / f"plots/{name}.laz").xyz
    usable = (
        silvapoint.scans.label(xyz, silvapoint.scans.LabelOptions(all_wood=True)).component >= 0
    )
    column = np.unique((xyz[:, :2] // 2) @ [1e7, 1], return_inverse=True)[1]
    tops, kept = np.full((2, column.max() + 1), -np.inf)
    np.maximum.at(tops, column, xyz[:, 2])
    np.maximum.at(kept, column[usable], xyz[usable, 2])
    assert usable.mean() > 0.999 and np.mean(tops - kept > 0.1) < 0.01


def test_a_mirror_image_under_the_ground_is_unusable(plot):
    soil = plot.xyz[plot.fields["true_component"] == 2]
    wood = plot.xyz[(plot.fields["true_component"] == 1) & (plot.xyz[:, 2] > soil[:, 2].max() + 3)]
    stem = wood[np.argmin(np.hypot(wood[:, 0], wood[:, 1]))]
    puddle = soil[np.argmin(np.hypot(*(soil - stem)[:, :2].T))]
    is_near = np.hypot(*(plot.xyz - puddle)[:, :2].T) < 1.5
    above = plot.xyz[is_near & (plot.xyz[:, 2] > puddle[2] + 2)]
    mirrored = above * [1, 1, -1] + [0, 0, 2 * puddle[2]]
    component = silvapoint.segment(np.vstack([plot.xyz, mirrored])).component
    assert len(mirrored) > 100 and (component[len(plot) :] == -1).mean() > 0.95
    assert np.mean(component[: len(plot)][plot.fields["true_component"] == 2] == 2) > 0.93


@pytest.mark.parametrize("verb", VERBS)
def test_a_plot_on_its_side_upside_down_or_in_feet_is_refused(pines, verb):
    for xyz, words in (
        (pines[:, [0, 2, 1]] * [1, 1, -1], "on its side"),
        (pines * [1, -1, -1], "upside down"),
        (pines / 0.3048, "'units' to ft"),
    ):
        with pytest.raises(SilvapointError, match=words):
            verb(xyz)


def test_each_refusal_has_a_remedy_that_works(pines):
    expected = silvapoint.segment(pines).component
    assert np.array_equal(silvapoint.segment(pines / 0.3048, units="ft").component, expected)
    assert silvapoint.segment(pines / 0.3048, units="m").counts()["wood"]
    assert silvapoint.segment(pines * [1, -1, -1], check_orientation=False).counts()["wood"]


@pytest.mark.parametrize("suffix", ["laz", "ply", "npy", "csv"])
@pytest.mark.slow
def test_fuels_of_a_labelled_file_use_the_scanner_positions_of_its_scan(suffix, tmp_path):
    scan = silvapoint.simulate(seed=104, plot_size=8, spacing=0.08, scans=2).cloud
    scan = Cloud(scan.xyz.round(3), {"scan_id": scan.fields["scan_id"]}, scanners=scan.scanners)
    expected = silvapoint.fuels(scan).metrics.plot["leaf_area_index"]
    without = silvapoint.fuels(scan.xyz).metrics.plot["leaf_area_index"]
    silvapoint.segment(scan, tmp_path / f"labelled.{suffix}")
    found = silvapoint.fuels(tmp_path / f"labelled.{suffix}", tmp_path / "fuels")
    assert found.metrics.plot["leaf_area_index"] == pytest.approx(expected, rel=1e-4) != without
    assert np.array_equal(
        silvapoint.read_cloud(tmp_path / "fuels/points.laz").scanners, scan.scanners
    )


def test_a_fuel_grid_that_exceeds_the_memory_is_refused(plot):
    wide = np.vstack([plot.xyz + np.array([x, y, 0]) for x in (0, 30) for y in (0, 20)])
    cloud = Cloud(wide, {"component": np.tile(plot.fields["true_component"], 4)})
    with pytest.raises(
        SilvapointError, match=r"needs about \d\.\d GiB.*'memory' is 1.*'cell_size'"
    ):
        silvapoint.fuels(cloud, cell_size=0.15, layer_height=0.1, memory=1)


@pytest.mark.slow
def test_no_search_tree_uses_more_cores_than_allowed(plot, tmp_path, monkeypatch):
    np.save(tmp_path / "plot.npy", plot.xyz)
    code = (
        "import sys, scipy.spatial, silvapoint\n"
        "used, query = set(), scipy.spatial.KDTree.query\n"
        "def counted(*args, workers=1, **options):\n"
        "    used.add(workers)\n"
        "    return query(*args, workers=workers, **options)\n"
        "scipy.spatial.KDTree.query = counted\n"
        "silvapoint.segment(sys.argv[1], refine='all')\n"
        "silvapoint.qsm(sys.argv[1]), silvapoint.fuels(sys.argv[1])\n"
        "print(used)"
    )
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    line = [sys.executable, "-c", code, tmp_path / "plot.npy"]
    assert subprocess.check_output(line, text=True).strip() == "{1}"


@pytest.mark.slow
def test_no_rotation_of_a_real_plot_adds_a_tree_round_a_thin_stem(pines):
    for angle in np.arange(12) * 0.5:
        cos, sin = np.cos(angle), np.sin(angle)
        trees = silvapoint.qsm(pines @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])).trees
        assert len(trees) == 16 and trees["dbh_m"].max() < 0.31, angle
