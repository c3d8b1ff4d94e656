"""Figures over time: a rule's as it judged them, or each group's own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from fairgauge.base.arrays import Bools, Floats
from fairgauge.base.groups import MODEL_VERSION, is_known
from fairgauge.base.times import DAY, HOUR, duration_in_words
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.measure.protocol import Metric
from fairgauge.policy.alerts.backtest import assess_in_runs
from fairgauge.policy.evaluate.finding import Finding, MetricKey
from fairgauge.policy.evaluate.judgement import UNKNOWN
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.verdict import Compared, allowed_range
from fairgauge.policy.evaluate.wording import capitalized
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.blocks import Block, short_name, who
from fairgauge.report.canvas import LINES, label
from fairgauge.report.charts import AXIS_WORDS

Versions = Sequence[tuple[float, Policy | None]]
"""The time from which each version of a policy applied, oldest first. None is a withdrawal."""

_OF_ESTIMATED_GROUPS = ", with groups estimated by probability"
_MOST_TIMES = 96
_MOST_TRENDS_OF_ALERTS = 4
_MOST_PERIODS = 60
_LEAST_FOR_A_POINT = 10
_PERIOD_LENGTHS = (1, 5, 15, 60, 300, 900, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 91 * DAY)


@dataclass(frozen=True)
class Trend:
    """What a chart of figures over time shows. NaN is a time without a figure."""

    title: str
    axis: str
    times: Floats
    lines: dict[str, Floats]
    """Each group's figures, by its name."""
    bounds: Floats | None = None
    """The least and greatest figure allowed at each time; NaN for no bound."""
    switches: Sequence[tuple[float, str]] = field(default_factory=list)
    """Moments to mark, each with a few words."""
    outcomes: dict[str, Floats] = field(default_factory=dict)
    """Where the lines are estimates: what the labels have shown, by the same names."""


def chart_times(start: float, end: float, bucket: int) -> Floats:
    """Evenly spaced bucket edges that end with the period's last."""
    step = max(1, int(np.ceil((end - start) / bucket / _MOST_TIMES))) * bucket
    return np.arange(np.ceil(end / bucket) * bucket, start, -step, dtype=float)[::-1]


def rule_trend(
    block: Block, versions: Versions, policy: Policy, model: Model, counts: Counts, times: Floats
) -> Trend:
    """The block's most urgent groups as its rule saw them at each time, with that time's limit."""
    return rule_trends(block, (), versions, policy, model, counts, times)[0]


def rule_trends(
    block: Block,
    alerted: Iterable[Finding],
    versions: Versions,
    policy: Policy,
    model: Model,
    counts: Counts,
    times: Floats,
) -> list[Trend]:
    """The trend of a block, in as many charts as it takes to show the groups that raised alerts.

    `alerted` holds the findings that those alerts fired on. However well a group does in the block,
    an alert puts it first.
    """
    alerted = _one_for_each_group(worst_first(alerted))
    others = [finding for finding in worst_first(block.findings) if _has_a_line(finding)]
    charts = _share_out(alerted, others)
    shown = len(_one_for_each_group(finding for chart in charts for finding in chart))
    selection = ""
    if shown < len(_one_for_each_group([*alerted, *others])):
        total = len(_one_for_each_group([*alerted, *block.findings])) + block.left_out
        selection = f" ({shown} most urgent of {total:,})"
        if alerted:
            selection = f" ({shown} of {total:,} groups, alerts first)"
    history = _RuleHistory(block.first, versions, policy, model, counts, times)
    return [history.trend(chart, selection) for chart in charts]


def _share_out(alerted: Sequence[Finding], others: Sequence[Finding]) -> list[list[Finding]]:
    """The findings whose groups each chart shows. The others fill what room the alerted leave.

    A chart has one axis, and an alert may have fired on another figure than the block's.
    """
    charts: list[list[Finding]] = []
    for compared in dict.fromkeys(finding.compared for finding in alerted):
        alike = [finding for finding in alerted if finding.compared == compared]
        charts += [alike[first : first + len(LINES)] for first in range(0, len(alike), len(LINES))]
    del charts[_MOST_TRENDS_OF_ALERTS:]
    if not charts or (others and others[0].compared != charts[-1][0].compared):
        charts.append([])
    charts[-1] = _one_for_each_group([*charts[-1], *others])[: len(LINES)]
    return charts


def _has_a_line(finding: Finding) -> bool:
    """A reference's gap to itself would be flat, and a segment without groups has no figure."""
    is_flat = finding.is_own_reference and finding.compared != "value"
    if finding.is_of_whole_search:
        return False
    return not is_flat and (bool(finding.group) or not finding.by)


def _one_for_each_group(findings: Iterable[Finding]) -> list[Finding]:
    """The first finding of each group in each segment."""
    by_subject: dict[object, Finding] = {}
    for finding in findings:
        by_subject.setdefault(((*finding.segment.items(),), (*finding.group.items(),)), finding)
    return [*by_subject.values()]


@dataclass(frozen=True)
class _RuleHistory:
    """One metric of one rule and model, under the version of each time."""

    sample: Finding
    """Any finding of that metric, rule and model, under `policy`."""
    versions: Versions
    policy: Policy
    model: Model
    counts: Counts
    times: Floats

    def trend(self, shown: Sequence[Finding], selection: str) -> Trend:
        """`selection` says, for the title, how the groups that are shown were chosen."""
        compared = (shown[0] if shown else self.sample).compared
        lines, outcomes = np.full((2, len(shown), len(self.times)), np.nan)
        bounds, rules = np.full((len(self.times), 2), np.nan), []
        for during, measurement, is_in_force in self._measurements():
            rules.append(measurement.rule)
            if is_in_force:
                metric = measurement.metric(self.sample.metric)
                bounds[during] = np.array(allowed_range(measurement.rule, compared, metric), float)
            times = self.times[during]
            figures = self._of_finds if measurement.rule.search else self._figures
            lines[:, during] = figures(shown, compared, measurement.rule, times)
            if self.sample.estimated:
                counted = measurement.rule.model_copy(update={"estimate_labels": None})
                outcomes[:, during] = self._figures(shown, compared, counted, times)
        names = _line_names(shown)
        return Trend(
            self._title(shown, rules) + selection,
            "growth of the shortfall"
            if any(rule.limits_shortfall for rule in rules)
            else AXIS_WORDS[compared],
            self.times,
            dict(zip(names, lines, strict=True)),
            bounds,
            [
                (since, f"version {version.version}" if version else "withdrawn")
                for since, version in self.versions
                if self.times[0] < since <= self.times[-1]
            ],
            dict(zip(names, outcomes, strict=True)) if self.sample.estimated else {},
        )

    def _measurements(self) -> Iterator[tuple[Bools, Measurement, bool]]:
        """The times of each version, how to measure then, and whether that was in force.

        While no such rule was in force, the line is drawn as `policy` sees it.
        """
        edges = [(-np.inf, None), *self.versions, (np.inf, None)]
        for (since, version), (until, _) in pairwise(edges):
            during = (since <= self.times) & (self.times < until)
            if not during.any():
                continue
            in_force = self._measurement_under(version)
            if measurement := in_force or self._measurement_under(self.policy):
                yield during, measurement, in_force is not None

    def _measurement_under(self, version: Policy | None) -> Measurement | None:
        """The measurement of a version's rule of this name, if it judges this metric and model."""
        sample = self.sample
        rule = version.rule_named(sample.rule) if version else None
        if rule is None or not rule.models([sample.model]):
            return None
        # The model's `favourable` may since have come to pick other classes.
        keys = {"model": (sample.model,), "classes": rule.classes or sample.classes}
        measurement = Measurement.try_bind(rule.model_copy(update=keys), self.model)
        if measurement is None or measurement.labels.is_estimated != sample.estimated:
            return None
        return measurement if sample.metric_key in map(_key, measurement.metrics) else None

    def _of_finds(
        self, shown: Sequence[Finding], compared: Compared, search: Rule, times: Floats
    ) -> Floats:
        """The figures of subgroups, each by the plain rule that a search judges it by."""
        figures = np.full((len(shown), len(times)), np.nan)
        history = replace(self, counts=self.counts.split_by(search.attributes))
        for line, finding in enumerate(shown):
            if finding.found and search.could_find(finding.segment, finding.by):
                rule = search.for_subgroup(finding.segment, finding.by)
                figures[line] = history._figures([finding], compared, rule, times)[0]
        return figures

    def _figures(
        self, shown: Sequence[Finding], compared: Compared, rule: Rule, times: Floats
    ) -> Floats:
        """The figure of each finding's group at each time at which a rule can judge it."""
        figures = np.full((len(shown), len(times)), np.nan)
        segments = [finding.segment for finding in shown if (*finding.segment,) == rule.each]
        if not segments or (compared != "value" and (compared == "change") != rule.has_baseline):
            return figures
        # Segments are judged apart, so those that are not drawn need not be judged at all.
        drawn = {name: tuple({segment[name] for segment in segments}) for name in rule.each}
        if rule.compares_versions:
            del drawn[MODEL_VERSION]  # The previous version is needed too.
        rule = rule.model_copy(update={"evidence": "observed", "where": rule.where | drawn})
        models, counts = {self.sample.model: self.model}, {self.sample.model: self.counts}
        done = 0
        for run, assessments in assess_in_runs(self.policy, rule, models, counts, times):
            for assessment in assessments:
                table, keys = assessment.table, [*map(_key, assessment.metrics)]
                if assessment.failure:
                    continue
                judgement = assessment.judgements[keys.index(self.sample.metric_key)]
                judged = np.where(judgement.status == UNKNOWN, np.nan, judgement.figure(compared))
                by_time = table.by_time(judged)
                for line, finding in enumerate(shown):
                    if ((*finding.segment,), finding.by) != (rule.each, table.by):
                        continue
                    segment = table.segment_index.get((*finding.segment.values(),))
                    group = table.group_index.get((*finding.group.values(),))
                    if segment is not None and group is not None:
                        figures[line, done : done + len(run)] = by_time[:, segment, group]
            done += len(run)
        return figures

    def _title(self, shown: Sequence[Finding], rules: Sequence[Rule]) -> str:
        title = capitalized(self.sample.metric_title)
        timings = {(rule.window, rule.delay) for rule in rules}
        if len(timings) != 1:
            title += " over the rule's window at each time"
        else:
            window, delay = timings.pop()
            until = f"that ended {duration_in_words(delay)} before" if delay else "to"
            title += f" over the {duration_in_words(window)} {until} each time"
        if any(finding.found for finding in shown):
            title += ", against the rest of the segment"
        if controls := dict.fromkeys(name for rule in rules for name in rule.control_for):
            title += f", controlling for {' and '.join(controls)}"
        if any(finding.estimator for finding in shown):
            title += _OF_ESTIMATED_GROUPS
        return title


def _key(metric: Metric) -> MetricKey:
    return MetricKey(metric.name, metric.of, metric.classes)


def _line_names(findings: Sequence[Finding]) -> list[str]:
    """An intersection goes without its attributes' names, unless two lines would then share one."""
    short_names = [*map(short_name, findings)]
    return short_names if len(set(short_names)) == len(findings) else [*map(who, findings)]


def metric_trend(
    measurement: Measurement, counts: Counts, by: GroupKey, metric: Metric, bucket: int
) -> Trend:
    """The largest groups' own rate or mean, in each of some equal periods."""
    buckets = counts.buckets
    first, last = (int(buckets.min()), int(buckets.max())) if len(buckets) else (0, 0)
    length = _period_length(last - first, bucket)
    starts = np.arange(first, last + 1, length)
    figures = measurement.figures(counts, by, starts, starts + length)
    estimate = figures.estimate(metric)
    values = np.where(estimate.size >= _LEAST_FOR_A_POINT, estimate.value, np.nan)
    by_size = np.argsort(-figures.people.sum(axis=0), kind="stable")
    named = [column for column in by_size if is_known(figures.groups[column])]
    lines = {
        ", ".join(figures.groups[column]) or "everyone": values[:, column]
        for column in named[: len(LINES)]
    }
    title = capitalized(metric.title)
    if by:
        title += f" by {' and '.join(by)}"
    title += f", per {duration_in_words(length).removeprefix('1 ')}"
    if figures.is_estimated:
        title += _OF_ESTIMATED_GROUPS
    if len(lines) < len(named):
        title += f" ({len(lines)} largest of {len(named):,})"
    return Trend(title, label(metric.title), starts.astype(float), lines)


def _period_length(extent: int, bucket: int) -> int:
    """The shortest usual length, in whole buckets, that does not give too many periods."""
    for length in _PERIOD_LENGTHS:
        if length % bucket == 0 and extent // length < _MOST_PERIODS:
            return length
    return (extent // bucket // _MOST_PERIODS + 1) * bucket
