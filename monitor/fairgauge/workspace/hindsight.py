"""Which limits a past time is judged by, and what in that judgement was not known at the time."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from fairgauge.config.model import Model
from fairgauge.policy.measurement.periods import has_long_spans, long_reach, reach
from fairgauge.policy.spec.rules import Policy
from fairgauge.store.store import Store
from fairgauge.workspace.active_policies import ActivePolicies


class PoliciesThen(NamedTuple):
    """The policies that some time is judged by."""

    recorded: list[Policy]
    """The versions that the service had in force."""
    assumed: list[Policy]
    """Policies that were not yet in force, for the models that had no rule."""

    @property
    def all(self) -> list[Policy]:
        return sorted(self.recorded + self.assumed, key=lambda policy: policy.name)


def policies_then(
    store: Store, active: ActivePolicies, models: Collection[str], at: float, now: float
) -> PoliciesThen:
    """The policies for a time. One that has not yet passed is judged by the files on disk."""
    if at >= now:
        return PoliciesThen([file.policy for file in active.at(at).values()], [])
    recorded = [file.policy for file in store.policies.running(at).values()]
    covered = {name for policy in recorded for rule in policy.rules for name in rule.models(models)}
    uncovered = [name for name in models if name not in covered]
    assumed = []
    for file in active.with_hindsight(at).values():
        rules = tuple(
            rule.model_copy(update={"model": tuple(names)})
            for rule in file.policy.rules
            if (names := rule.models(uncovered))
        )
        if rules:
            assumed.append(file.policy.model_copy(update={"rules": rules}))
    return PoliciesThen(recorded, assumed)


def hindsight_notes(
    store: Store, policies: PoliciesThen, models: Mapping[str, Model], at: float
) -> Iterator[str]:
    """Sentences on how some models' verdicts for a past time differ from what was known then."""
    for policy in policies.assumed:
        if any(rule.models(models) for rule in policy.rules):
            yield (
                f"Policy {policy.name} {policy.version} is applied with hindsight: the service "
                "had no version of it in force then."
            )
    late, repaired = [], []
    for name, model in models.items():
        rules = [rule for policy in policies.all for rule in policy.rules if rule.models([name])]
        periods = {period for rule in rules for period in reach(rule, model, at, at)}
        read = periods | {long_reach(r, model, at, at) for r in rules if has_long_spans(r, model)}
        repairs = (repair for period in read for repair in store.repairs.touching(period, at))
        if any(repair["model"] == name for repair in repairs):
            repaired.append(name)  # A repair counts as an arrival too.
        elif any(store.counts.arrived_after(name, period, at) for period in periods):
            late.append(name)
    if late:
        yield f"The figures include decisions that arrived later ({_models(late)})."
    if repaired:
        yield f"Decisions of that time were added, repaired or erased later ({_models(repaired)})."


def _models(names: list[str]) -> str:
    if len(names) == 1:
        return f"model {names[0]}"
    return f"models {', '.join(names)}" if len(names) <= 3 else f"{len(names):,} models"
