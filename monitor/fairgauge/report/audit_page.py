"""An audit's HTML report, and its charts."""

from collections.abc import Iterator
from itertools import product

from fairgauge.base.times import DAY, to_datetime
from fairgauge.report.audit import AuditReport
from fairgauge.report.blocks import blocks
from fairgauge.report.calibration import calibration_chart
from fairgauge.report.canvas import Chart
from fairgauge.report.counted import CountedRun
from fairgauge.report.headlines import audit_headline
from fairgauge.report.pages import ChartedBlock, gap_charts, overview, render
from fairgauge.report.parities import parity_table
from fairgauge.report.scores import distribution_chart, threshold_chart
from fairgauge.report.trend_chart import trend_chart
from fairgauge.report.trends import metric_trend


def audit_page(report: AuditReport, now: float, *, parities: bool) -> str:
    return render(
        "audit.html",
        audit=report,
        parities=parity_table(report.parities, report.metrics) if parities else None,
        headline=audit_headline(report),
        made=to_datetime(now).date(),
        overview=overview(report.findings),
        sections=_sections(report),
        charts_by_model={run.model: list(_data_charts(report, run)) for run in report.runs},
    )


def audit_charts(report: AuditReport) -> list[Chart]:
    """Every chart of the page, in its order."""
    charts = report.funnel.charts() if report.funnel else []
    charts += overview(report.findings)
    for _, block_charts in _sections(report):
        charts += block_charts
    for run in report.runs:
        charts += _data_charts(report, run)
    return charts


def _sections(report: AuditReport) -> list[ChartedBlock]:
    return [(block, gap_charts(block)) for block in blocks(report.findings)]


def _data_charts(report: AuditReport, run: CountedRun) -> Iterator[Chart]:
    """One model's charts of scores and of time, where the file has them."""
    measurement = report.measurement(run)
    for by in report.recorded_groupings:
        if run.by_step is not None:
            yield distribution_chart(run, by)
            yield threshold_chart(run, by)
        if run.histogram is not None:
            yield calibration_chart(measurement, run.histogram, by, in_order=run.by_score_order)
    if run.by_day is not None:
        for by, metric in product(report.groupings, run.main_metrics):
            yield trend_chart(metric_trend(measurement, run.by_day, by, metric, DAY))
