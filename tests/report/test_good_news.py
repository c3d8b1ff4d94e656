"""Pages, reports and `status` give good news only when there is no other."""

import time

import pytest

from fairgauge.policy.evaluate.describing import finding_of
from fairgauge.policy.evaluate.evaluator import all_verdicts
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.report.summary_chart import summary_chart
from fairgauge.service.http.access import Caller
from fairgauge.service.http.status_page import StatusPage, View
from fairgauge.service.runtime import Runtime
from support.project import DAY, HIRING, decisions, run
from support.verdicts import assessments, row

GREEN = ".card.ok, h1 .status.ok, h2 .status.ok"


def fair(**fields):
    return decisions(40, 50, sex="F", **fields) + decisions(40, 50, sex="M", **fields)


@pytest.fixture
def project(project):
    project.now = time.time()
    project.policy({"min_ratio": 0.8})
    return project


def test_a_model_is_green_until_one_of_its_groups_cannot_be_judged(project, service, tab, look):
    project.send(*fair())
    service.start()
    assert "No breach found" in look(service.url, "within")
    assert tab.locator(GREEN).count() == 2
    service.post(decisions(0, 5, sex="X"))
    tab.wait_for_selector("text=1 of 1 model not fully judged")
    for url in (service.url, f"{service.url}/?model=hiring"):
        text = look(url, "partly-model")
        assert "only partly judged" in text
        assert "X group (sex) cannot be judged: too few decisions: 5" in text
        assert tab.locator(GREEN).count() == 0


def test_the_pages_say_when_there_are_too_few_people_to_be_sure(project, service, tab, look):
    project.send(*decisions(16, 35, sex="F"), *decisions(500, 1000, sex="M"))
    service.start()
    words = "The one check that passes is within the limit, too few people to be sure"
    for url in (service.url, f"{service.url}/?model=hiring"):
        assert words in look(url, "unsure")
    assert tab.locator("td .status.unsure").count() == 1


@pytest.mark.parametrize("hold", ["0s", "30d"])
def test_an_open_alert_heads_the_page_and_shows_in_status(project, service, tab, look, hold):
    """The group that was in breach has left the window, and the others are within the limit."""
    project.policy({"min_ratio": 0.8, "for": hold})
    project.now -= 8 * DAY
    project.send(*fair(), *decisions(5, 50, sex="X"))
    project.evaluate()
    project.now += 8 * DAY
    project.send(*fair())
    project.restart()
    assert "Model hiring has 1 open alert." in project.run("status").out
    service.start()
    text = look(service.url, f"open-alert-{hold}")
    assert "1 of 1 model with an alert still open" in text
    assert "sex X: open since" in text
    assert tab.locator(GREEN).count() == 0


def test_an_old_evaluation_is_not_shown_as_the_present(project):
    project.send(*fair())
    runtime = Runtime(project.workspace, "http://fairgauge.example")
    project.store.leadership.claim()
    runtime.monitor.evaluate(project.now)
    project.send(*decisions(5, 50, sex="X", time=project.now - DAY), *fair(time=project.now - DAY))
    page = StatusPage(runtime)
    recent = page.html(View(Caller()), project.now + 1)
    assert "No breach found" in recent
    assert f"As of {format_moment(project.now)}" in recent
    for seconds in (61, -61):
        assert "1 of 1 model outside its limits" in page.html(View(Caller()), project.now + seconds)


def test_a_model_without_a_limit_is_not_hidden_behind_a_good_one(project, service, look):
    project.configure(models={"hiring": HIRING, "loans": HIRING})
    project.policy({"min_ratio": 0.8}, {"name": "figures", "model": "loans"})
    project.send(*fair(model="hiring"), *fair(model="loans"))
    assert "Model loans is not judged" in project.run("status").out
    text = look(service.start().url, "no-limit")
    assert "1 of 2 models not fully judged" in text
    assert "set no limit" in text


def test_rejected_events_are_not_called_no_events(project, service, look):
    service.start().post([{"id": n, "decision": "<b>REJECTED", "sex": "F"} for n in range(500)])
    for url in (f"{service.url}/?model=hiring", service.url):
        text = look(url, "rejected")
        assert "No events have arrived" not in text
        assert "Events rejected, of any model: 500. The latest reason:" in text
        assert "<b>REJECTED" in text
    assert "Events rejected, of any model: 500." in project.run("status").out


def test_a_stale_page_says_so_wherever_it_is_scrolled_to(project, service, tab, look, photograph):
    project.send(*fair())
    look(f"{service.start().url}/?model=hiring", "fresh")
    tab.set_viewport_size({"width": 375, "height": 500})
    service.kill()
    banner = tab.wait_for_selector("text=fairgauge is not answering")
    photograph("stale-top", full_page=False)
    tab.evaluate("scrollTo(0, document.body.scrollHeight)")
    photograph("stale", full_page=False)
    assert tab.evaluate("scrollY") > 200
    assert banner.bounding_box()["y"] == pytest.approx(0, abs=1)
    assert tab.title().startswith("Out of date")
    tick = "getComputedStyle(document.querySelector('h1 .status.ok'), '::before').content"
    assert tab.evaluate(tick) == "none"
    tab.goto("about:blank")
    tab.faults.clear()


def test_the_summary_chart_is_not_green_over_groups_that_were_not_judged():
    def cell(*counts):
        verdicts = all_verdicts(assessments({"min_ratio": 0.8}, *counts))
        (axes,) = summary_chart([*map(finding_of, verdicts)]).figure.axes
        return axes.texts[0].get_text(), axes.patches[0].get_facecolor()

    judged = [row(tp=40, tn=10, sex=sex) for sex in "FM"]
    (_, green), (text, fill) = cell(*judged), cell(*judged, row(tn=5, sex="X"))
    assert text.startswith("1 of 2 unknown")
    assert fill != green


def test_an_audit_s_headline_says_what_was_not_judged_or_read(tmp_path, look):
    lines = ["F,1", "F,0", "M,1", "M,0"] * 30 + ["X,0", "X,"]
    source, page = tmp_path / "log.csv", tmp_path / "audit.html"
    source.write_text("\n".join(["sex,decision", *lines]))
    headline = (
        "The audit is incomplete. "
        "Only 1 of 2 checks could be judged. None of those found a breach. "
        "1 of 122 rows could not be read, and are not counted."
    )
    assert headline in " ".join(run("audit", source, "-a", "sex").out.split())
    run("audit", source, "-a", "sex", "-o", page)
    assert headline in look(page.as_uri(), "audit-partly")


def test_a_period_s_headline_names_an_alert_that_its_average_hides(project, tab, look):
    start = project.now = project.now // DAY * DAY - 30 * DAY
    project.send(*decisions(5, 50, sex="F"), *decisions(40, 50, sex="M"), b"{oops")
    project.evaluate()
    project.now += 10 * DAY
    project.send(*(event for _ in range(10) for event in fair()))
    project.evaluate()
    page = project.folder / "report.html"
    project.run("report", "--from", start, "--to", start + 20 * DAY, "-o", page)
    look(page.as_uri(), "report-hidden")
    assert tab.inner_text(".lead") == (
        "The check found no breach. 1 alert was firing in the period. "
        "1 model was not watched throughout. 1 event was rejected."
    )
