"""A simulated hiring model that goes wrong."""
