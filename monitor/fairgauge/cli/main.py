"""The `fairgauge` command."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from fairgauge.base.errors import InputError, StoreError
from fairgauge.cli.output import guard_standard_streams, say, warn_of_error
from fairgauge.cli.repeated_options import refuse_repeated_options
from fairgauge.version import __version__

_COMMANDS = {
    "demo": "running",
    "audit": "audit",
    "init": "init",
    "serve": "running",
    "ingest": "events",
    "send": "send",
    "rejected": "events",
    "retract": "repairs",
    "replay": "repairs",
    "repairs": "repairs",
    "spark": "spark",
    "status": "status",
    "report": "report",
    "verify": "report",
    "erase": "store",
    "diagnose": "mitigate",
    "experiment": "mitigate",
}
"""For each command: the module of this folder that has a function of its name."""
_GROUPS = ("alerts", "rules", "receivers", "store")
"""The commands that have others under them. Each is the `app` of the module of its name."""


def build_app(first_argument: str | None = None) -> typer.Typer:
    """The command line. If its first argument names a command, the others are not even loaded."""
    app = typer.Typer(
        callback=_options,
        help="A fairness monitor that runs beside live models.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    names = [*_COMMANDS, *_GROUPS]
    for name in [first_argument] if first_argument in names else names:
        if name in _GROUPS:
            app.add_typer(import_module(f"fairgauge.cli.{name}").app, name=name)
        else:
            app.command()(getattr(import_module(f"fairgauge.cli.{_COMMANDS[name]}"), name))
    refuse_repeated_options(app)
    return app


def _print_version(is_asked_for: bool) -> None:
    if is_asked_for:
        say(f"fairgauge {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass  # Typer reads the options that come before any command from this signature.


def main(arguments: list[str] | None = None) -> None:
    # A batch is many small objects without cycles; looking for cycles in them is wasted time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # So is walking every loaded module on the way out.
    # The store's writer needs Python's lock back after every statement, while readers are busy.
    sys.setswitchinterval(0.001)
    guard_standard_streams()
    first_argument = next(iter(sys.argv[1:] if arguments is None else arguments), None)
    try:
        build_app(first_argument)(arguments, prog_name="fairgauge")
    except (InputError, StoreError, OSError) as error:
        warn_of_error(str(error))
        sys.exit(2)
