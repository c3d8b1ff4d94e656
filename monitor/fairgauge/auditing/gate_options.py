"""The options of the release gate: which columns it sets against each other, and its limit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold
from fairgauge.policy.spec.limits import unbreakable_gap
from fairgauge.policy.spec.rules import Rule
from fairgauge.report.counted import CountedRun
from fairgauge.report.gate import GatedValues, gates_rule


class DecidingColumns(NamedTuple):
    """The columns of `--decision`, `--score` and `--value`."""

    decisions: list[str]
    scores: list[str]
    values: list[str]
    gated_values: GatedValues | None = None
    """Set where the champion is a column of values."""


def with_champion(named: DecidingColumns, champion: str) -> DecidingColumns:
    """Put the champion among the columns. If it is not one of them, it is of their kind."""
    decisions, scores, values, _ = named
    deciding = {*map(fold, decisions + scores)}
    if fold(champion) in map(fold, values) or (values and not deciding):
        return named._replace(gated_values=_gated_values(values, champion))
    if not deciding - {fold(champion)}:
        raise InputError(
            "name the columns to set against --champion with --decision, --score or --value"
        )
    if fold(champion) in deciding:
        return named
    if decisions:
        return named._replace(decisions=[champion, *decisions])
    return named._replace(scores=[champion, *scores])


def _gated_values(values: Sequence[str], champion: str) -> GatedValues:
    candidates = [name for name in dict.fromkeys(values) if fold(name) != fold(champion)]
    if len(candidates) != 1:
        raise InputError(
            "--max-change is in the units of one value, so name exactly one --value to set "
            f"against --champion {quote(champion)}"
        )
    as_named = next((name for name in values if fold(name) == fold(champion)), champion)
    return GatedValues(as_named, candidates[0])


def refuse_gate_that_cannot_fail(
    max_change: float, rules: Sequence[Rule], values: GatedValues | None
) -> None:
    """`rules` are those of the policies, if any were given."""
    if not 0 <= max_change < math.inf:
        raise InputError("--max-change must be 0 or more, such as 0.02 for two points")
    gated = [rule for rule in rules if gates_rule(rule, values)]
    if rules and not gated:
        what = f" in {values.candidate}" if values else ""
        raise InputError(
            f"--champion has no effect, since no rule limits a gap between groups{what}"
        )
    # Only a gap in a mean, such as one in dollars, can grow by 1 or more.
    gates_rates = any(rule.of is None for rule in gated) if rules else values is None
    if gates_rates and (why := unbreakable_gap(max_change)):
        raise InputError(f"--max-change: {why}")


def champion_among(runs: Sequence[CountedRun], champion: str) -> CountedRun:
    """The run of the champion's column. Where there are several cuts, its name includes one."""
    matching = [run for run in runs if fold(run.model) == fold(champion)] or [
        run for run in runs if fold(run.model) == fold(f"{champion} {run.cut}")
    ]
    if len(matching) != 1 or len(runs) < 2:
        raise InputError(
            f"--champion {quote(champion)} must be one model among several, with one cut; "
            f"here there are {', '.join(run.model for run in runs)}"
        )
    return matching[0]
