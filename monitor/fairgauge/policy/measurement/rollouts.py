"""The rows of a table under `baseline: previous_version`: new versions beside previous ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import MODEL_VERSION, OVERFLOW, UNKNOWN, is_known
from fairgauge.base.times import DAY
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.measure.succession import LEAST_DECISIONS, handovers, last_steps
from fairgauge.policy.measurement.periods import SPAN_DIVISORS, Periods, succession_step
from fairgauge.policy.spec.rules import Rule

_NO_SEGMENT = -1


class Rollout(NamedTuple):
    """How a new version stands to the one that it is held against."""

    previous_version: str
    since: int
    """When it began to decide. If the order is not known, when the two are first seen."""
    is_order_known: bool
    is_side_by_side: bool
    """False after a cut-over, which leaves only the previous version's earlier decisions."""
    mixes_differ: bool = False
    """Whether the two serve different mixes of the groups, beyond chance."""


class Succession(NamedTuple):
    """A model's versions at one time."""

    rollouts: dict[str, Rollout]
    """The versions in service that are replacing another."""
    stopped: dict[str, int]
    """The versions that were taken out of service, each with the end of its last decisions."""
    in_service: list[str]
    """The named versions that have decisions in the window and go on, the busiest first."""
    decisions: dict[str, int]
    """How many each version has in the window, if any. `(unknown)` is among them."""


def silence_to_stop(rule: Rule) -> int:
    """How long a version must be silent, while others decide, to count as out of service."""
    return min(DAY, rule.window // SPAN_DIVISORS[-1])


def successions(counts: Counts, rule: Rule, model: Model, periods: Periods) -> list[Succession]:
    """The succession at each time, from the whole model's window and the window before."""
    step, ends = succession_step(rule, model), periods.ends[:, 0]
    firsts = -(-periods.before // step) * step
    edges = np.union1d(np.arange(firsts.min(), ends.max(), step), ends)
    keys, sums = counts.by_period([MODEL_VERSION], edges[:-1], edges[1:])
    by_step = sums.total()
    before = np.vstack([np.zeros_like(by_step[:1]), by_step.cumsum(axis=0)])
    found = []
    for first, start, end in zip(firsts, periods.starts[:, 0], ends, strict=True):
        own_edges = np.append(np.arange(first, end, step), end)
        places = edges.searchsorted(own_edges)
        present = np.flatnonzero(before[places[-1]] > before[places[0]])
        decisions = np.diff(before[:, present][places], axis=0)
        names = [keys[column][0] for column in present]
        found.append(_succession(names, decisions, own_edges, start, rule))
    return found


def _succession(
    names: list[str], decisions: Ints, edges: Ints, window_start: int, rule: Rule
) -> Succession:
    """`decisions` are by version, in the steps between the `edges`."""
    first_of_window = int(edges.searchsorted(window_start))
    in_window = decisions[first_of_window:].sum(axis=0)
    is_named = np.array([is_known([name]) for name in names], bool)
    rollouts, stopped = {}, {}
    if len(names) > 1:
        for version, last in last_steps(decisions, is_named):
            # The latest step is still filling, so its time does not count.
            if edges[-2] - edges[last + 1] >= silence_to_stop(rule):
                stopped[names[version]] = edges.item(last + 1)
        pause = max(1, (len(decisions) - first_of_window) // 2)
        for version, previous, start, is_order_known, is_beside in handovers(
            decisions, first_of_window, pause
        ):
            name, previous_name = names[version], names[previous]
            # Decisions that have always come without a version are no release.
            is_release = name != UNKNOWN or is_order_known
            if is_release and name not in stopped:
                rollouts[name] = Rollout(
                    previous_name, edges.item(start), is_order_known, is_beside
                )
    sizes = {name: size for name, size in zip(names, in_window.tolist(), strict=True) if size}
    if sizes.get(OVERFLOW, 0) >= LEAST_DECISIONS and OVERFLOW not in stopped:
        # Any rollout could be hidden in it, so the rule must not seem to wait for one.
        rollouts.setdefault(OVERFLOW, Rollout(OVERFLOW, edges.item(0), False, True))
    in_service = [
        names[version]
        for version in np.argsort(-in_window, kind="stable")
        if is_named[version]
        and in_window[version] >= min(LEAST_DECISIONS, max(in_window.max(), 1))
        and names[version] not in stopped
    ]
    return Succession(rollouts, stopped, in_service, sizes)


@dataclass(frozen=True)
class Rollouts:
    """Which of a table's rows are of a new version, and whose sums each has as its baseline.

    The other rows, such as the incumbent's own, are empty and so get no verdict.
    """

    successions: list[Succession]
    """By time."""
    segments: list[GroupKey]
    version_at: int
    """The place of the version among a segment's values."""

    @classmethod
    def of(
        cls, counts: Counts, rule: Rule, model: Model, periods: Periods, segments: list[GroupKey]
    ) -> Self:
        return cls(
            successions(counts, rule, model, periods), segments, rule.each.index(MODEL_VERSION)
        )

    def version(self, segment: int) -> str:
        return self.segments[segment][self.version_at]

    def of_row(self, row: int) -> Rollout | None:
        time, segment = divmod(row, len(self.segments))
        return self.successions[time].rollouts.get(self.version(segment))

    def previous_segment(self, segment: GroupKey, previous_version: str) -> GroupKey:
        return (*segment[: self.version_at], previous_version, *segment[self.version_at + 1 :])

    @cached_property
    def _rows(self) -> tuple[Ints, Ints]:
        """The rows of new versions, and for each its previous version's row or _NO_SEGMENT."""
        index = {segment: number for number, segment in enumerate(self.segments)}
        of_version: dict[str, list[GroupKey]] = {}
        for segment in self.segments:
            of_version.setdefault(segment[self.version_at], []).append(segment)
        rows, previous_rows = [], []
        for time, succession in enumerate(self.successions):
            first = time * len(self.segments)
            for version, rollout in succession.rollouts.items():
                for segment in of_version.get(version, ()):
                    previous = index.get(self.previous_segment(segment, rollout.previous_version))
                    rows.append(first + index[segment])
                    previous_rows.append(_NO_SEGMENT if previous is None else first + previous)
        return np.array(rows, np.int64), np.array(previous_rows, np.int64)

    def of_new(self, by_row: Ints) -> Ints:
        """Some sums by row, with only those of the new versions left."""
        kept, rows = np.zeros_like(by_row), self._rows[0]
        kept[rows] = by_row[rows]
        return kept

    def of_previous(self, by_row: Ints) -> Ints:
        """Some sums by row, with the previous version's in the row of each new one."""
        moved, (rows, previous_rows) = np.zeros_like(by_row), self._rows
        exists = previous_rows != _NO_SEGMENT
        moved[rows[exists]] = by_row[previous_rows[exists]]
        return moved

    def arranged(self, sums: Ints, spans: int) -> Ints:
        """Sums by row and period, in which all after the spans is the previous version's window.

        That is the baseline, and also what the guards take for the window before.
        """
        arranged = self.of_new(sums)
        arranged[:, spans:] = self.of_previous(sums[:, 0])[:, None]
        return arranged
