"""From counts and rules to verdicts."""
