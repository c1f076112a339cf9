"""The command, run in a folder of its own against the shared service."""

import pytest
from typer.testing import CliRunner

from gpserve.cli import app


@pytest.fixture
def gpserve(sqlite_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(
            app, arguments, stdin, {"GPSERVE_URL": sqlite_server.url}, catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    return run
