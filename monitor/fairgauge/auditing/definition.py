"""The model that an audit reads by: any configured one, with the options on top of it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from fairgauge.auditing.favourable import with_favourable
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import spell
from fairgauge.config.documents import explain
from fairgauge.config.model import SCORE, Attribute, Model, Value
from fairgauge.measure.overrides import RECOMMENDATION
from fairgauge.policy.spec.rules import Rule
from fairgauge.read.tables.arguments import many

_OPTION_OF_SETTING = {"values": "--value", "classes": "--classes", "rank": "--rank"}


def with_kinds(
    model: Model,
    rules: Sequence[Rule],
    *,
    values: Sequence[str],
    actuals: Sequence[str],
    favourable: Sequence[object],
    classes: Sequence[str],
    rank: str | None,
    first_rank: object,
) -> Model:
    """The model with the options on values, classes and ranks, and on which way is better.

    A value that only a rule names is read from the column of that name.
    """
    of_rules = [rule.of for rule in rules if rule.of not in (None, SCORE)]
    settings: dict[str, Any] = model.model_dump(
        include=set(_OPTION_OF_SETTING), exclude_unset=True, exclude_none=True
    )
    settings["values"] = {name: {} for name in (*values, *of_rules)} | settings.get("values", {})
    values = values or list(settings["values"])
    if actuals and len(actuals) != len(values):
        raise InputError(f"--actual {actuals[0]} goes with a --value; give one for each, in order")
    for name, actual in zip(values, actuals, strict=False):
        settings["values"][name]["actual"] = actual
    if classes:
        settings["classes"] = [name for listed in classes for name in listed.split(",")]
    if rank is not None:
        settings["rank"] = settings.get("rank", {}) | {"field": rank}
    if first_rank is not None:
        if "rank" not in settings:
            raise InputError("--first-rank goes with --rank")
        if spell(first_rank) not in ("0", "1"):
            raise InputError(f"--first-rank takes 0 or 1, not {quote(first_rank)}")
        settings["rank"]["first"] = spell(first_rank)
    return with_favourable(_with_settings(model, settings), favourable, values)


def _with_settings(model: Model, settings: Mapping[str, Any]) -> Model:
    try:
        checked = Model.model_validate(settings)
    except ValidationError as error:
        (setting, *inner), message = explain(error.errors()[0])
        option = " ".join(map(str, [_OPTION_OF_SETTING[str(setting)], *inner]))
        raise InputError(f"{option}: {message}") from None
    return model.model_copy(update={key: getattr(checked, key) for key in _OPTION_OF_SETTING})


def with_gated_values(model: Model, champion: str, candidate: str) -> Model:
    """The model with both values of a gate. What is stated for either of them holds for both."""
    specs = {name: model.values.get(name, Value()) for name in (champion, candidate)}
    if len({spec.favourable for spec in specs.values()} - {None}) > 1:
        raise InputError(f"--favourable must be the same for {champion} and {candidate}")
    stated: dict[str, Any] = {}
    for spec in specs.values():
        stated |= spec.model_dump(exclude_unset=True, exclude_none=True, exclude={"field"})
    both = {
        name: Value.model_validate(stated | spec.model_dump(exclude_unset=True, exclude_none=True))
        for name, spec in specs.items()
    }
    others = {name: spec for name, spec in model.values.items() if name not in both}
    return model.model_copy(update={"values": both | others})


def with_recommendation(model: Model, column: str) -> Model:
    """The model with its recommendations in this column."""
    spec = model.attributes.get(RECOMMENDATION, Attribute()).model_copy(update={"field": column})
    return model.model_copy(update={"attributes": model.attributes | {RECOMMENDATION: spec}})


def parse_probabilities(option: Any) -> dict[str, dict[str, str]]:
    """The column of probabilities for each attribute and group.

    The option is a mapping of that form, or texts such as `race:White=p_white`.
    """
    if isinstance(option, Mapping):
        return {
            str(name): {spell(group): str(path) for group, path in dict(paths).items()}
            for name, paths in option.items()
        }
    columns: dict[str, dict[str, str]] = {}
    for text in many(option):
        if not (parts := re.fullmatch(r"([^:]+):(.+)=([^=]+)", text)):
            raise InputError(
                f"--probability takes a form like race:White=p_white, not {quote(text)}"
            )
        name, group, path = map(str.strip, parts.groups())
        if columns.setdefault(name, {}).setdefault(group, path) != path:
            raise InputError(f"--probability names {group} twice")
    return columns


def with_probabilities(model: Model, columns: Mapping[str, Mapping[str, str]]) -> Model:
    """The model with the columns of `parse_probabilities`."""
    if not columns:
        return model
    specs = {name: spec.model_dump(exclude_unset=True) for name, spec in model.attributes.items()}
    for name, paths in columns.items():
        specs[name] = specs.get(name, {}) | {"probabilities": paths}
    rank = model.model_dump(include={"rank"}, exclude_none=True)
    try:
        checked = Model.model_validate({"attributes": specs, **rank})
    except ValidationError as error:
        raise InputError(f"--probability: {explain(error.errors()[0])[1]}") from None
    return model.model_copy(update={"attributes": checked.attributes})
