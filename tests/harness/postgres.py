"""A PostgreSQL server of the tests' own, on loopback, which they may stop and start."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from harness.processes import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    @staticmethod
    def find():
        """The folder of PostgreSQL's programs, or None. Debian keeps them off the PATH."""
        candidates = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
        return next((Path(found).resolve().parent for found in candidates if found), None)

    def __init__(self):
        self._programs = self.find()
        self._folder = Path(tempfile.mkdtemp(prefix="gpserve-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self._run("initdb", "--username=gpserve", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", options)

    def stop(self):
        """As in a crash: no checkpoint, and no goodbye to the clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self, options=""):
        server, name = f"postgresql://gpserve@127.0.0.1:{self.port}", f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"{server}/{name}"

    @contextmanager
    def pooled(self, pgbouncer, database):
        """The URL of `database` behind a PgBouncer that gives each transaction another session."""
        port, name = free_port(), database.rpartition("/")[2]
        settings, log = self._folder / f"{port}.ini", self._folder / f"{port}.log"
        settings.write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self.port} user=gpserve\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"logfile = {log}\nauth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([pgbouncer, "--quiet", settings], user=self._user) as pooler:
            try:
                eventually(lambda: log.exists() and "process up" in log.read_text())
                yield f"postgresql://gpserve@127.0.0.1:{port}/{name}"
            finally:
                pooler.kill()

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self._folder / "data", *arguments]
        done = subprocess.run(
            command, user=self._user, cwd=self._folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
