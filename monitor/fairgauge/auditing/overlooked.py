"""Signs that a file holds pairs, weights or a funnel, which the audit was not told of.

A plain audit of such a file can pass what the right one fails. No sign is proof, since a weight may
be a parcel's, so none changes a verdict. Each is named in the headline.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairgauge.auditing.plan import AuditPlan
from fairgauge.auditing.sample_options import refuse_beside_pair
from fairgauge.base.arrays import Ints, combinations
from fairgauge.base.errors import InputError
from fairgauge.counts.cells import GroupKey
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.summaries import summarize_groups
from fairgauge.read.columns import distinct
from fairgauge.read.parts import attribute_paths
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.header import loose
from fairgauge.report.audit import Overlooked
from fairgauge.report.counted import CountedRun

_WEIGHT = re.compile(
    r"((sample|sampling|survey|person|household|design|final|case)_?)?(weights?|wgt|wt)"
    r"|fnlwgt|pwgtp|perwt"
)
_STAGE = re.compile(
    r"(passed_|phone_|cv_|resume_)?"
    r"(screen(ed|ing)?|shortlist(ed)?|assessment|interview(ed)?|onsite|offer(ed)?|hired?)"
    r"(_(passed|result|date|\d))?|stage_?\d"
)
_COLUMN_OF_STAGES = ("stage", "stage_name", "hiring_stage")
_MOST_ROWS, _MOST_COLUMNS = 100_000, 20
"""Looking for pairs reads the table again, which a large one is spared."""
_LEAST_PAIRS = 20
_PAIRED_SHARE = 0.9
_ALIKE_IN_SIZE = 0.05


def overlooked_designs(plan: AuditPlan, runs: Sequence[CountedRun]) -> list[Overlooked]:
    """What the table seems to be, beyond what the options say. It must still be open."""
    table = plan.audited.table
    read = {"", *map(loose, table.found)}
    unread = [name for name in table.columns if loose(name) not in read]
    return [*_pairs(plan, runs[0], unread), *_weights(plan, unread), *_funnel(plan, runs, unread)]


def _weights(plan: AuditPlan, unread: Sequence[str]) -> Iterator[Overlooked]:
    column = next((name for name in unread if _WEIGHT.fullmatch(loose(name))), None)
    if column and not plan.options.weight:
        yield Overlooked(
            f"The figures are not weighted, though there is a column {column}.",
            f"If {column} is how many people each row stands for, these figures are only the "
            f"sample's, and a gap may even be reversed. --weight {column} gives the population's.",
        )


def _funnel(
    plan: AuditPlan, runs: Sequence[CountedRun], unread: Sequence[str]
) -> Iterator[Overlooked]:
    if plan.options.stage or not runs[0].has_decisions:
        return
    names = dict.fromkeys([*plan.audited.table.columns, *(run.model for run in runs)])
    stages = [name for name in names if _STAGE.fullmatch(loose(name))]
    dividers = (*unread, plan.audited.model_column or "")
    long_form = [name for name in dividers if loose(name) in _COLUMN_OF_STAGES]
    if len({*map(loose, stages)}) > 1 or long_form:
        yield Overlooked(
            "The file looks like a funnel, and was not judged as one.",
            f"If the file follows people through stages ({', '.join(long_form or stages)}), each "
            "can be within the limit while the whole is not. To judge both, give a row for each "
            "person, and --stage for each stage's column.",
        )


def _pairs(plan: AuditPlan, run: CountedRun, unread: Sequence[str]) -> Iterator[Overlooked]:
    table, options, candidates = plan.audited.table, plan.options, unread[:_MOST_COLUMNS]
    if options.pair or not candidates or table.is_spread or run.ledger.in_file > _MOST_ROWS:
        return
    attributes = dict.fromkeys(name for by in plan.groupings for name in by)
    try:
        refuse_beside_pair(replace(options, pair=candidates[0]))
        paths = {
            name: table.require(*attribute_paths(name, options.definition))
            for name in attributes
            if _has_balanced_groups(run, (name,))
        }
        batches = [*table.with_columns([*paths.values(), *candidates]).batches()] if paths else []
    except InputError:
        return  # Pairs would be refused here, and an unread column's fault is not the audit's.
    for name, path in paths.items():
        groups = _codes(batches, path)
        sets = {column: _balanced_sets(_codes(batches, column), groups) for column in candidates}
        column = max(sets, key=sets.__getitem__)
        if sets[column] >= _LEAST_PAIRS:
            yield Overlooked(
                "The rows look like pairs, and were not compared as pairs.",
                f"{sets[column]:,} values of {column} each come under more than one {name}. If "
                "those rows are the same case, this audit can miss a difference that nearly every "
                f"case shows. --pair {column} tests for it.",
            )
            return


def _has_balanced_groups(run: CountedRun, by: GroupKey) -> bool:
    """Whether the largest group is about the size of the next, or of all the others together."""
    summaries = summarize_groups(Measurement.without_rule(run.definition), run.counts, by)
    largest, *others = sorted((s.counts["size"] for s in summaries), reverse=True) or [0]
    return any(
        abs(largest - size) < _ALIKE_IN_SIZE * largest for size in (*others[:1], sum(others))
    )


def _codes(batches: Sequence[RawBatch], column: str) -> Ints:
    """A number for each row, which rows with the same text in a column share."""
    numbers: dict[str, int] = {}
    codes = []
    for batch in batches:
        values, indexes = distinct(batch[column])
        of_values = [numbers.setdefault(str(value), len(numbers)) for value in values]
        codes.append(np.array(of_values, np.int64)[indexes])
    return np.concatenate(codes)


def _balanced_sets(ids: Ints, groups: Ints) -> int:
    """How many ids have the commonest group and others equally often, if nearly all ids do."""
    examples, cells = combinations([ids, groups], len(ids))
    id_of_cell, rows_of_cell = ids[examples], np.bincount(cells)
    kinds, rows = np.bincount(id_of_cell), np.bincount(ids)
    in_commonest = np.bincount(ids, groups == np.bincount(groups).argmax())
    is_uneven = np.bincount(id_of_cell, rows_of_cell != in_commonest[id_of_cell]) > 0
    is_balanced = (kinds > 1) & ~is_uneven
    return int(is_balanced.sum()) if rows[is_balanced].sum() >= _PAIRED_SHARE * len(ids) else 0
