"""Standard input and other pipes, copied to a file, since a table is read more than once."""

import gzip
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fairgauge.base.errors import InputError
from fairgauge.read.tables.named_file import NamedFile

STANDARD_INPUT = "standard input"
_DESCRIPTOR = re.compile(r"/dev/stdin|/(dev|proc/\w+)/fd/\d+")
_START_BYTES = 2**16
_GZIP = b"\x1f\x8b"
_BINARY_ENDINGS = {b"PAR1": ".parquet", b"PK\x03\x04": ".xlsx", b"\xd0\xcf\x11\xe0": ".xls"}
_OTHER_PACKINGS = {b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\0": "xz", b"BZh91AY": "bzip2"}
_BYTE_ORDER_MARK = b"\xef\xbb\xbf\xff\xfe"
_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\]])')
_JSON_LINE = re.compile(rb'\s*\{\s*".*\}\s*')
_LINES_TRIED = 5
_DRAWN_TABLE = re.compile(rb"(.*\n)?[-+]*-\+-[-+]*\r?\n")


def is_pipe(path: Path) -> bool:
    """Whether a path is a named pipe, or stands for an open file as `<(...)` does."""
    return bool(_DESCRIPTOR.fullmatch(str(path))) or path.is_fifo()


def pipe_name(path: Path) -> str:
    """A pipe's name, unless that is only a number which the shell chose."""
    if str(path) == "/dev/stdin":
        return STANDARD_INPUT
    return "a pipe" if _DESCRIPTOR.fullmatch(str(path)) else path.name


@contextmanager
def copy_of_pipe(pipe: IO[bytes], name: str) -> Iterator[NamedFile]:
    """All that a pipe gives, in a temporary file whose ending says what its first bytes show."""
    if pipe.isatty():
        raise InputError(f"{name} is a terminal; pipe the rows into this command, or name a file")
    with tempfile.TemporaryDirectory(prefix="fairgauge-") as folder:
        copy = Path(folder, "rows")
        try:
            with copy.open("wb") as target:
                shutil.copyfileobj(pipe, target)
            copy = _with_ending(copy, name)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{name}: cannot be read: {error}") from None
        except OSError as error:
            raise InputError(
                f"{name}: cannot be copied to {tempfile.gettempdir()}: {error.strerror}; TMPDIR "
                "names another folder"
            ) from None
        yield NamedFile(copy, name, name, is_pipe=True)


def _with_ending(copy: Path, name: str) -> Path:
    with copy.open("rb") as file:
        start = file.read(_START_BYTES)
    if is_packed := start.startswith(_GZIP):
        with gzip.open(copy) as unpacked:
            start = unpacked.read(_START_BYTES)
    ending = next((e for mark, e in _BINARY_ENDINGS.items() if start.startswith(mark)), None)
    if ending is None:
        ending = _text_ending(start, name)
        return copy.rename(copy.with_suffix(f"{ending}.gz" if is_packed else ending))
    if is_packed:  # These formats are read from their end.
        packed = copy.rename(copy.with_suffix(".gz"))
        with gzip.open(packed) as unpacked, copy.open("wb") as target:
            shutil.copyfileobj(unpacked, target)
        packed.unlink()
    if ending == ".xlsx" and zipfile.is_zipfile(copy):
        ending = _workbook_ending(copy, name)
    return copy.rename(copy.with_suffix(ending))


def _text_ending(start: bytes, name: str) -> str:
    for mark, program in _OTHER_PACKINGS.items():
        if start.startswith(mark):
            raise InputError(f"{name}: is packed with {program}; pipe it through `{program} -d`")
    # Without its zeros, ASCII in UTF-16 looks as it does in UTF-8.
    text = start.replace(b"\0", b"").lstrip(_BYTE_ORDER_MARK)
    if not text.strip() and len(start) < _START_BYTES:
        raise InputError(f"{name} is empty; check that the command before this one worked")
    if _DRAWN_TABLE.match(text):
        raise InputError(
            f"{name}: is a table drawn for people; give psql --csv, or mysql --batch, or use --sql"
        )
    # JSON Lines may start with a line that is cut off, or is no JSON.
    lines = text.split(b"\n", _LINES_TRIED)[:_LINES_TRIED]
    is_json = 2 * sum(bool(_JSON_LINE.fullmatch(line)) for line in lines) > len(lines)
    return ".jsonl" if is_json or _JSON.match(text) else ".csv"


def _workbook_ending(copy: Path, name: str) -> str:
    try:
        with zipfile.ZipFile(copy) as archive:
            members = archive.namelist()
    except zipfile.BadZipFile as error:
        raise InputError(f"{name}: cannot be read: {error}") from None
    if "xl/workbook.xml" in members:
        return ".xlsx"
    if "content.xml" in members:
        return ".ods"
    raise InputError(f"{name}: is a zip archive; unpack it, and give the file that it holds")
