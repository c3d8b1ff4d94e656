"""`baseline: previous_version`: who is held against whom, what is a breach, and how alerts end."""

import numpy as np
import pytest
from pytest import approx

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.backtest import backtest
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import evaluate
from fairgauge.policy.evaluate.ordering import VerdictIndex, worst_first
from fairgauge.policy.evaluate.records import from_record, to_record
from fairgauge.policy.evaluate.waiting import waiting_rules
from fairgauge.policy.spec.diff import diff_policies
from fairgauge.policy.spec.versions import PolicyFile
from support.project import DAY, HOUR, policy_text

START = 20_000 * DAY
STEP = 6 * HOUR
MODELS = {"hiring": Model(attributes=["sex", "region"], favourable="positive", bucket="6h")}
CANARY = {
    "baseline": "previous_version",
    "max_change": 0.05,
    "evidence": "significant",
    "window": "8d",
}
EVEN, HARMFUL = {"F": 0.5, "M": 0.5}, {"F": 0.12, "M": 0.5}


def policy(**keys):
    return PolicyFile.parse(policy_text(CANARY | keys), "policy.yaml")


def serves(version, first, last, each_step=1000, rates=EVEN, **attributes):
    """A version's decisions from one day to another: so many of each group in each step."""
    total, buckets = Counts(), np.arange(START + first * DAY, START + last * DAY, STEP)
    for sex, rate in rates.items():
        values = attributes | {"sex": sex, "model_version": version}
        cell = tuple(sorted((name, value) for name, value in values.items() if value))
        size = each_step[sex] if isinstance(each_step, dict) else each_step
        for decision, n in enumerate([size - round(size * rate), round(size * rate)]):
            total += Counts.from_columns([cell], cell=0, decision=decision, bucket=buckets, n=n)
    return total


def assessed(traffic, day, **keys):
    counts = {"hiring": sum(traffic, Counts())}
    return evaluate([policy(**keys).policy], MODELS, counts, START + day * DAY)


def findings(traffic, day=20, **keys):
    return findings_of(assessed(traffic, day, **keys))


def alerts(traffic, last, **keys):
    counts = {"hiring": sum(traffic, Counts())}
    return backtest([policy(**keys)], MODELS, counts, START, START + last * DAY)


def worst(traffic, **keys):
    return worst_first(findings(traffic, **keys))[0]


def test_a_canary_that_the_pooled_ratio_hides_is_a_breach_that_names_both_versions():
    found = worst([serves("v9", 0, 20), serves("v10", 19, 20, 50, HARMFUL)])
    assert (found.status, found.segment) == ("breach", {"model_version": "v10"})
    assert (found.worse_off.group, found.change) == ({"sex": "F"}, approx(0.38))
    assert found.summary == (
        "For model_version v10, the F group (sex) lost ground to the M group in the last 8 days: "
        "its favourable rate went from 50.0% under version v9 to 12.0% (of 200 decisions), and "
        "that of the M group went from 50.0% under version v9 to 50.0% (of 200 decisions). Its "
        "shortfall grew by 0.380, from 0.000 to 0.380; policy fairness 1 allows a shortfall to "
        "grow by 0.05. That is the version's doing only if traffic is split at random."
    )
    record = to_record(found)
    assert (record["previous_version"], record["own_change"]) == ("v9", approx(-0.38))
    assert from_record(record) == found


def test_a_limit_that_a_low_rate_can_hardly_break_gives_no_ok():
    traffic = [
        serves("v9", 0, 20, rates={"F": 0.05, "M": 0.05}),
        serves("v10", 16, 20, 500, {"F": 0.012, "M": 0.05}),
    ]
    assert {found.status for found in findings(traffic)} == {"unknown"}
    assert "could lose half of it and still pass a max_change of 0.05" in worst(traffic).summary
    assert worst(traffic, max_change=0.01).status == "breach"


@pytest.mark.parametrize(
    ("before", "after", "status", "growth", "behind"),
    [
        (0.7, 0.3, "breach", 0.2, "F"),  # From ahead to behind.
        (0.3, 0.7, "breach", 0.2, "M"),
        (0.2, 0.4, "ok", -0.2, "F"),  # A gap that shrinks.
        (0.8, 0.47, "ok", 0.03, "F"),  # It moved far, but is hardly behind.
        (0.2, 0.17, "ok", 0.03, "F"),  # It is far behind, but hardly moved.
        (0.4, 0.35, "ok", 0.05, "F"),  # Exactly on the limit.
        (0.4, 0.34, "watch", 0.06, "F"),
    ],
)
@pytest.mark.parametrize("reference", ["best", {"sex": "M"}, {"sex": "F"}])
def test_only_a_shortfall_that_grows_is_a_breach(before, after, status, growth, behind, reference):
    traffic = [
        serves("a", 0, 20, rates={"F": before, "M": 0.5}),
        serves("b", 16, 20, 100, {"F": after, "M": 0.5}),
    ]
    assessments = assessed(traffic, 20, reference=reference)
    found, index = worst_first(findings_of(assessments))[0], VerdictIndex(assessments)
    assert (found.status, found.change) == (status, approx(growth))
    assert found.shortfall.group == found.worse_off.group == {"sex": behind}
    assert found.interval[0] < growth < found.interval[1]
    assert index.verdict(index.worst_first[0]).group == found.group
    assert np.nanmax(np.abs(assessments[0].judgements[0].change)) == approx(abs(growth))


ROLLOUTS = {
    "three at once": (
        [("v1", 0, 20), ("v2", 15, 20, 50), ("v3", 18, 20, 50)],
        {"v2": "v1", "v3": "v1"},
    ),
    "after a failed canary": (
        [("c9", 0, 20), ("b2", 14, 16, 50), ("a7", 16, 20, 50)],
        {"a7": "c9"},
    ),
    "after a promotion": (
        [("v1", 0, 14), ("v2", 13, 20), ("v3", 18, 20, 50)],
        {"v2": "v1", "v3": "v2"},
    ),
    "a first load": ([("b", 18, 20), ("a", 18, 20, 50)], {"a": "b"}),
    "a first load of equals": ([("b", 18, 20), ("a", 18, 20)], {"a": "b", "b": "a"}),
    "a first load that ramps up": ([("b", 15, 17), ("a", 15, 17, 50), ("a", 17, 20)], {"a": "b"}),
    "a long canary": ([("v1", -40, 20), ("v2", -30, 20, 50)], {"v2": "v1"}),
    "a wrong clock": ([("v2", 6, 6.25, 1), ("v1", 7, 20), ("v2", 15, 20, 3000)], {"v2": "v1"}),
    "a stray name": ([("v1", 0, 20), ("v7", 19, 19.25, 1)], {}),
    "a stray after a rollback": ([("v1", 0, 20), ("v2", 14, 16, 50), ("v2", 19.75, 20, 1)], {}),
    "a quick rollback": ([("v1", 0, 15), ("v2", 15, 17), ("v1", 17, 20)], {}),
    "an old name comes back": ([("v1", 0, 8), ("v2", 8, 18), ("v1", 18, 20)], {"v1": "v2"}),
    "a cut-over": ([("v1", 0, 17), ("v2", 17, 20)], {"v2": "v1"}),
    "an old cut-over": ([("v1", 0, 10), ("v2", 10, 20)], {}),
    "a shadow": (
        [("v1", 0, 20), ("shadow", 10, 20, 1010), ("v2", 18, 20, 50)],
        {"shadow": "v1", "v2": "v1"},
    ),
    "only the canary is named": ([(None, 0, 20), ("v2", 18, 20, 50)], {"v2": "(unknown)"}),
    "some never have a version": ([("v1", 0, 20), (None, 0, 20, 2)], {}),
    "no version": ([(None, 0, 20)], {}),
    "no decisions": ([], {}),
}


@pytest.mark.parametrize("name", ROLLOUTS)
def test_the_decisions_own_times_say_which_version_replaces_which(name):
    stints, expected = ROLLOUTS[name]
    assessments = assessed([serves(*stint) for stint in stints], 20)
    found = findings_of(assessments)
    assert {f.segment["model_version"]: f.held_against for f in found} == expected
    assert all(finding.status == "ok" for finding in found)
    assert bool(waiting_rules(assessments)) == (not expected)


def test_among_a_thousand_versions_the_latest_is_held_against_the_one_before():
    cells = [
        (("model_version", f"{n * 7 % 1000:03}"), ("sex", s)) for n in range(1000) for s in "FM"
    ]
    cell = np.arange(2000).repeat(2)
    counts = Counts.from_columns(
        cells, cell=cell, decision=np.tile([0, 1], 2000), bucket=START + cell // 2 * STEP, n=50
    )
    held = {f.segment["model_version"]: f.held_against for f in findings([counts], 250)}
    assert held["993"] == "986"
    assert len(held) <= 5


def test_the_sentence_admits_what_weakens_the_comparison():
    incumbent = serves("v1", 0, 20)
    assert "not serve side by side" in worst([serves("v1", 0, 17), serves("v2", 17, 20)]).summary
    assert "not known that v2 is the newer" in worst([incumbent, serves("v2", 0, 20, 50)]).summary
    uneven = worst([incumbent, serves("v2", 16, 20, {"F": 100, "M": 300})])
    assert uneven.status == "ok"
    assert "traffic is not split at random" in uneven.summary


def test_a_new_version_that_does_not_name_itself_or_its_people_is_not_ok():
    incumbent = serves("v1", 0, 20, rates=EVEN | {"X": 0.5})
    assert worst([incumbent, serves(None, 18, 20, 50)]).status == "unknown"
    blind = [incumbent, serves("v2", 16, 20, 100, EVEN | {None: 0.5})]
    assert {finding.status for finding in findings(blind)} == {"unknown"}
    assert [alert.key.kind for alert in alerts(blind, 20)] == ["unknown"]


def test_a_very_different_mix_of_groups_loses_nobody_and_pages_nobody():
    rates = EVEN | {"X": 0.5}
    traffic = [serves("v1", 0, 20, {"F": 2000, "M": 2000, "X": 200}, rates)]
    traffic.append(serves("v2", 14, 20, {"F": 50, "M": 200, "X": 200}, rates))
    assert {finding.status for finding in findings(traffic)} == {"ok"}
    assert alerts(traffic, 20) == []


def test_control_for_mends_a_split_by_a_recorded_attribute():
    north = {"F": 0.3, "M": 0.5}
    traffic = [
        serves("v1", 0, 20, 200, north, region="north"),
        serves("v1", 0, 20, 2000, region="south"),
        serves("v2", 16, 20, 200, north, region="north"),
    ]
    assert worst(traffic).status == "breach"
    assert worst(traffic, each=["region"]).status == "ok"
    controlled = worst(traffic, control_for=["region"])
    assert (controlled.status, controlled.change) == ("ok", approx(0))
    elsewhere = [traffic[1], traffic[2]]
    assert worst(elsewhere, control_for=["region"]).status == "unknown"


def test_without_groups_it_is_the_value_itself_that_may_not_move():
    traffic = [serves("v1", 0, 20), serves("v2", 16, 20, 200, {"F": 0.7, "M": 0.7})]
    found = worst(traffic, by=None)
    assert (found.status, found.change) == ("breach", approx(0.2))
    assert "from 0.500 under version v1" in found.summary
    assert worst(traffic, by=None, direction="adverse").status == "ok"


def test_a_young_canary_is_unknown_and_an_even_rollout_pages_nobody():
    traffic = [serves("v1", 0, 14), serves("v2", 10, 13, 2), serves("v2", 13, 30)]
    assert worst(traffic, day=12).reason.startswith("too few decisions: 16")
    assert alerts(traffic, 30) == []


def test_a_rollback_retires_the_alert_in_about_a_day_and_for_good():
    (alert,) = alerts([serves("v1", 0, 30), serves("v2", 10, 12, 50, HARMFUL)], 30)
    assert alert.resolution == "retired"
    assert alert.fired_at - START <= 10.75 * DAY
    assert alert.resolved_at - START == 13.25 * DAY


def test_a_harmful_version_that_is_promoted_never_recovers():
    # The last of v1's decisions are as uneven as v2's, as chance could make them.
    traffic = [serves("v1", 0, 12), serves("v1", 12, 13, rates=HARMFUL)]
    traffic += [serves("v2", 10, 13, 50, HARMFUL), serves("v2", 13, 40, rates=HARMFUL)]
    (alert,) = (alert for alert in alerts(traffic, 40) if alert.key.kind == "breach")
    assert alert.state == "firing"


def test_the_alert_of_a_promoted_version_is_retired_once_that_is_replaced():
    traffic = [serves("v1", 0, 10), serves("v2", 10, 30, rates=HARMFUL), serves("v3", 30, 35)]
    (alert,) = alerts(traffic, 35)
    assert (alert.resolution, alert.resolved_at - START) == ("retired", 31.25 * DAY)
    assert "Version v3 is held against it, and so passes even if" in alert.outcome.summary


def test_a_canary_whose_clock_is_behind_is_named_while_the_rule_waits():
    (waiting,) = waiting_rules(assessed([serves("v1", 0, 20), serves("v2", 15, 18, 50)], 20))
    assert "Version v2 is not judged, since it stopped deciding by 2024-10-22" in waiting.summary


def test_versions_past_the_most_that_are_told_apart_are_unknown_for_good():
    (found,) = findings([serves("(overflow)", 0, 20)])
    assert found.status == "unknown"
    assert "mixes the versions after the model's first 1,000" in found.reason


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"baseline": "previous"}, "must be previous_version, a length of time"),
        ({"max_change": None}, "needs `max_change`"),
        ({"by": ["model_version"]}, "picks the versions itself"),
        ({"where": {"model_version": "v2"}}, "picks the versions itself"),
        ({"control_for": ["model_version"]}, "picks the versions itself"),
        ({"direction": "adverse"}, "already counts only ground that is lost"),
        ({"metric": "fpr", "estimate_labels": {"window": "30d", "delay": "30d"}}, "own labels"),
        ({"metric": "ppr", "evidence": "observed"}, "how traffic is split"),
    ],
)
def test_what_has_no_sound_meaning_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        policy(**keys)


def test_a_diff_names_the_baseline():
    lines = diff_policies(policy(baseline="30d").policy, policy().policy)
    assert "four-fifths: baseline: 30d -> previous_version" in lines
