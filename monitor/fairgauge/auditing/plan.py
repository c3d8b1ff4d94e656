"""From an audit's options to the columns that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, NamedTuple

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.model import MADE_RANK, Attribute, Model, Rank
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.arguments import attribute_spec
from fairgauge.read.tables.coding import Coding
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.spark_frame import SparkTable
from fairgauge.read.tables.table import FileOptions, Table
from fairgauge.report.counted import Cut

_NO_COLUMN = "(not read)"
_SAMPLE_ROWS = 5000
_MOST_VALUES_UNASKED = 50
_AEQUITAS_LABEL = "label_value"
_NOT_ATTRIBUTES = ("entity_id", "id", "model_id", "as_of_date", "rank_abs", "rank_pct", "score")


class Control(NamedTuple):
    """An attribute within whose values some comparison is made."""

    name: str
    part: str
    """The comparison is of the rows that have this part, and that `where` keeps."""
    where: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class AuditOptions:
    """The options that say what to read."""

    attributes: Sequence[str]
    decisions: Sequence[str]
    scores: Sequence[str]
    cuts: Sequence[Cut]
    label: str | None
    time: str | None
    model_column: str | None
    where: Mapping[str, Sequence[object]]
    bins: Mapping[str, Sequence[object]]
    missing: Sequence[str]
    coding: Coding
    model: Model
    file: FileOptions
    keep_scores: bool
    """For the charts."""
    judges_scores: bool
    per: str | None
    subject: str | None
    controls: Sequence[Control] = ()
    judges_auc: bool = False
    ignores_recorded_groups: bool = False
    """Of the attribute that is by probability."""
    needs_label: bool = True


@dataclass(frozen=True)
class Run:
    """One way of deciding: a decision column, or a score column and a cut."""

    name: str
    decision: str | None = None
    score: str | None = None
    cut: Cut | None = None
    is_uncut_score: bool = False
    """The decision column was named as a score, but with no cut."""
    rank: Rank | None = None
    """With a `cut`, the ranks come from the scores."""


@dataclass(frozen=True)
class Plan:
    """The options, and what they come to in one table."""

    options: AuditOptions
    table: Table
    runs: Sequence[Run]
    attributes: Mapping[str, Attribute]
    filters: Mapping[str, Attribute]
    """Those of `where`."""
    label: str | None
    model_column: str | None
    subject: str | None
    keeps_latest: bool
    """Of each subject's rows. Otherwise they are only counted, to warn of repeats."""
    order_by: str | None
    """The column of times that says which is the latest."""


def make_plan(data: Any, options: AuditOptions, scratch: IO[bytes], notices: list[str]) -> Plan:
    model, fields = options.model, options.model.fields
    named = [*filter(None, (options.label, options.time, options.model_column, options.per))]
    wanted = [*options.decisions, *options.scores, *named, _AEQUITAS_LABEL, "model_id"]
    keeps_latest = bool(options.subject or model.rescored_every)
    subject = options.subject or fields.subject
    wanted += [fields.decision, fields.label, subject, *model.number_paths]
    wanted += [fields.time] * keeps_latest
    wanted += [
        p for name in (*options.attributes, *options.where) for p in attribute_paths(name, model)
    ]
    optional = [options.label or "label", _AEQUITAS_LABEL, *model.actual_paths.values()]
    is_spark = type(data).__module__.startswith("pyspark.")
    table = (
        SparkTable(data, wanted)
        if is_spark
        else Table(data, wanted, options.file, optional, scratch)
    )
    named += [subject] * keeps_latest
    for name in (*named, *model.value_paths.values(), *model.probability_paths.values()):
        if name != options.label or options.needs_label:
            table.require(name)
    labels = [options.label] if options.label else [fields.label, _AEQUITAS_LABEL]
    label = next(filter(table.has, labels), None)
    runs, names = _runs(options, table), list(options.attributes)
    is_aequitas = table.has("score") and (
        table.has(_AEQUITAS_LABEL) or "entity_id" in map(loose, table.columns)
    )
    by_model = options.model_column or (
        "model_id" if is_aequitas and table.has("model_id") else None
    )
    if not names:
        if is_spark or not is_aequitas:
            fix = suggest("", table.columns)
            raise InputError(f"name the protected attributes with --attribute; {fix}")
        used = {"", *map(loose, [*_NOT_ATTRIBUTES, *wanted])}
        others = [name.strip() for name in table.columns if loose(name) not in used]
        table = Table(data, [*wanted, *others], options.file, optional, scratch)
        names = _few_valued(table, others, options, notices)
    for name in options.bins.keys() - {*names, *options.where}:
        raise InputError(f"--bins: {quote(name)} is not an attribute here; {suggest(name, names)}")

    def spec(name: str) -> Attribute:
        paths = attribute_paths(name, model)
        if name != model.probable_attribute:
            table.require(*paths)
        elif name in options.where:
            raise InputError(
                f"--where: {name} is by probability, so no row is sure to have a value"
            )
        field = paths[0] if len(paths) == 1 else None
        if name == model.probable_attribute and options.ignores_recorded_groups:
            field = _NO_COLUMN
        return attribute_spec(name, field, model, options.bins, options.missing)

    attributes, filters = ({name: spec(name) for name in some} for some in (names, options.where))
    order_by = options.time or next(filter(table.has, [fields.time]), None)
    return Plan(
        options, table, runs, attributes, filters, label, by_model,
        subject if table.has(subject) else None, keeps_latest, order_by if keeps_latest else None,
    )  # fmt: skip


def _runs(options: AuditOptions, table: Table) -> list[Run]:
    fields, cuts = options.model.fields, options.cuts
    decisions = [*map(table.require, options.decisions)]
    scores = [*map(table.require, options.scores)]
    if options.model.classes and cuts:
        raise InputError("--classes are read from --decision, so they go with no cut of scores")
    if options.model.rank or options.per:
        return _ranking_runs(options, table)
    # Beside values or classes, a column that happens to be called score decides nothing.
    other_kind = (
        bool(options.model.values or options.model.classes) and options.model.threshold is None
    )
    if other_kind and not cuts:
        if not decisions and table.has(fields.decision):
            decisions = [fields.decision]
        score = _only_score(scores) or (fields.score if options.judges_scores else None)
        if options.model.classes and not decisions:
            fix = suggest("", table.columns)
            raise InputError(f"{table.path}: name the column of classes with --decision; {fix}")
        return [Run(name, name, score) for name in decisions] or [
            Run(", ".join(options.model.values), None, score)
        ]
    if not scores and (cuts or (not decisions and table.has(fields.score))):
        scores = [table.require(fields.score)]
    if not (decisions or cuts or options.scores) and table.has(fields.decision):
        decisions = [fields.decision]
    if not decisions and not scores:
        fix = suggest("", table.columns)
        raise InputError(f"{table.path}: name a column with --decision or --score; {fix}")
    if not cuts and len(decisions) == len(scores) == 1:
        return [Run(decisions[0], decisions[0], scores[0])]  # The decision wins over the score.
    if not cuts and options.model.threshold is not None:
        cuts = [Cut("threshold", options.model.threshold)]
    runs = [Run(name, name) for name in decisions]
    for name in scores:
        runs += [Run(f"{name} {cut}" if len(cuts) > 1 else name, None, name, cut) for cut in cuts]
        runs += [] if cuts else [Run(name, name, is_uncut_score=True)]
    return list(dict.fromkeys(runs))


def _only_score(scores: Sequence[str]) -> str | None:
    """The score that goes with ranks, classes or values, and decides nothing."""
    if len(scores) > 1:
        raise InputError(
            f"--score {scores[1]} has no effect: scores that decide nothing are read one at a time"
        )
    return scores[0] if scores else None


def _ranking_runs(options: AuditOptions, table: Table) -> list[Run]:
    rank, cuts = options.model.rank, options.cuts
    if options.decisions or any(cut.kind != "top_k" for cut in cuts) or not (rank or cuts):
        raise InputError("--rank and --per decide by --top-k, and by no other cut or --decision")
    scores = options.scores or [options.model.fields.score] * (not rank or options.judges_scores)
    if rank:
        table.require(rank.field)
        tops = [rank.model_copy(update={"top": int(cut.amount)}) for cut in cuts] or [rank]
        score = _only_score([*map(table.require, scores)])
        return [
            Run(rank.field + f" top {r.top}" * (len(tops) > 1), None, score, rank=r) for r in tops
        ]
    return [
        Run(
            f"{name} {cut}" if len(cuts) > 1 else name,
            None,
            name,
            cut,
            rank=Rank.model_construct(field=MADE_RANK, top=int(cut.amount)),
        )
        for name in map(table.require, scores)
        for cut in cuts
    ]


def _few_valued(
    table: Table, names: list[str], options: AuditOptions, notices: list[str]
) -> list[str]:
    """Of the columns that nobody named, those that look like groups."""
    rows = [row for _, row in islice(table.rows(), _SAMPLE_ROWS) if isinstance(row, dict)]
    kept = []
    for name in names:
        if name in options.bins or len({str(r.get(name)) for r in rows}) <= _MOST_VALUES_UNASKED:
            kept.append(name)
        else:
            notices.append(f"Column {name} has many values and was left out; --bins can group it.")
    if not kept:
        raise InputError(f"{table.path}: no column looks like an attribute; use --attribute")
    return kept
