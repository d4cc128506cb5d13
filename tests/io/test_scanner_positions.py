"""Scanner positions are written with the points, and dropped once the points have been moved."""

import laspy
import numpy as np
import pandas as pd
import pytest

from silvapoint import SilvapointError, messages, read_cloud, write_cloud
from silvapoint.io import WRITABLE, Cloud, source
from silvapoint.io.formats import write_pieces
from silvapoint.io.points.copc import write_copc
from silvapoint.io.source import Source

RNG = np.random.default_rng(0)
CORNER = np.array([476_000, 5_429_000, -250])
XYZ = (CORNER + RNG.uniform(0, 30, (30, 3))).round(3)
SCANNERS = CORNER + RNG.uniform(0, 30, (3, 3))
CLOUD = Cloud(XYZ, {"scan_id": np.repeat(np.uint8([1, 2, 3]), 10)}, scanners=SCANNERS)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(source, "PIECE", 7)


def read_with_warnings(path):
    with messages.collected(pass_on=False) as said:
        cloud, streamed = read_cloud(path), Source.lazy(path)
    assert np.array_equal(cloud.scanners, streamed.sample.scanners)
    return cloud, " ".join(messages.warnings_among(said))


@pytest.mark.parametrize("suffix", WRITABLE)
def test_every_format_keeps_every_digit_whole_and_in_pieces(tmp_path, suffix):
    first, second = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    write_cloud(first, CLOUD)
    pieces = list(Source.open(first, 1).pieces())
    assert len(pieces) == 5 and all(np.array_equal(p.scanners, SCANNERS) for p in pieces)
    write_pieces(second, pieces, made_by="{}")
    for path in (first, second):
        cloud, warnings = read_with_warnings(path)
        assert np.array_equal(cloud.scanners, SCANNERS) and not warnings
        assert cloud.get("scanner_x") is None


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".npy", ".csv"])
def test_a_lone_scanner_needs_no_scan_id(tmp_path, suffix):
    write_cloud(tmp_path / f"a{suffix}", Cloud(XYZ, scanners=SCANNERS[:1]))
    assert np.array_equal(read_cloud(tmp_path / f"a{suffix}").scanners, SCANNERS[:1])


@pytest.mark.parametrize("suffix", WRITABLE)
def test_a_cloud_without_scanners_gets_no_trace_of_them(tmp_path, suffix):
    write_cloud(tmp_path / f"a{suffix}", Cloud(XYZ))
    assert b"scanner" not in (tmp_path / f"a{suffix}").read_bytes().lower()


def test_rewriting_las_replaces_the_record(tmp_path):
    many = CORNER + np.random.default_rng(1).random((3000, 3))
    write_cloud(tmp_path / "a.laz", Cloud(XYZ, scanners=many))
    cloud = read_cloud(tmp_path / "a.laz")
    assert np.array_equal(cloud.scanners, many)
    write_cloud(tmp_path / "b.laz", Cloud(cloud.xyz, las=cloud.las, scanners=SCANNERS))
    assert len(laspy.read(tmp_path / "b.laz").vlrs.get_by_id("Silvapoint")) == 1
    assert np.array_equal(read_cloud(tmp_path / "b.laz").scanners, SCANNERS)


def test_the_display_copy_keeps_them_with_the_scan_of_each_point(tmp_path):
    with (tmp_path / "a.copc.laz").open("w+b") as stream:
        write_copc(stream, CLOUD, "{}")
    copy = read_cloud(tmp_path / "a.copc.laz")
    assert np.array_equal(copy.scanners, SCANNERS)
    assert sorted(copy.get("scan_id")) == sorted(CLOUD.get("scan_id"))


def shift_east(path, metres):
    """As another program would, which copies all that it does not understand."""
    if path.suffix == ".laz":
        las = laspy.read(path)
        las.x = las.x + metres
        las.write(path)
    elif path.suffix == ".csv":
        table = pd.read_csv(path)
        table.assign(x=table["x"] + metres).to_csv(path, index=False)
    elif path.suffix == ".npy":
        np.load(path, mmap_mode="r+")["x"] += metres
    else:
        start = path.read_bytes().index(b"end_header\n") + len("end_header\n")
        np.memmap(path, [("xyz", "<f8", 3), ("scan_id", "u1")], offset=start)["xyz"][:, 0] += metres


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".npy", ".csv"])
@pytest.mark.parametrize("metres", [-0.5, 0.005, 100])
def test_positions_are_dropped_with_a_warning_once_the_points_are_moved(tmp_path, suffix, metres):
    write_cloud(path := tmp_path / f"a{suffix}", CLOUD)
    shift_east(path, metres)
    cloud, warnings = read_with_warnings(path)
    is_mere_rounding = metres == 0.005
    assert (cloud.scanners is not None) == is_mere_rounding
    assert ("were moved" not in warnings) == is_mere_rounding


def test_cropping_keeps_them(tmp_path):
    write_cloud(tmp_path / "a.laz", CLOUD)
    laspy.read(tmp_path / "a.laz")[:5].write(tmp_path / "b.laz")
    assert np.array_equal(read_cloud(tmp_path / "b.laz").scanners, SCANNERS)


def test_text_that_lacks_a_whole_scan_says_so(tmp_path):
    write_cloud(tmp_path / "a.csv", CLOUD)
    pd.read_csv(tmp_path / "a.csv").query("scan_id != 2").to_csv(tmp_path / "b.csv", index=False)
    cloud, warnings = read_with_warnings(tmp_path / "b.csv")
    assert cloud.scanners is None and "no points of scan 2" in warnings


def test_the_track_of_a_moving_scanner_stays_in_its_fields(tmp_path):
    names = ["scanner_x", "scanner_y", "scanner_z", "scanner_distance"]
    write_cloud(tmp_path / "a.txt", Cloud(XYZ, dict.fromkeys(names, np.arange(30.0))))
    cloud, warnings = read_with_warnings(tmp_path / "a.txt")
    assert cloud.scanners is None and list(cloud.fields) == names and not warnings


def test_numpy_sees_only_the_points_and_a_cut_record_is_refused(tmp_path):
    write_cloud(path := tmp_path / "a.npy", CLOUD)
    assert np.load(path).dtype.names == ("x", "y", "z", "scan_id")
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(SilvapointError, match="cut short"):
        read_cloud(path)
