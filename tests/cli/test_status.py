"""`status` shows the problems, worst first, and says each reason once."""

import pytest

from fairgauge.service.http.access import Caller
from fairgauge.service.http.status_page import StatusPage, View
from fairgauge.service.runtime import Runtime
from support.project import NOW, decisions


def status(project, *options):
    return project.run("status", "--at", NOW, *options)


def page(project, model=None):
    runtime = Runtime(project.workspace, "http://fairgauge.example")
    return StatusPage(runtime).html(View(Caller(), model), NOW)


@pytest.fixture
def employers(project):
    """Sixty in breach, a hundred and forty too small, and one that breaks a graver rule."""
    project.configure({"attributes": {"sex": {}, "employer": {"max_values": 300}}})
    project.policy(
        {"name": "each", "each": ["employer"], "min_ratio": 0.8, "min_group_size": 10},
        {"name": "grave", "where": {"employer": "e7"}, "min_ratio": 0.5, "min_group_size": 10}
        | {"severity": "critical"},
    )
    events = []
    for number in range(200):
        size = 10 if number < 60 else 1 + number % 9
        events += decisions(min(size, 1 + number % 4), size, sex="F", employer=f"e{number}")
        events += decisions(size, size, sex="M", employer=f"e{number}")
    project.send(*events)
    return project


def test_many_employers_give_a_short_list_and_all_gives_the_rest(employers):
    result = status(employers, "--fail-on-breach")
    lines = result.out.splitlines()
    assert (result.status, len(lines) < 70) == (1, True)
    assert lines[3].startswith("  breach: hiring, grave (critical): For employer e7,")
    assert "  And 10 more under hiring, each." in lines
    assert result.out.count("too few decisions") == 1
    assert "; and 277 more" in result.out
    assert "61 breach, 0 watch, 280 unknown, 0 ok" in lines
    everything = status(employers, "--all").out
    assert all(f"employer e{number}, sex M" in everything for number in range(200))


def test_json_keeps_every_verdict_in_the_same_order(employers):
    verdicts = status(employers, "--format", "json").json["verdicts"]
    assert [verdict["status"] for verdict in verdicts] == [
        *["breach"] * 61,
        *["unknown"] * 280,
        *["ok"] * 61,
    ]
    assert (verdicts[0]["rule"], verdicts[0]["severity"]) == ("grave", "critical")
    ratios = [verdict["ratio"] for verdict in verdicts[1:61]]
    assert ratios == sorted(ratios)


def test_a_guard_over_several_rules_is_said_once(project):
    project.policy({"min_ratio": 0.8}, {"name": "gap", "max_difference": 0.1})
    project.send(*decisions(50, 100, sex="F"), *decisions(50, 100, sex="M"))
    project.send(*decisions(1, 5, sex="X"), *decisions(200, 400))
    out = status(project).out
    assert (out.count("max_unknown_share"), out.count("too few decisions")) == (1, 1)
    assert "hiring, gap: sex X\n" in out


def test_dollars_of_little_severity_come_after_a_critical_ratio(project):
    project.configure({"values": {"fee": {"favourable": "lower"}}})
    fees = {"name": "fees", "metric": "mean", "of": "fee", "max_difference": 5, "severity": "info"}
    project.policy(fees, {"name": "offers", "min_ratio": 0.8, "severity": "critical"})
    project.send(*decisions(10, 100, sex="F", fee=117), *decisions(50, 100, sex="M", fee=100))
    for text in (status(project).out, page(project)):
        assert text.index("0.20 times the rate") < text.index("17 higher")
    assert page(project, "hiring").index("<h2>offers") < page(project, "hiring").index("<h2>fees")


def test_a_reference_that_passes_against_itself_is_no_good_news(project):
    project.policy({"min_ratio": 0.8, "control_for": ["race"], "reference": {"sex": "M"}})
    project.send(*decisions(500, 1000, sex="M", race="a"), *decisions(50, 100, sex="F", race="a"))
    project.send(*decisions(20, 40, sex="F", race="b"))
    verdicts = status(project, "--format", "json").json["verdicts"]
    assert [(v["group"]["sex"], v["status"]) for v in verdicts] == [("F", "unknown"), ("M", "ok")]
    assert "0 breach, 0 watch, 1 unknown, 0 ok" in status(project).out
    assert "Nothing can be judged" in page(project)


def test_a_gap_that_a_control_explains_is_in_the_status_and_on_the_page(project):
    project.policy({"min_ratio": 0.8, "control_for": ["race"]})
    for sex, low, high in (("F", 400, 100), ("M", 100, 400)):
        project.send(*decisions(low // 5, low, sex=sex, race="low"))
        project.send(*decisions(high * 4 // 5, high, sex=sex, race="high"))
    for text in (status(project).out, page(project)):
        assert text.count("The control explains the gap") == 1
