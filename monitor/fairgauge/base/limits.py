"""Bounds on input. They are listed for users in docs/events.md."""

MAX_BODY_BYTES = 16 * 2**20
MAX_BODY_EVENTS = 100_000
MAX_EVENT_BYTES = 2**20
MAX_NESTING = 32
MAX_VALUE_LENGTH = 256
MAX_SECONDS_AHEAD = 3600
MAX_MODEL_VERSIONS = 1000
MAX_MODEL_VALUES = 16
MAX_MODEL_CLASSES = 20
MAX_PROBABLE_GROUPS = 9
MAX_STAGES = 20
MAX_PAIRED_ROWS = 5_000_000
MAX_TERMS = 30
MAX_TERM_CATEGORIES = 200
MAX_REGRESSION_ROWS = 2_000_000
MAX_REGRESSION_COLUMNS = 300
MAX_REGRESSION_CELLS = 60_000_000
"""A regression's rows times its columns."""
MAX_MAGNITUDE = 1e14
"""The greatest absolute value of a number that is added up."""

MAX_DOCUMENT_BYTES = 2**20
# Counted after YAML aliases are expanded, since a few lines of them can stand for gigabytes.
MAX_DOCUMENT_VALUES = 200_000
