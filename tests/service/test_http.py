"""The HTTP API, the probes and /metrics."""

import json
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import httpx
import pytest

from fairgauge.base.limits import MAX_BODY_BYTES
from fairgauge.config.service import Config
from fairgauge.kafka.reader import KafkaReader
from fairgauge.notify.catalogue import CATALOGUE
from fairgauge.service.http.server import open_service
from fairgauge.store.backends import database
from fairgauge.store.decisions.intake import Intake
from support.project import HIRING, decisions
from support.servers import eventually, promtool_complaints, samples

A, B = '{"id": "a", "decision": 1}', '{"id": "b", "score": 0.1, "label": NaN}'
POST = b"POST /v1/events HTTP/1.1\r\nhost: localhost\r\n"
CHUNKED = POST + b"transfer-encoding: chunked\r\n\r\n"
LARGEST = POST + b"content-length: %d\r\n\r\n" % MAX_BODY_BYTES


@pytest.fixture
def serve(project):
    """Starts the service in this process, on a real socket."""

    def running():
        with open_service(project.config) as service:
            thread = threading.Thread(target=service.run)
            thread.start()
            with httpx.Client(base_url=service.url, trust_env=False, timeout=30) as client:
                client.runtime = service.app.runtime
                yield client
            service.stop()
            thread.join()

    steps = running()
    yield lambda: next(steps)
    next(steps, None)


@pytest.fixture
def connect(project, serve):
    """Opens a connection and sends some bytes. It is closed before the service stops."""
    with ExitStack() as connections:

        def connect(start):
            connection = socket.create_connection(("127.0.0.1", project.port), timeout=20)
            connections.enter_context(connection).sendall(start)
            return connection

        yield connect


@pytest.fixture
def losses(monkeypatch):
    """The losses in the batches that reach the store."""
    seen, commit = [], Intake.commit_together

    def watched(intake, batches, now):
        seen.extend(loss for batch in batches for loss in batch.losses)
        return commit(intake, batches, now)

    monkeypatch.setattr(Intake, "commit_together", watched)
    return seen


def test_one_object_an_array_and_json_lines_are_all_read(serve):
    client = serve()
    bodies = [
        json.dumps(json.loads(A), indent=2),
        f"[{A},\n{B}]",
        f"\ufeff{A}\r\n\r\n{{x\n{B}\nnull\n",
    ]
    answers = [client.post("/v1/events", content=body).json() for body in bodies]
    assert answers[:2] == [
        {"accepted": 1, "duplicates": 0, "rejected": []},
        {"accepted": 1, "duplicates": 1, "rejected": []},
    ]
    assert (answers[2]["duplicates"], [r["index"] for r in answers[2]["rejected"]]) == (2, [1, 3])


def test_bad_requests_get_a_status_and_a_reason_and_are_listed(serve, project):
    client = serve()
    cases = [
        (b"", 400, "the body is empty"),
        (b"[" + A.encode(), 400, "the array cannot be read"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b"{nope", 422, "not valid JSON"),
        (b'{"id": "\xff", "decision": 1}', 422, "UTF-8"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, 422, "nested more than 32"),
        (b'{"id": 1, "decision": "hire"}', 422, "decision_values"),
        (b"1\n" * 100_001, 413, "at most 100,000 events"),
        (iter([b" " * 2**20] * 17), 413, "larger than 16,777,216 bytes"),
    ]
    for body, status, reason in cases:
        answer = client.post("/v1/events", content=body)
        assert (answer.status_code, reason in answer.text) == (status, True), answer.text
    assert len(project.run("rejected", "--format", "json").json["rejected"]) == len(cases)
    for path, reason in [
        ("/v1/groups?model=hirin", "did you mean 'hiring'?"),
        ("/v1/groups?by=sx", "did you mean 'sex'?"),
        ("/v1/groups?from=2026-02-01&to=2026-01-01", "must be before"),
        ("/v1/status?at=yesterday", "is not a time"),
        ("/v1/alerts?state=loud", "firing"),
    ]:
        answer = client.get(path)
        assert (answer.status_code, reason in answer.json()["error"]) == (400, True)


def test_a_request_that_is_refused_whole_is_a_loss_to_its_model(serve, project, losses):
    project.configure(models={"hiring": HIRING, "loans": HIRING})
    client, start = serve(), time.time()
    kserve = {"ce-inferenceservicename": "loans", "content-encoding": "gzip"}
    answers = [
        client.post("/v1/events?model=hiring", content=b"[{"),
        client.post("/v1/events", content=b"1\n" * 100_001),
        client.post("/v1/events", content=A, headers=kserve),
        client.post("/v1/events?model=other", content=A),
        client.post("/v1/events", content=A, headers=kserve | {"ce-inferenceservicename": "other"}),
    ]
    assert [answer.status_code for answer in answers] == [400, 413, 400, 400, 400]
    assert [loss.model for loss in losses] == ["hiring", None, "loans"]
    assert all(start <= loss.time <= time.time() for loss in losses)


def test_uploads_that_send_nothing_keep_nobody_waiting(serve, connect):
    client = serve()
    for start in [CHUNKED, LARGEST, CHUNKED + b"1\r\n["] * 100:
        connect(start)
    assert client.get("/healthz").is_success
    assert client.post("/v1/events", content=A + " " * 2**20).status_code == 200


def test_bytes_that_have_arrived_make_large_senders_wait_until_they_are_gone(
    serve, connect, monkeypatch
):
    monkeypatch.setattr("fairgauge.service.http.uploads.IDLE_SECONDS", 60)
    client, large = serve(), A + " " * 2**20
    stalled = [connect(LARGEST + b" " * (MAX_BODY_BYTES - 2**17)) for _ in range(4)]
    # An upload here could have a stalled one refused in its place, so let them be read first.
    for _ in range(50):
        assert client.post("/v1/events", content=A).status_code == 200
    refusal = client.post("/v1/events", content=large)
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    stalled[0].close()
    eventually(lambda: client.post("/v1/events", content=large).is_success)


def test_requests_that_wait_for_the_store_are_limited(serve, monkeypatch):
    monkeypatch.setattr("fairgauge.service.http.uploads.MAX_WAITING_REQUESTS", 2)
    release, commit = threading.Event(), Intake.commit_together
    monkeypatch.setattr(Intake, "commit_together", lambda *all: release.wait(20) and commit(*all))
    client = serve()
    with ThreadPoolExecutor(5) as pool:
        posts = [pool.submit(client.post, "/v1/events", content=A) for _ in range(5)]
        eventually(lambda: sum(post.done() for post in posts) == 3)
        release.set()
    assert sorted(post.result().status_code for post in posts) == [200, 200, 429, 429, 429]
    assert client.post("/v1/events", content=A).status_code == 200


def test_idle_connections_are_closed_at_any_stage(serve, connect, losses, monkeypatch):
    monkeypatch.setattr("fairgauge.service.http.uploads.IDLE_SECONDS", 1)
    monkeypatch.setattr("fairgauge.service.http.server.IDLE_SECONDS", 1)
    assert serve().get("/healthz").is_success
    probe = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n"
    starts = [b"", POST, CHUNKED, LARGEST + b"[{", probe + b"\r\n" + probe]
    idle = [connect(start) for start in starts]
    # This one is answered before its body has ended, and then sends a little more.
    idle.append(early := connect(LARGEST.replace(b"events", b"nothing")))
    assert early.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 404"
    early.sendall(b"[")
    statuses = [b"".join(iter(partial(each.recv, 4096), b""))[9:12] for each in idle]
    assert statuses == [b"", b"", b"408", b"408", b"200", b"404"]
    assert len(losses) == 1

    trickle = connect(POST + b"x: ")
    with pytest.raises(ConnectionError):
        for _ in range(200):
            trickle.sendall(b"x")
            time.sleep(0.05)


def test_a_slow_upload_that_keeps_sending_is_read(serve, connect, monkeypatch):
    monkeypatch.setattr("fairgauge.service.http.server.IDLE_SECONDS", 1)
    assert serve().get("/healthz").is_success
    connection = connect(POST + b"content-length: %d\r\n\r\n" % len(A))
    for byte in A.encode():
        time.sleep(0.05)
        connection.sendall(bytes([byte]))
    assert connection.recv(12) == b"HTTP/1.1 200"


def test_groups_intersect_and_periods_round_outward(serve):
    client = serve()
    events = decisions(4, 4, sex="F", race="A", label=1, time="2026-01-01T10:05:00Z")
    client.post("/v1/events", json=events + decisions(1, 2, sex="F", time="2026-01-01T11:00:00Z"))
    period = "from=2026-01-01T10:30:00Z&to=2026-01-01T10:45:00Z"
    (group,) = client.get(f"/v1/groups?by=sex&by=race&{period}").json()["groups"]
    expected = {"size": 4, "tp": 4, "fp": 0, "tn": 0, "fn": 0, "tpr": 1, "fpr": None, "npv": None}
    assert (group["group"], expected.items() <= group.items()) == ({"race": "A", "sex": "F"}, True)
    assert [group["size"] for group in client.get("/v1/groups?by=race").json()["groups"]] == [4, 2]


def test_the_command_and_the_route_give_one_status(serve, project):
    project.policy({"min_ratio": 0.8})
    client = serve()
    events = decisions(1, 50, sex="F", time="2026-01-01") + decisions(
        9, 50, sex="M", time="2026-01-01"
    )
    client.post("/v1/events", json=events)
    answer = client.get("/v1/status?at=2026-01-02").json()
    assert (answer["hindsight"], answer["verdicts"][0]["status"]) == (True, "breach")
    assert project.run("status", "--at", "2026-01-02", "--format", "json").json == answer
    table = project.run("status", "--at", "2026-01-02", "--fail-on-breach")
    assert (table.status, "1 breach, 0 watch, 0 unknown, 0 ok" in table.out) == (1, True)
    assert "status --at 2026-01-01T01:00:00Z" in project.run("status").out


def test_concurrent_posts_and_a_file_load_count_exactly(service, project):
    service.start()
    path = project.folder / "log.jsonl"
    events = [e for n in range(30) for e in decisions(20, 50, sex=f"s{n}", time="2026-01-01")]
    path.write_text("\n".join(map(json.dumps, events[::-1])))
    with ThreadPoolExecutor(8) as pool:
        posts = [pool.submit(service.post, events[n::40]) for n in range(40)]
        loaded = project.run("ingest", path, "--format", "json").json
    assert loaded["accepted"] + sum(post.result().json()["accepted"] for post in posts) == 1500
    assert project.sizes("sex") == {f"s{n}": 50 for n in range(30)}


def test_a_store_that_cannot_be_written_acknowledges_nothing_and_recovers(serve, project):
    client = serve()
    with closing(sqlite3.connect(project.folder / "fairgauge.db")) as connection:
        connection.execute(
            "CREATE TRIGGER t BEFORE INSERT ON counts BEGIN SELECT RAISE(ABORT, 'x'); END"
        )
        answer = client.post("/v1/events", content=A)
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")
        connection.execute("DROP TRIGGER t")
    assert client.post("/v1/events", content=A).json()["accepted"] == 1


def test_probes_notice_a_dead_scheduler(serve):
    client = serve()
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    client.runtime.scheduler.shutdown()
    assert {client.get(path).status_code for path in ("/livez", "/healthz", "/readyz")} == {503}


def test_a_store_that_does_not_answer_is_unhealthy_but_no_cause_for_a_restart(serve, monkeypatch):
    client = serve()
    monkeypatch.setattr(database, "_PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(Config, "longest_pause", 0.5)

    def probes():
        return [client.get(path).status_code for path in ("/livez", "/healthz", "/readyz")]

    with client.runtime.workspace.store.write():
        time.sleep(1)
        assert probes() == [200, 503, 503]
    monkeypatch.undo()
    eventually(lambda: probes() == [200, 200, 200])


def test_probes_notice_a_dead_consumer(serve, project, monkeypatch):
    monkeypatch.setattr(KafkaReader, "run", lambda reader, stop: None)
    project.configure(kafka={"bootstrap_servers": "127.0.0.1:1", "topics": ["t"]})
    client = serve()
    eventually(lambda: client.get("/healthz").json()["faults"] == ["the Kafka reader has stopped"])


def test_gauges_are_clean_and_leave_with_their_rule_or_group(serve, project):
    project.configure(models={"hiring": HIRING})
    same_counts = {"name": "same", "max_difference": 0.1}
    filtered = {"name": "filtered", "where": {"race": "A"}, "metric": "tpr", "min": 0.5}
    project.policy({"min_ratio": 0.8}, same_counts, filtered)
    client, odd = serve(), 'a,"b"\\\n}'
    events = decisions(10, 50, sex=odd, race="A") + decisions(25, 50, sex="M")
    client.post("/v1/events", json=events)

    def gauge(name, **labels):
        return samples(client.get("/metrics").text, name, **labels)

    eventually(lambda: gauge("alert_firing") == [1, 1])
    label = 'a\\,"b"\\\\\n}'
    assert gauge("disparity_ratio", rule="four-fifths", group=label, by="sex", window="7d") == [0.4]
    assert gauge("group_decisions", segment="") == [50, 50]
    assert gauge("group_decisions", segment="race=A") == [50]
    assert gauge("group_rate", metric="tpr") == []
    assert promtool_complaints(client.get("/metrics").text) == (0, "")

    client.post("/v1/events", json=[{"id": event["id"], "sex": "F"} for event in events[:50]])
    project.policy({"min_ratio": 0.8}, version="2")
    eventually(lambda: gauge("disparity_ratio", group=label) == [])
    eventually(lambda: 'rule="same"' not in client.get("/metrics").text)


def test_the_list_of_gauges_in_the_docs_is_current(root, golden):
    path, heading = root / "docs" / "gauges.md", "| Series | Labels | Meaning |\n|---|---|---|\n"
    rows = [f"| `{name}` | {', '.join(s.labels)} | {s.help} |\n" for name, s in CATALOGUE.items()]
    golden(path, path.read_text().partition(heading)[0] + heading + "".join(rows))
