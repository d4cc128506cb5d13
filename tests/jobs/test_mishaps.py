"""Kills, locked files, full disks and rival runs."""

import shutil
import sys
from itertools import count

import numpy as np
import pytest
from mishaps import contents

import silvapoint
from silvapoint import SilvapointError, bridge, jobs
from silvapoint.bridge import processes


def is_empty_of_scratch(folder):
    return not list(folder.rglob(".*"))


@pytest.mark.slow
def test_a_kill_at_any_moment_leaves_the_old_results_or_the_new(runner, scan, tmp_path):
    folder, pristine = tmp_path / "out", tmp_path / "pristine"
    silvapoint.qsm(scan, pristine, point_format="ply")
    old, seen = contents(pristine), set()
    for moment in count(1):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(pristine, folder)
        outcome = runner(
            "qsm", {"inputs": scan, "output": folder, "wood_density": 500}, kill=moment
        )
        if outcome["status"] == "done":
            break
        left = contents(folder)
        if "silvapoint.json" not in left:  # it was killed while it moved files
            assert set(old.values()) <= set(contents(folder, hidden=True).values())
            assert not {"points.ply", "points.laz"} <= set(left)
        jobs.tidy([folder])
        now = contents(folder)
        is_new = set(now) == set(old) - {"points.ply"} | {"points.laz"}
        assert now == old or (is_new and now["trees.csv"] != old["trees.csv"])
        assert is_empty_of_scratch(tmp_path)
        seen.add((is_new, "silvapoint.json" in left))
    assert seen >= {(False, True), (False, False), (True, True)}


@pytest.mark.slow
def test_what_the_user_writes_after_a_crash_survives_the_recovery(runner, scan, tmp_path):
    silvapoint.qsm(scan, tmp_path)
    for moment in count(1):
        runner("qsm", {"inputs": scan, "output": tmp_path, "wood_density": 500}, kill=moment)
        if not (tmp_path / "plot.csv").exists():
            break
    (tmp_path / "plot.csv").write_text("mine")
    with pytest.raises(SilvapointError, match=r"plot\.csv has been edited"):
        silvapoint.qsm(scan, tmp_path)
    assert (tmp_path / "plot.csv").read_text() == "mine" and (tmp_path / "trees.csv").exists()


def call_of(tool, scan, mapping, folder):
    """Arguments, others that change the result, and a file to lock."""
    tree = {"scene": "tree", "form": "pole", "spacing": 0.1}
    score = {"predicted": scan, "truth_field": "true_component", "output": folder / "r.html"}
    return {
        "qsm": ({"inputs": scan, "output": folder}, {"wood_density": 500}, "trees.csv"),
        "fuels": ({"inputs": scan, "output": folder}, {"litter_load": 1}, "rasters/terrain.tif"),
        "segment": ({"inputs": scan, "output": folder / "o.laz"}, {"add_height": True}, "o.laz"),
        "simulate": ({"output": folder / "s.ply", **tree}, {"seed": 1}, "s_scanners.csv"),
        "evaluate": (score, {"wood_codes": "1,7"}, "r.json"),
        "species_classify": (
            {**mapping, "output": folder / "m.gpkg"},
            {"patch_size": 40},
            "m_species.tif",
        ),
    }[tool]


TOOLS = ["qsm", "fuels", "segment", "simulate", "evaluate", "species_classify"]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_locked_file_keeps_the_old_results_and_the_finished_work(
    tool, runner, scan, mapping, tmp_path
):
    arguments, change, name = call_of(tool, scan, mapping, tmp_path)
    whole_run = runner(tool, arguments)["stages"]
    old = contents(tmp_path)
    early = runner(tool, arguments | change, lock=tmp_path / name, late=False)
    assert f"{name} is open in another program" in early["error"] and not early["stages"]
    late = runner(tool, arguments | change, lock=tmp_path / name)
    assert name in late["error"] and "finished work is kept" in late["error"]
    assert contents(tmp_path) == old

    again = runner(tool, arguments | change)
    assert again["status"] == "done" and len(whole_run) > 2
    assert set(again["stages"]) <= ({"Writing", "Done"} if "species" in tool else {"Done"})
    assert contents(tmp_path) != old and is_empty_of_scratch(tmp_path)


@pytest.mark.parametrize("tool", ["qsm", "fuels"])
def test_kept_work_gives_the_same_result_and_warnings_but_never_for_other_settings(
    tool, runner, scan, tmp_path
):
    run, folder = getattr(silvapoint, tool), tmp_path / "out"
    arguments = {"inputs": scan, "output": folder, "wood_density": 500}
    fresh = run(**arguments)
    runner(tool, arguments, lock=folder / "plot.csv")
    stages = []
    kept = run(**arguments, progress=lambda _, stage: stages.append(stage))
    assert stages == ["Done"] and str(kept) == str(fresh) and kept.warnings == fresh.warnings
    field = {"qsm": "tree_id", "fuels": "fuel_class"}[tool]
    assert np.array_equal(getattr(kept, field), getattr(fresh, field))

    runner(tool, arguments, lock=folder / "plot.csv")
    assert len(runner(tool, arguments | {"wood_density": 600})["stages"]) > 2


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.slow
def test_a_disk_that_fills_at_any_file_leaves_the_old_results(
    tool, runner, scan, mapping, tmp_path
):
    arguments, change, _ = call_of(tool, scan, mapping, tmp_path / "sizes")
    runner(tool, arguments | change)
    sizes = sorted({len(content) for content in contents(tmp_path / "sizes").values()})
    arguments, change, _ = call_of(tool, scan, mapping, tmp_path / "out")
    runner(tool, arguments)
    old = contents(tmp_path / "out")
    for room in [*sizes[:: 1 + len(sizes) // 5], sizes[-1]]:
        outcome = runner(tool, arguments | change, room=room - 50)
        assert outcome["status"] == "failed" and "Cannot write" in outcome["error"]
        assert contents(tmp_path / "out") == old


def test_labels_are_kept_when_the_disk_fills(runner, scan, tmp_path):
    arguments = {"inputs": scan, "output": tmp_path / "out.txt"}
    room = 12 * len(silvapoint.read_cloud(scan))  # enough for the labels, but not for the text
    assert "Separating wood and leaves" in runner("segment", arguments, room=room)["stages"]
    assert not arguments["output"].exists()
    assert "Separating wood and leaves" not in runner("segment", arguments)["stages"]
    written = silvapoint.read_cloud(arguments["output"]).require("component")
    assert np.array_equal(written, silvapoint.segment(scan).component)


@pytest.mark.parametrize("exists", [False, True])
def test_two_jobs_cannot_share_a_folder(exists, scan, tmp_path, command):
    folder, rivals = tmp_path / "out", []
    if exists:
        folder.mkdir()

    def start_rival(share, stage):
        if stage == "Writing":
            rivals.append(command("qsm", scan, "-o", folder, "--wood-density", 500))

    silvapoint.qsm(scan, folder, progress=start_rival)
    assert rivals[0].returncode == 1 and "Another run is writing" in rivals[0].stderr
    assert (folder / "trees.csv").exists() and is_empty_of_scratch(tmp_path)


def test_two_jobs_cannot_share_a_side_file_but_can_share_a_parent(tmp_path):
    tree = {"scene": "tree", "form": "pole", "spacing": 0.1}

    def start_rivals(share, stage):
        if stage == "Growing":
            silvapoint.simulate(tmp_path / "other.laz", **tree)
            with pytest.raises(SilvapointError, match=r"Another run is writing .*site_trees\.csv"):
                silvapoint.simulate(tmp_path / "site.ply", **tree)

    silvapoint.simulate(tmp_path / "site.laz", **tree, progress=start_rivals)
    assert {path.name for path in tmp_path.glob("*.laz")} == {"other.laz", "site.laz"}


def test_a_cancel_that_gives_the_engine_no_warning_leaves_no_scratch_files(
    scan, home, tmp_path, monkeypatch
):
    """Windows can only kill."""
    monkeypatch.setattr(processes, "_end", lambda process: (process.kill(), process.wait()))
    monkeypatch.setenv("SILVAPOINT_ENGINE", sys.executable)
    folder = tmp_path / "work"

    class CancelOnceWriting(bridge.Monitor):
        def cancelled(self):
            return any(folder.glob(".*/trees.csv"))

    with pytest.raises(bridge.Cancelled):
        request = {"inputs": [scan], "output": folder / "out"}
        bridge.find_engine(bridge.Monitor()).run("qsm", request, CancelOnceWriting())
    assert not list(folder.iterdir())


def test_work_on_points_in_memory_is_reused_only_for_the_same_points(tree, tmp_path):
    def stages_after_a_refusal(xyz):
        with pytest.raises(SilvapointError, match="work is kept"):
            silvapoint.qsm(
                tree.xyz, tmp_path, progress=lambda *_: (tmp_path / "plot.csv").write_text("mine")
            )
        (tmp_path / "plot.csv").unlink()
        stages = []
        silvapoint.qsm(xyz, tmp_path, progress=lambda _, stage: stages.append(stage))
        return stages

    assert stages_after_a_refusal(tree.xyz.copy()) == ["Done"]
    assert "Writing" in stages_after_a_refusal(tree.xyz * 1.01)
