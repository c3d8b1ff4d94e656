"""Values, classes, ranks and `control_for` in a running monitor."""

import numpy as np
import pytest

from fairgauge.notify.gauges import assessment_samples, exposition
from support.project import DAY, HOUR, NOW, run

APR = {"field": "offer.apr", "favourable": "lower", "range": [0, 40], "unit": "points"}
PRICING = {"threshold": None, "attributes": ["sex", "race", "grade"], "values": {"apr": APR}}
MEAN = {"metric": "mean", "of": "apr", "evidence": None, "max_difference": 0.05}
TRIAGE = {"threshold": None, "classes": ["approve", "refer", "decline"]}


def offers(sex, apr, size=400, ago=HOUR, **more):
    return [
        {"id": f"{sex}{apr}{ago}{more}{n}", "time": NOW - ago, "sex": sex, **more}
        | {"offer": {"apr": apr + 0.1 * (-1) ** n}}
        for n in range(size)
    ]


def verdicts(project):
    project.evaluate()
    found = project.workspace.status(None, project.now)["verdicts"]
    return {" ".join([*(v["segment"] | v["group"]).values(), v.get("class", "")]).strip(): v
            for v in found}  # fmt: skip


def gauges(project):
    assessments = project.workspace.assess(project.workspace.policies(NOW), NOW, NOW)
    return exposition(s for each in assessments for s in assessment_samples(each)).decode()


@pytest.mark.each_store
def test_a_higher_price_alerts_in_plain_words(project):
    project.configure(PRICING)
    project.policy(MEAN)
    project.send(*offers("F", 7.11), *offers("M", 7))
    assert verdicts(project)["F"]["summary"].startswith(
        "The mean apr of the F group (sex) was 0.11 points higher than that of the M group"
    )
    assert project.states() == ["firing"]
    text = gauges(project)
    assert 'metric="mean",model="hiring",of="apr",segment="",window="7d"} 7.11' in text
    assert "fairgauge_disparity_standardized_difference{" in text


def test_means_work_with_where_each_intersections_and_drift(project):
    project.configure(PRICING)
    for ago, extra in ((HOUR, 1), (10 * DAY, 0)):
        for grade, race in ("Ax", "Bx", "Ay"):
            own = {"ago": ago, "grade": grade, "race": race}
            project.send(*offers("F", 7 + extra * (grade == "B"), **own), *offers("M", 7, **own))
    drift = {"max_difference": None, "baseline": "7d", "max_change": 0.1}
    for version, (rule, breached) in enumerate(
        [
            ({"where": {"grade": "A"}}, set()),
            ({"each": ["grade"]}, {"B F"}),
            ({"by": [["race", "sex"]]}, {"x F"}),
            (drift | {"each": ["grade"]}, {"B F"}),
            (drift | {"control_for": ["grade"]}, {"F"}),
        ]
    ):
        project.policy(MEAN | {"reference": {"sex": "M"}} | rule, version=version)
        found = {name: verdict["status"] for name, verdict in verdicts(project).items()}
        assert {name for name, status in found.items() if status != "ok"} == breached, rule
        assert {found[name] for name in breached} <= {"breach"}


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [("high", "apr 'high' is not a finite number"), (41, "outside its range"), (None, "missing")],
)
def test_a_bad_value_costs_no_decision_and_many_trip_the_guard(project, spoilt, words):
    project.configure(PRICING)
    project.policy(MEAN)
    project.send(*offers("F", 7), *offers("M", 7))
    bad = [{"id": n, "sex": "F", "decision": 1, "offer": {"apr": spoilt}} for n in range(20)]
    receipt = project.send(*bad)
    assert receipt.accepted == 20
    assert all(words in each.reason and each.partial for each in receipt.rejections)
    found = verdicts(project)["F"]
    assert (found["status"], found["value"]) == ("unknown", pytest.approx(7))
    assert "apr" in found["reason"]
    project.send(*({"id": n, "offer": {"apr": 7}} for n in range(20)))
    assert verdicts(project)["F"]["status"] == "ok"


def test_errors_wait_for_most_actuals(project):
    project.configure(PRICING | {"values": {"apr": APR | {"actual": "paid"}}})
    project.policy(MEAN | {"metric": "mean_error"})
    sent = offers("F", 7) + offers("M", 7)
    project.send(*sent)
    assert "have its actual" in verdicts(project)["F"]["reason"]
    project.send(*({"id": e["id"], "paid": 7, "label_time": NOW - 60} for e in sent))
    assert verdicts(project)["F"]["status"] == "ok"
    project.send(*({"id": e["id"], "paid": 8} for e in sent[:400]))
    assert verdicts(project)["F"]["value"] == pytest.approx(-1)


def test_groups_that_share_few_strata_are_not_compared(project):
    project.configure(PRICING)
    project.policy(MEAN | {"control_for": ["grade"], "reference": {"sex": "M"}})
    project.send(*offers("F", 9, grade="D"), *offers("F", 7, 40, grade="A"))
    project.send(*offers("M", 7, grade="A"))
    found = verdicts(project)["F"]
    assert found["status"] == "unknown"
    assert "too few strata are shared" in found["reason"]


def test_each_class_is_judged_in_turn_or_some_together(project):
    project.configure(TRIAGE)
    made = {"F": (100, 300, 200), "M": (300, 100, 200)}
    project.send(
        *(
            {"id": f"{sex}{name}{n}", "sex": sex, "decision": name.upper(), "label": name}
            for sex, sizes in made.items()
            for name, size in zip(TRIAGE["classes"], sizes, strict=True)
            for n in range(size)
        )
    )
    rule = {"metric": "selection_rate", "min_ratio": 0.8, "reference": {"sex": "M"}}
    project.policy(rule)
    found = verdicts(project)
    assert [found[f"F {n}"]["status"] for n in TRIAGE["classes"]] == ["breach", "breach", "ok"]
    assert len(project.alerts()) == 1
    assert 'class="refer"' in gauges(project)
    project.policy(rule | {"class": ["approve", "refer"]}, version="2")
    project.evaluate()
    together = project.workspace.status(None, NOW)["verdicts"][0]
    assert (together["class"], together["ratio"]) == (["approve", "refer"], 1)
    (rejection,) = project.send({"id": 1, "decision": "maybe"}).rejections
    assert "not one of the classes" in rejection.reason


def test_stored_classes_keep_their_order(project):
    project.configure(TRIAGE)
    project.send({"id": 1, "decision": "refer"})
    project.configure(TRIAGE | {"classes": ["refer", "approve", "decline"]})
    assert "keep them in that order" in project.run("status").err


def test_rankings_that_lean_as_a_whole_count_for_less(project):
    """In each hour one sex fills the top, and which is nearly the toss of a coin."""
    project.configure({"threshold": None, "rank": {"field": "position", "top": 50}})
    project.policy({"min_ratio": 0.8, "evidence": None, "window": "1d"})
    for hour in range(24):
        order = np.repeat([*("FM" if hour % 8 in (0, 3, 6) else "MF")], 50)
        project.send(
            *(
                {"id": f"{hour} {n}", "time": NOW - hour * HOUR, "sex": sex, "position": n}
                for n, sex in enumerate(order.tolist(), 1)
            )
        )
    found = verdicts(project)["F"]
    assert (found["ratio"], found["status"]) == (pytest.approx(0.6), "watch")
    assert found["design_effect"] > 50


@pytest.mark.parametrize(
    ("model", "rule", "words"),
    [
        (PRICING, MEAN | {"of": "rate"}, "has no value 'rate'"),
        (PRICING, MEAN | {"of": None}, "needs `of`"),
        (PRICING, MEAN | {"metric": "mean_error"}, "give that value an `actual`"),
        (PRICING, MEAN | {"metric": "mean_error", "min_ratio": 0.8}, "has no ratio"),
        (PRICING, MEAN | {"control_for": ["grade"], "reference": "overall"}, "two groups"),
        (PRICING, {"metric": "auc", "control_for": ["grade"]}, "cannot be averaged"),
        (PRICING, {"metric": "exposure"}, "has no ranks"),
        (PRICING, {"max_standardized_difference": 0.2}, "is for means"),
        (TRIAGE, {"class": "refuse"}, "has no class 'refuse'"),
        (TRIAGE, {"metric": "auc"}, "has classes"),
        (TRIAGE, {"direction": "adverse", "min_ratio": 0.8}, "name the `class`"),
        ({"threshold": None, "rank": {}}, {}, "give its `rank` a `top`"),
    ],
)
def test_rules_check_refuses_what_has_no_sound_meaning(project, model, rule, words):
    project.configure(model)
    project.policy(rule)
    result = project.run("rules", "check")
    assert result.status == 2
    assert words in result.err


def test_backtests_reports_and_bundles_cover_every_kind(project):
    project.configure(PRICING | {"threshold": 0.5})
    auc = {"name": "auc", "metric": "auc", "max_difference": 0.1}
    project.policy(MEAN | {"control_for": ["grade"]}, auc)
    sent = offers("F", 8, grade="A") + offers("M", 7, grade="A")
    project.send(*(e | {"score": n % 9 / 10, "label": int(n % 9 > 3)} for n, e in enumerate(sent)))
    period = "--from", "2026-03-02", "--to", "2026-03-03"
    (alert,) = project.run("rules", "backtest", *period, "--format", "json").json["alerts"]
    assert alert["verdicts"][0]["unadjusted"]["difference"] == pytest.approx(1)
    bundle = project.folder / "bundle"
    assert project.run("report", *period, "--bundle", bundle).status == 0
    assert run("verify", bundle).status == 0
    page = (bundle / "report.html").read_text()
    assert all(words in page for words in ("Unadjusted gap", "The value apr", "Calibration"))
