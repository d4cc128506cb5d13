"""Whatever is in a file or a name, the answer is a result or one message, and text stays text."""

import csv
import json
import struct
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from solids import SHAPES

import silvapoint
from silvapoint import SilvapointError
from silvapoint.fuel.scanners import read_scanners
from silvapoint.io import Cloud
from silvapoint.species.data.tiles import tile_paths
from silvapoint.trees.harvest import read_measured

WORDS = [
    "x",
    "Y",
    "z",
    "//X",
    "scan_id",
    "tree_id",
    "volume_m3",
    "1",
    "2.5",
    "3,5",
    "-1e400",
    "nan",
    '"',
    "#",
    "é",
    "\0",
    "9" * 30,
]
GAPS = [",", ";", "\t", " ", "\n", "\n", "\r\n", "|", "\ufeff"]
TEXT = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)), max_size=24).map(
    lambda pairs: "".join(word + gap for word, gap in pairs)
)
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a.laz", "", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["features", "assets", "data", "href"]), inner)
    ),
)
READERS = {
    "cloud.txt": silvapoint.read_cloud,
    "cloud.pts": silvapoint.read_cloud,
    "scanners.csv": read_scanners,
    "felled.csv": lambda path: read_measured(path, "volume_m3"),
}
MARKUP = "=1+1<script>'a\"&amp;"


@pytest.mark.filterwarnings("ignore::silvapoint.errors.SilvapointWarning")
@pytest.mark.parametrize("name", READERS)
@settings(max_examples=150)
@given(header=st.sampled_from(["", "x,y,z\n", "tree_id;x;y;z;volume_m3\n"]), text=TEXT)
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, name, header, text):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(header + text, encoding="utf-8")
    try:
        assert len(READERS[name](path)) >= 0
    except SilvapointError as error:
        assert name in str(error)


@given(listing=JSON)
def test_any_virtual_point_cloud_is_read_or_refused_by_name(tmp_path_factory, listing):
    path = tmp_path_factory.getbasetemp() / "tiles.vpc"
    path.write_text(json.dumps(listing))
    try:
        assert all(tile.is_relative_to(path.parent) for tile in tile_paths([path]))
    except SilvapointError as error:
        assert "tiles.vpc" in str(error)


@pytest.mark.parametrize("tool", ["segment", "qsm", "fuels"])
@pytest.mark.parametrize("claimed", [12_000_000, 2**62])
def test_a_header_that_claims_too_many_points_is_refused(tool, claimed, tree, tmp_path):
    silvapoint.write_cloud(path := tmp_path / "in.laz", tree)
    content = bytearray(path.read_bytes())
    struct.pack_into("<Q", content, 247, claimed)
    path.write_bytes(content)
    with pytest.raises(SilvapointError, match="damaged"):
        getattr(silvapoint, tool)(path, tmp_path / ("out.laz" if tool == "segment" else "out"))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("away", [[300, 0, 0], [3000, 3000, 0], [0, 0, -4000], [1e6, 0, 0]])
@pytest.mark.parametrize("all_wood", [False, True])
def test_a_stray_point_changes_no_tree(away, all_wood, tmp_path):
    xyz, volume = SHAPES["cylinder"]()
    result = silvapoint.qsm(np.vstack([away, xyz]), tmp_path, all_wood=all_wood)
    assert (
        list(result.trees["volume_m3"]) == pytest.approx([volume], rel=0.03)
        and not result.tree_id[0]
    )


@pytest.mark.parametrize("tool", [silvapoint.qsm, silvapoint.fuels])
@pytest.mark.parametrize(
    "xyz", [np.empty((0, 3)), np.ones((1, 3)), np.ones((500, 3)), np.full((50, 3), np.nan)]
)
def test_a_cloud_without_a_shape_gets_a_message(tool, xyz):
    with pytest.raises(SilvapointError, match="points can be used"):
        tool(xyz)


def test_bare_ground_has_no_fuel_and_no_trees(tmp_path):
    xyz = np.random.default_rng(0).random((40_000, 3)) * [10, 10, 0.01]
    result = silvapoint.fuels(xyz, tmp_path)
    assert set(result.fuel_class) == {1} and not result.metrics.classes["mass_kg"].any()
    with pytest.raises(SilvapointError, match="No stem"):
        silvapoint.qsm(xyz)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_the_names_of_files_and_fields_stay_text(tree, tmp_path):
    scan = tmp_path / "in" / f"{MARKUP}.laz"
    silvapoint.write_cloud(scan, Cloud(tree.xyz, {MARKUP: tree.fields["true_component"]}))
    silvapoint.qsm(scan.parent, tmp_path / "trees")
    silvapoint.fuels(scan.parent, tmp_path / "fuels")
    labelled, copy = tmp_path / f"{MARKUP}.csv", tmp_path / "shown.copc.laz"
    silvapoint.segment(scan, labelled, field_prefix=MARKUP, display_copy=copy)
    silvapoint.segment(scan, tmp_path / scan.name)
    silvapoint.evaluate(tmp_path / scan.name, MARKUP, tmp_path / "scores.html")
    pages = list(map(Page, tmp_path.rglob("*.html")))
    assert len(pages) == 3 and all(
        "script" not in page.tags and MARKUP in page.text for page in pages
    )
    for table in (labelled, tmp_path / "trees/trees.csv", tmp_path / "fuels/plots.csv"):
        with table.open(encoding="utf-8", newline="") as stream:
            marked = [cell for row in csv.reader(stream) for cell in row if MARKUP in cell]
        assert marked and all(cell.startswith("'=") for cell in marked)
    style = ElementTree.parse(copy.with_suffix(".qml")).find("renderer")
    assert style.get("attribute") == MARKUP + "component"
