"""The options of the release gate."""

import math
from collections.abc import Sequence

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold
from fairgauge.policy.spec.limits import unbreakable_gap
from fairgauge.policy.spec.rules import Rule
from fairgauge.report.counted import CountedRun
from fairgauge.report.gate import Gate


def with_champion(
    champion: str | None,
    max_change: float | None,
    decisions: list[str],
    scores: list[str],
    model_column: str | None,
) -> tuple[list[str], list[str]]:
    """The columns of decisions and of scores. A champion that is in neither is like the others."""
    if champion is None and max_change is None:
        return decisions, scores
    if champion is None or max_change is None:
        raise InputError("--champion and --max-change go together")
    if not 0 <= max_change < math.inf:
        raise InputError("--max-change must be 0 or more, such as 0.02 for two points")
    if model_column is not None:
        raise InputError("--champion compares columns on the same rows, so not with --model-column")
    named, own = [*map(fold, decisions + scores)], str(champion)
    if not set(named) - {fold(own)}:
        raise InputError("name the columns to set against --champion with --decision or --score")
    if fold(own) in named:
        return decisions, scores
    return ([own, *decisions], scores) if decisions else (decisions, [own, *scores])


def refuse_unbreakable_gate(max_change: float | None, rules: Sequence[Rule]) -> None:
    """Only a gap in a mean, such as one in dollars, can grow by 1 or more."""
    gates_rates = not rules or any(rule.of is None for rule in rules if not rule.is_drift)
    if max_change is not None and gates_rates and (why := unbreakable_gap(max_change)):
        raise InputError(f"--max-change: {why}")


def make_gate(champion: str, max_change: float, runs: Sequence[CountedRun]) -> Gate:
    names = [run.model for run in runs]
    own = [name for name in names if fold(name) == fold(champion)] or [
        run.model for run in runs if fold(run.model) == fold(f"{champion} {run.cut}")
    ]
    if len(own) != 1 or len(names) < 2:
        raise InputError(
            f"--champion {quote(champion)} must be one model among several, with one cut; "
            f"here there are {', '.join(names)}"
        )
    return Gate(own[0], max_change)
