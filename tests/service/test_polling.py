"""When a source is polled, and what becomes of a poll that fails or hangs.

The pollers here follow a script, since a real one cannot be made to fail in each way on cue.
"""

import logging
import threading
import time
from types import SimpleNamespace

import pytest

from fairgauge.base.errors import InputError
from fairgauge.counts.events import StaleOffsetError
from fairgauge.service.jobs import polling
from fairgauge.service.jobs.polling import THREAD_NAME, Polling, retry_wait
from fairgauge.service.jobs.turns import PollTurns
from fairgauge.service.logs import JsonFormatter
from fairgauge.sources.poller import Progress
from support.project import DAY
from support.servers import eventually


def caught_up():
    yield Progress(None, time.time())


def threads():
    return sum(thread.name == THREAD_NAME for thread in threading.enumerate())


class Source:
    """A source whose polls are whatever `script` is when they begin."""

    def __init__(self, project, every):
        project.configure(sources=[{"name": "drops", "folder": "drops", "every": every}])
        self.store, (self.settings,) = project.store, project.workspace.config.sources
        self.store.source_standings.register([self.settings])
        self.script, self.leads, self.polls, self.closings = caught_up, True, 0, 0
        poller = SimpleNamespace(poll=self._poll, close=self._close)
        self.turns = PollTurns()
        self.polling = Polling(
            self.settings, lambda: poller, self.store, lambda: not self.leads, self.turns
        )

    def _poll(self):
        self.polls += 1
        return self.script()

    def _close(self):
        self.closings += 1

    @property
    def standing(self):
        return self.store.source_standings.of([self.settings], time.time())[0]

    def kill(self):
        self.polling.stop(time.monotonic())
        eventually(lambda: not threads())


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(polling, "_LOOK_EVERY", 0.01)
    monkeypatch.setattr(polling, "_FIRST_RETRY", 0.01)


@pytest.fixture
def daily(project, owned):
    return owned(Source(project, "1d"))


def test_only_the_leader_polls_at_once_and_it_stops_at_the_next_step(daily):
    def endless():
        while True:
            time.sleep(0.01)
            yield Progress(None)

    daily.leads, daily.script = False, endless
    daily.polling.start()
    time.sleep(0.1)
    assert daily.polls == 0
    daily.leads = True
    eventually(lambda: daily.polls)
    daily.leads, daily.script = False, caught_up
    eventually(lambda: daily.closings)
    assert daily.standing.succeeded_at is None
    daily.leads = True
    eventually(lambda: daily.standing.succeeded_at)
    time.sleep(0.1)
    assert daily.polls == 2


def test_a_poller_may_ask_to_come_back_sooner(daily):
    daily.script = lambda: iter([Progress(None, again_in=0.01 if daily.polls == 1 else None)])
    daily.polling.start()
    eventually(lambda: daily.polls == 2)


def test_a_step_of_the_clock_brings_the_next_poll_forward(daily, monkeypatch):
    daily.polling.start()
    eventually(lambda: daily.standing.succeeded_at)
    offset = polling._clock_offset()
    monkeypatch.setattr(polling, "_clock_offset", lambda: offset + 3600)
    eventually(lambda: daily.polls == 2)


def test_retries_neither_wait_for_a_day_nor_hammer_a_warehouse(monkeypatch):
    monkeypatch.undo()
    waits = [retry_wait(DAY, failures) for failures in range(1, 60)]
    assert (waits[0], max(waits)) == (5, 1800)
    assert sum(waits) > DAY
    assert retry_wait(0.05, 10**6) == 30


def test_a_failure_is_logged_once_and_without_what_its_exception_says(daily, caplog):
    caplog.set_level(logging.INFO)
    password, shown = "hunter" + "2", []
    errors = [InputError(f"refused from port {port}") for port in (40001, 40002)]
    errors += [ValueError(f"mysql://u:{password}@h"), BaseException(password), KeyError(password)]

    def failing():
        shown.append(daily.standing.error)
        yield Progress(None, time.time())
        if errors:
            raise errors.pop(0) from OSError(password)

    daily.script = failing
    daily.polling.start()
    eventually(lambda: "a source is read again" in caplog.messages)
    assert shown[:4] == [
        None,
        "refused from port 40001",
        "refused from port 40002",
        "reading it raised ValueError; the service's log says where",
    ]
    assert (daily.standing.error, daily.standing.failing_since) == (None, None)
    assert [record.levelname for record in caplog.records] == ["ERROR"] * 4 + ["INFO"]
    log = "".join(map(JsonFormatter().format, caplog.records))
    assert "in failing" in log
    assert password not in log + str(shown)


def test_the_last_commit_of_an_earlier_leader_is_no_error(daily, caplog):
    def overtaken():
        if daily.polls == 1:
            raise StaleOffsetError("another reader has advanced the source drops")
        return caught_up()

    daily.script = overtaken
    daily.polling.start()
    eventually(lambda: daily.standing.succeeded_at)
    assert caplog.records == []


def test_figures_that_could_not_be_stored_are_stored_with_the_next_step(daily):
    steps = [
        Progress("lost", 1, figures={"bad": 2}, remarks=("a.csv is cut off.",)),
        Progress(None),
    ]
    daily.script = lambda: iter(steps)
    daily.polling.start()
    standing = eventually(lambda: daily.standing.succeeded_at and daily.standing)
    assert (standing.figures, standing.remarks) == ({"bad": 2}, ["a.csv is cut off."])
    assert standing.caught_up_at is None


def test_a_poll_that_hangs_is_an_error_and_ever_fewer_threads_take_over(daily, monkeypatch, caplog):
    monkeypatch.setattr(polling, "SILENT_AFTER", 0.02)
    monkeypatch.setattr(polling, "PATIENCE", 0.05)
    thaw = threading.Event()

    def frozen():
        thaw.wait(60)
        yield Progress(None, caught_up_at=1)

    def watch_until(check):
        eventually(lambda: daily.polling.watch() or check())

    daily.script = frozen
    daily.polling.start()
    started = time.monotonic()
    watch_until(lambda: daily.polls >= 5)
    assert time.monotonic() - started >= 0.05 * (1 + 2 + 4 + 8)
    assert daily.standing.error.startswith("it has given no answer")
    assert len(caplog.records) == 1

    # The old connections stay dead, and a new one gets through.
    daily.script = caught_up
    watch_until(lambda: daily.standing.succeeded_at)
    assert daily.standing.error is None
    thaw.set()
    eventually(lambda: threads() == 1)
    assert daily.standing.caught_up_at > 1


def test_a_source_that_a_newer_replica_has_pointed_elsewhere_is_left_alone(daily):
    daily.store.source_standings.register([daily.settings.model_copy(update={"folder": "new"})])
    daily.polling.start()
    time.sleep(0.1)
    assert daily.polls == 0
    daily.store.source_standings.register([daily.settings])
    eventually(lambda: daily.polls)


def keep_working(turns, polls, seconds):
    for _ in range(round(seconds / 0.02)):
        time.sleep(0.02)
        for poll in polls:
            turns.note_step(poll)


def test_a_first_load_waits_for_two_that_work_and_not_for_two_that_hang(daily):
    assert all(daily.turns.loads.take(other) for other in "ab")
    daily.polling.start()
    keep_working(daily.turns.loads, "ab", 0.2)
    assert daily.polls == 0
    eventually(lambda: daily.standing.succeeded_at)


def test_a_backlog_waits_without_its_rows_and_no_quick_poll_waits_for_it(daily, monkeypatch):
    monkeypatch.setattr(polling, "_QUICK_POLL", -1)
    daily.store.source_standings.record_progress(daily.settings, None, time.time())
    daily.script = lambda: iter([Progress(None), Progress(None, time.time())])
    turns = daily.turns
    assert all(each.take(other) for other in "ab" for each in (turns.loads, turns.backlogs))
    daily.polling.start()
    keep_working(turns.backlogs, "ab", 0.3)
    assert (daily.polls, daily.closings, daily.standing.succeeded_at) == (1, 1, None)
    turns.backlogs.give_back("a")
    eventually(lambda: daily.standing.succeeded_at)
