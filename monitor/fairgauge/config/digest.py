"""A digest of the settings that decide a model's counts, for those who count elsewhere."""

import hashlib
import json
from typing import Any

from fairgauge.config.model import Fields, Model

_READ_AFTER_COUNTING = {
    "favourable": True,
    "label_wait": True,
    "unlabelled": True,
    "rescored_every": True,
    "expect_decisions_every": True,
}
_NOT_COUNTING: dict[str, Any] = _READ_AFTER_COUNTING | {
    # The id and the revision say which rows are one decision. The rest only locate a column.
    "fields": Fields.model_fields.keys() - {"id", "revision"},
    "attributes": {"__all__": {"field", "probabilities", "max_values"}},
    "values": {"__all__": {"field", "actual", "favourable", "unit"}},
    "rank": {"field"},
}
"""Only the exceptions are listed, so a new setting is covered unless it is added here."""


def definition_digest(model: Model) -> str:
    """Spark's state holds it. Defaults are left out, so that a new setting does not change it."""
    settings = model.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_COUNTING)
    settings["fields"] = settings.get("fields", {})
    settings["probable"] = [model.probable_attribute, *model.probability_paths]
    settings["actuals"] = sorted(model.actual_paths)
    return _digest(settings)


def released_digest(model: Model) -> str:
    """The digest of fewer settings that is in state of format 1. No other ever equals it."""
    keys = {"threshold", "bucket", "classes", "decision_values", "label_values"}
    settings = model.model_dump(mode="json", include=keys) | {"top": model.rank and model.rank.top}
    settings |= {"values": sorted(model.values), "groups": [*model.probability_paths]}
    settings |= {"bins": {name: spec.bins for name, spec in model.attributes.items()}}
    # That release could not count with these, so its counts are not those of a model with them.
    codes = {name: value.missing for name, value in model.values.items() if value.missing}
    if codes or model.missing_scores:
        settings["missing"] = [codes, model.missing_scores]
    if model.rank and model.rank.first == 0:
        settings["first_rank"] = 0
    return _digest(settings)


def is_digest_of(digest: str, model: Model) -> bool:
    return digest in (definition_digest(model), released_digest(model))


def _digest(settings: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
