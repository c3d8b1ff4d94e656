"""From a file or a data frame to an audit's result.

A package named `audit` would take the place of the function `fairgauge.audit` once imported.
"""
