"""Commands about events: ingest and rejected."""

import sys
import time
from typing import Annotated

import typer

from fairgauge.base.errors import InputError
from fairgauge.base.times import format_time
from fairgauge.cli import options
from fairgauge.cli.kept_out import TO_LOAD_THE_FILE, tell_kept_out, were_any_read
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace
from fairgauge.cli.output import plural, print_json, print_table, say, warn
from fairgauge.report.tables import DisplayRow, DisplayTable, word_columns


def ingest(
    file: options.File,
    config: options.Config = DEFAULT_CONFIG,
    model: options.ModelOfRows = None,
    at: options.TimeOfRows = None,
    subjects: Annotated[
        bool, typer.Option("--subjects", help="The rows are people, not decisions.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="It corrects what is stored under its ids, or an earlier copy of it."
        ),
    ] = False,
    add: options.Add = False,
    reason: options.Reason = None,
    by: options.Author = None,
    date_format: options.DateFormat = None,
    decimal: options.DecimalMark = None,
    real: options.Real = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
    format_: options.Format = "table",
) -> None:
    """Load a file into the store. Loading it again changes nothing."""
    from rich.console import Console
    from rich.progress import Progress

    from fairgauge.cli.tally import Tally
    from fairgauge.counts.file_plan import OverlapError
    from fairgauge.read.events.files import EventFile
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.workspace import ingesting
    from fairgauge.workspace.changed_ids import earlier_ids
    from fairgauge.workspace.record import new_repair

    if (reason or by) and not replace:
        raise InputError("--reason and --by go with --replace")
    intent = options.intent(replace, add)
    # Any load may have to finish a replacement that was cut off, even where there is no login.
    author = options.author(by) if replace else "ingest"
    progress = Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )
    tally = Tally(replace)
    with open_workspace(config) as workspace, progress:
        models, store = workspace.config.models, workspace.store
        task = progress.add_task("Checking", total=None)
        how = FileOptions(encoding, sheet, date_format, decimal, tuple(real or ()))
        name = model and workspace.config.model(model)[0]
        source = EventFile(file, models, name, at, how, subjects, earlier_ids(workspace))
        store.definitions.record(models, time.time())
        repair = new_repair("replace", author, reason, file.name)
        try:
            for receipt in ingesting.ingest(workspace, source, intent, repair):
                tally.add(receipt)
                progress.update(task, description="Loading", total=1, completed=source.table.done)
        except OverlapError as error:
            raise InputError(f"{file}: {error}") from None
        waiting = sum(feed.waiting for feed in store.health.feeds().values())

    for notice in source.notices:
        warn(notice)
    tally.show(str(file), format_)
    labels = "A label needs its decision: load the decisions first."
    tell_kept_out(tally.counts, format_, labels if replace else TO_LOAD_THE_FILE)
    if waiting and format_ != "json":
        say(f"The store holds {plural(waiting, 'id')} with no decision yet.")
    if conflicts := tally.counts["conflicts"]:
        fix = (
            "Each id should be in it once."
            if replace
            else "They may count as lost. If they are corrections, load the file again with "
            "--replace. If they are other decisions, add the time's column to `fields.id`."
        )
        rows = plural(conflicts, "row")
        warn(f"WARNING: {rows} differed from one already stored under the same id. {fix}")
    if not were_any_read(tally.counts):
        why = next((f"every row was rejected: {each}" for each in tally.reasons.counts), None)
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
        rows = [
            DisplayRow([format_time(at), r.source, str(r.position), r.reason]) for at, r in found
        ]
        print_table(DisplayTable(word_columns("Arrived", "Source", "Position", "Reason"), rows))
        if len(found) == limit:
            say(f"These are the latest {limit:,}. --limit shows more.")
    else:
        say("No rejected events.")
