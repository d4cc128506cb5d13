"""One plot gives one result, however it is cut into files."""

import laspy
import numpy as np
import pytest
from large_runs import MAP_ORIGIN, Cancelled, record_of

import silvapoint
from silvapoint import Cloud, IncompleteResultError, SilvapointError
from silvapoint.scans.memory import MemoryBudget
from silvapoint.trees import windows


def save(folder, xyz, parts, **fields):
    """Write the rows of each of ``parts``, by its name."""
    for name, rows in parts.items():
        chosen = {field: values[rows] for field, values in fields.items()}
        silvapoint.write_cloud(folder / f"{name}.laz", Cloud(xyz[rows], chosen))
    return folder


def quarters(xyz, centre, buffer=0.0):
    x, y = (xyz[:, :2] - centre).T + 0.00012  # so that no point lies on a cut
    return {
        f"tile_{i}_{j}": (i * x > -buffer) & (j * y > -buffer) for i in (-1, 1) for j in (-1, 1)
    }


def positions(xyz, name="ScanPos"):
    return {f"{name}{number}": np.arange(len(xyz)) % 3 == number for number in range(3)}


def by_place(trees):
    columns = ["x", "y", "dbh_m", "height_m", "volume_m3"]
    return trees[trees["status"] == "ok"].sort_values("x")[columns].to_numpy()


@pytest.fixture(scope="module")
def stand():
    """A simulated plot on the map, the place of its thickest stem, and its trees."""
    made = silvapoint.simulate(seed=103, plot_size=12, spacing=0.09, scans=3)
    thickest = max(made.trees, key=lambda tree: tree.dbh_m)
    xyz = np.round(made.cloud.xyz + MAP_ORIGIN, 3)
    return xyz, MAP_ORIGIN[:2] + np.round([thickest.x + 0.04, thickest.y], 3), silvapoint.qsm(xyz)


@pytest.mark.parametrize(
    "name", ["treels_pine_plot", pytest.param("spanner_tls_clip", marks=pytest.mark.slow)]
)
def test_a_real_plot_gives_the_same_trees_however_it_arrives(name, scans, tmp_path, request):
    xyz = silvapoint.read_cloud(scans / f"plots/{name}.laz").xyz
    centre = np.round(np.median(xyz[:, :2], axis=0), 2)
    whole = save(tmp_path, xyz, {"whole": slice(None)}) / "whole.laz"
    expected = by_place(silvapoint.qsm(whole).trees)
    assert len(expected) > 10
    deliveries = {
        "tiles": quarters(xyz, centre),
        "buffered": quarters(xyz, centre, 1.5),
        "positions": positions(xyz),
    }
    for delivery, parts in deliveries.items():
        trees = silvapoint.qsm(save(tmp_path / delivery, xyz, parts)).trees
        assert by_place(trees) == pytest.approx(expected, abs=1e-6), delivery
    request.getfixturevalue("streamed")
    assert by_place(silvapoint.qsm(whole).trees) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("buffer", [0, 2])
def test_a_tree_on_a_border_is_counted_once_and_whole(stand, buffer, tmp_path, streamed):
    xyz, stem, whole = stand
    tiles = save(tmp_path / "in", xyz, quarters(xyz, stem, buffer))
    trees = silvapoint.qsm(tiles, tmp_path / "out").trees
    assert by_place(trees) == pytest.approx(by_place(whole.trees), abs=1e-6)
    assert len(streamed) == 1  # the network ran once for all four files
    for name, rows in trees.groupby("file"):
        points = laspy.read(tmp_path / "out" / name.removesuffix(".laz") / "points.laz")
        assert set(points.tree_id) - {0} == set(rows["tree_id"]) == set(range(1, len(rows) + 1))
    assert not list((tmp_path / "out").glob(".*"))


@pytest.mark.slow
def test_each_file_of_a_survey_gets_the_labels_of_the_whole(stand, tmp_path):
    xyz, stem, _ = stand
    parts, whole = quarters(xyz, stem, 1), silvapoint.segment(xyz)
    result = silvapoint.segment(
        save(tmp_path / "in", xyz, parts), tmp_path / "out", add_height=True
    )
    for name, rows in parts.items():
        points = laspy.read(tmp_path / f"out/{name}.laz")
        assert np.array_equal(points.wood_prob, whole.wood_prob[rows])
        assert np.array_equal(points.height_above_ground, whole.height[rows], equal_nan=True)
        assert len(record_of(tmp_path / f"out/{name}.laz")["inputs"]["neighbours"]) == 3
    assert list(result.files["wood"]) == [
        np.sum(whole.component[rows] == 1) for rows in parts.values()
    ]
    silvapoint.segment(tmp_path / "in", tmp_path / "out", adjacent=False)
    name, rows = next(iter(parts.items()))
    alone = silvapoint.segment(xyz[rows]).wood_prob
    assert np.array_equal(laspy.read(tmp_path / f"out/{name}.laz").wood_prob, alone)


@pytest.mark.slow
def test_a_changed_tile_changes_the_results_of_its_whole_survey(stand, tmp_path):
    xyz, stem, _ = stand
    parts = quarters(xyz, stem)

    def skipped():
        result = silvapoint.segment(tmp_path / "in", tmp_path / "out")
        return [file.was_skipped for file in result.written]

    save(tmp_path / "in", xyz, parts)
    assert skipped() == [False] * 4
    (tmp_path / "out/tile_1_1.laz").unlink()
    assert skipped() == [True, True, True, False]
    save(tmp_path / "in", xyz[::2], {"tile_1_1": parts["tile_1_1"][::2]})
    assert skipped() == [False] * 4


@pytest.mark.slow
def test_a_cancelled_survey_is_not_labelled_again(stand, tmp_path, streamed):
    xyz, stem, _ = stand
    tiles = save(tmp_path / "in", xyz, quarters(xyz, stem))

    def cancel_at_the_third(share, stage):
        if stage.startswith("tile_1_-1.laz") and share > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        silvapoint.segment(tiles, tmp_path / "out", progress=cancel_at_the_third)
    result = silvapoint.segment(tiles, tmp_path / "out")
    assert [file.was_skipped for file in result.written] == [True, True, False, False]
    assert len(streamed) == 1 and not list((tmp_path / "out").glob(".*"))


def test_overlapping_files_of_unknown_dates_are_refused_with_both_remedies(stand, tmp_path):
    xyz, _, whole = stand
    folder = save(tmp_path / "in", xyz, positions(xyz, "survey_202"))
    for verb in (silvapoint.segment, silvapoint.qsm, silvapoint.fuels):
        with pytest.raises(SilvapointError, match=r"(?s)--one-plot.*--no-adjacent"):
            verb(folder, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    joined = silvapoint.qsm(folder, tmp_path / "out", one_plot=True)
    assert by_place(joined.trees) == pytest.approx(by_place(whole.trees), abs=1e-6)
    points = laspy.read(tmp_path / "out/points.laz")
    assert list(np.bincount(points.file_id)[1:]) == [len(xyz[k::3]) for k in range(3)]
    assert np.array_equal(points.tree_id[points.file_id == 2], whole.tree_id[1::3])
    assert silvapoint.qsm(folder, adjacent=False).trees["file"].nunique() == 3


def test_one_plot_is_never_measured_without_a_file_that_cannot_be_read(stand, tmp_path):
    xyz = stand[0]
    folder = save(tmp_path / "in", xyz, positions(xyz))
    (folder / "ScanPos2.laz").write_bytes((folder / "ScanPos2.laz").read_bytes()[:20_000])
    with pytest.raises(SilvapointError, match=r"ScanPos2\.laz"):
        silvapoint.qsm(folder, tmp_path / "out", one_plot=True)
    assert not (tmp_path / "out").exists()


def test_fuels_count_the_buffers_of_tiles_once(stand, tmp_path):
    xyz, stem, _ = stand
    whole = silvapoint.fuels(xyz).metrics.plot
    tiles = save(tmp_path, xyz, quarters(xyz, stem, 2))
    assert silvapoint.fuels(tiles, one_plot=True).metrics.plot == pytest.approx(
        whole, rel=1e-3, nan_ok=True
    )
    plots = silvapoint.fuels(tiles).plots
    assert plots["area_m2"].sum() == pytest.approx(whole["area_m2"], rel=0.05)  # ragged corners
    for load in ("stem", "coarse_debris", "canopy_foliage"):
        mass = plots["area_m2"] @ plots[f"load_{load}_kg_m2"]
        assert mass == pytest.approx(whole["area_m2"] * whole[f"load_{load}_kg_m2"], rel=0.02)


def test_a_treeless_tile_gives_no_rows(stand, tmp_path):
    xyz, _, whole = stand
    edge = np.quantile(xyz[:, 0], 0.001).round(2)
    xyz = xyz[xyz[:, 0] > edge]
    soil = xyz[silvapoint.segment(xyz).component == 2] * [-1, 1, 1] + [2 * edge, 0, 0]
    save(tmp_path / "in", xyz, {"wood": slice(None)})
    save(tmp_path / "in", soil, {"meadow": slice(None)})
    save(tmp_path / "in", soil + np.array([500, 0, 0]), {"far_meadow": slice(None)})
    save(tmp_path / "in", soil, {"empty": slice(0)})
    result = silvapoint.qsm(tmp_path / "in", tmp_path / "out")
    assert set(result.trees["file"]) == {"wood.laz"} and "meadow.laz: 0 trees" in str(result)
    assert len(by_place(result.trees)) == len(by_place(whole.trees))
    for name in ("meadow", "far_meadow", "empty"):
        assert len((tmp_path / "out" / name / "trees.csv").read_text().splitlines()) == 1


def test_a_damaged_tile_does_not_stop_the_others(stand, tmp_path):
    xyz, stem, _ = stand
    tiles = save(tmp_path / "in", xyz, quarters(xyz, stem), component=np.ones(len(xyz), "i1"))
    save(
        tiles,
        xyz,
        {"tile_1_1": quarters(xyz, stem)["tile_1_1"]},
        component=np.full(len(xyz), 9, "i1"),
    )
    with pytest.raises(
        IncompleteResultError, match=r"(?s)1 of 4 files.*tile_1_1.laz.*holds 9"
    ) as caught:
        silvapoint.qsm(tiles, tmp_path / "out")
    assert any("lacks tile_1_1.laz" in warning for warning in caught.value.result.warnings)


@pytest.mark.slow
def test_trees_that_are_numbered_once_reach_across_tiles(stand, tmp_path):
    xyz, stem, whole = stand
    expected = silvapoint.qsm(Cloud(xyz, {"mine": whole.tree_id}), tree_field="mine").trees
    tiles = save(tmp_path, xyz, quarters(xyz, stem, 1), mine=whole.tree_id)
    trees = silvapoint.qsm(tiles, tree_field="mine").trees
    assert sorted(trees["tree_id"]) == sorted(expected["tree_id"])
    assert trees["volume_m3"].sum() == pytest.approx(expected["volume_m3"].sum(), rel=0.01)


@pytest.mark.parametrize("in_tiles", [False, True])
@pytest.mark.slow
def test_a_survey_too_large_to_measure_at_once_gives_the_same_trees(
    stand, in_tiles, tmp_path, monkeypatch
):
    xyz = stand[0]
    width = np.ptp(xyz[:, 0]).round(1) + 0.1
    xyz = np.vstack([xyz + np.array([k * width, 0, 0]) for k in range(3)])
    component = np.tile(silvapoint.segment(stand[0]).component, 3)
    third = (xyz[:, 0] - xyz[:, 0].min() - 1.00012) // width
    parts = {f"strip_{k}": np.clip(third, 0, 2) == k for k in range(3)}
    folder = save(tmp_path, xyz, parts if in_tiles else {"all": slice(None)}, component=component)
    expected = by_place(silvapoint.qsm(Cloud(xyz, {"component": component})).trees)
    monkeypatch.setattr(windows, "BYTES_PER_MEASURED_CELL", 1e6)
    monkeypatch.setattr(MemoryBudget, "require", lambda *_: None)
    found = by_place(silvapoint.qsm(folder).trees)
    assert found[:, :4] == pytest.approx(expected[:, :4], abs=0.02)
    assert found[:, 4].sum() == pytest.approx(expected[:, 4].sum(), rel=0.01)


@pytest.mark.slow
def test_tiles_that_each_count_from_one_keep_their_trees_apart(stand, tmp_path):
    xyz, stem, whole = stand
    silvapoint.qsm(save(tmp_path / "in", xyz, quarters(xyz, stem + 1, 3)), tmp_path / "out")
    files = [
        path.rename(tmp_path / f"{path.parent.name}.laz") for path in tmp_path.glob("out/*/*.laz")
    ]
    trees = silvapoint.qsm(files, tree_field="tree_id").trees
    assert by_place(trees)[:, :3] == pytest.approx(by_place(whole.trees)[:, :3], abs=0.03)
    with pytest.raises(SilvapointError, match="stands in different places"):
        silvapoint.qsm(files, tree_field="tree_id", one_plot=True)


def test_trees_that_reach_into_a_missing_tile_are_flagged(stand, tmp_path):
    xyz, _, whole = stand
    tree = whole.trees.loc[
        np.hypot(*(whole.trees[["x", "y"]].to_numpy() - MAP_ORIGIN[:2]).T).argmin()
    ]
    x, y = (xyz[:, :2] - np.round([tree["x"] + 1.8, tree["y"]], 2)).T + 0.00012
    column, row = np.digitize(x, [-1.3, 1.3]), np.digitize(y, [-1.3, 1.3])
    parts = {f"{i}{j}": (column == i) & (row == j) for i in range(3) for j in range(3)}
    del parts["11"]
    result = silvapoint.qsm(save(tmp_path, xyz, parts), plot_area=100)
    nearest = np.hypot(result.trees["x"] - tree["x"], result.trees["y"] - tree["y"]).idxmin()
    assert result.trees["cut_by_edge"][nearest] == 1
    assert "missing" in str(result.warnings) and "area of each tile" in str(result.warnings)
