"""The table of a search that has no subgroup to show, and the notes under one that has."""

from collections.abc import Iterator

from fairgauge.policy.evaluate.search.words import NOT_ESTABLISHED, left_out
from fairgauge.policy.evaluate.wording import capitalized
from fairgauge.report.blocks import Block, who
from fairgauge.report.tables import Badge, DisplayCell, DisplayColumn, DisplayRow, DisplayTable

_COUNTS = ("Searched", "Too small", "Of")


def search_table(block: Block) -> DisplayTable:
    """A row for a search's own verdict, with how many subgroups it went through."""
    rows = []
    for finding in block.findings:
        assert finding.search is not None
        counts = finding.search["subgroups"], finding.search["too_small"], finding.size
        cells: list[DisplayCell] = [who(finding), Badge(finding.status, finding.is_unsure)]
        rows.append(DisplayRow([*cells, *(f"{count:,}" for count in counts)], finding.reason))
    columns = [DisplayColumn(name, name in _COUNTS) for name in ("Group", "Status", *_COUNTS)]
    return DisplayTable(columns, rows, block.title, block.subtitle, [*search_notes(block)])


def search_notes(block: Block) -> Iterator[str]:
    searched = block.first.search
    assert searched is not None
    if any(finding.found for finding in block.findings):
        yield " ".join(
            f"{capitalized(sentence)}."
            for sentence in (
                f"found among {searched['subgroups']:,} subgroups, each against the rest of its "
                "segment. The 95% range takes no account of that choice, so the gap may be smaller",
                *left_out(searched),
            )
        )
    yield NOT_ESTABLISHED
