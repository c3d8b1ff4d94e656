"""The options that `diagnose` and `experiment` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from fairgauge.base.errors import InputError
from fairgauge.base.groups import spell
from fairgauge.config.model import Model
from fairgauge.read.documents import load_config
from fairgauge.read.tables.arguments import AnyPath, OneOrMany, many
from fairgauge.read.tables.coding import Coding
from fairgauge.read.tables.table import FileOptions

_LARGEST_SEED = 2**31 - 1


class DataKeywords(TypedDict, total=False):
    """How to read the data. See docs/diagnosis.md."""

    positive: Any
    negative: Any
    drop: OneOrMany
    keep: OneOrMany
    categorical: OneOrMany
    bins: Mapping[str, Sequence[float]] | None
    missing: OneOrMany
    config: AnyPath | None
    model: str | None
    encoding: str
    sheet: str | None
    decimal: str | None


@dataclass(frozen=True)
class DataOptions:
    """The options that say what each column is."""

    drop: Sequence[str]
    keep: Sequence[str]
    categorical: Sequence[str]
    bins: Mapping[str, Sequence[object]]
    missing: Sequence[str]
    coding: Coding
    model: Model
    file_options: FileOptions
    attributes: Sequence[str] = ()
    """Read as groups, and no feature unless in `keep` or `segments`."""
    roles: Mapping[str, str | None] = field(default_factory=dict)
    """The columns of `label`, `decision`, `score` and `split`. None: its usual one, if there."""
    segments: Sequence[str] = ()
    needed: Sequence[str] | None = None
    """Exactly these are the features, because a trained model takes them."""


def read_settings(keywords: DataKeywords) -> tuple[str | None, DataOptions]:
    """The model's name, and the options for reading. The caller adds attributes and roles."""
    if unexpected := keywords.keys() - DataKeywords.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unexpected)!r}")
    name, model = keywords.get("model"), Model()
    if (config := keywords.get("config")) is not None:
        name, model = load_config(Path(config)).model(name)

    def texts(key: str) -> list[str]:
        return [*map(spell, many(keywords.get(key)))]

    drop, keep, categorical = (
        [part.strip() for text in texts(key) for part in text.split(",")]
        for key in ("drop", "keep", "categorical")
    )
    model_values = {"decision": model.decision_values, "label": model.label_values}
    coding, bins = (
        Coding(texts("positive"), texts("negative"), model_values),
        keywords.get("bins") or {},
    )
    encoding = keywords.get("encoding", "utf-8-sig")
    options = FileOptions(encoding, keywords.get("sheet"), None, keywords.get("decimal"))
    return name, DataOptions(
        drop, keep, categorical, bins, texts("missing"), coding, model, options
    )


def check_seed(seed: object) -> int:
    if not str(seed).isdecimal() or int(str(seed)) > _LARGEST_SEED:
        raise InputError(f"--seed takes a whole number from 0 to {_LARGEST_SEED:,}")
    return int(str(seed))
