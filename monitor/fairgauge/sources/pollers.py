"""Picks the poller for a source."""

from fairgauge.config.sources import FolderSource, SqlSource
from fairgauge.sources.poller import Poller
from fairgauge.workspace.workspace import Workspace


def make_poller(source: SqlSource | FolderSource, workspace: Workspace) -> Poller:
    """A new poller. It raises InputError for a malformed URL or a missing driver."""
    # A service loads only the libraries that its sources need.
    if isinstance(source, SqlSource):
        from fairgauge.sources.sql.poller import SqlPoller

        return SqlPoller(source, workspace)
    from fairgauge.sources.folders.poller import FolderPoller

    return FolderPoller(source, workspace)
