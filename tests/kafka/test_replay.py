"""Where a replay starts, and that it counts nobody twice."""

import json

import pytest

from fairgauge.base.times import ALL_TIME, format_time
from fairgauge.kafka.replay import open_replay
from fairgauge.read.documents import load_config
from fairgauge.read.events.topics import topic_readers
from support.derived import check_tables
from support.project import DAY, HOUR, NOW, Project
from support.reading import Reading
from support.routes import serving
from support.servers import eventually

FIRST = NOW - DAY
S, MS, US, NS, ABSENT = 1, 10**3, 10**6, 10**9, None
KEPT = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**63 - 1)}
UNITS = [
    *([unit] * 12 for unit in (S, MS, US, NS)),
    [NS] * 3 + [MS] * 3 + [S] * 6,
    [S] * 9 + [US] * 3,
    [US, S, MS, NS] * 3,
    [MS] * 4 + [ABSENT] + [MS] * 3 + [ABSENT] + [MS] * 3,
]
"""For each partition, the unit of each hour's stamp."""


def event(hour, **keys):
    return {"id": hour, "time": FIRST + hour * HOUR, "decision": 1, "sex": "F"} | keys


def replay(project, cluster, start, *options):
    return project.run(
        "replay", "--topic", cluster.name("events"), "--from", format_time(start), *options
    )


def stamped(cluster, units_by_partition):
    cluster.create(KEPT, events=len(units_by_partition))
    with cluster.producer() as producer:
        for partition, units in enumerate(units_by_partition):
            for hour, unit in enumerate(units):
                stamp = 0 if unit is ABSENT else int(FIRST + hour * HOUR) * unit
                sent = [event(hour, id=f"{partition}:{hour}")]
                cluster.write(producer, "events", sent, partition=partition, timestamp_ms=stamp)


@pytest.mark.each_client
def test_the_start_is_found_whatever_the_unit_of_the_stamps(project, cluster, monkeypatch):
    monkeypatch.setattr("fairgauge.kafka.replay._LOOK_BACK", 2)
    stamped(cluster, UNITS)
    project.configure(kafka=cluster.settings("events"))
    config, topic = load_config(project.config), cluster.name("events")
    reader = topic_readers(config.kafka, config.models)[topic]
    for first_hour in (0, 8, 12):
        with open_replay(config.kafka, topic, FIRST + first_hour * HOUR - 1) as messages:
            events = [e for (batch,) in messages.batches([reader]) for e in batch.events]
        read = {id_ for each in events for id_ in each.columns["id"].to_pylist()}
        assert read == {f"{p}:{hour}" for p in range(len(UNITS)) for hour in range(first_hour, 12)}
        assert messages.warnings == []


@pytest.mark.each_client
def test_a_start_before_what_is_retained_warns_with_the_real_one(project, cluster):
    stamped(cluster, [[S] * 6, [ABSENT] * 2])
    cluster.expire("events", 3)
    project.configure(kafka=cluster.settings("events"))
    assert "retain" not in replay(project, cluster, FIRST + 4.5 * HOUR).err
    result = replay(project, cluster, FIRST)
    assert f"It really replays from {format_time(FIRST + 3 * HOUR)}" in result.err
    assert "1 of its partitions have no time stamp" in result.err
    assert project.sizes("sex") == {"F": 5}


def test_a_replay_that_takes_away_a_long_spans_evidence_closes_its_alert(project, cluster):
    events = []
    for back in range(66):
        # Before the window, two of each day's women are refused only by the wrong threshold.
        scores = {"M": [0.9, 0.1] * 20, "F": [0.9] * 3 + [0.1] * 5 + [0.45 if back > 8 else 0] * 2}
        day = {"time": NOW - back * DAY, "race": "AB"[back % 2]}
        events += [
            day | {"id": f"{back}{sex}{n}", "sex": sex, "score": score}
            for sex, of_sex in scores.items()
            for n, score in enumerate(of_sex)
        ]
    cluster.create(events=1)
    cluster.send("events", events)
    project.configure({"label_wait": "400d"})
    project.policy({"window": "8d", "evidence": "significant", "min_ratio": 0.8})
    project.send(*events)
    project.evaluate()
    assert [alert["verdicts"][0]["span"] for alert in project.alerts()] == ["64d"]

    mended = {"label_wait": "400d", "threshold": 0.4}
    project.configure(mended)
    project.evaluate(60)
    assert project.states() == ["firing"]
    project.configure(mended, kafka=cluster.settings("events"))
    assert replay(project, cluster, FIRST).status == 0
    project.configure(mended)  # No reader runs here, which the guard on lag would hold against it.
    project.evaluate(60)
    assert project.states() == ["corrected"]
    assert "put right or added by reading" in project.alerts()[0]["closing_summary"]
    assert check_tables(project)["outcomes"]


def configure(project, cluster, level, id_column):
    fields = {"fields": {"id": id_column}}
    if level == "model":
        project.configure(fields, kafka=cluster.settings("events"))
    else:
        project.configure(kafka=cluster.settings({"name": cluster.name("events")} | fields))


@pytest.mark.parametrize("level", ["model", "topic"])
def test_a_replay_after_fields_id_changed_counts_nobody_twice(project, cluster, level):
    cluster.create(events=1)
    cluster.send("events", [event(hour, customer=f"c{hour % 8}") for hour in range(12)])
    configure(project, cluster, level, "customer")
    with serving(project) as http:
        eventually(lambda: http.runtime.reader.state.caught_up and project.sizes("sex"))
    assert project.run("erase", "--id", "c5").status == 0
    configure(project, cluster, level, "id")
    refusal = replay(project, cluster, FIRST)
    assert (refusal.status, project.sizes("sex")) == (2, {"F": 7})
    assert "stored under ids from customer" in refusal.err
    assert "Took out 7" in replay(project, cluster, FIRST, "--replace", "--reason", "wrong id").out
    assert replay(project, cluster, FIRST).status == 0
    assert project.sizes("sex") == {"F": 11}
    assert project.store.ledgers.by_model(NOW)["hiring"].lost == 0
    assert project.store.repairs.touching(ALL_TIME)[-1]["reason"] == "wrong id"


def test_a_replay_asks_only_where_the_ids_really_differ_and_add_overrules_it(project, cluster):
    cluster.create(events=1)
    cluster.send("events", [event(hour, key=hour, customer=f"c{hour}") for hour in range(5)])
    configure(project, cluster, "model", "key")
    Reading(project).start().catch_up().kill()
    configure(project, cluster, "model", "id")
    assert (replay(project, cluster, FIRST).status, project.sizes("sex")) == (0, {"F": 5})
    configure(project, cluster, "model", "customer")
    assert replay(project, cluster, FIRST, "--add").status == 0
    assert project.sizes("sex") == {"F": 10}


def test_a_file_that_grows_between_two_sendings_to_a_topic_counts_once(project, cluster):
    cluster.create(events=1)
    project.configure(kafka=cluster.settings("events"))
    path, rows = project.folder / "log.jsonl", [event(hour) for hour in range(6)]

    def send(some):
        lines = (json.dumps({k: v for k, v in row.items() if k != "id"}) for row in some)
        path.write_text("\n".join(lines))
        return project.run("send", path, "--topic", cluster.name("events")).status

    assert [send(rows[:4]), send(rows), send([rows[0] | {"sex": "M"}, *rows[1:]])] == [0, 0, 2]
    Reading(project).start().catch_up().kill()
    assert project.sizes("sex") == {"F": 6}


@pytest.mark.each_store
def test_a_store_that_shares_its_group_with_another_gives_no_ok(project, cluster, monkeypatch):
    monkeypatch.setattr("fairgauge.service.runtime._SHARED_GROUP_PATIENCE", 0)
    monkeypatch.setattr("fairgauge.service.runtime._PROGRESS_EVERY", 0.5)
    cluster.create(events=2)
    cluster.send("events", [{"id": n, "decision": 1, "sex": "FM"[n % 2]} for n in range(200)])
    project.configure(kafka=cluster.settings("events"))
    project.policy({"min_ratio": 0.8, "max_lag": "1d"})
    (folder := project.folder / "staging").mkdir()
    (staging := Project(folder)).configure(kafka=cluster.settings("events"))
    with serving(project) as http:

        def verdicts():
            return [(v["status"], v["reason"]) for v in http.get("/v1/status").json()["verdicts"]]

        eventually(lambda: verdicts() == [("ok", None)] * 2)
        with serving(staging):
            eventually(lambda: [status for status, _ in verdicts()] == ["unknown"] * 2)
            assert "kafka.group_id" in verdicts()[0][1]
        eventually(lambda: verdicts() == [("ok", None)] * 2)
