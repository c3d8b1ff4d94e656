"""Guesses a model's settings from a sample of its log."""

import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.base.limits import MAX_MODEL_CLASSES, MAX_MODEL_VALUES, MAX_PROBABLE_GROUPS
from fairgauge.config.model import Model
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.model_numbers import check_model_numbers
from fairgauge.read.tables.survey import Spellings
from fairgauge.read.tables.table import FileOptions, Table, refuse_unused
from fairgauge.read.values import binary_reader, is_nothing

_SAMPLE_ROWS = 10_000
# Patterns for a column's loose name, the surest first.
_FIELDS = {
    "id": (
        "id",
        r"(decision|application|request|prediction|event|entity)_id",
        r".*row_number",
        r".*_id",
    ),
    "label_time": (r"(label|outcome)(l?ed)?_(time|at|date)",),
    "time": (
        r"time|timestamp",
        r"(decided|decision|created|scored)_(at|time|date)",
        r".*date|.*_at",
    ),
    "decision": ("decision", r"prediction|y_pred|selected|approved|hired|flagged|refused|refusal"),
    "score": ("score", r"(.*_)?(score|probability|proba?)"),
    "label": ("label", r"label_value|outcome|y_true|actual|target|ground_truth"),
    "model_version": ("model_version",),
}
_ATTRIBUTES = {
    "sex": r"sex|gender",
    "race": r"race",
    "ethnicity": r"ethnicity|ethnic_group",
    "age": r"age",
    "disability": r"disability|disabled",
    "religion": r"religion",
    "nationality": r"nationality|national_origin",
    "marital_status": r"marital",
}


_RANK = r"rank|ranking|position|(.*_)rank|(list|result|search)_position"
_VALUE = r"(.*_)?(apr|price|premium|limit|valuation|quality)(_score)?|((interest|offered)_)?rate"
_ACTUAL = r"(actual|true|sale|sold|final|realised|realized)(_.*)?|.*_actual"
_PROBABILITY = (
    r"(?:p|pr|prob|pct|bisg)[_. ](white|black|hispanic|asian|api|aian|multi\w*|2prace|other)"
)
_GRADE = r"(.*_)?(grade|tier|risk_band|credit_band)"
USUAL_TOP = 10


LENDING = ("loan-pricing", "fair-lending")
"""The policies that control for a grade."""


@dataclass
class Draft:
    model: dict[str, Any]
    to_check: list[str] = field(default_factory=list)
    """Guesses and gaps that a person must look at."""
    name: str | None = None
    """The model's name, if the sample gives it."""
    grade: str | None = None
    """A column that loan-pricing could control for."""
    compared: list[str] = field(default_factory=list)
    """Once it is fitted to a policy: the attributes to group by, which no control is among."""
    decides: bool = True
    """False for a model that gives only values."""

    @property
    def policy(self) -> str:
        """The ready-made one that fits best."""
        if "rank" in self.model:
            return "ranking"
        values = list(self.model.get("values", ()))
        if values and "probabilities" in self.model["attributes"].get("race", ()):
            return "fair-lending"
        if any("quality" in name for name in values):
            return "llm-assistant"
        return "loan-pricing" if values else "starter"


def _sample(path: Path, options: FileOptions) -> dict[str, set[str]]:
    """The distinct values of each column, with nested keys as dotted paths."""
    header = Table(path, (), options)
    refuse_unused(options, [header], (), ())
    names = [name.strip() for name in header.columns if name.strip()]
    columns: dict[str, set[str]] = {}

    def see(name: str, value: Any) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                see(f"{name}.{key}" if name else key, inner)
        elif not isinstance(value, list):
            columns.setdefault(name, set()).update(() if is_nothing(value) else [spell(value)])

    for _, record in islice(Table(path, names, options).rows(), _SAMPLE_ROWS):
        if isinstance(record, dict):
            see("", record)
    if not columns:
        raise InputError(f"{path}: no rows could be read")
    return columns


def _take(unused: list[str], *patterns: str) -> str | None:
    for pattern in patterns:
        for name in unused:
            if re.fullmatch(pattern, loose(name.rpartition(".")[2])):
                unused.remove(name)
                return name
    return None


def _is_binary(values: set[str]) -> bool:
    try:
        return None not in map(binary_reader("", None), values)
    except InputError:
        return False


def _are_numbers(values: set[str]) -> bool:
    """Nearly all of them, since a column of numbers may have a few bad cells."""
    numbers = sum(bool(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?%?", value)) for value in values)
    return numbers > 0.8 * len(values) and not _is_binary(values)


def _classes(values: set[str]) -> list[str]:
    """The distinct values, if they look like three or more classes."""
    distinct = sorted({fold(value): value for value in sorted(values)}.values())
    is_coded = all(value.isdecimal() for value in distinct) or not _are_numbers(values)
    yes_and_no = sum(_is_binary({value}) for value in distinct if not value.isdecimal()) > 1
    return (
        distinct if 2 < len(distinct) <= MAX_MODEL_CLASSES and is_coded and not yes_and_no else []
    )


def _draft_numbers(columns: dict[str, set[str]], unused: list[str], draft: Draft) -> None:
    """Take any rank and values out of the unused columns."""
    before = [name for name in unused if _are_numbers(columns[name])]
    numbers = before.copy()
    if (name := _take(numbers, _RANK)) and all(value.isdecimal() for value in columns[name]):
        draft.model["rank"] = {"field": name, "top": USUAL_TOP}
        draft.to_check.append(f"rank.top: {USUAL_TOP} is a guess; set how many places count.")
    elif name:
        numbers.append(name)
    actual, values = _take(numbers, _ACTUAL), dict[str, dict[str, str]]()
    while len(values) < MAX_MODEL_VALUES and (name := _take(numbers, _VALUE)):
        short = loose(name.rpartition(".")[2])
        values[short] = {} if name == short else {"field": name}
    if values:
        draft.model["values"] = values
        next(iter(values.values())).update({"actual": actual} if actual else {})
    elif actual:
        numbers.append(actual)
    unused[:] = [name for name in unused if name in numbers or name not in before]


def draft_model(path: Path, options: FileOptions) -> Draft:
    columns = _sample(path, options)
    unused, draft = [name for name in columns if name != "model"], Draft({})
    draft.name = min(columns.get("model", ()), default=None)
    _draft_numbers(columns, unused, draft)
    found = {key: name for key, names in _FIELDS.items() if (name := _take(unused, *names))}
    decides = bool(draft.model or found.keys() & {"decision", "score"})
    if not decides and "label" in found and _classes(columns[found["label"]]):
        found["decision"] = found.pop("label")  # With nothing decided, it is no label.
    draft.decides = "values" not in draft.model or bool(found.keys() & {"decision", "score"})
    if "rank" in draft.model and "decision" in found:
        unused.append(found.pop("decision"))
    if "decision" in found and (classes := _classes(columns[found["decision"]])):
        draft.model["classes"] = classes
    if "decision" not in found and "score" in found and "rank" not in draft.model:
        draft.model["threshold"] = 0.5
        if not _is_binary(columns[found["score"]]):
            draft.to_check.append("threshold: 0.5 is a guess; set the model's own.")
    if mapped := {key: name for key, name in found.items() if name != key}:
        draft.model["fields"] = mapped

    attributes: dict[str, dict[str, Any]] = {}
    races = {
        found_race[1].capitalize(): name
        for name in unused
        if (found_race := re.fullmatch(_PROBABILITY, name, re.IGNORECASE))
    }
    for attribute, word in _ATTRIBUTES.items():
        if name := _take(unused, word, rf"(.*_)?({word})(_.*)?"):
            spec = attributes[attribute] = {}
            if name not in (attribute, f"attributes.{attribute}"):
                spec["field"] = name
            if attribute == "age" and all(re.fullmatch(r"[\d.,]+", v) for v in columns[name]):
                spec["bins"] = [25, 40, 60]
                draft.to_check.append("attributes.age.bins cannot change once data is stored.")
    if 1 < len(races) <= MAX_PROBABLE_GROUPS:
        if "race" in attributes:
            draft.to_check.append(
                "A row's own race wins over its probabilities. If that column is only a guess, "
                "point attributes.race.field at another."
            )
        attributes.setdefault("race", {})["probabilities"] = races
        unused = [name for name in unused if name not in races.values()]
        draft.to_check.append("attributes.race.probabilities cannot change once data is stored.")
    for name in [name for name in unused if name.startswith("attributes.")]:
        attributes[name.removeprefix("attributes.")] = {}
        unused.remove(name)
    draft.grade = _take(unused.copy(), _GRADE)
    draft.model["attributes"] = attributes or {"sex": {}, "race": {}}

    for key in () if "classes" in draft.model else ("decision", "label"):
        if key in found and not _is_binary(values := columns[found[key]]):
            listed = ", ".join(map(quote, sorted(values)[:6]))
            draft.to_check.append(
                f"The {key}s are {listed}: add {key}_values: {{positive: [...], negative: [...]}}."
            )
    if "decision" not in found and not decides:
        draft.to_check.append("No decision or score was recognised: set fields.decision.")
    for key in ("id", "time", "label"):
        if key not in found:
            draft.to_check.append(f"No {key} was recognised: if there is one, set fields.{key}.")
    if not attributes:
        draft.to_check.append("No protected attribute was recognised: edit `attributes`.")
    if unused := [name for name in unused if name != draft.grade or draft.policy not in LENDING]:
        draft.to_check.append(f"Columns not used: {', '.join(map(quote, unused[:30]))}.")
    draft.to_check += _doubtful_numbers(path, options, draft)
    return draft


def _doubtful_numbers(path: Path, options: FileOptions, draft: Draft) -> list[str]:
    """What `ingest` would ask about the sample. Events that come one by one are never asked."""
    try:
        model = Model.model_validate(draft.model)
    except ValidationError:
        return []
    binned = [name for name, spec in model.attributes.items() if spec.bins]
    paths = [*model.number_paths, *(p for name in binned for p in attribute_paths(name, model))]
    table = Table(path, paths, options)
    sample, spellings = [*islice(table.batches(), 1)], Spellings(table, (), paths, options)
    try:
        for batch in sample:
            spellings.see(batch)
        spellings.settle()
        check_model_numbers({"NAME": model}, map(spellings.standardize, sample), ())
    except InputError as error:
        return [f"{error}.".replace("models.NAME.", "")]
    return []
