"""Refuses each option of an audit that would have no effect beside the others."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fairgauge.auditing.plan import Plan
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import BinaryCoding
from fairgauge.policy.spec.rules import Rule
from fairgauge.read.tables.coding import Coding
from fairgauge.read.tables.header import for_column
from fairgauge.read.values import binary_reader
from fairgauge.report.counted import CountedRun

_NOT_FOR_A_GATE = ("min_ratio", "max_standardized_difference", "evidence", "value")


def _option(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def _no_effect(keyword: str, why: str) -> InputError:
    return InputError(f"{_option(keyword)} has no effect {why}")


def refuse_beside_policy(settings: Mapping[str, Any]) -> None:
    """`settings` are those that were given for the limit that applies without a policy."""
    for keyword in settings:
        raise InputError(f"{_option(keyword)} does not go with --rules; set it in the policy")


def refuse_beside_gate(given: Mapping[str, Any]) -> None:
    """For a gate without a policy."""
    for keyword in _NOT_FOR_A_GATE:
        if given.get(keyword) is not None:
            raise _no_effect(
                keyword,
                "on a gate, which holds only the change in each rate's gap to --max-change; "
                "to judge by more than that, give a policy with --rules",
            )


def refuse_for_these_columns(plan: Plan, rules: Sequence[Rule], given: Mapping[str, Any]) -> None:
    """`given` has the keywords of the audit that are not None."""
    model, options = plan.options.model, plan.options
    decides = any(run.decision or run.cut or (run.rank and run.rank.top) for run in plan.runs)
    can_be_wrong = decides or options.judges_scores
    if "label" in given and not can_be_wrong:
        raise _no_effect("label", "without decisions; the truth about a --value is its --actual")
    if "min_label_coverage" in given and not (
        (plan.label and can_be_wrong) or model.actual_paths or "estimate_labels" in given
    ):
        raise _no_effect("min_label_coverage", "without labels; name their column with --label")
    if "max_standardized_difference" in given and not model.values:
        raise _no_effect("max_standardized_difference", "without a --value")
    if "side" in given and not (can_be_wrong or model.rank):
        raise _no_effect("favourable", "on values unless it is higher or lower")
    if "estimate_labels" in given and rules and not any(r.can_estimate_labels for r in rules):
        raise _no_effect("estimate_labels", "since no rule is on an error rate that it estimates")
    for keyword in ("positive", "negative"):
        if keyword in given and model.classes:
            raise _no_effect(keyword, "with --classes; --favourable names those that people want")


def refuse_unused_codings(coding: Coding, runs: Sequence[CountedRun]) -> None:
    """Each `--positive` and `--negative` must be how some column of decisions or labels is read."""
    columns = [*dict.fromkeys(column for run in runs for column in _coded_columns(run))]
    for keyword, meaning, texts in (
        ("positive", 1, coding.positive),
        ("negative", 0, coding.negative),
    ):
        for text in texts:
            if not columns:
                raise _no_effect(keyword, "since no column of decisions or labels is read")
            if not any(_is_read_as(meaning, text, *column) for column in columns):
                names = " or ".join(dict.fromkeys(name for name, _ in columns))
                fix = "" if coding.positive else "; say which is positive with --positive"
                raise InputError(
                    f"{_option(keyword)} {quote(text)} has no effect, since no value of column "
                    f"{names} is read by it{fix}"
                )


def _coded_columns(run: CountedRun) -> Iterator[tuple[str, BinaryCoding | None]]:
    model = run.definition
    if model.fields.decision:
        yield model.fields.decision, model.decision_values
    if model.fields.label:
        yield model.fields.label, model.label_values


def _is_read_as(meaning: int, text: str, column: str, coding: BinaryCoding | None) -> bool:
    (value,) = for_column([text], column)
    try:
        return binary_reader(column, coding)(fold(spell(value))) == meaning
    except InputError:
        return False


def unjudged_notices(plan: Plan, rules: Sequence[Rule], named: Sequence[str]) -> Iterator[str]:
    """On what was named, and is shown, but has no limit. `named` are attributes and values."""
    judged = {name for rule in rules for name in (*rule.attributes, rule.of)}
    for name in dict.fromkeys(named):
        if rules and name not in judged:
            yield f"No rule is about {name}, so it is shown but not judged."
    if not plan.options.judges_scores:
        for score in dict.fromkeys(run.score for run in plan.runs if not run.cut):
            if score in plan.options.scores:
                yield f"{score} decides nothing here, so it is only drawn in charts."
