"""The report and verify commands."""

import json
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fairgauge.base.times import format_time
from fairgauge.cli.options import (
    DEFAULT_CONFIG,
    ChartFormat,
    Charts,
    ConfigOption,
    From,
    Output,
    To,
    open_workspace,
)
from fairgauge.cli.output import say, warn, write


class ReportFormat(StrEnum):
    html = "html"
    json = "json"
    ll144 = "ll144"


def report(
    start: From,
    end: To,
    config: ConfigOption = DEFAULT_CONFIG,
    model: Annotated[list[str] | None, typer.Option(help="By default, all. Repeatable.")] = None,
    format_: Annotated[ReportFormat, typer.Option("--format")] = ReportFormat.html,
    output: Output = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the report with its evidence.")
    ] = None,
    min_group_share: Annotated[
        float, typer.Option(min=0, max=1, help="For ll144: 0.02 leaves small categories out.")
    ] = 0,
    charts: Charts = None,
    chart_format: ChartFormat = ChartFormat.svg,
) -> None:
    """Write the compliance report for a period."""
    from functools import cache

    from fairgauge.policy.evaluate.wording import format_moment
    from fairgauge.report import pages
    from fairgauge.report.bundle import write_bundle
    from fairgauge.report.ll144 import impact_tables
    from fairgauge.report.result import save_charts
    from fairgauge.workspace.reporting import gather

    with open_workspace(config) as workspace:
        workspace.active_policies.load()
        record = gather(workspace, start, end, model or [], time.time())
    page = cache(lambda: pages.period_page(record))
    if format_ is ReportFormat.ll144:
        tables = [
            (
                name,
                False,
                impact_tables(
                    record.in_period(name), [*m.attributes], m.favourable, min_group_share
                ),
            )
            for name, m in record.models.items()
        ]
        source = "decisions from {} up to {}".format(*map(format_moment, record.period))
        text = pages.render(
            "ll144.html", source=source, now=record.made_at, notes=[], models=tables
        )
    else:
        text = (
            page()
            if format_ is ReportFormat.html
            else json.dumps(record.describe(), indent=2) + "\n"
        )
    if bundle:
        digest = write_bundle(record, page(), bundle)
        warn(f"Wrote {bundle}. Keep its digest somewhere else, to show later that nothing changed:")
        warn(digest)
    if output or not bundle or format_ is not ReportFormat.html:
        write(text, output)
    if charts:
        drawn = [chart for _, some in pages.period_sections(record) for chart in some]
        paths = save_charts(pages.overview(record.verdicts) + drawn, charts, chart_format)
        warn(f"Wrote {len(paths)} charts to {charts}")


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="From `report --bundle`.")],
    digest: Annotated[str | None, typer.Option(help="The digest that was kept elsewhere.")] = None,
) -> None:
    """Check a bundle, and compute its findings again from its counts."""
    from fairgauge.report.bundle import verify_bundle
    from fairgauge.report.headlines import period_headline

    found, record, faults = verify_bundle(folder)
    if digest is not None and digest.strip().lower() != found:
        faults.append("its digest is not the one given")
    if faults or record is None:
        say(f"{folder} does NOT verify:\n" + "\n".join(f"  {fault}" for fault in faults[:20]))
        raise typer.Exit(1)
    start, end = map(format_time, record.period)
    say(f"{folder} verifies: its files are unchanged, and its findings follow from its counts.")
    say(f"From {start} up to {end}: {period_headline(record)}\nDigest: {found}")
