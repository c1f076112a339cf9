"""Bodies as .npz files, written and read by NumPy itself, and held to what JSON gives."""

import io
import json
import zipfile

import numpy as np
import pytest

from harness import beam_rows, create, fit, predict, problem

BEAM = "/v1/surrogates/beam"
NPZ = "application/x-npz"
BOTH_WAYS = {"Content-Type": NPZ, "Accept": NPZ}
X = beam_rows(5, 7)[0]


def saved(save=np.savez, **members):
    file = io.BytesIO()
    save(file, **members)
    return file.getvalue()


def loaded(response):
    assert (response.status_code, response.headers["Content-Type"]) == (200, NPZ), response.text
    with np.load(io.BytesIO(response.content), allow_pickle=False) as file:
        return dict(file)


def post(api, path, **members):
    return api.post(path, content=saved(**members), headers=BOTH_WAYS)


def zipped(member):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", member)
    return file.getvalue()


def understated(archive):
    """The zip's directory says that its member unpacks to 200 bytes."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + (200).to_bytes(4, "little") + archive[at + 4 :]


def header(shape, descr="<f8"):
    file = io.BytesIO()
    described = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, described)
    return file.getvalue()


def test_a_prediction_has_the_very_numbers_of_json(sqlite_api):
    options = {"level": 0.8, "include_noise": False, "include": ["gradient", "covariance"]}
    expected = predict(sqlite_api, BEAM, X, **options)

    answer = loaded(post(sqlite_api, f"{BEAM}/predict", x=X, **options))

    tip = expected.pop("outputs")["tip_deflection"]
    expected |= {f"outputs/tip_deflection/{quantity}": each for quantity, each in tip.items()}
    assert {name: array.tolist() for name, array in answer.items()} == expected


WHOLE = np.array([[1, 0, -1], [2, 1, 0]])


@pytest.mark.parametrize(
    "body",
    [
        saved(x=WHOLE.astype(np.int8)),
        saved(x=WHOLE.astype(">f4")),
        saved(x=np.asfortranarray(WHOLE, float)),
        saved(np.savez_compressed, x=WHOLE),
        saved(**{"x/xi3": WHOLE[:, 2], "x/xi1": WHOLE[:, 0], "x/xi2": WHOLE[:, 1]}),
    ],
    ids=["int8", "big-endian float32", "Fortran order", "compressed", "by name"],
)
def test_any_layout_of_the_points_is_read_even_with_no_content_type(sqlite_api, body):
    answer = sqlite_api.post(f"{BEAM}/predict", content=body)

    assert answer.json() == predict(sqlite_api, BEAM, WHOLE)


@pytest.mark.parametrize(
    ("query", "accept", "media_type"),
    [
        ("", f"application/json;q=0.5, {NPZ}", NPZ),
        ("", f"{NPZ};q=0, */*", "application/json"),
        ("?format=npz", "*/*", NPZ),
        ("?format=json", NPZ, "application/json"),
    ],
)
def test_the_form_of_the_answer_is_chosen_apart(sqlite_api, query, accept, media_type):
    body, headers = {"x": X.tolist()}, {"Accept": accept}
    answer = sqlite_api.post(f"{BEAM}/predict{query}", json=body, headers=headers)

    assert answer.headers["Content-Type"] == media_type


@pytest.mark.parametrize(
    "fields",
    [
        {"x": [[0, 0, 0], [0, np.nan, 0]]},
        {"x": [[True, False, True]]},
        {"x": [["0", "0", "0"]]},
        {"x": [[0, 0, 0]], "level": 95},
        {"x": [[0, 0, 0]], "levels": 0.9},
        {"x": [[0, 0, 0]], "outputs": ["stress"]},
        {"x": [[0, 0, 0]] * 2001, "include": ["covariance"]},
        {"level": 0.5},
    ],
)
def test_a_bad_request_gets_the_error_that_json_gets(sqlite_api, fields):
    as_json = sqlite_api.post(f"{BEAM}/predict", content=json.dumps(fields))

    assert as_json.is_client_error
    assert post(sqlite_api, f"{BEAM}/predict", **fields).json() == as_json.json()


REFUSED = {
    "shape (7, 2), but needs (rows, 3)": saved(x=X[:, :2]),
    "shape (3,)": saved(x=X[0]),
    "at least one row": saved(x=X[:0]),
    "'arr_0' has the shape": saved(arr_0=X),
    "no value for 'xi2', 'xi3'": saved(**{"x/xi1": X[:, 0]}),
    "x/xi2 has 2 rows": saved(**{"x/xi1": [0], "x/xi2": [0, 1], "x/xi3": [0]}),
    "not both": saved(x=X, **{"x/xi1": X[:, 0]}),
    "pickles, which are never read": saved(x=X.astype(object)),
    "'<c16'": saved(x=X.astype(complex)),
    "does not match its data": zipped(header((10**12, 3)) + bytes(24)),
    "(1000000000000, 0) does not match": zipped(header((10**12, 0))),
    "not valid Unicode": zipped(header((1,), "<U1") + b"\xff" * 4),
    "not an array": zipped(b"0,0,0"),
    "damaged or incomplete": saved(x=X)[:-30],
    "Bad CRC": understated(saved(np.savez_compressed, x=np.zeros((10**5, 3)))),
    "not a .npz file": b'{"x": [[0, 0, 0]]}',
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_bad_file_is_told_why(sqlite_api, words):
    answer = sqlite_api.post(f"{BEAM}/predict", content=REFUSED[words], headers=BOTH_WAYS)

    assert words in problem(answer, 422)


@pytest.mark.parametrize(
    ("shape", "dtype", "limit"),
    [
        ((3_000_000, 3), "f8", "MAX_BODY_BYTES"),
        ((4_000_000, 3), "i1", "MAX_REQUEST_VALUES"),
        ((100_001, 3), "f8", "MAX_POINTS"),
    ],
)
def test_a_small_file_cannot_inflate_past_a_limit(sqlite_api, shape, dtype, limit):
    body = saved(np.savez_compressed, x=np.zeros(shape, dtype))

    assert limit in problem(sqlite_api.post(f"{BEAM}/predict", content=body), 413)


@pytest.mark.parametrize("points", [7, 601], ids=["at once", "by a worker"])
def test_sample_paths_are_those_of_json(sqlite_api, points):
    x, options = beam_rows(1, points)[0], {"count": 2, "seed": 3}
    expected = sqlite_api.post(f"{BEAM}/samples", json={"x": x.tolist(), **options}).json()

    answer = post(sqlite_api, f"{BEAM}/samples?wait=0", x=x, **options)
    if points > 7:
        answer = sqlite_api.get(answer.headers["Location"])

    assert {name: array.tolist() for name, array in loaded(answer).items()} == {
        "fit": expected["fit"],
        "outputs/tip_deflection": expected["outputs"]["tip_deflection"],
    }


def test_levels_are_text_and_a_field_has_one_more_axis(sqlite_api):
    inputs = [{"name": "grade", "levels": ["2", "10", "1"]}, {"name": "ribs", "type": "integer"}]
    declared = {"name": "npz-kinds", "inputs": inputs, "outputs": [{"name": "du/dt", "size": 3}]}
    sqlite_api.post("/v1/surrogates", json=declared).raise_for_status()
    path = "/v1/surrogates/npz-kinds"
    x = [[grade, ribs] for grade in ("1", "2", "10") for ribs in range(4)]
    y = [[[int(grade) * t + ribs for t in range(3)]] for grade, ribs in x]
    sqlite_api.post(f"{path}/evaluations", json={"x": x, "y": y}).raise_for_status()
    fit(sqlite_api, path, kernel="matern52")

    def at(grades, ribs):
        return post(sqlite_api, f"{path}/predict", **{"x/grade": grades, "x/ribs": ribs})

    mean = loaded(at(["10", "1", "2"], [1, 2, 3]))["outputs/du/dt/mean"]
    assert mean == pytest.approx(np.array([[1, 11, 21], [2, 3, 4], [3, 5, 7]]), abs=0.1)
    assert "x[1], column 'grade', is '3'" in problem(at(["1", "3"], [1, 1]), 422)
    assert "x[0], column 'ribs', is 1.5" in problem(at(["1"], [1.5]), 422)
    assert "x/grade" in problem(post(sqlite_api, f"{path}/predict", x=[[1, 1]]), 422)


def test_a_file_may_come_in_a_form_but_not_among_others(sqlite_api):
    points = ("file", ("points.npz", saved(x=X)))

    alone = sqlite_api.post(f"{BEAM}/predict", files=[points])
    paths = sqlite_api.post(f"{BEAM}/samples", files={"file": saved(x=X, count=2)})
    mixed = sqlite_api.post(f"{BEAM}/predict", files=[("file", ("a.csv", b"a\n1\n")), points])

    assert alone.json() == predict(sqlite_api, BEAM, X)
    assert np.shape(paths.json()["outputs"]["tip_deflection"]) == (2, len(X))
    assert "by itself" in problem(mixed, 422)


def test_a_bare_array_is_not_taken_for_a_table(sqlite_api):
    answer = sqlite_api.post(f"{BEAM}/predict", content=saved(np.save, arr=X))

    assert "numpy.savez" in problem(answer, 422)


def test_a_list_of_runs_can_be_posted_as_it_came(sqlite_api):
    inputs = [{"name": "grade", "levels": ["2", "1"]}, "t"]
    source, target = (f"{create(sqlite_api, inputs, ['y'])}/evaluations" for _ in range(2))
    runs = {"x": [["1", 0.5], ["2", 0.25]], "y": [[3], [None]], "labels": [None, "b"]}
    sqlite_api.post(source, json=runs).raise_for_status()

    listed = sqlite_api.get(f"{source}?format=npz").content
    sqlite_api.post(target, files={"file": listed}).raise_for_status()

    items = sqlite_api.get(target).json()["items"]
    assert [[item[part] for item in items] for part in ("x", "y", "label")] == list(runs.values())
