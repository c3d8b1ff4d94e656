"""Reads the columns of `--adjust-for`, each as numbers or as categories."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairgauge.auditing.accounting import Accounts
from fairgauge.auditing.fates import TERM_PART
from fairgauge.auditing.kept_rows import RowKeeper
from fairgauge.auditing.run_reader import ColumnReader
from fairgauge.auditing.selection import Selection
from fairgauge.auditing.table_plan import TablePlan
from fairgauge.auditing.term_survey import TermSurvey, category_reader, survey_terms
from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import from_codes, from_numpy, to_numpy
from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_MAGNITUDE, MAX_REGRESSION_ROWS
from fairgauge.config.model import Attribute, Model
from fairgauge.counts.rows import CountedRows
from fairgauge.measure.design import LEAST_KNOTS, Term, width_of
from fairgauge.policy.evaluate.wording import in_a_list
from fairgauge.policy.measurement.by_rows import ByRows
from fairgauge.policy.measurement.regressed import WithTerms
from fairgauge.policy.measurement.segment_fit import too_large
from fairgauge.read.columns import is_given, read_each
from fairgauge.read.faults import Errors, Faults, MissingValueError, in_rows
from fairgauge.read.numbers import read_values
from fairgauge.read.parts import GroupReader
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.arguments import attribute_spec

_LEAST_ROWS_OF_AN_ID = 100
_LEAST_GROUPS = 2


class Terms(RowKeeper):
    """The columns of `--adjust-for`. A row that lacks one is only in the plain figures."""

    def __init__(self, plan: TablePlan, rows: Selection) -> None:
        options, survey = plan.options, TermSurvey(plan.options.adjust_for)
        for piece in rows.each(partial(survey_terms, options.adjust_for)):
            survey.add(piece)
        if survey.rows > MAX_REGRESSION_ROWS:
            raise InputError(
                f"--adjust-for takes at most {MAX_REGRESSION_ROWS:,} rows; pick one product or "
                "period with --where, or audit a random sample"
            )
        self._readers: dict[str, ColumnReader] = {}
        categories = []
        for name in options.adjust_for:
            if name in options.bins:
                spec = attribute_spec(name, name, Model(), options.bins, ())
                self._readers[name] = partial(_read_bins, name, spec)
                categories.append(len(spec.bin_names))
            else:
                categories.append(survey.categories(name))
                read = _read_categories if categories[-1] else _read_numbers
                self._readers[name] = partial(read, name)
        if why := too_large(survey.rows, _LEAST_GROUPS + width_of(categories, LEAST_KNOTS)):
            raise InputError(
                f"--adjust-for: the regression is too large: {why}. A number takes "
                f"{1 + LEAST_KNOTS} columns, and each category and each group one"
            )

    @property
    def readers(self) -> Mapping[str, ColumnReader]:
        return self._readers

    def compare(self, counted: CountedRows, accounts: Accounts) -> tuple[ByRows, list[str]]:
        terms, has_terms = [], np.ones(len(counted), bool)
        for name, column in counted.extra.items():
            if not (has_term := is_given(column)).any():
                raise InputError(f"--adjust-for {name}: it is blank or unreadable in every row")
            terms.append(_term(name, column))
            has_terms &= has_term
            _refuse_serial_number(terms[-1], has_term, int(counted.columns.n[has_term].sum()))
        without_texts = CountedRows(counted.cells, counted.columns, {})
        return WithTerms(without_texts, terms, has_terms), [_notice(terms)]


def _kept(name: str, column: pa.Array, errors: Errors, faults: Faults) -> pa.Array:
    blanks = in_rows(~is_given(column), MissingValueError(f"no {name} to adjust for"))
    faults.drop(TERM_PART + name, blanks | errors)
    return column


def _read_numbers(name: str, raw: RawBatch, faults: Faults) -> pa.Array:
    numbers, errors = read_values(name, raw[name], -MAX_MAGNITUDE, MAX_MAGNITUDE)
    return _kept(name, from_numpy(numbers, np.isfinite(numbers)), errors, faults)


def _read_categories(name: str, raw: RawBatch, faults: Faults) -> pa.Array:
    texts, codes, errors = read_each(raw[name], category_reader(name))
    return _kept(name, from_codes(texts, codes).dictionary_decode(), errors, faults)


def _read_bins(name: str, spec: Attribute, raw: RawBatch, faults: Faults) -> pa.Array:
    bins, errors = GroupReader(name, Model.model_construct(attributes={name: spec})).read(raw)
    return _kept(name, bins.dictionary_decode(), errors, faults)


def _term(name: str, column: pa.Array) -> Term:
    """The entry of a row that lacks the term is 0, and is never read."""
    if pa.types.is_floating(column.type):
        return Term(name, to_numpy(column, 0.0))
    categories = pc.unique(column).drop_null().sort()
    return Term(name, to_numpy(pc.index_in(column, categories), 0), len(categories))


def _refuse_serial_number(term: Term, has_term: Bools, rows: int) -> None:
    numbers = term.entries[has_term]
    if term.categories or rows < _LEAST_ROWS_OF_AN_ID or np.ptp(numbers) > 2 * rows:
        return
    if not (numbers % 1).any() and len(np.unique(numbers)) == rows:
        raise InputError(
            f"--adjust-for {term.name}: it numbers the rows, as an id does, and says nothing "
            "about an applicant; leave it out"
        )


def _notice(terms: Sequence[Term]) -> str:
    numbers = [term.name for term in terms if not term.categories]
    readings = [f"{in_a_list(numbers)} as {'numbers' if numbers[1:] else 'a number'}"]
    readings = readings if numbers else []
    for name, _, count in terms:
        if count:
            readings.append(f"{name} as {count:,} {'categories' if count > 1 else 'category'}")
    return f"The regression takes {'; '.join(readings)}."
