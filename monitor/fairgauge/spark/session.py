"""The job's Spark session, and what differs between a classic one and Spark Connect."""

import os
import sys
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from fairgauge.base.errors import InputError

_CONNECT = "sc://"
# Over TCP, a worker that is sent much while it sends much can stall for good. A socket's path must
# be short, which that of a cluster's own temporary folder seldom is.
_UNIX_SOCKETS = {
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": "/tmp",
}
_LOCAL = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}
_USUAL_SHARDS = 200
_MOST_SHARDS = 2**16


def open_session(master: str | None) -> SparkSession:
    """Start or join a session. `master` is Spark's, or a Connect server's `sc://` address."""
    master = master or os.environ.get("SPARK_REMOTE")
    if master and master.startswith(_CONNECT):
        return _connect(master)
    # Under spark-submit this is already set, and the cluster's own Python is used.
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.appName("fairgauge").config("spark.log.level", "ERROR")
    builder = builder.config(map={**_UNIX_SOCKETS})
    if master:
        builder = builder.master(master)
    if (master or "").startswith("local") or not (master or "PYSPARK_GATEWAY_PORT" in os.environ):
        builder = builder.config(map={**_LOCAL})
    try:
        return builder.getOrCreate()
    except (PySparkException, Py4JJavaError):
        raise InputError("Spark did not start; it needs Java 17, and a valid --master") from None


def _connect(address: str) -> SparkSession:
    # No message repeats the address, which may hold a token.
    try:
        return SparkSession.builder.remote(address).getOrCreate()
    except ImportError:
        raise InputError("Spark Connect needs more: pip install 'pyspark[connect]'") from None
    except (PySparkException, ValueError):
        raise InputError("Spark Connect cannot be reached; give it as sc://HOST:PORT") from None


def is_connect(session: SparkSession) -> bool:
    """Whether it is a Spark Connect session, which has no `sparkContext` and no way into Java."""
    return type(session).__module__.startswith("pyspark.sql.connect")


def shard_count(session: SparkSession) -> int:
    """The number of shards: Spark's shuffle partitions, unless that is Databricks' `auto`."""
    setting = session.conf.get("spark.sql.shuffle.partitions") or ""
    return min(int(setting), _MOST_SHARDS) if setting.isdecimal() else _USUAL_SHARDS


def in_few_tasks(frame: DataFrame, together: str) -> DataFrame:
    """The frame in two tasks for each core. Rows with one value of `together` share a task.

    Connect does not tell how many cores there are, so there Spark merges small tasks by itself.
    """
    session: Any = frame.sparkSession
    if is_connect(session):
        return frame.repartition(together)
    return frame.repartition(2 * session.sparkContext.defaultParallelism, together)
