"""The Kafka reader on a thread of the test's process, which starts sooner than the service."""

import threading
import time

from fairgauge.kafka.reader import KafkaReader
from support.servers import eventually


class Reading:
    """Reads into the project's store, and notes the losses and reports that were committed."""

    def __init__(self, project):
        self._project, self._thread = project, None
        self.losses, self.reports = [], []

    def start(self):
        config, self._intake = self._project.workspace.config, self._project.store.intake
        reader, self._stop = KafkaReader(config.kafka, config.models, self), threading.Event()
        self.state = reader.state
        self._thread = threading.Thread(target=reader.run, args=(self._stop,), daemon=True)
        self._thread.start()
        return self

    def kill(self):
        if self._thread:
            self._stop.set()
            self._thread.join()

    def __getattr__(self, name):
        return getattr(self._intake, name)

    def commit(self, batch, now):
        receipt = self._intake.commit(batch, now)
        self.losses += batch.losses
        self.reports += [rejection.reason for rejection in batch.rejections]
        return receipt

    def totals(self):
        """How many events were accepted, and how many were read again."""
        totals = self._project.store.health.totals()
        return tuple(
            sum(n for (_, result), n in totals.items() if result == kind)
            for kind in ("accepted", "duplicate")
        )

    def is_caught_up(self, since):
        return self.state.caught_up is not None and self.state.caught_up[0] > since

    def catch_up(self):
        asked = time.time()
        eventually(lambda: self.is_caught_up(asked))
        return self
