"""A model, source, segment or group whose decisions stop or thin is `unknown`, and a usual pause
is not."""

import json

import pytest

from fairgauge.base.times import format_time
from fairgauge.counts.events import Batch, Checkpoint, OffsetMove
from fairgauge.read.pushed import read_push
from fairgauge.workspace import repairing
from fairgauge.workspace.alerting import Alerting
from support.project import DAY, HIRING, HOUR, NOW, decisions, run

RULE = {"min_ratio": 0.8}
MONDAY = NOW // DAY * DAY
EVEN = {"F": 20, "M": 20}


def people(time, sizes=EVEN, **fields):
    return [
        e for sex, n in sizes.items() for e in decisions(n // 2, n, sex=sex, time=time, **fields)
    ]


def load(project, times, sizes=EVEN, source="test", **fields):
    """Decisions made at these times, which arrive together just after the last."""
    project.now = max(project.now, max(times) + 1)
    events = [event for time in times for event in people(time, sizes, **fields)]
    project.store.intake.commit(project.batch(events, source), project.now)


def steadily(first_day, last_day):
    """Four times a day, on the days from the first up to the last, counted from MONDAY."""
    return [MONDAY + hour * HOUR for hour in range(first_day * 24, last_day * 24, 6)]


def verdicts(project, at=None):
    project.workspace.active_policies.reload()
    found = project.workspace.status(at, project.now)["verdicts"]
    return {" ".join((v["segment"] | v["group"]).values()): v for v in found}


def statuses(project, at=None):
    return {name: verdict["status"] for name, verdict in verdicts(project, at).items()}


def all_are(project, status):
    return set(statuses(project).values()) == {status}


def close_unknown_alert(project):
    project.evaluate()
    project.evaluate(HOUR)
    (alert,) = [a for a in project.alerts() if a["kind"] == "unknown" and a["state"] == "firing"]
    Alerting(project.workspace.config, project.store).close(
        alert["id"], "compliance", "the product ended", project.now
    )


@pytest.fixture
def steady(project):
    """Its last decision was at 18:00 on the day before MONDAY + 14 days."""
    project.policy(RULE | {"window": "30d", "unknown_for": "1h"})
    load(project, steadily(0, 14))
    return project


@pytest.mark.each_store
def test_a_steady_feed_that_stops_is_unknown_within_a_day_and_two_buckets(steady):
    last = steady.now - 1
    steady.now = last + DAY - HOUR
    assert all_are(steady, "ok")
    steady.now = last + DAY + 2 * HOUR
    assert verdicts(steady)["F"]["reason"] == (
        "the model has had no decision since 2026-03-15 18:00 UTC, longer than its usual pauses "
        "(check its feed, or set expect_decisions_every)"
    )
    load(steady, [steady.now])
    assert all_are(steady, "ok")


def test_labels_and_old_decisions_that_still_arrive_do_not_make_it_current(steady):
    steady.send({"id": "kept", "decision": 1, "sex": "F", "time": MONDAY})
    steady.now += 3 * DAY
    steady.send({"id": "kept", "label": 1}, *people(MONDAY + DAY))
    assert all_are(steady, "unknown")


def test_it_stays_unknown_after_years_under_a_window_that_is_longer_still(steady):
    steady.policy(RULE | {"window": "10y"}, version="2")
    steady.now += 3 * 365 * DAY
    steady.evaluate()
    assert all_are(steady, "unknown")


def test_a_breach_is_still_a_breach_and_does_not_recover(steady):
    steady.send(*decisions(0, 2000, sex="F", time=steady.now - 10 * DAY))
    steady.evaluate()
    steady.evaluate(3 * DAY)
    assert statuses(steady) == {"F": "breach", "M": "unknown"}
    steady.evaluate(19 * DAY)  # The refusals have left the window.
    assert statuses(steady) == {"F": "unknown", "M": "unknown"}
    assert [a["state"] for a in steady.alerts() if a["kind"] == "breach"] == ["firing"]


def test_a_trickle_is_unknown_however_long_it_lasts_until_someone_accepts_it(steady):
    load(steady, steadily(14, 17), {"F": 1, "M": 1})
    assert "the model has had about 5% of its usual volume since" in verdicts(steady)["M"]["reason"]
    for day in range(17, 120):
        load(steady, steadily(day, day + 1)[1::2], {"F": 2, "M": 2})
    assert all_are(steady, "unknown")
    close_unknown_alert(steady)
    assert all_are(steady, "ok")
    steady.now += 4 * DAY
    assert all_are(steady, "unknown")


def test_closing_the_alert_does_not_make_a_silent_model_ok(steady):
    steady.now += 3 * DAY
    close_unknown_alert(steady)
    assert all_are(steady, "unknown")


def test_a_fall_by_half_is_no_lapse(steady):
    load(steady, steadily(14, 30), {"F": 10, "M": 10})
    assert all_are(steady, "ok")


def test_a_weekend_and_a_holiday_are_usual_for_a_feed_with_office_hours(project):
    project.policy(RULE | {"window": "30d"})
    days = [day for day in range(19) if day % 7 < 5]
    load(project, [MONDAY + day * DAY + hour * HOUR for day in days for hour in (9, 12, 16)])
    project.now = MONDAY + 23 * DAY + 9 * HOUR  # The Wednesday after that Friday.
    assert all_are(project, "ok")
    project.now += 2 * DAY
    assert all_are(project, "unknown")


def test_with_hindsight_a_first_weekend_is_no_lapse_on_its_monday_morning(project):
    project.policy(RULE)
    load(
        project,
        [MONDAY + day * DAY + hour * HOUR for day in (0, 1, 2, 3, 4, 7) for hour in (9, 16)],
    )
    assert statuses(project, MONDAY + 7 * DAY + 5 * HOUR) == {"F": "ok", "M": "ok"}


def test_a_monthly_file_of_daily_decisions_is_waited_for_until_one_is_missing(project):
    project.policy(RULE | {"window": "90d"})
    for month in range(3):
        load(project, steadily(30 * month, 30 * month + 30)[::4])
    project.now += 33 * DAY
    assert all_are(project, "ok")
    project.now += 15 * DAY
    assert all_are(project, "unknown")


def test_one_outage_does_not_become_a_usual_pause(project):
    project.policy(RULE | {"window": "30d"})
    for time in steadily(0, 14) + steadily(24, 27):
        load(project, [time])
    project.now += 2 * DAY
    assert all_are(project, "unknown")


def test_without_history_a_model_may_pause_for_half_the_window(project):
    project.policy(RULE)
    load(project, [NOW], {"F": 50, "M": 50})
    project.now = NOW + 3.4 * DAY
    assert all_are(project, "ok")
    project.now = NOW + 3.6 * DAY
    assert "longer than half the rule's window" in verdicts(project)["F"]["reason"]


@pytest.mark.parametrize(
    ("every", "still_ok", "too_long"), [("10m", 540, 660), ("20d", 19 * DAY, 21 * DAY)]
)
def test_expect_decisions_every_replaces_what_is_learnt(steady, every, still_ok, too_long):
    steady.configure({"expect_decisions_every": every})
    last = steady.now - 1
    steady.now = last + still_ok
    assert all_are(steady, "ok")
    steady.now = last + too_long
    assert verdicts(steady)["F"]["reason"].endswith(f"(expect_decisions_every is {every})")


def test_never_turns_it_off(steady):
    steady.configure({"expect_decisions_every": "never"})
    steady.now += 20 * DAY
    assert all_are(steady, "ok")


@pytest.mark.parametrize("bucket", ["1m", "90m", "1d", "7d"])
def test_every_length_of_bucket_is_followed(project, bucket):
    project.configure({"bucket": bucket})
    project.policy(RULE | {"window": "70d"})
    load(project, steadily(0, 35))
    project.now += 20 * HOUR
    assert all_are(project, "ok")
    project.now += 15 * DAY if bucket == "7d" else 2 * DAY
    assert all_are(project, "unknown")


@pytest.fixture
def three_groups(project):
    project.policy(RULE | {"unknown_for": "1h"})
    load(project, steadily(0, 14), EVEN | {"X": 20})
    return project


@pytest.mark.each_store
@pytest.mark.parametrize("left", [{}, {None: 20}], ids=["stops", "is nulled"])
def test_a_group_that_vanishes_stays_unknown_until_its_alert_is_closed(three_groups, left):
    project = three_groups
    load(project, steadily(14, 16), EVEN | left)
    assert statuses(project)["X"] == "unknown"
    load(project, steadily(16, 60), EVEN | left)
    assert statuses(project) == {"F": "ok", "M": "ok", "X": "unknown"}
    assert verdicts(project)["X"]["reason"].startswith("sex X has had no decision since 2026-03-15")
    assert statuses(project, MONDAY + 40 * DAY)["X"] == "unknown"
    gauges = [labels for name, labels, _ in project.evaluate().fairness if name == "verdict"]
    assert [labels[5] for labels in gauges if "unknown" in labels] == ["X"]
    assert verdicts(project)["X"]["size"] == 0

    close_unknown_alert(project)
    project.restart()
    assert statuses(project) == {"F": "ok", "M": "ok"}
    assert statuses(project, MONDAY + 40 * DAY)["X"] == "unknown"


def test_a_group_that_is_back_is_judged_again(three_groups):
    load(three_groups, steadily(14, 30))
    load(three_groups, steadily(30, 31), EVEN | {"X": 20})
    assert statuses(three_groups) == {"F": "ok", "M": "ok", "X": "ok"}


def test_a_group_that_keeps_only_its_approvals_is_unknown(three_groups):
    for time in steadily(14, 17):
        load(three_groups, [time], {"M": 20, "X": 20})
        three_groups.send(*decisions(2, 4, sex="F", time=time))
    assert statuses(three_groups)["F"] == "unknown"
    assert "sex F has had about 20% of its usual volume" in verdicts(three_groups)["F"]["reason"]


def test_a_thinned_group_that_is_back_does_not_recover_on_the_thin_days(project):
    def a_day(day, approved, women):
        project.now = MONDAY + day * DAY + 1.5 * HOUR
        project.send(*decisions(approved, women, sex="F"), *decisions(50, 100, sex="M"))
        project.evaluate()
        return statuses(project)["F"]

    project.policy(RULE)
    for day in range(14):
        a_day(day, 20, 100)
    for day in range(14, 24):
        a_day(day, 20, 20)  # Their refusals are dropped.
    assert "ok" not in [a_day(day, 20, 100) for day in range(24, 32)]
    women = [a for a in project.alerts() if a["group"] == {"sex": "F"}]
    assert [alert["state"] for alert in women] == ["firing"]
    assert [a_day(day, 50, 100) for day in range(32, 40)][-1] == "ok"


def test_refusals_that_lose_their_group_stay_unknown_past_two_windows(project):
    def a_day(day, refused_sex):
        project.now = MONDAY + day * DAY + HOUR
        load(project, [project.now], {"M": 100})
        project.send(*decisions(50, 50, sex="F"), *decisions(0, 50, sex=refused_sex))
        project.evaluate()

    project.policy({"min_ratio": 0.4})
    for day in range(45):
        a_day(day, "F" if day < 15 else None)
    assert "sex F has shrunk while (unknown)" in verdicts(project)["F"]["reason"]
    close_unknown_alert(project)
    assert all_are(project, "ok")


def test_closing_one_rules_alert_accepts_nothing_about_other_attributes(project):
    by_race = {"name": "by race", "by": ["race"], "unknown_for": "never"}
    project.policy(RULE | {"unknown_for": "1h"}, RULE | by_race)
    load(project, steadily(0, 14), {"X": 20}, race="a")
    load(project, steadily(0, 30), race="b")
    load(project, steadily(0, 30), race="c")
    close_unknown_alert(project)
    assert {name for name, status in statuses(project).items() if status != "ok"} == {"a"}


def test_a_new_alias_or_a_retraction_leaves_no_group_to_be_missed(project):
    project.policy(RULE)
    load(project, steadily(0, 14), {"female": 20, "M": 20, "test": 20})
    project.configure({"attributes": {"sex": {"aliases": {"female": "F"}}, "race": {}}})
    load(project, steadily(14, 40))
    assert statuses(project)["test"] == "unknown"
    where = {"sex": ["test"]}
    repairing.retract(project.workspace, "hiring", 0, project.now, where, "ops", "junk", False, NOW)
    assert statuses(project) == {"F": "ok", "M": "ok"}


def test_a_group_too_small_to_be_judged_is_not_missed(project):
    project.policy(RULE)
    load(project, steadily(0, 30)[::4], {"X": 2})
    load(project, steadily(0, 60))
    assert statuses(project) == {"F": "ok", "M": "ok"}


def test_attributes_that_come_days_late_are_no_lapse(project):
    project.policy(RULE)
    load(project, steadily(0, 14))
    load(project, steadily(14, 16), {None: 40})
    assert "usual" not in (verdicts(project)["F"]["reason"] or "")


def test_a_segment_that_stops_is_missed_and_the_others_go_on(project):
    project.policy(RULE | {"each": ["race"]})
    load(project, steadily(0, 14), race="north")
    load(project, steadily(0, 17), race="south")
    both = {"south F": "ok", "south M": "ok"}
    assert statuses(project) == both | {"north F": "unknown", "north M": "unknown"}
    load(project, steadily(17, 40), race="south")
    assert statuses(project) == both | {"north": "unknown"}


def test_the_part_that_a_rule_filters_for_is_followed_too(project):
    project.policy(RULE | {"where": {"race": ["north"]}})
    load(project, steadily(0, 14), race="north")
    load(project, steadily(0, 17), race="south")
    assert verdicts(project)["F"]["reason"].startswith("race north has had no decision since")


def test_segments_and_versions_that_are_meant_to_end_are_not_missed(project):
    project.policy(
        RULE | {"each": ["race"]}, RULE | {"name": "versions", "each": ["model_version"]}
    )
    for job in range(6):
        load(project, steadily(10 * job, 10 * job + 10), race=f"job {job}", model_version=f"v{job}")
    assert all_are(project, "ok")


@pytest.mark.each_store
def test_a_partition_that_stops_while_the_others_flow_makes_the_model_unknown(project):
    kafka = {"bootstrap_servers": "127.0.0.1:1", "topics": ["decisions"]}
    project.configure(kafka=kafka)
    project.policy(RULE | {"max_lag": "100y"})
    load(project, steadily(0, 14), source="kafka:decisions[1]")
    load(project, steadily(0, 16), source="kafka:decisions[0]")
    reason = verdicts(project)["F"]["reason"]
    assert "source kafka:decisions[1] has had no decision since 2026-03-15 19:00 UTC" in reason
    project.configure()
    assert all_are(project, "ok")


def _read_partitions_and_retract(project, last_days, first_retracted):
    project.configure(kafka={"bootstrap_servers": "127.0.0.1:1", "topics": ["decisions"]})
    project.policy(RULE | {"max_lag": "100y"})
    for partition, days in enumerate(last_days):
        times = [time for day in days for time in steadily(day, day + 1)]
        load(project, times, source=f"kafka:decisions[{partition}]")
    period = MONDAY + first_retracted * DAY, project.now
    repairing.retract(project.workspace, "hiring", *period, {}, "ops", "r", False, project.now)
    project.now += 1


@pytest.mark.each_store
def test_decisions_that_were_retracted_do_not_hide_a_partition_that_has_stopped(project):
    _read_partitions_and_retract(project, [range(21), [*range(14), 17, 20]], 14)
    load(project, steadily(14, 21), source="kafka:decisions[0]")
    reason = verdicts(project)["F"]["reason"]
    assert "source kafka:decisions[1] has had no decision since 2026-03-15 19:00 UTC" in reason


def test_nor_does_a_file_that_mends_their_period_make_the_partitions_look_thin(project):
    _read_partitions_and_retract(project, [range(21), range(21)], 14)
    load(project, steadily(14, 21), {"F": 40, "M": 40}, source="file:mended.csv")
    for partition in (0, 1):
        load(project, [MONDAY + 21 * DAY], source=f"kafka:decisions[{partition}]")
    ends = {("decisions", partition): 0 for partition in (0, 1)}
    moves = [OffsetMove(partition, None, Checkpoint(0)) for partition in ends]
    project.store.intake.commit(Batch(offsets=moves), project.now)
    project.store.health.record_caught_up(project.now, ends)
    assert [verdict["reason"] for verdict in verdicts(project).values()] == [None, None]


def test_a_backfill_from_a_file_is_not_expected_again(project):
    project.policy(RULE)
    load(project, steadily(0, 14), source="file:history.csv")
    for day in range(14, 20):
        load(project, steadily(day, day + 1))
    assert all_are(project, "ok")


def test_files_that_mend_an_outage_now_and_then_are_not_expected_but_daily_ones_are(project):
    project.policy(RULE)
    for day in range(70):
        is_outage = day in (10, 20, 30)
        load(project, steadily(day, day + 1), source="file:mend.csv" if is_outage else "test")
    assert all_are(project, "ok")
    for day in range(70, 130):
        load(project, steadily(day, day + 1))
        if day < 90:
            load(project, steadily(day, day + 1), source="file:branches.csv")
    assert "source files has had no decision" in verdicts(project)["F"]["reason"]


@pytest.mark.parametrize(("back_on", "status"), [(16, "ok"), (34, "unknown")])
def test_a_report_is_unknown_for_a_long_hole_in_its_period(project, back_on, status):
    project.policy(RULE)
    load(project, steadily(0, 14) + steadily(back_on, 41))
    period = "--from", format_time(MONDAY), "--to", format_time(MONDAY + 41 * DAY)
    women = project.run("report", *period, "--format", "json").json["verdicts"][0]
    assert women["status"] == status
    if status == "unknown":
        assert "UTC, the model had had no decision since 2026-03-15 19:00 UTC" in women["reason"]


def test_a_source_of_counts_that_sends_nothing_but_its_time_is_missed(project):
    def push(source, times, until):
        rows = [{"attributes": {"sex": s}, "decision": d, "n": 10} for s in "FM" for d in (0, 1)]
        body = {"version": 1, "model": "hiring", "source": source, "until": until}
        body["buckets"] = [{"start": time, "rows": rows} for time in times]
        counts = read_push(json.dumps(body).encode(), project.workspace.config.models, project.now)
        repairing.take_counts(project.workspace, counts, "ops")

    project.policy(RULE)
    project.now = MONDAY + 16 * DAY
    push("east", steadily(0, 14), project.now)
    push("west", steadily(0, 16), project.now)
    assert "source counts:east has had no decision" in verdicts(project)["F"]["reason"]
    push("east", [], "done")
    assert all_are(project, "ok")


def test_a_rule_with_a_delay_is_unknown_when_its_own_window_ends_in_a_stop(project):
    project.policy(RULE | {"delay": "10d"})
    load(project, steadily(0, 14) + steadily(20, 28))
    assert verdicts(project)["F"]["reason"].startswith("at the window's end, the model had had no")


def test_a_group_by_probability_that_stops_is_unknown(project):
    names = {"probabilities": {"A": "a", "B": "b", "C": "c"}}
    project.configure({"attributes": HIRING["attributes"] | {"race": names}})
    project.policy(RULE | {"by": ["race"]})
    for days, likeliest in ((17, "a"), (17, "b"), (14, "c")):
        load(project, steadily(0, days), **dict.fromkeys("abc", 0.02) | {likeliest: 0.96})
    assert verdicts(project)["C"]["reason"].startswith("race C has had no decision since")


def test_retention_does_not_make_a_vanished_group_forgotten(three_groups):
    three_groups.configure(retention="15d")
    load(three_groups, steadily(14, 50))
    three_groups.expire(HOUR)
    three_groups.expire(16 * DAY)
    load(three_groups, steadily(50, 67))
    assert "X" not in three_groups.sizes("sex")
    assert statuses(three_groups)["X"] == "unknown"


def test_a_report_and_its_bundle_miss_the_same_group(three_groups, tmp_path):
    load(three_groups, steadily(14, 30))
    period = "--from", format_time(MONDAY + 7 * DAY), "--to", format_time(MONDAY + 30 * DAY)
    assert three_groups.run("report", *period, "--bundle", tmp_path / "bundle").status == 0
    found = json.loads((tmp_path / "bundle/findings.json").read_text())["verdicts"]
    assert {v["group"]["sex"]: v["status"] for v in found} == {"F": "ok", "M": "ok", "X": "unknown"}
    assert run("verify", tmp_path / "bundle").status == 0


def test_the_gauges_go_by_the_newest_decision_and_say_what_pause_is_allowed(steady):
    last = steady.now - 1
    steady.now += 2 * DAY
    steady.send({"id": "late", "label": 1}, *people(MONDAY))
    gauges = {name: value for name, _, value in steady.evaluate().health}
    assert gauges["last_event_timestamp_seconds"] == last
    assert gauges["allowed_silence_seconds"] == DAY + HOUR


@pytest.mark.parametrize("left", [{}, EVEN], ids=["the model", "a group"])
def test_the_wait_between_trial_events_and_the_launch_is_no_usual_pause(project, left):
    project.policy(RULE | {"window": "30d"})
    load(project, [MONDAY - 120 * DAY, MONDAY - 60 * DAY], {"X": 2, "M": 2})
    for time in steadily(0, 10):
        load(project, [time], EVEN | {"X": 20})
    assert all_are(project, "ok")
    for time in steadily(10, 12):
        load(project, [time], left)
    assert "has had no decision since 2026-03-11" in verdicts(project)["X"]["reason"]


def test_a_young_group_that_comes_nightly_is_not_held_to_the_models_pace(project):
    project.configure({"expect_decisions_every": "7h"})
    project.policy(RULE)
    for time in steadily(0, 4):
        load(project, [time], EVEN | {"X": 0 if time % DAY else 100})
    assert all_are(project, "ok")
    for time in steadily(4, 6):
        load(project, [time])
    assert statuses(project)["X"] == "unknown"


def test_a_group_that_stops_with_its_model_is_not_said_to_have_stopped_alone(project):
    project.policy(RULE | {"window": "60d"})
    for time in steadily(0, 15)[:-3]:
        load(project, [time], EVEN | {"X": 10 if time % DAY else 0})
    project.now += 30 * DAY
    assert verdicts(project)["X"]["reason"] == verdicts(project)["F"]["reason"]


def test_a_drift_rule_misses_a_group_too(project):
    project.policy({"baseline": "7d", "max_change": 0.1})
    load(project, steadily(0, 20), EVEN | {"X": 20})
    assert all_are(project, "ok")
    load(project, steadily(20, 23))
    assert statuses(project) == {"F": "ok", "M": "ok", "X": "unknown"}
