"""Three Apache Kafka brokers over SASL and TLS, some of which die.

Brokers are slow to start, so each test runs both clients side by side, each with its own store.
"""

import csv
import random
import time
from contextlib import ExitStack
from functools import partial

import pytest

from support.brokers import PASSWORD, Brokers
from support.cluster import Cluster
from support.project import COMPAS, PROPUBLICA, Project, confusion, decisions
from support.reading import Reading
from support.servers import Service, eventually


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    pytest.importorskip("confluent_kafka")
    with ExitStack() as stack:
        brokers = Brokers(tmp_path_factory.mktemp("kafka"), 3)
        stack.callback(brokers.kill)
        yield brokers


@pytest.fixture
def cluster(three):
    return Cluster(f"127.0.0.1:{three.start().nodes[1].port}")


@pytest.fixture
def configure(tmp_path, three, cluster):
    """Gives a project for each client."""
    projects = []

    def make(*topics, clients=("kafka-python", "librdkafka"), options=None, **keys):
        for client in clients:
            name = f"{client}-{len(projects)}"
            (tmp_path / name).mkdir()
            projects.append(Project(tmp_path / name))
            own = {"client": client, "group_id": cluster.name(name)}
            login = three.login(**options or {})
            projects[-1].configure(kafka=cluster.settings(*topics, **own, **login), **keys)
        return projects[-len(clients) :]

    yield make
    for project in projects:
        project.restart()


def leaders(cluster, topic):
    return [partition["leader_id"] for partition in cluster.describe(topic)]


def in_sync(cluster, topic):
    return [set(partition["isr_nodes"]) for partition in cluster.describe(topic)]


def test_compas_is_counted_exactly_through_a_brokers_death_and_kills_of_the_service(
    data, three, cluster, configure, owned
):
    replicas = [[1, 2, 3], [2, 3, 1], [3, 1, 2]]
    cluster.create({"min.insync.replicas": "2"}, decisions=replicas, labels=replicas)
    projects = configure(
        "decisions", "labels", options={"max_poll_records": 40}, models={"compas": COMPAS}
    )
    rule = {"name": "fpr-gap", "model": "compas", "metric": "fpr", "by": ["race"], "window": "50y"}
    for project in projects:
        project.policy(rule | {"reference": {"race": "Caucasian"}, "max_difference": 0.1})
    services = [owned(Service(project)) for project in projects]
    with (data / "compas_log.csv").open() as file:
        rows = list(csv.DictReader(file))
    labels = [
        {"decision_id": r["decision_id"], "label": r.pop("label"), "label_at": r.pop("label_at")}
        for r in rows
    ]
    chance = random.Random(1)
    rows, labels = (chance.sample(each, len(each)) for each in (rows, labels))
    thirds = [(rows[n::3] + rows[n::3][:300], labels[n::3]) for n in range(3)]

    def send(third):
        with cluster.transaction(commit=False) as write:
            write("decisions", [row | {"race": "Aborted"} for row in third[0][:200]])
        with cluster.transaction() as write:
            write("decisions", third[0])
            write("labels", third[1])

    def read(project):
        return sum(project.store.health.totals().values())

    def kill_while_reading(past, total):
        """Each service dies as soon as it has stored more than `past` messages."""
        running, deadline = dict(zip(projects, services, strict=True)), time.monotonic() + 90
        while running and time.monotonic() < deadline:
            for project in [each for each in running if read(each) > past]:
                running.pop(project).kill()
                assert read(project) <= total
            time.sleep(0.002)
        assert not running

    sizes = [len(first) + len(second) for first, second in thirds]
    send(thirds[0])
    for service in services:
        service.start()
    kill_while_reading(500, sizes[0])

    for service in services:
        service.start()
    eventually(lambda: [read(project) for project in projects] == [sizes[0]] * 2, 90)
    with cluster.transaction() as write:
        write("decisions", thirds[1][0])
    three.nodes[2].kill()
    eventually(lambda: 2 not in leaders(cluster, "decisions") + leaders(cluster, "labels"))
    cluster.grow("labels", 4, on=[3, 1, 2])
    cluster.send("labels", thirds[1][1])
    eventually(lambda: [read(project) for project in projects] == [sum(sizes[:2])] * 2, 90)

    send(thirds[2])
    kill_while_reading(sum(sizes[:2]), sum(sizes))
    restarted = time.time()
    for service in services:
        service.start()
    for project, service in zip(projects, services, strict=True):
        gauge = "kafka_caught_up_timestamp_seconds"
        eventually(lambda: max(service.metrics(gauge), default=0) > restarted, 90)  # noqa: B023
        found = confusion(project.groups("race"), "race")
        assert {race: found[race] for race in PROPUBLICA} == PROPUBLICA
        assert sum(map(sum, found.values())) == 7214
        # Had any message been read twice, skipped, or reported as lost, these would differ.
        assert project.store.health.totals() == {
            ("compas", "accepted"): 2 * 7214,
            ("compas", "duplicate"): 900,
        }
        eventually(lambda each=service: each.metrics("consumer_lag_messages") == [0] * 7)
        gaps = partial(service.metrics, "disparity_difference", group="African-American")
        eventually(lambda gaps=gaps: gaps() == [pytest.approx(805 / 1795 - 349 / 1488)])
        assert PASSWORD not in service.log.read_text()


def test_a_partition_without_a_leader_holds_back_the_verdicts_while_the_others_are_counted(
    three, cluster, configure, owned
):
    cluster.create(events=[[1], [3]])
    projects = configure("events")
    cluster.send("events", decisions(20, 40, sex="F") + decisions(20, 40, sex="M"))
    for project in projects:
        project.policy({"min_ratio": 0.8, "max_lag": "6s"})
    services = [owned(Service(project)).start() for project in projects]
    eventually(lambda: [service.statuses() for service in services] == [{"ok"}] * 2)

    def all_counted(women):
        return [project.sizes("sex") for project in projects] == [{"F": women, "M": 40}] * 2

    def stalled(service):
        times = [
            service.metrics("kafka_progress_timestamp_seconds", partition=number) for number in "01"
        ]
        return [[time.time() - at > 6 for at in each] for each in times]

    three.nodes[3].kill()
    eventually(lambda: leaders(cluster, "events") == [1, -1])
    cluster.send("events", decisions(1, 2, sex="F"), partition=0)
    eventually(lambda: all_counted(42))
    # A service that starts now must not wait for the partition either.
    for service in services:
        service.process.terminate()
    cluster.send("events", decisions(1, 2, sex="F"), partition=0)
    for service in services:
        service.process.wait()
        service.start()
    eventually(lambda: all_counted(44))
    eventually(lambda: [stalled(service) for service in services] == [[[False], [True]]] * 2)
    for service in services:
        eventually(lambda each=service: each.statuses() == {"unknown"})
        eventually(lambda each=service: each.metrics("kafka_connected") == [1])
        assert "has no leader" in service.log.read_text()

    three.start()
    cluster.send("events", decisions(1, 2, sex="F"), partition=1)
    eventually(lambda: all_counted(46))
    eventually(lambda: [service.statuses() for service in services] == [{"ok"}] * 2)


def test_after_an_unclean_election_reading_resumes_where_the_log_was_cut(
    three, cluster, configure, owned
):
    """One partition is left shorter than what was read, and the other grows past it again."""
    cluster.create({"unclean.leader.election.enable": "true"}, events=[[2, 3], [2, 3]])
    running, stopped = ([owned(Reading(each)) for each in configure("events")] for _ in range(2))
    for partition in (0, 1):
        cluster.send("events", decisions(1, 100), partition=partition)
    assert in_sync(cluster, "events") == [{2, 3}] * 2
    three.nodes[3].kill()
    for reading in running + stopped:
        reading.start()
    eventually(lambda: in_sync(cluster, "events") == [{2}] * 2)
    for partition in (0, 1):
        cluster.send("events", decisions(1, 50), partition=partition)
    eventually(lambda: [each.totals() for each in running + stopped] == [(300, 0)] * 4, 90)
    for reading in stopped:
        reading.kill()

    three.nodes[2].kill()
    three.nodes[3].start()
    eventually(lambda: leaders(cluster, "events") == [3, 3])
    cluster.send("events", decisions(1, 10), partition=0)
    cluster.send("events", decisions(1, 70), partition=1)
    for reading in stopped:
        reading.start()
    for reading in running + stopped:
        assert reading.catch_up().totals() == (380, 0)
        assert reading.reports == ["the log was cut short; reading from offset 100"] * 2
        assert reading.losses == []
