"""What all HTML pages share: the templates' environment, and the charts that go with findings.

Each page is one file that loads nothing, and all text in it is escaped.
"""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

from fairgauge.base.controls import escape_controls
from fairgauge.base.times import ALL_TIME, format_time, parse_time
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.measure.metrics import title
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.wording import NOT_ASSURED, format_moment, name_group
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.diff import describe_rule
from fairgauge.policy.spec.rules import Policy
from fairgauge.report.block_table import block_table
from fairgauge.report.blocks import Block, interval_in_words, is_interval_past_limit, who
from fairgauge.report.calibration import calibration_chart
from fairgauge.report.canvas import Chart
from fairgauge.report.charts import disparity_chart
from fairgauge.report.disadvantages import explained_gaps, most_people_first
from fairgauge.report.group_figures import group_tables
from fairgauge.report.pairs import pair_charts
from fairgauge.report.row_details import detail_tables
from fairgauge.report.summary_chart import summary_chart
from fairgauge.report.tables import NO_FIGURE, Badge, Detailed, number
from fairgauge.version import __version__

if TYPE_CHECKING:
    import jinja2

ChartedBlock = tuple[Block, list[Chart]]


def _moment(time: str | float) -> str:
    return format_moment(parse_time(time) if isinstance(time, str) else time)


def _on_one_line(value: object) -> object:
    """A value with users' line breaks as references, which show the same but start no line."""
    if isinstance(value, Markup) or not isinstance(value, str) or "\n" not in value:
        return value
    return escape(value).replace("\n", Markup("&#xa;"))


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Only pages need it, and not an audit's other formats.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairgauge.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_on_one_line,
    )
    environment.filters |= {
        "moment": _moment,
        "thousands": "{:,}".format,
        "number": number,
        "block_table": block_table,
        "detail_tables": detail_tables,
        "name_group": name_group,
        "explained_gaps": explained_gaps,
        "most_people_first": lambda findings: sorted(findings, key=most_people_first),
        "interval": interval_in_words,
        "who": who,
        "group_tables": group_tables,
        "metric_title": title,
        "gist": describe_rule,
        "worst_first": worst_first,
        "seconds": parse_time,
        "iso": format_time,
        "is_past_limit": is_interval_past_limit,
    }
    environment.tests["badge"] = lambda cell: isinstance(cell, Badge)
    environment.tests["detailed"] = lambda cell: isinstance(cell, Detailed)
    environment.globals["no_figure"] = NO_FIGURE
    environment.globals["not_assured"] = NOT_ASSURED
    # The live pages' one script is inline, and their security policy allows it by its hash.
    assert environment.loader is not None
    script = environment.loader.get_source(environment, "refresh.js")[0]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"version": __version__, "script": script, "script_hash": digest}
    return environment


def render(template: str, **values: Any) -> str:
    return escape_controls(_environment().get_template(template).render(values))


def gap_charts(block: Block) -> list[Chart]:
    """The chart of a block's gaps, if it has any to show."""
    has_gaps = len(block.findings) > 1 or block.first.found
    return [disparity_chart(block), *pair_charts(block)] if block.is_judged and has_gaps else []


def score_charts(block: Block, policy: Policy, model: Model, counts: Counts) -> list[Chart]:
    """The calibration over what a rule judged, if it sets scores against labels."""
    rule = policy.rule_named(block.first.rule)
    measurement = None if rule is None else Measurement.try_bind(rule, model)
    if measurement is None or not measurement.has_calibration:
        return []
    periods = [finding.period or ALL_TIME for finding in block.findings]
    start, end = min(start for start, _ in periods), periods[0][1]
    recorded = (by for by in measurement.rule.groupings if not measurement.groups(by).is_estimated)
    return [calibration_chart(measurement, counts, by, (start, end)) for by in recorded]


def overview(findings: Sequence[Finding]) -> list[Chart]:
    """The summary chart, if anything was judged."""
    is_judged = any(finding.status != "unknown" for finding in findings)
    return [summary_chart(findings)] if is_judged else []
