"""From a log to the drafts of its models, and of the source that will go on reading it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from fairgauge.base.errors import InputError, quote
from fairgauge.read.values import read_time
from fairgauge.workspace.drafting.directions import draft_directions
from fairgauge.workspace.drafting.draft import Ask, Draft
from fairgauge.workspace.drafting.model import KnownColumns, draft_codings, draft_model
from fairgauge.workspace.drafting.numbers import doubtful_numbers, draft_among
from fairgauge.workspace.drafting.outcomes import OutcomeRows
from fairgauge.workspace.drafting.policies import usual_draft
from fairgauge.workspace.drafting.sample import Log, Sample
from fairgauge.workspace.drafting.sources import SourceDraft, column_named
from fairgauge.workspace.drafting.splitting import NO_MODEL_COLUMN, Split, split_by_model

DEFAULT_NAME = "model"
_COLUMNS_LISTED = 30


@dataclass(frozen=True)
class Told:
    """What the user has said of a log, in `init`'s options."""

    models: Sequence[str] = ()
    model_column: str | None = None
    ids: Sequence[str] = ()
    decision: str | None = None
    label: str | None = None
    yes_or_no: bool = False
    favourable: Sequence[str] = ()


@dataclass
class Drafted:
    """The new models of one log."""

    drafts: list[Draft]
    source: SourceDraft | None = None
    to_check: list[str] = field(default_factory=list)
    """The lines that are about no one model."""

    def lines_to_check(self) -> list[str]:
        """Every line once, after the names of the models that it is about, unless that is all."""
        about: dict[str, list[str]] = {}
        for draft in self.drafts:
            for line in draft.to_check:
                about.setdefault(line, []).append(draft.name)
        lines = [
            line if len(names) == len(self.drafts) else f"{', '.join(names)}: {line}"
            for line, names in about.items()
        ]
        lines += self.to_check + (self.source.to_check if self.source else [])
        cursor = self.source.settings.get("cursor") if self.source else None
        unused = {column: None for draft in self.drafts for column in draft.unused}
        if shown := [quote(column) for column in unused if column != cursor]:
            lines.append(f"Columns not used: {', '.join(shown[:_COLUMNS_LISTED])}.")
        return lines


class Survey:
    """A log that has been split into its models."""

    def __init__(self, log: Log, head: Sample, told: Told, ask: Ask) -> None:
        self._log, self._head, self._told, self._ask = log, head, told, ask

        def column(name: str | None, option: str) -> str | None:
            return None if name is None else column_named(name, [*head.values], option)

        model_column = told.model_column
        if model_column != NO_MODEL_COLUMN:
            model_column = column(model_column, "--model-column")
        self.ids = [column_named(name, [*head.values], "--id") for name in told.ids]
        decision, label = column(told.decision, "--decision"), column(told.label, "--label")
        self.split: Split = split_by_model(log, head, model_column, told.models, [decision, label])
        self._known = KnownColumns(self.split.fields, self.ids, decision, label, told.yes_or_no)

    def outcome_rows(self) -> OutcomeRows | None:
        """The log as one of outcomes, or None if it holds decisions."""
        whole = Sample([row for sample in self.split.samples.values() for row in sample.rows])
        draft = draft_model(DEFAULT_NAME, whole, self._known, lambda question, choices: None)
        return OutcomeRows(self.split, whole, draft) if draft.is_outcomes else None

    def draft_models(self, source: SourceDraft | None, existing: Collection[str] = ()) -> Drafted:
        """Draft the models that are not among the existing ones."""
        drafted = Drafted([], source, [*self.split.to_check])
        usual_name = source.name if source and existing else DEFAULT_NAME
        samples = {self._name(value, usual_name): value for value in self.split.samples}
        _refuse_existing(samples.keys(), self._told.models, existing)
        for name in (name for name in samples if name not in existing):
            draft = draft_model(name, self.split.samples[samples[name]], self._known, self._ask)
            draft.size = self.split.sizes[samples[name]]
            drafted.drafts.append(draft)
        has_times = all("time" in draft.columns for draft in drafted.drafts)
        if source and "folder" in source.settings and not has_times:
            drafted.source = None
            drafted.to_check.append(
                "The folder is not drafted as a source, which could load no file without times. "
                "Set fields.time and add it to `sources`, or give `ingest` a --time."
            )
        elif source:
            self._complete(source, drafted.drafts)
        draft_directions(drafted.drafts, self._told.favourable, self._ask)
        for draft in drafted.drafts:
            sample = self.split.samples[samples[draft.name]]
            draft.to_check += _unreadable_times(sample, draft)
            draft_codings(draft)
            draft_among(sample, draft)
            draft.to_check += doubtful_numbers(self._log, sample, draft)
        drafted.to_check += self._of_other_rows({*samples, *existing})
        return drafted

    def _name(self, value: str | None, usual: str) -> str:
        if value is not None:
            return value
        if len(self._told.models) > 1:
            raise InputError(
                f"{self._log.name} has no column that names each row's model, so it is one model. "
                "Give --model once, or name that column with --model-column"
            )
        return next(iter(self._told.models), None) or self.split.name or usual

    def _complete(self, source: SourceDraft, drafts: Sequence[Draft]) -> None:
        """Refuse what the source could not be polled without, and say whose its rows are."""
        for draft in drafts:
            if not draft.ids and "sql" in source.settings:
                raise InputError(
                    f"{self._log.name} needs an id for each decision, so that a row which is read "
                    f"again is not counted twice. Name its column with --id, once for each column "
                    f"of a key. Not yet used are {', '.join(draft.unused) or 'none'}"
                )
            if "time" not in draft.columns and "sql" in source.settings:
                raise InputError(
                    f"{self._log.name} needs the time of each decision. Give its column a name "
                    "such as created_at, with --query"
                )
        if len(self.split.sizes.keys() - {None}) < 2:
            source.settings["model"] = drafts[0].name

    def _of_other_rows(self, configured: Collection[str]) -> Iterator[str]:
        sizes = self.split.sizes
        if others := [name for name in sizes if name is not None and name not in configured]:
            size = sum(sizes[name] for name in others)
            yield (
                f"{size:,} {'row is' if size == 1 else 'rows are'} of other models, such as "
                f"{quote(others[0])}, and will be rejected until those are added."
            )


def _unreadable_times(sample: Sample, draft: Draft) -> Iterator[str]:
    column = draft.columns.get("time")
    for value in sorted(sample.values[column])[:1] if column else ():
        try:
            read_time("time", value)
        except InputError:
            yield (
                f"The times in {column} are written like {quote(value)}. If they are refused, give "
                "`ingest` its --date-format, or a source its date_format."
            )


def draft_without_rows(
    told: Told, policies: Sequence[str], existing: Collection[str], ask: Ask
) -> Drafted:
    """Models such as some policies are written for."""
    names = [*dict.fromkeys(told.models)] or [DEFAULT_NAME]
    _refuse_existing(names, names, existing)
    drafts = [usual_draft(name, policies) for name in names]
    draft_directions(drafts, told.favourable, ask)
    return Drafted(drafts)


def _refuse_existing(
    found: Collection[str], named: Collection[str], existing: Collection[str]
) -> None:
    clashing = [name for name in found if name in existing]
    if len(clashing) == len(found) or {*named} & {*clashing}:
        what = "a model" if len(clashing) == 1 else "the models"
        raise InputError(
            f"the configuration already has {what} named {', '.join(clashing)}. --add changes no "
            "model; give a new one its name with --model. If these rows are only outcomes, name "
            "their column with --label"
        )
