"""A header that counts too few points loses none."""

import struct

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import las_of, random_las

from silvapoint import SilvapointError, read_cloud, write_cloud
from silvapoint.errors import SilvapointWarning
from silvapoint.io import Cloud
from silvapoint.io.files import reading
from silvapoint.io.points.copc import write_copc
from silvapoint.io.points.las import open_las, read_pieces, read_record

pytestmark = pytest.mark.filterwarnings("error::silvapoint.errors.SilvapointWarning")
KINDS = [(".las", 1, "1.2"), (".las", 6, "1.4"), (".laz", 1, "1.2"), (".laz", 6, "1.4")]


def claim(path, count):
    content = bytearray(path.read_bytes())
    struct.pack_into(*(("<Q", content, 247) if content[25] >= 4 else ("<I", content, 107)), count)
    path.write_bytes(content)


@pytest.mark.parametrize(("suffix", "point_format", "version"), KINDS)
@settings(max_examples=8)
@given(held=st.sampled_from([2, 777, 50_000, 50_001, 61_234]), share=st.floats(0, 0.99999))
def test_uncounted_points_are_read(tmp_path_factory, suffix, point_format, version, held, share):
    path = tmp_path_factory.mktemp("counts") / f"a{suffix}"
    las = random_las(held, point_format, version)
    las.write(path)
    assert len(read_cloud(path)) == held
    claim(path, int(share * held))
    with pytest.warns(SilvapointWarning, match=f"holds {held:,}"):
        assert np.array_equal(read_cloud(path).xyz, las.xyz)
    with pytest.warns(SilvapointWarning):
        assert sum(map(len, read_pieces(path, 20_000))) == held


@pytest.mark.parametrize(("suffix", "point_format", "version"), KINDS)
def test_stale_bounds_are_corrected_with_the_count(tmp_path, suffix, point_format, version):
    xyz = np.random.default_rng(0).uniform(0, 1, (500, 3)).cumsum(axis=0)
    las_of(xyz, point_format, version).write(path := tmp_path / f"a{suffix}")
    content = bytearray(path.read_bytes())
    struct.pack_into("<6d", content, 179, *[1, 0] * 3)
    path.write_bytes(content)
    claim(path, 499)
    with pytest.warns(SilvapointWarning), open_las(path) as reader:
        assert reader.header.point_count == 500
        assert reader.header.maxs == pytest.approx(xyz[-1], abs=1e-4)


def test_uncounted_points_of_copc_are_read(tmp_path):
    with (path := tmp_path / "a.copc.laz").open("w+b") as stream:
        write_copc(stream, Cloud(random_las().xyz))
    claim(path, 10)
    with pytest.warns(SilvapointWarning):
        assert len(read_cloud(path)) == 1000


def test_records_after_the_points_are_not_points(tmp_path):
    las = random_las(point_format=6, version="1.4")
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("maker", 8, "", b"x" * 3000)])
    las.write(path := tmp_path / "a.las")
    claim(path, 10)
    with pytest.warns(SilvapointWarning):
        assert len(read_cloud(path)) == 1000


def test_padding_and_foreign_bytes_are_not_points(tmp_path):
    random_las().write(path := tmp_path / "a.las")
    content = path.read_bytes()
    path.write_bytes(content + bytes(34 * 4))
    assert len(read_cloud(path)) == 1000
    path.write_bytes(content + b"x" * 34 * 4)
    with pytest.warns(SilvapointWarning, match="136 bytes after"):
        assert len(read_cloud(path)) == 1000


@pytest.mark.parametrize(("suffix", "point_format", "version"), KINDS)
@pytest.mark.parametrize("read", [read_cloud, read_record])
def test_a_file_that_is_also_cut_short_is_refused(tmp_path, suffix, point_format, version, read):
    random_las(1000, point_format, version).write(path := tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[:-101])
    claim(path, 10)
    with pytest.raises(SilvapointError, match="cut short"), reading(path):
        read(path)


@pytest.mark.parametrize("claimed", [0, 10])
def test_a_laz_whose_writer_never_finished_is_refused(tmp_path, claimed):
    random_las().write(path := tmp_path / "a.laz")
    with laspy.open(path) as reader:
        start = reader.header.offset_to_point_data
    content = bytearray(path.read_bytes()[:-101])
    struct.pack_into("<q", content, start, start)  # the place of the chunk table, not yet known
    path.write_bytes(content)
    claim(path, claimed)
    with pytest.raises(SilvapointError, match="cut short"):
        read_cloud(path)


def test_points_too_alike_to_be_counted_are_refused_only_if_the_header_is_wrong(tmp_path):
    las_of(np.ones((30_000, 3)), 1, "1.2").write(path := tmp_path / "a.laz")
    assert len(read_cloud(path)) == 30_000
    claim(path, 10)
    with pytest.raises(SilvapointError, match="too few points"):
        read_cloud(path)


@pytest.mark.parametrize(("suffix", "point_format", "version"), KINDS)
def test_an_empty_file_has_no_points(tmp_path, suffix, point_format, version):
    laspy.create(point_format=point_format, file_version=version).write(tmp_path / f"a{suffix}")
    write_cloud(tmp_path / f"b{suffix}", read_cloud(tmp_path / f"a{suffix}"))
    assert len(read_cloud(tmp_path / f"b{suffix}")) == 0
