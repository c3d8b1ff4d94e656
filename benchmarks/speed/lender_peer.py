"""DuckDB on the lender's raw log: the yardstick, and the check of fairgauge's answers."""

import math
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

import harness
from fairgauge.base.times import parse_time
from harness import require
from lender_log import THRESHOLD
from lender_stores import YEAR, Contents

Record = dict[str, Any]
"""A group or a verdict, as fairgauge gives it in JSON."""
_OUTCOMES = "tp", "fp", "tn", "fn"


class DuckDB:
    """The last year of a store's decisions as Parquet, and for the checks the year before it."""

    def __init__(self, contents: Contents, folder: Path) -> None:
        folder.mkdir()
        self._logs, self._last_year = folder / "*.parquet", folder / "last-year.parquet"
        year_ago = contents.end - YEAR
        decisions = contents.log.between(year_ago, contents.end)
        self._decisions = len(decisions)
        pq.write_table(decisions, self._last_year)
        earlier = contents.log.between(max(contents.start, year_ago - YEAR), year_ago)
        pq.write_table(earlier, folder / "earlier.parquet")
        self._answers: dict[tuple[object, ...], dict[tuple[str, ...], Record]] = {}

    def recount(self) -> harness.Run:
        script = harness.PEERS / "duckdb_recount.py"
        run = harness.run(harness.peers_python(), script, self._last_year)
        require("DuckDB", run.answer["decisions"], self._decisions)
        return run

    def groups(self, by: list[str], start: float, end: float) -> dict[tuple[str, ...], Record]:
        """Each group's outcomes and AUC in a period, by its values of the attributes in `by`."""
        question = start, end, *by
        if question not in self._answers:
            command = harness.peers_python(), harness.PEERS / "duckdb_groups.py"
            rows = harness.run(*command, self._logs, THRESHOLD, *question).answer["groups"]
            self._answers[question] = {tuple(row[name] for name in by): row for row in rows}
        return self._answers[question]

    def check_groups(self, groups: list[Record], by: list[str], start: float, end: float) -> None:
        answer = {tuple(g["group"][name] for name in by): _outcomes(g) for g in groups}
        right = {values: _outcomes(row) for values, row in self.groups(by, start, end).items()}
        require("/v1/groups", answer, right)

    def check_verdicts(self, what: str, verdicts: list[Record]) -> None:
        """Require each verdict's figures for its period. An `unknown` would be quick, and fails."""
        for verdict in verdicts:
            require(f"{what} ({verdict['summary']})", verdict["status"] == "unknown", False)
            by, period = verdict["by"], (parse_time(verdict["from"]), parse_time(verdict["to"]))
            right = self.groups(by, *period)[tuple(verdict["group"][name] for name in by)]
            if verdict["metric"] == "auc":
                require(what, math.isclose(verdict["value"], right["auc"]), True)
            else:
                require(what, (verdict["count"], verdict["size"]), selected_and_size(right))


def _outcomes(group: Record) -> list[int]:
    return [group[name] for name in _OUTCOMES]


def selected_and_size(group: Record) -> tuple[int, int]:
    return group["tp"] + group["fp"], sum(_outcomes(group))
