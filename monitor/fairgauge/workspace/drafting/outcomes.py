"""Drafts a source that brings only outcomes, for models that are already configured."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import Model, with_fields
from fairgauge.config.service import Config
from fairgauge.config.sources import SqlSource
from fairgauge.read.values import binary_reader
from fairgauge.workspace.drafting.decisions import listed
from fairgauge.workspace.drafting.draft import NO_COLUMN, Ask, Draft
from fairgauge.workspace.drafting.model import DECISION_ID, ID_NAMES, UPDATED
from fairgauge.workspace.drafting.sample import Sample, is_binary, matching
from fairgauge.workspace.drafting.sources import SourceDraft
from fairgauge.workspace.drafting.splitting import Split
from fairgauge.workspace.drafting.words import (
    Coding,
    distinct_words,
    goodness,
    label_coding,
    positive_is_lenient,
)

if TYPE_CHECKING:
    from fairgauge.workspace.drafting.sql_log import SqlLog

_IDS_LOOKED_UP = 500


@dataclass
class Outcomes:
    """What a source of outcomes means for the configured models."""

    models: list[str]
    label_values: dict[str, Coding] = field(default_factory=dict)
    """For the models that need it to read these labels."""
    to_check: list[str] = field(default_factory=list)


@dataclass
class OutcomeRows:
    """A log of outcomes, as far as it has been read."""

    split: Split
    head: Sample
    draft: Draft
    """What its first rows would be as a model, which tells their columns."""


def draft_outcomes(
    rows: OutcomeRows,
    source: SourceDraft,
    config: Config,
    home: Path,
    named: Sequence[str],
    given_ids: Sequence[str],
    ask: Ask,
) -> Outcomes:
    """Complete the source. `named` are the models that the user says it serves."""
    split, label = rows.split, rows.draft.columns["label"]
    ids = [*given_ids] or _id_columns(rows.head, config)
    tables = [*_decision_tables(config, home)] if len(ids) == 1 else []
    matches = _matches_by_model(rows.head.values[ids[0]], tables)
    if split.column:
        outcomes = Outcomes([name for name in config.models if name in split.samples])
        if strangers := [str(name) for name in split.samples if name not in config.models]:
            if not outcomes.models:
                raise InputError(f"the outcomes are of {listed(strangers)}; add such a model first")
            outcomes.to_check.append(
                f"The outcomes of {listed(strangers)} will be rejected, as of no known model."
            )
    else:
        outcomes = Outcomes(_served_models(config, named, matches, ask))
        source.settings["model"] = outcomes.models
    for name in outcomes.models:
        sample = split.samples[name if split.column else None]
        labels = distinct_words(sample.values.get(label, ()))
        _draft_labels(outcomes, name, config.models[name], label, labels)
        if len(config.models[name].fields.id) != len(ids):
            key = " and ".join(config.models[name].fields.id)
            raise InputError(f"the id of model {name} is {key}; name each such column with --id")
    for name, table in tables:
        if name in outcomes.models and not given_ids:
            _refuse_other_key(ids[0], name, table)
    if not given_ids and not matching(ids, "decision_id"):
        keys = {name: config.models[name].fields.id for name in outcomes.models}
        outcomes.to_check += [
            f"The outcomes' {ids[0]} is taken for the {key[0]} of model {name}."
            for name, key in keys.items()
            if key != (*ids,)
        ]
    unmatched = [name for name in outcomes.models if matches.get(name) == 0]
    if unmatched and not (split.column and any(matches.values())):
        outcomes.to_check.append(
            f"Of the first outcomes, none has in {' and '.join(ids)} the id of a decision of "
            f"{', '.join(unmatched)}. If the two are joined by another column, correct "
            "fields.id, of the source or of the models."
        )
    models = [config.models[name] for name in outcomes.models]
    if fields := _fields(rows, ids, models):
        source.settings["fields"] = fields
    return outcomes


def _id_columns(head: Sample, config: Config) -> list[str]:
    """The columns that hold the decision's id. A plain `id` may be the outcome's own."""
    keys = [model.fields.id for model in config.models.values()]
    for key in keys:
        if key != ("id",) and {*key} <= {*head.filled}:
            return [*key]
    if found := matching(head.filled, DECISION_ID, *ID_NAMES):
        return found[:1]
    raise InputError("no column holds the id of each outcome's decision; name it with --id")


class _DecisionTable(NamedTuple):
    """A table that holds a model's decisions."""

    log: "SqlLog"
    id_column: str
    model_column: str | None


def _decision_tables(config: Config, home: Path) -> Iterator[tuple[str, _DecisionTable]]:
    """Each model's tables of decisions, as far as they can be asked."""
    for source in (each for each in config.sources if isinstance(each, SqlSource)):
        from fairgauge.workspace.drafting.sql_log import SqlLog  # Folders need no SQLAlchemy.

        try:
            log = SqlLog(source.location, source.table, source.query, home)
        except InputError:  # Its URL may be in a variable that is not set here.
            continue
        for name, model in with_fields(config.models, source.fields).items():
            id_, columns = model.fields.id[0], {*log.columns}
            by = model.fields.model if model.fields.model in columns else None
            is_fed = by or name in source.model or len(config.models) == 1
            if is_fed and id_ in columns and columns & {*model.deciding_paths}:
                yield name, _DecisionTable(log, id_, by)


def _matches_by_model(ids: set[str], tables: Sequence[tuple[str, _DecisionTable]]) -> Counter[str]:
    """For each model whose table can be asked: how many of some outcomes' ids it has decided."""
    some = sorted(ids)[:: max(1, len(ids) // _IDS_LOOKED_UP)]
    matches, counted = Counter[str](), dict[_DecisionTable, Counter[str | None]]()
    for name, table in tables:
        with suppress(InputError):
            if table not in counted:
                counted[table] = table.log.count_matches(table.id_column, some, table.model_column)
            matches[name] += counted[table][name if table.model_column else None]
    return matches


def _refuse_other_key(column: str, name: str, table: _DecisionTable) -> None:
    """Two serial numbers overlap, so a join of the wrong ones would give people others' labels."""
    if column != table.id_column and column in table.log.columns:
        raise InputError(
            f"these outcomes name their decisions by {column}, which {table.log.name} has too, but "
            f"the id of model {name} is {table.id_column}. Before any data is stored, set its "
            f"fields.id to {column}. Otherwise give the outcomes the decisions' {table.id_column} "
            "with --query, and name that column with --id"
        )


def _served_models(
    config: Config, named: Sequence[str], matches: Mapping[str, int], ask: Ask
) -> list[str]:
    """An id does not tell: a fraud check and a loan may share one, but not their outcomes."""
    if named or len(config.models) == 1:
        return [config.model(name)[0] for name in dict.fromkeys(named) or [None]]
    hint = ""
    if found := [name for name, count in matches.items() if count]:
        hint = f" Their ids are among the decisions of {', '.join(found)}."
    if answer := ask(f"Whose outcomes are these?{hint}", [*config.models]):
        return answer.split(",")
    raise InputError(
        "these rows are outcomes, and name no model. Say whose they are with --model, once for "
        f"each of {', '.join(config.models)} that they serve.{hint}"
    )


def _draft_labels(
    outcomes: Outcomes, name: str, model: Model, column: str, labels: list[str]
) -> None:
    if model.classes:
        if not {*map(fold, labels)} <= {fold(spell(each)) for each in model.classes}:
            outcomes.to_check.append(
                f"Model {name} has classes, so its labels must be classes, and {listed(labels)} "
                "will be rejected. Its other checks are not affected. To judge its outcomes, "
                "draft it with --yes-or-no before any data is stored."
            )
        return
    is_good, lenient = goodness(column, labels), positive_is_lenient(model)
    coding = label_coding(is_good, lenient) if is_good and lenient is not None else None
    if model.label_values or not (coding or is_binary(labels)):
        read = binary_reader("label", model.label_values)
        try:
            for label in labels:
                read(label)
        except InputError:
            outcomes.to_check.append(
                f"The labels are {listed(labels)}: list them in models.{name}.label_values, as "
                "{positive: [...], negative: [...]}. Until then, they are rejected."
            )
    elif coding:
        outcomes.label_values[name] = coding
    elif not is_good or lenient is None:
        meaning = (
            f"A 1 in {column} is read as bearing a positive decision out: repaid for an approval, "
            "fraud for a flag. Where it is the opposite, give the model label_values: "
            "{positive: [0], negative: [1]}."
        )
        if meaning not in outcomes.to_check:
            outcomes.to_check.append(meaning)


def _fields(rows: OutcomeRows, ids: list[str], models: Sequence[Model]) -> dict[str, object]:
    """The source's `fields`: wherever its columns are not where all its models look."""
    columns, present = rows.draft.columns, rows.head.values
    wanted: dict[str, str | tuple[str, ...]] = {"id": (*ids,), "label": columns["label"]}
    if "model" in rows.split.fields:
        wanted["model"] = rows.split.fields["model"]
    time = columns.get("label_time") or columns.get("time")
    if time and not matching([time], UPDATED):
        wanted["label_time"] = time
    if any(model.fields.time in present for model in models):
        wanted["time"] = NO_COLUMN  # It is the outcome's, and would be read as the decision's.
    return {
        key: (ids if len(ids) > 1 else ids[0]) if key == "id" else column
        for key, column in wanted.items()
        if any(getattr(model.fields, key) != column for model in models)
    }
