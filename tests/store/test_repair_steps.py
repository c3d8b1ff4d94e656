"""What each repair did to the sums, and the record of erasures."""

import random

import pytest

from fairgauge.counts.counts import Counts
from fairgauge.counts.events import Repair
from fairgauge.counts.families import KEYS
from fairgauge.workspace import repairing
from support import logs
from support.project import DAY, HOUR, NOW, decisions
from support.stores import sql

pytestmark = pytest.mark.each_store


@pytest.mark.parametrize("kind", logs.KINDS)
def test_the_kept_steps_add_up_to_all_that_repairs_changed(project, kind, monkeypatch):
    monkeypatch.setattr("fairgauge.workspace.loading.PAUSE_SECONDS", 0)
    project.configure(models={"m": logs.KINDS[kind] | {"label_wait": "1d"}})
    chance, store = random.Random(1), project.store

    def events(ids, **fields):
        makers = logs.decision, logs.label
        return [make(kind, chance, id_) | fields for id_ in ids for make in makers]

    sent = events(range(40))
    project.send(*sent)
    before = project.full_counts("m")
    store.health.record_evaluation(NOW, 60)
    project.send(*events(range(10), rev=1))
    store.intake.commit(project.batch(events(range(5, 45))), NOW, Repair("replace", "r"))
    project.workspace.erase("m", [sent[0]["id"], sent[-1]["id"]], None, NOW)
    repairing.retract(project.workspace, "m", NOW - HOUR, NOW, {}, "ops", "wrong", False, NOW)
    project.expire(3 * DAY)
    women = {"sex": ["F"]}
    repairing.retract(project.workspace, "m", NOW - DAY, NOW, women, "ops", "sealed", False, NOW)

    steps = store.repairs.steps("m", 0)
    assert [step.step for step in steps] == [1, 2, 3, 4, 5]
    left = project.full_counts("m") - before
    left -= sum((step.counts for step in steps), Counts())
    assert [len(left.rows(family)) for family in KEYS] == [0] * len(KEYS)


def test_an_erasure_is_on_the_record_without_its_ids(project):
    project.send({"id": "CASE", "subject": "PERSON", "decision": 1}, {"id": "LABEL", "label": 1})
    project.send(*decisions(1, 2))
    project.run("erase", "--subject", "PERSON", "--by", "privacy", "--reason", "Article 17.")
    project.run("erase", "--id", "LABEL", "--by", "privacy")
    project.run("erase", "--id", "nobody")
    first, _, third = project.run("repairs", "--format", "json").json["repairs"]
    assert third["decisions"] == 0
    assert [first[key] for key in ("kind", "by", "reason", "decisions", "source")] == [
        *("erase", "privacy", "Article 17.", 1, "")
    ]
    listing = project.run("repairs").out
    assert "to 2026-03-02 12:00 UTC, was erased, by privacy. Reason: Article 17." in listing
    assert "1 decision of model hiring was erased, by privacy." in listing
    assert sql(project, "SELECT * FROM repair_steps") == []
