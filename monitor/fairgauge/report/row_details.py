"""What is shown of a comparison that was made row by row, whether in pairs or by a regression."""

from collections.abc import Hashable, Sequence

from fairgauge.policy.evaluate.finding import Finding
from fairgauge.report.blocks import Block
from fairgauge.report.pairs import pair_columns, worst_pair_tables
from fairgauge.report.regressions import regression_columns, regression_tables
from fairgauge.report.tables import DisplayTable


def detail_tables(block: Block) -> list[DisplayTable]:
    """The tables that follow a block's own."""
    return [*worst_pair_tables(block), *regression_tables(block)]


def detail_columns(findings: Sequence[Finding]) -> dict[Hashable, dict[str, object]]:
    """More flat figures for each group, by its model and its attributes' values."""
    return pair_columns(findings) | regression_columns(findings)
