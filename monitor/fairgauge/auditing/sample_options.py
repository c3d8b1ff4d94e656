"""Refuses what has no sound meaning beside `--weight` or `--pair`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fairgauge.auditing.option_names import option_name
from fairgauge.base.errors import InputError
from fairgauge.policy.measurement.matched_pairs import pair_refusals
from fairgauge.policy.measurement.weighted_groups import weight_refusals

if TYPE_CHECKING:  # The options ask for their policies through a module that imports this one.
    from fairgauge.auditing.options import AuditOptions

_RANKED = "a row's place depends on the other rows"
_NOT_WITH_WEIGHT = {
    "estimate_labels": "what a score means is learnt from unweighted rows",
    "top_k": f"{_RANKED}, and a sample's best are not the population's; use --threshold",
    "top_percent": f"{_RANKED}, and a sample's best are not the population's; use --threshold",
    "per": f"{_RANKED} of its ranking, which are not independent",
}
_NOT_WITH_PAIR = {
    "weight": "pairs are an experiment, in which each counts once",
    "control_for": "the rows of a pair are alike already",
    "subject": "that would keep only one row of each pair",
    "champion": "a gate is plain arithmetic, which pairs do not change; audit each model",
    "estimate_labels": "an estimated error is of a whole group, and one pair has none",
    "recommendation": "the rows of a pair need not have the same one; give it as --decision",
    "stage": "the rows of a pair part ways at the first stage; audit one stage as --decision",
    "per": f"{_RANKED} of its ranking; give the score as --value",
}


def refusal(option: str, other: str, why: str) -> InputError:
    return InputError(f"{option} does not go with {other}: {why}")


def refuse_given(
    option: str, columns: Sequence[str], whys: Mapping[str, str], options: AuditOptions
) -> None:
    """Refuse an option with a blank column, or beside any of the keywords in `whys`."""
    if not all(map(str.strip, columns)):
        raise InputError(f"{option} needs the name of a column")
    for keyword, why in whys.items():
        if options.is_given(keyword):
            raise refusal(option, option_name(keyword), why)


def refuse_beside_weight(options: AuditOptions) -> None:
    if options.weight is None:
        return
    refuse_given("--weight", [options.weight], _NOT_WITH_WEIGHT, options)
    model = options.definition
    if model.rank:
        raise refusal("--weight", "ranks", _NOT_WITH_WEIGHT["per"])
    if model.probable_attribute:
        why = "their estimator takes every row for one person"
        raise refusal("--weight", "groups by probability", why)
    if any(cut.kind == "median" for cut in options.cuts):
        why = "a sample's median is not the population's; give a number"
        raise refusal("--weight", "--threshold median", why)
    if options.time and not (options.subject or model.rescored_every):
        raise refusal("--weight", "--time", "the charts over time count rows")
    if options.weight in (*options.value, *options.attributes_to_read):
        raise InputError(f"--weight {options.weight} is also compared; name the column of weights")
    for rule in options.policy_rules:
        for reason in weight_refusals(rule):
            raise refusal("--weight", f"rule {rule.name}", reason.why)


def refuse_beside_pair(options: AuditOptions) -> None:
    if options.pair is None:
        return
    refuse_given("--pair", [options.pair], _NOT_WITH_PAIR, options)
    model = options.definition
    if model.rank:
        raise refusal("--pair", "ranks", _NOT_WITH_PAIR["per"])
    if model.probable_attribute:
        raise refusal("--pair", "groups by probability", "each row of a pair has a known group")
    if model.rescored_every:
        raise refusal("--pair", "`rescored_every`", _NOT_WITH_PAIR["subject"])
    if options.reference == "overall":
        why = "a pair has two groups, and everyone is not another"
        raise refusal("--pair", "--reference overall", why)
    if options.pair in (*options.value, *options.attributes_to_read):
        raise InputError(f"--pair {options.pair} is also compared; name the column of pairs' ids")
    for rule in options.policy_rules:
        for reason in pair_refusals(rule) if rule.limits else ():
            raise refusal("--pair", f"rule {rule.name}", reason.why)
