"""Reads the groups that a `where` names, as the model would read them in an event."""

from collections.abc import Callable, Collection, Mapping, Sequence

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold
from fairgauge.config.model import Attribute, Model
from fairgauge.counts.cells import Filter, reading_order
from fairgauge.counts.counts import Counts
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.read.values import VERSION, attribute_reader

_GROUPS_LISTED = 20


def chosen_groups(
    name: str,
    model: Model,
    where: Mapping[str, Sequence[str]],
    stored_values: Callable[[str], Collection[str]],
) -> dict[str, list[str]]:
    """`where` as the store spells it. A name that matches nothing is refused, not passed over."""
    chosen: dict[str, list[str]] = {}
    for typed_name, values in where.items():
        attribute = chosen_attribute(name, model, typed_name)
        spec, stored = model.attributes.get(attribute, VERSION), stored_values(attribute)
        if not values:
            raise InputError(f"name at least one value of {attribute}")
        groups = chosen.setdefault(attribute, [])
        for value in values:
            matching = _groups(attribute, spec, stored, value)
            if not matching:
                listed = _listed({*stored, *spec.bin_names})
                raise InputError(f"model {name} has no {attribute} {quote(value)}; it has {listed}")
            groups += [group for group in matching if group not in groups]
    return chosen


def chosen_among(
    name: str,
    model: Model,
    where: Filter,
    counts: Counts,
    stored_values: Callable[[str], Collection[str]],
) -> dict[str, list[str]]:
    """`chosen_groups` for counts that tell the attributes of `where` apart.

    The store's cells may be millions. They are read only for a value that the counts lack, to tell
    a group that is absent from one that is misspelt.
    """

    def counted_values(attribute: str) -> set[str]:
        return {value for (value,) in counts.groups((attribute,), {})[0]}

    try:
        return chosen_groups(name, model, where, counted_values)
    except InputError:
        return chosen_groups(name, model, where, stored_values)


def chosen_attribute(name: str, model: Model, typed: str) -> str:
    """The attribute that a user's text names, whatever its case."""
    alike = [attribute for attribute in model.dimensions if fold(attribute) == fold(typed)]
    if typed not in alike and len(alike) != 1:
        fix = suggest(typed, model.dimensions)
        raise InputError(f"model {name} has no attribute {quote(typed)}; {fix}")
    attribute = typed if typed in alike else alike[0]
    if Measurement.without_rule(model).groups([attribute]).is_estimated:
        raise InputError(f"model {name} has {attribute} by probability, so nobody is sure of it")
    return attribute


def _groups(attribute: str, spec: Attribute, stored: Collection[str], value: str) -> list[str]:
    """A group's name, and any alias under which it was counted before that became one."""
    by_folded = {fold(name): name for name in (*spec.aliases.values(), *spec.bin_names, *stored)}
    by_folded[UNKNOWN] = UNKNOWN
    # A number would stand for all of its bin, and an empty text is more likely a slip.
    if spec.bins or not value.strip():
        return [by_folded[fold(value)]] if fold(value) in by_folded else []
    read = attribute_reader(attribute, spec)
    if (group := read(value)) is None:
        return [by_folded.get(fold(value), UNKNOWN)]
    return sorted(name for name in by_folded.values() if fold(read(name) or "") == fold(group))


def _listed(groups: Collection[str]) -> str:
    in_order = sorted({*groups, UNKNOWN}, key=lambda group: reading_order((group,)))
    more = len(in_order) - _GROUPS_LISTED
    listed = ", ".join(map(quote, in_order[:_GROUPS_LISTED]))
    return f"{listed} and {more:,} more" if more > 0 else listed
