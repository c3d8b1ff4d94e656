"""What audits, pages, reports and bundles say of a gap before `favourable` is stated, and after."""

import json
import re

import pandas as pd
import pytest

import fairgauge
from fairgauge.report.differences import without_assumption
from support.project import NOW, decisions, run

JUDGEMENTS = re.compile(r"worse off|at a disadvantage|favoured|fared better", re.IGNORECASE)
MARCH = "--from", "2026-03-01", "--to", "2026-03-03"
CLASSES = ["approve", "refer", "deny", "block"]


def log(**columns):
    """Each column has the women's cells and then the men's, with how many have each."""
    cells = {
        name: [cell for shares in groups for cell, size in shares.items() for _ in range(size)]
        for name, groups in columns.items()
    }
    return pd.DataFrame({"sex": ["F"] * 200 + ["M"] * 200, **cells})


KINDS = {
    "flags": (log(decision=[{1: 40, 0: 160}, {1: 120, 0: 80}]), {}, "negative", "M"),
    "prices": (log(apr=[{7: 100, 9: 100}, {5: 100, 6: 100}]), {"value": "apr"}, "lower", "F"),
    "classes": (
        log(decision=[{"approve": 40, "deny": 160}, {"approve": 90, "refer": 60, "deny": 50}]),
        {"classes": CLASSES},
        "approve",
        "F",
    ),
    "several classes": (
        log(decision=[{"approve": 90, "deny": 110}, {"approve": 40, "refer": 140, "block": 20}]),
        {"classes": CLASSES},
        ["approve", "refer"],
        "F",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_audit_names_nobody_until_it_is_told_and_then_the_right_group(kind):
    frame, options, favourable, worse_off = KINDS[kind]
    unstated = fairgauge.audit(frame, "sex", charts=False, **options)
    assert unstated.breached
    assert re.match(r"The \w group \(sex\) has a higher ", unstated.differences[0])
    for shown in ("json", "csv", "html"):
        assert not JUDGEMENTS.search(unstated.render(shown))
    assert "add --favourable" in unstated.render("html")
    assert not any(v["worse_off"] for v in json.loads(unstated.render("json"))["verdicts"])

    stated = fairgauge.audit(frame, "sex", charts=False, favourable=favourable, **options)
    (sentence,) = stated.disadvantages
    assert sentence.startswith(f"The {worse_off} group (sex) is at a disadvantage")
    assert not stated.differences


def test_an_audit_s_unknown_names_the_option(project):
    project.policy({"min_ratio": 0.8})
    log(decision=[{1: 144, 0: 56}, {1: 120, 0: 80}]).to_csv(project.folder / "log.csv")
    audit = "audit", project.folder / "log.csv", "--rules", project.rules, "--fail-on", "unknown"
    result = run(*audit)
    assert (result.status, "add --favourable positive or" in result.out) == (1, True)
    assert "favourable rate" not in result.out
    assert run(*audit, "--favourable", "positive").status == 0


def test_the_status_and_a_report_say_who_is_higher_and_what_to_add(project):
    project.configure({"favourable": None})
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(20, 100, sex="F"), *decisions(60, 100, sex="M"))
    project.evaluate()
    for text in (project.run("status", "--at", NOW).out, project.run("report", *MARCH).out):
        assert "M group (sex) had a higher selection rate than the F group: 60.0% against" in text
        assert "`favourable: positive` or `favourable: negative`" in text
        assert not JUDGEMENTS.search(text)


def test_a_stored_verdict_that_assumed_a_direction_is_not_repeated(project):
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(20, 100, sex="F"), *decisions(60, 100, sex="M"))
    project.evaluate()
    (fired,) = project.alerts()[0]["verdicts"]
    released = {key: fired[key] for key in fired.keys() - {"direction_known", "higher"}}
    model = project.workspace.config.models["hiring"]
    assert without_assumption(released, model).worse_off.group == {"sex": "F"}
    neutral = without_assumption(released, model.model_copy(update={"favourable": None}))
    assert (neutral.worse_off, neutral.higher) == (None, {"sex": "M"})


@pytest.mark.parametrize("favourable", [None, "approve", ["approve", "refer"]])
def test_a_bundle_keeps_what_was_stated_and_what_was_not(project, favourable):
    model = {"threshold": None, "classes": CLASSES, "values": ["apr"], "favourable": favourable}
    project.configure(model)
    price = {"name": "price", "metric": "mean", "of": "apr", "max_difference": 1}
    project.policy({"min_ratio": 0.8}, price)
    frame = KINDS["classes"][0].assign(apr=KINDS["prices"][0]["apr"], id=range(400))
    project.send(*frame.to_dict("records"))
    project.evaluate()
    bundle = project.folder / "bundle"
    assert project.run("report", *MARCH, "--bundle", bundle).status == 0
    found = json.loads((bundle / "findings.json").read_text())
    assert [each["group"] for each in found["disadvantages"]] == (
        [{"sex": "F"}] if favourable else []
    )
    assert [v["status"] for v in found["verdicts"] if v["rule"] == "price"] == ["unknown", "breach"]
    assert run("verify", bundle).status == 0


def test_an_ok_that_is_not_assured_says_so_in_every_view(project):
    words = "within the limit, too few people to be sure"
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(16, 35, sex="F"), *decisions(500, 1000, sex="M"))
    status = project.run("status", "--at", NOW).out
    assert f"ok, {words}: sex F" in status
    assert f"1 ok (1 {words})" in status
    report = project.run("report", *MARCH).out
    assert f"1 check was {words}." in report
    assert f'<span class="status unsure">ok</span> <span class="quiet">{words}' in report
