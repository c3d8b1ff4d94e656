"""Finished counts only move forward, and whatever rewrites them is on the record."""

import itertools
import json
import time

import httpx
import pytest

from fairgauge.base.errors import InputError
from fairgauge.base.times import ALL_TIME
from fairgauge.counts.ledger import Ledger
from fairgauge.read.pushed import read_push
from fairgauge.workspace import repairing
from fairgauge.workspace.refused_counts import record_refusal
from support import logs
from support.finished import EARLIER, body, bucket, rows, send_counts
from support.logs import stored_health
from support.project import HOUR, NOW, decisions
from support.stores import sql

FAIR = bucket(rows("F", 100, 200), rows("M", 100, 200))
UNFAIR = bucket(rows("F", 100, 1000), rows("M", 100, 200))
STRAGGLER = bucket(rows("M", 1, 1))


def record(project):
    return [(r["decisions"], r["reason"]) for r in project.store.repairs.touching(ALL_TIME)]


def verdict(project):
    project.policy({"min_ratio": 0.8, "max_lag": "1h"})
    project.evaluate()
    found = project.workspace.status(None, project.now)["verdicts"][0]
    return found["status"], found["reason"]


def retract(project, **where):
    period = EARLIER, EARLIER + HOUR
    repairing.retract(project.workspace, "hiring", *period, where, "a", "b", False, NOW)


def ledger(project):
    return project.store.ledgers.by_model(NOW)["hiring"]


@pytest.mark.each_store
def test_a_body_with_an_older_until_changes_nothing_and_is_told(project):
    send_counts(project, UNFAIR)
    answer = send_counts(project, FAIR, until=NOW - 60)
    assert (answer["changed"], answer["older"]) == (0, 1)
    assert "newer counts" in answer["warning"]
    assert (project.sizes("sex"), record(project)) == ({"F": 1000, "M": 200}, [])
    assert ledger(project) == Ledger(arrived=1600, counted=1200, repeats=400)


def test_bodies_and_their_retries_end_the_same_in_any_order(project):
    other = bucket(rows("M", 5, 10), start=EARLIER - HOUR)
    bodies = [(FAIR, NOW - 60), (other, NOW - 60), (UNFAIR, NOW)]
    for number, order in enumerate(itertools.permutations(bodies), 1):
        for sent, until in [*order, *order[:2]]:
            send_counts(project, sent, until=until, source=f"source {number}")
        assert project.sizes("sex") == {"F": 1000 * number, "M": 210 * number}


@pytest.mark.parametrize(
    ("first", "second"), [(NOW, NOW), ("done", "done"), (NOW, "done"), ("done", None)]
)
def test_a_retry_does_not_undo_the_body_that_followed_it(project, first, second):
    def send(sent, until):
        content = json.dumps(body(sent, until=until or time.time())).encode()
        push = read_push(content, project.workspace.config.models, time.time())
        return repairing.take_counts(project.workspace, push, "test")

    send(FAIR, first)
    assert send(UNFAIR, second)["changed"] == 1
    reach = stored_health(project).sources
    assert send(FAIR, first)["older"] == 1
    assert project.sizes("sex")["F"] == 1000
    assert stored_health(project).sources == reach


def test_a_time_that_is_ahead_does_not_block_the_bodies_after_it(project):
    def take(sent, until, arrival):
        content = json.dumps(body(sent, until=until)).encode()
        push = read_push(content, project.workspace.config.models, arrival)
        return project.store.pushed.take(push, push.buckets[0], "test", arrival)

    take(FAIR, NOW + 3000, NOW)
    assert take(STRAGGLER, NOW + 2000, NOW + 1).older
    assert take(UNFAIR, NOW + 60, NOW + 60).changed
    assert take(FAIR, NOW + 3000, NOW + 120).older


def test_counted_at_orders_runs_however_far_they_reach(project):
    send_counts(project, UNFAIR, counted_at=NOW - 10)
    erased = bucket(rows("F", 100, 999), rows("M", 100, 200), withdrawn=1)
    send_counts(project, erased, until=EARLIER, counted_at=NOW, partial=True)
    assert send_counts(project, UNFAIR, counted_at=NOW - 5)["older"] == 1
    assert project.sizes("sex")["F"] == 999


def test_an_old_body_does_not_fill_the_hole_of_a_later_one(project):
    send_counts(project, FAIR, until=NOW - 60)
    refused, models = json.dumps(body(UNFAIR, version=2)).encode(), project.workspace.config.models
    record_refusal(project.workspace, refused, models, InputError("no"), NOW)
    send_counts(project, FAIR, until=NOW - 60)
    assert "800 were in bodies of counts that were refused" in verdict(project)[1]


def _kind_of_row(kind):
    """A row, the same with a label or an actual, and that with another."""
    labels, actuals = [{"label": n} for n in (1, 0)], [{"actuals": {"apr": n}} for n in (4, 3)]
    row, label, other = {
        "scored": ({"score": 0.7}, *labels),
        "valued": ({"score": 0.7, "values": {"apr": 5}}, *actuals),
        "classed": ({"decision": "b"}, {"label": "a"}, {"label": "c"}),
        "ranked": ({"rank": 1}, *labels),
        "probable": ({"decision": 1, "probabilities": {"W": 20, "B": 80}}, *labels),
    }[kind]
    row |= {"attributes": {"sex": "F"}, "n": 10}
    return row, row | label, row | other


@pytest.mark.parametrize("kind", [*logs.KINDS, "valued"])
def test_late_labels_are_news_and_changed_labels_are_on_the_record(project, kind):
    project.configure(models={"hiring": logs.KINDS.get(kind, logs.KINDS["scored"])})
    bare, labelled, relabelled = _kind_of_row(kind)
    for sent in ([bare], [bare | {"n": 6}, labelled | {"n": 4}], [labelled]):
        assert send_counts(project, bucket(sent))["changed"] == 1
    assert record(project) == []
    send_counts(project, bucket([relabelled]))
    assert record(project) == [(10, "")]


@pytest.mark.parametrize("until", [NOW, EARLIER + 60], ids=["complete", "filling"])
@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("valued", {"values": {"apr": 9}}),
        ("scored", {"score": 0.9}),
        ("scored", {"attributes": {"sex": "M"}}),
        ("classed", {"decision": "c"}),
        ("probable", {"probabilities": {"W": 30, "B": 70}}),
    ],
)
def test_a_change_in_any_family_is_on_the_record(project, kind, change, until):
    project.configure(models={"hiring": logs.KINDS.get(kind, logs.KINDS["scored"])})
    bare, labelled, _ = _kind_of_row(kind)
    send_counts(project, bucket([bare]), until=until)
    send_counts(project, bucket([labelled | change]), until=until)
    assert record(project) == [(10, "")]


def test_more_decisions_are_on_the_record_only_once_the_bucket_was_complete(project):
    send_counts(project, STRAGGLER, until=EARLIER + 60)
    send_counts(project, bucket(rows("M", 1, 1), start=EARLIER - HOUR), until=NOW - 60)
    send_counts(project, FAIR, until=NOW - 60)
    assert record(project) == []
    send_counts(project, UNFAIR)
    assert record(project) == [(800, "")]


@pytest.mark.parametrize(("late", "ending"), [(1, "recovered"), (2000, "corrected")])
def test_a_straggler_does_not_claim_the_recovery_that_late_labels_brought(
    project, monkeypatch, late, ending
):
    monkeypatch.setattr(time, "time", lambda: project.now)
    project.policy({"metric": "tpr", "max_difference": 0.1, "min_label_coverage": 0.1})
    known = rows("F", 300, 500, label=1), rows("M", 1600, 2000, label=1)
    send_counts(project, bucket(*known, rows("F", 1700, 2000)), until=NOW - 60)
    project.evaluate()
    arrived = rows("F", 1700, 2000, label=1 if late == 1 else None)
    send_counts(project, bucket(*known, arrived, rows("F", round(late * 0.85), late, label=1)))
    project.evaluate(60)
    assert (record(project), project.states()) == ([(late, "")], [ending])


@pytest.mark.each_store
def test_a_run_that_saw_part_of_a_bucket_does_not_shrink_it_or_stop_the_rest(project):
    send_counts(project, UNFAIR, until=NOW - 60, partial=True)
    following = bucket(rows("F", 1, 2), start=EARLIER + HOUR)
    answer = send_counts(project, STRAGGLER, following, partial=True)
    (held,) = answer["held"]
    assert (held["cause"], held["decisions"], held["stored"]) == ("partial", 1, 1200)
    assert "--replace" in answer["error"]
    assert (project.sizes("sex"), ledger(project).lost) == ({"F": 1002, "M": 200}, 1)
    send_counts(project, STRAGGLER, partial=True, replace=True, reason="test rows")
    assert (project.sizes("sex"), ledger(project).lost) == ({"F": 2, "M": 1}, 0)
    assert record(project) == [(1199, "test rows")]
    assert send_counts(project, UNFAIR, until=NOW + 60, partial=True)["older"] == 1


def test_what_was_held_back_is_lost_until_a_run_sees_all_of_the_bucket(project):
    rest = rows("F", 0, 300)
    send_counts(project, FAIR, until=NOW - 60, partial=True)
    for sent in (bucket(rest), bucket(rest), FAIR):
        send_counts(project, sent, partial=True)
        status, reason = verdict(project)
        assert status == "unknown"
        assert "300 were held back, from a run that saw only part" in reason
    send_counts(project, bucket(FAIR["rows"], rest), partial=True)
    assert (verdict(project)[0], ledger(project).lost) == ("breach", 0)


def test_a_partial_run_keeps_labels_and_other_people_from_being_replaced(project):
    send_counts(project, bucket(rows("F", 5, 10, label=1), sample=[10, 20, 30]), partial=True)
    for sent, is_held in [
        (bucket(rows("F", 5, 10), sample=[10, 20, 30]), True),
        (bucket(rows("F", 5, 12, label=1), sample=[11, 21, 31]), True),
        (bucket(rows("F", 5, 13, label=1), sample=[5, 10, 20]), False),
        (bucket(rows("F", 1, 2), partial=False), False),
    ]:
        assert ("held" in send_counts(project, sent, partial=True)) == is_held


def test_a_partial_run_may_lack_those_who_were_erased_since_and_nobody_else(project):
    def is_held(sample, at=NOW):
        sent = bucket(rows("F", 0, len(sample), label=1), sample=sample)
        return "held" in send_counts(project, sent, partial=True, counted_at=at)

    def erase(*ids, at):
        project.store.failovers.erase(
            "hiring", ids, (), repairing.new_repair("erase", "a", None, ""), at
        )

    assert not is_held([1, 2, 3, 4], NOW - 60)
    erase("Ada", at=NOW - 50)
    assert is_held([3, 4], NOW - 40)
    assert not is_held([2, 3, 4], NOW - 30)
    assert is_held([3, 4], NOW - 20), "Ada has gone already"
    erase("Bo", "Cy", "Di", at=NOW - 10)
    assert is_held([7]), "a straggler is none of the stored people"
    assert project.sizes("sex") == {"F": 3}


def test_a_revision_may_empty_a_bucket_and_a_warehouse_may_shrink_one(project):
    send_counts(project, FAIR, partial=True)
    send_counts(project, UNFAIR, source="other")
    assert "held" in send_counts(project, bucket(withdrawn=399), partial=True)
    assert "held" not in send_counts(project, bucket(withdrawn=400), partial=True)
    send_counts(project, STRAGGLER, source="other")
    assert project.sizes("sex") == {"M": 1}


@pytest.mark.each_store
def test_counts_for_a_bucket_with_events_need_adds(project):
    project.send(*(e for sex in "FM" for e in decisions(100, 200, sex=sex, time=EARLIER)))
    assert send_counts(project, FAIR)["held"][0]["cause"] == "overlap"
    assert verdict(project) == ("ok", None)
    assert '"adds": true' in send_counts(project, UNFAIR)["error"]
    assert project.sizes("sex") == {"F": 200, "M": 200}
    assert "1,200 were held back, as counts for a bucket that holds events" in verdict(project)[1]
    send_counts(project, bucket())
    assert verdict(project) == ("ok", None)
    send_counts(project, UNFAIR, adds=True)
    assert project.sizes("sex") == {"F": 1200, "M": 400}


@pytest.mark.each_store
def test_events_for_a_bucket_of_counts_are_lost_until_the_counts_say_adds(project):
    send_counts(project, FAIR)
    events = decisions(0, 100, sex="F", time=EARLIER)
    receipt = project.send(*events, *decisions(1, 1, sex="M", time=NOW))
    assert (receipt.accepted, len(receipt.rejections)) == (1, 100)
    assert "holds finished counts from dw" in receipt.rejections[0].reason
    assert (project.sizes("sex"), verdict(project)[0]) == ({"F": 200, "M": 201}, "unknown")
    send_counts(project, FAIR, adds=True)
    project.send(*events)
    assert (project.sizes("sex")["F"], ledger(project).lost) == (300, 0)


def test_names_of_sources_match_without_regard_to_case(project):
    send_counts(project, FAIR, source="Warehouse", until=NOW - 2 * HOUR)
    send_counts(project, UNFAIR, source="WAREHOUSE")
    assert project.sizes("sex") == {"F": 1000, "M": 200}
    assert stored_health(project).sources == {"Warehouse": NOW}


def test_a_store_with_two_spellings_keeps_both_until_the_bucket_comes_again(project):
    for source in ("dw", "other"):
        send_counts(project, FAIR, source=source, until=NOW - 2 * HOUR)
    for table in ("pushed", "sources"):
        sql(project, f"UPDATE {table} SET source = 'DW' WHERE source = 'other'")
    sql(project, "UPDATE pushed SET body = json_remove(body, '$.history')")
    assert send_counts(project, STRAGGLER, until=EARLIER)["older"] == 1
    assert project.sizes("sex") == {"F": 400, "M": 400}
    send_counts(project, FAIR)
    assert (project.sizes("sex"), record(project)) == ({"F": 200, "M": 200}, [(400, "")])
    assert verdict(project) == ("ok", None)


@pytest.mark.each_store
@pytest.mark.parametrize(("where", "left"), [({}, {}), ({"sex": ["F"]}, {"M": 200})])
def test_no_old_body_or_rerun_undoes_a_retraction(project, where, left):
    send_counts(project, FAIR, until=NOW - 120)
    send_counts(project, UNFAIR, until=NOW - 60, replace=True)
    retract(project, **where)
    labelled = bucket([row | {"label": 1} for row in UNFAIR["rows"]])
    assert send_counts(project, FAIR, until=NOW - 120)["older"] == 1
    assert send_counts(project, UNFAIR, until=NOW - 60, replace=True)["retracted"] == 1
    assert "stay out" in send_counts(project, labelled)["warning"]
    assert project.sizes("sex") == left
    send_counts(project, bucket(rows("F", 3, 7), rows("M", 100, 200)))
    assert send_counts(project, UNFAIR, until=NOW + 60)["retracted"] == 1
    assert project.sizes("sex") == {"F": 7, "M": 200}
    send_counts(project, UNFAIR, until=NOW + 60, replace=True, reason="retracted by mistake")
    assert project.sizes("sex") == {"F": 1000, "M": 200}


@pytest.mark.each_store
@pytest.mark.parametrize("where", [{}, {"sex": ["F"]}])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("ending", ["replace", "retract"])
def test_a_period_that_is_corrected_in_part_cannot_pass_for_the_whole(
    project, where, order, ending
):
    def lost():
        return Ledger(*project.store.ledgers.by_model(NOW)["hiring"]).lost

    wrong, corrected = (each | {"start": EARLIER + HOUR} for each in (UNFAIR, FAIR))
    send_counts(project, UNFAIR, wrong)
    period = EARLIER, EARLIER + 2 * HOUR
    repairing.retract(project.workspace, "hiring", *period, where, "a", "b", False, NOW - 1)
    send_counts(project, UNFAIR, wrong, until=NOW + 1)
    assert lost() == 0
    for later in (2, 3):
        send_counts(project, *[UNFAIR, corrected][::order], until=NOW + later)
        status, reason = verdict(project)
        assert (status, lost()) == ("unknown", 1000 if where else 1200)
        assert "came again unchanged" in reason
    if ending == "retract":
        retract(project, **where)
    send_counts(project, UNFAIR, corrected, until=NOW + 4, replace=ending == "replace")
    assert project.sizes("sex")["F"] == (1200 if ending == "replace" else 200)
    assert "lost" not in (verdict(project)[1] or "")


def test_counts_from_before_a_retraction_stay_out_even_if_they_arrive_after_it(project):
    send_counts(project, STRAGGLER, source="other")
    retract(project, sex=["M"])
    assert send_counts(project, FAIR, counted_at=NOW - 60)["retracted"] == 1
    assert project.sizes("sex") == {"F": 200}
    send_counts(project, UNFAIR, counted_at=NOW + 60)
    assert project.sizes("sex") == {"F": 1000, "M": 200}


def test_over_http_a_held_bucket_gives_409_and_a_repair_names_its_author(project, service):
    url = f"{service.start().url}/v1/counts"
    bodies = body(FAIR), body(STRAGGLER, partial=True), body(STRAGGLER, replace=True, by="ann")
    assert [httpx.post(url, json=each, timeout=30).status_code for each in bodies] == [
        200,
        409,
        200,
    ]
    assert "when dw sent its counts again, by ann" in project.run("repairs").out
