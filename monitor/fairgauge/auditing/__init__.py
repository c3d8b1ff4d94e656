"""The audit of a file or a data frame. `audit.py` shows its steps.

A package named `audit` would take the place of the function `fairgauge.audit` once imported.
"""
