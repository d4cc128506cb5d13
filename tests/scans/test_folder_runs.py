"""Folders of scans that have nothing to do with each other, and the records of runs."""

import json

import numpy as np
import pytest
import rasterio
from large_runs import record_of

import silvapoint
from silvapoint import segment
from silvapoint.io import Cloud


@pytest.mark.parametrize(
    ("tool", "made"), [("segment", "{}.laz"), ("qsm", "{}/trees.csv"), ("fuels", "{}/plot.csv")]
)
@pytest.mark.slow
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
    assert [files[0]["name"] for files in made["inputs"].values()] == [
        "tree.laz",
        "default.safetensors",
    ]
    assert all(len(files[0]["sha256"]) == 64 for files in made["inputs"].values())
    silvapoint.fuels(scan, tmp_path / "fuels", leaf_mass=0.123)
    with rasterio.open(tmp_path / "fuels/rasters/terrain.tif") as raster:
        assert json.loads(raster.tags()["MADE_BY"])["settings"]["leaf_mass"] == 0.123
    for name in ("silvapoint.json", "report.html", "voxels.nc", "points.laz"):
        content = (tmp_path / "fuels" / name).read_bytes()
        assert (
            made["inputs"]["inputs"][0]["sha256"].encode() in content and b"secret" not in content
        )


def test_cut_out_trees_whose_boxes_meet_are_measured_as_if_alone(tree, tmp_path):
    beside = tree.xyz + np.array([np.ptp(tree.xyz[:, 0]) - 0.2, 0, 0])
    for name, xyz in {"a": tree.xyz, "b": beside}.items():
        silvapoint.write_cloud(tmp_path / f"in/{name}.laz", Cloud(xyz))
    together = silvapoint.qsm(tmp_path / "in").trees
    alone = [silvapoint.qsm(tmp_path / "in" / name).plot["volume_m3"] for name in together["file"]]
    assert list(together["file"]) == ["a.laz", "b.laz"] and list(together["volume_m3"]) == alone
    segment(tmp_path / "in", tmp_path / "out")
    assert "neighbours" not in record_of(tmp_path / "out/a.laz")["inputs"]


def test_a_listed_file_that_changes_but_keeps_its_size_is_labelled_again(tree, tmp_path):
    files = [tmp_path / "a.npy", tmp_path / "b.npy"]
    for number, file in enumerate(files):
        np.save(file, tree.xyz + 100 * number)
    segment(files, tmp_path / "out")
    np.save(files[1], tree.xyz + 200)
    assert [file.was_skipped for file in segment(files, tmp_path / "out").written] == [True, False]
