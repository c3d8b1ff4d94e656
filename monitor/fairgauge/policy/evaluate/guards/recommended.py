"""The guard on decisions that could be overrides, but whose recommendation is not known."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.groups import fold, is_known
from fairgauge.measure.overrides import FAIL, PASS, RECOMMENDATION, REFER, OverrideRate
from fairgauge.policy.evaluate.guards.complete import too_many
from fairgauge.policy.evaluate.guards.trips import Inspection, Trip
from fairgauge.policy.evaluate.wording import name_group

# Overrides are rare, so a few decisions can hide a large part of them.
_MOST_HIDDEN = 0.2
_LEAST_HIDDEN = 5


def missing_recommendations(inspection: Inspection) -> Iterator[Trip]:
    """Trip where some group has too many decisions that `where` drops for want of one."""
    metric, rule, table = inspection.comparisons[0].metric, inspection.rule, inspection.table
    if not isinstance(metric, OverrideRate):
        return
    names = (*rule.each, *table.by)
    keys, outcomes = inspection.counts.by_period([*names, RECOMMENDATION], *inspection.window)
    if not keys:
        return
    groups = {group: index for index, group in enumerate(dict.fromkeys(key[:-1] for key in keys))}
    group_of_key = np.array([groups[key[:-1]] for key in keys])
    advice = np.array([fold(key[-1]) for key in keys])
    is_missing = ~np.isin(advice, (PASS, FAIL, REFER))
    people, hits = outcomes.total(), outcomes.total(metric.hits)

    sums = np.zeros((4, len(people), len(groups)), np.int64)
    by_key = (
        people,
        people * is_missing,
        hits * is_missing,
        hits * (advice == metric.recommendation),
    )
    np.add.at(sums.T, group_of_key, np.stack(by_key).T)
    sent, missing, hidden, overrides = sums
    is_too_many = too_many(rule, missing, sent)
    is_too_many |= (hidden >= _LEAST_HIDDEN) & (hidden > _MOST_HIDDEN * overrides)

    def reason(time: int, _segment: int) -> str:
        column = int(np.where(is_too_many[time], missing[time], -1).argmax())
        group = dict(zip(names, [*groups][column], strict=True))
        whose = f" of {name_group(group)}" if group else ""
        is_present = is_missing & (people[time] > 0) & (group_of_key == column)
        words = [keys[k][-1] for k in np.flatnonzero(is_present) if is_known(keys[k][-1:])]
        fix = f"; map {words[0]} to {PASS}, {FAIL} or {REFER} with `aliases`" if words else ""
        return (
            f"{missing[time, column]:,} of {sent[time, column]:,} decisions{whose} have no "
            f"recommendation that can be read, so overrides may be hidden among them{fix}"
        )

    yield Trip(np.asarray(is_too_many.any(axis=1, keepdims=True)), reason)
