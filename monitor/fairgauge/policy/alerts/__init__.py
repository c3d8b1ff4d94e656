"""From verdicts to alerts that open and close."""
