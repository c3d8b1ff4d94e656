"""Commands that put history right: retract, replay and repairs."""

import time
from typing import Annotated

import typer

from fairgauge.base.errors import InputError
from fairgauge.base.pairs import read_pairs
from fairgauge.base.times import ALL_TIME
from fairgauge.cli import options
from fairgauge.cli.kept_out import tell_kept_out
from fairgauge.cli.options import DEFAULT_CONFIG, Many, open_workspace, repeatable
from fairgauge.cli.output import plural, print_json, say, warn


def retract(
    model: Annotated[str, typer.Option(help="Whose decisions.")],
    start: options.From,
    end: options.To,
    reason: Annotated[str, typer.Option(help="Why, for the record.")],
    where: Annotated[Many, repeatable("A=V", "Only these groups.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
    format_: options.Format = "table",
) -> None:
    """Take a period's decisions out, with their labels. Corrected ones can then be loaded."""
    from fairgauge.workspace import repairing

    groups, author = read_pairs("--where", where), options.author(by)
    with open_workspace(config) as workspace:
        retraction = repairing.retract(
            workspace, model, start, end, groups, author, reason, dry_run, time.time()
        )
    if format_ == "json":
        print_json(retraction)
    else:
        verb = "Would retract" if dry_run else "Retracted"
        decisions = plural(retraction["decisions"], "decision")
        period = f"from {retraction['from']} up to {retraction['to']}"
        say(f"{verb} {decisions} of model {model}, {period}.")
        if not dry_run:
            say("What was sent of them stays out. The same file needs `ingest --replace`.")


def replay(
    topic: Annotated[str, typer.Option(help="One of kafka.topics.")],
    start: Annotated[float, options.time_option("--from", "By the messages' own time stamps.")],
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Take out decisions stored under an earlier fields.id."),
    ] = False,
    add: options.Add = False,
    restore_retracted: Annotated[
        bool, typer.Option("--restore-retracted", help="Also take what was retracted.")
    ] = False,
    reason: options.Reason = None,
    by: options.Author = None,
    config: options.Config = DEFAULT_CONFIG,
    format_: options.Format = "table",
) -> None:
    """Read a topic again with today's settings. Nothing counts twice."""
    from fairgauge.cli.load_totals import LoadTotals
    from fairgauge.kafka.replay import topic_named
    from fairgauge.read.documents import load_config
    from fairgauge.workspace import replaying
    from fairgauge.workspace.authorship import new_repair

    totals = LoadTotals(is_repair=True)
    kafka = load_config(config, connects=True).kafka
    if kafka is None:
        raise InputError(f"{config}: has no `kafka` section, so there is no topic to read")
    topic_settings, intent = topic_named(kafka, topic), options.intent(replace, add)
    repair = new_repair("replay", options.author(by), reason, f"topic {topic}")
    repair = repair._replace(restores=restore_retracted)
    with open_workspace(config) as workspace:
        workspace.store.definitions.record(workspace.config.models, time.time())
        for receipt in replaying.replay(
            workspace, kafka, topic_settings, start, intent, repair, warn
        ):
            totals.add(receipt)
    totals.show(topic, format_)
    remedy = "To load them all the same, as with a mended mapping, add --restore-retracted."
    tell_kept_out(totals.counts, format_, remedy)


def repairs(config: options.Config = DEFAULT_CONFIG, format_: options.Format = "table") -> None:
    """List every change to decisions that were already counted."""
    from fairgauge.report.repairs import repair_in_words

    with open_workspace(config) as workspace:
        recorded = workspace.store.repairs.touching(ALL_TIME)
    if format_ == "json":
        print_json({"repairs": recorded})
    elif recorded:
        say(*map(repair_in_words, recorded))
    else:
        say("No repairs.")
