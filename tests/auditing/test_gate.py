"""The release gate asks who lost ground."""

import json

import numpy as np
import pandas as pd
import pytest

import fairgauge
from fairgauge.policy.measurement.shortfall import shortfall_change
from support.project import policy_text, run

SIZE = 200


def selections(groups="FM", **models):
    """For each model, the percentage of each group that it selects."""
    columns = {
        name: [int(row < percent * SIZE / 100) for percent in percents for row in range(SIZE)]
        for name, percents in models.items()
    }
    return pd.DataFrame({"sex": np.repeat([*groups], SIZE), **columns})


def gate(frame, attributes="sex", **options):
    usual = {"decision": "new", "champion": "old", "max_change": 0.02, "favourable": "positive"}
    return json.loads(fairgauge.audit(frame, attributes, **usual | options).render("json"))


def breaches(result):
    return [verdict for verdict in result["verdicts"] if verdict["status"] == "breach"]


def losers(result):
    return {
        (verdict["metric"], *verdict["worse_off"]["group"].values()) for verdict in breaches(result)
    }


def outcome(result):
    (candidate,) = result["gate"]
    return candidate["outcome"]


@pytest.fixture
def command(tmp_path):
    def command(frame, *options):
        frame.to_csv(tmp_path / "log.csv", index=False)
        columns = "-a", "sex", "--decision", "new", "--champion", "old"
        return run("audit", tmp_path / "log.csv", *columns, "--max-change", 0.02, *options)

    return command


@pytest.mark.parametrize(
    ("new", "change", "loser"),
    [
        ((50, 55), -0.05, None),
        ((50, 50), -0.10, None),
        ((38, 50), 0.02, None),
        ((20, 30), 0.00, None),
        ((52, 50), 0.02, None),
        ((37, 50), 0.03, "F"),
        ((40, 53), 0.03, "F"),
        ((53, 50), 0.03, "M"),
        ((60, 50), 0.10, "M"),
    ],
)
def test_a_shortfall_may_grow_by_the_limit_and_no_more(command, new, change, loser):
    options = "--favourable", "positive", "--fail-on", "breach", "--format", "json"
    printed = command(selections(old=(40, 50), new=new), *options)
    result = json.loads(printed.out)
    assert result["verdicts"][1]["change"] == pytest.approx(change)
    assert losers(result) == ({("selection_rate", loser)} if loser else set())
    assert (printed.status, outcome(result)) == ((1, "failed") if loser else (0, "passed"))


@pytest.mark.parametrize("shown", ["table", "html"])
def test_a_gap_that_changes_sign_fails_and_the_report_opens_with_who_changed(command, shown):
    frame = selections(old=(65, 50), new=(36, 50))
    text = command(frame, "--favourable", "positive", "--format", shown).out
    opening = text[text.index("The gate failed.") : text.index("M group")]
    assert "the F group (sex) changed most" in opening
    assert "from 65.0% under old to 36.0%" in opening
    assert "In the selection rate, the F group (sex) lost ground by more than the 0.02" in opening
    assert "-0.290" in text


def test_the_record_names_the_side_and_both_of_its_shortfalls():
    (breach,) = breaches(gate(selections(old=(65, 50), new=(36, 50))))
    assert breach["group"] == {"sex": "M"}
    assert breach["shortfall"] == {"group": {"sex": "F"}, "before": 0, "after": pytest.approx(0.14)}
    assert (breach["baseline"]["reference_value"], breach["reference_value"]) == (0.65, 0.36)
    assert breach["own_change"] == 0


def test_which_way_is_better_says_who_lost_but_never_whether():
    frame = selections(old=(65, 50), new=(36, 50))
    assert losers(gate(frame, favourable="negative")) == {("selection_rate", "M")}
    unstated = gate(frame, favourable=None)
    (breach,) = breaches(unstated)
    assert (breach["worse_off"], breach["higher"]) == (None, {"sex": "M"})
    assert "ground" not in breach["summary"] + unstated["gate"][0]["summary"]


def test_more_false_flags_are_ground_lost():
    frame = selections(old=(10, 10), new=(10, 30)).assign(label=[0, 0, 0, 1] * (SIZE // 2))
    assert ("fpr", "M") in losers(gate(frame, favourable="negative"))


def test_the_best_group_of_either_model_is_a_reference_under_both():
    # Against A, the champion's best, neither moves by more than the limit.
    frame = selections("ABC", old=(50, 50, 40), new=(50, 52, 38))
    assert outcome(gate(frame, reference={"sex": "A"})) == "passed"
    (breach,) = breaches(gate(frame, reference="best"))
    assert (breach["group"], breach["reference"]) == ({"sex": "C"}, {"sex": "B"})
    assert (breach["baseline"]["reference"], breach["change"]) == ({"sex": "B"}, 0.04)


def test_groups_that_trade_places_at_the_top_are_one_breach():
    result = gate(selections(old=(60, 50), new=(50, 60)), reference="best")
    assert [verdict["worse_off"]["group"] for verdict in breaches(result)] == [{"sex": "F"}]


def test_without_a_direction_the_best_group_may_be_at_either_end():
    frame = selections("ABC", old=(60, 50, 40), new=(60, 58, 40))
    assert outcome(gate(frame, reference="best")) == "passed"
    assert outcome(gate(frame, reference="best", favourable=None)) == "failed"
    unchanged = selections("ABC", old=(60, 50, 40), new=(60, 50, 40))
    assert outcome(gate(unchanged, reference="best", favourable=None)) == "passed"


def test_a_control_is_applied_to_both_models():
    # The candidate selects fewer in one band, which holds most women and few men.
    band = ["low"] * 160 + ["high"] * 40 + ["low"] * 40 + ["high"] * 160
    frame = selections().assign(band=band, old=[1, 0, 1, 0] * 100)
    frame["new"] = np.where(frame["band"] == "low", [1, 0, 0, 0] * 100, frame["old"])
    assert outcome(gate(frame)) == "failed"
    assert outcome(gate(frame, control_for="band")) == "passed"


def test_groups_by_probability_are_gated_as_estimates():
    frame = selections(old=(50, 50), new=(20, 50))
    p = np.where(frame.pop("sex") == "F", 0.95, 0.05)
    probability = {"sex": {"F": "p", "M": "q"}}
    result = gate(frame.assign(p=p, q=1 - p), probability=probability)
    assert losers(result) == {("selection_rate", "F")}
    assert "estimated" in result["gate"][0]["summary"]


def test_estimated_error_rates_are_gated():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": [*"FM"] * 3000, "old": random.random(6000)})
    frame["label"] = (random.random(6000) < frame["old"]).astype(int)
    frame["new"] = np.where(frame["sex"] == "F", frame["old"] ** 2, frame["old"])
    options = {"decision": None, "score": "new", "threshold": 0.5, "estimate_labels": frame}
    result = gate(frame.drop(columns="label"), **options)
    assert ("tpr", "F") in losers(result)
    assert all(verdict["estimated"] for verdict in breaches(result) if verdict["metric"] == "tpr")


def test_each_class_is_gated():
    frame = selections(old=(60, 50), new=(40, 50))
    for name in ("old", "new"):
        frame[name] = np.where(frame[name], "approve", "refer")
    frame.loc[frame.index % SIZE >= 180, ["old", "new"]] = "deny"
    result = gate(frame, classes="approve,refer,deny", favourable="approve")
    approve, refer = breaches(result)
    assert (approve["class"], approve["worse_off"]["group"]) == ("approve", {"sex": "F"})
    assert (refer["class"], refer["worse_off"]) == ("refer", None)  # It may be better or worse.


def test_a_value_is_gated_in_its_own_units(tmp_path):
    frame = selections().assign(old=np.tile(np.arange(100, 100 + SIZE), 2))
    frame["new"] = frame["old"] + np.where(frame["sex"] == "F", 6, 0)
    options = {"decision": None, "value": "new", "favourable": "lower"}
    assert outcome(gate(frame, max_change=6, **options)) == "passed"
    result = gate(frame, max_change=5, **options)
    assert losers(result) == {("mean", "F")}
    assert "its mean went from 199.5 under old to 205.5" in result["gate"][0]["summary"]
    assert [(v["model"], v["champion"], v["change"]) for v in breaches(result)] == [
        ("new", "old", 6)
    ]

    rule = {"metric": "mean", "of": "new", "max_difference": 50}
    (rules := tmp_path / "policy.yaml").write_text(policy_text(rule))
    assert losers(gate(frame, max_change=5, rules=rules, **options)) == {("mean", "F")}
    frame.loc[0, "new"] = None
    assert outcome(gate(frame, max_change=50, **options)) == "undecided"


def test_a_model_cannot_pass_by_leaving_rows_or_a_whole_group_out():
    frame = selections("ABC", old=(50, 50, 50), new=(50, 50, 50)).astype({"new": object})
    for rows, reason in ((1, "it decided 199 of"), (SIZE, "nobody in this group")):
        frame.loc[3 * SIZE - rows :, "new"] = "skip"
        result = gate(frame, missing="skip")
        (unknown,) = (verdict for verdict in result["verdicts"] if verdict["status"] == "unknown")
        assert (unknown["group"], outcome(result)) == ({"sex": "C"}, "undecided")
        assert reason in unknown["reason"]


def test_lost_rows_forbid_a_pass_but_hide_no_breach():
    for new, expected in (((40, 50), "undecided"), ((20, 50), "failed")):
        frame = selections(old=(40, 50), new=new).astype({"old": "Int64", "new": "Int64"})
        frame.loc[frame.index % SIZE >= 190, ["old", "new"]] = None
        assert outcome(gate(frame)) == expected


def test_one_group_alone_does_not_pass():
    assert outcome(gate(selections("F", old=[50], new=[20]))) == "undecided"


def test_with_a_policy_the_candidate_must_also_keep_its_limits(tmp_path):
    (rules := tmp_path / "policy.yaml").write_text(policy_text({"min_ratio": 0.8}))
    result = gate(selections(old=(10, 50), new=(20, 50)), rules=rules)
    assert {(v["model"], v["policy"]) for v in breaches(result)} == {("new", "fairness")}
    assert "outside the limits of policy fairness" in result["gate"][0]["summary"]
    (rules := tmp_path / "policy.yaml").write_text(policy_text({"min": 0.1}))
    with pytest.raises(fairgauge.InputError, match="no rule limits a gap"):
        gate(selections(old=(10, 50), new=(20, 50)), rules=rules)


def test_each_candidate_has_its_own_outcome():
    frame = selections(old=(40, 50), good=(45, 50), bad=(30, 50))
    outcomes = gate(frame, decision=["good", "bad"])["gate"]
    assert [(o["model"], o["outcome"]) for o in outcomes] == [("good", "passed"), ("bad", "failed")]


@pytest.mark.parametrize(
    "options",
    [
        {"max_change": None},
        {"decision": "old"},
        {"max_change": -1},
        {"decision": None, "value": ["new", "sex"]},
        {"decision": None, "value": ["old", "new"], "favourable": ["higher", "lower"]},
    ],
)
def test_a_gate_that_means_nothing_is_refused(options):
    with pytest.raises(fairgauge.InputError, match=r"--champion|--max-change|--favourable"):
        gate(selections(old=(40, 50), new=(40, 50)), **options)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_the_one_side_that_is_named_is_the_one_whose_shortfall_grew_most(lower_is_better):
    before, after = np.random.default_rng(1).integers(-3, 4, (2, 500))
    behind = 1 if lower_is_better else -1
    of_group, of_reference = (
        np.maximum(side * after, 0) - np.maximum(side * before, 0) for side in (behind, -behind)
    )
    change = shortfall_change(before, after, lower_is_better)
    assert (change.growth == np.where(change.is_of_group, of_group, of_reference)).all()
    assert (change.exceeds(1) == (np.maximum(of_group, of_reference) > 1)).all()


def test_a_pass_names_a_pair_that_moved_apart_and_was_not_compared():
    frame = selections("ABC", old=(50, 90, 90), new=(50, 52, 90))
    (passed,) = gate(frame, reference={"sex": "A"})["gate"]
    assert passed["outcome"] == "passed"
    assert "No shortfall between a group and its reference grew" in passed["summary"]
    assert "does not compare the B group (sex) with the C group (sex)" in passed["summary"]
    assert outcome(gate(frame, reference={"sex": "C"})) == "failed"

    steady = selections("ABC", old=(50, 90, 90), new=(50, 88, 90))
    assert "does not compare" not in gate(steady, reference={"sex": "A"})["gate"][0]["summary"]


def test_a_pass_says_that_a_policy_s_limit_is_in_doubt(tmp_path):
    rule = {"min_ratio": 0.8, "evidence": "significant"}
    (rules := tmp_path / "policy.yaml").write_text(policy_text(rule))
    (passed,) = gate(selections(old=(38, 50), new=(38, 50)), None, rules=rules)["gate"]
    assert passed["outcome"] == "passed"
    assert "past a limit of policy fairness 1, which chance could explain" in passed["summary"]


def test_the_table_gives_nobody_a_shortfall_while_the_lower_side_may_be_favoured():
    frame = selections(old=(50, 50), new=(80, 50))
    options = {"decision": "new", "champion": "old", "max_change": 0.02}
    assert "Shortfall of" not in fairgauge.audit(frame, "sex", **options).render("html")
    stated = fairgauge.audit(frame, "sex", favourable="negative", **options)
    assert "Shortfall of" in stated.render("html")
