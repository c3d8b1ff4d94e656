"""The way from the status page to an alert and a response, in a real browser."""

import time

from support.incidents import ATTRIBUTES, RULE, open_gap
from support.project import DAY, HIRING, decisions


def test_an_alert_is_explained_and_answered_with_its_forms(project, service, tab, look):
    project.now = time.time()
    project.configure(ATTRIBUTES)
    project.policy(RULE, approved_by="Model risk committee")
    open_gap(project)
    project.restart()
    assert "Since about" in look(service.start().url, "incident")
    tab.click("text=Alert #1")
    text = look(tab.url, "alert")
    for expected in ("region north", "It began around", "approved by Model risk committee"):
        assert expected in text
    assert "gap began" in tab.evaluate("atob(document.images[0].src.split(',')[1])")

    for action, fields, expected in (
        ("note", {"text": "A <b>new</b> form"}, "note (on-call): A <b>new</b> form"),
        ("ack", {}, "Acknowledged by on-call"),
        ("assign", {"to": "risk"}, "Assigned to risk"),
        ("silence", {"reason": "fix on its way"}, "Silenced until"),
        ("close", {"reason": "rolled back"}, "Closed by on-call: rolled back"),
    ):
        form = tab.locator(f"form[action$={action}]")
        for name, value in (fields | {"by": "on-call"}).items():
            form.locator(f"[name={name}]").fill(value)
        with tab.expect_navigation():
            form.locator("button").click()
        assert expected in tab.inner_text("main")
    assert tab.locator("form").count() == 1


def test_the_worst_of_many_models_is_first_and_every_alert_can_be_reached(
    project, service, tab, look
):
    project.now, names = time.time(), [f"model-{n}" for n in range(12)]
    project.configure(models=dict.fromkeys(names, HIRING))
    project.policy({"min_ratio": 0.8, "model": "*", "by": ["race"]})
    for number, name in enumerate(names):
        for race in range(24):
            project.send(*decisions(30 - 2 * number * (race > 0), 40, race=f"r{race}", model=name))
    project.send(*decisions(1, 7, model="model-11"))
    project.evaluate()
    project.restart()
    look(service.start().url, "twelve")
    assert tab.locator("h2 a").all_inner_texts()[:3] == ["model-11", "model-10", "model-9"]
    tab.click("text=model-11")
    assert "race (unknown)" in look(tab.url, "twelve-model")
    links = {*tab.locator(".card b > a[href^=alerts]").all_inner_texts()}
    with tab.expect_navigation():
        tab.click("text=Next")
    assert len(links | {*tab.locator(".card b > a[href^=alerts]").all_inner_texts()}) == 23

    tab.locator("h1").select_text()
    tab.wait_for_selector("text=does not refresh while text is selected")
    missing = service.get("/", model="model-99")
    assert (missing.status_code, missing.text[:15]) == (404, "<!doctype html>")


def test_an_old_log_is_offered_as_of_its_last_day(project, service, tab, look):
    project.now = time.time() - 60 * DAY
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(5, 50, sex="F"), *decisions(40, 50, sex="M"))
    project.restart()
    assert "before the rules' windows" in look(service.start().url, "old-log")
    tab.click("text=See it as of")
    text = look(tab.url, "old-log-then")
    assert "outside its limits" in text
    assert "Policy fairness 1 is applied with hindsight" in text


def test_a_receiver_that_is_gone_has_a_banner(project, service, hook, tab):
    hook.answer = lambda request: 410
    project.configure(receivers=[{"name": "chat", "kind": "webhook", "url": hook.url}])
    project.policy({"min_ratio": 0.8})
    service.start().post(decisions(5, 50, sex="F") + decisions(40, 50, sex="M"))
    tab.goto(service.url)
    assert "410 Gone" in tab.wait_for_selector("text=Receiver chat").inner_text()


def test_the_page_of_a_closed_alert_says_how_it_ended_and_why_it_fired(project, service, look):
    project.now = time.time()
    project.configure(ATTRIBUTES)
    project.policy(RULE, RULE | {"name": "loosened"})
    open_gap(project)
    looser = RULE | {"name": "loosened", "min_ratio": 0.3}
    project.policy(RULE, looser, version="2", approved_by="Risk", reason="Agreed with counsel")
    project.evaluate(1)
    days = "--from", project.now - 3 * DAY, "--to", project.now, "--where", "region=north"
    project.run("retract", "--model", "hiring", *days, "--reason", "A bad join", "--by", "ops")
    project.evaluate(1)
    project.restart()
    url = service.start().url
    corrected = look(f"{url}/alerts/1", "alert-corrected")
    for expected in ("corrected", "Reason: A bad join", "region north", "as they stand today"):
        assert expected in corrected
    changed = look(f"{url}/alerts/2", "alert-limit-changed")
    for expected in ("limit changed", "Approved by Risk. Reason: Agreed with counsel."):
        assert expected in changed
    assert "limit changed" in look(f"{url}/?model=hiring", "model-with-ended-alerts")
