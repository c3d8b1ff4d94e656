"""Tells a pipe's or a query's rows by what they hold, since their order may change at each read."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.read.events.fingerprints import DIGEST_LENGTH, mixed
from fairgauge.read.raw import RawBatch


def digest_in_order(prints: Iterable[Ints]) -> str:
    """A digest of some rows' fingerprints, for rows whose ids are made of it and their numbers."""
    whole = hashlib.sha256()
    for piece in prints:
        whole.update(piece.astype("<i8").tobytes())
    return whole.hexdigest()[:DIGEST_LENGTH]


def digest_in_any_order(prints: Iterable[Ints]) -> str:
    """A digest of some rows' fingerprints that is the same however the rows are sorted."""
    rows = total = 0
    for piece in prints:
        # A fingerprint is a sum over columns. Unmixed, two rows could swap their labels unseen.
        total += int(mixed(piece.view(np.uint64)).sum(dtype=np.uint64))
        rows += len(piece)
    return hashlib.sha256(f"{rows} {total % 2**64}".encode()).hexdigest()[:DIGEST_LENGTH]


class StandInIds:
    """Ids for the lost rows that have none, made of what they hold and not of their lines.

    So a row is lost once, however often and in whatever place it is read. Use one for each pass.
    """

    def __init__(self, fingerprints: Callable[[RawBatch], Ints]) -> None:
        self._fingerprints, self._seen = fingerprints, Counter[int]()
        self._ids: dict[int, str] = {}
        self._batch: RawBatch | None = None
        self._prints: Ints = np.zeros(0, np.int64)

    def __call__(self, raw: RawBatch, row: int) -> str:
        if (line := raw.positions.item(row)) not in self._ids:
            if raw is not self._batch:
                self._batch, self._prints = raw, self._fingerprints(raw)
            self._seen[fingerprint := self._prints.item(row)] += 1
            self._ids[line] = f"lost row:{fingerprint % 2**64:x}:{self._seen[fingerprint]}"
        return self._ids[line]
