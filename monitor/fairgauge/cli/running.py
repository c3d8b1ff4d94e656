"""Commands that start things: demo and serve."""

import os
import signal
from typing import Annotated, Literal

import typer

from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG
from fairgauge.cli.output import say, warn

LogLevel = Literal["debug", "info", "warning", "error"]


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
