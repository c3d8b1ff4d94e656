"""Several installations that notify one PagerDuty service, Alertmanager or webhook."""

import json
import shutil
import time

import pytest

from support.project import Project, decisions
from support.servers import alertmanager, eventually


def pager(hook):
    return {"name": "pager", "kind": "pagerduty", "url": hook.url, "routing_key": "KEY"}


def events(hook):
    return [(request.json["event_action"], request.json["dedup_key"]) for request in hook.requests]


def tell(project):
    project.evaluate(1)
    project.deliver()


def breach(project):
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(50, 100, sex="M"), *decisions(0, 40, sex="F"))
    tell(project)


def recover(project):
    project.send(*decisions(40, 40, sex="F"))
    tell(project)


@pytest.fixture
def staging(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("staging"))
    yield project
    project.restart()


def copy_store(source, target):
    source.restart()
    shutil.copy(source.folder / "fairgauge.db", target.folder)
    target.now = source.now


def test_installations_that_are_set_up_alike_open_incidents_of_their_own(project, staging, hook):
    for each in (project, staging):
        each.configure(receivers=[pager(hook)], listen="127.0.0.1:8470")
        breach(each)
    recover(staging)
    (_, ours), (_, theirs), resolve = events(hook)
    assert ours != theirs
    assert resolve == ("resolve", theirs)


@pytest.mark.parametrize("closes_by_hand", [False, True])
def test_a_copy_of_the_store_never_ends_the_originals_incident(
    project, staging, hook, closes_by_hand
):
    project.configure(receivers=[pager(hook)], external_url="https://fair.example")
    breach(project)
    copy_store(project, staging)
    staging.configure(receivers=[pager(hook)], external_url="https://staging.example")
    staging.policy({"min_ratio": 0.8})
    if closes_by_hand:
        assert staging.run("alerts", "close", 1, "--reason", "a copy").status == 0
    tell(staging)
    recover(staging)
    recover(project)
    trigger, *by_staging, resolve = events(hook)
    assert resolve == ("resolve", trigger[1])
    assert [action for action, _ in by_staging] == ["trigger", "resolve"]
    assert by_staging[0][1] == by_staging[1][1] != trigger[1]


def test_an_incident_is_resolved_after_a_new_address_and_then_a_move(project, staging, hook):
    project.configure(receivers=[pager(hook)])
    breach(project)
    project.configure(receivers=[pager(hook)], external_url="https://fair.example")
    tell(project)
    copy_store(project, moved := staging)
    moved.configure(receivers=[pager(hook)], external_url="https://fair.example")
    moved.policy({"min_ratio": 0.8})
    recover(moved)
    (_, key), resolve = events(hook)
    assert resolve == ("resolve", key)


def test_an_incident_from_a_store_of_format_3_is_resolved_by_its_key(project, hook):
    project.configure(receivers=[pager(hook)], external_url="https://fair.example")
    breach(project)
    database = project.store.database
    ((body,),) = database.rows("SELECT body FROM alerts")
    old = {k: v for k, v in json.loads(body).items() if k not in ("incident_keys", "told_by")}
    database.change("UPDATE alerts SET body = ?", (json.dumps(old),))
    tell(project)
    recover(project)
    # SHA-256 of the alert's policy, rule, model, kind, segment and group, as 0.1.0 sent it.
    assert events(hook)[1:] == [("resolve", "223c151df94a1887")]


def test_an_alert_id_that_a_restore_gives_out_again_has_another_key(project, hook):
    project.configure(receivers=[pager(hook)])
    project.evaluate()
    project.restart()
    backup = shutil.copy(project.folder / "fairgauge.db", project.folder / "backup.db")
    for _ in range(2):
        breach(project)
        assert [alert["id"] for alert in project.alerts()] == [1]
        project.restart()
        shutil.copy(backup, project.folder / "fairgauge.db")
    assert len({key for _, key in events(hook)}) == 2


@pytest.mark.each_store
def test_a_message_that_takes_a_lost_ones_id_is_still_sent(project, hook):
    def fail_over(request):
        hook.answer = lambda request: 200
        project.store.database.change("UPDATE outbox SET uid = 'msg_another'", ())
        return 200

    hook.answer = fail_over
    project.configure(receivers=[{"name": "hook", "kind": "webhook", "url": hook.url}])
    breach(project)
    assert project.alerts()[0]["history"][-1]["event"] == "firing"
    project.deliver()
    assert [request.headers["webhook-id"] for request in hook.requests][1:] == ["msg_another"]


def test_one_installations_recovery_leaves_anothers_alert_firing(project, staging, hook, owned):
    server = owned(alertmanager(project.folder)).start()
    eventually(lambda: server.get("/-/ready").is_success)
    receivers = [
        {"name": "am", "kind": "alertmanager", "url": server.url},
        {"name": "hook", "kind": "webhook", "url": hook.url},
    ]
    for each, url in ((project, "https://fair.example/"), (staging, "https://fair.example/try")):
        each.now = time.time() - 30
        each.configure(receivers=receivers, external_url=url)
        breach(each)
    recover(staging)
    (active,) = server.get("/api/v2/alerts").json()
    assert active["labels"]["fairgauge_instance"] == "fair.example"
    ours, theirs, ended = (alert["fingerprint"] for alert in hook.alerts)
    assert ours != theirs == ended
