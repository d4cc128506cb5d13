"""Trees and their volumes, against solids and simulated trees whose truth is known."""

import csv
import json

import geopandas as gpd
import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from solids import SHAPES, branched, tube

import silvapoint
from silvapoint import SilvapointError
from silvapoint.io import Cloud
from silvapoint.io.units import Frame
from silvapoint.trees.qsm.smoother import kalman_smooth

MAP_ORIGIN = np.array([512_300.0, 5_412_300.0, 300.0])


def table(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def floor(side=16, slope=0.0):
    xy = np.random.default_rng(0).uniform(-side / 2, side / 2, (side**2 * 300, 2))
    return np.column_stack([xy, slope * xy[:, 0]])


def ball(centre, radius, count=4000):
    offset = np.random.default_rng(1).normal(size=(count, 3))
    return centre + offset * radius / 2.5


def labelled(wood=(), leaves=(), ground=(), **fields):
    parts = [*leaves, *wood, *ground]
    codes = [0] * len(leaves) + [1] * len(wood) + [2] * len(ground)
    component = np.repeat(codes, list(map(len, parts))).astype("i1")
    return Cloud(np.concatenate(parts), {"component": component, **fields})


@pytest.fixture(scope="module")
def stand():
    return silvapoint.simulate(seed=103, plot_size=14, slope=20, spacing=0.07)


@pytest.fixture(scope="module")
def written(stand, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qsm")
    frame = Frame.of_crs("EPSG:25832")
    silvapoint.write_cloud(folder / "plot.laz", Cloud(stand.cloud.xyz + MAP_ORIGIN, frame=frame))
    return silvapoint.qsm(folder / "plot.laz", folder / "out", wood_density=500), folder / "out"


@pytest.mark.parametrize("shape", SHAPES)
def test_clean_solids_are_within_three_percent(shape):
    xyz, volume = SHAPES[shape]()
    trees = silvapoint.qsm(xyz, all_wood=True).trees
    assert list(trees["volume_m3"]) == pytest.approx([volume], rel=0.03)


@settings(max_examples=10)
@given(st.floats(0.04, 0.6), st.floats(3, 12), st.floats(0, 0.5), st.floats(0, 6.3))
def test_any_leaning_stem_gives_its_diameter_and_volume(radius, length, lean, bearing):
    top = length * np.array(
        [np.sin(lean) * np.cos(bearing), np.sin(lean) * np.sin(bearing), np.cos(lean)]
    )
    xyz, volume = tube([0, 0, 0], top, radius, spacing=0.02)
    trees = silvapoint.qsm(xyz, all_wood=True).trees
    assert list(trees["dbh_m"]) == pytest.approx([2 * radius], rel=0.02)
    assert list(trees["volume_m3"]) == pytest.approx([volume], rel=0.03)


def test_the_kalman_smoother_solves_its_least_squares_problem():
    rng = np.random.default_rng(0)
    parent = np.array([-1, *(rng.integers(n) for n in range(1, 30))])
    transition, process_variance, observation, precision = rng.uniform(0.1, 1, (4, 30))
    steps = np.eye(30)[1:] - transition[1:, None] * np.eye(30)[parent[1:]]
    normal_matrix = steps.T @ (steps / process_variance[1:, None]) + np.diag(precision)
    expected = np.linalg.solve(normal_matrix, precision * observation)
    smoothed = kalman_smooth(parent, transition, process_variance, observation, precision)
    assert np.allclose(smoothed, expected)


@pytest.mark.slow
def test_leafy_trees_through_the_segmentation():
    errors = []
    for seed, form in enumerate(("oak", "spruce", "beech", "pine"), 110):
        made = silvapoint.simulate(seed=seed, scene="tree", form=form, spacing=0.025)
        trees, [truth] = silvapoint.qsm(made.cloud.xyz).trees, made.trees
        assert list(trees["dbh_m"]) == pytest.approx([truth.dbh_m], abs=0.015)
        assert list(trees["height_m"]) == pytest.approx([truth.height_m], abs=1)
        errors.append(trees["volume_m3"][0] / truth.volume_m3 - 1)
    assert np.abs(errors).mean() < 0.15


def test_a_plot_has_its_trees_and_leaves_the_understorey(stand, written):
    result, _ = written
    places = np.column_stack([result.trees["x"], result.trees["y"]]) - MAP_ORIGIN[:2]
    stout = [tree for tree in stand.trees if tree.dbh_m > 0.1]
    assert len(stout) > 4 and abs(np.sum(result.trees["dbh_m"] > 0.1) - len(stout)) <= 1
    truth = stand.cloud.fields
    for tree in stout:
        row = np.hypot(*(places - [tree.x, tree.y]).T).argmin()
        assert result.trees["dbh_m"][row] == pytest.approx(tree.dbh_m, abs=0.03)
        stem = (truth["true_tree_id"] == tree.tree_id) & (truth["true_fuel_class"] == 2)
        assert np.mean(result.tree_id[stem] == result.trees["tree_id"][row]) > 0.9
    assert np.mean(result.tree_id[truth["true_tree_id"] == 0] == 0) > 0.97
    biomass = list(500 * result.trees["volume_m3"])
    assert list(result.trees["biomass_kg"]) == pytest.approx(biomass, nan_ok=True)
    per_hectare = result.plot["volume_m3"] * 1e4 / result.plot["area_m2"]
    assert result.plot["volume_m3_per_ha"] == pytest.approx(per_hectare)


def test_the_cylinder_tables_are_treeqsms(written):
    result, folder = written
    lines = (folder / "cylinders/tree_1.txt").read_text().splitlines()
    rows = np.array([line.split("\t") for line in lines[1:]], float)
    assert len(lines[0].split("\t")) == 13 and rows.shape[1] == 17
    named = np.genfromtxt(
        folder / "cylinders/tree_1.csv", delimiter=",", names=True, deletechars=""
    )
    assert {"parent", "extension", "branch", "BranchOrder", "start.x"} <= set(named.dtype.names)
    parent, extension, branch, order, position = rows[:, 8:13].astype(int).T
    assert (parent[0], branch[0], order[0]) == (0, 1, 0)
    assert (parent < np.arange(len(rows)) + 1).all()
    continued = np.flatnonzero(extension)
    assert (parent[extension[continued] - 1] == continued + 1).all()
    assert (position[extension[continued] - 1] == position[continued] + 1).all()
    first = np.flatnonzero(position == 1)[1:]
    assert (order[first] == order[parent[first] - 1] + 1).all() and order.max() >= 2
    assert np.allclose(np.linalg.norm(rows[:, 5:8], axis=1), 1, atol=1e-4)
    volume = np.pi * rows[:, 0] ** 2 @ rows[:, 1]
    assert volume == pytest.approx(result.trees["volume_m3"][0], rel=0.002)


def mesh_volume(path):
    header, _, body = path.read_bytes().partition(b"end_header\n")
    count = int(header.split(b"element vertex ")[1].split()[0])
    xyz = np.frombuffer(body, "<f8", 3 * count).reshape(-1, 3)
    faces = np.frombuffer(body, [("n", "u1"), ("corners", "<i4", 3)], offset=xyz.nbytes)["corners"]
    return np.linalg.det((xyz - xyz[0])[faces]).sum() / 6, xyz


def test_one_identifier_joins_outputs_on_the_map(written):
    result, folder = written
    cloud, stems = laspy.read(folder / "points.laz"), gpd.read_file(folder / "trees.gpkg")
    assert stems.crs.to_epsg() == 25832 and np.array_equal(cloud.tree_id, result.tree_id)
    assert {row["tree_id"] for row in table(folder / "taper.csv")} == set(
        map(str, result.cylinders)
    )
    for row, stem in zip(table(folder / "trees.csv"), stems.itertuples(), strict=True):
        assert int(row["tree_id"]) == stem.tree_id
        assert f"tree-{stem.tree_id}" in (folder / "report.html").read_text()
        if row["status"] == "ok":
            volume, corners = mesh_volume(folder / f"meshes/tree_{stem.tree_id}.ply")
            assert volume == pytest.approx(float(row["volume_m3"]), rel=1e-3)
            for xyz in (corners, cloud.xyz[cloud.tree_id == stem.tree_id]):
                breast = xyz[np.abs(xyz[:, 2] - stem.z - 1.3) < 0.3, :2]
                assert np.hypot(*(breast - [stem.x, stem.y]).T).min() < stem.dbh_m


def test_reruns_are_identical_and_order_and_place_do_not_matter(tree, tmp_path):
    first = silvapoint.qsm(tree.xyz, tmp_path)
    before = {
        path: path.read_bytes() for path in tmp_path.rglob("*") if path.suffix in (".csv", ".ply")
    }
    (tmp_path / "notes.txt").write_text("mine")
    silvapoint.qsm(tree.xyz, tmp_path)
    assert len(before) > 3 and all(path.read_bytes() == content for path, content in before.items())
    assert (tmp_path / "notes.txt").read_text() == "mine"
    order = np.random.default_rng(0).permutation(len(tree))
    shuffled = silvapoint.qsm(tree.xyz[order])
    volumes = list(first.trees["volume_m3"])
    assert list(shuffled.trees["volume_m3"]) == pytest.approx(volumes, rel=1e-6)
    assert np.array_equal(shuffled.tree_id, first.tree_id[order])
    moved = silvapoint.qsm(tree.xyz + MAP_ORIGIN)
    assert list(moved.trees["volume_m3"]) == pytest.approx(volumes, rel=0.01)


@pytest.mark.parametrize("tree_field", ["plant", None])
def test_a_bad_tree_gets_a_reason_and_the_others_keep_their_numbers(tree_field, tmp_path):
    crown = ball([0, 0, 8], 3, 8000)
    wood = [tube([-7, 0, 0], [-7, 0, 9], 0.2)[0], np.eye(2, 3), tube([7, 0, 0], [7, 0, 9], 0.1)[0]]
    plant = np.repeat([2, 1, 2, 3], [len(crown), *map(len, wood)])
    silvapoint.qsm(labelled(wood, [crown], plant=plant), tmp_path, tree_field=tree_field)
    rows = table(tmp_path / "trees.csv")
    [failed] = (row for row in rows if row["status"] == "failed")
    assert failed["tree_id"] == ("2" if tree_field else "3") and "No stem" in failed["reason"]
    done = {row["tree_id"]: float(row["dbh_m"]) for row in rows if row is not failed}
    assert list(done.values()) == pytest.approx([0.4, 0.2], abs=0.005)
    assert {path.stem for path in (tmp_path / "meshes").iterdir()} == {f"tree_{n}" for n in done}
    points = laspy.read(tmp_path / "points.laz")
    assert str(points.tree_id[-1]) == list(done)[1]


@pytest.mark.parametrize("ground", [[], [floor(24)]], ids=["bare", "ground"])
def test_a_distant_shrub_is_unassigned(ground):
    shrub, crown = ball([10, 0, 1], 1), ball([0, 0, 9], 2)
    result = silvapoint.qsm(labelled([branched()[0]], [shrub, crown], ground))
    assert list(result.trees["tree_id"]) == [1] and not result.tree_id[: len(shrub)].any()
    assert result.tree_id[len(shrub) :][: len(crown)].mean() > 0.99
    assert result.trees["crown_area_m2"][0] < 40


def test_a_crown_that_the_edge_cuts_is_flagged():
    feet = ([0, 0], [7, 3])
    crowns = [ball([*foot, 8], 2) for foot in feet]
    stems = [
        tube([*foot, 0], [*foot, 8], radius)[0]
        for foot, radius in zip(feet, (0.2, 0.1), strict=True)
    ]
    clipped = [crown[crown[:, 0] < 8] for crown in crowns]
    result = silvapoint.qsm(labelled(stems, clipped, [floor()]))
    assert list(result.trees["cut_by_edge"]) == [0, 1]
    assert result.plot["stems_per_ha"] == pytest.approx(2 / 256 * 1e4, rel=0.02)


def test_breast_height_is_above_the_ground_on_a_slope_and_feet_are_converted():
    stem = tube([0, 0, -0.3], [0, 0, 9.7], 0.3, 0.1)[0]
    cloud = labelled([stem[stem[:, 2] > 0.9]], ground=[floor(slope=0.5)])  # shrubs hide the foot
    trees = silvapoint.qsm(Cloud(cloud.xyz / 0.3048 + 50, cloud.fields), units="ft").trees
    assert list(trees["dbh_m"]) == pytest.approx([2 * (0.3 - 0.02 * 1.6)], abs=0.006)
    assert list(trees["height_m"]) == pytest.approx([9.7], abs=0.1)
    assert list(trees["x"]) == pytest.approx([50], abs=0.05)


@pytest.mark.parametrize(
    "text",
    [
        "tree_id,volume_m3\n1,1.5\n2,0.25\n9,3\n",
        "\ufeffHarvest\n\nTree ID;Volume (m³);Note\n2;0,25;x\n;;\n1;1,5;\n",
        "x\ty\tvolume_m3\n5.2\t0\t0.25\n0\t0.1\t1.5\n30\t0\t1\n",
    ],
)
def test_measured_volumes_give_the_errors(text, tmp_path):
    (tmp_path / "felled.csv").write_text(text, encoding="utf-8")
    thick, thick_volume = tube([0, 0, 0], [0, 0, 10], 0.2)
    thin, thin_volume = tube([5, 0, 0], [5, 0, 10], 0.1)
    result = silvapoint.qsm(
        np.vstack([thick, thin]), all_wood=True, measured=tmp_path / "felled.csv"
    )
    errors = np.array([thick_volume - 1.5, thin_volume - 0.25])
    figures = next(line for line in str(result).splitlines() if line.startswith("volume_m3"))
    expected = [2, np.abs(errors).mean(), np.sqrt(np.mean(errors**2)), errors.mean()]
    assert list(map(float, figures.split()[1:5])) == pytest.approx(expected, abs=0.005)


def test_errors_name_their_cause_and_nothing_is_lost(tmp_path, command):
    with pytest.raises(SilvapointError, match=r"No stem of 0\.05 m or more"):
        silvapoint.qsm(labelled([], [ball([0, 0, 1], 1)], [floor()]), tmp_path / "none")
    assert not list(tmp_path.iterdir())
    xyz = SHAPES["cylinder"]()[0]
    with pytest.raises(SilvapointError, match="'component' holds 7"):
        silvapoint.qsm(Cloud(xyz, {"component": np.full(len(xyz), 7)}))
    (tmp_path / "trees.csv").write_text("my field sheet")
    with pytest.raises(SilvapointError, match="is no result of 'qsm'"):
        silvapoint.qsm(xyz, tmp_path, all_wood=True)
    silvapoint.qsm(xyz, tmp_path / "out", all_wood=True)
    done = command("qsm", tmp_path / "out/points.laz", "-o", tmp_path / "out")
    assert done.returncode and "also an input" in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "trees.csv").read_text() == "my field sheet"


def test_a_folder_gives_one_table_and_the_users_fields_and_unplaced_points_stay(tmp_path):
    xyz = SHAPES["cylinder"]()[0]
    silvapoint.write_cloud(tmp_path / "in/=a.laz", Cloud(xyz, {"tree_id": np.full(len(xyz), 77)}))
    silvapoint.write_cloud(tmp_path / "in/b.ply", Cloud(np.vstack([[np.nan] * 3, xyz])))
    silvapoint.qsm(tmp_path / "in", tmp_path / "out", all_wood=True)
    assert [row["file"] for row in table(tmp_path / "out/trees.csv")] == ["'=a.laz", "b.ply"]
    assert set(laspy.read(tmp_path / "out/=a/points.laz").tree_id_source) == {77}
    kept = silvapoint.read_cloud(tmp_path / "out/b/points.ply")
    assert len(kept) == len(xyz) + 1 and list(kept.fields["tree_id"][:2]) == [0, 1]
    assert "trees.csv" in json.loads((tmp_path / "out/b/silvapoint.json").read_text())["files"]


def test_real_trees_agree_with_their_published_models(scans):
    for name, dbh in (("itsme_tree_1", 0.153), ("itsme_tree_2", 0.316)):
        trees = silvapoint.qsm(scans / f"trees-unlabelled/{name}.laz").trees
        assert list(trees["dbh_m"]) == pytest.approx([dbh], rel=0.05)
    # Its stem forks into three leaders, and one circle must not go round them all.
    forked = silvapoint.qsm(scans / "wood-only-packages/archi_tree1.laz", all_wood=True).trees
    assert list(forked["volume_m3"]) == pytest.approx([3.9], rel=0.15)
    # Dead branches hide this stem.
    assert len(silvapoint.qsm(scans / "trees-unlabelled/treels_spruce.laz").trees["dbh_m"]) == 1


def test_a_lone_tree_keeps_a_limb_whose_base_was_hidden():
    stem, stem_volume = tube([0, 0, 0], [0, 0, 12], 0.25)
    limb, limb_volume = tube([3.2, 0, 8], [8, 0, 16], 0.1)
    result = silvapoint.qsm(np.vstack([stem, limb]), all_wood=True)
    assert (result.tree_id == 1).all()
    assert result.trees["volume_m3"][0] > stem_volume + 0.8 * limb_volume
