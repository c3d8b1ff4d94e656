"""The status page's tables of what became of the rows that were sent."""

from typing import NamedTuple

from fairgauge.base.times import parse_time
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.report.tables import DisplayRow, DisplayTable, figure_columns, word_columns
from fairgauge.workspace.accounts import AccountsRecord


class LedgerTables(NamedTuple):
    """Each model's ledger, and the rows that came under names that are not configured."""

    models: DisplayTable
    unconfigured: DisplayTable


def ledger_tables(accounts: AccountsRecord) -> LedgerTables:
    models = DisplayTable(
        word_columns("Model") + figure_columns("Arrived", "Counted", "Repeats", "Waiting", "Lost"),
        [
            DisplayRow([name, *(f"{rows:,}" for rows in ledger.values())])
            for name, ledger in accounts["ledgers"].items()
        ],
    )
    unconfigured = DisplayTable(
        word_columns("Name") + figure_columns("Rows", "The last"),
        [
            DisplayRow(
                [name["model"], f"{name['rows']:,}", format_moment(parse_time(name["last_at"]))]
            )
            for name in accounts["unconfigured_models"]
        ],
    )
    return LedgerTables(models, unconfigured)
