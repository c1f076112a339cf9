"""A table as people save it gives the rows of a clean one, or a message that says why not."""

import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats.tables.preview import preview
from gpserve.formats.tables.records import read_runs
from gpserve.formats.tables.writer import write_csv
from harness.tables import (
    LIMITS,
    NAMES,
    ROWS,
    SAVED,
    SHEET,
    WORKBOOK,
    define,
    files,
    read,
    with_part,
    workbook,
)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_rows(form):
    assert_array_equal(read(SAVED[form]), ROWS)


@pytest.mark.parametrize("form", SAVED)
def test_the_header_is_found_with_no_names_to_look_for(form):
    found = preview(files(SAVED[form]).read(LIMITS))

    numeric = [each.name.lower().replace("\u03bc", "µ") for each in found.columns if each.numeric]
    assert (numeric, found.total) == ([name.lower() for name in NAMES], 3)


REFUSED = {
    "text": ("a,y\n1,2\nabout 3,4\n", "Line 3, column 'a': 'about 3' is not a number"),
    "text output": ("a,y\n1,2\n3,4 MPa\n", "Line 3, column 'y': '4 MPa' is not a number"),
    "misprinted first row": ("a,y\n1x,2x\n3,4\n", "Line 2, column 'a'"),
    "misprinted last row": ("a,y\n1,2\n3x,4x\n", "Line 3, column 'a'"),
    "no input": ("a,y\n1,2\n,4\n", "Line 3, column 'a': an empty cell"),
    "error in the first column": ("a,y\n1,2\n#N/A,4\n", "Line 3, column 'a': '#N/A'"),
    "infinity": ("a,y\n1,inf\n", "Line 2, column 'y': 'inf' is not finite"),
    "overflow": ("a,y\n1,1e999\n", "Line 2, column 'y': '1e999' is too large"),
    "underscore": ("a,y\n1,2\n1_0,2\n", "'1_0' is not a number"),
    "date": ("a,y\n1,2\n2024-01,2\n", "'2024-01' is not a number"),
    "comma or thousands": ("a;y\n1,250;3\n", "Line 2, column 'a': '1,250' could mean 1.25 or 1250"),
    "point or thousands": ("a;y\n900;3\n1.250;4\n", "Line 3, column 'a': '1.250' could mean"),
    "a point among commas": ("a;y\n0,5;3\n1.250;4\n", "Line 3, column 'a': '1.250' could mean"),
    "bare decimal commas": ("a,y\n1,5,2,5\n", "Line 2 has 4 cells, but line 1 has 2"),
    "cut off": ("a,b,y\n1,2,3\n4,5", "Line 3 has 2 cells, but line 1 has 3"),
    "a blank between blanks": ("a b y\n1 2 3\n4   6\n7 8 9", "Line 3 has 2 cells"),
    "blanks in a name": ("a max y\n1 2\n3 4\n", "Line 2 has 2 cells"),
    "open quote": ('a,y,note\n1,2,"ok\n3,4,ok\n5,6,ok\n', "Line 2 opens a quote"),
    "second table": ("a,y\n1,2\ny,a\n3,4\n", "Line 3, column 'a': 'y'"),
    "runs above the header": ("1,2\n3,4\na,y\n5,6\n", "Line 1 holds numbers above the header"),
    "sum": ("a,y\n1,2\n2,3.5\n3,1\n4,1\n10,7.5\n", "Line 6 is the sum"),
    "mean": ("run,a,y\nA,1,2\nB,2,3\nC,6,7\nMean,3,4\nMax,6,7\n", "Line 5 is the mean"),
    "std": ("n,a,y\n1,0,0\n2,3,2\n3,6,7\nStdev,3,3.606\n", "Line 5 is the stdev"),
    "mean with no label": ("n,a,y\n1,0,0\n2,3,2\n3,7,8\n,3.33,3.33\n", "Line 5 is the mean"),
    "broken reference": ("a,y\n1,2\n3,#REF!\n", "'#REF!' is a spreadsheet's error"),
    "subtotal": ("n,a,y\nA,1,2\nSubtotal,1,2\nB,3,4\n", "Line 3 is labelled as a total"),
    "totals or runs": (
        "n,a,y\nstatic,1,2\ntotal,1,3\ntotal,3,4\n",
        "Line 4 is labelled as a total",
    ),
    "twice": ("a,y,a\n1,2,3\n", "Columns 1 and 3 could both be 'a'"),
    "missing column": ("a,z\n1,2\n", "no column for 'y'. Its columns are 'a', 'z'"),
    "no header": ("# from my solver\n1 2\n3 4\n", "No header names the 2 columns"),
    "no rows": ("a,y\n", "no rows of numbers"),
    "only comments": ("run,a,y\n#1,1,2\n#2,3,4\n", "start with # or % are comments"),
    "empty": (b"", "empty"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "Save it as xlsx, or as CSV"),
    "cut workbook": (WORKBOOK[:-40], "workbook is damaged"),
    "formula": (workbook(s=[["a", "y"], [1, "=A2*2"]]), "Line 2, column 'y': '=A2*2' is a formula"),
    "two sheets": (workbook(s=[["a", "y"], [1, 2]], t=[["a", "y"], [3, 4]]), "'s', 't' each hold"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_what_could_be_misread_is_refused_with_its_place_and_cause(fault):
    content, message = REFUSED[fault]

    with pytest.raises(InvalidError) as refusal:
        read(content, columns=["a", "y"])

    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;y\n1,250;3\n", {"decimal": ","}, [[1.25, 3]]),
        ("a;y\n1,250;3\n", {"decimal": "."}, [[1250, 3]]),
        ("a\ty\n1.250\t3\n", {"decimal": ","}, [[1250, 3]]),
        ("a;y\n1,250;0,5\n", {}, [[1.25, 0.5]]),
        ("a y\n1.250 0.1234-100\n", {}, [[1.25, 0.1234e-100]]),
        (REFUSED["two sheets"][0], {"sheet": "t"}, [[3, 4]]),
        (workbook(s=[["a", "y"], [1.234, "1.234,5"]]), {}, [[1.234, 1234.5]]),
        ("1 2\n3 4\n", {"names": ["y", "a"]}, [[2, 1], [4, 3]]),
        ("a\t\ty\n1\t2\n3\t\t\t4\n", {}, [[1, 2], [3, 4]]),
        ("run,a,y\nmin,1,1\nlow,2,3\nmean,3,4\nmax,5,9\n", {}, [[1, 1], [2, 3], [3, 4], [5, 9]]),
    ],
    ids=range(10),
)
def test_an_option_or_the_rest_of_the_file_settles_what_is_open(content, options, expected):
    assert_array_equal(read(content, columns=["a", "y"], **options), expected)


def test_case_counts_only_where_it_tells_names_apart():
    assert_array_equal(read("Y,T,t\n3,2,1\n", columns=["t", "T", "y"]), [[1, 2, 3]])
    assert_array_equal(read("T,t,y\n2,1,3\n", columns=["t", "y"]), [[1, 3]])
    with pytest.raises(InvalidError, match="no column for 'T'"):
        read("t,y\n1,3\n", columns=["t", "T", "y"])


def test_a_header_may_add_the_declared_unit_but_no_other():
    columns = [{"name": "L", "unit": "mm"}, "y"]

    assert_array_equal(read("L [mm],y\n1,2\n", columns=columns), [[1, 2]])
    with pytest.raises(InvalidError, match="no column for 'L'"):
        read("L [m],y\n1,2\n", columns=columns)


def test_a_row_of_units_must_agree_with_the_declared_ones():
    columns = [{"name": "A", "unit": "mm²"}, {"name": "y", "unit": "MPa"}]

    assert_array_equal(read("A,y\n[mm^2],[-]\n1,2\n", columns=columns), [[1, 2]])
    with pytest.raises(InvalidError, match="gives 'y' in 'Pa', but it is declared in 'MPa'"):
        read("A\n1\n", "y\nPa\n2\n", columns=columns)


def test_a_centre_point_that_equals_the_mean_is_a_run():
    assert len(read("n,a,y\n1,0,1\n2,4,9\n3,2,5\n4,2,5\n", columns=["a", "y"])) == 4


@pytest.mark.parametrize("names", [["% load", "y"], ["#cells", "y"], ["a", "0.5"], ["a,b", "c;d"]])
def test_names_may_look_like_comments_numbers_or_separators(names):
    content = write_csv(zip(names, [[1.5, 3.0], [2.0, 4.0]], strict=True))

    assert_array_equal(read(content, columns=names), [[1.5, 2], [3, 4]])


def test_a_header_in_a_comment_survives_a_spreadsheet():
    content = workbook(runs=[["% Model", "b.mph"], ["% a", "y"], [1, 2]])

    assert_array_equal(read(content, columns=["a", "y"]), [[1, 2]])


def test_files_are_paired_by_row():
    assert_array_equal(read('"a,1"\n1\n3\n', "y\n2\n4\n", columns=["a,1", "y"]), [[1, 2], [3, 4]])
    with pytest.raises(InvalidError, match="file1 has 2, file2 has 1"):
        read("a\n1\n3\n", "y\n2\n", columns=["a", "y"])


def test_what_is_left_out_is_reported():
    content = "id,a,y,y_std\n-,m,Pa,Pa\n1,1,2,9\n#2,3,4,9\n3,5,6,9\nTotal,6,8,18\n"

    batch, left_out = read_runs(files(content), define(["a"], ["y"]), LIMITS)

    assert batch.y_std is None
    assert left_out == {
        "ignored_columns": ["id", "y_std"],
        "notes": [
            "Left out as a comment: line 4.",
            "Left out as units: line 2.",
            "Left out as a footer or a total: line 6.",
        ],
    }


def test_a_preview_tells_counters_gaps_and_misprints():
    content = (
        "%eval_id interface load p y z\n1 NO_ID 1 5 NaN 1\n2 NO_ID 2 5 3 1o\n3 NO_ID 3 5 4 2\n"
    )

    number, text, load, p, y, z = preview(files(content).read(LIMITS)).columns

    assert (number.counter, load.counter, text.numeric) == (True, False, False)
    assert (p.constant, load.constant, y.missing, load.missing) == (True, False, 1, 0)
    assert (y.problem, z.problem) == (None, "Line 3, column 'z': '1o' is not a number.")


def test_no_cell_of_written_csv_is_a_formula():
    texts = ["=1+1", "+a", "-a", "@a", "\t=a", " =a"]

    written = write_csv([(text, [text]) for text in texts] + [("y", np.array([-1.5]))])

    header, row = csv.reader(io.StringIO(written))
    assert header[:-1] == row[:-1] == [f"'{text}" for text in texts]
    assert row[-1] == "-1.5"


TOO_LARGE = {
    "rows": (lambda: "a,y\n" + "1,2\n" * 500_000, "101,001 or more rows exceed the limit"),
    "lines": (lambda: "a,y\n1,2" + "\n" * 5_000_000, "longer than 1,100,000 lines"),
    "line": (lambda: "a," * 5_000_001, "a line of more than"),
    "columns": (lambda: "a," * 250_000 + "y\n" + "1," * 250_000 + "2\n", "250,001 cells"),
    "zip bomb": (lambda: with_part(WORKBOOK, SHEET, lambda _: b" " * 2**26), "unpacked workbook"),
    "empty cells": (
        lambda: with_part(WORKBOOK, SHEET, lambda x: x.replace(b"</row>", b"<c/>" * 1_100_000)),
        "too many cells",
    ),
    "far row": (
        lambda: with_part(
            WORKBOOK, SHEET, lambda x: x.replace(b'row r="4"', b'row r="9999999999"')
        ),
        "longer than 1,100,000 lines",
    ),
}


@pytest.mark.parametrize("excess", TOO_LARGE)
def test_reading_stops_at_a_limit(excess):
    make, message = TOO_LARGE[excess]

    with pytest.raises(TooLargeError, match=message):
        read(make(), columns=["a", "y"])


def test_a_workbook_expands_no_entities():
    def with_entity(xml):
        return b'<!DOCTYPE w [<!ENTITY a "1">]>' + xml.replace(b">0.5<", b">&a;<")

    with pytest.raises(InvalidError, match="damaged"):
        read(with_part(WORKBOOK, SHEET, with_entity))
