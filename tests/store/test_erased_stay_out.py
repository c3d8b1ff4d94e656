"""What was sent before an erasure stays out, and text that only that person had goes with them."""

import threading
import time
from contextlib import closing

import httpx
import msgspec
import pytest

from fairgauge.counts.events import Repair
from fairgauge.counts.removals import Removals
from fairgauge.store.store import Store
from support.project import DAY, HIRING, HOUR, NOW, decisions
from support.removals import THEN, backlog, erase, ledger, left_of, people, retract, stored_ids
from support.routes import KINDS, serving
from support.servers import eventually
from support.stores import sql

pytestmark = pytest.mark.each_store
RECORD = {"subject": "WILMA", "sex": "F"}
DECISION = {"id": "CASE-W", "subject": "WILMA", "time": THEN, "decision": 1}
LABEL, ATTRIBUTE = {"id": "CASE-W", "label": 1}, {"id": "CASE-W", "race": "OWN WORDS"}
OTHER = {"id": "other", "subject": "fred", "time": THEN, "decision": 0, "sex": "M"}
RIGHTS = "read", "write"
MARKERS = "WILMA", "CASE-W", "OWN WORDS"


@pytest.mark.parametrize("how", [{"subject": "WILMA"}, {"id_": "CASE-W"}], ids=["subject", "id"])
def test_a_retry_a_backlog_and_a_repair_bring_nothing_back(project, how):
    events = DECISION, LABEL, ATTRIBUTE
    project.send(*events, OTHER)
    assert erase(project, **how)["decisions"] == 1
    repairs = Repair("replace", "a"), Repair("replay", "b"), Repair("replay", "c", restores=True)
    receipts = [project.send(event) for event in events]
    receipts += [backlog(project, *events, repair=repair) for repair in (None, *repairs)]
    assert [receipt.erased for receipt in receipts] == [1, 1, 1, 3, 3, 3, 3]
    assert {(r.accepted, r.duplicates, len(r.rejections)) for r in receipts} == {(0, 0, 0)}
    assert (project.sizes("sex"), left_of(project, *MARKERS)) == ({"M": 1}, [])
    assert ledger(project)[2:] == (15, 0, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_keeps_a_retry_out_and_takes_a_later_decision(project, kind):
    kind = KINDS[kind]
    project.configure(models={"hiring": kind.model})
    old = kind.event("CASE-W", THEN, "F", True) | {"subject": "WILMA"}
    project.send(old)
    erase(project, subject="WILMA")
    untimed = {key: value for key, value in old.items() if key != "time"}
    assert project.send(old, untimed, {"id": "CASE-W", "label": kind.label}).erased == 3
    assert project.send(old | {"id": "new", "time": project.now}).accepted == 1
    assert stored_ids(project) == ["new"]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (2, 1, 0, 3)])
def test_a_person_of_whom_nothing_has_arrived_yet_is_remembered(project, order):
    assert erase(project, subject="WILMA") == {"decisions": 0, "subject_attributes": 0}
    for index in order:
        backlog(project, (RECORD, DECISION, LABEL, ATTRIBUTE)[index])
    assert project.send(LABEL).erased == 1
    assert (stored_ids(project), left_of(project, *MARKERS)) == ([], [])
    assert ledger(project).waiting == project.store.health.feeds()["hiring"].waiting == 0
    (record,) = project.run("repairs", "--format", "json").json["repairs"]
    assert [record[key] for key in ("kind", "by", "reason", "decisions")] == [
        *("erase", "dpo", "Asked to.", 0)
    ]


def test_a_decision_goes_when_a_late_event_shows_that_it_was_an_erased_subjects(project):
    project.send({"id": "CASE-W", "time": THEN, "decision": 1}, OTHER)
    erase(project, subject="WILMA")
    backlog(project, ATTRIBUTE | {"subject": "WILMA"})
    assert (project.sizes("sex"), left_of(project, *MARKERS)) == ({"M": 1}, [])
    records = project.run("repairs", "--format", "json").json["repairs"]
    assert [(each["kind"], each["decisions"]) for each in records] == [("erase", 0), ("erase", 1)]


def test_a_model_that_is_added_later_keeps_the_subject_out_too(project):
    erase(project, subject="WILMA")
    project.configure(models={"renamed": HIRING})
    assert project.send(DECISION, RECORD, OTHER).erased == 2
    assert stored_ids(project) == ["other"]


def test_an_erased_id_stays_out_of_its_own_model_only(project):
    project.configure(models={"a": HIRING, "b": HIRING})
    erase(project, id_="CASE-W", model="a")
    receipt = project.send(DECISION | {"model": "a"}, DECISION | {"model": "b"})
    assert (receipt.erased, project.groups(model="b")[0]["size"]) == (1, 1)


@pytest.mark.parametrize("id_", ["CASE-W", "new"])
def test_a_later_decision_counts_with_its_own_label_and_record_only(project, id_):
    project.send(RECORD, DECISION, LABEL)
    erase(project, subject="WILMA")
    assert project.send(RECORD).erased == 1
    project.send(DECISION | {"id": id_, "time": project.now}, RECORD | {"sex": "X"})
    assert backlog(project, RECORD, LABEL).erased == 2
    assert project.send({"id": id_, "label": 0}).accepted == 1
    (group,) = project.groups("sex")
    assert (group["group"], group["size"], group["fp"]) == ({"sex": "X"}, 1, 1)


def test_a_record_that_is_dated_after_the_erasure_is_taken(project):
    erase(project, subject="WILMA")
    assert project.send(RECORD | {"time": THEN}).erased == 1
    assert project.send(RECORD | {"time": project.now - 1}).accepted == 1


def test_a_decision_that_was_dated_ahead_is_no_later_one(project):
    ahead = DECISION | {"time": NOW + HOUR / 2, "sex": "F"}
    project.send(ahead)
    erase(project, subject="WILMA")
    assert project.send(ahead).erased == 1


def test_somebody_elses_decision_under_the_same_id_stays(project):
    project.send(OTHER)
    reused = DECISION | {"id": "other", "time": THEN - DAY, "sex": "OWN WORDS"}
    project.send(reused)
    erase(project, subject="WILMA")
    assert project.send(reused, {"id": "other", "label": 1}).erased == 1
    (group,) = project.groups("sex")
    assert (group["group"], group["fn"], left_of(project, *MARKERS)) == ({"sex": "M"}, 1, [])


def test_lost_and_rejected_rows_go_and_stay_out_but_are_still_counted_as_lost(project):
    faulty = [
        DECISION | {"decision": "SECRET 1", "sex": "OWN WORDS"},
        {"subject": "WILMA", "time": THEN, "decision": 1, "race": "SECRET 2"},
        {"subject": "WILMA", "sex": "F", "time": "SECRET 3"},
        DECISION | {"id": "CASE-W2", "label": "SECRET 4"},
        DECISION | {"model": "gone", "id": "CASE-W3"},
    ]
    project.send(
        *faulty, LABEL, {"id": "other", "decision": "fred's words"}, {"decision": "SECRET 5"}
    )
    project.send({"decision": 1, "time": "SECRET 6", "id": "CASE-W4"})
    markers = *MARKERS, *(f"SECRET {n}" for n in (1, 2, 3, 4, 6))
    assert left_of(project, *markers) == [*markers]
    lost = ledger(project).lost
    erase(project, subject="WILMA")
    erase(project, id_="CASE-W4")
    assert (left_of(project, *markers), ledger(project).lost) == ([], lost + 1)
    receipt = project.send(*faulty, LABEL)
    assert (receipt.erased, receipt.rejections) == (6, [])
    assert (left_of(project, *markers), ledger(project).lost) == ([], lost + 1)
    assert "fred's words" in project.run("rejected", "--format", "json").out


def test_a_rejection_that_could_be_anybodys_loses_what_it_quotes(project):
    project.send(OTHER, {"id": "x", "decision": "SECRET"}, {"decision": 1})
    sql(project, "UPDATE rejected SET id_digest = NULL")
    erase(project, subject="WILMA")
    reasons = [each.reason for _, each in project.store.health.rejected(5)]
    assert reasons[0].startswith("decision (erased) is not 1/0")
    assert (reasons[1], left_of(project, "SECRET")) == ("no id in 'id'", [])


def test_a_later_row_that_is_rejected_is_told_and_lost_as_any_other(project):
    erase(project, subject="WILMA")
    receipt = project.send(DECISION | {"time": project.now - 1, "decision": "?"})
    assert (receipt.erased, len(receipt.rejections), ledger(project).lost) == (0, 1, 1)


def test_text_goes_also_if_it_was_replaced_or_retracted_but_not_if_another_has_it(project):
    project.send(DECISION | {"sex": "FIRST WORDS", "race": "SHARED"}, OTHER | {"race": "shared"})
    project.send({"id": "CASE-W", "sex": "F"})
    project.send(DECISION | {"id": "CASE-W2", "time": THEN - DAY, "sex": "OWN WORDS"})
    retract(project, start=THEN - DAY, end=THEN - DAY + 1)
    erase(project, subject="WILMA")
    assert left_of(project, *MARKERS, "FIRST WORDS", "SHARED") == ["SHARED"]
    assert sql(project, "SELECT count(*) FROM retracted_ids") == [(0,)]
    assert project.send({"id": "CASE-W2", "label": 1}).erased == 1
    project.send(OTHER | {"id": "next", "sex": "OWN WORDS"}, OTHER | {"id": "last", "sex": "F"})
    assert project.sizes("sex") == {"F": 1, "M": 1, "OWN WORDS": 1}


def test_one_person_in_many_cells_is_no_group(project):
    own_words = DECISION | {"sex": "OWN WORDS"}
    project.send(*(own_words | {"id": n, "model_version": n} for n in range(12)))
    erase(project, subject="WILMA")
    assert left_of(project, *MARKERS) == []


def test_another_process_forgets_the_text_too(project):
    project.policy({"min_ratio": 0.8, "min_group_size": 1})
    project.evaluate()
    project.send(DECISION | {"sex": "OWN WORDS"}, OTHER)
    assert "OWN WORDS" in str(project.workspace.status(None, NOW))
    assert project.run("erase", "--subject", "WILMA").status == 0
    assert "OWN WORDS" not in str(project.workspace.status(None, NOW))
    assert "erased" not in str(project.workspace.status(None, NOW)["verdicts"])
    project.send(OTHER | {"id": "next", "sex": "OWN WORDS"})
    assert project.sizes("sex") == {"M": 1, "OWN WORDS": 1}


def test_alerts_and_messages_lose_the_text_and_still_open(project, hook):
    project.configure(receivers=[{"name": "hook", "kind": "webhook", "url": hook.url}])
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(0, 60, sex="OWN WORDS, it's", subject="WILMA"))
    project.send(*decisions(50, 60, sex="M"), *decisions(0, 60, sex="F"))
    project.evaluate()
    project.evaluate(HOUR)
    assert sorted(a["group"]["sex"] for a in project.alerts()) == ["F", "OWN WORDS, it's"]
    erase(project, subject="WILMA")
    assert left_of(project, *MARKERS) == []
    project.evaluate(HOUR)
    project.deliver()
    assert project.states() == ["firing", "firing"]
    assert sorted(alert["group"]["sex"][:7] for alert in project.alerts()) == ["(erased", "F"]
    assert (len(hook.alerts), "OWN WORDS" in str(hook.alerts)) == (2, False)


def test_erasing_a_whole_group_does_not_hide_whom_its_alert_was_about(project):
    project.policy({"min_ratio": 0.8})
    women = people("f", 60, 0, sex="F")
    project.send(*women, *people("m", 60, 50, sex="M"))
    project.evaluate()
    erase(project, subject=[each["subject"] for each in women])
    erase(project, subject="p-m0")
    project.evaluate(HOUR)
    assert [(a["group"], a["state"]) for a in project.alerts()] == [({"sex": "F"}, "firing")]


def test_nothing_is_left_in_pages_that_were_split_and_rewritten(project):
    ids = [f"ID{n * 7919 % 3001:04}X" for n in range(3001)]
    for first in range(0, len(ids), 150):
        some = ids[first : first + 150]
        project.send(*({"id": id_, "subject": f"S{id_}"[::-1], "sex": "F"} for id_ in some))
        project.send(*({"subject": f"S{id_}"[::-1], "race": "r"} for id_ in some))
        project.send(*({"id": id_, "decision": 1, "score": 0.7} for id_ in some))
    subjects = [f"S{id_}"[::-1] for id_ in ids[::3]]
    assert erase(project, subject=subjects)["decisions"] == len(subjects)
    assert left_of(project, *subjects, *ids[::3]) == []


def test_a_file_too_large_to_rewrite_at_once_says_so_and_can_be_vacuumed(project, monkeypatch):
    monkeypatch.setattr("fairgauge.store.scrubbing.REWRITTEN_UP_TO", 0)
    project.send(*people("f", 2000, 0, sex="F"))
    retract(project)
    told, result = project.run("erase", "--subject", "WILMA").out, project.run("store", "vacuum")
    if project.store_url.startswith("sqlite"):
        assert "until `fairgauge store vacuum`" in told
        assert sql(project, "PRAGMA freelist_count") == [(0,)]
    else:
        assert ("VACUUM (FULL" in told, "VACUUM (FULL" in result.err) == (True, True)


def test_the_sources_that_count_elsewhere_are_named_and_follow_the_record(project):
    tokens = [{"name": may, "token": may * 8, "may": [may], "models": ["*"]} for may in RIGHTS]
    project.configure(access={"tokens": tokens})
    reader, writer = ({"authorization": f"Bearer {may * 8}"} for may in RIGHTS)
    rows = [{"decision": 1, "attributes": {"sex": sex}, "n": 1} for sex in ("M", "OWN WORDS")]
    body = {"version": 1, "model": "hiring", "source": "lake", "until": NOW}
    with serving(project) as http:
        assert (
            http.post("/v1/removals", json={"model": "hiring"}, headers=reader).status_code == 403
        )
        http.headers.update(writer)

        def record(**told):
            answer = http.post("/v1/removals", json={"model": "hiring", "source": "Lake", **told})
            return msgspec.json.decode(answer.content, type=Removals)

        def publish(rows):
            buckets = [{"start": THEN // HOUR * HOUR, "rows": rows}]
            assert http.post("/v1/counts", json=body | {"buckets": buckets}).json()["changed"] == 1

        publish(rows)
        assert record(applied=0) == Removals()
        notes = http.delete("/v1/subjects?subject=WILMA").json()["notes"]
        assert "counts from lake, which may hold them. It erases them" in notes[0]
        removals = record()
        sifted = removals.sift(project.batch([DECISION, LABEL, OTHER]).events[0].columns)
        assert sifted.events.tolist() == [True, True, False]
        publish(rows[:1])
        ids = {removals.key_of(id_): at for id_, at in sifted.erased_ids.items()}
        assert record(erased_ids=ids, applied=removals.version).ids == ids
    assert (left_of(project, *MARKERS), project.store.removals.sources_behind()) == ([], [])
    assert project.send(LABEL).erased == 1


def test_no_id_or_subject_reaches_the_log_or_the_record(project, service):
    service.command += ["--log-level", "debug"]
    service.start().post([DECISION, OTHER | {"id": "CASE-W2"}])
    for path in ("subjects?subject=WILMA", "decisions?id=CASE-W2", "decisions?id=CASE-W&model=x"):
        httpx.delete(f"{service.url}/v1/{path}", trust_env=False, timeout=30)
    service.post([DECISION])
    told = service.log.read_text() + project.run("repairs").out
    assert (told.count("1 decision of model hiring"), "WILMA" in told, "CASE" in told) == (
        2,
        False,
        False,
    )
    eventually(lambda: service.metrics("events_total", result="kept_out") == [1])


def test_an_erasure_wins_against_another_replicas_intake(project):
    """Whichever commits first, for decisions that were sent before the erasure was asked for."""
    batches = [project.batch([event]) for event in people("f", 40, 20, sex="F")]
    url = project.store_url
    location = url if url.startswith("postgres") else project.folder / "fairgauge.db"
    with closing(Store(location, project.workspace.config.models)) as other:

        def take_in():
            for batch in batches:
                other.intake.commit(batch, time.time())

        intake = threading.Thread(target=take_in)
        intake.start()
        for n in range(0, 40, 2):
            erase(project, subject=f"p-f{n}")
        intake.join()
    assert stored_ids(project) == sorted(f"f{n}" for n in range(1, 40, 2))
    assert project.sizes("sex") == {"F": 20}
