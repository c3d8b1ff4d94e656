"""Hashes whole columns. Stores hold these hashes, so they must never change.

A value is hashed as its text, so it keeps its hash when a column of numbers becomes one of text.
"""

from hashlib import blake2s

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrow import TEXT, from_numpy, from_texts, to_numpy
from fairgauge.read.columns import Column, is_given
from fairgauge.read.events.fingerprints import mixed

Hashes = NDArray[np.uint64]
_LETTERS_AT_ONCE = 2**18
"""Each takes some 30 bytes while it is hashed."""


def digest(*parts: object) -> int:
    """A hash of some settings or names."""
    text = msgspec.json.encode(parts, order="deterministic")
    return int.from_bytes(blake2s(text, digest_size=8).digest())


def as_part(name: str, hashes: Hashes) -> Hashes:
    """What some values add to their rows' hashes as the part of this name. Null adds nothing."""
    return mixed(hashes * np.uint64(digest(name) | 1))


def hash_column(column: Column, secret: int) -> Hashes:
    """Each value's hash under a secret, and 0 for null."""
    if isinstance(column, pa.DictionaryArray):
        by_code = np.append(hash_column(column.dictionary, secret), np.uint64(0))
        return by_code.take(to_numpy(column.indices, -1))
    texts = _as_texts(column) if isinstance(column, list) else column.cast(TEXT)
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8)
    letters = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]
    if len(letters) > _LETTERS_AT_ONCE and len(texts) > 1:
        halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        return np.concatenate([hash_column(half, secret) for half in halves])
    ends = ends - ends[0]
    lengths = np.diff(ends)
    # Each letter is multiplied by a random number for its place, which is a universal hash.
    weights = mixed(np.arange(lengths.max(initial=0) + 1, dtype=np.uint64) + np.uint64(secret))
    products = weights.take(np.arange(len(letters)) - np.repeat(ends[:-1], lengths))
    products *= letters
    sums = np.append(np.uint64(0), products.cumsum())
    hashes = mixed(np.diff(sums[ends]) + mixed(weights[lengths]))
    return np.where(is_given(texts), hashes, np.uint64(0))


def _as_texts(values: list[object]) -> pa.Array:
    """Values of several types, each spelt as Arrow spells it in a column of its own type."""
    floats = np.array([value for value in values if isinstance(value, float)], float)
    spelt_floats = iter(from_numpy(floats).cast(TEXT).to_pylist())

    def spelt(value: object) -> str | None:
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, float):
            return str(next(spelt_floats))
        return msgspec.json.encode(value, order="deterministic").decode()

    return from_texts([*map(spelt, values)])
