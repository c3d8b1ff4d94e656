"""Commands that start things: demo, init and serve."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from fairgauge.base.errors import InputError
from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG
from fairgauge.cli.output import say, warn

LogLevel = Literal["debug", "info", "warning", "error"]
_DEFAULT_MODEL = "model"


def demo(
    exit_: Annotated[bool, typer.Option("--exit", help="Stop once the alert has arrived.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8470, or any free port.")
    ] = None,
    scenario: Literal["hiring", "lending"] = "hiring",
) -> None:
    """Watch a simulated model go wrong. Needs no set-up."""
    from fairgauge.demo.run import run_demo
    from fairgauge.service.logs import configure_logs

    configure_logs("warning")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if not run_demo(scenario, port, exit_, lambda text: say(*text.split("\n"))):
            warn("No alert arrived. The log lines above may say why.")
            raise typer.Exit(1)
    except KeyboardInterrupt:
        say("", "Stopped.")


def init(
    file: Annotated[Path | None, typer.Argument(help="A sample of the model's log.")] = None,
    policy: Annotated[
        str | None, typer.Option(help="A ready-made one. Without this, they are listed.")
    ] = None,
    model: Annotated[str, typer.Option(help="The model's name.")] = _DEFAULT_MODEL,
    favourable: Annotated[
        options.Many,
        options.repeatable(
            "WHAT", "What people want: positive, negative or a class; higher or lower for a value."
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder to write to.")
    ] = Path(),
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
) -> None:
    """Write a starting configuration and policy."""
    from fairgauge.cli.directions import with_directions
    from fairgauge.config.documents import parse_document
    from fairgauge.config.service import Config as Settings
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.workspace.drafting import draft_model
    from fairgauge.workspace.starter import POLICIES, fit_draft, starting_files

    draft = draft_model(file, FileOptions(encoding, sheet)) if file else None
    if policy is None:
        say("Ready-made policies (choose with --policy):")
        for name, purpose in POLICIES.items():
            say(f"  {name:13} {purpose}")
        fitting = draft.policy if draft else "starter"
        policy = typer.prompt("Which one?", fitting) if sys.stdin.isatty() else fitting
        say()
    name = model
    if model == _DEFAULT_MODEL and draft is not None and draft.name:
        name = draft.name
    draft = with_directions(fit_draft(draft, policy), name, favourable or ())
    files = {output / path: text for path, text in starting_files(name, policy, draft).items()}
    config = output / DEFAULT_CONFIG
    parse_document(Settings, files[config], "the draft")
    for path in files:
        if path.exists():
            raise InputError(f"{path} already exists; move it, or choose a folder with --output")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        say(f"Wrote {path}")
    for line in draft.to_check:
        say(f"To check: {line}")
    option = "" if output == Path() else f" --config {config}"
    command = f"ingest {file}" if file else "serve"
    say(f"Next: fairgauge {command}{option}")


def serve(config: options.Config = DEFAULT_CONFIG, log_level: LogLevel = "info") -> None:
    """Run the service."""
    # Arrow's own allocator holds on to some 40 MB more. It reads this when it is imported.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from fairgauge.service.http import server
    from fairgauge.service.jobs.polling import is_any_polling
    from fairgauge.service.logs import configure_logs

    configure_logs(log_level)
    server.serve(config)
    if is_any_polling():
        # All is stored and logged. Python's own exit would wait for the threads that a hung poll
        # has started, and can crash under one that is inside Arrow.
        os._exit(0)
