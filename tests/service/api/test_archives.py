"""An archive moves a surrogate to another service, or out of any. A bad one is refused."""

import io
import json
import struct
import subprocess
import sys
import tracemalloc
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gpserve
from gpserve.errors import InvalidError, NotFoundError, TooLargeError
from gpserve.formats.archive import read_archive, write_archive
from gpserve.settings import Settings
from gpserve.storage.records import COLUMNS
from harness import add, beam_rows, create, fit, predict, problem

LIMITS = Settings()
POINTS = beam_rows(7, 5)[0]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@pytest.fixture(scope="module")
def original(sqlite_server):
    """Two fits, the first pinned; a withdrawn row, a failed run, known noise and test rows."""
    api, outputs = sqlite_server.api, ("tip_deflection", "max_curvature")
    path = create(api, outputs=[{"name": name, "unit": "m"} for name in outputs])
    x, y = beam_rows(count=14, outputs=outputs)
    y[3, 1] = np.nan
    add(api, path, x[:12], y[:12], labels=[f"run {row}" for row in range(12)])
    add(api, path, *beam_rows(1, 3, outputs), split="test")
    fit(api, path, kernel="matern52")
    api.delete(f"{path}/evaluations/2")
    add(api, path, x[12:], y[12:], y_std=[[0.01, None]] * 2)
    fit(api, path)
    api.patch(path, json={"default_fit": 1})
    return path


@pytest.fixture(scope="module")
def archive(sqlite_server, original):
    return sqlite_server.api.get(f"{original}/export.zip").raise_for_status().content


def members_of(content):
    """As plain data, read with ordinary tools."""
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        return {name: parsed(name, file.read(name)) for name in file.namelist()}


def parsed(name, content):
    if name.endswith(".json"):
        return json.loads(content)
    if name.endswith(".npy"):
        return np.load(io.BytesIO(content)).tolist()
    with np.load(io.BytesIO(content)) as model:

        def filled(part):
            return model[part["$array"]].tolist() if "$array" in part else part

        return json.loads(model["model.json"], object_hook=filled)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as file:
        for name, content in members.items():
            if name.endswith(".npz") and not isinstance(content, bytes):
                content = zipped({"model.json": content}, zipfile.ZIP_STORED)
            if name.endswith(".npy"):
                content = saved(content, COLUMNS[Path(name).stem].dtype)
            file.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return out.getvalue()


def saved(values, dtype):
    """As an array of this type if they can be one, and else as whatever NumPy makes of them."""
    try:
        array = np.array(values, dtype)
    except (ValueError, TypeError, OverflowError, RuntimeWarning):
        array = np.array(values, object)
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


def changed(content, *place, to):
    members = inner = members_of(content)
    for step in place[:-1]:
        inner = inner[step]
    inner[place[-1]] = to
    return zipped(members)


def restore(api, content, **request):
    name = f"copy-{uuid.uuid4().hex[:8]}"
    answer = api.post("/v1/archives", params={"name": name}, content=content, **request)
    return answer, f"/v1/surrogates/{name}"


def test_an_import_has_the_same_rows_fits_and_predictions(sqlite_api, original, archive, api):
    answer, copy = restore(api, archive)

    assert (answer.status_code, answer.headers["Location"]) == (201, copy)
    for listing in ("fits", "evaluations?fit=1", "evaluations?split=test", "evaluations"):
        assert api.get(f"{copy}/{listing}").json() == sqlite_api.get(f"{original}/{listing}").json()
    for number in (None, 2):
        assert predict(api, copy, POINTS, number) == predict(sqlite_api, original, POINTS, number)
    again = members_of(api.get(f"{copy}/export.zip").content)
    again["manifest.json"]["definition"]["name"] = original.rpartition("/")[2]
    assert json.dumps(again) == json.dumps(members_of(archive))  # in which NaN equals NaN


def test_the_same_surrogate_gives_the_same_bytes(sqlite_api, original, archive):
    assert sqlite_api.get(f"{original}/export.zip").content == archive


def test_an_import_goes_on_living(api, archive):
    _, copy = restore(api, archive)

    added = add(api, copy, [[0.0, 0.0, 0.0]], [[9.17, 3.27e-3]])
    refit = fit(api, copy, from_fit=2)

    assert (added["first_id"], refit["number"], refit["rows"]) == (18, 3, 14)
    assert api.get(f"{copy}/evaluations?fit=2").json()["total"] == 13


def test_an_import_overwrites_nothing_and_can_be_repeated(sqlite_api, archive):
    taken = sqlite_api.post("/v1/archives", files={"file": ("a.zip", archive)})
    first, _ = restore(sqlite_api, archive, headers={"Idempotency-Key": "k"})
    second = sqlite_api.post(first.url, content=archive, headers={"Idempotency-Key": "k"})

    assert "exists already" in problem(taken, 409)
    assert (second.status_code, second.json()) == (201, first.json())


def test_an_archive_can_hold_one_fit_or_none(sqlite_api, original):
    single = sqlite_api.get(f"{original}/export.zip?fit=2").content
    bare = sqlite_api.get(f"{create(sqlite_api)}/export.zip").content

    assert restore(sqlite_api, single)[0].json()["served_fit"] == 2
    assert [name for name in members_of(single) if "models" in name] == ["models/2.npz"]
    assert restore(sqlite_api, bare)[0].json()["evaluations"] == {"train": 0, "test": 0}


def test_a_fit_that_reuses_another_is_analysed_alike_after_its_export(sqlite_api):
    api, path = sqlite_api, create(sqlite_api)
    add(api, path, *beam_rows(count=10))
    fit(api, path, kernel="matern32")
    add(api, path, *beam_rows(1, 4))
    for source in (1, 2):
        fit(api, path, from_fit=source)
    api.patch(path, json={"default_fit": 1})
    content = api.get(f"{path}/export.zip?fit=3").content
    orphan = members_of(content)  # as version 0.1.0 wrote it
    del orphan["fits.json"][0], orphan["models/1.npz"]

    (answer, copy), (_, old_copy) = restore(api, content), restore(api, zipped(orphan))

    original = api.get(f"{path}/validation?fit=3&wait=120").raise_for_status().json()
    assert answer.json()["served_fit"] == 3
    assert [each["number"] for each in api.get(f"{copy}/fits").json()["items"]] == [3, 1]
    assert api.get(f"{copy}/validation?wait=120").json()["outputs"] == original["outputs"]
    assert api.get(f"{old_copy}/validation?wait=120").status_code == 200


def test_whatever_is_exported_is_imported_under_the_same_settings(start, sqlite_database):
    limits = {"max_body_bytes": 8_000, "max_archive_bytes": 60_000}
    api = start("serve", sqlite_database, worker=False, **limits).ready().api
    rng, sizes = np.random.default_rng(0), []

    for extras in (
        lambda: {"labels": [rng.bytes(100).hex() for _ in range(20)]},
        lambda: {"y_std": rng.random((20, 1)).tolist()},
    ):
        path = create(api)
        while (exported := api.get(f"{path}/export.zip")).is_success:
            name = {"name": f"copy-{len(sizes)}"}
            imported = api.post("/v1/archives", params=name, files={"file": exported.content})
            assert imported.status_code == 201, imported.text
            sizes.append(len(exported.content))
            add(api, path, rng.random((20, 3)), rng.random(20), **extras())
        assert "GPSERVE_MAX_ARCHIVE_BYTES" in problem(exported, 413)

    assert max(sizes) > limits["max_body_bytes"]
    assert "GPSERVE_MAX_ARCHIVE_BYTES" in problem(restore(api, bytes(60_001))[0], 413)


def test_load_heeds_no_setting_that_only_a_service_has(archive, tmp_path, monkeypatch):
    (file := tmp_path / "a.zip").write_bytes(archive)
    monkeypatch.setenv("GPSERVE_PORT", "tcp://127.0.0.1:80")
    monkeypatch.setenv("GPSERVE_LOG_LEVEL", "loud")

    assert gpserve.load(file).fit == 1


def test_load_predicts_as_the_service_does(sqlite_api, original, archive, tmp_path):
    (file := tmp_path / "a.zip").write_bytes(archive)
    options = {"level": 0.8, "include_noise": False, "include": ["gradient", "covariance"]}

    for number in (None, 2):
        found = gpserve.load(file, fit=number).predict(POINTS, **options)

        served = predict(sqlite_api, original, POINTS, number, **options)
        assert (found.fit, found.extrapolated.tolist()) == (served["fit"], served["extrapolated"])
        for name, quantities in served["outputs"].items():
            for quantity, values in quantities.items():
                assert_array_equal(getattr(found[name], quantity), values)
    with pytest.raises(NotFoundError, match=r"no model of fit 3\. It has those of \[1, 2\]"):
        gpserve.load(file, fit=3)


def test_load_needs_nothing_of_the_server(archive, tmp_path):
    (file := tmp_path / "a.zip").write_bytes(archive)
    script = (
        "import sys, gpserve; gpserve.load(sys.argv[1]).predict([0, 0, 0]);"
        "print(*{'fastapi', 'sqlalchemy', 'dbos', 'matplotlib'} & sys.modules.keys())"
    )

    assert subprocess.check_output([sys.executable, "-c", script, file], text=True) == "\n"


FORMAT_2 = (Path(__file__).parents[2] / "system/fixtures/0.2.0/plate.zip").read_bytes()
RUNS = "evaluations/%s.npy"
MODEL = ("models/2.npz", "outputs", 0, "state")
REPORT = ("fits.json", 0, "outputs", "tip_deflection")
DAMAGE = {
    "not a zip": (lambda a: b"a,b\n1,2\n", "not a gpserve archive"),
    "another zip": (lambda a: zipped({"a.txt": b"a"}), "no manifest.json"),
    "cut off": (lambda a: a[: len(a) // 2], "damaged or incomplete"),
    "flipped bit": (lambda a: a[:900] + bytes([a[900] ^ 1]) + a[901:], "damaged"),
    "bzip2": (lambda a: zipped(members_of(a), zipfile.ZIP_BZIP2), "unusual method"),
    "newer": (lambda a: changed(a, "manifest.json", "version", to=4), "newer gpserve"),
    "newer model": (lambda a: changed(a, "models/2.npz", "version", to=3), "newer gpserve"),
    "newer engine": (lambda a: changed(a, *MODEL, "kind", to="oracle"), "upgrade gpserve"),
    "lost model": (
        lambda a: changed(a, "fits.json", 1, "number", to=7),
        "models/7.npz is missing",
    ),
    "lost pin": (lambda a: changed(a, "manifest.json", "default_fit", to=5), "pinned fit"),
    "short row": (lambda _: changed(FORMAT_2, "evaluations.json", 4, "x", to=[1]), "x[4] has 1 va"),
    "same id": (lambda _: changed(FORMAT_2, "evaluations.json", 4, "id", to=1), "not all there"),
    "short column": (lambda a: changed(a, RUNS % "y", to=[[1, 2]]), "(1, 2), and not (17, 2)"),
    "pickled column": (lambda a: changed(a, RUNS % "x", 4, to=[1]), "pickles"),
    "gap in x": (lambda a: changed(a, RUNS % "x", 4, 0, to=np.nan), "x holds NaN"),
    "infinite y": (lambda a: changed(a, RUNS % "y", 4, 0, to=np.inf), "y holds infinity"),
    "unowned noise": (lambda a: changed(a, RUNS % "y_std", 4, 0, to=1), "a row that has none"),
    "rows out of order": (lambda a: changed(a, RUNS % "added_in", 4, to=2), "not in the order"),
    "future row": (lambda a: changed(a, RUNS % "withdrawn_in", 4, to=9), "other revisions"),
    "lost copy": (lambda a: changed(a, RUNS % "restored_as", to=[18] * 17), "is not there"),
    "bad label": (lambda a: changed(a, "evaluations/labels.json", 0, to=7), "list of labels"),
    "other inputs": (lambda a: changed(a, "models/2.npz", "inputs", 0, to="z"), "other variables"),
    "bad report": (lambda a: changed(a, *REPORT, "rows", to="many"), "report of fit 1"),
    "endless report": (lambda a: changed(a, *REPORT, "warnings", to=[0] * 10**6), "too long"),
    "no weights": (lambda a: changed(a, *MODEL, "components", 0, "weights", to=[]), "weights"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_newer_archive_is_refused_whole(sqlite_api, archive, damage):
    spoil, message = DAMAGE[damage]

    answer, copy = restore(sqlite_api, spoil(archive))

    assert message in problem(answer, 422)
    assert sqlite_api.get(copy).status_code == 404


def peak_bytes(error, message, content, limits):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=message):
            read_archive(content, limits)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_zip_bomb_is_not_inflated_even_if_it_hides_its_size():
    limits, size = Settings(max_archive_bytes=2**20), 2**25
    bomb = zipped({"manifest.json": bytes(size)})
    liar = bomb.replace(struct.pack("<I", size), struct.pack("<I", 100))

    assert peak_bytes(TooLargeError, "GPSERVE_MAX_ARCHIVE_BYTES", bomb, limits) < 2**20
    assert peak_bytes(InvalidError, "damaged", liar, limits) < 2**20


def test_bulk_is_refused_before_it_is_parsed():
    lists = zipped({"manifest.json": b"[" + b"[]," * 300_000 + b"[]]"})
    files = zipped({str(number): b"" for number in range(10_001)}, zipfile.ZIP_STORED)

    assert peak_bytes(TooLargeError, "too many", lists, Settings(max_archive_bytes=2**20)) < 2**22
    assert peak_bytes(TooLargeError, "10,000 files", files, LIMITS) < 2**20


@pytest.mark.parametrize(
    "inside",
    [{"model.json": b"[" + b"[]," * 300_000 + b"[]]"}, dict.fromkeys(map(str, range(6_000)), b"")],
    ids=["lists", "arrays"],
)
def test_bulk_within_a_model_is_refused_too(inside):
    content = zipped({"models/1.npz": zipped(inside, zipfile.ZIP_STORED)})

    assert peak_bytes(TooLargeError, "too many", content, Settings(max_archive_bytes=2**20)) < 2**22


@pytest.mark.parametrize("name", ["evaluations.json", "models/1.json"])
def test_bulk_does_not_pass_for_a_model_by_ending_in_one(name):
    model = zipped({"model.json": b"0"}, zipfile.ZIP_STORED)
    content = zipped({name: b"[" + b"0," * 300_000 + model})

    with pytest.raises(TooLargeError, match="values, too many"):
        read_archive(content, Settings(max_archive_bytes=2**20))


def test_a_model_that_could_not_be_served_is_refused(archive):
    for limit in ({"max_fit_rows": 5}, {"model_cache_bytes": 100}):
        with pytest.raises(TooLargeError, match="fit 2"):
            read_archive(archive, LIMITS).fitted(2, Settings(**limit))


@seeded
@given(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=8), st.booleans())
def test_damaged_bytes_are_refused_or_change_nothing(archive, place, length, new, in_directory):
    at = len(archive) - int(place * (350 if in_directory else len(archive)))

    with suppress(InvalidError, TooLargeError):
        found = read_archive(archive[:at] + new + archive[at + length :], LIMITS)
        assert write_archive(found) == archive


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(st.text(max_size=2), scalars)


@seeded
@given(st.data(), values)
def test_any_change_of_content_is_refused_or_leaves_a_surrogate(sqlite_server, archive, data, new):
    place, inner = [], members_of(archive)
    while (
        isinstance(inner, dict | list)
        and inner
        and (len(place) < 2 or data.draw(st.integers(0, 7)))
    ):
        keys = list(inner) if isinstance(inner, dict) else range(len(inner))
        place.append(data.draw(st.sampled_from(keys)))
        inner = inner[place[-1]]
    api = sqlite_server.api

    answer, copy = restore(api, changed(archive, *place, to=new))

    assert answer.status_code in (201, 413, 422), answer.text
    if answer.status_code == 201:
        for part in ("fits", "evaluations", "export.zip"):
            assert api.get(f"{copy}/{part}").status_code == 200
        for number in (1, 2):
            used = api.post(f"{copy}/predict?fit={number}", json={"x": POINTS.tolist()})
            assert used.status_code < 500
        api.delete(copy)
