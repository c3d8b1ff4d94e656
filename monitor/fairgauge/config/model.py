"""A monitored model: where its fields are and how its values are read."""

from collections import defaultdict
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from fairgauge.base.errors import quote
from fairgauge.base.groups import MODEL_VERSION, NOTHING, OVERFLOW, fold, spell
from fairgauge.base.limits import MAX_MODEL_VERSIONS
from fairgauge.base.times import DAY
from fairgauge.config.documents import KeyedError, Name, Names, Seconds, Section, Text

Favourable = Literal["positive", "negative"]


class Attribute(Section):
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

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(low >= high for low, high in pairwise(self.bins)):
            raise KeyedError("bins", "must rise, such as [25, 40]")
        if len(self.bins) >= self.max_values:
            raise KeyedError("max_values", f"must be at least {len(self.bins) + 1}, one per bin")
        if self.bins and self.aliases:
            raise KeyedError("aliases", "cannot be used with bins; keep one of them")
        seen: dict[str, str] = {}
        for alias, value in self.aliases.items():
            if seen.setdefault(fold(spell(alias)), fold(value)) != fold(value):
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


class Values(Section):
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
    """Where each key of an event is found: a column or a dotted path."""

    model: Name = "model"
    model_version: Name = "model_version"
    id: Annotated[Names, Field(min_length=1)] = ("id",)
    subject: Name = "subject"
    time: Name = "time"
    score: Name = "score"
    decision: Name = "decision"
    label: Name = "label"
    label_time: Name = "label_time"


class Unlabelled(Section):
    """What silence means: decisions older than `after` with no label are read as `label`."""

    after: Seconds
    label: Annotated[int, Field(ge=0, le=1)]
    among: Literal["positive", "negative", "all"] = "all"


def _names_as_keys(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in value}
    return value


class Model(Section):
    threshold: FiniteFloat | None = None
    """A score at or above it is a positive decision."""
    favourable: Favourable = "positive"
    """The decision that people want: `negative` for fraud or risk flags."""
    decision_values: Values | None = None
    label_values: Values | None = None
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

    @property
    def dimensions(self) -> tuple[str, ...]:
        """What the counts can be split by."""
        return (*self.attributes, MODEL_VERSION)


class GroupNames:
    """The values that have a group of their own: the first `max_values`, as first spelt."""

    def __init__(self, model: Model) -> None:
        self._limits = {name: spec.max_values for name, spec in model.attributes.items()}
        self._shown: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def find(self, attribute: str, value: str) -> str | None:
        """The value's group, or None if it is new and there is room for it."""
        known, folded = self._shown[attribute], fold(value)
        if folded in known:
            return known[folded]
        full = len(known) >= self._limits.get(attribute, MAX_MODEL_VERSIONS)
        return OVERFLOW if full or folded == OVERFLOW else None

    def add(self, attribute: str, value: str) -> None:
        self._shown[attribute][fold(value)] = value
