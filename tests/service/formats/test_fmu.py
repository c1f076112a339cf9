"""The FMU, as FMPy validates, compiles and simulates it."""

import ctypes
import io
import re
import shutil
import subprocess
import sysconfig
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.build import build_platform_binary
from fmpy.fmi1 import FMICallException
from fmpy.fmi2 import FMU2Model, FMU2Slave
from fmpy.validation import validate_fmu

from gpserve.errors import TooLargeError
from gpserve.fitted import FittedSurrogate
from gpserve.formats.export import export, fmu_file
from gpserve.formats.export.fmu_variables import variables_of
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Limits
from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from harness import fit
from harness.exports import STRICT, assert_agrees

HEADERS = Path(fmpy.__file__).parent / "c-code"
HOSTILE = '<a b="&">\t*/ ??/ %s #r1# \\ é\uffff'
METALS = ["steel", "]]>\n", "titanium"]
DEFINITION = {
    "description": "\x01</fmiModelDescription>",
    "inputs": [
        {"name": "load", "unit": "kN", "distribution": {"type": "uniform", "lower": 1, "upper": 9}},
        {"name": "ribs", "type": "integer"},
        {"name": "metal", "levels": METALS},
        {"name": "angle", "unit": "°\x02", "period": 360},
    ],
    "outputs": [
        {"name": "y", "unit": "kN", "lower": 0},
        {"name": "sag", "coordinates": {"s": [0, 0.5, 1]}},
        {"name": "y_std"},
    ],
}
MEANS = ["y", "sag[1]", "sag[2]", "sag[3]", "y_std"]
STDS = ["y_std_", "sag_std[1]", "sag_std[2]", "sag_std[3]", "y_std_std"]
X = np.array([[2.5, 3, 0, 10], [8, 5, 2, 350], [40, 30, 1, -1000], [-1e6, 0, 2, 0]], float)


def rows(x):
    return [[load, ribs, METALS[int(metal)], angle] for load, ribs, metal, angle in x.tolist()]


@pytest.fixture(scope="module")
def path(sqlite_server):
    api, name = sqlite_server.api, "3d-panel.fmu"
    api.post("/v1/surrogates", json=DEFINITION | {"name": name}).raise_for_status()
    x = np.random.default_rng(0).uniform([1, 2, 0, 0], [9, 7, 3, 360], (24, 4))
    x[:, 1:3] //= 1
    y = x[:, 0] / x[:, 1] * (2 + x[:, 2]) + np.cos(np.radians(x[:, 3])) + 1
    runs = {"x": rows(x), "y": [[each, [0, each, 3 * each], -each] for each in y]}
    api.post(f"/v1/surrogates/{name}/evaluations", json=runs).raise_for_status()
    fit(api, f"/v1/surrogates/{name}", kernel="matern52")
    return f"/v1/surrogates/{name}"


@pytest.fixture(scope="module")
def content(sqlite_server, path):
    return sqlite_server.api.get(f"{path}/export.fmu").raise_for_status().content


@pytest.fixture(scope="module")
def folder(content, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fmu")
    zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
    strict = {"CMAKE_COMPILE_WARNING_AS_ERROR:BOOL": "ON"}
    build = tmp_path_factory.mktemp("build")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")  # FMPy's own CMake
        build_platform_binary(folder, build, None, None, "Debug", True, cmake_options=strict)
    return folder


@contextmanager
def running(folder, kind=FMU2Slave):
    described = fmpy.read_model_description(folder)
    fmu = kind(
        guid=described.guid,
        modelIdentifier=described.coSimulation.modelIdentifier,
        unzipDirectory=folder,
    )
    fmu.instantiate()
    fmu.setupExperiment()
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    yield fmu
    fmu.freeInstance()


def test_it_is_valid_and_always_the_same(sqlite_api, path, content):
    assert validate_fmu(io.BytesIO(content)) == []
    assert sqlite_api.get(f"{path}/export.fmu").content == content


def test_it_declares_names_units_ranges_and_feedthrough(folder):
    described = fmpy.read_model_description(folder)
    found = {each.name: each for each in described.modelVariables}
    load, ribs, metal, angle = inputs = described.modelVariables[:4]

    assert list(found) == ["load", "ribs", "metal", "angle", *MEANS, *STDS]
    assert (load.unit, load.min, load.start, load.max) == ("kN", "1.0", "5.0", "9.0")
    assert (ribs.variability, ribs.min, ribs.max) == ("discrete", "2.0", "6.0")
    assert (metal.description, metal.max) == ("0 = steel, 1 = ]]> , 2 = titanium", "2.0")
    assert (angle.unit, angle.max) == ("° ", None)
    assert (found["y"].min, found["y_std_"].unit) == ("0.0", "kN")
    assert found["sag[2]"].description == "s = 0.5"
    assert described.variableNamingConvention == "structured"
    assert all(k.dependencies == inputs for k in described.outputs + described.initialUnknowns)


@pytest.mark.parametrize("mode", ["CoSimulation", "ModelExchange"])
def test_a_simulation_agrees_with_the_service(sqlite_api, path, folder, mode):
    names = ["time", "load", "ribs", "metal", "angle"]
    steps = [(k + end, *point) for k, point in enumerate(X) for end in (0, 1)]
    signals = np.array(steps, [(name, float) for name in names])

    result = fmpy.simulate_fmu(
        folder, fmi_type=mode, input=signals, stop_time=len(X), output_interval=0.25
    )

    held = result[np.isin(result["time"], np.arange(len(X)) + 0.5)]
    served = sqlite_api.post(f"{path}/predict", json={"x": rows(X)}).json()["outputs"].values()
    assert_agrees(
        *(np.column_stack([held[name] for name in each]) for each in (MEANS, STDS)),
        *(np.column_stack([each[quantity] for each in served]) for quantity in ("mean", "std")),
    )


def test_instances_are_apart_and_a_state_can_be_handed_over(folder):
    everything = range(14)
    with running(folder) as first, running(folder) as second:
        at_start = second.getReal(everything)
        first.setReal(range(4), X[0])
        moved = first.getReal(everything)
        assert second.getReal(everything) == at_start != moved

        state = first.getFMUstate()
        copy = second.deSerializeFMUstate(first.serializeFMUstate(state))
        second.setFMUstate(copy)
        first.reset()

        assert (first.getReal(everything), second.getReal(everything)) == (at_start, moved)
        first.freeFMUstate(state)
        second.freeFMUstate(copy)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda fmu: fmu.setReal([0, 1], [2, 2.5]), "'ribs' takes a whole number"),
        (
            lambda fmu: fmu.setReal([0, 2], [2, 3]),
            "'metal' takes the index of a level, from 0 to 2",
        ),
        (lambda fmu: fmu.setReal([2], [-1]), "'metal' takes the index"),
        (lambda fmu: fmu.setReal([0], [np.nan]), "'load' takes a finite number"),
        (lambda fmu: fmu.setReal([4], [1]), "no input has"),
        (lambda fmu: fmu.getReal([14]), "no variable has"),
        (lambda fmu: fmu.getInteger([1]), "all variables are Real"),
        (lambda fmu: fmu.doStep(0, -1), "not negative"),
        (lambda fmu: fmu.enterInitializationMode(), "not allowed in this mode"),
        (lambda fmu: fmu.deSerializeFMUstate(bytes(200)), "not a state of this FMU"),
    ],
)
def test_a_bad_call_is_explained_and_changes_nothing(folder, capfd, call, reason):
    with running(folder) as fmu:
        before = fmu.getReal(range(14))

        with pytest.raises(FMICallException):
            call(fmu)

        assert reason in capfd.readouterr().out
        assert fmu.getReal(range(14)) == before


def test_every_function_is_there_and_survives_null_pointers(folder):
    names = set(re.findall(r"(fmi2\w+)TYPE", (HEADERS / "fmi2Functions.h").read_text()))
    library = ctypes.CDLL(next(folder.glob("binaries/*/*")))
    with_status = names - {"fmi2GetVersion", "fmi2GetTypesPlatform", "fmi2FreeInstance"}

    assert len(names) == 44
    assert not hasattr(library, "model_predict_in")
    for name in with_status - {"fmi2Instantiate"}:
        assert library[name](*[None] * 7) == 3, name
        with running(folder) as slave, running(folder, FMU2Model) as model:
            for fmu in (slave, model):
                assert library[name](ctypes.c_void_p(fmu.component), *[None] * 6) in (0, 2, 3)


def test_another_exports_description_is_refused(folder, capfd):
    name = fmpy.read_model_description(folder).coSimulation.modelIdentifier

    with pytest.raises(Exception, match="instantiate"):
        FMU2Slave(guid="{0}", modelIdentifier=name, unzipDirectory=folder).instantiate()

    assert "different exports" in capfd.readouterr().out


def test_it_predicts_once_for_each_change_of_the_inputs(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "sources/model.c").write_text(
        "#include <math.h>\nenum { model_INPUTS = 4, model_OUTPUTS = 5, model_WORK = 1 };\n"
        "void model_predict_in(const double *x, double *m, double *s, double *w) { ++*m; }"
    )
    binary = next(tmp_path.glob("binaries/*/*"))
    source = tmp_path / "sources/fmu.c"
    subprocess.run(
        ["cc", "-w", "-shared", "-fPIC", "-I", HEADERS, source, "-o", binary], check=True
    )

    with running(tmp_path) as fmu:
        counts = []
        for loads in ([], [5], [6, 7], [7], [5]):
            for load in loads:
                fmu.setReal([0], [load])
                fmu.getReal([0])
                fmu.doStep(0, 1)
            counts.append(fmu.getReal([4, 5, 4])[-1])

    assert counts == [1, 1, 2, 2, 3]


def exported(inputs, outputs):
    definition = Definition(
        name="all",
        inputs=[{"name": name, "unit": HOSTILE} for name in inputs],
        outputs=[{"name": name} for name in outputs],
    )
    x = np.random.default_rng(0).random((5, len(inputs)))
    model = fit_model(Runs(x, np.ones(5)), FitOptions())
    fitted = FittedSurrogate(tuple(inputs), dict.fromkeys(outputs, model))
    return io.BytesIO(export("fmu", definition, fitted, 1, Limits()))


def test_users_text_stays_text(tmp_path):
    content = exported([HOSTILE, "a\tb", "a b", "y_std"], ["y", "time"])

    assert validate_fmu(content) == []
    names = [each.name for each in fmpy.read_model_description(content).modelVariables]
    assert names[:4] == ['<a b="&"> */ ??/ %s #r1# \\ é ', "a b_", "a b", "y_std"]
    assert names[4:] == ["y", "time_", "y_std_", "time_std"]
    zipfile.ZipFile(content).extractall(tmp_path)
    command = ["cc", "-std=c99", *STRICT, "-fsyntax-only", "-I", HEADERS, "sources/fmu.c"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_ranges_span_the_runs_of_every_output_and_fidelity_and_a_level_starts_as_declared():
    x = np.column_stack([np.arange(12.0), np.arange(12) % 3])
    runs = Runs(x, np.ones(12), input_types=(CONTINUOUS, InputType(levels=tuple(METALS))))
    early = fit_model(runs.take(x[:, 0] < 6), FitOptions())
    late = replace(early, runs=replace(early.runs, cheaper=(runs,)))
    titanium = {"type": "constant", "value": "titanium"}
    definition = Definition(
        name="s",
        inputs=[{"name": "load"}, {"name": "metal", "levels": METALS, "distribution": titanium}],
        outputs=[{"name": "early"}, {"name": "late"}],
    )
    fitted = FittedSurrogate(definition.input_names, {"early": early, "late": late})

    (load, metal), _ = variables_of(definition, fitted)

    assert (load.real["min"], load.real["start"], load.real["max"]) == (0, 5, 11)
    assert metal.real["start"] == 2


def test_too_many_values_are_refused(monkeypatch):
    monkeypatch.setattr(fmu_file, "MOST_VALUES", 1)

    with pytest.raises(TooLargeError, match="have 2 values, and an FMU takes at most 1"):
        exported(["x"], ["y", "z"])
