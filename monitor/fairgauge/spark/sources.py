"""What the command reads besides topics: folders of files, and tables whose rows can change."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.sql import DataFrame, SparkSession

from fairgauge.base.errors import InputError, quote
from fairgauge.spark.listing import File, list_files, root_depth
from fairgauge.spark.managed_tables import delta_table, refuse_managed
from fairgauge.spark.parquet_files import read_parquet
from fairgauge.spark.text_files import PACKED, read_text

TABLE = "table:"
_KINDS = {
    "CSV": (".csv", ".tsv", ".txt"),
    "JSON": (".json", ".jsonl", ".ndjson"),
    "workbook": (".xlsx", ".xlsm", ".xls", ".ods"),
}
_PARQUET = "Parquet"
"""Any other file, since Hive gives its Parquet files no ending."""


@dataclass(frozen=True)
class ChangingTable:
    """A table of a catalog, or a Delta folder. Its rows can be changed and deleted."""

    frame: DataFrame


@dataclass(frozen=True)
class FileSource:
    """A file, a folder or a pattern, as it was when it was listed."""

    session: SparkSession
    files: list[File]
    depth: int = 0
    """How many of the folders above each file are the source's own path."""

    @property
    def is_parquet(self) -> bool:
        return bool(self.files) and _kind(self.files[0]) == _PARQUET

    def read(self, files: Sequence[File], deciding: Collection[str] = ()) -> DataFrame:
        """Some of its files, for `as_inputs`. The frame has the columns FILE and BLOCK.

        `deciding` names the columns that can hold a decision.
        """
        if self.is_parquet:
            return read_parquet(self.session, files, self.depth, deciding)
        return read_text(self.session, files, self.depth)


def open_source(session: SparkSession, source: str) -> FileSource | ChangingTable:
    if source.startswith(TABLE):
        return ChangingTable(session.table(source.removeprefix(TABLE)))
    if (delta := delta_table(session, source)) is not None:
        return ChangingTable(delta)
    if (files := list_files(session, source)) is None:
        raise InputError(f"{source}: no such file or folder")
    if not files:
        return FileSource(session, [])
    depth = root_depth(source, files[0])
    refuse_managed(session, source, depth, files)
    examples = {_kind(file): PurePosixPath(file.path).name for file in files}
    if len(examples) > 1:
        listed = " and ".join(map(quote, sorted(examples.values())))
        raise InputError(f"{source}: a folder's parts must be of one kind, unlike {listed}")
    if "workbook" in examples:
        raise InputError(f"{source}: Spark reads no workbook; save it as CSV, or use `ingest`")
    return FileSource(session, files, depth)


def _kind(file: File) -> str:
    ending = PurePosixPath(PACKED.sub("", file.path.lower())).suffix
    return next((kind for kind, endings in _KINDS.items() if ending in endings), _PARQUET)
