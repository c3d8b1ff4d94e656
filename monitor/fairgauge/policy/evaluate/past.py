"""`Past`: what long spans ask about the time before a window."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping

from fairgauge.base.arrays import Floats
from fairgauge.base.times import Period
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.alert import Alert, AlertKey
from fairgauge.policy.measurement.periods import Periods
from fairgauge.policy.spec.rules import Policy, Rule


class Past(ABC):
    """The older counts, and the changes that no long span may cross. `name` is a model's."""

    def __init__(self) -> None:
        self._closings: dict[AlertKey, float] = {}

    def last_closings(self, keys: Collection[AlertKey]) -> Mapping[AlertKey, float]:
        """When each alert last closed so that it spent its evidence, or else minus infinity."""
        if unknown := [key for key in keys if key not in self._closings]:
            stored = self._stored_closings(unknown)
            self._closings |= {key: stored.get(key, float("-inf")) for key in unknown}
        return self._closings

    def remember_closings(self, changes: Iterable[Alert]) -> None:
        """Take in the alerts of a backtest, which no store holds."""
        for alert in changes:
            if alert.resolved_at is not None and alert.spends_its_evidence:
                self._closings[alert.key] = alert.resolved_at

    @abstractmethod
    def _stored_closings(self, keys: Collection[AlertKey]) -> Mapping[AlertKey, float]: ...

    @abstractmethod
    def earliest_starts(self, policy: Policy, rule: Rule, name: str, times: Floats) -> Floats:
        """By time: since when the counts are kept, and the rule and the model are as they are."""

    @abstractmethod
    def counts(self, rule: Rule, name: str, periods: Periods) -> Counts:
        """Counts from which the rule's sums in these periods follow."""

    @abstractmethod
    def counts_for_guards(self, rule: Rule, name: str, period: Period) -> Counts:
        """The counts of one long span, with the feed's health and volumes."""
