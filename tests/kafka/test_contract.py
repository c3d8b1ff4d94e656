"""The real process against one Apache Kafka broker."""

import csv
import multiprocessing
import os
import random
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from fairgauge.base.times import parse_time
from fairgauge.kafka.reader import KafkaReader
from support.cluster import Cluster
from support.project import COMPAS, DAY, HIRING, HOUR, PROPUBLICA, confusion, decisions
from support.servers import eventually, prometheus, promtool_complaints

pytestmark = pytest.mark.each_client


def counted(service, **params):
    return sum(group["size"] for group in service.get("/v1/groups", **params).json()["groups"])


def caught_up(service):
    asked = time.time()
    eventually(lambda: max(service.metrics("kafka_caught_up_timestamp_seconds"), default=0) > asked)


def test_compas_survives_kills_and_reaches_prometheus_and_a_webhook(
    data, project, cluster, service, hook, owned
):
    cluster.create(decisions=3, labels=4)
    project.configure(
        models={"compas": COMPAS},
        kafka=cluster.settings("decisions", "labels", options={"max_poll_records": 40}),
        receivers=[{"name": "ops", "kind": "webhook", "url": hook.url}],
    )
    rule = {"name": "fpr-gap", "model": "compas", "metric": "fpr", "by": ["race"], "window": "50y"}
    project.policy(rule | {"reference": {"race": "Caucasian"}, "max_difference": 0.1})
    with (data / "compas_log.csv").open() as file:
        rows = list(csv.DictReader(file))
    labels = [
        {
            "decision_id": row["decision_id"],
            "label": row.pop("label"),
            "label_at": row.pop("label_at"),
        }
        for row in rows
    ]
    chance = random.Random(1)
    for topic, messages in (("decisions", rows), ("labels", labels)):
        messages = messages + chance.sample(messages, 2000)
        cluster.send(topic, chance.sample(messages, len(messages)))
    total = 2 * (7214 + 2000)

    def read():
        return sum(at.offset for at in project.store.intake.checkpoints().values())

    for share in (0.1, 0.35, 0.6):
        service.start()
        deadline = time.monotonic() + 90
        while read() < share * total and time.monotonic() < deadline:
            time.sleep(0.002)
        service.kill()
        assert share * total <= read() < total
    service.start()
    server = owned(prometheus(project.folder, service.port)).start()
    eventually(lambda: read() == total)

    found = confusion(project.groups("race"), "race")
    assert {race: found[race] for race in PROPUBLICA} == PROPUBLICA
    assert counted(service) == 7214
    # Had any message been read twice or skipped, these would differ.
    assert project.store.health.totals() == {
        ("compas", "accepted"): 2 * 7214,
        ("compas", "duplicate"): 4000,
    }

    def scraped_gap():
        query = 'fairgauge_disparity_difference{metric="fpr",group="African-American"}'
        answer = server.get("/api/v1/query", query=query)
        assert answer.is_success
        return [float(series["value"][1]) for series in answer.json()["data"]["result"]]

    eventually(lambda: scraped_gap() == [pytest.approx(805 / 1795 - 349 / 1488)])
    assert promtool_complaints(service.get("/metrics").text) == (0, "")
    alert = eventually(
        lambda: [a for a in hook.alerts if a["labels"]["group"] == "African-American"]
    )
    assert (alert[0]["status"], alert[0]["labels"]["alertname"]) == ("firing", "fpr-gap")


def test_every_codec_is_read_and_bad_messages_cost_no_neighbour(project, cluster, service):
    cluster.create(events=1, fraud=1)
    topics = "events", {"name": cluster.name("fraud"), "model": "fraud"}
    project.configure(models={"hiring": HIRING, "fraud": HIRING}, kafka=cluster.settings(*topics))
    bad = [b"{broken", None, b"\xff\xfe", b"[" * 5000, b'{"id": "%s"}' % (b"x" * 2**20), b"{}"]
    mixed = [part for message in bad for part in (message, *decisions(1, 1, model="hiring"))]
    cluster.send("events", mixed, max_request_size=2**22, compression_type="gzip")
    for codec in (None, "gzip", "snappy", "lz4", "zstd"):
        cluster.send("fraud", decisions(5, 20), 1_700_000_000_000, compression_type=codec)
    service.start()

    eventually(lambda: counted(service, model="hiring") == 6)
    # With no time of their own, events take the record's.
    day = {"from": "2023-11-14", "to": "2023-11-15"}
    eventually(lambda: counted(service, model="fraud", **day) == 100)
    listed = project.run("rejected", "--format", "json").json["rejected"]
    assert {entry["source"] for entry in listed} == {f"kafka:{cluster.name('events')}[0]"}
    assert [entry["position"] for entry in listed] == [0, 2, 4, 6, 8, 10]
    causes = ("not valid JSON", "null", "not valid JSON", "nested", "larger than", "no model")
    assert [cause in e["reason"] for cause, e in zip(causes, listed, strict=True)] == [True] * 6
    eventually(lambda: service.metrics("events_total", result="rejected") == [6])
    eventually(lambda: service.metrics("consumer_lag_messages") == [0, 0])

    service.process.send_signal(signal.SIGTERM)
    assert service.process.wait(20) == 0
    assert service.logged()[-1]["message"] == "stopped"


def test_a_broker_that_is_down_or_goes_away_is_retried_while_http_answers(
    project, broker, service, kafka_client
):
    cluster = Cluster(f"127.0.0.1:{broker.port}", kafka_client)
    project.configure(kafka=cluster.settings("events", options={"bootstrap_timeout_ms": 1000}))
    project.policy({"min_ratio": 0.8, "max_lag": "3s"})
    service.start()

    assert service.post(decisions(20, 40, sex="F") + decisions(20, 40, sex="M")).is_success
    eventually(lambda: "cannot read from Kafka" in service.log.read_text())
    assert service.get("/readyz").is_success
    assert (service.metrics("kafka_connected"), service.statuses()) == ([0], {"unknown"})

    broker.start()
    cluster.create(events=1)
    cluster.send("events", decisions(5, 10, sex="F"))
    eventually(lambda: counted(service) == 90 and service.statuses() == {"ok"})

    broker.kill()
    eventually(
        lambda: service.statuses() == {"unknown"} and service.metrics("kafka_connected") == [0]
    )
    assert service.get("/healthz").is_success

    # The broker forgets everything, so the topic comes back already past the stored offset.
    service.process.send_signal(signal.SIGSTOP)
    broker.wipe()
    broker.start()
    cluster.create(events=1)
    cluster.send("events", decisions(15, 30, sex="M"))
    service.process.send_signal(signal.SIGCONT)
    eventually(lambda: counted(service) == 120 and service.statuses() == {"ok"})
    assert "the topic was recreated" in project.run("rejected").out


def test_start_latest_skips_the_past_only_once(project, cluster, service):
    cluster.create(events=2)
    cluster.send("events", decisions(2, 4))
    project.configure(kafka=cluster.settings("events", start="latest"))
    service.start()
    caught_up(service)
    assert counted(service) == 0

    service.process.terminate()
    service.process.wait()
    cluster.send("events", decisions(1, 7))
    service.start()
    caught_up(service)
    assert counted(service) == 7


def test_failed_connections_leave_no_threads_or_processes_behind(project, broker, kafka_client):
    cluster = Cluster(f"127.0.0.1:{broker.port}", kafka_client)
    project.configure(kafka=cluster.settings("events", options={"bootstrap_timeout_ms": 100}))
    config, stop, before = project.workspace.config, threading.Event(), set(threading.enumerate())
    children = multiprocessing.active_children()
    timer = threading.Timer(1.5, stop.set)
    timer.start()
    KafkaReader(config.kafka, config.models, project.store.intake).run(stop)
    timer.join()
    eventually(lambda: set(threading.enumerate()) <= before, 5)
    assert {*multiprocessing.active_children()} <= {*children}


def test_the_clients_process_is_replaced_if_it_dies_and_ends_with_the_service(
    project, cluster, service
):
    def command_line(pid):
        """Empty once the process has ended."""
        with suppress(FileNotFoundError, ProcessLookupError):
            return Path(f"/proc/{pid}/cmdline").read_text()
        return ""

    def client():
        (pid,) = (pid for pid in service.children() if "spawn_main" in command_line(pid))
        return pid

    cluster.create(events=1)
    project.configure(kafka=cluster.settings("events"))
    project.policy({"min_ratio": 0.8})
    caught_up(service.start())
    os.kill(client(), signal.SIGKILL)
    cluster.send("events", decisions(2, 4))
    eventually(lambda: counted(service) == 4)
    assert "the process that runs the client has ended" in service.log.read_text()
    second = client()
    service.kill()
    eventually(lambda: not command_line(second), 5)
    assert {entry["level"] for entry in service.logged()} == {"info", "warning"}


def test_topics_have_their_own_fields_and_one_label_topic_serves_several_models(
    project, cluster, service
):
    cluster.create(events=1, truth=1, people=1)
    truth = {
        "name": cluster.name("truth"),
        "model": ["a", "b"],
        "fields": {"id": "case", "label": "paid"},
    }
    people = {"name": cluster.name("people"), "fields": {"subject": "customer"}}
    project.configure(
        models={"a": HIRING, "b": HIRING}, kafka=cluster.settings("events", truth, people)
    )
    cluster.send(
        "events",
        [{"model": m, "id": 1, "subject": "p", "score": s} for m, s in (("a", 1), ("b", 0))],
    )
    cluster.send("truth", [{"case": 1, "paid": True}, b"bad"])
    cluster.send("people", [{"customer": "p", "sex": "F"}])
    service.start()
    expected = [{"F": (0, 0, 0, 1)}, {"F": (0, 0, 1, 0)}]
    eventually(lambda: [confusion(project.groups("sex", model=m), "sex") for m in "ab"] == expected)
    assert project.store.health.totals()["", "rejected"] == 1


def test_compas_balances_its_ledger_and_turns_unknown_when_only_its_labels_go_on(
    data, project, cluster, service, hook
):
    cluster.create(decisions=3, labels=2)
    project.configure(
        models={"compas": COMPAS},
        kafka=cluster.settings("decisions", "labels"),
        receivers=[{"name": "ops", "kind": "webhook", "url": hook.url}],
    )
    rule = {"name": "by-sex", "model": "compas", "window": "180d", "unknown_for": "0s"}
    project.policy(rule | {"min_ratio": 0.6, "max_lag": "1h"})
    with (data / "compas_log.csv").open() as file:
        rows = list(csv.DictReader(file))
    # The log is moved so that its last day is today. Its last 10 days do not come at first.
    now = time.time()
    shift = now // DAY * DAY - max(parse_time(row["decided_at"]) for row in rows) // DAY * DAY
    labels = [{"decision_id": row["decision_id"], "label": row.pop("label")} for row in rows]
    for row in rows:
        row["decided_at"] = min(parse_time(row["decided_at"]) + shift, now)
        del row["label_at"]
    held_back = [row for row in rows if row["decided_at"] > now - 10 * DAY]
    sent = [row for row in rows if row["decided_at"] <= now - 10 * DAY]
    unreadable = [
        row | {"decision_id": f"x{n}", "decided_at": "?"} for n, row in enumerate(sent[:5])
    ]
    cluster.send("decisions", sent + sent[:100] + unreadable)
    cluster.send("labels", labels)
    service.start()

    def ledger():
        return service.get("/v1/status").json()["ledgers"]["compas"]

    expected = {"counted": 2 * len(sent), "repeats": 100, "waiting": len(held_back), "lost": 5}
    eventually(lambda: ledger() == expected | {"arrived": len(sent) + 105 + 7214})
    caught_up(service)
    assert service.statuses() == {"unknown"}
    assert "the model has had no decision since" in service.verdicts()[0]["reason"]
    newest = max(row["decided_at"] for row in sent)
    eventually(lambda: service.metrics("last_event_timestamp_seconds") == [newest])
    eventually(lambda: [a for a in hook.alerts if a["labels"].get("kind") == "unknown"])
    before = service.get("/v1/status", at=newest + HOUR).json()["verdicts"]
    assert {verdict["status"] for verdict in before} == {"ok"}

    cluster.send("decisions", held_back)
    expected |= {"counted": 2 * 7214, "waiting": 0}
    eventually(lambda: ledger() == expected | {"arrived": 2 * 7214 + 105})
    assert service.statuses() == {"ok"}
    found = confusion(project.groups("race"), "race")
    assert {race: found[race] for race in PROPUBLICA} == PROPUBLICA


def test_a_partition_that_stops_while_the_other_flows_is_named(project, cluster, service):
    cluster.create(events=2)
    project.configure(kafka=cluster.settings("events"))
    project.policy({"min_ratio": 0.8, "max_lag": "1h"})
    now = time.time()

    def send(partition, hours_ago):
        times = [now - hours * HOUR for hours in hours_ago]
        events = [e for at in times for sex in "FM" for e in decisions(5, 10, sex=sex, time=at)]
        cluster.send("events", events, partition=partition)

    send(0, range(0, 400, 6))
    send(1, range(72, 400, 6))
    service.start()
    caught_up(service)
    assert service.statuses() == {"unknown"}
    stopped = f"source kafka:{cluster.name('events')}[1] has had no decision since"
    assert service.verdicts()[0]["reason"].startswith(stopped)
    send(1, range(0, 72, 6))
    eventually(lambda: service.statuses() == {"ok"})
