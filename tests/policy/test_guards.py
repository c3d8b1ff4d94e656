"""Damage to a feed may make a verdict `unknown`, but never `ok`, and closes no alert."""

from types import SimpleNamespace

import pytest

from fairgauge.base.times import format_time
from fairgauge.config.service import Topic
from fairgauge.counts.events import Batch, Checkpoint, Loss, OffsetMove
from fairgauge.policy.evaluate import evaluator as evaluate
from fairgauge.read.events.topics import TopicReader
from support.project import DAY, HIRING, HOUR, NOW, decisions, run
from support.stores import sql

RATIO = {"min_ratio": 0.8, "window": "1d"}
FAIR = {"F": (50, 100), "M": (50, 100)}
BIASED = {"F": (20, 100), "M": (60, 100)}


def people(groups, **fields):
    return [e for sex, counts in groups.items() for e in decisions(*counts, sex=sex, **fields)]


def verdicts(project):
    project.evaluate()
    return project.workspace.status(None, project.now)["verdicts"]


def statuses(project):
    return {verdict["status"] for verdict in verdicts(project)}


def reason(project):
    found = verdicts(project)
    assert {verdict["status"] for verdict in found} == {"unknown"}
    return found[0]["reason"]


def states(project, kind):
    return [a["resolution"] or a["state"] for a in project.alerts() if a["kind"] == kind]


def a_day_of(project, *events):
    project.now += DAY
    return project.send(*events)


def firing(project, groups=BIASED, **rule):
    project.policy(RATIO | rule)
    project.send(*people(groups))
    project.evaluate()
    assert project.states() == ["firing"]


def garbled(events):
    return [event | {"decision": "REJECTED"} for event in events]


@pytest.mark.each_store
def test_rejected_refusals_do_not_read_as_a_recovery(project):
    firing(project)
    events = people(BIASED)
    refusals = [event for event in events if not event["decision"]]
    a_day_of(project, *(event for event in events if event["decision"]), *garbled(refusals))
    project.send(*people({"F": (20, 20)}))
    assert "120 of the model's 220 decisions were rejected" in reason(project)
    assert states(project, "breach") == ["firing"]


def test_a_guard_counts_toward_unknown_for_even_beside_a_breach(project):
    firing(project, unknown_for="1h")
    project.send(*garbled(decisions(0, 20)))
    project.evaluate()
    project.evaluate(HOUR)
    assert states(project, "unknown") == ["firing"]
    assert "max_rejected_share" in project.alerts()[1]["summary"]


@pytest.mark.parametrize(
    ("size", "lost", "limit", "status"),
    [(50, 9, 0.01, "ok"), (50, 10, 0.01, "unknown"), (495, 10, 0.01, "ok"), (50, 20, 0.2, "ok")],
)
def test_rejections_trip_past_the_share_and_from_ten(project, size, lost, limit, status):
    project.policy(RATIO | {"max_rejected_share": limit})
    project.send(*people({"F": (25, size), "M": (25, size)}), *garbled(decisions(0, lost)))
    assert statuses(project) == {status}


@pytest.mark.each_store
@pytest.mark.parametrize("order", ["damaged first", "intact first", "together"])
def test_an_event_that_also_arrives_intact_is_not_lost(project, order):
    project.policy(RATIO)
    events = people(FAIR)
    batches = [garbled(events), garbled(events), events]
    if order == "together":
        batches = [garbled(events) + events]
    for batch in batches[:: -1 if order == "intact first" else 1]:
        project.send(*batch)
    assert statuses(project) == {"ok"}


def test_when_every_event_is_rejected_the_verdict_says_so(project):
    project.policy(RATIO)
    project.send(*[b"{broken"] * 500)
    assert "500 of the model's 500 decisions were rejected" in reason(project)


def test_losses_count_in_their_own_window_and_against_their_own_model(project):
    project.configure(models={"hiring": HIRING, "other": HIRING})
    project.policy(RATIO)
    project.send(*people(FAIR, model="hiring"))
    for fields in (
        {"model": "other"},
        {"model": "new"},
        {"model": "hiring", "time": NOW - 2 * DAY},
    ):
        project.send(*garbled(decisions(0, 50, **fields)))
    assert statuses(project) == {"ok"}
    project.send(*decisions(0, 50))  # These name no model, so they could be any model's.
    assert "50 of the model's 250" in reason(project)


@pytest.mark.each_store
def test_the_keys_of_losses_are_erased_and_expire_but_the_losses_stay_counted(project):
    project.configure({"label_wait": "1h"}, retention="3d")
    project.policy(RATIO)
    lost = garbled(decisions(0, 50))
    project.send(*people(FAIR), *lost)
    assert project.run("erase", "--id", lost[0]["id"]).status == 0
    assert len(sql(project, "SELECT * FROM losses")) == 49
    project.expire(2 * HOUR)
    assert sql(project, "SELECT * FROM losses") == []
    assert "50 of the model's 250" in reason(project)
    project.expire(4 * DAY)
    assert sql(project, "SELECT * FROM signs") == []


def test_an_undecodable_message_is_lost_to_every_model_of_its_topic(project):
    project.configure(models=dict.fromkeys(("hiring", "second", "elsewhere"), HIRING))
    topic = TopicReader(
        Topic(name="t", model=["hiring", "second"]), project.workspace.config.models, None
    )
    batch = topic.read(
        [SimpleNamespace(offset=0, timestamp=None, value=b"{", headers=[])], "t", NOW
    )
    assert len(batch.rejections) == 1
    assert sorted(loss.model for loss in batch.losses) == ["hiring", "second"]


def test_messages_that_kafka_deleted_unread_are_lost(project):
    project.policy(RATIO)
    project.send(*people(FAIR))
    project.store.intake.commit(Batch(losses=[Loss(None, NOW, number=300)]), NOW)
    assert "300 of the model's 500" in reason(project)


@pytest.mark.parametrize(
    ("damage", "rule", "words"),
    [
        ({"label": "maybe"}, {"metric": "precision", "min_label_coverage": 0.5}, "label rejected"),
        ({"sex": ["F"]}, {}, "sex rejected"),
        ({"race": ["a"]}, {"where": {"race": ["a"]}}, "race rejected"),
        (
            {"score": "high"},
            {
                "metric": "score_distribution",
                "min_ratio": None,
                "baseline": "1d",
                "max_change": 0.1,
            },
            "score rejected",
        ),
    ],
)
def test_a_rejected_part_stops_only_the_rules_that_read_it(project, damage, rule, words):
    project.policy(RATIO | rule, {"name": "other", "by": None, "window": "1d", "min": 0.1})
    project.send(*people(FAIR, label=1, race="a", score=0.5))
    events = people(FAIR, label=1, race="a", score=0.5)
    a_day_of(project, *(e | damage if n % 10 == 0 else e for n, e in enumerate(events)))
    *own, other = verdicts(project)
    assert [words in verdict["reason"] for verdict in own] == [True, True]
    assert other["status"] == "ok"
    project.send(*events)
    assert ("score" in damage) or statuses(project) == {"ok"}


def test_decisions_that_come_after_their_bucket_was_sealed_are_lost(project):
    project.policy(RATIO)
    project.send(*people(FAIR))
    with project.store.write() as connection:
        connection.execute("UPDATE buckets SET sealed = 2")
    project.send(*decisions(0, 50, sex="F"))
    assert "50 of the model's 250" in reason(project)


@pytest.mark.parametrize("value", [None, "Male"])
def test_a_group_that_arrives_without_its_name_is_lost(project, value):
    project.policy(RATIO)
    project.send(*people(FAIR | {"X": (50, 100)}))
    a_day_of(project, *people({"F": (50, 100), "X": (50, 100), value: (50, 100)}))
    assert "sex M went from 100 decisions in the window before to 0" in reason(project)


def test_a_group_whose_refusals_lose_their_name_is_lost(project):
    firing(project, {"F": (400, 1000), "M": (600, 1000)})
    a_day_of(project, *people({"F": (400, 700), None: (0, 300), "M": (600, 1000)}))
    assert "sex F went from 1,000" in reason(project)
    assert states(project, "breach") == ["firing"]


@pytest.mark.parametrize("rule", [{"each": ["race"]}, {"where": {"race": ["a"]}}])
def test_refusals_that_slip_out_of_their_segment_are_lost(project, rule):
    project.policy(RATIO | rule)
    others = {"F": (500, 1000), "M": (500, 1000)}
    project.send(*people({"F": (200, 1000), "M": (600, 1000)}, race="a"), *people(others, race="b"))
    project.evaluate()
    a_day_of(project, *people({"F": (200, 330), "M": (600, 1000)}, race="a"))
    project.send(*people({"F": (0, 670)}), *people(others, race="b"))
    found = {(v["segment"].get("race", "a"), v["status"]) for v in verdicts(project)}
    assert {status for race, status in found if race == "a"} == {"unknown"}
    assert {status for race, status in found if race == "b"} <= {"ok"}
    assert states(project, "breach") == ["firing"]


@pytest.mark.parametrize(
    "today",
    [FAIR, FAIR | {"X": (20, 40), "new": (50, 100)}, {"F": (35, 70), "M": (35, 70), "X": (14, 28)}],
    ids=["a group leaves", "a group comes", "a quiet day"],
)
def test_ordinary_change_trips_nothing(project, today):
    project.policy(RATIO)
    project.send(*people(FAIR | {"X": (20, 40), None: (5, 10)}))
    a_day_of(project, *people(today | {None: (6, 12)}))
    assert {v["status"] for v in verdicts(project) if v["group"]["sex"] != "X"} == {"ok"}


THREE = {"F": (40, 100), "M": (60, 100), "X": (49, 100)}
WITHOUT_M = {"F": (40, 100), "X": (49, 100)}


def test_an_alert_does_not_recover_against_the_next_best_group(project):
    firing(project, THREE)
    for _ in range(3):
        a_day_of(project, *people(WITHOUT_M))
        assert "an open alert fired against (sex M) cannot be judged" in reason(project)
    assert (states(project, "breach"), states(project, "unknown")) == (["firing"], ["firing"])

    tried = project.workspace.backtest(
        project.workspace.active_policies.files, NOW, project.now, NOW * 2
    )
    assert [(a["kind"], a["state"]) for a in tried["alerts"]] == [
        ("breach", "firing"),
        ("unknown", "firing"),
    ]
    a_day_of(project, *people(WITHOUT_M | {"M": (45, 100)}))
    assert statuses(project) == {"ok"}
    assert project.states() == ["recovered", "recovered"]


def test_closing_the_alert_or_naming_another_reference_ends_that(project):
    firing(project, THREE)
    a_day_of(project, *people(WITHOUT_M))
    project.policy(RATIO | {"reference": {"sex": "X"}}, version="2")
    assert statuses(project) == {"ok"}
    assert project.states() == ["limit_changed"]


def test_a_watch_under_a_guard_does_not_end_a_pending_alert(project):
    project.policy(RATIO | {"evidence": "significant", "for": "3d"})
    project.send(*people({"F": (100, 1000), "M": (600, 1000)}))
    project.evaluate()
    a_day_of(project, *people({"F": (45, 100), "M": (60, 100)}), *garbled(decisions(0, 50)))
    assert statuses(project) == {"watch", "unknown"}
    assert project.states() == ["pending"]


def test_each_grouping_that_cannot_be_judged_has_an_alert(project):
    project.policy(RATIO | {"by": ["sex", "race"], "unknown_for": "2h"})
    project.send(*people(FAIR))
    project.evaluate()
    project.evaluate(2 * HOUR)
    (alert,) = project.alerts()
    assert (alert["kind"], alert["by"], alert["group"]) == ("unknown", ["race"], {})
    assert (alert["labels"]["by"], alert["labels"]["group"]) == ("race", "")
    assert "unable to judge model hiring by race for 2 hours" in alert["summary"]
    project.send(*people(FAIR, race="a"), *people(FAIR, race="b"))
    project.evaluate()
    assert project.states() == ["recovered"]


def test_a_rule_that_can_judge_nothing_has_one_alert_until_a_grouping_is_back(project):
    project.policy(RATIO | {"by": ["sex", "race"], "unknown_for": "2h"})
    project.evaluate()
    project.evaluate(2 * HOUR)
    assert [(alert["by"], alert["state"]) for alert in project.alerts()] == [([], "firing")]
    project.send(*people(FAIR))
    project.evaluate()
    assert [(a["by"], a["state"]) for a in project.alerts()] == [
        ([], "resolved"),
        (["race"], "firing"),
    ]
    project.policy(RATIO, version="2")
    project.evaluate()
    assert project.states() == ["recovered", "withdrawn"]


DEFAULTS = {"metric": "prevalence", "max_difference": 0.1, "window": "8d"}


def loans(defaults):
    """A day's loans. Only those that default ever get a label."""
    return [
        event | ({"label": 1} if n < defaults[sex] else {})
        for sex in "FM"
        for n, event in enumerate(decisions(100, 100, sex=sex))
    ]


def test_a_dead_label_feed_does_not_read_as_good_outcomes(project):
    project.configure({"bucket": "1d", "unlabelled": {"after": "1d", "label": 0}})
    project.policy(DEFAULTS | {"delay": "1d"})
    for day in range(40):
        a_day_of(project, *loans({"F": 30, "M": 10} if day < 10 else {"F": 0, "M": 0}))
        assert statuses(project) != {"ok"}
    assert "real labels have all but stopped" in reason(project)
    assert states(project, "breach") == ["firing"]
    for _ in range(10):
        a_day_of(project, *loans({"F": 10, "M": 10}))
    assert statuses(project) == {"ok"}


def test_slow_labels_that_stop_arriving_are_noticed_before_the_window_thins(project):
    project.configure({"bucket": "1d", "unlabelled": {"after": "20d", "label": 0}})
    project.policy(DEFAULTS | {"delay": "20d"})
    days = []

    def a_day(labels_flow):
        days.append(people({"F": (100, 100), "M": (100, 100)}))
        # Each day's loans default one by one over the next 20 days.
        late = [loans[n + m] for n, loans in enumerate(days[:-21:-1]) for m in (0, 100)]
        a_day_of(project, *days[-1], *({"id": e["id"], "label": 1} for e in late if labels_flow))

    for _ in range(40):
        a_day(True)
    a_day(False)
    assert statuses(project) == {"ok"}
    for _ in range(4):
        a_day(False)
    assert "real labels have all but stopped" in reason(project)


def test_equal_delay_and_wait_for_labels_give_a_verdict(project):
    project.configure({"bucket": "1d", "unlabelled": {"after": "2d", "label": 0}})
    project.policy(DEFAULTS | {"delay": "2d", "window": "3d"})
    for _ in range(8):
        a_day_of(project, *loans({"F": 10, "M": 10}))
    assert [(v["status"], v["size"], v["value"]) for v in verdicts(project)] == [
        ("ok", 300, 0.1)
    ] * 2


def test_a_baseline_that_retention_has_cut_into_is_lost(project):
    project.configure(retention="10d")
    for _ in range(2):
        a_day_of(project, *people(FAIR))
    baseline = {"from": format_time(NOW), "to": format_time(NOW + 3 * DAY)}
    project.expire(9 * DAY + 2 * HOUR)
    project.send(*people(FAIR))
    project.policy({"window": "1d", "baseline": baseline, "max_change": 0.1})
    assert "retention removed 1 of its buckets" in reason(project)


def test_a_move_among_small_scores_is_seen(project):
    rule = {"metric": "score_distribution", "by": None, "baseline": "1d", "max_change": 0.1}
    project.policy(rule | {"window": "1d", "evidence": "significant"})
    project.send(*decisions(0, 200, score=0.002))
    a_day_of(project, *decisions(0, 200, score=0.03))
    (verdict,) = verdicts(project)
    assert (verdict["status"], verdict["change"]) == ("breach", pytest.approx(1, abs=0.01))
    assert "middle half was 0.002 to 0.0025" in verdict["summary"]


def test_a_clock_that_was_ahead_does_not_hide_later_lag(project):
    project.configure(kafka={"bootstrap_servers": "127.0.0.1:1", "topics": ["t"]})
    project.policy(RATIO)
    project.send(*people(FAIR))
    project.store.intake.commit(Batch(offsets=[OffsetMove(("t", 0), None, Checkpoint(0))]), NOW)
    project.store.health.record_caught_up(NOW + 60 * DAY, {("t", 0): 0})
    assert "max_lag" in reason(project)
    project.store.health.record_caught_up(NOW, {("t", 0): 0})
    assert statuses(project) == {"ok"}


def test_a_rule_that_is_too_large_is_unknown_and_the_others_go_on(project):
    project.configure({"attributes": {"sex": {}} | {n: {"max_values": 1000} for n in "ab"}})
    project.policy(RATIO | {"name": "large", "by": ["a"], "each": ["b"]}, RATIO)
    project.send(*(e | {"a": n, "b": n} for n, e in enumerate(people(BIASED))))
    project.send(*(e | {"a": n, "b": n} for n, e in enumerate(people({"F": (100, 500)}), 200)))
    breach, large, reference = verdicts(project)
    assert large["status"] == "unknown"
    assert "too large: 700 groups in 700 segments" in large["reason"]
    assert (breach["status"], reference["status"]) == ("breach", "ok")


def test_a_rule_that_fails_keeps_its_alert_and_the_others_go_on(project, monkeypatch, caplog):
    firing(project)
    real = evaluate.Judgement

    def failing(comparison, *rest):
        if comparison.rule.name == "four-fifths" and comparison.table.groups:
            raise MemoryError("no room")
        return real(comparison, *rest)

    monkeypatch.setattr(evaluate, "Judgement", failing)
    project.policy(RATIO, RATIO | {"name": "other"}, version="2")
    breach, failed, reference = verdicts(project)
    assert failed["reason"] == "the rule could not be evaluated (MemoryError: no room)"
    assert (breach["status"], reference["status"]) == ("breach", "ok")
    assert project.states() == ["firing", "firing"]
    project.evaluate()
    assert caplog.messages.count("a rule is not judged") == 1


def test_a_report_and_its_bundle_hold_the_guards(project, tmp_path):
    project.configure({"unlabelled": {"after": "1h", "label": 0}})
    project.policy(RATIO, DEFAULTS | {"name": "defaults"})
    project.send(*people(FAIR), *garbled(decisions(0, 50)))
    period = "--from", format_time(NOW - DAY), "--to", format_time(NOW + DAY)
    report = project.run("report", *period, "--bundle", tmp_path / "b", "--format", "json").json
    assert ["were rejected" in v["reason"] for v in report["verdicts"]] == [True] * 4
    assert ["real labels" in v["reason"] for v in report["verdicts"]] == [False] * 2 + [True] * 2
    assert run("verify", tmp_path / "b").status == 0
