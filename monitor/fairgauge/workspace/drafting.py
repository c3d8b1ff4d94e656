"""Guesses a model's settings from a sample of its log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.base.limits import MAX_MODEL_CLASSES, MAX_MODEL_VALUES, MAX_PROBABLE_GROUPS
from fairgauge.config.definition import Definition
from fairgauge.config.model import Model
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.model_numbers import check_model_numbers
from fairgauge.read.tables.survey import Spellings
from fairgauge.read.tables.table import FileOptions, Table, refuse_unused
from fairgauge.read.values import binary_reader, is_nothing

_Sample = dict[str, set[str]]
"""The distinct values of each column, with nested keys as dotted paths."""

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
_DECIDING = {"decision", "score"}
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
    """A model's settings as guessed, before a person has checked them."""

    model: Definition
    to_check: list[str] = field(default_factory=list)
    """Guesses and gaps that a person must look at."""
    name: str | None = None
    """The model's name, if the sample gives it."""
    grade: str | None = None
    """A column that loan-pricing could control for."""
    compared: list[str] = field(default_factory=list)
    """The attributes to group by, once it is fitted to a policy. No control is among them."""
    decides: bool = True
    """False for a model that gives only values."""

    @property
    def policy(self) -> str:
        """The ready-made policy that fits best."""
        if "rank" in self.model:
            return "ranking"
        values = list(self.model.get("values", ()))
        if values and "probabilities" in self.model["attributes"].get("race", ()):
            return "fair-lending"
        if any("quality" in name for name in values):
            return "llm-assistant"
        return "loan-pricing" if values else "starter"


def _sample(path: Path, options: FileOptions) -> _Sample:
    header = Table(path, (), options)
    refuse_unused(options, [header], (), ())
    names = [name.strip() for name in header.columns if name.strip()]
    columns: _Sample = {}

    def see(name: str, value: object) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                see(f"{name}.{key}" if name else key, inner)
        elif not isinstance(value, list):
            values = columns.setdefault(name, set())
            if not is_nothing(value):
                values.add(spell(value))

    for _, record in islice(Table(path, names, options).rows(), _SAMPLE_ROWS):
        if isinstance(record, dict):
            see("", record)
    if not columns:
        raise InputError(f"{path}: no rows could be read")
    return columns


def _take(unused: list[str], *patterns: str) -> str | None:
    """Take out of the unused columns the first one that the earliest possible pattern matches."""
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
    """Whether nearly all are numbers, since a column of numbers may have a few bad cells."""
    numbers = sum(bool(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?%?", value)) for value in values)
    return numbers > 0.8 * len(values) and not _is_binary(values)


def _classes(values: set[str]) -> list[str]:
    """The distinct values, if they look like three or more classes."""
    distinct = sorted({fold(value): value for value in sorted(values)}.values())
    is_coded = all(value.isdecimal() for value in distinct) or not _are_numbers(values)
    has_yes_and_no = sum(_is_binary({value}) for value in distinct if not value.isdecimal()) > 1
    if 2 < len(distinct) <= MAX_MODEL_CLASSES and is_coded and not has_yes_and_no:
        return distinct
    return []


def draft_model(path: Path, options: FileOptions) -> Draft:
    """Guess a model's settings. Each step takes the columns that it uses out of `unused`."""
    columns = _sample(path, options)
    unused = [name for name in columns if name != "model"]
    draft = Draft({}, name=min(columns.get("model", ()), default=None))
    _draft_numbers(columns, unused, draft)
    fields = _draft_fields(columns, unused, draft)
    gives_something = bool(draft.model.keys() & {"rank", "values"} or fields.keys() & _DECIDING)
    attributes = _draft_attributes(columns, unused, draft)
    draft.grade = _take(unused.copy(), _GRADE)
    draft.model["attributes"] = attributes or {"sex": {}, "race": {}}

    if "classes" not in draft.model:
        draft.to_check += _codings_to_add(columns, fields)
    if not gives_something:
        draft.to_check.append("No decision or score was recognised: set fields.decision.")
    for key in ("id", "time", "label"):
        if key not in fields:
            draft.to_check.append(f"No {key} was recognised: if there is one, set fields.{key}.")
    if not attributes:
        draft.to_check.append("No protected attribute was recognised: edit `attributes`.")
    if draft.policy in LENDING:
        unused = [name for name in unused if name != draft.grade]
    if unused:
        draft.to_check.append(f"Columns not used: {', '.join(map(quote, unused[:30]))}.")
    draft.to_check += _doubtful_numbers(path, options, draft)
    return draft


def _draft_numbers(columns: _Sample, unused: list[str], draft: Draft) -> None:
    """Draft any rank and values."""
    numeric = [name for name in unused if _are_numbers(columns[name])]
    candidates = numeric.copy()
    if rank := _take(candidates, _RANK):
        if all(value.isdecimal() for value in columns[rank]):
            draft.model["rank"] = {"field": rank, "top": USUAL_TOP}
            draft.to_check.append(f"rank.top: {USUAL_TOP} is a guess; set how many places count.")
        else:
            candidates.append(rank)
    actual, values = _take(candidates, _ACTUAL), dict[str, dict[str, str]]()
    while len(values) < MAX_MODEL_VALUES and (name := _take(candidates, _VALUE)):
        short = loose(name.rpartition(".")[2])
        values[short] = {} if name == short else {"field": name}
    if values:
        draft.model["values"] = values
        if actual:
            next(iter(values.values()))["actual"] = actual
    elif actual:
        candidates.append(actual)
    unused[:] = [name for name in unused if name in candidates or name not in numeric]


def _draft_fields(columns: _Sample, unused: list[str], draft: Draft) -> dict[str, str]:
    """Draft the fields and the kind of decision, and return the column of each field."""
    fields = {key: name for key, names in _FIELDS.items() if (name := _take(unused, *names))}
    gives_something = bool(draft.model or fields.keys() & _DECIDING)
    if not gives_something and "label" in fields and _classes(columns[fields["label"]]):
        fields["decision"] = fields.pop("label")  # With nothing decided, it is no label.
    draft.decides = "values" not in draft.model or bool(fields.keys() & _DECIDING)
    if "rank" in draft.model and "decision" in fields:
        unused.append(fields.pop("decision"))
    if "decision" in fields and (classes := _classes(columns[fields["decision"]])):
        draft.model["classes"] = classes
    if "decision" not in fields and "score" in fields and "rank" not in draft.model:
        draft.model["threshold"] = 0.5
        if not _is_binary(columns[fields["score"]]):
            draft.to_check.append("threshold: 0.5 is a guess; set the model's own.")
    if renamed := {key: name for key, name in fields.items() if name != key}:
        draft.model["fields"] = renamed
    return fields


def _draft_attributes(columns: _Sample, unused: list[str], draft: Draft) -> dict[str, Definition]:
    """The settings of each attribute that is recognised."""
    attributes: dict[str, Definition] = {}
    probabilities = {
        race[1].capitalize(): name
        for name in unused
        if (race := re.fullmatch(_PROBABILITY, name, re.IGNORECASE))
    }
    for attribute, word in _ATTRIBUTES.items():
        if name := _take(unused, word, rf"(.*_)?({word})(_.*)?"):
            spec = attributes[attribute] = {}
            if name not in (attribute, f"attributes.{attribute}"):
                spec["field"] = name
            if attribute == "age" and all(re.fullmatch(r"[\d.,]+", age) for age in columns[name]):
                spec["bins"] = [25, 40, 60]
                draft.to_check.append("attributes.age.bins cannot change once data is stored.")
    if 1 < len(probabilities) <= MAX_PROBABLE_GROUPS:
        if "race" in attributes:
            draft.to_check.append(
                "A row's own race wins over its probabilities. If that column is only a guess, "
                "point attributes.race.field at another."
            )
        attributes.setdefault("race", {})["probabilities"] = probabilities
        unused[:] = [name for name in unused if name not in probabilities.values()]
        draft.to_check.append("attributes.race.probabilities cannot change once data is stored.")
    for name in [name for name in unused if name.startswith("attributes.")]:
        attributes[name.removeprefix("attributes.")] = {}
        unused.remove(name)
    return attributes


def _codings_to_add(columns: _Sample, fields: dict[str, str]) -> Iterator[str]:
    """A line to check for decisions or labels that are not plainly yes or no."""
    for key in ("decision", "label"):
        if key in fields and not _is_binary(values := columns[fields[key]]):
            listed = ", ".join(map(quote, sorted(values)[:6]))
            coding = "{positive: [...], negative: [...]}"
            yield f"The {key}s are {listed}: add {key}_values: {coding}."


def _doubtful_numbers(path: Path, options: FileOptions, draft: Draft) -> list[str]:
    """What `ingest` would ask about the sample. Events that come one by one are never asked."""
    try:
        model = Model.model_validate(draft.model)
    except ValidationError:
        return []
    binned = [name for name, spec in model.attributes.items() if spec.bins]
    paths = [
        *model.number_paths,
        *(column for name in binned for column in attribute_paths(name, model)),
    ]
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
