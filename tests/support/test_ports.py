"""A server of the tests dies as it starts if its port is given out twice."""

import socket
from itertools import islice

from support import ports


def test_no_port_is_given_twice_in_a_process_or_by_two():
    assert len({ports.free_port() for _ in range(500)}) == 500
    given = [port for worker in range(3) for port in islice(ports.ports_of(worker, 3), 5000)]
    assert len(set(given)) == 15_000


def test_a_port_in_use_is_passed_over(monkeypatch):
    taken, free = ports.free_port(), ports.free_port()
    monkeypatch.setattr(ports, "_OURS", iter([taken, free]))
    with socket.create_server(("127.0.0.1", taken)):
        assert ports.free_port() == free
