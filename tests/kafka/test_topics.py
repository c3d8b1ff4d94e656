"""What happens to topics on one Apache Kafka broker: transactions, compaction, deletion, growth."""

import time

import pytest
from kafka.admin import MemberToRemove
from kafka.record import MemoryRecords

from fairgauge.counts.events import Loss
from kafka import TopicPartition
from support.project import HIRING, decisions
from support.reading import Reading
from support.servers import eventually

pytestmark = pytest.mark.each_client

STAMP = 1_700_000_000


@pytest.fixture
def reading(project, owned):
    return owned(Reading(project))


def test_transactions_count_once_committed_and_their_markers_are_neither_lag_nor_loss(
    project, cluster, reading
):
    cluster.create(events=1)
    partition = TopicPartition(cluster.name("events"), 0)
    project.configure(kafka=cluster.settings("events"))
    for commit, number in ((True, 5), (False, 7), (True, 3), (False, 2)):
        with cluster.transaction(commit=commit) as send:
            send("events", decisions(1, number))
    reading.start().catch_up()
    assert (reading.totals(), reading.state.lag) == ((8, 0), {partition: 0})

    # Kafka holds back even a committed message that follows an open transaction.
    with cluster.transaction(commit=False) as send:
        send("events", decisions(1, 4))
        held_since = time.time()
        for end in (26, 27):  # When it has seen the second, it has acted on the first.
            cluster.send("events", decisions(1, 1))
            eventually(lambda end=end: reading.state.seen_ends[partition].end == end)
        assert not reading.is_caught_up(held_since)
        assert (reading.totals(), reading.state.lag) == ((8, 0), {partition: 0})
    with cluster.transaction() as send:
        send("events", decisions(1, 2))
    eventually(lambda: cluster.end("events") == 31)
    reading.catch_up()
    with cluster.admin() as admin:

        def mirrored():
            return admin.list_group_offsets(cluster.prefix)[cluster.prefix][partition].offset

        eventually(lambda: mirrored() == 31)

    reading.kill()
    cluster.expire("events", before=31)
    cluster.send("events", decisions(1, 1))
    reading.start().catch_up()
    assert (reading.totals(), reading.reports, reading.losses) == ((13, 0), [], [])


def test_compaction_leaves_gaps_and_an_empty_control_batch_that_cost_nothing(
    project, kafka, cluster, reading
):
    eager = {"segment.ms": "1", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0"}
    cluster.create({"cleanup.policy": "compact", **eager}, events=1)
    project.configure(kafka=cluster.settings("events"))
    cluster.send("events", decisions(1, 3), key=b"replaced")
    reading.start().catch_up().kill()

    # The marker that a fenced producer leaves is emptied, but its batch is kept for its epoch.
    same = {"transactional_id": cluster.prefix}
    with cluster.producer(**same) as fenced, cluster.producer(**same) as successor:
        fenced.init_transactions()
        fenced.begin_transaction()
        cluster.write(fenced, "events", decisions(1, 2))
        successor.init_transactions()
    cluster.send("events", decisions(1, 4), key=b"replaced")
    folder, kept = kafka.nodes[1].folder / "data" / f"{cluster.name('events')}-0", []

    def has_an_empty_control_batch():
        kept.extend(decisions(1, 1))  # The cleaner runs only when there is a new segment.
        cluster.send("events", kept[-1:])
        time.sleep(0.3)
        segments = [MemoryRecords(path.read_bytes()) for path in folder.glob("*.log")]
        batches = [batch for each in segments for batch in iter(each.next_batch, None)]
        return any(batch.is_control_batch and not list(batch) for batch in batches)

    eventually(has_an_empty_control_batch)
    reading.start().catch_up()
    assert (reading.totals(), reading.reports, reading.losses) == ((3 + 1 + len(kept), 0), [], [])


def test_messages_deleted_before_they_were_read_are_a_loss_to_each_model(project, cluster, reading):
    cluster.create(shared=1, open=1)
    topics = {"name": cluster.name("shared"), "model": ["a", "b"]}, "open"
    project.configure(models={"a": HIRING, "b": HIRING}, kafka=cluster.settings(*topics))
    cluster.send("shared", decisions(1, 5, model="a"))
    cluster.expire("shared", before=2)  # What went before the first start was never due.
    reading.start().catch_up().kill()
    assert (reading.totals(), reading.losses) == ((3, 0), [])

    for topic in ("shared", "open"):
        cluster.send(topic, decisions(1, 30, model="a"), STAMP * 1000)
    cluster.expire("shared", before=25)
    cluster.expire("open", before=30)
    reading.start().catch_up()
    assert sorted(reading.reports) == [
        "offsets 0 to 29 were deleted before they were read; reading from offset 30",
        "offsets 5 to 24 were deleted before they were read; reading from offset 25",
    ]
    assert reading.totals() == (13, 0)
    # The time is that of the oldest message left, or the present if there is none.
    assert sorted(reading.losses, key=lambda loss: loss.model or "") == [
        Loss(None, pytest.approx(time.time(), abs=120), number=30),
        Loss("a", STAMP, number=20),
        Loss("b", STAMP, number=20),
    ]


def test_a_loss_to_retention_turns_ok_into_unknown(project, cluster, service):
    cluster.create(events=1)
    project.configure(kafka=cluster.settings("events"))
    project.policy({"min_ratio": 0.8})
    cluster.send("events", decisions(20, 40, sex="F") + decisions(20, 40, sex="M"))
    service.start()
    eventually(lambda: service.statuses() == {"ok"})
    service.process.terminate()
    service.process.wait()

    # These stamps are in seconds. Taken for milliseconds, they would date the loss in 1970.
    cluster.send("events", decisions(0, 31, sex="F"), timestamp_ms=int(time.time()))
    cluster.expire("events", before=110)
    service.start()
    eventually(lambda: project.sizes("sex") == {"F": 41, "M": 40})
    eventually(lambda: service.statuses() == {"unknown"})
    assert all("30 of " in verdict["reason"] for verdict in service.verdicts())


class NotUtf8(str):
    def encode(self, *_):
        return b"caf\xe9"


def test_no_record_that_a_broker_takes_stops_the_reader(project, cluster, reading):
    cluster.create({"max.message.bytes": str(2**24)}, events=1)
    project.configure(kafka=cluster.settings("events"))
    odd = [
        {"headers": [("before", b"1"), (NotUtf8(), b"2"), ("after", b"")]},
        {"headers": [(NotUtf8(), b"\xff")], "compression_type": "zstd"},
        {"headers": [("", b""), ("a\0b", b"")] * 500},
        {"timestamp_ms": STAMP * 10**6},
        {"timestamp_ms": 2**62},
        {"timestamp_ms": 0},
    ]
    for record in odd:
        cluster.send("events", decisions(1, 30), **record)
    # This one is larger than a whole fetch may be.
    cluster.send("events", [b"x" * 10 * 2**20, *decisions(1, 1)], max_request_size=2**24)
    assert reading.start().catch_up().totals() == (30 * len(odd) + 1, 0)
    assert ["larger than" in report for report in reading.reports] == [True]

    # After a restart, the reader finds its offset by reading such a record again.
    cluster.send("events", decisions(1, 1), **odd[0])
    reading.catch_up().kill()
    assert reading.start().catch_up().totals() == (30 * len(odd) + 2, 0)


def test_a_corrupt_batch_stalls_only_its_partition_and_is_never_skipped(
    project, kafka, cluster, reading
):
    cluster.create(events=2)
    damaged, healthy = ((cluster.name("events"), number) for number in (0, 1))
    project.configure(kafka=cluster.settings("events"))
    for sex in "FXM":
        cluster.send("events", decisions(1, 2, sex=sex), partition=0)
    (segment,) = (kafka.nodes[1].folder / "data" / "{}-{}".format(*damaged)).glob("*.log")
    position = segment.read_bytes().index(b'"X"')

    def overwrite(text):
        with segment.open("r+b") as file:
            file.seek(position)
            file.write(text)

    overwrite(b'"Y"')
    state = reading.start().state
    eventually(lambda: state.lag.get(damaged) == 4)
    cluster.send("events", decisions(1, 3, sex="F"), partition=1)
    eventually(lambda: project.sizes("sex") == {"F": 5})
    eventually(lambda: state.progress[healthy] > state.progress[damaged] + 3)
    assert (project.sizes("sex"), state.lag[damaged], state.caught_up) == ({"F": 5}, 4, None)

    overwrite(b'"X"')
    assert reading.catch_up().totals() == (9, 0)
    assert project.sizes("sex") == {"F": 5, "X": 2, "M": 2}


def test_added_partitions_and_a_topic_that_comes_late_are_read_from_their_start(
    project, cluster, reading
):
    cluster.create(events=1)
    project.configure(kafka=cluster.settings("events", "late"))
    reading.start()
    for count in (1, 2, 3, 4):
        if count > 1:
            cluster.grow("events", count)
        cluster.send("events", decisions(1, 5), partition=count - 1)
        eventually(lambda count=count: reading.totals() == (5 * count, 0))
    assert reading.state.readable == {cluster.name("events"): True, cluster.name("late"): False}

    cluster.create(late=2)
    cluster.send("late", decisions(1, 6))
    eventually(lambda: reading.totals() == (26, 0))
    assert len(reading.catch_up().state.caught_up[1]) == 6
    assert (reading.reports, set(reading.state.readable.values())) == ([], {True})


def test_a_recreated_topic_is_read_from_its_start_and_what_was_unread_is_lost(
    project, kafka, cluster, reading, caplog
):
    cluster.create(events=2)
    project.configure(kafka=cluster.settings("events", **kafka.login()))
    with cluster.transaction() as send:
        send("events", decisions(1, 4), partition=0)
    reading.start().catch_up()
    with cluster.denied("events", "READ"):
        eventually(lambda: any("not authorized" in getattr(r, "error", "") for r in caplog.records))
        cluster.send("events", decisions(1, 12), partition=0)
        eventually(lambda: sum(reading.state.lag.values()) == 12)
        cluster.delete("events")
        eventually(lambda: not any(reading.state.readable.values()))
        cluster.create(events=1)
        # No record lies just before the stored offset to show that this is another log.
        with cluster.transaction() as send:
            send("events", decisions(1, 4), timestamp_ms=STAMP * 1000)
    reading.catch_up()
    assert reading.totals() == (8, 0)
    assert reading.reports == ["the topic was recreated; reading from offset 0"]
    assert reading.losses == [Loss(None, STAMP, number=12)]
    assert list(project.store.intake.checkpoints()) == [(cluster.name("events"), 0)]


@pytest.mark.parametrize("operation", ["READ", "ALL"])
def test_a_denied_topic_holds_back_the_verdicts_while_the_others_are_counted(
    project, kafka, cluster, service, operation
):
    cluster.create(open=1, closed=1)
    project.configure(kafka=cluster.settings("open", "closed", **kafka.login()))
    project.policy({"min_ratio": 0.8, "max_lag": "6s"})
    cluster.send("closed", decisions(20, 40, sex="F") + decisions(20, 40, sex="M"))

    def stalled(topic):
        (at,) = service.metrics("kafka_progress_timestamp_seconds", topic=cluster.name(topic))
        return time.time() - at > 6

    service.start()
    eventually(lambda: service.statuses() == {"ok"})
    with cluster.denied("closed", operation):
        eventually(lambda: "not authorized" in service.log.read_text().lower())
        cluster.send("closed", decisions(1, 2, sex="F"))
        cluster.send("open", decisions(2, 4, sex="M"))
        eventually(lambda: project.sizes("sex") == {"F": 40, "M": 44})
        eventually(lambda: service.statuses() == {"unknown"})
        if operation == "READ":
            eventually(lambda: stalled("closed") and not stalled("open"))
            assert service.metrics("consumer_lag_messages", topic=cluster.name("closed")) == [2]
        else:
            assert service.metrics("kafka_topic_readable", topic=cluster.name("closed")) == [0]
        eventually(lambda: service.metrics("kafka_connected") == [1])
    eventually(lambda: project.sizes("sex") == {"F": 42, "M": 44} and service.statuses() == {"ok"})
    eventually(lambda: not stalled("closed"))
    assert len(service.logged()) < 60


def test_a_member_that_was_evicted_catches_up_again_though_its_partitions_are_idle(
    project, cluster, reading
):
    cluster.create(events=2)
    project.configure(kafka=cluster.settings("events", options={"group_instance_id": "one"}))
    cluster.send("events", decisions(1, 3), partition=0)
    reading.start().catch_up()
    with cluster.admin() as admin:

        def members():
            return admin.describe_groups([cluster.prefix])[cluster.prefix]["members"]

        (before,) = members()
        admin.remove_group_members(cluster.prefix, [MemberToRemove(group_instance_id="one")])
        eventually(lambda: [each for each in members() if each != before])
    reading.catch_up()
    assert (reading.state.connected, reading.totals()) == (True, (3, 0))
