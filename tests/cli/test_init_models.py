"""`init` on a log of several models, and on columns with names of the user's own."""

import csv
import io

import pytest
import yaml

from support import lender
from support.project import run

ROWS = lender.decision_rows(600)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Draft from some rows, and return the result and the models."""
    monkeypatch.chdir(tmp_path)

    def init(rows, *options):
        with (tmp_path / "log.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        result = run("init", "log.csv", *options)
        config = tmp_path / "fairgauge.yaml"
        assert config.exists() == (result.status == 0), result.err
        return result, yaml.safe_load(config.read_text())["models"] if config.exists() else None

    return init


def rows_with(size=60, **columns):
    """Each keyword gives a column's values, which repeat."""
    return [
        {"id": n, "time": "2026-01-05", "sex": "FM"[n % 2]}
        | {name: values[n % len(values)] for name, values in columns.items()}
        for n in range(size)
    ]


def watched(folder):
    files = [file for file in (folder / "rules").iterdir() if ".test" not in file.name]
    rules = [rule for file in files for rule in yaml.safe_load(file.read_text())["rules"]]
    return {rule["name"]: rule["model"] for rule in rules}


def test_each_model_is_drafted_from_its_own_rows_and_loads_them(init, tmp_path):
    result, models = init(ROWS, "--favourable", "approve", "--favourable", "lower")
    assert [*models] == [*lender.SHARES]
    assert models["loans"]["decision_values"] == {"positive": ["approve"], "negative": ["decline"]}
    assert models["loans"]["values"] == {"apr": {"favourable": "lower", "among": "positive"}}
    assert models["cards"]["classes"] == ["approve", "deny", "refer"]
    assert models["fraud"]["decision_values"]["positive"] == ["decline"]
    assert models["pricing"]["values"] == {"apr": {"favourable": "lower"}}
    assert {name: model.get("favourable") for name, model in models.items()} == {
        "loans": "positive",
        "cards": "approve",
        "fraud": "negative",
        "pricing": None,
        "limits": "positive",
    }
    assert [name for name in models if "values" in models[name]] == ["loans", "pricing"]
    assert {model["fields"]["time"] for model in models.values()} == {"created_at"}
    by_rule = watched(tmp_path)
    assert by_rule["approval-ratio"] == ["loans", "cards", "limits"]
    assert by_rule["rate-gap"] == ["loans", "pricing"]
    assert by_rule["wrongly-flagged"] == by_rule["decision-gap"] == ["fraud"]
    assert "fits loans, pricing\n" in result.out
    assert "It is not stated" not in result.out
    assert "loans, limits: Policy lending waits 365d for outcomes" in result.out
    assert "not judged" not in run("rules", "check", "--offline").out
    assert run("rules", "test").status == 0
    assert "600 accepted, 0 duplicates, 0 rejected" in run("ingest", "log.csv").out


def test_a_rare_model_and_a_rare_decision_are_found_past_the_sample(init):
    rows = rows_with(10_300, model=["big"], action=["approve", "decline"])
    rows[-1]["action"] = "refer"
    rows[-2]["model"] = "rare"
    _, models = init(rows)
    assert models["big"]["classes"] == ["approve", "decline", "refer"]
    assert models["rare"]["decision_values"] == {
        "positive": ["approve"],
        "negative": ["decline", "refer"],
    }


@pytest.mark.parametrize(
    ("columns", "decision", "is_doubted"),
    [
        ({"action": ["APPROVE", "Decline"]}, "action", False),
        ({"finalDecision": ["accepted", "rejected"]}, "finalDecision", False),
        ({"action": ["insert", "update"], "verdict": ["pass", "fail"]}, "verdict", False),
        ({"state": ["approved", "denied"]}, "state", True),
        ({"action": [0, 1]}, "action", True),
        (
            {"recommendation": ["approve", "deny"], "action": ["deny", "approve"]},
            "recommendation",
            True,
        ),
        ({"action": ["insert", "update"]}, None, True),
        ({"prediction": [n / 50 for n in range(50)]}, None, False),
    ],
)
def test_the_decision_is_found_by_name_and_by_value(init, columns, decision, is_doubted):
    result, models = init(rows_with(**columns))
    assert models["model"].get("fields", {}).get("decision") == decision
    assert ("--decision" in result.out) == is_doubted


def test_on_a_terminal_it_asks_where_it_is_in_doubt(init, monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal("action\napprove\nfour-fifths\n"))
    result, models = init(rows_with(recommendation=["approve", "deny"], action=["deny", "approve"]))
    assert (models["model"]["fields"], models["model"]["favourable"]) == (
        {"decision": "action"},
        "positive",
    )
    assert "Policy four-fifths will watch model" in result.out


def test_a_price_that_most_rows_lack_for_no_reason_gets_no_pricing_policy(init, tmp_path):
    result, models = init(rows_with(400, decision=[1, 0, 0], apr=[7.5, *[""] * 7]))
    assert models["model"]["values"] == {"apr": {"among": "some"}}
    assert "88% of the rows have no apr" in result.out
    assert [*watched(tmp_path)] == ["decision-gap", "error-gap", "accuracy-floor", "new-version"]
    assert "0 rejected" in run("ingest", "log.csv").out


def test_one_way_is_not_taken_for_different_values(init):
    rows = rows_with(model=["a", "b"], apr=[7.5, ""], credit_limit=["", 900])
    assert "say which way is better for each" in init(rows, "--favourable", "lower")[0].err
    _, models = init(rows, "--favourable", "apr=lower", "--favourable", "b=higher")
    assert models["b"]["values"] == {"credit_limit": {"favourable": "higher"}}


def test_stray_cells_spoil_no_model(init):
    rows = rows_with(90, model=["a", "b"], action=["approve", "approve", "decline"])
    rows[0]["action"], rows[1]["model"], rows[3]["action"] = "approve.", "b\x1b[0m", "aprove"
    result, models = init(rows, "--favourable", "approve")
    assert [*models] == ["a", "b"]
    assert models["a"]["decision_values"]["positive"] == ["approve", "approve."]
    assert "cannot be a model's name" in result.out
    assert "b: Among the classes is 'aprove'" in result.out


def test_a_policy_that_fits_no_model_is_refused(init):
    result, _ = init(rows_with(decision=[0, 1]), "--policy", "loan-pricing")
    assert "loan-pricing fits no model: model model has no value apr" in result.err


def test_models_with_other_attributes_get_rules_of_their_own(init, tmp_path):
    rows = rows_with(model=["a", "b", "b"], decision=[0, 1], race=["X", "", ""])
    assert init(rows, "--policy", "four-fifths")[0].status == 0
    assert watched(tmp_path).items() >= {"four-fifths": ["b"], "four-fifths-a": ["a"]}.items()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], (None, None)),
        (["positive"], ("positive", None)),
        (["positive", "fraud=negative"], ("positive", "negative")),
        (["loans=positive,fraud=negative"], ("positive", "negative")),
    ],
)
def test_each_model_has_its_own_direction(init, words, expected):
    rows = rows_with(model_name=["loans", "loans", "fraud"], decision=[0, 1])
    result, models = init(rows, *(f"--favourable={word}" for word in words))
    assert (models["loans"].get("favourable"), models["fraud"].get("favourable")) == expected
    assert result.out.count("It is not stated") == expected.count(None)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("fraud=positive", "would say that people want decline"),
        ("loans=negative", "would say that people want decline"),
        ("frawd=approve", "did you mean 'fraud'"),
        ("aprove", "fits none of the models"),
        ("cards=negative", "not one of the classes"),
        ("limits=lower", "model limits has none"),
    ],
)
def test_a_direction_that_cannot_be_meant_is_refused(init, word, message):
    assert message in init(ROWS[:200], "--favourable", word)[0].err


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (["v1", "v2"], ["model"]),
        (["1.4.0", "1.10.2"], ["model"]),
        (["credit-v3"], ["credit"]),
        (["credit_2026-01-05", "credit_2026-02-01"], ["credit"]),
        ([f"{n * 7919 + 10**7:x}a1" for n in range(60)], ["model"]),
        (["credit-v3", "fraud-v1"], ["credit-v3", "fraud-v1"]),
    ],
)
def test_a_model_column_of_versions_is_one_model(init, values, names):
    result, models = init(rows_with(model=values, decision=[0, 1, 1]))
    assert ([*models], "versions" in result.out) == (names, True)
    assert "60 accepted, 0 duplicates, 0 rejected" in run("ingest", "log.csv").out


def test_hundreds_of_names_take_the_users_word(init):
    rows = rows_with(600, model=[f"car {n} gt" for n in range(300)], decision=[0, 1, 1])
    assert "300 different values" in init(rows)[0].err
    assert [*init(rows, "--model-column", "none")[1]] == ["model"]
    assert "600 accepted" in run("ingest", "log.csv").out


def test_model_picks_among_the_names(init):
    assert "did you mean 'loans'" in init(ROWS, "--model", "loan")[0].err
    result, models = init(ROWS, "--model", "loans")
    assert ([*models], "rows are of other models" in result.out) == (["loans"], True)


def test_a_guessed_threshold_lies_among_the_scores(init):
    assert 600 < init(rows_with(score=range(600, 660)))[1]["model"]["threshold"] < 660


@pytest.mark.parametrize(
    ("column", "values", "positive"),
    [("defaulted", [0, 0, 1], "0"), ("status", ["repaid", "charged off"], "repaid")],
)
def test_a_positive_label_bears_an_approval_out(init, column, values, positive):
    _, models = init(rows_with(action=["approve", "refer", "deny"], **{column: values}))
    assert models["model"]["decision_values"]["positive"] == ["approve"]
    assert models["model"]["label_values"]["positive"][0] == positive


def test_it_reads_standard_input(tmp_path, monkeypatch):
    piped = b"id,time,sex,action\n1,2026-01-05,F,approve\n2,2026-01-05,M,deny\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))
    result = run("init", "-", "--favourable", "approve", "--output", tmp_path)
    assert (result.status, "Next: fairgauge ingest - --config" in result.out) == (0, True)


@pytest.mark.parametrize(
    ("column", "wanted", "unwanted"),
    [("is_declined", "negative", "positive"), ("approved", "positive", "negative")],
)
def test_a_side_is_refused_where_the_columns_name_says_the_opposite(init, column, wanted, unwanted):
    rows = rows_with(**{column: [0, 1, 1]})
    assert (
        f"in {column}. If they do not, say {wanted}" in init(rows, "--favourable", unwanted)[0].err
    )
    assert init(rows, "--favourable", wanted)[1]["model"]["favourable"] == wanted


def test_positive_is_the_approval_among_three_decisions(init, tmp_path):
    rows = rows_with(action=["APPROVE", "REFER", "DECLINE"])
    assert init(rows, "--favourable", "negative")[1] is None
    assert init(rows, "--favourable", "positive")[1]["model"]["favourable"] == "APPROVE"
    assert "approval-ratio" in watched(tmp_path)


def test_a_column_that_follows_the_score_is_the_decision_in_place_of_a_guessed_threshold(init):
    rows = rows_with(score=[0.2, 0.6, 0.9], is_mobile=[0, 1], sent_on=[False, False, True])
    model = init(rows)[1]["model"]
    assert (model["fields"]["decision"], "threshold" in model) == ("sent_on", False)


def test_columns_that_could_be_the_decision_are_named(init):
    result, _ = init(rows_with(score=[0.2, 0.6, 0.9], searched=[0, 1]))
    assert "If searched is the decision, draft again with --decision" in result.out


def test_a_co_applicants_attribute_is_not_taken_for_the_applicants(init):
    result, models = init(rows_with(decision=[0, 1], co_applicant_race="AB", applicant_race="CD"))
    assert models["model"]["attributes"]["race"] == {"field": "applicant_race"}
    assert "If it is in co_applicant_race" in result.out


def test_each_of_a_models_values_is_judged(init, tmp_path):
    init(rows_with(decision=[0, 1], apr=[7, 8, 9], credit_limit=[500, 900, 1200]))
    rules = yaml.safe_load((tmp_path / "rules/loan-pricing.yaml").read_text())["rules"]
    assert {rule["name"]: rule["of"] for rule in rules} == {
        "rate-gap": "apr",
        "rate-gap-credit_limit": "credit_limit",
    }


def test_outcomes_with_an_unknown_word_are_still_labels(init):
    result, models = init(rows_with(decision=[0, 1], loan_status=["PAID", "DEFAULT", "LATE_30"]))
    assert models["model"]["fields"]["label"] == "loan_status"
    assert "add label_values" in result.out
