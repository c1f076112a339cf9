"""What `gpserve run` writes for a program, and what it reads back."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpserve.cli.driver.program import Program
from gpserve.cli.driver.results import NoResultError, Results
from gpserve.client.runners import Point
from gpserve.errors import InvalidError
from gpserve.schemas.surrogates import Definition

NAN = np.nan
INPUTS = [{"name": "load"}, {"name": "ribs", "type": "integer"}, {"name": "m", "levels": ["é; $x"]}]
SCALARS = [{"name": "stress"}, {"name": "max stress"}]
CURVE = [{"name": "u", "coordinates": {"t": [0.0, 1.0, 2.0]}}, {"name": "mass"}]
POINT = Point(7, np.array([0.1 + 0.2, 3.0, "é; $x"], object), None)
COMMAND = [sys.executable, "{load}", "{ribs}", "{m}"]


def define(outputs=SCALARS, **more):
    return Definition(name="s", inputs=INPUTS, outputs=outputs, **more)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_a_deck_comes_through_byte_for_byte(encoding):
    deck = "$ 20°C ${load} {} {print} {a: 1}\r\nf { %s }\r%s\n'%s'\r\n"
    Path("a.inp.template").write_bytes((deck % ("{load}", "{ribs:4d}", "{m}")).encode(encoding))

    Program(define(), [sys.executable], ["a.inp.template"]).prepare(POINT, Path("run"))

    filled = deck % ("0.30000000000000004", "   3", "é; $x")
    assert Path("run/a.inp").read_bytes() == filled.encode(encoding)


def test_a_case_is_copied_whole_and_a_rounded_value_is_the_one_that_is_stored():
    Path("case/system").mkdir(parents=True)
    Path("case/system/dict").write_text("{load:.3f}")
    Path("case/mesh").write_bytes(b"\0{load}\xff")
    Path("case/output").mkdir()
    Path("case/linked").symlink_to("system")
    Path("case/runs/.drivers").mkdir(parents=True)
    program = Program(define(), COMMAND, ["case"])

    point = program.as_written(POINT)
    command = program.prepare(point, Path("run"))

    assert (point.x[0], command[1:]) == (0.3, ["0.3", "3", "é; $x"])
    assert Path("run/system/dict").read_text() == Path("run/linked/dict").read_text() == "0.300"
    assert (Path("run/output").is_dir(), Path("run/runs").exists()) == (True, False)
    assert Path("run/mesh").read_bytes() == b"\0{load}\xff"


def test_files_that_are_here_are_found_but_a_runs_own_are_not(tmp_path):
    for name in ("solve.py", "deck", "out"):
        Path(name).touch()
    command = [*COMMAND, "solve.py", "deck", "out", "--mesh={here}/m", "job{run}"]

    words = Program(define(), command, ["deck"], "out").prepare(POINT, Path("run"))

    assert words[4:] == [str(tmp_path / "solve.py"), "deck", "out", f"--mesh={tmp_path}/m", "job7"]


@pytest.mark.parametrize(
    ("command", "deck", "words"),
    [
        (COMMAND, "{laod}", "deck has {laod}.*meant for 'load'"),
        (COMMAND, "{ Load }", "meant for 'load'"),
        (COMMAND[:2], "{m} {count}", "{count}.*meant for 'ribs'"),
        (COMMAND[:3], "${m}", "has [$]{m}.*meant for 'm'"),
        ([*COMMAND, "{nope}"], "", "The command has {nope}"),
        (COMMAND, "{load:4d}", "'load' cannot be written so"),
        (["./nothing", *COMMAND], "", "no program './nothing'"),
        (["./deck", *COMMAND], "", "not executable"),
        (["env", "sh", "-ec", "solve {load} {ribs} {m}"], "", "A shell would take 'é; [$]x'"),
    ],
)
def test_what_is_wrong_is_seen_before_any_run(command, deck, words):
    Path("deck").write_text(deck)
    with pytest.raises(InvalidError, match=words):
        Program(define(), command, ["deck=in/deck"])


@pytest.mark.parametrize("results", ["/tmp/out", "../out"])
def test_runs_may_not_share_their_file_of_results(results):
    with pytest.raises(InvalidError, match="must lie in the run's folder"):
        Program(define(), COMMAND, results=results)


def test_a_program_that_is_not_told_the_fidelity_is_refused():
    with pytest.raises(InvalidError, match="told each run's fidelity"):
        Program(define(fidelities=["coarse", "fine"]), COMMAND)


def read(text, outputs=SCALARS, how="printed", gradients=False, decimal=None):
    Path("out").write_bytes(text.encode())
    return getattr(Results(define(outputs), gradients=gradients, decimal=decimal), how)(Path("out"))


@pytest.mark.parametrize(
    "text", ["4,280 2", "stress=4,280\nmax stress=2", "stress;max stress\n4,280;2", "[4.28,2]"]
)
def test_a_decimal_comma_is_read_if_it_is_declared(text):
    assert_array_equal(read(text, how="written", decimal=","), [4.28, 2])


@pytest.mark.parametrize(
    "line",
    [
        "1500 -2",
        " 1.5D+03,\t-.2d1\r\n",
        "(np.float64(1500.0), np.float64(-2.0))",
        "[1500, -2]",
        "max stress = -2 MPa, iterations=9, Stress: 1.5e3",
        '{"note": "ok", "max stress": -2, "stress": 1500}',
        "{'stress': 1500.0, 'max stress': -2}",
        "\x1b[32m1500 -2\x1b[0m",
    ],
)
@pytest.mark.parametrize("how", ["printed", "written"])
def test_a_line_is_read_in_any_of_its_forms(line, how):
    assert_array_equal(read("1 2\n" * (how == "printed") + line + "\n\n", how=how), [1500, -2])


@pytest.mark.parametrize(
    ("text", "outputs", "values"),
    [
        ("stress = 9\nstress = 1\nmax stress = 2\n", SCALARS, [1, 2]),
        ("# made by solve\n1\n2\n", SCALARS, [1, 2]),
        ("step;max stress;stress\r\n1;9;9\r\n2;2,5;1\r\n", SCALARS, [1, 2.5]),
        ("# stress,max stress\n1,2\n", SCALARS[::-1], [2, 1]),
        ('{\n "stress": NaN,\n "max stress": 2\n}', SCALARS, [NAN, 2]),
        ("-nan", SCALARS, [NAN, NAN]),
        ("t u mass\n0 4 7\n1 5 7\n2 6 7\n", CURVE, [4, 5, 6, 7]),
        ("mass,u_0,u_1,u_2\n7,4,5,6\n", CURVE, [4, 5, 6, 7]),
        ("mass=7\nu=[4, 5,\n6]", CURVE, [4, 5, 6, 7]),
        ('{"u": null, "mass": 7}', CURVE, [NAN, NAN, NAN, 7]),
    ],
)
def test_a_file_is_read_in_any_of_its_forms(text, outputs, values):
    assert_array_equal(read(text, outputs, "written"), values)


@pytest.mark.parametrize("line", ["1 2 3", "d(stress)/d(ribs)=3 stress=1 d(stress)/d(load)=2"])
def test_gradients_follow_the_outputs_and_skip_a_choice(line):
    results = Results(define(SCALARS[:1]), gradients=True)
    y, gradients = results.split(read(line, SCALARS[:1], gradients=True))
    assert_array_equal([*y, *gradients[0]], [1, 2, 3, NAN])


@pytest.mark.parametrize(
    ("text", "how", "outputs", "is_nothing"),
    [
        ("1 2 3", "printed", SCALARS, False),
        ("1,5 2,5", "printed", SCALARS, False),
        ("stress=1", "printed", SCALARS, False),
        ("1 2\nLicence returned", "printed", SCALARS, False),
        ("Diverged after 12 of 30 steps", "printed", SCALARS, True),
        ("stress=1\nyield stress=9\nmax stress=2", "written", SCALARS, False),
        ("", "written", SCALARS, True),
        ("t u mass\n2 4 7\n1 5 7\n0 6 7\n", "written", CURVE, False),
        ("u mass\n4 7\n5 7\n", "written", CURVE, False),
    ],
)
def test_nothing_is_guessed(text, how, outputs, is_nothing):
    with pytest.raises(InvalidError) as caught:
        read(text, outputs, how)
    assert isinstance(caught.value, NoResultError) == is_nothing
