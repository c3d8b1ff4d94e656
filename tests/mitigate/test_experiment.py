"""An experiment chooses by the policy, reports honestly, and can be stopped at any time."""

import base64
import json
import os
import re
import shlex
import subprocess
import sys
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairgauge
from fairgauge import InputError
from fairgauge.mitigate import Method, PenalisedLogisticRegression, experiment
from support.borrowers import borrowers, write_policy
from support.project import policy_text, run

FEATURES = ["postcode", "income"]
DATA = borrowers(3000)[["sex", *FEATURES, "label"]].astype({"postcode": "category"})
METHODS = "logistic-regression,reweighing,penalised-logistic-regression,group-thresholds"


def tried(output, data=DATA, methods="logistic-regression", **options):
    usual = {"label": "label", "attribute": "sex", "size": "test", "progress": False}
    return experiment(data, output=output, methods=methods, **usual | options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("experiment")


@pytest.fixture(scope="module")
def done(folder):
    return tried(folder / "out", methods=METHODS, rules=write_policy(folder))


def trials(result):
    return {trial["id"]: trial for trial in result.results["trials"]}


def test_the_most_accurate_model_that_passes_on_validation_is_chosen(done):
    table = done.trials.set_index("id")
    assert table.loc["logistic-regression-1", "validation_status"] == "breach"
    passing = table.query("validation_status == 'ok'")["validation_accuracy"]
    assert len(passing) > 1
    assert passing[done.chosen] == passing.max()
    assert table.query("needs_attribute").index.tolist() == ["group-thresholds-1"]
    assert "42 U.S.C. 2000e-2(l)" in done.results["warnings"][0]


def test_a_pass_that_rests_on_a_guess_at_the_direction_is_none(tmp_path):
    rules = tmp_path / "floor.yaml"
    rules.write_text(policy_text({"model": "*", "min": 0.2, "max": 0.4, "by": None}))
    data = DATA.assign(label=(DATA["income"] > DATA["income"].quantile(0.7)).astype(int))
    unstated = tried(tmp_path / "unstated", data, rules=rules)
    assert (unstated.chosen, unstated.results["favourable"]) == (None, None)
    assert "add --favourable positive or" in " ".join(unstated.summary)
    assert "It is not stated which decision people want" in unstated.render("html")
    stated = tried(tmp_path / "stated", data, rules=rules, favourable="positive")
    assert stated.results["audit_command"].endswith("--favourable positive")


def test_the_cost_and_the_gaps_that_widen_are_named(done):
    cost, chosen, plain = (
        done.results["cost"],
        *map(trials(done).get, (done.chosen, "logistic-regression-1")),
    )
    assert cost["accuracy"] == pytest.approx(plain["test"]["accuracy"] - chosen["test"]["accuracy"])
    assert cost["interval"][0] < cost["accuracy"] < cost["interval"][1]
    wider = {gap["metric"] for gap in cost["gaps"] if gap["wider"]}
    assert "precision" in wider
    assert "selection_rate" not in wider
    assert "precision by sex, from" in " ".join(done.summary)


def test_the_figures_are_those_of_the_saved_model_and_predictions(done, folder):
    assert json.loads((folder / "out/results.json").read_text()) == done.results
    drawn = base64.b64encode((folder / "out/frontier.svg").read_bytes()).decode()
    assert drawn in (folder / "out/report.html").read_text()
    for name, trial in trials(done).items():
        rows = pd.read_csv(folder / "out/trials" / name / "predictions.csv")
        people = DATA.iloc[rows["row"] - 1]
        decisions = done.load_model(name).predict(people, sensitive_features=people["sex"])
        assert rows["decision"].tolist() == decisions.tolist()
        assert trial["test"]["accuracy"] == pytest.approx(np.mean(decisions == people["label"]))
        for metric, among in {
            "selection_rate": "label >= 0",
            "tpr": "label == 1",
            "fpr": "label == 0",
        }.items():
            gap = np.ptp(rows.query(among).groupby("sex")["decision"].mean())
            low, high = trial["test"]["intervals"][f"{metric}_difference"]
            assert low <= trial["test"][f"{metric}_difference"] == pytest.approx(gap)
            assert gap < high


def test_the_transformed_training_data_is_saved(done, folder):
    rows = pd.read_csv(folder / "out/trials/reweighing-1/training.csv.gz")
    assert len(rows) == done.results["rows"]["train"] == 1800
    rates = [np.average(g["label"], weights=g["weight"]) for _, g in rows.groupby("group")]
    assert rates[0] == pytest.approx(rates[1])


def test_an_audit_of_the_predictions_gives_the_same_verdicts(done):
    audited = run(*shlex.split(done.results["audit_command"])[1:], "--format", "json").json
    assert audited["verdicts"] == done.results["verdicts"]["test"] != []


def test_trials_in_other_processes_give_the_same_results(done, folder, tmp_path, capsys):
    other = tried(tmp_path, methods=METHODS, rules=folder / "policy.yaml", jobs=2, progress=True)
    assert other.results["trials"] == done.results["trials"]
    assert re.match(r"Trial 1 of 4: [a-z-]+, about 0:\d\d:\d\d left\n", capsys.readouterr().err)


def test_a_saved_model_of_an_intersection_takes_its_columns_in_any_order(tmp_path):
    data = DATA[:600].assign(age=["old", "young"] * 300)
    result = tried(tmp_path, data, "logistic-regression,group-thresholds", attribute="sex,age")
    rows = pd.read_csv(tmp_path / "trials/group-thresholds-1/predictions.csv")
    people, model = data.iloc[rows["row"] - 1], result.load_model("group-thresholds-1")
    decisions = model.predict(people, sensitive_features=people[["sex", "age"]])
    assert decisions.tolist() == rows["decision"].tolist()


def test_the_test_rows_change_nothing_but_the_test_figures(tmp_path):
    data = DATA.assign(part=np.resize(["Train", "train", "validation", "test"], len(DATA)))
    spoilt = data.assign(label=data["label"] ^ (data["part"] == "test"))
    options = {"split": "part", "size": "small", "rules": write_policy(tmp_path)}
    options["methods"] = [LogisticRegression(), "penalised-logistic-regression"]
    one, other = (tried(tmp_path / n, d, **options) for n, d in (("a", data), ("b", spoilt)))
    assert one.results["rows"] == {"train": 1500, "validation": 750, "test": 750}
    assert one.trials["parameters"].astype(str).nunique() == 11
    assert one.chosen == other.chosen is not None
    assert one.trials.filter(regex="^(?!test_)").equals(other.trials.filter(regex="^(?!test_)"))
    assert np.allclose(one.trials["test_accuracy"], 1 - other.trials["test_accuracy"])


@pytest.mark.parametrize(
    "rule",
    [{"min_ratio": 0.8}, {"min_ratio": 0.1, "min_group_size": 5000}],
    ids=["breach", "unknown"],
)
def test_it_says_when_no_model_passes(tmp_path, rule):
    result = tried(tmp_path / "out", rules=write_policy(tmp_path, rule))
    assert result.chosen is None
    assert result.summary[0].startswith("No model passes fairness 1")
    assert not (tmp_path / "out/chosen").exists()


class Broken(PenalisedLogisticRegression):
    def fit(self, X, y, *, sensitive_features):
        if "FIXED" not in os.environ:
            raise RuntimeError("out of luck")
        return super().fit(X, y, sensitive_features=sensitive_features)


def test_a_failing_trial_is_reported_and_is_tried_again_next_time(tmp_path, monkeypatch):
    methods = ["logistic-regression", Broken(), "penalised-logistic-regression"]
    result = tried(tmp_path, methods=methods)
    assert len(result.trials) == 2
    assert "One trial of broken failed: RuntimeError: out of luck" in result.summary
    monkeypatch.setenv("FIXED", "1")
    assert "broken-1" in trials(tried(tmp_path, methods=methods))


def test_a_users_method_is_searched_towards_the_gap_that_the_rules_limit(tmp_path):
    goals = []

    def build(trial, goal, seed):
        goals.append(goal.metric)
        return PenalisedLogisticRegression(penalty=trial.suggest_float("penalty", 0, 9))

    rules = write_policy(tmp_path, {"metric": "equalized_odds", "max_difference": 0.05})
    result = tried(tmp_path / "out", methods=Method("mine", "during", False, build), rules=rules)
    assert goals == ["equalized_odds"]
    assert list(trials(result)) == ["boosting-1", "mine-1"]


_KILLED_WHILE_SAVING = """
import os, signal, sys
from fairgauge.cli.main import main

sync, calls = os.fsync, iter(range(24))
os.fsync = lambda f: os.kill(os.getpid(), signal.SIGKILL) if next(calls, -1) < 0 else sync(f)
main(sys.argv[1:])
"""


def test_a_run_that_was_killed_resumes_to_the_same_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA[:600].to_csv("loans.csv", index=False)
    write_policy(tmp_path)
    command = "experiment loans.csv --label label -a sex --methods logistic-regression"
    command = [*command.split(), "--rules", "policy.yaml", "--seed", "3", "--output"]
    killed = subprocess.run([sys.executable, "-c", _KILLED_WHILE_SAVING, *command, "resumed"])
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("resumed/*/*/trial.json")}
    assert (killed.returncode, len(finished)) == (-9, 5)
    resumed, whole = run(*command, "resumed"), run(*command, "whole")
    assert "Trial 6 of 10: logistic-regression" in resumed.err
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert resumed.out == whole.out
    one, other = ((tmp_path / name / "results.json").read_text() for name in ("resumed", "whole"))
    assert one.replace("resumed/", "whole/") == other


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data": DATA[1:]}, "data"),
        ({"data": DATA.assign(income=DATA["income"].mask(DATA.index == 7, 9))}, "data"),
        ({"drop": "income"}, "data"),
        ({"seed": 1}, "seed"),
        ({"size": "small"}, "size"),
        ({"methods": "baseline"}, "methods"),
        ({"rules": None}, "rules"),
    ],
)
def test_another_experiments_folder_is_refused(done, folder, change, named):
    before = (folder / "out/results.json").read_bytes()
    with pytest.raises(InputError, match=f"differs in its {named}; to resume"):
        tried(folder / "out", **{"methods": METHODS, "rules": folder / "policy.yaml"} | change)
    assert (folder / "out/results.json").read_bytes() == before


def test_a_users_estimator_with_other_parameters_is_another_experiment(tmp_path):
    tried(tmp_path, methods=LogisticRegression(C=1))
    with pytest.raises(InputError, match="differs in its methods"):
        tried(tmp_path, methods=LogisticRegression(C=2))


def test_a_group_that_has_no_test_rows_is_named(tmp_path):
    mistyped = DATA.assign(
        sex=["F.", *DATA["sex"][1:]], part=["train", "validation", "test"] * 1000
    )
    notes = tried(tmp_path, mistyped, split="part").results["notes"]
    assert "No test rows, so in no gap that is reported: 'F.'." in notes


def test_a_users_files_are_kept(done, folder, tmp_path):
    notes = folder / "out/chosen/notes.txt"
    notes.write_text("mine")
    again = tried(folder / "out", methods=METHODS, rules=folder / "policy.yaml")
    assert (again.results, notes.read_text()) == (done.results, "mine")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html: would be overwritten"):
        tried(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--methods reweighting", "did you mean 'reweighing'?"),
        ("--methods absent.module:Name", "cannot import the method"),
        ("--goal accuracy", "the gap to close cannot be 'accuracy'"),
        ("--jobs 0", "--jobs must be a number of at least 1"),
        ("--seed -1", "--seed takes a whole number"),
        ("--drop incme", "did you mean 'income'?"),
        ("--drop income,postcode", "no column is left to be a feature"),
        ("--split postcode", "is not train, validation or test"),
        ("--missing F", "only the group 'M'"),
        ("--label sex", "cannot be the label and something else"),
        ("--rules policy.yaml", "no column 'race'"),
        ("--output loans.csv", "is a file; --output names a folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    DATA[:200].to_csv("loans.csv", index=False)
    write_policy(tmp_path, {"by": ["race"], "min_ratio": 0.8})
    given = {"--label": "label", "--output": "out"} | dict([options.split()])
    result = run("experiment", "loans.csv", "-a", "sex", *chain(*given.items()))
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimate_labels": {"from": "2026-01-01", "to": "2026-02-01"}}, "has `estimate_labels`"),
        ({"control_for": "postcode"}, "has `control_for`"),
        ({"class": "refer"}, "only decisions of yes or no"),
    ],
)
def test_a_rule_that_no_trial_could_be_judged_by_is_refused_first(tmp_path, keys, message):
    rules = write_policy(tmp_path, {"metric": "fpr", "max_difference": 0.1, **keys})
    with pytest.raises(InputError, match=message):
        tried(tmp_path / "out", rules=rules)
    assert not (tmp_path / "out").exists()


def test_a_policy_for_another_kind_of_model_is_not_applied(tmp_path):
    rule = {"model": "*", "only_for": {"favourable": "negative"}, "metric": "fpr", "max": 0.1}
    with pytest.raises(InputError, match="no rule applies to this model"):
        tried(tmp_path / "out", rules=write_policy(tmp_path, rule), favourable="positive")


def test_a_formula_in_the_data_stays_text_in_the_predictions(tmp_path):
    tried(tmp_path, DATA.replace({"sex": {"F": "=1+1"}}))
    path = tmp_path / "trials/logistic-regression-1/predictions.csv"
    assert {*fairgauge.audit(path, "sex").groups["group"]} == {"'=1+1", "M"}
