"""The status page and the reports, in a real browser."""

import time

import pytest

from support.project import DAY, HIRING, decisions, run
from support.shops import open_shops


@pytest.mark.parametrize("groups", [2, 48])
def test_the_status_page_says_who_is_outside_since_when_and_how_surely(
    project, history, service, tab, look, groups
):
    project.now = time.time()
    history(groups)
    service.start()
    text = look(service.url, f"status-{groups}")
    for expected in (
        "1 of 1 model outside its limits",
        "Female",
        "was raised at 20",
        "More than chance explains",
    ):
        assert expected in text
    tab.click("text=Trends, alerts and the feed")
    text = look(tab.url, f"model-{groups}")
    for expected in ("Label coverage", "What became of every row", "hiring-fairness 2026.2"):
        assert expected in text
    assert groups == 48 or "(on-call): Traced to a <b>new</b> CV parser." in text
    assert groups == 2 or "<script>alert(1)</script>" in tab.text_content("main")
    trend = tab.evaluate("atob(document.images[0].src.split(',')[1])")
    assert "version 2026.2" in trend
    assert "within the limit" in trend


def test_a_long_table_is_paged_worst_first_and_holds_every_verdict(project, service, tab, look):
    project.now = time.time()
    open_shops(project)
    text = look(service.start().url, "shops")
    assert text.index("shop-99") < text.index("shop-98")
    assert "And 56 more." in text
    assert "60 breach, 4 unknown, 8 ok, 60 open alerts" in text
    assert "not yet clearly back" not in text

    look(f"{service.url}/?model=hiring", "shops-model")
    trend = tab.evaluate("atob(document.images[0].src.split(',')[1])")
    assert "6 most urgent of 140" in trend
    assert "Too few decisions" not in trend
    tab.click("text=The figures")
    rows = []
    for number in (1, 2, 3):
        tab.wait_for_selector(f"text={50 * number - 49} to {min(50 * number, 140)} of 140")
        rows += [row.split("\t")[:2] for row in tab.locator("#rule-1 tbody tr").all_inner_texts()]
        if number < 3:
            tab.click("text=Next")
    look(tab.url, "shops-last-page")
    assert rows[:60] == [[f"shop shop-{99 - n}, sex F", "breach"] for n in range(60)]
    assert len({name for name, _ in rows}) == len(rows) == 140
    assert "101 to 140" in service.get("/", model="hiring", table=1, page=10**30).text
    assert service.get("/", model="hiring", table=1, page=0).status_code == 400


def test_the_page_starts_empty_refreshes_itself_and_admits_when_it_is_stale(
    project, service, tab, look
):
    project.configure(models={"hiring": HIRING, "a/b <i>&": HIRING})
    project.policy({"min_ratio": 0.8})
    service.start()
    text = look(service.url, "empty")
    for expected in ("Nothing can be judged yet", "No events have arrived yet", "No rule in force"):
        assert expected in text
    tab.click("text=a/b <i>&")
    assert "No events have arrived yet" in look(tab.url, "empty-model")

    tab.goto(service.url)
    service.post(
        decisions(5, 50, sex="F", model="hiring") + decisions(40, 50, sex="M", model="hiring")
    )
    (project.rules / "bad.yaml").write_text("<b>")
    tab.wait_for_selector("text=1 of 2 models outside its limits")
    tab.wait_for_selector("text=Policy files are refused")
    assert tab.faults == []
    service.kill()
    tab.wait_for_selector("text=fairgauge is not answering")
    tab.goto("about:blank")
    tab.faults.clear()


@pytest.mark.parametrize("groups", [2, 48])
def test_the_period_report_holds_what_an_auditor_asks_for(project, history, tab, look, groups):
    start, path = history(groups), project.folder / "report.html"
    assert (
        project.run("report", "--from", start, "--to", start + 30 * DAY, "--output", path).status
        == 0
    )
    text = look(path.as_uri(), f"report-{groups}")
    for expected in (
        "hiring-fairness 2026.1",
        "Approved by: Model risk committee. Reason: Tightened to four fifths.",
        "Traced to a <b>new</b> CV parser.",
        "1 rejected",
        "was at a disadvantage",
        "not valid JSON",
        "2026-02-05 11:00 UTC to 2026-02-06 23:00 UTC",
    ):
        assert expected in text
    assert (
        text.index("What was not watched")
        < text.index("Findings")
        < text.index("The limits in force")
    )
    assert "Chance could explain" not in text[: text.index("What was done")]
    assert tab.pdf().startswith(b"%PDF")


@pytest.mark.parametrize("attribute", ["sex", "sex,race,age_cat"])
def test_the_audit_report_opens_with_plain_findings(data, tmp_path, look, attribute):
    options = [
        "--score",
        "decile_score",
        "--threshold",
        5,
        "--favourable",
        "negative",
        "--time",
        "decided_at",
    ]
    path = tmp_path / "audit.html"
    assert run("audit", data / "compas_log.csv", "-a", attribute, *options, "-o", path).status == 0
    text = look(path.as_uri(), f"audit-{attribute}")
    assert "is at a disadvantage" in text[:300]
    assert "checks found a" in text
    assert "7,214 of 7,214 rows counted" in text


def test_local_law_144_tables_come_from_the_store_too(project, look):
    project.send(
        *decisions(30, 100, sex="Female", race="<script>alert(1)</script>"),
        *decisions(40, 100, sex="Male", race="White"),
        *decisions(3, 7, sex="Male"),
    )
    path = project.folder / "ll144.html"
    project.run(
        "report", "--from", "2026-01-01", "--to", "2026-04-01", "--format", "ll144", "-o", path
    )
    text = look(path.as_uri(), "ll144")
    assert "Female\t<script>alert(1)</script>\t100\t30\t30.0%\t0.750" in text
    assert text.count("not in this table: 7") == 2


def test_the_page_works_and_refreshes_with_tokens_on(project, service, browser):
    project.configure(access={"read_token": "r" * 16, "write_token": "w" * 16})
    project.policy({"min_ratio": 0.8})
    service.start()
    with browser.new_context(
        http_credentials={"username": "anyone", "password": "r" * 16}
    ) as context:
        page = context.new_page()
        page.goto(service.url)
        page.wait_for_selector("text=No events have arrived yet")
        project.now = time.time()
        project.send(*decisions(5, 50, sex="F"), *decisions(40, 50, sex="M"))
        page.wait_for_selector("text=1 of 1 model outside its limits")
