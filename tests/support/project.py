"""A user's folder: a configuration, policies and a store, driven by a clock that tests set."""

import contextlib
import io
import itertools
import json
from typing import NamedTuple

import yaml

from fairgauge.base.times import parse_time
from fairgauge.cli.main import main
from fairgauge.counts.families import KEYS
from fairgauge.notify.delivery import Delivery
from fairgauge.notify.receivers.destinations import destinations
from fairgauge.read.events.records import Posted, RecordReader
from fairgauge.read.formats.decoding import decode_all
from fairgauge.service.jobs.monitor import Monitor
from fairgauge.store.counts import stored_rows, with_cells
from fairgauge.store.definitions import model_id
from fairgauge.workspace.derived_sums import keep_sums
from fairgauge.workspace.workspace import Workspace
from support.ports import free_port

NOW = parse_time("2026-03-02T11:30:00Z")
HOUR, DAY = 3600, 86_400
HIRING = {"threshold": 0.5, "favourable": "positive", "attributes": {"sex": {}, "race": {}}}
RULE = {
    "name": "four-fifths",
    "model": "hiring",
    "metric": "favourable_rate",
    "by": ["sex"],
    "window": "7d",
    "evidence": "observed",
}
COMPAS = {
    "favourable": "negative",
    "fields": {
        "id": "decision_id",
        "time": "decided_at",
        "score": "decile_score",
        "label_time": "label_at",
    },
    "attributes": {"race": {}, "sex": {}, "age_cat": {}},
    "bucket": "1d",
}
PROPUBLICA = {"African-American": (990, 805, 532, 1369), "Caucasian": (1139, 349, 461, 505)}
_ids = itertools.count()


def confusion(groups, attribute):
    return {g["group"][attribute]: (g["tn"], g["fp"], g["fn"], g["tp"]) for g in groups}


def decisions(selected, size, **fields):
    return [{"id": f"d{next(_ids)}", "decision": int(n < selected), **fields} for n in range(size)]


def _without_none(keys):
    return {key: value for key, value in keys.items() if value is not None}


def policy_text(*rules, version="1", name="fairness", **keys):
    rules = [_without_none(RULE | rule) for rule in rules]
    return yaml.safe_dump({"schema": 1, "policy": name, "version": version, **keys, "rules": rules})


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Result(stop.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


class Project:
    records_definitions = True
    """On opening the store, as `ingest` does. The service leaves it to its first evaluation."""

    def __init__(self, folder, store="sqlite:///fairgauge.db"):
        self.store_url = store
        self.folder, self.port, self.now = folder, free_port(), NOW
        self.config, self.rules = folder / "fairgauge.yaml", folder / "rules"
        self.rules.mkdir()
        self._open, self._clock_error = None, 0
        self.configure()

    def configure(self, hiring=None, **keys):
        """Write the configuration. As with the service, it takes a restart."""
        self.restart()
        usual = {"listen": f"127.0.0.1:{self.port}", "rules": "rules", "evaluate_every": "0.2s"}
        usual["store"] = self.store_url
        usual["models"] = {"hiring": _without_none(HIRING | (hiring or {}))}
        self.config.write_text(yaml.safe_dump(usual | keys))

    def policy(self, *rules, file="policy.yaml", **keys):
        (self.rules / file).write_text(policy_text(*rules, **keys))

    def step_clock(self, seconds):
        """Set the wall clock forward or back while no real time passes."""
        self.now += seconds
        self._clock_error += seconds

    def _real_time(self):
        return self.now - self._clock_error

    def restart(self):
        if self._open:
            for delivery in self._deliveries:
                delivery.close()
            self._open.store.leadership.resign()
            self._open.store.close()
        self._open = None

    @property
    def workspace(self):
        if self._open is None:
            self._open = workspace = Workspace(self.config)
            store = workspace.store
            store.clock.monotonic = store.leadership.monotonic = self._real_time
            if self.records_definitions:
                store.definitions.record(workspace.config.models, self.now)
            self._monitor = Monitor(workspace)
            self._deliveries = [
                Delivery(to, workspace.store, "http://fairgauge.example", lambda: self.now)
                for to in destinations(workspace.config.receivers)
            ]
        return self._open

    @property
    def store(self):
        return self.workspace.store

    def batch(self, events, source="test"):
        messages = [json.dumps(e).encode() if isinstance(e, dict) else e for e in events]
        reader = RecordReader(self.workspace.config.models)
        return reader.read_requests([Posted(decode_all(messages), source, self.now)])

    def send(self, *events):
        return self.store.intake.commit(self.batch(events), self.now)

    def groups(self, *by, model=None):
        return self.workspace.groups(model, by, None, None, self.now)["groups"]

    def sizes(self, attribute):
        return {group["group"][attribute]: group["size"] for group in self.groups(attribute)}

    def evaluate(self, after=0):
        self.now += after
        assert self.workspace
        snapshot = self._monitor.evaluate(self.now)
        self.keep_sums()
        return snapshot

    def keep_sums(self):
        """Build the derived sums, as the service does between its evaluations."""
        self.workspace.active_policies.reload()
        while self.store.leadership.leads and keep_sums(self.workspace, self.now):
            pass

    def full_counts(self, model="hiring"):
        """Everything that is stored of a model, by bucket and full cell."""
        with self.store.read() as connection:
            stored = stored_rows(connection, "model = ?", [model_id(connection, model)])
            return with_cells(connection, {family: stored.rows(family) for family in KEYS})

    def expire(self, after=0):
        """Expire now, and again once the service has run for `after` seconds more."""
        self.workspace.active_policies.reload()
        for seconds in (0, after) if after else (0,):
            self.now += seconds
            self._monitor.upkeep.claim(self.now)
            while self._monitor.upkeep.expire(self.now):
                pass

    def deliver(self, after=0):
        self.now += after
        assert self.workspace
        for delivery in self._deliveries:
            delivery.deliver()

    def alerts(self):
        return self.workspace.alerts()["alerts"]

    def states(self):
        return [alert["resolution"] or alert["state"] for alert in self.alerts()]

    def run(self, *arguments):
        return run(*arguments, "--config", self.config)
