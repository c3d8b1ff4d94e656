"""Samples for Prometheus, and their text."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import cast

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.groups import join_pairs, join_values
from fairgauge.base.times import format_duration
from fairgauge.counts.statistics import LABELLED, Statistics
from fairgauge.notify.catalogue import CATALOGUE, OPTIONAL, PREFIX
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.judgement import Judgement
from fairgauge.policy.evaluate.ordering import NO_GROUP, VerdictIndex
from fairgauge.policy.evaluate.verdict import STATUSES, Verdict

Labels = tuple[str, ...]
Sample = tuple[str, Labels, float | None]
"""A name in the catalogue, its labels' values in order, and a value or None for undefined."""

_MOST_SERIES_PER_VERDICT = 14  # Seven for the verdict, five of counts, and two rates.
_FOR_ANY_TEAM = (
    *("build_info", "leader", "last_evaluation_timestamp_seconds", "evaluation_duration_seconds"),
    *("rules_reload_success", "config_reload_success", "store_writable"),
    *("kafka_connected", "kafka_caught_up_timestamp_seconds"),
)
_OF_A_TEAMS_SOURCES = (
    *("source_info", "source_readable", "source_usual_lag_seconds"),
    *("source_caught_up_timestamp_seconds", "source_last_success_timestamp_seconds"),
)
_join, _duration = lru_cache(16_384)(join_values), lru_cache(256)(format_duration)


def exposition(samples: Iterable[Sample]) -> bytes:
    """Prometheus' text. Two such texts can be joined if they share no name."""
    # Rules that read the same counts give the same sample; it must appear once.
    values: dict[str, dict[Labels, float]] = {name: {} for name in CATALOGUE}
    for name, labels, value in samples:
        if value is not None and not math.isnan(value):
            values[name][labels] = value
    families = []
    for name, series in CATALOGUE.items():
        kind = CounterMetricFamily if series.kind == "counter" else GaugeMetricFamily
        family = kind(PREFIX + name, series.help, labels=series.labels)
        for labels, value in values[name].items():
            family.add_metric(labels, value)
            for optional in OPTIONAL:
                if family.samples[-1].labels.get(optional) == "":
                    del family.samples[-1].labels[optional]
        if family.samples:
            families.append(family)
    return generate_latest(cast(Collector, SimpleNamespace(collect=lambda: families)))


def of_models(samples: Sequence[Sample], models: Collection[str]) -> list[Sample]:
    """What a team may see: its models' series, policies and sources, and the service's health."""

    def is_visible(name: str, labels: Labels) -> bool:
        names = CATALOGUE[name].labels
        return labels[names.index("model")] in models if "model" in names else name in _FOR_ANY_TEAM

    visible = [(name, labels, value) for name, labels, value in samples if is_visible(name, labels)]
    policies = {
        labels[0] for name, labels, _ in visible if CATALOGUE[name].labels[:1] == ("policy",)
    }
    sources = {labels[0] for name, labels, _ in visible if name == "source_feeds"}
    return visible + [
        (name, labels, value)
        for name, labels, value in samples
        if (name == "policy_info" and labels[0] in policies)
        or (name in _OF_A_TEAMS_SOURCES and labels[0] in sources)
    ]


def fairness_samples(
    assessments: Iterable[Assessment], alerts: Iterable[Alert], most: int
) -> Iterator[Sample]:
    """The samples of verdicts and alerts.

    Each rule and model gets at most `most`, besides its limits and its counts of verdicts.
    """
    rules: defaultdict[Labels, list[Assessment]] = defaultdict(list)
    firing: defaultdict[Labels, list[Alert]] = defaultdict(list)
    for assessment in assessments:
        rules[assessment.policy.name, assessment.rule.name, assessment.model].append(assessment)
    for alert in alerts:
        if alert.state == "firing":
            firing[alert.key[:3]].append(alert)
    for key in dict.fromkeys([*rules, *firing]):
        # Alerts get up to half, so that a flood of them leaves room for the figures.
        kept = min(len(firing[key]), most // 2)
        yield from _alert_samples(firing[key], kept)
        yield from assessment_samples(*rules[key], most=most - kept)


def assessment_samples(*assessments: Assessment, most: float = math.inf) -> Iterator[Sample]:
    """The figures at the first time, worst groups first, in at most `most` series.

    They are all of the whole window, whatever span a verdict names.
    """
    verdicts, groupings = VerdictIndex(assessments), [*map(_GroupingSamples, assessments)]
    for grouping in groupings:
        yield from grouping.limits()
    yield from _checks(verdicts)

    # Ordering takes time, and is of no use while everything is sure to fit.
    fits = len(verdicts) * _MOST_SERIES_PER_VERDICT <= most
    order = np.arange(len(verdicts)) if fits else _keeping_order(verdicts)
    entries = verdicts.assessment, verdicts.metric, verdicts.segment, verdicts.group
    in_order = zip(*(column[order].tolist() for column in entries), strict=True)
    for rank, (position, metric, segment, group) in enumerate(in_order):
        if group == NO_GROUP:
            samples = groupings[position].without_group(verdicts.verdict(order[rank]), metric)
        else:
            samples = groupings[position].group(segment, group, metric)
        most -= len(samples)
        if most < 0:
            yield from _left_out(verdicts, order[rank:])
            return
        yield from samples

    # Groups such as (unknown) have counts but no verdict.
    for grouping in groupings:
        for segment, group in sorted(grouping.uncounted):
            samples = grouping.take_counts(segment, group)
            most -= len(samples)
            if most < 0:
                return
            yield from samples


def _keeping_order(verdicts: VerdictIndex) -> Ints:
    """The order in which verdicts get series: worst first, led by one of each status and grouping.

    A query for any `unknown` then finds one, even when breaches alone would fill the limit.
    """
    order = verdicts.worst_first
    kinds = (verdicts.assessment * len(STATUSES) + verdicts.status)[order]
    leading = np.sort(np.unique(kinds, return_index=True)[1])
    return np.concatenate([order[leading], np.delete(order, leading)])


def _grouping_labels(assessment: Assessment) -> Labels:
    by = ",".join(assessment.table.by)
    return assessment.policy.name, assessment.rule.name, assessment.model, by


def _checks(verdicts: VerdictIndex) -> Iterator[Sample]:
    """How many checks have each status, as the pages and the terminal count them."""
    by_grouping = defaultdict[Labels, list[int]](list)  # Finds in a segment or none share labels.
    for position, assessment in enumerate(verdicts.assessments):
        if assessment.rule.limits:
            by_grouping[_grouping_labels(assessment)].append(position)
    for labels, positions in by_grouping.items():
        counts = verdicts.count_checks(np.flatnonzero(np.isin(verdicts.assessment, positions)))
        yield from (("checks", (*labels, status), count) for status, count in counts.items())


def _left_out(verdicts: VerdictIndex, indexes: Ints) -> Iterator[Sample]:
    """The counts of the verdicts that get no series."""
    for position, assessment in enumerate(verdicts.assessments):
        rule, labels = assessment.rule, _grouping_labels(assessment)
        counts = verdicts.counts(indexes[verdicts.assessment[indexes] == position])
        by_status = counts.items() if rule.limits else [("reported", sum(counts.values()))]
        yield from (("verdicts_left_out", (*labels, status), n) for status, n in by_status if n)


class _GroupingSamples:
    """Makes the samples of one assessment, from its arrays: building verdicts would take longer."""

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment
        rule, table = assessment.rule, assessment.table
        self._rule_labels, self._limits = (assessment.policy.name, rule.name), rule.limits
        # `where` belongs in the labels too, or two rules' different counts would share a series.
        self._scope = {name: "|".join(values) for name, values in sorted(rule.where.items())}
        self._by, self._metrics = ",".join(table.by), assessment.metrics
        self._optional = [*map(_optional_labels, assessment.comparisons)]
        self._figures = [*map(_figures, assessment.judgements)]
        self._timing = _duration(rule.window), _duration(rule.delay)
        self._outcomes: dict[Labels, Statistics] = {}
        """The groups' outcomes, by the label `class` if there is one."""
        self._values: list[tuple[str, Labels, Floats]] = []
        """The groups' rates or means: the series' name, its last labels and its values."""
        for judgement, optional in zip(assessment.judgements, self._optional, strict=True):
            metric = judgement.comparison.metric
            if not metric.is_mean:
                self._outcomes[optional[:1]] = judgement.comparison.outcomes
            if not metric.is_distance:
                name = "group_mean" if metric.is_mean else "group_rate"
                self._values.append((name, (metric.name, *optional), judgement.value))
        self._segments: dict[int, str] = {}
        # A window cut short by its baseline is not what it is called.
        is_whole = table.periods.ends[0, 0] - table.periods.starts[0, 0] >= rule.window
        self.uncounted: set[tuple[int, int]] = set()
        """The segments and groups whose counts have not been given yet."""
        if is_whole:
            people = table.people[:, 0] > 0
            if assessment.searched:
                people &= assessment.comparisons[0].present
            segments, groups = people[:, :-1].nonzero()
            self.uncounted.update(zip(segments.tolist(), groups.tolist(), strict=True))

    def _labels(self, segment: int, group: int) -> Labels:
        assessment = self._assessment
        if segment not in self._segments:
            self._segments[segment] = join_pairs(self._scope | assessment.segment(segment))
        named = self._segments[segment], self._by, _join(assessment.table.groups[group])
        return assessment.model, *named, *self._timing

    def limits(self) -> Iterator[Sample]:
        for metric in self._assessment.rule.metrics:
            for kind, limit in self._limits.items():
                yield (
                    "limit",
                    (*self._rule_labels, self._assessment.model, metric, kind),
                    float(limit),
                )

    def without_group(self, verdict: Verdict, metric: int) -> list[Sample]:
        """The `unknown` that stands where there is no group to judge, or one is absent."""
        segment = join_pairs(self._scope | verdict.segment)
        group = _join(tuple(verdict.group.values()))
        named = self._assessment.model, segment, self._by, group
        labels = *self._rule_labels, *named, *self._timing, self._metrics[metric].name, "unknown"
        return [("verdict", labels + self._optional[metric], 1)] if self._limits else []

    def group(self, segment: int, group: int, metric: int) -> list[Sample]:
        """A group's verdict in one metric, and its counts if they are still to be given."""
        judgement, named = self._assessment.judgements[metric], self._labels(segment, group)
        labels = *self._rule_labels, *named, self._metrics[metric].name
        optional = self._optional[metric]
        samples: list[Sample] = []
        for name, figures in self._figures[metric]:
            if not math.isnan(figure := figures.item(segment, group)):
                samples.append((name, labels + optional, figure))
        if self._limits:
            status = STATUSES[judgement.status.item(segment, group)]
            samples.append(("verdict", (*labels, status, *optional), 1))
        return samples + self.take_counts(segment, group, named)

    def take_counts(self, segment: int, group: int, labels: Labels = ()) -> list[Sample]:
        """A group's counts and rates, the first time that they are asked for."""
        if (segment, group) not in self.uncounted:
            return []
        self.uncounted.remove((segment, group))
        labels = labels or self._labels(segment, group)
        people = self._assessment.table.people.item(segment, 0, group)
        samples: list[Sample] = [("group_decisions", labels, people)]
        for class_, statistics in self._outcomes.items():
            outcomes = statistics.as_dict(segment, 0, group)
            samples += [("group_outcomes", (*labels, n, *class_), outcomes[n]) for n in LABELLED]
        for name, metric_labels, values in self._values:
            samples.append((name, labels + metric_labels, values.item(segment, group)))
        return samples


def _optional_labels(comparison: Comparison) -> Labels:
    """The values of the OPTIONAL labels, up to the last that applies."""
    metric, rule = comparison.metric, comparison.rule
    labels = [_join(metric.classes), metric.of or "", "true" if rule.estimate_labels else ""]
    labels.append(rule.estimator if comparison.table.has_estimated_groups else "")
    while labels and not labels[-1]:
        labels.pop()
    return tuple(labels)


def _figures(judgement: Judgement) -> list[tuple[str, Floats]]:
    """The names of the series that compare groups, each with its values by row and column."""
    figures = [("disparity_ratio", judgement.ratio), ("disparity_difference", judgement.difference)]
    if judgement.comparison.metric.is_mean:
        figures.append(("disparity_standardized_difference", judgement.standardized_difference))
    if judgement.comparison.strata:
        figures += zip(
            ("unadjusted_ratio", "unadjusted_difference"), judgement.unadjusted(), strict=True
        )
    return [*figures, ("drift_change", judgement.change)]


def _alert_samples(firing: Iterable[Alert], most: int) -> Iterator[Sample]:
    """The samples of firing alerts. The silenced are left out first, then the newest breaches."""
    left_out: Counter[Labels] = Counter()
    ordered = sorted(firing, key=lambda a: (bool(a.muted), a.key.kind != "unknown", a.id or 0))
    for rank, alert in enumerate(ordered):
        key, labels = alert.key, alert.labels
        if rank < most:
            subject = labels.get("segment", ""), labels["by"], labels["group"]
            state = key.kind, labels["severity"], "true" if alert.muted else "false"
            yield "alert_firing", (*key[:3], *subject, *state), 1
        else:
            left_out[*key[:3], labels["by"], labels["severity"]] += 1
    yield from (("alerts_left_out", labels, count) for labels, count in left_out.items())
