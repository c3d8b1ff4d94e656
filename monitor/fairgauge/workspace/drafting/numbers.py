"""Drafts a model's rank and values, and which of its decisions must have each value."""

from collections.abc import Iterator

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_MODEL_VALUES
from fairgauge.read.parts import attribute_paths
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.model_numbers import check_model_numbers
from fairgauge.read.values import binary_reader
from fairgauge.workspace.drafting.draft import Draft
from fairgauge.workspace.drafting.sample import Log, Row, Sample, are_numbers, short_name, take

USUAL_TOP = 10
_RANK = r"rank|ranking|position|(.*_)rank|(list|result|search)_position"
_VALUE = r"(.*_)?(apr|price|premium|limit|valuation|quality)(_score)?|((interest|offered)_)?rate"
_ACTUAL = r"(actual|true|sale|sold|final|realised|realized)(_.*)?|.*_actual"
_NEARLY_ALL = 0.95
"""Where this share of some rows have a value, the rest have lost it, which is worth knowing."""


def draft_numbers(sample: Sample, unused: list[str], draft: Draft) -> None:
    """Draft any rank and values."""
    numeric = [name for name in unused if are_numbers(sample.values[name])]
    candidates = numeric.copy()
    if rank := take(candidates, _RANK):
        if all(value.isdecimal() for value in sample.values[rank]):
            draft.settings["rank"] = {"field": rank, "top": USUAL_TOP}
            draft.to_check.append(f"rank.top: {USUAL_TOP} is a guess; set how many places count.")
        else:
            candidates.append(rank)
    actual, values = take(candidates, _ACTUAL), dict[str, dict[str, str]]()
    while len(values) < MAX_MODEL_VALUES and (name := take(candidates, _VALUE)):
        values[short_name(name)] = {} if name == short_name(name) else {"field": name}
    if values:
        draft.settings["values"] = values
        if actual:
            next(iter(values.values()))["actual"] = actual
    elif actual:
        candidates.append(actual)
    unused[:] = [name for name in unused if name in candidates or name not in numeric]


def draft_among(sample: Sample, draft: Draft) -> None:
    """Say which decisions have each value, since one that should and does not has lost it."""
    # Rows that only bring a label or an attribute have no value, and need none.
    paths = draft.model.deciding_paths
    deciding = [row for row in sample.rows if any(map(row.get, paths))]
    rows = deciding if draft.decides else sample.rows
    by_decision = _by_decision(rows, draft)
    for name, spec in draft.settings.get("values", {}).items():
        column = spec.get("field", name)
        if (share := sample.share_filled(column, rows)) >= _NEARLY_ALL and not any(
            sample.share_filled(column, alike) < 0.5 for alike in by_decision.values()
        ):
            continue
        having = [
            decision
            for decision, alike in by_decision.items()
            if sample.share_filled(column, alike) >= _NEARLY_ALL
        ]
        spec["among"] = having[0] if having in (["positive"], ["negative"]) else "some"
        if having:
            continue
        consequence = "so a row that has lost it is not noticed"
        if share < 0.5:
            draft.sporadic.append(name)
            consequence = "and no policy is picked for its sake"
        draft.to_check.append(
            f"{1 - share:.0%} of the rows have no {column}, and no decision tells which. It is "
            f"counted where it is given (among: some), {consequence}."
        )


def _by_decision(rows: list[Row], draft: Draft) -> dict[str, list[Row]]:
    """The rows by `positive` and `negative`, or for a model with classes by class."""
    model, by_decision = draft.model, dict[str, list[Row]]()
    read = binary_reader("decision", model.decision_values)
    for row in rows:
        decision, score = row.get(model.fields.decision), row.get(model.fields.score)
        try:
            if model.classes and decision:
                key = f"class {decision}"
            elif decision:
                key = "positive" if read(decision) else "negative"
            elif score and model.threshold is not None:
                key = "positive" if float(score) >= model.threshold else "negative"
            else:
                continue
        except ValueError:
            continue
        by_decision.setdefault(key, []).append(row)
    return by_decision


def doubtful_numbers(log: Log, sample: Sample, draft: Draft) -> Iterator[str]:
    """What `ingest` would ask about the sample. Events that come one by one are never asked."""
    model = draft.model
    binned = [name for name, spec in model.attributes.items() if spec.bins]
    paths = [
        *model.number_paths,
        *(column for name in binned for column in attribute_paths(name, model)),
    ]
    batch = RawBatch.from_records(sample.rows, range(1, len(sample.rows) + 1), paths)
    try:
        check_model_numbers({"NAME": model}, [log.standardize(batch, paths)], ())
    except InputError as error:
        yield f"{error}.".replace("models.NAME.", "")
