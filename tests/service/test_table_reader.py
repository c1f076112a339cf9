"""A table as people save it gives the rows of a clean one, or a message that says why not."""

import csv
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats.tables.preview import preview
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.records import read_runs, run_columns
from gpserve.formats.tables.writer import write_csv
from gpserve.rows import Dataset
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Settings

LIMITS = Settings()
NAMES = ["Dicke µm", "load", "stress"]
ROWS = [[0.5, 1500.0, 12.25], [0.75, 2500.5, np.nan], [1.125, -30.0, 1.5e-5]]
CLEAN = "Dicke µm,load,stress\n0.5,1500,12.25\n0.75,2500.5,\n1.125,-30,1.5e-5\n"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
BLANKS = '"Dicke µm"  load stress\n  0.5 1500   12.25 \n 0.75\t2500.5 NaN\n1.125 -30 1.5e-5\n'
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def define(inputs, outputs):
    inputs, outputs = (
        [each if isinstance(each, dict) else {"name": each} for each in names]
        for names in (inputs, outputs)
    )
    return Definition.model_validate({"name": "s", "inputs": inputs, "outputs": outputs})


def files(*contents, **options):
    encoded = (each.encode() if isinstance(each, str) else each for each in contents)
    return Files({f"file{number}": each for number, each in enumerate(encoded, 1)}, **options)


def read(*contents, columns=NAMES, limits=LIMITS, **options):
    """All columns side by side. The last is the output."""
    batch, _ = read_runs(files(*contents, **options), define(columns[:-1], columns[-1:]), limits)
    return np.hstack([batch.x, batch.y])


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([None if cell != cell else cell for cell in row])
    book.save(content := io.BytesIO())
    return content.getvalue()


def with_part(content, name, change):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for each in old.namelist():
            new.writestr(each, change(old.read(each)) if each == name else old.read(each))
    return out.getvalue()


def labelled(*labels):
    return "".join(f"{a},{b}\n" for a, b in zip(labels, CLEAN.splitlines(), strict=True))


SHEET = "xl/worksheets/sheet1.xml"
WORKBOOK = workbook(runs=[NAMES, *ROWS])
SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big end": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": GERMAN.encode("cp1252"),
    "greek mu": CLEAN.replace("µ", "\u03bc"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": GERMAN,
    "decimal commas, tabs": GERMAN.replace(";", "\t"),
    "decimal commas, blanks": BLANKS.replace(".", ","),
    "decimal commas, quoted": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"') + '"',
    "thousands points": GERMAN.replace("1500", "1.500").replace("2500", "2.500"),
    "thousands commas": CLEAN.replace("1500", '"1,500"').replace("2500.5", '"2,500.5"'),
    "thousands spaces": GERMAN.replace("500", "\u202f500"),
    "blanks": BLANKS,
    "aligned": "% Dicke µm    load    stress\n" + BODY.replace(",\n", ",NaN\n").replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "markdown": "|Dicke µm|load|stress|\n|---|--:|---|\n|"
    + "|\n|".join(BODY.split()).replace(",", "|")
    + "|",
    "fortran": CLEAN.replace("1500", "1.5D+03").replace("1.5e-5", "0.15d-04"),
    "unicode minus": CLEAN.replace("-30", "\u221230"),
    "capitals and blanks": " DICKE µm , Load,STRESS \n" + BODY,
    "title": "Bracket study, second try\n\n" + CLEAN,
    "title of as many words": "My bracket study\n" + BLANKS,
    "details": "Project,bracket\nRuns,3\nVersion,6.2\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "comments": '# a 6" bracket\n# ,"thickness,load\n' + CLEAN + "#1,2,3\n# 03/04/2026 09:12\n",
    "header in a comment": '% Model,b.mph\n% Date,"Mar 4, 2026"\n% ' + CLEAN,
    "units": f"{HEADER}\nµm,kN,MPa\n{BODY}",
    "groups": "inputs,,results\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "repeated header": CLEAN.replace("\n1.125", f"\n{HEADER}\n1.125"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "footer": CLEAN + "End of results\n",
    "total": labelled("run", "a", "b", "c") + "Total,2.375,3970.5,12.25\n",
    "labels with blanks": labelled("Design point", "DP 0", "DP 1", "DP 2").replace(",", "\t"),
    "remarks": f'{HEADER},remark\n0.5,1500,12.25\n0.75,2500.5,,"no\nluck"\n1.125,-30,1.5e-5\n',
    "pandas": pd.DataFrame(ROWS, columns=NAMES).to_csv(),
    **{
        f"failed as {gap}": CLEAN.replace("2500.5,", f"2500.5,{gap}")
        for gap in ("NaN", "#N/A", "-nan(ind)", "NA", "#DIV/0!")
    },
    "xlsx": WORKBOOK,
    "xlsx of text": workbook(runs=[line.split(";") for line in GERMAN.splitlines()]),
    "xlsx with notes": workbook(
        notes=[["By", "me"], ["Load", "in kN"]],
        runs=[["Bracket"], [], *([None, *row] for row in [NAMES, *ROWS])],
    ),
    "xlsx of the wrong extent": with_part(WORKBOOK, SHEET, lambda xml: xml.replace(b":C4", b":B2")),
}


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


@pytest.mark.parametrize("names", [["% load", "y"], ["#cells", "y"], ["a", "0.5"], ["a,b", "c;d"]])
def test_names_may_look_like_comments_numbers_or_separators(names):
    content = write_csv(zip(names, [[1.5, 3.0], [2.0, 4.0]], strict=True))

    assert_array_equal(read(content, columns=names), [[1.5, 2], [3, 4]])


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
    "line": (lambda: "a," * 1_000_000, "a line of more than"),
    "columns": (lambda: "a," * 6_000 + "y\n" + "1," * 6_000 + "2\n", "6,001 cells"),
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


finite = st.floats(allow_nan=False, allow_infinity=False)
words = st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"]), min_size=1, max_size=8)
words = words.map(str.strip).filter(bool)


@seeded
@given(
    st.lists(words, min_size=2, max_size=2, unique=True),
    st.lists(
        st.tuples(finite, finite | st.just(np.nan), st.floats(0, 9), words), min_size=1, max_size=4
    ),
)
def test_written_runs_are_read_back_exactly(names, rows):
    definition = define(names[:1], names[1:])
    x, y, y_std = np.array([row[:3] for row in rows]).T[:, :, None]
    runs = Dataset(np.arange(len(rows)), x, y, y_std, [row[3] for row in rows])

    batch, _ = read_runs(files(write_csv(run_columns(definition, runs))), definition, LIMITS)

    assert_array_equal([batch.x, batch.y, batch.y_std], [x, y, y_std])
    assert batch.labels == runs.labels


@seeded
@given(
    st.lists(st.tuples(*[st.floats(-1e7, 1e7)] * 3), min_size=1, max_size=4),
    st.sampled_from([",", ";", "\t", " ", "|"]),
    st.sampled_from(["{!r}", "{:.3f}", "{:,.2f}", "{:,.0f}", "{:.4E}"]),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_dialect_is_read_rightly_or_called_ambiguous(rows, separator, form, german, encoding):
    spelled = [[form.format(value) for value in row] for row in rows]
    expected = [[float(cell.replace(",", "")) for cell in row] for row in spelled]
    swap = str.maketrans(".,", ",.") if german else {}
    writer = csv.writer(text := io.StringIO(), delimiter=separator)
    writer.writerows([NAMES, *([cell.translate(swap) for cell in row] for row in spelled)])
    content = text.getvalue().encode(encoding)

    assert_array_equal(read(content, decimal="," if german else "."), expected)
    # Without semicolons, whole numbers such as 1.250 look in every way like decimals.
    if not (german and form == "{:,.0f}" and separator != ";"):
        try:
            assert_array_equal(read(content), expected)
        except InvalidError as error:
            assert "could mean" in str(error)  # noqa: PT017 - either outcome is right


def assert_read_or_refused(content):
    try:
        found = preview(files(content).read(LIMITS))
        assert found.total >= len(found.rows) > 0
        assert np.isfinite(read(content)[:, :-1]).all()
    except (InvalidError, TooLargeError):
        pass


pieces = st.sampled_from([*',;\t |"\n\r#%.-eD=', "1", "0", "250", "NaN", "Total", "mean", *NAMES])


@seeded
@given(st.binary(max_size=60) | st.lists(pieces, max_size=40).map("".join))
def test_any_bytes_are_read_or_refused(content):
    assert_read_or_refused(content)


edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), pieces), min_size=1, max_size=3)


def edited(content, changes):
    for place, length, new in changes:
        at = int(place * len(content))
        content = content[:at] + new.encode() + content[at + length :]
    return content


@seeded
@given(st.sampled_from(list(SAVED)), edits)
def test_a_damaged_table_is_read_or_refused(form, changes):
    assert_read_or_refused(edited(files(SAVED[form]).contents["file1"], changes))


@settings(seeded, max_examples=60)
@given(st.sampled_from([SHEET, "xl/workbook.xml", "[Content_Types].xml"]), edits)
def test_a_workbook_with_a_damaged_part_is_read_or_refused(part, changes):
    assert_read_or_refused(with_part(WORKBOOK, part, lambda xml: edited(xml, changes)))
