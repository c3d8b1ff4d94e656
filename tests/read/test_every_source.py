"""An audit, `ingest`, HTTP and Kafka give the same counts, however the events are spelt."""

import json
from collections import Counter
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import pytest

import fairgauge
from fairgauge.config.service import Topic
from fairgauge.read.events.topics import TopicReader
from support.project import NOW
from support.saved_files import BY, FILES, SPELT_MODEL, TIMES, save, spelt_events


def counts_in(groups):
    found = Counter()
    for group in groups:
        cell = [group["group"][name].casefold() for name in BY]
        for decision, size, zeros, ones in (
            (0, group["size"] - group["selected"], group["tn"], group["fn"]),
            (1, group["selected"], group["fp"], group["tp"]),
        ):
            found.update({(*cell, decision, 0): zeros, (*cell, decision, 1): ones})
            found[*cell, decision, None] += size - zeros - ones
    return +found


SEEDS = range(4)


@pytest.fixture
def models(project):
    names = [
        f"{way}-{seed}".replace(".", "-") for way in (*FILES, "http", "kafka") for seed in SEEDS
    ]
    project.configure(models=dict.fromkeys(names, SPELT_MODEL))
    project.policy({"model": names[0]})
    return project.workspace.config.models


def test_every_way_in_gives_the_right_counts(project, models, service):
    url = service.start().url
    for seed in SEEDS:
        events, right = spelt_events(seed)
        save(events, project.folder)
        stored = []
        for name in FILES:
            stored.append(f"{name}-{seed}".replace(".", "-"))
            assert project.run("ingest", project.folder / name, "--model", stored[-1]).status == 0

        bodies = [json.dumps(event).encode() for event in events]
        for body in (*bodies[:5], b"\n".join(bodies[5:])):
            httpx.post(f"{url}/v1/events?model=http-{seed}", content=body, timeout=60)
        topic = TopicReader(Topic(name="t", model=f"kafka-{seed}"), models, None)
        messages = [
            SimpleNamespace(offset=n, timestamp=None, value=body, headers=[])
            for n, body in enumerate(bodies)
        ]
        project.store.intake.commit(topic.read(messages, "kafka:t[0]", NOW), NOW)
        for model in (*stored, f"http-{seed}", f"kafka-{seed}"):
            assert counts_in(project.groups(*BY, model=model)) == right, model

        for data in (
            *(project.folder / name for name in FILES),
            pd.DataFrame(events, dtype=object),
        ):
            result = fairgauge.audit(data, [BY], config=project.config, model=stored[0])
            assert counts_in(result._report.describe()["groups"]) == right, (seed, str(data)[-20:])


def test_values_classes_and_probabilities_come_by_every_way(project, service):
    model = {"classes": ["a", "b", "c"], "values": {"price": {"actual": "sold"}}}
    model["attributes"] = {"race": {"probabilities": {"X": "x", "Y": "y"}}}
    names = "file", "send", "client", "kafka", "folder"
    drops = {"name": "drops", "folder": "drops", "model": "folder"}
    project.configure(models=dict.fromkeys(names, model), sources=[drops])
    project.policy({"model": "file", "by": ["race"]})
    events = [
        {"id": n, "time": TIMES[0], "decision": "abc"[n % 3], "price": n / 8, "sold": 3}
        | {"x": n % 5 / 4, "y": 1 - n % 5 / 4}
        for n in range(150)
    ]
    (project.folder / "drops").mkdir()
    for n in range(5):  # So many small files are read as one.
        pd.DataFrame(events[n::5]).to_csv(project.folder / "drops" / f"{n}.csv", index=False)
    assert project.run("ingest", "--source", "drops").status == 0
    path, url = project.folder / "log.csv", service.start().url
    pd.DataFrame(events).to_csv(path, sep=";", decimal=",", index=False)
    assert project.run("ingest", path, "--model", "file", "--decimal", ",").status == 0
    assert project.run("send", path, "--model", "send", "--url", url, "--decimal", ",").status == 0
    with fairgauge.Client(url, model="client") as client:
        for e in events:
            own = {"values": {"price": e["price"]}, "probabilities": {k: e[k] for k in "xy"}}
            client.decision(e["id"], decision=e["decision"], time=e["time"], **own)
            client.actual(e["id"], {"sold": 3})
    topic = TopicReader(Topic(name="t", model="kafka"), project.workspace.config.models, None)
    messages = [
        SimpleNamespace(offset=n, timestamp=None, value=json.dumps(e).encode(), headers=[])
        for n, e in enumerate(events)
    ]
    project.store.intake.commit(topic.read(messages, "kafka:t[0]", NOW), NOW)

    frame = pd.DataFrame(events)
    right = np.linalg.lstsq(frame[["x", "y"]], frame["price"] - 3, rcond=None)[0]
    audited = fairgauge.audit(frame, config=project.config, model="file")._report.describe()[
        "groups"
    ]
    for groups in (audited, *(project.groups("race", model=name) for name in names)):
        assert [g["values"]["price"]["mean_error"] for g in groups] == pytest.approx(right)
        assert [g["classes"]["b"]["selected"] for g in groups] == [25, 25]
