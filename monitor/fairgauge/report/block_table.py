"""The table of a block of findings, which the terminal, the pages and the reports all show."""

import math
from collections.abc import Iterator
from dataclasses import replace

from fairgauge.measure.metrics import METRICS
from fairgauge.policy.evaluate.finding import Alternative, Figures, Finding, Group
from fairgauge.policy.evaluate.pair_sentences import what_a_pass_leaves_open
from fairgauge.policy.evaluate.verdict import Compared
from fairgauge.policy.evaluate.wording import places_for
from fairgauge.report.blocks import (
    Block,
    has_other_span,
    interval_in_words,
    shown_status,
    span_text,
    who,
)
from fairgauge.report.regressions import NOT_ESTABLISHED
from fairgauge.report.search_table import search_notes, search_table
from fairgauge.report.tables import (
    NO_FIGURE,
    Badge,
    Detailed,
    DisplayCell,
    DisplayColumn,
    DisplayRow,
    DisplayTable,
    number,
)

_WORD_HEADINGS = ("Group", "Status", "Worse off", "Against", "Shortfall of", "Lower")
_GAPS: set[Compared] = {"ratio", "difference", "standardized_difference"}
_NOUNS: dict[Compared, str] = {
    "ratio": "ratio",
    "difference": "gap",
    "standardized_difference": "standardized",
    "change": "change",
    "value": "value",
}
_NO_FIGURES = Alternative(None, None, None)
_MORE_PLACES = 3
"""How many decimals a pair may gain, so that it subtracts to the gap that is shown beside it."""

Cells = dict[str, DisplayCell]
"""Some of a row's cells, by heading. Every row of a block has the same headings."""


def block_table(block: Block) -> DisplayTable:
    """A row for each finding. A column is there only if the block has something to put in it."""
    if all(finding.is_of_whole_search for finding in block.findings):
        return search_table(block)
    layout = _Layout(block)
    by_row = [layout.cells(finding) for finding in block.findings]
    headings = list(by_row[0])
    rows = []
    for finding, by_heading in zip(block.findings, by_row, strict=True):
        cells = list(by_heading.values())
        comparison_start = headings.index("Of") + 1
        if finding.reason and all(cell == NO_FIGURE for cell in cells[comparison_start:]):
            del cells[comparison_start:]  # The reason takes their place.
        rows.append(DisplayRow(cells, finding.reason))
    columns = [DisplayColumn(heading, heading not in _WORD_HEADINGS) for heading in headings]
    return DisplayTable(columns, rows, block.title, block.subtitle, list(_notes(block)))


class _Layout:
    """Which columns a block has, and with how many decimals."""

    def __init__(self, block: Block) -> None:
        findings = block.findings
        self._first = block.first
        self._is_search = any(finding.found for finding in findings)
        self._compares_versions = any(finding.rollout for finding in findings)
        self._compared = {finding.compared for finding in findings}
        self._has_favoured = any(finding.is_favoured for finding in findings)
        self._has_other_span = any(map(has_other_span, findings))
        self._has_reference = self._compared != {"value"} and any(
            finding.reference is not None for finding in findings
        )
        self._shows_pairs = self._has_reference and not _shows_every_reference(block)
        self._is_all_estimated = all(finding.is_estimate for finding in findings)
        self._other_estimators = sorted(
            {name for finding in findings for name in finding.estimates} - {block.estimator}
        )
        self._has_ratio = METRICS["positive"][block.first.metric].has_ratio
        self._places = _places(block)
        self._has_gap_against_nobody = any(
            finding.shortfall and finding.difference and not finding.worse_off
            for finding in findings
        )

    def cells(self, finding: Finding) -> Cells:
        return {
            **self._subject(finding),
            **self._values(finding),
            **self._gaps(finding),
            **self._change(finding),
            **self._range(finding),
            **_pairs(finding),
            **self._without_control(finding),
            **self._by_other_estimators(finding),
        }

    def _subject(self, finding: Finding) -> Cells:
        cells: Cells = {
            "Group": Detailed(who(finding), "excepted") if finding.excepted else who(finding),
            "Status": Badge(shown_status(finding), finding.is_unsure),
        }
        if self._has_favoured:
            cells["Worse off"] = NO_FIGURE
            if finding.is_outside and finding.worse_off:
                cells["Worse off"] = _side_in_words(finding.worse_off.group)
        if self._has_other_span:
            cells["Last"] = span_text(finding)
        return cells

    def _values(self, finding: Finding) -> Cells:
        value = self._amount(finding.value)
        if self._shows_pairs:
            value = self._pair(finding, finding, self._places if finding.held_against else None)
        heading = "Estimate" if self._is_all_estimated else "Value"
        if finding.controls and not self._is_search:
            heading = "Like for like, estimated" if self._is_all_estimated else "Like for like"
            if not _has_pair(finding):
                value = NO_FIGURE  # A figure is like for like only beside another group's.
        if _is_unjudged_estimate(finding):
            value = NO_FIGURE
        cells: Cells = {heading: value, "Of": f"{finding.size:,}"}
        if finding.is_estimate:
            cells["Of"] = f"about {finding.size:,}"
            if not self._is_all_estimated and value != NO_FIGURE:
                cells[heading] = Detailed(value, "estimate")
        if finding.weight:
            cells["Effective"] = f"{finding.effective_size or 0:,.0f}"
        if self._has_reference:
            cells["Against"] = _reference_in_words(finding)
        return cells

    def _gaps(self, finding: Finding) -> Cells:
        if not self._compared & _GAPS:
            return {}
        cells: Cells = {"Ratio": number(finding.ratio)} if self._has_ratio else {}
        cells["Gap"] = self._gap(finding, self._shows_pairs)
        if finding.is_mean:
            cells["Standardized"] = number(finding.standardized_difference)
        return dict.fromkeys(cells, NO_FIGURE) if finding.is_own_reference else cells

    def _change(self, finding: Finding) -> Cells:
        """What a gate or a drift rule sets the figures against, and how far they have moved."""
        if "change" not in self._compared:
            return {}
        before = finding.baseline
        # A reference has no gap to itself that could move.
        is_fixed = self._has_reference and finding.is_own_reference
        change: Cells = {"Change": NO_FIGURE if is_fixed else self._amount(finding.change)}
        if finding.champion or (self._compares_versions and self._has_reference):
            return self._against_champion(finding) | change
        if self._has_reference:
            gaps: Cells = {
                "Gap": self._gap(finding, self._shows_pairs),
                "Gap before": self._amount(before.difference if before else None),
            }
            return (dict.fromkeys(gaps, NO_FIGURE) if is_fixed else gaps) | change
        if finding.is_distance:
            return change
        return {"Before": self._amount(before.value if before else None), **change}

    def _against_champion(self, finding: Finding) -> Cells:
        shortfall = None if finding.is_own_reference else finding.shortfall
        behind = NO_FIGURE
        if shortfall and (shortfall.before or shortfall.after):
            behind = _side_in_words(shortfall.group)
        side, noun = "Shortfall of", "Shortfall"
        if self._has_gap_against_nobody:  # The lower side may be the favoured one.
            side, noun = "Lower", "Distance"
        before = self._pair(finding, finding.baseline, self._places)
        moved = self._amount(finding.own_change)
        if _is_unjudged_estimate(finding):
            before = moved = NO_FIGURE  # The candidate's figure is not shown either.
        earlier: Cells = {f"Under {finding.champion}": before}
        if self._compares_versions:  # Each row may have another previous version.
            version = finding.held_against
            earlier = {"Previous version": Detailed(before, version) if version else before}
        return {
            **earlier,
            "Own change": moved,
            side: behind,
            f"{noun} before": self._amount(shortfall.before if shortfall else None),
            f"{noun} now": self._amount(shortfall.after if shortfall else None),
        }

    def _range(self, finding: Finding) -> Cells:
        """The 95% range. It names its figure where the rows' ranges are not all of the same."""
        if finding.champion:  # A gate is plain arithmetic.
            return {}
        if doubt := finding.in_doubt:
            finding = replace(finding, compared=doubt.compared, interval=doubt.interval)
        text = interval_in_words(finding)
        if finding.interval and (doubt or len(self._compared) > 1):
            text += f" ({_NOUNS[finding.compared]})"
        return {"95% range": text}

    def _without_control(self, finding: Finding) -> Cells:
        if self._is_search or not self._first.controls:
            return {}
        plain = finding.unadjusted or _NO_FIGURES
        if _is_unjudged_estimate(finding):
            plain = _NO_FIGURES
        compared = plain if _has_pair(finding) else _NO_FIGURES
        if self._compared == {"ratio"}:
            pair = self._pair(finding, plain, self._places)
            return {"Unadjusted": pair, "Unadjusted ratio": number(compared.ratio)}
        return {
            "Unadjusted": self._pair(finding, plain),
            "Unadjusted gap": self._gap(compared, is_beside_pair=True),
        }

    def _by_other_estimators(self, finding: Finding) -> Cells:
        cells: Cells = {}
        for name in self._other_estimators:
            other = finding.estimates.get(name, _NO_FIGURES)
            value = (
                self._pair(finding, other, self._places)
                if self._shows_pairs
                else self._amount(other.value)
            )
            cells[f"{name.capitalize()} value"] = value
            if self._has_reference and self._has_ratio:
                ratio = None if finding.is_own_reference else other.ratio
                cells[f"{name.capitalize()} ratio"] = number(ratio)
        return cells

    def _amount(self, figure: float | None, places: int | None = None) -> str:
        """A figure in the metric's own units."""
        if figure is None:
            return NO_FIGURE
        return f"{figure:z,.{self._places if places is None else places}f}"

    def _pair(
        self, finding: Finding, figures: Figures | Alternative | None, places: int | None = None
    ) -> str:
        """A group's value beside its reference's, or by itself if it is compared with none."""
        if figures is None:
            return NO_FIGURE
        if figures.reference_value is None or finding.is_own_reference:
            return self._amount(figures.value)
        if places is None:
            places = self._places_that_subtract(figures)
        sides = figures.value, figures.reference_value
        return " vs ".join(self._amount(side, places) for side in sides)

    def _gap(self, figures: Figures | Alternative, is_beside_pair: bool) -> str:
        places = self._places_that_subtract(figures) if is_beside_pair else self._places
        return self._amount(figures.difference, places)

    def _places_that_subtract(self, figures: Figures | Alternative) -> int:
        value, reference, gap = figures.value, figures.reference_value, figures.difference
        if value is None or reference is None or gap is None:
            return self._places
        for places in range(self._places, self._places + _MORE_PLACES):
            shown_gap = round(value, places) - round(reference, places)
            if round(shown_gap, places) == round(gap, places):
                return places
        return self._places + _MORE_PLACES


def _pairs(finding: Finding) -> Cells:
    if not finding.pair:
        return {}
    tally = finding.pairs
    return {
        "Lower in": f"{tally.lower:,}" if tally else NO_FIGURE,
        "Higher in": f"{tally.higher:,}" if tally else NO_FIGURE,
    }


def _side_in_words(group: Group) -> str:
    return ", ".join(group.values()) or "everyone else"


def _is_unjudged_estimate(finding: Finding) -> bool:
    """Whether its figures are not shown, since too little may have been learnt for them."""
    return finding.estimated and finding.status == "unknown"


def _has_pair(finding: Finding) -> bool:
    return finding.reference_value is not None and not finding.is_own_reference


def _shows_every_reference(block: Block) -> bool:
    """Whether each figure that a group is set against can be read from its reference's row."""
    if block.first.controls or block.first.held_against:
        return False
    values = {(*f.segment.items(), *f.group.items()): f.value for f in block.findings}
    for finding in filter(_has_pair, block.findings):
        shown = values.get((*finding.segment.items(), *(finding.reference or {}).items()))
        if shown is None or not math.isclose(shown, finding.reference_value or 0):
            return False
    return True


def _places(block: Block) -> int:
    """The decimals of a block's values and gaps. A mean may be of any size."""
    if not block.first.is_mean:
        return 3
    largest = max(abs(finding.value or 0) for finding in block.findings)
    widest = max(abs(finding.difference or 0) for finding in block.findings)
    furthest = max(abs(finding.change or 0) for finding in block.findings)
    return places_for(largest / 100, widest, furthest)


def _reference_in_words(finding: Finding) -> str:
    if finding.reference is None:
        return NO_FIGURE
    if finding.is_own_reference:
        return "(itself)"
    if finding.found:
        return "the rest, like for like" if finding.control_for else "the rest"
    return ", ".join(finding.reference.values()) or "overall"


def _notes(block: Block) -> Iterator[str]:
    """What the figures are, where they are not plain counts and averages."""
    first = block.first
    if first.search:
        yield from search_notes(block)
    elif first.control_for:
        yield (
            f"Like for like: a group and its reference are averaged over the same mix of "
            f"{' and '.join(first.control_for)}. Each pair has its own mix, so the reference's "
            "figure differs from row to row. Unadjusted: their plain figures."
        )
    if first.adjust_for:
        yield (
            "Like for like: what a regression predicts for everyone, were they in the group or in "
            f"its reference. Unadjusted: the plain figures. {NOT_ESTABLISHED}"
        )
    if first.pair:
        yield (
            f"Of: the pairs, which are the values of {first.pair} that have both groups. Lower in, "
            "Higher in: how many of them went each way for the group."
        )
        for finding in block.findings:
            if sentences := what_a_pass_leaves_open(finding):
                yield f"For {who(finding)}, {'. Also, '.join(sentences)}."
    if first.weight:
        yield (
            f"Weighted by {first.weight}. Of: the rows. Effective: how many rows of equal weight "
            "would say as much."
        )
    if any(finding.rollout for finding in block.findings):
        yield (
            "This shows what a version changed, and not that its gaps are small. It is the "
            "version's doing only if traffic is split at random."
        )
    if first.estimated:
        yield "These are estimates from scores, and not from these people's own outcomes."
    if block.estimator:
        yield "The groups are estimated from probabilities, and so are their figures and sizes."
