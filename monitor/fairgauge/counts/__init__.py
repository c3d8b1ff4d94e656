"""The counts from which every answer is computed, and their sums. Pure."""
