"""The databases that users keep their decisions in: SQLite, PostgreSQL and MariaDB."""

import getpass
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa

from fairgauge.read.sql.urls import parse_url
from support.ports import free_port
from support.servers import Process, program

KINDS = ("sqlite", "postgres", "mariadb")


class MariaDb(Process):
    """A server of the tests' own, whose clock is not in UTC."""

    def __init__(self):
        self._pymysql = pytest.importorskip("pymysql")
        server, install = program("mariadbd", "/usr/sbin/mariadbd"), program("mariadb-install-db")
        self.folder, port = Path(tempfile.mkdtemp(prefix="fairgauge-mariadb-")), free_port()
        options = ["--no-defaults", f"--datadir={self.folder / 'data'}"]
        options += [f"--user={getpass.getuser()}", "--innodb-log-file-size=16M"]
        options += ["--innodb-flush-log-at-trx-commit=2"]
        subprocess.run([install, *options, "--skip-test-db"], check=True, capture_output=True)
        login = self.folder / "login.sql"
        login.write_text("GRANT ALL ON *.* TO test@'127.0.0.1' IDENTIFIED BY 'PASSW0RD';\n")
        options += [f"--port={port}", "--bind-address=127.0.0.1", "--skip-name-resolve"]
        options += [f"--socket={self.folder / 'socket'}", f"--init-file={login}"]
        options += ["--default-time-zone=+05:00", "--character-set-server=utf8mb4"]
        super().__init__([server, *options], self.folder / "log", port)
        self.url = f"mariadb://test:PASSW0RD@127.0.0.1:{port}"

    def _answers(self):
        try:
            return super()._answers() and self.execute("SELECT 1")
        except self._pymysql.OperationalError:
            return False

    def execute(self, statement):
        login = {"host": "127.0.0.1", "port": self.port, "user": "test", "password": "PASSW0RD"}
        with self._pymysql.connect(**login) as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall()

    def new_database(self):
        name = f"d{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"

    def crash(self):
        super().kill()

    def kill(self):
        self.crash()
        shutil.rmtree(self.folder)


class UserDatabase:
    """An empty database that a test writes to, as a user's application would."""

    def __init__(self, kind, url):
        self.kind, self.url = kind, url
        self.engine = sa.create_engine(parse_url(url), pool_pre_ping=True)
        self.execute("SELECT 1")  # This creates SQLite's file.
        self.time_type = {"postgres": "timestamptz", "mariadb": "datetime(6)"}.get(kind, "text")

    def execute(self, statement, rows=None):
        """Run one statement and commit it. `rows` has its `:name` parameters."""
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement), rows)
            return [tuple(row) for row in result] if result.returns_rows else None

    def insert(self, table, rows, connection=None):
        """Insert some mappings with the same keys, in any open transaction."""
        names = ", ".join(map(self.engine.dialect.identifier_preparer.quote, rows[0]))
        marks = ", ".join("?" if self.kind == "sqlite" else "%s" for _ in rows[0])
        statement = f"INSERT INTO {table} ({names}) VALUES ({marks})"
        values = [tuple(row.values()) for row in rows]
        if connection is not None:
            connection.exec_driver_sql(statement, values)
            return
        with self.engine.begin() as own:
            own.exec_driver_sql(statement, values)

    def kill(self):
        self.engine.dispose()
