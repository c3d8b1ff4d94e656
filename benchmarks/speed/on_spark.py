"""The Spark job, beside `ingest` and beside Spark SQL that checks nothing."""

import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import harness
from harness import compare, new_project, require, show, stored_tally
from stream import ATTRIBUTES, Tally

_BY_HAND = """
SELECT sex, race, age, int(score >= 0.5) AS decision, label, date_trunc('hour', time) AS bucket,
    floor(100 * score) AS bin, count(*) AS n
FROM parquet.`{0}/decisions` LEFT JOIN parquet.`{0}/labels` USING (id) GROUP BY ALL
"""


def _generate(spark: Any, folder: Path, size: int) -> None:
    """A day of decisions with ids of 32 characters, and labels for half, in another order."""
    start = int(time.time()) - 86_400

    def pick(name: str, values: list[str]) -> str:
        listed = ", ".join(map(repr, values))
        return f"array({listed})[pmod(hash(id, '{name}'), {len(values)})] AS {name}"

    id_ = "md5(string(id)) AS id"
    spark.range(size).selectExpr(
        id_,
        f"timestamp_seconds({start} + id * {86_400 / size:.12f}) AS time",
        "double(pmod(hash(id), 10000) / 10000) AS score",
        *(pick(*pair) for pair in ATTRIBUTES.items()),
    ).write.parquet(str(folder / "decisions"))
    scattered = spark.range(size // 2).selectExpr(f"pmod(id * 982451653, {size}) AS id")
    scattered.selectExpr(id_, "pmod(hash(id, 1), 2) AS label").write.parquet(str(folder / "labels"))


def _by_hand(spark: Any, folder: Path) -> tuple[float, Tally]:
    start = time.perf_counter()
    rows = spark.sql(_BY_HAND.format(folder)).toArrow()
    seconds, tally = time.perf_counter() - start, Counter[tuple[Any, ...]]()
    for row in rows.select([*ATTRIBUTES, "decision", "label", "n"]).to_pylist():
        *key, n = row.values()
        tally[tuple(key)] += n
    return seconds, tally


def _ingest(folder: Path) -> float:
    with new_project() as project:
        command = *harness.FAIRGAUGE, "ingest", "-c", project.config
        return sum(harness.run(*command, folder / name).seconds for name in ("decisions", "labels"))


def counting(scale: float) -> None:
    """The smallest size warms Spark up, and is the one at which `ingest` is quickest."""
    from pyspark.sql import SparkSession

    from fairgauge.spark.job import RunOptions, run_job

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.memory": "6g",
        "spark.log.level": "ERROR",
        "spark.python.unix.domain.socket.enabled": "true",
    }
    settings["spark.ui.showConsoleProgress"] = "false"
    rates = []
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
        for size in (int(n * scale) for n in (1e6, 5e6, 50e6)):
            with tempfile.TemporaryDirectory() as name, new_project() as project:
                _generate(spark, folder := Path(name), size)
                seconds, right = _by_hand(spark, folder)
                start, sources = time.perf_counter(), (f"{name}/decisions", f"{name}/labels", None)
                run_job(spark, RunOptions(project.config, None, sources))
                rates.append(1.5 * size / (time.perf_counter() - start))
                require("The Spark job", stored_tally(project), right)
                by_hand = 1.5 * size / seconds
                show(f"{size:,} decisions", f"{rates[-1]:,.0f} events/s; by hand {by_hand:,.0f}")
                if len(rates) == 1:
                    ingest = 1.5 * size / _ingest(folder)
    compare("Spark, the largest size", rates[2], "ingest of the smallest", ingest)
    compare("The same", rates[2], "Spark SQL by hand", by_hand)
    compare("The same", rates[2], "its rate at a tenth of the size", rates[1])
