"""Puts history right, in steps that are short enough to leave the intake its turn."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypedDict

from fairgauge.base.errors import InputError
from fairgauge.base.times import format_time, round_outward
from fairgauge.counts.batch_pieces import in_pieces
from fairgauge.counts.events import Batch, Receipt, Repair
from fairgauge.counts.pushed import Push, PushAnswer
from fairgauge.workspace.authorship import new_repair
from fairgauge.workspace.chosen_groups import chosen_groups
from fairgauge.workspace.counts_answer import answer_for
from fairgauge.workspace.loading import commit_all, in_turns, with_pauses
from fairgauge.workspace.workspace import Workspace

_EVENTS_AT_ONCE = 10_000

RetractionRecord = TypedDict(
    "RetractionRecord",
    {"model": str, "from": str, "to": str, "where": dict[str, list[str]], "decisions": int,
     "dry_run": bool},
)  # fmt: skip


def replace(workspace: Workspace, batches: Iterable[Batch], repair: Repair) -> Iterator[Receipt]:
    """Commit events in place of those that are stored under their ids."""
    pieces = (piece for batch in batches for piece in in_pieces(batch, _EVENTS_AT_ONCE))
    with workspace.store.repairs.making(repair) as still_going:
        for receipt in commit_all(pieces, workspace.store.intake, repair):
            still_going()
            yield receipt


def retract(
    workspace: Workspace,
    model: str,
    start: float,
    end: float,
    where: Mapping[str, Sequence[str]],
    author: str,
    reason: str,
    dry_run: bool,
    now: float,
) -> RetractionRecord:
    """Take a period's decisions out of a model, or only those of the groups in `where`."""
    name, spec = workspace.config.model(model)
    if start >= end:
        raise InputError("the start of the period must be before its end")
    store = workspace.store
    groups = chosen_groups(name, spec, where, partial(store.retraction.values_of, name))
    in_words = ", ".join(f"{key} {' or '.join(values)}" for key, values in groups.items())
    repair = new_repair("retract", author, reason, in_words)
    period = round_outward(start, end, spec.bucket)
    if dry_run:
        decisions = sum(store.retraction.by_bucket(name, period, groups).values())
    else:
        decisions, steps = 0, store.retraction.steps(name, period, groups, spec.bucket, repair, now)
        with store.repairs.making(repair) as still_going:
            for taken in with_pauses(steps):
                still_going()
                decisions += taken
    return {
        "model": name,
        "from": format_time(period[0]),
        "to": format_time(period[1]),
        "where": groups,
        "decisions": decisions,
        "dry_run": dry_run,
    }


def _refuse_without_overlap(workspace: Workspace, push: Push) -> None:
    """A run that has seen none of the earlier decisions cannot take out those that it revises."""
    latest = workspace.store.pushed.latest_bucket(push.model, push.source)
    first = min(bucket.start for bucket in push.buckets)
    if latest is not None and 0 < first - latest <= workspace.config.models[push.model].label_wait:
        raise InputError(
            f"this run starts at {format_time(first)}, after all that {push.source} has sent, so "
            "a revision of an earlier decision would count twice. Give it the earlier input too, "
            'or a --state. If these are all other decisions, send "adds": true (`fairgauge spark '
            "--add`)"
        )


def take_counts(workspace: Workspace, push: Push, author: str) -> PushAnswer:
    """Take each bucket that may be taken. The answer says what became of the others."""
    if push.revises and push.buckets and not (push.adds or push.replace):
        _refuse_without_overlap(workspace, push)
    store = workspace.store
    taken = [
        store.failovers.take_counts(push, bucket, author, time.time())
        for bucket in in_turns(push.buckets)
    ]
    last_change = max((n for n, result in enumerate(taken) if result.changed), default=0)
    for bucket, result in zip(push.buckets[:last_change], taken, strict=False):
        if result.retracted:
            store.pushed.lose_kept_out(push, bucket, time.time())
    # An old body that says "done" must not end the watch on a source that has gone on since.
    if push.until is not None or not any(result.older for result in taken):
        store.pushed.reach(push, time.time())
    return answer_for(taken)
