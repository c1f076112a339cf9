from prometheus_client.parser import text_string_to_metric_families

from harness import eventually, predict

ROUTE = "/v1/surrogates/{name}/predict"


def sample(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").text)
    found = (each for family in families for each in family.samples if each.name == name)
    return sum(each.value for each in found if labels.items() <= each.labels.items())


def test_metrics_count_requests_by_route_and_never_by_what_a_caller_typed(api):
    before = sample(api, "gpserve_requests_total", route=ROUTE, status="200")

    predict(api, "/v1/surrogates/beam", [[0, 0, 0]])
    api.post("/v1/surrogates/beam/predict?fit=01", json={"x": [[0, 0, 0]]})
    api.get("/typed-by-a-caller")
    api.get("/v1/surrogates/typed-by-a-caller")

    assert sample(api, "gpserve_requests_total", route=ROUTE, status="200") == before + 2
    assert sample(api, "gpserve_request_duration_seconds_sum", route=ROUTE) > 0
    assert sample(api, "gpserve_workers") == sample(api, "gpserve_database_up") == 1
    assert "typed-by-a-caller" not in api.get("/metrics").text


def test_an_answer_and_its_line_in_the_log_share_an_id(server, api):
    def line_for(answer):
        wanted = answer.headers["X-Request-ID"]
        return eventually(
            lambda: [e for e in server.logged("Request") if e["request_id"] == wanted]
        )

    made_up = api.get("/v1/surrogates/none", headers={"X-Request-ID": "not usable"})
    given = api.post(
        "/v1/surrogates/beam/predict", json={"x": [[0, 0, 0]]}, headers={"X-Request-ID": "trace-1"}
    )

    (line,) = line_for(made_up)
    assert (line["method"], line["path"], line["status"]) == ("GET", "/v1/surrogates/none", 404)
    assert line["request_id"] != "not usable"
    assert [line["request_id"] for line in line_for(given)] == ["trace-1"]
