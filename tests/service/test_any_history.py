"""Any mix of writes, by any route and repeated at will, ends as the corrected log loaded once."""

import itertools
import random
import time
from collections import defaultdict
from typing import NamedTuple

import pytest

from fairgauge.base.times import format_time
from support import logs
from support.project import DAY, HOUR, NOW
from support.routes import FILE_ROUTES, open_routes
from support.stores import contents

ATTRIBUTES = {"sex", "age", "w", "b"}
COUNTED = {"attributes": ["sex"]}


class Write(NamedTuple):
    """Of an id's writes, the greatest stands."""

    repair: int
    revision: int
    time: float
    sent: int
    event: dict


class Sending(NamedTuple):
    route: str
    events: list
    file: object


class History:
    """Does random things to one model of each kind, and keeps the log as it should end."""

    def __init__(self, routes, cluster, seed):
        self.routes, self.project, self.cluster = routes, routes.project, cluster
        self.chance, self.clock, self.new_ids = random.Random(seed), itertools.count(1), 0
        self.shift = (time.time() - 2 * DAY) // HOUR * HOUR - NOW // HOUR * HOUR
        self.writes = defaultdict(list)
        """By model and id."""
        self.erased, self.retracted, self.reloaded = set(), set(), set()
        self.sendings, self.bodies, self.finished = [], [], {}

    def decision(self, model, id_):
        event = logs.decision(model, self.chance, id_) | {"model": model, "subject": f"who-{id_}"}
        return event | {"time": event["time"] + self.shift}

    def label(self, model, id_):
        event = logs.label(model, self.chance, id_) | {"model": model}
        return event | {"label_time": event["label_time"] + self.shift}

    def right(self, key):
        """The id's decision with its attributes, and its label."""
        decisions = [write for write in self.writes[key] if "time" in write.event]
        labels = [write for write in self.writes[key] if "label" in write.event]
        if not decisions:
            return []
        first = max(decisions, key=lambda write: (write.repair, write.revision, -write.sent)).event
        latest = max(decisions, key=lambda write: write[:4]).event
        whole = first | {name: latest[name] for name in ATTRIBUTES & latest.keys()}
        return [whole, max(labels, key=lambda write: write[:4]).event] if labels else [whole]

    def some_standing(self):
        keys = [key for key in sorted(self.writes) if self.right(key)]
        return self.chance.sample(keys, min(len(keys), 24))

    def note(self, events, is_repair=False):
        sent = next(self.clock)
        for event in events:
            if (key := (event["model"], event["id"])) not in self.erased:
                when = event.get("time") or event["label_time"]
                repair = sent if is_repair else 0
                self.writes[key].append(Write(repair, event.get("rev", 0), when, sent, event))

    def deliver(self, events, routes=("http", "kafka", *FILE_ROUTES)):
        if not events:
            return
        self.chance.shuffle(events)
        sending = Sending(self.chance.choice(routes), events, self.routes.as_file(events))
        self.send(sending)
        self.sendings.append(sending)
        self.note(events)

    def send(self, sending):
        if sending.route in FILE_ROUTES:
            self.routes.deliver_file(sending.route, None, sending.file)
        else:
            self.routes.deliver(sending.route, None, sending.events)

    def run(self, *arguments):
        result = self.project.run(*arguments)
        assert result.status == 0, result.err

    def add_decisions(self):
        ids = [f"case-{self.new_ids + n:03}" for n in range(8)]
        self.new_ids += len(ids)
        self.deliver([self.decision(model, id_) for model in logs.KINDS for id_ in ids])

    def add_labels(self):
        """Some come ahead of their decisions, and some for decisions that are gone."""
        ids = [f"case-{n:03}" for n in self.chance.sample(range(self.new_ids + 4), 8)]
        keys = [(model, id_) for model in logs.KINDS for id_ in ids]
        self.deliver([self.label(*key) for key in keys if key not in self.retracted])

    def revise(self):
        """A revision may well be older than the one that is stored."""
        events = []
        for key in self.some_standing():
            used = {write.revision for write in self.writes[key]}
            revision = {"rev": self.chance.choice([n for n in range(1, 99) if n not in used])}
            events.append(self.chance.choice([self.decision, self.label])(*key) | revision)
        self.deliver(events)

    def export_again(self):
        """With the same decisions and times, and other attributes."""
        events = []
        for key in self.some_standing():
            other = self.decision(*key)
            events.append(self.right(key)[0] | {n: other[n] for n in ATTRIBUTES & other.keys()})
        self.deliver(events)

    def repair(self):
        makers = self.decision, self.label
        events = [self.chance.choice(makers)(*key) for key in self.some_standing()]
        if self.chance.random() < 0.5:
            self.routes.http.post("/v1/events?replace=true&reason=r", json=events)
        else:
            self.run("ingest", self.routes.as_file(events), "--replace", "--reason", "r")
        self.note(events, is_repair=True)

    def erase(self):
        """Perhaps someone whose decisions are still on their way."""
        id_ = f"case-{self.chance.randrange(self.new_ids + 4):03}"
        self.run("erase", "--subject", f"who-{id_}")
        for model in logs.KINDS:
            self.erased.add((model, id_))
            self.writes.pop((model, id_), None)

    def retract(self):
        start = (NOW + self.shift) // HOUR * HOUR - self.chance.randrange(4) * HOUR
        period = "--from", format_time(start), "--to", format_time(start + HOUR)
        sexes = self.chance.choice(["f", "fm"])
        for model in logs.KINDS:
            where = ("--where", "sex=f") if sexes == "f" else ()
            self.project.run("retract", "--model", model, *period, *where, "--reason", "r")
        for key in [*self.writes]:
            for decision in self.right(key)[:1]:
                if start <= decision["time"] < start + HOUR and decision["sex"] in sexes:
                    self.retracted.add(key)
                    del self.writes[key]

    def load_what_was_retracted(self):
        """Revisions go on rising, since a message below the retracted one is taken for a retry."""
        keys, revision = sorted(self.retracted - self.erased), {"rev": 100 + next(self.clock)}
        self.deliver([self.decision(*key) | revision for key in keys], FILE_ROUTES)
        self.reloaded |= self.retracted
        self.retracted.clear()

    def send_again(self):
        """A file, by any of its routes, or a request."""
        if not (sendings := [each for each in self.sendings if each.route != "kafka"]):
            return
        sending = self.chance.choice(sendings)
        if sending.route in FILE_ROUTES:
            self.send(sending._replace(route=self.chance.choice(FILE_ROUTES)))
        elif not any((e["model"], e["id"]) in self.reloaded for e in sending.events):
            self.send(sending)
            # It is a new request, so of two that are otherwise tied it is the later.
            self.note([e for e in sending.events if (e["model"], e["id"]) not in self.retracted])

    def replay(self):
        since = format_time(time.time() - HOUR)
        self.run("replay", "--topic", self.cluster.name("events"), "--from", since)

    def send_counts(self):
        """A new body, which may overtake the one before it, and any earlier one again."""
        for _ in range(2):
            start = (NOW + self.shift) // HOUR * HOUR - self.chance.randrange(3) * HOUR
            rows = [
                {"attributes": {"sex": sex}, "decision": n, "n": self.chance.randint(1, 99)}
                for sex, n in itertools.product("fm", (0, 1))
            ]
            head = {"version": 1, "model": "counted", "source": self.chance.choice("wW")}
            until = NOW + self.shift + DAY + next(self.clock)
            self.finished[start] = {"start": start, "rows": rows}
            self.bodies.append(head | {"until": until, "buckets": [self.finished[start]]})
        for body in [*self.chance.sample(self.bodies[-2:], 2), self.chance.choice(self.bodies)]:
            assert self.routes.http.post("/v1/counts", json=body).status_code == 200

    def play(self):
        once_each = [self.repair, self.erase, self.retract, self.replay, self.send_counts]
        steps = [self.add_decisions, self.add_labels, self.revise, self.export_again, *once_each]
        steps = 2 * [*steps, self.load_what_was_retracted, self.send_again, self.send_again]
        self.chance.shuffle(steps)
        for step in [self.add_decisions, *steps, self.send_again, self.replay]:
            step()

    def load_the_corrected_log(self):
        for key in [*self.writes]:
            events = [event | {"model": f"right {key[0]}"} for event in self.right(key)]
            self.project.send(*events)
        body = self.bodies[-1] | {"model": "right counted", "buckets": [*self.finished.values()]}
        self.routes.http.post("/v1/counts", json=body)


@pytest.mark.each_store
@pytest.mark.parametrize("seed", [0, 2, 10])
def test_any_history_ends_with_the_counts_of_the_corrected_log(project, cluster, seed, monkeypatch):
    monkeypatch.setattr("fairgauge.workspace.loading.PAUSE_SECONDS", 0)
    models = logs.KINDS | {"counted": COUNTED}
    twins = {f"right {name}": model for name, model in models.items()}
    project.now = time.time()
    with open_routes(project, models | twins, cluster) as routes:
        history = History(routes, cluster, f"{project.store_url[:6]} {seed}")
        history.play()
        history.load_the_corrected_log()
    for name in models:
        assert logs.stored_sums(project, name) == logs.stored_sums(project, f"right {name}") != {}
    stored = contents(project)
    assert any(f"who-{id_}".encode() in stored for _, id_ in history.writes)
    # A label that still waits for its decision does not say whose it is.
    decided = {id_ for _, id_ in history.erased if id_ < f"case-{history.new_ids:03}"}
    gone = [*decided, *(f"who-{id_}" for _, id_ in history.erased)]
    assert not [name for name in gone if name.encode() in stored]
