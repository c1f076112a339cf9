"""What the README and the manual say is so."""

import json
import re
import subprocess
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from pydantic import TypeAdapter

from gpserve.schemas.fits import FitRequest, Kernel
from gpserve.settings import Settings
from gpserve_engine.data import beam

ROOT = Path(__file__).parents[2]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def test_the_readmes_curl_lines_work_as_typed(server):
    (block,) = [b for b in re.findall(r"```sh\n(.*?)```", read("README.md"), re.S) if "curl" in b]
    commands = block.replace("http://127.0.0.1:8000", server.url).strip().split("\n\n")
    run = 'curl() { command curl --noproxy 127.0.0.1 --silent --fail-with-body "$@"; }; '

    *_, fitted, predicted = [
        json.loads(subprocess.check_output(["bash", "-c", run + command])) for command in commands
    ]

    (truth,) = beam.evaluate(np.array([[0.5, -1.0]]))["tip_deflection"]
    tip = predicted["outputs"]["tip"]
    assert fitted["state"] == "succeeded"
    assert f"{truth:.3f}" in read("README.md")
    assert tip["lower"][0] < truth < tip["upper"][0]
    assert tip["mean"] == pytest.approx([truth], rel=0.02)


def test_the_npz_examples_work_as_typed(sqlite_server, tmp_path, monkeypatch):
    section = read("docs/api.md").replace("http://127.0.0.1:8000", sqlite_server.url)
    python, shell = re.findall(r"```\w+\n(.*?)```", section.partition("## Arrays as")[2], re.S)[:2]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    exec(python, names := {})
    subprocess.run(["bash", "-c", shell], check=True)

    with np.load("points.npz") as points, np.load("found.npz") as found:
        truth, mean = beam.evaluate(points["x"][:50]), found["outputs/tip_deflection/mean"]
    assert mean[:50] == pytest.approx(truth["tip_deflection"], rel=0.02)
    assert mean.tolist() == names["found"]["outputs/tip_deflection/mean"].tolist()


def test_every_setting_is_documented_with_its_default():
    documented = dict(re.findall(r"^\| `([A-Z_]+)` \|(.*?)\|", read("docs/deployment.md"), re.M))

    assert documented.keys() == {name.upper() for name in Settings.model_fields}
    del documented["FIT_THREADS"], documented["JOB_MEMORY_BYTES"]  # these depend on the machine
    for name, text in documented.items():
        field, text = Settings.model_fields[name.lower()], text.strip().replace(",", "")
        stated = TypeAdapter(field.annotation).validate_python(text) if text else None
        assert (stated or None) == (field.default or None), name


def test_every_option_and_kernel_is_documented():
    page = read("docs/api.md")

    assert [n for n in (*FitRequest.model_fields, *get_args(Kernel)) if f"`{n}`" not in page] == []


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", read(page)):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
