"""The files of a bundle that hold one model's counts, and what the guards read beside them."""

import io
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import NotRequired, TypedDict

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.counts.counts import Counts, split_key
from fairgauge.counts.families import COLUMNS, TABLES, Family
from fairgauge.counts.feed_health import FeedHealth, Lag, as_series
from fairgauge.counts.losses import LossBreakdown
from fairgauge.counts.volumes import VOLUME_COLUMNS, AcceptedLevel, Volumes


class Written(TypedDict):
    """What `bundle.json` says of one set of counts. Formats before 4 have only the first two."""

    number: int | str
    """What the names of its files end in."""
    cells: list[dict[str, str]]
    attributes: NotRequired[list[str]]
    """The only ones that its cells tell apart."""
    splits: NotRequired[list["Written"]]


def counts_as_files(counts: Counts, number: int) -> tuple[Written, dict[str, bytes]]:
    """A model's entry in `bundle.json`, and its files by name. `number` is the model's."""
    files = {f"signs-{number}.json": _as_json(counts.feed_health)}

    def add(split: Counts, suffix: int | str) -> Written:
        for family, table in TABLES.items():
            if family == "outcomes" or len(split.rows(family)):
                files[f"{table}-{suffix}.csv"] = _sums_as_csv(split, family)
        if split is not counts and (losses := split.feed_health.loss_breakdown).by_cell:
            files[f"losses-{suffix}.json"] = _as_json(losses)
        if split.volumes:
            files[f"volumes-{suffix}.json"] = _volumes_as_json(split.volumes)
        written: Written = {"number": suffix, "cells": [dict(cell) for cell in split.cells]}
        if split.attributes is not None:
            written["attributes"] = sorted(split.attributes)
        return written

    written = add(counts, number)
    if counts.splits:
        splits = enumerate(counts.splits.values(), 1)
        written["splits"] = [add(split, f"{number}-{index}") for index, split in splits]
    return written, files


def read_counts(files: Mapping[str, bytes], written: Written, has_feed_health: bool) -> Counts:
    """The counts that `counts_as_files` wrote, in this format or an earlier one."""
    signs = f"signs-{written['number']}.json"
    feed_health = _read_feed_health(files[signs]) if has_feed_health else FeedHealth()
    splits = [
        _read_split(files, split, _with_own_losses(feed_health, files, split))
        for split in written.get("splits", ())
    ]
    named = {split_key(split.attributes or ()): split for split in splits}
    return replace(_read_split(files, written, feed_health), splits=named)


def _with_own_losses(shared: FeedHealth, files: Mapping[str, bytes], split: Written) -> FeedHealth:
    """A split's health. It has a file of losses only if the attributes of some are known."""
    if text := files.get(f"losses-{split['number']}.json"):
        return replace(shared, loss_breakdown=LossBreakdown.from_json(json.loads(text)))
    return shared


def _read_split(files: Mapping[str, bytes], written: Written, feed_health: FeedHealth) -> Counts:
    names = {family: f"{table}-{written['number']}.csv" for family, table in TABLES.items()}
    rows = {
        family: _read_sums(files[name], family) for family, name in names.items() if name in files
    }
    volumes_text = files.get(f"volumes-{written['number']}.json")
    return Counts(
        [tuple(cell.items()) for cell in written["cells"]],
        feed_health=feed_health,
        volumes=_read_volumes(volumes_text) if volumes_text else None,
        attributes=frozenset(written["attributes"]) if "attributes" in written else None,
    ).with_rows(rows)


def _sums_as_csv(counts: Counts, family: Family) -> bytes:
    text = io.BytesIO()
    np.savetxt(text, counts.rows(family), "%d", ",", header=",".join(COLUMNS[family]), comments="")
    return text.getvalue()


def _read_sums(text: bytes, family: Family) -> Ints:
    header, *lines = (line.split(",") for line in text.decode().split())
    # Format 1 has fewer columns, and the others are 0.
    rows = np.zeros((len(lines), len(COLUMNS[family])), np.int64)
    columns = [COLUMNS[family].index(name) for name in header]
    rows[:, columns] = np.array(lines, np.int64).reshape(-1, len(header))
    return rows


def _as_json(value: FeedHealth | LossBreakdown) -> bytes:
    return json.dumps(asdict(value), default=np.ndarray.tolist).encode()


def _read_feed_health(text: bytes) -> FeedHealth:
    stated = json.loads(text)
    stated["lost"] = {part: as_series(rows) for part, rows in stated["lost"].items()}
    if "loss_breakdown" in stated:
        stated["loss_breakdown"] = LossBreakdown.from_json(stated["loss_breakdown"])
    stated["lags"] = tuple(Lag(**lag) for lag in stated.get("lags", ()))
    series = {key: as_series(rows) for key, rows in stated.items() if isinstance(rows, list)}
    return FeedHealth(**(stated | series))


def _volumes_as_json(volumes: Volumes) -> bytes:
    stated = {
        "columns": VOLUME_COLUMNS,
        "cells": [dict(cell) for cell in volumes.cells],
        "by_cell": volumes.by_cell.tolist(),
        "sources": volumes.sources,
        "by_source": volumes.by_source.tolist(),
        "newest": volumes.newest if math.isfinite(volumes.newest) else None,
        "known_at": volumes.known_at,
        "accepted": volumes.accepted,
    }
    return json.dumps(stated).encode()


def _read_volumes(text: bytes) -> Volumes:
    stated = json.loads(text)
    by_cell, by_source = (
        np.array(stated[key], np.int64).reshape(-1, len(VOLUME_COLUMNS))
        for key in ("by_cell", "by_source")
    )
    return Volumes(
        [tuple(cell.items()) for cell in stated["cells"]],
        by_cell,
        stated["sources"],
        by_source,
        stated["newest"] or math.inf,
        stated["known_at"],
        [AcceptedLevel(at, tuple(attributes)) for at, attributes in stated["accepted"]],
    )
