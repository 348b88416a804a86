"""A PostgreSQL server of the tests' own, started from local binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_binaries():
    """Return the directory that holds initdb, or None. Debian keeps it off PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb_path = shutil.which("initdb") or (debian[-1] if debian else None)
    return initdb_path and Path(initdb_path).resolve().parent


class PostgreSQL:
    def __init__(self, durable=False):
        self.binaries = find_binaries()
        self.directory = Path(tempfile.mkdtemp(prefix="agreegate-postgresql-"))
        self.port = find_free_port()
        self.options = f"-h 127.0.0.1 -p {self.port} -k {self.directory} -N 300 -c fsync={'on' if durable else 'off'}"
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.directory, self.user)

    def __enter__(self):
        self.run("initdb", "--username=agreegate", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.run("pg_ctl", "stop", "--mode=immediate", check=False)
        shutil.rmtree(self.directory)

    def start(self):
        self.run("pg_ctl", "start", "--wait", "--log", self.directory / "log", "-o", self.options)

    def stop(self, mode="fast"):
        self.run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def run(self, program, *arguments, check=True):
        command = [self.binaries / program, "--pgdata", self.directory / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.directory, check=check, stdout=subprocess.DEVNULL)

    def create_database(self):
        """Create an empty database and return its URL."""
        name, server = f"t{uuid.uuid4().hex}", f"postgresql://agreegate@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
