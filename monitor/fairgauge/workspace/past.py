"""Reads from the store what long spans need to know of the time before a window."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.errors import StoreError
from fairgauge.base.times import DAY, Period
from fairgauge.config.definition import Definition, OnChange, counting_settings
from fairgauge.config.service import Config
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.alert import AlertKey
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.long_spans import LongSpans
from fairgauge.policy.evaluate.past import Past
from fairgauge.policy.measurement.periods import Periods, long_reach
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import (
    PolicyFile,
    Timeline,
    judge_alike,
    last_change,
    timeline_of,
)
from fairgauge.store.store import Store
from fairgauge.workspace.needed_counts import Needs, read_sums, read_with_feed

log = logging.getLogger(__name__)


def add_long_spans(assessments: Iterable[Assessment], past: Past) -> None:
    """Turn each `watch` into a `breach` where a long span shows one. What fails stays a `watch`."""
    for assessment in assessments:
        try:
            long_spans = LongSpans(assessment, past)
            long_spans.test()
            long_spans.confirm_all()
        except StoreError:
            raise
        except Exception:
            details = {"rule": assessment.rule.name, "model": assessment.model}
            log.exception("a rule's long spans could not be tested", extra=details)


class StoredPast(Past):
    """The past of an evaluation at the time `at`, as the store holds it `now`.

    It reads nothing until it is asked.
    """

    def __init__(
        self, store: Store, config: Config, files: Sequence[PolicyFile], at: float, now: float
    ) -> None:
        super().__init__()
        self._store, self._config, self._files = store, config, files
        self._at, self._now = at, now

    def earliest_starts(self, policy: Policy, rule: Rule, name: str, times: Floats) -> Floats:
        if (extent := self._store.counts.extent(name)) is None:
            return np.full(len(times), np.inf)
        kept_since = self._now - (self._config.retention or math.inf)
        changed_at = self._last_change(policy.name, rule, name, times[-1])
        changes = np.array([-np.inf, *self._changes_of_settings(rule, name)])
        counted_since = changes[changes.searchsorted(times, side="right") - 1]
        earliest: Floats = np.maximum(counted_since, max(extent[0], kept_since, changed_at))
        return earliest

    def _last_change(self, policy: str, rule: Rule, name: str, at: float) -> float:
        """A move from another policy is a change too: the rule's closed alerts stay behind."""
        changed_at = last_change(self._timeline(policy), rule, name, at)
        arrived_at = min(self._recorded[policy][0][0], at) if self._recorded[policy] else at
        has_moved = any(
            since < arrived_at and file and _judges(file.policy, rule, name)
            for other, timeline in self._recorded.items()
            if other != policy
            for since, file in timeline
        )
        return max(changed_at, arrived_at) if has_moved else changed_at

    def _timeline(self, policy: str) -> Timeline:
        """The versions that the service recorded, and before those the dates on the files."""
        recorded = self._recorded[policy]
        if not recorded or (first := recorded[0][1]) is None:
            return timeline_of(self._files, policy)
        earlier = [file for file in self._files if file.starts < first.starts]
        return [*timeline_of([*earlier, first], policy), *recorded[1:]]

    @cached_property
    def _recorded(self) -> Mapping[str, Timeline]:
        by_policy = defaultdict[str, list[tuple[float, PolicyFile | None]]](list)
        for switch in self._store.policies.history():
            by_policy[switch.policy].append((switch.at, switch.file))
        return by_policy

    @cached_property
    def _definitions(self) -> Mapping[str, list[tuple[float, Definition]]]:
        by_model = defaultdict(list)
        for change in self._store.definitions.history():
            by_model[change.model].append((change.at, change.definition))
        return by_model

    def _changes_of_settings(self, rule: Rule, name: str) -> list[float]:
        """The times from which the decisions that a rule reads were counted in another way."""
        return sorted(
            at
            for (_, before), (at, after) in pairwise(self._definitions[name])
            if dict(_settings_read(rule, before)) != dict(_settings_read(rule, after))
        )

    def _stored_closings(self, keys: Collection[AlertKey]) -> Mapping[AlertKey, float]:
        # A clock that is behind must not bring back the evidence of an alert that has closed.
        until = self._at if self._at < self._now else math.inf
        return self._store.alerts.last_closings(keys, until)

    def counts(self, rule: Rule, name: str, periods: Periods) -> Counts:
        needs = Needs(self._config.models[name])
        edges = np.unique([periods.starts, periods.ends]).tolist()
        needs.add_rule(rule, [*pairwise(edges)], ())
        return read_sums(self._store, name, needs, self._now, self._asker("spans", rule))

    def counts_for_guards(self, rule: Rule, name: str, period: Period) -> Counts:
        needs, asker = self._older_needs(rule, name, period, 0), self._asker("guards", rule)
        return read_with_feed(self._store, self._config, name, needs, period, self._now, asker)

    def _older_needs(self, rule: Rule, name: str, period: Period, step: int) -> Needs:
        model = self._config.models[name]
        needs = Needs(model, is_whole=True)
        needs.add_rule(rule, [period], (), step)
        if model.unlabelled and rule.reads_labels:  # The guard on labels cuts a period anywhere.
            needs.add((), (), [period], model.bucket)
        return needs

    def _asker(self, purpose: str, rule: Rule) -> Hashable | None:
        """A group may stay at `watch` for months, and each live evaluation then asks the same."""
        return (purpose, rule.name, rule.groupings) if self._at == self._now else None


class StoredPastOfBacktest(StoredPast):
    """The past of a backtest, which tries its own files. It reads each rule's counts only once."""

    def __init__(
        self,
        store: Store,
        config: Config,
        files: Sequence[PolicyFile],
        times: tuple[float, float],
        now: float,
    ) -> None:
        super().__init__(store, config, files, times[0], now)
        self._times = times
        self._read: list[tuple[Rule, str, Counts]] = []

    def _last_change(self, policy: str, rule: Rule, name: str, at: float) -> float:
        return last_change(timeline_of(self._files, policy), rule, name, at)

    def counts(self, rule: Rule, name: str, periods: Periods) -> Counts:
        return self._all_counts(rule, name).between(periods.starts.min(), periods.ends.max())

    def counts_for_guards(self, rule: Rule, name: str, period: Period) -> Counts:
        return self._all_counts(rule, name).between(*period)

    def _all_counts(self, rule: Rule, name: str) -> Counts:
        """A backtest finishes one rule before it starts the next, so only the last is kept."""
        for read_for, model_name, counts in self._read:
            if (read_for, model_name) == (rule, name):
                return counts
        model = self._config.models[name]
        period = long_reach(rule, model, *self._times)
        # A span ends on a bucket's edge, which is not midnight if buckets straddle it.
        is_by_day = rule.window >= DAY and DAY % model.bucket == 0
        needs = self._older_needs(rule, name, period, DAY if is_by_day else model.bucket)
        counts = read_with_feed(self._store, self._config, name, needs, period, self._now)
        self._read = [read for read in self._read if read[0].name == rule.name]
        self._read.append((rule, name, counts))
        return counts


def _judges(policy: Policy, rule: Rule, name: str) -> bool:
    """Whether a policy judges a model as a rule does, under any name."""
    return any(
        other.models([name]) and judge_alike(other.model_copy(update={"name": rule.name}), rule)
        for other in policy.rules
    )


def _settings_read(rule: Rule, definition: Definition) -> Iterator[tuple[str, object]]:
    """The settings that define counts, but for those of other attributes and values."""
    read = {"attributes": rule.attributes, "values": [rule.of or ""]}
    for path, value in counting_settings(definition, OnChange.STAMP).items():
        section, _, rest = path.partition(".")
        if section not in read or rest.rpartition(".")[0] in read[section]:
            yield path, value
