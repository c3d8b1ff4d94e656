"""Finds the column of a model's decisions, and drafts how they are read."""

from contextlib import suppress
from statistics import median

from fairgauge.base.errors import quote
from fairgauge.base.limits import MAX_MODEL_CLASSES
from fairgauge.read.decision_words import is_lenient, sense_of
from fairgauge.read.values import binary_reader
from fairgauge.workspace.drafting.draft import Ask, Draft
from fairgauge.workspace.drafting.sample import Sample, are_numbers, is_binary, matching
from fairgauge.workspace.drafting.words import (
    decision_coding,
    distinct_words,
    goodness,
    read_as_decisions,
)

DECISION_NAMES = (
    "decision",
    r"prediction|y_pred|refusal|deny|(is_|was_)?"
    r"(selected|approved|accepted|hired|flagged|blocked|refused|declined|denied|rejected)",
)
LOOSE_DECISION_NAMES = (
    r".*_decision|decision_(code|result|outcome|type|value)",
    r"(.*_)?(action|verdict|recommendation|disposition)(_taken|_code)?",
    r"result|flag",
)
"""Names that other things have too: `action` may as well be insert or update."""
_USUAL_THRESHOLD = 0.5
_FEWEST_ON_A_SIDE = 10
"""With fewer rows, a column could follow the scores by chance."""


def classes_in(values: set[str]) -> list[str]:
    """The distinct values, if they look like three or more classes."""
    distinct = distinct_words(values)
    is_coded = all(value.isdecimal() for value in distinct) or not are_numbers(values)
    has_yes_and_no = sum(is_binary({value}) for value in distinct if not value.isdecimal()) > 1
    if 2 < len(distinct) <= MAX_MODEL_CLASSES and is_coded and not has_yes_and_no:
        return distinct
    return []


def find_decision(sample: Sample, unused: list[str], draft: Draft, ask: Ask) -> str | None:
    """The decision's column, by its name and its values. Where they leave doubt, it asks."""
    values = sample.values
    few = sample.with_few_values(unused)
    worded = [name for name in few if read_as_decisions(values[name])]
    named = matching(few, *DECISION_NAMES) or matching(unused, DECISION_NAMES[0])
    if named and (named[0] in worded or not worded or matching(named, DECISION_NAMES[0])):
        return named[0]
    varied = [name for name in few if len(values[name]) > 1 or any(map(sense_of, values[name]))]
    loosely_named = matching(varied, *LOOSE_DECISION_NAMES)
    by_both = [name for name in loosely_named if name in worded]
    if len(by_both) == 1 and not named:
        return by_both[0]
    candidates = [*dict.fromkeys([*named, *by_both, *worded, *loosely_named])]
    if not candidates:
        return None
    shown = "; ".join(f"{name} ({listed(values[name])})" for name in candidates)
    question = f"Which column holds the decision of {draft.name}: {shown}?"
    if answer := ask(question, [*candidates, "none"]):
        return answer if answer in candidates else None
    best, *others = candidates
    is_coded = is_binary(values[best]) or are_numbers(values[best])
    if best in worded or best in named or is_coded or any(map(sense_of, values[best])):
        instead = f"If it is {' or '.join(others)}" if others else "If it is not"
        draft.to_check.append(
            f"The decision is taken from {best} ({listed(values[best])}), which is a guess. "
            f"{instead}, draft again with --decision."
        )
        return best
    draft.to_check.append(f"If the decision is in {shown}, draft again with --decision.")
    return None


def draft_decisions(sample: Sample, column: str, draft: Draft, yes_or_no: bool) -> None:
    """Draft the classes, or the words for yes and no."""
    values = sample.values[column]
    if is_binary(values):
        return
    if len({*map(is_lenient, values)}) == 1 and all(map(sense_of, values)):
        # A model with few rows may not yet have refused anyone, and will use the others' words.
        values = values | {*filter(sense_of, sample.of_all_models.get(column, ()))}
        yes_or_no = True
    draft.decisions = distinct_words(values)
    classes, coding = classes_in(values), decision_coding(draft.name, draft.decisions)
    senses = {*map(sense_of, values)}
    label = draft.columns.get("label", "")
    # The labels of a model with classes must be classes, and "repaid" is none.
    has_outcomes = bool(draft.labels) and (
        is_binary(draft.labels) or goodness(label, draft.labels) is not None
    )
    if coding and (not classes or len(senses) == 2 or has_outcomes or yes_or_no):
        draft.settings["decision_values"] = coding
    elif classes and not yes_or_no:
        draft.settings["classes"] = classes
        unknown = [word for word in classes if sense_of(word) is None]
        if unknown and len(unknown) < len(classes) / 2:
            draft.to_check.append(
                f"Among the classes is {listed(unknown)}. If that is a slip, use decision_values "
                "or remove it, since classes cannot be taken out once data is stored."
            )
        elif coding and not draft.labels:
            draft.to_check.append(
                f"{', '.join(classes)} are drafted as classes, which take no outcome such as "
                "repaid. If those will come, draft again with --yes-or-no before data is stored."
            )


def yes_or_no_columns(sample: Sample, columns: list[str]) -> list[str]:
    """Those of some columns that hold both a plain yes and a plain no, and nothing else."""
    values = sample.values
    return [name for name in columns if len(values[name]) > 1 and is_binary(values[name])]


def find_cut_of(score: str, sample: Sample, unused: list[str]) -> str | None:
    """A column of any name whose yes and no are just the scores above and below some threshold."""
    read = binary_reader("", None)
    for column in yes_or_no_columns(sample, unused):
        scores: dict[bool, list[float]] = {True: [], False: []}
        for row in sample.rows:
            if row.get(column):
                with suppress(ValueError):
                    scores[bool(read(row[column]))].append(float(row.get(score) or ""))
        yes, no = scores[True], scores[False]
        has_enough = min(len(yes), len(no)) >= _FEWEST_ON_A_SIDE
        if has_enough and (min(yes) > max(no) or max(yes) < min(no)):
            return column
    return None


def draft_threshold(sample: Sample, column: str, draft: Draft) -> None:
    """Guess a threshold. One outside the scores would decide all alike, and so pass every rule."""
    scores = []
    for row in sample.rows:
        with suppress(ValueError):
            scores.append(float((row.get(column) or "").replace(",", ".")))
    threshold = _USUAL_THRESHOLD
    why = "is a guess"
    if scores and not 0 <= median(scores) <= 1:
        threshold, why = float(f"{median(scores):.4g}"), "is only the middle of the scores"
    draft.settings["threshold"] = threshold
    if not is_binary(sample.values[column]):
        draft.to_check.append(f"threshold: {threshold:g} {why}; set the model's own.")


def listed(values: set[str] | list[str]) -> str:
    return ", ".join(map(quote, sorted(values)[:6])) + (", ..." if len(values) > 6 else "")
