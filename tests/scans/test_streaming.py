"""Scans that go through the disk: their results, resuming, and what a crash may leave."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from large_runs import SMALL, Cancelled, cancel_at, work_path

import silvapoint
from silvapoint import SilvapointError, jobs, segment
from silvapoint.io import Cloud, memory, source
from silvapoint.progress import silent
from silvapoint.scans import spill
from silvapoint.scans.chunks import PointChunk
from silvapoint.scans.storage import PointsInMemory
from silvapoint.woodleaf.model_file import new_model, save_model


def test_a_streamed_file_keeps_its_points_and_labels(unsorted, streamed, tmp_path):
    path, whole = unsorted
    copy = tmp_path / "out.copc.laz"
    result = segment(path, tmp_path / "out.laz", add_height=True, display_copy=copy, **SMALL)
    before, after = laspy.read(path), laspy.read(tmp_path / "out.laz")
    assert len(streamed) > 3 and np.mean(after.component == whole.component) > 0.9999
    assert all(
        np.array_equal(before[name], after[name]) for name in before.point_format.dimension_names
    )
    assert np.array_equal(after.component == -1, whole.component == -1)
    assert np.array_equal(after.height_above_ground, whole.height, equal_nan=True)
    assert np.array_equal(result.component, after.component)
    assert result.counts()["wood"] == np.sum(after.component == 1)
    shown = laspy.read(copy)
    assert len(shown) < 60_001 and np.mean(shown.component == 1) == pytest.approx(
        np.mean(after.component == 1), abs=0.01
    )
    assert {path.name for path in tmp_path.iterdir()} == {"out.laz", "out.copc.laz", "out.copc.qml"}


@pytest.mark.slow
def test_two_million_points_stay_within_a_small_budget(plot, tmp_path):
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
    assert np.mean((result.component[1:] == 2)[ground]) > 0.999


@pytest.mark.slow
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


@pytest.mark.slow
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
        "from silvapoint.scans import memory, spill\n"
        "memory.MemoryBudget.points_in_memory = lambda budget: 60_000\n"
        "source.PIECE, spill.BATCH = 30_011, 17_000\n"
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
    assert [path.name for path in tmp_path.iterdir()] == ["whole.laz"]


@pytest.mark.slow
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


@given(
    st.integers(0, 999), st.lists(st.integers(1, 400), min_size=1, max_size=4), st.floats(0.1, 60)
)
def test_the_disk_holds_the_same_points_as_memory_and_returns_them_in_order(seed, sizes, side):
    rng = np.random.default_rng(seed)
    chunks = [
        PointChunk(rng.normal(0, side, (n, 3)), rng.integers(1, 99, n, "u4"), rng.random(n) < 0.9)
        for n in sizes
    ]
    with jobs.claim([]) as job, ExitStack() as files, pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "BATCH", 150)
        on_disk = spill.PointsOnDisk(chunks, job, files, 90, silent)
        groups = [on_disk.group(number) for number in range(on_disk.group_count)]
        marks = ({"marks": marks} for _, marks in groups)
        back = on_disk.in_file_order(marks, {"marks": np.uint32(0)})["marks"].as_array()
        assert list(back) == [value for chunk in chunks for value in chunk.marks * chunk.usable]
        codes = np.sort(np.concatenate([codes for codes, _ in groups]))
        assert np.array_equal(codes, PointsInMemory(chunks, job).group(0)[0])


def test_qsm_and_fuels_give_the_same_streamed_as_in_memory(unsorted, tmp_path, request):
    path = unsorted[0]
    trees, fuel = silvapoint.qsm(path), silvapoint.fuels(path)
    segment(path, tmp_path / "labelled.laz")
    tiles = request.getfixturevalue("streamed")
    again = silvapoint.qsm(path, tmp_path / "trees")
    assert tiles and again.trees.equals(trees.trees)
    assert np.array_equal(laspy.read(tmp_path / "trees/points.laz").tree_id, trees.tree_id)
    tiles.clear()
    mapped = silvapoint.fuels(tmp_path / "labelled.laz", tmp_path / "fuels")
    assert np.array_equal(laspy.read(tmp_path / "fuels/points.laz").fuel_class, fuel.fuel_class)
    assert mapped.plots.equals(fuel.plots) and not tiles
    assert {path.name for path in tmp_path.iterdir()} == {"labelled.laz", "trees", "fuels"}
