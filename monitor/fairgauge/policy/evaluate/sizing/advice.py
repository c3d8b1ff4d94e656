"""What `rules check` says of one rule's small groups in one model, for people who do not code."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low

from fairgauge.base.times import DAY, YEAR, Period, duration_in_words
from fairgauge.measure.protocol import Coverage
from fairgauge.policy.evaluate.reasons import kind_of_reason, unit_in_words
from fairgauge.policy.evaluate.sizing.feed_faults import FeedFaults
from fairgauge.policy.evaluate.sizing.small_groups import (
    LONGEST_ADVISED,
    Outlook,
    SmallGroup,
    lengthened,
)
from fairgauge.policy.evaluate.sizing.traffic import LONGEST_WEEKEND, Traffic
from fairgauge.policy.evaluate.wording import capitalized, format_moment, name_group
from fairgauge.policy.spec.check import history_needed
from fairgauge.policy.spec.rules import FixedPeriod, Rule

_GROUPS_SHOWN = 4
_LITTLE_HISTORY = 28 * DAY
_NOT_OF_SIZE = ("reference", "other")


def period_in_words(period: Period) -> str:
    """A period by its first and last day, or by its edges if it is shorter than a day."""
    start, end = period
    if end - start >= DAY:
        start, end = start // DAY * DAY, (end - 1) // DAY * DAY
    return f"from {format_moment(start)} to {format_moment(end)}"


def outage_in_words(outage: Period) -> str:
    return f"none came for {(outage[1] - outage[0]) // DAY:,} days"


def length_in_words(seconds: int) -> str:
    if seconds > YEAR and seconds % YEAR == 0:
        return f"{seconds // YEAR} years"
    return duration_in_words(seconds)


@dataclass(frozen=True)
class Advice:
    """The sentences about one rule and model. A line that belongs to the one above is indented."""

    rule: Rule
    traffic: Traffic
    outlook: Outlook
    retention: int | None
    window_end: int
    """Where the rule's window ends now."""
    first_decision: int
    """The bucket of the model's earliest stored decision."""
    faults: FeedFaults
    """Of only some segments or groups, which the outlook does not name."""
    follows_a_fault: bool
    """Whether earlier traffic is left out because its feed was damaged."""

    def lines(self, every_group: bool = False) -> list[str]:
        """The sentences. Without `every_group` there are a few, however many the groups are."""
        return [*self._untold(), *self._findings(every_group), *self._basis()]

    def _untold(self) -> Iterator[str]:
        if reasons := [*self.faults.by_subject.values()]:
            more = f" The same goes for {len(reasons) - 1:,} more." if len(reasons) > 1 else ""
            whom = name_group(dict(sorted(next(iter(self.faults.by_subject)))))
            yield f"The size of {whom} cannot be told: {reasons[0]()}.{more}"

    def _findings(self, every_group: bool) -> Iterator[str]:
        outlook = self.outlook
        if outlook.missing_labels:
            yield self._missing_labels(outlook.missing_labels)
        elif not outlook.groups:
            yield "No stored decision says which group it belongs to, so nobody can be judged."
        elif not outlook.small_groups:
            every = "Every other" if self.faults.by_subject else "Every"
            yield f"{every} group is large enough to be judged."
        largest_first = sorted(outlook.small_groups, key=lambda group: -group.effective_size)
        never = [group for group in largest_first if group.is_never_judged]
        too_small = [group for group in never if group.cause not in _NOT_OF_SIZE]
        hindered = [group for group in never if group.cause in _NOT_OF_SIZE]
        at_times = [group for group in reversed(largest_first) if not group.is_never_judged]
        for heading, groups in (
            ("Too small ever to be judged", too_small),
            ("Never judged, for another reason", hindered),
            ("Likely to have no verdict some or most of the time", at_times),
        ):
            if groups:
                yield f"{heading}: {self._count(groups)}.{self._need(groups)}"
                yield from (f"  {line}" for line in self._list(groups, every_group))

    def _missing_labels(self, coverage: Coverage) -> str:
        share = float(100 * self.rule.min_label_coverage)
        need = f", and a verdict needs {share:g}%" if share else ""
        return (
            f"Too few labels have come to tell the groups' sizes. Lately, {coverage.have:,} of "
            f"{coverage.among:,} {coverage.words}{need}. If they come later, lengthen `delay`."
        )

    def _count(self, groups: Sequence[SmallGroup]) -> str:
        total = self.outlook.groups
        return "the only group" if total == 1 else f"{len(groups):,} of {total:,} groups"

    def _need(self, groups: Sequence[SmallGroup]) -> str:
        """The least size, if some of the groups fall short of it."""
        if not any(group.cause in ("size", "strata", "baseline") for group in groups):
            return ""
        rule = self.rule
        also = ", and in the baseline" if rule.is_drift else ""
        return (
            f" A verdict needs at least {max(1, rule.min_group_size):,} in the window of "
            f"{length_in_words(rule.window)}{also}."
        )

    def _list(self, groups: Sequence[SmallGroup], every_group: bool) -> Iterator[str]:
        shown, others = groups, list[SmallGroup]()
        if not every_group and len(groups) > _GROUPS_SHOWN + 1:
            shown = _of_each_cause(groups)
            others = [group for group in groups if group not in shown]
        for group in shown:
            name = name_group(group.subject) or "everyone"
            if not group.holds_for_every_metric:
                name += f", for its {group.metric.title}"
            yield f"{name}: {self._why(group)}. {self._remedy(group)}".rstrip()
        if others:
            yield f"And {len(others):,} more, which --all lists.{self._remedies(others)}"

    def _why(self, group: SmallGroup) -> str:
        rule = self.rule
        match group.cause:
            case "size":
                return f"{self._size(group)} in a window"
            case "baseline":
                return f"{self._size(group)} in the baseline"
            case "strata":
                return (
                    f"{self._size(group)} in a window, but too few can be compared with the "
                    f"reference at the same {' and '.join(rule.control_for)}"
                )
            case "labels":
                share = float(100 * rule.min_label_coverage)
                return (
                    f"{self._size(group)} in a window, but so many labels are missing that "
                    f"chance can leave it under the {share:g}% that a verdict needs"
                )
            case "share":
                share = float(100 * rule.min_group_share)
                return f"under {share:g}% of the decisions, so `min_group_share` leaves it out"
            case "reference" if group.effective_size < rule.min_group_size:
                return f"{self._size(group)} in a window, and no group to be compared with"
            case "reference":
                return "it is large enough, but is left with no group to be compared with"
            case "other":
                return group.reason

    def _size(self, group: SmallGroup) -> str:
        unit = unit_in_words(group.metric, self.rule)
        if not group.size:
            return f"no {unit}"
        if group.size < 1.5:
            return f"hardly any {unit}"
        size = f"about {group.size:,.0f} {unit}"
        if self.traffic.model.rescored_every:
            size += " of different people"
        if group.effective_size < group.size - 1:
            size += f" (worth {group.effective_size:,.0f}, since the group is estimated)"
        return size

    def _remedy(self, group: SmallGroup) -> str:
        if group.enough:
            return f"{capitalized(self._longer(group.enough))} would do{self._if(group.enough)}."
        if group.cause == "baseline" and isinstance(self.rule.baseline, FixedPeriod):
            return "No window would do: choose a baseline that holds more of them."
        if group.cause in ("share", "other"):
            return ""
        if self.traffic.model.rescored_every:
            return "No window is sure to do, since the same people are judged again and again."
        return f"No window of up to {self._longest} is sure to do."

    def _remedies(self, groups: Sequence[SmallGroup]) -> str:
        """The window that does for half of the groups that any does for, and that for all those."""
        lengths = [group.enough for group in groups if group.enough]
        words = ""
        for length in sorted({median_low(lengths), max(lengths)}) if lengths else ():
            helped = sum(enough <= length for enough in lengths)
            whom = "all" if helped == len(groups) else f"{helped:,}"
            words += f" {capitalized(self._longer(length))} would do for {whom} of them"
            words += f"{self._if(length)}."
        if unhelped := len(groups) - len(lengths):
            whom = f"the other {unhelped:,}" if lengths else "them"
            words += f" No window of up to {self._longest} is sure to do for {whom}."
        return words

    @property
    def _longest(self) -> str:
        return length_in_words(max(LONGEST_ADVISED, self.rule.window))

    def _longer(self, length: int) -> str:
        """The settings that must grow to a length, as in "a window of 90 days"."""
        longer = lengthened(self.rule, length)
        keys = [k for k in ("window", "baseline") if getattr(longer, k) != getattr(self.rule, k)]
        return f"a {' and a '.join(keys)} of {length_in_words(length)}"

    def _if(self, length: int) -> str:
        needed = history_needed(lengthened(self.rule, length))
        if self.retention is None or needed <= self.retention:
            return ""
        return f", if `retention` is raised to {length_in_words(needed)}"

    def _basis(self) -> Iterator[str]:
        """The decisions that this goes by, wherever that matters."""
        traffic, window = self.traffic, self.rule.window
        has_stopped = traffic.period[1] <= self.window_end - window
        is_rough = traffic.length < max(DAY, min(4 * window, _LITTLE_HISTORY))
        is_filling = self.first_decision > self.window_end - window
        silence = self.window_end - traffic.period[1]
        is_silent = silence > max(LONGEST_WEEKEND, 2 * traffic.longest_pause)
        is_cut = traffic.outage or self.follows_a_fault or is_silent
        if not (has_stopped or is_rough or is_filling or is_cut or self.outlook.small_groups):
            return
        words = f"This goes by the decisions {period_in_words(traffic.period)}."
        if self.follows_a_fault:
            words += " Earlier ones are left out, since their feed was incomplete."
        elif traffic.outage:
            words += f" Earlier ones are left out, since {outage_in_words(traffic.outage)}."
        if (pause := traffic.longest_pause) > max(LONGEST_WEEKEND, window // 2):
            words += f" Their pauses, of up to {pause // DAY:,} days, are taken to come again."
        if is_rough:
            words += " That is little to go on."
        if is_filling:
            words += " Until the window has filled, a larger group too may have no verdict."
        if has_stopped:
            words += " The window holds none of them now, so nobody is judged."
        elif is_silent:
            words += " The window holds no later ones, so check the feed."
        yield words


def _of_each_cause(groups: Sequence[SmallGroup]) -> list[SmallGroup]:
    """The first few groups, chosen so that as many causes as possible are among them."""
    earlier_alike = defaultdict[tuple[str, str], int](int)
    turns = []
    for group in groups:
        kind = group.cause, kind_of_reason(group.reason, group.subject)
        turns.append(earlier_alike[kind])
        earlier_alike[kind] += 1
    chosen = sorted(range(len(groups)), key=turns.__getitem__)[:_GROUPS_SHOWN]
    return [groups[index] for index in sorted(chosen)]
