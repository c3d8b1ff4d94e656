"""The checks on a file's numbers before its rows are loaded for configured models."""

from collections.abc import Iterable, Mapping, Sequence

from fairgauge.base.errors import InputError
from fairgauge.base.groups import spell
from fairgauge.config.model import Model
from fairgauge.read.missing import value_codes
from fairgauge.read.parts import attribute_paths
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.header import for_column
from fairgauge.read.tables.number_survey import NumberSurvey, bounded_paths, survey_numbers


def _codes(model: Model) -> dict[str, tuple[str, Sequence[str]]]:
    """The setting that lists each column's codes for "none", and those codes, by path.

    The columns are those of the score, the values, their actuals and the binned attributes.
    """
    by_path: dict[str, tuple[str, Sequence[str]]] = {
        model.fields.score: ("missing_scores", model.missing_scores)
    }
    for name, path in (*model.value_paths.items(), *model.actual_paths.items()):
        by_path[path] = f"values.{name}.missing", value_codes(model)[path]
    for name, spec in model.attributes.items():
        if spec.bins:
            for path in attribute_paths(name, model):
                by_path[path] = f"attributes.{name}.missing", spec.missing or ()
    return by_path


def shared_codes(models: Iterable[Model]) -> dict[str, list[str]]:
    """The codes for "none" at each path, where all the models that read it agree on them."""
    agreed: dict[str, list[str]] = {}
    for model in models:
        for path, (_, codes) in _codes(model).items():
            agreed[path] = [code for code in agreed.get(path, codes) if code in codes]
    return {path: codes for path, codes in agreed.items() if codes}


def checked_paths(models: Mapping[str, Model]) -> set[str]:
    """The columns of numbers that `refuse_doubtful_numbers` needs a survey of."""
    ranks = {model.rank.field for model in models.values() if model.rank}
    return ranks.union(*map(_codes, models.values()))


def check_model_numbers(
    models: Mapping[str, Model], rows: Iterable[RawBatch], real: Sequence[str]
) -> None:
    refuse_doubtful_numbers(models, survey_numbers(checked_paths(models), rows), real)


def refuse_doubtful_numbers(
    models: Mapping[str, Model], survey: NumberSurvey, real: Sequence[str]
) -> None:
    """Refuse ranks from 0, and numbers that may be codes, unless a setting says what they are."""
    codes = {name: _codes(model) for name, model in models.items()}
    ranks = {name: model.rank for name, model in models.items() if model.rank}
    paths = {path for of_model in codes.values() for path in of_model}
    from_zero = {rank.field for rank in ranks.values() if rank.first == 0}
    for name, rank in ranks.items():
        if rank.field not in from_zero and (zeros := survey.rows_of(rank.field, 0)):
            raise InputError(
                f"column {rank.field} holds the rank 0 in {zeros:,} rows, but ranks start at 1; "
                f"if the best is 0, set models.{name}.rank.first: 0"
            )
    for path in sorted(paths.difference(*map(bounded_paths, models.values()))):
        readers = {name: of_model[path] for name, of_model in codes.items() if path in of_model}
        explained = [code for _, listed in readers.values() for code in listed]
        if far := survey.far_number(path, [*for_column(real, path), *explained]):
            keys = " or ".join(f"models.{name}.{key}" for name, (key, _) in readers.items())
            number = spell(far.number)
            raise InputError(
                f"{far.in_words(path)}. If it is a code for none, list it in {keys}. "
                f"If it is a real number, load the file with --real {path}={number}"
            )
