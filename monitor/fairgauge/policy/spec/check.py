"""Whether a policy fits the models and receivers that it names."""

from collections.abc import Iterator

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold, spell
from fairgauge.base.limits import MAX_MAGNITUDE
from fairgauge.base.times import format_duration
from fairgauge.config.model import Model
from fairgauge.config.service import Config
from fairgauge.measure.metrics import METRICS
from fairgauge.policy.evaluate.periods import SPAN_DIVISORS
from fairgauge.policy.spec.limits import unbreakable_limits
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


def _problems(rule: Rule, config: Config) -> Iterator[_KeyProblem]:
    for name in rule.model:
        if name != "*" and name not in config.models:
            yield "model", f"{quote(name)} is not a model; {suggest(name, config.models)}"
    receivers = [receiver.name for receiver in config.receivers]
    for name in rule.receivers or ():
        if name not in receivers:
            yield "receivers", f"{quote(name)} is not a receiver; {suggest(name, receivers)}"
    rolling = rule.baseline if isinstance(rule.baseline, int) else 0
    if config.retention and rule.window + rule.delay + rolling > config.retention:
        yield "window", f"reaches back beyond the retention of {format_duration(config.retention)}"
    learning = rule.estimate_labels
    if isinstance(learning, RollingPeriod) and 0 < (config.retention or 0) < (
        learning.window + learning.delay
    ):
        yield "estimate_labels", "reaches back beyond the retention"
    for name in rule.models(config.models):
        yield from attribute_problems(rule, name, config.models[name])
        yield from metric_problems(rule, name, config.models[name])
        yield from time_problems(rule, name, config.models[name])


def attribute_problems(rule: Rule, name: str, model: Model) -> Iterator[_KeyProblem]:
    used = {"by": [a for by in rule.by for a in by], "each": rule.each, "where": rule.where}
    used["control_for"] = rule.control_for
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
    """What would have no sound meaning for this model."""
    if why := METRICS[model.favourable_side][rule.metrics[0]].misfit(model, rule.of):
        yield "of" if rule.of else "metric", f"model {name} {why}"
        return
    known = {fold(spell(each)) for each in model.classes}
    if strangers := [each for each in rule.classes if fold(spell(each)) not in known]:
        fix = suggest(strangers[0], model.classes) if known else "list its `classes`"
        yield "class", f"model {name} has no class {quote(strangers[0])}; {fix}"
        return
    if known and known == {fold(spell(each)) for each in rule.classes}:
        yield (
            "class",
            f"names every class of model {name}, which leaves no rest to set them against",
        )
    yield from _estimation_problems(rule, name, model)
    yield from unbreakable_limits(rule, model)
    metrics = rule.metrics_for(model)
    if metrics[0].classes:
        yield from _class_direction_problems(rule, name, model)
    if (
        rule.min_ratio
        and rule.of in model.values
        and -MAX_MAGNITUDE < model.values[rule.of].range[0] < 0
        and rule.metric == "mean"
    ):
        yield "min_ratio", f"{rule.of} can be negative, so it has no ratio; use `max_difference`"
    if rule.direction == "adverse" and rule.needs_reference and not rule.is_drift:
        for metric in metrics:
            if rule.reference == ("highest" if metric.lower_is_better else "lowest"):
                yield "reference", f"nobody can do worse than the worst {metric.name}; use `best`"


def _class_direction_problems(rule: Rule, name: str, model: Model) -> Iterator[_KeyProblem]:
    wanted = {fold(spell(each)) for each in model.favourable_classes}
    named = {fold(spell(each)) for each in rule.classes}
    if rule.metric == "favourable_rate":
        if wanted and named - wanted:
            fix = "remove the key, or use selection_rate"
            yield "class", f"is not favourable in model {name}; {fix}"
        elif model.favourable_side == "negative":
            fix = "give its `favourable` the classes that people want instead of negative"
            yield "metric", f"model {name} has classes; {fix}"
    if rule.direction == "adverse":
        if not (wanted or named):
            fix = "name the `class`, or give the model `favourable`"
            yield "direction", f"not every class of model {name} can be favourable; {fix}"
        elif named & wanted and named - wanted:
            yield "direction", "`class` mixes favourable classes with others, so no way is adverse"


def _estimation_problems(rule: Rule, name: str, model: Model) -> Iterator[_KeyProblem]:
    probable = model.probable_attribute
    for key in ("where", "each", "control_for"):
        if probable in getattr(rule, key):
            yield key, f"model {name} has {probable} by probability, so it can only be in `by`"
    is_probable = "probabilities" in rule.families(model)
    if is_probable and not METRICS[model.favourable_side][rule.metrics[0]].is_linear:
        yield "metric", f"{rule.metric} needs recorded groups, and {probable} is by probability"
    if rule.estimate_labels and (model.classes or model.rank):
        yield "estimate_labels", f"model {name} has classes or ranks, not scores for a yes or no"


def time_problems(rule: Rule, name: str, model: Model) -> Iterator[_KeyProblem]:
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
