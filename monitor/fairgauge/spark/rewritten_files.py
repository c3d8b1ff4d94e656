"""Knows decisions without ids that come to a state again, in files that replace counted ones."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from fairgauge.base.errors import InputError
from fairgauge.spark.typed import MADE_UP_ID


def refuse_rewritten(kept: DataFrame, gone: list[int], new: DataFrame) -> None:
    """Refuse new rows that repeat the times of most decisions of a file that is gone.

    `gone` has the `sent` of each such file. Deleting old files, and adding others, passes.
    """
    lacks_id = sql.col("decision").isNotNull() & sql.col("id").rlike(MADE_UP_ID)
    files = kept.sparkSession.createDataFrame(pa.table({"sent": gone}))
    before = kept.where(lacks_id).join(sql.broadcast(files), "sent", "semi")
    if before.isEmpty():
        return
    old_times = before.groupBy("sent", "time").agg(sql.count("*").alias("old"))
    new_times = new.where(lacks_id).groupBy("time").agg(sql.count("*").alias("new"))
    by_file = old_times.join(new_times, "time", "left").fillna(0, "new").groupBy("sent")
    shares = by_file.agg((sql.sum(sql.least("old", "new")) / sql.sum("old")).alias("repeated"))
    if not shares.where("repeated > 0.5").isEmpty():
        raise InputError(
            "files of decisions have been rewritten or renamed since they were counted, and "
            "without ids their rows would count twice; count such a folder without --state, or "
            "afresh with a new one. If the new files hold other decisions, give --add"
        )
