"""The options that `diagnose` and `experiment` share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from fairgauge.ingest.arguments import AnyPath, Names, many
from fairgauge.ingest.documents import load_config
from fairgauge.ingest.survey import FileOptions
from fairgauge.mitigate.reading import DataOptions
from fairgauge.schema.errors import InputError
from fairgauge.schema.groups import spell
from fairgauge.schema.model import Model

_LARGEST_SEED = 2**31 - 1


class DataKeywords(TypedDict, total=False):
    """How to read the data. See docs/diagnosis.md."""

    positive: Any
    negative: Any
    drop: Names
    keep: Names
    categorical: Names
    bins: Mapping[str, Sequence[float]] | None
    missing: Names
    config: AnyPath | None
    model: str | None
    encoding: str
    sheet: str | None
    decimal: str | None


def read_settings(reading: DataKeywords) -> tuple[str | None, DataOptions]:
    """The model's name, and what to read but for the attributes and the roles."""
    for key in reading.keys() - DataKeywords.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {key!r}")
    name, model = reading.get("model"), Model()
    if (config := reading.get("config")) is not None:
        name, model = load_config(Path(config)).model(name)

    def texts(key: str) -> list[str]:
        return [*map(spell, many(reading.get(key)))]

    def columns(key: str) -> list[str]:
        return [part.strip() for text in texts(key) for part in text.split(",")]

    options = FileOptions(
        reading.get("encoding", "utf-8-sig"), reading.get("sheet"), None, reading.get("decimal")
    )
    return name, DataOptions(
        (), {}, columns("drop"), columns("keep"), columns("categorical"), reading.get("bins") or {},
        texts("missing"), texts("positive"), texts("negative"), model, options,
    )  # fmt: skip


def check_seed(seed: object) -> int:
    if not str(seed).isdecimal() or int(str(seed)) > _LARGEST_SEED:
        raise InputError(f"--seed takes a whole number from 0 to {_LARGEST_SEED:,}")
    return int(str(seed))
