"""A funnel as people see it: its sentences, its tables and its chart."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from fairgauge.base.errors import InputError
from fairgauge.base.groups import join_values
from fairgauge.counts.cells import GroupKey
from fairgauge.policy.evaluate.finding import Group
from fairgauge.policy.evaluate.wording import format_figure, group_in_words, group_label
from fairgauge.report.canvas import GREY, LINES, MARKS, Chart, drawing, label, legend
from fairgauge.report.funnel import Passage, Step
from fairgauge.report.tables import (
    Badge,
    DisplayCell,
    DisplayRow,
    DisplayTable,
    figure_columns,
    number,
    word_columns,
)

_NOT_ESTABLISHED = (
    "A funnel shows where groups part, and not why. Each stage sees only those whom the earlier "
    "ones let through, and nothing here shows who never applied."
)
_MOST_SENTENCES = 3
_MOST_GROUPS = len(LINES)
_ROUNDING = 0.005
_OVERALL_IS = {
    "breach": "which is past the limit",
    "watch": "which is past the limit, though chance could explain it",
    "ok": "which is within the limit",
    "unknown": "which could not be judged",
    None: "which no rule judges as a whole",
}


@dataclass(frozen=True)
class Funnel:
    """Every group's passage through a funnel, in the forms that an audit shows."""

    passages: Sequence[Passage]
    """The gravest first."""
    is_adjusted: bool
    """Whether the verdicts are like for like, and so not about the plain figures here."""
    weight: str | None
    """The column by which the rates are weighted."""

    @property
    def headline(self) -> list[str]:
        """The sentence that leads the headline, if a group is past a limit from first to last."""
        outside = (passage for passage in self.passages[:1] if _is_outside(passage.overall))
        return [_from_first_to_last(_from_behind(each), self.is_adjusted) for each in outside]

    @property
    def sentences(self) -> list[str]:
        """The groups that are past a limit overall or breach at a stage, or else one group."""
        compared = [passage for passage in self.passages if passage.group != passage.reference]
        outside = [
            passage
            for passage in compared
            if _is_outside(passage.overall) or any(s.status == "breach" for s in passage.stages)
        ]
        return [
            " ".join([_from_first_to_last(passage, self.is_adjusted), *_by_stage(passage)])
            for passage in map(_from_behind, outside[:_MOST_SENTENCES] or compared[:1])
        ] + [_NOT_ESTABLISHED]

    @cached_property
    def _by_grouping(self) -> dict[GroupKey, list[Passage]]:
        by_grouping: dict[GroupKey, list[Passage]] = {}
        for passage in self.passages:
            by_grouping.setdefault((*passage.group,), []).append(passage)
        return by_grouping

    def tables(self) -> list[DisplayTable]:
        """A table for each grouping, with its chart."""
        notes = []
        if self.is_adjusted:
            notes.append("The figures are not like for like, but the statuses are.")
        if self.weight:
            notes.append(f"Rates and ratios are weighted by {self.weight}. Counts are of rows.")
        return [_table(passages, notes) for passages in self._by_grouping.values()]

    def charts(self) -> list[Chart]:
        return [*map(_chart, self._by_grouping.values())]

    def chart(self, by: GroupKey) -> Chart:
        if by not in self._by_grouping:
            raise InputError(f"nobody in the funnel has a known {' and '.join(by)}")
        return _chart(self._by_grouping[by])

    def as_json(self) -> dict[str, object]:
        groups = [passage.as_json() for passage in self.passages]
        return {"summary": " ".join(self.sentences), "groups": groups}

    def records(self) -> Iterator[dict[str, object]]:
        """A record for each group at each stage, and overall."""
        for passage in self.passages:
            who = {"by": [*passage.group], "group": passage.group, "reference": passage.reference}
            for step in (*passage.stages, passage.overall):
                yield who | step._asdict()

    @cached_property
    def _steps(self) -> dict[Hashable, tuple[Group, Step]]:
        return {
            (step.model, *passage.group.items()): (passage.reference, step)
            for passage in self.passages
            for step in (*passage.stages, passage.overall)
        }

    def columns(self, model: str, group: Group) -> dict[str, object]:
        """What a funnel adds to a group's row of CSV."""
        if (found := self._steps.get((model, *group.items()))) is None:
            return {}
        reference, step = found
        return {
            "funnel_reference": join_values(reference.values()) if reference else "overall",
            "funnel_ratio": step.ratio,
            "funnel_ratio_so_far": step.ratio_so_far,
        }


def _is_outside(step: Step) -> bool:
    return step.status in ("breach", "watch")


def _name(reference: Group) -> str:
    return f"the {group_label(reference)} group" if reference else "everyone"


def _ratio(ratio: float) -> str:
    return format_figure(ratio, {"min_ratio": 0.8})


def _from_behind(passage: Passage) -> Passage:
    """A gap past the limit as the side that is behind has it, which may be the reference.

    Only the groups, rates and ratios change sides, so it is fit for sentences alone.
    """
    overall = passage.overall
    is_ahead = (overall.rate or 0) > (overall.reference_rate or 0)
    if not (is_ahead and passage.reference and _is_outside(overall)):
        return passage
    return replace(
        passage,
        group=passage.reference,
        reference=passage.group,
        stages=[*map(_turned, passage.stages)],
        overall=_turned(overall),
    )


def _turned(step: Step) -> Step:
    own, other = step.reference_rate, step.rate
    ratio = own / other if own is not None and other else None
    return step._replace(rate=own, reference_rate=other, ratio=ratio)


def _from_first_to_last(passage: Passage, is_adjusted: bool) -> str:
    overall, stages, who = passage.overall, passage.stages, group_in_words(passage.group)
    opening = f"From {stages[0].model} to {stages[-1].model}"
    if overall.rate is None or overall.reference_rate is None:
        return f"{opening}, {who} cannot be compared with {_name(passage.reference)}."
    rates = f"{overall.rate:.1%} against {overall.reference_rate:.1%}"
    gap = f"{who} gets through at {rates} for {_name(passage.reference)}"
    if overall.ratio is not None:
        times = f"{_ratio(overall.ratio)} times the rate of {_name(passage.reference)}"
        gap = f"{who} gets through at {times} ({rates})"
    verdict = _OVERALL_IS[overall.status]
    if overall.status == "ok" and any(check.is_unsure for check in passage.checks):
        verdict += ", but with too few people to be sure"
    if is_adjusted and overall.status:
        return f"{opening}, {gap}. Like for like, {verdict.replace('which', 'the gap')}."
    if overall.status == "breach" and all(step.status == "ok" for step in stages):
        verdict += ", though every stage by itself is within it"
    return f"{opening}, {gap}, {verdict}."


def _by_stage(passage: Passage) -> Iterator[str]:
    ratios = [
        f"{_ratio(step.ratio)} at {step.model}" for step in passage.stages if step.ratio is not None
    ]
    if ratios:
        yield f"Stage by stage, the ratio is {', '.join(ratios)}."
    if _is_outside(passage.overall):
        if passage.overall.ratio is not None:
            main = passage.main_stage
            yield f"{f'The stage {main.model}' if main else 'No one stage'} makes most of the gap."
    elif breaches := [step.model for step in passage.stages if step.status == "breach"]:
        yield f"It is past the limit at {' and '.join(breaches)}, whatever the result overall."


def _table(passages: Sequence[Passage], on_figures: Sequence[str]) -> DisplayTable:
    compared = [passage for passage in passages if passage.group != passage.reference]
    references = [passage for passage in passages if passage.group == passage.reference]
    shown = [*compared[:_MOST_GROUPS], *references]
    notes = [*on_figures]
    if more := len(compared[_MOST_GROUPS:]):
        notes.append(f"{more:,} more groups are in --format json and csv.")
    if not all(map(_multiplies, shown)):
        notes.append(
            "Some who reached a stage have no result there, so the stages' ratios do not "
            "multiply to exactly the overall one."
        )
    return DisplayTable(
        word_columns("Group", "Stage", "Status")
        + figure_columns("Reached", "Passed", "Rate", "Ratio", "Ratio so far"),
        [DisplayRow(_cells(p, step)) for p in shown for step in (*p.stages, p.overall)],
        f"The funnel, by {' and '.join(passages[0].group)}",
        f"Each stage among those who reached it. Every ratio is to {_name(passages[0].reference)}.",
        notes,
        partial(_chart, passages),
    )


def _multiplies(passage: Passage) -> bool:
    product, ratio = passage.stages[-1].ratio_so_far, passage.overall.ratio
    return product is None or ratio is None or abs(product - ratio) < _ROUNDING


def _cells(passage: Passage, step: Step) -> list[DisplayCell]:
    is_reference = passage.group == passage.reference
    status: DisplayCell = "reference" if is_reference else ""
    if step.status:
        status = Badge(step.status)
    cells = [group_label(passage.group), step.model, status, f"{step.reached:,}"]
    cells += [f"{step.passed:,}", number(step.rate)]
    if is_reference:
        return [*cells, "", ""]
    return [
        *cells,
        number(step.ratio),
        "" if step is passage.overall else number(step.ratio_so_far),
    ]


def _chart(passages: Sequence[Passage]) -> Chart:
    """How the ratio of each of one grouping's groups builds up from stage to stage."""
    first = passages[0]
    compared = [passage for passage in passages if passage.group != passage.reference]
    title = f"How the gap builds up through the funnel, by {' and '.join(first.group)}"
    if more := len(compared[_MOST_GROUPS:]):
        title += f" ({more:,} more groups not shown)"
    places = range(len(first.stages) + 1)
    with drawing(title, 3.4) as (chart, axes):
        reference = label(f"{_name(first.reference)} (reference)")
        handles = [axes.axhline(1, color=GREY, linewidth=0.8, label=reference)]
        for passage, style in zip(compared, LINES, strict=False):
            ratios = [1.0, *(step.ratio_so_far for step in passage.stages)]
            status = passage.overall.status or "not judged"
            name = f"{label(group_label(passage.group))}: {number(passage.overall.ratio)}, {status}"
            handles += axes.plot(places, ratios, label=name, markersize=5, **style)
        limits = [
            axes.axhline(limit, color=MARKS["breach"][1], linestyle=":", label="the limit overall")
            for limit in sorted({limit for passage in compared for limit in passage.ratio_limits})
        ]
        handles += limits[:1]
        names = ["at the start", *(f"after {label(step.model, 22)}" for step in first.stages)]
        slant = {"rotation": 30, "ha": "right"} if len(names) > 5 else {}
        axes.set_xticks(places, names, **slant)
        axes.set(xlim=(-0.2, places[-1] + 0.2), ylabel="ratio to the reference, so far")
        axes.set_ylim(bottom=min(axes.get_ylim()[0], 0.7))
        axes.grid(axis="y", color="#eceef0", linewidth=0.5)
        legend(axes, handles)
    return chart
