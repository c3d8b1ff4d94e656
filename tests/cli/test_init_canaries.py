"""The rule on new versions that `init` drafts fits the model's rate."""

import numpy as np
import pandas as pd
import pytest
import yaml

from support.project import run


@pytest.mark.parametrize(
    ("column", "rare", "usual", "favourable", "limit"),
    [
        ("hired", "1", "0", "positive", 0.01),
        ("decision", "approved", "declined", "positive", 0.01),
        ("decision", "declined", "approved", "positive", 0.05),
        ("score", "0.9", "0.1", "positive", 0.01),
        ("flagged", "yes", "no", "negative", 0.01),
    ],
)
def test_a_low_rate_gets_a_limit_that_it_can_break(
    tmp_path, monkeypatch, column, rare, usual, favourable, limit
):
    monkeypatch.chdir(tmp_path)
    ids = np.arange(200)
    rows = pd.DataFrame({"id": ids, "time": "2026-01-05", "sex": np.where(ids < 90, "F", "M")})
    rows[column] = np.where(ids % 20, usual, rare)
    rows.assign(race="White", label=ids % 2).to_csv("log.csv", index=False)
    assert run("init", "log.csv", "--favourable", favourable).status == 0
    files = (file for file in tmp_path.glob("rules/*") if ".test." not in file.name)
    rules = [rule for file in files for rule in yaml.safe_load(file.read_text())["rules"]]
    assert [r["max_change"] for r in rules if r.get("baseline") == "previous_version"] == [limit]
    if favourable == "positive":
        assert "0 failing" in run("rules", "test").out
