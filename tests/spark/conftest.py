"""One session for all the tests here, since Java takes long to start."""

import os

import pytest
from pyspark.sql import SparkSession

from support.servers import program
from support.spark import JARS, LOOPBACK, QUICK_JAVA


@pytest.fixture(scope="session")
def spark():
    program("java")
    os.environ.update(LOOPBACK)
    settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "3"}
    settings |= {"spark.driver.extraClassPath": f"{JARS}/*", "spark.log.level": "ERROR"}
    settings |= QUICK_JAVA
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session
