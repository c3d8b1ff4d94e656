"""Replacing, revising and retracting: the counts, the record, and the alerts."""

import random
from functools import partial

import httpx
import pandas as pd
import pytest

from fairgauge.base.times import format_time
from fairgauge.counts.events import Repair
from fairgauge.store.decisions import retraction
from fairgauge.workspace import repairing
from support import logs
from support.project import DAY, HOUR, NOW, decisions
from support.reading import Reading

PERIOD = "--from", "2026-03-02", "--to", "2026-03-03"
RETRACT = "retract", "--model", "hiring", *PERIOD, "--reason", "A bad night.", "--by", "ops"


def retract(project, model="hiring", start=NOW - DAY, end=NOW + DAY, **where):
    how = where, "ops", "wrong", False, project.now
    return repairing.retract(project.workspace, model, start, end, *how)["decisions"]


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("fairgauge.workspace.loading.PAUSE_SECONDS", 0)


@pytest.mark.each_store
@pytest.mark.parametrize("kind", logs.KINDS)
def test_any_mix_ends_with_the_counts_of_the_corrected_log(project, kind):
    seeds = range(6)
    names = [f"{way} {seed}" for way in ("mixed", "once") for seed in seeds]
    project.configure(models=dict.fromkeys(names, logs.KINDS[kind]))
    for seed in seeds:
        chance, right, model = random.Random(seed), {}, {"model": f"mixed {seed}"}
        repaired, usable = set(), [*range(25)]

        def send(events, repair=None, chance=chance, model=model):
            events = [event | model for event in events + chance.sample(events, len(events) // 3)]
            chance.shuffle(events)
            for first in range(0, len(events), 7):
                batch = project.batch(events[first : first + 7])
                project.store.intake.commit(batch, project.now, repair)

        for step in range(8):
            ids = chance.sample(usable, 10)
            parts = {
                (id_, make): make(kind, chance, id_)
                for id_ in ids
                for make in (logs.decision, logs.label)
            }
            parts = dict(chance.sample([*parts.items()], 15))
            match chance.choice(["new", "revise", "replace", "retract"]):
                case "new":
                    parts = {key: event for key, event in parts.items() if key not in right}
                    send([*parts.values()])
                case "revise":
                    stale = [make(kind, chance, id_) | {"rev": 2 * step} for id_, make in parts]
                    send(stale + [event | {"rev": 2 * step + 1} for event in parts.values()])
                    parts = {key: event for key, event in parts.items() if key not in repaired}
                case "replace":
                    repaired |= parts.keys()
                    for again in range(chance.randint(1, 2)):
                        send([*parts.values()], Repair("replace", f"{step} {again}"))
                case "retract":
                    time, sexes, parts = (
                        NOW - chance.randrange(4) * HOUR,
                        chance.choice(["f", "fm"]),
                        {},
                    )
                    if not any(event.get("sex") == "f" for event in right.values()):
                        sexes = "fm"
                    where = {"sex": ["F"]} if sexes == "f" else {}
                    retract(project, model["model"], time, time + 1, **where)
                    gone = {
                        e["id"]
                        for e in right.values()
                        if e.get("time") == time and e["sex"] in sexes
                    }
                    right = {key: event for key, event in right.items() if key[0] not in gone}
                    repaired &= right.keys()
                    # Under a retracted id, a label that comes ahead of its decision stays out.
                    usable = [id_ + 25 if id_ in gone else id_ for id_ in usable]
                    project.now += 1
            right |= parts
        project.send(*(event | {"model": f"once {seed}"} for event in right.values()))
        once = logs.stored_sums(project, f"once {seed}")
        assert logs.stored_sums(project, model["model"]) == once != {}, seed


def night(project, name, women=20):
    rows = decisions(women, 100, sex="Female") + decisions(50, 100, sex="Male")
    frame = pd.DataFrame(rows).assign(id=range(200), time=format_time(NOW - HOUR))
    frame.to_csv(project.folder / name, index=False)
    return project.folder / name


@pytest.mark.each_store
def test_a_wrong_file_is_replaced_on_the_record_and_its_alert_closes_as_corrected(project):
    project.policy({"min_ratio": 0.8})
    wrong, right = night(project, "wrong.csv"), night(project, "right.csv", 50)
    project.run("ingest", wrong)
    project.evaluate()
    loaded = project.run("ingest", right)
    assert "WARNING: 30 rows differed" in loaded.err
    assert "--replace" in loaded.err
    replace = "ingest", right, "--replace", "--by", "ops", "--reason", "Wrong column."
    assert project.run(*replace, "--format", "json").json["replaced"] == 30
    assert project.run(*replace, "--format", "json").json["accepted"] == 0
    project.evaluate(60)
    (alert,) = project.alerts()
    assert (alert["resolution"], alert["history"][0]["event"]) == ("corrected", "firing")
    assert "Wrong column." in alert["closing_summary"]
    (repair,) = project.run("repairs", "--format", "json").json["repairs"]
    assert (repair["by"], repair["decisions"], repair["source"]) == ("ops", 30, "right.csv")
    page = project.run("report", *PERIOD).out
    assert "1 repair was made" in page
    assert "replaced or added from right.csv, by ops. Reason: Wrong column." in page


def test_a_repair_that_leaves_the_evidence_closes_nothing(project):
    project.policy({"min_ratio": 0.8, "evidence": None, "window": "1d"})
    project.send(*decisions(100, 1000, sex="F"), *decisions(500, 1000, sex="M"))
    project.send(*decisions(0, 1, sex="X"))
    project.evaluate()
    project.now += 2 * DAY
    assert retract(project, sex=["X"]) == 1
    project.evaluate()
    assert project.states() == ["firing"]


@pytest.mark.each_store
@pytest.mark.parametrize("where", [{}, {"sex": ["f"]}])
def test_sealed_decisions_can_be_retracted_and_loaded_again_once(project, where):
    project.configure({"label_wait": "1d"})
    events = decisions(3, 10, sex="F", time=NOW) + decisions(5, 10, sex="M", time=NOW)
    project.send(*events)
    project.expire(3 * DAY)
    assert project.send(*events).accepted == 0
    assert retract(project, **where) == (10 if where else 20)
    assert project.sizes("sex") == ({"M": 10} if where else {})
    project.now += 1
    assert project.send(*events, *events).accepted == (10 if where else 20)
    assert project.sizes("sex") == {"F": 10, "M": 10}
    project.expire(3 * DAY)
    assert project.send(*events).accepted == 0


@pytest.mark.each_store
def test_a_retraction_that_is_cut_off_is_on_record_and_can_be_repeated(project, monkeypatch):
    monkeypatch.setattr(retraction, "_ROWS_AT_ONCE", 7)
    project.send(*decisions(5, 20, sex="F"), {"id": "bad", "decision": "?"})
    assert "Would retract 20 decisions" in project.run(*RETRACT, "--dry-run").out
    day = int(NOW // DAY) * DAY
    next(
        project.store.retraction.steps(
            "hiring", (day, day + DAY), {}, HOUR, Repair("retract", "x"), NOW
        )
    )
    assert project.sizes("sex") == {"F": 13}
    assert "Retracted 13 decisions" in project.run(*RETRACT).out
    assert [r["decisions"] for r in project.run("repairs", "--format", "json").json["repairs"]] == [
        7,
        13,
    ]
    assert (project.groups(), logs.stored_losses(project, "hiring")) == ([], {})


def test_revisions_may_be_times_and_are_on_the_record(project):
    project.configure({"fields": {"revision": "updated"}})
    project.send({"id": 1, "decision": 0, "sex": "M", "updated": "2026-03-01T10:00:00Z"})
    receipt = project.send({"id": 1, "decision": 1, "sex": "F", "updated": "2026-03-01T11:00:00Z"})
    assert (receipt.replaced, receipt.conflicts) == (1, 0)
    assert project.send({"id": 1, "decision": 0, "sex": "M"}).duplicates == 1
    assert [(g["group"], g["selected"]) for g in project.groups("sex")] == [({"sex": "F"}, 1)]
    assert "1 decision of model hiring" in project.run("repairs").out
    assert (
        "neither" in project.send({"id": 1, "decision": 0, "updated": "new"}).rejections[0].reason
    )


def test_replaced_subject_records_fill_afresh(project):
    project.send({"subject": "s", "sex": "M"}, {"id": 1, "subject": "s", "decision": 1})
    (path := project.folder / "people.csv").write_text("subject,sex\ns,F\n")
    assert project.run("ingest", path, "--subjects", "--replace").status == 0
    assert project.sizes("sex") == {"F": 1}


@pytest.mark.each_store
def test_repairs_work_over_http_while_the_service_runs(project, service):
    events = decisions(2, 10, sex="F", time=NOW)
    service.start().post(events)
    flipped = [event | {"decision": 1} for event in events]
    assert "replace=true" in service.post(flipped).json()["warning"]
    post = partial(httpx.post, timeout=30)
    answer = post(f"{service.url}/v1/events?replace=true&reason=Flipped", json=flipped).json()
    assert (answer["replaced"], answer["duplicates"]) == (8, 2)
    asked = {"model": "hiring", "from": "2026-03-02", "to": "2026-03-03", "where": {"sex": "f"}}
    assert post(f"{service.url}/v1/retractions", json=asked).status_code == 400
    assert (
        post(f"{service.url}/v1/retractions", json=asked | {"reason": "x"}).json()["decisions"]
        == 10
    )
    assert [r["kind"] for r in service.get("/v1/repairs").json()["repairs"]] == [
        "replace",
        "retract",
    ]


def test_a_replay_applies_a_fixed_mapping_and_counts_nothing_twice(project, cluster):
    cluster.create(events=2)
    kafka = cluster.settings("events")
    events = [{"id": n, "score": n / 10, "sex": "M", "gender": "F", "label": 1} for n in range(10)]
    cluster.send("events", [*events, {"key": "k", "score": 0.9}, b"not json"])
    project.configure({"threshold": 0.2}, kafka=kafka)
    Reading(project).start().catch_up().kill()
    project.store.intake.commit(
        project.batch([{"id": 0, "decision": 1}]), NOW, Repair("replace", "r")
    )
    project.configure(
        {"threshold": 0.5, "attributes": {"sex": {"field": "gender"}, "race": {}}}, kafka=kafka
    )
    before = project.store.intake.checkpoints(), logs.stored_losses(project, "hiring")
    replay = "replay", "--topic", cluster.name("events"), "--from", "2026-01-01", "--format", "json"
    assert [project.run(*replay).json["replaced"] for _ in range(2)] == [10, 0]
    assert [(g["group"], g["size"], g["selected"]) for g in project.groups("sex")] == [
        ({"sex": "F"}, 10, 6)
    ]
    assert (project.store.intake.checkpoints(), logs.stored_losses(project, "hiring")) == before


def test_a_replay_makes_good_what_was_lost_without_an_id(project, cluster):
    cluster.create(events=1)
    cluster.send("events", [{"key": n, "decision": 1, "sex": "F"} for n in range(12)])
    project.configure(kafka=(kafka := cluster.settings("events")))
    Reading(project).start().catch_up().kill()
    assert logs.stored_losses(project, "hiring")["decision"][0][1] == 12
    project.configure({"fields": {"id": "key"}}, kafka=kafka)
    assert (
        project.run("replay", "--topic", cluster.name("events"), "--from", "2026-01-01").status == 0
    )
    assert (project.sizes("sex"), logs.stored_losses(project, "hiring")) == ({"F": 12}, {})
