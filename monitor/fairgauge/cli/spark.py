"""The spark command."""

from importlib.util import find_spec
from typing import Annotated

import typer

from fairgauge.base.errors import InputError
from fairgauge.cli import options
from fairgauge.cli.output import plural, print_json, say, warn

_SOURCE = "a path to Parquet, CSV or JSON Lines, table:NAME or kafka:TOPIC"


def spark(
    decisions: Annotated[str, typer.Option(metavar="SOURCE", help=f"The decisions: {_SOURCE}.")],
    labels: Annotated[str | None, typer.Option(metavar="SOURCE", help="Late labels.")] = None,
    subjects: Annotated[str | None, typer.Option(metavar="SOURCE", help="Subject records.")] = None,
    config: options.Config = options.DEFAULT_CONFIG,
    model: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    master: Annotated[str | None, typer.Option(metavar="URL", help="Spark's master.")] = None,
    state: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep events here, and read only new ones.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(envvar="FAIRGAUGE_URL", help="A service. By default, the store.")
    ] = None,
    source: Annotated[str, typer.Option(help="The name that the counts go under.")] = "spark",
    replace: Annotated[
        bool, typer.Option("--replace", help="These counts are right, even where they are fewer.")
    ] = False,
    add: Annotated[
        bool, typer.Option("--add", help="These are other decisions than those stored.")
    ] = False,
    reason: options.Reason = None,
    by: options.Author = None,
    date_format: options.DateFormat = None,
    decimal: options.DecimalMark = None,
    real: options.Real = None,
    encoding: options.Encoding = "utf-8-sig",
    format_: options.Format = "table",
) -> None:
    """Join and count on Apache Spark, and store only the counts."""
    if not find_spec("pyspark"):
        raise InputError("this needs fairgauge's extra, and Java: pip install '.[spark]'")
    from fairgauge.read.documents import load_config
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.spark.job import RunOptions, run_job
    from fairgauge.spark.session import open_session
    from fairgauge.spark.topics import TOPIC

    # Spark takes long to start, so these are checked first.
    sources = decisions, labels, subjects
    reads_topics = any(path.startswith(TOPIC) for path in sources if path is not None)
    uses = ("bootstrap_servers", "schema_registry") if reads_topics else ()
    load_config(config, uses=uses).model(model)
    if (reason or by) and not replace:
        raise InputError("--reason and --by go with --replace")
    file_options = FileOptions(encoding, None, date_format, decimal, tuple(real or ()))
    author = options.author(by) if replace else None
    run = RunOptions(
        config, model, sources, state, url, source, file_options, add, replace, reason, author
    )
    with open_session(master) as session:
        totals = run_job(session, run)
    if format_ == "json":
        print_json(totals)
    else:
        counted = (
            f"{plural(totals['decisions'], 'decision')} in {plural(totals['buckets'], 'bucket')}"
        )
        say(f"Counted {counted}; {totals['rejected']:,} rejected.")
    if expired := totals.get("expired"):
        warn(
            f"left out {plural(expired, 'decision')} in sealed buckets; to count such a period "
            "afresh, `retract` it and then add all of its decisions again"
        )
    if totals["rejected"] and not totals["decisions"]:
        raise InputError("every decision was rejected; `fairgauge ingest` on a few rows says why")
