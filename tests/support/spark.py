"""The settings of Spark in the tests."""

import sys
from pathlib import Path

JARS = Path(sys.prefix, "spark-kafka")
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
# On so few rows, Java's optimizing compiler costs more than it saves.
QUICK_JAVA = {
    f"spark.{process}.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    for process in ("driver", "executor")
}
