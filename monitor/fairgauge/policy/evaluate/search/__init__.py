"""The search for subgroups that nobody thought of. The method is in docs/method.md.

`scan.py` tests every subgroup at once, and `choosing.py` picks the few to report. `assessing.py`
has the evaluator judge those as it judges any group, and `doubts.py` guards the search's own `ok`.
"""
