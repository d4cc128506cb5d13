import struct

import laspy
import numpy as np
import pyproj
import pytest
from samples import add_geo_keys, las_of, random_las

from silvapoint import SilvapointError, read_cloud, write_cloud
from silvapoint.io import Cloud
from silvapoint.io.points.copc import write_copc
from silvapoint.io.units import in_metres

US_FOOT = 1200 / 3937


def rewritten(source, target, **fields):
    write_cloud(target, read_cloud(source).with_fields(fields))
    return laspy.read(target)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("point_format", "version"), [(0, "1.2"), (1, "1.1"), (3, "1.2"), (6, "1.4"), (8, "1.4")]
)
def test_every_field_of_every_point_format_survives(tmp_path, point_format, version, suffix):
    source = random_las(point_format=point_format, version=version)
    source.write(tmp_path / "in.las")
    labels = np.arange(1000).astype(np.int8)
    copy = rewritten(tmp_path / "in.las", tmp_path / f"out{suffix}", component=labels)
    assert (str(copy.header.version), copy.point_format.id) == ("1.4", point_format)
    assert (copy.header.scales == source.header.scales).all()
    assert (copy.header.offsets == source.header.offsets).all()
    for name in source.points.array.dtype.names:
        assert copy.points.array[name].tobytes() == source.points.array[name].tobytes(), name
    assert (copy.component == labels).all()


def test_scaled_extra_fields_and_foreign_records_survive(tmp_path):
    source = random_las(point_format=6, version="1.4")
    source.add_extra_dim(laspy.ExtraBytesParams("echo", "i2", "dB", np.zeros(1), np.full(1, 0.01)))
    source.echo = np.linspace(-20, 5, 1000)
    source.vlrs.append(laspy.VLR("maker", 7, "notes", b"abc"))
    source.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("maker", 8, "more", b"def")])
    source.write(tmp_path / "in.laz")
    copy = rewritten(tmp_path / "in.laz", tmp_path / "out.laz", component=np.ones(1000, "i1"))
    assert (np.array(copy.echo) == np.array(source.echo)).all()
    assert copy.vlrs.get_by_id("maker")[0].record_data == b"abc"
    assert copy.evlrs[0].record_data == b"def"


def test_undescribed_extra_bytes_survive(tmp_path):
    source = random_las(point_format=1)
    source.add_extra_dim(laspy.ExtraBytesParams("private", "13u1"))
    source.private = np.arange(13_000).reshape(1000, 13) % 251
    source.vlrs.extract("ExtraBytesVlr")
    source.write(tmp_path / "in.las")
    copy = rewritten(tmp_path / "in.las", tmp_path / "out.las", component=np.ones(1000, "i1"))
    assert (copy["ExtraBytes_12"] == source.private[:, 12]).all()


def test_a_truncated_las_fails_with_both_counts(tmp_path):
    path = tmp_path / "cut.las"
    random_las().write(path)
    path.write_bytes(path.read_bytes()[: -400 * 34])
    with pytest.raises(SilvapointError, match=r"1,000 points.*600"):
        read_cloud(path)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("offset", [100, 107])  # the counts of header records, and of points
def test_an_absurd_count_is_refused(tmp_path, suffix, offset):
    path = tmp_path / f"absurd{suffix}"
    random_las().write(path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, offset, 4_000_000_000)
    path.write_bytes(content)
    with pytest.raises(SilvapointError, match="damaged"):
        read_cloud(path)


@pytest.mark.parametrize("place", [0.2, 0.5, 0.8])
def test_a_laz_with_a_damaged_block_is_refused(tmp_path, tree, place):
    path = tmp_path / "tree.laz"
    write_cloud(path, tree)
    content = bytearray(path.read_bytes())
    start = int(place * len(content))
    content[start : start + 64] = bytes(range(64))
    path.write_bytes(content)
    with pytest.raises(SilvapointError, match="damaged"):
        read_cloud(path)


@pytest.mark.parametrize("keys", [None, {3072: 26910, 4096: 6360}, {3072: 26910, 4099: 9003}])
def test_heights_in_feet_under_metric_coordinates_are_converted(tmp_path, keys):
    xyz = np.array([[500_000, 5_000_000, 0], [500_010, 5_000_000, 100.0]])
    las = las_of(xyz, 1, "1.2") if keys else las_of(xyz)
    if keys:
        add_geo_keys(las, keys)
    else:
        las.header.add_crs(pyproj.CRS("EPSG:26910+6360"))
    las.write(tmp_path / "in.las")
    rewritten(tmp_path / "in.las", tmp_path / "out.laz")
    for name in ("in.las", "out.laz"):
        cloud = read_cloud(tmp_path / name)
        assert np.allclose(cloud.xyz, xyz, rtol=0)
        assert np.allclose(
            np.ptp(in_metres(cloud.xyz, cloud.frame), axis=0), [10, 0, 100 * US_FOOT]
        )
    assert np.ptp(in_metres(cloud.xyz, cloud.frame, z_units="m")[:, 2]) == pytest.approx(100)


def test_a_crs_in_feet_applies_to_heights_and_travels_through_ply(tmp_path):
    las = las_of(np.array([[6e6, 2e6, 0], [6e6 + 10, 2e6, 100]]))
    las.header.add_crs(pyproj.CRS("EPSG:2227"))
    las.write(tmp_path / "in.las")
    write_cloud(tmp_path / "a.ply", read_cloud(tmp_path / "in.las"))
    copy = rewritten(tmp_path / "a.ply", tmp_path / "b.las")
    assert copy.header.parse_crs().to_epsg() == 2227
    cloud = read_cloud(tmp_path / "b.las")
    extent = np.ptp(in_metres(cloud.xyz, cloud.frame), axis=0)
    assert np.allclose(extent, [10 * US_FOOT, 0, 100 * US_FOOT])


def test_degrees_are_refused(tmp_path):
    las = las_of(np.array([[8.4, 49.0, 100], [8.4002, 49.0002, 120]]))
    las.header.add_crs(pyproj.CRS("EPSG:4326"))
    las.write(tmp_path / "in.las")
    cloud = read_cloud(tmp_path / "in.las")
    with pytest.raises(SilvapointError, match="degrees"):
        in_metres(cloud.xyz, cloud.frame)


def test_copc_is_rewritten_as_plain_laz(tmp_path, data):
    source = data / "airborne/ign-lidar-ortho-quirks/copc.copc.laz"
    original = laspy.read(source)
    assert original.vlrs.get_by_id("copc")
    copy = rewritten(source, tmp_path / "out.laz")
    assert not [vlr for vlr in [*copy.vlrs, *copy.evlrs] if vlr.user_id == "copc"]
    assert copy.points.array.tobytes() == original.points.array.tobytes()
    assert copy.header.parse_crs() == original.header.parse_crs()


def test_no_output_may_be_named_copc(tmp_path, tree):
    with pytest.raises(SilvapointError, match="COPC"):
        write_cloud(tmp_path / "out.copc.laz", tree)


def test_fields_from_other_formats_keep_their_values_in_las(tmp_path):
    fields = {
        "Intensity": np.array([-0.5, 0.25]),  # does not fit the standard field
        "classification": np.array([2.0, 64.0]),
        "scalar_Return_Number": np.array([1, 99]),  # nor does this
        **dict.fromkeys(["R", "G", "B"], np.array([0, 255], np.uint8)),
    }
    xyz = np.array([[476_773.26325, 5_429_145.98075, 263.394], [476_772.82, 5_429_146.6755, 262]])
    write_cloud(tmp_path / "out.las", Cloud(xyz, fields))
    las = laspy.read(tmp_path / "out.las")
    assert np.abs(las.xyz - xyz).max() < 1e-8
    assert las["Intensity_source"].tolist() == [-0.5, 0.25]
    assert las["scalar_Return_Number"].tolist() == [1, 99]
    assert (list(las.classification), list(las.red)) == ([2, 64], [0, 255 * 256])


def test_every_real_terrestrial_file_is_read(scans):
    paths = list(scans.glob("*/*.laz"))
    assert len(paths) > 60
    for path in paths:
        with laspy.open(path) as reader:
            assert len(read_cloud(path)) == reader.header.point_count


@pytest.mark.parametrize("count", [0, 1, 200_000])
def test_the_display_copy_is_copc_with_every_placed_point(count, tmp_path):
    xyz = np.random.default_rng(0).normal([5e5, 5e6, 100], [9, 9, 3], (count + 1, 3)).round(3)
    xyz[-1] = np.nan
    with (tmp_path / "a.copc.laz").open("w+b") as stream:
        write_copc(stream, Cloud(xyz).with_fields({"row": np.arange(len(xyz))}))
    assert len(read_cloud(tmp_path / "a.copc.laz")) == count
    if count:
        box = laspy.copc.Bounds(np.array([5e5, 5e6]), np.array([6e5, 6e6]))
        with laspy.CopcReader.open(tmp_path / "a.copc.laz") as reader:
            found = reader.query(box)
        assert np.array_equal(
            np.sort(found["row"]), np.flatnonzero((xyz[:, :2] >= box.mins).all(1))
        )
        assert np.allclose(found.z, xyz[found["row"], 2])
