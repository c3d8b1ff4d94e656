"""The life of alerts: how verdicts open them, and why they end."""
