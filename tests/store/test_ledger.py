"""Every row is counted, a repeat, waiting or lost, and what is lost keeps a verdict from `ok`."""

import pytest

from fairgauge.base.times import format_time
from fairgauge.counts.batch_pieces import in_pieces
from fairgauge.counts.events import Batch
from fairgauge.counts.ledger import Ledger
from fairgauge.workspace import repairing
from support.project import DAY, HOUR, NOW, decisions, run
from support.stores import sql

pytestmark = pytest.mark.each_store
RATIO = {"min_ratio": 0.8}


def fair(size=100, **fields):
    return [event for sex in "FM" for event in decisions(size // 2, size, sex=sex, **fields)]


def without(key, events, **more):
    return [{k: v for k, v in event.items() if k != key} | more for event in events]


def ledger(project):
    return project.store.ledgers.by_model(project.now)["hiring"]


def doubts(project):
    """The reason of each group that is `unknown`."""
    project.evaluate()
    verdicts = project.workspace.status(None, project.now)["verdicts"]
    assert verdicts
    return {v["group"].get("sex"): v["reason"] for v in verdicts if v["status"] == "unknown"}


def replace(project, *events):
    repair = repairing.new_repair("replace", "ana", "wrong export", "test")
    for piece in in_pieces(project.batch(events), 70):
        project.store.intake.commit(piece, project.now, repair)


def retract(project, start, end, **where):
    how = where, "ana", "wrong export", False, project.now
    repairing.retract(project.workspace, "hiring", start, end, *how)


@pytest.fixture
def watched(project):
    project.policy(RATIO)
    project.send(*fair(time=NOW - 3 * DAY))
    return project


def test_each_row_has_one_entry_and_waiting_parts_end_counted_or_lost(project):
    project.configure({"label_wait": "1h"})
    project.send({"id": "a", "label": 1}, {"id": "a", "sex": "F"}, {"id": "never", "label": 0})
    assert ledger(project) == Ledger(3, waiting=3)
    project.send(
        {"id": "a", "decision": 1}, {"id": "a", "decision": 1}, b"{", {"id": "b", "decision": "?"}
    )
    assert ledger(project) == Ledger(7, counted=3, repeats=1, waiting=1, lost=2)
    project.send(
        {"id": "b", "decision": "?"}, {"id": "b", "decision": 0}, {"subject": "s", "sex": "F"}
    )
    assert ledger(project) == Ledger(9, counted=4, repeats=3, waiting=1, lost=1)
    project.expire(2 * HOUR)
    assert ledger(project) == Ledger(9, counted=4, repeats=3, waiting=0, lost=2)


def test_rows_that_nothing_accounts_for_are_lost(watched):
    batch = watched.batch(fair())
    batch.events.clear()
    watched.store.intake.commit(batch, NOW)
    watched.store.intake.commit(Batch(arrived=[(None, 5)]), NOW)
    assert ledger(watched) == Ledger(405, counted=200, lost=205)
    assert "205 of the model's 405" in doubts(watched)["F"]


def test_an_id_that_comes_again_at_another_time_is_lost_whole_and_only_once(project):
    project.policy(RATIO)
    first = fair(time=NOW - 3 * DAY, label=0)
    nights = [[e | {"time": NOW - n * DAY, "sex": "X", "label": 1} for e in first] for n in (1, 2)]
    project.send(*first, *nights[0])
    for night in nights:
        project.send(*night)
    assert ledger(project) == Ledger(800, counted=200, repeats=200, lost=400)
    assert [(g["group"], g["tp"]) for g in project.groups("sex")] == [({"sex": s}, 0) for s in "FM"]
    assert "400 came under the id of a decision at another time" in doubts(project)["F"]
    retract(project, NOW - 2 * DAY, NOW)
    assert not doubts(project)


@pytest.mark.parametrize(
    ("model", "part"),
    [({"values": ["price"]}, {"price": 3}), ({"threshold": None, "rank": {}}, {"rank": 2})],
)
def test_so_is_one_whose_value_or_rank_stands_in_for_the_decision(project, model, part):
    project.configure(model)
    event = {"id": "a", "sex": "F", "time": NOW - DAY} | part
    project.send(event, event, event | {"time": NOW})
    project.send(event | {"time": NOW - HOUR})
    assert ledger(project) == Ledger(4, counted=1, repeats=1, lost=2)


def test_a_conflict_is_lost_until_a_repair_and_the_old_row_is_then_a_repeat(project):
    project.policy(RATIO)
    wrong = fair(time=NOW - DAY)
    right = [event | {"decision": 1 - event["decision"]} for event in wrong]
    for events in (wrong, right, right):
        project.send(*events)
    assert ledger(project) == Ledger(600, counted=200, repeats=200, lost=200)
    assert "200 contradict what is stored" in doubts(project)["F"]
    replace(project, *right)
    project.send(*wrong)
    assert ledger(project) == Ledger(1000, counted=400, repeats=600)
    assert not doubts(project)


def test_a_revision_or_a_later_label_ends_a_conflict(project):
    project.configure({"fields": {"revision": "rev"}})
    event = {"id": "a", "decision": 1, "label": 1, "time": NOW - DAY}
    project.send(event, event | {"time": NOW, "sex": "F"}, event | {"label": 0})
    assert ledger(project).lost == 2
    project.send({"id": "a", "label": 0, "label_time": NOW - HOUR})
    assert ledger(project).lost == 1
    project.send(event | {"time": NOW, "rev": 2}, event | {"rev": 1})
    assert ledger(project).lost == 0


def test_a_value_that_wins_its_tie_is_counted(project):
    project.configure({"attributes": {"sex": {"max_values": 1}}})
    event = {"id": "a", "decision": 1, "label": 0, "sex": "M", "time": NOW}
    project.send(*decisions(1, 1, sex="F"), event)
    project.configure({"attributes": {"sex": {"max_values": 2}}})
    project.send(event | {"label": 1})
    assert (project.sizes("sex"), ledger(project)) == ({"F": 1, "M": 1}, Ledger(3, counted=3))


def test_a_bundle_holds_the_losses_by_group(project, tmp_path):
    project.policy(RATIO)
    project.send(*fair(3000), *decisions(20, 40, sex="X"))
    project.send(*without("decision", decisions(0, 40, sex="X"), score=None))
    period = "--from", format_time(NOW - DAY), "--to", format_time(NOW + DAY)
    report = project.run("report", *period, "--bundle", tmp_path / "b", "--format", "json").json
    assert [verdict["status"] for verdict in report["verdicts"]] == ["ok", "ok", "unknown"]
    assert run("verify", tmp_path / "b").status == 0


def test_late_parts_retries_and_echoes_are_never_lost(project):
    project.configure({"values": {"limit": {"among": "some"}, "rate": {"among": "some"}}})
    project.policy(RATIO)
    events = fair(time=NOW - 3 * DAY, score=0.7, model_version="1")
    late = [
        {"label": 1, "decision": None, "sex": None, "note": "x"},
        {"race": "a", "decision": None, "time": NOW - 2 * DAY},
        {"race": "b", "note": "x", "time": NOW - DAY},
        {"limit": 5, "race": "b", "time": NOW - DAY},
    ]
    for _ in range(2):
        project.send(*events)
        for part in late:
            project.send(*({"id": event["id"], **part} for event in events))
        project.send(
            *(
                {k: e[k] for k in ("id", "decision")} | {"label": 0, "time": NOW + 60}
                for e in events
            )
        )
    # These labels are for decisions from before the monitoring began.
    project.send(*({"id": n, "label": 1, "sex": "F", "note": "x"} for n in range(50)))
    assert (ledger(project).lost, doubts(project)) == (0, {})


def test_loading_the_same_scores_under_a_new_threshold_loses_nothing(project):
    event = {"id": "a", "score": 0.6, "time": NOW}
    project.send(event)
    project.configure({"threshold": 0.7})
    assert project.send(event).conflicts == 1
    assert ledger(project) == Ledger(2, counted=1, repeats=1)


@pytest.mark.parametrize(
    ("damage", "words"),
    [({"score": None}, "null for their decision"), ({"outcome": 1}, "a key that is not read")],
)
def test_a_null_or_renamed_decision_is_lost_until_it_arrives_every_time(watched, damage, words):
    for day in (1, 2):
        events = fair(time=NOW - day * DAY)
        for _ in range(2):
            watched.send(*without("decision", events, **damage))
        assert (ledger(watched).lost, ledger(watched).waiting) == (200, 0)
        assert words in doubts(watched)["F"]
        watched.send(*events)
        assert (ledger(watched).lost, doubts(watched)) == (0, {})
    assert sql(watched, "SELECT * FROM lost_sums") == []


def test_a_decision_that_is_renamed_inside_its_object_is_lost(project):
    project.configure({"fields": {"decision": "result.hired"}})
    project.send({"id": "a", "sex": "F", "result": {"offer": 1}}, {"id": "b", "sex": "F"})
    assert ledger(project) == Ledger(2, waiting=1, lost=1)


def test_bare_attributes_are_given_a_day_and_stay_lost_once_they_are_dropped(project):
    project.configure({"label_wait": "2d"})
    project.policy(RATIO)
    project.send(*fair(), *without("decision", fair()))
    assert (ledger(project).waiting, doubts(project)) == (200, {})
    project.now += DAY + HOUR
    assert "after a day still no decision" in doubts(project)["F"]
    project.expire(2 * DAY)
    assert ledger(project) == Ledger(400, counted=200, lost=200)
    assert "200 of the model's 400" in doubts(project)["F"]


@pytest.mark.parametrize("extra", [{}, {"name": "x"}, {"decision": None}])
def test_attributes_that_habitually_come_ahead_only_wait(project, extra):
    project.policy(RATIO)
    events = fair(time=NOW - 2 * DAY)
    project.send(*without("decision", events + fair(time=NOW - 2 * DAY), **extra))
    project.send(*without("sex", events))
    assert (ledger(project), doubts(project)) == (Ledger(600, counted=400, waiting=200), {})
    other_kind = {"score": None} if "decision" not in extra else {"outcome": 1}
    project.send(*without("decision", fair(), **other_kind))
    assert "200 of the model's 400" in doubts(project)["F"]


def test_a_small_groups_losses_are_its_own_and_a_retraction_of_it_clears_them(project):
    project.policy(RATIO)
    project.send(*fair(3000), *decisions(20, 40, sex="X"))
    project.send(*(event | {"decision": "no way"} for event in decisions(0, 40, sex="x")))
    assert [*doubts(project)] == ["X"]
    retract(project, NOW - DAY, NOW + DAY, sex=["X"])
    assert not doubts(project)


def test_junk_in_lost_rows_is_bounded_and_takes_no_groups_slot(project):
    project.configure({"attributes": {"sex": {"max_values": 3}}})
    project.send(*({"id": n, "decision": "?", "sex": f"junk {n}"} for n in range(100)))
    project.send(*fair(), *decisions(1, 1, sex="X"))
    assert project.sizes("sex") == {"F": 100, "M": 100, "X": 1}
    assert sorted(n for (n,) in sql(project, "SELECT n FROM lost_sums")) == [1, 1, 1, 97]


def test_an_erasure_takes_the_group_out_of_a_loss_and_leaves_the_loss(project):
    project.send({"id": "a", "decision": "?", "sex": "F"}, {"id": "b", "score": None, "sex": "F"})
    assert project.run("erase", "--id", "a", "--id", "b").status == 0
    assert sql(project, "SELECT cell, n, waiting_rows FROM lost_sums") == [(0, 1, 0)] * 2
    assert ledger(project) == Ledger(2, lost=2)


@pytest.mark.parametrize("how", ["retract", "erase"])
def test_junk_values_give_up_their_slots_in_every_process(project, how):
    project.configure({"attributes": {"sex": {"max_values": 3}}})
    junk = [{"id": value, "decision": 1, "sex": value, "time": NOW - 9 * DAY} for value in "abF"]
    project.send(*junk, *decisions(1, 1, sex="F"))
    period = "--from", format_time(NOW - 10 * DAY), "--to", format_time(NOW - 8 * DAY)
    arguments = {
        "retract": (*period, "--model=hiring", "--reason=junk"),
        "erase": ("--id=a", "--id=b", "--id=F"),
    }
    assert project.run(how, *arguments[how]).status == 0
    project.send(*(event for sex in "MXYf" for event in decisions(1, 1, sex=sex)))
    assert project.sizes("sex") == {"F": 2, "M": 1, "X": 1, "(overflow)": 1}


def test_the_names_of_unconfigured_models_are_bounded_in_number_and_length(project):
    names = ["loans", "loans", "x" * 200, "a\0b", *(f"model {n}" for n in range(60))]
    project.send(*({"model": name, "id": 1, "decision": 1} for name in names))
    found = {each.model: each.rows for each in project.store.ledgers.unconfigured([], NOW)}
    assert (found["loans"], found["x" * 100], found["a?b"], found["(others)"]) == (2, 1, 1, 13)
    assert (len(found), ledger(project)) == (51, Ledger())
    assert not project.store.ledgers.unconfigured([], NOW + 31 * DAY)
