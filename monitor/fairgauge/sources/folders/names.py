"""What a file's path below the folder says: its kind, its job, its day and its turn."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from fairgauge.read.object_stores import ListedFile
from fairgauge.read.tables.part_names import is_passed_over
from fairgauge.read.tables.table import folder_columns

Kind = Literal["data", "unsupported", "unsure", "nothing"]
"""A file that is `unsure` is read if it holds events, and is no loss if it does not."""

TEXT_ENDINGS = {".csv", ".tsv", ".jsonl", ".ndjson", ".json"}
WORKBOOK_ENDINGS = {".xlsx", ".xlsm", ".xls", ".ods"}
PARQUET_ENDINGS = {".parquet", ".pq"}
DATA_ENDINGS = {*PARQUET_ENDINGS, *TEXT_ENDINGS, *WORKBOOK_ENDINGS}
_UNSUPPORTED = re.compile(
    r"\.(avro|orc|feather|arrow|zip|7z|tar|tgz|bz2|xz|zst|lz4|snappy|gpg|pgp)"
)
_NO_DATA = re.compile(
    # Files that are still being written, and backups.
    r"^~\$|~$|_\$folder\$$|\.(tmp|temp)([._-]|$)"
    r"|\.(part|partial|filepart|crdownload|inprogress|pending|uploading|swp|lock|bak|_copying_)$"
    r"|\.(csv|json|jsonl|parquet|gz)\.(?!20\d{6})[0-9a-f]{8}$"  # AWS's downloads
    # What comes with data.
    r"|\.(crc|md5|sha1|sha256|sig|done|ok|ready|md|pdf|html|docx|png|jpg|py|sql|sh|ya?ml)$"
)
_ABOUT_THE_DATA = re.compile(r"readme|manifest|metadata|schema")
_SPARK_JOB = re.compile(
    r"part-(?:[mr]-)?\d+-(?:tid-\d+-)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_ONE_OF_MANY = re.compile(r"(\d+)[-_]of[-_](\d+)")
_PART_NUMBERS = (
    _ONE_OF_MANY,
    re.compile(r"(?:\d+_)?(?<![a-z])part[-_.]?(?:[mr]-)?\d{1,7}(?![0-9a-z]|-\d\d-\d\d\b)"),
    re.compile(r"^\d{6}_\d+"),  # Hive
    re.compile(r"(?<=^[0-9a-f]{32})-\d+(?=\.)"),  # Arrow
    re.compile(r"^data_\d{1,3}(?:_\d+_\d+\.|\.parquet)"),  # Snowflake and DuckDB
    re.compile(r"(?<!\d)0{6}\d{6}(?!\d)"),  # BigQuery
)
_DATE = re.compile(
    r"(?<![0-9a-f])(20\d\d)(?:(?:[-_./]|/month=)(\d\d?)(?:[-_./]|/day=)(\d\d?)(?!\d)|(\d\d)(\d\d))"
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_DATE_WITH_YEAR_LAST = re.compile(r"(?<!\d)\d\d?[-_.]?\d\d?[-_.]?20\d\d(?!\d)")
_NUMBER = re.compile(r"\d+")


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def last_name(name: str) -> str:
    return name.rpartition("/")[2]


def folders_above(name: str) -> list[str]:
    """A file's folder and each one above it, up to the source's own, which is "".

    >>> folders_above("log/day=1/a.csv")
    ['log/day=1', 'log', '']
    """
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in reversed(range(len(parts)))]


def columns_in(name: str) -> dict[str, str | None]:
    """The columns that a file's folders give its rows."""
    return folder_columns(name.split("/")[:-1])


def ending(name: str) -> str:
    """The ending that gives a file's format, whether or not it is gzipped."""
    _, dot, after = last_name(name).lower().removesuffix(".gz").rpartition(".")
    return f".{after}" if dot else ""


def printable(name: str) -> str:
    """A name as text that can be stored and shown. A file's may be any bytes."""
    if name.isprintable():
        return name
    return "".join(character if character.isprintable() else "?" for character in name)


def kind_of(name: str) -> Kind:
    last = last_name(name).lower()
    if is_passed_over(name) or _NO_DATA.search(last):
        return "nothing"
    if _UNSUPPORTED.fullmatch(ending(name)):
        return "unsupported"
    if describes_data(name):
        return "unsure"
    return "data" if ending(name) in DATA_ENDINGS or job_of(name) else "unsure"


def promises_rows(name: str) -> bool:
    """Whether an empty file of this name is an export that has failed, or has yet to begin.

    That is one with a date or a number. A job's tasks that get no rows leave empty parts.

    >>> [promises_rows(name) for name in ("2026-03-01.csv", "day=1/part-0.csv", "notes.csv")]
    [True, False, False]
    """
    return kind_of(name) == "data" and not job_of(name) and _NUMBER.search(name) is not None


def describes_data(name: str) -> bool:
    return _ABOUT_THE_DATA.search(last_name(name).lower()) is not None


def spark_job_of(name: str) -> str:
    """The id that Spark gives all the files of one job, in whatever folder. Otherwise ""."""
    found = _SPARK_JOB.match(last_name(name))
    return found[1] if found else ""


def job_of(name: str) -> str:
    """A text that the parts of one job share, or "" if the file is not named as a part.

    >>> job_of("day=1/part-0.csv") == job_of("day=1/part-17.csv") != job_of("day=2/part-0.csv")
    True
    >>> job_of("export-17.csv"), job_of("part-2026-03-01.csv")
    ('', '')
    """
    if spark_job := spark_job_of(name):
        return spark_job
    for pattern in _PART_NUMBERS:
        without_number, found = pattern.subn("#", last_name(name).lower(), 1)
        if found:
            return f"{folder_of(name)}/{without_number}"
    return ""


def company_of(name: str) -> str:
    """A text that files share if they wait for each other, or "".

    It is wider than the job: a day's parts in `sex=F` and in `sex=M` are in one company.
    """
    if spark_job := spark_job_of(name):
        return spark_job
    folders = name.split("/")[:-1]
    plain = "/".join(folder for folder in folders if "=" not in folder)
    if job := job_of(name):
        return f"{plain} {day_in(name)} {last_name(job)}"
    if any("=" in folder for folder in folders):
        return f"{plain} {day_in(name)} {last_name(name)}"
    return ""


def parts_promised(name: str) -> int:
    """The number of parts that a name such as `log-00002-of-00008.csv` gives, or 0."""
    found = _ONE_OF_MANY.search(last_name(name).lower())
    return int(found[2]) if found else 0


def day_in(name: str) -> float | None:
    """The start of the last day that a path names, with its year first, in UTC.

    >>> day_in("year=2026/month=3/day=1/a.csv") == day_in("log-20260301.csv") == 1772323200
    True
    """
    for found in reversed([*_DATE.finditer(_UUID.sub("", name.lower()))]):
        year, month, day = (int(number) for number in found.groups() if number)
        try:
            return datetime(year, month, day, tzinfo=UTC).timestamp()
        except ValueError:
            continue
    return None


def pattern_of(name: str) -> str:
    """A path without its numbers and random ids, which the files of one series share."""
    return _NUMBER.sub("#", _UUID.sub("#", name.lower()))


def in_order_of_writing(files: Iterable[ListedFile]) -> list[ListedFile]:
    """Files that were found together, in the order in which they most likely came to be.

    Copying scrambles the times of files, so days and numbers in their names come first.
    """
    ordered = sorted(
        files, key=lambda file: (day_in(file.name) or file.modified, file.modified, file.name)
    )
    series = defaultdict[str, list[int]](list)
    for place, file in enumerate(ordered):
        if day_in(file.name) is not None or not _DATE_WITH_YEAR_LAST.search(file.name):
            series[_NUMBER.sub("#", file.name)].append(place)
    for places in series.values():
        by_number = sorted((ordered[place] for place in places), key=_numbers_in)
        for place, file in zip(places, by_number, strict=True):
            ordered[place] = file
    return ordered


def _numbers_in(file: ListedFile) -> list[int]:
    return [int(number) for number in _NUMBER.findall(file.name)]
