"""An audit's columns of numbers, and the codes of `--missing` that hold in each column."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from fairgauge.auditing.table_plan import TablePlan
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import Model
from fairgauge.read.missing import as_number, value_codes
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.header import for_column, loose, only_for_column
from fairgauge.read.values import USUAL_WORDS


def measured_columns(plan: TablePlan) -> list[str]:
    """The columns of scores, values and actuals, and the terms of a regression."""
    model = plan.options.definition
    scores = [run.score for run in plan.runs if run.score]
    values = [*model.value_paths.values(), *model.actual_paths.values()]
    return [*dict.fromkeys([*scores, *values, *plan.options.adjust_for])]


def binned_columns(plan: TablePlan) -> dict[str, str]:
    """The columns of the attributes that have bins, each with its attribute's name."""
    specs = {**plan.filters, **plan.attributes}
    model = Model.model_construct(attributes=specs)
    return {
        path: name
        for name, spec in specs.items()
        if spec.bins
        for path in attribute_paths(name, model)
    }


def number_columns(plan: TablePlan) -> list[str]:
    """Every column that is read as numbers."""
    others = plan.options.definition.number_paths[1:]  # The first is the model's own score.
    if plan.options.weight:
        others = [*others, plan.options.weight]
    return [*dict.fromkeys([*measured_columns(plan), *others, *binned_columns(plan)])]


def missing_codes(plan: TablePlan) -> dict[str, list[str]]:
    """The codes that mean "none" in each column.

    In a decision, label, rank or probability, a code must be a word or name that column.
    """
    option, model = plan.options.missing, plan.options.definition
    codes = {column: for_column(option, column) for column in measured_columns(plan)}
    for column, configured in value_codes(model).items():
        codes[column].extend(configured)
    for score in {run.score for run in plan.runs if run.score}:
        codes[score].extend(model.missing_scores)
    for column, name in binned_columns(plan).items():
        spec = {**plan.filters, **plan.attributes}[name]
        codes.setdefault(column, []).extend(spec.missing or ())
    meaningful = {fold(spell(word)) for word in _meaningful_words(plan)}
    words = [text for text in option if as_number(text) is None and fold(text) not in meaningful]
    for column in _coded_columns(plan):
        codes.setdefault(column, []).extend([*words, *only_for_column(option, column)])
    return {column: texts for column, texts in codes.items() if texts}


def _coded_columns(plan: TablePlan) -> list[str]:
    """The columns of labels, decisions, stages, weights, ranks and probabilities."""
    model = plan.options.definition
    columns = [
        plan.label,
        plan.options.weight,
        *(run.decision for run in plan.runs),
        *plan.options.stage,
    ]
    if model.rank:
        columns.append(model.rank.field)
    return [column for column in columns if column] + [*model.probability_paths.values()]


def _meaningful_words(plan: TablePlan) -> Iterator[str]:
    """The words that stand for a decision, a label or a class."""
    options, model = plan.options, plan.options.definition
    yield from (*USUAL_WORDS, *model.classes)
    for text in (*options.positive, *options.negative):
        yield from (text, text.partition("=")[2])
    for coding in (model.decision_values, model.label_values):
        if coding:
            yield from (*coding.positive, *coding.negative)


def refuse_codes_for_other_columns(plans: Sequence[TablePlan]) -> None:
    """Refuse `--missing COLUMN=V` or `--real COLUMN=V` for a column where it has no effect."""
    plan = plans[0]
    others = [column for table_plan in plans for column in _coded_columns(table_plan)]
    model = Model.model_construct(attributes={**plan.filters, **plan.attributes})
    attributes = [p for name in model.attributes for p in (name, *attribute_paths(name, model))]
    numbers = [*measured_columns(plan), *binned_columns(plan), *binned_columns(plan).values()]
    in_table = [*map(loose, plan.table.columns)]
    for option, texts, columns in (
        ("--missing", plan.options.missing, [*numbers, *others, *attributes]),
        ("--real", plan.options.real, numbers),
    ):
        for text in texts:
            name, equals, _ = text.partition("=")
            # A value may hold the sign too, as <=50K does.
            names_a_column = option == "--real" or get_close_matches(loose(name), in_table, 1, 0.8)
            if equals and names_a_column and loose(name) not in map(loose, columns):
                raise InputError(
                    f"{option} {quote(text)} has no effect, since the audit reads no such values "
                    f"in a column {quote(name)}"
                )
