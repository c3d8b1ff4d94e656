"""Joins and counts on Apache Spark, for volumes past one store's write rate. See docs/spark.md."""

from fairgauge.spark.counting import count
from fairgauge.spark.publishing import publish

__all__ = ["count", "publish"]
