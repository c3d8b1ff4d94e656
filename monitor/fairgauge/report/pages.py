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
from fairgauge.config.model import SCORE, Favourable, Model
from fairgauge.counts.counts import Counts
from fairgauge.measure.metrics import title
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.wording import NOT_ASSURED, format_moment, name_group
from fairgauge.policy.spec.diff import describe_rule
from fairgauge.policy.spec.rules import Policy
from fairgauge.report import blocks as layout
from fairgauge.report.audit import Findings
from fairgauge.report.block_table import block_table
from fairgauge.report.blocks import Block
from fairgauge.report.calibration import calibration_chart
from fairgauge.report.canvas import Chart
from fairgauge.report.charts import disparity_chart
from fairgauge.report.disadvantages import explained_gaps, most_people_first
from fairgauge.report.group_figures import figure_tables
from fairgauge.report.headlines import audit_headline
from fairgauge.report.ll144 import excluded_share, impact_tables
from fairgauge.report.parities import parity_table
from fairgauge.report.period import PeriodReport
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
    if rule is None or rule.each or not {SCORE, "label"} <= {*rule.metrics_for(model)[0].parts}:
        return []
    periods = [finding.period or ALL_TIME for finding in block.findings]
    start, end = min(start for start, _ in periods), periods[0][1]
    recorded = (by for by in rule.groupings if model.probable_attribute not in by)
    return [calibration_chart(counts, by, rule.where, (start, end)) for by in recorded]


def audit_sections(findings: Findings) -> list[ChartedBlock]:
    return [(block, gap_charts(block)) for block in layout.blocks(findings.findings)]


def data_charts(findings: Findings) -> Iterator[tuple[str, Chart]]:
    """Each model's charts of scores and of time, where the file has them."""
    for run in findings.runs:
        for by in findings.recorded_groupings:
            if run.by_step is not None:
                yield run.model, distribution_chart(run, by)
                yield run.model, threshold_chart(run, by)
            if run.histogram is not None:
                yield run.model, calibration_chart(run.histogram, by, in_order=run.by_score_order)
        if run.by_day is not None:
            for by, metric in product(findings.groupings, run.main_metrics):
                trend = metric_trend(findings.measurement(run), run.by_day, by, metric, DAY)
                yield run.model, trend_chart(trend)


def overview(findings: Sequence[Finding]) -> list[Chart]:
    """The summary chart, if anything was judged."""
    is_judged = any(finding.status != "unknown" for finding in findings)
    return [summary_chart(findings)] if is_judged else []


def audit_page(findings: Findings, now: float, *, parities: bool) -> str:
    return render(
        "audit.html",
        audit=findings,
        made=to_datetime(now).date(),
        overview=overview(findings.findings),
        sections=audit_sections(findings),
        data_charts=list(data_charts(findings)),
        parities=parity_table(findings) if parities else None,
    )


def _stated_side(model: Model) -> Favourable | None:
    return model.favourable_side if model.has_direction else None


def period_ll144_page(record: PeriodReport, min_group_share: float | None) -> str:
    models, policies = [], [stage.file.policy for stage in record.stages]
    for name, model in record.models.items():
        share = excluded_share(policies, name) if min_group_share is None else min_group_share
        tables = impact_tables(
            record.in_period(name), [*model.attributes], model.favourable_side, share
        )
        models.append((name, False, _stated_side(model), tables))
    source = "decisions from {} up to {}".format(*map(format_moment, record.period))
    return render("ll144.html", source=source, now=record.made_at, notes=[], models=models)


def audit_ll144_page(findings: Findings, now: float) -> str:
    names = list(dict.fromkeys(name for by in findings.groupings for name in by))
    share = findings.band.settings.get("min_group_share", excluded_share(findings.policies))
    models = []
    for run in findings.runs:
        # The law's scoring rate is the share above the median, whichever end people want.
        scored = run.cut is not None and run.cut.kind == "median"
        tables = impact_tables(
            run.counts, names, "positive" if scored else findings.favourable, share
        )
        models.append((run.model, scored, _stated_side(run.definition), tables))
    notes = [n for n in findings.reading_notes if n not in (*findings.notices, *findings.ties)]
    return render("ll144.html", source=findings.scope, now=now, notes=notes, models=models)
