"""Run the tutorial as it is typed. With REMAKE_TUTORIAL=1, write its output and figures afresh."""

import contextlib
import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
# A block of commands, and the block of what they print if one follows.
STEP = re.compile(r"```(sh|python)\n(.*?)```\n(?:\n```text\n(.*?)```\n)?", re.S)
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")
CURL = 'curl() { command curl --noproxy 127.0.0.1 --silent --fail-with-body "$@"; }; set -e; '


def run(language, code, names, folder):
    if language == "sh":
        printed = subprocess.check_output(["bash", "-c", CURL + code], cwd=folder, text=True)
        return printed and f"{printed}\n"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def assert_same(printed, documented):
    for line, stated in zip(printed.splitlines(), documented.splitlines(), strict=True):
        assert NUMBER.sub("#", line) == NUMBER.sub("#", stated)
        for found, number in zip(NUMBER.findall(line), NUMBER.findall(stated), strict=True):
            if line.startswith("default") and "e" in number:
                # Errors this near to round-off differ between builds of LAPACK.
                assert 1 / 2.1 < float(found) / float(number) < 2.1, line
            else:
                tolerance = 0.05 if line.startswith("default") else 0.005
                assert float(found) == pytest.approx(float(number), rel=tolerance), line


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_tutorial_prints_and_draws_what_it_shows(sqlite_server, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    page, names = (DOCS / "tutorial.md").read_text(encoding="utf-8"), {}
    remake = os.environ.get("REMAKE_TUTORIAL")

    def rerun(step):
        language, code, documented = step.groups("")
        here = code.replace("http://127.0.0.1:8000", sqlite_server.url)
        printed = run(language, here, names, tmp_path)
        if not remake:
            assert_same(printed, documented)
        return f"```{language}\n{code}```\n" + (printed and f"\n```text\n{printed}```\n")

    try:
        remade = STEP.sub(rerun, page)
    finally:
        if "client" in names:
            names["client"].close()

    drawn = {file.name: file.read_bytes() for file in tmp_path.glob("*.png")}
    assert drawn.keys() == set(re.findall(r"\]\(tutorial/(.+?)\)", page))
    assert [image[:4] for image in drawn.values()] == [b"\x89PNG"] * 9
    if remake:
        (DOCS / "tutorial.md").write_text(remade, encoding="utf-8")
        for name, image in drawn.items():
            (DOCS / "tutorial" / name).write_bytes(image)
