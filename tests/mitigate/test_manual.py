"""The pages on diagnosis and corrections work as they are written."""

import pytest

from support.manual import Reader
from support.project import run


def test_an_alert_is_diagnosed_and_fixed_under_one_policy(tmp_path):
    reader = Reader(tmp_path).follow("docs/walkthrough.md")
    assert reader.names["decisions"].tolist() == [1]
    options = "--threshold", 0.5, "--favourable", "positive", "--rules", tmp_path / "policy.yaml"
    assert run("audit", tmp_path / "applicants.csv", *options, "--fail-on-breach").status == 1


def test_the_diagnosis_writes_its_report(tmp_path):
    Reader(tmp_path).follow("docs/diagnosis.md")
    assert "What reveals sex" in (tmp_path / "diagnosis.html").read_text()


@pytest.mark.filterwarnings("ignore:This method")
def test_both_corrections_close_the_gap(tmp_path):
    names = Reader(tmp_path).follow("docs/corrections.md").names

    def gap(decisions):
        rates = names["frame"].assign(decision=decisions).groupby("sex")["decision"].mean()
        return abs(rates["Female"] - rates["Male"])

    assert gap(names["frame"]["candidate"] >= 0.5) > 0.2
    assert gap(names["decisions"]) < 0.05
    assert gap(names["best_decisions"]) < 0.05
