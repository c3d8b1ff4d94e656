"""The judgement of counts by rules. Start at evaluator.py.

A `Comparison` says who can be judged and against whom, a `Judgement` gives the statuses as arrays,
and the guards take away any `ok` that cannot be trusted. One group's result is a `Verdict`, and
everything that shows it takes a `Finding`.
"""
