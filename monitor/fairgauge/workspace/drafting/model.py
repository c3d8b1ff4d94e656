"""Guesses one model's settings from a sample of its rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fairgauge.base.groups import fold
from fairgauge.base.limits import MAX_PROBABLE_GROUPS
from fairgauge.config.definition import Definition
from fairgauge.config.model import Fields
from fairgauge.workspace.drafting.canaries import tally_decisions
from fairgauge.workspace.drafting.decisions import (
    DECISION_NAMES,
    classes_in,
    draft_decisions,
    draft_threshold,
    find_cut_of,
    find_decision,
    listed,
    yes_or_no_columns,
)
from fairgauge.workspace.drafting.draft import NO_COLUMN, Ask, Draft
from fairgauge.workspace.drafting.numbers import draft_numbers
from fairgauge.workspace.drafting.recommendations import find_recommendation
from fairgauge.workspace.drafting.sample import Sample, are_numbers, is_binary, matching, take
from fairgauge.workspace.drafting.searches import draft_segment
from fairgauge.workspace.drafting.words import (
    OUTCOME_COLUMN,
    distinct_words,
    goodness,
    is_outcome_word,
    label_coding,
    positive_is_lenient,
    read_as_decisions,
    read_as_outcomes,
)

# Patterns for a column's short name, the surest first.
DECISION_ID = r"(decision|application|request|prediction|event|entity)_id"
ID_NAMES = ("id", DECISION_ID, r".*row_number", r"(?!model_).*_id|uuid|guid")
LABEL_NAMES = ("label", r"label_value|outcome|y_true|actual|target|ground_truth", OUTCOME_COLUMN)
UPDATED = r"(.*_)?(last_)?(updated?|modified|changed)(_(at|on|time|date|ts|timestamp))?"
_LABEL_TIME = r"(label|outcome)(l?ed)?_(time|at|date)"
_TIME_NAMES = (
    r"time|timestamp",
    r"(decided|decision|scored|event)_(at|time|date|ts|on)",
    r"created(_(at|time|date|ts|on))?",
    rf"(?!{UPDATED}$|.*birth)(.*date|.*_at|.*_time(stamp)?|(.*_)?(ts|dt|day))",
    UPDATED,
)
_FINAL_DECISION = r"(final|human|manual|underwriter|officer|reviewer|recruiter)_.*|action_taken"
_SCORE_NAMES = ("score", r"(.*_)?(score|probability|proba?)", r"prediction|y_pred")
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
_PROBABILITY = (
    r"(?:p|pr|prob|pct|bisg)[_. ](white|black|hispanic|asian|api|aian|multi\w*|2prace|other)"
)
_GRADE = r"(.*_)?(grade|tier|risk_band|credit_band)"
_AGE_OF_A_THING = r".*(account|loan|credit|file|vehicle|property|device|email).*"
_OF_SOMEONE_ELSE = r"co_?(applicant|borrower|signer).*|(spouse|partner|officer|agent|reviewer)_.*"
_MOST_NAMED = 4


class KnownColumns(NamedTuple):
    """The columns that need no guess, since the user or the whole log has told them."""

    fields: Mapping[str, str] = {}
    """Those of the models' names and versions."""
    ids: Sequence[str] = ()
    decision: str | None = None
    label: str | None = None
    yes_or_no: bool = False
    """Whether decisions of several words are to be read as a yes or a no."""


def draft_model(name: str, sample: Sample, known: KnownColumns, ask: Ask) -> Draft:
    """Guess a model's settings. Each step takes the columns that it uses out of `unused`."""
    draft = Draft(name)
    spoken_for = {*known.fields.values(), *known.ids, known.decision, known.label, Fields().subject}
    unused = draft.unused = [column for column in sample.filled if column not in spoken_for]
    for key, column in known.fields.items():
        draft.set_field(key, column)
    draft_numbers(sample, unused, draft)
    _draft_ids(sample, known.ids, draft)
    _draft_columns(sample, known, draft, ask)
    tally_decisions(sample, draft)
    attributes = _draft_attributes(sample, unused, draft)
    draft.grade = next(iter(matching(unused, _GRADE)), None)
    draft.settings["attributes"] = attributes or {"sex": {}, "race": {}}
    draft_segment(sample, draft)
    if not attributes:
        draft.to_check.append("No protected attribute was recognised: edit `attributes`.")
    return draft


def _draft_ids(sample: Sample, given: Sequence[str], draft: Draft) -> None:
    """Of the columns that are named like an id, prefer one that differs from row to row."""
    candidates = matching(draft.unused, *ID_NAMES)
    unique = [column for column in candidates if sample.is_unique([column])]
    # In a log of events, a label repeats the id of its decision.
    plain = matching(candidates, *ID_NAMES[:2])
    draft.ids = [*given] or [*matching(unique, *ID_NAMES[:2]), *plain, *unique, *candidates][:1]
    if not draft.ids:
        draft.to_check.append("No id was recognised: if there is one, set fields.id.")
        return
    draft.unused[:] = [column for column in draft.unused if column not in draft.ids]
    draft.set_field("id", draft.ids if len(draft.ids) > 1 else draft.ids[0])
    others = [column for column in matching(unique, DECISION_ID) if column not in draft.ids]
    if others and not given:
        draft.to_check.append(
            f"The id is taken from {draft.ids[0]}. If outcomes name their decision by "
            f"{_either(others)}, draft again with --id before data is stored."
        )
    if not sample.is_unique(draft.ids):
        draft.to_check.append(
            f"Many rows share their {' and '.join(draft.ids)}, and count as one decision. If they "
            "are different ones, draft again with --id, once for each column of their key."
        )


def _draft_columns(sample: Sample, known: KnownColumns, draft: Draft, ask: Ask) -> None:
    """Find the columns of the other fields, and draft the kind of decision."""
    unused, settings, values = draft.unused, draft.settings, sample.values
    found = {"label_time": take(unused, _LABEL_TIME), "time": take(unused, *_TIME_NAMES)}
    if "model_version" not in known.fields:
        found["model_version"] = take(unused, r"model_?version")
    decision = known.decision if values.get(known.decision or "") else None
    if known.decision is None and "rank" not in settings:
        # A model's advice is its decision only where nobody decides after it.
        advice = find_recommendation(sample, unused)
        others = [name for name in unused if advice is None or name != advice.column]
        worded = [n for n in others if is_binary(values[n]) or read_as_decisions(values[n])]
        has_final = advice is not None and matching(worded, _FINAL_DECISION, *DECISION_NAMES)
        decision = find_decision(sample, others if has_final else unused, draft, ask)
    if decision in unused:
        unused.remove(decision)
    if decision:
        draft.recommendation = find_recommendation(sample, unused)
    words = values[decision] if decision and not is_binary(values[decision]) else ()
    if len(words) == 1 and "values" in settings:
        decision = None  # Such as "quoted", on every row of a model that sets prices.
    scores = [name for name in unused if are_numbers(values[name]) or is_binary(values[name])]
    if score := take(scores, *_SCORE_NAMES) or take(unused.copy(), "score"):
        unused.remove(score)
    label = known.label or take(unused, *LABEL_NAMES) or _take_worded_label(sample, unused)
    is_open = score and not (decision or known.decision or "rank" in settings)
    if is_open and (decision := find_cut_of(str(score), sample, unused)):
        unused.remove(decision)
        draft.to_check.append(
            f"The decision is taken from {decision}, since that follows {score}. If it is not, "
            "draft again with --decision."
        )
    gives_numbers = bool(score or settings.keys() & {"rank", "values"})
    could_be_decision = not (decision or gives_numbers or known.label)
    if label and could_be_decision and _are_decided_classes(values[label]):
        decision, label = label, None  # With nothing decided, it is no label.
    empty = [name for name in values if not values[name]]  # Outcomes may be yet to come.
    found["label_time"] = found["label_time"] or take(empty, _LABEL_TIME)
    found |= {"decision": decision, "score": score, "label": label or take(empty, *LABEL_NAMES)}
    draft.columns = {key: column for key, column in found.items() if column}
    draft.labels = distinct_words(values[label]) if label else []
    for key, column in draft.columns.items():
        draft.set_field(key, column)
    if not decision and values.get("decision") and "rank" not in settings:
        draft.set_field("decision", NO_COLUMN)

    # Beside models that decide, one that has a price and no decision uses its score for the price.
    only_prices = "values" in settings and (not score or "model" in known.fields)
    draft.decides = bool(decision) or not only_prices
    if decision:
        draft_decisions(sample, decision, draft, known.yes_or_no)
    elif score and draft.decides and "rank" not in settings:
        draft_threshold(sample, score, draft)
    if draft.decides and not decision and (others := yes_or_no_columns(sample, unused)):
        draft.to_check.append(f"If {_either(others)} is the decision, draft again with --decision.")
    draft.to_check += _missing_fields(draft, gives_something=bool(decision) or gives_numbers)


def _either(columns: Sequence[str]) -> str:
    return " or ".join(columns[:_MOST_NAMED])


def _are_decided_classes(values: set[str]) -> bool:
    return bool(classes_in(values)) and not any(map(is_outcome_word, values))


def _take_worded_label(sample: Sample, unused: list[str]) -> str | None:
    """Take a column of any name whose values are outcomes, such as repaid and defaulted."""
    for column in sample.with_few_values(unused):
        if read_as_outcomes(sample.values[column]):
            unused.remove(column)
            return column
    return None


def _missing_fields(draft: Draft, gives_something: bool) -> Iterator[str]:
    if not gives_something:
        yield "No decision or score was recognised: set fields.decision."
    if "time" not in draft.columns:
        yield "No time was recognised: if there is one, set fields.time."
    elif matching([draft.columns["time"]], UPDATED):
        yield (
            f"The time of a decision is taken from {draft.columns['time']}, which changes with "
            "its row. If a column says when it was made, set fields.time."
        )
    if "label" not in draft.columns and draft.decides:
        yield (
            "No label was recognised: if there is one, set fields.label. Outcomes that are kept "
            "elsewhere can be added with `fairgauge init --add`."
        )


def _draft_attributes(sample: Sample, unused: list[str], draft: Draft) -> dict[str, Definition]:
    """The settings of each attribute that is recognised."""
    attributes: dict[str, Definition] = {}
    probabilities = {
        race[1].capitalize(): name
        for name in unused
        if (race := re.fullmatch(_PROBABILITY, name, re.IGNORECASE))
    }
    for attribute, word in _ATTRIBUTES.items():
        named = matching(unused, word, rf"(.*_)?({word})(_.*)?")
        named = [each for each in named if not matching([each], _AGE_OF_A_THING)]
        named.sort(key=lambda each: bool(matching([each], _OF_SOMEONE_ELSE)))
        if named:
            name, *others = named
            unused.remove(name)
            if others and name != attribute:
                draft.to_check.append(
                    f"The attribute {attribute} is read from {name}. If it is in "
                    f"{_either(others)}, set attributes.{attribute}.field."
                )
            spec = attributes[attribute] = {}
            draft.value_counts[attribute] = len(sample.values[name])
            if name not in (attribute, f"attributes.{attribute}"):
                spec["field"] = name
            if attribute == "age" and are_numbers(sample.values[name]):
                spec["bins"] = [25, 40, 60]
                draft.to_check.append("attributes.age.bins cannot change once data is stored.")
    if 1 < len(probabilities) <= MAX_PROBABLE_GROUPS and "rank" not in draft.settings:
        if "race" in attributes:
            draft.to_check.append(
                "A row's own race wins over its probabilities. If that column is only a guess, "
                "point attributes.race.field at another."
            )
        attributes.setdefault("race", {})["probabilities"] = probabilities
        unused[:] = [name for name in unused if name not in probabilities.values()]
        draft.to_check.append("attributes.race.probabilities cannot change once data is stored.")
    for name in [name for name in unused if name.startswith("attributes.")]:
        attribute = name.removeprefix("attributes.")
        attributes[attribute], draft.value_counts[attribute] = {}, len(sample.values[name])
        unused.remove(name)
    return attributes


def draft_codings(draft: Draft) -> None:
    """Say how the labels are read, and what is still needed to read them and the decisions.

    It comes after the directions, which tell what a positive decision is.
    """
    if "classes" in draft.settings:
        if not {*map(fold, draft.labels)} <= {*map(fold, draft.settings["classes"])}:
            draft.to_check.append(
                f"The labels {listed(draft.labels)} are not among the classes, and are rejected. "
                "To judge them, draft again with --yes-or-no."
            )
        return
    coding_to_add = "{positive: [...], negative: [...]}"
    if draft.decisions and "decision_values" not in draft.settings:
        draft.to_check.append(
            f"The decisions are {listed(draft.decisions)}: add decision_values: {coding_to_add}. "
            "Until then, their rows are rejected."
        )
    if "label" not in draft.columns:
        return
    column, lenient = draft.columns["label"], positive_is_lenient(draft.model)
    is_good = goodness(column, draft.labels)
    if is_good and lenient is not None:
        if coding := label_coding(is_good, lenient):
            draft.settings["label_values"] = coding
    elif not is_binary(draft.labels):
        draft.to_check.append(
            f"The labels are {listed(draft.labels)}: add label_values: {coding_to_add}."
        )
    elif is_good:
        draft.to_check.append(
            f"A 1 in {column} is read as bearing a positive decision out. If it does the "
            "opposite, add label_values: {positive: [0], negative: [1]}."
        )
