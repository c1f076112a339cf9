"""One small table in the many forms that people save it in, and short ways to read it."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd

from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.records import read_runs
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Settings

LIMITS = Settings()
NAMES = ["Dicke µm", "load", "stress"]
ROWS = [[0.5, 1500.0, 12.25], [0.75, 2500.5, np.nan], [1.125, -30.0, 1.5e-5]]
CLEAN = "Dicke µm,load,stress\n0.5,1500,12.25\n0.75,2500.5,\n1.125,-30,1.5e-5\n"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
BLANKS = '"Dicke µm"  load stress\n  0.5 1500   12.25 \n 0.75\t2500.5 NaN\n1.125 -30 1.5e-5\n'


def define(inputs, outputs, **more):
    inputs, outputs = (
        [each if isinstance(each, dict) else {"name": each} for each in names]
        for names in (inputs, outputs)
    )
    return Definition.model_validate({"name": "s", "inputs": inputs, "outputs": outputs, **more})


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


def chosen_file(name, header, rows):
    """A CSV file, as a browser's file chooser takes it."""
    lines = [",".join(map(str, row)) for row in rows]
    return {"name": name, "mimeType": "text/csv", "buffer": "\n".join([header, *lines]).encode()}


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
    "a category called total": labelled("pressure", "total", "total", "total"),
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
