"""Several files of one plot become one cloud."""

import laspy
import numpy as np
import pytest

from silvapoint import SilvapointError, messages, read_cloud, write_cloud
from silvapoint.io import Cloud, source
from silvapoint.io.concatenation import concatenate
from silvapoint.io.formats import write_pieces
from silvapoint.io.merging import merge_sources, merged_scanners
from silvapoint.io.source import Source
from silvapoint.io.units import Frame

CORNER = np.array([476_000.0, 5_429_000, 250])


def saved_las(path, point_format, scale, offset, **fields):
    las = laspy.create(point_format=point_format)
    las.header.scales, las.header.offsets = np.full(3, scale), CORNER + offset
    las.xyz = CORNER + np.random.default_rng(point_format).uniform(0, 30, (5, 3))
    for name, value in fields.items():
        las[name] = np.broadcast_to(value, 5).copy()
    las.write(path)
    return path


def in_memory(scanners=None, **fields):
    fields = {name: np.array(values) for name, values in fields.items()}
    cloud = Cloud(np.eye(3), fields, scanners=None if scanners is None else np.array(scanners))
    return Source.open(cloud, np.inf)


def merged(*sources):
    return concatenate(list(merge_sources(sources)))


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".npy", ".csv", ".txt"])
def test_unlike_files_keep_their_coordinates_and_fields(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(source, "PIECE", 2)
    colours = dict.fromkeys(["red", "green", "blue"], np.full(5, 200, "u1"))
    fields = {"Intensity": np.full(5, 9, "u1"), "score": np.arange(5)} | colours
    write_cloud(tmp_path / "c.ply", Cloud(CORNER + np.full((5, 3), 0.12345), fields))
    paths = [
        saved_las(tmp_path / "a.las", 1, 0.00025, 0, classification=2, intensity=7),
        saved_las(tmp_path / "b.laz", 7, 0.01, 100.005, classification=5, red=25_600),
        tmp_path / "c.ply",
    ]
    sources = [Source.lazy(path) for path in paths]
    sizes = [len(piece) for each in sources for piece in each.pieces()]
    assert [len(piece) for piece in merge_sources(sources)] == sizes

    write_pieces(tmp_path / f"all{suffix}", merge_sources(sources))
    cloud = read_cloud(tmp_path / f"all{suffix}")
    xyz = np.concatenate([read_cloud(path).xyz for path in paths])
    assert np.abs(cloud.xyz - xyz).max() < 1e-8
    step = 1 if suffix in (".ply", ".txt") else 256
    expected = {
        "file_id": [1, 2, 3],
        "scan_id": [1, 2, 3],
        "classification": [2, 5, 0],
        "intensity": [7, 0, 9],
        "red": [0, 100 * step, 200 * step],
    }
    for name, values in expected.items():
        assert cloud.get(name).tolist() == np.repeat(values, 5).tolist(), name
    assert np.array_equal(cloud.get("score"), [*[np.nan] * 10, *range(5)], equal_nan=True)


def test_scans_are_renumbered_with_their_scanners():
    first = in_memory([[1.0, 1, 1], [2, 2, 2]], scan_id=[2, 1, 2])
    second = in_memory([[3.0, 3, 3]])
    cloud = merged(first, second)
    assert cloud.scanners[cloud.get("scan_id") - 1, 0].tolist() == [2, 1, 2, 3, 3, 3]
    assert np.array_equal(merged_scanners([first, second]), cloud.scanners)


def test_tiles_share_the_scanners_that_they_repeat():
    table = [[1.0, 1, 1], [2, 2, 2]]
    cloud = merged(in_memory(table, scan_id=[1, 1, 2]), in_memory(table, scan_id=[2, 2, 1]))
    assert cloud.scanners.tolist() == table
    assert cloud.get("scan_id").tolist() == [1, 1, 2, 2, 2, 1]


def test_scanners_of_only_some_files_are_not_used():
    with messages.collected(pass_on=False) as said:
        cloud = merged(in_memory([[1.0, 1, 1]]), in_memory(scan_id=[1, 2, 2]), in_memory())
    assert cloud.scanners is None and "Only some" in said[0].text
    assert cloud.get("scan_id").tolist() == [1, 1, 1, 2, 3, 3, 4, 4, 4]


def test_numbers_that_tell_scans_apart_are_left_alone():
    cloud = merged(in_memory(scan_id=[7, 8, 8]), in_memory(scan_id=[8, 7, 7]))
    assert cloud.get("scan_id").tolist() == [7, 8, 8, 8, 7, 7]
    cloud = merged(in_memory(point_source_id=[4, 4, 4]), in_memory(point_source_id=[4, 4, 5]))
    assert cloud.get("scan_id") is None


def test_a_users_file_id_is_kept():
    cloud = merged(in_memory(File_ID=[9, 9, 9]), in_memory(file_id=[8, 8, 8]))
    assert cloud.fields["File_ID"].tolist() == [9, 9, 9, 8, 8, 8]
    assert cloud.fields["file_id_2"].tolist() == [1, 1, 1, 2, 2, 2]


def test_files_in_different_units_are_refused():
    clouds = [Cloud(np.eye(3), frame=Frame(horizontal=unit)) for unit in (1.0, 0.3048)]
    with pytest.raises(SilvapointError, match="different units"):
        merged(*(Source.open(cloud, np.inf) for cloud in clouds))


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
@pytest.mark.parametrize("count", [0, 5000])
def test_a_lazy_source_holds_few_points_and_gives_all(tmp_path, suffix, count):
    xyz = np.random.default_rng(0).random((count, 3)).round(3)
    write_cloud(tmp_path / f"a{suffix}", Cloud(xyz))
    lazy = Source.lazy(tmp_path / f"a{suffix}")
    assert lazy.count == count and len(lazy.sample) <= 100
    assert np.allclose(concatenate(list(lazy.pieces())).xyz, xyz, rtol=0, atol=1e-9)


def test_a_file_that_fails_on_the_way_is_named(tmp_path):
    for name in "ab":
        write_cloud(tmp_path / f"{name}.ply", Cloud(np.eye(3)))
    sources = [Source.lazy(tmp_path / f"{name}.ply") for name in "ab"]
    (tmp_path / "b.ply").write_bytes((tmp_path / "b.ply").read_bytes()[:-9])
    with pytest.raises(SilvapointError, match=r"b\.ply: It is cut short"):
        merged(*sources)
