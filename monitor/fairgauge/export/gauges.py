"""Samples for Prometheus, and the collector that serves them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fairgauge.export.catalogue import CATALOGUE, PREFIX
from fairgauge.measure.metrics import SCORE_DISTRIBUTION
from fairgauge.policy.alerts import Alert
from fairgauge.policy.evaluate import Assessment
from fairgauge.policy.ranking import NO_GROUP, Ranking
from fairgauge.policy.verdict import STATUSES, Verdict
from fairgauge.schema.counts import FN, FP, TN, TP, Bools, Ints
from fairgauge.schema.groups import join_pairs, join_values
from fairgauge.schema.times import format_duration

Labels = tuple[str, ...]
Sample = tuple[str, Labels, float | None]
"""A name in the catalogue, its labels' values in order, and a value or None for undefined."""

_MOST_SERIES_PER_VERDICT = 11  # Four of its own, five of counts, and two rates.
_join = lru_cache(16_384)(join_values)


def exposition(samples: Iterable[Sample]) -> bytes:
    """Prometheus' text. Two such texts can be joined if they share no name."""
    return generate_latest(_SnapshotCollector(samples))


class _SnapshotCollector(Collector):
    def __init__(self, samples: Iterable[Sample]) -> None:
        self._samples = samples

    def collect(self) -> Iterator[Metric]:
        # Rules that read the same counts give the same sample; it must appear once.
        values: dict[str, dict[Labels, float]] = {name: {} for name in CATALOGUE}
        for name, labels, value in self._samples:
            if value is not None and value == value:
                values[name][labels] = value
        for name, series in CATALOGUE.items():
            kind = CounterMetricFamily if series.kind == "counter" else GaugeMetricFamily
            family = kind(PREFIX + name, series.help, labels=series.labels)
            for labels, value in values[name].items():
                family.add_metric(labels, value)
            if family.samples:
                yield family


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
    """The first look's figures, worst groups first, in at most `most` series.

    They are all of the whole window, whatever span a verdict names.
    """
    ranking, groupings = Ranking(assessments), [*map(_Grouping, assessments)]
    for grouping in groupings:
        yield from grouping.limits()

    # Ordering takes time, and is of no use while everything is sure to fit.
    fits = len(ranking) * _MOST_SERIES_PER_VERDICT <= most
    order = np.arange(len(ranking)) if fits else _keeping_order(ranking)
    for rank, index in enumerate(order.tolist()):
        position, segment, group = ranking.position(index)
        grouping = groupings[position]
        samples = grouping.verdict(ranking.verdict(index)) + grouping.take_counts(segment, group)
        most -= len(samples)
        if most < 0:
            yield from _left_out(ranking, order[rank:])
            return
        yield from samples

    # Groups such as (unknown) have counts but no verdict.
    for grouping in groupings:
        for segment, group in np.argwhere(grouping.untaken).tolist():
            samples = grouping.take_counts(segment, group)
            most -= len(samples)
            if most < 0:
                return
            yield from samples


def _keeping_order(ranking: Ranking) -> Ints:
    """Worst first, but led by one verdict of each status in each grouping.

    A query for any `unknown` then finds one, even when breaches alone would fill the limit.
    """
    order = ranking.worst_first
    kinds = (ranking.assessment * len(STATUSES) + ranking.status)[order]
    leading = np.sort(np.unique(kinds, return_index=True)[1])
    return np.concatenate([order[leading], np.delete(order, leading)])


def _left_out(ranking: Ranking, indexes: Ints) -> Iterator[Sample]:
    for position, each in enumerate(ranking.assessments):
        labels = each.policy.name, each.rule.name, each.model, ",".join(each.table.by)
        counts = ranking.counts(indexes[ranking.assessment[indexes] == position])
        by_status = counts.items() if each.rule.limits else [("reported", sum(counts.values()))]
        yield from (("verdicts_left_out", (*labels, status), n) for status, n in by_status if n)


class _Grouping:
    """Makes the samples of one assessment."""

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment
        rule, table = assessment.rule, assessment.table
        self._ruled = assessment.policy.name, rule.name
        # `where` belongs in the labels too, or two rules' different counts would share a series.
        self._scope = {name: "|".join(values) for name, values in sorted(rule.where.items())}
        self._by = ",".join(table.by)
        self._timing = format_duration(rule.window), format_duration(rule.delay)
        self._rates = {
            judgement.comparison.metric.name: judgement.comparison.now.rate
            for judgement in assessment.judgements
        }
        self._rates.pop(SCORE_DISTRIBUTION, None)
        # A window cut short by its baseline is not what it is called.
        whole = table.periods.ends[0, 0] - table.periods.starts[0, 0] >= rule.window
        self.untaken: Bools = (table.people[:, 0, :-1] > 0) & whole
        """By segment and group: whether there are counts that have not been given yet."""

    def _labels(self, segment: dict[str, str], group: Labels) -> Labels:
        scope = self._scope | segment
        named = join_pairs(scope) if scope else ""
        return self._assessment.model, named, self._by, _join(group), *self._timing

    def limits(self) -> Iterator[Sample]:
        rule, model = self._assessment.rule, self._assessment.model
        for metric in rule.metrics:
            for kind, limit in rule.limits.items():
                yield "limit", (*self._ruled, model, metric, kind), float(limit)

    def take_counts(self, segment: int, group: int) -> list[Sample]:
        """A group's counts and rates, the first time that they are asked for."""
        if group == NO_GROUP or not self.untaken[segment, group]:
            return []
        self.untaken[segment, group] = False
        table = self._assessment.table
        labels = self._labels(self._assessment.segment(segment), table.groups[group])
        outcomes = table.outcomes[segment, 0, group].tolist()
        samples: list[Sample] = [("group_decisions", labels, sum(outcomes))]
        for name, index in (("tp", TP), ("fp", FP), ("tn", TN), ("fn", FN)):
            samples.append(("group_outcomes", (*labels, name), outcomes[index]))
        for metric, rate in self._rates.items():
            samples.append(("group_rate", (*labels, metric), rate.item(segment, 0, group)))
        return samples

    def verdict(self, verdict: Verdict) -> list[Sample]:
        group = self._labels(verdict.segment, tuple(verdict.group.values()))
        labels, window = (*self._ruled, *group, verdict.metric.name), verdict.window
        samples: list[Sample] = [
            ("disparity_ratio", labels, window.ratio),
            ("disparity_difference", labels, window.difference),
            ("drift_change", labels, window.change),
            ("verdict", (*labels, verdict.status), 1 if verdict.rule.limits else None),
        ]
        return [sample for sample in samples if sample[2] is not None]


def _alert_samples(firing: Iterable[Alert], most: int) -> Iterator[Sample]:
    """Those under an exception are left out first, and then the newest about breaches."""
    left_out: Counter[Labels] = Counter()
    ordered = sorted(firing, key=lambda a: (bool(a.exception), a.key.kind != "unknown", a.id or 0))
    for rank, alert in enumerate(ordered):
        key, labels = alert.key, alert.labels
        if rank < most:
            subject = labels.get("segment", ""), labels["by"], labels["group"]
            state = key.kind, labels["severity"], "true" if alert.exception else "false"
            yield "alert_firing", (*key[:3], *subject, *state), 1
        else:
            left_out[*key[:3], labels["by"], labels["severity"]] += 1
    yield from (("alerts_left_out", labels, count) for labels, count in left_out.items())
