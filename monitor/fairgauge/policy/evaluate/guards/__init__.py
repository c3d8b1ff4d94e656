"""What an `ok` must earn. `questions.py` is the whole list, and docs/policies.md describes it."""
