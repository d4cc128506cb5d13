"""Which existing files a job replaces, keeps or skips."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import geopandas as gpd
import laspy
import pyogrio
import pytest
import shapely
from mishaps import contents

import silvapoint
from silvapoint import SilvapointError
from silvapoint.io.vectors import read_polygons
from silvapoint.jobs.delivery import deliver

POLE = {"scene": "tree", "form": "pole", "spacing": 0.1}


def no_work(share, stage):
    raise AssertionError(f"the work began: {stage}")


def assert_refused(run, folder, cause):
    before = contents(folder, hidden=True)
    with pytest.raises(SilvapointError, match=cause) as refusal:
        run(progress=no_work)
    assert contents(folder, hidden=True) == before
    return str(refusal.value)


@pytest.fixture
def side_files(scan, mapping, landscape, tmp_path):
    """For each file that the user does not name, a call that writes it."""
    labels = {"labels": landscape / "simulated_training.gpkg", "field": "species"}
    truth = {"truth_field": "true_component"}
    quick = {"steps": 1, "simulated": 0, "batch_points": 1000}

    def call(tool, *arguments, **options):
        return lambda **more: getattr(silvapoint, tool)(*arguments, **options, **more)

    simulate = call("simulate", tmp_path / "site.laz", **POLE)
    train = call("species_train", lidar=landscape / "lidar", **labels, output=tmp_path / "m.st")
    classify = call("species_classify", **mapping, output=tmp_path / "map.gpkg")
    copy = {"display_copy": tmp_path / "view.copc.laz"}
    return {
        "site_trees.csv": simulate,
        "site_scanners.csv": simulate,
        "m.html": train,
        "m.json": train,
        "map_areas.csv": classify,
        "map_species.tif": classify,
        "score.json": call("evaluate", scan, output=tmp_path / "score.html", **truth),
        "evaluation.html": call("evaluate", scan, output=tmp_path, **truth),
        "tuned.html": call("train", scan, tmp_path / "tuned.st", **truth, **quick),
        "view.copc.qml": call("segment", scan, tmp_path / "out.laz", **copy),
        "out.ply.silvapoint.json": call("segment", scan, tmp_path / "out.ply"),
        "pole.laz": call("segment", scan.parent, tmp_path),
        "pole.txt": call("segment", scan, tmp_path, output_format="txt"),
        "silvapoint.json": call("qsm", scan, tmp_path),
        "cylinders/tree_1.csv": call("qsm", scan, tmp_path),
        "trees.csv": call("qsm", scan.parent, tmp_path),
        "pole/voxels.nc": call("fuels", scan.parent, tmp_path),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("site_trees.csv", "site_scanners.csv", "m.html", "m.json", "map_areas.csv"),
        *("map_species.tif", "score.json", "evaluation.html", "tuned.html", "view.copc.qml"),
        *("out.ply.silvapoint.json", "pole.laz", "pole.txt", "silvapoint.json"),
        *("cylinders/tree_1.csv", "trees.csv", "pole/voxels.nc"),
    ],
)
@pytest.mark.slow
def test_an_unnamed_file_is_replaced_only_as_the_tool_left_it(name, side_files, tmp_path):
    run, path = side_files[name], tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("mine")
    assert "set 'overwrite'" in assert_refused(run, tmp_path, f"{path.name} is no result of")
    run(overwrite=True)
    assert path.read_bytes() != b"mine"
    run()
    with path.open("ab") as stream:
        stream.write(b" \n")
    assert_refused(run, tmp_path, f"{path.name} has been edited")


def test_a_foreign_file_in_the_place_of_the_checkpoint_stays(side_files, tmp_path):
    (tmp_path / "tuned.st.checkpoint").write_text("mine")
    assert_refused(side_files["tuned.html"], tmp_path, "is no checkpoint")


def test_a_named_file_is_replaced_and_stays_private(scan, tmp_path):
    output = tmp_path / "out.laz"
    output.write_text("mine")
    output.chmod(0o600)
    mode = output.stat().st_mode
    silvapoint.segment(scan, output)
    assert len(silvapoint.read_cloud(output)) > 1000 and output.stat().st_mode == mode
    assert list(tmp_path.iterdir()) == [output]


def test_side_files_stay_replaceable_when_the_named_file_is_deleted(mapping, tmp_path):
    silvapoint.species_classify(**mapping, output=tmp_path / "map.gpkg")
    (tmp_path / "map.gpkg").unlink()
    silvapoint.species_classify(**mapping, output=tmp_path / "map.gpkg")
    assert (tmp_path / "map.gpkg").exists()


@pytest.mark.parametrize(("first", "second"), [("qsm", "fuels"), ("fuels", "qsm")])
@pytest.mark.parametrize("several", [False, True])
def test_one_tool_never_replaces_anothers_results(first, second, several, scan, tmp_path):
    inputs = scan.parent if several else scan
    getattr(silvapoint, first)(inputs, tmp_path)
    before = set(contents(tmp_path))

    def run(**options):
        getattr(silvapoint, second)(inputs, tmp_path, **options)

    assert_refused(run, tmp_path, f"is a result of '{first}'")
    run(overwrite=True)
    assert before < set(contents(tmp_path))  # even then, only what was in the way is gone


def test_the_command_names_its_own_option(scan, tmp_path, command):
    (tmp_path / "plot.csv").write_text("mine")
    refused = command("qsm", scan, "-o", tmp_path)
    assert refused.returncode == 1 and "plot.csv" in refused.stderr
    assert "add --overwrite" in refused.stderr
    assert command("qsm", scan, "-o", tmp_path, "--overwrite").returncode == 0


def test_a_layer_of_the_users_is_an_edit_and_viewing_a_geopackage_is_none(scan, tmp_path):
    silvapoint.qsm(scan, tmp_path)
    path = tmp_path / "trees.gpkg"
    written = path.read_bytes()
    with closing(sqlite3.connect(path)) as database:  # as QGIS does on opening it
        database.execute("PRAGMA journal_mode = WAL")
    assert path.read_bytes() != written
    silvapoint.qsm(scan, tmp_path, wood_density=500)
    gpd.GeoDataFrame(geometry=[shapely.Point(0, 0)], crs=2154).to_file(path, layer="mine")
    assert_refused(
        lambda **o: silvapoint.qsm(scan, tmp_path, **o), tmp_path, "gpkg has been edited"
    )


def test_a_summary_by_stand_never_replaces_a_species_map(mapping, landscape, tmp_path):
    for name in ("map", "other"):
        silvapoint.species_classify(**mapping, output=tmp_path / f"{name}.gpkg")
    options = {"map": tmp_path / "map.gpkg", "stands": landscape / "simulated_stands.gpkg"}
    with pytest.raises(SilvapointError, match="holds the layer 'species'"):
        silvapoint.species_summarise(**options, output=tmp_path / "other.gpkg")
    assert "species" in pyogrio.list_layers(tmp_path / "other.gpkg")
    for _ in range(2):
        silvapoint.species_summarise(**options, output=tmp_path / "stands.gpkg")


def test_an_edit_made_while_the_job_runs_is_kept(scan, tmp_path):
    silvapoint.qsm(scan, tmp_path)

    def type_notes(share, stage):
        (tmp_path / "trees.csv").write_text("my notes")

    with pytest.raises(SilvapointError, match=r"trees\.csv has been edited.*work is kept"):
        silvapoint.qsm(scan, tmp_path, progress=type_notes)
    assert (tmp_path / "trees.csv").read_text() == "my notes"


def test_a_rerun_removes_its_own_stale_files_and_nothing_else(scan, tmp_path):
    silvapoint.qsm(scan, tmp_path, point_format="txt")
    mine = ["points.copc.laz", "points.txt.bak", "cylinders/tree_notes.txt", "meshes/tree_1.obj"]
    for name in mine:
        (tmp_path / name).write_text("mine")
    silvapoint.qsm(scan, tmp_path)
    after = contents(tmp_path)
    assert "points.txt" not in after and {after[name] for name in mine} == {b"mine"}


def test_a_record_cannot_have_files_outside_its_folder_removed(scan, tmp_path):
    silvapoint.qsm(scan, tmp_path / "out")
    (tmp_path / "thesis.txt").write_text("mine")
    record = json.loads((tmp_path / "out/silvapoint.json").read_text())
    record["files"] += ["../thesis.txt", str(tmp_path / "thesis.txt")]
    (tmp_path / "out/silvapoint.json").write_text(json.dumps(record))
    silvapoint.qsm(scan, tmp_path / "out", overwrite=True)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_inputs_are_not_replaced_even_with_overwrite(scan, tmp_path):
    silvapoint.qsm(scan, tmp_path)
    with pytest.raises(SilvapointError, match="also an input"):
        silvapoint.qsm(tmp_path / "points.laz", tmp_path, point_format="ply", overwrite=True)


@pytest.mark.parametrize(
    ("tool", "options", "name"),
    [
        ("segment", {}, "pole.laz"),
        ("segment", {"output_format": "las"}, "pole.las"),
        ("segment", {"output_format": "ply"}, "pole.ply"),
        ("segment", {"output_format": "npy"}, "pole.npy"),
        ("qsm", {}, "pole/points.laz"),
        ("qsm", {}, "pole/trees.gpkg"),
    ],
)
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_an_output_that_was_cut_short_is_made_again(tool, options, name, share, scan, tmp_path):
    getattr(silvapoint, tool)(scan.parent, tmp_path, **options)
    size = (tmp_path / name).stat().st_size
    os.truncate(tmp_path / name, int(share * size))
    getattr(silvapoint, tool)(scan.parent, tmp_path, **options)
    assert (tmp_path / name).stat().st_size == size


def test_a_missing_or_relabelled_output_is_never_called_finished(scan, tmp_path):
    silvapoint.qsm(scan.parent, tmp_path / "trees")
    (tmp_path / "trees/pole/taper.csv").unlink()
    silvapoint.qsm(scan.parent, tmp_path / "trees")
    assert (tmp_path / "trees/pole/taper.csv").exists()

    def run(**options):
        return silvapoint.segment(scan.parent, tmp_path / "out", **options)

    assert "finished already" not in str(run()) and "finished already" in str(run())
    cloud = laspy.read(tmp_path / "out/pole.laz")
    cloud.component[:] = 1
    cloud.write(tmp_path / "out/pole.laz")
    assert_refused(run, tmp_path, r"pole\.laz has been edited")


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_a_link_stays_and_its_target_gets_the_result(scan, tmp_path):
    store = tmp_path / "store"
    silvapoint.qsm(scan, store / "trees")
    for link, target in {"link.laz": "v1.bin", "copy.ply": "c.ply", "trees": "trees"}.items():
        (tmp_path / link).symlink_to(store / target)
    (store / "trees/trees.csv").rename(store / "table.csv")
    (store / "trees/trees.csv").symlink_to(store / "table.csv")
    old_table = (store / "table.csv").read_bytes()

    silvapoint.segment(scan, tmp_path / "link.laz")
    silvapoint.write_cloud(tmp_path / "copy.ply", silvapoint.read_cloud(scan))
    silvapoint.qsm(scan, tmp_path / "trees", wood_density=500)
    assert all(path.is_symlink() for path in tmp_path.iterdir() if path != store)
    assert (store / "v1.bin").read_bytes()[:4] == b"LASF" and (store / "c.ply").stat().st_size
    assert (store / "trees/trees.csv").is_symlink()
    assert (store / "table.csv").read_bytes() != old_table


@pytest.mark.parametrize("tool", ["segment", "qsm"])
def test_names_up_to_the_systems_limit_work_and_longer_ones_get_a_message(tool, scan, tmp_path):
    run = getattr(silvapoint, tool)
    run(scan, tmp_path / ("é" * 120 + ".laz"))
    with pytest.raises(SilvapointError, match=r"too long|syntax is incorrect"):
        run(scan, tmp_path / ("x" * 300 + ".laz"))
    assert len(list(tmp_path.iterdir())) == 1


def as_released(folder):
    """Give a folder of results the record of version 0.2.0, which had no checksums."""
    record = json.loads((folder / "silvapoint.json").read_text())
    kept = ("tool", "settings", "inputs", "finished", "files", "result")
    released = {"silvapoint": "0.2.0"} | {key: record[key] for key in kept}
    (folder / "silvapoint.json").write_text(json.dumps(released))


def test_a_folder_of_version_0_2_0_is_replaced_unless_a_file_is_newer_than_its_record(
    scan, tmp_path
):
    def run(**options):
        silvapoint.qsm(scan, tmp_path, **options)

    run()
    as_released(tmp_path)
    run(wood_density=500)
    as_released(tmp_path)
    later = (tmp_path / "silvapoint.json").stat().st_mtime + 60
    os.utime(tmp_path / "trees.csv", (later, later))
    assert_refused(
        run, tmp_path, r"trees\.csv is from Silvapoint 0\.2\.0, and may have been edited"
    )


def test_files_that_a_host_saved_follow_the_same_rules(scan, tmp_path):
    saved, folder = str(shutil.copy(scan, tmp_path)), tmp_path / "out"
    files = {str(folder / name): saved for name in ("p.laz", "p_wood.laz")}
    for _ in range(2):
        deliver(files, [str(folder / "p.laz")], overwrite=False)
    assert (folder / "p_wood.laz").read_bytes() == scan.read_bytes()
    (folder / "p.laz").write_text("named")
    deliver(dict.fromkeys(files), [str(folder / "p.laz")], overwrite=False)
    (folder / "p_wood.laz").write_text("mine")
    with pytest.raises(SilvapointError, match=r"p_wood\.laz has been edited"):
        deliver(dict.fromkeys(files), [str(folder / "p.laz")], overwrite=False)


@pytest.mark.parametrize("name", ["!map", "map;2", "Final!/map", "map#1", "50% map"])
def test_punctuation_in_a_path_never_leads_to_another_file(
    name, mapping, landscape, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(landscape / "simulated_stands.gpkg", "map.gpkg")
    other, path = contents(tmp_path), tmp_path / f"{name}.gpkg"
    for _ in range(2):
        features = silvapoint.species_classify(**mapping, output=f"{name}.gpkg").features
    assert contents(tmp_path)["map.gpkg"] == other["map.gpkg"]
    assert len(read_polygons(path).table) == len(features)
    features[:3][["species", "geometry"]].to_file("plain.shp")
    for part in tmp_path.glob("plain.*"):
        part.rename(path.with_suffix(part.suffix))
    assert read_polygons(path.with_suffix(".shp")).text("species").tolist() == list(
        features.species[:3].fillna("")
    )
