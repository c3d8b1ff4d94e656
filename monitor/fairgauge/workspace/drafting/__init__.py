"""What `init` does: from a log to a drafted configuration, with its sources and policies."""
