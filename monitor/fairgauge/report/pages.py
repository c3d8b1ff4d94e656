"""HTML pages. Each is one file that loads nothing, and all text in it is escaped."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any

import jinja2
from markupsafe import Markup, escape

from fairgauge.base.controls import escape_controls
from fairgauge.base.times import ALL_TIME, DAY, format_time, parse_time, to_datetime
from fairgauge.config.model import SCORE, Model
from fairgauge.counts.counts import Counts
from fairgauge.measure.metrics import title
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.wording import NOT_ASSURED, format_moment, name_group
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.diff import describe_rule
from fairgauge.policy.spec.rules import Policy
from fairgauge.report import blocks as layout
from fairgauge.report.audit import AuditReport
from fairgauge.report.block_table import block_table
from fairgauge.report.blocks import Block
from fairgauge.report.calibration import calibration_chart
from fairgauge.report.canvas import Chart
from fairgauge.report.charts import disparity_chart
from fairgauge.report.disadvantages import explained_gaps, most_people_first
from fairgauge.report.group_figures import figure_tables
from fairgauge.report.headlines import audit_headline
from fairgauge.report.parities import parity_table
from fairgauge.report.scores import distribution_chart, threshold_chart
from fairgauge.report.summary_chart import summary_chart
from fairgauge.report.tables import NO_FIGURE, Badge, Detailed, number
from fairgauge.report.trend_chart import trend_chart
from fairgauge.report.trends import find_rule, metric_trend
from fairgauge.version import __version__

ChartedBlock = tuple[Block, list[Chart]]


def _moment(time: str | float) -> str:
    return format_moment(parse_time(time) if isinstance(time, str) else time)


def _on_one_line(value: object) -> object:
    """Users' line breaks as references. They show the same, and start no line in the source."""
    if isinstance(value, Markup) or not isinstance(value, str) or "\n" not in value:
        return value
    return escape(value).replace("\n", Markup("&#xa;"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairgauge.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_on_one_line,
    )
    environment.filters |= {
        "moment": _moment,
        "thousands": "{:,}".format,
        "number": number,
        "block_table": block_table,
        "name_group": name_group,
        "explained_gaps": explained_gaps,
        "most_people_first": lambda findings: sorted(findings, key=most_people_first),
        "interval": layout.interval_in_words,
        "who": layout.who,
        "figure_tables": figure_tables,
        "metric_title": title,
        "gist": describe_rule,
        "audit_headline": audit_headline,
        "worst_first": worst_first,
        "seconds": parse_time,
        "iso": format_time,
        "is_past_limit": layout.is_interval_past_limit,
    }
    environment.tests["badge"] = lambda cell: isinstance(cell, Badge)
    environment.tests["detailed"] = lambda cell: isinstance(cell, Detailed)
    environment.globals["no_figure"] = NO_FIGURE
    environment.globals["not_assured"] = NOT_ASSURED
    assert environment.loader is not None
    script = environment.loader.get_source(environment, "refresh.js")[0]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"version": __version__, "script": script, "script_hash": digest}
    return environment


def render(template: str, **values: Any) -> str:
    return escape_controls(_environment().get_template(template).render(values))


def gap_charts(block: Block) -> list[Chart]:
    return [disparity_chart(block)] if block.is_judged and len(block.findings) > 1 else []


def score_charts(block: Block, policy: Policy, model: Model, counts: Counts) -> list[Chart]:
    """For a rule that sets scores against labels, the calibration over what it judged."""
    rule = find_rule(policy, block.first.rule)
    measurement = None if rule is None or rule.each else Measurement.try_bind(rule, model)
    if measurement is None or not {SCORE, "label"} <= {*measurement.metrics[0].parts}:
        return []
    periods = [finding.period or ALL_TIME for finding in block.findings]
    start, end = min(start for start, _ in periods), periods[0][1]
    recorded = (by for by in measurement.rule.groupings if not measurement.groups(by).is_estimated)
    return [calibration_chart(measurement, counts, by, (start, end)) for by in recorded]


def audit_sections(report: AuditReport) -> list[ChartedBlock]:
    return [(block, gap_charts(block)) for block in layout.blocks(report.findings)]


def data_charts(report: AuditReport) -> Iterator[tuple[str, Chart]]:
    """Each model's charts of scores and of time, where the file has them."""
    for run in report.runs:
        for by in report.recorded_groupings:
            if run.by_step is not None:
                yield run.model, distribution_chart(run, by)
                yield run.model, threshold_chart(run, by)
            if run.histogram is not None:
                measurement, in_order = report.measurement(run), run.by_score_order
                chart = calibration_chart(measurement, run.histogram, by, in_order=in_order)
                yield run.model, chart
        if run.by_day is not None:
            for by, metric in product(report.groupings, run.main_metrics):
                trend = metric_trend(report.measurement(run), run.by_day, by, metric, DAY)
                yield run.model, trend_chart(trend)


def overview(findings: Sequence[Finding]) -> list[Chart]:
    """The summary chart, if anything was judged."""
    is_judged = any(finding.status != "unknown" for finding in findings)
    return [summary_chart(findings)] if is_judged else []


def audit_page(report: AuditReport, now: float, *, parities: bool) -> str:
    return render(
        "audit.html",
        audit=report,
        made=to_datetime(now).date(),
        overview=overview(report.findings),
        sections=audit_sections(report),
        data_charts=list(data_charts(report)),
        parities=parity_table(report.parities, report.metrics) if parities else None,
    )
