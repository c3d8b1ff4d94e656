"""What `rules check` says of groups that are too small, and what it does with a store."""

import itertools
import re
import sqlite3
import time
from contextlib import closing

import pytest

from fairgauge.base.times import format_time
from fairgauge.store.store import open_database
from support.ports import free_port
from support.project import DAY, HOUR, NOW, policy_text
from support.samples import restore
from support.stores import sql

TODAY = int(NOW) // DAY * DAY
MODEL = {"bucket": "1d", "attributes": {"sex": {}, "race": {}, "branch": {"max_values": 5000}}}
RULE = {"window": "14d", "min_ratio": 0.8, "evidence": None}
_ids = itertools.count()


@pytest.fixture(autouse=True)
def _fixed_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


def people(a_day, days=range(91), **fields):
    """So many decisions on each day, counted back from today. Every other one is a yes."""
    days = [day for day in days for _ in range(int((day + 1) * a_day) - int(day * a_day))]
    return [
        {"id": f"p{next(_ids)}", "time": TODAY - day * DAY, "decision": number % 2, **fields}
        for number, day in enumerate(days)
    ]


def prepare(project, events, *rules, model=None, **config):
    project.configure(MODEL | (model or {}), **config)
    project.policy(*(RULE | rule for rule in rules or [{}]))
    assert not project.send(*events).rejections


def check(project, *options):
    result = project.run("rules", "check", *options)
    assert (result.status, result.err) == (0, "")
    assert "No problems." in result.out
    assert "could not be worked out" not in result.out
    return result.out


def unknown(project, **rule):
    """The groups that `status` cannot judge under the rule."""
    project.policy(RULE | rule)
    verdicts = project.run("status", "--format", "json").json["verdicts"]
    return {" ".join(v["group"].values()) for v in verdicts if v["status"] == "unknown"}


def date(days_ago):
    return format_time(TODAY - days_ago * DAY)[:10]


def usual(**fields):
    return people(5, sex="F", **fields) + people(5, sex="M", **fields)


@pytest.mark.each_store
def test_it_names_a_small_group_and_a_window_in_which_status_judges_it(project):
    prepare(project, usual() + people(0.75, sex="X"))
    assert check(project).splitlines()[2:-1] == [
        "The groups' sizes, for fairness 1:",
        "  Rule four-fifths, model hiring:",
        "    Too small ever to be judged: 1 of 3 groups. A verdict needs at least 30 in the window "
        "of 14 days.",
        "      sex X: about 10 decisions in a window. A window of 60 days would do.",
        f"    This goes by the decisions from {date(90)} to {date(0)}.",
    ]
    assert unknown(project) == {"X"}
    assert unknown(project, window="60d") == set()
    assert check(project).endswith("model hiring: Every group is large enough to be judged.\n")


def test_a_group_under_the_least_size_is_never_called_large_enough(project):
    prepare(project, people(1.5, sex="F") + people(5, sex="M"), {"reference": {"sex": "X"}})
    said = check(project)
    assert "sex F: about 21 decisions in a window, and no group to be compared with." in said
    assert "sex M: it is large enough, but" in said


def test_long_spans_do_not_judge_a_group_that_is_too_small_for_the_window(project):
    refused = [event | {"decision": 0} for event in people(1, range(224), sex="X")]
    prepare(project, usual(days=range(224)) + refused)
    assert "Too small ever to be judged: 1 of 3 groups." in check(project)
    assert unknown(project) == {"X"}
    assert project.run("status", "--fail-on", "breach").status == 0
    assert "A window of 45 days would do." in check(project)
    project.policy(RULE | {"window": "45d"})
    assert project.run("status", "--fail-on", "breach").status == 1


def test_only_the_decisions_under_where_count_and_each_grouping_is_looked_at(project):
    events = usual(branch="north", race="A") + people(0.75, sex="F", branch="north", race="B")
    events += people(9, sex="F", branch="south", race="B")
    prepare(project, events, {"by": ["sex", "race"], "where": {"branch": ["north"]}})
    said = check(project)
    assert "Too small ever to be judged: 1 of 4 groups." in said
    assert "race B: about 10 decisions in a window. A window of 60 days would do." in said


def test_a_long_window_of_hourly_buckets_gets_the_same_advice_from_sums_by_day(project):
    events = usual(days=range(130)) + people(0.4, range(130), sex="X")
    for number, event in enumerate(events):
        event["time"] += number * 7 % 11 * HOUR
    prepare(project, events, {"window": "30d"}, model={"bucket": "1h"})
    said = check(project)
    assert "Too small ever to be judged: 1 of 3 groups." in said
    assert "sex X: about 12 decisions in a window. A window of 120 days would do." in said
    assert (unknown(project, window="30d"), unknown(project, window="120d")) == ({"X"}, set())


def test_a_rule_on_labels_counts_the_labels_of_its_delayed_window(project):
    events = [
        event
        for sex, positives in (("F", 1), ("M", 5))
        for event in people(positives, range(20, 111), sex=sex, label=1)
        + people(5, range(20, 111), sex=sex, label=0)
        + people(5, range(20), sex=sex)
    ]
    prepare(project, events, {"metric": "equalized_odds", "delay": "20d"})
    said = check(project)
    assert "sex F, for its true positive rate: about 14 positive labels in a window. A" in said
    assert "sex M, for its true positive rate: it is large enough, but is left with no" in said
    assert said.count("A window of 45 days would do.") == 2
    assert unknown(project, metric="equalized_odds", delay="20d") == {"F", "M"}
    assert unknown(project, metric="equalized_odds", delay="20d", window="45d") == set()

    assert unknown(project, metric="tpr", delay="15d") == {"F", "M"}
    said = check(project)
    assert "Too few labels have come" in said and "lengthen `delay`" in said
    assert "would do" not in said


def test_labels_that_have_not_come_yet_do_not_count(project):
    events = people(4, range(11, 91), sex="F", label=1) + people(4, range(11), sex="F")
    prepare(project, events, {"metric": "accuracy", "by": None, "min_ratio": None, "min": 0.4,
                              "min_label_coverage": 0.1})  # fmt: skip
    said = check(project)
    assert "Too small ever to be judged: the only group." in said
    assert "everyone: about 12 labels in a window. A window of 30 days would do." in said


def test_a_reference_that_is_too_small_leaves_the_large_groups_unjudged(project):
    rule = {"reference": {"sex": "X"}}
    prepare(project, usual() + people(0.75, sex="X"), rule)
    said = check(project)
    assert "Never judged, for another reason: 2 of 3 groups." in said
    assert said.count("no group to be compared with. A window of 60 days would do.") == 2
    assert (unknown(project, **rule), unknown(project, **rule, window="60d")) == ({*"FMX"}, set())


def test_no_window_is_advised_where_none_would_help(project):
    baseline = {"from": date(90), "to": date(80)}
    drift = {"name": "drift", "min_ratio": None, "max_change": 0.1, "baseline": baseline}
    share = {"name": "share", "min_group_share": 0.2}
    prepare(project, usual() + people(1, sex="X"), drift, share)
    said = check(project)
    assert "sex X: about 10 decisions in the baseline. No window would do: choose a base" in said
    assert "sex X: under 20% of the decisions, so `min_group_share` leaves it out.\n" in said
    assert "days would do" not in said


def test_a_rolling_baseline_must_grow_too(project):
    drift = {"min_ratio": None, "max_change": 0.1, "baseline": "14d"}
    prepare(project, usual() + people(0.75, sex="X"), drift, drift | {"name": "b", "window": "60d"})
    said = check(project)
    assert "in a window. A window and a baseline of 60 days would do." in said
    assert "about 10 decisions in the baseline. A baseline of 60 days would do." in said


def test_people_who_are_scored_again_and_again_count_once(project):
    events = people(50, sex="F") + people(40, sex="M") + people(8, sex="X")
    prepare(project, events, model={"rescored_every": "1d"})
    said = check(project)
    assert "1 of 3 groups" in said
    assert "sex X: about 8 decisions of different people in a window. No window is sure" in said
    assert unknown(project) == unknown(project, window="90d") == {"X"}


def test_a_group_that_status_judges_today_is_not_called_too_small(project):
    prepare(project, usual() + people(35, range(1), sex="X"))
    assert "X" not in unknown(project)
    assert "ever to be judged" not in check(project)


def test_a_group_that_has_dwindled_is_named(project):
    prepare(project, usual() + people(20, range(50, 91), sex="X") + people(1, range(50), sex="X"))
    assert "sex X: too few decisions: 14 (min_group_size is 30)." in check(project)


def test_a_window_past_the_retention_or_past_five_years(project):
    events = usual() + people(0.75, sex="X") + people(0.25, sex="Y") + people(1, [3], sex="Z")
    prepare(project, events, retention="100d")
    said = check(project)
    assert "A window of 60 days would do.\n" in said
    assert "A window of 270 days would do, if `retention` is raised to 270 days." in said
    assert "sex Z: hardly any decisions in a window. No window of up to 5 years is sure" in said
    project.configure(MODEL)
    project.policy(RULE | {"window": "200y", "min_group_size": 10_000})
    assert "sex Z: about 802 decisions in a window. No window of up to 200 years" in check(project)


def test_two_thousand_groups_take_a_few_lines_unless_all_are_asked_for(project):
    events = usual(branch="head") + [
        event
        for number in range(1000)
        for sex in "FM"
        for event in people(1, range(number % 13, 91, 13 + number % 30), sex=sex, branch=number)
    ]
    prepare(project, events, {"each": ["branch"]})
    said = check(project)
    assert "Too small ever to be judged: 2,000 of 2,002 groups." in said
    assert re.search(r"And 1,996 more, which --all lists. A window of .* for [\d,]+ of them", said)
    assert len(said.splitlines()) < 15
    assert check(project, "--all").count("in a window.") == 2000


def test_many_models_share_their_lines(project):
    names = [f"m{number}" for number in range(9)]
    model = MODEL | {"favourable": "positive"}
    project.configure(models=dict.fromkeys(names, model))
    project.policy(RULE | {"model": "*"})
    for name in names[:8]:
        project.send(*usual(model=name))
    project.send(*people(0.5, sex="X", model="m7"))
    lines = check(project).splitlines()
    assert lines[3] == "  Rule four-fifths, model m7:"
    assert lines[7:9] == [
        "  Rule four-fifths, model m8: No decisions are stored yet.",
        "  Rule four-fifths, models m0, m1, m2 and 4 more: "
        "Every group is large enough to be judged.",
    ]


@pytest.mark.parametrize(
    ("days", "rule", "words"),
    [
        (range(3), {}, "It is too early to tell."),
        (range(10), {"window": "365d"}, "Every group is large enough to be judged."),
        (range(10), {"window": "365d"}, "Until the window has filled"),
        (range(10), {}, "That is little to go on."),
        (range(200, 291), {}, "The window holds none of them now"),
        (range(10, 101), {}, "The window holds no later ones"),
        (range(30), {"delay": "60d"}, f"No stored decision is from before {date(59)}"),
        (range(30), {"where": {"race": ["A"]}}, "It has no decisions to go by"),
        (range(30), {"by": ["race"], "max_unknown_share": 1}, "No stored decision says which"),
    ],
)
def test_little_history_and_stopped_feeds(project, days, rule, words):
    prepare(project, people(5, days, sex="F") + people(5, days, sex="M"), rule)
    said = check(project)
    assert words in said
    assert "Too small" not in said


def test_a_stray_early_decision_does_not_thin_the_traffic(project):
    events = people(8, range(20), sex="F") + people(8, range(20), sex="M")
    prepare(project, events + people(1, [85], sex="F"))
    assert "Every group is large enough" in check(project)


def three_groups(days=range(91), of_x=1, **fields):
    sizes = {"F": 5, "M": 5, "X": of_x}
    return [e for sex, a_day in sizes.items() for e in people(a_day, days, sex=sex, **fields)]


def unreadable(events):
    return [event | {"decision": "perhaps"} for event in events]


EARLIER_DAMAGE = {
    "an outage": lambda: three_groups(range(70, 120)),
    "two outages": lambda: three_groups([*range(50, 55), *range(75, 150)]),
    "a trickle": lambda: three_groups(range(70, 150)) + people(0.5, range(30, 70), sex="F"),
    "a trial before the start": lambda: people(5, [80], sex="F"),
    "rejections": lambda: unreadable(three_groups(range(30, 91))) + people(2, range(30, 91)),
}


@pytest.mark.parametrize("damage", EARLIER_DAMAGE)
def test_earlier_damage_does_not_make_the_groups_seem_smaller(project, damage):
    prepare(project, three_groups(range(30)))
    project.send(*EARLIER_DAMAGE[damage]())
    said = check(project)
    assert "1 of 3 groups" in said and "sex X: about 14 decisions in a window." in said
    assert "Earlier ones are left out" in said


def test_nor_do_labels_that_began_late(project):
    events = three_groups(range(30), label=1) + three_groups(range(30, 91))
    prepare(project, events, {"metric": "tpr"})
    assert "sex X: about 14 positive labels in a window." in check(project)


def test_a_chance_pause_in_sparse_traffic_is_no_outage(project):
    days = [*range(0, 10, 2), *range(17, 91, 2)]
    prepare(project, people(1, days, sex="F") + people(1, days, sex="M"))
    assert f"the decisions from {date(89)} to {date(0)}." in check(project)


def test_a_regular_pause_is_part_of_the_traffic(project):
    prepare(project, three_groups([2, 32, 62], of_x=40), {"window": "30d"})
    said = check(project)
    assert "sex F: about 5 decisions in a window." in said
    assert "Their pauses, of up to 29 days, are taken to come again." in said


@pytest.mark.parametrize(
    ("events", "rule", "words"),
    [
        (lambda: three_groups([0, 1, *range(50, 120)]), {}, "Before that, none came for 48 days."),
        (lambda: three_groups() + unreadable(usual()), {}, "decisions were rejected or lost"),
        (lambda: usual() + unreadable(people(3, sex="X")), {}, "decisions were rejected or lost"),
        (lambda: three_groups() + people(20), {}, "of the decisions are in (unknown)"),
        (
            lambda: [e | {"race": n % 200} for n, e in enumerate(usual())],
            {"by": ["race"]},
            "more values than its max_values",
        ),
        (lambda: people(1, sex="F") + people(1, sex="M"), {"metric": "tpr"}, "Too few labels"),
        (usual, {"metric": "tpr", "min_label_coverage": 0}, "Too few labels"),
    ],
)
def test_a_damaged_feed_gets_its_cause_and_no_advice(project, events, rule, words):
    prepare(project, [], rule)
    project.send(*events())
    said = check(project)
    assert words in said
    assert not any(advice in said for advice in ("Too small", "large enough", "would do"))


def test_one_groups_losses_leave_the_advice_on_the_others(project):
    days = range(30)
    prepare(project, people(120, days, sex="F") + people(1, days, sex="M"))
    project.send(*people(0.5, days, sex="X"), *unreadable(people(1, days, sex="X")))
    said = check(project)
    assert "The size of sex X cannot be told: 30 of the 45 decisions of sex X were rej" in said
    assert "sex M: about 14 decisions" in said and "sex X: about" not in said


def test_a_superseded_version_gets_no_advice_and_a_proposal_does(project):
    prepare(project, usual())
    project.policy(RULE, file="2.yaml", version="2", effective_from=date(5))
    project.policy(RULE | {"by": ["race"]}, file="3.yaml", version="3", effective_from=date(-30))
    assert re.findall(r"sizes, for fairness (\d)", check(project)) == ["2", "3"]


def _refuses_a_bad_policy(project):
    bad = project.folder / "bad.yaml"
    bad.write_text(policy_text({"by": ["height"]}))
    return project.run("rules", "check", bad).status == 2


@pytest.mark.each_store
def test_it_makes_no_store(project):
    project.policy(RULE)
    assert "There is no store yet" in check(project)
    assert _refuses_a_bad_policy(project)
    assert not list(project.folder.glob("fairgauge.db*"))
    if project.store_url.startswith("postgres"):
        with closing(open_database(project.store_url, migrates=False)) as database:
            assert database.format == 0
    assert project.workspace
    assert "No decisions are stored yet" in check(project)


@pytest.mark.each_store
def test_an_earlier_store_is_checked_and_left_in_its_format(project):
    rows = restore(project, 3)
    project.configure(models={"loans": {"attributes": ["sex"], "favourable": "positive"}})
    project.policy(RULE | {"model": "loans"}, name="new")
    said = check(project)
    assert "Checked against the models and the store." in said and "earlier release" in said
    ((name, version, *_), *_) = rows["policy_versions"]
    project.policy(RULE | {"model": "loans"}, name=name, version=version)
    assert "differ from those already recorded" in project.run("rules", "check").err
    location = project.store_url
    if location.startswith("sqlite"):
        location = project.folder / "fairgauge.db"
    with closing(open_database(location, migrates=False)) as database:
        assert database.format == 3


def test_a_model_that_the_store_cannot_follow_is_still_refused(project):
    prepare(project, usual())
    project.configure(MODEL | {"bucket": "1h"})
    result = project.run("rules", "check")
    assert (result.status, "models.hiring.bucket" in result.err) == (2, True)


@pytest.mark.parametrize("fault", ["damaged", "newer", "foreign", "away"])
def test_a_store_that_cannot_be_opened_fails_the_check(project, fault):
    path = project.folder / "fairgauge.db"
    if fault == "damaged":
        path.write_bytes(b"not a database" * 100)
    elif fault == "newer":
        sql(project, "PRAGMA user_version = 99")
    elif fault == "foreign":
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE theirs (x)")
    else:
        project.store_url = f"postgresql://reader:hunter2@127.0.0.1:{free_port()}/fairgauge"
    project.configure()
    project.policy(RULE)
    result = project.run("rules", "check")
    assert (result.status, result.out) == (2, ""), "a rewritten version would pass unseen"
    assert "hunter2" not in result.err


def test_a_store_whose_counts_cannot_be_read_leaves_the_exit_status(project):
    prepare(project, usual())
    sql(project, "DROP TABLE cells")
    assert "sizes could not be read from the store" in check(project)
