"""The receivers command."""

import time
from typing import Annotated

import typer

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG
from fairgauge.cli.output import say

app = typer.Typer(help="Check where alerts go.", no_args_is_help=True)


@app.command()
def test(
    name: Annotated[str | None, typer.Argument(help="One receiver. By default, all.")] = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Send a test alert and then its end. This really notifies people."""
    import httpx

    from fairgauge.notify.receivers.base import Notification
    from fairgauge.notify.receivers.destinations import destinations
    from fairgauge.notify.receivers.send import send
    from fairgauge.policy.alerts.alert import Alert, AlertKey, Statement
    from fairgauge.read.documents import load_config
    from fairgauge.store.alerts.outbox import new_uid
    from fairgauge.workspace.installation import new_incident_key

    settings = load_config(config, connects=True)
    names = [receiver.name for receiver in settings.receivers]
    if not names:
        raise InputError(f"{config}: there are no receivers to test")
    if name not in (None, *names):
        raise InputError(f"{quote(name)} is not a receiver; {suggest(name or '', names)}")
    key = AlertKey("receivers-test", "fairgauge-test", next(iter(settings.models)))
    statement = Statement(
        "test", "This is a test from `fairgauge receivers test`. No limit is broken."
    )
    url = settings.external_url or f"http://{settings.listen}"
    failed = False
    tested = [receiver for receiver in settings.receivers if name in (None, receiver.name)]
    with httpx.Client() as client:
        for destination in destinations(tested):
            now = time.time()
            labels = key.labels | {"severity": "info"}
            incident = {destination.name: new_incident_key()}
            firing = Alert(key, now, statement, labels, fired_at=now, incident_keys=incident)
            for alert in (firing, firing.closed(now, "manual", statement)):
                notification = Notification(
                    new_uid(), destination.receiver, [alert], url, time.time()
                )
                if failure := send(client, destination, notification):
                    break
                time.sleep(destination.kind.seconds_between)
            result = f"FAILED, {failure.error}" if failure else "ok"
            say(f"{destination.name} ({destination.receiver.kind}): {result}")
            failed |= failure is not None
    if failed:
        raise typer.Exit(1)
