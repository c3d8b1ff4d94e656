"""Which fetched rows are news, and which of those revise an earlier version. No SQL here."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.limits import MAX_SECONDS_AHEAD
from fairgauge.sources.sql.cursors import is_ordered
from fairgauge.sources.sql.seen_rows import (
    ENTRY,
    WITHOUT_OUTCOMES,
    Entries,
    Found,
    State,
    Trait,
    give_trait,
    has_trait,
    spans,
    standing_entries,
)
from fairgauge.sources.sql.versions import Versions


class Circumstances(NamedTuple):
    """What is known of the table besides the rows."""

    now: float
    is_rereading: bool
    """The settings have changed, so a row may read differently though nobody wrote to it."""
    has_other_rows: bool
    """They name another table, query or database."""
    emptied_at: int
    have_several_rows: Callable[[Versions], Bools]
    """Asks the table which of some versions' ids have more than one row."""


class News(NamedTuple):
    """The versions that have not been seen, in the order of their keys and then of the table."""

    versions: Versions
    is_due: Bools
    """Which are for the store. The others differ from their last version only in the cursor."""
    is_known: Bools
    """Which have an id that this source has given the store before."""
    revises: Bools
    sent: Ints
    """In seconds, or 0 for now."""
    in_place: int
    """How many are of rows that were changed while their cursor stayed as it was."""


def match(versions: Versions, asker: Ints, found: Found) -> Bools:
    """Which versions have been seen. Their entries in `found` are marked as met.

    `asker` has the index of each version's key among those that were asked for.
    """
    starts = found.asker.searchsorted(asker)
    sizes = found.asker.searchsorted(asker, "right") - starts
    rows, held = np.repeat(np.arange(len(asker)), sizes), spans(starts, sizes)
    cursors = found.entries["cursor"][held]
    is_rival = (cursors == versions.entries["cursor"][rows]) | np.isnan(cursors)
    rows, held, is_undated = rows[is_rival], held[is_rival], np.isnan(cursors[is_rival])
    contents, offered = found.entries["content"][held], versions.entries["content"][rows]
    is_same = (contents == offered) | (contents == offered ^ versions.settings[rows])
    # A row that was changed and changed back under one cursor equals an entry that is not the last.
    is_last = np.diff(rows, append=-1) != 0
    is_same &= is_last | is_undated | versions.has_twin[rows]
    rows, held = rows[is_same], held[is_same]
    found.entries["state"][held] = State.PRESENT
    found.entries["cursor"][held] = versions.entries["cursor"][rows]
    traits = found.entries["traits"][held] & ~np.uint8(Trait.COPY | Trait.STAMPED)
    found.entries["traits"][held] = traits | versions.entries["traits"][rows]
    return np.bincount(rows, minlength=len(asker)) > 0


def judge(versions: Versions, asker: Ints, found: Found, table: Circumstances) -> News:
    """What some unseen versions are to their earlier ones, which `found` marks as superseded."""
    order = asker.argsort(kind="stable")
    versions, asker = versions.take(order), asker[order]
    new, is_first = versions.entries, np.diff(asker, prepend=-1) != 0
    stored, is_stored = _standing(asker, found)
    is_outdated = is_stored & _is_lower(versions, stored, table.now)
    give_trait(new, Trait.OUTDATED, is_outdated)
    has_outcome = has_trait(new, Trait.HAD_OUTCOME)
    _hand_on(Trait.HAD_OUTCOME, new, stored, is_first)
    give_trait(new, Trait.NULLED, has_trait(new, Trait.HAD_OUTCOME) & ~has_outcome)
    # A version follows the one before it in the page, unless that is older than what is stored.
    follows_stored = is_first | np.roll(is_outdated, 1)
    before = np.where(follows_stored, stored, np.roll(new, 1))
    has_earlier = is_stored | ~is_first
    is_risen = new["cursor"] != before["cursor"]
    give_trait(new, Trait.REUSED, _reused(versions, before, follows_stored, table))
    _hand_on(Trait.REUSED, new, stored, is_first)
    may_replace = has_earlier & ~has_trait(new, Trait.OUTDATED | Trait.REUSED)

    # Nothing orders two rows with one id and cursor, so the second is a revision if the first is.
    is_tied = versions.has_twin & ~is_risen
    revises = may_replace & ~_only_add_outcomes(new, before)
    if not table.is_rereading:
        revises &= ~is_tied
    first_twins = np.maximum.accumulate(np.where(is_tied & ~is_first, 0, np.arange(len(new))))
    revises = revises[first_twins] & may_replace

    # What was read again must not look newer than an erasure, a retraction or a repair since.
    is_old = is_stored & table.is_rereading
    sent = np.where(is_old | is_outdated, stored["read_at"].astype(np.int64) - is_outdated, 0)
    new["read_at"] = np.where(is_old, stored["read_at"], max(int(table.now), table.emptied_at))
    is_replaced = np.isin(found.asker, asker[may_replace & ~versions.has_twin])
    found.entries["state"][is_replaced] = State.SUPERSEDED
    is_due = ~has_earlier | (new["content"] != before["content"])
    in_place = int((may_replace & ~is_risen & ~versions.has_twin & ~is_old).sum())
    return News(versions, is_due, is_stored, revises, sent, in_place)


def _only_add_outcomes(new: Entries, before: Entries) -> Bools:
    """Which versions only fill in a first label. That corrects nothing, and is no revision."""
    are_alike: Bools = (new["content"] ^ before["content"]) & WITHOUT_OUTCOMES == 0
    return are_alike & ~has_trait(before, Trait.HAD_OUTCOME)


def _standing(asker: Ints, found: Found) -> tuple[Entries, Bools]:
    """The counted version of each one's id, and whether there is one."""
    standing = standing_entries(found.asker, found.entries)
    index = np.full(max(asker.max(initial=0), found.asker.max(initial=0)) + 1, -1)
    index[found.asker[standing]] = standing
    return np.append(found.entries, np.zeros(1, ENTRY)).take(index[asker]), index[asker] >= 0


def _is_lower(versions: Versions, stored: Entries, now: float) -> Bools:
    """Which cursors are lower than the stored ones. A wrong clock's stamp outranks nothing."""
    cursors, held = versions.entries["cursor"], stored["cursor"]
    was_ahead = versions.is_time & (held > (now + MAX_SECONDS_AHEAD) * 1e6)
    is_same_kind = versions.is_time == has_trait(stored, Trait.STAMPED)
    is_lower: Bools = is_ordered(cursors) & is_same_kind & (cursors < held)
    return is_lower & ~(was_ahead & (cursors <= (now + MAX_SECONDS_AHEAD) * 1e6))


def _reused(
    versions: Versions, before: Entries, follows_stored: Bools, table: Circumstances
) -> Bools:
    """Which decisions with another time than their id's last are other decisions, not updates."""
    new = versions.entries
    is_moved = (new["time"] != before["time"]) & (new["time"] > 0) & (before["time"] > 0)
    was_gone = (before["state"] >= State.DELETED.value) | (before["read_at"] < table.emptied_at)
    is_another = was_gone | ~follows_stored
    has_same_cursor = new["cursor"] == before["cursor"]
    if table.has_other_rows:
        # Next year's table may number its rows from 1 again. Only its stamp shows the same row.
        is_another |= ~(has_same_cursor & versions.is_time)
    elif not table.is_rereading:
        is_another |= has_same_cursor
    is_reused: Bools = is_moved & is_another
    if len(doubtful := np.flatnonzero(is_moved & ~is_reused)):
        is_reused[doubtful] = table.have_several_rows(versions.take(doubtful))
    return is_reused


def _hand_on(trait: Trait, new: Entries, stored: Entries, is_first: Bools) -> None:
    """Give a trait to every version that follows one which has it."""
    indexes = np.arange(len(new))
    has_it = has_trait(new, trait) | has_trait(stored, trait)
    last_with_it = np.maximum.accumulate(np.where(has_it, indexes, -1))
    give_trait(new, trait, last_with_it >= np.maximum.accumulate(np.where(is_first, indexes, 0)))
