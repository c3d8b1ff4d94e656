"""What `send` and the service say to each other about a file, before its rows are sent."""

from typing import Annotated

import msgspec

from fairgauge.base.arrays import Ints
from fairgauge.base.times import ALL_TIME
from fairgauge.counts.file_plan import NewFile
from fairgauge.counts.file_rows import Span

ROWS_IN_A_REQUEST = 40_000
"""As base64, their fingerprints and times stay under the 1 MiB that a proxy passes."""
MOST_ROWS = 100_000_000
_Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{20,32}\Z")]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=1000, pattern=r"^[^\0]*\Z")]
_Time = Annotated[float, msgspec.Meta(ge=ALL_TIME[0], le=ALL_TIME[1])]
_Row = Annotated[int, msgspec.Meta(ge=0, le=MOST_ROWS)]


class FileNotice(msgspec.Struct, forbid_unknown_fields=True):
    """The body of `POST /v1/files`. A long file takes several, with the same `upload`."""

    upload: _Digest
    digest: _Digest
    name: _Name
    models: list[_Name]
    span: tuple[_Time, _Time, _Time, _Time]
    id_columns: list[_Name]
    add: bool = False
    rows: _Row = 0
    """How many fingerprints there are in all."""
    first: _Row = 0
    prints: bytes = b""
    """For each row its fingerprint and its time, in 8 bytes each."""
    asks_only: bool = False
    """The answer is only whether a file without ids was loaded over some of its span."""
    finished: list[_Digest] | None = None
    """Once all the rows are delivered: the `finishes` of the answer."""

    def file(self, models: tuple[str, ...], prints: Ints) -> NewFile:
        """The file that it describes. `prints` holds each row's fingerprint and then its time."""
        span, id_columns = Span(*self.span), (*self.id_columns,)
        return NewFile(self.digest, self.name, models, span, id_columns, prints[::2], prints[1::2])


class FileAnswer(msgspec.Struct):
    """A `LoadPlan`, for the sender. The arrays are packed."""

    digests: tuple[str, ...]
    origins: str
    numbers: str
    is_due: str
    notice: str | None
    finishes: list[str]
