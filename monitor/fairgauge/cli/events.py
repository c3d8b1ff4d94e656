"""Commands about events: ingest and rejected."""

import sys
import time
from collections import Counter
from typing import Annotated

import typer

from fairgauge.base.errors import InputError
from fairgauge.base.times import format_time
from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace
from fairgauge.cli.output import plural, print_json, print_table, say, warn

_REASONS_SHOWN = 8


def ingest(
    file: options.File,
    config: options.Config = DEFAULT_CONFIG,
    model: options.ModelOfRows = None,
    at: options.TimeOfRows = None,
    subjects: Annotated[
        bool, typer.Option("--subjects", help="The rows are people, not decisions.")
    ] = False,
    date_format: options.DateFormat = None,
    decimal: options.DecimalMark = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
    format_: options.Format = "table",
) -> None:
    """Load a file into the store. Loading it again changes nothing."""
    from rich.console import Console
    from rich.progress import Progress

    from fairgauge.read.events.files import EventFile
    from fairgauge.read.faults import Reasons
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.workspace.loading import commit_all

    counts = Counter(accepted=0, duplicates=0, conflicts=0, rejected=0, parts_rejected=0)
    reasons = Reasons()
    progress = Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )
    with open_workspace(config) as workspace, progress:
        models, store = workspace.config.models, workspace.store
        task = progress.add_task("Checking", total=None)
        how = FileOptions(encoding, sheet, date_format, decimal)
        source = EventFile(
            file, models, model and workspace.config.model(model)[0], at, how, subjects
        )
        store.definitions.record(models, time.time())
        first_loaded_at = store.intake.first_loaded_at(source.table.digest, time.time())
        for receipt in commit_all(source.batches(time.time, first_loaded_at), store.intake):
            counts.update(accepted=receipt.accepted, duplicates=receipt.duplicates)
            counts["conflicts"] += receipt.conflicts
            for rejection in receipt.rejections:
                counts["parts_rejected" if rejection.partial else "rejected"] += 1
                part = rejection.source.partition("/")[2]
                line = f"line {rejection.position}" + (part and f" of {part}")
                reasons.add(rejection.kind, rejection.reason, line)
            progress.update(task, description="Loading", total=1, completed=source.table.done)
        waiting = sum(feed.waiting for feed in store.health.feeds().values())

    for notice in source.notices:
        warn(notice)
    if format_ == "json":
        print_json(counts)
    else:
        repeats = plural(counts["duplicates"], "duplicate")
        say(f"{file}: {counts['accepted']:,} accepted, {repeats}, {counts['rejected']:,} rejected.")
        for reason, count in reasons.counts.most_common(_REASONS_SHOWN):
            say(f"  {plural(count, 'row')}: {reason}")
        if reasons.counts:
            say("  `fairgauge rejected` lists them.")
        if counts["conflicts"]:
            say(f"{plural(counts['conflicts'], 'decision')} differed from one already stored.")
        if waiting:
            say(f"The store holds {plural(waiting, 'id')} with no decision yet.")
    if not counts["accepted"] + counts["duplicates"]:
        why = next((f"every row was rejected: {reason}" for reason in reasons.counts), None)
        raise InputError(f"{file}: {why or 'there are no rows'}")


def rejected(
    config: options.Config = DEFAULT_CONFIG,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="Show the latest so many.")] = 100,
    source: Annotated[str, typer.Option(help="Only sources whose name holds this.")] = "",
    format_: options.Format = "table",
) -> None:
    """List the events that could not be read, and why."""
    with open_workspace(config) as workspace:
        found = workspace.store.health.rejected(limit, source)
    if format_ == "json":
        keys = "source", "position", "reason", "partial"
        listed = [
            {"at": format_time(at)} | {key: getattr(r, key) for key in keys} for at, r in found
        ]
        print_json({"rejected": listed})
    elif found:
        rows = ((format_time(at), r.source, r.position, r.reason) for at, r in found)
        print_table(("Arrived", "Source", "Position", "Reason"), rows)
        if len(found) == limit:
            say(f"These are the latest {limit:,}. --limit shows more.")
    else:
        say("No rejected events.")
