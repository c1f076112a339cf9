from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import add, beam_rows, create, fit, predict, problem

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def path(api):
    return create(api, ["a", "b"], ["p", "q"])


def stored(api, path, **query):
    return api.get(f"{path}/evaluations", params=query).json()


def test_rows_come_back_exactly_as_they_were_sent(api, path):
    body = {
        "x": [[0.1 + 0.2, 5e-324], {"b": 1.7976931348623157e308, "a": 3}],
        "y": [{"p": 1e-300, "q": None}, None],
        "y_std": [[0.5, None], [None, None]],
        "labels": ["run\x00 1", None],
    }
    assert api.post(f"{path}/evaluations", json=body).json()["added"] == 2

    first, second = stored(api, path)["items"]

    assert (first["x"], second["x"]) == ([0.1 + 0.2, 5e-324], [3, 1.7976931348623157e308])
    assert (first["y"], second["y"]) == ([1e-300, None], [None, None])
    assert (first["y_std"], first["label"]) == ([0.5, None], "run\x00 1")


def test_splits_are_apart_and_pages_follow_the_ids(api, path):
    add(api, path, [[1, 1]] * 3, [[0, 0]] * 3)
    assert add(api, path, [[2, 2]], [[0, 0]], "test") == {"added": 1, "total": 1, "first_id": 4}
    add(api, path, [[3, 3]], [[0, 0]])

    page = stored(api, path, offset=2, limit=2)

    assert (page["total"], [row["id"] for row in page["items"]]) == (4, [3, 5])
    assert [row["id"] for row in stored(api, path, split="test")["items"]] == [4]


@pytest.mark.parametrize(
    ("x", "rest", "named"),
    [
        ("[1]", "", ["x[1]", "1 values", "2"]),
        ("[1, NaN]", "", ["x[1]", "'b'", "NaN"]),
        ("[1.0, 1e999]", "", ["x[1]", "'b'"]),
        (f"[1, 1{'0' * 400}]", "", ["x[1]", "'b'"]),
        ("[null, 1]", "", ["x[1]", "'a'", "null"]),
        ('["1", 1]', "", ["x[1]", "'a'"]),
        ("[true, 1]", "", ["x[1]", "'a'"]),
        ('{"a": 1, "c": 2}', "", ["x[1]", "'c'"]),
        ('{"a": 1}', "", ["x[1]", "'b'"]),
        ("7", "", ["x[1]"]),
        ("[1, 1], [2, 2]", "", ["3 rows", "y has 2"]),
        ("[1, 1]", ', "y_std": [[0, 0], [0, -1]]', ["y_std[1]", "'q'"]),
        ("[1, 1]", ', "y_std": [[0, 0], [Infinity, 0]]', ["y_std[1]", "'p'"]),
        ("[1, 1]", ', "labels": ["one"]', ["labels"]),
        ("[1, 1]", ', "z": 1', ["z"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_batch_is_named_and_stores_nothing(api, path, x, rest, named):
    body = f'{{"x": [[0.5, 0.5], {x}], "y": [[1, 1], [1, 1]]{rest}}}'

    detail = problem(api.post(f"{path}/evaluations", content=body, headers=JSON), 422)

    assert all(each in detail for each in named), detail
    assert stored(api, path)["total"] == 0


def test_a_misspelt_query_parameter_is_refused_and_stores_nothing(api, path):
    answer = api.post(f"{path}/evaluations?splt=test", json={"x": [[1, 1]], "y": [[0, 0]]})

    assert all(name in problem(answer, 422) for name in ("'splt'", "'split'"))
    assert stored(api, path)["total"] == 0


def test_a_bad_row_far_down_is_named_by_its_own_index(api, path):
    x = [[0.5, 0.5]] * 4321 + [[0.5]]
    answer = api.post(f"{path}/evaluations", json={"x": x, "y": [[0.5, 0.5]] * len(x)})

    assert "x[4321]" in problem(answer, 422)


def test_racing_retries_with_one_key_store_once(api, path):
    def post(value=1):
        body = {"x": [[value, 2]], "y": [[3, None]]}
        return api.post(f"{path}/evaluations", json=body, headers={"Idempotency-Key": "run-7"})

    with ThreadPoolExecutor(8) as pool:
        answers = [answer.json() for answer in pool.map(post, [1] * 8)]

    assert answers == [{"added": 1, "total": 1, "first_id": 1}] * 8
    assert "run-7" in problem(post(2), 422)
    assert stored(api, path)["total"] == 1


def test_racing_writers_each_get_ids_of_their_own(api, path):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda k: add(api, path, [[k, 0]] * 2, [[0, 0]] * 2), range(24)))

    rows = {row["id"]: row["x"][0] for row in stored(api, path)["items"]}
    assert sorted(rows) == list(range(1, 49))
    assert [rows[answer["first_id"] + 1] for answer in answers] == list(range(24))


def test_a_withdrawn_row_leaves_later_fits_and_stays_in_earlier_ones(api):
    path, (x, y) = create(api), beam_rows(count=20)
    true_value, y[6] = y[6, 0], 100.0
    add(api, path, x, y)
    first, before = fit(api, path, noise="none"), predict(api, path, x[6:7])

    assert api.delete(f"{path}/evaluations/7").status_code == 204
    assert api.delete(f"{path}/evaluations/7").status_code == 204
    second = fit(api, path)

    assert (first["rows"], second["rows"]) == (20, 19)
    assert api.get(f"{path}/fits/1").json() == first
    assert predict(api, path, x[6:7], fit=1) == before
    after = predict(api, path, x[6:7])["outputs"]["tip_deflection"]["mean"]
    assert after == pytest.approx([true_value], rel=0.05)
    assert [stored(api, path, fit=number)["total"] for number in (1, 2)] == [20, 19]
    assert [row["id"] for row in stored(api, path, withdrawn=True)["items"]] == [7]
    assert add(api, path, x[:1], y[:1])["first_id"] == 21
    problem(api.delete(f"{path}/evaluations/99"), 404)
