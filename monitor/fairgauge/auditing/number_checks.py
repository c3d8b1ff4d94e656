"""Asks about an audit's numbers where counting them as they are could mislead."""

from functools import partial

from fairgauge.auditing.number_columns import binned_columns, measured_columns
from fairgauge.auditing.selection import Selection
from fairgauge.auditing.table_plan import TablePlan
from fairgauge.base.errors import InputError
from fairgauge.base.groups import spell
from fairgauge.read.missing import as_number
from fairgauge.read.tables.header import for_column
from fairgauge.read.tables.number_survey import NumberSurvey, bounded_paths, survey_numbers


def check_numbers(plan: TablePlan, rows: Selection) -> None:
    """Refuse numbers that look like codes, codes that look like numbers, and ranks from 0."""
    options, model, judged = plan.options, plan.options.definition, _judged_columns(plan)
    ranks = [model.rank.field] if model.rank else []
    if not (columns := [column for column in (*judged, *ranks) if plan.table.has(column)]):
        return
    survey = NumberSurvey(columns)
    for piece in rows.each(partial(survey_numbers, columns)):
        survey.add(piece)

    for column, name in judged.items():
        if column in columns and column not in bounded_paths(model):
            _refuse_far_number(survey, column, name, for_column(options.real, column, name))
    for column in measured_columns(plan):
        _refuse_code_in_the_middle(survey, column, options.missing)
    if model.rank and model.rank.first == 1 and (zeros := survey.rows_of(model.rank.field, 0)):
        raise InputError(
            f"column {model.rank.field} holds the rank 0 in {zeros:,} rows, but ranks start at 1. "
            "If the best is 0, add --first-rank 0. If 0 means that someone was not ranked, "
            "give such rows a rank below everyone else's"
        )


def _judged_columns(plan: TablePlan) -> dict[str, str]:
    """The columns whose numbers bear on a verdict, each with the name that options give it."""
    model, only_drawn = plan.options.definition, set[str | None]()
    if not plan.options.judges_scores:
        only_drawn = {run.score for run in plan.runs} - {run.score for run in plan.runs if run.cut}
        only_drawn -= {*model.value_paths.values(), *model.actual_paths.values()}
        only_drawn -= {*plan.options.adjust_for}
    judged = {column: column for column in measured_columns(plan) if column not in only_drawn}
    return judged | binned_columns(plan)


def _refuse_code_in_the_middle(survey: NumberSurvey, column: str, missing: list[str]) -> None:
    for code in map(as_number, missing):
        if code in survey.codes[column] and survey.extremes[column].surrounds(code):
            raise InputError(
                f"--missing {spell(code)} would leave out numbers from the middle of column "
                f"{column}; name the column it is for, as in --missing COLUMN={spell(code)}"
            )


def _refuse_far_number(survey: NumberSurvey, column: str, name: str, real: list[str]) -> None:
    if far := survey.far_number(column, real):
        number = spell(far.number)
        raise InputError(
            f"{far.in_words(name)}. If it is a code for none, add --missing {name}={number}. "
            f"If it is a real number, add --real {name}={number}"
        )
