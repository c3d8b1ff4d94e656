"""What an audit's options come to in one table: the columns to read, and the ways of deciding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO, Any

from fairgauge.auditing.controls import Control, controls_of
from fairgauge.auditing.options import AuditOptions
from fairgauge.auditing.recommendations import read_recommendations, refuse_beside_overrides
from fairgauge.auditing.runs import Run
from fairgauge.auditing.stage_options import stage_runs
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.model import MADE_RANK, Attribute, Rank
from fairgauge.measure.overrides import RECOMMENDATION
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.arguments import attribute_spec
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.spark_frame import SparkTable
from fairgauge.read.tables.table import Table
from fairgauge.report.counted import Cut

_NO_COLUMN = "(not read)"
_SAMPLE_ROWS = 5000
_MOST_VALUES_UNASKED = 50
_AEQUITAS_LABEL = "label_value"
_AEQUITAS_MODEL = "model_id"
_NOT_ATTRIBUTES = ("entity_id", "id", "model_id", "as_of_date", "rank_abs", "rank_pct", "score")


@dataclass(frozen=True)
class TablePlan:
    """One table, and how an audit reads it."""

    options: AuditOptions
    table: Table
    runs: Sequence[Run]
    attributes: Mapping[str, Attribute]
    filters: Mapping[str, Attribute]
    """The attributes of `--where`."""
    controls: Sequence[Control]
    label: str | None
    model_column: str | None
    subject: str | None
    keeps_latest: bool
    """Whether only each subject's latest row is kept. Otherwise repeats only bring a warning."""
    order_by: str | None
    """The column of times that says which row is the latest."""
    keeps_scores: bool
    """Whether scores are summed for the charts."""
    judges_auc: bool
    notices: Sequence[str]

    @property
    def time_columns(self) -> list[str]:
        return [name for name in dict.fromkeys([self.options.time, self.order_by]) if name]


def with_absent_columns(data: Any, options: AuditOptions, scratch: IO[bytes]) -> AuditOptions:
    """The options, knowing which values and attributes of `only_for` a table has no column for."""
    names = options.names_that_tell_the_kind
    if not names:
        return options
    paths = {name: attribute_paths(name, options.definition) for name in names}
    table = _open(data, [*chain.from_iterable(paths.values())], options, scratch)
    absent = (name for name in names if not any(map(table.has, paths[name])))
    options = replace(options, absent=frozenset(absent))
    if options.lacks_recommendation:
        raise InputError(
            "overrides need the model's recommendation; name its column with --recommendation; "
            + suggest("", table.columns)
        )
    return options


def plan_table(data: Any, options: AuditOptions, scratch: IO[bytes]) -> TablePlan:
    """Open a table and find the audit's columns in it."""
    fields, wanted = options.definition.fields, _wanted_columns(options)
    table = _open(data, wanted, options, scratch)
    _require_named_columns(table, options)
    runs, names, notices = _runs(options, table), options.attributes_to_read, list[str]()
    model_column = options.model_column
    if not (model_column or options.stage) and _is_aequitas(table) and table.has(_AEQUITAS_MODEL):
        model_column = _AEQUITAS_MODEL
    if not names:
        others = _unused_columns(table, wanted)
        table = _open(data, [*wanted, *others], options, scratch)
        names, notices = _columns_like_groups(table, others, options)
    if strangers := sorted(options.bins.keys() - {*names, *options.where, *options.adjust_for}):
        fix = suggest(strangers[0], names)
        raise InputError(f"--bins: {quote(strangers[0])} is not an attribute here; {fix}")

    attributes = {name: _attribute(name, table, options) for name in names}
    refuse_beside_overrides(options, runs)
    if options.judges_overrides:
        spec, readings = read_recommendations(attributes[RECOMMENDATION], table, options)
        attributes[RECOMMENDATION] = spec
        notices += readings

    subject = _subject_column(options)
    labels = [options.label] if options.label else [fields.label, _AEQUITAS_LABEL]
    times = [options.time or fields.time] if _keeps_latest(options) else []
    return TablePlan(
        options=options,
        table=table,
        runs=runs,
        attributes=attributes,
        filters={name: _attribute(name, table, options) for name in options.where},
        controls=controls_of(options.control_for, options.policy_rules, options.definition),
        label=None if options.stage else next(filter(table.has, labels), None),
        model_column=model_column,
        subject=subject if table.has(subject) else None,
        keeps_latest=_keeps_latest(options),
        order_by=next(filter(table.has, times), None),
        keeps_scores=options.charts and not options.weight,  # Those charts count rows.
        judges_auc=any(rule.metric == "auc" for rule in options.policy_rules),
        notices=notices,
    )


def _keeps_latest(options: AuditOptions) -> bool:
    return bool(options.subject or options.definition.rescored_every)


def _subject_column(options: AuditOptions) -> str:
    return options.subject or options.definition.fields.subject


def _wanted_columns(options: AuditOptions) -> list[str]:
    """Every column that the audit reads if the table has it."""
    model, deciding = options.definition, options.deciding_columns
    named = options.label, options.time, options.model_column, options.per, options.weight
    wanted = [*deciding.decisions, *deciding.scores, *(name for name in named if name)]
    wanted += [options.pair] if options.pair else []
    wanted += options.adjust_for
    wanted += [_AEQUITAS_LABEL, _AEQUITAS_MODEL, model.fields.decision, model.fields.label]
    wanted += [*options.stage, _subject_column(options), *model.number_paths]
    if _keeps_latest(options):
        wanted.append(model.fields.time)
    for name in (*options.attributes_to_read, *options.where):
        wanted += attribute_paths(name, model)
    return wanted


def _open(data: Any, wanted: Sequence[str], options: AuditOptions, scratch: IO[bytes]) -> Table:
    if type(data).__module__.startswith("pyspark."):
        return SparkTable(data, wanted)
    actuals = options.definition.actual_paths.values()
    optional = [options.label or "label", _AEQUITAS_LABEL, *actuals, *options.stage[1:]]
    # A row's rank, and whether it is the latest, depend on the other rows.
    stands_alone = not (options.per or _keeps_latest(options))
    return Table(data, wanted, options.file, optional, scratch, merges_rows=stands_alone)


def _require_named_columns(table: Table, options: AuditOptions) -> None:
    model = options.definition
    named = [
        # With a labelled file, the audited one need not have the column of labels at all.
        None if options.estimate_labels else options.label,
        options.time,
        options.model_column,
        options.per,
        options.pair,
        options.weight,
        *options.adjust_for,
        _subject_column(options) if _keeps_latest(options) else None,
    ]
    for name in (*named, *model.value_paths.values(), *model.probability_paths.values()):
        if name:
            table.require(name)


def _attribute(name: str, table: Table, options: AuditOptions) -> Attribute:
    """How one attribute is read. Groups by probability need no column of recorded ones."""
    model = options.definition
    paths = attribute_paths(name, model)
    field = paths[0] if len(paths) == 1 else None
    if name != model.probable_attribute:
        table.require(*paths)
    elif options.recorded_groups == "ignore":
        field = _NO_COLUMN
    return attribute_spec(name, field, model, options.bins, options.missing)


# A table in Aequitas' layout needs no options: its other columns are the attributes.


def _is_aequitas(table: Table) -> bool:
    has_its_names = table.has(_AEQUITAS_LABEL) or "entity_id" in map(loose, table.columns)
    return table.has("score") and has_its_names


def _unused_columns(table: Table, wanted: Sequence[str]) -> list[str]:
    if table.is_spread or not _is_aequitas(table):
        fix = suggest("", table.columns)
        raise InputError(f"name the protected attributes with --attribute; {fix}")
    used = {"", *map(loose, [*_NOT_ATTRIBUTES, *wanted])}
    return [name.strip() for name in table.columns if loose(name) not in used]


def _columns_like_groups(
    table: Table, names: list[str], options: AuditOptions
) -> tuple[list[str], list[str]]:
    """The columns that have few values or are binned, and a notice for each of the others."""
    rows = [row for _, row in islice(table.rows(), _SAMPLE_ROWS) if isinstance(row, dict)]
    kept, notices = [], []
    for name in names:
        is_named = name in options.bins or name in options.not_compared
        if is_named or len({str(row.get(name)) for row in rows}) <= _MOST_VALUES_UNASKED:
            kept.append(name)
        else:
            notices.append(f"Column {name} has many values and was left out; --bins can group it.")
    if not kept:
        raise InputError(f"{table.path}: no column looks like an attribute; use --attribute")
    return [*dict.fromkeys([*kept, *options.not_compared])], notices


# The ways of deciding.


def _runs(options: AuditOptions, table: Table) -> list[Run]:
    model, deciding = options.definition, options.deciding_columns
    for name in (*deciding.decisions, *deciding.scores, *options.stage):
        table.require(name)
    if options.stage:
        return stage_runs(options.stage)
    if model.classes and options.cuts:
        raise InputError("--classes are read from --decision, so they go with no cut of scores")
    if model.rank or options.per:
        runs = _ranking_runs(options, table)
    elif (model.values or model.classes) and model.threshold is None and not options.cuts:
        runs = _runs_of_values_or_classes(options, table)
    else:
        runs = _runs_of_yes_or_no(options, table)
    if deciding.gated_values is None:
        return runs
    if len(runs) > 1:
        raise InputError(
            "--champion is a --value here, so it goes with one way of deciding at most"
        )
    return [replace(runs[0], name=deciding.gated_values.candidate)]


def _runs_of_values_or_classes(options: AuditOptions, table: Table) -> list[Run]:
    """Here a column that happens to be called score decides nothing."""
    model, decisions = options.definition, options.deciding_columns.decisions
    if not decisions and table.has(model.fields.decision):
        decisions = [model.fields.decision]
    score = _idle_score(options)
    if decisions:
        return [Run(name, name, score) for name in decisions]
    if model.classes:
        fix = suggest("", table.columns)
        raise InputError(f"{table.path}: name the column of classes with --decision; {fix}")
    return [Run(", ".join(model.values), None, score)]


def _runs_of_yes_or_no(options: AuditOptions, table: Table) -> list[Run]:
    model, cuts = options.definition, options.cuts
    decisions, scores = options.deciding_columns[:2]
    is_unnamed = not (decisions or scores or cuts)
    if not scores and (cuts or (not decisions and table.has(model.fields.score))):
        scores = [table.require(model.fields.score)]
    if is_unnamed and table.has(model.fields.decision):
        decisions = [model.fields.decision]
    if not decisions and not scores:
        fix = suggest("", table.columns)
        raise InputError(f"{table.path}: name a column with --decision or --score; {fix}")
    if not cuts and len(decisions) == len(scores) == 1:
        return [Run(decisions[0], decisions[0], scores[0])]  # The decision wins over the score.
    if not cuts and model.threshold is not None:
        cuts = [Cut("threshold", model.threshold)]
    runs = [Run(name, name) for name in decisions]
    for name in scores:
        if cuts:
            runs += [Run(_with_cut(name, cut, cuts), None, name, cut) for cut in cuts]
        else:
            runs.append(Run(name, name, is_uncut_score=True))
    return list(dict.fromkeys(runs))


def _ranking_runs(options: AuditOptions, table: Table) -> list[Run]:
    rank, cuts = options.definition.rank, options.cuts
    decisions, scores = options.deciding_columns[:2]
    if decisions or any(cut.kind != "top_k" for cut in cuts) or not (rank or cuts):
        raise InputError("--rank and --per decide by --top-k, and by no other cut or --decision")
    if rank:
        table.require(rank.field)
        if score := _idle_score(options):
            table.require(score)
        runs = [
            Run(_with_cut(rank.field, cut, cuts), None, score, rank=_with_top(rank, cut))
            for cut in cuts
        ]
        return runs or [Run(rank.field, None, score, rank=rank)]
    from_scores = Rank.model_construct(field=MADE_RANK)
    return [
        Run(_with_cut(name, cut, cuts), None, name, cut, rank=_with_top(from_scores, cut))
        for name in map(table.require, scores or [options.definition.fields.score])
        for cut in cuts
    ]


def _idle_score(options: AuditOptions) -> str | None:
    """The score that goes with ranks, classes or values, and decides nothing."""
    scores = options.deciding_columns.scores
    if len(scores) > 1:
        raise InputError(
            f"--score {scores[1]} has no effect: scores that decide nothing are read one at a time"
        )
    if scores:
        return scores[0]
    return options.definition.fields.score if options.judges_scores else None


def _with_cut(column: str, cut: Cut, cuts: Sequence[Cut]) -> str:
    """A run's name, which gives the cut only where there are others."""
    return f"{column} {cut}" if len(cuts) > 1 else column


def _with_top(rank: Rank, cut: Cut) -> Rank:
    return rank.model_copy(update={"top": int(cut.amount)})
