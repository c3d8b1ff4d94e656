"""The statistics: metrics, their estimates, tests and intervals, all made from counts. Pure.

Each module of statistics names its source, and has an example that the tests run.
"""
