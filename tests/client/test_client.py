"""The client against the real process, and against a server that refuses."""

import json
import logging
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from fairgauge.base.errors import InputError
from fairgauge.client import Client
from fairgauge.read.binary import text_of_bytes
from support.ports import free_port

FORKING = """
import os, sys
from fairgauge.client import Client
client = Client(sys.argv[1])
client.decision("parent", decision=1, attributes={"sex": "forked"})
if not os.fork():
    client.decision("child", decision=1, attributes={"sex": "forked"})
    client.close()
    os._exit(client.sent != 1)
assert os.wait()[1] == 0
client.decision("at-exit", decision=1, attributes={"sex": "forked"})
"""


def test_events_outlast_an_outage_a_fork_and_the_end_of_the_program(service):
    with Client(service.url, model="hiring") as client:
        for n in np.arange(6000):
            client.decision(n, score=np.float32(n % 2), attributes={"sex": np.str_("F")})
        client.label(np.int64(1), np.True_, time=pd.Timestamp("2026-03-01", tz="UTC"))
        client.label(3, 1, time=np.datetime64("2026-03-01T00:00:00", "ns"))
        client.decision("nan", score=np.float64("nan"), attributes={"sex": "F", "race": pd.NA})
        service.start()
        assert client.flush(60)
    assert (client.sent, client.rejected, client.dropped) == (6002, 1, 0)
    subprocess.run([sys.executable, "-c", FORKING, service.url], check=True, timeout=60)
    groups = service.get("/v1/groups", by="sex").json()["groups"]
    found = {g["group"]["sex"]: (g["size"], g["selected"], g["tp"]) for g in groups}
    assert found == {"F": (6000, 3000, 2), "forked": (3, 3, 0)}


def test_what_cannot_be_queued_or_sent_is_counted_and_never_raises():
    client, loop = Client(f"http://127.0.0.1:{free_port()}", max_queue=10), {}
    loop["loop"] = loop
    for event in (None, loop, {"id": object()}, {"id": "\ud800"}, {"id": "x" * 2**20}):
        client.send(event)
    assert client.dropped == 5
    for n in range(25):
        client.decision(n, decision=1)
    assert client.dropped == 20
    assert not client.flush(0.1)
    client.close(0)
    client.label(1, 1)
    assert (client.sent, client.dropped) == (0, 31)


def test_it_waits_as_it_is_told_and_gives_up_when_access_is_refused(hook, caplog):
    caplog.set_level(logging.DEBUG)
    answers, times = iter([(429, {"retry-after": "1"}), 401]), []
    hook.answer = lambda request: times.append(time.time()) or next(answers, 401)
    with Client(hook.url, token="s3cret") as client:
        client.decision("a", decision=1)
        called = time.time()
    first, second, report, *again = hook.requests
    assert json.loads(report.body)["fairgauge_lost"]["number"] == 1
    assert {each.body for each in again} == {report.body}
    assert times[1] - times[0] >= 1
    assert first.body == second.body
    assert called - 1 < json.loads(first.body)["time"] <= called
    assert first.headers["authorization"] == "Bearer s3cret"
    assert client.dropped == 1
    assert "s3cret" not in caplog.text


def test_a_bad_url_or_token_is_refused_at_once():
    for url, token in (("s3cret", None), ("http://127.0.0.1", "s3cret\nmore")):
        with pytest.raises(InputError) as raised:
            Client(url, token=token)
        assert "s3cret" not in str(raised.value)


def test_binary_ids_and_subjects_are_sent_as_a_file_of_them_is_read(hook):
    names = [bytes(range(200, 216)), b"sixteen letters.", "Zoë's sixteen..".encode(), b"a\xff"]
    with Client(hook.url) as client:
        for name in names:
            client.decision(name, decision=1, subject=memoryview(name))
    sent = [json.loads(line) for request in hook.requests for line in request.body.splitlines()]
    sent = [event for event in sent if "fairgauge_lost" not in event]  # The hook judges nothing.
    assert [(e["id"], e["subject"]) for e in sent] == [(text_of_bytes(n),) * 2 for n in names]
    assert sent[0]["id"] == "c8c9cacb-cccd-cecf-d0d1-d2d3d4d5d6d7"
