"""Seeded logs for every kind of model, and the stored counts in a form that compares."""

import random

from fairgauge.base.times import ALL_TIME
from fairgauge.counts.families import KEYS
from fairgauge.workspace.needed_counts import kept_apart
from support.project import HOUR, NOW

_PEOPLE = {"sex": {}, "age": {"bins": [40]}}
_REVISED = {"fields": {"revision": "rev"}}
KINDS = {
    "scored": {"threshold": 0.5, "attributes": _PEOPLE, "values": {"apr": {"actual": "paid"}}},
    "classed": {"classes": ["a", "b", "c"], "attributes": _PEOPLE},
    "ranked": {"rank": {"top": 2}, "attributes": _PEOPLE},
    "probable": {"attributes": {"sex": {}, "race": {"probabilities": {"W": "w", "B": "b"}}}},
}
KINDS = {name: model | _REVISED for name, model in KINDS.items()}


def decision(kind, chance, id_):
    event = {"id": id_, "time": NOW - chance.randrange(4) * HOUR, "sex": chance.choice("fm")}
    if kind == "probable":
        share = chance.randrange(5) / 4
        return event | {"decision": str(chance.randrange(2)), "w": share, "b": 1 - share}
    own = {
        "scored": {"score": chance.random(), "apr": 1e9 + chance.random()},
        "classed": {"decision": chance.choice("abc")},
        "ranked": {"rank": chance.randint(1, 4)},
    }
    return event | own[kind] | {"age": chance.randrange(20, 60)}


def label(kind, chance, id_):
    event = {"id": id_, "label": chance.choice("abc" if kind == "classed" else "01")}
    event |= {"label_time": NOW - chance.randrange(3) * HOUR}
    return event | ({"paid": 1e9 + chance.randrange(9)} if kind == "scored" else {})


def messy_log(kind, seed, size=60):
    """With repeats, revisions, corrected labels, subject records and unreadable events."""
    chance, events = random.Random(seed), []
    for id_ in map(str, range(size)):
        first = decision(kind, chance, id_)
        if chance.random() < 0.2:
            events.append({"subject": f"s{id_}", "sex": first.pop("sex"), "time": NOW - HOUR})
            first["subject"] = f"s{id_}"
        events += [first] * chance.choice([1, 1, 2])
        events += [
            decision(kind, chance, id_) | {"rev": n} for n in range(chance.choice([0, 0, 2]))
        ]
        events += [label(kind, chance, id_) for _ in range(chance.randrange(3))]
    events += [decision(kind, chance, "bad") | {"sex": "x" * 300}, label(kind, chance, "alone")]
    chance.shuffle(events)
    return events


def stored_sums(project, model):
    counts = project.full_counts(model)
    return {
        (family, row[0], counts.cells[row[1]], *row[2 : len(keys)]): row[len(keys) :]
        for family, keys in KEYS.items()
        for row in counts.rows(family).tolist()
        if any(row[len(keys) :])
    }


def stored_health(project, model="hiring"):
    """A model's `FeedHealth` of all time, by all its attributes."""
    spec = project.workspace.config.models[model]
    attributes = kept_apart(spec, spec.attributes)
    return project.store.feed_health.read(model, ALL_TIME, [attributes], NOW)[attributes]


def stored_losses(project, model):
    """Each part's sums by bucket, and by bucket and cell."""
    feed_health = stored_health(project, model)
    cells, by_cell = feed_health.loss_breakdown.cells, feed_health.loss_breakdown.by_cell
    return {part: rows.tolist() for part, rows in feed_health.lost.items()} | {
        (part, bucket, cells[cell]): n
        for part in by_cell
        for bucket, cell, n in by_cell[part].tolist()
    }
