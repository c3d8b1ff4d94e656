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
from fairgauge.counts.statistics import LABELLED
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

_MOST_SERIES_PER_VERDICT = 14  # Seven of its own, five of counts, and two rates.
_FOR_ANY_TEAM = (
    *("build_info", "leader", "last_evaluation_timestamp_seconds", "evaluation_duration_seconds"),
    *("rules_reload_success", "config_reload_success", "store_writable"),
    *("kafka_connected", "kafka_caught_up_timestamp_seconds"),
)
_join, _duration = lru_cache(16_384)(join_values), lru_cache(256)(format_duration)


def exposition(samples: Iterable[Sample]) -> bytes:
    """Prometheus' text. Two such texts can be joined if they share no name."""
    # Rules that read the same counts give the same sample; it must appear once.
    values: dict[str, dict[Labels, float]] = {name: {} for name in CATALOGUE}
    for name, labels, value in samples:
        if value is not None and value == value:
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
        families += [family] if family.samples else []
    return generate_latest(cast(Collector, SimpleNamespace(collect=lambda: families)))


def of_models(samples: Sequence[Sample], models: Collection[str]) -> list[Sample]:
    """What a team may see: its models' series, their policies, and whether the service is well."""

    def is_own(name: str, labels: Labels) -> bool:
        names = CATALOGUE[name].labels
        return labels[names.index("model")] in models if "model" in names else name in _FOR_ANY_TEAM

    own = [sample for sample in samples if is_own(*sample[:2])]
    policies = {labels[0] for name, labels, _ in own if CATALOGUE[name].labels[:1] == ("policy",)}
    return own + [s for s in samples if s[0] == "policy_info" and s[1][0] in policies]


def fairness_samples(
    assessments: Iterable[Assessment], alerts: Iterable[Alert], most: int
) -> Iterator[Sample]:
    """At most `most` series for each rule and model, besides its limits and what was left out."""
    rules: defaultdict[Labels, list[Assessment]] = defaultdict(list)
    firing: defaultdict[Labels, list[Alert]] = defaultdict(list)
    for each in assessments:
        rules[each.policy.name, each.rule.name, each.model].append(each)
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
    ranking, groupings = VerdictIndex(assessments), [*map(_GroupingSamples, assessments)]
    for grouping in groupings:
        yield from grouping.limits()

    # Ordering takes time, and is of no use while everything is sure to fit.
    fits = len(ranking) * _MOST_SERIES_PER_VERDICT <= most
    order = np.arange(len(ranking)) if fits else _keeping_order(ranking)
    entries = ranking.assessment, ranking.metric, ranking.segment, ranking.group
    in_order = zip(*(column[order].tolist() for column in entries), strict=True)
    for rank, (position, metric, segment, group) in enumerate(in_order):
        if group == NO_GROUP:
            samples = groupings[position].nobody(ranking.verdict(order[rank]), metric)
        else:
            samples = groupings[position].group(segment, group, metric)
        most -= len(samples)
        if most < 0:
            yield from _left_out(ranking, order[rank:])
            return
        yield from samples

    # Groups such as (unknown) have counts but no verdict.
    for grouping in groupings:
        for segment, group in sorted(grouping.untaken):
            samples = grouping.take_counts(segment, group)
            most -= len(samples)
            if most < 0:
                return
            yield from samples


def _keeping_order(ranking: VerdictIndex) -> Ints:
    """Worst first, but led by one verdict of each status in each grouping.

    A query for any `unknown` then finds one, even when breaches alone would fill the limit.
    """
    order = ranking.worst_first
    kinds = (ranking.assessment * len(STATUSES) + ranking.status)[order]
    leading = np.sort(np.unique(kinds, return_index=True)[1])
    return np.concatenate([order[leading], np.delete(order, leading)])


def _left_out(ranking: VerdictIndex, indexes: Ints) -> Iterator[Sample]:
    for position, each in enumerate(ranking.assessments):
        labels = each.policy.name, each.rule.name, each.model, ",".join(each.table.by)
        counts = ranking.counts(indexes[ranking.assessment[indexes] == position])
        by_status = counts.items() if each.rule.limits else [("reported", sum(counts.values()))]
        yield from (("verdicts_left_out", (*labels, status), n) for status, n in by_status if n)


class _GroupingSamples:
    """Makes the samples of one assessment, from its arrays: building verdicts would take longer."""

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment
        rule, table = assessment.rule, assessment.table
        self._ruled, self._limits = (assessment.policy.name, rule.name), rule.limits
        # `where` belongs in the labels too, or two rules' different counts would share a series.
        self._scope = {name: "|".join(values) for name, values in sorted(rule.where.items())}
        self._by, self._metrics = ",".join(table.by), assessment.metrics
        self._optional = [*map(_optional_labels, assessment.comparisons)]
        self._figures = [*map(_figures, assessment.judgements)]
        self._timing = _duration(rule.window), _duration(rule.delay)
        self._outcomes = {
            own[:1]: each.outcomes
            for own, each in zip(self._optional, assessment.comparisons, strict=True)
        }
        """By the label `class`, if there is one."""
        if self._metrics[0].is_mean:
            self._outcomes = {}
        self._values = [
            ("group_mean" if metric.is_mean else "group_rate", (metric.name, *own), each.value)
            for metric, own, each in zip(
                self._metrics, self._optional, assessment.judgements, strict=True
            )
            if not metric.is_distance
        ]
        self._segments: dict[int, str] = {}
        # A window cut short by its baseline is not what it is called.
        whole = table.periods.ends[0, 0] - table.periods.starts[0, 0] >= rule.window
        segments, groups = table.people[:, 0, :-1].nonzero()
        self.untaken = {*zip(segments.tolist(), groups.tolist(), strict=True)} if whole else set()
        """The segments and groups whose counts have not been given yet."""

    def _labels(self, segment: int, group: int) -> Labels:
        assessment = self._assessment
        if segment not in self._segments:
            self._segments[segment] = join_pairs(self._scope | assessment.segment(segment))
        named = self._segments[segment], self._by, _join(assessment.table.groups[group])
        return assessment.model, *named, *self._timing

    def limits(self) -> Iterator[Sample]:
        for metric in self._assessment.rule.metrics:
            for kind, limit in self._limits.items():
                yield "limit", (*self._ruled, self._assessment.model, metric, kind), float(limit)

    def nobody(self, verdict: Verdict, metric: int) -> list[Sample]:
        """The `unknown` that stands where there is no group to judge, or one is absent."""
        segment, group = (
            join_pairs(self._scope | verdict.segment),
            _join((*verdict.group.values(),)),
        )
        named = self._assessment.model, segment, self._by, group
        labels = *self._ruled, *named, *self._timing, self._metrics[metric].name, "unknown"
        return [("verdict", labels + self._optional[metric], 1)] if self._limits else []

    def group(self, segment: int, group: int, metric: int) -> list[Sample]:
        """A group's verdict in one metric, and its counts if they are still to be given."""
        judged, named = self._assessment.judgements[metric], self._labels(segment, group)
        labels, optional = (
            (*self._ruled, *named, self._metrics[metric].name),
            self._optional[metric],
        )
        samples: list[Sample] = []
        for name, figures in self._figures[metric]:
            if not math.isnan(figure := figures.item(segment, group)):
                samples.append((name, labels + optional, figure))
        if self._limits:
            status = STATUSES[judged.status.item(segment, group)]
            samples.append(("verdict", (*labels, status, *optional), 1))
        return samples + self.take_counts(segment, group, named)

    def take_counts(self, segment: int, group: int, labels: Labels = ()) -> list[Sample]:
        """A group's counts and rates, the first time that they are asked for."""
        if (segment, group) not in self.untaken:
            return []
        self.untaken.remove((segment, group))
        labels = labels or self._labels(segment, group)
        people = self._assessment.table.people.item(segment, 0, group)
        samples: list[Sample] = [("group_decisions", labels, people)]
        for class_, statistics in self._outcomes.items():
            outcomes = statistics.as_dict(segment, 0, group)
            samples += [("group_outcomes", (*labels, n, *class_), outcomes[n]) for n in LABELLED]
        for name, own, values in self._values:
            samples.append((name, labels + own, values.item(segment, group)))
        return samples


def _optional_labels(comparison: Comparison) -> Labels:
    """Those of OPTIONAL, up to the last that applies."""
    metric, rule = comparison.metric, comparison.rule
    labels = [_join(metric.classes), metric.of or "", "true" * bool(rule.estimate_labels)]
    labels.append(rule.estimator if comparison.table.has_estimated_groups else "")
    while labels and not labels[-1]:
        labels.pop()
    return tuple(labels)


def _figures(judged: Judgement) -> list[tuple[str, Floats]]:
    figures = [("disparity_ratio", judged.ratio), ("disparity_difference", judged.difference)]
    if judged.comparison.metric.is_mean:
        figures.append(("disparity_standardized_difference", judged.standardized_difference))
    if judged.comparison.strata:
        figures += zip(
            ("unadjusted_ratio", "unadjusted_difference"), judged.unadjusted(), strict=True
        )
    return [*figures, ("drift_change", judged.change)]


def _alert_samples(firing: Iterable[Alert], most: int) -> Iterator[Sample]:
    """Those under an exception are left out first, and then the newest about breaches."""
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
