"""The OpenAPI document is current, teaches by examples that work, and tells the truth."""

import json
import subprocess
import sys
from pathlib import Path

from gpserve.api.app import create_api
from harness import problem

ROOT = Path(__file__).parents[3]
DOCUMENT = create_api().openapi()
OPERATIONS = [
    (method.upper(), path, operation)
    for path, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
]


def test_the_committed_document_is_current():
    committed = json.loads((ROOT / "openapi/openapi.json").read_text(encoding="utf-8"))

    assert committed == DOCUMENT, "run `make openapi`"


def test_every_operation_is_described_and_has_an_id_of_its_own():
    assert [path for _, path, operation in OPERATIONS if not operation.get("description")] == []
    assert len({operation["operationId"] for *_, operation in OPERATIONS}) == len(OPERATIONS)


def example_of(part):
    return part["example"] if "example" in part else next(iter(part["examples"].values()))["value"]


def example_request(method, path, operation):
    """The request that "Try it out" sends, but with time to wait."""
    parameters = operation.get("parameters", [])
    required = {each["name"]: example_of(each) for each in parameters if each["required"]}
    query = {name: value for name, value in required.items() if f"{{{name}}}" not in path}
    if any(each["name"] == "wait" for each in parameters):
        query["wait"] = 120
    request = {"method": method, "url": path.format(**required), "params": query}
    for media_type, content in list(operation.get("requestBody", {}).get("content", {}).items())[
        :1
    ]:
        request["headers"] = {"Content-Type": media_type}
        if media_type == "application/json":
            request["json"] = example_of(content)
        elif media_type.startswith("text/"):
            request["content"] = example_of(content)
    return request


def test_every_example_works_on_the_demo(start, sqlite_database):
    api = start("serve", sqlite_database, demo=True).ready().api
    beam = "/v1/surrogates/beam"
    api.get(f"{beam}/validation?wait=120")  # makes analysis 1
    special = {
        # A file has no example but the one that the service itself writes.
        "import_archive": {
            "content": api.get(f"{beam}/export.zip").content,
            "params": {"name": "copy"},
        },
    }
    # The demo has no fit left to cancel.
    refusals = {"cancel_fit": 409}
    # What removes things comes last, and the surrogate itself goes last of all.
    in_order = sorted(OPERATIONS, key=lambda o: (o[0] == "DELETE") * (9 - o[1].count("/")))

    statuses = {}
    for method, path, operation in in_order:
        name = operation["operationId"]
        answer = api.request(**example_request(method, path, operation) | special.get(name, {}))
        if not answer.is_success:
            statuses[name] = answer.status_code

    assert statuses == refusals


def test_every_operation_of_ours_refuses_an_unknown_query_parameter(sqlite_api):
    for method, path, operation in OPERATIONS:
        if path.startswith("/v1/"):
            request = example_request(method, path.replace("{name}", "none"), operation)
            request["params"] = {"Fit": 1}
            assert "'Fit'" in problem(sqlite_api.request(**request), 422), path


def test_generated_requests_get_no_5xx_and_no_answer_off_the_schema(start, database, tmp_path):
    server = start("serve", database, demo=True).ready()
    # The systematic phase takes longest, so it runs once, on the stricter database.
    phases = "examples,coverage,fuzzing" if database.startswith("postgres") else "fuzzing"
    program = [sys.executable, "-m", "schemathesis.cli", "--no-color"]
    config = ["--config-file", Path(__file__).with_name("schemathesis.toml")]

    done = subprocess.run(
        [*program, *config, "run", f"{server.url}/openapi.json", "--phases", phases],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(OPERATIONS)}" in done.stdout
