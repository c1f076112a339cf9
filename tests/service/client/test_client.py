"""The Python client, against a real service. A transport in between loses what a network can."""

import re
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpserve
from gpserve import Client, FitError, NoServiceError, ServiceError
from gpserve.errors import InvalidError, NotFoundError, TooLargeError, UnauthorizedError
from harness import beam_rows, predict

BEAM = "/v1/surrogates/beam"
INPUTS = ["xi1", "xi2", "xi3"]
X, Y = beam_rows(count=15)


class Between(httpx.HTTPTransport):
    """Passes requests on, keeps them, and lets `meddle` replace the answer."""

    def __init__(self, meddle=lambda request, response: response):
        super().__init__(verify=False)
        self.meddle, self.requests = meddle, []

    def handle_request(self, request):
        self.requests.append(request)
        response = super().handle_request(request)
        response.read()
        return self.meddle(request, response)


@pytest.fixture(scope="module")
def client(sqlite_server):
    with Client(sqlite_server.url) as client:
        yield client


@pytest.fixture
def name(client):
    return client.create(f"c.{uuid.uuid4().hex[:8]}", INPUTS, [{"name": "tip", "unit": "m"}]).name


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("gpserve.client.connection.sleep", taken.append)
    return taken


def test_many_points_travel_as_npz_and_get_the_numbers_of_json(sqlite_server):
    x, between = beam_rows(3, 15_000)[0], Between()
    with Client(sqlite_server.url, transport=between) as client:
        client.predict("beam", [[0, 1, 2]])
        found = client.predict("beam", x, level=0.5, include=["gradient"])

    forms = [(each.headers["Content-Type"], each.headers["Accept"]) for each in between.requests]
    assert forms == [("application/json", "*/*"), ("application/x-npz", "application/x-npz")]
    expected = predict(sqlite_server.api, BEAM, x, level=0.5, include=["gradient"])
    assert (found.fit, found.extrapolated.tolist()) == (expected["fit"], expected["extrapolated"])
    tip = {quantity: each.tolist() for quantity, each in found.arrays()["tip_deflection"].items()}
    assert tip == expected["outputs"]["tip_deflection"]


def test_arrays_go_in_and_come_out(client, name, sqlite_api):
    y = np.where(np.arange(15) == 2, np.nan, Y[:, 0])
    seen = []

    added = client.add(name, X, y, y_std=np.full(15, 1e-3), labels=list("abcdefghijklmno"))
    fit = client.fit(name, kernel="matern32", on_progress=seen.append)
    found = client.predict(name, X[:4], level=0.5, include=["gradient", "covariance"])

    assert (added.added, fit.outputs["tip"].failed_runs, seen[-1]) == (15, 1, fit)
    assert fit.outputs["tip"].components[0].kernel == "matern32"
    rows = client.evaluations(name)
    assert_array_equal(np.hstack([rows.x, rows.y]), np.column_stack([X, y]))
    served = predict(
        sqlite_api, f"/v1/surrogates/{name}", X[:4], level=0.5, include=["gradient", "covariance"]
    )
    for quantity, values in served["outputs"]["tip"].items():
        assert_array_equal(getattr(found["tip"], quantity), np.array(values), strict=True)
    assert (found.mean.shape, found.std.shape, found.extrapolated.dtype) == ((4, 1), (4, 1), bool)


def test_a_data_frame_is_matched_by_name(client, name):
    frame = pd.DataFrame(np.hstack([X, Y]), columns=["xi1", "XI2", "xi3", "tip"]).iloc[:, ::-1]
    frame["remark"] = "text"

    client.add(name, frame)
    client.add(name, frame, frame["tip"], split="test")

    for split in ("train", "test"):
        rows = client.evaluations(name, split)
        assert_array_equal(np.hstack([rows.x, rows.y]), np.hstack([X, Y]))
    first = frame.iloc[:1]
    forms = [first, frame.iloc[0], first.to_dict("list"), first.to_dict("records"), X[0], X[:1]]
    means = [client.predict("beam", form).mean.item() for form in forms]
    assert means == [means[-1]] * len(forms)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:, :2], Y, r"x has the shape \(15, 2\)"),
        ([[0, 0, np.nan]], [1], r"x\[0\], column 'xi3', is NaN"),
        ([[0, 0, 0]], [np.inf], r"y\[0\], column 'tip', is inf"),
        ({"xi1": [0], "xi2": [0]}, [1], "no column for 'xi3'"),
        ([[0, 0, "a"]], [1], "rows of numbers"),
        (X, Y[:3], "x has 15 rows, but y has 3"),
    ],
)
def test_bad_rows_are_named_and_not_stored(client, name, x, y, message):
    with pytest.raises(InvalidError, match=message):
        client.add(name, x, y)

    assert client.surrogate(name).evaluations.train == 0


def test_an_error_carries_the_services_message(client, sqlite_api):
    with pytest.raises(NotFoundError) as error:
        client.surrogate("nobody")

    assert isinstance(error.value, ServiceError)
    assert str(error.value) == sqlite_api.get("/v1/surrogates/nobody").json()["detail"]


def test_a_name_cannot_reach_another_route(client):
    for odd in ("..", ".", "", "beam?x", "beam/evaluations/1", "x/../beam"):
        with pytest.raises(NotFoundError):
            client.surrogate(odd)


def test_waiting_ends_with_the_time_or_with_the_fit(client, name):
    client.add(name, *beam_rows(count=1_500))
    number = client.start_fit(name, restarts=100).number

    with pytest.raises(TimeoutError, match="goes on"):
        client.wait(name, number, timeout=0)
    client.cancel(name, number)
    with pytest.raises(FitError, match="was cancelled") as error:
        client.wait(name, number)

    assert error.value.fit.state == "cancelled"


def test_a_request_whose_answer_is_lost_takes_effect_once(sqlite_server, client, pauses):
    answered = set()

    def lose_each_first_answer(request, response):
        if id(request) not in answered:
            answered.add(id(request))
            raise httpx.ReadError("reset")
        return response

    with Client(sqlite_server.url, transport=Between(lose_each_first_answer)) as unlucky:
        name = unlucky.create(uuid.uuid4().hex, INPUTS, ["tip"]).name
        unlucky.add(name, X, Y)
        unlucky.fit(name)
        found = unlucky.surrogate(name)
        unlucky.delete(name)

    assert (found.evaluations.train, found.latest_fit) == (15, 1)
    assert len(pauses) == len(answered) >= 6


def test_an_overloaded_service_is_asked_again_when_it_says(sqlite_server, pauses):
    busy = Between(lambda *_: httpx.Response(503, headers={"Retry-After": "7"}))

    with Client(sqlite_server.url, retries=2, transport=busy) as client:  # noqa: SIM117
        with pytest.raises(ServiceError, match="503"):
            client.surrogates()

    assert (len(busy.requests), pauses) == (3, [7, 7])


def test_no_service_is_said_at_once_and_without_the_token(pauses):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with (
            Client(f"http://me:secret@{address}") as client,
            pytest.raises(NoServiceError) as error,
        ):
            client.surrogates()

    assert f"http://{address}" in str(error.value)
    assert "gpserve serve" in str(error.value)
    assert "secret" not in str(error.value)
    assert not pauses


def test_a_large_prediction_is_split_and_held_to_one_fit(start, sqlite_database, monkeypatch):
    node = start("serve", sqlite_database, demo=True, token="w", max_points=100).ready()
    x = beam_rows(1, 350)[0]

    def refit_meanwhile(request, response):
        if request.url.path.endswith("predict") and response.status_code == 200:
            node.api.post(f"{BEAM}/fits?wait=60", json={"from_fit": 1})
        return response

    with Client(node.url) as stranger, pytest.raises(UnauthorizedError):
        stranger.surrogates()
    monkeypatch.setenv("GPSERVE_URL", node.url)
    monkeypatch.setenv("GPSERVE_TOKEN", "w")
    with Client(transport=(between := Between(refit_meanwhile))) as client:
        found = client.predict("beam", x)
        asked = [request.url.params.get("fit") for request in between.requests]
        with pytest.raises(TooLargeError):
            client.predict("beam", x, include=["covariance"])

    assert asked == [None, None, None, "1", "1", "1", "1"]
    assert_allclose(found.mean, beam_rows(1, 350)[1], rtol=0.02)


def test_slow_work_is_polled_until_it_is_done(sqlite_server, client, name, monkeypatch):
    client.add(name, X, Y)
    client.fit(name, kernel="matern52")
    monkeypatch.setattr("gpserve.client.connection.WAIT_SECONDS", 0.01)

    with Client(sqlite_server.url, transport=(between := Between())) as hasty:
        curve = hasty.learning_curve(name, metric="nrmse").outputs["tip"]

    assert len(between.requests) > 1
    assert curve.metric == "nrmse"


def test_each_question_gets_the_services_answer(client, sqlite_api):
    def served(call):
        return sqlite_api.get(f"{BEAM}/{call}wait=120").raise_for_status()

    statistics = client.statistics("beam", threshold=15, quantiles=[0.9])
    figure = client.figure("beam", "cross-sections", "json", inputs=["xi2"], nominal={"xi1": 1})
    paths = client.samples("beam", X[:3], 2, seed=5)

    assert statistics.model_dump() == served("statistics?threshold=15&quantile=0.9&").json()
    assert client.sensitivity("beam").model_dump() == served("sensitivity?").json()
    assert client.validation("beam").model_dump() == served("validation?").json()
    assert figure == served("figures/cross-sections.json?inputs=xi2&nominal=xi1:1&").content
    drawn = sqlite_api.post(f"{BEAM}/samples", json={"x": X[:3].tolist(), "count": 2, "seed": 5})
    assert paths["tip_deflection"].tolist() == drawn.json()["outputs"]["tip_deflection"]


def test_suggestions_are_pending_until_released(client, name):
    client.add(name, X, Y)

    points = client.suggest(name, 4, strategy="sobol")

    assert points.x.shape == (4, 3)
    assert (client.release(name, []), client.release(name, points.ids[:1])) == (0, 1)
    assert [each.x for each in client.pending(name).items] == points.x[1:].tolist()
    assert client.release(name) == 3


def test_tables_are_uploaded_and_rows_withdrawn(client, name, tmp_path):
    np.savetxt(tmp_path / "x.dat", X)
    np.savetxt(tmp_path / "y.dat", np.hstack([Y, Y]))

    added = client.upload(
        name, tmp_path / "x.dat", tmp_path / "y.dat", names=[*INPUTS, "tip", "a,b"]
    )
    client.withdraw(name, added.first_id)

    assert added.ignored_columns == ["a,b"]
    assert_array_equal(client.evaluations(name).y, Y[1:])


def test_the_package_exports_few_names_and_imports_them_late():
    script = (
        "import sys, gpserve.cli; print(*{'numpy', 'httpx', 'pydantic'} & sys.modules.keys());"
        "gpserve.Client; print(*{'fastapi', 'sqlalchemy', 'scipy', 'dbos'} & sys.modules.keys())"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n\n"
    assert [getattr(gpserve, each).__name__ for each in gpserve.__all__] == gpserve.__all__


@pytest.mark.parametrize("page", ["client.md", "export.md"])
def test_the_manuals_examples_run(page, client, tmp_path, monkeypatch):
    text = (Path(__file__).parents[3] / "docs" / page).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPSERVE_URL", client.url)
    monkeypatch.setenv("no_proxy", "*")
    client.export_onnx("beam", "beam.onnx")
    client.export_archive("beam", "beam.zip")

    names = {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example.replace("http://127.0.0.1:8000", client.url), names)

    if page == "client.md":
        assert names["stress"].mean == pytest.approx([600 * 5 / 9], rel=1e-3)
    else:
        assert names["mean"][0] == pytest.approx(names["means"])


def test_runs_in_parts_are_stored_once_if_the_call_fails_and_is_repeated(client, name, monkeypatch):
    monkeypatch.setattr("gpserve.client.batches._ROWS_A_REQUEST", 4)

    def lose_the_second_answer(request, response):
        if request.method == "POST" and response.json()["first_id"] == 5:
            raise httpx.ReadError("lost")
        return response

    with pytest.raises(InvalidError, match=r"labels\[14\] is 7"):
        client.add(name, X, Y, labels=["a", np.nan] * 7 + [7])
    with (
        Client(client.url, transport=Between(lose_the_second_answer), retries=0) as unlucky,
        pytest.raises(NoServiceError, match="first 4 are stored, and perhaps the next 4"),
    ):
        unlucky.add(name, X, Y)
    added = client.add(name, X, Y)

    assert (added.added, added.total, added.first_id) == (15, 15, 1)
    assert_array_equal(client.evaluations(name).x, X)
    assert client.add(name, X, Y, split="test").first_id == 16
    client.withdraw(name, 1)
    assert client.add(name, X, Y).first_id == 31
