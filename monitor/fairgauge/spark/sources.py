"""What the command reads: files and tables."""

from pathlib import PurePosixPath

from pyspark.sql import DataFrame, SparkSession

from fairgauge.base.errors import InputError

TABLE = "table:"
_DELIMITERS = ",;\t|"


def read_source(session: SparkSession, source: str) -> DataFrame:
    if source.startswith(TABLE):
        return session.table(source.removeprefix(TABLE))
    return _files(session, source)


def _files(session: SparkSession, path: str) -> DataFrame:
    read = session.read
    listed = read.format("binaryFile").option("recursiveFileLookup", True).load(path).inputFiles()
    if not listed:
        raise InputError(f"{path}: holds no files")
    ending = PurePosixPath(min(listed).lower().removesuffix(".gz")).suffix
    read = session.read
    if ending in (".json", ".jsonl", ".ndjson"):
        return read.option("primitivesAsString", True).json(path)
    if ending not in (".csv", ".tsv", ".txt"):
        return read.parquet(path)
    header = read.text(path).first()
    delimiter = max(_DELIMITERS, key=(header[0] if header else "").count)
    # Each file's header is checked, since Spark would otherwise match columns by their place.
    return session.read.csv(path, sep=delimiter, header=True, escape='"', enforceSchema=False)
