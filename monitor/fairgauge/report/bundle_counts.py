"""The files of a bundle that hold one model's counts, and what the guards read beside them."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import COLUMNS, TABLES, Family
from fairgauge.counts.feed_health import FeedHealth, as_series
from fairgauge.counts.losses import LossBreakdown
from fairgauge.counts.volumes import VOLUME_COLUMNS, AcceptedLevel, Volumes


def counts_as_files(counts: Counts, number: int) -> dict[str, bytes]:
    """The files by name. `number` is the model's in the bundle."""
    files = {
        f"{table}-{number}.csv": _sums_as_csv(counts, family)
        for family, table in TABLES.items()
        if family == "outcomes" or len(counts.rows(family))
    }
    files[f"signs-{number}.json"] = _feed_health_as_json(counts.feed_health)
    if counts.volumes:
        files[f"volumes-{number}.json"] = _volumes_as_json(counts.volumes)
    return files


def read_counts(
    files: Mapping[str, bytes], number: int, cells: Sequence[Cell], has_feed_health: bool
) -> Counts:
    """The counts that `counts_as_files` wrote, in this format or an earlier one."""
    names = {family: f"{table}-{number}.csv" for family, table in TABLES.items()}
    rows = {
        family: _read_sums(files[name], family) for family, name in names.items() if name in files
    }
    feed_health = (
        _read_feed_health(files[f"signs-{number}.json"]) if has_feed_health else FeedHealth()
    )
    volumes_text = files.get(f"volumes-{number}.json")
    volumes = _read_volumes(volumes_text) if volumes_text else None
    return Counts([*cells], feed_health=feed_health, volumes=volumes).with_rows(rows)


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


def _feed_health_as_json(feed_health: FeedHealth) -> bytes:
    return json.dumps(asdict(feed_health), default=np.ndarray.tolist).encode()


def _read_feed_health(text: bytes) -> FeedHealth:
    stated = json.loads(text)
    stated["lost"] = {part: as_series(rows) for part, rows in stated["lost"].items()}
    if "loss_breakdown" in stated:
        stated["loss_breakdown"] = LossBreakdown.from_json(stated["loss_breakdown"])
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
