"""A chart may read other sums than its rule does, and a split must hold those too."""

import pytest

from fairgauge.base.times import format_time
from fairgauge.report import pages
from fairgauge.service.http.model_charts import ModelCharts
from fairgauge.service.listing import listings_of
from fairgauge.service.standing import Standing
from fairgauge.workspace import reporting
from fairgauge.workspace.view import WorkspaceView
from support.project import DAY, NOW


@pytest.fixture
def calibration_charts(project, monkeypatch):
    """The calibration charts that get drawn, for a rule that itself reads no bins of scores."""
    rule = {"metric": "mean_error", "of": "score", "max_difference": 0.1, "delay": "9d"}
    project.policy(rule | {"by": ["sex"], "where": {"race": ["A"]}})
    project.workspace.active_policies.reload()
    project.send(
        *(
            {"id": n, "time": NOW - 10 * DAY, "score": (0.2, 0.8)[n % 2], "label": int(n % 5 < 2)}
            | {"sex": "FM"[n // 100], "race": "A"}
            for n in range(200)
        )
    )
    drawn, draw = [], pages.calibration_chart

    def noted(*arguments):
        drawn.append(chart := draw(*arguments))
        return chart

    monkeypatch.setattr(pages, "calibration_chart", noted)
    return drawn


def shows_the_groups(chart):
    return "F (AUC 0.500)" in chart._repr_svg_()


def test_a_reports_calibration_has_the_scores(project, calibration_charts, monkeypatch, tmp_path):
    monkeypatch.setattr(reporting, "FEW_CELLS", 0)
    period = "--from", format_time(NOW - 3 * DAY), "--to", format_time(NOW)
    project.run("report", *period, "--output", tmp_path / "report.html")
    (chart,) = calibration_charts
    assert shows_the_groups(chart)


def test_a_models_page_has_them_too(project, calibration_charts):
    workspace = project.workspace
    view = WorkspaceView(workspace, None)
    listings = listings_of(workspace.assess(workspace.policies(NOW), NOW, NOW))
    standing = Standing("hiring", listings, [], view.feeds()["hiring"])
    assert not ModelCharts(lambda _: view, 60).get(standing, NOW, wait=60).failed
    (chart,) = calibration_charts
    assert shows_the_groups(chart)
