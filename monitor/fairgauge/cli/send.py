"""The send command."""

import logging
import os
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairgauge.base.errors import InputError
from fairgauge.cli import inputs, options
from fairgauge.cli.kept_out import TO_LOAD_THE_FILE, tell_kept_out, were_any_read
from fairgauge.cli.options import DEFAULT_CONFIG
from fairgauge.cli.output import plural, print_json, say, warn

if TYPE_CHECKING:
    from fairgauge.config.service import Kafka
    from fairgauge.send.outcome import Outcome
    from fairgauge.send.sending import Target


def send(
    file: inputs.File = None,
    sql: inputs.Sql = None,
    table: inputs.SqlTable = None,
    query: inputs.SqlQuery = None,
    url: Annotated[str | None, typer.Option(help="The address of a running service.")] = None,
    token_file: Annotated[
        Path | None, typer.Option(help="Holds the token. By default, FAIRGAUGE_TOKEN does.")
    ] = None,
    topic: Annotated[str | None, typer.Option(help="A Kafka topic, instead of --url.")] = None,
    bootstrap_servers: Annotated[
        str | None, typer.Option(help="Brokers without SASL or TLS. By default, --config's.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            "--config",
            "-c",
            envvar="FAIRGAUGE_CONFIG",
            help="The service's configuration. By default fairgauge.yaml, if it is there.",
        ),
    ] = None,
    model: options.ModelsOfRows = None,
    at: options.TimeOfRows = None,
    add: options.Add = False,
    wait: Annotated[
        int, typer.Option(min=0, max=86_400, help="Seconds to keep trying each batch.")
    ] = 300,
    date_format: options.DateFormat = None,
    decimal: options.DecimalMark = None,
    real: options.Real = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
    format_: options.Format = "table",
) -> None:
    """Send a file to a running service or to a topic. Sending it again changes nothing."""
    from fairgauge.counts.file_plan import OverlapError
    from fairgauge.read.documents import load_config
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.send.outcome import Outcome
    from fairgauge.send.outgoing import OutgoingFile
    from fairgauge.send.sending import send_file
    from fairgauge.send.targets import HttpTarget

    inputs.check_input(file, sql, table, query)
    if (url is None) == (topic is None):
        raise InputError("give either --url or --topic")
    if url is not None and bootstrap_servers is not None:
        raise InputError("--bootstrap-servers goes with --topic, not with --url")
    if topic is not None and token_file is not None:
        raise InputError("--token-file goes with --url, not with --topic")
    if config is None and DEFAULT_CONFIG.is_file():
        config = DEFAULT_CONFIG
    connects = topic is not None and not bootstrap_servers
    settings = None if config is None else load_config(config, connects=connects)
    names = [settings.model(name)[0] if settings else name for name in model or ()]
    models = settings.models if settings else None
    file_options = FileOptions(encoding, sheet, date_format, decimal, tuple(real or ()))
    with inputs.open_input(file, sql, table, query) as data:
        source = OutgoingFile(data, models, names, at, file_options)
        target: Target
        if topic is None:
            target = HttpTarget(url or "", _token(token_file), wait, warn)
        else:
            kafka = settings.kafka if settings else None
            target = _topic_target(topic, kafka, bootstrap_servers, wait)

        outcome = Outcome()
        try:
            with closing(target):
                send_file(source, target, outcome, add)
        except OverlapError as error:
            raise InputError(f"{data}: {error}") from None
        finally:
            for notice in source.notices:
                warn(notice)
            _show(str(data), outcome, format_, to_topic=topic is not None)
    tell_kept_out(outcome.counts, format_, TO_LOAD_THE_FILE)
    _complain_of_losses(str(data), outcome)


def _topic_target(
    topic: str, kafka: "Kafka | None", bootstrap_servers: str | None, wait: int
) -> "Target":
    """A topic on the brokers of `--bootstrap-servers`, or else on those of the configuration."""
    from fairgauge.config.service import Kafka
    from fairgauge.send.targets import TopicTarget

    if bootstrap_servers:
        topics = kafka.topics if kafka else ()
        kafka = Kafka.model_construct(bootstrap_servers=(bootstrap_servers,), topics=topics)
    if kafka is None:
        raise InputError("--topic needs --bootstrap-servers, or --config with a kafka section")
    # The client logs each failed connection, many times a second.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    return TopicTarget(topic, kafka, wait)


def _complain_of_losses(file: str, outcome: "Outcome") -> None:
    if outcome.conflicts:
        warn(
            f"WARNING: {plural(outcome.conflicts, 'row')} differed from one already stored under "
            "the same id, and may count as lost. Each decision needs an id of its own."
        )
    if not were_any_read(outcome.counts):
        why = "every row was rejected" if outcome.counts["rejected"] else "there are no rows"
        raise InputError(f"{file}: {why}")


def _token(path: Path | None) -> str | None:
    if path is None:
        return os.environ.get("FAIRGAUGE_TOKEN")
    try:
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        # Not the name, in case the token itself was given in its place.
        raise InputError(f"--token-file cannot be read: {error.strerror}") from None
    if not token:
        raise InputError("--token-file is empty")
    return token


def _show(file: str, outcome: "Outcome", format_: str, *, to_topic: bool) -> None:
    counts = outcome.counts
    if format_ == "json":
        print_json({**counts, "problems": [asdict(problem) for problem in outcome.problems]})
        return
    kept = " by the broker" if to_topic else f", {plural(counts['duplicates'], 'duplicate')}"
    say(f"{file}: {counts['accepted']:,} accepted{kept}, {counts['rejected']:,} rejected.")
    for problem in outcome.problems:
        lines = ", ".join(map(str, problem.lines))
        more = ", ..." if problem.rows > len(problem.lines) else ""
        where = "line" if problem.rows == 1 else "lines"
        say(f"  {plural(problem.rows, 'row')} ({where} {lines}{more}): {problem.reason}")
