"""Nothing is `ok`, recovers or expires on the strength of a table or folder that is unread."""

import pytest

from fairgauge.base.times import format_time
from fairgauge.counts.events import Batch, Checkpoint, MarksMove, OffsetMove
from support.project import DAY, HIRING, HOUR, NOW, decisions, run

URL = "postgresql://reader:hunter2@warehouse/lender"
TABLE = {"name": "Orders", "sql": URL, "table": "orders", "cursor": "at", "model": "hiring"}
OUTCOMES = TABLE | {"name": "outcomes", "table": "outcomes"}
SELECTION = {"name": "selection", "model": "*", "min_ratio": 0.8}
ERRORS = SELECTION | {"name": "errors", "metric": "tpr"}
MODELS = dict.fromkeys(["hiring", "cards"], HIRING)


def people(women=40, **fields):
    return decisions(women, 50, sex="F", **fields) + decisions(40, 50, sex="M", **fields)


def labels(events, label=1):
    return [{"id": event["id"], "label": label} for event in events]


def bring(project, events, source="table:orders"):
    return project.store.intake.commit(project.batch(events, source), project.now)


def source_named(project, name):
    return next(source for source in project.workspace.config.sources if source.key == name)


def catch_up(project, *names):
    """As the service does after a poll."""
    project.workspace.active_policies.reload()
    project._monitor.upkeep.claim(project.now)
    for name in names or ["orders"]:
        assert project.store.source_standings.record_progress(
            source_named(project, name), None, project.now
        )


def verdicts(project, at=None):
    """The women's verdicts, by rule and model."""
    project.workspace.active_policies.reload()
    found = project.workspace.status(at, project.now)["verdicts"]
    return {f"{v['rule']} {v['model']}": v for v in found if v["group"].get("sex") != "M"}


def statuses(project, at=None):
    return {name: verdict["status"] for name, verdict in verdicts(project, at).items()}


def reason(project, at=None):
    return verdicts(project, at)["selection hiring"]["reason"]


@pytest.fixture
def polled(project):
    """One model, whose table has been registered by a service and not yet read."""
    project.configure(sources=[TABLE])
    project.policy(SELECTION)
    project.evaluate()
    return project


@pytest.mark.each_store
def test_a_model_is_unknown_until_its_source_is_read_and_again_once_that_is_behind(polled):
    bring(polled, people())
    assert reason(polled) == (
        "source Orders has not been read to its end yet: wait for the service to read on"
    )
    catch_up(polled)
    polled.now += 60 + 300
    assert statuses(polled) == {"selection hiring": "ok"}
    polled.now += 1
    assert reason(polled) == (
        "source Orders has been read only up to 2026-03-02 11:30 UTC (max_lag is 5m): "
        "no running service polls it, so run `fairgauge serve` or `ingest --source`"
    )
    polled.evaluate()
    assert polled.workspace.sources(None, polled.now)[0]["state"] == "behind"
    polled.store.source_standings.record_error(source_named(polled, "orders"), "down\0", polled.now)
    assert reason(polled).endswith("its polls fail, and the status says why")
    assert statuses(polled, at=NOW + 1) == {"selection hiring": "ok"}


def test_only_the_models_that_a_source_may_feed_are_unknown(project):
    without_model = {key: value for key, value in TABLE.items() if key != "model"}
    project.configure(models=MODELS, sources=[without_model])
    project.policy(SELECTION)
    project.evaluate()
    project.send(*people(model="cards"))
    bring(project, people(model="hiring"))
    assert set(statuses(project).values()) == {"unknown"}
    catch_up(project)
    project.now += HOUR
    assert statuses(project) == {"selection hiring": "unknown", "selection cards": "ok"}

    # A row may name another model than the source's own.
    project.configure(models=MODELS, sources=[TABLE | {"name": "other"}])
    project.evaluate()
    assert statuses(project) == {"selection hiring": "unknown", "selection cards": "ok"}
    bring(project, people(model="cards"), "table:other")
    assert set(statuses(project).values()) == {"unknown"}


@pytest.mark.each_store
def test_a_source_of_outcomes_holds_up_only_the_rules_that_read_them(project):
    project.configure(sources=[OUTCOMES])
    project.policy(SELECTION, ERRORS)
    project.evaluate()
    project.send(*(events := people()))
    bring(project, labels(events), "table:outcomes")
    assert set(statuses(project).values()) == {"unknown"}
    catch_up(project, "outcomes")
    assert set(statuses(project).values()) == {"ok"}
    project.now += HOUR
    assert statuses(project) == {"selection hiring": "ok", "errors hiring": "unknown"}
    bring(project, [{"id": events[0]["id"], "label": 1, "race": "A"}], "table:outcomes")
    bring(project, labels(events), "table:outcomes")
    assert set(statuses(project).values()) == {"unknown"}


def test_half_of_a_first_load_raises_no_alert_and_a_later_lag_hides_no_breach(polled):
    bring(polled, people(women=5))
    polled.evaluate()
    assert statuses(polled) == {"selection hiring": "unknown"}
    assert [alert for alert in polled.alerts() if alert["kind"] == "breach"] == []
    catch_up(polled)
    polled.evaluate(after=HOUR)
    assert statuses(polled) == {"selection hiring": "breach"}


def test_a_source_that_cannot_be_reached_hides_no_breach_in_what_came_another_way(polled):
    polled.send(*people(women=5))
    assert statuses(polled) == {"selection hiring": "breach"}


def test_an_alert_does_not_recover_on_half_of_a_first_load(project):
    project.policy(SELECTION)
    project.send(*people(women=25))
    project.evaluate()
    project.configure(sources=[TABLE])
    project.evaluate()
    bring(project, decisions(400, 400, sex="F") + decisions(300, 400, sex="M"))
    project.evaluate(after=60)
    assert project.states() == ["firing"]
    catch_up(project)
    project.evaluate(after=1)
    assert project.states() != ["firing"]


def test_a_load_of_several_commits_voids_the_verdicts_until_it_has_caught_up(polled):
    source, standings = source_named(polled, "orders"), polled.store.source_standings
    catch_up(polled)
    standings.record_progress(source, None, None, is_midway=True)
    bring(polled, people(women=5))
    standings.record_progress(source, None, None, figures={"loaded": 1})
    assert reason(polled).startswith("source Orders is part-way through a load")
    catch_up(polled)
    assert statuses(polled) == {"selection hiring": "breach"}


def test_labels_that_were_assumed_while_their_source_was_away_show_no_breach(project):
    unlabelled = {"after": "1d", "label": 0}
    project.configure({"unlabelled": unlabelled}, sources=[OUTCOMES])
    project.policy({"name": "errors", "metric": "accuracy", "by": None, "min": 0.7})
    project.evaluate()
    project.send(*(events := decisions(50, 50, sex="F")))
    bring(project, labels(events[:5]), "table:outcomes")
    catch_up(project, "outcomes")
    project.now += 2 * DAY
    (verdict,) = verdicts(project).values()
    assert verdict["status"] == "unknown"
    assert "would fill in for outcomes that source outcomes may still hold" in verdict["reason"]
    catch_up(project, "outcomes")
    assert statuses(project) == {"errors hiring": "breach"}


def test_a_time_before_an_outage_is_not_judged_on_labels_assumed_during_it(project):
    def reported():
        period = "--from", format_time(NOW - HOUR), "--to", format_time(NOW + HOUR)
        return project.run("report", *period, "--format", "json").json

    project.configure({"unlabelled": {"after": "1d", "label": 1}}, sources=[OUTCOMES])
    project.policy({"name": "errors", "metric": "accuracy", "by": None, "min": 0.7})
    project.evaluate()
    project.send(*(events := decisions(50, 50, sex="F")))
    bring(project, labels(events[:20]), "table:outcomes")
    project.now += 2 * HOUR
    catch_up(project, "outcomes")
    project.now += 2 * DAY
    assert statuses(project, at=NOW + HOUR) == {"errors hiring": "unknown"}
    assert {verdict["status"] for verdict in reported()["verdicts"]} == {"unknown"}
    shown = project.workspace.counts([], NOW - HOUR, NOW + HOUR, project.now, whole=["hiring"])
    assert shown["hiring"].statistics.total(["tp"]).sum() == 20
    catch_up(project, "outcomes")
    assert statuses(project, at=NOW + HOUR) == {"errors hiring": "ok"}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"sql": URL.replace("hunter2", "rotated"), "every": "2m"}, "ok"),
        ({"name": "ORDERS"}, "ok"),
        ({"sql": URL.replace("lender", "staging")}, "unknown"),
        ({"table": "orders_2"}, "unknown"),
        ({"fields": {"decision": "action"}}, "unknown"),
        ({"name": "renamed"}, "unknown"),
    ],
)
def test_a_source_that_points_elsewhere_has_to_catch_up_anew(polled, change, status):
    bring(polled, people())
    catch_up(polled)
    before = source_named(polled, "orders")
    polled.configure(sources=[TABLE | change])
    polled.evaluate()
    # As a poller would that has hung through the reload.
    polled.store.source_standings.record_progress(before, None, polled.now)
    assert statuses(polled) == {"selection hiring": status}


def test_a_source_that_was_taken_out_holds_nothing_up_and_comes_back_unread(polled):
    bring(polled, people())
    catch_up(polled)
    polled.configure()
    polled.evaluate()
    assert statuses(polled) == {"selection hiring": "ok"}
    polled.configure(sources=[TABLE])
    polled.evaluate()
    assert statuses(polled) == {"selection hiring": "unknown"}


@pytest.mark.each_store
def test_progress_counts_only_with_the_marks_that_it_rests_on(polled):
    source, standings = source_named(polled, "orders"), polled.store.source_standings
    polled.store.intake.commit(Batch(marks=[MarksMove("orders", None, "kept", {})]), NOW)
    for token in ("lost", None):
        assert not standings.record_progress(source, token, NOW)
    assert standings.of([source], NOW)[0].caught_up_at is None
    assert standings.record_progress(source, "kept", NOW)
    assert standings.of([source], NOW)[0].caught_up_at == NOW


def test_a_time_from_a_clock_that_was_ahead_never_counts(polled):
    bring(polled, people())
    polled.step_clock(HOUR)
    catch_up(polled)
    polled.step_clock(-HOUR)
    assert statuses(polled) == {"selection hiring": "unknown"}
    polled.evaluate()
    polled.now += HOUR
    assert statuses(polled) == {"selection hiring": "unknown"}


def test_reports_bundles_and_backtests_know_where_the_reading_stopped(polled, tmp_path):
    polled.configure(sources=[TABLE | {"every": "3h"}])
    polled.policy(SELECTION | {"unknown_for": "1h"}, version="2")
    polled.evaluate()
    bring(polled, people())
    polled.now += HOUR
    catch_up(polled)
    polled.restart()

    def report(end, *options):
        period = "--from", format_time(NOW), "--to", format_time(end)
        return polled.run("report", *period, *options)

    def reported(end):
        return {verdict["status"] for verdict in report(end, "--format", "json").json["verdicts"]}

    assert (reported(NOW + HOUR / 2), reported(NOW + 3 * HOUR)) == ({"ok"}, {"unknown"})
    assert report(NOW + 3 * HOUR, "--bundle", tmp_path / "bundle").status == 0
    assert run("verify", tmp_path / "bundle").status == 0
    for path in [*(tmp_path / "bundle").iterdir(), *tmp_path.glob("fairgauge.db*")]:
        assert b"hunter2" not in path.read_bytes()
    period = "--from", format_time(NOW), "--to", format_time(NOW + 8 * HOUR)
    (alert,) = polled.run("rules", "backtest", *period, "--format", "json").json["alerts"]
    assert alert["kind"] == "unknown"


@pytest.mark.each_store
@pytest.mark.parametrize("has_caught_up", [False, True])
def test_an_outage_longer_than_label_wait_loses_no_label(project, has_caught_up):
    project.configure({"label_wait": "2d"}, sources=[TABLE, OUTCOMES])
    project.evaluate()
    if has_caught_up:
        catch_up(project, "orders", "outcomes")
    first, second = (decisions(5, 5, sex="F", time=NOW) for _ in range(2))
    bring(project, first)
    bring(project, labels(second), "table:outcomes")
    project.expire(after=10 * DAY)
    bring(project, labels(first), "table:outcomes")
    bring(project, second)
    assert project.groups("sex")[0]["tp"] == 10

    project.expire(after=3 * DAY)
    catch_up(project, "orders", "outcomes")
    project.expire()
    assert project.store.database.rows("SELECT count(*) FROM decisions") == [(0,)]


def test_kafkas_lag_counts_in_reports_and_holds_expiry_back_once_it_has_been_read(project):
    def reported():
        period = "--from", format_time(NOW), "--to", format_time(NOW + 3 * HOUR)
        verdicts = project.run("report", *period, "--format", "json").json["verdicts"]
        return {verdict["status"] for verdict in verdicts}

    kafka = {"bootstrap_servers": f"127.0.0.1:{project.port}", "topics": ["t"]}
    project.configure({"label_wait": "2d"}, kafka=kafka)
    project.policy(SELECTION)
    project.send(*(events := people()))
    assert reported() == {"ok"}
    project.store.intake.commit(Batch(offsets=[OffsetMove(("t", 0), None, Checkpoint(0))]), NOW)
    project.store.health.record_caught_up(NOW, {("t", 0): 0})
    assert reported() == {"unknown"}
    project.expire(after=10 * DAY)
    project.send(*labels(events))
    assert project.groups()[0]["labelled"] == 100


def test_a_folder_that_stops_while_a_table_flows_is_named_and_none_of_its_files_is(project):
    drops = {"name": "drops", "folder": "drops", "model": "hiring"}
    project.configure(sources=[TABLE, drops])
    project.policy(SELECTION | {"window": "30d"})
    for step in range(21 * 2):
        project.now += DAY / 2
        bring(project, people(time=project.now))
        if step < 14 * 2:
            bring(project, people(time=project.now), f"file:folder:drops/{step}/part-0.csv")
    catch_up(project, "orders", "drops")
    assert reason(project).startswith("source folder:drops has had no decision since 2026-03-16")
    project.configure(sources=[TABLE])
    assert statuses(project) == {"selection hiring": "ok"}


def test_a_steady_table_that_is_polled_once_a_day_stays_ok_between_its_polls(project):
    project.configure(sources=[TABLE | {"every": "1d"}])
    project.policy(SELECTION)
    project.evaluate()
    for days in (21, 1, 1):
        hours = range(days * 24)
        events = [
            event
            for hour in hours
            for sex in "FM"
            for event in decisions(2, 2, sex=sex, time=project.now - hour * HOUR)
        ]
        bring(project, events)
        catch_up(project)
        for _ in range(4):
            project.now += DAY / 4
            assert reason(project) is None


def test_commands_need_no_secret_and_say_that_no_service_runs(project, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", URL)
    project.configure(sources=[TABLE | {"sql": "${WAREHOUSE}", "every": "100y"}])
    project.policy(SELECTION)
    project.evaluate()
    catch_up(project)
    assert "hunter2" not in repr(project.workspace.config)
    figures = {"deleted": 1200, "null_cursor": 1, "set_back": 0}
    project.store.source_standings.record_progress(
        source_named(project, "orders"), None, None, figures
    )
    monkeypatch.delenv("WAREHOUSE")
    (source,) = project.run("status", "--format", "json").json["sources"]
    assert (source["state"], source["caught_up_at"]) == ("unpolled", format_time(NOW))
    shown = project.run("status").out
    assert "No running service polls source Orders." in shown
    assert "rows: 1,200 deleted, 1 null cursor" in shown
    assert "WAREHOUSE is not set" in project.run("serve").err
