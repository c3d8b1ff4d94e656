"""The service's and the models' settings.

Start with service.py, whose `Config` is the whole of fairgauge.yaml, and model.py, which is one
model in it. documents.py turns YAML into such classes and words its errors. definition.py and
digest.py say which settings define a model's counts. The docstrings of the classes and their keys
also go into the JSON Schemas in docs/schemas.
"""
