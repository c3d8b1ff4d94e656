"""One list says which settings define counts. The digest, the store and the bundles follow it."""

import json
from typing import get_args, get_origin

import pytest

from fairgauge.base.errors import InputError
from fairgauge.config.definition import (
    DEFINES_COUNTS,
    LEAVES_COUNTS_ALONE,
    OnChange,
    define,
    defined_model,
)
from fairgauge.config.digest import definition_digest
from fairgauge.config.documents import Section
from fairgauge.config.model import Model, Value
from fairgauge.store.settings_used import stamp_of

LISTED = [*DEFINES_COUNTS, *LEAVES_COUNTS_ALONE]
CODING = {"positive": ["a"], "negative": ["b"]}
EXAMPLES = {
    "bucket": "1d",
    "classes": ["a", "b"],
    "attributes.*.bins": [40],
    "attributes.*.probabilities": {"F": "f", "M": "m"},
    "threshold": 0.5,
    "decision_values": CODING,
    "label_values": CODING,
    "missing_scores": ["999"],
    "rank.top": 3,
    "rank.first": 0,
    "attributes.*.aliases": {"f": "Female"},
    "attributes.*.missing": [],
    "values.*.missing": ["999"],
    "values.*.range": [0, 100],
    "values.*.among": "some",
    "attributes.*.max_values": 9,
    "label_wait": "2d",
    "favourable": "negative",
    "unlabelled": {"after": "9d", "label": 0},
    "rescored_every": "7d",
    "expect_decisions_every": "never",
    "values.*.favourable": "lower",
}
"""A setting that is not here takes any text."""


def sections_in(annotation, path):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation, path
    for argument in get_args(annotation):
        yield from sections_in(argument, f"{path}.*" if get_origin(annotation) is dict else path)


def settings_of(section, prefix=""):
    """The paths of a section's settings. It looks inside those that are not listed whole."""
    for name, field in section.model_fields.items():
        path = prefix + name
        inner = [] if path in LISTED else [*sections_in(field.annotation, path)]
        if not inner:
            yield path
        for inner_section, inner_path in inner:
            yield from settings_of(inner_section, f"{inner_path}.")


def without_and_with(path):
    """Two models that differ only in one setting."""
    settings = {"attributes": {"x": {}}, "values": {"x": {}}}
    *sections, key = path.replace("*", "x").split(".")
    inner = settings
    for section in sections:
        inner = inner.setdefault(section, {})
    before = Model.model_validate(settings)
    inner[key] = EXAMPLES.get(path, "elsewhere")
    return before, Model.model_validate(settings)


def test_every_setting_of_a_model_is_on_one_side_of_the_list():
    assert sorted(settings_of(Model)) == sorted(LISTED)


def test_a_new_setting_would_be_noticed():
    class RoundedValue(Value):
        digits: int = 9

    class LaterModel(Model):
        weight: str | None = None
        values: dict[str, RoundedValue] = {}

    assert {*settings_of(LaterModel)} - {*LISTED} == {"weight", "values.*.digits"}


@pytest.mark.parametrize("path", LISTED)
def test_the_digest_and_the_stamp_follow_the_list(path):
    before, after = without_and_with(path)
    assert (definition_digest(before) != definition_digest(after)) == (path in DEFINES_COUNTS)
    assert (stamp_of(before) != stamp_of(after)) == (DEFINES_COUNTS.get(path) is OnChange.STAMP)


@pytest.mark.parametrize("path", LISTED)
def test_a_definition_holds_every_setting(path):
    _, model = without_and_with(path)
    assert defined_model(json.loads(json.dumps(define(model)))) == model


def test_a_store_refuses_just_the_changes_that_the_list_says(project):
    refused = set()
    for path in LISTED:
        before, after = without_and_with(path)
        if path == "attributes.*.probabilities":  # Probabilities may be added, but not changed.
            before, after = after, before
        project.store.definitions.record({path: before}, project.now)
        try:
            project.store.definitions.changed({path: after})
        except InputError:
            refused.add(path)
    assert refused == {path for path, kind in DEFINES_COUNTS.items() if kind is OnChange.REFUSE}
