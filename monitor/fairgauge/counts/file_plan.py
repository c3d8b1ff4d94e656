"""Decides which of a file's rows are new, given the files that were loaded before it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.errors import InputError
from fairgauge.base.times import DAY, HOUR, format_time
from fairgauge.counts.file_rows import ENOUGH_ROWS, UNMATCHED, FileRows, Match, Matcher, Span
from fairgauge.counts.removals import RetractedPeriod

Intent = Literal["load", "add", "replace"]
"""What the user says of rows that may be stored already: nothing, `--add` or `--replace`."""
IdColumns = tuple[str, ...]
"""As in `fields.id`."""
_HEAD_ROWS = 20
_WIDEST_ZONE = 14 * HOUR


class OverlapError(InputError):
    """Rows may be the same people as some that are stored, and the user must say."""


class Provenance(NamedTuple):
    """What a folder source knows of a file besides its name and rows. `ingest` knows none of it."""

    place: str = ""
    """Its source and folder. Files of one name in different places are different files."""
    job: str = ""
    """A name that the parts of one job share. They hold different people, however alike."""
    earlier: frozenset[str] = frozenset()
    """The digests of the files that it was written over."""
    is_rerun: bool = False
    """Whether it is all of a job's new parts, which may hold the earlier rows in any order."""


@dataclass(frozen=True)
class NewFile:
    """A file of decisions that is about to be loaded."""

    digest: str
    name: str
    models: tuple[str, ...]
    span: Span
    id_columns: IdColumns
    """Empty if it has no ids."""
    prints: Ints
    """A hash of each row. A file with ids needs them only beside one that had none."""
    times: Ints
    """The times of the same rows' decisions, in microseconds."""
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def head(self) -> int:
        """A hash of its first rows, by which a file without times is found again."""
        first = self.prints[:_HEAD_ROWS]
        return int(first @ np.arange(1, 2 * len(first), 2)) if len(first) == _HEAD_ROWS else 0


@dataclass(frozen=True)
class Lineage:
    """A file that was loaded, together with the copies of it that came later."""

    id: int | None
    name: str | None
    """None if only its rows' ids show that it was loaded, as in a store of format 3."""
    span: Span
    id_columns: IdColumns = ()
    rows: FileRows = field(default_factory=FileRows)
    """Its rows, in the order of its longest copy. Empty if it has ids."""
    copies: frozenset[str] = frozenset()
    """The digests of its copies."""
    replaced: frozenset[str] = frozenset()
    """The digests of copies that `--replace` has put right."""
    longest: str = ""
    """The digest of the copy that holds exactly its rows, if one does."""
    unfinished: frozenset[str] = frozenset()
    """The digests of copies whose new rows may not all be stored."""
    to_take_out: FileRows = field(default_factory=FileRows)
    """Rows that were replaced and may still be stored."""
    has_rolled: bool = False
    """Whether no one copy held all of its rows."""
    retracted: tuple[tuple[int, int], ...] = ()
    """The periods that were retracted whole since it last grew."""
    models: tuple[str, ...] = ()
    retractions: tuple[RetractedPeriod, ...] = ()
    """All the retractions that its models have had since it was first loaded, or replaced."""
    place: str = ""
    job: str = ""
    """This and `place` are as in `Provenance`."""

    def in_words(self) -> str:
        period = f"from {format_time(self.span.first)} to {format_time(self.span.last)}"
        return f"{self.name or 'a file without ids'} (decisions {period})"


@dataclass(frozen=True)
class LoadPlan:
    """How a file is to be loaded, and what is to be remembered of it."""

    rows: FileRows
    """The file's rows, with their ids. For a file with ids: any that its rows had before."""
    is_due: Bools
    """Which of those rows must be loaded. The others are stored, or must stay out."""
    kept: Lineage | None = None
    """What is to be remembered, in place of any lineage with its id."""
    absorbed: tuple[int, ...] = ()
    """The ids of other lineages that it stands for from now on."""
    notice: str | None = None
    finishes: frozenset[str] = frozenset()
    """The copies whose rows are all stored once this load is over."""
    renamed: Sequence[tuple[FileRows, FileRows]] = ()
    """Rows under the ids that they had before a retraction, and under their new ones."""


def plan_load(file: NewFile, earlier: Sequence[Lineage], intent: Intent) -> LoadPlan:
    """Plan a file's load, given the `earlier` lineages that it may share rows with.

    Raises OverlapError if the user must say whether rows are new.
    """
    alike = [other for other in earlier if other.id_columns == file.id_columns]
    itself = next((other for other in alike if file.digest in other.copies | other.replaced), None)
    if itself and (intent != "replace" or file.id_columns):
        return _again(file, itself, earlier)
    if intent == "add" and not itself:
        return _grown(file, [])
    rivals = [other for other in earlier if not (file.id_columns and other in alike)]
    kin, doubtful = _compare(file, rivals)
    if intent == "replace":
        targets = [lineage for lineage, _ in kin] + doubtful
        if itself and all(other is not itself for other in targets):
            targets.insert(0, itself)
        plan = _replacing(file, targets)
    elif doubtful:
        raise OverlapError(_question(file, doubtful[0]))
    else:
        plan = _grown(file, kin)
    return replace(
        plan, renamed=_renamed(file, plan, [other for other in earlier if other.retracted])
    )


def _renamed(
    file: NewFile, plan: LoadPlan, retracted: Sequence[Lineage]
) -> list[tuple[FileRows, FileRows]]:
    """The rows that it brings into a retracted period again: as they were, and as they are now."""
    if file.id_columns:
        return []
    renamed = []
    for lineage in retracted:
        match = Matcher(file.prints).match(lineage.rows.prints, _has_name_of(file, lineage))
        if match.kinship != "other":
            shared = np.flatnonzero(match.places != UNMATCHED)
            shared = shared[plan.is_due[match.places[shared]]]
            renamed.append((lineage.rows[shared], plan.rows[match.places[shared]]))
    return renamed


def _models_of(file: NewFile, lineages: Sequence[Lineage]) -> tuple[str, ...]:
    return tuple(sorted({*file.models, *(model for other in lineages for model in other.models)}))


def comparable_name(name: str) -> str:
    return name.casefold().removesuffix(".gz")


def _has_name_of(file: NewFile, lineage: Lineage) -> bool:
    if _was_written_over(file, lineage):
        return True
    names = {comparable_name(file.name), comparable_name(lineage.name or "")}
    return len(names) == 1 and len({file.provenance.place, lineage.place} - {""}) <= 1


def _was_written_over(file: NewFile, lineage: Lineage) -> bool:
    return not file.provenance.earlier.isdisjoint(lineage.copies)


def _is_retracted(lineage: Lineage, start: float, end: float) -> bool:
    """Whether all of a period was retracted since, to make room for a new file."""
    for first, last in sorted(lineage.retracted):
        if first <= start < last:
            start = last
    return start > end


def _compare(
    file: NewFile, earlier: Sequence[Lineage]
) -> tuple[list[tuple[Lineage, Match]], list[Lineage]]:
    """The lineages whose rows the file is sure to share, and those that the user must speak of."""
    matcher, kin, doubtful, namesakes, rewritten = Matcher(file.prints), [], [], [], []
    for lineage in sorted(earlier, key=lambda other: _likeness(file, other), reverse=True):
        has_same_name, touches = _has_name_of(file, lineage), file.span.touches(lineage.span)
        # An export that goes on growing undoes no retraction, but another file loads whole.
        if not has_same_name and _is_retracted(lineage, file.span.first, file.span.last):
            continue
        in_common = max(file.span.first, lineage.span.first), min(file.span.last, lineage.span.last)
        match = matcher.match(lineage.rows.prints, has_same_name and touches)
        if has_same_name and match.is_seam and not file.span.overlaps(lineage.span):
            match = match._replace(kinship="same")
        is_rewritten = file.provenance.is_rerun and _was_written_over(file, lineage)
        if is_rewritten and match.shared == len(lineage.rows) > 0:
            match = match._replace(kinship="same")
        if match.kinship == "same" and not file.id_columns:
            matcher.claim(match)
            kin.append((lineage, match))
        elif not touches or _is_retracted(lineage, *in_common):
            continue
        elif is_rewritten:
            rewritten.append(lineage)
        elif has_same_name:
            # A few rows with ids, none of which the other holds, are no copy of it.
            is_small = file.id_columns and not lineage.id_columns and len(file.prints) < ENOUGH_ROWS
            if match.shared or (file.span.overlaps(lineage.span) and not is_small):
                namesakes.append((lineage, match.shared))
        elif match.kinship != "other" or file.digest in lineage.copies or lineage.name is None:
            doubtful.append(lineage)
    # Namesakes over one period were added side by side, and a file is a copy of only one of them.
    chosen = [lineage for lineage, _ in kin if _has_name_of(file, lineage)]
    for lineage, _ in sorted(namesakes, key=lambda namesake: -namesake[1]):
        rivals = [other for other in chosen if other.id_columns == lineage.id_columns == ()]
        if not any(lineage.span.overlaps(other.span) for other in rivals):
            chosen.append(lineage)
            doubtful.insert(0, lineage)
    if sum(match.shared for _, match in kin) < len(file.prints):
        doubtful += rewritten
    return kin, doubtful


def _likeness(file: NewFile, lineage: Lineage) -> tuple[bool, ...]:
    """A key by which the lineage that the file is likeliest to be a copy of sorts highest."""
    shared = min(len(file.prints), len(lineage.rows))
    starts_alike = np.array_equal(file.prints[:shared], lineage.rows.prints[:shared])
    return file.digest in lineage.copies, starts_alike, _has_name_of(file, lineage)


def _question(file: NewFile, lineage: Lineage) -> str:
    """The question to ask about a file that may share people with a lineage."""
    if file.id_columns == lineage.id_columns:
        why = f"it has no ids, and is not just a longer copy of {lineage.in_words()}"
    else:
        now, then = (
            f"ids from {', '.join(columns)}" if columns else "no ids"
            for columns in (file.id_columns, lineage.id_columns)
        )
        why = f"it has {now}, and {lineage.in_words()} was loaded with {then}"
    return (
        f"{why}, so the same people could count twice. Nothing was loaded. If it takes the place "
        "of all that file, load it with `ingest --replace`. If it holds other decisions, or only "
        "ones that were retracted, use --add."
    )


def _inherit(file: NewFile, matches: Collection[tuple[Lineage, Match]]) -> tuple[FileRows, Bools]:
    """The file's rows, under the ids that they already have if any, and which of them are new."""
    parts, source = [FileRows.first_seen_in(file.digest, file.prints)], np.arange(len(file.prints))
    offset = len(source)
    for lineage, match in matches:
        matched = np.flatnonzero(match.places != UNMATCHED)
        source[match.places[matched]] = offset + np.arange(len(matched))
        parts.append(lineage.rows[matched])
        offset += len(matched)
    return FileRows.joined(parts)[source], source < len(file.prints)


def _grown(file: NewFile, kin: Sequence[tuple[Lineage, Match]]) -> LoadPlan:
    """The plan for a new file, or for one that holds earlier files' rows unchanged."""
    digest = frozenset([file.digest])
    first_copy = Lineage(
        None,
        file.name,
        file.span,
        file.id_columns,
        copies=digest,
        models=file.models,
        place=file.provenance.place,
        job=file.provenance.job,
    )
    if file.id_columns:
        return LoadPlan(FileRows(), np.zeros(0, bool), first_copy)
    rows, is_new = _inherit(file, kin)
    if not kin:
        kept = replace(first_copy, rows=rows, longest=file.digest, unfinished=digest)
        return LoadPlan(rows, is_new, kept, finishes=digest)
    _check_retractions(file, [lineage for lineage, _ in kin], is_new)
    kept, match = kin[0]
    unfinished = {copy for lineage, _ in kin for copy in lineage.unfinished}
    left_behind = kept.rows[match.places == UNMATCHED]
    # Once a job has dealt the rows out anew, its earlier parts can only be told as one file.
    merged = [
        (lineage, held)
        for lineage, held in kin[1:]
        if file.provenance.is_rerun and held.shared == len(lineage.rows)
    ]
    kept = _merged(_with_copy(kept, file), [lineage for lineage, _ in merged])
    if is_new.any() or merged:
        belongs = is_new.copy()
        for _, held in (kin[0], *merged):
            belongs[held.places[held.places != UNMATCHED]] = True
        kept = replace(
            kept,
            name=file.name,
            place=file.provenance.place or kept.place,
            span=kept.span.joined(file.span),
            rows=FileRows.joined([left_behind, rows[belongs]]),
            longest=file.digest if belongs.all() and not len(left_behind) else "",
            unfinished=kept.unfinished | digest,
            has_rolled=kept.has_rolled or len(left_behind) > 0,
        )
    notice = (
        f"{(~is_new).sum():,} of its {len(rows):,} rows were loaded before, from "
        f"{kin[0][0].in_words()}, and add nothing."
    )
    if any(period.has_time(file.times[~is_new]).any() for period in kept.retractions):
        notice += " Any that were retracted stay out, unless it is loaded with `ingest --replace`."
    elif not is_new.any() and len(left_behind):
        notice += " If the rows that it lacks were wrong, load it with `ingest --replace`."
    finishes = digest if len(left_behind) else kept.unfinished
    absorbed = tuple(lineage.id for lineage, _ in merged if lineage.id is not None)
    return LoadPlan(rows, is_new | rows.brought_by(unfinished), kept, absorbed, notice, finishes)


def _with_copy(lineage: Lineage, file: NewFile) -> Lineage:
    """A lineage that knows a file as one of its copies."""
    place = lineage.place
    if not place and _has_name_of(file, lineage):
        place = file.provenance.place
    return replace(
        lineage,
        copies=lineage.copies | {file.digest},
        models=_models_of(file, [lineage]),
        place=place,
        job=lineage.job if lineage.job == file.provenance.job else "",
    )


def _merged(lineage: Lineage, others: Sequence[Lineage]) -> Lineage:
    """A lineage that also stands for the copies of others. Their rows are yet to be added."""
    for other in others:
        lineage = replace(
            lineage,
            copies=lineage.copies | other.copies,
            replaced=lineage.replaced | other.replaced,
            unfinished=lineage.unfinished | other.unfinished,
            to_take_out=FileRows.joined([lineage.to_take_out, other.to_take_out]),
            models=tuple(sorted({*lineage.models, *other.models})),
        )
    return lineage


def _check_retractions(file: NewFile, kin: Sequence[Lineage], is_new: Bools) -> None:
    """Ask about a copy that adds to a retracted period: it may mend it, or merely have grown."""
    for period in (period for lineage in kin for period in lineage.retractions):
        is_inside = period.has_time(file.times) & (file.times <= period.at)
        if (is_inside & is_new).any() and (is_inside & ~is_new).any():
            raise OverlapError(
                f"it adds rows to the period from {format_time(period.start)} to "
                f"{format_time(period.end)}, which was retracted, and they would count without "
                "that period's other rows. Nothing was loaded. Load it with `ingest --replace`, "
                "and then retract the period again if it is to stay out."
            )


def _again(file: NewFile, itself: Lineage, earlier: Sequence[Lineage]) -> LoadPlan:
    """The plan for a file that was loaded before.

    All its rows are read again, since the settings may have changed. None is new.
    """
    if file.id_columns:
        return LoadPlan(FileRows(), np.zeros(0, bool), itself)
    rows, everything = (
        FileRows.first_seen_in(file.digest, file.prints),
        np.ones(len(file.prints), bool),
    )
    if file.digest not in itself.copies:
        notice = "This copy was replaced, and adds nothing. `ingest --replace` goes back to it."
        return LoadPlan(rows, ~everything, notice=notice)
    kept = _with_copy(itself, file)
    if itself.longest == file.digest and len(itself.rows) == len(rows):
        # Other settings give other fingerprints, and its next copy will be read with these.
        rows = itself.rows.with_prints(file.prints)
        return LoadPlan(rows, everything, replace(kept, rows=rows), finishes=itself.unfinished)
    matcher = Matcher(file.prints)
    matcher.claim(first := matcher.match(itself.rows.prints, True))
    matches = [(itself, first)]
    for lineage in earlier:
        if lineage is itself:
            continue
        if (match := matcher.match(lineage.rows.prints, False)).kinship == "same":
            matcher.claim(match)
            matches.append((lineage, match))
    rows, is_new = _inherit(file, matches)
    return LoadPlan(rows, ~is_new, kept)


def _replacing(file: NewFile, targets: Sequence[Lineage]) -> LoadPlan:
    """The plan for `--replace`. Unchanged rows keep their ids, so that erased ones stay out."""
    if not targets:
        return _grown(file, [])
    _check_replaceable(file, targets)
    matcher, matches, gone = Matcher(file.prints), [], []
    for lineage in targets:
        match = matcher.match(lineage.rows.prints, True)
        matcher.claim(match)
        matches.append((lineage, match))
        outdated = lineage.rows if file.id_columns else lineage.rows[match.places == UNMATCHED]
        gone += [lineage.to_take_out, outdated]
    inherited = _inherit(file, matches)[0]
    rows = FileRows() if file.id_columns else inherited
    replaced = {digest for other in targets for digest in other.copies | other.replaced}
    kept = Lineage(
        None,
        file.name,
        file.span,
        file.id_columns,
        rows,
        copies=frozenset([file.digest]),
        replaced=frozenset(replaced - {file.digest}),
        longest=file.digest,
        unfinished=frozenset(rows.digests),
        to_take_out=FileRows.joined(gone),
        models=_models_of(file, targets),
        place=file.provenance.place,
        job=file.provenance.job,
    )
    absorbed = tuple(other.id for other in targets if other.id is not None)
    return LoadPlan(
        inherited, np.ones(len(inherited), bool), kept, absorbed, finishes=kept.unfinished
    )


def _covers_only_part(new: Span, lineage: Lineage) -> bool:
    """Whether rows that a file lacks are likely to be right, and only outside its period."""
    old = lineage.span
    covered = min(new.last, old.core_last) - max(new.first, old.core_first)
    if 2 * covered < old.core_last - old.core_first:
        return True
    # An export of the last so many days moves on at both ends, by more than any time zone.
    less, more = sorted((new.first - old.first, new.last - old.last))
    sticks_out = max(new.first - old.core_first, old.core_last - new.last) > DAY
    return (less > _WIDEST_ZONE and more < 2 * less) or (sticks_out and lineage.has_rolled)


def _check_replaceable(file: NewFile, targets: Sequence[Lineage]) -> None:
    """Refuse a replacement that would take out rows which the file does not correct."""
    unnamed = [other for other in targets if other.name is None]
    for lineage in targets:
        if lineage.id_columns:
            why = f"{lineage.in_words()} was loaded with ids that this file lacks"
        elif _covers_only_part(file.span, lineage):
            why = f"it covers only part of {lineage.in_words()}, all of which would be taken out"
        elif len(unnamed) > 1:
            why = "the store does not know which of several files without ids it stands for"
        else:
            continue
        raise OverlapError(
            f"it cannot replace what is stored: {why}. Nothing was loaded. Take out the period "
            "that it corrects with `fairgauge retract`, then load it with --add."
        )
