"""Our tables open in a spreadsheet as they were meant, and we read them back."""

import codecs
import csv
import io

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from silvapoint.io.table_headings import Column
from silvapoint.io.table_writer import write_csv, write_table
from silvapoint.io.tables import read_table

TEXT_TYPES = [str, object, np.dtypes.StringDType()]


def written(columns):
    stream = io.BytesIO()
    write_csv(stream, columns)
    return stream.getvalue()


def test_an_ascii_table_has_no_mark_and_short_numbers():
    columns = {"a": np.array([1, -2]), "b": np.float32([0.1, np.nan]), "c": np.array([-0.1, 1e6])}
    assert written(columns) == b"a,b,c\n1,0.1,-0.1\n-2,nan,1000000.0\n"


@pytest.mark.parametrize("dtype", TEXT_TYPES)
def test_accents_anywhere_bring_a_byte_order_mark(dtype):
    late = np.array(["oak"] * 30_000 + ["Chêne"], dtype)
    assert written({"a": late}) == codecs.BOM_UTF8 + b"a\n" + b"oak\n" * 30_000 + "Chêne\n".encode()
    assert written({"é": late[:1]}) == "é\noak\n".encode("utf-8-sig")


@pytest.mark.parametrize("dtype", [*TEXT_TYPES, bytes])
def test_text_is_never_a_formula(dtype):
    assert written({"=a": np.array(["=1+1", "@b", "c"], dtype)}) == b"'=a\n'=1+1\n'@b\nc\n"


def test_file_names_that_are_not_text_stay_apart():
    content = written({"file": np.array(["B\udce4rn", "B\udcf6rn"])})
    assert content.decode("utf-8-sig").split() == ["file", r"B\udce4rn", r"B\udcf6rn"]


@given(st.lists(st.text('aé森=-,;"\n 0', min_size=1).map(str.strip), min_size=1, max_size=6))
def test_written_text_is_read_back(tmp_path_factory, names):
    # Text whose lines each look like a row cannot be told from ditto marks, and is refused.
    assume(not any("," in name and set(name) & set("\r\n") for name in names))
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(path, {"id": np.arange(len(names)), "name": np.array(names)})
    column = Column("name", "name")
    assert read_table(path, [column], "names").text(column) == names
    with path.open(encoding="utf-8-sig", newline="") as stream:
        assert not any(row["name"].startswith(("=", "-")) for row in csv.DictReader(stream))
