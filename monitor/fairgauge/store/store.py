"""The store as the rest of fairgauge sees it."""

from collections.abc import Mapping
from pathlib import Path

from fairgauge.schema.errors import InputError
from fairgauge.schema.model import Model
from fairgauge.store.alerts import Alerts
from fairgauge.store.clock import Clock
from fairgauge.store.counts import CountReader
from fairgauge.store.database import Backend, Database
from fairgauge.store.definitions import Definitions
from fairgauge.store.erasure import Erasure
from fairgauge.store.expiry import Expiry
from fairgauge.store.health import Health
from fairgauge.store.intake import Intake
from fairgauge.store.leadership import Leadership
from fairgauge.store.outbox import Outbox
from fairgauge.store.policies import Policies
from fairgauge.store.signs import SignReader
from fairgauge.store.sqlite import Sqlite

Location = Path | str
"""A SQLite file, or a PostgreSQL URL."""


def open_database(location: Location) -> Database:
    backend: Backend
    if isinstance(location, Path):
        backend = Sqlite(location)
    else:
        try:
            from fairgauge.store.postgres import Postgres
        except ImportError:
            raise InputError(
                "PostgreSQL needs fairgauge's extra: pip install '.[postgres]'"
            ) from None
        backend = Postgres(location)
    return Database(backend)


class Store:
    """Each method of each part is a transaction, unless it runs inside `write` or `read`."""

    def __init__(self, location: Location, models: Mapping[str, Model]) -> None:
        self.database = database = open_database(location)
        self.write, self.read, self.close = database.write, database.read, database.close
        self.definitions = Definitions(database)
        self.intake = Intake(database, models)
        self.counts = CountReader(database)
        self.signs = SignReader(database)
        self.health = Health(database)
        self.policies = Policies(database)
        self.alerts = Alerts(database)
        self.outbox = Outbox(database)
        self.leadership = Leadership(database)
        self.clock = Clock(database)
        self.expiry = Expiry(database, models, self.clock, self.leadership)
        self.erasure = Erasure(database)
