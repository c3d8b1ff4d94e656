"""A funnel is judged stage by stage, and from first to last."""

import csv
import io
import json
import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import fairgauge
from fairgauge import InputError
from support.project import run

STAGES = ["screen", "test", "interview", "offer"]
# How many applied, and then passed each stage.
LEAKY = {"F": (4000, 2200, 1210, 665, 360), "M": (5000, 3000, 1800, 1080, 648)}
EVEN = {"F": (1000, 500, 250, 125, 50), "M": (1200, 600, 300, 150, 60)}


def funnel(sizes=LEAKY, passed=1, failed=0, unreached=None):
    rows = [
        [sex]
        + [
            passed if person < after else failed if person < before else unreached
            for before, after in pairwise(counts)
        ]
        for sex, counts in sizes.items()
        for person in range(counts[0])
    ]
    return pd.DataFrame(rows, columns=["sex", *STAGES], dtype=object)


def audited(frame, stage=STAGES, **options):
    return fairgauge.audit(frame, "sex", stage=stage, favourable="positive", **options)


def counts(result):
    groups = result.funnel.groupby("group")
    return {group: (*rows["reached"][:1], *rows["passed"][:-1]) for group, rows in groups}


def statuses(result, group="F"):
    verdicts = result.verdicts.query("metric == 'selection_rate' and group == @group")
    return dict(zip(verdicts["model"], verdicts["status"], strict=True))


@pytest.fixture(scope="module")
def leaky():
    return audited(funnel())


def test_four_stages_that_pass_can_be_a_breach_from_first_to_last(leaky, tmp_path):
    assert statuses(leaky) == dict.fromkeys(STAGES, "ok") | {"overall": "breach"}
    funnel().to_csv(tmp_path / "log.csv", index=False)
    stages = [word for stage in STAGES for word in ("--stage", stage)]
    printed = run("audit", tmp_path / "log.csv", "-a", "sex", *stages, "--fail-on", "breach")
    assert printed.status == 1
    said = " ".join(printed.out.split())
    lead = "From screen to offer, the F group (sex) gets through at 0.69 times the rate of the M"
    assert said.count(lead) == 2
    assert "though every stage by itself is within it" in said
    assert "No one stage makes most of the gap" in said


def summary(result):
    return json.loads(result.render("json"))["funnel"]["summary"]


def test_the_gap_is_told_from_behind_also_where_that_side_is_the_reference(leaky):
    assert summary(audited(funnel(), reference={"sex": "F"})) == summary(leaky)


def test_a_stage_is_blamed_only_if_it_outweighs_all_the_others():
    harsh_test = EVEN | {"F": (1000, 480, 120, 58, 23)}
    assert "The stage test makes most of the gap" in summary(audited(funnel(harsh_test)))


def test_a_pass_overall_does_not_hide_a_stage_in_breach_nor_its_own_doubt():
    said = summary(audited(funnel(EVEN | {"F": (1000, 250, 200, 125, 50)})))
    assert "within the limit, but with too few people to be sure" in said
    assert "It is past the limit at screen and test, whatever the result overall" in said


def test_a_stage_that_few_take_is_not_out_of_order_and_one_that_nobody_takes_is_refused():
    frame = funnel({"F": (1000, 500, 500, 250, 100), "M": (1200, 600, 600, 300, 120)})
    frame.loc[frame.index % 20 != 0, "test"] = None
    frame.loc[400, ["test", "interview"]] = [0, None]
    assert audited(frame).funnel.query("model == 'overall'")["ratio"].tolist() == [1, 1]
    with pytest.raises(InputError, match="--stage test is blank in every row"):
        audited(frame.assign(test=None))


def test_the_ratios_multiply_in_every_format(leaky):
    (women, _) = json.loads(leaky.render("json"))["funnel"]["groups"]
    overall = (360 / 4000) / (648 / 5000)
    assert math.prod(step["ratio"] for step in women["stages"]) == pytest.approx(overall)
    assert women["overall"]["ratio"] == pytest.approx(overall)
    rows = {(r["model"], r["group"]): r for r in csv.DictReader(io.StringIO(leaky.render("csv")))}
    assert float(rows["offer", "F"]["funnel_ratio_so_far"]) == pytest.approx(overall)
    line = leaky.plot_funnel().figure.axes[0].lines[1]
    assert line.get_ydata()[-1] == pytest.approx(overall)


def test_those_who_did_not_reach_a_stage_are_not_lost(leaky):
    ledger = json.loads(leaky.render("json"))["models"][1]["ledger"]
    assert (ledger["counted"], ledger["left_out"], ledger["lost"]) == (5200, 3800, 0)
    assert leaky.complete


def test_the_reference_stays_when_another_group_becomes_the_largest():
    result = audited(funnel({"F": (1000, 300, 200, 100, 50), "M": (900, 800, 600, 400, 200)}))
    assert {*result.verdicts["reference"]} == {"F"}


@pytest.mark.parametrize(
    ("passed", "failed", "unreached"),
    [
        (1, 0, 0),
        ("Pass", "FAIL", "n/a"),
        ("yes", "no", "not reached"),
        (True, False, None),
        ("hired", None, None),
        ("2026-03-01", None, None),
        ("2026-03-01 10:00:00", "rejected", "0000-00-00"),
        (pd.Timestamp("2026-03-01"), pd.NaT, pd.NaT),
    ],
)
def test_every_spelling_gives_the_same_counts(passed, failed, unreached):
    result = audited(funnel(EVEN, passed, failed, unreached).infer_objects())
    assert (counts(result), result.complete) == (EVEN, True)
    assert any("a blank counts as one" in note for note in result.notes) == pd.isna(failed)


def test_each_stage_has_its_own_words_and_unknown_ones_are_asked_about():
    frame = funnel(EVEN)
    frame["test"] = frame["test"].map({1: "2", 0: "1"}).fillna("0")
    frame["offer"] = frame["offer"].map({1: "hired", 0: "rejected"})
    with pytest.raises(InputError, match="--stage test holds '2'; say what each is"):
        audited(frame)
    assert counts(audited(frame, positive="test=2")) == EVEN
    with pytest.raises(InputError, match="--negative 'gone' has no effect"):
        audited(frame, positive="test=2", negative="gone")


@pytest.mark.parametrize("waiting", [None, "pending"])
def test_no_ok_rests_on_people_who_are_still_waiting(waiting):
    frame = funnel(EVEN)
    frame.loc[1060:1069, "offer"] = waiting  # Under 1% of the men, but 10 beside 60 offers.
    frame.loc[44:49, "offer"] = 0
    result = audited(frame)
    assert not result.complete
    assert statuses(result) == dict.fromkeys(STAGES[:3], "ok") | dict.fromkeys(
        ["offer", "overall"], "unknown"
    )
    assert result.funnel.query("group == 'M'")["reached"].tolist() == [1200, 600, 300, 140, 1190]


def test_a_withdrawal_can_be_left_out():
    frame = funnel(EVEN)
    frame.loc[200:209, "interview"] = "withdrew"
    result = audited(frame, missing="withdrew")
    assert result.complete
    assert result.funnel.query("group == 'F'")["reached"].tolist() == [1000, 500, 240, 125, 990]


def test_someone_who_skipped_a_stage_got_through_it():
    frame = funnel(EVEN)
    frame.loc[[0, 1, 200], "test"] = None  # The last of them fails the interview.
    frame.loc[2, "test"] = 0
    result = audited(frame)
    assert (counts(result), result.complete) == (EVEN, True)
    assert any("4 counted without a part: they have no pass in test" in n for n in result.notes)


@pytest.mark.parametrize("spelling", [(1, 0, None), (1, 0, 0), ("2026-03-01", None, None)])
def test_stages_in_the_wrong_order_are_refused(spelling):
    with pytest.raises(InputError, match="give --stage interview before --stage offer"):
        audited(funnel(EVEN, *spelling), ["screen", "test", "offer", "interview"])


def test_tests_that_stand_side_by_side_are_no_funnel():
    draws = np.random.default_rng(0).integers(0, 2, (400, 3))
    with pytest.raises(InputError, match="one does not lead to the other"):
        audited(pd.DataFrame(draws, columns=["sex", "a", "b"]), ["a", "b"])


def test_a_stage_may_be_called_overall():
    frame = funnel(EVEN).rename(columns={"offer": "overall"})
    result = audited(frame, [*STAGES[:3], "overall"])
    assert [*statuses(result)][-2:] == ["overall (stage 4)", "overall"]


def test_stages_that_everybody_or_nobody_passes():
    result = audited(funnel({"F": (400, 400, 200, 0, 0), "M": (500, 500, 250, 0, 0)}))
    assert counts(result) == {"F": (400, 400, 200, 0, 0), "M": (500, 500, 250, 0, 0)}
    assert result.funnel.query("group == 'F'")["ratio"].tolist()[:2] == [1, 1]
    assert result.verdicts.query("model == 'offer'")["status"].eq("unknown").all()


def test_a_group_that_dwindles_is_still_judged_from_first_to_last():
    result = audited(funnel({"F": (400, 100, 20, 0, 0), "M": (500, 400, 300, 200, 100)}))
    assert (statuses(result)["interview"], statuses(result)["overall"]) == ("unknown", "breach")
    assert result.funnel.query("group == 'F'")["ratio_so_far"].tolist()[-2:] == [0, 0]


def test_only_each_persons_latest_row_goes_through_the_funnel():
    frame = funnel(EVEN).rename_axis("person").reset_index()
    earlier = frame.assign(screen=1, test=1, interview=None, offer=None)
    assert counts(audited(pd.concat([earlier, frame]), subject="person")) == EVEN


def test_weighted_ratios_multiply_too():
    frame = funnel(EVEN)
    frame["weight"] = np.where((frame["sex"] == "F") & (frame["offer"] == 1), 0.5, 1)
    *_, last, overall = audited(frame, weight="weight").funnel.query("group == 'F'").itertuples()
    assert last.ratio_so_far == pytest.approx(overall.ratio)
    assert overall.ratio == pytest.approx((25 / 975) / (60 / 1200))


def test_a_search_looks_into_each_stage():
    frame = funnel(EVEN).assign(team=np.resize([*"abcd"], 2200))
    is_harmed = (frame["sex"] == "F") & (frame["team"] == "a") & (frame["screen"] == 1)
    frame.loc[is_harmed, ["test", "interview", "offer"]] = 0, None, None
    found = audited(frame, search=True, within="team").verdicts.query("status == 'breach'")
    assert ("test", "team=a") in {*zip(found["model"], found["segment"], strict=True)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stage": ["offer"]}, "give one stage as --decision"),
        ({"stage": ["offer", "Offer"]}, "names offer twice"),
        ({"stage": ["sex", "offer"]}, "a stage and an attribute"),
        ({"decision": "offer"}, "--stage does not go with --decision"),
        ({"score": "offer"}, "--stage does not go with --score"),
        ({"label": "offer"}, "--stage does not go with --label"),
        ({"value": "offer"}, "--stage does not go with --value"),
        ({"model_column": "offer"}, "--stage does not go with --model-column"),
        ({"champion": "offer", "max_change": 0.1}, "--stage does not go with --champion"),
    ],
)
def test_what_has_no_meaning_for_a_funnel_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        audited(funnel(EVEN), **options)
