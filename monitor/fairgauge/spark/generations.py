"""Reads and writes a state's generations of typed rows, and says which bucket a row is in."""

from collections.abc import Collection

from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import DoubleType, StructField, StructType

from fairgauge.spark.state_folder import StateFolder
from fairgauge.spark.typed import Job

GENERATION = "generation"
IS_DATED = "(decision IS NOT NULL OR undecided IS NOT NULL OR lost IS NOT NULL)"
"""Holds for the rows that can be counted, or lost, in the bucket of their own time."""
IS_RECORD = "known IS NOT NULL"
"""Holds for subject records."""


class Generations:
    """A state's typed rows. A generation is a folder of Parquet files that is written once."""

    def __init__(self, session: SparkSession, folder: StateFolder, job: Job) -> None:
        self.session, self._folder = session, folder
        self.schema = from_arrow_schema(job.for_spark)
        length = job.model.bucket
        self._bucket = f"(time - pmod(time, {length * 10**6})) div {10**6}"

    @property
    def bucket(self) -> Column:
        """The start of the bucket of a row's time."""
        return sql.expr(self._bucket).alias("bucket")

    def in_buckets(self, starts: Collection[int]) -> Column:
        """Whether a row is dated in one of these buckets."""
        listed = ", ".join(map(str, starts))
        return sql.expr(f"{IS_DATED} AND {self._bucket} IN ({listed})" if starts else "false")

    def needed_for(self, buckets: Collection[int], rows: DataFrame, kept: DataFrame) -> DataFrame:
        """The `rows` that these buckets are counted from. `kept` is all that the state holds.

        Subject records are not among them.
        """
        is_inside = self.in_buckets(buckets)
        with_id = rows.join(kept.where(is_inside).select("id"), "id", "semi")
        without_id = rows.where(sql.col("id").isNull() & is_inside)
        return with_id.unionByName(without_id).select(*rows.columns)

    def read(self, *names: str, schema: StructType | None = None) -> DataFrame:
        """The rows of some generations. With no names, it is a frame without rows."""
        schema = schema or self.schema
        if not names:
            nulls = (sql.lit(None).cast(column.dataType).alias(column.name) for column in schema)
            return self.session.range(0).select(*nulls)
        reader = self.session.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)
        return reader.schema(schema).parquet(*map(self._folder.pattern_of, names))

    def read_named(self, *names: str) -> DataFrame:
        """The rows of some generations, with each one's generation in the column GENERATION."""
        folders = sql.split("_metadata.file_path", "/")
        return self.read(*names).withColumn(GENERATION, sql.element_at(folders, -2))

    def read_first_format(self, name: str, written_at: float) -> DataFrame:
        """Read a generation of format 1, whose revisions were floats and which had no `sent`."""
        floats = StructField("revision", DoubleType())
        schema = StructType(
            [floats if column.name == "revision" else column for column in self.schema]
        )
        columns = {"revision": sql.col("revision").cast("string")}
        columns["sent"] = sql.lit(round(written_at * 1e6)).cast("long")
        return self.read(name, schema=schema).withColumns(columns)

    def write(self, rows: DataFrame) -> tuple[str, int]:
        """Write the rows as a new generation, and return its name and its number of rows."""
        name, observation = self._folder.new_generation(), Observation()
        rows.observe(observation, sql.count("*").alias("rows")).write.parquet(
            self._folder.path_of(name)
        )
        return name, observation.get["rows"]
