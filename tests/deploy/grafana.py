"""Asks Prometheus what Grafana would ask it for the chart's dashboards."""

import json
import re

from deploy.chart import CHART

DASHBOARDS = [json.loads(path.read_text()) for path in sorted(CHART.glob("dashboards/*.json"))]


def answer(prometheus, path, **parameters):
    response = prometheus.get(f"/api/v1/{path}", **parameters)
    assert response.status_code == 200, (parameters, response.text)
    return response.json()["data"]


def _filled(query, dashboard, chosen):
    """A variable that takes several values is a regular expression inside a PromQL string."""
    values = {"__rate_interval": "1m"}
    for variable in dashboard["templating"]["list"]:
        name = variable["name"]
        if name not in chosen:
            values[name] = variable.get("allValue")
        elif variable.get("multi"):
            values[name] = re.sub(r"[$^*+?.|(){}\[\]]", r"\\\\\g<0>", chosen[name])
        else:
            values[name] = chosen[name]
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)


def choices(prometheus, **chosen):
    """What each drop-down list offers."""
    offered = {}
    for dashboard in DASHBOARDS:
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                query = _filled(variable["query"], dashboard, chosen)
                series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
                values = answer(prometheus, f"label/{label}/values", **{"match[]": series})
                assert offered.setdefault(variable["name"], values) == values
    return offered


def colour(panel, value):
    """A stat panel's colour as Grafana chooses it: by a mapping, or else by the thresholds.

    With no data, whose value is None here, it is that of the first threshold.
    """
    settings = panel["fieldConfig"]["defaults"]
    base, *steps = settings["thresholds"]["steps"]
    if value is None:
        return base["color"]
    for mapping in settings.get("mappings", ()):
        if mapped := mapping["options"].get(f"{value:g}"):
            return mapped["color"]
    return [base, *(step for step in steps if value >= step["value"])][-1]["color"]


def panels(prometheus, at, **chosen):
    """Each query's (labels, value) pairs, by its dashboard, its panel's title and its letter."""
    shown = {}
    for dashboard in DASHBOARDS:
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                query = _filled(target["expr"], dashboard, chosen)
                if target["range"]:
                    data = answer(prometheus, "query_range", query=query, start=at, end=at, step=1)
                else:
                    data = answer(prometheus, "query", query=query, time=at)
                key = dashboard["uid"].removeprefix("fairgauge-"), panel["title"], target["refId"]
                assert key not in shown
                shown[key] = [
                    (series["metric"], float((series.get("value") or series["values"][0])[1]))
                    for series in sorted(data["result"], key=lambda series: str(series["metric"]))
                ]
    return shown
