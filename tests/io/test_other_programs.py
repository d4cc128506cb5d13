"""CloudCompare and PDAL read from our files what we meant."""

import json
import os
import shutil
import subprocess

import laspy
import numpy as np
import pandas as pd
import pyproj
import pytest
from samples import las_of

import silvapoint
from silvapoint import read_cloud, write_cloud
from silvapoint.io import Cloud
from silvapoint.io.units import Frame

RGB = ["red", "green", "blue"]


def program(variable, name):
    if named := os.environ.get(variable):
        return shutil.which(named) or pytest.fail(f"{variable} names {named}, which is missing")
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH, and {variable} is not set")


def run(*line, **options):
    done = subprocess.run(list(map(str, line)), capture_output=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def cloudcompare(tmp_path):
    """Gives the table that CloudCompare exports after opening a file."""
    command = program("SILVAPOINT_CLOUDCOMPARE_READER", "CloudCompare")

    def read(path):
        run(
            *(command, "-SILENT", "-AUTO_SAVE", "OFF", "-C_EXPORT_FMT", "ASC", "-ADD_HEADER"),
            *("-PREC", 6, "-O", "-GLOBAL_SHIFT", "AUTO", path, "-SAVE_CLOUDS", "FILE", "seen.asc"),
            cwd=tmp_path,
            env=os.environ | {"QT_QPA_PLATFORM": "offscreen"},
        )
        return pd.read_csv(tmp_path / "seen.asc", sep=" ").rename(columns={"//X": "X"})

    return read


@pytest.fixture
def pdal():
    return program("SILVAPOINT_PDAL", "pdal")


def pdal_table(pdal, path, folder):
    run(pdal, "translate", path, folder / "seen.csv", "--writers.text.precision=6")
    return pd.read_csv(folder / "seen.csv")


@pytest.fixture(scope="module")
def scan(scans, tmp_path_factory):
    """A real tree on a map, with colours, a noise point and a field that has no-data."""
    xyz = read_cloud(scans / "trees-unlabelled/itsme_tree_1.laz").xyz + np.array([5e5, 4e6, 0])
    rows = np.arange(len(xyz))
    colours = {name: (rows + 80 * k) % 256 * 256 for k, name in enumerate(RGB)}
    las = las_of(xyz, 7, intensity=rows, classification=np.where(rows == 5, 7, 1), **colours)
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "i2", no_data=[-9999]))
    las.echo = np.where(rows % 3, rows % 100, -9999)
    las.header.add_crs(pyproj.CRS(32616).to_3d())
    las.write(path := tmp_path_factory.mktemp("scan") / "scan.laz")
    return path


@pytest.fixture(scope="module")
def labelled(scan):
    """The cloud that ``segment`` wrote. Copies in other formats lie beside the scan."""
    copy = scan.with_name("out.copc.laz")
    silvapoint.segment(scan, scan.with_name("out.laz"), display_copy=copy)
    for name in ("out.las", "out.ply", "out.pts"):
        silvapoint.segment(scan, scan.with_name(name))
    cloud = read_cloud(scan.with_name("out.laz"))
    assert {-1, 0, 1} <= set(cloud.fields["component"])
    return cloud


def assert_same(seen, meant):
    np.testing.assert_allclose(np.asarray(seen, float), meant, rtol=0, atol=1e-4)


def test_cloudcompare_loads_labels_colours_and_no_data_from_ply(cloudcompare, scan, labelled):
    seen = cloudcompare(scan.with_name("out.ply"))
    assert_same(seen[["X", "Y", "Z"]], labelled.xyz)
    for name in ("component", "wood_prob", "echo", "intensity", "classification"):
        assert_same(seen[name], labelled.fields[name])
    for name in RGB:
        assert_same(seen[name[0].upper()], labelled.fields[name] // 256)


def test_cloudcompare_loads_labels_colours_and_no_data_from_pts(cloudcompare, scan, labelled):
    seen = cloudcompare(scan.with_name("out.pts"))
    assert_same(seen[["X", "Y", "Z"]], labelled.xyz)
    # It numbers the fields of a PTS file, whatever their names.
    meant = [labelled.fields[name] for name in ("echo", "component", "wood_prob")]
    assert_same(seen.filter(like="Scalar").iloc[:, -3:], np.column_stack(meant))
    assert_same(seen[["R", "G", "B"]], np.column_stack([labelled.fields[c] // 256 for c in RGB]))


@pytest.mark.parametrize("suffix", [".ply", ".txt", ".pts", ".csv"])
def test_cloudcompare_loads_labels_beside_scanner_positions(cloudcompare, tmp_path, suffix):
    xyz = np.random.default_rng(0).uniform(0, 9, (40, 3)).round(3)
    fields = {"component": np.arange(40) % 2, "wood_prob": np.linspace(0.1, 0.9, 40)}
    write_cloud(tmp_path / f"a{suffix}", Cloud(xyz, fields, scanners=np.zeros((1, 3))))
    seen = cloudcompare(tmp_path / f"a{suffix}")
    assert_same(seen[["X", "Y", "Z"]], xyz)
    for values in fields.values():
        assert any(np.allclose(seen[name], values, rtol=0, atol=1e-4) for name in seen)


def test_cloudcompare_takes_no_label_in_pts_for_a_colour(cloudcompare, tmp_path):
    labels = {f"label{k}": np.array([k, 1], "u1") for k in range(3)}
    write_cloud(tmp_path / "a.pts", Cloud(np.eye(3)[:2], labels))
    seen = cloudcompare(tmp_path / "a.pts")
    assert_same(seen.iloc[:, -3:], np.column_stack(list(labels.values())))
    assert_same(seen[["R", "G", "B"]], 128)


def test_cloudcompare_opens_a_ply_with_a_long_crs_and_long_names(cloudcompare, tmp_path):
    frame = Frame(pyproj.CRS("EPSG:26910+6360").to_wkt())
    assert len(frame.wkt) > 1024
    write_cloud(tmp_path / "a.ply", Cloud(np.eye(3), {"long " * 300: np.arange(3)}, frame=frame))
    assert_same(cloudcompare(tmp_path / "a.ply").iloc[:, -1], [0, 1, 2])


@pytest.mark.parametrize("name", ["out.las", "out.laz", "out.ply"])
def test_pdal_reads_labels_and_no_data(pdal, scan, labelled, name, tmp_path):
    seen, meant = pdal_table(pdal, scan.with_name(name), tmp_path), labelled.fields
    prefix, no_data, step = ("scalar_", np.nan, 256) if name == "out.ply" else ("", -9999, 1)
    assert_same(seen[["X", "Y", "Z"]], labelled.xyz)
    assert_same(seen[prefix + "component"], meant["component"])
    assert_same(seen[prefix + "wood_prob"], meant["wood_prob"])
    assert_same(seen[prefix + "echo"], np.nan_to_num(meant["echo"], nan=no_data))
    assert_same(seen["Green"], meant["green"] // step)


def test_pdal_reads_the_display_copy_and_its_crs(pdal, scan, labelled, tmp_path):
    copy = scan.with_name("out.copc.laz")
    seen = pdal_table(pdal, copy, tmp_path).sort_values("Intensity")
    assert_same(seen["component"], labelled.fields["component"])
    srs = json.loads(run(pdal, "info", "--metadata", copy))["metadata"]["srs"]
    assert pyproj.CRS(srs["horizontal"]).to_epsg() == 32616


def test_pdal_reads_a_pts_of_the_standard_columns(pdal, tmp_path):
    fields = dict.fromkeys(RGB, np.array([0, 51, 255]) * 256)
    write_cloud(tmp_path / "a.pts", Cloud(np.eye(3), fields))
    seen = pdal_table(pdal, tmp_path / "a.pts", tmp_path)
    assert_same(seen[["X", "Y", "Z"]], np.eye(3))
    assert_same(seen["Blue"], [0, 51, 255])


@pytest.mark.parametrize("suffix", [".las", ".ply"])
def test_pdal_reads_fields_with_punctuation(pdal, tmp_path, suffix):
    write_cloud(tmp_path / f"a{suffix}", Cloud(np.eye(3), {"nor:dip (deg)": np.arange(3.0) + 7}))
    seen = pdal_table(pdal, tmp_path / f"a{suffix}", tmp_path)
    assert_same(seen.filter(like="dip").iloc[:, 0], [7, 8, 9])
