"""A rule's `search`, on counts written out and in the service."""

import time
from itertools import product

import httpx
import pytest

from fairgauge.base.errors import InputError
from fairgauge.base.times import format_time
from fairgauge.notify.gauges import exposition
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.report import period_page
from fairgauge.workspace.alerting import Alerting
from support.project import DAY, HIRING, NOW, decisions, policy_text, run
from support.servers import eventually, samples
from support.verdicts import assessments, judge, row, statuses, verdict_list

SEARCH = {"by": ["sex", "race"], "search": {"within": ["channel"]}, "min_ratio": 0.8}
SEARCH |= {"name": "search", "evidence": "significant", "window": "8d"}
PLAIN = SEARCH | {"name": "plain", "search": None}
MODEL = {"attributes": ["sex", "race", "channel"], "bucket": "1d"}
BASE_RATES = {"branch": 0.8, "broker": 0.5}
AT_BROKERS = {"sex": "F", "race": "B", "channel": "broker"}
AT_BRANCHES = {"sex": "M", "race": "C", "channel": "branch"}


def cells(size, *harms):
    """Each cell's selected, size and values. A harm is some conditions and a factor on the rate."""
    for sex, race, channel in product("FM", "ABC", BASE_RATES):
        cell, rate = {"sex": sex, "race": race, "channel": channel}, BASE_RATES[channel]
        for conditions, factor in harms:
            if conditions.items() <= cell.items():
                rate *= factor
        yield round(size * rate), size, cell


def rows(size, *harms):
    return [
        row(selected, size, hours_ago=150, **cell) for selected, size, cell in cells(size, *harms)
    ]


def test_a_subgroup_is_found_behind_groups_that_all_pass():
    counts = rows(500, (AT_BROKERS, 0.39))
    assert {*statuses(PLAIN, *counts).values()} == {"ok"}
    (found,) = verdict_list(SEARCH, *counts)
    assert found["segment"] | found["group"] == AT_BROKERS
    assert (found["status"], found["found"], found["reference"]) == ("breach", True, "rest")
    assert (found["count"], found["reference_count"], found["reference_size"]) == (98, 1250, 2500)
    assert found["search"]["subgroups"] == (2 + 3 + 6) * 3


@pytest.mark.parametrize(
    ("harms", "expected"),
    [
        ([], {"": "ok"}),
        ([({"channel": "broker"}, 0.3)], {"": "ok"}),
        ([({"race": "B"}, 0.5)], {"B": "breach"}),
        ([({"race": "B", "sex": "F"}, 0.4)], {"B F": "breach"}),
        ([(AT_BROKERS, 0.3), (AT_BRANCHES, 0.4)], {"broker B F": "breach", "branch C M": "breach"}),
        ([(AT_BROKERS, 0.62)], {"broker B F": "watch"}),
        ([(AT_BROKERS, 0.78)], {"": "ok"}),
    ],
)
def test_each_harmed_group_gives_one_verdict(harms, expected):
    assert statuses(SEARCH, *rows(500, *harms)) == expected


def test_an_ok_is_assured_only_if_every_subgroup_is_surely_within_the_limit():
    few, many = (judge(SEARCH, *rows(size))[""] for size in (40, 5000))
    assert (few["assured"], many["assured"]) == (False, True)
    assert "some subgroups have too few people" in few["summary"].lower()


@pytest.mark.parametrize(
    ("counts", "options", "reason"),
    [
        (rows(4), {}, "no subgroup could be compared"),
        (rows(7), {}, "no intersection could be compared"),
        (rows(500), {"caught_up_at": NOW - DAY}, "behind"),
        ([*rows(500), row(7200, 9000, sex="F", channel="branch")], {}, "by race"),
        ([*rows(500), row(100, 300, sex="F", race="B")], {}, "channel"),
        ([], {}, "no decisions"),
    ],
)
def test_finding_nothing_is_no_ok_where_it_could_not_look(counts, options, reason):
    (verdict,) = verdict_list(SEARCH, *counts, **options)
    assert (verdict["status"], reason in verdict["reason"]) == ("unknown", True), verdict["reason"]


def test_an_attribute_that_the_model_lacks_hides_no_find():
    rule = SEARCH | {"by": ["sex", "race", "age"]}
    assert statuses(rule, *rows(500, (AT_BROKERS, 0.3))) == {"": "unknown", "broker B F": "breach"}


def test_too_many_subgroups_are_unknown_with_the_cause():
    counts = [row(1, 2, sex=str(n), race=str(n), channel="c") for n in range(17_000)]
    (assessment,) = assessments(SEARCH | {"search": {}}, *counts)
    assert "more than the limit of 50,000 subgroups" in assessment.failure


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"by": None}, "needs `by`"),
        ({"metric": "auc"}, "compares rates and means"),
        ({"min_ratio": None}, "needs a limit"),
        ({"min": 0.1}, "is no comparison"),
        ({"each": ["state"]}, "in its `within`"),
        ({"reference": "overall"}, "the rest of its segment"),
        ({"evidence": "observed"}, "must allow for chance"),
        ({"search": {"within": ["sex"]}}, "also in `by`"),
    ],
)
def test_what_has_no_sound_meaning_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        PolicyFile.parse(policy_text(SEARCH | keys), "p")


@pytest.fixture
def lender(project):
    project.configure(hiring=MODEL)
    project.policy(SEARCH)
    return project


def live_a_day(project, size, *harms):
    for selected, people, cell in cells(size, *harms):
        project.send(*decisions(selected, people, **cell))
    return project.evaluate(after=DAY)


def breaches(alerts):
    return sorted(
        (" ".join((a["segment"] | a["group"]).values()), a["resolution"] or a["state"])
        for a in alerts
        if a["kind"] == "breach"
    )


def test_an_alert_outlasts_a_stronger_subgroup_and_recovers_only_by_its_own_figure(lender):
    live_a_day(lender, 300, (AT_BROKERS, 0.25))
    assert breaches(lender.alerts()) == [("broker B F", "firing")]
    gauges = live_a_day(lender, 300, (AT_BROKERS, 0.7), (AT_BRANCHES, 0.05)).fairness
    assert breaches(lender.alerts()) == [("branch C M", "firing"), ("broker B F", "firing")]
    labels = {"segment": "channel=broker", "group": "B,F"}
    assert samples(exposition(gauges).decode(), "disparity_ratio", **labels) == [
        pytest.approx(0.475, abs=0.01)
    ]
    first = min(lender.alerts(), key=lambda alert: alert["id"])
    assert "began" in lender.run("alerts", "explain", first["id"], "--format", "json").json

    for _ in range(8):
        live_a_day(lender, 60, (AT_BRANCHES, 0.05))
    expected = [("branch C M", "firing"), ("broker B F", "recovered")]
    assert breaches(lender.alerts()) == expected
    period = "--from", format_time(NOW), "--to", format_time(lender.now)
    replayed = lender.run("rules", "backtest", *period, "--format", "json").json
    assert breaches(replayed["alerts"]) == expected


def test_a_group_that_a_plain_rule_reports_gets_no_second_alert(lender):
    lender.policy(PLAIN, SEARCH)
    live_a_day(lender, 200, ({"race": "B"}, 0.4))
    assert [(alert["rule"], alert["group"]) for alert in lender.alerts()] == [
        ("plain", {"race": "B"})
    ]
    verdicts = lender.workspace.status(None, lender.now)["verdicts"]
    (search,) = (verdict["search"] for verdict in verdicts if "search" in verdict)
    assert search["left_to_rules"] == [{"group": {"race": "B"}, "rule": "plain"}]


def test_a_group_that_looks_best_overall_is_not_left_to_a_plain_rule(lender):
    lender.policy(PLAIN | {"by": ["sex"]}, SEARCH)
    for sex, channel, selected, size in (
        ("F", "branch", 1080, 1800),
        ("F", "broker", 10, 200),
        ("M", "branch", 380, 400),
        ("M", "broker", 320, 1600),
    ):
        lender.send(*decisions(selected, size, sex=sex, race="A", channel=channel))
    lender.evaluate(after=DAY)
    alerted = {(alert["rule"], alert["group"]["sex"]) for alert in lender.alerts()}
    assert alerted == {("plain", "M"), ("search", "F")}


def test_rows_lost_in_one_subgroup_forbid_an_ok(lender):
    lender.send(*(event | {"decision": "?"} for event in decisions(0, 12, **AT_BROKERS)))
    live_a_day(lender, 400)
    (verdict,) = lender.workspace.status(None, lender.now)["verdicts"]
    assert (verdict["status"], "broker" in verdict["reason"]) == ("unknown", True)


def test_a_report_has_the_find_and_its_bundle_verifies(lender, tmp_path):
    live_a_day(lender, 300, (AT_BROKERS, 0.25))
    period = "--from", format_time(NOW - DAY), "--to", format_time(lender.now)
    assert lender.run("report", *period, "--bundle", tmp_path / "bundle").status == 0
    assert "the rest of that segment" in (tmp_path / "bundle" / "report.html").read_text()
    assert "verifies" in run("verify", tmp_path / "bundle").out


def test_a_report_draws_no_empty_trend_for_a_search_that_found_nothing(lender, monkeypatch):
    live_a_day(lender, 300)
    drawn = []
    draw = period_page.trend_chart
    monkeypatch.setattr(period_page, "trend_chart", lambda each: drawn.append(each) or draw(each))
    period = "--from", format_time(NOW - DAY), "--to", format_time(lender.now)
    assert lender.run("report", *period, "--output", lender.folder / "report.html").status == 0
    assert not drawn


def test_an_erased_value_leaves_a_found_subgroups_alert(lender):
    lender.policy(SEARCH | {"min_group_size": 5})
    secret = {"sex": "F", "race": "lives at 9 Elm Road", "channel": "branch"}
    lender.send(*decisions(0, 200, **secret, subject="ann"))
    live_a_day(lender, 100)
    assert "Elm Road" in str(lender.alerts())
    assert lender.run("erase", "--subject", "ann", "--reason", "asked").status == 0
    assert "Elm" not in str(lender.alerts())
    gauges = exposition(lender.evaluate(after=60).fairness).decode()
    shown = lender.alerts(), lender.workspace.status(None, lender.now), gauges
    assert "Elm" not in str(shown)
    lender.restart()
    assert not any(b"Elm" in file.read_bytes() for file in lender.folder.glob("fairgauge.db*"))


def test_a_diff_says_what_became_of_a_search(lender, tmp_path):
    lender.evaluate()
    deeper = SEARCH | {"search": {"within": ["channel"], "depth": 4}}
    (tmp_path / "new.yaml").write_text(policy_text(deeper, version="2"))
    said = " ".join(lender.run("rules", "diff", tmp_path / "new.yaml").out.split())
    assert "to a depth of 4" in said
    assert "stricter" in said


def test_a_team_sees_only_the_finds_in_its_own_models(project, service):
    tokens = [
        {"name": m, "token": m * 8, "models": [m], "may": ["read"]} for m in ("ours", "theirs")
    ]
    models = dict.fromkeys(("ours", "theirs"), HIRING | MODEL)
    project.configure(models=models, access={"tokens": tokens})
    project.policy(SEARCH | {"model": "*"})
    project.now = time.time()
    for model, harms in (("ours", []), ("theirs", [(AT_BROKERS, 0.1)])):
        for selected, people, cell in cells(200, *harms):
            channel = {"channel": f"{cell['channel']}-of-{model}"}
            project.send(*decisions(selected, people, model=model, **cell | channel))
    project.restart()
    service.start()

    def seen(team, path):
        headers = {"authorization": f"Bearer {team * 8}"}
        return httpx.get(service.url + path, headers=headers, trust_env=False, timeout=60).text

    eventually(lambda: "broker-of-theirs" in seen("theirs", "/v1/alerts"))
    for path in ("/", "/?model=theirs", "/alerts/1", "/v1/status", "/v1/alerts", "/metrics"):
        assert "broker-of-theirs" in seen("theirs", path)
        assert "of-theirs" not in seen("ours", path)


def test_closing_the_alert_on_a_segment_that_has_ended_lets_the_search_pass(lender):
    lender.policy(SEARCH | {"unknown_for": "1s"})
    for day in range(12):
        open_cells = [each for each in cells(20) if day < 9 or each[2]["channel"] != "broker"]
        lender.send(*(row for n, size, cell in open_cells for row in decisions(n, size, **cell)))
        lender.now += DAY
    lender.evaluate()
    lender.evaluate(after=60)
    (alert,) = lender.alerts()
    assert "broker" in alert["summary"]
    Alerting(lender.workspace.config, lender.store).close(alert["id"], "Ann", "Ended", lender.now)
    lender.evaluate(after=60)
    (verdict,) = lender.workspace.status(None, lender.now)["verdicts"]
    assert verdict["status"] == "ok", verdict["reason"]
