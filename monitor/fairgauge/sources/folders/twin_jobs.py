"""Finds a job without ids that holds exactly the rows of an earlier one, wherever either wrote."""

from collections import Counter, defaultdict
from collections.abc import Generator, Sequence

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import StoreError
from fairgauge.sources.folders import names
from fairgauge.sources.folders.opening import Opener

_TELLING_BITS = 30
"""Two jobs of different people hold the same rows less than once in 2 to this power."""
_SUM_LIMIT = 2**64


def sum_of(prints: Ints) -> int:
    """A hash of some rows in any order. Those of a job's parts add up to the job's."""
    return int(prints.view(np.uint64).sum())


def _bits_in(prints: Ints) -> float:
    """How unlikely other people's rows are to be the same, if each kind's number is Poisson.

    >>> _bits_in(np.arange(20)) > _TELLING_BITS > _bits_in(np.arange(200) % 4)
    True
    """
    numbers = np.unique(prints, return_counts=True)[1]
    return float(np.log2(4 * np.pi * numbers).sum() / 2)


class TwinJobs:
    """The jobs of one poll that are new and ready, and those that were loaded before."""

    def __init__(self, opener: Opener, ready: Sequence[str]) -> None:
        self._opener = opener
        self._new_parts = defaultdict[str, list[str]](list)
        for name in ready:
            if job := names.job_of(name):
                self._new_parts[job].append(name)
        self._parts_by_sum: dict[int, list[str]] = {}
        if self._new_parts:
            self._add_loaded_jobs()

    def _add_loaded_jobs(self) -> None:
        parts, sums, has_ids = defaultdict[str, list[str]](list), Counter[str](), set()
        for name, load in self._opener.ledger.loads():
            has_ids.add(load.has_ids)
            if not load.has_ids and (job := names.job_of(name)):
                self._new_parts.pop(job, None)
                if not load.is_together:
                    parts[job].append(name)
                    sums[job] += load.sum_of_rows
        self._parts_by_sum = {sums[job] % _SUM_LIMIT: parts[job] for job in parts}
        if has_ids == {True} or len(self._new_parts) + len(parts) < 2:
            self._new_parts.clear()

    def twins_of(self, name: str) -> Generator[None, None, tuple[list[str], list[str]] | None]:
        """For a new job's first part: its parts and its twin's. It yields after each file."""
        if not self._new_parts or not (parts := self._new_parts.pop(names.job_of(name), None)):
            return None
        of_parts = []
        for part in parts:
            if (prints := self._prints_of(part)) is None:
                return None
            of_parts.append(prints)
            yield None
        if _bits_in(prints := np.hstack(of_parts)) < _TELLING_BITS:
            return None
        twin = self._parts_by_sum.setdefault(sum_of(prints), parts)
        return None if twin is parts else (parts, twin)

    def _prints_of(self, name: str) -> Ints | None:
        """A part's fingerprints, unless it has ids, was merely moved or cannot be read."""
        try:
            with self._opener.copies([name]) as (copy,):
                if copy.content in self._opener.gone_by_content:
                    return None
                if (file := self._opener.open([copy])).has_ids:
                    if not self._parts_by_sum:  # Then the other jobs are not worth reading twice.
                        self._new_parts.clear()
                    return None
                described = file.describe(lambda _: False)
                return described.prints if described else np.zeros(0, np.int64)
        except StoreError:
            raise
        except Exception:  # Its own load will meet that too, and deal with it.
            return None
