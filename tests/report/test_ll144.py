"""Local Law 144's tables hold only what the law allows."""

import re

import numpy as np
import pandas as pd
import pytest

import fairgauge
from support.project import HIRING, decisions, policy_text

PROBABILITY = {"race": {"Black": "p_black", "White": "p_white"}}
PERIOD = "--from", "2026-01-01", "--to", "2026-04-01", "--format", "ll144"


def words(page):
    return " ".join(re.sub(r"<[^>]+>", " ", page).split())


def applicants():
    """Half are probably Black, and a quarter of those are selected against half of the others."""
    p_black = np.repeat([0.9, 0.1], 200)
    selected = [1, 0, 0, 0] * 50 + [1, 1, 0, 0] * 50
    sex = ["F"] * 100 + ["M"] * 200 + ["F"] * 100
    return pd.DataFrame(
        {"sex": sex, "decision": selected, "p_black": p_black, "p_white": 1 - p_black}
    )


def test_race_that_is_only_inferred_is_refused():
    result = fairgauge.audit(applicants(), "sex", probability=PROBABILITY)
    with pytest.raises(fairgauge.InputError, match=r"recorded race.*inferred data"):
        result.render("ll144")


def test_beside_probabilities_only_the_recorded_race_is_used():
    frame = applicants().assign(race=["White"] * 40 + [None] * 280 + ["Black"] * 80)
    options = {"probability": PROBABILITY, "favourable": "positive"}
    text = words(fairgauge.audit(frame, "sex", **options).render("ll144"))
    assert "Black 80 40 50.0% 1.000 White 40 10 25.0% 0.500" in text
    assert "which 120 of 400 people have" in text
    assert text.count("not in this table: 280") == 2
    with pytest.raises(fairgauge.InputError, match="inferred data"):
        fairgauge.audit(frame, "sex", recorded_groups="ignore", **options).render("ll144")


def test_no_category_of_two_percent_or_more_is_left_out(tmp_path):
    frame = applicants().assign(race=["A"] * 385 + ["B"] * 8 + ["C"] * 7)
    with pytest.raises(fairgauge.InputError, match="more than Local Law 144 allows"):
        fairgauge.audit(frame, ["sex", "race"], min_group_share=0.021).render("ll144")
    rule = {"min_ratio": 0.8, "by": ["sex", "race"], "min_group_share": 0.1}
    (rules := tmp_path / "policy.yaml").write_text(policy_text(rule))
    for options in ({"min_group_share": 0.02}, {"rules": rules}):
        text = words(fairgauge.audit(frame, ["sex", "race"], **options).render("ll144"))
        assert "B 8 4 50.0% 1.000 C 7 3 42.9% left out*" in text


def test_people_in_no_category_do_not_make_a_category_small():
    frame = applicants().assign(race=[None] * 380 + ["A"] * 16 + ["B"] * 4)
    page = fairgauge.audit(frame, ["sex", "race"], min_group_share=0.02).render("ll144")
    assert "left out" not in page


def test_where_nobody_is_selected_there_is_no_ratio():
    frame = applicants().assign(race="A", decision=0)
    assert "A 400 0 0.0% - " in words(fairgauge.audit(frame, ["sex", "race"]).render("ll144"))


def test_the_right_columns_are_taken_and_the_scoring_rate_is_the_laws():
    frame = pd.DataFrame({"sex": ["F"] * 100 + ["M"] * 100, "score": range(200)})
    frame = frame.assign(race="A", trace="t", essex="e")
    options = {"threshold": "median", "favourable": "negative"}
    page = fairgauge.audit(frame, ["trace", "essex", "sex", "race"], **options).render("ll144")
    assert "F 100 0 0.0% 0.000 M 100 100 100.0% 1.000" in words(page)
    assert "Trace" not in page

    frame = frame.rename(columns={"sex": "applicant_sex", "essex": "interviewer_sex"})
    result = fairgauge.audit(frame, ["applicant_sex", "interviewer_sex", "race"], threshold=50)
    with pytest.raises(fairgauge.InputError, match="applicant_sex or interviewer_sex"):
        result.render("ll144")


def test_a_report_keeps_the_laws_share_too(project):
    project.send(*decisions(30, 100, sex="F", race="A"), *decisions(1, 5, sex="M", race="B"))
    refused = project.run("report", *PERIOD, "--min-group-share", 0.05)
    assert (refused.status, refused.out) == (2, "")
    assert "more than Local Law 144 allows" in refused.err
    assert "B 5 1 20.0% 0.667" in words(
        project.run("report", *PERIOD, "--min-group-share", 0.02).out
    )


def test_a_report_names_a_model_whose_race_is_only_inferred_and_gives_the_others(project):
    inferred = HIRING | {"attributes": {"sex": {}, "race": {"probabilities": PROBABILITY["race"]}}}
    project.configure(models={"hiring": HIRING, "loans": inferred})
    project.send(*decisions(30, 100, sex="F", race="A", model="hiring"))
    project.send(*decisions(5, 50, sex="F", p_black=0.9, p_white=0.1, model="loans"))
    text = words(project.run("report", *PERIOD).out)
    assert "A 100 30 30.0% 1.000" in text
    assert "Model loans has no tables." in text
    refused = project.run("report", *PERIOD, "--model", "loans")
    assert (refused.status, "inferred data" in refused.err) == (2, True)


def test_a_report_says_who_is_missing_from_its_tables(project):
    project.configure(models={"hiring": HIRING, "loans": HIRING})
    for model in ("hiring", "loans"):
        project.send(*decisions(30, 100, sex="F", race="A", model=model))
    whole = words(project.run("report", *PERIOD).out)
    assert "incomplete" not in whole
    assert "rejected" not in whole
    assert "The model had an empty feed" in whole

    project.send(
        *decisions(0, 9, sex="F", race="B", model="hiring", decision="maybe"),
        *decisions(0, 2, sex="M", race="B", model="hiring", decision=None),
        *decisions(0, 4, sex="M", race="B", model="hiring", decision=None, time="2025-12-01"),
        *decisions(0, 3, sex="M", race=["A", "B"], model="hiring"),
    )
    hiring, loans = words(project.run("report", *PERIOD).out).split("Model loans")
    assert "These tables are incomplete: 11 decisions were rejected or lost" in hiring
    assert "By sex: F (9), M (2). By race: B (11)." in hiring
    assert "3 decisions were sent with an unreadable race" in hiring
    assert "events were rejected" in hiring
    assert "incomplete" not in loans


def test_an_audit_that_lost_rows_says_that_it_is_incomplete():
    frame = applicants().assign(race="A")
    assert "incomplete" not in fairgauge.audit(frame, ["sex", "race"]).render("ll144")
    frame.loc[:4, "decision"] = None
    text = words(fairgauge.audit(frame, ["sex", "race"]).render("ll144"))
    assert "The audit is incomplete. 5 of 400 rows could not be read" in text
