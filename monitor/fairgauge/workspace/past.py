"""Reads from the store what long spans need to know of the time before a window."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.errors import StoreError
from fairgauge.base.times import Period
from fairgauge.config.definition import Definition, OnChange, counting_settings
from fairgauge.config.service import Config
from fairgauge.counts.counts import Counts
from fairgauge.measure.unlabelled import assume_labels, silence_ends
from fairgauge.policy.alerts.alert import AlertKey
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.long_spans import LongSpans
from fairgauge.policy.evaluate.past import Past
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import Periods, long_reach
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile, Timeline, last_change, timeline_of
from fairgauge.store.store import Store
from fairgauge.workspace.needed_counts import read_needed_counts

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
        changed_at = last_change(self._timeline(policy.name), rule, name, times[-1])
        changes = np.array([-np.inf, *self._changes_of_settings(rule, name)])
        counted_since = changes[changes.searchsorted(times, side="right") - 1]
        earliest: Floats = np.maximum(counted_since, max(extent[0], kept_since, changed_at))
        return earliest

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
        model = self._config.models[name]
        first, last = int(periods.starts.min()), int(periods.ends.max())
        assumed_before = min(max(first, silence_ends(model, self._now)), last)
        edges = np.unique([*periods.starts.ravel(), assumed_before, last]).tolist()
        families = Measurement.bind(rule, model).families
        counts = self._store.counts.summed(name, [*pairwise(edges)], families)
        return assume_labels(counts, model, self._now)

    def counts_for_guards(self, rule: Rule, name: str, period: Period) -> Counts:
        rules = [rule.model_copy(update={"model": (name,)})]
        return read_needed_counts(self._store, self._config, rules, period, self._now, [name])[name]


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
        self._read: dict[str, tuple[Rule, Counts]] = {}

    def _timeline(self, policy: str) -> Timeline:
        return timeline_of(self._files, policy)

    def counts(self, rule: Rule, name: str, periods: Periods) -> Counts:
        return self._all_counts(rule, name).between(periods.starts.min(), periods.ends.max())

    def counts_for_guards(self, rule: Rule, name: str, period: Period) -> Counts:
        return self._all_counts(rule, name).between(*period)

    def _all_counts(self, rule: Rule, name: str) -> Counts:
        """A backtest finishes one rule before it starts the next, so only the last is kept."""
        if name not in self._read or self._read[name][0] is not rule:
            period = long_reach(rule, self._config.models[name], *self._times)
            self._read[name] = rule, super().counts_for_guards(rule, name, period)
        return self._read[name][1]


def _settings_read(rule: Rule, definition: Definition) -> Iterator[tuple[str, object]]:
    """The settings that define counts, but for those of other attributes and values."""
    read = {"attributes": rule.attributes, "values": [rule.of or ""]}
    for path, value in counting_settings(definition, OnChange.STAMP).items():
        section, _, rest = path.partition(".")
        if section not in read or rest.rpartition(".")[0] in read[section]:
            yield path, value
