"""The model by which one run's columns are read."""

import re
from collections.abc import Mapping
from functools import partial

from fairgauge.auditing.cuts import Threshold
from fairgauge.auditing.runs import Run
from fairgauge.auditing.selection import Rows, Selection
from fairgauge.auditing.table_plan import TablePlan
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import MODEL_VERSION, spell
from fairgauge.config.model import BinaryCoding, Fields, Model
from fairgauge.read.tables.survey import gather_values
from fairgauge.read.values import is_nothing


def model_of_run(run: Run, rows: Selection, plan: TablePlan, threshold: Threshold | None) -> Model:
    """The audit's definition, with this run's columns, their coding and its cut."""
    definition = plan.options.definition
    paths = {key: path for key, path in (("label", plan.label), ("decision", run.decision)) if path}
    codings = _codings(paths, run, rows, plan) if paths and not definition.classes else {}
    lowest_positive = None if run.rank else definition.threshold
    if threshold:
        lowest_positive = threshold.lowest_positive
    # No table has a column with an empty name, so such a field is not read.
    columns = dict.fromkeys(("decision", "label", MODEL_VERSION), "") | paths
    return Model.model_construct(
        fields=Fields().model_copy(update={**columns, "score": run.score or ""}),
        attributes=dict(plan.attributes),
        decision_values=codings.get("decision"),
        label_values=codings.get("label"),
        threshold=lowest_positive,
        favourable=definition.favourable,
        values=definition.values,
        classes=definition.classes,
        rank=run.rank,
    )


def _codings(
    paths: Mapping[str, str], run: Run, rows: Selection, plan: TablePlan
) -> Mapping[str, BinaryCoding | None]:
    """Which values of the decision and the label are positive. That takes a pass over the rows."""
    options = plan.options
    by_piece = rows.each(partial(_distinct_values, paths))
    values = {key: set[object]().union(*(piece[key] for piece in by_piece)) for key in paths}
    if run.decision:
        has_codes = bool(options.positive or options.definition.decision_values)
        _refuse_scores(run.decision, values["decision"], run.is_uncut_score, has_codes)
    return options.coding.values({key: (paths[key], values[key]) for key in paths})


def _distinct_values(paths: Mapping[str, str], rows: Rows) -> dict[str, set[object]]:
    values = {key: set[object]() for key in paths}
    for raw in rows:
        for key, path in paths.items():
            gather_values(values[key], raw[path])
    return values


def _refuse_scores(column: str, values: set[object], named_score: bool, has_codes: bool) -> None:
    """Scores without a cut are an error, unless they are 0 and 1, or codes that were explained."""
    others = sorted({spell(value) for value in values if not is_nothing(value)} - {"0", "1"})
    numbers = [value for value in others if re.fullmatch(r"-?[\d.,]+(e-?\d+)?%?", value)]
    if has_codes and not named_score and all(n.lstrip("-").isdecimal() for n in numbers):
        return
    if len(numbers) > 2 or (named_score and numbers):
        raise InputError(
            f"column {column} holds scores, such as {quote(numbers[0])}; give it as --score, "
            "and cut it with --threshold (a number or median), --top-k or --top-percent. "
            "If they are codes, say what each is with --positive and --negative"
        )
