"""A monitored model: where its fields are and how its values are read."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from fairgauge.base.errors import quote, suggest
from fairgauge.base.groups import MODEL_VERSION, NOTHING, OVERFLOW, UNKNOWN, fold, is_known, spell
from fairgauge.base.limits import (
    MAX_MAGNITUDE,
    MAX_MODEL_CLASSES,
    MAX_MODEL_VALUES,
    MAX_MODEL_VERSIONS,
    MAX_PROBABLE_GROUPS,
)
from fairgauge.base.times import DAY
from fairgauge.config.documents import (
    DurationOrNever,
    KeyedError,
    Name,
    Names,
    Seconds,
    Section,
    Text,
    refuse_repeats,
)

Favourable = Literal["positive", "negative"]
Wanted = Name | Annotated[tuple[Name, ...], Field(min_length=1)]
"""What a model's `favourable` says: a side, a class or several classes."""
SCORE = "score"
"""Rules name the score as they name a value."""
EXPOSURE = "(exposure)"
"""The value that a rank gives."""
MADE_RANK = "(rank)"
"""The field of the ranks that an audit makes from scores."""


class Attribute(Section):
    """Something that decisions are grouped by, such as sex or age: where and how it is read."""

    field: Name | None = None
    """A column or dotted path. By default: the name under `attributes`, then at the top level."""
    aliases: dict[str, Name] = {}
    """Other spellings of a value, such as {F: Female}."""
    bins: tuple[FiniteFloat, ...] = ()
    """Edges that turn a number into a group. A bin holds its lower edge."""
    missing: tuple[Text, ...] | None = None
    """Values that mean "not known". By default `unknown`, and for binned numbers also `NA`."""
    max_values: Annotated[int, Field(ge=1, le=100_000)] = 50
    """Further values are counted as (overflow)."""
    probabilities: dict[Name, Name] = {}
    """For groups that are estimated: where each group's probability is found."""

    @model_validator(mode="after")
    def _probabilities_fit(self) -> Self:
        if len(self.probabilities) == 1 or len(self.probabilities) > MAX_PROBABLE_GROUPS:
            raise KeyedError("probabilities", f"must name from 2 to {MAX_PROBABLE_GROUPS} groups")
        if self.probabilities and self.bins:
            raise KeyedError("probabilities", "cannot be used with bins; keep one of them")
        for names in ([*map(fold, self.probabilities)], [*self.probabilities.values()]):
            refuse_repeats(("probabilities",), names)
        if not is_known(self.probabilities):
            raise KeyedError("probabilities", f"must not name {UNKNOWN} or {OVERFLOW}")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(low >= high for low, high in pairwise(self.bins)):
            raise KeyedError("bins", "must rise, such as [25, 40]")
        if len(self.bins) >= self.max_values:
            raise KeyedError("max_values", f"must be at least {len(self.bins) + 1}, one per bin")
        if self.bins and self.aliases:
            raise KeyedError("aliases", "cannot be used with bins; keep one of them")
        meanings: dict[str, str] = {}
        for alias, value in self.aliases.items():
            if meanings.setdefault(fold(spell(alias)), fold(value)) != fold(value):
                raise KeyedError(
                    ("aliases", alias), "has two meanings, since letter case is ignored"
                )
        return self

    @property
    def missing_values(self) -> tuple[str, ...]:
        usual = ("unknown", *NOTHING) if self.bins else ("unknown",)
        return usual if self.missing is None else self.missing

    @property
    def bin_names(self) -> list[str]:
        edges = [spell(edge) for edge in self.bins]
        if not edges:
            return []
        return [f"<{edges[0]}", *(f"{a}-{b}" for a, b in pairwise(edges)), f">={edges[-1]}"]


class BinaryCoding(Section):
    """The values that mean a positive and a negative decision or label."""

    positive: Annotated[Names, Field(min_length=1)]
    negative: Annotated[Names, Field(min_length=1)]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        positive = {fold(spell(value)) for value in self.positive}
        for value in self.negative:
            if fold(spell(value)) in positive:
                raise KeyedError("negative", f"{quote(value)} is also listed as positive")
        return self


class Fields(Section):
    """The column or dotted path at which each key of an event is found."""

    model: Name = "model"
    model_version: Name = "model_version"
    id: Annotated[Names, Field(min_length=1)] = ("id",)
    subject: Name = "subject"
    time: Name = "time"
    score: Name = "score"
    decision: Name = "decision"
    label: Name = "label"
    label_time: Name = "label_time"
    revision: Name | None = None
    """A number or a time. The parts of the event with the highest one win."""


class Unlabelled(Section):
    """What silence means: decisions older than `after` with no label are read as `label`."""

    after: Seconds
    label: Annotated[int, Field(ge=0, le=1)]
    among: Literal["positive", "negative", "all"] = "all"


class Value(Section):
    """A number that comes with a decision, or in its place: a rate, a limit or a price."""

    field: Name | None = None
    """A column or dotted path. By default, the value's name."""
    actual: Name | None = None
    """Where the true number is found. Like a label, it may come late and be corrected."""
    favourable: Literal["higher", "lower"] | None = None
    """Which way is better for the person. It is never assumed."""
    range: tuple[FiniteFloat, FiniteFloat] = (-MAX_MAGNITUDE, MAX_MAGNITUDE)
    """The least and the greatest number that is accepted, for the value and its actual."""
    missing: tuple[Text, ...] = ()
    """Codes that mean "there is none", such as 1111 or Exempt. They are read as an empty cell."""
    among: Literal["all", "positive", "negative", "some"] = "all"
    """The decisions that must have it. With `some`, none is missed."""
    unit: Name | None = None
    """For sentences, such as `points` or `USD`."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.range[0] >= self.range[1]:
            raise KeyedError("range", "must rise, such as [0, 1]")
        if max(map(abs, self.range)) > MAX_MAGNITUDE:
            raise KeyedError("range", f"must lie within {MAX_MAGNITUDE:g} of 0")
        return self


def value_number(name: str) -> int:
    """The number under which a value is stored. Stores depend on it, so it never changes."""
    return 1 + zlib.crc32(name.encode()) // 8


class Rank(Section):
    """The ranks of a model that puts candidates in order."""

    field: Name = "rank"
    """Where a candidate's place in its ranking is found."""
    first: Annotated[int, Field(ge=0, le=1)] = 1
    """The best rank."""
    top: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """So many of the best ranks are positive decisions."""


def _names_as_keys(value: Any) -> Any:
    """Let a mapping whose settings are all defaults be written as a list of its names."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in value}
    return value


class Model(Section):
    """A monitored model: where its fields are, how they are read, and how long they are kept."""

    threshold: FiniteFloat | None = None
    """A score at or above it is a positive decision."""
    favourable: Wanted | None = None
    """What people want: `positive`, `negative` for fraud or risk flags, or some of the classes."""
    decision_values: BinaryCoding | None = None
    label_values: BinaryCoding | None = None
    missing_scores: tuple[Text, ...] = ()
    """Codes that mean "there is no score", such as 9999. They are read as an empty cell."""
    fields: Fields = Fields()
    attributes: Annotated[
        dict[Name, Attribute],
        BeforeValidator(_names_as_keys, dict[Name, Attribute | None] | list[Name]),
    ] = {}
    bucket: Annotated[Seconds, Field(gt=0)] = 3600
    """The time resolution of the counts. It cannot change once the model is in the store."""
    label_wait: Annotated[Seconds, Field(gt=0)] = 400 * DAY
    """How long a decision is kept for its label."""
    unlabelled: Unlabelled | None = None
    values: Annotated[
        dict[Name, Value], BeforeValidator(_names_as_keys, dict[Name, Value | None] | list[Name])
    ] = {}
    classes: Names = ()
    """For a decision that is one of several, not yes or no. Labels use the same classes."""
    rank: Rank | None = None
    rescored_every: Annotated[Seconds, Field(gt=0)] | None = None
    """For a model that judges the same people again and again: how often it does."""
    expect_decisions_every: DurationOrNever | None = None
    """After this long without a decision, nothing is `ok`. By default it is learnt."""

    @model_validator(mode="after")
    def _favourable_fits(self) -> Self:
        if self.classes:
            classes = {fold(spell(name)) for name in self.classes}
            for name in self.favourable_classes:
                if fold(spell(name)) not in classes:
                    fix = suggest(name, self.classes)
                    raise KeyedError("favourable", f"{quote(name)} is not a class; {fix}")
            if classes == {fold(spell(name)) for name in self.favourable_classes}:
                raise KeyedError("favourable", "names every class; name those that people want")
        elif isinstance(self.favourable, tuple):
            raise KeyedError("favourable", "can be a list only for a model with `classes`")
        elif self.favourable not in (None, *get_args(Favourable)):
            fix = suggest(str(self.favourable), get_args(Favourable))
            raise KeyedError("favourable", f"must be positive or negative; {fix}")
        return self

    @model_validator(mode="after")
    def _one_kind_of_decision(self) -> Self:
        ruled_out = {
            "classes": ("rank", "threshold", "decision_values", "label_values", "unlabelled"),
            "rank": ("threshold", "decision_values"),
        }
        for kind, keys in ruled_out.items():
            for key in keys:
                if getattr(self, kind) and getattr(self, key) is not None:
                    raise KeyedError(key, f"cannot be used with `{kind}`; keep one of them")
        if len(self.classes) == 1 or len(self.classes) > MAX_MODEL_CLASSES:
            raise KeyedError("classes", f"must list from 2 to {MAX_MODEL_CLASSES} classes")
        refuse_repeats(("classes",), [fold(spell(name)) for name in self.classes])
        return self

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if len(self.values) > MAX_MODEL_VALUES:
            raise KeyedError("values", f"a model may have at most {MAX_MODEL_VALUES}")
        taken = {value_number(EXPOSURE)}
        has_sides = not self.classes and (self.rank is None or self.rank.top is not None)
        for name, value in self.values.items():
            if value_number(name) in taken:
                raise KeyedError(("values", name), "cannot be stored under this name; use another")
            taken.add(value_number(name))
            if value.actual == (value.field or name):
                raise KeyedError(("values", name, "actual"), "must not be the value's own field")
            if value.among in ("positive", "negative") and not has_sides:
                why = "this model's decisions are not yes or no; use `all` or `some`"
                raise KeyedError(("values", name, "among"), why)
        return self

    @model_validator(mode="after")
    def _attribute_names(self) -> Self:
        for name in self.attributes:
            if name == MODEL_VERSION:
                raise KeyedError(
                    ("attributes", name), "is always counted; map it under `fields` instead"
                )
            if "," in name:
                raise KeyedError(
                    ("attributes", name), "must not hold a comma; name the column with `field`"
                )
        return self

    @model_validator(mode="after")
    def _one_probable_attribute(self) -> Self:
        for name, spec in self.attributes.items():
            if spec.probabilities and (self.rank or name != self.probable_attribute):
                why = "`rank`" if self.rank else f"those of {self.probable_attribute}"
                raise KeyedError(
                    ("attributes", name, "probabilities"), f"cannot be used with {why}"
                )
        return self

    @property
    def favourable_classes(self) -> tuple[str, ...]:
        """The classes that people want, if the model has classes and says which."""
        if not self.classes or self.favourable is None:
            return ()
        if isinstance(self.favourable, tuple):
            return self.favourable
        is_a_class = fold(self.favourable) in {fold(spell(name)) for name in self.classes}
        is_a_side = self.favourable in get_args(Favourable) and not is_a_class
        return () if is_a_side else (self.favourable,)

    @property
    def has_direction(self) -> bool:
        """Whether it is known which decisions people want. A given rank says so, but no score."""
        if self.classes:
            return bool(self.favourable_classes)
        has_given_ranks = self.rank is not None and self.rank.field != MADE_RANK
        return self.favourable is not None or has_given_ranks

    @property
    def favourable_side(self) -> Favourable:
        """The side that figures are given for. It is no claim about what people want."""
        is_negative = self.favourable == "negative" and not self.favourable_classes
        return "negative" if is_negative else "positive"

    @property
    def probable_attribute(self) -> str | None:
        """The attribute whose groups may be given by probability."""
        return next((name for name, spec in self.attributes.items() if spec.probabilities), None)

    @property
    def probability_paths(self) -> dict[str, str]:
        """The path of each group's probability, in the order in which the store holds them."""
        name = self.probable_attribute
        return dict(sorted(self.attributes[name].probabilities.items())) if name else {}

    @property
    def dimensions(self) -> tuple[str, ...]:
        """What the counts can be split by."""
        return (*self.attributes, MODEL_VERSION)

    @property
    def value_paths(self) -> dict[str, str]:
        return {name: value.field or name for name, value in self.values.items()}

    @property
    def actual_paths(self) -> dict[str, str]:
        return {name: value.actual for name, value in self.values.items() if value.actual}

    @property
    def deciding_paths(self) -> list[str]:
        """The paths that make an event a decision. An event without any adds to another."""
        decision_paths = (
            [self.rank.field] if self.rank else [self.fields.decision, self.fields.score]
        )
        return [*decision_paths, *self.value_paths.values()]

    @property
    def outcome_paths(self) -> list[str]:
        """The paths of the label and the actuals."""
        return [self.fields.label, *self.actual_paths.values()]

    @property
    def number_paths(self) -> list[str]:
        rank = [self.rank.field] if self.rank else []
        others = self.value_paths, self.actual_paths, self.probability_paths
        return [self.fields.score, *rank, *(path for paths in others for path in paths.values())]


class GroupNames:
    """The values that have a group of their own: the first `max_values`, as first spelt."""

    def __init__(self, model: Model) -> None:
        self._limits = {name: spec.max_values for name, spec in model.attributes.items()}
        self._shown: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def find(self, attribute: str, value: str) -> str | None:
        """The value's group, or None if it is new and there is room for it."""
        spellings, folded = self._shown[attribute], fold(value)
        if folded in spellings:
            return spellings[folded]
        is_full = len(spellings) >= self._limits.get(attribute, MAX_MODEL_VERSIONS)
        return OVERFLOW if is_full or folded == OVERFLOW else None

    def add(self, attribute: str, value: str) -> None:
        self._shown[attribute][fold(value)] = value


def with_fields(models: Mapping[str, Model], fields: Fields) -> dict[str, Model]:
    """Some models as a topic or source reads them: with the keys that its own `fields` set."""
    overrides = fields.model_dump(exclude_unset=True)
    return {
        name: model.model_copy(update={"fields": model.fields.model_copy(update=overrides)})
        for name, model in models.items()
    }
