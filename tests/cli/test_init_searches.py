"""The search that `init` drafts finds a hidden subgroup with no editing."""

import numpy as np
import pytest
import yaml

from support.hidden_subgroup import HARMED, applications
from support.project import run


@pytest.fixture
def init(tmp_path, monkeypatch):
    def init(rows, *favourable):
        rows.assign(id=rows.index, time="2026-01-05T10:00:00Z").to_csv("log.csv", index=False)
        result = run("init", "log.csv", *(f"--favourable={each}" for each in favourable))
        assert result.status == 0, result.err
        files = (file for file in tmp_path.glob("rules/*") if ".test." not in file.name)
        rules = [rule for file in files for rule in yaml.safe_load(file.read_text())["rules"]]
        return result.out, [rule for rule in rules if "search" in rule]

    monkeypatch.chdir(tmp_path)
    return init


@pytest.mark.parametrize(
    ("kind", "favourable"),
    [("approved", ["positive"]), ("action", ["approve"]), ("apr", ["lower"]), ("rank", [])],
)
def test_it_finds_the_subgroup_in_each_kind_of_model(init, kind, favourable):
    init(applications(kind).rename(columns={"channel": "Sales Channel"}), *favourable)
    assert run("ingest", "log.csv").status == 0
    verdicts = run("status", "--at", "2026-01-05T11:00:00Z", "--format", "json").json["verdicts"]
    found = [v for v in verdicts if "search" in v]
    assert found
    for verdict in found:
        assert verdict["status"] == "breach"
        assert verdict["segment"] | verdict["group"] == HARMED | {"age": ">=60"}
    assert all("channel" not in verdict["group"] for verdict in verdicts)


def test_the_policys_own_tests_still_pass(init):
    init(applications("approved").head(200), "positive")
    assert "0 failing" in run("rules", "test").out


@pytest.mark.parametrize(
    ("columns", "within"),
    [
        ({"channel": "web"}, None),
        ({"channel": [f"branch {n}" for n in range(200)]}, None),
        ({"channel": ["web", "phone", None, None] * 50}, None),
        ({"channel": "web", "product_type": ["loan", "card"] * 100}, ["product"]),
        ({"channel": None, "attributes.channel": ["web", "phone"] * 100}, ["channel"]),
    ],
)
def test_only_a_column_with_a_few_values_is_searched_inside(init, columns, within):
    _, (search,) = init(applications("approved").head(200).assign(**columns), "positive")
    assert (search["by"], search["search"].get("within")) == (["sex", "race", "age"], within)


def test_it_says_what_blank_segments_will_do(init):
    rows = applications("approved").head(200)
    rows.loc[::20, "channel"] = None
    assert "Some rows have no channel" in init(rows, "positive")[0]


def test_one_attribute_gets_no_search(init):
    said, searches = init(applications("approved")[["sex", "approved"]].head(200), "positive")
    assert (searches, "fewer than two recorded attributes" in said) == ([], True)


def test_race_by_probability_is_watched_without_a_grade(init):
    rows = applications("approved").head(200).drop(columns="race")
    chance = np.linspace(0, 1, 200).round(2)
    rows = rows.assign(p_white=chance, p_black=(1 - chance).round(2), apr=5 + chance)
    _, searches = init(rows, "positive", "lower")
    assert sorted(search["metric"] for search in searches) == ["favourable_rate", "mean"]
