"""How a rule is measured for a model. Start at `Measurement.bind`, in measurement.py.

It picks one kind each from groups.py, labels.py, pairs.py and baseline.py, or gives a reason from
refusals.py. Everything that shows a figure gets it from a `Measurement`, so all agree.
"""
