import laspy
import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import iou, las_of

from silvapoint import SilvapointError, read_cloud, segment, write_cloud
from silvapoint.io import Cloud
from silvapoint.woodleaf import tiles

MAP_ORIGIN = np.array([512_345.678, 5_412_345.678, 345.678])


def agreement(first, second):
    return (first == second).mean()


def test_a_simulated_plot_is_labelled_well(plot, plot_labels):
    truth = plot.fields["true_component"]
    scores = [iou(plot_labels.component == code, truth == code) for code in range(3)]
    assert min(scores) > 0.7 and scores[2] > 0.93
    assert ((plot_labels.wood_prob > 0.5) == (plot_labels.component == 1)).all()


def test_map_coordinates_change_nothing(plot, plot_labels):
    assert agreement(segment(plot.xyz + MAP_ORIGIN).component, plot_labels.component) == 1


def test_shuffled_points_keep_their_order_fields_and_labels(tmp_path, tree, tree_labels):
    order = np.random.default_rng(0).permutation(len(tree))
    isolated = tree.xyz.max(axis=0) + np.array([[40, 0, 0], [0, 300, 5]])
    xyz = np.vstack([tree.xyz[order], isolated])
    index = np.arange(len(xyz), dtype="u4")
    las_of(xyz, row=index).write(tmp_path / "in.laz")
    segment(tmp_path / "in.laz", tmp_path / "out.laz")
    out = laspy.read(tmp_path / "out.laz")
    assert (out.row == index).all() and np.allclose(out.xyz, xyz, rtol=0, atol=1e-6)
    assert agreement(out.component[:-2], tree_labels.component[order]) > 0.995
    assert set(out.component[-2:]) <= {0, 1}


def test_copies_of_points_are_labelled_alike(tree, tree_labels):
    rows = np.concatenate([np.arange(len(tree)), np.arange(len(tree)), np.full(100, 7)])
    result = segment(tree.xyz[rows])
    assert (result.wood_prob == tree_labels.wood_prob[rows]).all()


@pytest.mark.parametrize("tile_size", [2.9, 7])
def test_tiles_leave_no_seams(plot, plot_labels, tile_size):
    assert agreement(segment(plot, tile_size=tile_size).component, plot_labels.component) > 0.995


@given(seed=st.integers(0, 99), side=st.floats(2, 40), most=st.integers(300, 3000))
def test_each_point_is_in_the_core_of_one_tile(seed, side, most):
    xyz = (np.random.default_rng(seed).random((2000, 3)) * [30, 17, 25]).astype("f4")
    found = list(tiles.split_into_tiles(xyz, side, most))
    assert sorted(np.concatenate([tile.rows[tile.core] for tile in found])) == list(range(2000))
    for tile in found[:5]:
        core = xyz[tile.rows[tile.core]]
        assert np.ptp(core[:, :2], axis=0).max() <= side and len(tile.rows) <= most
        near = (np.abs(xyz - core[0]) < tiles.BUFFER - 1e-3).all(axis=1)
        assert set(np.flatnonzero(near)) <= set(tile.rows)


@pytest.mark.slow
def test_two_runs_are_identical_whatever_the_cores(tmp_path, plot, command, monkeypatch):
    write_cloud(tmp_path / "in.laz", plot)
    for cores in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", cores)
        assert (
            command("segment", tmp_path / "in.laz", "-o", tmp_path / f"{cores}.laz").returncode == 0
        )
    assert (tmp_path / "1.laz").read_bytes() == (tmp_path / "3.laz").read_bytes()


def test_feet_are_converted_for_computing_only(tmp_path, tree, tree_labels):
    xyz = tree.xyz / [1, 1, 1200 / 3937] + MAP_ORIGIN
    las = las_of(xyz)
    las.header.add_crs(pyproj.CRS("EPSG:26910+6360"))
    las.write(tmp_path / "feet.las")
    segment(tmp_path / "feet.las", tmp_path / "out.las")
    out = laspy.read(tmp_path / "out.las")
    assert (out.Z == las.Z).all() and out.header.parse_crs() == las.header.parse_crs()
    assert agreement(out.component, tree_labels.component) > 0.985
    assert agreement(segment(tree.xyz / 0.3048, units="ft").component, tree_labels.component) == 1


def test_points_without_coordinates_are_unusable(tmp_path, tree, tree_labels):
    write_cloud(tmp_path / "in.ply", Cloud(np.vstack([[np.nan, 0, 0], tree.xyz, [0, np.inf, 0]])))
    for name in ("out.ply", "out.txt"):
        result = segment(tmp_path / "in.ply", tmp_path / name)
        written = read_cloud(tmp_path / name).fields["component"]
        assert written.tolist() == [-1, *tree_labels.component, -1]
        assert result.counts()["unusable"] == 2
    with pytest.raises(SilvapointError, match="without coordinates, and this cloud has 2"):
        segment(tmp_path / "in.ply", tmp_path / "out.las")
    assert not (tmp_path / "out.las").exists()


def test_a_stray_at_the_map_origin_is_unusable(tree, tree_labels):
    result = segment(np.vstack([tree.xyz + MAP_ORIGIN, [0, 0, 0]]))
    assert result.component.tolist() == [*tree_labels.component, -1]


def test_a_rerun_replaces_our_fields_and_other_clashes_are_refused(tmp_path, tree):
    write_cloud(tmp_path / "a.laz", tree)
    segment(tmp_path / "a.laz", tmp_path / "b.laz")
    segment(tmp_path / "b.laz", tmp_path / "c.laz")
    assert list(read_cloud(tmp_path / "c.laz").fields) == list(
        read_cloud(tmp_path / "b.laz").fields
    )

    las_of(tree.xyz, Component=np.full(len(tree), 9, "u1")).write(tmp_path / "theirs.laz")
    with pytest.raises(SilvapointError, match="already has a field 'Component'"):
        segment(tmp_path / "theirs.laz", tmp_path / "d.laz")
    with pytest.raises(SilvapointError, match="32 bytes"):
        segment(tmp_path / "theirs.laz", tmp_path / "d.laz", field_prefix="p" * 24)
    segment(tmp_path / "theirs.laz", tmp_path / "d.laz", field_prefix="sp_")
    out = laspy.read(tmp_path / "d.laz")
    assert (out.Component == 9).all() and set(out.sp_component) == {0, 1}


def test_classification_is_used_and_left_alone(tmp_path, plot):
    truth = plot.fields["true_component"]
    classes = np.where((truth == 2) & (plot.xyz[:, 0] > 0), 2, 1).astype("u1")
    classes[:10], classes[10:20] = 6, 7
    withheld = np.arange(len(plot)) == 25
    las_of(plot.xyz, 3, "1.2", classification=classes, withheld=withheld).write(tmp_path / "in.las")
    segment(tmp_path / "in.las", tmp_path / "out.las")
    out = laspy.read(tmp_path / "out.las")
    assert (out.classification == classes).all()
    assert ((out.component == -1) == ((classes == 7) | withheld)).all()
    is_ground = np.asarray(out.component) == 2
    assert is_ground[(classes == 2) & ~withheld].all()
    assert is_ground[(truth == 2) & (classes == 1)].mean() > 0.95

    segment(tmp_path / "in.las", tmp_path / "out.las", ground="detect", classify_ground=True)
    changed = np.array(laspy.read(tmp_path / "out.las").classification)
    assert (changed[classes != 1] == classes[classes != 1]).all()
    assert iou(changed == 2, truth == 2) > 0.9


def test_heights_are_added_when_asked_for(tmp_path, plot):
    segment(plot, tmp_path / "out.laz", add_height=True)
    out = laspy.read(tmp_path / "out.laz")
    assert np.median(np.abs(out.height_above_ground[out.true_component == 2])) < 0.02
    assert not (segment(plot, ground="none").component == 2).any()


@pytest.mark.parametrize("count", [0, 1, 11])
def test_tiny_clouds_are_reported_and_do_not_stop_a_folder(tmp_path, tree, count):
    write_cloud(tmp_path / "in/a.laz", Cloud(tree.xyz[::500][:count]))
    write_cloud(tmp_path / "in/b.ply", tree)
    result = segment(tmp_path / "in", tmp_path / "out")
    assert "Too few points" in str(result)
    assert read_cloud(tmp_path / "out/a.laz").fields["component"].tolist() == [-1] * count
    assert list(result.files["wood"] > 1000) == [False, True]


def test_sparse_clouds_and_wrong_units_are_refused_with_the_value(tree):
    airborne = np.random.default_rng(0).random((20_000, 3)) * [40, 40, 20]
    with pytest.raises(SilvapointError, match=r"0\.6\d m apart.*0\.16 m is supported.*Airborne"):
        segment(airborne)
    for unit, factor in (("mm", 1000), ("cm", 100)):
        with pytest.raises(SilvapointError, match=r"\d m.*'units'"):
            segment(tree.xyz * factor)
        assert segment(tree.xyz * factor, units=unit).counts()["wood"] > 1000
    assert segment(airborne, check_density=False).counts()["unusable"] == 0


@pytest.mark.parametrize(
    "name",
    [
        "chablais3/chablais3.laz",
        "lidarhd-forest-crops/1_42.laz",
        "uas-douglas-hemlock/lidar/Plot_08.laz",
    ],
)
def test_real_airborne_lidar_is_refused(data, name):
    with pytest.raises(SilvapointError, match=r"m apart.*irborne"):
        segment(data / "airborne" / name)


def test_accuracy_on_the_validation_trees(scans):
    scores = []
    for path in [*scans.glob("heidelberg/*_KA*.laz"), scans / "ghent-tropical/dro_056.laz"]:
        truth, found = read_cloud(path).fields["wood"], segment(path).component
        scores.append(
            [iou((found == code)[truth < 2], (truth == code)[truth < 2]) for code in (0, 1)]
        )
    assert len(scores) == 5
    assert np.mean(scores, axis=0)[1] >= 0.75 and np.mean(scores) >= 0.825


def test_leafless_trees_are_wood(scans):
    shares = [(segment(path).component == 1).mean() for path in scans.glob("wood-only-l1tree/*")]
    assert len(shares) == 10 and np.mean(shares) >= 0.97


@pytest.mark.slow
def test_a_real_plot_keeps_its_labels_when_moved_shuffled_doubled_and_tiled(scans):
    xyz = read_cloud(scans / "plots/spanner_mls_sparse.laz").xyz
    rows = np.random.default_rng(0).permutation(np.r_[: len(xyz), : len(xyz) // 2])
    changed = segment(xyz[rows] + MAP_ORIGIN, tile_size=7).component
    assert agreement(changed, segment(xyz).component[rows]) >= 0.99


@pytest.mark.parametrize("name", ["treels_spruce", "pytlidar_tree_1"])
def test_the_foliage_of_a_spruce_and_a_palm_is_not_taken_for_a_bare_crown(scans, name):
    component = segment(scans / f"trees-unlabelled/{name}.laz").component
    assert 0.05 < np.mean(component == 1) < 0.4
