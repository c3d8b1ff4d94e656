"""The probabilities of a decision's groups: how a row holds them, and what it adds to the sums.

For each *term*, which is a number that a row has, the sums hold that number times each group's
probability. They are whole numbers, so they do not depend on the order of arrival.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.limits import MAX_PROBABLE_GROUPS

PROBABILITIES = "probabilities"
"""The part, as `Loss` names it."""
SUBJECT_PROBABILITIES = ",probabilities"
"""Their name among the attributes of a subject record. No attribute's name holds a comma."""
LIKELIEST = "(likeliest)"
"""An attribute of the cells of rows with probabilities: the index of the likeliest group."""
CERTAIN = 60_000
"""The probability 1. It fits in two bytes, and keeps four decimals exactly."""
GROUP_COLUMNS = tuple(f"group_{n}" for n in range(MAX_PROBABLE_GROUPS))
# Products of two probabilities are divided by this, so that a sum holds a trillion of them.
PRODUCT_DIVISOR = 600
# A value is rounded to nine decimals and cut into pieces of three digits, for the same reason.
_PIECE, _DECIMAL_PIECES, _PIECES = 1000, 3, 8
PIECE_WORTH = [float(_PIECE) ** (place - _DECIMAL_PIECES) for place in range(_PIECES)]
_KINDS, _PLACES = 8, 16


class Term(IntEnum):
    """The kinds of term. Stores hold these numbers. Each also has a key and a place."""

    OUTCOME = 0  # The place is an index in OUTCOMES.
    PROBABILITY = 1  # The place is the other group's index.
    CLASS = 2  # The key is a pair of a class and a label.
    SCORE = 3  # The key is a coarse bin, and the place is an index in OUTCOMES.
    COUNT = 4  # The key is a series of a value.
    PIECE = 5  # The same, and the place is that of the piece.

    def code(self, key: Any = 0, place: Any = 0) -> Any:
        """The one number that stands for a term of this kind, with its key and place."""
        return (key * _PLACES + place) * _KINDS + int(self)


def split_terms(codes: Ints) -> tuple[Ints, Ints, Ints]:
    """The kinds, the keys and the places of some terms' codes."""
    rest, kinds = np.divmod(codes, _KINDS)
    keys, places = np.divmod(rest, _PLACES)
    return kinds, keys, places


def pack(probabilities: Floats) -> list[str]:
    """Each row as the digit of its likeliest group, and then four hexadecimal digits a group.

    With that digit first, two rows sort as their likeliest groups do.
    """
    whole, width = np.rint(probabilities * CERTAIN).astype(">u2"), 4 * probabilities.shape[1]
    digits, firsts = whole.tobytes().hex(), whole.argmax(axis=1).tolist()
    return [f"{first}{digits[n * width : (n + 1) * width]}" for n, first in enumerate(firsts)]


def unpack(texts: Sequence[str | None]) -> Ints:
    """Packed probabilities by row and group, in parts of CERTAIN. A row without any has zeros."""
    groups = max((len(text) for text in texts if text), default=0) // 4
    if not groups:
        return np.zeros((len(texts), 0), np.int64)
    none = "0" * (1 + 4 * groups)
    # With a digit before it, the likeliest group's is a byte of its own, which is dropped.
    content = bytes.fromhex("0" + "0".join([text or none for text in texts]))
    rows = np.frombuffer(content, np.uint8).reshape(len(texts), -1)[:, 1:]
    return np.ascontiguousarray(rows).view(">u2").astype(np.int64)


def value_pieces(numbers: Floats) -> Iterator[tuple[int, Ints]]:
    """The places that are in use, each with its pieces."""
    fraction, whole = np.modf(np.abs(numbers))
    sign, place = np.where(numbers < 0, -1, 1), 0
    for part, count in ((np.rint(fraction * _PIECE**_DECIMAL_PIECES), _DECIMAL_PIECES), (whole, 5)):
        rest = part.astype(np.int64)
        for pieces_left in reversed(range(count)):
            if pieces_left:
                rest, piece = np.divmod(rest, _PIECE)
            else:
                piece = rest  # The last piece takes any carry.
            if piece.any():
                yield place, sign * piece
            place += 1
