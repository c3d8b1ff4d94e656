"""Every dashboard query, on a real Prometheus."""

import json
import math
import sys
import time

import pytest

from deploy.grafana import DASHBOARDS, answer, choices, colour, panels
from support.ports import free_port
from support.project import DAY, HIRING, Project, decisions
from support.servers import Process, Service, eventually, prometheus
from support.shops import CHECKS, open_shops

# Each would select the other model too, or nothing, or not parse, if it were put in a query as is.
MODEL, OTHER, RULE = "risk.v2 (eu)", "risk-v2 (eu)", "gap [a+b]"
SOURCE_PANELS = "Sources not readable", "Sources behind", "Source lag", "Rows and files of sources"
WOMEN, MEN = 'said "F", .* \\d', "M|(x"


def scraping(folder, **jobs):
    """A Prometheus with a job for each list of ports."""
    server = prometheus(folder, 0)
    scraped = [
        {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{p}" for p in ports]}]}
        for job, ports in jobs.items()
    ]
    config = {"global": {"scrape_interval": "250ms"}, "scrape_configs": scraped}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    return server


def holds(server, query):
    return eventually(lambda: server.get("/-/ready").is_success and ask(server, query), 90)


def ask(server, query):
    return answer(server, "query", query=query)["result"]


def values(series):
    return [value for _, value in series]


def green(shown):
    """The titles of the fairness dashboard's green stat panels."""
    return {
        panel["title"]
        for panel in DASHBOARDS[0]["panels"]
        if panel["type"] == "stat"
        for value in values(shown["fairness", panel["title"], "A"]) or [None]
        if colour(panel, value) == "green"
    }


def test_no_panel_is_green_without_data():
    for panel in (panel for dashboard in DASHBOARDS for panel in dashboard["panels"]):
        if panel["type"] != "timeseries":
            assert colour(panel, None) != "green", panel["title"]


def test_only_a_model_that_is_wholly_judged_and_within_its_limits_is_green(
    project, service, tmp_path, owned
):
    project.now = time.time()
    project.configure(models=dict.fromkeys(["good", "partly", "silent", "unruled"], HIRING))
    project.policy({"model": ["good", "partly", "silent"], "min_ratio": 0.8})
    for model in ("good", "partly", "unruled"):
        project.send(*(e for sex in "FM" for e in decisions(40, 50, sex=sex, model=model)))
    project.send(*decisions(0, 5, sex="X", model="partly"))
    server = owned(scraping(tmp_path, fairgauge=[service.start().port])).start()
    holds(server, "fairgauge_verdict")

    def now_green(job="fairgauge", **chosen):
        return green(panels(server, time.time(), job=job, **chosen)) - {"Last evaluation"}

    assert now_green(model="good") == {"Overall"}
    assert now_green() == now_green(model="good", rule="gone") == set()
    for model in ("partly", "silent", "unruled"):
        assert now_green(model=model) == set(), model
    service.kill()
    holds(server, "absent(fairgauge_verdict)")
    assert green(panels(server, time.time(), job="fairgauge", model="good")) == set()


def test_the_counts_include_what_is_left_out(project, service, tmp_path, owned):
    project.now = time.time()
    open_shops(project, max_series_per_rule=100)
    server = owned(scraping(tmp_path, fairgauge=[service.start().port])).start()
    holds(server, "fairgauge_verdicts_left_out")
    answers = panels(server, time.time(), job="fairgauge")
    shown = {title: values(series) for (_, title, _), series in answers.items()}
    titles = {"breach": "In breach", "unknown": "Not judged", "ok": "Within limits"}
    assert {status: shown[title][0] for status, title in titles.items()} == CHECKS
    assert shown["Alerts firing"] == [60]
    listed = len(shown["Verdicts"]) + len(shown["Firing alerts"])
    assert shown["Left out below"] == [140 + 60 - listed] != [0]
    assert green(answers) == {"Last evaluation"}


def test_a_source_that_was_never_read_is_counted_as_unreadable_and_behind(
    project, service, tmp_path, owned
):
    (tmp_path / "drops").mkdir()
    project.configure(sources=[{"name": name, "folder": name} for name in ("drops", "missing")])
    server = owned(scraping(tmp_path, fairgauge=[service.start().port])).start()
    holds(server, "fairgauge_source_readable == 0 and on () fairgauge_source_readable == 1")
    shown = panels(server, time.time(), job="fairgauge")
    unreadable, behind, lag, items = (shown["health", title, "A"] for title in SOURCE_PANELS)
    assert values(unreadable) == values(behind) == [1]
    assert {labels["source"] for labels, _ in lag + items} == {"drops"}


def test_every_query_returns_data_from_the_demo(tmp_path, owned):
    port = free_port()
    server = owned(scraping(tmp_path, fairgauge=[port])).start()
    command = [sys.executable, "-m", "fairgauge", "demo", "--port", port]
    demo = owned(Process(command, tmp_path / "demo.log", port)).start()
    holds(server, 'fairgauge_alert_firing{rule="four-fifths"}')
    shown = panels(server, time.time(), job="fairgauge")
    demo.process.terminate()
    demo.process.wait(30)

    assert [key for key, series in shown.items() if not series] == []
    # The demo has no Kafka, sources, drift or means. These panels say so; other tests fill them.
    notes = {
        title
        for (_, title, letter), series in shown.items()
        if all(math.isnan(value) or value == -1 for value in values(series))
    }
    assert notes == {
        "Drift from the baseline",
        "Means by group",
        "Gap in means",
        "Standardized gap in means",
        "Ratio without control_for",
        "Replicas connected to Kafka",
        "Behind Kafka by",
        "Kafka lag",
        *SOURCE_PANELS,
    }
    assert values(shown["fairness", "Alerts firing", "A"])[0] >= 1
    assert choices(server, job="fairgauge") == {
        "job": ["fairgauge"],
        "model": ["hiring"],
        "rule": ["accuracy-floor", "equal-opportunity", "four-fifths"],
        "by": ["age", "sex"],
    }


def test_means_controls_and_estimates_have_their_panels(tmp_path, owned):
    port = free_port()
    server = owned(scraping(tmp_path, fairgauge=[port])).start()
    command = [sys.executable, "-m", "fairgauge", "demo", "--scenario", "lending", "--port", port]
    demo = owned(Process(command, tmp_path / "demo.log", port)).start()
    holds(server, 'fairgauge_verdict{estimated="true", status="ok"}')
    shown = panels(server, time.time(), job="fairgauge")
    demo.process.terminate()
    demo.process.wait(30)
    for title in ("Means by group", "Gap in means", "Standardized gap in means"):
        assert {labels["of"] for labels, _ in shown["fairness", title, "A"]} == {"apr"}
    assert len(shown["fairness", "Ratio without control_for", "A"]) == 3
    for title in ("Rates by group", "Difference from the reference group"):
        assert {labels["marked"] for labels, _ in shown["fairness", title, "A"]} == {"estimated "}


def test_two_replicas_show_what_one_does_whatever_things_are_named(
    tmp_path, owned, postgres, cluster, hook
):
    cluster.create(events=2)
    store, replicas = postgres.new_store(), []
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        project = Project(tmp_path / name, store)
        project.configure(
            models=dict.fromkeys((MODEL, OTHER), HIRING),
            kafka=cluster.settings("events"),
            receivers=[{"name": "ops", "kind": "webhook", "url": hook.url}],
        )
        project.policy(
            {"name": RULE, "model": "*", "min_ratio": 0.8, "max_difference": 0.1},
            {"name": "drift", "model": MODEL, "baseline": "7d", "max_change": 0.5},
            {"name": "report", "model": MODEL, "metric": "tpr"},
        )
        replicas.append(owned(Service(project)))
    ports = [replica.port for replica in replicas]
    server = owned(scraping(tmp_path, one=ports[:1], both=ports)).start()
    hook.answer = lambda request: 503

    def events(model, women_selected, days_ago):
        fields = {"model": model, "label": 1, "time": time.time() - days_ago * DAY}
        women = decisions(women_selected, 50, sex=WOMEN, **fields)
        return women + decisions(30, 60, sex=MEN, **fields)

    cluster.send("events", events(MODEL, 25, 10) + events(MODEL, 10, 1) + events(OTHER, 25, 1))
    for replica in replicas:
        replica.start()
    holds(server, 'sum(fairgauge_events_total{result="accepted"}) == 3 * 330')
    for gauge in ("kafka_connected", "kafka_caught_up_timestamp_seconds", "notifications_waiting"):
        holds(server, f"count(fairgauge_{gauge} > 0) == 3")

    def settled():
        at = time.time()
        one, both = (panels(server, at, job=job, model=MODEL) for job in ("one", "both"))
        assert values(both["health", "Replicas connected to Kafka", "A"]) == [2]
        assert values(both["health", "Kafka lag", "A"]) == [0]
        assert values(both["fairness", "Alerts firing", "A"]) == [1]
        # Scrapes are not at the same instant, so ages differ a little, and rates of events more.
        own = {"Replicas up", "Replicas", "Replicas connected to Kafka", "Events a second"}
        for key in both:
            assert values(both[key]), key
            if key[1] in SOURCE_PANELS:
                continue
            if any(labels.get("model", "").startswith("No ") for labels, _ in both[key]):
                continue  # A table says in a row of its own that no rule is of its kind.
            assert all(map(math.isfinite, values(both[key]))), key
            if key[1] not in own:
                near = 2 if key[1] in ("Last evaluation", "Behind Kafka by") else 0
                assert values(both[key]) == pytest.approx(values(one[key]), abs=near), key
        return {title: series for (_, title, letter), series in both.items() if letter == "A"}

    shown = eventually(settled, 30)
    counts = {"Replicas up": 2, "Leaders": 1, "In breach": 1, "To watch": 0, "Not judged": 0}
    assert {title: values(shown[title])[0] for title in counts} == counts
    women = WOMEN.replace("\\", "\\\\").replace(",", "\\,")

    def by_group(title, **having):
        return {s["group"]: value for s, value in shown[title] if having.items() <= s.items()}

    assert by_group("Firing alerts") == {women: 1}
    assert by_group("Decisions in the window") == {women: 50, MEN: 60}
    assert by_group("Share of decisions with a label") == {women: 1, MEN: 1}
    assert by_group("Ratio to the reference group", rule=RULE)[women] == pytest.approx(0.4)
    assert by_group("Drift from the baseline")[women] == pytest.approx(-0.3)

    of_rule = panels(server, time.time(), job="both", rule=RULE)["fairness", "Verdicts", "A"]
    assert {(s["model"], s["rule"]) for s, _ in of_rule} == {(MODEL, RULE), (OTHER, RULE)}
    assert choices(server, job="both", model=MODEL)["rule"] == ["drift", RULE, "report"]

    # A rate over both replicas is one replica's, not their sum.
    cluster.send("events", events(OTHER, 25, 1))
    holds(server, 'sum(fairgauge_events_total{result="accepted"}) == 3 * 440')
    query = f'rate(fairgauge_events_total{{job="both", model="{OTHER}", result="accepted"}}[1m])'

    def shows_the_greater_rate():
        """A scrape that ends between the two questions makes them differ."""
        at = time.time()
        found = answer(server, "query", query=query, time=at)["result"]
        each = [float(series["value"][1]) for series in found]
        rates = panels(server, at, job="both")["health", "Events a second", "A"]
        assert len(each) == 2
        return min(each) > 0 and ({"model": OTHER, "result": "accepted"}, max(each)) in rates

    eventually(shows_the_greater_rate, 30)
