"""What an explanation reads of the full cells: the values that are new, and a sample for causes."""

import re

import numpy as np
import pytest

from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.explain.explanation import explain, searched_period
from fairgauge.policy.explain.sampling import sample_of
from fairgauge.store import first_seen
from fairgauge.workspace.stored_history import StoredHistory
from fairgauge.workspace.view import WorkspaceView
from history_in_memory import HistoryInMemory
from support.project import DAY, HOUR, NOW, decisions

pytestmark = pytest.mark.each_store
TODAY = int(NOW) // DAY * DAY
ONSET = TODAY - 5 * DAY


@pytest.fixture
def harmed(project):
    """Twenty days with decisions every six hours. Women are selected less from the `ONSET`."""
    project.configure({"attributes": {"sex": {}, "channel": {}, "state": {}}})
    project.policy({"min_ratio": 0.8})
    project.send(
        *(
            event
            for time in range(TODAY - 20 * DAY, int(NOW), 6 * HOUR)
            for sex, selected in (("F", 1 if time >= ONSET else 5), ("M", 5))
            for channel in ("web", "branch")
            for event in decisions(selected, 10, time=time, sex=sex, channel=channel, state="NY")
        )
    )
    return project


@pytest.mark.parametrize("rows_at_once", [2, 5_000])
def test_a_value_is_new_only_if_no_earlier_decision_has_it(harmed, rows_at_once, monkeypatch):
    monkeypatch.setattr(first_seen, "_ROWS_AT_ONCE", rows_at_once)

    def send(time, **fields):
        (event,) = decisions(1, 1, time=time, **{"sex": "M", "channel": "web"} | fields)
        assert not harmed.send(event).rejections
        return event["id"]

    for earlier in ({"state": "AK"}, {"state": "retired"}, {"model_version": "1"}):
        send(ONSET - 11 * DAY + HOUR, **earlier)
    mistake = send(ONSET - 9 * DAY, channel="phone")
    harmed.workspace.erase("hiring", mistake, None, NOW)
    send(ONSET - HOUR, state="AK", model_version="1")
    send(ONSET + HOUR, channel="phone")
    send(ONSET + 2 * HOUR, model_version="2")
    send(ONSET + 3 * HOUR, sex="X", channel="phone")
    send(ONSET + 4 * HOUR, state="HI")
    send(ONSET + 3 * DAY, state="late")
    harmed.evaluate()
    alert = next(alert for alert in harmed.store.alerts.open().values() if alert.breach)
    changes = WorkspaceView(harmed.workspace, None).explanation(alert, NOW)["changes"]
    assert [(change["at"], change["text"]) for change in changes if "first" in change["text"]] == [
        ("2026-02-25T01:00:00Z", "The first decision with channel phone"),
        ("2026-02-25T02:00:00Z", "The first decision with model_version 2"),
        ("2026-02-25T03:00:00Z", "The first decision with sex X"),
        ("2026-02-25T04:00:00Z", "The first decision with state HI"),
    ]


def test_a_value_is_not_called_the_first_ever_if_older_decisions_were_not_searched(harmed):
    for time in (TODAY - 300 * DAY, ONSET + HOUR):
        harmed.send(*decisions(1, 1, time=time, sex="M", channel="phone"))
    harmed.evaluate()
    (alert,) = harmed.store.alerts.open().values()
    (change,) = alert.explanation.feed_changes
    assert change["text"] == "The first decision with channel phone since at least 2026-01-26"


def test_an_explanation_without_a_cause_says_if_it_rests_on_a_sample(harmed):
    harmed.evaluate()
    (alert,) = harmed.store.alerts.open().values()
    assert alert.explanation.summary.endswith("No segment or model version stands out.")
    rule, model = (
        harmed.workspace.policies(NOW)[0].rules[0],
        harmed.workspace.config.models["hiring"],
    )
    history, breach = StoredHistory(harmed.store, "hiring", model, NOW), from_record(alert.breach)
    period = searched_period(rule, model, breach, NOW)
    sampled = explain(rule, model, history, breach, period, most_rows=2 * 30 * 4)
    assert sampled.began == ONSET
    # A bucket has 4 rows and 40 decisions. Of the 60 before the onset 30 fit, and all 22 after it.
    assert re.search(r"stands out, in a sample of 2,080 of the 3,280 decisions\.$", sampled.summary)


def test_a_sample_is_even_over_the_hours_the_weekdays_and_the_period():
    hours = np.arange(52 * 168)
    counts = Counts.from_columns([()], cell=0, decision=1, bucket=hours * HOUR)
    sample = sample_of(HistoryInMemory(counts), ["outcomes"], (0, 365 * DAY), HOUR, 840)
    taken = np.concatenate([np.arange(start, end, HOUR) for start, end in sample]) // HOUR
    assert len(taken) == 840
    for kinds in (taken % 24, taken // 24 % 7, taken // (4 * 168)):
        sizes = np.bincount(kinds)
        assert sizes == pytest.approx(sizes.mean(), rel=0.15)
