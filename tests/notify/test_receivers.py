"""Delivery: to a real Alertmanager, and to local servers that enforce the others' limits."""

import json
import re
import threading
import time

import pytest
from standardwebhooks import Webhook

from fairgauge.base.times import parse_time
from fairgauge.config.service import Receiver
from fairgauge.notify.receivers.base import Notification
from fairgauge.notify.receivers.slack import KIND as SLACK
from fairgauge.policy.alerts.alert import Alert, AlertKey, Statement
from support.ports import free_port
from support.project import DAY, decisions
from support.servers import Hook, alertmanager, eventually

SECRET = "whsec_" + "c2VjcmV0LXNpZ25pbmcta2V5LTEyMzQ1"
KINDS = {
    "webhook": {"secret": SECRET},
    "alertmanager": {},
    "slack": {},
    "pagerduty": {"routing_key": "R0UT1NGKEY"},
}


def receiver(kind, url, **keys):
    return {"name": kind, "kind": kind, "url": url, **KINDS[kind], **keys}


def fire(project, *receivers, groups=("F",), rule=None):
    project.configure({"attributes": {"sex": {"max_values": 200}}}, receivers=list(receivers))
    project.policy({"min_ratio": 0.8, "min_group_size": 1} | (rule or {}))
    project.send(*decisions(5, 10, sex="M"), *(e for g in groups for e in decisions(0, 1, sex=g)))
    project.evaluate()


def fix(project, *groups):
    project.send(*(event for group in groups for event in decisions(1, 1, sex=group)))
    project.evaluate()


def backlog(project, name):
    return project.store.outbox.backlogs().get(name, (0, 0))[:2]


def test_a_webhook_gets_one_signed_version_4_message_for_alerts_that_change_together(project, hook):
    project.now = time.time()
    fire(project, receiver("webhook", hook.url), groups=["F", "a,b"])
    project.deliver()
    (request,) = hook.requests
    message = Webhook(SECRET).verify(request.body, request.headers)
    assert message.keys() == {
        "version", "groupKey", "truncatedAlerts", "status", "receiver", "groupLabels",
        "commonLabels", "commonAnnotations", "externalURL", "alerts",
    }  # fmt: skip
    assert (message["version"], message["status"]) == ("4", "firing")
    assert message["commonLabels"] == {
        "alertname": "four-fifths", "policy": "fairness", "model": "hiring", "by": "sex",
        "severity": "warning",
    }  # fmt: skip
    assert [alert["labels"]["group"] for alert in message["alerts"]] == ["a\\,b", "F"]
    alert = message["alerts"][0]
    assert alert["endsAt"] == "0001-01-01T00:00:00Z"
    notes = alert["annotations"]
    assert notes.keys() == {"summary", "value", "limit", "policy_version", "alert_id"}
    assert alert["generatorURL"].endswith(f"/alerts/{notes['alert_id']}")


@pytest.mark.each_store
@pytest.mark.parametrize("status", [500, 302, 401, 400])
def test_a_failure_is_retried_with_back_off_in_order_and_across_restarts(project, hook, status):
    hook.answer = lambda request: (status, {"location": hook.url})
    fire(project, receiver("webhook", hook.url))
    fix(project, "F")
    for after, attempts in [(0, 1), (0.5, 1), (0.5, 2), (1, 2), (1, 3), (3, 3), (1, 4)]:
        project.deliver(after)
        assert len(hook.requests) == attempts
    project.restart()
    hook.answer = lambda request: 204
    project.deliver(8)
    assert [alert["status"] for alert in hook.alerts] == ["firing", "resolved"]
    assert len({request.headers["webhook-id"] for request in hook.requests[:5]}) == 1
    assert (
        hook.requests[0].headers["webhook-timestamp"]
        < hook.requests[4].headers["webhook-timestamp"]
    )
    assert backlog(project, "webhook") == (0, 0)


@pytest.mark.parametrize("retry_after", ["120", "Mon, 02 Mar 2026 11:32:00 GMT"])
def test_retry_after_holds_back_every_message(project, hook, retry_after):
    hook.answer = lambda request: (429, {"retry-after": retry_after})
    fire(project, receiver("webhook", hook.url))
    project.deliver()
    hook.answer = lambda request: 200
    project.send(*decisions(0, 1, sex="X"))
    project.evaluate()
    project.deliver(119)
    assert len(hook.requests) == 1
    project.deliver(1)
    assert len(hook.accepted) == 2


def test_a_message_that_is_refused_does_not_block_other_alerts(project, hook):
    hook.answer = lambda request: 400 if b'"F"' in request.body else 200
    fire(project, receiver("webhook", hook.url))
    project.send(*decisions(0, 1, sex="X"))
    project.evaluate()
    project.deliver()
    assert [alert["labels"]["group"] for alert in hook.alerts] == ["X"]


@pytest.mark.each_store
def test_any_number_of_held_messages_blocks_no_other_alert(project, hook):
    hook.answer = lambda request: 400 if b'"F"' in request.body else 200
    fire(project, receiver("webhook", hook.url))
    with project.store.write():
        alerts = list(project.store.alerts.open().values())
        for _ in range(1200):
            project.store.outbox.add("webhook", alerts, project.now)
    project.send(*decisions(0, 1, sex="X"))
    project.evaluate()
    project.deliver()
    assert [alert["labels"]["group"] for alert in hook.alerts] == ["X"]
    assert (len(hook.requests), backlog(project, "webhook")) == (2, (1201, 0))


@pytest.mark.each_store
def test_an_alert_does_not_wait_for_a_held_one_that_shares_its_message(project, hook):
    def heard():
        return [(alert["labels"]["group"], alert["status"]) for alert in hook.alerts]

    hook.answer = lambda request: 400 if b'"F"' in request.body else 200
    fire(project, receiver("webhook", hook.url))
    project.send(*decisions(0, 1, sex="X"))
    fix(project, "F")
    fix(project, "X")
    project.send(*decisions(0, 9, sex="F"))
    project.evaluate()
    for _ in range(2):
        project.deliver()
    assert heard() == [("X", "firing"), ("X", "resolved")]
    hook.answer = lambda request: 200
    project.deliver(1)
    assert heard()[2:] == [("F", "firing"), ("F", "resolved"), ("F", "firing")]


@pytest.mark.each_store
@pytest.mark.parametrize("kind", KINDS)
def test_delivery_goes_on_after_an_attempt_under_a_clock_that_was_ahead(project, hook, kind):
    hook.answer = lambda request: 503
    fire(project, receiver(kind, hook.url))
    project.step_clock(60 * DAY)
    project.deliver()
    project.step_clock(-60 * DAY)
    hook.answer = lambda request: 200
    project.deliver(5)
    assert backlog(project, kind) == (0, 0)
    before = len(hook.accepted)
    project.deliver(60)
    assert len(hook.accepted) - before == (kind == "alertmanager")


@pytest.mark.each_store
def test_410_stops_delivery(project, hook):
    hook.answer = lambda request: 410
    fire(project, receiver("webhook", hook.url))
    fix(project, "F")
    project.deliver()
    project.deliver(10_000)
    assert (len(hook.requests), backlog(project, "webhook")) == (1, (1, 1))


def test_alerts_are_routed_by_severity_and_rule(project, hook):
    routes = {
        "all": {},
        "critical": {"severities": "critical"},
        "info": {"severities": ["info"]},
        "other-rule": {"rules": ["other"]},
        "unlisted": {},
    }
    receivers = [receiver("webhook", hook.url, name=name, **keys) for name, keys in routes.items()]
    fire(project, *receivers, rule={"severity": "critical", "receivers": list(routes)[:-1]})
    project.deliver()
    assert [request.json["receiver"] for request in hook.requests] == ["all", "critical"]


def test_a_real_alertmanager_receives_keeps_and_resolves_an_alert(project, owned):
    server = owned(alertmanager(project.folder)).start()
    eventually(lambda: server.get("/-/ready").is_success)
    project.now = time.time() - 120
    fire(project, receiver("alertmanager", [f"http://127.0.0.1:{free_port()}", server.url]))

    def held(after):
        project.deliver(after)
        alerts = server.get("/api/v2/alerts").json()
        return [
            (a["labels"]["group"], round(parse_time(a["endsAt"]) - project.now, -1)) for a in alerts
        ]

    assert held(0) == [("F", 240)]
    assert held(30) == [("F", 210)]
    assert held(30) == [("F", 240)]
    server.kill()
    server.start()
    eventually(lambda: server.get("/-/ready").is_success)
    assert held(60) == [("F", 240)]
    fix(project, "F")
    assert held(0) == held(60) == []
    assert backlog(project, "alertmanager") == (2, 0)  # The dead replica held up nothing.


def make_exception(project, seconds):
    exception = {"group": {"sex": "F"}, "until": project.now + seconds, "reason": "Retraining"}
    project.policy({"min_ratio": 0.8, "min_group_size": 1, "exceptions": [exception]}, version="2")
    project.evaluate()


@pytest.mark.each_store
def test_an_exception_silences_a_firing_alert_in_a_real_alertmanager_until_it_ends(project, owned):
    server = owned(alertmanager(project.folder)).start()
    eventually(lambda: server.get("/-/ready").is_success)
    project.now = time.time() - 150
    fire(project, receiver("alertmanager", server.url), groups=["F", "X"])

    def active(after):
        project.evaluate(after)
        project.deliver()
        return sorted(alert["labels"]["group"] for alert in server.get("/api/v2/alerts").json())

    assert active(0) == ["F", "X"]
    make_exception(project, 100)
    assert active(0) == active(70) == ["X"]
    assert active(31) == ["F", "X"]
    assert project.states() == ["firing", "firing"]


def test_other_receivers_hear_that_an_exception_is_no_recovery_and_when_it_ends(project, owned):
    hooks = {kind: owned(Hook()) for kind in ("webhook", "slack", "pagerduty")}
    fire(project, *(receiver(kind, hook.url) for kind, hook in hooks.items()))
    project.deliver()
    make_exception(project, 100)
    for after in (1, 1, 100):
        project.evaluate(after)
        project.deliver()
    webhook, slack, pagerduty = ([r.json for r in hook.requests] for hook in hooks.values())
    assert [event["event_action"] for event in pagerduty] == ["trigger", "resolve", "trigger"]
    assert [message["blocks"][0]["text"]["text"] for message in slack] == [
        f"fairgauge: 1 {state}" for state in ("firing", "silenced", "firing")
    ]
    assert [message["status"] for message in webhook] == ["firing", "resolved", "firing"]
    annotations = webhook[1]["commonAnnotations"]
    assert annotations["resolution"] == "exception"
    for text in (annotations["summary"], slack[1]["text"]):
        assert "Not recovered, but silenced by an exception (Retraining). The F group" in text


def test_slack_gets_escaped_text_within_its_limits(project, hook):
    sent_at = [0]

    def slack(request):
        if project.now - sent_at[-1] < 1:
            return 429, {"retry-after": "1"}
        sent_at.append(project.now)
        blocks = request.json["blocks"]
        limits = {"header": 150, "section": 3000}
        fits = all(0 < len(block["text"]["text"]) <= limits[block["type"]] for block in blocks)
        return 200 if fits and len(blocks) <= 50 and len(request.body) < 11_000 else 400

    hook.answer = slack
    groups = ["<!channel>", "&" * 256, *map(str, range(60))]
    fire(
        project,
        receiver("slack", hook.url),
        groups=groups,
        rule={"name": "&" * 256, "where": {"sex": [*groups, "M"]}},
    )
    for _ in range(10):
        project.deliver(0.5)
    assert len(hook.accepted) == len(hook.requests) == 5
    assert sum(len(request.json["blocks"]) - 2 for request in hook.requests) == 62
    text = json.dumps([request.json for request in hook.requests])
    assert "&lt;!channel&gt;" in text
    assert re.findall(r"<[^h]|&(?!amp;|lt;|gt;)", text) == []


def test_slack_gets_a_flood_of_usual_alerts_uncut(project, hook):
    groups = [f"Group {number}" for number in range(40)]
    fire(project, receiver("slack", hook.url), groups=groups)
    for _ in range(3):
        project.deliver(1)
    text = " ".join(block["text"]["text"] for r in hook.requests for block in r.json["blocks"])
    assert [alert["summary"] in text for alert in project.alerts()] == [True] * 40
    assert "cut short" not in text


@pytest.mark.parametrize("letter", ["x", "&", '"', "\x1b", "\N{GRINNING FACE}"])
@pytest.mark.parametrize("number", [1, 15, 48])  # A store of format 3 has queued up to 48.
def test_a_slack_message_names_every_alert_and_says_what_it_cut(letter, number):
    key = AlertKey("policy", letter * 256, letter * 256)
    finding, labels = Statement("1", letter * 20_000), {"severity": "info"}
    alerts = [Alert(key, 0, finding, labels, fired_at=0, id=n + 1) for n in range(number)]
    to = Receiver(name="chat", kind="slack", url="http://127.0.0.1/")
    message = SLACK.body(Notification("id", to, alerts, "http://" + "a" * 5000, 0))
    assert len(json.dumps(message)) < 11_000
    _, *texts, footer = (block["text"]["text"] for block in message["blocks"])
    assert [text.split()[0] for text in texts] == [f"#{alert.id}" for alert in alerts]
    assert ("The text is cut" if number == 1 else f"{number} of {number} alerts is cut") in footer


def test_pagerduty_gets_trigger_and_resolve_in_order_within_its_limits(project, hook):
    def pagerduty(request):
        if len(hook.requests) == 1:
            return 503
        event = request.json
        valid = event["routing_key"] == "R0UT1NGKEY" and len(event["dedup_key"]) <= 255
        if event["event_action"] == "trigger":
            payload = event["payload"]
            valid &= 0 < len(payload["summary"]) <= 1024 and bool(payload["source"])
            valid &= payload["severity"] in ("critical", "error", "warning", "info")
        return 202 if valid else 400

    hook.answer = pagerduty
    long_scope = {"where": {"sex": ["<!channel>", "M", *(letter * 256 for letter in "abcde")]}}
    fire(project, receiver("pagerduty", hook.url), groups=["<!channel>"], rule=long_scope)
    fix(project, "<!channel>")
    project.deliver()
    project.deliver(1)
    trigger, resolve = (request.json for request in hook.accepted)
    assert (trigger["event_action"], resolve["event_action"]) == ("trigger", "resolve")
    assert trigger["dedup_key"] == resolve["dedup_key"]
    assert trigger["payload"]["custom_details"]["group"] == "<!channel>"


@pytest.mark.parametrize(
    ("kind", "status"), [("slack", 404), ("pagerduty", 400), ("alertmanager", 400)]
)
def test_a_final_refusal_is_recorded_and_not_retried(project, hook, kind, status):
    hook.answer = lambda request: status
    fire(project, receiver(kind, hook.url))
    project.deliver()
    assert backlog(project, kind) == (0, 1)
    assert project.alerts()[0]["history"][-1]["event"] == "not_notified"


def test_dead_receivers_delay_nothing_and_no_secret_reaches_a_log(project, service, hook, owned):
    hung, failing, release = owned(Hook()), owned(Hook()), threading.Event()
    hung.answer = lambda request: release.wait() and 200
    failing.answer = lambda request: 500
    urls = {"failing": failing.url, "down": f"http://127.0.0.1:{free_port()}"}
    receivers = [receiver("webhook", hung.url, name="hung", timeout="60s")]
    for state, url in urls.items():
        url = url.replace("//", "//user:PASSW0RD@") + "/T0KEN"
        receivers += [receiver(kind, url, name=f"{kind}-{state}") for kind in KINDS]
    project.configure(receivers=[*receivers, receiver("webhook", hook.url)])
    project.policy({"min_ratio": 0.8})
    service.command += ["--log-level", "debug"]
    service.start().post(decisions(0, 50, sex="F") + decisions(25, 50, sex="M"))
    eventually(lambda: hung.requests and len(hook.alerts) == 1, 20)
    service.post(decisions(500, 1000, sex="F"))
    eventually(lambda: len(hook.alerts) == 2, 20)
    eventually(lambda: service.metrics("notifications_waiting", receiver="hung") == [2], 20)
    eventually(
        lambda: len({e["receiver"] for e in service.logged() if "retried" in e["message"]}) == 8
    )
    release.set()

    tested = project.run("receivers", "test")
    assert tested.status == 1
    assert "slack-failing (slack): FAILED, HTTP 500" in tested.out
    assert "webhook (webhook): ok" in tested.out
    seen = service.log.read_text() + service.get("/metrics").text + service.get("/v1/alerts").text
    assert re.findall(f"PASSW0RD|T0KEN|R0UT1NGKEY|{SECRET[6:]}", seen + tested.out) == []
