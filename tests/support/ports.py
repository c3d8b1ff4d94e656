"""Ports for servers that cannot choose their own.

Binding port 0 and closing it would not do. Until the server listens, and whenever a test has killed
it, the system may give that port out again, or use it for a connection.
"""

import itertools
import os
import socket

# Below those that Linux, macOS and Windows give out themselves.
PORTS = range(16_000, 32_000)


def ports_of(worker, workers):
    """One process's share of the ports, without end.

    Where it starts depends on the process's id, so that two runs on one machine seldom meet.
    """
    share = PORTS[worker::workers]
    first = os.getpid() * 997 % len(share)
    return itertools.cycle([*share[first:], *share[:first]])


_OURS = ports_of(
    int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")),
    int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")),
)


def free_port():
    """A port on which nothing listens, and which no other test of this run was lately given."""
    for port in itertools.islice(_OURS, len(PORTS)):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise OSError(f"no port from {PORTS[0]} to {PORTS[-1]} is free")
