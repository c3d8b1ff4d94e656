"""`max_rejected_share` holds for the model, the segment, the group and its reference."""

from dataclasses import replace

import pytest

from fairgauge.config.model import Model
from fairgauge.counts.feed_health import FeedHealth
from fairgauge.counts.losses import LostSum, sum_losses
from fairgauge.policy.evaluate.describing import describe
from fairgauge.policy.evaluate.evaluator import evaluate
from fairgauge.policy.spec.versions import PolicyFile
from support.project import HIRING, HOUR, NOW, policy_text
from support.verdicts import counts_of, row

RULE = {"min_ratio": 0.8, "reference": {"sex": "M"}}
LARGE = row(5000, 10_000, sex="F", hours_ago=1), row(5000, 10_000, sex="M", hours_ago=1)


def recent(selected, size, **group):
    return row(selected, size, hours_ago=1, **group)


def lost(n, part="decision", **group):
    return LostSum(int(NOW // HOUR - 1) * HOUR, part, tuple(sorted(group.items())), n)


def assess(rule, rows, *losses):
    by_part, breakdown = sum_losses(losses)
    counts = replace(counts_of(rows), feed_health=FeedHealth(by_part, loss_breakdown=breakdown))
    policy = PolicyFile.parse(policy_text(RULE | rule), "p").policy
    return evaluate([policy], {"hiring": Model.model_validate(HIRING)}, {"hiring": counts}, NOW)[0]


def doubts(assessment):
    """The reasons of the `unknown` verdicts, by their segment's and group's values."""
    found = {" ".join((v.segment | v.group).values()): v.reason for v in assessment.verdicts()}
    return {name: reason for name, reason in found.items() if reason}


def absent(assessment):
    return {" ".join(each.group.values()): each.reason(0) for each in assessment.trips.absences}


@pytest.mark.parametrize(
    ("size", "number", "trips"),
    [(100, 9, False), (100, 10, True), (40, 4, False), (40, 5, True), (2000, 20, False)],
)
def test_a_small_group_answers_for_its_own_losses(size, number, trips):
    found = doubts(assess({}, [*LARGE, recent(size // 2, size, sex="X")], lost(number, sex="x")))
    assert [*found] == (["X"] if trips else [])
    if trips:
        assert f"{number} of the {size + number} decisions of sex X were rejected" in found["X"]


def test_the_references_losses_reach_everyone_who_is_compared_with_it():
    rows = [*LARGE, recent(50, 100, sex="X")]
    found = doubts(assess({"reference": {"sex": "X"}}, rows, lost(50, sex="X")))
    assert found.keys() == {"F", "M", "X"}
    assert found["F"].startswith("for the reference, 50 of the 150 decisions of sex X")


def test_a_segment_answers_for_losses_whose_group_is_not_known():
    rows = [recent(n // 2, n, sex=s, race=r) for s in "FM" for r, n in (("a", 100), ("b", 9000))]
    for rule, names in (
        ({"each": ["race"]}, {"a F", "a M"}),
        ({"where": {"race": ["a"]}}, {*"FM"}),
    ):
        found = doubts(assess(rule, rows, lost(50, race="a")))
        assert found.keys() == names
        assert all("50 of the 250 decisions of race a" in reason for reason in found.values())
    assert not doubts(assess({"where": {"race": ["b"]}}, rows, lost(50, race="a")))


def test_a_part_that_the_rule_does_not_read_trips_nothing():
    assert not doubts(assess({}, [*LARGE, recent(50, 100, sex="X")], lost(90, "label", sex="X")))


def test_a_group_that_is_wholly_lost_is_missed_but_stray_junk_is_not():
    junk = [lost(1, sex=f"junk {n}") for n in range(30)]
    found = absent(assess({}, LARGE, lost(20, sex="X"), lost(20, sex="x"), *junk))
    assert [*found] == ["X"]
    assert "40 of the 40 decisions of sex X" in found["X"]


def test_overflow_counts_as_lost_and_is_called_by_its_name():
    found = doubts(assess({}, [*LARGE, recent(0, 30_000, sex="(overflow)")]))
    assert "30,000 of 50,000 decisions are in (overflow)" in found["F"]
    assert "(unknown)" not in found["F"]
    small = assess({}, [*LARGE, recent(0, 100, sex="(overflow)")])
    assert "F" not in doubts(small)
    assert "sex has more values than its max_values" in absent(small)["(overflow)"]
    assert not absent(assess({}, [*LARGE, recent(0, 5, sex="(overflow)")]))


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (recent(10, 20, sex="F"), "20 of 420 decisions of sex F are left out, since their race"),
        (recent(51, 101, sex="F", race="b"), "only 400 of 501 decisions of sex F can be compared"),
        (recent(50, 100, sex="F", race="b"), None),
    ],
)
def test_an_ok_needs_the_group_to_be_in_the_strata(extra, words):
    rows = [recent(200, 400, sex=sex, race="a") for sex in "FM"]
    found = doubts(assess({"control_for": ["race"]}, [*rows, extra]))
    assert [*found] == (["F"] if words else [])
    assert not words or words in found["F"]


def test_the_verdict_of_a_small_overflow_gives_its_size():
    verdicts = assess({}, [*LARGE, recent(10, 100, sex="(overflow)")]).verdicts()
    (found,) = [describe(each) for each in verdicts if each.group == {"sex": "(overflow)"}]
    assert (found["status"], found["size"], found["ratio"]) == ("unknown", 100, None)
