import struct

import numpy as np
import pye57
import pytest
from hypothesis import given
from hypothesis import strategies as st

from silvapoint import SilvapointError, read_cloud, write_cloud
from silvapoint.io import WRITABLE, Cloud
from silvapoint.io.files import atomic_write

PCD_HEADER = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nCOUNT 1 1 1 1\n"
    "WIDTH 2\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 2\nDATA "
)


def random_cloud(count, seed=0):
    rng = np.random.default_rng(seed)
    xyz = (rng.uniform(-50, 50, (count, 3)) + np.array([476_000, 5_429_000, 250])).round(4)
    fields = {"label": rng.integers(-1, 3, count, "i1"), "score": rng.random(count, "f4")}
    return Cloud(xyz, fields)


@pytest.mark.parametrize("suffix", WRITABLE)
@given(count=st.integers(0, 60), seed=st.integers(0, 999))
def test_what_is_written_is_read_back(tmp_path_factory, suffix, count, seed):
    cloud, path = random_cloud(count, seed), tmp_path_factory.mktemp("io") / f"cloud{suffix}"
    write_cloud(path, cloud)
    copy = read_cloud(path)
    assert np.allclose(copy.xyz, cloud.xyz, rtol=0, atol=1e-8)
    for name, values in cloud.fields.items():
        assert (copy.fields[name].astype(values.dtype) == values).all()


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply", ".npy", ".pts"])
@given(share=st.floats(0, 0.97))
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, suffix, share):
    path = tmp_path_factory.mktemp("cut") / f"cloud{suffix}"
    write_cloud(path, random_cloud(200))
    content = path.read_bytes()
    path.write_bytes(content[: max(int(share * len(content)), 24 * (suffix == ".pts"))])
    with pytest.raises(SilvapointError, match="cloud"):
        read_cloud(path)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv", ".e57", ".las"])
@given(edits=st.lists(st.tuples(st.integers(0, 220), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_header_never_gives_another_kind_of_error(tmp_path_factory, suffix, edits):
    path = tmp_path_factory.mktemp("fuzz") / f"cloud{suffix}"
    if suffix == ".pcd":
        path.write_bytes(PCD_HEADER.encode() + b"binary\n" + bytes(32))
    elif suffix == ".e57":
        write_e57(path)
    else:
        write_cloud(path, random_cloud(20))
    content = bytearray(path.read_bytes())
    for place, value in edits:
        content[place % len(content)] = value
    path.write_bytes(content)
    try:
        cloud = read_cloud(path)
    except SilvapointError as error:
        assert str(error).startswith(str(path))
    else:
        assert cloud.xyz.shape == (len(cloud), 3)


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_ply_in_other_encodings_and_with_faces(tmp_path, encoding):
    header = (
        f"ply\r\nformat {encoding} 1.0\r\nelement vertex 2\r\nproperty float x\r\n"
        "property float y\r\nproperty float z\r\nproperty uchar scalar_Wood\r\nelement face 1\r\n"
        "property list uchar int vertex_indices\r\nend_header\r\n"
    )
    binary = struct.pack(">3fB3fB", 1, 2, 3, 1, 4, 5, 6, 0)
    body = b"1 2 3 1\n4 5 6 0\n3 0 1 1\n" if encoding == "ascii" else binary
    (tmp_path / "a.PLY").write_bytes(header.encode() + body)
    cloud = read_cloud(tmp_path / "a.PLY")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.require("wood").tolist() == [1, 0]


# Eight literal bytes, a reference that repeats them twice, then eight more.
LZF = b"\x07" + struct.pack("<2f", 1, 4) + b"\xe0\x07\x07\x07" + struct.pack("<2I", 0x0A141E, 0)


@pytest.mark.parametrize(
    "body",
    [
        b"ascii\n1 1 1 660510\n4 4 4 0\n",
        b"binary\n" + struct.pack("<3fI3fI", 1, 1, 1, 0x0A141E, 4, 4, 4, 0),
        b"binary_compressed\n" + struct.pack("<II", len(LZF), 32) + LZF,
    ],
)
def test_pcd_is_read_in_each_encoding(tmp_path, body):
    path = tmp_path / "a.pcd"
    path.write_bytes(PCD_HEADER.encode() + body)
    cloud = read_cloud(path)
    assert cloud.xyz.tolist() == [[1, 1, 1], [4, 4, 4]]
    assert [cloud.fields[c][0] for c in ("red", "green", "blue")] == [10, 20, 30]
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(SilvapointError, match="cut short"):
        read_cloud(path)


def write_e57(path):
    scan = {
        "cartesianX": np.array([1.0, 2, 9]),
        "cartesianY": np.zeros(3),
        "cartesianZ": np.array([0.0, 3, 9]),
        "intensity": np.array([0.25, 0.5, 0]),
        "cartesianInvalidState": np.array([0, 0, 2]),
    }
    quarter_turn = np.array([1, 0, 0, 1]) / np.sqrt(2)
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(scan)
        file.write_scan_raw(scan, rotation=quarter_turn, translation=np.array([5e5, 5e6, 100]))


def test_e57_scans_are_placed_by_their_poses(tmp_path):
    write_e57(tmp_path / "a.e57")
    cloud = read_cloud(tmp_path / "a.e57")
    expected = [[1, 0, 0], [2, 0, 3], [5e5, 5e6 + 1, 100], [5e5, 5e6 + 2, 103]]
    assert np.allclose(cloud.xyz, expected, rtol=0, atol=1e-6)
    assert cloud.fields["scan_id"].tolist() == [1, 1, 2, 2]
    assert cloud.fields["intensity"].tolist() == [0.25, 0.5] * 2
    assert cloud.scanners.tolist() == [[0, 0, 0], [5e5, 5e6, 100]]


def test_a_truncated_e57_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "a.e57"
    write_e57(path)
    cut = path.read_bytes()[:-1500]
    path.write_bytes(cut)
    with pytest.raises(SilvapointError, match="damaged"):
        read_cloud(path)
    assert path.read_bytes() == cut


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "out.laz"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "count", "first", "fields"),
    [
        ("A1B2.asc", 8072, [3.4289999, -4.45900011, 9.63300037], []),
        ("Tree_1_point_cloud.las", 20_198, [-5.4155002, 15.8999996, 19.6389994], None),
        ("Tree_t0.asc", 49_054, [-0.21034623, -0.25578769, 5.42987073], []),
        ("dtm.txt", 11_415, [-84.25, -299.25, 749.638], []),
        ("multi_tree_small.ply", 24_550, [2.16, 1.49, 15.81], ["semantic", "instance"]),
        ("pc_tree.ply", 30_826, [22.2355, 112.062752, -11.6375], []),
        ("pc_tree.txt", 75_812, [9.149, -1.11, 0.001], []),
        ("pc_tree_temp.ply", 12_180, [92.768433, 123.572037, -11.293343], []),
        ("single_tree.pcd", 125_970, [0.0806, 4.1203, 11.6305], []),
        ("weiser_oak_small.xyz", 50_000, [476773.26325, 5429145.98075, 263.394], ["point_class"]),
    ],
)
def test_files_as_found_give_their_points_and_fields(scans, name, count, first, fields):
    cloud = read_cloud(scans / "as-found" / name)
    assert len(cloud) == count
    assert np.allclose(cloud.xyz[0], first, rtol=0, atol=1e-6)
    assert fields is None or list(cloud.fields) == fields


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("A1B2.asc", "wood-only-branches/A1B2.laz"),
        ("Tree_t0.asc", "wood-only-packages/voxr_t0.laz"),
        ("pc_tree.ply", "trees-unlabelled/itsme_tree_1.laz"),
        ("pc_tree_temp.ply", "wood-only-packages/itsme_small_tree.laz"),
    ],
)
def test_files_as_found_match_their_laz_copies(scans, name, twin):
    found, copy = read_cloud(scans / "as-found" / name), read_cloud(scans / twin)
    assert np.abs(found.xyz - copy.xyz).max() <= 0.001
