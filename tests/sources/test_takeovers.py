"""A source stands in for the feed that it has taken over. A feed that stops is still missed."""

import pytest

from support.drops import Drops, as_csv, dated, night
from support.project import DAY, decisions

TABLE = {"name": "orders", "sql": "sqlite:///w.db", "table": "t", "cursor": "at", "model": "hiring"}
RULE = {"name": "selection", "model": "*", "min_ratio": 0.8, "window": "30d"}
TOPIC = "kafka:decisions[0]"


class Feeds:
    """A model that gets 80 decisions a day from each of some feeds."""

    def __init__(self, project):
        self.project = project
        self.configure()
        project.policy(RULE)

    def configure(self, *names):
        self.project.configure(sources=[TABLE | {"name": n} for n in names])

    def bring(self, events, feed):
        self.project.store.intake.commit(self.project.batch(events, feed), self.project.now)

    def flow(self, days, *feeds):
        """Returns what the first feed has brought."""
        brought = {feed: [] for feed in feeds}
        for _ in range(days):
            self.project.now += DAY
            for feed in feeds:
                events = [
                    e for sex in "FM" for e in decisions(30, 40, sex=sex, time=self.project.now)
                ]
                self.bring(events, feed)
                brought[feed] += events
        return brought[feeds[0]]

    def reason(self):
        project = self.project
        project.evaluate()
        for source in project.workspace.config.sources:
            project.store.source_standings.record_progress(source, None, project.now)
        verdicts = project.workspace.status(None, project.now)["verdicts"]
        return next(verdict["reason"] for verdict in verdicts if verdict["group"]["sex"] == "F")


@pytest.mark.each_store
def test_a_table_replaces_a_job_and_is_missed_in_its_place(project):
    feeds = Feeds(project)
    loaded = feeds.flow(9, "file:nightly.csv", "http:app")
    feeds.configure("orders")
    feeds.bring(loaded, "table:orders")
    feeds.flow(4, "table:orders", "http:app")
    assert feeds.reason() is None
    feeds.flow(4, "http:app")
    assert feeds.reason().startswith("source table:orders has had no decision since")


def test_a_feed_of_the_same_size_that_stops_at_that_moment_is_missed(project):
    feeds = Feeds(project)
    loaded = feeds.flow(9, "file:nightly.csv", "http:app")
    feeds.configure("orders")
    feeds.bring(loaded, "table:orders")
    feeds.flow(4, "table:orders")
    assert feeds.reason().startswith("source http has had no decision since")


@pytest.mark.parametrize("repeated", [slice(0), slice(None, None, 2), slice(480)])
def test_a_table_with_other_decisions_or_only_some_takes_nothing_over(project, repeated):
    feeds = Feeds(project)
    sent = feeds.flow(9, "http:job")
    feeds.configure("orders")
    feeds.bring(sent[repeated], "table:orders")
    feeds.bring([{"id": event["id"], "label": 1} for event in sent], "table:orders")
    feeds.flow(4, "table:orders")
    assert feeds.reason().startswith("source http has had no decision since")


def test_a_renamed_source_keeps_the_habits_of_all_that_came_before_it(project):
    feeds = Feeds(project)
    loaded = feeds.flow(9, "file:nightly.csv", "http:app")
    feeds.configure("orders")
    feeds.bring(loaded, "table:orders")
    kept = feeds.flow(2, "table:orders", "http:app")
    feeds.configure("renamed")
    feeds.bring(kept, "table:renamed")
    feeds.flow(1, "table:renamed", "http:app")
    assert feeds.reason() is None
    feeds.flow(4, "http:app")
    assert feeds.reason().startswith("source table:renamed has had no decision since")


@pytest.mark.parametrize("ids", [True, False])
def test_a_folder_replaces_the_job_that_loaded_its_files(project, ids):
    feeds, drops = Feeds(project), Drops(project)
    project.now -= 11 * DAY
    for days_ago in range(11, 0, -1):
        project.now += DAY
        drops.put(dated(days_ago), night(days_ago, ids=ids))
        if days_ago > 3:
            file = project.workspace.path.parent / dated(days_ago)
            file.write_bytes(as_csv(night(days_ago, ids=ids)))
            assert project.run("ingest", file).status == 0
        else:
            drops.settle()
    assert drops.counted() == 11 * 200
    assert feeds.reason() is None


@pytest.mark.each_store
def test_the_samples_keep_no_hash_of_an_id_that_is_erased_or_past_the_retention(project):
    def hashes():
        return len(project.store.database.rows("SELECT 1 FROM feed_samples WHERE digest >= 0"))

    project.configure(retention="30d")
    project.send({"id": "a", "decision": 1}, {"id": "b", "decision": 1, "time": project.now - DAY})
    assert hashes() == 2
    project.workspace.erase("hiring", "a", None, project.now)
    assert hashes() == 1
    project.expire(after=40 * DAY)
    assert hashes() == 0
