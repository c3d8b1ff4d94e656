"""The store as the rest of fairgauge sees it."""

from collections.abc import Mapping
from pathlib import Path

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.store.alerts.history import Alerts
from fairgauge.store.alerts.outbox import Outbox
from fairgauge.store.backends.database import Database
from fairgauge.store.backends.sqlite import Sqlite
from fairgauge.store.clock import Clock
from fairgauge.store.count_pieces import CountPieces
from fairgauge.store.counts import CountReader
from fairgauge.store.decisions.erasure import Erasure
from fairgauge.store.decisions.expiry import Expiry
from fairgauge.store.decisions.intake import Intake
from fairgauge.store.decisions.mended_periods import MendedPeriods
from fairgauge.store.decisions.retraction import Retraction
from fairgauge.store.decisions.taking_out import TakingOut
from fairgauge.store.definitions import Definitions
from fairgauge.store.derived.building import DerivedSums
from fairgauge.store.failovers import Failovers
from fairgauge.store.feed_health import FeedHealthReader
from fairgauge.store.files import Files
from fairgauge.store.first_seen import FirstSeen
from fairgauge.store.health import Health
from fairgauge.store.leadership import Leadership
from fairgauge.store.ledger import Ledgers
from fairgauge.store.policies import Policies
from fairgauge.store.pushed import Pushed
from fairgauge.store.removal_file import RemovalFile
from fairgauge.store.removal_followers import RemovalFollowers
from fairgauge.store.repairs import Repairs
from fairgauge.store.restoring import Restoring
from fairgauge.store.settings_used import SettingsUsed
from fairgauge.store.source_feeds import SourceFeeds
from fairgauge.store.source_marks import SourceMarks
from fairgauge.store.source_standings import SourceStandings
from fairgauge.store.splits import SplitReader
from fairgauge.store.topic_ids import TopicIds
from fairgauge.store.volume_reader import VolumeReader

Location = Path | str
"""A SQLite file, or a PostgreSQL URL."""


def open_database(
    location: Location, only_to_copy: bool = False, migrates: bool = True
) -> Database:
    if isinstance(location, Path):
        return Database(Sqlite(location), migrates=migrates)
    try:
        from fairgauge.store.backends.postgres import Postgres
    except ImportError:
        raise InputError("PostgreSQL needs fairgauge's extra: pip install '.[postgres]'") from None
    return Database(Postgres(location), only_to_copy, migrates)


class Store:
    """An open store, with an attribute for each of its parts.

    Each method of each part is a transaction, unless it runs inside `write` or `read`.
    """

    def __init__(self, location: Location, models: Mapping[str, Model]) -> None:
        self.database = database = open_database(location)
        self.write, self.read, self.close = database.write, database.read, database.close
        self.definitions = Definitions(database)
        self.intake = Intake(database, models)
        self.counts = CountReader(database)
        self.splits = SplitReader(database)
        self.first_seen = FirstSeen(database)
        self.derived = DerivedSums(database)
        self.count_pieces = CountPieces(database)
        self.feed_health = FeedHealthReader(database)
        self.volumes = VolumeReader(database, models)
        self.ledgers = Ledgers(database)
        self.settings_used = SettingsUsed(database)
        self.health = Health(database)
        self.policies = Policies(database, models)
        self.alerts = Alerts(database)
        self.outbox = Outbox(database)
        self.leadership = Leadership(database)
        self.clock = Clock(database)
        self.expiry = Expiry(database, models, self.clock, self.leadership)
        removal_file = RemovalFile(location)
        self.erasure = Erasure(database, removal_file)
        self.retraction = Retraction(database, removal_file)
        self.mended_periods = MendedPeriods(database)
        self.removals = RemovalFollowers(database, removal_file)
        self.restoring = Restoring(database, removal_file, self.retraction)
        self.repairs = Repairs(database)
        self.pushed = Pushed(database, models)
        self.failovers = Failovers(database, self.intake, self.pushed, self.erasure)
        self.files = Files(database, models)
        self.taking_out = TakingOut(database, models)
        self.source_marks = SourceMarks(database)
        self.source_standings = SourceStandings(database)
        self.source_feeds = SourceFeeds(database)
        self.topic_ids = TopicIds(database)
