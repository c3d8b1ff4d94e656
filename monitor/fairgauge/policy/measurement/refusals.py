"""Every reason why a rule cannot be measured: settings with no sound meaning together, and size."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import MODEL_VERSION, fold, spell
from fairgauge.config.model import Model
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.overrides import RECOMMENDATION
from fairgauge.measure.protocol import Metric
from fairgauge.policy.measurement.search_refusals import search_refusals

if TYPE_CHECKING:  # A rule asks for its `rule_refusals` as it is parsed.
    from fairgauge.policy.measurement.by_rows import ByRows
    from fairgauge.policy.spec.rules import Rule

LEAST_COMPARED = 0.8
"""An `ok` needs this share of a group in strata that the reference is in too."""
MAX_TABLE_COUNTS = 2_000_000
"""For one time and period. It keeps one rule from taking the memory that all the others need."""


class TableTooLargeError(Exception):
    """A table past MAX_TABLE_COUNTS. The message says so in words that fit a verdict's reason."""


class Refusal(NamedTuple):
    """One reason, and the key of the rule that it is about."""

    key: str
    why: str
    is_of_model: bool = False
    """`why` lacks its subject, which is the model."""

    def in_words(self, model: str | None = None) -> str:
        if not self.is_of_model:
            return self.why
        return f"model {model} {self.why}" if model else f"the model {self.why}"


class RefusedError(InputError):
    """A rule that cannot be measured for a model. The message gives the first reason."""

    def __init__(self, rule: str, refusals: Sequence[Refusal]) -> None:
        super().__init__(f"rule {rule}: {refusals[0].key}: {refusals[0].in_words()}")
        self.refusals = refusals


def refusals(rule: "Rule", model: Model, by_rows: "ByRows | None" = None) -> list[Refusal]:
    """Why a rule cannot be measured for a model. With none, it can."""
    if why := METRICS[model.favourable_side][rule.metrics[0]].misfit(model, rule.of):
        return [Refusal("of" if rule.of else "metric", why, is_of_model=True)]
    return [
        *rule_refusals(rule),
        *_of_classes(rule, model),
        *_of_probable_groups(rule, model),
        *_of_estimated_labels(rule, model),
        *(by_rows.refusals(rule) if by_rows else ()),
    ]


def rule_refusals(rule: "Rule") -> Iterator[Refusal]:
    """The reasons that hold for every model."""
    if rule.search:
        yield from (Refusal(key, why) for key, why in search_refusals(rule, _metric(rule)))
    if rule.estimate_labels and not can_estimate_labels(rule):
        why = f"is for rates that need labels, such as fpr, and {rule.metric} is not one"
        yield Refusal("estimate_labels", why)
    advice = _metric(rule).recommendation
    if advice and [*map(fold, rule.where.get(RECOMMENDATION, ()))] != [advice]:
        yield Refusal("metric", f"{rule.metric} needs `where: {{{RECOMMENDATION}: {advice}}}`")
    if rule.compares_versions:
        yield from _of_versions(rule)
    if rule.control_for:
        yield from _of_strata(rule)


def can_estimate_labels(rule: "Rule") -> bool:
    """Whether the rule's metric is one that `estimate_labels` serves."""
    metric = _metric(rule)
    return metric.is_count and bool(metric.needs_labels_on) and not rule.search


def _metric(rule: "Rule") -> Metric:
    """The first of a rule's metrics, which are all of one kind."""
    return METRICS["positive"][rule.metrics[0]]


def _of_versions(rule: "Rule") -> Iterator[Refusal]:
    grouped = [name for grouping in rule.by for name in grouping]
    for key, names in (("by", grouped), ("where", rule.where), ("control_for", rule.control_for)):
        if MODEL_VERSION in names:
            why = f"`previous_version` picks the versions itself; remove {MODEL_VERSION} here"
            yield Refusal(key, why)
    if rule.estimate_labels:
        why = (
            "a new version's scores may mean anything until its own labels have come; compare "
            "the versions' decisions, or wait for labels with `delay`"
        )
        yield Refusal("estimate_labels", why)
    if rule.limits_shortfall and rule.direction == "adverse":
        why = "`previous_version` already counts only ground that is lost; remove the key"
        yield Refusal("direction", why)
    if rule.limits_shortfall and _metric(rule).of_everyone:
        why = f"{rule.metric} shows how traffic is split, and not what a version does to anyone"
        yield Refusal("metric", why)


def _of_strata(rule: "Rule") -> Iterator[Refusal]:
    if _metric(rule).of_everyone or not _metric(rule).is_linear:
        why = f"{rule.metric} cannot be averaged over strata; use `each` instead"
        yield Refusal("control_for", why)
    if rule.reference == "overall":
        why = "`control_for` compares two groups, and everyone is not another; choose a group"
        yield Refusal("reference", why)
    for key in sorted(rule.limits.keys() & {"min", "max"}):
        yield Refusal(key, "is no comparison, so `control_for` cannot apply; use two rules")
    for name in rule.control_for:
        if name in rule.each or any(name in grouping for grouping in rule.by):
            why = f"{quote(name)} is also in `by` or `each`; keep it in one of them"
            yield Refusal("control_for", why)


def _of_classes(rule: "Rule", model: Model) -> Iterator[Refusal]:
    if not rule.classes:
        return
    of_model = {fold(spell(name)) for name in model.classes}
    strangers = [name for name in rule.classes if fold(spell(name)) not in of_model]
    if strangers:
        fix = suggest(strangers[0], model.classes) if of_model else "list its `classes`"
        yield Refusal("class", f"has no class {quote(strangers[0])}; {fix}", is_of_model=True)
    elif of_model == {fold(spell(name)) for name in rule.classes}:
        why = "has no other class, which leaves no rest to set these against"
        yield Refusal("class", why, is_of_model=True)


def _of_probable_groups(rule: "Rule", model: Model) -> Iterator[Refusal]:
    attribute = model.probable_attribute
    if attribute is None:
        return
    for key in ("where", "each", "control_for"):
        if attribute in getattr(rule, key):
            why = f"has {attribute} by probability, so it can only be in `by`"
            yield Refusal(key, why, is_of_model=True)
    if rule.search and (attribute in rule.within or rule.grouped == [attribute]):
        why = f"has {attribute} by probability, and a search needs recorded groups and segments"
        yield Refusal("search", why, is_of_model=True)
    if any(attribute in grouping for grouping in rule.by) and not _metric(rule).is_linear:
        why = f"{rule.metric} needs recorded groups, and {attribute} is by probability"
        yield Refusal("metric", why)


def _of_estimated_labels(rule: "Rule", model: Model) -> Iterator[Refusal]:
    if rule.estimate_labels and (model.classes or model.rank):
        why = "has classes or ranks, not scores for a yes or no"
        yield Refusal("estimate_labels", why, is_of_model=True)
