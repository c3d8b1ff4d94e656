"""What the commands that read one file share: how its attributes are named."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from fairgauge.base.errors import InputError
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.config.documents import explain
from fairgauge.config.model import Attribute, Model
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.header import for_column
from fairgauge.read.values import VERSION

OneOrMany = str | Sequence[str] | None
AnyPath = str | os.PathLike[str]

_MAX_VALUES = 1000


def many(value: Any) -> list[Any]:
    """An option that may be None, one item or several, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def read_groupings(attributes: Any) -> list[list[str]]:
    """The attributes of each grouping, which is a name, a list, or names joined by commas."""
    return [
        [part.strip() for name in many(by) for part in str(name).split(",")]
        for by in many(attributes)
    ]


def attribute_columns(name: str, model: Model) -> list[str]:
    """The columns that could hold an attribute, the likeliest first."""
    return attribute_paths(name, model)[::-1]


def attribute_spec(
    name: str,
    field: str | None,
    model: Model,
    bins: Mapping[str, Sequence[object]],
    missing: Sequence[str],
) -> Attribute:
    """An attribute as the model defines it, with `--bins` and `--missing` on top."""
    usual = VERSION if name == MODEL_VERSION else Attribute(max_values=_MAX_VALUES)
    keys = model.attributes.get(name, usual).model_dump(exclude_none=True)
    if field:
        keys["field"] = field
    if name in bins:
        keys["bins"] = bins[name]
    if codes := for_column(missing, name, *attribute_paths(name, model)):
        usual_codes = Attribute(bins=(0,) if keys.get("bins") else ()).missing_values
        keys["missing"] = [*keys.get("missing", usual_codes), *codes]
    try:
        return Attribute.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"--bins {name}: {explain(error.errors()[0])[1]}") from None
