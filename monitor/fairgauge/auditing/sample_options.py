"""Refuses what has no sound meaning beside `--weight` or `--pair`."""

from fairgauge.auditing.options import AuditOptions
from fairgauge.base.errors import InputError
from fairgauge.policy.measurement.weighted_groups import weight_refusals

_RANKED = "a row's place depends on the other rows"
_NOT_WITH_WEIGHT = {
    "estimate_labels": "what a score means is learnt from unweighted rows",
    "control_for": "strata are averaged by their rows; audit each with --where, or use `each`",
    "top_k": f"{_RANKED}, and a sample's best are not the population's; use --threshold",
    "top_percent": f"{_RANKED}, and a sample's best are not the population's; use --threshold",
    "per": f"{_RANKED} of its ranking, which are not independent",
}


def _refusal(option: str, other: str, why: str) -> InputError:
    return InputError(f"{option} does not go with {other}: {why}")


def refuse_beside_weight(options: AuditOptions) -> None:
    if options.weight is None:
        return
    for keyword, why in _NOT_WITH_WEIGHT.items():
        if options.is_given(keyword):
            raise _refusal("--weight", f"--{keyword.replace('_', '-')}", why)
    model = options.definition
    if model.rank:
        raise _refusal("--weight", "ranks", _NOT_WITH_WEIGHT["per"])
    if model.probable_attribute:
        why = "their estimator takes every row for one person"
        raise _refusal("--weight", "groups by probability", why)
    if any(cut.kind == "median" for cut in options.cuts):
        why = "a sample's median is not the population's; give a number"
        raise _refusal("--weight", "--threshold median", why)
    if options.time and not (options.subject or model.rescored_every):
        raise _refusal("--weight", "--time", "the charts over time count rows")
    if options.weight in (*options.value, *options.attributes_to_read):
        raise InputError(f"--weight {options.weight} is also compared; name the column of weights")
    for rule in options.policy_rules:
        for refusal in weight_refusals(rule):
            raise _refusal("--weight", f"rule {rule.name}", refusal.why)
