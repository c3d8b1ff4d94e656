"""Audits of values, scores, classes and rankings, beside pandas, scikit-learn and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from statsmodels.stats.contingency_tables import StratifiedTable

import fairgauge
from support.project import policy_text, run


def judged(audit, metric, **keys):
    """The verdicts on one metric, by their group's first value."""
    verdicts = audit._report.verdicts
    own = [v for v in verdicts if v["metric"] == metric and keys.items() <= v.items()]
    return {next(iter(v["group"].values())): v for v in own}


@pytest.fixture
def loans():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"race": random.choice(["Black", "White"], 4000, p=[0.3, 0.7])})
    black = frame["race"] == "Black"
    frame["grade"] = np.array([*"ABCD"])[random.binomial(3, np.where(black, 0.6, 0.4))]
    frame["apr"] = frame["grade"].map(ord) - 60 + 0.11 * black + random.normal(0, 0.2, 4000)
    frame["paid"] = (frame["apr"] + random.normal(0.1, 1, 4000)).mask(random.random(4000) < 0.05)
    frame["score"] = random.beta(2, 3 + black)
    frame["label"] = (random.random(4000) < frame["score"]).astype(int)
    frame["decision"] = (frame["score"] > 0.4).astype(int)
    return frame


def test_berkeley_turns_round_when_like_is_compared_with_like(data):
    options = "--attribute", "sex", "--control-for", "department"
    verdicts = run("audit", data / "berkeley.csv", *options, "--format", "json").json["verdicts"]
    women = next(v for v in verdicts if v["metric"] == "selection_rate" and v["size"] == 1835)
    assert (women["value"], women["reference_value"]) == pytest.approx((0.3344, 0.3160), abs=5e-5)
    assert (round(women["ratio"], 4), women["status"]) == (1.0583, "ok")
    assert round(women["unadjusted"]["ratio"], 3) == 0.682
    assert "Without that control, the ratio was 0.68" in women["summary"]


def test_an_adjusted_ratio_is_the_mantel_haenszel_risk_ratio(loans):
    found = judged(fairgauge.audit(loans, "race", control_for="grade"), "selection_rate")["Black"]
    tables = [
        pd.crosstab(rows["race"], 1 - rows["decision"]).to_numpy()
        for _, rows in loans.groupby("grade")
    ]
    assert found["ratio"] == pytest.approx(StratifiedTable(tables).riskratio_pooled)


def test_means_and_errors_are_those_of_pandas(loans):
    audit = fairgauge.audit(loans, "race", value="apr", actual="paid", favourable="lower")
    error = loans["apr"] - loans["paid"]
    for metric, numbers in (
        ("mean", loans["apr"]),
        ("mean_error", error),
        ("mean_absolute_error", error.abs()),
    ):
        found, means = judged(audit, metric)["Black"], numbers.groupby(loans["race"]).mean()
        assert (found["value"], found["reference_value"]) == pytest.approx(tuple(means))
        gap = means["Black"] - means["White"]
        assert found["standardized_difference"] == pytest.approx(gap / numbers.std())
    figures = audit._report.groups[0].summary.values["apr"]
    own = loans["apr"][loans["race"] == "Black"]
    assert [figures[key] for key in ("count", "mean", "sd")] == pytest.approx(
        [len(own), own.mean(), own.std()]
    )


def test_a_price_is_compared_within_grades(loans):
    audit = fairgauge.audit(loans, "race", value="apr", favourable="lower", control_for="grade")
    found, cells = judged(audit, "mean")["Black"], loans.groupby(["grade", "race"])["apr"]
    sizes, means = cells.size().unstack(), cells.mean().unstack()
    weights = sizes.prod(axis=1) / sizes.sum(axis=1)
    gap = np.average(means["Black"] - means["White"], weights=weights)
    assert found["difference"] == pytest.approx(gap)
    assert found["interval"][0] < 1 + 0.11 / found["reference_value"] < found["interval"][1]
    assert found["unadjusted"]["difference"] > 0.6
    assert found["summary"].startswith(
        f"Among people with the same grade, the mean apr of the Black group (race) was {gap:.2f} "
        "higher than that of the White group"
    )


@pytest.mark.parametrize("scale", [1, 0.02])
def test_auc_and_calibration_are_those_of_scikit_learn(loans, tmp_path, scale):
    loans["score"] *= scale
    rules = tmp_path / "policy.yaml"
    usual = {"by": ["race"], "max_difference": 0.05}
    calibration = {"name": "calibration", "metric": "mean_error", "of": "score"}
    rules.write_text(policy_text(usual | {"metric": "auc"}, usual | calibration))
    audit = fairgauge.audit(loans, rules=rules)
    for race, rows in loans.groupby("race"):
        exact = metrics.roc_auc_score(rows["label"], rows["score"])
        assert judged(audit, "auc")[race]["value"] == pytest.approx(exact, abs=0.005)
        error = (rows["score"] - rows["label"]).mean()
        assert judged(audit, "mean_error")[race]["value"] == pytest.approx(error)
    assert "Calibration" in audit.plot_calibration().title


def test_scores_that_no_bins_can_tell_apart_have_no_auc(loans, tmp_path):
    loans["score"] = 1e9 + loans["score"]
    (tmp_path / "p.yaml").write_text(policy_text({"metric": "auc", "by": ["race"], "min": 0.4}))
    found = judged(fairgauge.audit(loans, rules=tmp_path / "p.yaml"), "auc")["Black"]
    assert found["status"] == "unknown"
    assert "too close together" in found["reason"]


@pytest.mark.parametrize(
    "rescale",
    [
        lambda scores: (640 + 90 * scores).round(),
        lambda scores: 700 + scores,
        lambda scores: 0.5 + scores / 100,
        lambda scores: scores / 20 - 3,
        lambda scores: (4 * scores).round(),
    ],
)
def test_an_auc_is_that_of_scikit_learn_on_any_scale(loans, tmp_path, rescale):
    loans["score"] = rescale(loans["score"])
    (tmp_path / "p.yaml").write_text(policy_text({"metric": "auc", "by": ["race"], "min": 0.4}))
    audit = fairgauge.audit(loans, rules=tmp_path / "p.yaml")
    chart = audit.plot_calibration()._repr_svg_()
    for group, (race, rows) in zip(
        audit._report.describe()["groups"], loans.groupby("race"), strict=True
    ):
        found = judged(audit, "auc")[race]["value"]
        assert found == pytest.approx(metrics.roc_auc_score(rows["label"], rows["score"]), abs=2e-3)
        assert group["scores"]["auc"] == pytest.approx(found)
        assert group["scores"]["mean"] == pytest.approx(rows["score"].mean())
        assert f"{race} (AUC {found:.3f})" in chart


def test_each_class_has_the_matrix_of_scikit_learn(loans):
    names, random = ["approve", "refer", "decline"], np.random.default_rng(1)
    loans["decision"], loans["label"] = random.choice(names, (2, len(loans)))
    audit = fairgauge.audit(loans, "race", classes=",".join(names))
    for group, (_, rows) in zip(
        audit._report.describe()["groups"], loans.groupby("race"), strict=True
    ):
        right = metrics.multilabel_confusion_matrix(rows["label"], rows["decision"], labels=names)
        found = [[group["classes"][n][key] for key in ("tn", "fp", "fn", "tp")] for n in names]
        assert found == right.reshape(3, 4).tolist()
    assert {v["class"] for v in audit._report.verdicts} == {*names}


def test_the_top_of_each_job_shows_a_gap_that_the_top_of_all_hides():
    """Each job has four women and four men. Three men and a woman lead it."""
    order = [*"MMMFMFFF"]
    rows = [
        {"job": job, "sex": sex, "score": 10 * job - place, "rank": place}
        for job in range(200)
        for place, sex in enumerate(order, 1)
    ]
    frame = pd.DataFrame(rows).sample(frac=1, random_state=0)
    options = {"reference": {"sex": "M"}}
    overall = fairgauge.audit(frame, "sex", top_k=800, **options)
    assert judged(overall, "selection_rate")["F"]["ratio"] == 1
    exposure = (1 / np.log2(1 + frame["rank"])).groupby(frame["sex"]).mean()
    for how in ({"score": "score"}, {"rank": "rank"}):
        audit = fairgauge.audit(frame, "sex", top_k=4, per="job", **how, **options)
        women = judged(audit, "selection_rate")["F"]
        assert (women["ratio"], women["status"]) == (pytest.approx(1 / 3), "breach")
        assert judged(audit, "exposure")["F"]["value"] == pytest.approx(exposure["F"])


def test_an_unreadable_value_is_named_and_is_never_0(loans):
    loans["apr"] = loans["apr"].astype(object)
    spoilt = loans.index[loans["race"] == "Black"][:60]
    loans.loc[spoilt, "apr"] = ["ask", None, False] * 20
    audit = fairgauge.audit(loans, "race", value="apr", max_standardized_difference=5)
    found, kept = judged(audit, "mean")["Black"], loans.drop(spoilt).query("race == 'Black'")
    assert found["value"] == pytest.approx(kept["apr"].mean())
    assert (found["status"], found["counts"]["size"]) == ("unknown", len(kept) + 60)
    assert any("apr" in note and "not a finite number" in note for note in audit.notes)
    assert any("apr is missing" in note for note in audit.notes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"actual": "paid"}, "--actual paid goes with a --value"),
        ({"value": "aprs"}, "did you mean 'apr'"),
        ({"classes": "a"}, "from 2 to 20"),
        ({"per": "grade"}, "decide by --top-k"),
        ({"control_for": "race"}, "also in"),
        ({"value": "apr", "favourable": "less"}, "higher or lower"),
    ],
)
def test_options_that_do_not_fit_are_explained(loans, options, words):
    with pytest.raises(fairgauge.InputError, match=words):
        fairgauge.audit(loans, "race", **options)
