"""Logs as one JSON object per line on standard error."""

import json
import logging

from fairgauge.base.times import to_datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}
# httpx logs every URL, and a receiver's may be its secret. A Kafka client logs each failed
# connection many times a second; the reader reports the same failures once per attempt.
_QUIET = "httpx", "httpcore", "uvicorn"
_KAFKA = "kafka", "librdkafka"
# These log URLs, signed requests and drivers' tracebacks. A source's failure is logged anyway.
_SOURCES = (
    *("sqlalchemy", "psycopg", "pymysql", "snowflake", "databricks", "urllib3", "aiohttp"),
    *("fsspec", "s3fs", "botocore", "aiobotocore", "gcsfs", "google", "adlfs", "azure"),
)


class JsonFormatter(logging.Formatter):
    """Writes a log record as one line of JSON, with its `extra` as further keys."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": to_datetime(record.created).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in _SOURCES:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for name in _KAFKA:
        logging.getLogger(name).setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
