"""What a period's report says was done: changes of policy, removals and people's responses."""

import html
import re

import pytest

from fairgauge.base.times import format_time
from fairgauge.workspace import repairing
from fairgauge.workspace.alerting import Alerting
from support.project import DAY, HIRING, HOUR, NOW, decisions

START = NOW // DAY * DAY
PERIOD = "--from", START, "--to", START + 6 * DAY
LIMIT = {"min_ratio": 0.8}


def first_page(project, *options):
    """The text of the summary."""
    page = project.run("report", *PERIOD, *options).out
    summary = page.partition('<section class="summary">')[2].partition("</section>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", summary)).split())


def as_json(project, *options):
    return project.run("report", *PERIOD, "--format", "json", *options).json


def switch(project, day, *rules, **keys):
    project.now = START + day * DAY
    project.policy(*rules, **keys)
    project.evaluate()


def test_a_version_that_the_service_never_had_is_no_change(project):
    project.policy(LIMIT)
    project.policy({"min_ratio": 0.5}, version="2", effective_from=START + DAY, file="2.yaml")
    assert "became" not in first_page(project)
    project.now = START + 3 * DAY
    project.evaluate()
    text = first_page(project)
    assert "On 2026-03-05, the service put policy fairness 2 in force." in text
    assert "became" not in text
    assert [stage["changes"] for stage in as_json(project)["policies"]] == [None, None]


def test_every_change_that_the_service_made_is_listed(project):
    switch(project, -1, {"name": "kept"} | LIMIT, name="other", file="other.yaml")
    switch(project, -1, LIMIT)
    switch(project, 0, {"min_ratio": 0.5}, version="2")
    switch(project, 1, LIMIT)
    switch(project, 2, {"min_ratio": 0.7}, version="3")
    (project.rules / "policy.yaml").unlink()
    project.evaluate(DAY)
    changes = as_json(project)["policy_changes"]
    assert [(change["event"], change["before"], change["version"]) for change in changes] == [
        ("in force", "1", "2"),
        ("rolled back", "2", "1"),
        ("in force", "1", "3"),
        ("withdrawn", "3", None),
    ]
    text = first_page(project)
    assert "1 policy was withdrawn." in text
    assert "On 2026-03-05, policy fairness 3 was withdrawn, which ended these rules: four-" in text
    assert "On 2026-03-02, policy fairness became 2: four-fifths: sex ratio: 0.80 -> 0.50" in text
    assert "All 4 changes of policy are under" in text


def test_a_report_for_one_model_lists_only_its_changes(project):
    project.configure(models={"hiring": HIRING, "loans": HIRING})
    loans = {"name": "loans-ratio", "model": "loans"}
    switch(project, -1, LIMIT, loans | LIMIT)
    switch(project, 1, LIMIT, loans | {"min_ratio": 0.5}, version="2")
    switch(project, 2, LIMIT, loans | LIMIT)
    switch(project, 3, {"min_ratio": 0.7}, loans | LIMIT, version="3")
    for model, versions in (("hiring", ["3"]), ("loans", ["2", "1"])):
        changes = as_json(project, "--model", model)["policy_changes"]
        assert [change["version"] for change in changes] == versions
    assert first_page(project, "--model", "hiring").count("On 2026") == 1
    assert len(as_json(project)["policy_changes"]) == 3


@pytest.mark.each_store
def test_days_without_decisions_are_told_apart_by_their_cause(project):
    switch(project, -1, LIMIT)
    for hour in [*range(0, 72, 6), 96]:
        project.now = START + hour * HOUR
        project.send(*decisions(1, 2, sex="F", subject=f"day {hour // 24}"))
    project.now = START + 5 * DAY
    project.send(*({"id": f"bad{n}", "decision": "?", "sex": "F"} for n in range(3)))
    how = {}, "ops", "Test traffic", False, project.now
    # The retraction also covers a day on which the feed really was empty.
    repairing.retract(project.workspace, "hiring", START + 2 * DAY, START + 4 * DAY, *how)
    project.workspace.erase("hiring", None, "day 0", project.now)
    stretches = [(s["why"], s["from"], s["to"]) for s in as_json(project)["unwatched"]]
    assert stretches == [
        (why, format_time(START + start * HOUR), format_time(START + end * HOUR))
        for why, start, end in (
            ("erased", 0, 19),
            ("retracted", 48, 67),
            ("no decisions", 67, 96),
            ("lost", 120, 121),
        )
    ]
    text = first_page(project)
    assert "from 2026-03-04 to 2026-03-04 19:00 UTC, because they were retracted." in text
    assert text.count("an empty feed") == 1


def test_a_note_is_not_hidden_by_what_was_done_after_it(project):
    project.now = START
    project.send(*decisions(5, 50, sex="F"), *decisions(40, 50, sex="M"))
    switch(project, 0.01, LIMIT)
    alerting = Alerting(project.workspace.config, project.store)
    alerting.note(1, "ann", "Traced to the new CV parser.", START + HOUR)
    alerting.acknowledge(1, "bob", "", START + 2 * HOUR)
    alerting.assign(1, "bob", "carl", "", START + 3 * HOUR)
    alerting.note(1, "carl", "The parser is fixed.", START + 9 * DAY)
    assert (
        "still firing. 2026-03-02 01:00 UTC, note (ann): Traced to the new CV parser. "
        "2026-03-02 02:00 UTC, acknowledged (bob). "
        "2026-03-02 03:00 UTC, assigned (bob): To carl. "
        "After the period: 2026-03-11, note (carl): The parser is fixed."
    ) in first_page(project)
    assert "Someone is looking" not in project.run("report", *PERIOD).out
