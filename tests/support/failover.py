"""Ways for PostgreSQL to lose commits, and what stands between it and the service."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from support.ports import free_port
from support.servers import Postgres, Process, eventually, program


@contextmanager
def lost_afterwards(postgres, url):
    """What the block commits is undone, sequences too, and no connection is closed."""
    tables = postgres.execute(
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()", url
    )
    sequences = postgres.execute(
        "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema()", url
    )
    keep = "CREATE TABLE {0}_before AS TABLE {0};"
    postgres.execute("".join(keep.format(table) for (table,) in tables), url)
    yield
    undo = "DELETE FROM {0}; INSERT INTO {0} TABLE {0}_before; DROP TABLE {0}_before;"
    postgres.execute("".join(undo.format(table) for (table,) in tables), url)
    for name, last in sequences:
        postgres.execute(f"SELECT setval('{name}', {last or 1}, {last is not None})", url)


class Standby(Postgres):
    """Follows a primary by streaming, through a link that the test can cut."""

    def __init__(self, primary):
        self.link = Forwarder(primary.port)
        super().__init__()
        shutil.rmtree(self.folder / "data")
        command = [Path(self.command[0]).with_name("pg_basebackup"), "-D", self.folder / "data"]
        command += ["-h", "127.0.0.1", "-p", str(self.link.port), "-U", "test", "-R", "-c", "fast"]
        subprocess.run([*command, "--no-sync"], check=True, capture_output=True, **self.options)

    def fall_behind(self, primary):
        """It gets all that the primary has now, and nothing later."""
        ((written,),) = primary.execute("SELECT pg_current_wal_lsn()")
        eventually(lambda: self.execute(f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0])
        self.link.kill()

    def promote(self):
        assert self.execute("SELECT pg_promote()") == [(True,)]

    def kill(self):
        self.link.kill()
        super().kill()


class Forwarder:
    """Stands for a name. New connections go to `target`, and open ones stay where they are."""

    def __init__(self, target):
        self.target, self._sockets = target, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.silent_targets = set()
        """Whatever passes to or from these is dropped, as by a frozen machine."""
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, target = self._listener.accept()[0], self.target
                try:
                    server = socket.create_connection(("127.0.0.1", target))
                except OSError:
                    client.close()
                    continue
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=(*ends, target), daemon=True).start()

    def _pass(self, source, sink, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if target not in self.silent_targets:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def kill(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


def pgbouncer(postgres, target):
    """It pools by transaction, so its clients see no change of server. It refuses to be root."""
    port, folder = free_port(), postgres.folder
    (folder / "users.txt").write_text('"test" "PASSW0RD"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={target}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {folder / 'users.txt'}\npool_mode = transaction\n"
        "server_login_retry = 1\n"
    )
    command = [program("pgbouncer", "/usr/sbin/pgbouncer"), folder / "pgbouncer.ini"]
    pooler = Process(command, folder / "pgbouncer.log", port)
    pooler.options = {"user": "postgres"} if os.geteuid() == 0 else {}
    return pooler
