"""Audits where groups or labels are not known, or people repeat."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fairgauge
from support.project import run

COLUMNS = {name: f"p_{name.lower()}" for name in ("White", "Black", "Hispanic", "Other")}
OPTIONS = [
    word for pair in COLUMNS.items() for word in ("--probability", "race:{}={}".format(*pair))
]
TWO = {"race": {"White": "w", "Black": "b"}}


def verdict(verdicts, metric, group):
    verdicts = verdicts if isinstance(verdicts, list) else verdicts._report.verdicts
    return next(v for v in verdicts if (v["metric"], [*v["group"].values()]) == (metric, group))


def test_surnames_give_the_published_figures(data):
    def audited(*more):
        options = *OPTIONS, "--reference", "race=Black", "--format", "json", *more
        return run("audit", data / "compas_surnames.csv", *options).json["verdicts"]

    verdicts = audited()
    for metric, right in (
        ("selection_rate", {"weighted": (0.4775, 0.5356), "linear": (0.4498, 0.6606)}),
        ("fpr", {"weighted": (0.3416, 0.3919), "linear": (0.3226, 0.5202)}),
    ):
        for name, own in verdict(verdicts, metric, ["White"])["estimates"].items():
            assert (own["value"], own["reference_value"]) == pytest.approx(right[name], abs=6e-5)
    linear = verdict(verdicts, "selection_rate", ["White"])
    assert (round(linear["ratio"], 2), linear["status"]) == (0.68, "breach")
    assert "the weighted one gives a ratio of 0.89" in linear["summary"]
    weighted = verdict(audited("--estimator", "weighted"), "selection_rate", ["White"])
    assert (round(weighted["ratio"], 2), weighted["status"]) == (0.89, "ok")


@pytest.fixture
def loans():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"b": random.beta(0.4, 0.7, 8000).round(4)})
    frame["w"], black = 1 - frame["b"], random.random(8000) < frame["b"]
    frame["sex"] = random.choice(["F", "M"], 8000)
    frame["grade"] = random.binomial(2, np.where(black, 0.7, 0.3))
    frame["apr"] = 6 + 2 * frame["grade"] + 0.5 * black + random.normal(0, 0.5, 8000)
    frame["decision"] = (random.random(8000) < np.where(black, 0.3, 0.6)).astype(int)
    return frame.assign(truth=np.where(black, "Black", "White"))


def test_means_and_intersections_are_those_of_least_squares(loans):
    audit = fairgauge.audit(loans, "race,sex", probability=TWO, value="apr")
    for sex, rows in loans.groupby("sex"):
        for metric, column in (("mean", "apr"), ("selection_rate", "decision")):
            fit = sm.OLS(rows[column], rows[["b", "w"]]).fit()
            found = verdict(audit, metric, ["Black", sex])
            assert found["value"] == pytest.approx(fit.params["b"], abs=1e-5)
            weighted = np.average(rows[column], weights=rows["b"])
            assert found["estimates"]["weighted"]["value"] == pytest.approx(weighted)


def test_the_interval_allows_for_the_estimates_erring_together(loans):
    found = verdict(fairgauge.audit(loans, probability=TWO, value="apr"), "mean", ["Black"])
    fit = sm.OLS(loans["apr"], loans[["b", "w"]]).fit()
    low, high = found["interval"]
    # The test takes everyone's whole variance, where least squares takes what is left of it.
    error = fit.t_test("b - w").sd.item() / fit.scale**0.5
    assert (found["compared"], high - low) == (
        "standardized_difference",
        pytest.approx(3.92 * error, rel=0.05),
    )


def test_a_markup_is_found_within_grades():
    """The probabilities are calibrated inside each grade, as `control_for` needs."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"grade": random.integers(3, size=20_000)})
    frame["b"] = random.beta(0.3 + 0.3 * frame["grade"], 0.7)
    frame["w"], black = 1 - frame["b"], random.random(20_000) < frame["b"]
    frame["apr"] = 6 + 2 * frame["grade"] + 0.5 * black + random.normal(0, 0.5, 20_000)
    audit = fairgauge.audit(
        frame, probability=TWO, value="apr", control_for="grade", reference={"race": "White"}
    )
    found = verdict(audit, "mean", ["Black"])
    assert found["difference"] == pytest.approx(0.5, abs=0.04)
    assert found["unadjusted"]["difference"] > 1.2


def test_recorded_groups_are_certain_and_percentages_are_scaled(loans):
    plain = fairgauge.audit(loans.rename(columns={"truth": "race"}), "race")
    recorded = loans.assign(race=loans["truth"].str.upper())
    certain = fairgauge.audit(recorded, probability=TWO, recorded_groups="use")
    found, right = (verdict(each, "selection_rate", ["Black"]) for each in (certain, plain))
    assert (found["value"], found["size"]) == (pytest.approx(right["value"]), right["size"])
    scaled = loans.assign(b=loans["b"] * 103, w=loans["w"] * 103).query("b < 100 and w < 100")
    one, other = (
        verdict(fairgauge.audit(rows, probability=TWO), "selection_rate", ["Black"])["value"]
        for rows in (scaled, loans.loc[scaled.index])
    )
    assert one == pytest.approx(other)


def test_probabilities_that_do_not_add_up_are_rejected(loans):
    loans.loc[:9, "w"] += 0.2
    loans.loc[10:14, ["b", "w"]] = None
    audit = fairgauge.audit(loans, probability=TWO)
    assert any("10 kept in part: the probabilities of race add up to 1.2" in n for n in audit.notes)
    assert audit.groups.set_index("group")["size"]["(unknown)"] == 15


@pytest.mark.parametrize("estimator", ["linear", "weighted"])
@pytest.mark.parametrize("spread", [0, 0.05])
def test_probabilities_that_say_too_little_are_never_ok(loans, estimator, spread):
    loans["b"] = 0.4 + spread * loans["b"]
    audit = fairgauge.audit(loans.assign(w=1 - loans["b"]), probability=TWO, estimator=estimator)
    assert set(audit.verdicts["status"]) == {"unknown"}
    assert "say too little" in verdict(audit, "selection_rate", ["Black"])["reason"]


def test_an_estimate_outside_0_to_1_is_said_to_be_so(loans):
    loans["decision"] = (loans["b"] < 0.5).astype(int)
    found = verdict(fairgauge.audit(loans, probability=TWO), "selection_rate", ["Black"])
    assert (found["status"], found["value"] < 0) == ("unknown", True)
    assert "outside 0 to 1" in found["reason"]


@pytest.fixture
def compas(data):
    log = pd.read_csv(data / "compas_log.csv")
    later = log.query("'2013-07' <= decided_at < '2014-04'").drop(columns="label")
    return log.query("decided_at < '2013-07'"), later


def estimated(earlier, later):
    return fairgauge.audit(
        later, "race", decision="decision", score="decile_score", estimate_labels=earlier
    )


def test_error_rates_are_estimated_as_nearly_as_published(compas):
    audit = estimated(*compas)
    for metric, right in (("fpr", (0.419, 0.217)), ("tpr", (0.674, 0.491))):
        found = verdict(audit, metric, ["Caucasian"])
        assert (found["reference_value"], found["value"]) == pytest.approx(right, abs=0.001)
        assert found["estimated"] is True
        assert "the estimated " in found["summary"].lower()
    assert "estimated" not in verdict(audit, "selection_rate", ["Caucasian"])
    assert "estimated false positive rate" in audit.render("html")


def test_estimated_rates_keep_the_control():
    """Within a band the sexes have the same scores, but most women are in the low one."""

    def applicants(seed):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame({"sex": random.choice(["F", "M"], 20_000)})
        is_low = random.random(20_000) < np.where(frame["sex"] == "F", 0.8, 0.2)
        frame["score"] = np.where(is_low, 0.0, 0.35) + 0.65 * random.random(20_000)
        frame["label"] = (random.random(20_000) < frame["score"]).astype(int)
        return frame.assign(band=np.where(is_low, "low", "high"))

    earlier, later = applicants(0), applicants(1)
    options = {"threshold": 0.5, "control_for": "band", "reference": {"sex": "M"}}
    counted = fairgauge.audit(later, "sex", **options)
    audit = fairgauge.audit(later.drop(columns="label"), "sex", estimate_labels=earlier, **options)
    estimates = [v for v in audit._report.verdicts if v.get("estimated")]
    assert len({v["metric"] for v in estimates}) == 8
    assert all(v["control_for"] == ["band"] for v in estimates)
    estimate = verdict(audit, "fpr", ["F"])
    assert (estimate["status"], estimate["unadjusted"]["ratio"] < 0.6) == ("ok", True)
    assert estimate["value"] == pytest.approx(verdict(counted, "fpr", ["F"])["value"], abs=0.02)
    with pytest.raises(fairgauge.InputError, match="no column 'band'"):
        fairgauge.audit(later, "sex", estimate_labels=earlier.drop(columns="band"), **options)


def test_labels_on_one_side_give_only_the_metrics_of_that_side(compas):
    earlier, later = compas
    audit = estimated(earlier.assign(label=earlier["label"].where(earlier["decision"] == 1)), later)
    whole = verdict(estimated(*compas), "precision", ["Caucasian"])
    assert verdict(audit, "precision", ["Caucasian"])["value"] == whole["value"]
    assert verdict(audit, "precision", ["Caucasian"])["status"] == "ok"
    for metric in ("fpr", "tpr", "npv"):
        found = verdict(audit, metric, ["Caucasian"])
        assert (found["status"], found["value"]) == ("unknown", None)
        assert "too few negative decisions of the learning period" in found["reason"]


def test_scores_on_another_scale_are_not_estimated(compas):
    earlier, later = compas
    audit = estimated(earlier, later.assign(decile_score=10 * later["decile_score"]))
    assert "outside those of the learning period" in verdict(audit, "fpr", ["Caucasian"])["reason"]


def test_people_who_come_back_count_once_with_subject():
    people = pd.DataFrame({"subject": range(260), "sex": ["F", "M"] * 130})
    people["decision"] = (people["subject"] < np.where(people["sex"] == "F", 88, 120)).astype(int)
    nights = [people.assign(time=f"2026-01-{day:02}") for day in range(30, 1, -1)]
    log = pd.concat([*nights, people.assign(time="2026-01-01", decision=0)])
    rows = fairgauge.audit(log, "sex", reference={"sex": "M"})
    assert rows.breached
    assert any("--subject subject" in note for note in rows.notes)
    once = fairgauge.audit(log, "sex", reference={"sex": "M"}, subject="subject")
    found = verdict(once, "selection_rate", ["F"])
    assert (found["status"], found["count"], found["size"]) == ("watch", 44, 130)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"probability": "race=w"}, "takes a form like"),
        ({"probability": "race:White=w"}, "from 2 to 9 groups"),
        ({"probability": {"race": {"A": "w", "B": "p"}}}, "no column"),
        ({"probability": TWO, "where": {"race": "Black"}}, "--where: .* by probability"),
        (
            {"attributes": "sex", "probability": TWO, "control_for": "race"},
            "--control-for: .* --attribute",
        ),
        ({"probability": TWO, "estimator": "best"}, "--estimator"),
        ({"attributes": "sex", "estimator": "linear"}, "goes with --probability"),
        ({"attributes": "sex", "subject": "person"}, "no column"),
    ],
)
def test_options_that_do_not_fit_are_explained(loans, options, words):
    with pytest.raises(fairgauge.InputError, match=words):
        fairgauge.audit(loans, **options)
