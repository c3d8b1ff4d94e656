"""`fairgauge.mitigate.diagnose`, which the command of the same name also calls."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import UNKNOWN
from fairgauge.measure.rates import Rate
from fairgauge.mitigate import explaining
from fairgauge.mitigate.diagnosis_records import (
    AttributeDiagnosis,
    ConfidentError,
    DiagnosisRecord,
    ExplainedModel,
    GroupIntervals,
    GroupRates,
    Proxies,
)
from fairgauge.mitigate.diagnosis_result import Diagnosis
from fairgauge.mitigate.methods.inputs import MIN_GROUP_SIZE
from fairgauge.mitigate.proxies import find_proxies
from fairgauge.mitigate.reading import NOT_KNOWN, People, read_people
from fairgauge.mitigate.settings import DataKeywords, check_seed, read_settings
from fairgauge.mitigate.trained import Trained
from fairgauge.read.tables.arguments import read_groupings

_ERRORS = 3
_FEATURES_OF_AN_ERROR = 3
_ENOUGH_LABELS = 0.9


def diagnose(
    data: Any,
    attributes: str | Sequence[str | Sequence[str]],
    *,
    label: str | None = None,
    estimator: Any = None,
    decision: str | None = None,
    score: str | None = None,
    threshold: float | None = None,
    seed: int = 0,
    **reading: Unpack[DataKeywords],
) -> Diagnosis:
    """Find which features stand in for each attribute, and which drive a model's gap.

    `data` is a data frame or a file. The options are the command's: see docs/diagnosis.md.
    Raises `fairgauge.InputError` for anything that the caller can fix.
    """
    _, options = read_settings(reading)
    seed = check_seed(seed)
    groupings = list(dict.fromkeys(tuple(sorted({*by})) for by in read_groupings(attributes)))
    if not groupings:
        raise InputError("name the protected attributes with --attribute")
    if estimator is not None and (decision or score or threshold is not None):
        raise InputError("--estimator gives the scores; leave out --score, --decision, --threshold")
    if threshold is not None and not (
        isinstance(threshold, int | float) and math.isfinite(threshold)
    ):
        raise InputError(f"--threshold takes a number, not {quote(threshold)}")
    model = None if estimator is None else Trained(estimator, options, label)
    roles = {"label": label}
    if model is None:
        # A threshold needs the scores, and stands in for decisions unless those are named.
        roles["score"] = score or (None if threshold is None else options.model.fields.score)
        if decision or threshold is None:
            roles["decision"] = decision
    names = list(dict.fromkeys(name for by in groupings for name in by))
    needed = model.features if model else None
    people = read_people(data, replace(options, attributes=names, roles=roles, needed=needed))
    threshold = options.model.threshold if threshold is None else threshold
    if people.decisions is None and people.scores is not None and threshold is not None:
        decided = np.where(np.isnan(people.scores), NOT_KNOWN, people.scores >= threshold)
        people = replace(people, decisions=decided)

    inputs = people.features
    if model and isinstance(data, pd.DataFrame) and {*inputs} <= {*data}:
        inputs = data[list(inputs)].reset_index(drop=True)  # With the types that it was trained on.
    notes = [*people.notes, *_notes_on_missing_input(people, model)]
    sections = [_section(people, by, model, inputs, seed, notes) for by in groupings]
    results = DiagnosisRecord(
        source=people.source, rows=len(people.features), seed=seed, notes=notes, attributes=sections
    )
    return Diagnosis(results)


def _notes_on_missing_input(people: People, model: Trained | None) -> Iterator[str]:
    if people.labels is None:
        yield "There are no labels, so no base rates or errors. --label names their column."
    elif (share := np.mean(people.labels != NOT_KNOWN)) < _ENOUGH_LABELS:
        yield f"Only {share:.0%} of the rows have a label. Base rates may not hold for the others."
    if model is not None:
        yield f"The score is {model.name}'s chance of the class {model.classes[model.positive]}."
    elif people.scores is None and people.decisions is None:
        yield "No model is explained. Give one with --estimator, or its --score or --decision."
    elif people.scores is None:
        yield "There are no scores, so no error is more confident than another. --score names them."
    elif people.decisions is None:
        yield "Scores alone make no errors. Add --threshold or --decision to see them."


def _section(
    people: People,
    by: tuple[str, ...],
    model: Trained | None,
    inputs: pd.DataFrame,
    seed: int,
    notes: list[str],
) -> AttributeDiagnosis:
    """Diagnose one attribute or intersection. What it must leave out is added to `notes`."""
    names, codes = people.grouped(by)
    attribute = " and ".join(by)
    told_groups = groups = np.array([*names, UNKNOWN], dtype=object)[codes]
    if model is not None:
        if model.group_columns and {*model.group_columns} <= {*people.groups}:
            told_groups = people.groups[model.group_columns]
        scores, decisions = model.scores(inputs, told_groups), model.decisions(inputs, told_groups)
        people = replace(people, scores=scores, decisions=decisions)
    all_names = [*names, UNKNOWN] if NOT_KNOWN in codes else names
    rates = [_group_rates(people, name, groups == name) for name in all_names]
    large, positions = _large_groups(names, codes)
    if len(large) < 2:
        raise InputError(
            f"{people.source}: {attribute} needs two groups of at least {MIN_GROUP_SIZE} rows, "
            f"and has {len(large)}"
        )
    if small := names[len(large) :]:
        notes.append(f"Too few rows to compare, in {attribute}: {'; '.join(small)}.")
    attribute_features = [
        people.attribute_features[name] for name in by if name in people.attribute_features
    ]
    other_features, in_large_group = (
        people.features.drop(columns=attribute_features),
        positions != NOT_KNOWN,
    )
    proxies = Proxies(single=[], pairs=[], together=[])
    if len(other_features.columns):
        proxies = find_proxies(
            other_features[in_large_group], large, positions[in_large_group], seed
        )

    def explain(scores: Floats, codes: Ints, rows: Bools) -> explaining.ShapValues:
        if model is None:
            return explaining.explain_log(inputs[rows], scores, codes, seed)
        return explaining.explain_model(model, inputs, attribute, told_groups, scores, codes, seed)

    explained = _explain_outputs(people, names, codes, explain)
    if explained is None and not (people.scores is None and people.decisions is None):
        notes.append(f"The model's outputs are too few or too alike to explain by {attribute}.")
    shown = [row["feature"] for row in explained["importance"]] if explained else []
    return {
        "by": list(by),
        "groups": rates,
        "features_that_are_the_attribute": attribute_features,
        "proxies": proxies,
        "model": explained,
        "errors": list(_confident_errors(people, large, positions, shown)),
        "summary": [],
    }


def _large_groups(names: Sequence[str], codes: Ints) -> tuple[list[str], Ints]:
    """The groups that have enough rows, and each row's position among them or NOT_KNOWN."""
    kept = np.flatnonzero(np.bincount(codes + 1, minlength=len(names) + 1)[1:] >= MIN_GROUP_SIZE)
    positions = np.full(len(names) + 1, NOT_KNOWN)
    positions[kept] = np.arange(len(kept))
    return [names[code] for code in kept.tolist()], positions[codes]


def _group_rates(people: People, name: str, rows: Bools) -> GroupRates:
    labels, decisions = _stated(people.labels, rows), _stated(people.decisions, rows)
    scores = pd.Series(dtype=float) if people.scores is None else pd.Series(people.scores[rows])
    return GroupRates(
        group=name,
        size=int(rows.sum()),
        intervals=GroupIntervals(prevalence=_interval(labels), selection_rate=_interval(decisions)),
        prevalence=float(labels.mean()) if len(labels) else None,
        labelled=len(labels),
        selection_rate=float(decisions.mean()) if len(decisions) else None,
        mean_score=float(scores.mean()) if scores.count() else None,
    )


def _stated(outcomes: Ints | None, rows: Bools) -> Ints:
    """The labels or decisions of some rows, without those that are not known."""
    if outcomes is None:
        return np.empty(0, np.int64)
    return np.asarray(outcomes[rows & (outcomes != NOT_KNOWN)])


def _interval(outcomes: Ints) -> list[float] | None:
    if not len(outcomes):
        return None
    return [float(end) for end in Rate(outcomes.sum(), len(outcomes)).bounds()]


def _explain_outputs(
    people: People,
    names: Sequence[str],
    codes: Ints,
    explain: Callable[[Floats, Ints, Bools], explaining.ShapValues],
) -> ExplainedModel | None:
    """Explain the scores, or else the decisions. None if there are too few, or all are equal."""
    scores = people.scores
    if scores is None:
        if people.decisions is None:
            return None
        scores = np.where(people.decisions == NOT_KNOWN, np.nan, people.decisions)
    has_score = ~np.isnan(scores)
    scores = scores[has_score]
    names, codes = _large_groups(names, codes[has_score])
    if len(names) < 2 or not np.ptp(scores):
        return None
    explanation = explain(scores, codes, has_score)
    return {
        "explains": "decision" if people.scores is None else "score",
        "stand_in_fidelity": explanation.fidelity,
        "rows": len(explanation.rows),
        "importance": explaining.importance(explanation, names, codes),
        "gaps": explaining.gaps(explanation, scores, names, codes),
    }


def _confident_errors(
    people: People, names: Sequence[str], codes: Ints, important: Sequence[str]
) -> Iterator[ConfidentError]:
    """Each group's wrong positives with the highest scores, and wrong negatives with the lowest."""
    labels, decisions, scores = people.labels, people.decisions, people.scores
    if labels is None or decisions is None or scores is None:
        return
    shown = people.features[[f for f in important if f in people.features][:_FEATURES_OF_AN_ERROR]]
    for code, name in enumerate(names):
        for kind, decided, sign in (("false positive", 1, -1), ("false negative", 0, 1)):
            wrong = (codes == code) & (decisions == decided) & (labels == 1 - decided)
            rows = np.flatnonzero(wrong & ~np.isnan(scores))
            for row in rows[np.argsort(sign * scores[rows], kind="stable")][:_ERRORS]:
                values = shown.iloc[row].astype(object)
                yield {
                    "group": name,
                    "kind": kind,
                    "of": int(wrong.sum()),
                    "row": int(row) + 1,
                    "score": float(scores[row]),
                    "features": values.where(values.notna(), None).to_dict(),
                }
