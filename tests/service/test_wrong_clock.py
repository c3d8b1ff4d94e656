"""The running service while its wall clock steps."""

import time

import pytest

from fairgauge.counts.events import Batch, Checkpoint, OffsetMove
from fairgauge.service.http.server import open_service
from support.project import DAY, HOUR, NOW, decisions
from support.servers import eventually
from support.stores import sql

pytestmark = pytest.mark.each_store


def test_the_service_starts_in_a_jump_loses_nothing_and_goes_on_after_it(project, monkeypatch):
    real, error = time.time, [60 * DAY]
    project.now = real()
    project.configure({"bucket": "1d", "label_wait": "1s"}, retention="30d")
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(1, 1))
    monkeypatch.setattr(time, "time", lambda: real() + error[0])
    with open_service(project.config) as service:
        for seconds in (60 * DAY, 0):
            error[0] = seconds
            eventually(lambda: abs(project.store.clock.begin(0).now - time.time()) < HOUR)
            eventually(lambda: abs(service.app.runtime.snapshot.at - time.time()) < HOUR)
    assert project.send(*decisions(1, 1)).accepted == 1
    assert project.groups()[0]["size"] == 2


def test_the_service_expires_within_seconds_under_a_steady_clock(project):
    project.now = time.time()
    project.configure({"bucket": "1s"}, retention="1s")
    with open_service(project.config):
        project.send(*decisions(1, 1))
        eventually(lambda: not sql(project, "SELECT 1 FROM counts"), 30)


def test_a_clock_that_is_behind_does_not_take_the_past_for_a_recovery(project):
    project.policy({"min_ratio": 0.8})
    for sex, selected in (("F", 10), ("M", 25)):
        project.send(*decisions(25, 50, sex=sex, time=NOW - 61 * DAY))
        project.send(*decisions(selected, 50, sex=sex))
    project.evaluate()
    for step in (-60 * DAY, 60 * DAY):
        project.step_clock(step)
        project.evaluate(60)
        assert project.states() == ["firing"]


def test_times_from_a_clock_that_was_ahead_hide_neither_lag_nor_later_monitoring(project):
    project.policy({"min_ratio": 0.8})
    health = project.store.health
    project.store.intake.commit(Batch(offsets=[OffsetMove(("t", 0), None, Checkpoint(1))]), NOW)
    project.step_clock(60 * DAY)
    health.record_caught_up(project.now, {("t", 0): 0})
    project.evaluate()
    project.step_clock(-60 * DAY)
    for _ in range(4):
        project.evaluate(50)
    assert health.caught_up_at(["t"]) is None
    assert health.unmonitored((NOW, project.now), 60) == []
