"""`gpserve create` and `gpserve run`, with real processes and a real service."""

import json
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from gpserve.client import Client
from harness.processes import MODULE, environment, eventually, has_ended

QUICK = ("--option", "kernel=matern52", "--no-validate")
PREAMBLE = """
import os, sys, time
a, run, here = float(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
def note(name, text): print(text, file=open(f"{here}/{name}", "a"), flush=True)
def notes(name): return open(f"{here}/{name}").read().split() if name in os.listdir(here) else []
def wait_for(condition):
    for _ in range(3000):
        if condition(): return
        time.sleep(0.02)
    sys.exit("waited in vain")
note("began", os.getpid())
"""
COMMAND = ("--", sys.executable, "-S", "solve.py", "{a}", "{run}", "{here}")


def simulate(body):
    Path("solve.py").write_text(PREAMBLE + body)


def notes(name):
    return Path(name).read_text().split() if Path(name).exists() else []


@pytest.fixture
def client(sqlite_server):
    with Client(sqlite_server.url) as connected:
        yield connected


@pytest.fixture
def name(gpserve):
    name = uuid.uuid4().hex
    gpserve("create", name, "--input", "a=uniform(0,1)", "--output", "y")
    return name


@pytest.fixture
def drive(sqlite_server, tmp_path):
    """Start a driver as a process of its own."""
    started = []

    def start(*words, url=sqlite_server.url, **settings):
        with Path("log").open("a") as log:
            line, env = [*MODULE, "run", *words, *QUICK, *COMMAND], environment(url=url, **settings)
            started.append(subprocess.Popen(line, env=env, stdout=log, stderr=log))
        return started[-1]

    yield start
    for each in started:
        each.terminate()
        each.wait()
    print((tmp_path / "log").read_text())


def test_create_declares_every_kind(gpserve, client):
    Path("t.csv").write_text("time\n0\n0.5\n")
    flags = """
        --input angle=uniform(0,360) --input a=normal(3,0.1) --input n=integer(2,8)
        --input m=levels(304,oak) --input g=discrete(1,2,weights=[3,1]) --categorical g
        --output f,u=t.csv --output v(x,t)=3 --unit a=mm --bounds f=0, --periodic angle=360
        --fidelities coarse,fine --costs 1,40 --correlation a,n=0.8
    """
    gpserve("create", "kinds", *flags.split())

    found = client.definition("kinds")
    (angle, a, n, m, g), (f, u, v) = found.inputs, found.outputs
    assert (angle.period, a.unit, a.distribution.std) == (360, "mm", 0.1)
    assert (n.type, n.distribution.upper) == ("integer", 8)
    assert (m.levels, g.levels, g.distribution.weights) == (["304", "oak"], ["1", "2"], [3, 1])
    assert (f.lower, f.upper, u.coordinates, v.size) == (0, None, {"time": [0, 0.5]}, 3)
    assert (f.size, v.name) == (None, "v(x,t)")
    assert (found.fidelities, found.costs) == (["coarse", "fine"], [1, 40])
    assert found.correlations[0].model_dump() == {"inputs": ["a", "n"], "spearman": 0.8}
    refused = gpserve("create", "b", "--input=a", "--output=y", "--unit=z=m", code=1)
    assert "--unit names 'z'" in refused.stderr


def test_slots_go_on_past_the_slowest_run_and_a_crash_is_a_failed_run(gpserve, client, name):
    simulate("""
note("events", 1)
wait_for(lambda: len(notes("began")) >= (20 if run == 1 else 4))
time.sleep(a / 10)
note("events", -1)
sys.exit("diverged") if run % 5 == 0 else print("step 1\\n", a * a)
""")
    done = gpserve(
        "run", name, "--budget=20", "--parallel=4", "--initial=5", "--json", *QUICK, *COMMAND
    )

    rows, found = client.evaluations(name), json.loads(done.stdout)
    runs = np.array([int(label[-4:]) for label in rows.labels])
    assert_array_equal(rows.y[:, 0], np.where(runs % 5, rows.x[:, 0] ** 2, np.nan))
    assert np.cumsum(list(map(int, notes("events")))).max() == 4
    assert (found["runs"], found["failed"], found["fit"]["rows"]) == (20, 4, 20)
    assert min(each.rows for each in client.fits(name)) < np.flatnonzero(runs == 1)[0]
    assert Path(found["folder"], "0005", "stderr.log").read_text() == "diverged\n"
    assert "[20/20]" in done.stderr
    assert "\x1b" not in done.stderr
    assert client.pending(name).total == 0


def test_quick_runs_do_not_spend_a_search_before_it_has_a_fit(gpserve, client, name):
    simulate("print((a - 0.3) ** 2)")

    gpserve("run", name, "--budget=12", "-j2", "--initial=4", "--minimise=y", *QUICK, *COMMAND)

    rows = client.evaluations(name)
    assert np.median(np.abs(rows.x[-6:] - 0.3)) < 0.15  # 0.25 for points that fill the space
    assert rows.y.min() < 0.02**2


def test_a_space_of_few_points_is_run_whole(gpserve, client):
    gpserve("create", "few", "--input=a=integer(1,5)", "--output=y")

    ended = gpserve("run", "few", "--budget=9", "-j2", *QUICK, "--", "echo", "{a}")

    assert "No point is left" in ended.stderr
    assert sorted(client.evaluations("few", fit=client.fits("few")[0].number).y) == [1, 2, 3, 4, 5]


def test_a_result_outlasts_its_script_and_a_file_that_all_write_is_pointed_out(
    gpserve, client, name
):
    Path("out").touch()
    script = 'echo 9; echo > "$1"; [ {run} = 2 ] && rm *.log && exit 1; (sleep 0.05; echo {a}) &'

    done = gpserve("run", name, "--budget=2", "--", "sh", "-c", script, "sh", "out")

    rows = client.evaluations(name)
    assert_array_equal(rows.y[:, 0], [rows.x[0, 0], np.nan])
    assert done.stderr.count("out has changed, and all runs share it") == 1
    assert "There is no fit" in done.stderr


def test_a_trials_result_in_a_template_is_no_runs_result(gpserve, client, name):
    Path("case").mkdir()
    Path("case/out").write_text("9")
    simulate("run > 3 and open('out', 'w').write('9')")

    gpserve("run", name, "--budget=4", "--template=case", "--results=out", *COMMAND)

    assert_array_equal(client.evaluations(name).y[:, 0], [np.nan, np.nan, np.nan, 9])


def test_a_time_limit_ends_the_whole_tree(gpserve, client, name):
    simulate("""
if run == 1:
    for leaves_its_group in (True, False):
        if not os.fork():
            os.setsid() if leaves_its_group else os.fork() and os._exit(0)
            note("began", os.getpid())
            break
    time.sleep(100)
print(a)
""")
    done = gpserve("run", name, "--budget=2", "--parallel=2", "--timeout=1.5", *COMMAND)

    assert "time limit" in done.stderr
    assert np.isnan(client.evaluations(name).y).sum() == 1
    assert len(notes("began")) == 4
    for pid in map(int, notes("began")):
        eventually(lambda pid=pid: not psutil.pid_exists(pid) or has_ended(psutil.Process(pid)), 20)


def test_a_wrong_program_stores_no_failures_and_unread_results_are_kept(gpserve, client, name):
    simulate("sys.exit('no licence')")
    refused = gpserve("run", name, "--budget=5", "--max-failures=2", *COMMAND, code=1)
    assert "no licence" in refused.stderr
    simulate("note('ran', a); open('out', 'w').write(f'y={a}'); print('Done')")
    gpserve("run", name, "--budget=5", "--max-failures=3", *COMMAND, code=1)
    assert (len(notes("began")), len(client.evaluations(name))) == (2 + 3, 0)

    simulate("note('ran', a); open('out', 'w').write(f'y={a}')")
    gpserve("run", name, "--budget=5", "--results=out", *QUICK, *COMMAND)

    assert_array_equal(client.evaluations(name).y[:, 0], list(map(float, notes("ran"))))
    assert len(notes("ran")) == 5


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_study_is_finished_by_the_same_command(drive, client, name, how):
    simulate("""
wait_for(lambda: run <= 2 or notes("go"))
note("ran", a)
print(a)
""")
    words = (name, "--budget=6", "--parallel=2")
    first = drive(*words)
    eventually(lambda: len(notes("began")) == 4)
    first.send_signal(how)
    assert first.wait() == (-how if how == signal.SIGKILL else 128 + how)
    assert how == signal.SIGKILL or client.pending(name).total == 0

    second = drive(*words)
    eventually(lambda: Path("log").read_text().count("has a folder") == 2)
    Path("go").write_text("on")

    assert second.wait() == 0
    assert sorted(client.evaluations(name).y[:, 0]) == sorted(map(float, notes("ran")))
    assert len(notes("ran")) == 6
    assert len(notes("began")) == (6 if how == signal.SIGKILL else 8)  # its runs outlive a kill
    assert client.pending(name).total == 0


def test_two_drivers_share_a_budget_and_wait_out_an_outage(gpserve, drive, start, sqlite_database):
    service = start("serve", sqlite_database, token="a-secret-of-some-length").ready()
    simulate("""
print(dict(os.environ))
wait_for(lambda: notes("go"))
note("ran", a)
print(a)
""")
    with Client(service.url, "a-secret-of-some-length") as client:
        uniform = {"type": "uniform", "lower": 0, "upper": 1}
        client.create("s", [{"name": "a", "distribution": uniform}], ["y"])
        reach = {"url": service.url, "token": "a-secret-of-some-length"}
        drivers = [drive("s", "--budget=7", **reach) for _ in range(2)]
        eventually(lambda: len(notes("began")) == 2)
        service.terminate()
        Path("go").write_text("on")
        eventually(lambda: Path("log").read_text().count("Waiting for the service") == 2)
        start("serve", sqlite_database, token=reach["token"], port=service.url.split(":")[-1])

        assert [each.wait() for each in drivers] == [0, 0]
        assert sorted(client.evaluations("s").y[:, 0]) == sorted(map(float, notes("ran")))
        assert len(set(notes("ran"))) == len(notes("ran")) == 7
        assert client.pending("s").total == 0
    files = [Path("log"), *filter(Path.is_file, Path("gpserve-runs").rglob("*"))]
    assert not any(b"a-secret" in each.read_bytes() for each in files)
