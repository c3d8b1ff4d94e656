"""False alerts, power and retirement under `baseline: previous_version`.

Each trial is one rollout, replayed by the production evaluator once an hour: an incumbent that has
served for a month, and a canary beside it for a week. 52 trials are a year of weekly releases.

    python benchmarks/canary.py [YEARS]
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import yaml

from fairgauge.base.arrays import Floats
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.alerts.backtest import backtest
from fairgauge.policy.spec.versions import PolicyFile

HOUR, WEEK, MONTH = 3600, 168, 720
START = 946_684_800
LIMIT = 0.05
DECISIONS_AN_HOUR = 500
SHARES = np.array([0.55, 0.25, 0.15, 0.05])
MODELS = {"m": Model.model_validate({"attributes": ["group", "channel"], "favourable": "positive"})}
CELLS = [
    (("channel", channel), ("group", str(group)), ("model_version", version))
    for version in ("old", "new")
    for channel in ("web", "broker")
    for group in range(len(SHARES))
]
EVEN = np.full((2, len(SHARES)), 0.5)
BEHIND = np.array([0, 1, 1, 1])


@dataclass(frozen=True)
class Rollout:
    """The traffic of one rollout. Its arrays are by channel and group."""

    old_rates: Floats = field(default_factory=lambda: EVEN)
    new_rates: Floats = field(default_factory=lambda: EVEN)
    to_canary: Floats | float = 0.1
    """The share of the traffic that the canary gets."""
    rule: dict[str, Any] = field(default_factory=dict)
    served_hours: int = WEEK
    watched_hours: int = WEEK

    def counts(self, seed: int) -> Counts:
        random, hours = np.random.default_rng(seed), np.arange(-MONTH, self.watched_hours)
        is_on = (hours >= 0) & (hours < self.served_hours)
        share = is_on[:, None, None] * np.broadcast_to(self.to_canary, EVEN.shape)
        people = DECISIONS_AN_HOUR * np.outer([0.8, 0.2], SHARES)
        size = random.poisson(np.stack([1 - share, share], axis=1) * people)
        selected = random.binomial(size, np.stack([self.old_rates, self.new_rates]))
        n = np.stack([size - selected, selected], axis=-1).reshape(len(hours), len(CELLS), 2)
        hour, cell, decision = np.nonzero(n)
        bucket = START + hours[hour] * HOUR
        return Counts.from_columns(CELLS, cell=cell, decision=decision, bucket=bucket, n=n[n > 0])

    def alerts(self, trials: int) -> Iterator[list[Alert]]:
        """Each trial's alerts, of either kind."""
        rule = {"name": "r", "model": "m", "metric": "favourable_rate", "by": ["group"]}
        rule |= {"window": "30d", "baseline": "previous_version", "max_change": LIMIT, **self.rule}
        text = yaml.safe_dump({"schema": 1, "policy": "p", "version": 1, "rules": [rule]})
        files, end = [PolicyFile.parse(text, "simulation")], START + self.watched_hours * HOUR
        for seed in range(trials):
            yield backtest(files, MODELS, {"m": self.counts(seed)}, START, end)


def false_alerts(years: int) -> None:
    uneven, gaps = np.array([0.05, 0.1, 0.2, 0.4]), EVEN - 0.15 * BEHIND
    scenarios = {
        "Alike, with different mixes of groups": Rollout(gaps, gaps, uneven),
        "The same, with three groups exactly on the limit": Rollout(
            gaps, gaps - LIMIT * BEHIND, uneven
        ),
        "The same, from no gap to exactly the limit": Rollout(EVEN, EVEN - LIMIT * BEHIND, uneven),
        "From far ahead to exactly the limit behind": Rollout(
            EVEN + 0.2 * BEHIND, EVEN - LIMIT * BEHIND, uneven
        ),
    }
    print("| Versions | False alerts a year |\n|---|---|")
    for name, rollout in scenarios.items():
        alerts = sum(map(len, rollout.alerts(52 * years)))
        print(f"| {name} | {alerts / years:.1f} |", flush=True)


def power(trials: int) -> None:
    print("\n| The 25% group's ratio | Canary's share | Alerted in a week | Median hours |")
    print("|---|---|---|---|")
    for ratio in (0.24, 0.7):
        for share in (0.01, 0.05, 0.25):
            rollout = Rollout(new_rates=EVEN * [1, ratio, 1, 1], to_canary=share)
            hours = [_hours_to_alert(alerts) for alerts in rollout.alerts(trials)]
            found = np.isfinite(hours).mean()
            median = f"{np.median(hours):.0f}" if found > 0.5 else "over 168"
            print(f"| {ratio} | {share:.0%} | {found:.0%} | {median} |", flush=True)


def _hours_to_alert(alerts: list[Alert]) -> float:
    breaches = filter(_is_breach, alerts)
    return min(((alert.started_at - START) / HOUR for alert in breaches), default=np.inf)


def rollback(trials: int) -> None:
    rollout = Rollout(new_rates=EVEN * [1, 0.24, 1, 1], to_canary=0.05, served_hours=48)
    alerts = [alert for of_trial in rollout.alerts(trials) for alert in of_trial]
    hours = [
        ((alert.resolved_at or 0) - START) / HOUR - rollout.served_hours
        for alert in alerts
        if alert.resolution == "retired"
    ]
    print(
        f"\nAfter a rollback, {len(hours)} of {len(alerts)} alerts were retired, "
        f"{min(hours):.0f} to {max(hours):.0f} hours later."
    )


def not_at_random(trials: int) -> None:
    """The canary serves mostly brokers, among whom one group is 0.25 behind under any version."""
    rates = EVEN - np.outer([0, 0.25], [0, 1, 0, 0])
    alike = Rollout(rates, rates, np.array([[0.01], [0.4]]))
    harmful = replace(alike, new_rates=rates - [0, 0.2, 0, 0])
    # Served to the web alone, where the gap is smallest, part of its harm is hidden.
    flattered = Rollout(rates, rates - [0, 0.1, 0, 0], np.array([[0.25], [0.0]]))
    print("\n| Split by channel | Alerted, plain | With `control_for: [channel]` |\n|---|---|---|")
    for name, rollout in {
        "Alike, and the canary gets the channel with a gap": alike,
        "The same, and the canary costs the group 0.20": harmful,
        "The canary costs the group 0.10, and gets only the channel without a gap": flattered,
    }.items():
        shares = (
            np.mean(
                [any(map(_is_breach, each)) for each in replace(rollout, rule=rule).alerts(trials)]
            )
            for rule in ({}, {"control_for": ["channel"]})
        )
        print(f"| {name} |", *(f"{share:.0%} |" for share in shares), flush=True)


def _is_breach(alert: Alert) -> bool:
    return alert.key.kind == "breach"


def main(years: int = 5) -> None:
    false_alerts(years)
    power(20 * years)
    rollback(20 * years)
    not_at_random(10 * years)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
