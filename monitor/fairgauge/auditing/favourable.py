"""`--favourable`: what people want of a decision, a class or a value. Nothing is assumed."""

from collections.abc import Sequence
from typing import get_args

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import Favourable, Model

_WAYS = ("higher", "lower")


def with_favourable(model: Model, option: Sequence[object], values: Sequence[str]) -> Model:
    """The model with the directions that were given, and its configured ones where none was.

    `values` are those that a plain `higher` or `lower` is about, in order.
    """
    class_names = {fold(spell(name)): name for name in model.classes}
    sides: list[str] = []
    classes: list[str] = []
    plain_ways: list[str] = []
    named_ways: list[tuple[str, str]] = []
    for word in (spell(part) for text in option for part in spell(text).split(",")):
        name, _, way = (part.strip() for part in word.rpartition("="))
        if fold(word) in class_names:
            classes.append(class_names[fold(word)])
        elif fold(word) in get_args(Favourable) and not model.classes:
            sides.append(fold(word))
        elif fold(way) in _WAYS and name:
            named_ways.append((name, fold(way)))
        elif fold(word) in _WAYS:
            plain_ways.append(fold(word))
        else:
            raise InputError(_not_a_direction(word, model))
    if len(set(sides)) > 1:
        raise InputError("--favourable takes positive or negative, not both")
    if classes and set(classes) == set(model.classes):
        raise InputError("--favourable names every class; name only those that people want")

    specs = dict(model.values)
    for name, way in _ways_by_value(model, values, plain_ways, named_ways).items():
        specs[name] = specs[name].model_copy(update={"favourable": way})
    favourable = model.favourable
    if sides:
        favourable = sides[0]
    elif classes:
        favourable = classes[0] if len(set(classes)) == 1 else tuple(dict.fromkeys(classes))
    chosen = model.model_copy(update={"values": specs, "favourable": favourable})
    for name in chosen.favourable_classes:
        if fold(spell(name)) not in class_names:
            raise InputError(
                f"the model's favourable class {quote(name)} is not among --classes; "
                "name one of them with --favourable"
            )
    return chosen


def _not_a_direction(word: str, model: Model) -> str:
    if model.classes:
        return (
            f"--favourable {quote(word)} is not one of the classes, nor higher or lower for a "
            f"value; {suggest(word, model.classes)}"
        )
    return (
        "--favourable takes positive or negative, for values higher or lower, and with --classes "
        f"a class; not {quote(word)}"
    )


def _ways_by_value(
    model: Model, values: Sequence[str], plain: list[str], named: list[tuple[str, str]]
) -> dict[str, str]:
    """Higher or lower, by value.

    One plain word is for every value that is not named. Several go in the values' order.
    """
    ways: dict[str, str] = {}
    for name, way in named:
        if name not in model.values:
            fix = suggest(name, model.values)
            raise InputError(f"--favourable {name}={way}: {quote(name)} is not a --value; {fix}")
        if ways.setdefault(name, way) != way:
            raise InputError(f"--favourable says both higher and lower for {name}")
    others = [name for name in values if name not in ways]
    if len(plain) == 1 and others:
        plain = plain * len(others)
    if plain and len(plain) != len(others):
        raise InputError(
            f"--favourable {plain[0]} goes with a --value; give one for each, in order, "
            f"or name its value, as in --favourable price={plain[0]}"
        )
    return ways | dict(zip(others, plain, strict=False))
