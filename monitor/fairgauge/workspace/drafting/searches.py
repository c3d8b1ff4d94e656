"""What a drafted policy's search intersects and looks inside, so that it is never too large."""

import re
from collections.abc import Sequence
from itertools import combinations
from math import prod

from fairgauge.policy.measurement.subgroups import MAX_CELL_PASSES, MAX_SUBGROUPS
from fairgauge.read.segments import segment_columns
from fairgauge.workspace.drafting.draft import Draft, Segment
from fairgauge.workspace.drafting.sample import Sample
from fairgauge.workspace.drafting.yaml_text import flow

_MOST_ATTRIBUTES = 8
_MOST_SEGMENTS = 12
_LEAST_FILLED, _AS_GOOD_AS_FILLED = 0.9, 0.995
_ROOM_TO_GROW = 2
"""A log has values that its sample lacks."""


def draft_segment(sample: Sample, draft: Draft) -> None:
    """Find a column such as a channel, with a few values, that nearly every row has."""
    attributes = draft.settings["attributes"]
    recorded = {name for name, spec in attributes.items() if "probabilities" not in spec}
    nested = {f"attributes.{name}": name for name in attributes}
    columns = [column for column in sample.filled if column in draft.unused or column in nested]
    for column in segment_columns(columns):
        name = nested.get(column) or ("channel" if "channel" in column.lower() else "product")
        count, filled = len(sample.values[column]), sample.share_filled(column)
        is_free = column in nested or name not in attributes
        is_usable = 1 < count <= _MOST_SEGMENTS and filled >= _LEAST_FILLED
        if is_free and is_usable and recorded - {name}:
            draft.segment = Segment(name, column, has_blanks=filled < _AS_GOOD_AS_FILLED)
            draft.value_counts[name] = count
            return


def add_segment(draft: Draft) -> None:
    """Make the segment's column an attribute of the model, if it is not one yet."""
    if draft.segment and draft.segment.column in draft.unused:
        name, column, has_blanks = draft.segment
        draft.settings["attributes"][name] = {} if column == name else {"field": column}
        draft.unused.remove(column)
        if has_blanks:
            draft.to_check.append(
                f"Some rows have no {column}. A search inside it still reports what it finds, but "
                "is otherwise unknown. Fill them in, or raise that rule's max_rejected_share."
            )


def within_segment(rule_text: str, draft: Draft) -> str:
    """The text of a rule, whose search looks inside the model's segments if it has any."""
    if draft.segment is None:
        return rule_text
    opening = f"search: {{within: {flow([draft.segment.name])}, "
    return re.sub(r"search: \{(.*?\}).*", lambda search: opening + search[1], rule_text)


def searchable(draft: Draft, attributes: Sequence[str], depth: int) -> list[str]:
    """Some attributes, less each that would bring a search of those before it near a limit."""
    model = draft.model
    kept: list[str] = []
    value_counts = [draft.value_counts[draft.segment.name]] if draft.segment else []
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
