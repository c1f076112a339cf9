"""Declaring and storing choices, fields, fidelities and gradients. `test_kinds` fits them."""

import hashlib
import io
import uuid
import zipfile

import numpy as np
import pytest
import sqlalchemy as sa

from gpserve.storage import npz, tables
from gpserve.storage.database import create_engine, parse_url
from harness import create, fit, problem

METAL = {"name": "metal", "type": "categorical", "levels": ["steel", "7075", "=1+1"]}
RIBS = {"name": "ribs", "type": "integer"}
CURVE = {"name": "curve", "coordinates": {"t": [0.0, 0.5, 2.0], "s": [1.0, 1.0, 1.0]}}
FIDELITIES = {"fidelities": ["coarse", "medium", "fine"]}
RUN = {"x": [["steel", 2]], "y": [[[1.0, 2.0, 3.0], 4.0]]}


def declare(api, inputs=(METAL, RIBS), outputs=(CURVE, {"name": "mass"}), **rest):
    name = f"s-{uuid.uuid4().hex[:12]}"
    definition = {"name": name, "inputs": inputs, "outputs": outputs, **rest}
    return api.post("/v1/surrogates", json=definition)


def made(api, **definition):
    return declare(api, **definition).raise_for_status().headers["Location"]


def post(api, path, body, **query):
    return api.post(f"{path}/evaluations", json=body, params=query)


def rows(api, path, *fields, **query):
    items = api.get(f"{path}/evaluations", params=query).raise_for_status().json()["items"]
    return [[item.get(field) for field in fields] for item in items]


def discrete(*values):
    return {"distribution": {"type": "discrete", "values": values}}


def test_a_definition_comes_back_whole_but_for_the_coordinates_in_the_list(api):
    path = made(api, **FIDELITIES, costs=[1, 1, 40])

    found = api.get(path).json()
    [listed] = [s for s in api.get("/v1/surrogates").json()["items"] if s["name"] == found["name"]]

    assert found["inputs"][0] == METAL | {"unit": None, "distribution": None}
    assert found["outputs"] == [CURVE | {"size": 3, "unit": None}, {"name": "mass", "unit": None}]
    assert list(found["outputs"][0]["coordinates"]) == ["t", "s"]
    assert (found["fidelities"], found["costs"]) == (FIDELITIES["fidelities"], [1, 1, 40])
    del found["outputs"][0]["coordinates"]
    assert listed == found


@pytest.mark.parametrize(
    ("definition", "status", "named"),
    [
        ({"inputs": [{"name": "a", "type": "categorical"}]}, 422, "needs levels"),
        ({"inputs": [METAL | {"type": "integer"}]}, 422, "only a categorical"),
        ({"inputs": [METAL | {"levels": ["a", "a"]}]}, 422, "'a' is used 2 times"),
        ({"inputs": [METAL | {"period": 3}]}, 422, "period"),
        ({"inputs": [{"name": "a", "period": 0}]}, 422, "period"),
        ({"inputs": [METAL | discrete("steel", "gold")]}, 422, "'gold'"),
        ({"inputs": [RIBS | discrete(1, 2.5)]}, 422, "2.5"),
        ({"inputs": [{"name": "a"} | discrete("steel")]}, 422, "'steel'"),
        (
            {"inputs": [METAL | {"distribution": {"type": "normal", "mean": 0, "std": 1}}]},
            422,
            "be discrete",
        ),
        (
            {"inputs": [RIBS | {"distribution": {"type": "uniform", "lower": 1.2, "upper": 1.8}}]},
            422,
            "hold an integer",
        ),
        ({"outputs": [CURVE | {"size": 4}]}, 422, "axis 't' has 3"),
        ({"outputs": [CURVE | {"coordinates": {"t": [0, 1], "s": [0]}}]}, 422, "axis 's' has 1"),
        ({"outputs": [CURVE | {"coordinates": {"t": 5}}]}, 422, "coordinates.t"),
        ({"fidelities": ["fine"]}, 422, "at least two"),
        ({"costs": [1, 2]}, 422, "costs needs fidelities"),
        (FIDELITIES | {"costs": [40, 1, 1]}, 422, "cheapest to dearest"),
        ({"outputs": [{"name": "y", "size": 100_001}]}, 413, "MAX_FIELD_SIZE"),
        ({"outputs": [{"name": k, "size": 90_000} for k in "abcdef"]}, 413, "MAX_RUN_VALUES"),
        ({"inputs": [METAL | {"levels": list(map(str, range(201)))}]}, 413, "MAX_LEVELS"),
        ({"fidelities": list("abcdef")}, 413, "MAX_FIDELITIES"),
    ],
)
def test_a_bad_definition_is_explained(sqlite_api, definition, status, named):
    assert named in problem(declare(sqlite_api, **definition), status)


def test_runs_come_back_exactly_as_they_were_sent(api):
    path = made(api, **FIDELITIES)
    x = [["7075", 3.0], {"ribs": -1, "metal": "=1+1"}, ["steel", 0]]
    y = [[[1.7e308, 1.7e308, 5e-324], 1.0], [None, 2.0], [[0.1 + 0.2, 2, 3], None]]
    y_std = [[0.5, None], [None, 0.1], [[0.1, None, 0.3], None]]
    named = ["medium", "fine", "coarse"]

    post(api, path, {"x": x, "y": y, "y_std": y_std, "fidelity": named}).raise_for_status()

    x = [["7075", 3], ["=1+1", -1], ["steel", 0]]
    sent = list(map(list, zip(x, y, y_std, named, strict=True)))
    assert rows(api, path, "x", "y", "y_std", "fidelity") == sent
    assert '["7075",3]' in api.get(f"{path}/evaluations/1").text


def test_a_batch_has_the_fidelity_of_its_query_and_by_default_the_dearest(api):
    path = made(api, **FIDELITIES)
    for query in ({"fidelity": "coarse"}, {}, {"fidelity": "coarse", "split": "test"}, {}):
        post(api, path, RUN, **query).raise_for_status()
    api.delete(f"{path}/evaluations/4")

    counts = api.get(path).json()["evaluations"]["by_fidelity"]

    assert [list(each.values()) for each in counts.values()] == [[1, 1], [0, 0], [1, 0]]
    assert rows(api, path, "id", "fidelity", fidelity="fine") == [[2, "fine"]]
    assert "'medium'" in problem(api.get(f"{path}/evaluations?fidelity=rough"), 422)
    assert "another" in problem(post(api, path, RUN | {"fidelity": "fine"}, fidelity="coarse"), 422)
    assert "None are declared" in problem(post(api, made(api), RUN, fidelity="coarse"), 422)


@pytest.mark.parametrize(
    ("declared", "second", "named"),
    [
        ({}, {"x": ["gold", 1]}, ["x[1]", "'gold'", "'steel', '7075', '=1+1'"]),
        ({}, {"x": [0, 1]}, ["x[1]", "'metal'", "levels"]),
        ({}, {"x": [["steel"], 1]}, ["x[1]", "'metal'", "levels"]),
        ({}, {"x": ["steel", 1.5]}, ["x[1]", "'ribs'", "integer"]),
        ({}, {"y": [[1, 2], 4]}, ["y[1]", "'curve'", "2 values", "3 numbers"]),
        ({}, {"y": [1, 4]}, ["y[1]", "'curve'", "not a list"]),
        ({}, {"y": [[1, None, 3], 4]}, ["y[1]", "'curve'", "index 1"]),
        ({}, {"y": [[1, 2, True], 4]}, ["y[1]", "'curve'", "index 2"]),
        ({}, {"y": [[1, 2, 3], [4]]}, ["y[1]", "'mass'"]),
        ({}, {"y_std": [[0, 0, 0], -1]}, ["y_std[1]", "'mass'", "negative"]),
        ({}, {"gradients": [[None, 1], None]}, ["gradients[1]", "Gradients of a field"]),
        ({}, {"gradients": [None, [1, 1]]}, ["gradients[1]", "'metal'", "categorical"]),
        ({}, {"gradients": [None, [1]]}, ["gradients[1][1]", "needs 2"]),
        (FIDELITIES, {"gradients": [None, [None, 1]]}, ["gradients[1]", "with fidelities"]),
        (FIDELITIES, {"fidelity": "rough"}, ["x[1]", "'rough'", "'coarse', 'medium', 'fine'"]),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(sqlite_api, declared, second, named):
    path, first = made(sqlite_api, **declared), {"x": RUN["x"][0], "y": RUN["y"][0]}
    good = first | {"fidelity": "fine"}
    body = {part: [good.get(part), cell] for part, cell in (first | second).items()}

    detail = problem(post(sqlite_api, path, body), 422)

    assert [each for each in named if each not in detail] == []
    assert rows(sqlite_api, path, "id") == []


def test_runs_outlast_a_withdrawal_a_change_of_variables_and_an_archive(api):
    path = made(api)
    noise = {"y_std": [[[0.1, 0.2, 0.3], None]], "gradients": [{"mass": {"metal": 0, "ribs": 2.5}}]}
    post(api, path, RUN | noise).raise_for_status()
    api.delete(f"{path}/evaluations/1")
    api.post(f"{path}/evaluations/1/restore").raise_for_status()
    changes = {
        "inputs": [{"name": "metal", "levels": [*METAL["levels"], "gold"]}],
        "outputs": [{"name": "curve", "new_name": "sag"}],
        "add_outputs": [{"name": "map", "coordinates": {"u": [7, 8]}}],
    }
    api.patch(path, json=changes).raise_for_status()
    post(api, path, {"x": [["gold", 1]], "y": [[None, 1, [5, 6]]]}).raise_for_status()

    archive = api.get(f"{path}/export.zip").raise_for_status().content
    imported = api.post(f"/v1/archives?name=s-{uuid.uuid4().hex}", content=archive)

    copy, unknown = imported.raise_for_status().headers["Location"], [None, None]
    slopes = [unknown, [None, 2.5], unknown]
    for each in (path, copy):
        assert rows(api, each, "x", "y", "y_std", "gradients") == [
            [["steel", 2], [[1, 2, 3], 4, None], [[0.1, 0.2, 0.3], None, None], slopes],
            [["gold", 1], [None, 1, [5, 6]], None, None],
        ]
        axes = [output.get("coordinates") for output in api.get(each).json()["outputs"]]
        assert axes == [CURVE["coordinates"], None, {"u": [7, 8]}]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"inputs": [{"name": "metal", "levels": ["7075", "steel", "=1+1"]}]}, "only be added to"),
        ({"inputs": [{"name": "metal", "levels": None}]}, "only be added to"),
        ({"inputs": [{"name": "ribs", "levels": ["1", "2"]}]}, "only a categorical"),
        ({"inputs": [{"name": "ribs", "type": "continuous"}]}, "type of 'ribs'"),
        ({"inputs": [{"name": "metal"} | discrete("gold")]}, "'gold'"),
        ({"outputs": [{"name": "mass", "size": 1}]}, "size of 'mass'"),
        ({"outputs": [{"name": "curve", "coordinates": None}]}, "coordinates of 'curve'"),
        ({"costs": [1, 2]}, "one number for each"),
        ({"fidelities": ["a", "b", "c"]}, "fidelities"),
    ],
)
def test_no_change_alters_the_meaning_of_stored_runs(sqlite_api, changes, named):
    path = made(sqlite_api, **FIDELITIES)
    same = {"inputs": [METAL, RIBS], "outputs": [CURVE], "costs": [1, 2, 3]}
    before = sqlite_api.patch(path, json=same).raise_for_status().json()

    assert named in problem(sqlite_api.patch(path, json=changes), 422)
    assert sqlite_api.get(path).json() == before
    assert before["costs"] == [1, 2, 3]


def test_a_fit_never_answers_for_a_level_that_was_added_after_it(sqlite_api):
    api, path = sqlite_api, create(sqlite_api, [METAL | {"levels": ["a", "b"]}, "t"], ["y"])
    x = [[level, t] for level in "ab" for t in (0.0, 0.3, 0.7, 1.0)]
    post(api, path, {"x": x, "y": [[t + (level == "b")] for level, t in x]}).raise_for_status()
    fit(api, path)
    before = api.post(f"{path}/predict", json={"x": x}).json()

    api.patch(path, json={"inputs": [{"name": "metal", "levels": list("abc")}]}).raise_for_status()

    assert api.post(f"{path}/predict", json={"x": x}).json() == before
    for refused in (
        api.post(f"{path}/predict", json={"x": [["c", 0.5]]}),
        api.post(f"{path}/samples", json={"x": [["c", 0.5]], "count": 1}),
        api.post(f"{path}/fits", json={"from_fit": 1}),
        api.get(f"{path}/statistics"),
    ):
        assert "'c' of 'metal' was added after" in problem(refused, 422)
    call = {"name": path.rpartition("/")[2], "input": [[2, 0.5]]}
    assert "added after" in api.post("/Evaluate", json=call).json()["error"]["message"]
    assert api.get(f"{path}/export.zip").status_code == 200
    fit(api, path)
    assert api.post(f"{path}/predict", json={"x": [["c", 0.5]]}).json()["extrapolated"] == [True]


def test_a_page_of_large_fields_is_short_unless_more_is_asked_for(sqlite_api):
    path = made(sqlite_api, outputs=[{"name": "map", "size": 100_000}])
    post(sqlite_api, path, {"x": [["steel", 1]] * 201, "y": [None] * 201}).raise_for_status()

    assert len(rows(sqlite_api, path, "id")) == 10
    assert len(rows(sqlite_api, path, "id", limit=11)) == 11
    assert "MAX_ANSWER_VALUES" in problem(sqlite_api.get(f"{path}/evaluations?limit=201"), 413)


def test_fields_count_against_the_limits(start, sqlite_database):
    api = start("serve", sqlite_database, max_stored_values=20, max_fit_field_values=11).ready().api
    path = made(api)
    post(api, path, {part: cells * 4 for part, cells in RUN.items()}).raise_for_status()

    assert "MAX_FIT_FIELD_VALUES" in problem(api.post(f"{path}/fits", json={}), 413)
    two = {part: cells * 2 for part, cells in RUN.items()}
    assert "MAX_STORED_VALUES" in problem(post(api, path, two), 413)


def test_a_key_tells_fidelities_apart(api):
    path, key = made(api, **FIDELITIES), {"Idempotency-Key": "once"}
    for query in ("", "?fidelity=fine"):
        assert api.post(f"{path}/evaluations{query}", json=RUN, headers=key).json()["total"] == 1

    problem(api.post(f"{path}/evaluations?fidelity=coarse", json=RUN, headers=key), 422)


def test_a_batch_of_scalars_has_the_fingerprint_that_earlier_versions_stored(sqlite_server):
    api, key = sqlite_server.api, uuid.uuid4().hex
    body = {"x": [[1]], "y": [[None]]}
    api.post(
        f"{create(api, ['a'], ['y'])}/evaluations", json=body, headers={"Idempotency-Key": key}
    )

    engine = create_engine(parse_url(sqlite_server.database))
    with engine.connect() as connection:
        stored = connection.scalar(sa.select(tables.receipts.c.fingerprint).filter_by(key=key))
    engine.dispose()

    text = b'["train",{"x":[[1.0]],"y":[[null]],"y_std":null,"labels":null}]'
    assert stored == hashlib.sha256(text).hexdigest()


def test_a_null_counts_for_all_the_values_that_it_stands_for(api):
    field = made(api, outputs=[{"name": "u", "size": 100_000}])
    inputs, outputs = ([{"name": f"{kind}{k}"} for k in range(100)] for kind in "xy")
    many = made(api, inputs=inputs, outputs=outputs)
    failed = {"x": [[0] * 100] * 5_000, "y": [None] * 5_000, "gradients": [None] * 5_000}

    for path, body in ((field, {"x": RUN["x"] * 501, "y": [None] * 501}), (many, failed)):
        assert "MAX_BATCH_VALUES" in problem(post(api, path, body), 413)


def npy(values, dtype=float):
    np.save(out := io.BytesIO(), np.array(values, dtype))
    return out.getvalue()


def fields_npz(y, y_std=None, name="curve"):
    return npz.write({"outputs": [{"name": name, "y": np.array(y), "y_std": y_std}]})


@pytest.mark.parametrize(
    ("member", "damage"),
    [
        ("fields.npz", lambda _: b"not a zip"),
        ("fields.npz", lambda _: fields_npz([[1.0, 2.0]])),
        ("fields.npz", lambda _: fields_npz([[1.0, np.nan, 3.0]])),
        ("fields.npz", lambda _: fields_npz([[1.0, np.inf, 3.0]])),
        ("fields.npz", lambda _: fields_npz([[1.0, 2.0, 3.0]], name="mass")),
        ("fields.npz", lambda _: fields_npz([[1.0, 2.0, 3.0]], np.array([[1.0, 2.0, 3.0]]))),
        ("evaluations/x.npy", lambda _: npy([[3.0, 2.0]])),
        ("evaluations/fidelity.npy", lambda _: npy([3], "<i4")),
        ("evaluations/fidelity.npy", lambda _: npy([1.5])),
    ],
)
def test_an_archive_of_damaged_runs_is_refused(sqlite_api, member, damage):
    path, out = made(sqlite_api, **FIDELITIES), io.BytesIO()
    post(sqlite_api, path, RUN).raise_for_status()
    sound = zipfile.ZipFile(io.BytesIO(sqlite_api.get(f"{path}/export.zip").content))
    with zipfile.ZipFile(out, "w") as file:
        for name in sound.namelist():
            file.writestr(name, damage(sound.read(name)) if name == member else sound.read(name))

    assert "damaged" in problem(sqlite_api.post("/v1/archives", content=out.getvalue()), 422)
