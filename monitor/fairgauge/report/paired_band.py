"""The limits that a paired audit applies when no policy is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from fairgauge.counts.cells import GroupKey
from fairgauge.policy.measurement.matched_pairs import has_pairs
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import LIMITS, Policy, Rule
from fairgauge.report.band import Band
from fairgauge.report.counted import CountedRun

_MIRRORS = ("fnr", "tnr")
"""Their pairs are those of tpr and fpr, the other way round."""


@dataclass(frozen=True)
class PairedBand(Band):
    """A band with only the limits that were given, and otherwise one of no difference."""

    given: frozenset[str] = frozenset()
    """The fields that the caller set."""

    def policy(
        self, run: CountedRun, runs: Sequence[CountedRun], groupings: Sequence[GroupKey]
    ) -> Policy:
        policy = super().policy(run, runs, groupings)
        rules = tuple(self._completed(rule, run) for rule in policy.rules)
        return policy.model_copy(update={"rules": rules})

    def _limits(self, runs: Sequence[CountedRun]) -> Iterator[dict[str, Any]]:
        for keys in super()._limits(runs):
            if has_pairs(keys["metric"]) and keys["metric"] not in _MIRRORS:
                yield {key: keys[key] for key in keys if key in self.given or key not in LIMITS}

    def _completed(self, rule: Rule, run: CountedRun) -> Rule:
        keys: dict[str, object] = {}
        if not rule.limits:  # No file could say this, since a live alert could not recover.
            keys["max_difference"] = Fraction(0)
        if "reference" not in self.given:
            # Paired groups are equally large, or differ only by lost rows, so size picks nobody.
            is_unstated = Measurement.bind(rule, run.definition).metrics[0].unstated
            keys["reference"] = "highest" if is_unstated else "best"
        return rule.model_copy(update=keys)

    def notices_of_ties(
        self, runs: Sequence[CountedRun], groupings: Sequence[GroupKey]
    ) -> list[str]:
        return super().notices_of_ties(runs, groupings) if "reference" in self.given else []
