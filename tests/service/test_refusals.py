"""What the service refuses, and what senders give up, counts as lost until it arrives."""

import gzip
import json
import time

import pytest

from fairgauge.base.errors import StoreError
from fairgauge.base.limits import MAX_BODY_BYTES
from fairgauge.client import Client
from fairgauge.counts.ledger import Ledger
from fairgauge.store.decisions.intake import Intake
from support.project import HIRING, HOUR, run
from support.routes import KINDS, as_counts, open_routes
from support.servers import eventually

KIND = KINDS["yes-no"]


@pytest.fixture
def routes(project):
    project.policy({"min_ratio": 0.8})
    with open_routes(project, {"hiring": HIRING}) as routes:
        yield routes


def fair(size, hours_ago=2, sexes="FM"):
    at = time.time() - hours_ago * HOUR
    return [KIND.event(f"{hours_ago}{s}{n}", at, s, n % 2) for s in sexes for n in range(size)]


def doubts(routes):
    verdicts = routes.status()["verdicts"]
    return {v["group"].get("sex"): v["reason"] for v in verdicts if v["status"] == "unknown"}


BROKEN = {
    "never closed": lambda text: (text.encode()[:-1], {}),
    "UTF-16": lambda text: (text.encode("utf-16"), {}),
    "gzip": lambda text: (gzip.compress(text.encode()), {"content-encoding": "gzip"}),
    "too large": lambda text: (text.encode() + b" " * MAX_BODY_BYTES, {}),
}


def test_a_refused_body_loses_each_of_its_events_until_they_arrive(routes):
    for hours_ago, spoil in enumerate(BROKEN.values(), 1):
        events = [event | {"tags": [{"a": 1}, {"b": 2}]} for event in fair(50, hours_ago)]
        body, headers = spoil(json.dumps(events))
        for _ in range(2):
            answer = routes.http.post("/v1/events", content=body, headers=headers)
            assert answer.status_code in (400, 413)
        assert routes.ledger("hiring").lost == 100
        assert doubts(routes)
        routes.deliver("http", "hiring", events)
        assert (routes.ledger("hiring").lost, doubts(routes)) == (0, {})
    assert routes.ledger("hiring") == Ledger(1200, counted=400, repeats=800)


def test_a_refused_body_of_counts_is_a_hole_until_its_bucket_comes_again(routes):
    routes.deliver("counts", "hiring", fair(3000, 3) + fair(40, 3, "X"))
    small = fair(40, 2, "X")
    routes.deliver("counts", "hiring", [*small[1:], small[0] | {"decision": None}])
    routes.deliver("counts", "hiring", fair(100, 1))
    assert [*doubts(routes)] == ["X"]
    assert "rows[2]: no decision" in routes.project.run("rejected", "--format", "json").out
    routes.deliver("counts", "hiring", small)
    assert not doubts(routes)


def test_counts_that_are_no_json_are_a_hole_of_their_sources_usual_size(routes):
    routes.deliver("counts", "hiring", fair(100, 3))
    (body,) = as_counts("hiring", fair(100, 2))
    assert routes.http.post("/v1/counts", content=json.dumps(body)[:-9]).status_code == 400
    assert "200 were in bodies of counts that were refused" in doubts(routes)["F"]
    routes.http.post("/v1/counts", json=body)
    assert not doubts(routes)


def test_a_sources_own_losses_may_name_their_group(routes):
    (body,) = as_counts("hiring", fair(3000) + fair(40, sexes="X"))
    body["buckets"][0] |= {
        "rejected": {"decision": 30},
        "rejected_in": [["decision", {"sex": "X"}, 31]],
    }
    assert "has more of 'decision'" in routes.http.post("/v1/counts", json=body).text
    body["buckets"][0]["rejected"]["decision"] = 35
    assert routes.http.post("/v1/counts", json=body).is_success
    assert "31 of the 71 decisions of sex X" in doubts(routes).pop("X")
    assert routes.ledger("hiring").lost == 35


def test_what_kserve_sent_while_the_store_was_away_is_lost(project, monkeypatch):
    def away(*_):
        raise StoreError("away")

    headers = {"ce-type": "org.kubeflow.serving.inference.response", "ce-id": "r1"}
    with open_routes(project, {"hiring": HIRING | {"fields": {"score": "output"}}}) as routes:
        with monkeypatch.context() as patched:
            patched.setattr(Intake, "commit_together", away)
            answer = routes.http.post(
                "/v1/events", json={"predictions": [0.9] * 30}, headers=headers
            )
            assert answer.status_code == 503
            assert routes.http.post("/v1/events", json={"id": 1, "output": 1}).status_code == 503
        eventually(lambda: routes.ledger("hiring") == Ledger(30, lost=30))


def test_the_client_reports_what_it_dropped_by_group(routes):
    routes.deliver("http", "hiring", fair(3000) + fair(40, sexes="X"))
    with Client(str(routes.http.base_url), model="hiring") as client:
        for n in range(20):
            client.decision(f"{n}" * 2**20, decision=0, attributes={"sex": "X"})
        client.label("x" * 2**20, 1)
        client.send({"id": object()})
        eventually(lambda: routes.ledger("hiring").lost == client.dropped == 22)
    assert [*doubts(routes)] == ["X"]
    assert "20 of the 60 decisions of sex X" in doubts(routes)["X"]


@pytest.mark.parametrize("report", [{"number": 5, "id": "r", "time": "soon"}, {"number": -1}, 7])
def test_a_report_counts_once_and_a_garbled_one_as_one_row(routes, report):
    for _ in range(2):
        routes.deliver("http", "hiring", [{"fairgauge_lost": report, "decision": 1}])
    named = isinstance(report, dict) and "id" in report
    assert routes.ledger("hiring") == (
        Ledger(10, repeats=5, lost=5) if named else Ledger(2, lost=2)
    )


@pytest.mark.parametrize("configured", [True, False])
def test_the_rows_that_send_holds_back_are_lost_once_and_at_their_neighbours_time(
    routes, configured, tmp_path, monkeypatch
):
    events = [
        event | {"time": None} if n % 4 == 0 else event for n, event in enumerate(fair(100, 30))
    ]
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    command = "send", routes.as_file(events), "--url", routes.http.base_url
    for _ in range(2):
        result = routes.project.run(*command) if configured else run(*command)
        assert "50 rejected" in result.out
    assert routes.ledger("hiring") == Ledger(400, counted=150, repeats=200, lost=50)
    then = routes.http.get("/v1/status", params={"at": events[1]["time"]}).json()
    assert "25 of the 100 decisions of sex F" in then["verdicts"][0]["reason"]


@pytest.mark.each_store
def test_whatever_stands_in_a_body_of_counts_or_a_report_gets_an_answer(routes):
    odd = [None, True, -1, 1e300, 10**30, "", "\0", "\ud800", "x" * 300, [], [[]], {}, {"\0": [1]}]
    (body,) = as_counts("hiring", fair(2))
    bucket, row = body["buckets"][0], body["buckets"][0]["rows"][0]
    for value in odd:
        rows = [row | {key: value} for key in row] + [row | {"attributes": {"sex": value}}]
        buckets = [bucket | {key: value} for key in ("start", "rows", "sums", "rejected_in", "\0")]
        buckets += [{"sums": {"outcomes": value}}, bucket | {"rows": rows}]
        for spoilt in [body | {key: value} for key in body] + [body | {"buckets": buckets}]:
            answer = routes.http.post("/v1/counts", content=json.dumps(spoilt))
            assert answer.status_code in (200, 400), spoilt
        keys = "reason", "number", "id", "time", "part"
        reports = "\n".join(json.dumps({"fairgauge_lost": {key: value}}) for key in keys)
        assert routes.http.post("/v1/events", content=reports).status_code == 422
    arrived, *entries = routes.ledger("hiring")
    assert arrived == sum(entries)
    assert min(entries) >= 0
