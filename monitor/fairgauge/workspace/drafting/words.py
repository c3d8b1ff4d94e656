"""What the words in a column of decisions or labels mean. None of it says what people want."""

import re
from collections.abc import Collection, Iterable

from fairgauge.base.groups import fold, spell
from fairgauge.config.model import Model
from fairgauge.read.decision_words import is_lenient, sense_of
from fairgauge.read.tables.header import loose
from fairgauge.read.values import binary_reader
from fairgauge.workspace.drafting.sample import is_binary, short_name

Coding = dict[str, list[str]]
"""The settings of a `decision_values` or a `label_values`."""

_GOOD_OUTCOME = (
    r"(fully_)?(re)?paid(_off|_in_full)?|good|current|performing|legit(imate)?|genuine"
    r"|no(t|n)?_(fraud|default(ed)?)"
)
_BAD_OUTCOME = (
    r"default(ed)?|charged?_?off|bad|delinquent|written_off|(confirmed_)?fraud(ulent)?|chargeback"
)
OUTCOME_COLUMN = rf"((is|was|has)_)?(repaid|{_BAD_OUTCOME})(_flag)?"
_FLAGGING_MODEL = re.compile(r"fraud|(?<![a-z])aml|sanction|abuse|flag", re.IGNORECASE)


def yes_is_lenient(column: str) -> bool | None:
    """Whether a yes in a column such as is_declined lets someone through, if its name says."""
    word = re.sub(r"^(is|was)_|_flag$", "", short_name(column))
    return is_lenient(word) if sense_of(word) else None


def read_as_decisions(values: Collection[str]) -> bool:
    """Whether most of some values are words for decisions, and of more than one sense."""
    senses = [sense for sense in map(sense_of, values) if sense]
    return len({*senses}) > 1 and len(senses) > len(values) / 2


def may_flag(model_name: str, decision_column: str = "") -> bool:
    """Whether the names suggest a model whose positive decision is a flag."""
    return bool(_FLAGGING_MODEL.search(f"{model_name} {decision_column}"))


def decision_coding(model_name: str, decisions: Collection[str]) -> Coding | None:
    """Some decisions' words as a yes and a no, or None unless all are known and of both sides.

    The positive ones are those that the model looks for: its approvals, or its flags.
    """
    senses = {*map(sense_of, decisions)}
    lenient = [word for word in decisions if is_lenient(word)]
    others = [word for word in decisions if word not in lenient]
    if None in senses or not lenient or not others:
        return None
    if may_flag(model_name) or "flags" in senses:
        return {"positive": others, "negative": lenient}
    return {"positive": lenient, "negative": others}


def positive_is_lenient(model: Model) -> bool | None:
    """Whether a model's positive decision lets people through. None if nothing says."""
    coding = model.decision_values
    if coding and all(map(sense_of, coding.positive)):
        return all(map(is_lenient, coding.positive))
    return model.favourable_side == "positive" if model.has_direction else None


def _is_good(outcome: str) -> bool | None:
    if re.fullmatch(_GOOD_OUTCOME, loose(outcome)):
        return True
    return False if re.fullmatch(_BAD_OUTCOME, loose(outcome)) else None


def is_outcome_word(value: str) -> bool:
    return _is_good(value) is not None


def read_as_outcomes(values: Collection[str]) -> bool:
    """Whether some values hold words for both a good and a bad outcome, and few others."""
    known = [is_good for is_good in map(_is_good, values) if is_good is not None]
    return len({*known}) == 2 and len(known) >= len(values) / 2


def is_telling(value: str) -> bool:
    """Whether a value is a word for a decision or for an outcome."""
    return bool(sense_of(value)) or is_outcome_word(value)


def goodness(column: str, labels: Collection[str]) -> dict[str, bool] | None:
    """Whether each label tells of a good outcome, by its word or its column's name, if known."""
    if is_binary(labels):
        column_is_good = _is_good(re.sub(r"^(is|was|has)_|_flag$", "", short_name(column)))
        if column_is_good is None:
            return None
        read = binary_reader("", None)
        spellings = dict.fromkeys(["1", "0", "true", "false", *labels])
        return {label: bool(read(label)) == column_is_good for label in spellings}
    known = {label: is_good for label in labels if (is_good := _is_good(label)) is not None}
    return known if len(known) == len(labels) and len({*known.values()}) == 2 else None


def label_coding(is_good: dict[str, bool], lenient: bool) -> Coding | None:
    """The coding under which a positive label bears a positive decision out.

    None if the labels are read so without one.
    """
    positive = [label for label in is_good if is_good[label] == lenient]
    if "1" in positive:
        return None
    return {"positive": positive, "negative": [label for label in is_good if label not in positive]}


def distinct_words(values: Iterable[str]) -> list[str]:
    """The values in order, with one spelling of those that differ only in case."""
    return sorted({fold(spell(value)): value for value in sorted(values)}.values())
