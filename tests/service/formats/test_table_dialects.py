"""What particular programs write, and tables that come in several files."""

import io
import re
import zipfile

import pytest
from numpy.testing import assert_array_equal

from gpserve.errors import InvalidError
from harness.tables import LIMITS, NAMES, ROWS, SHEET, WORKBOOK, files, read, with_part, workbook

WRITTEN = {
    "tecplot": 'TITLE = "Duct 2"\nVARIABLES = "a","b c","y"\nZONE T="one"\n 1, 2, 3\n 4, 5, 6\n',
    "tecplot, a name a line": 'VARIABLES = "a"\n"b c"\n"y"\nZONE T="one"\nI=1, F=POINT\n1 2 3\n'
    'ZONE T="two", I=1\n4 5 6\n',
    "spice": "b c\ty\nStep Information: a=1  (Run: 1/2)\n2\t3\n"
    "Step Information: a=4000m  (Run: 2/2)\n5\t6\n",
    "abaqus": "****\nField Output Report, written today\n\nSource 1\n--------\n\n"
    "   a     b c       y\n      @Loc 1  @Loc 1\n--------------------\n   1       2       3\n"
    "   4       5       6\n\n  Minimum    2    3\n   At Node   1    1\n\n  Total    7    9\n",
    "r": '"a" "b c" "y"\n"3" 1 2 3\n"7" 4 5 6\n',
    "r with semicolons": '"a";"b c";"y"\n"low";1;2;3\n"high";4;5;6\n',
    "workbench, cut down": "P1 - a,P2 - b c,P3 - y,P4 - z\nP1,P2,P3\n1,2,3\n4,5,6\n",
    "workbench": "# ,P1 - a [mm],P2 - b c,P3 - y [MPa]\nName,P1,P2,P3\nDP 0,1,2,3\nDP 1,4,5,6\n",
}


@pytest.mark.parametrize("program", WRITTEN)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_programs_own_layout_is_read(program, line_end):
    content = WRITTEN[program].replace("\n", line_end)

    assert files(content).read(LIMITS).names[-3:] == ("a", "b c", "y")
    assert_array_equal(read(content, columns=["a", "b c", "y"]), [[1, 2, 3], [4, 5, 6]])


def test_row_names_with_no_quotes_must_count_the_rows():
    assert_array_equal(read("a y\n1 5 6\n2 7 8\n3 9 1\n", columns=["a", "y"])[0], [5, 6])
    with pytest.raises(InvalidError, match="Line 2 has 3 cells"):
        read("a y\n1 5 6\n4 7 8\n3 9 1\n", columns=["a", "y"])


def test_tecplot_blocks_are_refused_since_their_lines_are_no_rows():
    with pytest.raises(InvalidError, match=r"Line 2 .* DATAPACKING=POINT"):
        read("VARIABLES = a, y\nZONE I=2, DATAPACKING=BLOCK\n1 2\n3 4\n", columns=["a", "y"])


def test_bracketed_vectors_are_numbers_in_turn():
    content = "# Time forces(pressure viscous)\n1\t((1 2 3) (4 5 6e0))\n2\t((0 0 0) (0 0 -1))\n"

    found = read(content, columns=["t", "f"], names=list("tabcdef"))

    assert_array_equal(found, [[1, 6], [2, -1]])


def test_a_comma_inside_a_headers_brackets_does_not_split_it():
    columns = ["Sweep (deg, input)", "Lift [N, total]"]

    assert_array_equal(read(", ".join(columns) + "\n1, 2\n", columns=columns), [[1, 2]])


@pytest.mark.parametrize("name", ["P1", "a", "a [mm]", "P1 - a", "P1 - a [mm]"])
def test_a_workbench_column_answers_to_each_of_its_names_but_only_in_its_unit(name):
    content = WRITTEN["workbench"]

    assert_array_equal(read(content, columns=[{"name": name, "unit": "mm"}, "P3"])[0], [1, 3])
    with pytest.raises(InvalidError, match="in 'mm', but it is declared in 'm'"):
        read(content, columns=[{"name": name, "unit": "m"}, "P3"])


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ("id,a\n1,10\n2,20\n3,30\n", "id,y\n3,33\n1,11\n2,22\n"),
        ("a,case\n10,x\n20,y\n30,z\n", "Case,y\nz,33\nx,11\ny,22\n"),
        ("ix,a\n1,10\n2,20\n3,30\n", "job,y\n3,33\n1,11\n2,22\n"),
        (",a\n0,10\n1,20\n2,30\n", ",y\n2,33\n0,11\n1,22\n"),
        ("a\n10\n20\n30\n", "y,a\n33,30\n11,10\n22,20\n"),
    ],
    ids=["ids", "labels", "ids under two names", "the index of pandas", "a repeated input"],
)
def test_files_are_paired_by_their_ids(inputs, outputs):
    assert_array_equal(read(inputs, outputs, columns=["a", "y"]), [[10, 11], [20, 22], [30, 33]])
    assert "whose order differs" in files(inputs, outputs).read(LIMITS).notes[0]


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ("id,a\n001,10\n002,20\n003,30\n", "id,y\n3,33\n1,11\n2,22\n"),
        ("run,a\n1,10\n2,20\n3,30\n", "id,y\n3.0,33\n1.0,11\n2.0,22\n"),
        ("a,run\n10,1\n20,2\n30,3\n", "y,run_id\n33,3\n11,1\n22,2\n"),
    ],
)
def test_ids_pair_files_however_they_are_written_and_wherever_they_stand(inputs, outputs):
    assert_array_equal(read(inputs, outputs, columns=["a", "y"]), [[10, 11], [20, 22], [30, 33]])


@pytest.mark.parametrize(
    ("header", "left", "right", "cause"),
    [
        ("id", "1 2 2 3", "3 2 2 1", "'2' occurs more than once"),
        ("id", "1 2 3 4", "4 2 2 1", "'id' is '3' in line 4 of the first"),
        ("case", "p q q s", "s r q p", "'q' occurs more than once"),
        ("id", "1   4", "4   1", "an empty cell occurs more than once"),
        ("index,case", "0,p 1,q 2,r", "0,r 1,q 2,p", "by 'index', and another by 'case'"),
    ],
)
def test_files_whose_ids_cannot_pair_them_are_not_paired_by_row(header, left, right, cause):
    inputs, outputs = (
        f"{header},{name}\n" + "".join(f"{key},{k}.5\n" for k, key in enumerate(ids.split(" ")))
        for name, ids in (("a", left), ("y", right))
    )
    with pytest.raises(InvalidError, match=cause):
        read(inputs, outputs, columns=["a", "y"])


def test_paired_files_must_hold_the_same_ids_and_a_bad_cell_is_found_in_its_own():
    with pytest.raises(InvalidError, match="'id' is '2' in line 3 of the first, but nowhere"):
        read("id,a\n1,10\n2,20\n", "id,y\n1,11\n5,55\n", columns=["a", "y"])
    with pytest.raises(InvalidError, match="file2: Line 2, column 'y'"):
        read("id,a\n1,10\n2,20\n", "id,y\n2,2x\n1,11\n", columns=["a", "y"])


def test_a_formula_that_was_never_calculated_is_found_in_prefixed_xml():
    def prefixed(xml):
        return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")

    content = with_part(workbook(s=[["a", "y"], [1, 2], [3, "=A3*2"]]), SHEET, prefixed)

    with pytest.raises(InvalidError, match="Line 3, column 'y': '=A3\\*2' is a formula"):
        read(content, columns=["a", "y"])


def test_a_strict_open_xml_workbook_is_read():
    def strict(xml):
        usual = rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
        return re.sub(usual, rb"purl.oclc.org/ooxml/\1/", xml)

    content = WORKBOOK
    for part in zipfile.ZipFile(io.BytesIO(WORKBOOK)).namelist():
        content = with_part(content, part, strict)

    assert_array_equal(read(content, columns=NAMES), ROWS)
