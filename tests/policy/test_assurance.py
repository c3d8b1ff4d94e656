"""An `ok` is assured only if its 95% interval is within the limit too."""

import numpy as np
import pandas as pd
import pytest

import fairgauge
from fairgauge.policy.evaluate.records import from_record
from fairgauge.report.block_table import block_table
from fairgauge.report.blocks import Block
from support.verdicts import judge, row, verdict_list

WORDS = "within the limit, too few people to be sure"


def test_a_small_group_is_ok_but_not_assured():
    rows = row(16, 35, sex="X"), row(960, 2000, sex="F"), row(1000, 2000, sex="M")
    found = judge({"min_ratio": 0.8}, *rows, row(5, 100, sex="Y"), row(1, 2, sex="Z"))
    assert {name: (v["status"], v["assured"]) for name, v in found.items()} == {
        "F": ("ok", True),
        "M": ("ok", True),
        "X": ("ok", False),
        "Y": ("breach", None),
        "Z": ("unknown", None),
    }
    assert [name for name, verdict in found.items() if WORDS in verdict["summary"]] == ["X"]


def test_it_takes_every_limit_of_a_rule():
    rows = row(490, 1000, sex="F"), row(500, 1000, sex="M")
    assert judge({"min_ratio": 0.8}, *rows)["F"]["assured"]
    found = judge({"min_ratio": 0.8, "max_difference": 0.02}, *rows)["F"]
    assert (found["assured"], found["compared"]) == (False, "ratio")
    assert found["summary"].endswith(f"{WORDS} of the gap.")
    assert block_table(Block([from_record(found)])).rows[0].cells[-1] == "-0.05 to 0.03 (gap)"
    assert judge({}, row(1, 35, sex="F"), row(500, 1000, sex="M"))["F"]["assured"]


def test_a_small_group_that_is_the_reference_by_luck_is_not_assured():
    found = judge({"min_ratio": 0.8}, row(18, 35, sex="F"), row(1000, 2000, sex="M"))["F"]
    assert (found["reference"], found["status"], found["assured"]) == ({"sex": "F"}, "ok", False)


def reaches_past(verdict):
    (low, high), (least, most) = verdict["interval"], verdict["allowed"]
    is_under = least is not None and low < least
    return is_under or (most is not None and (high is None or high > most))


@pytest.mark.parametrize(
    "rule",
    [
        {"min_ratio": 0.8, "reference": "largest"},
        {"min_ratio": 0.8, "reference": "overall"},
        {"min_ratio": 0.8, "reference": "largest", "direction": "adverse"},
        {"min_ratio": 0.8, "reference": "largest", "control_for": ["race"]},
        {"max_difference": 0.1, "reference": "largest"},
        {"min": 0.4, "max": 0.6},
        {"baseline": "7d", "max_change": 0.15, "reference": "largest"},
    ],
)
def test_it_agrees_with_the_interval_that_is_shown(rule):
    random = np.random.default_rng(0)
    rows = [
        row(random.binomial(size, 0.5), size, sex=f"g{size}", race=race, hours_ago=age)
        for size in np.geomspace(20, 3000, 30).astype(int).tolist()
        for race in "ab"
        for age in (100, 250)
    ]
    passed = [v for v in verdict_list(rule, *rows) if v["status"] == "ok" and v["interval"]]
    assert {v["assured"] for v in passed} == {True, False}
    assert [v["assured"] for v in passed] == [not reaches_past(v) for v in passed]


@pytest.mark.parametrize(
    "options",
    [
        {"value": "price", "min_ratio": 0.97, "max_standardized_difference": 9},
        {"rank": "rank", "per": "job", "top_k": 5},
        {"probability": {"race": {"a": "p", "b": "q"}}},
    ],
)
def test_it_agrees_for_means_rankings_and_groups_by_probability(options):
    random, sizes = np.random.default_rng(1), [40, 60, 100, 300, 1500, 4000, 6000]
    rows = sum(sizes)
    frame = pd.DataFrame({"shop": random.permutation(np.repeat(list("ABCDEFG"), sizes))})
    frame = frame.assign(
        decision=random.integers(2, size=rows),
        price=random.normal(100, 20, rows),
        job=np.arange(rows) // 10,
        rank=np.arange(rows) % 10 + 1,
        p=random.choice([0.1, 0.9], rows),
    )
    frame["q"] = 1 - frame["p"]
    by = "shop,race" if "probability" in options else "shop"
    verdicts = fairgauge.audit(frame, by, charts=False, **options)._report.verdicts
    passed = [v for v in verdicts if v["status"] == "ok" and v["interval"] and v["limits"]]
    assert {v["assured"] for v in passed} == {True, False}
    assert [v["assured"] for v in passed] == [not reaches_past(v) for v in passed]


@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_groups_of_35_that_are_truly_at_seven_tenths_often_pass_but_are_not_assured(rate):
    random, rows = np.random.default_rng(0), []
    for job in map(str, range(1000)):
        rows.append(row(random.binomial(35, 0.7 * rate), 35, sex="F", race=job))
        rows.append(row(random.binomial(2000, rate), 2000, sex="M", race=job))
    found = verdict_list({"min_ratio": 0.8, "each": ["race"], "evidence": None}, *rows)
    small = [verdict for verdict in found if verdict["group"] == {"sex": "F"}]
    assert sum(verdict["status"] == "ok" for verdict in small) > 200
    assert sum(bool(verdict["assured"]) for verdict in small) <= 10
