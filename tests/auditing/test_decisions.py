"""What an audit gives someone who must decide: who is worse off, and an exit status."""

import pandas as pd
import pytest

import fairgauge
from support.project import run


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


def test_a_status_that_cannot_fail_is_refused(audit):
    assert audit(table(decision=(40, 50)), "--fail-on", "ok").status == 2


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
