"""The alerts that some policies would have raised over a past period."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.errors import InputError
from fairgauge.base.times import DAY, Period, format_duration, round_outward
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import KEYS
from fairgauge.counts.sums import merge_rows
from fairgauge.policy.alerts.alert import Alert, AlertKey
from fairgauge.policy.alerts.endings import Endings
from fairgauge.policy.alerts.lifecycle import OpenAlerts, advance, withdraw
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.evaluator import Circumstances, Evaluator, evaluate
from fairgauge.policy.evaluate.past import Past
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import Periods, guards_reach, learning_reach, reach
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile, in_force, last_change, timeline_of

MAX_TIMES = 1_000_000
# Times are judged in runs of about this many counts per period, which bounds the memory used.
_COUNTS_AT_ONCE = 500_000
_RUNS_IN_A_STRETCH = 100


def evaluation_times(rule: Rule, models: Mapping[str, Model], start: float, end: float) -> Floats:
    """The end of every bucket in the period."""
    bucket = math.gcd(*(models[name].bucket for name in rule.models(models)))
    first, last = round_outward(start, end, bucket)
    if (last - first) // bucket > MAX_TIMES:
        raise InputError(
            f"that period holds more than {MAX_TIMES:,} buckets of {format_duration(bucket)}; "
            "choose a shorter one"
        )
    return np.arange(first + bucket, last + 1, bucket, dtype=float)


def assess_in_runs(
    policy: Policy,
    rule: Rule,
    models: Mapping[str, Model],
    counts: Mapping[str, Counts],
    times: Floats,
) -> Iterator[tuple[Floats, list[Assessment]]]:
    """Judge a rule at many times, in runs that fit in memory. Each comes with its times."""
    for run, of_run in _runs(rule, models, counts, times):
        yield run, Evaluator(models, of_run, run).assess(policy, rule)


def _runs(
    rule: Rule, models: Mapping[str, Model], counts: Mapping[str, Counts], times: Floats
) -> Iterator[tuple[Floats, dict[str, Counts]]]:
    """The times of each run, with the counts that the rule reads at them."""
    names = rule.models(models)
    measurements = {name: Measurement.try_bind(rule, models[name]) for name in names}
    size = sum(
        measurement.table_size(counts[name], by)
        for name, measurement in measurements.items()
        if measurement
        for by in rule.groupings
        if rule.attributes_in(by) <= {*models[name].dimensions}  # The others are `unknown`.
        or rule.search
    )
    run_length = max(1, _COUNTS_AT_ONCE // max(size, 1))
    # Cutting the history into stretches first keeps the cost of each run from growing with it.
    for stretch in _in_pieces(times, run_length * _RUNS_IN_A_STRETCH):
        of_stretch = _within_reach(rule, models, counts, stretch)
        for run in _in_pieces(stretch, run_length):
            yield run, _within_reach(rule, models, of_stretch, run)


def _in_pieces(times: Floats, length: int) -> Iterator[Floats]:
    return (times[first : first + length] for first in range(0, len(times), length))


def _within_reach(
    rule: Rule, models: Mapping[str, Model], counts: Mapping[str, Counts], times: Floats
) -> dict[str, Counts]:
    """The counts that a rule reads at some times, so that a run need not pass over all of them."""
    near = {}
    for name in rule.models(models):
        asked = rule, models[name], times[0], times[-1]
        read = reach(*asked) + learning_reach(*asked)
        read += guards_reach(*asked, counts[name].feed_health.assumed_before)
        starts, ends = zip(*read, strict=True)
        near[name] = counts[name].between(min(starts), max(ends))
    return near


def stages(
    files: Sequence[PolicyFile], start: float, end: float
) -> Iterator[tuple[float, float, list[Policy]]]:
    """The policies that apply between one switch and the next.

    Versions take over at their `effective_from`. A policy's first version applies before its date
    too, so that a proposal dated next month can be tried on last year.
    """
    earliest = {file.policy.name: file for file in sorted(files, key=lambda file: -file.starts)}
    switches = sorted({file.starts for file in files if start < file.starts < end})
    for first, last in pairwise([-math.inf, *switches, math.inf]):
        chosen = in_force(files, earliest, max(first, start))
        yield first, last, [file.policy for file in chosen.values()]


def _assess_for_endings(
    endings: Endings,
    policy: Policy,
    rule: Rule,
    models: Mapping[str, Model],
    counts: Mapping[str, Counts],
    times: Floats,
    circumstances: Circumstances,
) -> Iterator[Assessment]:
    """The assessments that the ends of one rule's alerts depend on."""
    for further in endings.further_policies:
        for further_rule in further.rules:
            if (further.name, further_rule.name) == (policy.name, rule.name):
                near = _within_reach(further_rule, models, counts, times)
                yield from Evaluator(models, near, times, circumstances).assess(
                    further, further_rule
                )


def _following_finds(open_alerts: OpenAlerts) -> Circumstances:
    """What a search must know of the open alerts: it goes on judging their subgroups."""
    breaches = (alert for alert in open_alerts.values() if alert.key.kind == "breach")
    return Circumstances(
        [alert for alert in breaches if alert.breach and alert.breach.get("found")]
    )


def _first_turn(changes: Sequence[Alert], since: float) -> float:
    """The first time at which some changes opened or closed a breach alert."""
    breaches = (alert for alert in changes if alert.key.kind == "breach")
    turns = (time for alert in breaches for time in (alert.started_at, alert.resolved_at))
    return min((time for time in turns if time is not None and time >= since), default=math.inf)


class _RuleReplay:
    """Moves the open alerts by one rule, a run of times after another."""

    def __init__(
        self,
        policy: Policy,
        rule: Rule,
        models: Mapping[str, Model],
        counts: Mapping[str, Counts],
        endings: Endings,
        past: Past,
    ) -> None:
        self._policy, self._rule, self._models, self._counts = policy, rule, models, counts
        self._endings, self._past = endings, past

    def changes(self, open_alerts: OpenAlerts, times: Floats) -> Iterator[Alert]:
        for run, near in _runs(self._rule, self._models, self._counts, times):
            left = run
            while len(left):
                alike, after = left, dict(open_alerts)
                moved = self._advance(after, alike, near)
                # What a search finds depends on its open alerts, so it starts anew as they change.
                if self._rule.search and (turn := _first_turn(moved, left[0])) < left[-1]:
                    alike, after = left[left <= turn], dict(open_alerts)
                    moved = self._advance(after, alike, near)
                open_alerts.clear()
                open_alerts |= after
                self._past.remember_closings(moved)
                yield from moved
                left = left[len(alike) :]

    def _advance(
        self, open_alerts: OpenAlerts, times: Floats, near: Mapping[str, Counts]
    ) -> list[Alert]:
        policy, rule, models, endings = self._policy, self._rule, self._models, self._endings
        told = _following_finds(open_alerts)
        assessments = Evaluator(models, near, times, told).assess(policy, rule)
        endings.take(_assess_for_endings(endings, policy, rule, models, self._counts, times, told))
        return advance(open_alerts, assessments, times, False, endings, self._past)


class _PastInCounts(Past):
    """The past of a backtest that has no store: its counts and its files are all there is."""

    def __init__(self, files: Sequence[PolicyFile], counts: Mapping[str, Counts]) -> None:
        super().__init__()
        self._files, self._counts = files, counts
        self._by_day = cache(lambda name: counts[name].everywhere(_summed_by_day))

    def earliest_starts(self, policy: Policy, rule: Rule, name: str, times: Floats) -> Floats:
        changed_at = last_change(timeline_of(self._files, policy.name), rule, name, times[-1])
        return np.full(len(times), max(changed_at, self._counts[name].buckets.min()), float)

    def _stored_closings(self, keys: Collection[AlertKey]) -> Mapping[AlertKey, float]:
        return {}

    def counts(self, rule: Rule, name: str, periods: Periods) -> Counts:
        are_whole_days = not (np.append(periods.starts, periods.ends) % DAY).any()
        counts = self._by_day(name) if are_whole_days else self._counts[name]
        return counts.between(periods.starts.min(), periods.ends.max())

    def counts_for_guards(self, rule: Rule, name: str, period: Period) -> Counts:
        return self._counts[name].between(*period)


def _summed_by_day(counts: Counts) -> Counts:
    by_day = {}
    for family, keys in KEYS.items():
        rows = counts.rows(family).copy()
        rows[:, keys.index("bucket")] -= rows[:, keys.index("bucket")] % DAY
        by_day[family] = merge_rows(rows, len(keys))
    return counts.with_rows(by_day)


def backtest(
    files: Sequence[PolicyFile],
    models: Mapping[str, Model],
    counts: Mapping[str, Counts],
    start: float,
    end: float,
    past: Past | None = None,
) -> list[Alert]:
    """The alerts that would have fired, oldest first. `past` is as of the period's start."""
    past = past or _PastInCounts(files, counts)
    open_alerts: OpenAlerts = {}
    alerts: dict[tuple[AlertKey, float], Alert] = {}
    history: list[Policy] = []
    for first, last, policies in stages(files, start, end):
        endings = Endings(history, policies, open_alerts.values(), models, live=False)
        history += policies
        changes = []
        if open_alerts:
            told = _following_finds(open_alerts)
            endings.take(evaluate(endings.further_policies, models, counts, first, told))
            changes = withdraw(open_alerts, endings, first)
            past.remember_closings(changes)
        rules = ((policy, rule) for policy in policies for rule in policy.rules if rule.limits)
        for policy, rule in rules:
            if not rule.models(models):
                continue
            times = evaluation_times(rule, models, start, end)
            times = times[(first <= times) & (times < last)]
            replay = _RuleReplay(policy, rule, models, counts, endings, past)
            changes += replay.changes(open_alerts, times)
        alerts |= {(alert.key, alert.started_at): alert for alert in changes}
    fired = sorted(
        (alert for alert in alerts.values() if alert.fired_at is not None),
        key=lambda alert: (alert.started_at, alert.key),
    )
    return [replace(alert, id=number) for number, alert in enumerate(fired, 1)]
