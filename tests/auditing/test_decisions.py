"""What an audit gives someone who must decide: who is worse off, and the release gate."""

import json

import pandas as pd
import pytest

import fairgauge
from support.project import policy_text, run


def table(size=100, **selected):
    """For each column, how many women and men it selects."""
    columns = {
        name: [int(n < count) for count in counts for n in range(size)]
        for name, counts in selected.items()
    }
    return pd.DataFrame({"sex": ["F"] * size + ["M"] * size, **columns})


@pytest.fixture
def audit(tmp_path):
    def audit(frame, *options):
        frame.to_csv(tmp_path / "log.csv", index=False)
        return run("audit", tmp_path / "log.csv", "-a", "sex", *options)

    return audit


def test_the_group_that_is_worse_off_comes_first_though_it_is_the_reference(audit):
    frame = table(decision=(20, 60))
    offers = "--favourable", "positive"
    found = audit(frame, *offers, "--format", "json").json
    (breach,) = (v for v in found["verdicts"] if v["status"] == "breach")
    assert (breach["group"], breach["ratio"]) == ({"sex": "M"}, 3)
    expected = {"group": {"sex": "F"}, "than": {"sex": "M"}, "ratio": 1 / 3}
    assert breach["worse_off"] == expected | {"size": 100, "people": 40}
    assert breach["summary"].startswith("The F group (sex) is worse off, at 0.33 times")
    for shown in ("table", "html"):
        text = audit(frame, *offers, "--format", shown).out
        assert text.index("The F group (sex) is at a disadvantage") < text.index("M group")
    assert audit(frame, *offers, "--format", "csv").out.splitlines()[1].endswith(",selection_rate")

    flagged = fairgauge.audit(frame, "sex", favourable="negative")
    assert flagged.disadvantages[0].startswith("The M group (sex) is at a disadvantage")


def test_compas_is_told_the_right_way_round(data):
    path = data / "compas_aequitas.csv"
    first = fairgauge.audit(path, "race", favourable="negative").disadvantages[0]
    assert first.startswith("The African-American group (race) is at a disadvantage")
    unstated = fairgauge.audit(path, "race")
    assert not unstated.disadvantages
    assert unstated.differences[0].startswith("The African-American group (race) has a higher")


@pytest.mark.parametrize(
    ("new", "status"),
    [((50, 55), "ok"), ((38, 50), "ok"), ((37, 50), "breach"), ((63, 50), "breach")],
)
def test_the_gate_is_breached_by_a_gap_that_is_wider_by_more_than_allowed(audit, new, status):
    gate = "--decision", "new", "--champion", "old", "--max-change", 0.02, "--fail-on", "breach"
    result = audit(table(old=(40, 50), new=new), *gate, "--format", "json")
    verdicts = json.loads(result.out)["verdicts"]
    assert [(v["model"], v["status"]) for v in verdicts] == [("new", "ok"), ("new", status)]
    assert verdicts[1]["change"] == pytest.approx(abs(new[1] - new[0]) / 100 - 0.1)
    assert result.status == (status == "breach")


def test_a_model_cannot_pass_the_gate_by_leaving_rows_out():
    frame = table(old=(40, 50), new=(40, 50)).astype({"new": "Int64"})
    frame.loc[199, "new"] = None
    result = fairgauge.audit(frame, "sex", decision=["old", "new"], champion="old", max_change=0.1)
    assert [*result.verdicts.status] == ["ok", "unknown"]


def test_with_a_policy_the_new_model_must_also_keep_its_limits(audit, tmp_path):
    (rules := tmp_path / "policy.yaml").write_text(policy_text({"min_ratio": 0.8}))
    gate = "--decision", "new", "--champion", "old", "--max-change", 0, "--rules", rules
    verdicts = audit(table(old=(10, 50), new=(20, 50)), *gate, "--format", "json").json["verdicts"]
    assert {(v["model"], v["policy"]) for v in verdicts if v["status"] == "breach"} == {
        ("new", "fairness")
    }


@pytest.mark.parametrize(
    "options",
    [
        ["--champion", "old", "--decision", "new"],
        ["--champion", "old", "--decision", "old", "--max-change", 0.1],
        ["--champion", "old", "--decision", "new", "--max-change", -1],
        ["--decision", "new", "--fail-on", "ok"],
    ],
)
def test_a_gate_that_could_not_fail_is_refused(audit, options):
    assert audit(table(old=(40, 50), new=(40, 50)), *options).status == 2


def test_groups_too_small_to_judge_warn_or_fail(audit):
    frame = table(29, decision=(0, 29))
    result = audit(frame, "--fail-on-breach")
    assert (result.status, "could not be judged" in result.err) == (0, True)
    assert audit(frame, "--fail-on", "breach,unknown").status == 1
    assert audit(table(decision=(50, 50)), "--fail-on", "breach,watch,unknown").status == 0


def test_status_fails_on_a_model_that_nothing_judges(project):
    project.policy({"min_ratio": 0.8})
    assert project.run("status", "--fail-on-breach").status == 0
    assert project.run("status", "--fail-on", "unknown").status == 1


def test_where_leaves_a_trace(audit):
    frame = table(decision=(20, 60)).assign(site=["a", "b"] * 100)
    for shown in ("table", "html"):
        assert "only where site is a" in audit(frame, "--where", "site=a", "--format", shown).out
    assert audit(frame, "--where", "site=a", "--format", "json").json["where"] == {"site": ["a"]}


def test_local_law_144_takes_the_right_columns_and_the_laws_rate(tmp_path):
    frame = table().assign(score=range(200), race=["A"] * 197 + ["B"] * 3, trace="t", essex="e")
    options = {"threshold": "median", "favourable": "negative"}
    page = fairgauge.audit(frame, ["trace", "essex", "sex", "race"], **options).render("ll144")
    cells = pd.Series([page]).str.replace(r"<[^>]+>|\s+", " ", regex=True)[0].split()
    assert "F 100 0 0.0% 0.000 M 100 100 100.0% 1.000" in " ".join(cells)
    assert ("Trace" in page, "left out" in page) == (False, False)

    rule = {"min_ratio": 0.8, "by": ["sex", "race"], "min_group_share": 0.02}
    (rules := tmp_path / "policy.yaml").write_text(policy_text(rule))
    assert "left out" in fairgauge.audit(frame, rules=rules, threshold=50).render("ll144")

    frame = frame.rename(columns={"sex": "applicant_sex", "essex": "interviewer_sex"})
    result = fairgauge.audit(frame, ["applicant_sex", "interviewer_sex", "race"], threshold=50)
    with pytest.raises(fairgauge.InputError, match="applicant_sex or interviewer_sex"):
        result.render("ll144")
