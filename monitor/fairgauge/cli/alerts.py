"""The alerts, and the record of what people did about them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fairgauge.base.times import format_time
from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace
from fairgauge.cli.output import print_json, say

if TYPE_CHECKING:
    from fairgauge.policy.evaluate.records import AlertRecord
    from fairgauge.workspace.alerting import Alerting

app = typer.Typer(help="List alerts, and record what was done about them.", no_args_is_help=True)

AlertId = Annotated[int, typer.Argument(metavar="ID", help="From `fairgauge alerts list`.")]


StateFilter = Literal["open", "pending", "firing", "resolved"]


def _deed(event: str) -> str:
    """What follows a person's name in a line of an alert's history."""
    return "" if event in ("note", "resolved") else f" {event} it"


@contextmanager
def _alerting(config: Path) -> Iterator["Alerting"]:
    from fairgauge.workspace.alerting import Alerting

    with open_workspace(config) as workspace:
        yield Alerting(workspace.config, workspace.store)


def print_alerts(alerts: Sequence["AlertRecord"]) -> None:
    from fairgauge.report.blocks import who

    for alert in alerts:
        state = alert["resolution"] or alert["state"]
        end = f" to {alert['resolved_at']}" if alert["resolved_at"] else ""
        say(f"#{alert['id']}  {state}  {alert['rule']}, model {alert['model']}, {who(alert)}")
        say(f"    {alert['severity']}, from {alert['started_at']}{end}")
        say(f"    At {alert['fired_at'] or alert['started_at']}: {alert['summary']}")
        if alert["cause"]:
            say(f"    {alert['cause']}")
        if alert["present_summary"]:
            say(f"    At {alert['present_at']}: {alert['present_summary']}")
        if alert["closing_summary"] and alert["resolution"] != "manual":
            say(f"    At {alert['resolved_at']}: {alert['closing_summary']}")
        if alert["silenced_until"]:
            say(f"    Silenced until {alert['silenced_until']}.")
        if alert["exception"]:
            say(f"    Not notified, by an exception: {alert['exception']}")
        for entry in alert.get("history", ()):
            if entry["by"]:
                say(f"    {entry['at']}, {entry['by']}{_deed(entry['event'])}: {entry['text']}")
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
    with _alerting(config) as alerting:
        alerting.note(alert, options.author(by), text, time.time())
    say(f"Added the note to alert {alert}.")


@app.command()
def show(
    alert: AlertId, config: options.Config = DEFAULT_CONFIG, format_: options.Format = "table"
) -> None:
    """Show one alert, with what was done about it."""
    from fairgauge.workspace.alerting import Alerting

    with open_workspace(config) as workspace:
        stored = Alerting(workspace.config, workspace.store).find(alert)
        records = workspace.store.alerts.with_history([stored])
    if format_ == "json":
        print_json(records[0])
    else:
        print_alerts(records)


@app.command()
def explain(
    alert: AlertId, config: options.Config = DEFAULT_CONFIG, format_: options.Format = "table"
) -> None:
    """Say when an alert's gap opened, and where."""
    from fairgauge.policy.explain.explanation import cause_in_words
    from fairgauge.workspace.view import WorkspaceView

    with open_workspace(config) as workspace:
        view = WorkspaceView(workspace, None)
        stored = view.alert(alert)
        answer = view.explanation(stored, time.time())
    if format_ == "json":
        print_json(answer)
        return
    say(stored.finding.summary, answer["summary"], *map(cause_in_words, answer["causes"][1:]))
    for change in answer["changes"]:
        say(f"  {change['at']}  {change['text']}")


@app.command()
def ack(
    alert: AlertId,
    reason: options.Reason = None,
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Record that you are looking at an alert."""
    with _alerting(config) as alerting:
        alerting.acknowledge(alert, options.author(by), reason or "", time.time())
    say(f"Acknowledged alert {alert}.")


@app.command()
def assign(
    alert: AlertId,
    to: Annotated[str, typer.Option(metavar="NAME", help="Who will deal with it.")],
    reason: options.Reason = None,
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Record who will deal with an alert."""
    with _alerting(config) as alerting:
        alerting.assign(alert, options.author(by), to, reason or "", time.time())
    say(f"Assigned alert {alert} to {to}.")


@app.command()
def silence(
    alert: AlertId,
    reason: Annotated[str, typer.Option(help="Why, for the record.")],
    until: Annotated[str | None, typer.Option(metavar="TIME", help="When it ends.")] = None,
    length: Annotated[str | None, typer.Option("--for", help="Or how long, such as 2d.")] = None,
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Stop notifying an alert for a time. It stays open, and on the record."""
    from fairgauge.workspace.alerting import end_of_silence

    now = time.time()
    end = end_of_silence(until, length, now)
    with _alerting(config) as alerting:
        alerting.silence(alert, options.author(by), end, reason, now)
    say(f"Silenced alert {alert} until {format_time(end)}.")


@app.command()
def close(
    alert: AlertId,
    reason: Annotated[str, typer.Option(help="Why, for the record.")],
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Close an alert by hand, as when its group no longer exists."""
    with _alerting(config) as alerting:
        alerting.close(alert, options.author(by), reason, time.time())
        kind = alerting.find(alert).key.kind
    if kind == "unknown":
        say(f"Closed alert {alert}. If the rule still cannot judge, a new alert opens.")
    else:
        say(f"Closed alert {alert}. If the breach goes on, a new alert opens.")
        say("For a small group, whose evidence must add up afresh, that can take several windows.")
        say("To accept a breach for a time, add it to the rule's `exceptions`.")
