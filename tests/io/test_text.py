from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from silvapoint import SilvapointError, read_cloud, write_cloud
from silvapoint.io import Cloud
from silvapoint.messages import collected, warnings_among

POINTS = [[476773.25, 5429145.5, 263.125], [476772.0, 5429146.75, -2.5], [476775.5, 5429148.0, 0.0]]
LABELS = [1, 0, 1]


def read(folder, text, name="points.txt"):
    (folder / name).write_bytes(text.encode())
    return read_cloud(folder / name)


HEADERS = [
    None,
    ("x", "y", "z"),
    ("//X", "Y", "Z"),
    ('"X"', '"Y"', '"Z"'),
    ("Easting", "Northing", "Elevation"),
    ("X (m)", "Y (m)", "Z (m)"),
    ("# x", "y", "z"),
]
STYLES = [*product([" ", "   ", "\t", ";", "|"], ".,"), (",", "."), (", ", ".")]


@settings(max_examples=300)
@given(
    style=st.sampled_from(STYLES),
    names=st.sampled_from(HEADERS),
    title=st.sampled_from(["", "Plot 7, scanned in 2024\n", "# exported\n\n", 'Forêt 12" dbh\n']),
    mark=st.sampled_from(["", "\ufeff"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    gaps=st.booleans(),
)
def test_text_as_people_save_it(tmp_path_factory, style, names, title, mark, newline, gaps):
    separator, decimal = style
    rows = [
        [str(v).replace(".", decimal) for v in [*p, k]] for p, k in zip(POINTS, LABELS, strict=True)
    ]
    lines = [separator.join(row) for row in ([[*names, "Wood"]] if names else []) + rows]
    if gaps:
        lines[2:2] = ["", separator * 3]
    text = mark + title + "\n".join(lines) + "\n"
    cloud = read(tmp_path_factory.mktemp("text"), text.replace("\n", newline))
    assert cloud.xyz.tolist() == POINTS
    assert cloud.require("wood" if names else "column_4").tolist() == LABELS


@pytest.mark.parametrize(
    "text",
    [
        "id,z,name,x,y\n7,3,oak,1,2\n8,6,ash,4,5\n",
        '"x" "y" "z"\n"1" 1 2 3\n"2" 4 5 6\n',
        '"V1" "V2" "V3"\n1 2 3\n4 5 6\n',
        "//X Y Z Scalar field\n1 2 3 9\n4 5 6 9\n",
        "//X,Y,Z\n2\n1,2,3\n4,5,6\n",
        'x,y,z\n"1,0","2,0","3,0"\n"4,0","5,0","6,0"\n',
        "x;y;z;\n1;2;3;\n4;5;6;\n",
        "sep=;\nx;y;z\n1e0;2;+3\n4;5.;6\n",
    ],
)
def test_columns_are_found(tmp_path, text):
    assert read(tmp_path, text).xyz.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_pts_with_several_scans(tmp_path):
    cloud = read(tmp_path, "1\n1 2 3 -900 10 20 30\n2\n4 5 6 7 1 2 3\n7 8 9 0 0 0 0\n", "a.pts")
    assert cloud.xyz[:, 0].tolist() == [1, 4, 7]
    assert (cloud.fields["intensity"][0], cloud.fields["blue"][0]) == (-900, 30)


def test_feet_in_the_header(tmp_path):
    assert read(tmp_path, "x_ft,y_ft,z_ft\n1,2,3\n").frame.vertical == 0.3048


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3\n4 5 6\n7 8", "line 3 has 2 values"),
        ("1 2\n4 5 6\n7 8 9\n", "line 1 has 2 values"),
        ("1 2 3\n4 5 6\n7 8 9 10\n", "line 3 has 4 values"),
        ("x,y,z\n1,2,3\n4,five,6\n7,8,9\n", "Line 3 has 'five'"),
        ("x,y,z\n#REF!,2,3\n4,5,6\n7,8,9\n", "Line 2 has"),
        ("5\n1 2 3\n4 5 6\n", "5 points, but holds 2"),
        ("x,y,z\n1,5,2,5,3,5\n", "semicolons"),
        ("id,lat,lon,depth\n1,2,3,4\n", "which columns"),
        ("".join(f"{k} 1.5 2.5 3.5\n" for k in range(200)), "counts the rows"),
        ("nothing here\n", "No row of x, y and z"),
        ("1\x00 \x002\x00", "UTF-8"),
    ],
)
def test_bad_text_names_its_cause(tmp_path, text, cause):
    with pytest.raises(SilvapointError, match=cause):
        read(tmp_path, text)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    cloud = Cloud(np.array([[1.0, -2, 3]]), {"=note": np.array(["=1+1"])})
    write_cloud(tmp_path / "out.csv", cloud)
    assert (tmp_path / "out.csv").read_text() == "x,y,z,'=note\n1.0,-2.0,3.0,'=1+1\n"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("0,1,2\n", "{x},{y},{z}"),
        ("0 1 2 3\n", "{x} {y} {z} 1"),
        (",0,1,2\n", "{k},{x},{y},{z}"),
        ("Unnamed: 0,0,1,2,3\n", "{k},{x},{y},{z},1"),
        (",x,y,z\n", "{k},{x},{y},{z}"),
        ('"","V1","V2","V3"\n', '"{k}",{x},{y},{z}'),
        ('"";"X1";"X2";"X3"\n', '"{k}";{x};{y};{z}'),
        ('"V1" "V2" "V3"\n', '"{k}" {x} {y} {z}'),
        ("x,y,z,450,550\n", "{x},{y},{z},1,2"),
        ("", "7 {k} {x} {y} {z} 9 9 9"),
    ],
)
@pytest.mark.parametrize("copies", [1, 70])
def test_numbered_headings_and_rows_are_not_coordinates(tmp_path, header, row, copies):
    rows = [row.format(k=k, x=x, y=y, z=z) for k, (x, y, z) in enumerate(POINTS * copies)]
    assert read(tmp_path, header + "\n".join(rows)).xyz.tolist() == POINTS * copies


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0 1.5 2.5 3.5 200\n0 1 1.6 2.6 3.6 210\n", "row and column"),
        ("".join(f"{k * k} 1.5 2.5 3.5\n" for k in range(200)), "counts the rows"),
        ("V1,V2,V3,V4\n" + "".join(f"{k},1.5,2.5,3.5\n" for k in range(200)), "counts the rows"),
    ],
)
def test_columns_that_may_not_be_coordinates_need_a_header(tmp_path, text, cause):
    with pytest.raises(SilvapointError, match=cause):
        read(tmp_path, text)


def test_a_column_named_x_is_x_even_if_it_counts(tmp_path):
    text = "x y z label\n" + "".join(f"{k} 1.5 2.5 1\n" for k in range(200))
    assert read(tmp_path, text).xyz[:, 0].tolist() == list(range(200))


@pytest.mark.parametrize(
    ("text", "warned"),
    [("x,y,z,site\n1,2,3,Bärn\n", 1), ("x,y,z,Höhe\n1,2,3,4\n", 1), ("# Forêt\n1,2,3\n", 0)],
)
def test_undecodable_letters_are_reported_if_they_are_data(tmp_path, text, warned):
    (tmp_path / "a.csv").write_text(text, encoding="cp1252")
    with collected(pass_on=False) as messages:
        assert read_cloud(tmp_path / "a.csv").xyz.tolist() == [[1, 2, 3]]
    assert sum("a.csv is not UTF-8" in text for text in warnings_among(messages)) == warned
