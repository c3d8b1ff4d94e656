"""Fits a drafted rule on new versions to the model's rate, since its limit is a difference."""

import re
from collections import Counter
from contextlib import suppress

from fairgauge.base.errors import InputError
from fairgauge.base.groups import fold
from fairgauge.config.model import Model
from fairgauge.policy.spec.rules import Rule
from fairgauge.read.values import binary_reader
from fairgauge.workspace.drafting.draft import Draft
from fairgauge.workspace.drafting.sample import Sample

_SHARE_OF_RATE = 0.2
"""A group that loses this much of the rate has gone from level to four fifths."""
_LEAST_LIMIT = 0.0001


def tally_decisions(sample: Sample, draft: Draft) -> None:
    """Count the sample's rows by their decision, or else by their score."""
    if column := draft.columns.get("decision") or draft.columns.get("score"):
        draft.decision_tally = Counter(cell for row in sample.rows if (cell := row.get(column)))


def with_limit_for_rate(rule_text: str, rule: Rule, draft: Draft) -> str:
    """The text of a rule on new versions, with a tighter limit where the model's rate is low."""
    if rule.max_change is None or not (rate := _rate(rule, draft)):
        return rule_text
    limit = max(float(f"{_SHARE_OF_RATE * rate:.1g}"), _LEAST_LIMIT)
    if limit >= float(rule.max_change):
        return rule_text
    fitted = f"max_change: {limit:g}  # About a fifth of the rate in the sample."
    return re.sub(r"max_change: .*", fitted, rule_text)


def _rate(rule: Rule, draft: Draft) -> float | None:
    """The rate that a rule judges, in the sample. None if that does not show it."""
    model = draft.model
    if model.rank or rule.metric not in ("favourable_rate", "selection_rate"):
        return None
    is_turned = rule.metric == "favourable_rate" and model.favourable_side == "negative"
    is_score = "decision" not in draft.columns
    decided: Counter[bool | None] = Counter()
    for cell, rows in draft.decision_tally.items():
        with suppress(InputError, ValueError):
            decided[_is_positive(cell, model, is_score)] += rows
    total = decided[True] + decided[False]
    return decided[not is_turned] / total if total else None


def _is_positive(cell: str, model: Model, is_score: bool) -> bool | None:
    if model.classes:
        return fold(cell) in map(fold, model.favourable_classes)
    if is_score and model.threshold is not None:
        return float(cell.replace(",", ".")) >= model.threshold
    meaning = binary_reader("decision", model.decision_values)(cell)
    return None if meaning is None else bool(meaning)
