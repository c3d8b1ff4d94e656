"""Commands on the store as a whole, and erasure."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from fairgauge.base.errors import InputError
from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG, Many, open_workspace, repeatable
from fairgauge.cli.output import plural, say

app = typer.Typer(help="Back up, restore or move the store.", no_args_is_help=True)


def _copy(config: Path, target: Path | str, is_backup: bool = False) -> None:
    from fairgauge.read.documents import load_config, store_location
    from fairgauge.store.backends.copying import copy_store
    from fairgauge.store.restoring import mark_as_backup
    from fairgauge.store.store import open_database

    source = store_location(load_config(config).store, config.parent)
    if isinstance(source, Path) and not source.exists():
        raise InputError(f"{source}: there is no store to copy")
    with (
        closing(open_database(source, only_to_copy=True)) as old,
        closing(open_database(target)) as new,
    ):
        rows = copy_store(old, new)
        if is_backup:
            mark_as_backup(new, old, source, time.time())
        say(f"Copied {plural(rows, 'row')} to {new.backend.name}.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new SQLite file.")],
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Write a consistent copy, also while the service runs."""
    if file.exists():
        raise InputError(f"{file}: already exists; nothing is ever overwritten")
    try:
        _copy(config, file, is_backup=True)
    except BaseException:
        file.unlink(missing_ok=True)  # An empty store must not pass for a backup.
        raise


@app.command()
def copy(
    to: Annotated[
        str, typer.Option(envvar="FAIRGAUGE_COPY_TO", help="postgresql://... or sqlite:///...")
    ],
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Copy everything into an empty store, as when moving to PostgreSQL."""
    from fairgauge.read.documents import store_location

    try:
        target = store_location(to, Path())
    except InputError as error:
        raise InputError(f"--to {error}") from None
    _copy(config, target)


@app.command("export-removals")
def export_removals(
    file: Annotated[Path, typer.Argument(help="A new file, or an earlier export to replace.")],
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Write the record of erasures and retractions, to apply after a restore."""
    with open_workspace(config) as workspace:
        count = workspace.store.restoring.export(file)
    say(f"Wrote the record to {file}. Erasures and retractions in it: {count:,}.")


@app.command("apply-removals")
def apply_removals(
    file: Annotated[
        Path | None, typer.Argument(help="From export-removals, or a store's .removals file.")
    ] = None,
    none: Annotated[
        bool, typer.Option("--none", help="Nothing was erased or retracted since the backup.")
    ] = False,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Erase and retract in a restored store what was erased and retracted since its backup."""
    if (file is not None) == none:
        raise InputError("give either the record's FILE, or --none")
    with open_workspace(config) as workspace:
        applied = workspace.store.restoring.apply(file, time.time())
    say(
        f"Applied {plural(applied.erasures, 'erasure')} and "
        f"{plural(applied.retractions, 'retraction')} that the store lacked, "
        f"which took out {plural(applied.decisions, 'decision')}."
    )


@app.command()
def vacuum(config: options.Config = DEFAULT_CONFIG) -> None:
    """Rewrite a SQLite store, so that no stale copy of what was erased is left in its file."""
    from fairgauge.store import scrubbing

    with open_workspace(config) as workspace:
        scrubbing.vacuum(workspace.store.database)
        say(f"Rewrote {workspace.store.database.backend.name}.")


def erase(
    subject: Annotated[Many, repeatable("S", "A person's record and decisions.")] = None,
    id_: Annotated[Many, repeatable("ID", "A decision.", "--id")] = None,
    model: Annotated[
        str | None, typer.Option(help="The model of those decisions, configured or not.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the record. Name nobody.")] = None,
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Erase subjects or decisions."""
    from fairgauge.workspace.leftovers import leftovers

    if (subject is None) == (id_ is None) or (subject is not None and model is not None):
        raise InputError("give either --subject, or --id with its --model")
    with open_workspace(config) as workspace:
        erased = workspace.erase(model, id_, subject, time.time(), options.author(by), reason)
        notes = leftovers(workspace.store, [model] if model else None)
    attributes = plural(erased["subject_attributes"], "subject attribute")
    say(
        f"Erased {plural(erased['decisions'], 'decision')} and {attributes}.",
        "Whatever was sent of them until now stays out, should it still arrive or come again.",
        *notes,
    )
