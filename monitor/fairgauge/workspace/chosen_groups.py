"""Reads the groups that a retraction names, as the model would read them in an event."""

from collections.abc import Callable, Collection, Mapping, Sequence

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import UNKNOWN, fold
from fairgauge.config.model import Attribute, Model
from fairgauge.counts.cells import reading_order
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
    for given, values in where.items():
        attribute = _attribute(name, model, given)
        spec, stored = model.attributes.get(attribute, VERSION), stored_values(attribute)
        if not values:
            raise InputError(f"name at least one value of {attribute}")
        groups = chosen.setdefault(attribute, [])
        for value in values:
            found = _groups(attribute, spec, stored, value)
            if not found:
                known = _listed({*stored, *spec.bin_names})
                raise InputError(f"model {name} has no {attribute} {quote(value)}; it has {known}")
            groups += [group for group in found if group not in groups]
    return chosen


def _attribute(name: str, model: Model, given: str) -> str:
    alike = [each for each in model.dimensions if fold(each) == fold(given)]
    if given not in alike and len(alike) != 1:
        fix = suggest(given, model.dimensions)
        raise InputError(f"model {name} has no attribute {quote(given)}; {fix}")
    attribute = given if given in alike else alike[0]
    if attribute == model.probable_attribute:
        raise InputError(f"model {name} has {attribute} by probability, so nobody is sure of it")
    return attribute


def _groups(attribute: str, spec: Attribute, stored: Collection[str], value: str) -> list[str]:
    """A group's name, and any alias under which it was counted before that became one."""
    known = {fold(each): each for each in (*spec.aliases.values(), *spec.bin_names, *stored)}
    known[UNKNOWN] = UNKNOWN
    # A number would stand for all of its bin, and an empty text is more likely a slip.
    if spec.bins or not value.strip():
        return [known[fold(value)]] if fold(value) in known else []
    read = attribute_reader(attribute, spec)
    if (group := read(value)) is None:
        return [known.get(fold(value), UNKNOWN)]
    return sorted(each for each in known.values() if fold(read(each) or "") == fold(group))


def _listed(groups: Collection[str]) -> str:
    in_order = sorted({*groups, UNKNOWN}, key=lambda group: reading_order((group,)))
    more = len(in_order) - _GROUPS_LISTED
    listed = ", ".join(map(quote, in_order[:_GROUPS_LISTED]))
    return f"{listed} and {more:,} more" if more > 0 else listed
