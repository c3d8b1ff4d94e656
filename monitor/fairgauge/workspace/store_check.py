"""Checks policies and models against a store's record, without making or migrating a store."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.config.service import Config
from fairgauge.policy.spec.versions import PolicyFile, refuse_rewrite
from fairgauge.read.documents import store_location
from fairgauge.store.definitions import Definitions
from fairgauge.store.policies import Policies
from fairgauge.store.store import open_database


class StoreCheck(NamedTuple):
    """How far a store could be used."""

    was_checked: bool
    why_unread: str | None = None
    """A sentence, if the store's counts are not to be read."""
    recorded: Sequence[PolicyFile] = ()
    """Those of the checked versions that are on record, fitted to the models that they watch."""


_NO_STORE = StoreCheck(False, "There is no store yet, so nothing is known of the groups' sizes.")
_OLD_STORE = StoreCheck(
    True,
    "The store is from an earlier release, and was left as it is. The groups' sizes can be told "
    "once the service has upgraded it.",
)


def check_against_store(path: Path, config: Config, files: Sequence[PolicyFile]) -> StoreCheck:
    """Refuse a recorded version with other rules, or a model that the counts cannot follow.

    A store that cannot be opened is an error too, since a rewritten version would pass unseen.
    """
    location = store_location(config.store, path.parent)
    if isinstance(location, Path) and not location.exists():
        return _NO_STORE
    with closing(open_database(location, migrates=False)) as database:
        if not database.format:
            return _NO_STORE
        try:
            Definitions(database).changed(config.models)
            policies = Policies(database, config.models)
            recorded = [policies.version(file.policy.name, file.policy.version) for file in files]
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    for file, version in zip(files, recorded, strict=True):
        refuse_rewrite(file, version)
    check = _OLD_STORE if database.is_behind else StoreCheck(True)
    return check._replace(recorded=[version for version in recorded if version])
