"""What was sent before a retraction stays out, and what is sent to mend it loads."""

import time

import pytest

from fairgauge.base.times import format_time
from fairgauge.counts.events import Repair
from support.project import DAY, HOUR, NOW
from support.removals import THEN, as_file, backlog, ledger, people, retract, stored_ids
from support.routes import KINDS, serving
from support.stores import sql

each_store = pytest.mark.each_store
WOMEN, MEN = people("f", 40, 10, sex="F"), people("m", 40, 30, sex="M")
LABEL = {"id": "f0", "label": 1}
PERIOD = "--from", format_time(THEN), "--to", format_time(THEN + 1)
RETRACT = "retract", "--model", "hiring", *PERIOD, "--reason", "A load test."


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("fairgauge.workspace.loading.PAUSE_SECONDS", 0)


def statuses(project):
    project.workspace.active_policies.reload()
    verdicts = project.workspace.status(None, project.now)["verdicts"]
    return {each["status"] for each in verdicts}


@each_store
def test_a_retry_a_replay_and_late_parts_stay_out_and_are_no_losses(project):
    project.send(*WOMEN, *MEN, LABEL)
    assert retract(project, sex=["F"]) == 40
    late = {"id": "f1", "label": 0}, {"id": "f2", "race": "a"}, WOMEN[3] | {"label": 1}
    receipts = [
        project.send(*WOMEN, *MEN, LABEL),
        backlog(project, *WOMEN, *MEN, LABEL, repair=Repair("replay", "again")),
        project.send(*late),
    ]
    assert [(r.retracted, r.duplicates, r.accepted) for r in receipts] == [
        *((41, 40, 0), (41, 40, 0), (3, 0, 0))
    ]
    assert (project.sizes("sex"), len(stored_ids(project))) == ({"M": 40}, 40)
    assert ledger(project)[3:] == (0, 0)


@each_store
def test_a_backlog_stays_out_with_the_parts_that_came_ahead_or_follow(project):
    project.send(*MEN, {"id": "old", "decision": 1, "sex": "F", "time": THEN - DAY})
    project.send(
        {"subject": "by record", "sex": "F"}, {"id": "ahead", "sex": "F", "time": THEN}, LABEL
    )
    assert retract(project, sex=["F"]) == 0
    bare = {"time": THEN, "decision": 1}
    receipt = backlog(
        project,
        *WOMEN,
        bare | {"id": "ahead"},
        bare | {"id": "filled", "subject": "by record"},
        bare | {"id": "faulty", "sex": "F", "decision": "?"},
        bare | {"id": "man", "sex": "M"},
        bare | {"id": "later", "sex": "F", "time": THEN + HOUR},
    )
    assert (receipt.retracted, receipt.accepted, receipt.rejections) == (43, 2, [])
    assert project.send({"id": "f1", "label": 1}, WOMEN[2]).retracted == 2
    assert (project.sizes("sex"), ledger(project)[3:]) == ({"F": 2, "M": 41}, (0, 0))
    (record,) = project.run("repairs", "--format", "json").json["repairs"]
    assert (record["kind"], record["decisions"], record["source"]) == ("retract", 0, "sex F")


@each_store
@pytest.mark.parametrize("key", ["id", "subject"])
@pytest.mark.parametrize("is_one_batch", [False, True])
def test_a_backlog_decision_goes_once_the_backlog_shows_its_group(project, key, is_one_batch):
    project.send({"id": "old", "decision": 1, "sex": "F", "time": THEN - DAY})
    retract(project, sex=["F"])
    bare = people("p", 3, 1)
    groups = [{key: each[key], "sex": sex} for each, sex in zip(bare, "FMF", strict=True)]
    for batch in [bare + groups[:2]] if is_one_batch else [bare, groups[:2]]:
        backlog(project, *batch)
    project.send(groups[2])
    assert stored_ids(project) == ["old", "p1", "p2"]
    assert project.send(bare[0], {"id": "p0", "label": 1}).retracted == 2
    assert (project.sizes("sex"), ledger(project)[3:]) == ({"F": 2, "M": 1}, (0, 0))
    (record,) = project.run("repairs", "--format", "json").json["repairs"]
    assert record["decisions"] == (0 if is_one_batch and key == "id" else 1)


def test_a_replay_leaves_a_decision_that_a_revision_had_moved_out_of_the_period(project):
    project.configure({"fields": {"revision": "rev"}})
    log = WOMEN[0] | {"rev": 1}, WOMEN[0] | {"rev": 2, "time": THEN + HOUR}
    retract(project)
    assert backlog(project, *log).retracted == 0
    assert backlog(project, log[0], repair=Repair("replay", "again")).accepted == 0
    assert project.send(LABEL).accepted == 1


@each_store
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_tells_a_retry_from_a_correction(project, kind):
    kind = KINDS[kind]
    project.configure(models={"hiring": kind.model})
    events = [kind.event(f"d{n}", THEN, "F", True) for n in range(4)]
    project.send(*events, {"id": "d0", "label": kind.label})
    assert retract(project) == 4
    assert project.send(*events, {"id": "d0", "label": kind.label}).retracted == 5
    for event in (
        kind.event("d0", THEN, "F", False),
        kind.event("d1", THEN, "M", True),
        kind.event("d2", THEN - HOUR, "F", True),
    ):
        assert project.send(event).accepted == 1
    assert project.send(*events[:3]).retracted == 3
    assert (stored_ids(project), ledger(project).lost) == (["d0", "d1", "d2"], 1)


def test_a_retry_of_what_a_later_event_had_replaced_is_no_correction(project):
    project.configure({"fields": {"revision": "rev"}})
    first = WOMEN[0] | {"label": 0}, WOMEN[1] | {"rev": 1}
    project.send(*first)
    project.send({"id": "f0", "label": 1, "sex": "X"}, WOMEN[1] | {"rev": 2, "decision": 0})
    retract(project)
    assert project.send(*first).retracted == 2
    assert project.send(WOMEN[1] | {"rev": 3}).accepted == 1


def test_a_retry_of_what_a_repair_or_its_own_request_had_replaced_is_no_correction(project):
    project.configure({"fields": {"revision": "rev"}})
    untimed = [{"id": "f1", "label": label} for label in (0, 1)]
    first = WOMEN[0] | {"rev": 5, "score": 0.9, "label": 1}, WOMEN[1], *untimed
    project.send(*first)
    mended = WOMEN[0] | {"decision": 0, "score": 0.1, "sex": "M", "label": 0, "subject": "other"}
    project.store.intake.commit(project.batch([mended]), NOW + 1, Repair("replace", "mended"))
    retract(project)
    assert (project.send(*first).retracted, project.send(mended).retracted) == (4, 1)
    assert project.send(mended | {"sex": "X"}).accepted == 1


@each_store
def test_a_request_that_corrects_some_events_loads_whole(project):
    project.policy({"min_ratio": 0.8})
    project.send(*WOMEN, *MEN)
    retract(project)
    assert project.send(*WOMEN, *MEN).retracted == 80
    assert project.send(*people("f", 40, 30, sex="F"), *MEN, LABEL).accepted == 81
    receipt = project.send(*WOMEN, *MEN)
    assert (receipt.retracted, receipt.duplicates, receipt.conflicts) == (20, 60, 0)
    assert (statuses(project), ledger(project).lost) == ({"ok"}, 0)
    assert project.send(WOMEN[1] | {"label": 1}).accepted == 1


@each_store
@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("prefix", ["", "new-"], ids=["corrected", "completed"])
def test_a_resend_that_is_partly_kept_out_is_never_ok(project, is_first, prefix):
    project.policy({"min_ratio": 0.8})
    refused = people("refused", 120, 0, sex="F")
    project.send(*refused, *people("f", 40, 0, sex="F"), *people("m", 40, 0, sex="M"))
    retract(project)
    changed = [*people(f"{prefix}f", 40, 40, sex="F"), *people(f"{prefix}m", 40, 40, sex="M")]
    for request in (refused, changed) if is_first else (changed, refused):
        project.send(*request)
    project.send(*refused)
    assert (project.sizes("sex"), ledger(project).lost) == ({"F": 40, "M": 40}, 120)
    assert statuses(project) == {"unknown"}
    project.store.intake.commit(project.batch(refused), project.now, Repair("replace", "all"))
    assert (ledger(project).lost, "breach" in statuses(project)) == (0, True)


def test_the_ids_are_kept_for_as_long_as_their_rows_would_have_been(project):
    project.configure({"label_wait": "3d"})
    project.send(*WOMEN)
    retract(project)
    project.expire(2 * DAY)
    assert project.send(LABEL).retracted == 1
    project.expire(3 * DAY)
    assert sql(project, "SELECT count(*) FROM retracted_ids") == [(0,)]
    assert backlog(project, *WOMEN).retracted == 40


def test_a_replay_can_be_told_to_restore_what_was_retracted(project):
    project.send(*WOMEN, LABEL)
    retract(project)
    for event in (LABEL, WOMEN[0]):
        backlog(project, event, repair=Repair("replay", "mended", restores=True))
    assert project.groups()[0]["tp"] == 1


@each_store
@pytest.mark.parametrize("has_ids", [True, False])
def test_the_same_file_stays_out_until_it_is_replaced_and_a_new_one_loads(project, has_ids):
    rows = [{k: v for k, v in row.items() if has_ids or k != "id"} for row in (*WOMEN, *MEN)]
    file = as_file(project, "log.jsonl", rows)
    project.run("ingest", file)
    assert "Erased 1 decision" in project.run("erase", "--subject", "p-f0").out
    assert "Retracted 79 decisions" in project.run(*RETRACT).out
    again = project.run("ingest", file)
    assert (again.status, project.groups()) == (0, [])
    assert "1 row was erased" in again.out
    assert "retracted" in again.err
    assert "--replace" in again.err
    assert project.run("ingest", file, "--replace").status == 0
    assert project.sizes("sex") == {"F": 39, "M": 40}
    project.run(*RETRACT)
    loaded = project.run(
        "ingest", as_file(project, "new.jsonl", rows[::-1]), "--format", "json"
    ).json
    assert (loaded["accepted"], loaded["erased"]) == (79, 1)


def test_senders_are_told_what_stays_out(project):
    project.now = time.time()
    faulty = {"id": "faulty", "time": THEN, "decision": "?"}
    file = as_file(project, "log.jsonl", [*WOMEN, faulty])
    with serving(project) as http:
        send = "send", file, "--url", str(http.base_url)
        project.run(*send)
        http.delete("/v1/subjects", params={"subject": "p-f0"})
        body = {"model": "hiring", "from": THEN, "to": THEN + 1, "reason": "A load test."}
        assert http.post("/v1/retractions", json=body).json()["decisions"] == 39
        answer = http.post("/v1/events", json=WOMEN)
        assert (answer.status_code, answer.json()["accepted"]) == (200, 0)
        assert answer.json()["kept_out"] == {"erased": 1, "retracted": 39}
        assert "?replace=true" in answer.json()["warning"]
        again = project.run(*send)
        assert (again.status, "0 duplicates, 1 rejected" in again.out) == (0, True)
        assert ("1 row was erased" in again.out, "39 rows were retracted" in again.err) == (
            True,
        ) * 2
        assert sql(project, "SELECT count(*) FROM lost_sums") == [(0,)]
        assert http.post("/v1/events?replace=true", json=WOMEN).json()["accepted"] == 39


GROUPED = {
    "attributes": {"sex": {"aliases": {"F": "Female", "W": "Female"}}, "age": {"bins": [25, 40]}}
}


@pytest.fixture
def grouped(project):
    project.configure({"attributes": ["sex"]})
    project.send(*people("before", 1, 0, sex="W"))
    project.configure(GROUPED)
    project.send(*people("f", 2, 0, sex="f", age=30, model_version="1.0"))
    project.send(*people("m", 4, 0, sex="Male", age=50, model_version="1"), *people("u", 8, 0))
    return project


def test_where_names_groups_as_events_do(grouped):
    wanted = {
        "sex=F": 3, "sex=female": 3, "SEX= w ": 3, "sex=MALE": 4, "sex=(unknown)": 8,
        "sex=Unknown": 8, "age=25-40": 2, "age=>=40": 4, "age=<25": 0, "age=(Unknown)": 9,
        "model_version=1.0": 2, "model_version=1": 4, "model_version=(unknown)": 9,
    }  # fmt: skip
    dry_run = *RETRACT, "--dry-run", "--format", "json"
    assert {w: grouped.run(*dry_run, "--where", w).json["decisions"] for w in wanted} == wanted
    assert "Retracted 3 decisions" in grouped.run(*RETRACT, "--where", "sex=F").out
    assert backlog(grouped, *people("late", 1, 0, sex="F")).retracted == 1
    assert "Retracted 0 decisions" in grouped.run(*RETRACT, "--where", "sex=F").out


def test_where_refuses_what_names_no_group_and_says_what_there_is(grouped):
    for where, words in {
        "sex=Femal": "no sex 'Femal'; it has 'Female', 'Male', 'W', '(unknown)'",
        "sex=": "no sex ''",
        "sex=(overflow)": "no sex '(overflow)'",
        "gender=F": "no attribute 'gender'; choose from",
        "age=30": "it has '<25', '25-40', '>=40', '(unknown)'",
        "model_version=2": "it has '1', '1.0', '(unknown)'",
    }.items():
        result = grouped.run(*RETRACT, "--where", "sex=Male", "--where", where)
        assert (result.status, words in result.err) == (2, True), result.err
    with serving(grouped) as http:
        body = {"model": "hiring", "from": THEN, "to": NOW, "reason": "A load test."}
        for where in ({"sex": "Femal"}, {"sex": []}):
            assert http.post("/v1/retractions", json=body | {"where": where}).status_code == 400
    assert grouped.run("repairs").out == "No repairs.\n"


@pytest.mark.each_store
@pytest.mark.parametrize("order", [("north", "south"), ("south", "north")])
def test_an_unchanged_file_of_a_period_that_another_mends_is_lost_until_it_replaces(project, order):
    def load(region, selected, *options):
        rows = (f"{region}{n},2026-03-02T09:00:00Z,F,{int(n < selected)}\n" for n in range(10))
        path = project.folder / f"{region}.csv"
        path.write_text("id,time,sex,decision\n" + "".join(rows))
        assert project.run("ingest", path, *options).status == 0
        return project.sizes("sex"), project.store.ledgers.by_model(project.now)["hiring"].lost

    for region in order:
        load(region, 1)
    period = "--from", "2026-03-02", "--to", "2026-03-03"
    assert project.run("retract", "--model", "hiring", *period, "--reason", "r").status == 0
    found = [load(region, 5 if region == "north" else 1) for region in order]
    assert found[-1] == load("north", 1) == ({"F": 10}, 10)
    assert load("south", 1, "--replace") == ({"F": 20}, 0)
