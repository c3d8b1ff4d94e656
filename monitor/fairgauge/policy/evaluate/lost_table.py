"""A model's losses, arranged by the segments and groups of one grouping of one rule."""

from collections.abc import Sequence

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import Cell, fold
from fairgauge.config.model import Model
from fairgauge.counts.cells import LEFT_OUT, Grouper, GroupKey
from fairgauge.counts.losses import LossBreakdown
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.counts.sums import sum_periods
from fairgauge.policy.measurement.table import CountTable
from fairgauge.policy.spec.rules import Rule


class LostTable:
    """The losses beside a table of counts.

    A *subject* is a segment and a group that lost something. The table may have neither.
    """

    def __init__(self, losses: LossBreakdown, rule: Rule, model: Model, table: CountTable) -> None:
        self._losses, self._table = losses, table
        cells = [_with_likeliest(cell, model) for cell in losses.cells]
        keys, key_of_cell = Grouper(cells).groups((*rule.each, *table.by), rule.where)
        # A value that no counted decision has yet may be spelt in several ways.
        spelt: dict[GroupKey, GroupKey] = {}
        for key in sorted(keys):
            spelt.setdefault(_folded(key), key)
        numbers = {folded: number for number, folded in enumerate(spelt)}
        subject_of_key = np.array([*(numbers[_folded(key)] for key in keys), LEFT_OUT])
        self._subject_of_cell = subject_of_key[key_of_cell]
        width = len(rule.each)
        self.subjects = [(key[:width], key[width:]) for key in spelt.values()]
        self.segments = _indexes([segment for segment, _ in self.subjects], table.segments)
        """Its segment's index in the table, or LEFT_OUT, by subject."""
        self.columns = _indexes([group for _, group in self.subjects], table.groups)
        """Its group's column in the table, or LEFT_OUT, by subject."""

    def by_subject(self, part: str, period: int) -> Ints:
        """The decisions that lost a part, by time and subject."""
        buckets, cells, numbers = self._losses.by_cell[part].T
        periods, subjects = self._table.periods, self._subject_of_cell[cells]
        edges = periods.starts[:, period], periods.ends[:, period]
        return sum_periods(buckets, subjects, numbers[:, None], len(self.subjects), *edges)[..., 0]

    def by_column(self, by_subject: Ints) -> Ints:
        """The same by the table's row and column. The last column has all of a segment's."""
        table = self._table
        lost = np.zeros((len(table.segments), len(table.groups) + 1, len(by_subject)), np.int64)
        in_segment = self.segments != LEFT_OUT
        in_group = in_segment & (self.columns != LEFT_OUT)
        np.add.at(lost, (self.segments[in_segment], -1), by_subject.T[in_segment])
        np.add.at(lost, (self.segments[in_group], self.columns[in_group]), by_subject.T[in_group])
        return lost.transpose(2, 0, 1).reshape(-1, len(table.groups) + 1)

    def counted(self) -> Ints:
        """The decisions that the window holds, by time and subject."""
        people = self._table.by_time(self._table.people[:, 0])
        counted = np.zeros((len(people), len(self.subjects)), np.int64)
        is_there = (self.segments != LEFT_OUT) & (self.columns != LEFT_OUT)
        counted[:, is_there] = people[:, self.segments[is_there], self.columns[is_there]]
        return counted


def _with_likeliest(cell: Cell, model: Model) -> Cell:
    """The cell with its likeliest group, which bears a loss whose group is by probability."""
    values, name = dict(cell), model.probable_attribute
    if name is None or name in values or LIKELIEST not in values:
        return cell
    return (*cell, (name, [*model.probability_paths][int(values[LIKELIEST])]))


def _folded(key: GroupKey) -> GroupKey:
    return tuple(map(fold, key))


def _indexes(wanted: Sequence[GroupKey], among: Sequence[GroupKey]) -> Ints:
    index = {_folded(key): number for number, key in enumerate(among)}
    return np.array([index.get(_folded(key), LEFT_OUT) for key in wanted], np.int64)
