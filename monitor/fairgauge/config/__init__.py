"""The service's and the models' settings."""
