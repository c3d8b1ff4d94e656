"""The job and the audit, on real Spark."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairgauge
from fairgauge.base.arrow import TEXT
from fairgauge.spark import count, job, publish
from fairgauge.spark.joining import to_shards
from fairgauge.spark.typed import PLACE
from support import logs
from support.project import DAY, NOW, decisions
from support.servers import program
from support.spark import JARS, LOOPBACK, QUICK_JAVA


def save(events, path):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame(events).to_parquet(path)
    return str(path)


def same(project, kind):
    ours, theirs = (
        (logs.stored_sums(project, name), logs.stored_losses(project, name))
        for name in (f"spark {kind}", f"service {kind}")
    )
    assert ours == theirs
    assert ours[0]


def both_ways(project, **keys):
    ways = ("spark", "service")
    project.configure(models={f"{w} {k}": m for w in ways for k, m in logs.KINDS.items()}, **keys)


@pytest.mark.parametrize("kind", logs.KINDS)
def test_its_counts_are_the_services(spark, project, kind):
    both_ways(project)
    events = [event for seed in range(4) for event in _apart(logs.messy_log(kind, seed), seed)]
    project.send(*(event | {"model": f"service {kind}"} for event in events))
    # Of two labels with one time the later to arrive wins, so the rows keep their order.
    events = [event | {PLACE: place} for place, event in enumerate(events)]
    frames = [
        spark.read.parquet(
            save([e for e in events if ("label" in e) == late], project.folder / f"{late}.parquet")
        ).repartition(3)
        for late in (False, True)
    ]
    for _ in range(1 + (kind == "scored")):
        counts = count(*frames, config=project.config, model=f"spark {kind}")
        assert publish(counts, config=project.config, model=f"spark {kind}")["decisions"] == 240
    same(project, kind)


def test_it_loses_what_the_service_loses_and_in_the_same_groups(spark, project):
    both_ways(project)
    first = {"time": NOW - 2 * DAY, "decision": "a", "sex": "f", "age": 30}
    events = [first | {"id": name} for name in ("kept", "reused", "contradicted")]
    events += [
        first | {"id": "reused", "time": NOW - 3 * DAY, "sex": "m"},
        first | {"id": "contradicted", "decision": "b"},
        first | {"id": "garbled", "decision": "z", "sex": "x"},
    ]
    bare = [{"id": "bare", "time": NOW - 2 * DAY, "sex": "m", "label": None}]
    project.send(*(event | {"model": "service classed"} for event in events + bare))
    frames = (
        spark.read.parquet(save(e, project.folder / f"{len(e)}.parquet")) for e in (events, bare)
    )
    arguments = {"config": project.config, "model": "spark classed"}
    assert publish(count(*frames, **arguments), **arguments)["rejected"] == 4
    same(project, "classed")


def _apart(events, seed):
    return [e | {key: f"{seed} {e[key]}" for key in ("id", "subject") if key in e} for e in events]


def test_a_run_recounts_only_what_is_touched_and_may_be_killed(spark, project, monkeypatch):
    both_ways(project)
    folder, log = project.folder, logs.messy_log("scored", 1)
    sources = str(folder / "decisions"), str(folder / "labels"), None
    run = job.RunOptions(project.config, "spark scored", sources, str(folder / "state"))

    def arrive(name, events, late):
        project.send(*(event | {"model": "service scored"} for event in events))
        save(events, folder / ("labels" if late else "decisions") / f"{name}.parquet")

    arrive("a", [e for e in log if "label" not in e], False)
    arrive("a", [e for e in log if "label" in e], True)
    assert job.run_job(spark, run)["buckets"] == 4
    once = next(e for e in log if "score" in e and sum(o.get("id") == e["id"] for o in log) == 1)
    arrive("b", [{"id": once["id"], "label": "1", "label_time": NOW, "paid": 3.0}], True)
    with monkeypatch.context() as patch:
        patch.setattr(job.State, "finish", lambda *_, **__: sys.exit("killed"))
        with pytest.raises(SystemExit):
            job.run_job(spark, run)
    assert job.run_job(spark, run)["buckets"] == 1
    same(project, "scored")


def test_it_reads_kafka_with_the_real_connector(spark, project, cluster):
    if not (JARS / ".done").exists():
        pytest.skip("`make test` fetches Spark's Kafka connector")
    cluster.create(events=3)
    both_ways(project, kafka=cluster.settings("events"))
    log, topic = logs.messy_log("probable", 2), f"kafka:{cluster.name('events')}"
    run = job.RunOptions(
        project.config, "spark probable", (topic, None, None), str(project.folder / "state")
    )
    # Partitions keep no order among themselves, so no two labels may have the same time.
    for place, event in enumerate(log):
        if "label_time" in event:
            event["label_time"] -= place
    project.send(*(event | {"model": "service probable"} for event in log))
    for half in (log[::2], log[1::2]):
        cluster.send("events", [event | {"model": "spark probable"} for event in half])
        job.run_job(spark, run)
    same(project, "probable")


def test_an_audit_of_a_spark_frame_is_that_of_its_rows(spark):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"Sex": random.choice(["F", "M", "f"], 3000), "score": random.normal(size=3000).round(2)}
    )
    frame = frame.assign(
        label=random.choice(["good", "bad"], 3000), job=random.integers(50, size=3000)
    )
    spread = spark.createDataFrame(frame).repartition(3)
    for options in ({"top_percent": 10, "where": {"job": [1, 2, 3]}}, {"top_k": 5, "per": "job"}):
        ours, right = (
            json.loads(fairgauge.audit(data, "sex", positive="good", **options).render("json"))
            for data in (spread, frame)
        )
        assert ours | {"source": ""} == right | {"source": ""}
    with pytest.raises(fairgauge.InputError, match="did you mean 'score'"):
        fairgauge.audit(spread, "sex", score="scores", threshold=0)


def test_an_audit_of_a_spark_frame_accounts_for_its_rows_and_asks_about_codes(spark):
    rows = np.arange(600)
    frame = pd.DataFrame({"sex": ["F", "M"] * 300, "person": rows % 500, "time": 1.7e9 + rows})
    frame["fee"] = np.select(
        [rows % 50 == 0, rows == 599], ["9999", "ask"], (rows % 37).astype(str)
    )
    spread = spark.createDataFrame(frame).repartition(3)
    with pytest.raises(fairgauge.InputError, match="holds 9999 in 12 rows"):
        fairgauge.audit(spread, "sex", value="fee")
    result = fairgauge.audit(spread, "sex", value="fee", missing=9999, subject="person")
    ledger = json.loads(result.render("json"))["models"][0]["ledger"]
    assert [ledger[key] for key in ("counted", "superseded", "left_out", "lost")] == [
        489,
        100,
        10,
        1,
    ]


def test_the_command_runs_on_separate_executors_and_posts_to_a_service(project, service, root):
    program("java")
    rows = pd.DataFrame(decisions(30, 100, Sex="F") + decisions(50, 100, Sex="M"))
    rows.assign(time="13/01/2026 10:15", race="A").to_csv(
        project.folder / "log.csv", sep=";", index=False
    )
    rows[["id"]].assign(label="yes").to_csv(project.folder / "labels.csv", index=False)
    command = [Path(sys.prefix, "bin/spark-submit"), "--master", "local-cluster[2,1,1024]"]
    command += ["--conf", "spark.ui.enabled=false", "--conf", "spark.sql.shuffle.partitions=4"]
    command += [f"--conf={key}={value}" for key, value in QUICK_JAVA.items()]
    command += [root / "deploy/spark_job.py", "--url", service.start().url, "-c", project.config]
    command += [
        "--decisions",
        project.folder / "log.csv",
        "--labels",
        project.folder / "labels.csv",
    ]
    own = LOOPBACK | {
        "SPARK_SCALA_VERSION": "2.13",
        "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}",
    }
    done = subprocess.run(
        command,
        env=os.environ | own,
        cwd=project.folder,
        capture_output=True,
        text=True,
        timeout=400,
        check=False,
    )
    assert "Counted 200 decisions in 1 bucket; 0 rejected." in done.stdout, done.stderr[-3000:]
    assert [(g["tp"], g["fn"]) for g in project.groups("sex")] == [(30, 70), (50, 50)]


@pytest.mark.parametrize("form", ["{}", "Zoë-{:012}", "a/long/path/{}/and/more/after/it"])
def test_ids_spread_evenly_and_go_to_one_shard_whatever_their_batch(form):
    def shard_of(ids):
        batch = pa.record_batch({"id": pa.array(ids, TEXT)})
        (blocks,) = to_shards(16, iter([batch]))
        return {
            id_: row["shard"]
            for row in blocks.to_pylist()
            for id_ in pa.ipc.open_stream(row["block"]).read_all()["id"].to_pylist()
        }

    ids = [*map(form.format, range(16_000))]
    alone = shard_of(ids)
    assert alone.items() < shard_of([None, "x" * 200, *ids]).items()
    assert np.bincount([*alone.values()]) == pytest.approx([1000] * 16, rel=0.15)
