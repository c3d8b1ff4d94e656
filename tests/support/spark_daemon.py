"""The process from which the tests' shared Spark session forks its Python workers.

A worker collects garbage after every task. On a few rows, walking the loaded modules costs more
than the task does, so they are loaded once, here, and hidden from the collector.
"""

import gc

from pyspark import daemon

if __name__ == "__main__":
    import pyspark.worker  # noqa: F401

    import fairgauge.spark.job  # noqa: F401

    gc.freeze()
    daemon.manager()
