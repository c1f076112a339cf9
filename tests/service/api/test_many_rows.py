"""More runs than a block, a request or a part of a stream holds."""

import io
import re
import socket
import uuid
from contextlib import closing

import httpx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpserve import Client
from harness import add, create, eventually, fit, problem

NPZ = {"Content-Type": "application/x-npz"}


def post(api, path, query=None, **members):
    np.savez(body := io.BytesIO(), **members)
    return api.post(f"{path}/evaluations", content=body.getvalue(), headers=NPZ, params=query)


def get(api, path, **query):
    answer = api.get(f"{path}/evaluations", params=query | {"format": "npz"}).raise_for_status()
    return dict(np.load(io.BytesIO(answer.content)))


def csv(api, path, **query):
    answer = api.get(f"{path}/evaluations", params=query | {"format": "csv"}).raise_for_status()
    texts = pd.read_csv(io.BytesIO(answer.content), dtype=object)  # pandas may round numbers
    return texts.astype({name: float for name in texts if name != "label"})


def test_any_history_gives_the_rows_that_a_plain_list_does(api):
    with Client(str(api.base_url)) as client:
        made = client.create(f"s-{uuid.uuid4().hex}", ["a", "b"], ["y"], fidelities=["low", "high"])
    path, rng = f"/v1/surrogates/{made.name}", np.random.default_rng(0)
    runs = pd.DataFrame()
    for size in (3, 1, 9_000, 1, 2, 700, 1, 5_000, 1):
        new = pd.DataFrame(rng.random((size, 3)), columns=["a", "b", "y"])
        split, new["fidelity"] = rng.choice(["train", "test"]), rng.choice(["low", "high"], size)
        members = {"x": new[["a", "b"]], "y": new.y, "fidelity": new.fidelity.tolist()}
        assert post(api, path, {"split": split}, **members).json()["first_id"] == len(runs) + 1
        runs = pd.concat([runs, new.assign(split=split, out=False)], ignore_index=True)
        for row in (len(runs) - 1, rng.integers(len(runs))):
            api.delete(f"{path}/evaluations/{row + 1}").raise_for_status()
            runs.loc[row, "out"] = True
    copy = api.post(
        f"/v1/archives?name=s-{uuid.uuid4().hex}", content=api.get(f"{path}/export.zip").content
    )

    for each in (path, copy.headers["Location"]):
        counts = api.get(each).json()["evaluations"]
        for (split, fidelity, out), own in runs.groupby(["split", "fidelity", "out"]):
            query = {"split": split, "fidelity": fidelity, "withdrawn": out}
            found, page = get(api, each, **query), get(api, each, offset=3, limit=2_500, **query)
            assert_array_equal(found["ids"], own.index + 1)
            assert_array_equal(np.hstack([found["x"], found["y"]]), own[["a", "b", "y"]].to_numpy())
            assert_array_equal(page["y"][:, 0], own.y[3:2_503])
            assert page["total"] == len(own)
            assert out or counts["by_fidelity"][fidelity][split] == len(own)
        assert counts["train"] == (~runs.out & (runs.split == "train")).sum()


def test_a_stream_has_the_columns_that_only_its_last_row_needs(api):
    path, rng = create(api, ["a", "b", "c"], ["y"]), np.random.default_rng(0)
    values = rng.standard_normal((40_000, 4)) * 10.0 ** rng.integers(-300, 300, (40_000, 4))
    post(api, path, x=values[:, :3], y=values[:, 3]).raise_for_status()
    extras = {"y_std": [[0.5]], "labels": ["last"], "gradients": [[[None, 7, None]]]}
    add(api, path, [[1, 2, 3]], [[np.nan]], **extras)

    whole, tail = csv(api, path), csv(api, path, offset=39_990, limit=10)

    assert list(whole) == ["id", "a", "b", "c", "y", "y_std[y]", "d(y)/d(b)", "label"]
    assert_array_equal(whole.iloc[:-1, 1:5], values)
    assert whole.iloc[:-1, 5:].isna().all(axis=None)
    assert whole.iloc[-1].fillna("").tolist() == [40_001, 1, 2, 3, "", 0.5, 7, "last"]
    assert_array_equal(tail, whole.iloc[39_990:40_000, :5])
    assert "format=csv" in problem(api.get(f"{path}/evaluations?limit=10001"), 422)


def test_a_stream_is_one_large_request_until_its_caller_or_its_rows_are_gone(
    start, sqlite_database
):
    server = start("serve", sqlite_database, worker=False, max_large_requests=1).ready()
    api, x = server.api, np.random.default_rng(0).random((100_000, 20))
    path = create(api, [f"x{j}" for j in range(20)], ["y"])
    post(api, path, x=x, y=x[:, 0]).raise_for_status()

    with closing(socket.create_connection(("127.0.0.1", api.base_url.port))) as slow:
        slow.sendall(
            f"GET {path}/evaluations?format=csv HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        )
        assert b"transfer-encoding: chunked" in slow.recv(1_000)

        assert "MAX_LARGE_REQUESTS" in problem(api.get(f"{path}/evaluations?format=csv"), 503)
        assert len(csv(api, path, offset=99_990)) == 10
    eventually(lambda: api.get(f"{path}/evaluations?format=npz").is_success)

    with api.stream("GET", f"{path}/evaluations?format=csv") as cut_short:
        api.delete(path).raise_for_status()
        with pytest.raises(httpx.TransportError):
            cut_short.read()
    server.terminate()
    assert "was cut short" in server.output
    assert '"error"' not in server.output.lower()


def test_the_client_sends_more_than_a_batch_and_reads_it_back(sqlite_server):
    rng, rows = np.random.default_rng(0), 110_000
    inputs = [{"name": "bolt", "type": "categorical", "levels": ["2", "1"]}, "t"]
    name = create(sqlite_server.api, inputs, ["y"]).rpartition("/")[2]
    x = {"bolt": rng.choice(["1", "2"], rows), "t": rng.random(rows)}
    y, labels = rng.random(rows), [None] * (rows - 1) + ["last"]
    y_std = np.where(np.arange(rows) == 60_000, 0.1, np.nan)

    with Client(sqlite_server.url) as client:
        added = client.add(name, x, y, y_std=y_std, labels=labels)
        found = client.evaluations(name)

    assert (added.added, added.total, added.first_id) == (rows, rows, 1)
    assert found.x.T.tolist() == [x["bolt"].tolist(), x["t"].tolist()]
    assert_array_equal(np.hstack([found.y, found.y_std]).T, [y, y_std])
    assert found.labels == labels


def test_a_table_that_repeats_a_few_of_many_runs_is_noticed(sqlite_api):
    path, x = create(sqlite_api, ["a"], ["y"]), np.arange(60_000.0)
    for offset in (0, 1e6):
        post(sqlite_api, path, x=x + offset, y=x).raise_for_status()

    answer = sqlite_api.post(f"{path}/evaluations", content="a,y\n5,6\n-0.0,0\n9,9\n0.5,1\n")

    assert "2 of these runs, from row 120002 on" in answer.json()["notes"][0]


@pytest.mark.parametrize(
    "options",
    [{"input_transform": "log"}, {"outputs": {"q": {"output_transform": "log"}}}],
    ids=["no output can be fitted", "a named one cannot"],
)
def test_a_large_fit_fails_with_the_message_that_refuses_a_small_one(sqlite_api, options):
    api, names = sqlite_api, [f"x{j}" for j in range(99)]
    path, x = create(api, names, ["p", "q"]), np.random.default_rng(0).uniform(1, 2, (1_000, 99))
    x[4, 0] = -1
    post(api, path, x=x[:10], y=x[:10, [1, 0]]).raise_for_status()
    refusal = problem(api.post(f"{path}/fits", json=options), 422)
    post(api, path, x=x[10:], y=x[10:, [1, 0]]).raise_for_status()

    failed = api.post(f"{path}/fits?wait=120", json=options).raise_for_status().json()

    assert "row 5 has -1" in refusal
    assert (failed["state"], failed["error"]) == ("failed", refusal)


def test_a_model_follows_names_that_were_swapped_and_then_reused(sqlite_api):
    api, path, x = sqlite_api, create(sqlite_api, ["t"], ["a", "b"]), np.arange(5.0)[:, None]
    add(api, path, x, x * [1, 10])
    fit(api, path, kernel="matern52")

    for was, now in ("ac", "ba", "cb", "ad"):
        api.patch(path, json={"outputs": [{"name": was, "new_name": now}]}).raise_for_status()

    outputs = api.post(f"{path}/predict", json={"x": [[2]]}).json()["outputs"]
    assert {name: round(each["mean"][0]) for name, each in outputs.items()} == {"b": 2, "d": 20}


def test_the_sliders_follow_an_output_whose_name_is_swapped(sqlite_api):
    api, x = sqlite_api, np.random.default_rng(0).random((12, 2))
    path = create(api, ["s", "t"], ["a", "b"])
    add(api, path, x, x**2)
    fit(api, path, kernel="matern52")

    def sliders():
        page = api.get(path.removeprefix("/v1"), params={"output": "a"}).text
        return re.findall(r'class="slider" data-name="(.)"', page)

    before = sliders()
    swap = [{"name": "a", "new_name": "b"}, {"name": "b", "new_name": "a"}]
    api.patch(path, json={"outputs": swap}).raise_for_status()

    assert (before, sliders()) == (["s", "t"], ["t", "s"])
