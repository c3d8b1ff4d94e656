"""By any route and for any kind of model, what was sent is counted, repeats, waits or is lost."""

import random
import time
from functools import reduce

import pandas as pd
import pytest

from fairgauge.base.times import format_time
from fairgauge.counts.ledger import Ledger
from support.project import DAY, HOUR
from support.routes import EVENT_ROUTES, KINDS, open_routes

MODELS = {name: kind.model for name, kind in KINDS.items()}


def stories(kind, event, earlier):
    """What may be sent under one id, in any order, and what must become of those rows."""
    label = {"id": event["id"], "label": kind.label, "label_time": event["time"]}
    attributes = {key: value for key, value in event.items() if key != kind.key}
    untimely = event | {"time": "2999-01-01T00:00:00Z"}
    # A row whose value is empty still stands for a person.
    nulled = Ledger(1, counted=1) if "values" in kind.model else Ledger(1, lost=1)
    return [
        ([event], Ledger(1, counted=1)),
        ([event, event, event], Ledger(3, counted=1, repeats=2)),
        ([event, label, label], Ledger(3, counted=2, repeats=1)),
        ([label], Ledger(1, waiting=1)),
        ([untimely], Ledger(1, lost=1)),
        ([untimely, untimely], Ledger(2, repeats=1, lost=1)),
        ([untimely, event], Ledger(2, counted=1, repeats=1)),
        ([event, event | {"time": format_time(earlier)}], Ledger(2, counted=1, lost=1)),
        ([event | {kind.key: None}], nulled),
        ([attributes | {"verdict": event[kind.key]}], Ledger(1, lost=1)),
        ([{key: value for key, value in event.items() if key != "id"}], Ledger(1, lost=1)),
    ]


def some_stories(kind, seed, now):
    chance, rows, expected = random.Random(seed), [], []
    for number in range(60):
        at = now - chance.uniform(HOUR, 5 * HOUR)
        event = kind.event(f"d{number}", at, chance.choice("FM"), chance.random() < 0.5)
        choices = stories(kind, event, at - DAY)
        sent, entries = choices[number] if number < len(choices) else chance.choice(choices)
        rows += sent
        expected.append(entries)
    chance.shuffle(rows)
    return rows, reduce(Ledger.plus, expected)


@pytest.mark.parametrize("route", EVENT_ROUTES)
def test_each_event_ends_where_it_should(project, cluster, route):
    with open_routes(
        project, MODELS, cluster if route in ("kafka", "send to a topic") else None
    ) as routes:
        for name, kind in KINDS.items():
            rows, expected = some_stories(kind, f"{route} {name}", time.time())
            for some in (rows[::2], rows[1::2]):
                routes.deliver(route, name, some)
            assert (name, routes.ledger(name)) == (name, expected)
            assert len(rows) == sum(expected[1:])
            counted = routes.http.get("/v1/groups", params={"model": name}).json()["groups"]
            labelled = {row["id"] for row in rows if "label" in row}
            joined = labelled & {row.get("id") for row in rows if kind.key in row}
            assert counted[0]["size"] == expected.counted - len(joined)


@pytest.mark.each_store
def test_so_does_each_decision_in_finished_counts(project):
    with open_routes(project, MODELS) as routes:
        for name, kind in KINDS.items():
            chance, now = random.Random(name), time.time()
            sent, counted, lost = 0, {}, {}
            for _ in range(12):
                hour, size = chance.randrange(1, 5), chance.randrange(5, 30)
                events = [kind.event(n, now - hour * HOUR, "FM"[n % 2], n % 3) for n in range(size)]
                if is_refused := chance.random() < 0.4:
                    events[0]["verdict"] = 1
                else:
                    counted[hour] = size
                lost[hour] = max(size - counted.get(hour, 0), 0) if is_refused else 0
                routes.deliver("counts", name, events)
                sent += size
                standing = sum(counted.values()), sum(lost.values())
                expected = Ledger(sent, standing[0], sent - sum(standing), 0, standing[1])
                assert routes.ledger(name) == expected


@pytest.mark.parametrize("name", KINDS)
def test_so_does_each_row_of_an_audit(project, name):
    kind, chance = KINDS[name], random.Random(name)
    project.configure(models={name: kind.model})
    project.policy(kind.rule | {"model": name})
    rows = [kind.event(n, time.time() - HOUR, "FM"[n % 2], n % 3) for n in range(200)]
    damaged = chance.sample(rows, 20)
    for row in damaged:
        row[kind.key] = None
    path = project.folder / "rows.csv"
    pd.DataFrame(rows).to_csv(path, index=False)
    ledger = project.run("audit", path, "--format", "json").json["models"][0]["ledger"]
    entries = [ledger[key] for key in ("counted", "superseded", "left_out", "lost")]
    assert ledger["rows_in_file"] == sum(entries) == len(rows)
    assert ledger["lost"] + ledger["counted_in_part"] == len(damaged)
