"""Large and long jobs: streaming, resuming, clusters, and what a crash may leave."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import geopandas as gpd
import laspy
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import silvapoint
from silvapoint import SilvapointError, segment
from silvapoint.io import Cloud, memory, source
from silvapoint.io.disk_array import DiskArray
from silvapoint.jobs import OutputFile
from silvapoint.jobs.records import read_record
from silvapoint.jobs.workspace import workspace_path
from silvapoint.scans import spill, streaming
from silvapoint.woodleaf.model_file import new_model, save_model

MAP_ORIGIN = np.array([512_300.0, 5_412_300.0, 300.0])
# At this budget, clouds of over two million points are streamed.
SMALL = {"memory": 1, "tile_size": 8}


class Cancelled(Exception):
    pass


def record_of(path):
    return read_record(OutputFile(path))


def work_path(path):
    return workspace_path(OutputFile(path))


def cancel_at(limit):
    def progress(share, stage):
        if share > limit:
            raise Cancelled

    return progress


@pytest.fixture
def streamed(monkeypatch):
    """Stream even a small cloud, in many pieces. Returns the list of tiles that get labelled."""
    for module in ("scans.segmenter", "scans.scan_reading"):
        monkeypatch.setattr(f"silvapoint.{module}.points_in_memory", lambda memory: 20_000)
    monkeypatch.setattr(source, "PIECE", 30_011)
    monkeypatch.setattr(spill, "BATCH", 17_000)
    monkeypatch.setattr(spill, "GROUP", 40_000)
    tiles, label = [], streaming.label_tile
    monkeypatch.setattr(streaming, "label_tile", lambda *job: tiles.append(1) or label(*job))
    return tiles


@pytest.fixture(scope="module")
def unsorted(plot, tmp_path_factory):
    """The plot as a shuffled LAZ file with noise and a stray point, and its labels from memory."""
    path, rng = tmp_path_factory.mktemp("unsorted") / "plot.laz", np.random.default_rng(0)
    xyz = rng.permutation(plot.xyz) + MAP_ORIGIN
    xyz[-1] += [40_000, 40_000, 0]
    fields = {
        "index": np.arange(len(xyz), dtype="i4"),
        "classification": 7 * (rng.random(len(xyz)) < 0.01),
    }
    silvapoint.write_cloud(path, Cloud(xyz, fields))
    return path, segment(path)


def test_kinds_3_and_16_a_streamed_file_keeps_its_points_and_labels(unsorted, streamed, tmp_path):
    path, whole = unsorted
    copy = tmp_path / "out.copc.laz"
    result = segment(path, tmp_path / "out.laz", add_height=True, display_copy=copy, **SMALL)
    before, after = laspy.read(path), laspy.read(tmp_path / "out.laz")
    assert len(streamed) > 3 and np.mean(after.component == whole.component) > 0.99
    assert all(
        np.array_equal(before[name], after[name]) for name in before.point_format.dimension_names
    )
    assert np.array_equal(after.component == -1, whole.component == -1)
    assert np.nanmedian(np.abs(after.height_above_ground - whole.height)) < 0.02
    assert np.array_equal(result.component, after.component)
    assert result.counts()["wood"] == np.sum(after.component == 1)
    shown = laspy.read(copy)
    assert len(shown) < 20_001 and np.mean(shown.component == 1) == pytest.approx(
        np.mean(after.component == 1), abs=0.01
    )
    assert {own.name for own in tmp_path.iterdir()} == {"out.laz", "out.copc.laz", "out.copc.qml"}


def test_kind_3_two_million_points_stay_within_a_small_budget(plot, tmp_path):
    copies = [plot.xyz + np.array([15.0 * x, 15.0 * y, 0]) for x in range(5) for y in range(5)]
    xyz = np.concatenate(copies)
    silvapoint.write_cloud(tmp_path / "in.laz", Cloud(xyz))
    code = (
        "import psutil, silvapoint, sys; peak = []\n"
        "note = lambda *_: peak.append(psutil.Process().memory_info().rss)\n"
        "silvapoint.segment(*sys.argv[1:], memory=1, progress=note); print(max(peak))"
    )
    line = [sys.executable, "-c", code, tmp_path / "in.laz", tmp_path / "out.laz"]
    assert int(subprocess.check_output(line)) < 2**30 and len(xyz) > 2e6


def test_an_array_and_known_ground_are_streamed_too(plot, streamed):
    ground = plot.fields["true_component"] == 2
    xyz = np.vstack([[np.nan] * 3, plot.xyz])
    result = segment(Cloud(xyz, {"classification": 2 * np.append(0, ground)}), **SMALL)
    assert streamed and result.component[0] == -1
    assert np.mean((result.component[1:] == 2) == ground) > 0.999


@given(
    st.integers(0, 999), st.lists(st.integers(0, 400), min_size=1, max_size=4), st.floats(0.1, 60)
)
def test_values_come_back_to_their_points_through_the_disk(tmp_path_factory, seed, sizes, side):
    rng = np.random.default_rng(seed)
    portions = [
        spill.Portion(rng.normal(0, side, (n, 3)), rng.integers(1, 99, n), rng.random(n) < 0.9)
        for n in sizes
    ]
    with ExitStack() as files, pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "BATCH", 150)
        patch.setattr(spill, "GROUP", 90)
        spilt = spill.Spill(tmp_path_factory.mktemp("spill"), files, np.zeros(3), portions)
        shelf = files.enter_context(DiskArray("u1"))
        for _, runs in spilt.groups():
            shelf.scatter(runs, spilt.points.gather(runs)["mark"])
        back = [
            value for batch in spilt.in_order(shelf, np.uint8(0), sum(sizes)) for value in batch
        ]
    assert back == [value for own in portions for value in own.mark * own.usable]


def test_a_cancelled_run_resumes_but_never_with_other_inputs_settings_or_models(
    unsorted, streamed, tmp_path
):
    path, output = shutil.copy(unsorted[0], tmp_path), tmp_path / "out.laz"
    save_model(model := tmp_path / "model.safetensors", new_model("voxel-unet", 1))

    def tiles_after_a_cancel(change=lambda: None, **options):
        with pytest.raises(Cancelled):
            segment(path, output, model=model, progress=cancel_at(0.6), **SMALL)
        assert not output.exists()
        change()
        streamed.clear()
        segment(path, output, model=model, **SMALL, **options)
        assert not work_path(output).exists()
        written = output.read_bytes()
        output.unlink()
        return len(streamed), written

    segment(path, tmp_path / "whole.laz", model=model, **SMALL)
    everything = len(streamed)
    resumed, written = tiles_after_a_cancel()
    assert 0 < resumed < everything and written == (tmp_path / "whole.laz").read_bytes()

    def edit_in_place():
        status = Path(path).stat()
        with Path(path).open("r+b") as stream:
            stream.seek(30)
            stream.write(b"x")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    assert tiles_after_a_cancel(edit_in_place)[0] == everything
    assert tiles_after_a_cancel(ground="none")[0] == everything
    assert (
        tiles_after_a_cancel(lambda: save_model(model, new_model("voxel-unet", 2)))[0] == everything
    )


def test_killed_at_twenty_moments_nothing_is_damaged_and_each_run_resumes(
    unsorted, streamed, tmp_path
):
    """The runs are forked, so that the moments fall into the work and not into the imports."""
    path, output = unsorted[0], tmp_path / "out.laz"
    original, began = path.read_bytes(), time.perf_counter()
    segment(path, tmp_path / "whole.laz", **SMALL)
    whole, seconds = (tmp_path / "whole.laz").read_bytes(), time.perf_counter() - began
    code = (
        "import os, signal, sys, time, numpy, silvapoint.io.points.las_writer\n"
        "from silvapoint import segment; from silvapoint.io import source\n"
        "from silvapoint.scans import segmenter, spill\n"
        "segmenter.points_in_memory = lambda memory: 20_000\n"
        "source.PIECE, spill.BATCH, spill.GROUP = 30_011, 17_000, 40_000\n"
        "segment(numpy.random.rand(3000, 3), check_density=False)\n"
        "for delay in sys.stdin:\n"
        "    if not (child := os.fork()):\n"
        f"        segment(*sys.argv[1:], **{SMALL}); os._exit(0)\n"
        "    time.sleep(float(delay)); os.kill(child, signal.SIGKILL)\n"
        "    print(os.waitpid(child, 0)[1], flush=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    killed = 0
    with subprocess.Popen([sys.executable, "-c", code, path, output], **pipes) as killer:
        for delay in np.random.default_rng(0).uniform(0, seconds, 20):
            print(delay, file=killer.stdin, flush=True)
            killed += int(killer.stdout.readline()) == signal.SIGKILL
            assert not output.exists() or output.read_bytes() == whole
            segment(path, output, **SMALL)
            assert output.read_bytes() == whole
            output.unlink()
    assert killed >= 5 and path.read_bytes() == original
    assert [own.name for own in tmp_path.iterdir()] == ["whole.laz"]


@pytest.mark.parametrize("tool", ["segment", "qsm", "fuels"])
def test_a_disk_that_fills_up_leaves_the_earlier_output(tool, unsorted, tmp_path, command):
    output = tmp_path / ("out.laz" if tool == "segment" else "out")
    getattr(silvapoint, tool)(unsorted[0], output)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))  # noqa: E731
    done = command(tool, unsorted[0], "-o", output, preexec_fn=limit)
    assert done.returncode == 1 and "Cannot write" in done.stderr and "Traceback" not in done.stderr
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def test_lack_of_disk_memory_or_rights_is_found_before_the_work(unsorted, tmp_path, monkeypatch):
    path, early = unsorted[0], {"progress": cancel_at(0)}
    with pytest.raises(SilvapointError, match="Cannot write in /proc"):
        segment(path, "/proc/results/out.laz", **early)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9e9, 9e9, 1e5))
    with pytest.raises(SilvapointError, match="MB are free"):
        silvapoint.fuels(path, tmp_path / "out", **early)
    monkeypatch.setitem(source._GROWTH, "npy", 1e9)
    np.save(tmp_path / "huge.npy", np.zeros((1000, 3)))
    with pytest.raises(SilvapointError, match=r"GiB of memory.*Lower 'memory'"):
        segment(tmp_path / "huge.npy", **early)
    memory.require_memory(1e9, "")


def test_qsm_and_fuels_stream_and_agree_with_a_run_in_memory(unsorted, tmp_path, request):
    path = unsorted[0]
    trees, fuel = silvapoint.qsm(path), silvapoint.fuels(path)
    segment(path, tmp_path / "labelled.laz")
    tiles = request.getfixturevalue("streamed")
    again = silvapoint.qsm(path, tmp_path / "trees")
    assert again.plot["volume_m3"] == pytest.approx(trees.plot["volume_m3"], rel=0.1) and tiles
    assert np.array_equal(laspy.read(tmp_path / "trees/points.laz").tree_id, again.tree_id)
    tiles.clear()
    mapped = silvapoint.fuels(tmp_path / "labelled.laz", tmp_path / "fuels")
    assert np.mean(laspy.read(tmp_path / "fuels/points.laz").fuel_class == fuel.fuel_class) > 0.97
    assert mapped.metrics.plot["leaf_area_index"] == pytest.approx(
        fuel.metrics.plot["leaf_area_index"], rel=0.05
    )
    assert not tiles and {own.name for own in tmp_path.iterdir()} == {
        "labelled.laz",
        "trees",
        "fuels",
    }


def test_adjacent_files_lend_each_other_context_and_overlapping_ones_do_not(plot, tmp_path, tree):
    quarter = (plot.xyz[:, 0] > 0.3) + 2 * (plot.xyz[:, 1] > -0.4)
    for number in range(4):
        silvapoint.write_cloud(tmp_path / f"in/{number}.laz", Cloud(plot.xyz[quarter == number]))
    whole = segment(plot.xyz).wood_prob
    border = np.abs(plot.xyz[:, :2] - [0.3, -0.4]).min(axis=1) < 0.1
    wrong = []
    for adjacent in (True, False):
        segment(tmp_path / "in", tmp_path / "out", adjacent=adjacent)
        chance = np.empty_like(whole)
        for number in range(4):
            chance[quarter == number] = laspy.read(tmp_path / f"out/{number}.laz").wood_prob
        wrong.append(np.abs(chance - whole)[border].mean())
        assert (
            len(record_of(tmp_path / "out/0.laz")["inputs"].get("neighbours", [])) == 3 * adjacent
        )
    assert wrong[0] < 0.8 * wrong[1]
    silvapoint.write_cloud(tmp_path / "trees/a.laz", tree)
    silvapoint.write_cloud(tmp_path / "trees/b.laz", Cloud(tree.xyz[:, [1, 0, 2]]))
    segment(tmp_path / "trees", tmp_path / "apart")
    assert np.array_equal(laspy.read(tmp_path / "apart/a.laz").component, segment(tree).component)


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """A plot in two files that are cut through its thickest stem, and in one."""
    made, folder = silvapoint.simulate(seed=103, plot_size=14), tmp_path_factory.mktemp("halves")
    xyz, cut = made.cloud.xyz, max(made.trees, key=lambda tree: tree.dbh_m).x + 0.04
    for name, rows in {"in/west": xyz[:, 0] < cut, "in/east": xyz[:, 0] >= cut}.items():
        silvapoint.write_cloud(folder / f"{name}.laz", Cloud(xyz[rows]))
    return folder / "in", xyz


def test_a_tree_on_a_border_is_counted_once_and_whole(halves, tmp_path):
    folder, xyz = halves
    whole = silvapoint.qsm(xyz, least_dbh=0.1).trees
    tiles = silvapoint.qsm(folder, tmp_path, least_dbh=0.1).trees.values()
    dbh, volume = (np.concatenate([own[name] for own in tiles]) for name in ("dbh_m", "volume_m3"))
    assert np.sort(dbh[dbh > 0]) == pytest.approx(
        np.sort(whole["dbh_m"][whole["dbh_m"] > 0]), abs=0.015
    )
    assert np.nanmax(volume) == pytest.approx(np.nanmax(whole["volume_m3"]), rel=0.1)
    assert np.nansum(volume) == pytest.approx(np.nansum(whole["volume_m3"]), rel=0.05)
    assert laspy.read(tmp_path / "west/points.laz").tree_id.any()


@pytest.mark.parametrize("streamed", [False, True])
def test_fuels_look_across_a_border_but_count_nothing_beyond(halves, streamed, monkeypatch):
    folder, xyz = halves
    whole = silvapoint.fuels(xyz).metrics.plot
    if streamed:
        monkeypatch.setattr("silvapoint.scans.scan_reading.points_in_memory", lambda memory: 1000)
    tiles = silvapoint.fuels(folder).plots.values()
    assert sum(own["area_m2"][0] for own in tiles) == pytest.approx(whole["area_m2"], rel=0.05)
    leaves = sum(own["area_m2"][0] * own["leaf_area_index"][0] for own in tiles)
    assert leaves == pytest.approx(whole["area_m2"] * whole["leaf_area_index"], rel=0.1)


@pytest.mark.parametrize(
    ("tool", "made"), [("segment", "{}.laz"), ("qsm", "{}/trees.csv"), ("fuels", "{}/plot.csv")]
)
def test_a_folder_run_goes_past_a_bad_file_and_skips_finished_ones(
    tool, made, tree, tmp_path, command
):
    for name in "ac":
        silvapoint.write_cloud(tmp_path / f"in/{name}.laz", tree)
    (tmp_path / "in/b.laz").write_bytes((tmp_path / "in/a.laz").read_bytes()[:9000])
    done = command(tool, tmp_path / "in", "-o", tmp_path / "out")
    assert done.returncode == 1 and "1 of 3 files failed; 2 were written" in done.stderr
    outputs = {name: tmp_path / "out" / made.format(name) for name in "abc"}
    first = {name: outputs[name].stat().st_ino for name in "ac"}
    keep = [outputs[name].open("rb") for name in "ac"]  # so that no new file gets their numbers
    for name in "bc":
        silvapoint.write_cloud(tmp_path / f"in/{name}.laz", Cloud(tree.xyz[::2]))
    summary = getattr(silvapoint, tool)(tmp_path / "in", tmp_path / "out").summary()
    assert outputs["b"].exists() and len(summary.splitlines()) == 3
    assert {name: outputs[name].stat().st_ino == first[name] for name in "ac"} == {
        "a": True,
        "c": False,
    }
    getattr(silvapoint, tool)(tmp_path / "in", tmp_path / "out", units="m")
    assert outputs["a"].stat().st_ino != first["a"]
    for stream in keep:
        stream.close()


def test_outputs_record_what_made_them_but_no_folder(tree, tmp_path):
    scan = tmp_path / "secret client" / "tree.laz"
    silvapoint.write_cloud(scan, tree)
    segment(scan, tmp_path / "out.laz", ground="none")
    segment(scan, tmp_path / "out.txt", ground="none")
    made = record_of(tmp_path / "out.laz")
    beside = record_of(tmp_path / "out.txt")
    assert all(beside[key] == made[key] for key in made.keys() - {"seal"})
    assert "secret" not in json.dumps([made, beside])
    assert (made["silvapoint"], made["settings"]["ground"]) == (silvapoint.__version__, "none")
    assert [own[0]["name"] for own in made["inputs"].values()] == [
        "tree.laz",
        "default.safetensors",
    ]
    assert all(len(own[0]["sha256"]) == 64 for own in made["inputs"].values())
    silvapoint.fuels(scan, tmp_path / "fuels", leaf_mass=0.123)
    with rasterio.open(tmp_path / "fuels/rasters/terrain.tif") as raster:
        assert json.loads(raster.tags()["MADE_BY"])["settings"]["leaf_mass"] == 0.123
    for name in ("silvapoint.json", "report.html", "voxels.nc", "points.laz"):
        content = (tmp_path / "fuels" / name).read_bytes()
        assert (
            made["inputs"]["inputs"][0]["sha256"].encode() in content and b"secret" not in content
        )


@pytest.fixture(scope="module")
def species_model(landscape, tmp_path_factory):
    sources = {"lidar": landscape / "lidar", "imagery": landscape / "imagery"}
    model = tmp_path_factory.mktemp("species") / "model.safetensors"
    silvapoint.species_train(
        **sources, labels=landscape / "simulated_training.gpkg", field="species", output=model
    )
    options = {**sources, "model": model}
    return options, silvapoint.species_classify(
        **options, output=model.with_name("map.gpkg")
    ).features


def test_a_cancelled_species_map_resumes(species_model, tmp_path, monkeypatch):
    from silvapoint.species.maps import predicting

    options, expected = species_model
    looked, observe = [], predicting.observe
    monkeypatch.setattr(predicting, "BATCH", 8)
    monkeypatch.setattr(predicting, "observe", lambda *own: looked.append(1) or observe(*own))
    with pytest.raises(Cancelled):
        silvapoint.species_classify(**options, output=tmp_path / "m.gpkg", progress=cancel_at(0.7))
    assert not list(tmp_path.glob("m*"))
    looked.clear()
    assert silvapoint.species_classify(**options, output=tmp_path / "m.gpkg").features.equals(
        expected
    )
    assert 0 < len(looked) < len(expected) and not work_path(tmp_path / "m.gpkg").exists()


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and its two worker processes."""
    dask, listing = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--scheduler-file", listing, "--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    lines = [[*dask, "scheduler", "--port", "0", *local]]
    lines += [[*dask, "worker", "--nthreads", "1", "--no-nanny", *local]] * 2
    started = [subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.DEVNULL) for line in lines]
    try:
        from distributed import Client

        with Client(scheduler_file=str(listing), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads(listing.read_text())["address"], started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_result_also_when_a_worker_dies(
    cluster, unsorted, species_model, tmp_path, monkeypatch
):
    (address, workers), path = cluster, unsorted[0]
    options, expected = species_model
    silvapoint.species_classify(**options, output=tmp_path / "m.gpkg", scheduler=address)
    assert gpd.read_file(tmp_path / "m.gpkg")["species"].equals(expected["species"].astype("str"))
    local = segment(path, tile_size=5)
    assert np.array_equal(segment(path, tile_size=5, scheduler=address).wood_prob, local.wood_prob)

    monkeypatch.setattr("silvapoint.scans.segmenter.points_in_memory", lambda memory: 20_000)
    segment(path, tmp_path / "local.laz", tile_size=5)

    def kill_midway(share, stage):
        if share > 0.4:
            workers[0].kill()

    segment(path, tmp_path / "shared.laz", tile_size=5, scheduler=address, progress=kill_midway)
    assert workers[0].wait(5) == -signal.SIGKILL
    assert (tmp_path / "shared.laz").read_bytes() == (tmp_path / "local.laz").read_bytes()


@pytest.mark.parametrize("through_the_disk", [False, True])
def test_marks_made_by_hand_outlast_a_new_labelling(plot, through_the_disk, request, tmp_path):
    if through_the_disk:
        request.getfixturevalue("streamed")
    silvapoint.write_cloud(tmp_path / "plain.laz", Cloud(plot.xyz))
    plain = np.array(segment(tmp_path / "plain.laz").component)
    marked = (np.arange(len(plot)) % 7 == 0) & np.isin(plain, (0, 1))
    marks = np.where(marked, 1 - plain, np.nan)
    silvapoint.write_cloud(tmp_path / "in.laz", Cloud(plot.xyz, {"wood_correction": marks}))
    result = segment(tmp_path / "in.laz", tmp_path / "out.laz")
    expected = np.where(marked, 1 - plain, plain)
    assert np.array_equal(laspy.read(tmp_path / "out.laz").component, expected)
    assert f"{marked.sum():,} points keep" in str(result)
    silvapoint.fuels(tmp_path / "in.laz", tmp_path / "fuels")
    assert np.array_equal(laspy.read(tmp_path / "fuels/points.laz").component, expected)


def test_cut_out_trees_whose_boxes_meet_are_measured_as_if_alone(tree, tmp_path):
    beside = tree.xyz + np.array([np.ptp(tree.xyz[:, 0]) - 0.2, 0, 0])
    for name, xyz in {"a": tree.xyz, "b": beside}.items():
        silvapoint.write_cloud(tmp_path / f"in/{name}.laz", Cloud(xyz))
    together = silvapoint.qsm(tmp_path / "in").trees
    for file, trees in together.items():
        assert np.array_equal(trees["volume_m3"], silvapoint.qsm(file).trees["volume_m3"])
    segment(tmp_path / "in", tmp_path / "out")
    assert "neighbours" not in record_of(tmp_path / "out/a.laz")["inputs"]
