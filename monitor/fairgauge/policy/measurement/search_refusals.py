"""The settings that have no sound meaning beside a `search`: each key, and why."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairgauge.base.errors import quote
from fairgauge.measure.protocol import Metric

if TYPE_CHECKING:  # A rule asks for these as it is parsed.
    from fairgauge.policy.spec.rules import Rule


def search_refusals(rule: "Rule", metric: Metric) -> Iterator[tuple[str, str]]:
    if not rule.by:
        yield "search", "needs `by`: the attributes whose intersections it searches"
    if metric.of_everyone or not metric.is_linear:
        yield "search", f"compares rates and means, and {rule.metric} is neither; use a plain rule"
    if rule.baseline is not None or rule.max_change is not None:
        yield "search", "compares a subgroup with the rest, not with a `baseline`; use two rules"
    for key in sorted(rule.limits.keys() & {"min", "max"}):
        yield key, "is no comparison, so a `search` cannot apply; use two rules"
    if not rule.limits:
        yield "search", "needs a limit, such as `min_ratio: 0.8`"
    if rule.each:
        yield "each", "does not go with a `search`; name these attributes in its `within`"
    if rule.reference != "best":
        yield "reference", "a `search` sets each subgroup against the rest of its segment"
    if rule.direction == "both" and "direction" in rule.model_fields_set:
        yield "direction", "a `search` finds only the side that is worse off; remove the key"
    if rule.estimate_labels:
        yield "estimate_labels", "a small subgroup has too little to learn from; use `delay`"
    if rule.evidence != "significant":
        yield (
            "evidence",
            "a `search` must allow for chance, which puts some subgroup past any limit",
        )
    for name in rule.within:
        if name in (*rule.grouped, *rule.control_for):
            why = f"{quote(name)} is also in `by` or `control_for`; keep it in one of them"
            yield "search", f"within: {why}"
