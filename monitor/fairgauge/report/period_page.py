"""A period's report as a page. Its words are in period_summary.py and templates/period.html."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.spec.rules import Policy
from fairgauge.report import period_summary as summary
from fairgauge.report.blocks import Block, blocks
from fairgauge.report.canvas import Chart
from fairgauge.report.pages import ChartedBlock, gap_charts, overview, render, score_charts
from fairgauge.report.period import PeriodReport
from fairgauge.report.repairs import repair_in_words
from fairgauge.report.tables import DisplayRow, DisplayTable, figure_columns, word_columns
from fairgauge.report.trend_chart import trend_chart
from fairgauge.report.trends import Trend, Versions, chart_times, rule_trends

_MARKS_ACROSS = 30
"""So many labels fit side by side on a chart."""


def period_page(report: PeriodReport) -> str:
    sections = period_sections(report)
    return render(
        "period.html",
        record=report,
        headline=summary.period_headline(report),
        cohorts=summary.cohorts_in_words(report),
        fired=summary.alert_summaries(report),
        changes=[*map(summary.policy_change_in_words, report.policy_changes)],
        gravest_changes=[
            summary.policy_change_in_words(change)
            for change in summary.gravest_changes_first(report.policy_changes)
        ],
        unwatched=[(s["model"], summary.unwatched_in_words(s)) for s in report.unwatched],
        unjudged=[block for block, _ in sections if block.unjudged],
        overview=overview(report.findings),
        sections=sections,
        repairs=[*map(repair_in_words, report.feed["repairs"])],
        rejections=DisplayTable(
            [*word_columns("Commonest reasons"), *figure_columns("Events")],
            [DisplayRow([row["reason"], f"{row['count']:,}"]) for row in report.feed["reasons"]],
        ),
    )


def period_sections(report: PeriodReport) -> list[ChartedBlock]:
    """Each block with its charts. A rule's last one also gets the trend over the whole period."""
    all_blocks = blocks(report.findings)
    fired_on: dict[Hashable, list[tuple[float, Finding]]] = {}
    for fired_at, finding in report.fired_on:
        if finding.status == "breach":
            fired_on.setdefault(_series(finding), []).append((fired_at, finding))
    with_trend: dict[Hashable, Block] = {}
    for block in all_blocks:
        series = _series(block.first)
        if block.is_judged or (series in fired_on and series not in with_trend):
            with_trend[series] = block
    sections = []
    for block in all_blocks:
        charts, series = gap_charts(block), _series(block.first)
        if with_trend.get(series) is block:
            charts += _charts_over_time(report, block, fired_on.get(series, []))
        sections.append((block, charts))
    return sections


def _series(finding: Finding) -> Hashable:
    """What one trend follows, through every version of a policy."""
    return finding.policy, finding.rule, finding.model, finding.metric_key, finding.estimated


def _charts_over_time(
    report: PeriodReport, block: Block, fired_on: Sequence[tuple[float, Finding]]
) -> Iterator[Chart]:
    first = block.first
    model, counts = report.models[first.model], report.counts[first.model]
    stages = [stage for stage in report.stages if stage.file.policy.name == first.policy]
    policy = next(s.file.policy for s in stages if s.file.policy.version == first.version)
    firings = sorted({at for at, _ in fired_on if at >= report.period[0]})
    marked = _far_enough_apart(firings, (report.period[1] - report.period[0]) / _MARKS_ACROSS)
    # A short breach could fall between two of the evenly spaced times.
    at_firings = np.ceil(np.array(marked) / model.bucket) * model.bucket
    times = np.union1d(chart_times(*report.period, model.bucket), at_firings)
    alerted = [finding for _, finding in fired_on]
    versions = _versions(report, first.policy)
    for trend in rule_trends(block, alerted, versions, policy, model, counts, times):
        if trend.lines or not first.search:  # A search that found nothing has nobody to draw.
            yield trend_chart(_with_marks(trend, marked))
    if block.is_judged:
        yield from score_charts(block, policy, model, counts)


def _versions(report: PeriodReport, name: str) -> Versions:
    """A stage's end is a withdrawal, unless the next stage starts there."""
    turns: dict[float, Policy | None] = {}
    for stage in report.stages:
        if stage.file.policy.name == name:
            turns |= {stage.start: stage.file.policy, stage.end: None}
    return [(at, policy) for at, policy in turns.items() if at < report.period[1]]


def _far_enough_apart(times: Sequence[float], gap: float) -> list[float]:
    kept: list[float] = []
    for time in times:
        if not kept or time - kept[-1] >= gap:
            kept.append(time)
    return kept


def _with_marks(trend: Trend, firings: Sequence[float]) -> Trend:
    """Mark the firings. One that a new version set off shares that version's label."""
    gap = (trend.times[-1] - trend.times[0]) / _MARKS_ACROSS
    marks = dict(trend.switches)
    for fired_at in firings:
        near = [at for at, _ in trend.switches if abs(at - fired_at) < gap]
        if near:
            marks[near[0]] = f"{marks[near[0]].removesuffix(', alert')}, alert"
        else:
            marks[fired_at] = "alert"
    return replace(trend, switches=[*marks.items()])
