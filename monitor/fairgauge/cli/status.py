"""The status command."""

import time
from typing import Annotated

import typer

from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace, time_option
from fairgauge.cli.output import print_json, warn, warn_of_error


def status(
    config: options.Config = DEFAULT_CONFIG,
    at: Annotated[float | None, time_option("--at", "Judge another time, by its limits.")] = None,
    all_: Annotated[
        bool, typer.Option("--all", help="Show a table of every verdict, and not only problems.")
    ] = False,
    format_: options.Format = "table",
    fail_on: options.FailOn = None,
    fail_on_breach: options.FailOnBreach = False,
) -> None:
    """Show what is past a limit or cannot be judged, worst first."""
    from fairgauge.cli.status_output import print_status
    from fairgauge.cli.verdicts import exit_if_failing, failing_statuses

    failing = failing_statuses(fail_on, fail_on_breach)
    with open_workspace(config) as workspace:
        workspace.active_policies.load()
        now = time.time()
        judged = workspace.judged(at, now)
        if error := workspace.active_policies.error:
            warn("Policy files are refused, so the last good rules apply:")
            warn_of_error(error)
        if format_ == "json":
            print_json(workspace.describe_status(judged, at, now))
        else:
            print_status(workspace, judged, at, now, shows_all=all_)
    limited = {finding.model for finding in judged.findings if finding.limits}
    limited |= {rule.model for rule in judged.waiting}
    unlimited = [name for name in workspace.config.models if name not in limited]
    if judged.findings or unlimited or not judged.waiting:
        exit_if_failing(judged.findings, failing, unlimited)
