"""What every other package may use. It imports none of them.

errors.py has the errors that users see, times.py instants and durations, groups.py the way that
attribute values match, and limits.py the bounds on input. arrays.py and arrow.py help with NumPy
and Arrow.
"""
