"""A model's definition, and the one list of which of its settings define its counts.

The digest that Spark sends, the stamps on stored decisions and the changes that a store refuses all
follow from the list. A setting goes by its path in `Model`, with `*` for an attribute's or a
value's name.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from fairgauge.base.times import format_duration, format_duration_or_never
from fairgauge.config.model import Model

Definition = dict[str, Any]
"""A model's settings as a user would write them, in JSON. Stores and bundles hold it."""


class OnChange(Enum):
    """What a store does when a setting that defines counts is changed."""

    REFUSE = auto()
    """The stored counts could not be read under the new setting."""
    STAMP = auto()
    """It marks the decisions that follow, and says how many were counted under the old setting."""
    ACCEPT = auto()
    """The setting picks which rows and parts there are to count, and no stored sum changes."""


DEFINES_COUNTS = {
    "bucket": OnChange.REFUSE,
    "classes": OnChange.REFUSE,
    "attributes.*.bins": OnChange.REFUSE,
    "attributes.*.probabilities": OnChange.REFUSE,
    "threshold": OnChange.STAMP,
    "decision_values": OnChange.STAMP,
    "label_values": OnChange.STAMP,
    "missing_scores": OnChange.STAMP,
    "rank.top": OnChange.STAMP,
    "rank.first": OnChange.STAMP,
    "attributes.*.aliases": OnChange.STAMP,
    "attributes.*.missing": OnChange.STAMP,
    "values.*.missing": OnChange.STAMP,
    "values.*.range": OnChange.STAMP,
    "fields.id": OnChange.ACCEPT,
    "fields.revision": OnChange.ACCEPT,
    "values.*.among": OnChange.ACCEPT,
    "values.*.actual": OnChange.ACCEPT,
}
LEAVES_COUNTS_ALONE = (
    # Where a column is found.
    "fields.model",
    "fields.model_version",
    "fields.subject",
    "fields.time",
    "fields.score",
    "fields.decision",
    "fields.label",
    "fields.label_time",
    "attributes.*.field",
    "values.*.field",
    "rank.field",
    # What the store does with counts that it is given.
    "attributes.*.max_values",
    "label_wait",
    # How counts are judged and worded.
    "favourable",
    "unlabelled",
    "rescored_every",
    "expect_decisions_every",
    "values.*.favourable",
    "values.*.unit",
)


def define(model: Model) -> Definition:
    """The definition of a model."""
    # Defaults are left out, so that a release with a new key does not look like a change.
    definition = model.model_dump(mode="json", exclude_defaults=True)
    # Directions are always given, since up to format 3 an absent one meant `positive` or `higher`.
    for section in _sections_with_a_direction(definition):
        section.setdefault("favourable", None)
    definition["bucket"] = format_duration(model.bucket)
    definition["label_wait"] = format_duration(model.label_wait)
    if model.rescored_every:
        definition["rescored_every"] = format_duration(model.rescored_every)
    if model.expect_decisions_every is not None:
        pause = format_duration_or_never(model.expect_decisions_every)
        definition["expect_decisions_every"] = pause
    if model.unlabelled:
        definition["unlabelled"]["after"] = format_duration(model.unlabelled.after)
    return definition


def defined_model(definition: Definition) -> Model:
    """The model that `define` gave a definition for."""
    settings = _stated(definition)
    if "values" in settings:
        settings["values"] = {name: _stated(value) for name, value in settings["values"].items()}
    return Model.model_validate(settings)


def counting_settings(definition: Definition, on_change: OnChange) -> dict[str, object]:
    """The settings of one kind that a definition states, by paths such as `values.apr.range`."""
    return {
        ".".join(keys): value
        for path, kind in DEFINES_COUNTS.items()
        if kind is on_change
        for keys, value in _settings_at(definition, path.split("."))
    }


def _settings_at(section: Definition, path: Sequence[str]) -> Iterator[tuple[list[str], object]]:
    """Each setting that a path with `*` matches: its keys and its value."""
    first, *rest = path
    for key, value in _stated(section).items():
        if first not in (key, "*"):
            continue
        if not rest:
            yield [key], value
            continue
        for inner_keys, inner_value in _settings_at(value, rest):
            yield [key, *inner_keys], inner_value


def _sections_with_a_direction(definition: Definition) -> list[Definition]:
    return [definition, *definition.get("values", {}).values()]


def _stated(section: Mapping[str, object]) -> Definition:
    return {key: value for key, value in section.items() if value is not None}
