"""Warnings reach every interface, and a result with parts missing fails in each."""

import json
import os
import shutil
import sys
import warnings

import numpy as np
import pyogrio
import pytest
import rasterio

import silvapoint
from silvapoint import IncompleteResultError, SilvapointWarning, bridge
from silvapoint.io import Cloud, source
from silvapoint.jobs import OutputFile
from silvapoint.jobs.records import read_record
from silvapoint.woodleaf.model_file import new_model, save_model

LITTER = "Lidar cannot weigh litter"


class Host(bridge.Monitor):
    def __init__(self):
        self.warnings = []

    def warn(self, text):
        self.warnings.append(text)


@pytest.fixture
def engine(home, monkeypatch):
    monkeypatch.setenv("SILVAPOINT_ENGINE", sys.executable)
    return bridge.find_engine(bridge.Monitor())


@pytest.fixture
def scans(scan, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        shutil.copy(scan, tmp_path / f"in/{name}.laz")
    return tmp_path / "in"


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.slow
def test_a_warning_reaches_every_interface_the_report_and_the_record(
    several, scans, tmp_path, command, engine
):
    inputs, output = scans if several else scans / "a.laz", tmp_path / "out"
    subject = "a.laz, b.laz, c.laz: " if several else ""
    with pytest.warns(SilvapointWarning) as caught:
        result = silvapoint.fuels(inputs, output)
    assert [str(warning.message) for warning in caught] == result.warnings
    assert {warning.filename for warning in caught} == {__file__}
    assert any(text.startswith(subject + LITTER) for text in result.warnings)
    folder = output / "a" if several else output
    assert f'class="warning">{LITTER}' in (folder / "report.html").read_text("utf-8")
    for place in {folder, output}:
        assert LITTER in str(json.loads((place / "silvapoint.json").read_text())["warnings"])

    # In a folder these runs skip the finished scans, and must warn all the same.
    done = command("fuels", inputs, "-o", output)
    assert done.stdout.count(f"Warning: {subject}{LITTER}") == 1 and not done.stderr
    engine.run("fuels", {"inputs": [inputs], "output": output}, host := Host())
    assert host.warnings == result.warnings


@pytest.mark.parametrize("name", ["out.laz", "out.ply"])
def test_a_clouds_record_holds_its_warnings(name, tmp_path):
    with pytest.warns(SilvapointWarning, match="Too few points"):
        silvapoint.segment(np.eye(4, 3), tmp_path / name)
    assert "Too few points" in read_record(OutputFile(tmp_path / name))["warnings"][0]


def test_warnings_of_the_labelling_reach_the_tools_that_measure(plot):
    scattered = 2 * (np.random.default_rng(0).random(len(plot)) < 0.3)
    result = silvapoint.qsm(Cloud(plot.xyz, {"classification": scattered}))
    assert any("Class 2 does not form a ground surface" in text for text in result.warnings)


def test_no_library_warns_of_a_plot_whose_corner_is_at_the_origin(plot, tmp_path):
    xyz = plot.xyz - [plot.xyz[:, 0].min(), plot.xyz[:, 1].max(), 0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rasterio.errors.NotGeoreferencedWarning)
        silvapoint.fuels(xyz, tmp_path)
    assert not [w for w in caught if w.category is rasterio.errors.NotGeoreferencedWarning]


class Panic(BaseException):
    """As compiled code raises."""


@pytest.mark.parametrize("tool", ["segment", "qsm", "fuels"])
@pytest.mark.parametrize("error", [ZeroDivisionError("odd"), MemoryError(), Panic("odd")])
def test_no_exception_in_one_file_stops_a_folder(tool, error, scans, tmp_path, monkeypatch):
    opened = source.Source.open

    def open_all_but_b(path, *arguments):
        if path.name == "b.laz":
            raise error
        return opened(path, *arguments)

    monkeypatch.setattr(source.Source, "open", open_all_but_b)
    with pytest.raises(
        IncompleteResultError, match=r"1 of 3 files failed.*\n.*b\.laz: "
    ) as failure:
        getattr(silvapoint, tool)(scans, tmp_path / "out")
    assert {path.stem for path in tmp_path.glob("out/[abc]*")} == {"a", "c"}
    assert len(failure.value.result.summary().splitlines()) == 2
    if tool != "segment":
        record = json.loads((tmp_path / "out/silvapoint.json").read_text())
        assert (record["finished"], record["missing"]) == (False, ["b.laz"])


def test_a_cancel_stops_a_folder_and_keeps_its_earlier_table(scans, tmp_path):
    silvapoint.qsm(scans, tmp_path / "out")
    table = (tmp_path / "out/trees.csv").read_bytes()

    def cancel_at_b(share, stage):
        if stage.startswith("b.laz"):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        silvapoint.qsm(scans, tmp_path / "out", wood_density=500, progress=cancel_at_b)
    assert (tmp_path / "out/trees.csv").read_bytes() == table


def test_a_failed_folder_run_still_shows_the_others_warnings(scans, tmp_path, command, engine):
    (scans / "b.laz").write_text("LASF")
    done = command("fuels", scans, "-o", tmp_path / "out")
    assert done.returncode == 1 and f"Warning: a.laz, c.laz: {LITTER}" in done.stdout
    with pytest.raises(bridge.EngineError, match="1 of 3 files failed"):
        engine.run("fuels", {"inputs": [scans], "output": tmp_path / "out"}, host := Host())
    assert LITTER in host.warnings[-1]


def test_an_unexpected_error_is_one_message_unless_debugging(scan, tmp_path, monkeypatch):
    from click.testing import CliRunner

    from silvapoint.tools.cli import commands

    monkeypatch.setattr(source.Source, "open", lambda *_: 1 / 0)
    line = ["segment", str(scan), "-o", str(tmp_path / "out.laz")]
    done = CliRunner().invoke(commands, line)
    assert done.exit_code == 1 and "unexpectedly (ZeroDivisionError" in done.output
    monkeypatch.setenv("SILVAPOINT_DEBUG", "1")
    assert isinstance(CliRunner().invoke(commands, line).exception, ZeroDivisionError)


@pytest.fixture
def tiles_with_a_hole(landscape, tmp_path):
    tiles = shutil.copytree(landscape / "lidar", tmp_path / "secret client/tiles")
    (tiles / "bad.laz").write_text("LASFxx")
    return tiles


@pytest.mark.slow
def test_a_map_with_missing_tiles_is_written_but_fails_everywhere(
    mapping, tiles_with_a_hole, tmp_path, command, engine
):
    output = tmp_path / "map.gpkg"
    arguments = {"model": mapping["model"], "lidar": tiles_with_a_hole, "output": output}
    with pytest.raises(IncompleteResultError, match=r"lacks .* bad\.laz") as failure:
        silvapoint.species_classify(**arguments)
    assert len(failure.value.result.features) == pyogrio.read_info(output, "species")["features"]
    with rasterio.open(tmp_path / "map_species.tif") as raster:
        assert "Skipped bad.laz" in json.loads(raster.tags()["MADE_BY"])["warnings"][0]
    with pytest.raises(bridge.EngineError, match=r"lacks .* bad\.laz"):
        engine.run("species_classify", arguments, Host())
    done = command("species", "classify", *(f"--{k}={v}" for k, v in arguments.items()))
    assert done.returncode == 1 and "Hectares" in done.stdout
    with pytest.raises(IncompleteResultError, match=r"lacks .* bad\.laz"):
        silvapoint.species_grid(lidar=tiles_with_a_hole, output=tmp_path / "grid.gpkg")


def test_reports_and_maps_name_no_folder(landscape, tiles_with_a_hole, scan, tmp_path):
    out, labels = tmp_path / "out", landscape / "simulated_training.gpkg"
    options = {"lidar": tiles_with_a_hole, "labels": labels, "field": "species"}
    trained = silvapoint.species_train(**options, output=out / "m.safetensors")
    assert any(text.startswith("Skipped bad.laz") for text in trained.warnings)
    with pytest.raises(IncompleteResultError):
        silvapoint.species_classify(
            model=out / "m.safetensors", lidar=tiles_with_a_hole, output=out / "map.gpkg"
        )
    sites = [shutil.copytree(scan.parent, tiles_with_a_hole / site) for site in ("north", "south")]
    scored = silvapoint.evaluate(sites, "true_component", out / "score.html")
    assert list(scored.files.scores) == ["north/pole.laz", "south/pole.laz"]
    assert len(list(out.iterdir())) >= 8
    for path in out.iterdir():
        content = path.read_bytes()
        assert b"secret" not in content and tmp_path.name.encode() not in content, path.name


@pytest.mark.parametrize("tool", ["qsm", "fuels"])
def test_a_model_that_was_not_used_is_not_recorded(tool, scan, tmp_path):
    save_model(model := tmp_path / "mine.safetensors", new_model("voxel-unet", 1))
    run, record = getattr(silvapoint, tool), tmp_path / "out/pole/silvapoint.json"
    with pytest.warns(SilvapointWarning, match="model was not used.*set 'label_field'"):
        run(scan.parent, tmp_path / "out", model=model)
    assert "mine.safetensors" not in record.read_text()
    stages = []
    run(scan.parent, tmp_path / "out", model=model, progress=lambda *step: stages.append(step))
    assert not stages  # it is known for finished all the same
    run(scan.parent, tmp_path / "out", label_field="")
    assert "default.safetensors" in record.read_text()


def test_reversed_codes_are_noticed_file_by_file(scan, tmp_path):
    cloud = silvapoint.read_cloud(scan)
    truth = cloud.require("true_component")
    for name, wood in {"right": truth, "right too": truth, "swapped": 1 - truth}.items():
        silvapoint.write_cloud(tmp_path / f"{name}.laz", cloud.with_fields({"wood": wood}))
    [warning] = silvapoint.evaluate(tmp_path, "wood").warnings
    assert "reversed in the truth of swapped.laz:" in warning
    assert not silvapoint.evaluate(
        tmp_path / "swapped.laz", "wood", wood_codes=0, leaf_codes=1
    ).warnings


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, and names that are not UTF-8")
def test_a_link_to_a_lost_drive_is_missed_and_a_latin_1_name_is_measured(scans, tmp_path):
    (scans / "lost.laz").symlink_to(tmp_path / "drive/lost.laz")
    (scans / "b.laz").rename(scans / os.fsdecode(b"h\xeatre.laz"))
    with pytest.raises(IncompleteResultError, match=r"1 of 4 files failed.*\n.*lost\.laz"):
        silvapoint.qsm(scans, tmp_path / "out")
    assert r"h\xeatre.laz" in (tmp_path / "out/trees.csv").read_text()


def test_a_summary_of_a_map_with_holes_repeats_its_warning(
    mapping, tiles_with_a_hole, landscape, tmp_path
):
    path, stands = tmp_path / "map.gpkg", landscape / "simulated_stands.gpkg"
    with pytest.raises(IncompleteResultError):
        silvapoint.species_classify(model=mapping["model"], lidar=tiles_with_a_hole, output=path)
    summary = silvapoint.species_summarise(map=path, stands=stands, output=tmp_path / "s.gpkg")
    assert "Skipped bad.laz" in summary.warnings[0]


def test_a_tile_behind_a_broken_link_is_a_hole_in_the_map(mapping, landscape, tmp_path):
    tiles = shutil.copytree(landscape / "lidar", tmp_path / "tiles")
    (tiles / "lost.laz").symlink_to(tmp_path / "drive/lost.laz")
    with pytest.raises(IncompleteResultError, match=r"lost\.laz"):
        silvapoint.species_classify(model=mapping["model"], lidar=tiles, output=tmp_path / "m.gpkg")
