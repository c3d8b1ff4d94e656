"""The `fairgauge` command."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from fairgauge.base.errors import InputError, StoreError
from fairgauge.cli import (
    alerts,
    audit,
    events,
    mitigate,
    receivers,
    repairs,
    report,
    rules,
    running,
    send,
    spark,
    status,
    store,
)
from fairgauge.cli.output import guard_standard_streams, say, warn_of_error
from fairgauge.cli.repeated_options import refuse_repeated_options
from fairgauge.version import __version__

app = typer.Typer(
    help="A fairness monitor that runs beside live models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    running.demo,
    audit.audit,
    running.init,
    running.serve,
    events.ingest,
    send.send,
    events.rejected,
    repairs.retract,
    repairs.replay,
    repairs.repairs,
    spark.spark,
    status.status,
    report.report,
    report.verify,
    store.erase,
    mitigate.diagnose,
    mitigate.experiment,
):
    app.command()(command)
app.add_typer(alerts.app, name="alerts")
app.add_typer(rules.app, name="rules")
app.add_typer(receivers.app, name="receivers")
app.add_typer(store.app, name="store")
refuse_repeated_options(app)


def _print_version(is_asked_for: bool) -> None:
    if is_asked_for:
        say(f"fairgauge {__version__}")
        raise typer.Exit


@app.callback()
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
    try:
        app(arguments, prog_name="fairgauge")
    except (InputError, StoreError, OSError) as error:
        warn_of_error(str(error))
        sys.exit(2)
