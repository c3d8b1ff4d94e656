"""Splits a batch into pieces that commit one by one."""

import math
from collections.abc import Iterator

import numpy as np

from fairgauge.base.arrow import from_numpy
from fairgauge.counts.events import Batch, Events


def in_pieces(batch: Batch, size: int) -> Iterator[Batch]:
    """A batch in pieces of at most `size` events or records. It must move nothing."""
    # Each piece answers for its own events, and the first for all the other rows.
    others = batch.arrived + [(model, -len(columns)) for model, columns in batch.events]
    piece = Batch(rejections=[*batch.rejections], losses=[*batch.losses], arrived=others)
    piece.unconfigured += batch.unconfigured
    piece.shared += batch.shared
    for together in (_by_rows if batch.shared else _by_model)(batch.events, size):
        if piece.events and sum(len(each) for _, each in piece.events + together) > size:
            yield piece
            piece = Batch(shared=[*batch.shared])
        piece.events += together
        piece.arrived += [(model, len(columns)) for model, columns in together]
    yield piece
    for first in range(0, len(batch.subjects), size):
        yield Batch(subjects=batch.subjects[first : first + size])


def _by_model(events: list[Events], size: int) -> Iterator[list[Events]]:
    """Events in runs of at most `size`, one model's after another's."""
    for model, columns in events:
        for first in range(0, len(columns), size):
            yield [Events(model, columns[first : first + size])]


def _by_rows(events: list[Events], size: int) -> Iterator[list[Events]]:
    """The same, but a row's events for all its models stay together, to be answered as one."""
    number_of: dict[tuple[str, int], int] = {}
    numbers = []
    for _, columns in events:
        places = zip(columns["source"].to_pylist(), columns["position"].to_pylist(), strict=True)
        numbers.append(np.array([number_of.setdefault(place, len(number_of)) for place in places]))
    rows_at_once = max(1, size // max(1, len({model for model, _ in events})))
    for run in range(math.ceil(len(number_of) / rows_at_once)):
        yield [
            Events(model, columns.filter(from_numpy(is_in_run)))
            for (model, columns), of_events in zip(events, numbers, strict=True)
            if (is_in_run := of_events // rows_at_once == run).any()
        ]
