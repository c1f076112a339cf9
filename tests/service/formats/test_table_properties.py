"""Whatever the bytes, a table is read rightly or refused."""

import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats.tables.listings import run_columns
from gpserve.formats.tables.preview import preview
from gpserve.formats.tables.records import read_runs
from gpserve.formats.tables.writer import write_csv
from gpserve.schemas.rows import Dataset
from harness.tables import (
    LIMITS,
    NAMES,
    SAVED,
    SHEET,
    WORKBOOK,
    define,
    files,
    read,
    with_part,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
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
