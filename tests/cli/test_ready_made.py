"""The ready-made policies together, `only_for`, and checking them without a store."""

import re
import shutil
import socket

import pytest
import yaml

from fairgauge.base.times import format_time
from support.project import DAY, HIRING, NOW, decisions, run

WHO = {"sex": {}, "race": {}}
APR = {"apr": {"favourable": "lower"}}
BISG = {"sex": {}, "grade": {}, "race": {"probabilities": {"White": "w", "Black": "b"}}}
MODELS = {
    "hiring": HIRING,
    "fraud": {"favourable": "negative", "attributes": WHO},
    "cards": {"classes": ["approve", "refer", "deny"], "favourable": "approve", "attributes": WHO},
    "pricing": {"values": APR, "attributes": WHO},
    "mortgage": {"threshold": 0.5, "favourable": "positive", "values": APR, "attributes": BISG},
    "search": {"rank": {"top": 10}, "attributes": WHO},
    "feed": {"rank": {"first": 0}, "attributes": WHO},
    "chat": {"favourable": "negative", "values": ["quality"], "attributes": BISG},
    "daily": {"bucket": "1d", "label_wait": "20d", "attributes": ["sex"]},
}


@pytest.fixture
def everything(project, root):
    shutil.copytree(root / "rules", project.rules, dirs_exist_ok=True)
    project.configure(models=MODELS)
    return project


def watched(project):
    project.evaluate()
    policies = project.workspace.policies(project.now)
    return {rule.name: rule.models(MODELS) for policy in policies for rule in policy.rules}


def notices(project):
    return " ".join(project.workspace.status(None, project.now)["notices"])


def test_each_rule_watches_the_models_of_its_kind(everything):
    by_rule = watched(everything)
    assert by_rule["four-fifths"] == [name for name in MODELS if name not in ("pricing", "feed")]
    assert by_rule["approval-ratio"] == ["hiring", "cards", "mortgage", "search", "daily"]
    assert by_rule["repayment-gap"] == ["hiring", "mortgage"]
    assert by_rule["wrongly-flagged"] == ["fraud", "chat"]
    assert by_rule["rate-gap"] == ["pricing", "mortgage"]
    assert by_rule["rate-gap-within-grade"] == ["mortgage"]
    assert by_rule["exposure"] == ["search", "feed"]
    assert by_rule["reaching-the-top"] == ["search"]
    assert by_rule["refusal-gap"] == ["chat"]
    said = notices(everything)
    assert "repayment-gap of policy lending is for models such as daily, but cannot" in said
    assert "scores-shifted of policy risk-flags is for models such as chat, but cannot" in said


@pytest.mark.parametrize("name", MODELS)
def test_they_all_load_with_any_one_kind_of_model(everything, name):
    everything.configure(models={name: MODELS[name]})
    result = everything.run("rules", "check", "--offline")
    assert (result.status, f"watches {name}" in result.out) == (0, True), result.err
    assert "fits no model, and so judges nothing" in result.out


def test_no_two_of_their_rules_share_a_name(root):
    files = [file for file in (root / "rules").glob("*.yaml") if ".test" not in file.name]
    names = [rule["name"] for file in files for rule in yaml.safe_load(file.read_text())["rules"]]
    assert len(names) == len({*names}) > 20


def test_a_missing_attribute_is_unknown_and_the_others_are_judged(project):
    project.configure(hiring={"attributes": ["sex"]})
    project.policy({"model": "*", "only_for": {}, "by": ["sex", "race"], "min_ratio": 0.8})
    project.send(*decisions(10, 100, sex="F"), *decisions(50, 100, sex="M"))
    project.evaluate()
    verdicts = project.workspace.status(None, project.now)["verdicts"]
    assert {("sex", "breach"), ("race", "unknown")} <= {(*v["by"], v["status"]) for v in verdicts}
    assert "has no attribute race, so those" in project.run("rules", "check").out


def test_no_change_of_settings_takes_a_model_out_of_a_version_in_force(project):
    rule = {"model": "*", "only_for": {"values": "apr"}, "metric": "mean", "of": "apr", "max": 9}
    project.configure(hiring={"values": APR})
    project.policy(rule)
    assert watched(project) == {"four-fifths": ["hiring"]}

    project.now += 60
    project.configure(hiring={"values": {"rate": APR["apr"]}})
    assert watched(project) == {"four-fifths": ["hiring"]}
    assert {v["status"] for v in project.workspace.status(None, project.now)["verdicts"]} == {
        "unknown"
    }
    assert "still watches model hiring" in notices(project)
    assert "still watches model hiring" in project.run("rules", "check").out
    assert (
        "The rules are the same" in project.run("rules", "diff", project.rules / "policy.yaml").out
    )

    project.now += 60
    project.policy(rule, version="2")
    assert watched(project) == {"four-fifths": []}
    assert "Policy fairness fits no model" in notices(project)
    assert "Model hiring is not judged" in project.run("rules", "check").out


def test_decisions_that_no_setting_speaks_of_are_not_passed_over_in_silence(project):
    project.configure(models={"hiring": MODELS["pricing"]})
    project.policy({"model": "*", "only_for": {"gives": "decisions"}, "min_ratio": 0.8})
    project.send({"id": "a", "apr": 5})
    project.evaluate()
    assert "makes decisions" not in notices(project)
    project.send({"id": "b", "apr": 5, "decision": 1})
    assert "these rules pass over it: four-fifths" in notices(project)


def test_a_named_model_is_never_passed_over(project):
    project.policy({"only_for": {"gives": "ranks"}})
    assert "a model that is named is always watched" in project.run("rules", "check").err


def test_reports_backtests_and_audits_see_the_same_models(project, tmp_path):
    project.configure(models={name: MODELS[name] for name in ("hiring", "fraud")})
    flags = {"model": "*", "only_for": {"favourable": "negative"}, "min_ratio": 0.8}
    flags["by"] = ["sex", "age"]  # No model has the second.
    idle = {"name": "idle", "model": "*", "only_for": {"gives": "ranks"}, "metric": "exposure"}
    project.policy(flags, idle | {"min_ratio": 0.8})
    project.evaluate()
    for model in ("hiring", "fraud"):
        project.send(*decisions(10, 99, sex="F", model=model))
        project.send(*decisions(60, 99, sex="M", model=model))
    project.evaluate(after=DAY)
    period = ("--from", format_time(NOW - DAY), "--to", format_time(NOW + DAY))
    alerts = project.run("rules", "backtest", *period, "--format", "json").json["alerts"]
    assert {alert["model"] for alert in alerts} == {"fraud"}
    made = project.run("report", *period, "--bundle", tmp_path / "b", "-o", tmp_path / "r.html")
    assert made.status == 0, made.err
    assert run("verify", tmp_path / "b").status == 0
    assert project.run("rules", "check").status == 0

    log = tmp_path / "log.csv"
    log.write_text("sex,race,decision\n" + "F,A,1\nM,A,0\n" * 40)
    project.policy(flags | {"by": ["sex"]}, idle, version="2")
    audit = ("audit", log, "--rules", project.rules, "--model")
    assert "Rule idle is left out" in project.run(*audit, "fraud").out
    assert "no rule applies to 'hiring'" in project.run(*audit, "hiring").err


@pytest.mark.parametrize(
    ("columns", "options", "judged"),
    [
        ("decision", "--favourable positive", "approval-ratio repayment-gap"),
        ("decision", "--favourable negative", "wrongly-flagged flags-that-were-wrong"),
        ("decision,apr", "--favourable positive", "approval-ratio repayment-gap rate-gap"),
        ("apr,grade", "--value apr", "rate-gap rate-gap-within-grade"),
        ("place", "--rank place --top-k 1", "approval-ratio reaching-the-top exposure"),
    ],
)
def test_an_audit_without_a_configuration_applies_the_rules_of_its_kind(
    root, tmp_path, columns, options, judged
):
    for name in ("lending", "risk-flags", "loan-pricing", "ranking"):
        shutil.copy(root / "rules" / f"{name}.yaml", tmp_path)
    rows = [f"{sex},A,old,1" + ",1" * len(columns.split(",")) for sex in "FM" * 40]
    (tmp_path / "log.csv").write_text("\n".join([f"sex,race,age,label,{columns}", *rows]))
    audit = run("audit", tmp_path / "log.csv", "--rules", tmp_path, *options.split())
    headings = re.findall(r"^(\S+) \([\w-]+ 2\), model", audit.out.lower(), re.MULTILINE)
    searches = {name for name in headings if name.endswith("-in-subgroups")}
    assert {*headings} - searches == {*judged.split()}, audit.err
    plain_stems = {name.removesuffix("-ratio") for name in judged.split()}
    assert searches and {name.removesuffix("-in-subgroups") for name in searches} <= plain_stems
    assert "is left out, since the model" in audit.out


def test_a_decision_that_an_audit_cannot_find_is_not_passed_over(root, tmp_path):
    for name in ("lending", "loan-pricing"):
        shutil.copy(root / "rules" / f"{name}.yaml", tmp_path)
    (tmp_path / "log.csv").write_text(
        "sex,race,age,action,apr\n" + "F,A,old,1,7\nM,A,old,0,7\n" * 40
    )
    assert run("audit", tmp_path / "log.csv", "--rules", tmp_path, "--fail-on", "unknown").status


def test_offline_needs_no_store_secret_or_connection(project, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)
    project.configure(
        store="${NO_STORE}",
        listen="0.0.0.0:${NO_PORT}",
        access={"read_token": "${NO_READ}", "write_token": "${NO_WRITE}"},
        sources=[{"name": "t", "sql": "${NO_URL}", "table": "t", "cursor": "at"}],
    )
    project.policy({"min_ratio": 0.8})
    result = project.run("rules", "check", "--offline")
    assert result.status == 0, result.err
    assert "whether a version on record had other rules" in result.out
    assert all(key in result.out for key in ("store", "access.read_token", "sources[0].sql"))

    project.configure()
    project.policy({"by": ["age"]})
    project.policy({"model": "hirring"}, name="other", file="other.yaml")
    result = project.run("rules", "check", "--offline")
    assert (result.status, "'age'" in result.err, "'hirring'" in result.err) == (2, True, True)
    assert {path.name for path in project.folder.iterdir()} == {"fairgauge.yaml", "rules"}


def test_offline_does_not_pass_without_a_configuration_or_a_models_variable(project, tmp_path):
    project.policy({"min_ratio": 0.8})
    missing = run("rules", "check", project.rules, "--offline", "-c", tmp_path / "none.yaml")
    assert "no such file" in missing.err
    project.configure(hiring={"bucket": "${NO_BUCKET}"})
    assert "NO_BUCKET is not set" in project.run("rules", "check", "--offline").err
