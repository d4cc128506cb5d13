"""Field sheets, scanner positions and groups as people type them give the right values."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from silvapoint import SilvapointError, messages
from silvapoint.evaluation.groups import groups_of
from silvapoint.fuel.scanners import read_scanners, scans_of
from silvapoint.io import Cloud, tables
from silvapoint.io.names import name_key, unify_spelling
from silvapoint.trees.harvest import beside, read_measured

METRES, FEET, US_FEET = (np.full(3, unit) for unit in (1, 0.3048, 1200 / 3937))


@pytest.fixture(autouse=True)
def told():
    with messages.collected(pass_on=False) as collected:
        yield collected


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "sheet.csv").write_bytes(text.encode(encoding))
        return tmp_path / "sheet.csv"

    return save


@pytest.fixture
def measured(saved):
    return lambda *content: read_measured(saved(*content), "volume_over_7_5cm_m3")


def warned(told):
    return " ".join(messages.warnings_among(told))


def trees_at(*positions):
    x, y = np.transpose(positions)
    return {"tree_id": np.arange(len(x)) + 1, "status": np.full(len(x), "ok"), "x": x, "y": y}


@pytest.mark.parametrize(
    ("heading", "name", "value"),
    [
        ("DBH (cm)", "dbh_m", 0.2),
        ("dbh_cm", "dbh_m", 0.2),
        ("dbh.mm", "dbh_m", 0.02),
        ("DBH in cm", "dbh_m", 0.2),
        ('"DBH\n(cm)"', "dbh_m", 0.2),
        ("Diameter [in]", "dbh_m", 0.508),
        ("Height (ft)", "height_m", 6.096),
        ("Crown base height (m)", "crown_base_m", 20),
        ("Volume (m³)", "volume_m3", 20),
        ("Volume (dm3)", "volume_m3", 0.02),
        ("StemVolume (cu. ft)", "stem_volume_m3", 0.56633693),
        ("Volume over 7.5 cm (L)", "volume_over_7_5cm_m3", 0.02),
        ("volume_over_10cm_m3", "volume_over_10cm_m3", 20),
        ("Biomass (t)", "biomass_kg", 20_000),
        ("AGB_lb", "biomass_kg", 9.0718474),
    ],
)
def test_headings_give_the_quantity_in_our_unit(heading, name, value, measured, told):
    sheet = measured(f"x,y,{heading}\n1,2,20\n")
    assert sheet.keys() == {"x", "y", "metres_per_unit", name} and not warned(told)
    assert sheet[name] == pytest.approx([value])


def test_the_user_is_told_what_was_read_and_ignored(measured, told):
    measured("Tree No.,Easting,Northing,DBH (cm),height_m,Note\n7,1,2,20,9,forked\n")
    assert [str(message) for message in told] == [
        "sheet.csv: Read 'Easting' as x, 'Northing' as y, 'DBH (cm)' as dbh_m, height_m. "
        "Ignored: 'Tree No.', 'Note'."
    ]


@pytest.mark.parametrize(
    ("heading", "cause"),
    [
        ("DBH", "no unit"),
        ("DBH (hands)", "unknown unit"),
        ("Volume (m³/ha)", "unknown unit"),
        ("Girth (cm)", "If it is dbh_m"),
        ("DBH 2019 (cm)", "If it is dbh_m"),
    ],
)
def test_a_doubtful_column_is_not_guessed_at(heading, cause, measured, told):
    assert measured(f"x,y,height_m,{heading}\n1,2,9,20\n").keys().isdisjoint({"dbh_m", "volume_m3"})
    assert f"'{heading}' was ignored" in warned(told) and cause in warned(told)
    with pytest.raises(SilvapointError, match=cause):
        measured(f"x,y,{heading}\n1,2,20\n")


def test_two_columns_for_one_quantity_are_not_silently_chosen_between(measured, told):
    for headings in ("DBH (cm),Diameter (in)", "dbh_m,dbh_m"):
        with pytest.raises(SilvapointError, match="both give dbh_m"):
            measured(f"x,y,{headings}\n1,2,20,8\n")
    assert measured("x,y,DBH (cm),dbh_m\n1,2,20,0.3\n")["dbh_m"] == [0.3]
    assert "'DBH (cm)' was ignored" in warned(told)


def test_positions_outrank_field_tags(measured):
    sheet = measured("Tree ID,Northing,Easting,dbh_m\n1,0,9,0.3\n2,4,0,0.2\n2,,,0.1\nA7,50,50,1\n")
    assert beside(trees_at((0, 4), (9, 0)), sheet, METRES)["measured_dbh_m"].tolist() == [0.2, 0.3]


@pytest.mark.parametrize(
    "positions",
    ["Latitude,Longitude", "Easting,Note", "x (deg),y (deg)", "Azimuth,Distance", "x_l93,y_l93"],
)
def test_tags_never_stand_in_for_unusable_positions(positions, measured):
    with pytest.raises(SilvapointError, match="not both x and y"):
        measured(f"tree_id,{positions},dbh_m\n1,45,6,0.3\n")


def test_without_positions_numbers_match_and_field_numbers_are_doubted(measured, told):
    for heading, doubted in (("tree_id", False), ("Tree No.", True)):
        sheet = measured(f"{heading},dbh_m,Crown east (m)\n2,0.2,3\n1,0.3,4\n")
        assert list(beside(trees_at((0, 4), (9, 0)), sheet, METRES)["measured_dbh_m"]) == [0.3, 0.2]
        assert bool(warned(told)) == doubted
    with pytest.raises(SilvapointError, match=r"Line 3: '1' .* more than once"):
        measured("tree_id,dbh_m\n1,0.2\n1,0.3\n")


@pytest.mark.parametrize("cloud", [METRES, FEET, US_FEET])
def test_coordinates_in_a_stated_unit_fit_a_cloud_in_any(cloud, measured, saved):
    metres = np.array([609_600.0, 1_219_200.0, 300.0])
    in_cloud = metres / cloud
    feet = metres / (FEET if cloud is METRES else cloud)
    for unit, (x, y, z) in {"": in_cloud, "(m)": metres, "(ft)": feet}.items():
        path = saved(f"X {unit},Y {unit},Elevation {unit},dbh_m\n{x},{y},{z},0.3\n")
        sheet = read_measured(path, "volume_over_7cm_m3")
        assert beside(trees_at(in_cloud[:2]), sheet, cloud)["measured_dbh_m"] == [0.3]
        assert read_scanners(path).in_metres(cloud)[0] == pytest.approx(metres, abs=1e-6, rel=0)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('x,y,biomass_kg\n1,1,"0,29"\n5,5,"1,250"\n', [0.29, 1.25]),
        ("x;y;biomass_kg\n1;1;1,250\n5;5;410\n", [1.25, 410]),
        ("x;y;biomass_kg\n1.5;1;1.250\n5;5;410\n", [1.25, 410]),
        ("x,y,biomass_kg\n1,1,1.250\n5,5,NA\n", [1.25, np.nan]),
        ('x,y,biomass_kg\n1,1,"1,250.5"\n5,5,"1,250,000"\n', [1250.5, 1_250_000]),
        ("x;y;biomass_kg\n1;1;1.250,5\n5;5;1\u202f250\n", [1250.5, 1250]),
        ("x;y;biomass_kg\n\u22121;1;1,2E+03\n5;5;,5\n", [1200, 0.5]),
    ],
)
def test_numbers_with_one_meaning_are_read(text, values, measured):
    assert measured(text)["biomass_kg"] == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y,biomass_kg\n5,5,410\n1,1,"1,250"\n', "Line 3: '1,250' .* could be 1250 or 1.25"),
        ('x,y,biomass_kg\n5,5,812.5\n1,1,"1,250"\n', "Line 3: '1,250' .* could be"),
        ("x\ty\tbiomass_kg\n1\t1\t1,250\n", "Line 2: '1,250' .* could be"),
        ("Plot 1\n\nx;y;biomass_kg\n5;5;81,5\n\n1;1;1.250\n", "Line 6: '1.250' .* could be"),
        ("x;y;biomass_kg\n1;1;1.250\n", "Line 2: '1.250' .* could be"),
        ("x\ty\tbiomass_kg\n1,5\t1\t1.250\n", "Line 2: '1.250' .* could be"),
        ('x,y,dbh_m,note\n1,1,0.2,"two\nlines"\n2,2,thick,\n', "Line 4: 'thick' .* not a number"),
        ("x,y,dbh_m\n1,1,1.2.3\n", "Line 2: '1.2.3' .* not a number"),
        ("x,y,dbh_m\n1,1,0,29\n", "Line 2 has more values than there are headings"),
        ("x,y,dbh_m\n1,1,-9999\n", "Line 2: '-9999' .* below 0"),
        ('x,y,dbh_m,note\n1,1,0.2,"open\n2,2,0.3,\n', "quotation mark"),
        ("x (ft),y,dbh_m\n1,1,0.2\n", "Only one of"),
    ],
)
def test_doubtful_values_are_refused_with_their_place(text, message, measured):
    with pytest.raises(SilvapointError, match=message):
        measured(text)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3), ("mac_roman", 3), ("utf-16", 1)])
def test_another_encoding_is_refused_with_the_remedy(encoding, line, saved):
    with pytest.raises(SilvapointError, match=rf"not UTF-8 text \(line {line},.*'CSV UTF-8'"):
        groups_of([Path("a.laz")], saved("file;site\r\na;Bern\r\nb;Börn\r\n", encoding))


def test_a_sheet_in_excels_plain_csv_is_read_where_no_accent_matters(saved):
    path = saved("X;Y;DBH (m);Volume (m³);Art;Höhe\r\n1;1;0,29;0,78;Föhre;3\r\n", "cp1252")
    with messages.collected(pass_on=False) as said:
        sheet = read_measured(path, "volume_over_10cm_m3")
    assert (sheet["dbh_m"][0], sheet["volume_m3"][0]) == (0.29, 0.78)
    assert r"Ignored: 'Art', 'H\xf6he'" in said[0].text


@given(
    rows=st.lists(st.tuples(*[st.integers(0, 10**8)] * 3), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    title=st.sampled_from(["", "sep={}\n", "Plot 7, Bärn; 2024\n\n", "Height\n", "# x\n{}\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    ending=st.sampled_from(["", "{}", "\n{}"]),
    bom=st.sampled_from(["", "\ufeff"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    order=st.permutations(range(3)),
)
def test_the_way_a_sheet_is_saved_changes_no_value(
    tmp_path_factory, rows, separator, mark, title, newline, ending, bom, case, order
):
    values = np.array(rows) / 100
    cells = [[case(name) for name in ("easting", "northing", "dbh (cm)")]]
    cells += [[f"{value:.2f}".replace(".", mark) for value in row] for row in values]
    quoted = [[f'"{row[k]}"' if separator in row[k] else row[k] for k in order] for row in cells]
    lines = [separator.join(row) + ending.format(separator) for row in quoted]
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_text(bom + title.format(separator) + "\n".join(lines), "utf-8", newline=newline)
    sheet = read_measured(path, "volume_over_7cm_m3")
    read = np.column_stack([sheet["x"], sheet["y"], sheet["dbh_m"] * 100])
    assert read == pytest.approx(values, rel=1e-12)


def test_an_oversized_table_is_refused_unread(saved):
    path = saved("x,y,z\n")
    with path.open("r+b") as stream:
        stream.truncate(tables.LARGEST + 1)
    with pytest.raises(SilvapointError, match="limit for a table of 200 MB"):
        read_scanners(path)
    with pytest.raises(SilvapointError, match="50 million cells"):
        read_scanners(saved("x,y,z" + "," * 1000 + "\n" * 100_000))


@pytest.mark.parametrize("heading", ["scan_id", "point_source_id", "id", "Scan", "Scan No."])
def test_scanners_keep_their_numbers(heading, saved):
    scanners = read_scanners(saved(f"{heading},Easting,Northing,Elevation\n3,1,2,3\n1,4,5,6\n"))
    cloud = Cloud(np.zeros((3, 3)), {"point_source_id": np.array([1, 3, 1])})
    assert scanners.positions[scans_of(cloud, scanners), 0].tolist() == [4, 1, 4]


def test_the_heading_chooses_between_a_clouds_two_scan_fields(saved):
    fields = {"scan_id": np.array([1, 2]), "point_source_id": np.array([2, 1])}
    for heading, ids in fields.items():
        scanners = read_scanners(saved(f"{heading},x,y,z\n1,0,0,0\n2,5,5,5\n"))
        assert (scans_of(Cloud(np.zeros((2, 3)), fields), scanners) == ids - 1).all()


def test_scanners_are_not_numbered_by_their_row(saved):
    with pytest.raises(SilvapointError, match="Add a column scan_id"):
        read_scanners(saved("x,y,z\n0,0,1\n5,2,1\n"))
    assert read_scanners(saved("x,y,z\n0,0,1\n")).positions.tolist() == [[0, 0, 1]]


def test_names_of_groups_stay_text(saved):
    names = ["NA", "None", "007", "7", "1.0", "nan", "Bärn", "Börn"]
    path = saved("File,Site\n" + "".join(f"{k},{name}\n" for k, name in enumerate(names)))
    assert groups_of([Path(f"{k}.laz") for k in range(len(names))], path) == {"site": names}


def test_files_and_groups_are_known_in_any_spelling(saved):
    path = saved("file,site\nFORÊT\u00a01.LAZ,Ble\u0301re\u0301\nb,Bléré\nc.ply,bléré\u200b\nd,\n")
    files = [Path(name) for name in ("fore\u0302t 1.laz", "b.laz", "c.laz", "d.laz")]
    assert groups_of(files, path) == {"site": ["Bléré", "Bléré", "Bléré", "(none)"]}


def test_folders_tell_files_of_one_name_apart(saved):
    files = [Path("data/south/a.laz"), Path("data/north/a.laz")]
    path = saved("file,site\nnorth\\a.laz,N\nsouth/a.laz,S\n")
    assert groups_of(files, path) == {"site": ["S", "N"]}
    with pytest.raises(SilvapointError, match=r"Line 3: 'a' .* other groups on line 2"):
        groups_of(files, saved("file,site\na,N\na,S\n"))


def test_folders_are_named_from_their_common_parent(tmp_path):
    files = [tmp_path / name for name in ("2023/north/a.laz", "2024/north/a.laz", "2024/b.laz")]
    assert groups_of(files, None) == {"folder": ["2023/north", "2024/north", "2024"]}
    assert groups_of(files[:1], None) == groups_of([], None) == {}


@given(st.lists(st.text("aAäÄö\u0308 \u00a0ß", max_size=4), max_size=8))
def test_unified_names_are_equal_exactly_if_their_keys_are(names):
    unified = unify_spelling(names)
    assert [name_key(name) for name in unified] == [name_key(name) for name in names]
    assert len(set(unified)) == len({name_key(name) for name in names})


def test_pandas_is_loaded_only_to_read_a_table(tmp_path):
    code = (
        "import sys, pathlib, numpy, silvapoint.tools.cli, silvapoint.fuel.scanners\n"
        "from silvapoint.evaluation.groups import groups_of\n"
        "from silvapoint.io.table_writer import write_table\n"
        "groups_of([pathlib.Path('a/b.laz')], None)\n"
        "write_table(pathlib.Path('t.csv'), {'a': numpy.ones(1)})\n"
        "print('pandas' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"False"


def test_ditto_marks_never_join_rows_but_a_note_may_span_lines(saved):
    def read(text):
        return read_measured(saved(text), "volume_over_10cm_m3")

    with pytest.raises(SilvapointError, match="line 3 joins it to line 4"):
        read('x,y,Species,DBH (cm)\n9,7,Pine,28\n3,3,",25\n6,4,",21\n')
    sheet = read('x,y,Note,DBH (cm)\n9,7,"forked,\nleaning",28\n3,3,,25\n')
    assert sheet["dbh_m"] == pytest.approx([0.28, 0.25])


def test_positions_in_other_words_never_fall_back_on_the_tags(saved):
    limit = "volume_over_10cm_m3"
    sheet = read_measured(saved("Tree No.;Rechtswert;Hochwert;BHD (cm)\n2;9;7;28\n"), limit)
    assert (sheet["x"][0], sheet["y"][0]) == (9, 7) and "tree_id" not in sheet
    for headings in ("Dist (m),Az", "Ost,Nord"):
        with pytest.raises(SilvapointError, match="not both x and y"):
            read_measured(saved(f"tree_id,{headings},DBH (cm)\n2,9,7,28\n"), limit)
