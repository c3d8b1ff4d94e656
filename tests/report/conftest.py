import os

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from support.project import DAY, HOUR
from support.servers import program

RACES = ["Asian", "Black", "Hispanic", "Native", "<script>alert(1)</script>", "White"]
AGES = ["18-29", "30-44", "45-59", "60+"]


@pytest.fixture(scope="package")
def browser():
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def tab(browser):
    """A page that fails the test on any console error or request to another host."""
    page, faults = browser.new_page(viewport={"width": 1000, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: faults.append("a script in the data ran") or dialog.dismiss())
    local = ("data:", "file:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    page.faults = faults
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def photograph(tab):
    def photograph(name, full_page=True):
        if folder := os.environ.get("FAIRGAUGE_SCREENSHOTS"):
            tab.screenshot(path=f"{folder}/{name}.png", full_page=full_page)
            if not name.endswith("-phone"):
                tab.pdf(path=f"{folder}/{name}.pdf", format="A4")

    return photograph


@pytest.fixture
def look(tab, photograph):
    """Opens a page, checks that it fits and that its charts load, and gives its text."""

    def look(url, name):
        tab.goto(url)
        tab.wait_for_selector("#drawing", state="detached", timeout=90_000)
        tab.wait_for_function("() => [...document.images].every(image => image.complete)")
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width, ending in ((375, "-phone"), (1000, "")):
            tab.set_viewport_size({"width": width, "height": 900})
            photograph(name + ending)
            assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return tab.inner_text("main")

    return look


@pytest.fixture
def history(project):
    """Thirty monitored days up to `project.now`, with a tightened limit and then a breach."""

    def make(groups):
        project.configure({"attributes": ["sex", "race", "age"]}, evaluate_every="3h")
        by = ["sex"] if groups == 2 else [["sex", "race", "age"]]
        rule = {"by": by, "evidence": None, "min_ratio": 0.7, "unknown_for": "never"}
        errors = {"name": "missed-candidates", "metric": "tpr", "min_ratio": None, "window": "14d"}
        errors = rule | errors | {"max_difference": 0.1, "delay": "2d"}
        project.now = start = project.now // HOUR * HOUR - 30 * DAY
        project.policy(rule, errors, name="hiring-fairness", version="2026.1")
        stricter = {"version": "2026.2", "effective_from": start + 12 * DAY, "file": "2.yaml"}
        stricter |= {"approved_by": "Model risk committee", "reason": "Tightened to four fifths."}
        project.policy(rule | {"min_ratio": 0.8}, errors, name="hiring-fairness", **stricter)
        random, labels = np.random.default_rng(4), []
        for step in range(120):
            events = []
            for n in range(100 if groups == 2 else 500):
                sex, able = random.choice(["Female", "Male"]), bool(random.random() < 0.45)
                score = random.normal(0.62 if able else 0.35, 0.15) - 0.2 * (
                    sex == "Female" and step > 92
                )
                who = {"sex": sex, "race": RACES[n % 6], "age": AGES[n // 6 % 4]}
                events.append({"id": f"{step}-{n}", "score": score, "label": able, **who})
            labels.append([{"id": event["id"], "label": event.pop("label")} for event in events])
            project.send(*events, *(labels[-6] if step > 4 else ()), *[b"{oops"] * (step == 50))
            if not 20 < step < 26:
                project.evaluate()
            project.now += 6 * HOUR
        project.run("alerts", "note", 1, "Traced to a <b>new</b> CV parser.", "--by", "on-call")
        return start

    return make
