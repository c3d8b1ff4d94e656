"""The alerts of a message come in the order of their findings."""

import json
from dataclasses import replace

from fairgauge.notify.ordering import worst_alerts_first
from support.project import decisions

RULES = [
    {"name": "fees", "max_difference": 0.01, "severity": "info"},
    {"name": "approvals", "min_ratio": 0.8, "severity": "critical"},
]


def fire(project, *receivers):
    project.configure(receivers=list(receivers))
    project.policy(*RULES)
    for sex, selected in (("a", 30), ("b", 10), ("c", 50)):
        project.send(*decisions(selected, 100, sex=sex))
    project.evaluate()


def test_a_message_leads_with_the_gravest_rule_and_its_widest_gap(project, hook):
    fire(project, {"name": "ops", "kind": "webhook", "url": hook.url})
    project.deliver()
    (request,) = hook.accepted
    message = json.loads(request.body)
    sent = [(alert["labels"]["alertname"], alert["labels"]["group"]) for alert in message["alerts"]]
    assert sent == [("approvals", "b"), ("approvals", "a"), ("fees", "b"), ("fees", "a")]


def test_ends_come_last_but_never_after_their_own_successor(project):
    fire(project)
    gravest, second, third, mildest = worst_alerts_first(project.store.alerts.open().values())
    ended, predecessor = (replace(alert, resolved_at=project.now) for alert in (gravest, third))
    in_order = worst_alerts_first([ended, mildest, predecessor, third, second])
    assert in_order == [second, predecessor, third, mildest, ended]
