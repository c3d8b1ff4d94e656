"""The tools for policy authors."""

import numpy as np
import pytest
import yaml

from fairgauge.base.times import format_time
from fairgauge.policy.alerts import backtest
from fairgauge.workspace.drafting.policies import POLICIES
from support.project import COMPAS, HOUR, NOW, decisions, policy_text, run


def test_the_ready_made_policies_pass_their_tests(root):
    result = run("rules", "test", root / "rules")
    assert (result.status, result.out.count(".test.yaml")) == (0, len(POLICIES))


def test_a_failing_rule_test_says_what_came_instead(project):
    project.policy({"min_ratio": 0.8})
    (project.rules / "policy.test.yaml").write_text("""
        policy: policy.yaml
        tests:
          - name: wrong
            rule: four-fifths
            counts:
              - {group: {sex: F}, size: 100, selected: 10}
              - {group: {sex: M}, size: 100, selected: 50}
            expect: [{group: {sex: F}, status: ok}, {group: {sex: X}, status: ok}]
    """)
    result = project.run("rules", "test")
    assert result.status == 1
    assert "sex F: expected ok, got breach. The F group (sex) was selected at 0.20" in result.out
    assert "sex X: there is no such verdict" in result.out
    assert project.run("rules", "check").status == 0


def test_diff_speaks_plainly(project):
    project.policy({"max_difference": 0.1}, {"name": "floor", "by": None, "min": 0.8})
    project.evaluate()
    exception = {"group": {"sex": "X"}, "until": "2027-01-01", "reason": "Too new"}
    changed = {"max_difference": 0.05, "window": "30d", "for": "1h", "exceptions": [exception]}
    proposal = project.folder / "proposal.yaml"
    proposal.write_text(policy_text(changed, {"name": "r", "min_ratio": 0.8}, version="2"))
    expected = [
        "fairness 1 -> fairness 2",
        "  four-fifths: window: 7d -> 30d",
        "  four-fifths: sex gap: 0.10 -> 0.05, stricter",
        "  four-fifths: exception added: sex X until 2027-01-01 (Too new), looser",
        "  four-fifths: for: 0s -> 1h, looser",
        "  floor: removed (favourable rate over 7d, at least 0.80), looser",
        "  r: added (favourable rate by sex over 7d, ratio of at least 0.80), stricter",
    ]
    for old in ([project.rules / "policy.yaml"], ["fairness@1"], []):
        assert project.run("rules", "diff", *old, proposal).out.splitlines() == expected


def run_backtest(project, start, end, *options):
    answer = project.run(
        "rules", "backtest", "--from", start, "--to", end, "--format", "json", *options
    )
    assert answer.json["hindsight"]
    return answer.json["alerts"]


def test_a_backtest_raises_what_the_live_service_did(project, monkeypatch):
    monkeypatch.setattr(backtest, "_COUNTS_AT_ONCE", 200)
    start = project.now = NOW // HOUR * HOUR
    rule = {"min_ratio": 0.8, "window": "8h", "evidence": None, "for": "2h", "unknown_for": "3h"}
    drift = {"name": "drift", "window": "4h", "baseline": "6h", "max_change": 0.1}
    project.policy(rule, drift)
    project.policy(
        rule | {"min_ratio": 0.9}, version="2", file="2.yaml", effective_from=start + 45 * HOUR
    )
    random = np.random.default_rng(5)
    for hour in range(80):
        rate = 0.1 if 10 <= hour < 22 or 40 <= hour < 50 else 0.5
        if not 60 <= hour < 73:
            for sex, own in (("F", rate), ("M", 0.5)):
                project.send(*decisions(random.binomial(100, own), 100, sex=sex))
        project.evaluate(HOUR)

    def gist(alerts):
        keys = ("rule", "kind", "started_at", "fired_at", "resolved_at", "resolution", "version")
        return sorted(str([alert[key] for key in (*keys, "group")]) for alert in alerts)

    live = [alert for alert in project.alerts() if alert["fired_at"]]
    assert {(a["kind"], a["resolution"]) for a in live} >= {
        ("breach", "recovered"),
        ("unknown", "recovered"),
    }
    assert gist(run_backtest(project, format_time(start), format_time(project.now))) == gist(live)


def test_a_proposal_dated_next_year_can_be_tried_on_the_past(project):
    project.policy({"max_difference": 0.1})
    project.send(*decisions(43, 100, sex="F"), *decisions(50, 100, sex="M"))
    proposal = project.folder / "proposal.yaml"
    proposal.write_text(
        policy_text({"max_difference": 0.05}, version="2", effective_from="2099-01-01")
    )
    assert run_backtest(project, "2026-03-02", "2026-03-04") == []
    (alert,) = run_backtest(project, "2026-03-02", "2026-03-04", "--rules", proposal)
    assert (alert["version"], alert["started_at"]) == ("2", "2026-03-02T12:00:00Z")
    assert project.alerts() == []


def test_drift_finds_the_jump_in_hartfords_searches(project, hartford):
    baseline = {"from": "2013-10-01", "to": "2013-12-01"}
    rule = {
        "model": "stops",
        "metric": "selection_rate",
        "by": None,
        "window": "32d",
        "evidence": None,
    }
    project.policy(rule | {"baseline": baseline, "max_change": 0.05})
    first, *_ = run_backtest(project, "2013-12-01", "2014-07-01")
    assert "2014-01-01" < first["started_at"] < "2014-04-01"
    (verdict,) = first["verdicts"]
    assert verdict["value"] > verdict["baseline"]["value"] + 0.1


def test_compas_cut_at_the_end_of_2014_has_too_few_labels_for_error_rates(project, data):
    header, *lines = (data / "compas_log.csv").read_text().splitlines()
    cut = [line if line[-10:] < "2015" else line.rsplit(",", 2)[0] + ",," for line in lines]
    (project.folder / "cut.csv").write_text("\n".join([header, *cut]))
    project.configure(models={"compas": COMPAS})
    assert project.run("ingest", project.folder / "cut.csv").status == 0
    rule = {
        "model": "compas",
        "by": ["race"],
        "window": "730d",
        "evidence": None,
        "max_difference": 0.05,
    }
    errors = ("fpr", "fnr", "equalized_odds", "precision", "accuracy")
    project.policy(rule, *(rule | {"name": metric, "metric": metric} for metric in errors))
    verdicts = project.run("status", "--at", "2015-01-01", "--format", "json").json["verdicts"]
    needing_labels = [verdict for verdict in verdicts if verdict["rule"] in errors]
    assert len(needing_labels) == 36
    assert {(v["status"], "label coverage" in v["reason"]) for v in needing_labels} == {
        ("unknown", True)
    }
    assert verdicts[0]["status"] == "breach"


@pytest.mark.parametrize("policy", POLICIES)
def test_init_writes_files_that_check_and_pass_their_tests(tmp_path, policy):
    stated = ["--favourable", "positive"] if policy == "overrides" else []
    assert run("init", "--policy", policy, *stated, "--output", tmp_path).status == 0
    for command in ("check", "test"):
        assert run("rules", command, "--config", tmp_path / "fairgauge.yaml").status == 0
    assert "already exists" in run("init", "--output", tmp_path).err


def test_init_drafts_a_model_that_loads_its_sample(tmp_path, data):
    sample, config = data / "compas_log.csv", ("--config", tmp_path / "fairgauge.yaml")
    assert run("init", sample, "--policy", "risk-flags", "--output", tmp_path).status == 0
    assert "7,214 accepted, 0 duplicates, 0 rejected" in run("ingest", sample, *config).out
    verdicts = run("status", "--at", "2014-03-01", "--format", "json", *config).json["verdicts"]
    groupings = {tuple(verdict.get("search", verdict)["by"]) for verdict in verdicts}
    assert groupings == {("sex",), ("race",), ("age",), ("sex", "race", "age")}


def test_init_says_what_it_could_not_tell(tmp_path):
    sample = tmp_path / "sample.jsonl"
    sample.write_text('{"request_id": 1, "out": {"decision": "hire"}, "who": {"gender": "F"}}')
    result = run("init", sample, "--output", tmp_path)
    assert "The decisions are 'hire': add decision_values" in result.out
    assert "No time was recognised" in result.out
    assert "who.gender" in (tmp_path / "fairgauge.yaml").read_text()
    assert run("rules", "check", "--config", tmp_path / "fairgauge.yaml").status == 0


def test_people_without_the_secrets_can_still_read_and_check(project):
    receivers = [
        {"name": "a", "kind": "webhook", "url": "${NO_URL}/x", "secret": "whsec_${NO_KEY}"}
    ]
    kafka = {
        "bootstrap_servers": "${NO_HOST}",
        "topics": "t",
        "options": {"ssl_password": "${NO_P}"},
    }
    project.configure(receivers=receivers, kafka=kafka)
    project.policy({"min_ratio": 0.8, "receivers": "a"})
    assert [project.run(*command).status for command in (["status"], ["rules", "check"])] == [0, 0]
    for command in (["serve"], ["receivers", "test"]):
        assert "the environment variable NO_" in project.run(*command).err


@pytest.mark.parametrize(
    ("header", "row", "policy", "model"),
    [
        ("outcome", "{class_}", "starter", {"classes": ["approve", "decline", "refer"]}),
        ("grade,apr", "A,7.{n}", "loan-pricing", {"values": {"apr": {}}}),
        ("job,rank", "j,{n}", "ranking", {"rank": {"field": "rank", "top": 10}}),
        ("score,grade,apr,p_white,p_black", "0.{n},A,7.{n},0.3,0.7", "fair-lending", {}),
    ],
)
def test_init_recognises_other_kinds_of_model(tmp_path, header, row, policy, model):
    classes, sample = ("approve", "refer", "decline"), tmp_path / "sample.csv"
    rows = [f"{n},2026-01-05,F,{row.format(n=n, class_=classes[n % 3])}" for n in range(1, 40)]
    sample.write_text("\n".join([f"id,time,sex,{header}", *rows]))
    assert run("init", sample, "--output", tmp_path).status == 0
    config = tmp_path / "fairgauge.yaml"
    assert model.items() <= yaml.safe_load(config.read_text())["models"]["model"].items()
    assert (tmp_path / "rules" / f"{policy}.yaml").exists()
    assert run("rules", "check", "--config", config).status == 0
    assert "39 accepted, 0 duplicates, 0 rejected" in run("ingest", sample, "--config", config).out
