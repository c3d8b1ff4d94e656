"""The job on a real broker, through Spark's connector."""

import time

import pytest

import fairgauge
from fairgauge.read.tables.table import FileOptions
from fairgauge.spark import topics
from support.lake import THEN, Lake, labelled, people
from support.project import DAY, HOUR
from support.spark import JARS


@pytest.fixture
def lake(spark, project, cluster):
    if not (JARS / ".done").exists():
        pytest.skip("`make test` fetches Spark's Kafka connector")
    cluster.create(events=1)
    topic = {"name": cluster.name("events"), "model": "hiring"}
    project.configure({"attributes": {"sex": {}}}, kafka=cluster.settings(topic))
    return Lake(spark, project)


def run(lake, cluster, **options):
    return lake.run(f"kafka:{cluster.name('events')}", **options)


def reach(lake):
    with lake.project.store.pushed._database.read() as connection:
        return connection.execute("SELECT until FROM sources").fetchone()[0]


def test_it_claims_no_time_that_an_open_transaction_holds_back(lake, cluster, monkeypatch):
    monkeypatch.setattr(topics, "_TRANSACTION_SECONDS", 0)
    cluster.send("events", people("a", 3))
    with cluster.transaction() as send:
        send("events", people("b", 2, sex="M"))
        cluster.send("events", people("behind", 1, sex="X"))
        opened = time.time()
        run(lake, cluster)
        assert (lake.counted(), reach(lake) < opened) == ({"F": 3}, True)
    with cluster.transaction(commit=False) as send:
        send("events", people("aborted", 4, sex="Y"))
        reopened = time.time()
        run(lake, cluster)
        assert lake.counted() == {"F": 3, "M": 2, "X": 1}
        assert opened < reach(lake) < reopened
    ended = time.time()
    run(lake, cluster)
    assert (lake.counted(), reach(lake) > ended) == ({"F": 3, "M": 2, "X": 1}, True)


def test_it_notices_a_topic_that_was_recreated_longer_or_has_expired(lake, cluster, caplog):
    cluster.send("events", people("a", 3))
    run(lake, cluster)
    cluster.delete("events")
    cluster.create(events=1)
    cluster.send("events", people("b", 20, sex="M"))
    run(lake, cluster)
    assert lake.counted() == {"F": 3, "M": 20}
    assert "the topic was recreated; reading from offset 0" in caplog.text

    cluster.send("events", people("c", 10, sex="X"))
    cluster.expire("events", before=24)
    assert run(lake, cluster)["rejected"] == 4
    assert lake.counted() == {"F": 3, "M": 20, "X": 6}


def test_a_file_that_is_sent_again_undoes_no_correction(lake, cluster):
    decisions = people("a", 3)
    first, corrected = (labelled(decisions, n, fairgauge_file=f"file {n}") for n in (1, 0))
    for events in (decisions + first, corrected, first):
        cluster.send("events", events)
    run(lake, cluster)
    assert lake.counted("tp", "fp") == {"F": (0, 3)}
    with pytest.raises(fairgauge.InputError, match="not for topics"):
        run(lake, cluster, file=FileOptions(decimal=","))


def test_decisions_for_a_sealed_bucket_count_as_lost(lake, cluster):
    start = THEN - 500 * DAY
    cluster.send("events", people("a", 3, start))
    for now in (start + HOUR, THEN, THEN + HOUR):
        run(lake, cluster, now=now)
    cluster.send("events", people("late", 2, start, "M"))
    assert run(lake, cluster) == {"buckets": 1, "decisions": 0, "rejected": 2, "expired": 2}
    query = "SELECT bucket, pairs FROM lost_sums JOIN cells ON cells.id = cell"
    assert lake.project.store.database.rows(query) == [(start + HOUR, '[["sex","M"]]')]
