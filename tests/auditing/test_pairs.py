"""`audit --pair`: whether the attribute alone changes the answer."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.weightstats import DescrStatsW

import fairgauge
from fairgauge.measure.tails import t_95, z_of_signs, z_of_t
from support.project import policy_text, run

MERIT = np.random.default_rng(0).normal(70, 12, 400).round(1)


def noisy(seed, shift=0.0):
    return (MERIT + np.random.default_rng(seed).normal(shift, 1, len(MERIT))).round(2)


def sets(column="grade", **by_name):
    """A row for each name and CV."""
    return pd.concat(
        pd.DataFrame({"cv": [f"cv{n}" for n in range(len(answers))], "name": name, column: answers})
        for name, answers in by_name.items()
    ).reset_index(drop=True)


def decisions(only_white, only_black, alike):
    white = [1] * only_white + [0] * only_black + [0, 1] * (alike // 2)
    black = [0] * only_white + [1] * only_black + [0, 1] * (alike // 2)
    return sets("decision", Black=black, White=white)


def audited(frame, attributes="name", **options):
    if "grade" in frame:
        options = {"value": "grade"} | options
    result = fairgauge.audit(frame, attributes, **{"pair": "cv"} | options)
    return json.loads(result.render("json"))


def black(report, **keys):
    wanted = {"group": {"name": "Black"}, **keys}
    return next(v for v in report["verdicts"] if wanted.items() <= v.items())


WHITE = {"reference": {"name": "White"}}
BIASED = sets(Black=noisy(1, -0.5), White=noisy(2))
FAIR = sets(Black=noisy(3), White=noisy(2))


def test_a_small_systematic_difference_is_a_breach_that_plain_rows_hide():
    assert not fairgauge.audit(BIASED, "name", value="grade").breached
    report, gaps = audited(BIASED), noisy(1, -0.5) - noisy(2)
    verdict = black(report)
    assert (verdict["status"], verdict["reference"]) == ("breach", {"name": "White"})
    assert verdict["pairs"] == {
        "count": 400,
        "against": (gaps < 0).sum(),
        "in_favour": (gaps > 0).sum(),
        "mean_difference": approx(gaps.mean()),
    }
    assert verdict["worst_pairs"][0]["id"] == f"cv{gaps.argmin()}"
    assert (verdict["worse_off"], verdict["higher"]) == (None, {"name": "White"})
    assert not report["disadvantages"] and "Black group is lower in" in verdict["summary"]


def test_which_way_is_better_says_whom_a_pair_is_against():
    higher, lower = (black(audited(BIASED, favourable=way, **WHITE)) for way in ("higher", "lower"))
    assert higher["pairs"]["against"] == lower["pairs"]["in_favour"] > lower["pairs"]["against"]
    assert lower["worse_off"]["group"] == {"name": "White"}


def test_values_agree_with_the_paired_t():
    verdict, gaps = black(audited(BIASED)), DescrStatsW(noisy(1, -0.5) - noisy(2))
    assert verdict["interval"] == approx(gaps.tconfint_mean())
    assert 2 * stats.norm.sf(verdict["z"]) == approx(gaps.ttest_mean()[1], rel=1e-6, abs=0)


@pytest.mark.parametrize(("against", "in_favour"), [(6, 0), (5, 0), (30, 16), (30, 14), (300, 90)])
def test_decisions_agree_with_mcnemar(against, in_favour):
    verdict = black(audited(decisions(against, in_favour, 400)))
    p = mcnemar([[200, against], [in_favour, 200]]).pvalue
    assert (verdict["pairs"]["against"], verdict["pairs"]["in_favour"]) == (against, in_favour)
    assert verdict["status"] == ("breach" if p < 0.05 else "ok")
    if p < 0.05:
        assert 2 * stats.norm.sf(verdict["z"]) == approx(p, rel=1e-6, abs=0)


def test_the_tails_are_those_of_scipy():
    for freedom in (1, 7, 400, 3_000_000):
        assert t_95(freedom) == approx(stats.t.ppf(0.975, freedom))
        for t in (0.1, 1.7, 30):
            assert z_of_t(-t, freedom) == approx(stats.norm.ppf(stats.t.sf(t, freedom)), rel=1e-5)
    p = stats.binom.sf(1_002_000 - 1, 2_000_000, 0.5)
    assert z_of_signs(1_002_000, 998_000) == approx(stats.norm.isf(p))
    assert 50 < z_of_signs(2500, 0) < 70  # Its p is too small for a float.


def test_no_difference_is_assured_only_if_no_pair_of_many_differs():
    fair = black(audited(FAIR, **WHITE))
    assert (fair["status"], fair["assured"]) == ("ok", False)
    assert "does not show that there is none" in fair["summary"]
    same = black(audited(sets(Black=MERIT, White=MERIT), **WHITE))
    assert (same["status"], same["assured"], same["worst_pairs"]) == ("ok", True, [])
    assert black(audited(decisions(0, 0, 100), **WHITE))["assured"] is False
    assert black(audited(decisions(5, 0, 30)))["status"] == "watch"
    assert black(audited(FAIR, evidence="observed", **WHITE))["status"] == "breach"


@pytest.mark.parametrize("limit", [{"min_ratio": 0.8}, {"max_standardized_difference": 0.2}])
def test_a_limit_that_is_given_allows_a_difference(limit):
    verdict = black(audited(BIASED, **limit))
    assert (verdict["status"], verdict["assured"], verdict["limits"]) == ("ok", True, limit)
    assert black(audited(sets(Black=MERIT * 0.78, White=MERIT), **limit))["status"] == "breach"


def test_a_policy_is_judged_in_pairs_in_each_segment(tmp_path):
    rule = {"model": "*", "metric": "mean", "of": "grade", "by": ["name"], "max_difference": 0.1}
    keys = {"each": ["job"], "reference": {"name": "White"}}
    (tmp_path / "p.yaml").write_text(policy_text(rule | keys))
    frame = pd.concat([BIASED.assign(job="cook"), FAIR.assign(job="clerk")])
    report = audited(frame, rules=tmp_path / "p.yaml")
    assert black(report, segment={"job": "cook"})["status"] == "breach"
    assert black(report, segment={"job": "clerk"})["status"] == "ok"


def test_more_runs_are_not_more_pairs():
    once, often = black(audited(BIASED)), black(audited(pd.concat([BIASED] * 7)))
    assert often["pairs"] == approx(once["pairs"])
    assert often["z"] == approx(once["z"])


def test_each_of_four_names_is_set_against_one():
    frame = sets(Asian=noisy(3), Black=noisy(1, -0.5), Latino=noisy(3), White=noisy(2))
    statuses = {v["group"]["name"]: v["status"] for v in audited(frame, **WHITE)["verdicts"]}
    assert statuses == {"Asian": "ok", "Black": "breach", "Latino": "ok", "White": "ok"}


def test_a_name_that_every_pair_has_is_the_reference():
    frame = sets(Black=noisy(1, 3), White=noisy(2))
    frame.loc[:149, "name"] = "Asian"
    verdict = black(audited(frame))
    assert (verdict["reference"], verdict["pairs"]["count"]) == ({"name": "White"}, 250)


def test_one_attributes_harm_is_not_laid_on_another():
    women = sets(Black=MERIT[:200] - 5, White=MERIT - 5).assign(sex="F")
    frame = pd.concat([women, sets(Black=MERIT, White=MERIT).assign(sex="M")])
    report = audited(frame, ["name", "sex"], reference={"name": "White", "sex": "M"})
    assert black(report)["pairs"]["mean_difference"] == 0
    assert black(report, group={"sex": "F"})["pairs"]["mean_difference"] == approx(-5)


def test_classes_and_error_rates_are_paired():
    white = np.resize(["hire", "hold", "reject"], 300)
    frame = sets("decision", Black=np.where(np.arange(300) < 30, "reject", white), White=white)
    verdict = black(audited(frame, classes="hire,hold,reject", **WHITE), **{"class": "hire"})
    assert (verdict["status"], verdict["pairs"]["against"]) == ("breach", 10)

    frame = decisions(20, 0, 380).assign(label=[1, 1, 0, 0] * 200)
    verdict = black(audited(frame, favourable="positive"), metric="tpr")
    assert verdict["pairs"] == {
        "count": 200,
        "against": 10,
        "in_favour": 0,
        "mean_difference": -0.05,
    }


def test_incomplete_pairs_are_lost_and_allow_no_ok():
    report = audited(FAIR[40:], **WHITE)
    (entry,) = report["models"][0]["ledger"]["entries"]
    assert entry["groups"] == [{"group": {"name": "White"}, "rows": 40}]
    assert "'cv0'" in entry["reason"] and not report["complete"]
    assert "40 of 400 pairs are incomplete" in black(report)["reason"]
    assert black(audited(BIASED[40:], **WHITE))["status"] == "breach"
    # Among three names no row is left alone, and the one that is missing still cannot pass.
    report = audited(sets(Black=noisy(3)[:300], Asian=noisy(3), White=noisy(2)), **WHITE)
    assert [v["status"] for v in report["verdicts"]] == ["ok", "unknown", "ok"]


def test_ids_as_people_type_them():
    frame = BIASED.copy()
    frame.loc[:99, "cv"] = " " + frame.cv.str.upper()
    assert black(audited(frame))["pairs"] == approx(black(audited(BIASED))["pairs"])
    distinct = pd.concat([BIASED, BIASED.assign(cv=BIASED.cv.str.upper())])
    assert black(audited(distinct))["pairs"]["count"] == 800
    frame.loc[[0, 1, 400], "cv"] = [None, "NA", "NA"]
    report = audited(frame)
    assert (black(report)["pairs"]["count"], report["models"][0]["ledger"]["lost"]) == (398, 4)


def test_differences_that_cancel_do_not_pass_in_silence():
    both_ways = black(audited(sets(Black=MERIT + np.resize([9, -9], 400), White=MERIT), **WHITE))
    assert both_ways["status"] == "ok" and "cancels in the mean" in both_ways["summary"]
    mostly_lower = sets(Black=MERIT + np.resize([9] + [-1] * 9, 400), White=MERIT)
    assert (
        "lower than the reference in 360 pairs" in black(audited(mostly_lower, **WHITE))["reason"]
    )


def test_too_few_pairs_are_unknown_however_many_rows_they_have():
    verdict = black(
        audited(pd.concat([sets(Black=MERIT[:10] - 9, White=MERIT[:10])] * 20), **WHITE)
    )
    assert "too few pairs" in verdict["reason"]


def test_every_format_has_the_pairs_and_ids_stay_text():
    frame = BIASED.assign(cv="<i>" + BIASED.cv)
    result = fairgauge.audit(frame, "name", value="grade", pair="cv")
    page = result.render("html")
    assert "&lt;i&gt;cv" in page and "<i>cv" not in page and "How the pairs went" in page
    assert result.groups.grade_pairs_count[0] == result.verdicts.pairs_count[0] == 400
    assert len(result.worst_pairs) == 10
    lower, _same, higher = (bar.get_width() for bar in result.plot_pairs().figure.axes[0].patches)
    gaps = noisy(1, -0.5) - noisy(2)
    assert (lower, higher) == approx(((gaps < 0).mean(), (gaps > 0).mean()))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--pair row", "no other group has the same row"),
        ("--pair city", "as a category would"),
        ("--pair years", "as a category would"),
        ("--pair name", "is also compared"),
        ("--pair cv -a sex", "differ in several at once"),
        ("--pair cv --weight row", "does not go with"),
        ("--pair cv --control-for city", "alike already"),
        ("--pair cv --subject cv", "only one row"),
        ("--pair cv --reference overall", "everyone is not another"),
        ("--pair cv --champion row --max-change 1", "plain arithmetic"),
        ("--pair cv --rules p.yaml", "need not share"),
        ("--pair cv --format aequitas", "holds no verdicts"),
    ],
)
def test_what_is_not_pairs_is_refused(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    years = np.random.default_rng(0).geometric(0.08, 800)
    frame = FAIR.assign(row=range(800), city=[*"ab"] * 400, years=years, sex=FAIR.name.str[0])
    frame.to_csv("p.csv", index=False)
    rule = {"model": "*", "metric": "precision", "by": ["name"], "min_ratio": 0.8}
    (tmp_path / "p.yaml").write_text(policy_text(rule))
    result = run("audit", "p.csv", "-a", "name", "--value", "grade", *options.split())
    assert result.status == 2
    assert words in result.err
