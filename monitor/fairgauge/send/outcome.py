"""What became of the rows that `fairgauge send` has sent, and why some were rejected."""

import re
from collections import Counter
from dataclasses import dataclass, field

_LINES_KEPT = 10
_KINDS_KEPT = 100


@dataclass
class Problem:
    """One kind of reason for which rows were rejected, with the first few of their lines."""

    reason: str
    rows: int = 0
    lines: list[int] = field(default_factory=list)


class Outcome:
    """What has become of the rows so far."""

    def __init__(self) -> None:
        self.counts = Counter(accepted=0, duplicates=0, rejected=0, parts_rejected=0)
        self.conflicts = 0
        self._problems: dict[str, Problem] = {}

    @property
    def problems(self) -> list[Problem]:
        """The problems, the commonest first. Reasons that differ only in their values are one."""
        return sorted(self._problems.values(), key=lambda problem: -problem.rows)

    def note(self, line: int, reason: str) -> None:
        """Add a line to the problem that its reason belongs to."""
        kind = re.sub(r"'.*?'|\d+", "", reason)
        if kind not in self._problems and len(self._problems) >= _KINDS_KEPT:
            kind = reason = "other reasons"
        problem = self._problems.setdefault(kind, Problem(reason))
        problem.rows += 1
        if len(problem.lines) < _LINES_KEPT:
            problem.lines.append(line)

    def reject(self, line: int, reason: str) -> None:
        self.counts["rejected"] += 1
        self.note(line, reason)

    def keep_in_part(self, line: int, reason: str) -> None:
        self.counts["parts_rejected"] += 1
        self.note(line, reason)
