"""Numbers the distinct texts of a column, which costs as much as splitting the lines does."""

import numpy as np
import pyarrow as pa

from fairgauge.base.arrow import TEXT, from_numpy, to_numpy

_KEY_BYTES = 8
_SAMPLE_ROWS = 1000
_VIEW = np.dtype({"names": ["start"], "formats": ["u8"], "offsets": [4], "itemsize": 16})
"""Arrow's view of a short text holds its length, and then the text itself with zeros after it."""


def number_texts(texts: pa.StringArray) -> pa.Array:
    """Texts without nulls as a dictionary array, or as they are if they seem never to repeat.

    Arrow numbers integers far sooner than texts, so short texts are packed into integers first.
    """
    if len(texts.slice(0, _SAMPLE_ROWS).unique()) == _SAMPLE_ROWS:
        return texts.cast(TEXT)
    edges = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :][: len(texts) + 1]
    lengths = np.diff(edges)
    if (lengths == 1).all():  # As in most decisions and labels, whose bytes are their keys.
        keys = np.frombuffer(texts.buffers()[2], np.uint8)[edges[0] : edges[-1]]
        encoded = from_numpy(keys).dictionary_encode()
        values = encoded.dictionary.view(pa.binary(1)).cast(TEXT)
    elif lengths.max() >= _KEY_BYTES:
        encoded = texts.dictionary_encode()
        values = encoded.dictionary.cast(TEXT)
    else:
        views = texts.cast(pa.string_view())
        starts = np.frombuffer(views.buffers()[1], _VIEW, views.offset + len(views))["start"]
        keys = starts[views.offset :].copy()
        keys.view(np.uint8)[_KEY_BYTES - 1 :: _KEY_BYTES] = lengths
        encoded = from_numpy(keys).dictionary_encode()
        values = _unpacked(encoded.dictionary)
    return pa.DictionaryArray.from_arrays(encoded.indices, values, safe=False)


def _unpacked(keys: pa.UInt64Array) -> pa.Array:
    """The texts that are in some keys, each of which has its text's length in its last byte."""
    key_bytes = to_numpy(keys).view(np.uint8).reshape(-1, _KEY_BYTES)
    lengths = key_bytes[:, -1]
    ends = np.append(0, lengths.cumsum(dtype=np.int64))
    content = key_bytes[np.arange(_KEY_BYTES) < lengths[:, None]]
    return pa.Array.from_buffers(TEXT, len(keys), [None, pa.py_buffer(ends), pa.py_buffer(content)])
