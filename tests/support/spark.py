"""The settings of Spark in the tests."""

import os
import sys
import tomllib
from pathlib import Path

import pytest

from support.servers import QUICK_START, program

JARS = Path(sys.prefix, "spark-kafka")
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
# Java gives its quick compiler 48 MB for code, which a few runs of the job fill.
_JAVA_OPTIONS = " ".join([*QUICK_START, "-XX:ReservedCodeCacheSize=256m", "-Xmn256m"])
QUICK_JAVA = {
    f"spark.{process}.extraJavaOptions": _JAVA_OPTIONS for process in ("driver", "executor")
}
FLOOR = Path(sys.prefix, "spark-floor")
_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.shuffle.partitions": "3",
    "spark.driver.extraClassPath": f"{FLOOR}/delta/*",
}


def on_the_floor(root):
    """The lowest Spark that fairgauge allows, and the environment of a Python that runs it.

    It has Delta, whose releases lag behind Spark's.
    """
    program("java")
    if not (FLOOR / ".done").exists():
        pytest.skip("`make test` fetches the lowest Spark, and Delta")
    extras = tomllib.loads((root / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    settings = " ".join(f"--conf '{key}={value}'" for key, value in (QUICK_JAVA | _DELTA).items())
    return extras["spark"][0].partition(">=")[2], os.environ | LOOPBACK | {
        "PYTHONPATH": os.pathsep.join([str(FLOOR), str(root / "monitor")]),
        "SPARK_HOME": str(FLOOR / "pyspark"),
        "PYSPARK_SUBMIT_ARGS": f"{settings} pyspark-shell",
    }
