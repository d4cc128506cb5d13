"""No-data, colours and odd names mean the same in every format."""

from dataclasses import replace

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import las_of, named_axes, write_ply

import silvapoint
from silvapoint import SilvapointError, read_cloud, write_cloud
from silvapoint.io import WRITABLE, Cloud, check_writable
from silvapoint.io.formats import write_pieces
from silvapoint.io.points.copc import write_copc
from silvapoint.io.points.las import read_pieces

XYZ = np.array([[1.5, 2.5, 3.5], [4.5, 5.5, 6.5], [7.5, 8.5, 9.5]])
SUFFIXES = [suffix for suffix in WRITABLE if suffix not in (".xyz", ".asc")]
RGB = ("red", "green", "blue")


def descriptors(path):
    with laspy.open(path) as reader:
        structs = reader.header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    return {descriptor.format_name(): descriptor for descriptor in structs}


@pytest.fixture
def with_no_data(tmp_path):
    las = las_of(XYZ)
    las.add_extra_dims(
        [
            laspy.ExtraBytesParams("echo", "i2", "dB", np.ones(1), np.full(1, 0.5), [-9999]),
            laspy.ExtraBytesParams("treeID", "i4", no_data=[2**31 - 1]),
            laspy.ExtraBytesParams("range", "f4", no_data=[-9999.9]),
            laspy.ExtraBytesParams("gaps", "f8"),
            laspy.ExtraBytesParams("byte", "u1", no_data=[9999]),
        ]
    )
    records = las.points.array
    records["echo"], records["treeID"] = [4, -9999, 6], [2**31 - 1, 2**24 + 1, 0]
    records["range"], records["gaps"] = [1, 2, -9999.9], [np.nan, -9999, 1]
    records["byte"] = [9999 % 256, 0, 255]
    las.write(tmp_path / "in.las")
    return tmp_path / "in.las"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_data_never_becomes_a_measurement(tmp_path, with_no_data, suffix):
    write_cloud(tmp_path / f"out{suffix}", read_cloud(with_no_data))
    fields = read_cloud(tmp_path / f"out{suffix}").fields
    np.testing.assert_array_equal(fields["echo"], [3, np.nan, 4])
    np.testing.assert_array_equal(fields["treeID"], [np.nan, 2**24 + 1, 0])
    np.testing.assert_array_equal(fields["range"], [1, 2, np.nan])
    np.testing.assert_array_equal(fields["gaps"], [np.nan, -9999, 1])
    np.testing.assert_array_equal(fields["byte"], [15, 0, 255])


@pytest.mark.parametrize("route", ["whole", "streamed", "converted"])
def test_descriptors_keep_what_was_declared_and_add_no_false_range(tmp_path, with_no_data, route):
    clouds = list(read_pieces(with_no_data, 1 if route == "streamed" else 3))
    if route == "converted":  # as colouring does
        clouds = [replace(clouds[0], las=laspy.convert(clouds[0].las, point_format_id=7))]
    labelled = [cloud.with_fields({"label": cloud.xyz[:, 0]}) for cloud in clouds]
    write_pieces(tmp_path / "out.laz", labelled)
    found = descriptors(tmp_path / "out.laz")
    echo = found["echo"]
    assert (echo.no_data, echo.scale, echo.offset, echo.description) == ([-9999], [0.5], [1], b"dB")
    assert found["treeID"].no_data == [2**31 - 1] and found["label"].no_data is None
    assert all(field.min is None and field.max is None for field in found.values())
    assert laspy.read(tmp_path / "out.laz").points.array["echo"].tolist() == [4, -9999, 6]


def test_the_display_copy_declares_no_false_range(tmp_path):
    with (tmp_path / "a.copc.laz").open("w+b") as stream:
        write_copc(stream, Cloud(XYZ).with_fields({"label": XYZ[:, 0]}))
    label = descriptors(tmp_path / "a.copc.laz")["label"]
    assert label.min is None and label.max is None


def test_no_data_is_no_label_and_no_tree(tmp_path):
    angle, z = np.random.default_rng(0).uniform(0, [2 * np.pi, 5], (20_000, 2)).T
    stem = np.column_stack([0.15 * np.cos(angle), 0.15 * np.sin(angle), z])
    las = las_of(np.vstack([stem, stem + np.array([3, 0, 0])]))
    for name in ("treeID", "component"):
        las.add_extra_dim(laspy.ExtraBytesParams(name, "i2", no_data=[9999]))
        las[name] = np.repeat([1, 9999], len(stem))
    las.write(tmp_path / "in.laz")
    trees = silvapoint.qsm(tmp_path / "in.laz", tree_field="treeID").trees
    assert trees["tree_id"].tolist() == [1]


@pytest.mark.parametrize(
    ("values", "in_las"),
    [
        (np.array([0, 51, 255], "u1"), [0, 51 * 256, 255 * 256]),
        (np.array([0, 51, 255], "i4"), [0, 51 * 256, 255 * 256]),
        (np.array([np.nan, 51, 255]), [0, 51 * 256, 255 * 256]),
        (np.array([0, 0.2, 1], "f4"), [0, 51 * 257, 65_535]),
        (np.array([9, 51 * 256 + 7, 65_535], "u2"), [9, 51 * 256 + 7, 65_535]),
    ],
)
def test_colours_have_16_bits_in_las_and_8_in_ply_and_text(tmp_path, values, in_las):
    write_cloud(tmp_path / "a.las", Cloud(XYZ, dict.fromkeys("RGB", values)))
    assert laspy.read(tmp_path / "a.las").green.tolist() == in_las
    for name in ("b.ply", "b.pts", "b.txt"):
        write_cloud(tmp_path / name, read_cloud(tmp_path / "a.las"))
        assert read_cloud(tmp_path / name).fields["green"].tolist() == [0, 51, 255]


def test_a_las_with_8_bit_colours_does_not_turn_black(tmp_path):
    las_of(XYZ, 7, **dict.fromkeys(RGB, np.array([0, 51, 255]))).write(tmp_path / "a.las")
    write_cloud(tmp_path / "a.ply", read_cloud(tmp_path / "a.las"))
    assert b"property uchar red\n" in (tmp_path / "a.ply").read_bytes()
    assert read_cloud(tmp_path / "a.ply").fields["red"].tolist() == [0, 51, 255]


ODD_NAMES = st.sampled_from(
    [
        *("nor:normalX", "x", "X", "z", "", " ", "_", "a b", "a_b", "a,b", '"a', "a\nb", "450"),
        *("1", "2", "pt_src_id", "bit_fields", "intensity_source", "Intensity", "scalar_a_b"),
        *(
            "Höhe (m)",
            "樹高" * 9,
            "n" * 40,
            "n" * 41,
            "n" * 300,
            "\0",
            "#",
            "header",
            "scales",
            "points",
        ),
    ]
)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(names=st.lists(ODD_NAMES | st.text(max_size=5), min_size=1, max_size=6, unique=True))
def test_fields_of_any_name_keep_their_values(tmp_path_factory, suffix, names):
    path = tmp_path_factory.mktemp("names") / f"a{suffix}"
    write_cloud(path, Cloud(XYZ, {name: np.full(3, -k - 0.5) for k, name in enumerate(names)}))
    write_cloud(path, read_cloud(path))
    copy = read_cloud(path)
    assert np.array_equal(copy.xyz, XYZ)
    firsts = sorted(-values[0] for values in copy.fields.values() if values[0] < 0)
    assert firsts == [k + 0.5 for k in range(len(names))]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("count", [341, 342, 900])
def test_hundreds_of_fields_are_written_or_refused_before_the_work(tmp_path, suffix, count):
    cloud = Cloud(XYZ, {f"band{k}": np.full(3, k, "f4") for k in range(count)})
    if suffix in (".las", ".laz") and count > 341:
        with pytest.raises(SilvapointError, match=r"341 extra fields.*Write \.ply"):
            check_writable(tmp_path / f"a{suffix}", cloud)
    else:
        write_cloud(tmp_path / f"a{suffix}", cloud)
        assert read_cloud(tmp_path / f"a{suffix}").fields[f"band{count - 1}"][0] == count - 1


def properties(path):
    header = path.read_bytes().split(b"end_header")[0].decode().splitlines()
    return [line.split()[2] for line in header if line.startswith("property")][3:]


def test_ply_has_cloudcompares_names_and_reads_back_with_ours(tmp_path):
    names = ["component", *RGB, "nx", "scalar_foo", "Dip (degrees)"]
    write_cloud(path := tmp_path / "a.ply", Cloud(XYZ, dict.fromkeys(names, np.ones(3, "u1"))))
    assert properties(path) == [
        *RGB,
        "scalar_component",
        "nx",
        "scalar_foo",
        "scalar_Dip__degrees_",
    ]
    assert sorted(read_cloud(path).fields) == sorted(names)


@pytest.mark.parametrize("prefix", ["", "scalar_"])
def test_a_ply_labelled_before_is_labelled_again_without_duplicates(tmp_path, prefix):
    xyz = np.random.default_rng(0).random((2000, 3))
    labels = {"component": np.full(2000, 9, "i1"), "wood_prob": np.zeros(2000, "f4")}
    labels = {prefix + name: values for name, values in labels.items()}
    path = write_ply(tmp_path / "a.ply", named_axes(xyz) | labels)
    assert list(read_cloud(path).fields) == list(labels)
    result = silvapoint.segment(path, tmp_path / "b.ply")
    assert properties(tmp_path / "b.ply") == ["scalar_component", "scalar_wood_prob"]
    copy = read_cloud(tmp_path / "b.ply")
    assert np.array_equal(copy.fields[prefix + "component"], result.component)
    assert np.array_equal(copy.get("component"), result.component)
