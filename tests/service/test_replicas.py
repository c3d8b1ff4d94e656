"""Several real processes on one PostgreSQL and one broker, while things go wrong."""

import random
import resource
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from support.project import Project, confusion, decisions
from support.servers import Postgres, Service, eventually

DECISIONS = 120_000
LABELS = 80_000


def test_three_replicas_count_exactly_through_kills_a_freeze_and_a_database_crash(
    tmp_path, cluster, hook, owned
):
    database = owned(Postgres()).start()
    cluster.create(decisions=3, labels=4)
    kafka = cluster.settings("decisions", "labels", options={"max_poll_records": 500})
    replicas = []
    for name in "abc":
        (tmp_path / name).mkdir()
        project = Project(tmp_path / name, database.url)
        receivers = [{"name": "ops", "kind": "webhook", "url": hook.url}]
        client = {"client": "librdkafka"} if name == "b" else {}
        project.configure(kafka=kafka | client, receivers=receivers, evaluate_every="1s")
        project.policy({"min_ratio": 0.8, "evidence": None})
        replicas.append(owned(Service(project)))

    chance, expected, events = random.Random(1), Counter(), []
    for number in range(DECISIONS):
        sex = chance.choice("FM")
        decision = int(chance.random() < (0.2 if sex == "F" else 0.5))
        label = chance.getrandbits(1) if number < LABELS else None
        expected[sex, decision, label] += 1
        events.append(("decisions", {"id": number, "decision": decision, "sex": sex}))
        events += [] if label is None else [("labels", {"id": number, "label": label})]
    chance.shuffle(events)
    shares = iter([events[n::5] for n in range(5)])

    def read():
        return sum(at.offset for at in project.store.intake.checkpoints().values())

    def send_a_fifth():
        share = next(shares)
        for topic in ("decisions", "labels"):
            cluster.send(topic, [event for name, event in share if name == topic])

    def leader(among):
        return eventually(lambda: [each for each in among if each.metrics("leader") == [1]])[0]

    def settled(among):
        """Each replica holds partitions, so whichever is harmed has some to give up."""
        held = [len(each.metrics("consumer_lag_messages")) for each in among]
        return sum(held) == 7 and all(held)

    def while_reading(harm, among=replicas):
        """The harm comes once the first of a share is in and the rest is still being sent."""
        eventually(lambda: settled(among), 90)
        before = read()
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send_a_fifth)
            eventually(lambda: read() > before, 90)
            harm()
            sending.result()

    for replica in replicas:
        replica.start()
    while_reading(lambda: (dead := leader(replicas)).kill() or dead.start())

    frozen = leader(replicas)
    others = [replica for replica in replicas if replica is not frozen]
    while_reading(lambda: frozen.process.send_signal(signal.SIGSTOP))
    eventually(lambda: read() == 80_000, 90)  # The others took its partitions, and its lead.
    leader(others)
    while_reading(lambda: frozen.process.send_signal(signal.SIGCONT), others)

    def crash_the_database():
        database.crash()
        assert others[0].post({"id": "lost", "decision": 1}).status_code == 503
        assert others[0].get("/livez").is_success
        database.start()

    while_reading(crash_the_database)
    while_reading(lambda: others[1].kill() or others[1].start())
    eventually(lambda: read() == len(events) == 200_000, 90)

    assert confusion(project.groups("sex"), "sex") == {
        sex: tuple(expected[sex, d, y] for d, y in ((0, 0), (1, 0), (0, 1), (1, 1))) for sex in "FM"
    }
    assert project.store.health.totals() == {("hiring", "accepted"): 200_000}
    for replica in replicas:
        eventually(lambda: sum(replica.metrics("group_decisions")) == DECISIONS)  # noqa: B023
        assert "PASSW0RD" not in replica.log.read_text()
    eventually(lambda: sum(replica.metrics("leader")[0] for replica in replicas) == 1)
    assert [(alert["group"], alert["state"]) for alert in project.alerts()] == [
        ({"sex": "F"}, "firing")
    ]
    assert (
        len({request.headers["webhook-id"] for request in eventually(lambda: hook.requests)}) == 1
    )
    project.restart()


def test_a_full_disk_stops_the_intake_without_acknowledging_and_it_resumes(
    project, cluster, service
):
    cluster.create(events=1)
    project.configure(kafka=cluster.settings("events"))
    service.start()
    eventually(lambda: service.metrics("kafka_connected") == [1])
    # No file of the service's may grow past its present write-ahead log.
    size = (project.folder / "fairgauge.db-wal").stat().st_size
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    cluster.send("events", decisions(1, 50))
    posted = decisions(1, 7)
    assert service.post(posted).status_code == 503
    eventually(lambda: "cannot store what Kafka holds" in service.log.read_text())
    assert service.get("/v1/groups").json()["groups"] == []

    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert service.post(posted).json()["accepted"] == 7
    eventually(lambda: service.get("/v1/groups").json()["groups"][0]["size"] == 57)


def test_a_database_that_cannot_be_used_gets_a_message_without_its_password(project, postgres):
    foreign = postgres.new_store()
    postgres.execute("CREATE TABLE theirs (n INT)", foreign)
    for store, message in (
        (foreign, "another program's tables"),
        (f"postgresql://test:PASSW0RD@127.0.0.1:{project.port}/db", "cannot open the store"),
        ("postgresql://test:PASS@W0RD@127.0.0.1/db", "percent-encode"),
    ):
        project.configure(store=store)
        result = project.run("status")
        assert (result.status, message in result.err, "W0RD" in result.err) == (2, True, False)
