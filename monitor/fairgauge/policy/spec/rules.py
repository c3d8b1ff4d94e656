"""The policy file: what compliance writes."""

import re
from collections.abc import Collection, Iterable
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainValidator,
    Tag,
    WithJsonSchema,
    model_validator,
)

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import MODEL_VERSION, is_known
from fairgauge.base.times import DAY
from fairgauge.config.documents import (
    Duration,
    DurationOrNever,
    Instant,
    KeyedError,
    Name,
    Names,
    OneOrMany,
    Seconds,
    Section,
    Text,
    refuse_repeats,
)
from fairgauge.config.model import SCORE
from fairgauge.config.service import Receiver, Severity
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.metrics import ALIASES, COMBINED, METRICS, metric_names, title
from fairgauge.measure.protocol import Metric
from fairgauge.policy.measurement.refusals import rule_refusals
from fairgauge.policy.spec.kinds import ModelKind


class Limit(NamedTuple):
    """The words for one kind of limit. Where its key starts with `min`, higher is stricter."""

    noun: str
    bound: str
    demand: str


LIMITS = {
    "min_ratio": Limit("ratio", "ratio of at least", "requires"),
    "max_difference": Limit("gap", "gap of at most", "allows a gap of"),
    "max_standardized_difference": Limit(
        "standardized gap", "standardized gap of at most", "allows a standardized gap of"
    ),
    "min": Limit("floor", "at least", "requires at least"),
    "max": Limit("ceiling", "at most", "allows at most"),
    "max_change": Limit("drift", "change of at most", "allows a change of"),
}
ALERT_LABELS = ("alertname", "policy", "model", "segment", "by", "group", "severity", "kind")
PREVIOUS_VERSION = "previous_version"
_OF_GAPS = ("min_ratio", "max_difference", "max_standardized_difference")
REST = "rest"
"""The `reference` under which a search's subgroups are judged. No policy file can give it."""
_REFERENCES = ("best", "highest", "lowest", "largest", "overall")


def _share(value: object) -> Fraction:
    """A share as a fraction, so that a rate exactly on a limit is seen to be so."""
    text = str(value).strip()
    if not re.fullmatch(r"[\d.]{1,20}([eE]-\d{1,2})?", text) or text.count(".") > 1 or text == ".":
        raise InputError(f"{quote(value)} must be a number from 0 to 1, such as 0.8 for 80%")
    if Fraction(text) > 1:
        raise InputError(f"{quote(value)} {_not_a_share(Fraction(text))}")
    return Fraction(text)


def _not_a_share(number: Fraction) -> str:
    if 1 < number < 100:
        return f"must be from 0 to 1: write {float(number):g}% as {float(number / 100):g}"
    return "must be from 0 to 1: write 80% as 0.8, 5 points as 0.05"


def _number(value: object) -> Fraction:
    text = str(value).strip()
    if not re.fullmatch(r"[-+]?(\d{1,20}(\.\d{0,20})?|\.\d{1,20})([eE][-+]?\d{1,2})?", text):
        raise InputError(f"{quote(value)} must be a plain number, such as 0.8 for 80%")
    return Fraction(text)


def _metric(name: str) -> str:
    if name.lower() not in metric_names():
        raise InputError(f"{quote(name)} is not a metric; {suggest(name, metric_names())}")
    return ALIASES.get(name.lower(), name.lower())


def _reference(value: Any) -> Any:
    if isinstance(value, dict) and value and all(isinstance(v, str) for v in value.values()):
        return value
    if isinstance(value, str) and value in _REFERENCES:
        return value
    raise InputError(f"must be {', '.join(_REFERENCES)}, or values such as {{race: White}}")


def _grouping(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({part.strip() for name in names for part in name.split(",")}))


Share = Annotated[
    Fraction, PlainValidator(_share), WithJsonSchema({"type": "number", "minimum": 0, "maximum": 1})
]
Number = Annotated[Fraction, PlainValidator(_number), WithJsonSchema({"type": "number"})]
Group = dict[Name, Text]
Grouping = Annotated[Names, Field(min_length=1), AfterValidator(_grouping)]


class FixedPeriod(Section):
    """A period between two dates."""

    start: Instant = Field(alias="from")
    end: Instant = Field(alias="to")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start >= self.end:
            raise KeyedError("to", "must be after `from`")
        return self


def _kind_of_baseline(value: Any) -> str:
    if isinstance(value, dict | FixedPeriod):
        return "[fixed]"
    # A length of time has a digit, so any other word is a try at `previous_version`.
    is_a_word = isinstance(value, str) and not re.search(r"\d", value)
    return "[version]" if is_a_word else "[rolling]"


def _previous_version(word: str) -> str:
    if word != PREVIOUS_VERSION:
        raise InputError(
            f"{quote(word)} must be {PREVIOUS_VERSION}, a length of time such as 30d, or a period "
            "with `from` and `to`"
        )
    return word


Baseline = Annotated[
    Annotated[FixedPeriod, Tag("[fixed]")]
    | Annotated[Seconds, Field(gt=0), Tag("[rolling]")]
    | Annotated[Literal["previous_version"], BeforeValidator(_previous_version), Tag("[version]")],
    Discriminator(_kind_of_baseline),
]


class RollingPeriod(Section):
    """A period of length `window` that ends `delay` before the present."""

    window: Annotated[Seconds, Field(gt=0)]
    delay: Seconds


def _kind_of_period(value: Any) -> str:
    is_rolling = isinstance(value, dict) and value.keys() & {"window", "delay"}
    return "[rolling]" if is_rolling or isinstance(value, RollingPeriod) else "[fixed]"


Learning = Annotated[
    Annotated[FixedPeriod, Tag("[fixed]")] | Annotated[RollingPeriod, Tag("[rolling]")],
    Discriminator(_kind_of_period),
]


class Exemption(Section):
    """A group whose breaches are recorded but not notified, until a date."""

    group: Group
    until: Instant
    reason: Annotated[str, Field(min_length=1)]


class Search(Section):
    """A search of the intersections of the attributes in `by`, in place of judging each group."""

    within: Annotated[Names, AfterValidator(_grouping)] = ()
    """The attributes whose values are segments. People are compared only inside a segment."""
    depth: Annotated[int, Field(ge=1, le=6)] = 3
    """The most conditions that a subgroup has, with those of its segment."""


class Rule(Section):
    """A metric, the groups to measure it for, its limits, and what to do about a breach."""

    name: Name
    model: Annotated[Names, Field(min_length=1)]
    """A name, a list, or "*" for every model."""
    only_for: ModelKind | None = None
    """With `model: "*"`: watch the models of this kind, and pass over the others."""
    metric: Annotated[str, AfterValidator(_metric), WithJsonSchema({"enum": metric_names()})]
    of: Name | None = None
    """For the means: one of the model's values, or `score`."""
    classes: Names = Field((), alias="class")
    """For a model with classes: those that are set against the rest. By default, each in turn."""
    by: Annotated[tuple[Grouping, ...], OneOrMany()] = ()
    """The groupings. A list inside the list is an intersection."""
    where: dict[Name, Annotated[Names, Field(min_length=1)]] = {}
    """Count only decisions with these values."""
    each: Annotated[Names, AfterValidator(_grouping)] = ()
    """Judge every value of these attributes on its own."""
    control_for: Annotated[Names, AfterValidator(_grouping)] = ()
    """Compare groups only among people who are alike in these attributes."""
    search: Search | None = None
    """Look for a subgroup that is worse off than the rest of its segment."""
    window: Annotated[Seconds, Field(gt=0)]
    delay: Seconds = 0
    """End the window this long ago, so that its labels have arrived."""
    estimate_labels: Learning | None = None
    """Estimate the window's labels from its scores, as learnt in a period with mature labels."""
    estimator: Estimator = "linear"
    """For groups that are given by probability."""

    min_ratio: Share | None = None
    """The group's rate over the reference's must lie between this and its inverse."""
    max_difference: Number | None = None
    """The largest gap between the group's rate and the reference's."""
    max_standardized_difference: Number | None = None
    """The largest gap in means, in everyone's standard deviations."""
    min: Number | None = None
    max: Number | None = None
    baseline: Baseline | None = None
    """A fixed period, a length of time just before the window, or `previous_version`."""
    max_change: Number | None = None
    """How far the gap (without `by`, the value) may move, or a version's shortfall grow."""

    reference: Annotated[
        str | Group,
        BeforeValidator(_reference),
        WithJsonSchema({"anyOf": [{"enum": [*_REFERENCES]}, {"type": "object"}]}),
    ] = "best"
    direction: Literal["both", "adverse"] = "both"
    """`adverse`: only a group that does worse than the reference, or a gap that grows."""
    min_group_size: Annotated[int, Field(ge=0, le=10**12)] = 30
    min_group_share: Share = Fraction(0)
    min_label_coverage: Share = Fraction(9, 10)
    max_unknown_share: Share = Fraction(1, 2)
    max_rejected_share: Share = Fraction(1, 100)
    """With more of the window's decisions lost as unreadable, `ok` becomes `unknown`."""
    max_lag: Duration = 300
    """While the Kafka reader is further behind than this, `ok` becomes `unknown`."""
    evidence: Literal["significant", "observed"] = "significant"
    """`significant` allows for chance; `observed` is the plain comparison."""
    false_alerts_per_year: Annotated[float, Field(ge=1e-6, le=365)] = 1

    unknown_for: DurationOrNever = DAY
    """Notify when a grouping could not be judged for this long."""
    exceptions: tuple[Exemption, ...] = ()
    """Groups that are judged and recorded, but not notified."""
    hold: Duration = Field(0, alias="for")
    """How long a breach must last before the alert fires."""
    severity: Severity = "warning"
    labels: dict[str, Text] = {}
    receivers: Names | None = None
    """By default, all."""

    @property
    def limits(self) -> dict[str, Fraction]:
        return {key: limit for key in LIMITS if (limit := getattr(self, key)) is not None}

    @property
    def metrics(self) -> tuple[str, ...]:
        return COMBINED.get(self.metric, (self.metric,))

    @property
    def title(self) -> str:
        return title(self.metric, self.of, self.classes, self.estimate_labels is not None)

    @property
    def _first_metric(self) -> Metric:
        return METRICS["positive"][self.metrics[0]]

    @property
    def attributes(self) -> list[str]:
        """Every attribute that it names."""
        names = *self.each, *self.where, *self.grouped, *self.control_for, *self.within
        return [*dict.fromkeys(names)]

    @property
    def grouped(self) -> list[str]:
        """The attributes in `by`."""
        return [*dict.fromkeys(name for grouping in self.by for name in grouping)]

    @property
    def within(self) -> tuple[str, ...]:
        return self.search.within if self.search else ()

    @property
    def is_of_search(self) -> bool:
        """Whether it is a search, or judges what one has found."""
        return self.search is not None or self.reference == REST

    def for_subgroup(self, segment: Iterable[str], group: Iterable[str]) -> "Rule":
        """The plain rule that judges a search's subgroups with conditions on these attributes.

        Whatever part of `within` they leave open is controlled for.
        """
        each = tuple(sorted(segment))
        control = sorted({*self.control_for, *self.within} - {*each})
        keys = {"by": (tuple(sorted(group)),), "each": each, "control_for": tuple(control)}
        return self.model_copy(update={**keys, "search": None, "reference": REST})

    def could_find(self, segment: Collection[str], group: Collection[str]) -> bool:
        """Whether it searches subgroups with conditions on these attributes."""
        if not (self.search and group) or len(segment) + len(group) > self.search.depth:
            return False
        return {*segment} <= {*self.within} and {*group} <= {*self.grouped}

    def attributes_in(self, grouping: Iterable[str]) -> frozenset[str]:
        """The attributes that the table of one grouping reads. A search reads all of its own."""
        if self.search:
            return frozenset(self.attributes)
        return frozenset((*self.each, *self.where, *grouping, *self.control_for))

    @property
    def reads_labels(self) -> bool:
        """Whether it needs the labels of its own window."""
        return bool(self._first_metric.needs_labels_on) and not self.estimate_labels

    @property
    def groupings(self) -> tuple[tuple[str, ...], ...]:
        """The attributes of each table. A search has a single one, which is of everyone."""
        return tuple(dict.fromkeys(() if self.search else self.by)) or ((),)

    @property
    def has_baseline(self) -> bool:
        return self.baseline is not None

    @property
    def is_drift(self) -> bool:
        """Whether its baseline is an earlier period."""
        return self.has_baseline and not self.compares_versions

    @property
    def compares_versions(self) -> bool:
        """Whether its baseline is the version of the model that each new one is replacing."""
        return self.baseline == PREVIOUS_VERSION

    @property
    def limits_shortfall(self) -> bool:
        """Whether `max_change` is on the ground that one side of a pair loses to the other."""
        return self.compares_versions and self.has_reference

    @property
    def rolling_baseline(self) -> int:
        """The length of a baseline that lies just before the window, or 0 without one."""
        return self.baseline if isinstance(self.baseline, int) else 0

    @property
    def has_reference(self) -> bool:
        """Whether verdicts set a group beside a reference."""
        return bool(self.by) and self._first_metric.has_reference

    @property
    def needs_reference(self) -> bool:
        """Whether the rule is about that comparison, and not only about bounds."""
        bounds_only = bool(self.limits) and self.limits.keys() <= {"min", "max"}
        return self.has_reference and not bounds_only

    def models(self, configured: Collection[str]) -> list[str]:
        return [name for name in configured if name in self.model or "*" in self.model]

    def is_sent_to(self, receiver: Receiver, severity: str) -> bool:
        """Whether a receiver gets the rule's alerts of a severity."""
        return (
            (self.receivers is None or receiver.name in self.receivers)
            and (not receiver.rules or self.name in receiver.rules)
            and (not receiver.severities or severity in receiver.severities)
        )

    @model_validator(mode="after")
    def _versions_are_segments(self) -> Self:
        if self.compares_versions:
            object.__setattr__(self, "each", _grouping((*self.each, MODEL_VERSION)))
        return self

    @model_validator(mode="after")
    def _named_models_are_watched(self) -> Self:
        if self.only_for and self.model != ("*",):
            why = 'picks among `model: "*"`, and a model that is named is always watched; remove it'
            raise KeyedError("only_for", why)
        return self

    @model_validator(mode="after")
    def _keys_fit_the_metric(self) -> Self:
        metric, name = self._first_metric, self.metric
        if metric.takes_of and self.of is None:
            raise KeyedError("metric", f"{name} needs `of`: one of the model's values, or score")
        if (
            not metric.takes_of
            and self.of is not None
            and (self.of, metric.reads.family) != (SCORE, "scores")
        ):
            raise KeyedError("of", f"{name} is not a mean of some value; remove the key")
        if self.classes and (not metric.is_count or name == "group_share"):
            raise KeyedError("class", f"{name} does not depend on the class; remove the key")
        if self.max_standardized_difference is not None and not metric.is_mean:
            why = f"is for means, and {name} is not one; use `max_difference`"
            raise KeyedError("max_standardized_difference", why)
        if self.min_ratio is not None and not metric.has_ratio:
            why = f"a {metric.title} can be 0 or negative, so it has no ratio; use `max_difference`"
            raise KeyedError("min_ratio", why)
        for key, limit in self.limits.items():
            shown = quote(f"{float(limit):g}")
            if not (metric.is_mean or 0 <= limit <= 1):
                raise KeyedError(key, f"{shown} {_not_a_share(limit)}")
            if limit < 0 and key not in ("min", "max"):
                raise KeyedError(key, f"{shown} must not be negative; it applies to either side")
        return self

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        if refusal := next(rule_refusals(self), None):
            raise KeyedError(refusal.key, refusal.why)
        return self

    @model_validator(mode="after")
    def _limits_make_sense(self) -> Self:
        metric = self._first_metric
        if self.has_baseline and self.max_change is None:
            raise KeyedError("baseline", "needs `max_change`, such as 0.05")
        if self.max_change is not None and not self.has_baseline:
            raise KeyedError("max_change", "needs a `baseline`, such as 30d")
        if self.has_baseline and len(self.limits) > 1:
            raise KeyedError(next(iter(self.limits)), "cannot join a drift limit; use two rules")
        if metric.is_distance and not self.has_baseline:
            raise KeyedError("metric", f"{self.metric} needs `baseline` and `max_change`")
        if metric.is_distance and self.direction == "adverse":
            raise KeyedError("direction", "a distribution has no worse side; remove the key")
        if metric.of_everyone and not self.by:
            raise KeyedError("metric", f"{self.metric} is a group's share; add `by`")
        for key in (*_OF_GAPS, "reference", "control_for"):
            if key in self.model_fields_set and not self.has_reference:
                fix = f"{self.metric} has no reference" if self.by else "add `by`"
                raise KeyedError(key, f"compares a group with a reference; {fix}")
        if metric.of_everyone and self.reference == "overall":
            why = f"everyone's {self.metric} is always 1; choose another reference"
            raise KeyedError("reference", why)
        if self.min_ratio == 0:
            raise KeyedError("min_ratio", "must be above 0, such as 0.8")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise KeyedError("min", "is above `max`; swap them")
        return self

    @model_validator(mode="after")
    def _has_a_test(self) -> Self:
        if self.evidence == "observed" or not self.limits:
            return self
        if self._first_metric.of_everyone and self.needs_reference:
            why = f"gaps in {self.metric} have no test of significance; add `evidence: observed`"
            raise KeyedError("metric", why)
        for key, limit in self.limits.items():
            has_an_end = key not in ("min", "max") or not self._first_metric.is_mean
            at_the_end = has_an_end and limit == (1 if key in ("min_ratio", "min") else 0)
            if at_the_end or self.min == self.max == limit:
                raise KeyedError(
                    key, "leaves no room to recover in; loosen it or add `evidence: observed`"
                )
        return self

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        grouped = {name for grouping in self.by for name in grouping}
        if in_both := grouped.intersection(self.each):
            why = f"{quote(min(in_both))} is also in `by`; keep it in one of them"
            raise KeyedError("each", why)
        named_reference = self.reference if isinstance(self.reference, dict) else {}
        for name, value in named_reference.items():
            if name not in grouped:
                raise KeyedError(("reference", name), f"is not in `by`; {suggest(name, grouped)}")
            if not is_known([value]):
                raise KeyedError(("reference", name), f"{value} cannot be a reference")
        for index, exception in enumerate(self.exceptions):
            groupings = [(*self.grouped, *self.within)] if self.search else self.groupings
            if not any(exception.group.keys() <= {*by, *self.each} for by in groupings):
                raise KeyedError(
                    ("exceptions", index, "group"),
                    "can match no alert; name attributes of one grouping in `by`, or of `each`",
                )
        for name in self.labels:
            if name in ALERT_LABELS:
                raise KeyedError(("labels", name), "is set by fairgauge; choose another name")
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
                raise KeyedError(("labels", name), "may hold only letters, digits and _")
        return self


class Policy(Section):
    """One version of a set of rules."""

    schema_version: Annotated[Literal["1"], WithJsonSchema({"enum": [1, "1"]})] = Field(
        alias="schema"
    )
    name: Name = Field(alias="policy")
    version: Name
    effective_from: Instant | None = None
    """Absent means always."""
    reason: str = ""
    """Why this version exists."""
    approved_by: str | None = None
    rules: Annotated[tuple[Rule, ...], Field(min_length=1)]

    def rule_named(self, name: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.name == name), None)

    @model_validator(mode="after")
    def _distinct_rules(self) -> Self:
        refuse_repeats(("rules",), [rule.name for rule in self.rules])
        return self
