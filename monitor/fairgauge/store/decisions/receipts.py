"""Enters what became of a batch's events in the receipts of their sources."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import to_codes
from fairgauge.counts.events import Receipt


class EventResults(NamedTuple):
    """What became of each of one model's events."""

    events: pa.RecordBatch
    is_own: Bools
    """False for a spare event, which is in the receipt as another model's."""
    changed: Bools
    conflicts: Bools
    replaced: Bools


def add_to_receipts(results: Collection[EventResults], receipts: Mapping[str, Receipt]) -> None:
    """Enter events that each came in a row of their own."""
    for events, is_own, changed, conflicts, replaced in results:
        sources, codes = to_codes(events["source"])
        kinds = changed, ~changed, conflicts, replaced
        sums = [np.bincount(codes[which & is_own], None, len(sources)).tolist() for which in kinds]
        for source, *numbers in zip(sources[:-1], *sums, strict=False):
            receipts[source].add(Receipt(*numbers))


def add_shared_to_receipts(
    results: Collection[EventResults], receipts: Mapping[str, Receipt]
) -> None:
    """Enter each row once, however many models took it. If it is news to any, it is accepted."""
    rows, accepted, in_conflict, replacing = (Counter[tuple[str, int]]() for _ in range(4))
    for events, is_own, changed, conflicts, replaced in results:
        places = [*zip(events["source"].to_pylist(), events["position"].to_pylist(), strict=True)]
        rows |= Counter(compress(places, is_own))
        accepted |= Counter(compress(places, is_own & changed))
        in_conflict |= Counter(compress(places, is_own & conflicts))
        replacing |= Counter(compress(places, is_own & replaced))
    by_source = [
        Counter(source for source, _ in places.elements())
        for places in (accepted, rows - accepted, in_conflict, replacing)
    ]
    for source in {source for source, _ in rows}:
        first, repeats, conflicting, replacements = (numbers[source] for numbers in by_source)
        receipts[source].add(Receipt(first, repeats, conflicting, replacements))
