"""Reads Kafka into the store. The store's offsets are the truth; the group's only mirror them."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing

from fairgauge.config.model import Model
from fairgauge.config.service import Kafka
from fairgauge.kafka.fetcher import ClientError
from fairgauge.kafka.options import connector
from fairgauge.kafka.session import Session, TopicsChangedError
from fairgauge.kafka.state import ReaderState
from fairgauge.store.decisions.intake import Intake

log = logging.getLogger(__name__)

_LONGEST_RETRY_SECONDS = 10.0


class KafkaReader:
    """The loop that keeps reading the configured topics, over one session after another."""

    def __init__(self, kafka: Kafka, models: Mapping[str, Model], intake: Intake) -> None:
        connector(kafka)  # It refuses wrong options.
        self._kafka, self._models, self._intake = kafka, models, intake
        self.state = ReaderState()

    def run(self, stop: threading.Event) -> None:
        """Read until stopped. After any failure, connect again and resume from the store."""
        pause = 0.5
        while not stop.is_set():
            self.state.beat = time.monotonic()
            try:
                self._connect_and_read(stop)
            except TopicsChangedError:
                pause = 0.5
                log.info("the topics have changed; connecting again")
            except Exception as error:
                pause = 0.5 if self.state.connected else min(2 * pause, _LONGEST_RETRY_SECONDS)
                cause = str(error)
                if not isinstance(error, ClientError | OSError):
                    cause = f"{type(error).__name__}: {cause}"
                log.warning("cannot read from Kafka", extra={"error": cause, "retry_in": pause})
            self.state.connected, self.state.lag, self.state.elsewhere = False, {}, {}
            stop.wait(pause)

    def _connect_and_read(self, stop: threading.Event) -> None:
        session = Session(self._kafka, self._models, self._intake, self.state)
        with closing(session.fetcher), session.writer:
            session.join()
            while not stop.is_set():
                self.state.beat = time.monotonic()
                session.step()
