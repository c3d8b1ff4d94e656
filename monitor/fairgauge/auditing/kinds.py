"""The model that an audit reads by: any configured one, with the options on values and classes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from fairgauge.auditing.favourable import with_favourable
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import spell
from fairgauge.config.documents import explain
from fairgauge.config.model import SCORE, Model
from fairgauge.policy.spec.check import metric_problems
from fairgauge.policy.spec.rules import Rule
from fairgauge.read.tables.arguments import many

_OPTIONS = {"values": "--value", "classes": "--classes", "rank": "--rank"}


def with_options(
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
    """A value that only a rule names is read from the column of that name."""
    named = [rule.of for rule in rules if rule.of not in (None, SCORE)]
    keys: dict[str, Any] = model.model_dump(
        include=set(_OPTIONS), exclude_unset=True, exclude_none=True
    )
    specs = keys["values"] = {name: {} for name in (*values, *named)} | keys.get("values", {})
    given = values or list(specs)
    if actuals and len(actuals) != len(given):
        raise InputError(f"--actual {actuals[0]} goes with a --value; give one for each, in order")
    for name, actual in zip(given, actuals, strict=False):
        specs[name]["actual"] = actual
    if classes:
        keys["classes"] = [name for listed in classes for name in listed.split(",")]
    if rank is not None:
        keys["rank"] = keys.get("rank", {}) | {"field": rank}
    if first_rank is not None:
        if rank is None and model.rank is None:
            raise InputError("--first-rank goes with --rank")
        if spell(first_rank) not in ("0", "1"):
            raise InputError(f"--first-rank takes 0 or 1, not {quote(first_rank)}")
        keys["rank"] = keys.get("rank", {}) | {"first": spell(first_rank)}
    try:
        kinds = Model.model_validate(keys)
    except ValidationError as error:
        (name_in_model, *inner), message = explain(error.errors()[0])
        raise InputError(
            f"{' '.join(map(str, [_OPTIONS[str(name_in_model)], *inner]))}: {message}"
        ) from None
    with_kinds = model.model_copy(update={key: getattr(kinds, key) for key in _OPTIONS})
    return with_favourable(with_kinds, favourable, given)


def refuse_misfits(rules: Sequence[Rule], name: str, model: Model) -> None:
    for rule in rules:
        for key, problem in metric_problems(rule, name, model):
            raise InputError(
                f"rule {rule.name}: {key}: {problem}. In an audit, those settings come from "
                "--config, or from --value, --actual, --classes, --rank and --top-k"
            )


def with_probabilities(model: Model, given: Any) -> Model:
    """From texts such as `race:White=p_white`, or a mapping such as the model's own."""
    found: dict[str, dict[str, str]] = {}
    for name, own in given.items() if isinstance(given, Mapping) else ():
        found[str(name)] = {spell(group): str(path) for group, path in dict(own).items()}
    for text in () if isinstance(given, Mapping) else many(given):
        if not (parts := re.fullmatch(r"([^:]+):(.+)=([^=]+)", text)):
            raise InputError(
                f"--probability takes a form like race:White=p_white, not {quote(text)}"
            )
        name, group, path = map(str.strip, parts.groups())
        if found.setdefault(name, {}).setdefault(group, path) != path:
            raise InputError(f"--probability names {group} twice")
    keys = {name: spec.model_dump(exclude_unset=True) for name, spec in model.attributes.items()}
    for name, own in found.items():
        keys[name] = keys.get(name, {}) | {"probabilities": own}
    try:
        rank = model.model_dump(include={"rank"}, exclude_none=True)
        checked = Model.model_validate({"attributes": keys, **rank}) if found else model
    except ValidationError as error:
        raise InputError(f"--probability: {explain(error.errors()[0])[1]}") from None
    return model.model_copy(update={"attributes": checked.attributes})
