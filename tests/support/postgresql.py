"""A real PostgreSQL server on loopback, which asks for a password."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

PASSWORD = "s3cr@t/Pa55?word"


@dataclass(frozen=True)
class Database:
    port: int
    name: str = "postgres"
    password: str = PASSWORD

    @property
    def address(self):
        return f"postgresql://owner@127.0.0.1:{self.port}/{self.name}"

    @contextlib.contextmanager
    def cursor(self):
        import psycopg2

        with contextlib.closing(psycopg2.connect(self.address, password=PASSWORD)) as connection:
            connection.autocommit = True
            yield connection.cursor()

    def execute(self, sql):
        with self.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"d{uuid.uuid4().hex}"
        self.execute(f"create database {name}")
        return Database(self.port, name)


@contextlib.contextmanager
def postgresql_server():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(found[0]).resolve().parent
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--no-sync", "--no-locale"]
        run("initdb", "-U", "owner", "-E", "UTF8", *options)
        settings = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off -c timezone=Asia/Tokyo"
        run("pg_ctl", "-l", "log", "-o", settings, "start")
        try:
            yield Database(port)
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
