"""The walk-through runs as it is written, and prints what the page quotes."""

import re
import shlex

import pytest

from support.borrowers import borrowers
from support.project import run


def _without_figures(text):
    """The last digits of a trained model's figures depend on the machine."""
    return " ".join(re.sub(r"\d[\d.,]*", "0", text).split())


def test_an_alert_is_diagnosed_and_fixed_under_one_policy(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (root / "docs" / "walkthrough.md").read_text()
    names, ran, printed, quotes = {}, [], "", 0
    for kind, code, quoted in re.findall(r"```(\w+)\n((?s:.*?))```|^> (.*(?:\n  .*)*)", page, re.M):
        if kind == "python":
            exec(code, names)
        elif kind == "yaml":
            (tmp_path / code.split()[1]).write_text(code)
        elif kind == "sh":
            for line in code.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line)
                status, printed, errors = run(*arguments)
                assert (program, status) == ("fairgauge", 0), errors
                ran.append(arguments[0])
        else:
            assert _without_figures(quoted) in _without_figures(printed)
            quotes += 1
    assert ran == ["ingest", "rules", "diagnose", "experiment", "audit"]
    assert quotes >= 4
    assert names["decisions"].tolist() == [1]
    before = run("audit", "decisions.csv", "--threshold", 0.5, "--rules", "policy.yaml")
    assert "found a group outside its limit" in before.out


@pytest.mark.filterwarnings("ignore:This method")
def test_the_examples_of_corrections_run_and_close_the_gap(root):
    examples = re.findall(r"```python\n(.*?)```", (root / "docs/corrections.md").read_text(), re.S)
    frame = borrowers()
    names = {"features": frame[["postcode", "income"]].astype({"postcode": str})}
    assert len(examples) == 2
    for code in examples:
        exec(code, own := names | {"labels": frame["label"], "groups": frame["sex"]})
        rates = frame.assign(decision=own["decisions"]).groupby("sex")["decision"].mean()
        assert abs(rates["F"] - rates["M"]) < 0.05
