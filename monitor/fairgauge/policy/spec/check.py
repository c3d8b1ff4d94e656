"""Whether a policy fits the models and receivers that it names."""

from collections.abc import Iterator

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold
from fairgauge.base.times import format_duration
from fairgauge.config.model import Model
from fairgauge.config.service import Config
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import SPAN_DIVISORS
from fairgauge.policy.measurement.refusals import RefusedError
from fairgauge.policy.spec.limits import limit_problems
from fairgauge.policy.spec.rules import RollingPeriod, Rule
from fairgauge.policy.spec.versions import PolicyFile

_KeyProblem = tuple[str, str]
"""A key, and what is wrong with it."""


def check_policy(file: PolicyFile, config: Config) -> None:
    """Refuse a policy that could not be judged as written, listing every problem."""
    problems = [
        f"{file.source}: rules[{index}].{key} (rule {rule.name}): {message}"
        for index, rule in enumerate(file.policy.rules)
        for key, message in dict.fromkeys(_problems(rule, config))
    ]
    if problems:
        raise InputError("\n".join(problems))


def history_needed(rule: Rule) -> int:
    """How far back a rule's window and any rolling baseline reach, which `retention` must keep."""
    return rule.window + rule.delay + rule.rolling_baseline


def _problems(rule: Rule, config: Config) -> Iterator[_KeyProblem]:
    for name in rule.model:
        if name != "*" and name not in config.models and not rule.only_for:
            yield "model", f"{quote(name)} is not a model; {suggest(name, config.models)}"
    receivers = [receiver.name for receiver in config.receivers]
    for name in rule.receivers or ():
        if name not in receivers:
            yield "receivers", f"{quote(name)} is not a receiver; {suggest(name, receivers)}"
    if config.retention and history_needed(rule) > config.retention:
        yield "window", f"reaches back beyond the retention of {format_duration(config.retention)}"
    learning = rule.estimate_labels
    if isinstance(learning, RollingPeriod) and 0 < (config.retention or 0) < (
        learning.window + learning.delay
    ):
        yield "estimate_labels", "reaches back beyond the retention"
    if rule.only_for:
        return  # It passes over the models that it does not fit, and `coverage.py` says which.
    for name in rule.models(config.models):
        yield from attribute_problems(rule, name, config.models[name])
        yield from metric_problems(rule, name, config.models[name])
        yield from time_problems(rule, name, config.models[name])


def attribute_problems(rule: Rule, name: str, model: Model) -> Iterator[_KeyProblem]:
    """The attributes and values that a rule names and the model lacks."""
    used = {"by": [a for by in rule.by for a in by], "each": rule.each, "where": rule.where}
    used |= {"control_for": rule.control_for, "search.within": rule.within}
    for key, attributes in used.items():
        for attribute in attributes:
            if attribute not in model.dimensions:
                fix = suggest(attribute, model.dimensions)
                if "*" in rule.model:
                    fix += '; or list the models that have it instead of "*"'
                yield key, f"model {name} has no attribute {quote(attribute)}; {fix}"

    named = [("where", a, value) for a, values in rule.where.items() for value in values]
    named += [("exceptions", *pair) for each in rule.exceptions for pair in each.group.items()]
    if isinstance(rule.reference, dict):
        named += [("reference", *pair) for pair in rule.reference.items()]
    for key, attribute, value in named:
        if (spec := model.attributes.get(attribute)) is None:
            continue
        if spec.bins and value not in (*spec.bin_names, UNKNOWN):
            yield key, f"{quote(value)} is not a bin of {attribute}; {suggest('', spec.bin_names)}"
        for alias, group in spec.aliases.items():
            if fold(alias) == fold(value) != fold(group):
                yield key, f"{quote(value)} is counted as {quote(group)}; write that instead"


def metric_problems(rule: Rule, name: str, model: Model) -> Iterator[_KeyProblem]:
    """What would have no sound meaning for this model: in the measurement, or in its limits."""
    try:
        measurement = Measurement.bind(rule, model)
    except RefusedError as error:
        yield from ((refusal.key, refusal.in_words(name)) for refusal in error.refusals)
    else:
        yield from limit_problems(measurement, name)


def time_problems(rule: Rule, name: str, model: Model) -> Iterator[_KeyProblem]:
    """The lengths of time that do not fit the model's buckets or its wait for labels."""
    bucket = format_duration(model.bucket)
    for key, length in (
        ("window", rule.window),
        ("delay", rule.delay),
        ("baseline", rule.baseline),
        *(("estimate_labels", getattr(rule.estimate_labels, k, None)) for k in ("window", "delay")),
    ):
        if isinstance(length, int) and length % model.bucket:
            nearest = format_duration(-(-length // model.bucket) * model.bucket)
            yield key, f"must be a multiple of the bucket of model {name} ({bucket}); try {nearest}"
    least = SPAN_DIVISORS[-1] * model.bucket
    if rule.limits and rule.evidence == "significant" and rule.window < least:
        yield (
            "window",
            f"`evidence: significant` needs {SPAN_DIVISORS[-1]} buckets or more; use "
            f"{format_duration(least)} or longer for model {name}, or `evidence: observed`",
        )
    if rule.delay > model.label_wait:
        yield (
            "delay",
            f"is beyond the label_wait of model {name} ({format_duration(model.label_wait)}), "
            "after which no label is taken; shorten it or raise label_wait",
        )
