"""The one way from what a user named to something that a `Table` can read more than once."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairgauge.base.errors import InputError
from fairgauge.read.object_stores import ObjectFolder, is_url, local_copy
from fairgauge.read.tables.arrow_frames import arrow_frame, is_arrow_frame
from fairgauge.read.tables.named_file import NamedFile
from fairgauge.read.tables.pipes import copy_of_pipe, is_pipe, pipe_name


@contextmanager
def open_file(path: str | os.PathLike[str]) -> Iterator[NamedFile]:
    """A file, a folder, a pipe or an object store's URL. Any copy lasts until the block ends."""
    if isinstance(path, str) and is_url(path):
        url = ObjectFolder(path).url
        with local_copy(url) as copy:
            yield NamedFile(copy, url, copy.name)
    elif is_pipe(local := Path(path)):
        try:
            pipe = local.open("rb")
        except OSError as error:
            raise InputError(f"{local}: cannot be read: {error.strerror}") from None
        with pipe, copy_of_pipe(pipe, pipe_name(local)) as file:
            yield file
    else:
        yield NamedFile.of(path)


@contextmanager
def open_data(data: Any) -> Iterator[Any]:
    """What `open_file` takes, or a frame. Whatever needs no opening is handed on as it is."""
    if isinstance(data, str | os.PathLike):
        with open_file(data) as file:
            yield file
    elif is_arrow_frame(data):
        with tempfile.TemporaryFile() as scratch:
            yield arrow_frame(data, scratch)
    else:
        yield data
