"""A digest of the settings that define a model's counts, for those who count elsewhere.

Spark's state holds it, so the digest of a given model never changes.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from fairgauge.config.definition import LEAVES_COUNTS_ALONE, Definition
from fairgauge.config.model import Model

_NAME_COLUMNS = ("attributes.*.probabilities", "values.*.actual")
"""Settings that both define counts and locate columns. The columns are left out of the digest."""


def definition_digest(model: Model) -> str:
    """The digest of every setting but those that are listed as leaving counts alone.

    Defaults are left out, so that a release with a new setting does not change it.
    """
    left_out = _as_exclusion((*LEAVES_COUNTS_ALONE, *_NAME_COLUMNS))
    settings = model.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
    settings["fields"] = settings.get("fields", {})
    settings["probable"] = [model.probable_attribute, *model.probability_paths]
    settings["actuals"] = sorted(model.actual_paths)
    return _digest(settings)


def released_digest(model: Model) -> str:
    """The digest of fewer settings that is in state of format 1. No other ever equals it."""
    keys = {"threshold", "bucket", "classes", "decision_values", "label_values"}
    settings = model.model_dump(mode="json", include=keys)
    settings["top"] = model.rank.top if model.rank else None
    settings["values"] = sorted(model.values)
    settings["groups"] = [*model.probability_paths]
    settings["bins"] = {name: spec.bins for name, spec in model.attributes.items()}
    # That release could not count with these, so its counts are not those of a model with them.
    codes = {name: value.missing for name, value in model.values.items() if value.missing}
    if codes or model.missing_scores:
        settings["missing"] = [codes, model.missing_scores]
    if model.rank and model.rank.first == 0:
        settings["first_rank"] = 0
    return _digest(settings)


def is_digest_of(digest: str, model: Model) -> bool:
    """Whether Spark's state, of any format, was counted with a model's settings."""
    return digest in (definition_digest(model), released_digest(model))


def _as_exclusion(paths: Iterable[str]) -> dict[Any, Any]:
    """Settings' paths as the nested mapping that pydantic's `exclude` takes."""
    exclusion: dict[Any, Any] = {}
    for path in paths:
        *sections, setting = path.replace("*", "__all__").split(".")
        inner = exclusion
        for section in sections:
            inner = inner.setdefault(section, {})
        inner[setting] = True
    return exclusion


def _digest(settings: Definition) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
