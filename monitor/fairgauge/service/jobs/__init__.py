"""What the service does at intervals."""
