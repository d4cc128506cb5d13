"""A file that is read or written in pieces gives what it gives whole."""

import struct
from unittest.mock import patch

import numpy as np
import pye57
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import named_axes, write_ply

from silvapoint import SilvapointError, read_cloud, write_cloud
from silvapoint.io import Cloud, source
from silvapoint.io.concatenation import concatenate, copy_rows
from silvapoint.io.formats import write_pieces
from silvapoint.io.points import pieces
from silvapoint.io.source import Source

PCD_HEADER = "FIELDS x y z n\nSIZE 4 4 4 4\nTYPE F F F I\nPOINTS {}\nDATA {}\n"
PTX_POSE = "1\n{}\n{} 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n{} 0 0 1\n"


def awkward_cloud(count, seed):
    """In each field, a single point decides the type, depth or precision of all."""
    rng = np.random.default_rng(seed)

    def with_one(usual, exception):
        return np.where(np.arange(count) == rng.integers(count), exception, usual)

    xyz = (rng.uniform(-50, 50, (count, 3)) + np.array([476_000, 5_429_000, 250])).round(3)
    xyz[:, 2] += with_one(0, 0.00025)
    fields = {
        "intensity": with_one(7, 0.5),
        "classification": with_one(2, 300),
        "label": with_one(1, 2**40),
        "score": with_one(1, np.nan),
        "red": with_one(100, 51_200),
        "green": with_one(1, 0),
        "blue": with_one(1, 0),
    }
    return Cloud(xyz, fields, scanners=xyz[:1] + 0.1)


def save(path, cloud):
    """Also in the formats that are only read."""
    small = (cloud.xyz - cloud.xyz[0] + 1).round(2)
    number = cloud.fields["classification"]
    rows = [f"{x} {y} {z} {n}\n" for (x, y, z), n in zip(small, number, strict=True)]
    if path.name == "ascii.ply":
        properties = "".join(f"property float {name}\n" for name in "xyzn")
        head = f"ply\nformat ascii 1.0\nelement vertex {len(rows)}\n{properties}end_header\n"
        path.write_text(head + "".join(rows))
    elif path.name == "ascii.pcd":
        path.write_text(PCD_HEADER.format(len(rows), "ascii") + "".join(rows))
    elif path.name == "binary.pcd":
        records = np.rec.fromarrays([*small.T, number], "<f4,<f4,<f4,<i4")
        path.write_bytes(PCD_HEADER.format(len(rows), "binary").encode() + records.tobytes())
    elif path.name == "columns.npy":
        np.save(path, np.asfortranarray(small))
    elif path.name == "scans.pts":
        path.write_text(2 * f"{len(rows)}\n{''.join(rows)}")
    elif path.suffix == ".ptx":
        beams = "0 0 0 0.5\n" * 3 + "".join(rows)
        path.write_text("".join(PTX_POSE.format(len(rows) + 3, x, x) + beams for x in (5, 9)))
    elif path.suffix == ".e57":
        scan = {f"cartesian{axis}": small[:, k].copy() for k, axis in enumerate("XYZ")}
        with pye57.E57(str(path), "w") as file:
            file.write_scan_raw(scan | {"cartesianInvalidState": np.arange(len(rows)) % 3 // 2})
            file.write_scan_raw(scan | {"intensity": number / 1000}, translation=np.ones(3))
    else:
        write_cloud(path, cloud)
    return path


def streamed_pieces(path, size):
    with patch.object(source, "PIECE", size):
        return list(Source.open(path, 0).pieces())


def assert_same(cloud, expected):
    np.testing.assert_array_equal(cloud.xyz, expected.xyz, strict=True)
    np.testing.assert_array_equal(cloud.scanners, expected.scanners)
    assert list(cloud.fields) == list(expected.fields) and cloud.frame == expected.frame
    for name, values in expected.fields.items():
        np.testing.assert_array_equal(cloud.fields[name], values, strict=True)


@pytest.mark.parametrize(
    "name",
    [
        *("a.laz", "a.ply", "ascii.ply", "a.npy", "columns.npy", "a.csv", "a.txt", "a.pts"),
        *("scans.pts", "a.ptx", "a.e57", "ascii.pcd", "binary.pcd"),
    ],
)
@settings(max_examples=6)
@given(count=st.integers(1, 14), size=st.integers(1, 6), seed=st.integers(0, 99))
def test_pieces_are_the_rows_of_the_whole_file(tmp_path_factory, name, count, size, seed):
    path = save(tmp_path_factory.mktemp("read") / name, awkward_cloud(count, seed))
    whole, done = read_cloud(path), 0
    for piece in streamed_pieces(path, size):
        assert 1 <= len(piece) <= size
        assert_same(piece, copy_rows(whole, slice(done, done + len(piece))))
        done += len(piece)
    assert done == len(whole)


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply", ".npy", ".csv", ".txt", ".pts"])
@settings(max_examples=6)
@given(count=st.integers(2, 14), size=st.integers(1, 6), seed=st.integers(0, 99))
def test_pieces_are_written_as_the_same_bytes(tmp_path_factory, suffix, count, size, seed):
    folder, cloud = tmp_path_factory.mktemp("write"), awkward_cloud(count, seed)
    write_cloud(whole := folder / f"whole{suffix}", cloud)
    parts = (copy_rows(cloud, slice(start, start + size)) for start in range(0, count, size))
    write_pieces(joined := folder / f"joined{suffix}", parts)
    assert joined.read_bytes() == whole.read_bytes()
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("count", [0, 9, 1234])
def test_npy_is_what_numpy_would_save(tmp_path, count):
    write_cloud(tmp_path / "a.npy", Cloud(np.ones((count, 3)), {"n": np.arange(count)}))
    np.save(tmp_path / "b.npy", np.load(tmp_path / "a.npy"))
    assert (tmp_path / "a.npy").read_bytes() == (tmp_path / "b.npy").read_bytes()


def test_text_stays_text_in_a_piece_where_it_looks_like_numbers(tmp_path):
    (path := tmp_path / "a.csv").write_text('x,y,z,tag\n1,2,3,007\n4,5,6,\n7,8,9,"an\noak"\n')
    tags = concatenate(streamed_pieces(path, 1)).fields["tag"]
    assert tags.tolist() == ["007", "", "an\noak"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.5 2 3\n" * 8 + "1.5 2\n", "line 9 has 2 values"),
        ("9\n" + "1.5 2 3\n" * 8, "says 9 points, but holds 8"),
        ("".join(f"{row} 1.5 2 3\n" for row in range(100)), "counts the rows"),
    ],
)
def test_bad_text_is_refused_before_any_piece_is_given(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(source, "PIECE", 5)
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(SilvapointError, match=cause):
        Source.open(tmp_path / "a.txt", 0)


def test_a_ray_cloud_is_recognised_by_a_ray_in_another_piece(tmp_path):
    rays = dict.fromkeys(["nx", "ny", "nz", "time"], np.float32([0.1, 0.1, 9]))
    columns = named_axes(np.eye(3)) | rays | {"alpha": np.uint8([0, 5, 5])}
    found = streamed_pieces(write_ply(tmp_path / "a.ply", columns), 1)
    assert [piece.get("withheld").tolist() for piece in found] == [[1], [0], [0]]


def test_wide_records_come_in_smaller_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 10_000)
    write_cloud(tmp_path / "a.ply", Cloud(np.ones((50, 3)), {"spectrum": np.ones((50, 119))}))
    assert [len(piece) for piece in Source.open(tmp_path / "a.ply", 0).pieces()] == [10] * 5


def test_only_a_file_with_too_many_points_is_streamed(tmp_path):
    path = save(tmp_path / "a.ptx", awkward_cloud(10, 0))
    assert not Source.open(path, 20).streamed and len(Source.open(path, 20).sample) == 20
    streamed, xyz = Source.open(path, 19), read_cloud(path).xyz
    assert streamed.streamed and streamed.count == 20
    assert np.array_equal(streamed.bounds, [xyz.min(axis=0), xyz.max(axis=0)])
    assert np.array_equal(streamed.every(3).xyz, xyz[::3])


def test_a_late_point_without_coordinates_is_known_and_refused_for_las(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "PIECE", 2)
    np.save(tmp_path / "a.npy", np.vstack([np.eye(3), np.full(3, np.nan)]))
    streamed = Source.open(tmp_path / "a.npy", 0)
    assert streamed.has_unplaced_points
    with pytest.raises(SilvapointError, match="without coordinates"):
        write_pieces(tmp_path / "a.laz", streamed.pieces())


def test_compressed_pcd_beyond_the_budget_is_refused_unread(tmp_path):
    body = b"\x1f" + struct.pack("<6f2i", 1, 2, 3, 4, 5, 6, 7, 8)
    head = PCD_HEADER.format(2, "binary_compressed").encode() + struct.pack("<II", len(body), 32)
    (path := tmp_path / "a.pcd").write_bytes(head + body)
    assert Source.open(path, 2).count == Source.lazy(path).count == 2
    path.write_bytes(head)
    with pytest.raises(SilvapointError, match=r"'memory' allows\. Convert it to LAZ"):
        Source.open(path, 1)
