"""Which groups a rule's window is too short for, and what window would do.

The method is in docs/method.md. Nothing here knows what it takes to be judged: the evaluator's own
`Comparison` is asked, about real past windows and about all of the recent traffic at once.
"""
