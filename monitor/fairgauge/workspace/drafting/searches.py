"""The attributes that a drafted policy's search intersects, so that it is never too large."""

from collections.abc import Sequence
from itertools import combinations
from math import prod

from fairgauge.policy.measurement.subgroups import MAX_CELL_PASSES, MAX_SUBGROUPS
from fairgauge.workspace.drafting.draft import Draft

_MOST_ATTRIBUTES = 8
_ROOM_TO_GROW = 2
"""A log has values that its sample lacks."""


def searchable(draft: Draft, attributes: Sequence[str], depth: int) -> list[str]:
    """Some attributes, less each that would bring a search of those before it near a limit."""
    model = draft.model
    kept: list[str] = []
    value_counts: list[int] = []
    for name in attributes:
        spec = model.attributes[name]
        count = len(spec.bin_names) if spec.bins else draft.value_counts.get(name, 1)
        if count > spec.max_values:
            continue  # Its `(overflow)` would keep the whole search `unknown`.
        if len(kept) < _MOST_ATTRIBUTES and _has_room([*value_counts, count], depth):
            kept.append(name)
            value_counts.append(count)
    return kept


def _has_room(value_counts: Sequence[int], depth: int) -> bool:
    """Whether a search has room to grow even if every combination of values occurs."""
    sets = [each for size in range(1, depth + 1) for each in combinations(value_counts, size)]
    subgroups, passes = sum(map(prod, sets)), len(sets) * prod(value_counts)
    return _ROOM_TO_GROW * subgroups <= MAX_SUBGROUPS and _ROOM_TO_GROW * passes <= MAX_CELL_PASSES
