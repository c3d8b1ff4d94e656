"""The routes and the status page."""
