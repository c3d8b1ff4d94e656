"""One session for all the tests here, since Java takes long to start."""

import os

import pytest
from pyspark.sql import SparkSession

from support.servers import program
from support.spark import JARS, LOOPBACK, QUICK_JAVA

# Tests that start a Spark of their own run it without these, as users do.
_LESS_WORK = {
    # On so few rows, compiling a query takes longer than interpreting it.
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.python.daemon.module": "support.spark_daemon",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # Even with no UI, Spark keeps a thousand of each of these for it.
    "spark.sql.ui.retainedExecutions": "50",
    "spark.ui.retainedJobs": "50",
    "spark.ui.retainedStages": "50",
}


@pytest.fixture(scope="session")
def spark(root):
    program("java")
    os.environ.update(LOOPBACK)
    settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "3"}
    settings |= {"spark.driver.extraClassPath": f"{JARS}/*", "spark.log.level": "ERROR"}
    settings |= QUICK_JAVA | _LESS_WORK | {"spark.executorEnv.PYTHONPATH": str(root / "tests")}
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session
