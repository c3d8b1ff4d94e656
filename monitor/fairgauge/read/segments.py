"""The columns whose names say how or for what people applied, and not who they are."""

import re
from collections.abc import Iterable

from fairgauge.read.tables.header import loose

_SEGMENTS = (r"(.*[._])?channel(_type|_name)?", r"(.*[._])?product(_type|_line|_name)?")
"""Places are not among them: comparing only neighbours would hide a gap that goes by place."""


def segment_columns(columns: Iterable[str]) -> list[str]:
    """Those that a search could look inside, the likeliest first."""
    names = {column: loose(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)) for column in columns}
    return [column for each in _SEGMENTS for column in names if re.fullmatch(each, names[column])]
