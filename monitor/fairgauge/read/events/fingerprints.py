"""Hashes what each row holds, so that a copy gives the same however it was saved."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairgauge.base.arrays import Ints
from fairgauge.read.columns import NO_TIME, Column, read_rest, read_times, standard_numbers
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.header import loose
from fairgauge.read.values import is_nothing

_Bits = NDArray[np.uint64]
_FLAGS = {"true": 1.0, "false": 0.0}
DIGEST_LENGTH = 20


def fingerprints(raw: RawBatch, paths: Collection[str], times: Collection[str]) -> Ints:
    """A hash of each row's values at these paths. Stores hold them, so they must never change.

    An empty cell adds nothing, like an absent column.
    """
    total = np.zeros(len(raw), np.uint64)
    for path in raw.columns.keys() & paths:
        bits = _time_bits(raw[path]) if path in times else _value_bits(raw[path])
        total += np.where(bits == 0, np.uint64(0), mixed(bits ^ np.uint64(_text_bits(loose(path)))))
    return total.view(np.int64)


def mixed(bits: _Bits) -> _Bits:
    """The finalizer of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _text_bits(text: str) -> int:
    return int.from_bytes(hashlib.blake2s(text.encode(errors="replace"), digest_size=8).digest())


def _number_bits(numbers: NDArray[np.float64]) -> _Bits:
    """The bits of each number, inverted so that 0 is left for an empty cell."""
    return ~(numbers + 0.0).view(np.uint64)


def _bits_of(value: object) -> int:
    if is_nothing(value):
        return 0
    text = str(value).strip().casefold()
    try:
        return int(_number_bits(np.array([float(_FLAGS.get(text, text))]))[0])
    except ValueError:
        return _text_bits(text)


def _value_bits(column: Column) -> _Bits:
    is_number = ~np.isnan(numbers := standard_numbers(column))
    bits = np.where(is_number, _number_bits(numbers), np.uint64(0))
    return read_rest(column, bits, is_number, _bits_of, 0)[0]


def _time_bits(column: Column) -> _Bits:
    times = read_times("time", column)[0]
    return np.where(times == NO_TIME, np.uint64(0), ~times.view(np.uint64))


def earlier_copies(path: Path, digests: Collection[str]) -> Iterator[tuple[str, int]]:
    """The digests of the files that a text file starts with, each with its number of lines."""
    so_far = hashlib.sha256()
    with path.open("rb") as lines:
        for count, line in enumerate(lines, 1):
            text = line.rstrip(b"\r\n")
            for piece in (text, line[len(text) :]):
                so_far.update(piece)
                if (digest := so_far.hexdigest()[:DIGEST_LENGTH]) in digests:
                    yield digest, count
