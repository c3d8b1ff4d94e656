"""The plain comparison, and every reason for `unknown`."""

import pytest

from support.project import NOW
from support.verdicts import judge, row, statuses, verdict_list

RATIO = {"min_ratio": 0.8}
TPR = {"metric": "tpr", "max_difference": 0.05}


@pytest.mark.parametrize(
    ("limit", "selected", "status"),
    [
        (RATIO, 60, "ok"),
        (RATIO, 59, "breach"),
        ({"max_difference": 0.05}, 70, "ok"),
        ({"max_difference": 0.05}, 69, "breach"),
        ({"min": 0.57}, 57, "ok"),
        ({"min": 0.57}, 56, "breach"),
        ({"max": 0.29}, 29, "ok"),
        ({"max": 0.29}, 30, "breach"),
        ({"min_ratio": 0.8, "max_difference": 0.1}, 62, "breach"),
    ],
)
def test_exactly_on_a_limit_passes(limit, selected, status):
    assert statuses(limit, row(selected, 100, sex="F"), row(75, 100, sex="M"))["F"] == status


RACES = row(20, 100, race="A"), row(120, 300, race="B"), row(30, 50, race="C"), row(9, 9, race="D")


@pytest.mark.parametrize(
    ("reference", "chosen", "value"),
    [
        ("best", {"race": "C"}, 0.6),
        ("highest", {"race": "C"}, 0.6),
        ("lowest", {"race": "A"}, 0.2),
        ("largest", {"race": "B"}, 0.4),
        ("overall", "overall", 179 / 459),
        ({"race": " b "}, {"race": "B"}, 0.4),
    ],
)
def test_references_are_picked_among_groups_that_are_large_enough(reference, chosen, value):
    found = judge(RATIO | {"by": ["race"], "reference": reference}, *RACES)
    assert (found["A"]["reference"], found["A"]["reference_value"]) == (chosen, value)
    assert found["A"]["ratio"] == pytest.approx(0.2 / value)
    assert found["D"]["reason"] == "too few decisions: 9 (min_group_size is 30)"


@pytest.mark.parametrize(
    ("metric", "favourable", "best"),
    [
        ("selection_rate", "positive", "F"),
        ("selection_rate", "negative", "M"),
        ("favourable_rate", "negative", "M"),
        ("ppr", "negative", "M"),
        ("fpr", "positive", "M"),
        ("fnr", "positive", "F"),
        ("fdr", "positive", "M"),
        ("for", "positive", "F"),
        ("predictive_parity", "positive", "M"),
    ],
)
def test_best_depends_on_the_metric_and_on_what_is_favourable(metric, favourable, best):
    rows = row(tp=90, fn=10, fp=50, tn=50, sex="F"), row(tp=60, fn=40, fp=10, tn=90, sex="M")
    found = judge(RATIO | {"metric": metric}, *rows, favourable=favourable)
    assert found["F"]["reference"] == {"sex": best}


def test_adverse_ignores_a_group_that_does_better():
    rule = RATIO | {"by": ["race"], "reference": {"race": "B"}}
    assert statuses(rule, *RACES[:3]) == {"A": "breach", "B": "ok", "C": "breach"}
    assert statuses(rule | {"direction": "adverse"}, *RACES[:3])["C"] == "ok"


def test_a_reference_that_names_part_of_an_intersection_is_the_best_that_fits():
    rows = [
        row(50, 100, sex="F", race="W"),
        row(60, 100, sex="M", race="W"),
        row(90, 100, sex="F", race="B"),
    ]
    found = judge(RATIO | {"by": [["sex", "race"]], "reference": {"race": "W"}}, *rows)
    assert (found["B F"]["by"], found["B F"]["reference"]) == (
        ["race", "sex"],
        {"race": "W", "sex": "M"},
    )


def test_a_group_with_no_positive_labels_has_no_tpr_and_no_gap():
    found = judge(TPR, row(tn=80, fp=20, sex="F"), row(tp=80, fn=20, sex="M"))
    assert [found["F"][key] for key in ("status", "value", "difference")] == ["unknown", None, None]
    assert "no positive labels" in found["F"]["reason"]
    assert found["M"]["status"] == "unknown"


def test_a_reference_of_zero_is_beyond_any_ratio_unless_both_are_zero():
    rule = {"metric": "fpr", "min_ratio": 0.01}
    found = judge(rule, row(fp=1, tn=99, sex="F"), row(tn=100, sex="M"))["F"]
    assert (found["status"], found["ratio"], found["difference"]) == ("breach", None, 0.01)
    assert statuses(rule, row(tn=99, sex="F"), row(tn=100, sex="M")) == {"F": "ok", "M": "ok"}


def test_gaps_of_opposite_sign_do_not_cancel():
    rows = row(tp=70, fn=30, fp=40, tn=60, sex="F"), row(tp=90, fn=10, fp=20, tn=80, sex="M")
    found = verdict_list(TPR | {"metric": "equalized_odds"}, *rows)
    assert [(v["metric"], v["status"], v["difference"]) for v in found[:2]] == [
        ("tpr", "breach", -0.2),
        ("fpr", "breach", 0.2),
    ]


@pytest.mark.parametrize(
    ("rule", "rows", "reason"),
    [
        (RATIO, [], "no decisions in the window"),
        (RATIO, [row(5, 50, sex="F", hours_ago=168)], "no decisions in the window"),
        (RATIO | {"delay": "30d"}, [row(5, 50, sex="F")], "leaves out the last 30 days"),
        (RATIO, [row(5, 50)], "(unknown)"),
        (RATIO, [row(5, 50, sex="F")], "only one group"),
        (RATIO | {"reference": "overall"}, [row(5, 50, sex="F")], "only one group"),
        (RATIO | {"reference": {"sex": "X"}}, [row(5, 50, sex="F"), row(5, 50, sex="M")], "sex X"),
        (RATIO, [row(5, 50, sex="F"), row(5, 50, sex="M"), row(0, 101)], "max_unknown_share"),
        (TPR, [row(0, 900, tp=90, sex="F"), row(0, 90, tp=90, sex="M")], "label coverage"),
        (TPR, [row(tp=50, fn=50, sex="F"), row(0, 90, tp=90, sex="M")], "label coverage"),
    ],
)
@pytest.mark.parametrize("evidence", ["observed", "significant"])
def test_not_knowing_is_an_answer_with_a_reason(rule, rows, reason, evidence):
    found = verdict_list(rule | {"evidence": evidence}, *rows)
    assert {(v["status"], reason in v["reason"]) for v in found} == {("unknown", True)}


def test_coverage_is_asked_only_of_the_side_that_a_metric_reads():
    rows = row(10, 510, tp=60, fp=30, sex="F"), row(0, 500, tp=90, fp=10, sex="M")
    assert statuses(TPR | {"metric": "precision"}, *rows) == {"F": "breach", "M": "ok"}
    assert statuses(TPR | {"metric": "accuracy"}, *rows) == {"F": "unknown", "M": "unknown"}


def test_unknown_and_overflow_are_neither_reference_nor_subject():
    rows = row(50, 100, sex="F"), row(50, 100, sex="M"), row(40, 40), row(0, 40, sex="(overflow)")
    assert statuses(RATIO | {"max_rejected_share": 1}, *rows) == {"F": "ok", "M": "ok"}


def test_lag_and_unknown_people_take_back_an_ok_but_not_a_breach():
    rows = row(10, 100, sex="F"), row(50, 100, sex="M")
    assert statuses(RATIO, *rows, caught_up_at=NOW - 300) == {"F": "breach", "M": "ok"}
    assert statuses(RATIO, *rows, caught_up_at=NOW - 301) == {"F": "breach", "M": "unknown"}
    assert statuses(RATIO, *rows, row(0, 201)) == {"F": "breach", "M": "unknown"}


def test_the_window_ends_at_the_bucket_edge_after_now_less_the_delay():
    rows = [row(1, 2**hours, hours_ago=hours) for hours in range(7)]
    (found,) = verdict_list({"by": None, "window": "3h", "delay": "2h"}, *rows)
    assert (found["from"], found["to"]) == ("2026-03-02T07:00:00Z", "2026-03-02T10:00:00Z")
    assert found["size"] == 4 + 8 + 16


def test_where_filters_and_each_judges_three_hundred_segments_alone():
    rows = []
    for n in range(300):
        rate = 20 + n % 60
        rows.append(row(rate, 100, sex="M", race=f"e{n}", model_version="2"))
        rows.append(
            row(rate // 2 if n == 7 else rate, 100, sex="F", race=f"e{n}", model_version="2")
        )
        rows.append(row(0, 100, sex="F", race=f"e{n}", model_version="1"))
    found = judge(RATIO | {"each": ["race"], "where": {"model_version": [2]}}, *rows)
    assert len(found) == 600
    assert [name for name, verdict in found.items() if verdict["status"] != "ok"] == ["e7 F"]
    assert found["e7 F"]["reference_value"] == 0.27


def test_segments_that_overflowed_are_not_judged_as_one():
    rows = row(0, 100, sex="F", race="(overflow)"), row(90, 100, sex="M", race="(overflow)")
    assert "max_values" in judge(RATIO | {"each": ["race"]}, *rows)["(overflow)"]["reason"]


def test_a_rule_with_no_limit_only_reports():
    found = judge({}, row(10, 100, sex="F"), row(50, 100, sex="M"))["F"]
    assert (found["status"], found["ratio"], found["limits"]) == ("ok", 0.2, {})


def test_a_summary_never_rounds_a_breach_onto_its_limit():
    found = judge(RATIO, row(3998, 10_000, sex="F"), row(5000, 10_000, sex="M"))
    assert "at 0.7996 times" in found["F"]["summary"]
