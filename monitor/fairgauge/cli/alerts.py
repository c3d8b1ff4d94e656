"""The alerts, and the record of what people did about them."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace
from fairgauge.cli.output import print_json, say

if TYPE_CHECKING:
    from fairgauge.policy.evaluate.records import AlertRecord

app = typer.Typer(help="List alerts, and record what was done about them.", no_args_is_help=True)

AlertId = Annotated[int, typer.Argument(metavar="ID", help="From `fairgauge alerts list`.")]


StateFilter = Literal["open", "pending", "firing", "resolved"]


def print_alerts(alerts: Sequence["AlertRecord"]) -> None:
    from fairgauge.report.blocks import who

    for alert in alerts:
        state = alert["resolution"] or alert["state"]
        end = f" to {alert['resolved_at']}" if alert["resolved_at"] else ""
        say(f"#{alert['id']}  {state}  {alert['rule']}, model {alert['model']}, {who(alert)}")
        say(f"    {alert['severity']}, from {alert['started_at']}{end}")
        say(f"    {alert['summary']}")
        if alert["exception"]:
            say(f"    Not notified, by an exception: {alert['exception']}")
        for entry in alert.get("history", ()):
            if entry["by"]:
                say(f"    {entry['at']}, {entry['by']}: {entry['text']}")
        say()


@app.command("list")
def list_alerts(
    config: options.Config = DEFAULT_CONFIG,
    state: Annotated[StateFilter | None, typer.Option(help="By default, all.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Show the latest so many.")
    ] = None,
    format_: options.Format = "table",
) -> None:
    """List the alerts, oldest first, with their notes."""
    with open_workspace(config) as workspace:
        answer = workspace.alerts(state, limit=limit)
    if format_ == "json":
        print_json(answer)
    elif answer["alerts"]:
        print_alerts(answer["alerts"])
    else:
        say("No alerts.")


@app.command()
def note(
    alert: AlertId,
    text: Annotated[str, typer.Argument(help="What was found or done.")],
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Add a note to an alert's record."""
    from fairgauge.workspace.alerting import Alerting

    with open_workspace(config) as workspace:
        Alerting(workspace.config, workspace.store).note(
            alert, options.author(by), text, time.time()
        )
    say(f"Added the note to alert {alert}.")


@app.command()
def close(
    alert: AlertId,
    reason: Annotated[str, typer.Option(help="Why, for the record.")],
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Close an alert by hand, as when its group no longer exists."""
    from fairgauge.workspace.alerting import Alerting

    with open_workspace(config) as workspace:
        Alerting(workspace.config, workspace.store).close(
            alert, options.author(by), reason, time.time()
        )
    say(f"Closed alert {alert}. If the breach goes on, a new alert opens.")
    say("To accept a breach for a time, add it to the rule's `exceptions`.")
