"""An audit, `ingest`, HTTP and Kafka give the same counts, however the events are spelt."""

import csv
import json
import random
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

MODEL = {
    "threshold": 0.7,
    "attributes": {"sex": {"aliases": {"f": "Female"}}, "age": {"bins": [40]}, "band": {}},
}
BY = ("age", "band", "model_version", "sex")
ABSENT = object()
# For each key: what a value means, and the ways in which it may be written.
SPELLINGS = {
    "sex": {
        "female": ["Female", " FEMALE ", "f"],
        "zo\u00eb": ["Zo\u00eb", "zoe\u0308"],
        "(unknown)": [None, ABSENT, "", "Unknown", "(null)", "Sex Not Available", float("nan")],
    },
    "age": {
        "<40": [39, 39.5, "39", " 18 ", "3.9e1"],
        ">=40": [40, 40.0, "40.0"],
        "(unknown)": [None, ABSENT, "NA", "old"],
    },
    "band": {"1": [1, 1.0, "1", "1.0"], "true": [True, "TRUE"]},
    "model_version": {"1": [1, "1"], "1.0": [1.0, "1.0"], "(unknown)": [None, ABSENT, "NA"]},
    "label": {1: [1, 1.0, True, "Yes"], 0: [0, "0.0", False, "n"], None: [None, ABSENT, "NA", "?"]},
}
DECISIONS = {
    1: [{"decision": 1}, {"decision": "Y", "score": 0.1}, {"decision": True, "score": "bad"},
        {"score": 0.7}, {"score": "0.70"}, {"score": 1, "decision": None}],
    0: [{"decision": "0"}, {"decision": False, "score": 0.9}, {"score": 0.69}, {"score": "-1e-3"}],
    None: [{"decision": "perhaps"}, {"score": "NaN"}, {"decision": 1, "band": "x" * 257}],
}  # fmt: skip
TIMES = ["2026-03-01T09:30:00Z", "2026-03-01 09:30", "2026-03-01", 1772357400, "1772357400000"]


def spelt_events(seed):
    """Some events, and the right counts. Each seed uses only some spellings, so that some columns
    have one type and others are mixed."""
    chance, events, right = random.Random(seed), [], Counter()

    def some(ways):
        return {k: chance.sample(v, chance.choice([1, len(v)])) for k, v in ways.items()}

    spellings, decisions = {key: some(ways) for key, ways in SPELLINGS.items()}, some(DECISIONS)
    for number in range(300):
        meant = {key: chance.choice(list(ways)) for key, ways in spellings.items()}
        decision = chance.choice([0, 0, 1, 1, None])
        event = {"id": chance.choice([number, str(number)]), "time": chance.choice(TIMES)}
        event |= {key: chance.choice(spellings[key][meant[key]]) for key in meant}
        event |= chance.choice(decisions[decision])
        event = {key: value for key, value in event.items() if value is not ABSENT}
        if chance.random() < 0.5:
            event["attributes"] = {key: event.pop(key) for key in ("sex", "age") if key in event}
        events.append(event)
        if decision is not None:
            right[*(meant[name] for name in BY), decision, meant["label"]] += 1
    return events, right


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


def save(events, folder):
    """As JSON Lines, and flattened as CSV and as Parquet of texts."""
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    flat = [event | event.get("attributes", {}) for event in events]
    with (folder / "log.csv").open("w", encoding="utf-8", newline="") as file:
        names = ["id", "time", "decision", "score", *SPELLINGS]
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(flat)
    texts = pd.read_csv(folder / "log.csv", dtype=str, keep_default_na=False)
    texts.to_parquet(folder / "log.parquet")


FILES = ("log.jsonl", "log.csv", "log.parquet")
SEEDS = range(4)


@pytest.fixture
def models(project):
    names = [
        f"{way}-{seed}".replace(".", "-") for way in (*FILES, "http", "kafka") for seed in SEEDS
    ]
    project.configure(models=dict.fromkeys(names, MODEL))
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
            assert counts_in(result._findings.groups) == right, (seed, str(data)[-20:])


def test_values_classes_and_probabilities_come_by_every_way(project, service):
    model = {"classes": ["a", "b", "c"], "values": {"price": {"actual": "sold"}}}
    model["attributes"] = {"race": {"probabilities": {"X": "x", "Y": "y"}}}
    names = "file", "send", "client", "kafka"
    project.configure(models=dict.fromkeys(names, model))
    project.policy({"model": "file", "by": ["race"]})
    events = [
        {"id": n, "time": TIMES[0], "decision": "abc"[n % 3], "price": n / 8, "sold": 3}
        | {"x": n % 5 / 4, "y": 1 - n % 5 / 4}
        for n in range(150)
    ]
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
    audited = fairgauge.audit(frame, config=project.config, model="file")._findings.groups
    for groups in (audited, *(project.groups("race", model=name) for name in names)):
        assert [g["values"]["price"]["mean_error"] for g in groups] == pytest.approx(right)
        assert [g["classes"]["b"]["selected"] for g in groups] == [25, 25]
