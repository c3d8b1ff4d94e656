"""Several teams on one service: their tokens, their policy files, and a changed configuration."""

import signal
import time

import httpx
import pytest

from support.project import HIRING, decisions
from support.servers import eventually

MODELS = {"hiring": HIRING, "secretloans": HIRING}


def token(name, models, may=("read", "write", "act")):
    return {"name": name, "token": name.ljust(16, "-"), "models": models, "may": [*may]}


def ask(service, name, method, path, **options):
    headers = {"authorization": f"Bearer {name.ljust(16, '-')}", **options.pop("headers", {})}
    url = service.url + path
    return httpx.request(method, url, headers=headers, trust_env=False, timeout=60, **options)


def unfair(model):
    return decisions(5, 50, sex="F", model=model) + decisions(40, 50, sex="M", model=model)


@pytest.fixture
def teams(project, service):
    project.now = time.time()
    tokens = [token("people", ["hiring"]), token("all", ["*"]), token("viewer", ["*"], ["read"])]
    project.configure(models=MODELS, access={"tokens": tokens})
    for number, name in enumerate(MODELS, 1):
        project.policy({"min_ratio": 0.8, "model": name}, name=f"p{number}", file=f"{number}.yaml")
    project.send(*unfair("hiring"), *unfair("secretloans"), b"{secretloans")
    project.evaluate()
    assert [alert["model"] for alert in project.alerts()] == [*MODELS]
    project.restart()
    return service.start()


def test_a_team_sees_only_its_models_on_every_route(teams):
    eventually(lambda: "secretloans" in ask(teams, "all", "GET", "/metrics").text)
    for path in ("/", "/metrics", "/v1/status", "/v1/alerts"):
        assert "secretloans" in ask(teams, "all", "GET", path).text
        assert "hiring" in ask(teams, "people", "GET", path).text
    paths = ask(teams, "all", "GET", "/openapi.json").json()["paths"]
    for path in (path for path, methods in paths.items() if "get" in methods):
        for alert, query in (("1", ""), ("2", ""), ("1", "?model=hiring"), ("1", "?model=x")):
            answer = ask(teams, "people", "GET", path.replace("{alert_id}", alert) + query)
            assert answer.status_code < 500
            assert "secretloans" not in answer.text, path
    assert ask(teams, "people", "GET", "/v1/groups?model=secretloans").status_code == 403
    assert ask(teams, "people", "GET", "/?model=secretloans").status_code == 404


def test_a_team_touches_only_its_models(teams):
    def size():
        answer = ask(teams, "all", "GET", "/v1/groups?model=secretloans")
        return answer.json()["groups"][0]["size"]

    (event,) = decisions(1, 1, sex="F", model="secretloans")
    retraction = {"model": "secretloans", "from": 0, "to": time.time(), "reason": "not mine"}
    for method, path, body in (
        ("POST", "/v1/events", event),
        ("POST", "/v1/events?model=secretloans&model=hiring", {"id": "shared", "decision": 1}),
        ("POST", "/v1/retractions", retraction),
        ("DELETE", "/v1/decisions?id=d1&model=secretloans", None),
        ("POST", "/v1/alerts/2/close", {"reason": "not mine"}),
    ):
        assert ask(teams, "people", method, path, json=body).status_code in (403, 404, 422), path
    assert size() == 100
    assert ask(teams, "all", "POST", "/v1/events", json=event).json()["accepted"] == 1
    assert size() == 101


def test_acting_needs_the_right_and_goes_on_record_under_the_tokens_name(teams):
    body = {"by": "someone else", "reason": "looking"}
    assert ask(teams, "viewer", "POST", "/v1/alerts/1/ack", json=body).status_code == 403
    answer = ask(teams, "people", "POST", "/v1/alerts/1/ack", json=body)
    assert answer.json()["acknowledged_by"] == "people"
    assert "<form" not in ask(teams, "viewer", "GET", "/alerts/1").text


def test_a_form_from_another_site_is_refused(teams):
    def note(name, **headers):
        form = {"text": "a note"}
        return ask(teams, name, "POST", "/alerts/1/note", data=form, headers=headers).status_code

    assert note("people") == note("people", origin="https://elsewhere.example") == 403
    assert note("people", origin="null") == note("viewer", origin=teams.url) == 403
    assert note("people", origin=teams.url) == 303


def test_one_teams_broken_file_holds_up_no_other(project):
    project.configure(models=MODELS)
    for name in MODELS:
        project.policy({"min_ratio": 0.8, "model": name}, name=name, file=f"{name}.yaml")
    project.evaluate()
    (project.rules / "secretloans.yaml").write_text("rules: [")
    project.policy({"min_ratio": 0.9}, name="hiring", version="2", file="hiring.yaml")
    for _ in range(2):
        project.evaluate(after=60)
        running = project.store.policies.running()
        versions = {name: file.policy.version for name, file in running.items()}
        assert versions == {"hiring": "2", "secretloans": "1"}
        assert "secretloans.yaml" in project.workspace.active_policies.error
        assert project.workspace.active_policies.error_for({"hiring"}) is None
        project.restart()


def test_a_changed_configuration_loads_whole_or_not_at_all(project, service, hook):
    project.policy({"min_ratio": 0.8})
    service.start().post(unfair("hiring"))
    receivers = [{"name": "hook", "kind": "webhook", "url": hook.url}]

    project.configure(models=MODELS, receivers=receivers, retention="soon")
    service.process.send_signal(signal.SIGHUP)
    eventually(lambda: service.metrics("config_reload_success") == [0])
    assert "The changed configuration is refused" in service.get("/").text
    assert service.get("/v1/groups", model="secretloans").status_code == 400
    assert hook.requests == []

    # A saved file is noticed without a signal too.
    project.configure(models=MODELS, receivers=receivers, access={"tokens": [token("all", ["*"])]})
    eventually(lambda: service.get("/v1/status").status_code == 401)
    assert ask(service, "all", "POST", "/v1/events", json=unfair("secretloans")).status_code == 200
    eventually(lambda: hook.alerts)
    assert len(ask(service, "all", "GET", "/v1/alerts").json()["alerts"]) == 1
