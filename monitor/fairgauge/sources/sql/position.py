"""Where a poller stands in its table. This mark commits with the rows."""

import secrets
from datetime import date, datetime
from decimal import Decimal
from typing import Self

import msgspec

from fairgauge.sources.sql.cursors import Bound
from fairgauge.sources.sql.spelling import Conventions

POSITION = "position"
_KINDS = {
    "str": str,
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
}
_ROUND_IDS = 1000


class Layout(msgspec.Struct, frozen=True):
    """How a table is read. Each digest covers the settings whose change has one consequence."""

    selection: int = 0
    """Which rows there are. Those that a change leaves out were not deleted."""
    cursor: int = 0
    """The cursor and its type. After a change, its earlier values mean nothing."""
    reading: int = 0
    """What the rows are read as. After a change, all are compared again."""
    id_paths: dict[str, tuple[str, ...]] = {}
    """Each model's `fields.id`."""
    columns: tuple[str, ...] = ()
    """The columns that are read, as the configuration names them."""


class Position(msgspec.Struct):
    """All that a poller remembers, besides the rows that it has seen."""

    secret: int = msgspec.field(default_factory=lambda: secrets.randbits(63))
    """The key of the rows' hashes."""
    layout: Layout = Layout()
    is_loaded: bool = False
    """Whether the table has once been read to its end."""
    needs_rereading: bool = False
    """Whether the layout has changed since all rows were last compared."""
    has_other_rows: bool = False
    """Whether that change was one of the layout's `selection`."""
    reconciled_at: float = 0.0
    emptied_at: int = 0
    """The second after the table was last found to have none of its earlier rows."""
    edges: list[Bound] = []
    """Rising cursors that divide the table into ranges. A first load goes on from the last."""
    trail: list[tuple[float, Bound | None]] = []
    """Times, each with a cursor that rows written later lie above. Polls start at the first."""
    highest: float | None = None
    """The highest cursor taken, as a number. Times ahead of the clock are left out."""
    revision: int = 0
    """The last revision given, in microseconds."""
    rows_taken: int = 0
    conventions: Conventions = msgspec.field(default_factory=Conventions)
    mended: set[str] = set()
    """The retractions being corrected for which the rows that stay out have been booked as lost."""
    figures: dict[str, int] = {}

    def encode(self, cursor_is_personal: bool) -> bytes:
        """The mark. A cursor that is also an id is rounded if it is a number, and else left out.

        Without its cursors, a poller that starts reads the whole table once.
        """
        edges = [_encode_bound(edge, cursor_is_personal) for edge in self.edges]
        trail = [(time, _encode_bound(bound, cursor_is_personal)) for time, bound in self.trail]
        highest = self.highest
        if cursor_is_personal and highest is not None:
            highest = (highest // _ROUND_IDS + 1) * _ROUND_IDS
        saved = {"edges": [*filter(None, edges)], "trail": trail, "highest": highest}
        return msgspec.json.encode(msgspec.structs.replace(self, **saved), order="deterministic")

    @classmethod
    def decode(cls, mark: bytes) -> Self:
        position = msgspec.json.decode(mark, type=cls)
        position.edges = [*map(_decode_bound, position.edges)]
        position.trail = [(time, _decode_bound(bound)) for time, bound in position.trail]
        if any(bound is None for _, bound in position.trail):
            position.trail = []  # One reading of the whole table is enough.
        return position


def _encode_bound(bound: Bound | None, is_personal: bool) -> tuple[str, str] | None:
    kind = type(bound).__name__
    if is_personal and kind in ("int", "Decimal"):
        return "int", str(int(bound) // _ROUND_IDS * _ROUND_IDS)  # type: ignore[arg-type]
    return (kind, str(bound)) if kind in _KINDS and not is_personal else None


def _decode_bound(saved: tuple[str, str] | None) -> Bound | None:
    return None if saved is None else _KINDS[saved[0]](saved[1])  # type: ignore[operator]
