"""What the status says about the rows of a table that are in a notable state."""

from collections.abc import Iterator, Mapping

from fairgauge.base.errors import quote

FIGURES = ("changed_in_place", "deleted", "label_nulled", "null_cursor", "set_back")


def remarks_on(figures: Mapping[str, int], cursor: str) -> Iterator[str]:
    if number := figures["deleted"]:
        yield (
            f"Rows deleted from the table since they were read: {number:,}. They stay counted; "
            "`fairgauge retract` or `erase` takes decisions out."
        )
    if number := figures["changed_in_place"]:
        yield (
            f"Rows that were changed while {quote(cursor)} stayed as it was: {number:,} at the "
            "last reconciliation. They are counted, but as late as `reconcile_every`."
        )
    if number := figures["label_nulled"]:
        yield (
            f"Rows whose label or actual has been set to null: {number:,}. Null never erases, so "
            "the earlier one stays counted."
        )
    if number := figures["null_cursor"]:
        yield (
            f"Rows whose {quote(cursor)} is null: {number:,}. They are counted, but a change to "
            "one may go unseen until the next reconciliation."
        )
    if number := figures["set_back"]:
        yield (
            f"Rows whose {quote(cursor)} has gone back, as after a restore: {number:,}. Their "
            "later version stays counted."
        )


def no_index_remark(cursor: str) -> str:
    return f"No index starts with {quote(cursor)}, so each poll scans the whole table. Add one."
