"""The alert life cycle and policy versions, on the real store with a clock that tests set."""

import pytest

from support.project import DAY, HOUR, NOW, decisions
from support.servers import eventually

pytestmark = pytest.mark.each_store
LIMIT = {"min_ratio": 0.8}


def unfair(**fields):
    return decisions(10, 50, sex="F", **fields) + decisions(25, 50, sex="M", **fields)


def mended():
    return decisions(250, 500, sex="F") + decisions(250, 500, sex="M")


@pytest.fixture
def ops(project, hook):
    project.configure(receivers=[{"name": "ops", "kind": "webhook", "url": hook.url}])

    def heard():
        project.deliver()
        return [alert["status"] for alert in hook.alerts]

    return heard


def test_an_alert_waits_fires_once_and_recovers_across_restarts(project, ops):
    project.policy(LIMIT | {"for": "10m"})
    project.send(*unfair())
    for after, state, heard in [
        (0, "pending", []),
        (599, "pending", []),
        (1, "firing", ["firing"]),
    ]:
        project.restart()
        project.evaluate(after)
        assert (project.states(), ops()) == ([state], heard)
    project.restart()
    project.evaluate(60)
    project.send(*mended())
    project.evaluate(60)
    assert (project.states(), ops()) == (["recovered"], ["firing", "resolved"])
    changes = [entry for entry in project.alerts()[0]["history"] if "verdicts" in entry]
    assert [(e["event"], e["version"], e["verdicts"][0]["counts"]["size"]) for e in changes] == [
        ("pending", "1", 50),
        ("firing", "1", 50),
        ("resolved", "1", 550),
    ]


def test_a_breach_shorter_than_for_notifies_nobody(project, ops):
    project.policy(LIMIT | {"for": "10m"})
    project.send(*unfair())
    project.evaluate()
    project.send(*mended())
    project.evaluate(60)
    assert (project.states(), project.alerts()[0]["fired_at"], ops()) == (["recovered"], None, [])


def test_missing_data_never_resolves_an_alert_and_raises_its_own(project, ops, hook):
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.evaluate(8 * DAY)
    project.evaluate(DAY - 1)
    assert project.states() == ["firing"]
    project.evaluate(1)
    assert ops() == ["firing", "firing"]
    assert hook.alerts[1]["labels"]["kind"] == "unknown"
    assert "for 1 day: no decisions in the window" in hook.alerts[1]["annotations"]["summary"]
    project.send(*unfair())
    project.evaluate(1)
    assert project.states() == ["firing", "recovered"]


def test_equalized_odds_is_one_alert_that_an_undefined_half_cannot_resolve(project):
    project.policy({"metric": "equalized_odds", "max_difference": 0.1, "window": "1h"})
    project.send(
        *unfair(label=1), *decisions(25, 50, sex="F", label=0), *decisions(5, 50, sex="M", label=0)
    )
    project.evaluate()
    assert [[v["status"] for v in a["verdicts"]] for a in project.alerts()] == [
        ["breach", "breach"]
    ]
    project.now += HOUR
    project.send(*decisions(25, 50, sex="F", label=1), *decisions(25, 50, sex="M", label=1))
    project.evaluate()
    assert project.states() == ["firing"]


def test_a_new_version_keeps_the_alert_and_its_labels(project, ops):
    project.policy(LIMIT | {"labels": {"team": "a"}})
    project.send(*unfair())
    project.evaluate()
    project.policy({"min_ratio": 0.9, "severity": "critical", "labels": {"team": "b"}}, version="2")
    project.evaluate(1)
    (alert,) = project.alerts()
    assert (alert["severity"], alert["labels"]["team"], ops()) == ("warning", "a", ["firing"])


@pytest.mark.parametrize(
    "change", [{"name": "x", "min_ratio": 0.1}, {"by": ["race"]}, {"min_ratio": None}]
)
def test_an_alert_whose_rule_is_gone_is_withdrawn(project, ops, change):
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    project.policy(LIMIT | change, version="2")
    project.evaluate(1)
    assert (project.states(), ops()) == (["withdrawn"], ["firing", "resolved"])


def test_an_exception_is_recorded_and_notified_only_when_it_ends(project, ops):
    exception = {"group": {"sex": "f"}, "until": "2026-03-03", "reason": "Retraining"}
    project.policy(LIMIT | {"exceptions": [exception]})
    project.send(*unfair())
    project.evaluate()
    assert (project.states(), project.alerts()[0]["exception"], ops()) == (
        ["firing"],
        "Retraining",
        [],
    )
    project.evaluate(DAY)
    assert (project.alerts()[0]["exception"], ops()) == (None, ["firing"])


def test_notes_and_a_manual_close_are_on_the_record(project, ops):
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    assert project.run("alerts", "note", 1, "Looking [red]\x1b[2J", "--by", "on-call").status == 0
    closing = project.run("alerts", "close", 1, "--reason", "Test data", "--by", "risk")
    assert closing.status == 0 and "can take several windows" in closing.out
    assert (project.states(), ops()) == (["manual"], ["firing", "resolved"])
    listing = project.run("alerts", "list").out
    assert "on-call: Looking [red]\\x1b[2J" in listing
    assert "Closed by risk: Test data" in listing
    assert "already closed" in project.run("alerts", "close", 1, "--reason", "x").err
    assert "there is no alert 9" in project.run("alerts", "note", 9, "x").err
    project.evaluate(1)
    assert project.states() == ["manual", "firing"]


def versions(project):
    project.evaluate(1)
    return {name: file.policy.version for name, file in project.store.policies.running().items()}


def test_versions_take_effect_roll_back_and_are_withdrawn(project):
    project.policy(LIMIT, name="other", file="other.yaml")
    project.policy({"max_difference": 0.1}, file="1.yaml")
    stricter = {"version": "2", "effective_from": NOW + DAY, "approved_by": "Committee"}
    project.policy({"max_difference": 0.05}, file="2.yaml", **stricter)
    assert versions(project)["fairness"] == "1"
    (project.rules / "1.yaml").unlink()
    assert versions(project)["fairness"] == "1"
    project.now += DAY
    assert versions(project)["fairness"] == "2"
    project.policy({"max_difference": 0.1}, file="2.yaml")
    assert versions(project)["fairness"] == "1"
    (project.rules / "2.yaml").unlink()
    assert versions(project) == {"other": "1"}

    history = project.run("rules", "history", "--format", "json").json["history"]
    own = [entry for entry in history if entry.get("policy") == "fairness"]
    assert [entry["event"] for entry in own] == ["in force", "in force", "rolled back", "withdrawn"]
    assert own[1]["changes"] == ["four-fifths: sex gap: 0.10 -> 0.05, stricter"]
    assert own[1]["approved_by"] == "Committee"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: (p.rules / "new.yaml").write_text("rules: ["), "not valid YAML"),
        (lambda p: (p.rules / "policy.yaml").unlink(), "no policy files"),
        (lambda p: p.policy({"min_ratio": 0.1}), "give the change a new version"),
        (lambda p: p.policy({"min_ratio": 0.1}, version="2", file="2.yaml"), "at the same time"),
        (lambda p: p.policy({"by": ["age"]}, version="2"), "no attribute 'age'"),
    ],
)
def test_bad_files_leave_the_running_rules_in_force_even_over_a_restart(project, spoil, message):
    project.policy(LIMIT)
    project.send(*unfair())
    project.evaluate()
    spoil(project)
    for _ in range(2):
        assert (versions(project), project.states()) == ({"fairness": "1"}, ["firing"])
        assert message in project.workspace.active_policies.error
        project.restart()
    assert message in project.run("rules", "check").err


def test_a_comment_or_an_undone_mistake_is_no_new_version(project):
    project.policy(LIMIT)
    project.evaluate()
    path = project.rules / "policy.yaml"
    good = path.read_text()
    for text, refused in (("x", True), (good, False), (good.replace("0.8", "0.80 # why"), False)):
        path.write_text(text)
        project.evaluate(1)
        assert bool(project.workspace.active_policies.error) == refused


@pytest.mark.parametrize("style", ["file", "configmap"])
def test_tightening_a_limit_fires_with_the_new_version_and_no_restart(
    project, service, hook, ops, style
):
    def publish(version, limit):
        project.policy({"max_difference": limit}, version=version, file=".draft")
        if style == "file":
            (project.rules / ".draft").replace(project.rules / "policy.yaml")
            return
        folder = project.rules / f"..2026_{version}"
        folder.mkdir()
        (project.rules / ".draft").replace(folder / "policy.yaml")
        (project.rules / "..data_tmp").symlink_to(folder.name)
        (project.rules / "..data_tmp").replace(project.rules / "..data")
        if not (project.rules / "policy.yaml").is_symlink():
            (project.rules / "policy.yaml").symlink_to("..data/policy.yaml")

    publish("2026.9", 0.10)
    service.start().post(decisions(43, 100, sex="F") + decisions(50, 100, sex="M"))
    eventually(lambda: service.metrics("verdict", status="ok") == [1, 1])

    publish("broken", "five")
    eventually(lambda: service.metrics("rules_reload_success") == [0])
    assert (service.metrics("limit"), hook.requests) == ([0.1], [])
    assert any(e["level"] == "error" and "max_difference" in e["error"] for e in service.logged())

    publish("2026.10", 0.05)
    (alert,) = eventually(lambda: hook.alerts)
    assert (alert["annotations"]["policy_version"], alert["annotations"]["limit"]) == (
        "2026.10",
        "0.05",
    )
    assert service.get("/v1/alerts").json()["alerts"][0]["version"] == "2026.10"
    eventually(
        lambda: (
            service.metrics("policy_info")
            == service.metrics("policy_info", version="2026.10")
            == [1]
        )
    )
    assert service.metrics("rules_reload_success") == [1]
