"""What a paired audit shows besides its verdicts: how the pairs went, and the worst of them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from fairgauge.base.groups import join_values
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.records import pairs_record
from fairgauge.policy.evaluate.wording import group_label, places_for
from fairgauge.report.blocks import Block, short_name, who
from fairgauge.report.canvas import LINES, Chart, drawing, label, legend
from fairgauge.report.tables import DisplayRow, DisplayTable, figure_columns, word_columns

_MOST_GROUPS = 10
_MOST_BARS = 40
_SHOWN_OF_EACH = 5
_LEAST_LABELLED = 0.06
"""A shorter part of a bar has no room for its number."""
_PARTS = {
    "lower than the reference": (LINES[1]["color"], "white"),
    "the same": ("#dfe3e8", "black"),
    "higher": (LINES[0]["color"], "white"),
}
"""The colour of each part of a bar, and of its number."""


def _with_pairs(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.pairs and finding.pairs.pairs]


def pair_columns(findings: Sequence[Finding]) -> dict[Hashable, dict[str, object]]:
    """The flat figures of each group's pairs, by its model and its attributes' values."""
    columns = defaultdict[Hashable, dict[str, object]](dict)
    for finding in findings:
        if finding.pairs and not finding.segment:
            metric = None if finding.metric == "mean" else finding.metric
            name = "_".join(filter(None, (finding.of, *finding.classes, metric, "pairs")))
            figures = {**pairs_record(finding, finding.pairs)}
            figures["reference"] = join_values((finding.reference or {}).values())
            of_group = columns[finding.model, *finding.group.items()]
            of_group |= {f"{name}_{key}": figure for key, figure in figures.items()}
    return columns


def worst_pair_rows(findings: Sequence[Finding]) -> Iterator[dict[str, object]]:
    """A flat row for each listed pair."""
    for finding in findings:
        for pair in finding.pairs.worst if finding.pairs else ():
            yield {
                "model": finding.model,
                "rule": finding.rule,
                "metric": finding.metric_title,
                "group": who(finding),
                "reference": group_label(finding.reference or {}),
                **pair._asdict(),
            }


def worst_pair_tables(block: Block) -> list[DisplayTable]:
    """The table of the pairs that differ most, if any differ."""
    rows = []
    for finding in worst_first(_with_pairs(block.findings))[:_MOST_GROUPS]:
        assert finding.pairs is not None
        worst, reference = finding.pairs.worst[:_SHOWN_OF_EACH], finding.reference or {}
        places = places_for(*(pair.difference / 10 for pair in worst))
        if all(float(figure).is_integer() for pair in worst for figure in pair[1:]):
            places = 0
        for pair in worst:
            figures = (f"{figure:z,.{places}f}" for figure in pair[1:])
            rows.append(DisplayRow([pair.id, who(finding), group_label(reference), *figures]))
    if not rows:
        return []
    columns = word_columns(block.first.pair or "", "Group", "Against")
    columns += figure_columns("Its value", "The other's", "Gap")
    notes = [] if block.first.is_mean else ["1 counts towards the rate, and 0 does not."]
    return [DisplayTable(columns, rows, "The worst pairs", notes=notes)]


def pair_charts(block: Block) -> list[Chart]:
    """The chart of the share of each group's pairs that went each way, if it has pairs."""
    if not (findings := worst_first(_with_pairs(block.findings))[:_MOST_BARS]):
        return []
    title = f"How the pairs went, in the {block.first.metric_title}"
    with drawing(title, 1.3 + 0.3 * len(findings)) as (chart, axes):
        handles = {}
        for row, finding in enumerate(findings):
            assert finding.pairs is not None
            count, lower, higher = finding.pairs[:3]
            start, numbers = 0.0, (lower, count - lower - higher, higher)
            for (name, (colour, ink)), number in zip(_PARTS.items(), numbers, strict=True):
                share = number / count
                handles[name] = axes.barh(row, share, 0.6, start, color=colour, label=name)
                if share >= _LEAST_LABELLED:
                    middle = start + share / 2
                    axes.text(middle, row, f"{number:,}", color=ink, ha="center", va="center")
                start += share
        names = [f"{short_name(f)} against {group_label(f.reference or {})}" for f in findings]
        axes.set_yticks(range(len(findings)), [label(name, 52) for name in names])
        axes.set(xlim=(0, 1), ylim=(len(findings) - 0.5, -0.5), xlabel="share of the pairs")
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.tick_params(axis="y", length=0)
        legend(axes, [*handles.values()])
    return [chart]
