"""Joins and counts on Apache Spark, for volumes past one store's write rate. See docs/spark.md.

Start with job.py, which is one run of the command. It opens its sources (sources.py, following.py),
checks them (inputs.py), reads them to typed rows (typed.py), joins and counts those (counting.py,
joining.py), and delivers the counts (publishing.py). With `--state`, state.py keeps the typed rows
between runs, and only the buckets that changed are counted again.
"""

from fairgauge.spark.counting import count
from fairgauge.spark.publishing import publish

__all__ = ["count", "publish"]
