"""The short reads of losses and old settings equal a reading of every row, after any history."""

import json
import random
from collections import Counter

import pytest

from fairgauge.base.times import ALL_TIME, format_time
from fairgauge.counts import undecided
from fairgauge.counts.cells import narrowed
from fairgauge.counts.feed_health import as_series
from fairgauge.counts.ledger import Ledger
from fairgauge.store import loss_reader
from fairgauge.store.matrices import read_cells
from fairgauge.store.really_lost import DECIDED, SLOW
from fairgauge.store.settings_used import stamp_of
from fairgauge.workspace import repairing
from fairgauge.workspace.accounts import old_settings_notice
from support.project import DAY, HOUR, NOW, decisions, run
from support.stores import sql

ATTRIBUTES = {"sex": {}, "race": {}, "team": {}}
SETS = [frozenset(names) for names in ([], ["sex"], ["sex", "race"], ATTRIBUTES)]
DAYS = 9


def which_are_lost(project, stored):
    """Whether the rows of each cause and bucket count as lost, going by every stored row."""
    joins, counts = sql(project, "SELECT kind, day, n FROM joins"), project.full_counts()
    first = counts.buckets[counts.statistics.total() > 0].min()
    is_lost = {row[:2]: True for row in stored}
    for kind, cause in undecided.CAUSES.items():
        unjoined = as_series([(row[1], row[4]) for row in stored if row[0] == cause])
        if not len(times := unjoined[:, 0]):
            continue
        joined, slow, decided = (
            as_series([row[1:] for row in joins if row[0] == wanted])
            for wanted in (kind, SLOW + kind, DECIDED)
        )
        lost = undecided.are_lost(cause, times, joined, decided, project.now)
        if len(joined):
            is_complete = times >= undecided.complete_from(joined, unjoined, first)
            lost |= undecided.have_outwaited(times, slow, decided, project.now) & is_complete
        is_lost |= {(cause, at): each for at, each in zip(times, lost.tolist(), strict=True)}
    return is_lost


def check_losses(project, period):
    """Returns the numbers of stored rows, by their cause and whether they count as lost."""
    stored = sql(project, "SELECT cause, bucket, part, cell, n, waiting_rows FROM lost_sums")
    is_lost = which_are_lost(project, stored)
    ids = [row[3] for row in stored if row[3]]
    with project.store.read() as connection:
        cells = dict(zip(ids, read_cells(connection, ids), strict=True))
    totals, by_cause, by_cell, by_day, in_vain = Counter(), Counter(), Counter(), Counter(), 0
    for cause, bucket, part, cell, n, waiting in stored:
        by_day[bucket // DAY * DAY, cause, part] += n
        in_vain += waiting * is_lost[cause, bucket]
        if is_lost[cause, bucket] and period[0] <= bucket < period[1]:
            totals[part, bucket] += n
            if cause != "rejected":
                by_cause[part, cause, bucket] += n
            for names in SETS if cells.get(cell) else ():
                by_cell[names, part, bucket, narrowed(cells[cell], names)] += n

    days = sql(project, "SELECT day, cause, part, n FROM lost_days WHERE n <> 0")
    assert {row[:3]: row[3] for row in days} == by_day
    (booked,) = sql(project, f"SELECT {', '.join(Ledger._fields)} FROM ledger")
    ledger = Ledger(*booked).plus(Ledger(waiting=-in_vain, lost=in_vain))
    assert project.store.ledgers.by_model(project.now)["hiring"] == ledger
    for asker in (None, "a test"):
        answer = project.store.feed_health.read("hiring", period, SETS, project.now, asker=asker)
        for health in answer.values():
            assert totals == {(part, at): n for part in health.lost for at, n in health.lost[part]}
            assert by_cause == {
                (part, cause, at): n
                for part, causes in health.loss_breakdown.by_cause.items()
                for cause, rows in causes.items()
                for at, n in rows
            }
        assert by_cell == {
            (names, part, at, health.loss_breakdown.cells[cell]): n
            for names, health in answer.items()
            for part, rows in health.loss_breakdown.by_cell.items()
            for at, cell, n in rows
        }
    return Counter((row[0], is_lost[row[:2]]) for row in stored)


def check_notice(project):
    """Returns the number of decisions that the notice must name."""
    model, now = project.workspace.config.models["hiring"], project.now
    rules = [rule for policy in project.workspace.policies(now) for rule in policy.rules]
    end = int(now) // HOUR * HOUR + HOUR
    in_window = f"bucket >= {end - 7 * DAY} AND bucket < {end} AND stamp = {stamp_of(model)}"
    present = sum(n for (n,) in sql(project, f"SELECT n FROM by_settings WHERE {in_window}"))
    old = int(project.full_counts().between(end - 7 * DAY, end).statistics.total().sum()) - present
    notice = old_settings_notice(project.store, "hiring", model, rules, now)
    assert f"still read {old:,} decision" in notice if old else notice is None
    return old


@pytest.mark.each_store
@pytest.mark.parametrize("has_habit", [False, True])
def test_they_equal_a_reading_of_every_row_after_any_history(project, monkeypatch, has_habit):
    monkeypatch.setattr(loss_reader, "_DAYS_AT_ONCE", 2)
    monkeypatch.setattr(undecided, "_JOINED_TO_BE_COMPLETE", 20)
    chance, sent = random.Random(has_habit), []
    project.configure({"attributes": ATTRIBUTES})
    project.policy({"min_ratio": 0.8})

    def person(earliest=DAYS * 24, latest=0):
        values = {name: chance.choice("xyz") for name in ATTRIBUTES if chance.random() < 0.8}
        time = NOW - chance.randrange(latest, earliest) * HOUR
        sent.append({"id": f"d{len(sent)}", "time": time, **values})
        return sent[-1]

    def send():
        damage = [{"decision": "?"}, {"decision": None}, {"decision": 1, "label": "?"}, {}, {}]
        damage += [{"verdict": 1}, {"decision": 1, "sex": "x" * 300}, {"decision": 0}]
        project.send(*(person(5 * 24) | each for each in damage * 2))
        project.send(person() | {"decision": "?", "id": None})

    def correct():
        project.send(*(each | {"decision": 1} for each in chance.sample(sent[60:], 5)))

    def erase():
        ids = [each["id"] for each in chance.sample(sent, 6)]
        project.workspace.erase(None, ids, None, project.now)

    def retract():
        start, where = NOW - chance.randrange(6 * 24) * HOUR, chance.choice([{}, {"sex": ["x"]}])
        how = where, "ana", "wrong export", False, project.now
        repairing.retract(project.workspace, "hiring", start, start + 15 * HOUR, *how)

    def wait():
        project.now += 7 * HOUR

    def expire():
        project.policy({"min_ratio": 0.8, "window": "1d"}, version="2")
        project.configure({"attributes": attributes, "label_wait": "1h"}, retention="4d")
        project.expire(after=2 * HOUR)

    early = [person(latest=6 * 24) | {"sex": "x"} for _ in range(60)]
    if has_habit:
        project.send(*early)
    decided = [{"id": each["id"], "time": each["time"], "decision": 1} for each in early]
    project.send(*decided, *decisions(2, 5, time=NOW - DAY))
    assert bool(sql(project, f"SELECT 1 FROM joins WHERE kind <> {DECIDED}")) == has_habit
    attributes = ATTRIBUTES | {"team": {"aliases": {"w": "x"}}}
    project.configure({"attributes": attributes})
    project.evaluate()

    met, outdated, period = Counter(), set(), ALL_TIME
    for step in [send, send, correct, wait, erase, retract] * 2:
        step()
        met += check_losses(project, period)
        period = NOW - chance.randrange(2 * 24, 6 * 24) * HOUR, NOW - chance.randrange(-9, 9) * HOUR
        met += check_losses(project, period)
        outdated.add(check_notice(project))
    assert met.keys() >= {("rejected", True), ("null", True), ("bare", True), ("bare", False)}
    assert max(outdated) > 0

    ((before,),) = sql(project, "SELECT min(bucket) FROM lost_sums")
    expire()
    check_losses(project, period)
    assert sql(project, "SELECT min(bucket) FROM lost_sums") > [(before,)]
    totals = "SELECT bucket, stamp, sum(n) FROM {} GROUP BY 1, 2 HAVING sum(n) <> 0 ORDER BY 1, 2"
    assert sql(project, totals.format("by_settings_totals")) == sql(
        project, totals.format("by_settings")
    )


def test_one_who_asks_again_reads_only_the_days_that_have_changed(project, monkeypatch):
    read, rows_of = [], loss_reader._Reader._rows

    def noting(reader, kind, pieces):
        read.extend(piece.start for piece in pieces)
        return rows_of(reader, kind, pieces)

    def days_read():
        read.clear()
        project.evaluate(after=15)
        return len(read)

    monkeypatch.setattr(loss_reader._Reader, "_rows", noting)
    project.policy({"min_ratio": 0.8})
    for day in (1, 2, 3):
        at = NOW - day * DAY - HOUR
        project.send(*decisions(5, 10, sex="F", time=at), {"id": f"a{day}", "sex": "F", "time": at})
    assert [days_read(), days_read()] == [3, 0]
    project.send({"id": "b", "sex": "M", "time": NOW - 2 * DAY})
    assert [days_read(), days_read()] == [1, 0]


def test_a_bundle_has_the_lost_groups_of_each_split_and_verifies(project):
    project.configure({"attributes": ATTRIBUTES})
    project.policy({"min_ratio": 0.8, "by": ["sex", "race"]})
    for team in range(30):
        for sex, race in ("FA", "FB", "MA", "MB"):
            project.send(*decisions(5, 10, sex=sex, race=race, team=str(team), time=NOW - DAY))
    lost = {"decision": "?", "sex": "F", "race": "C", "time": NOW - DAY}
    project.send(*(lost | {"id": f"l{team}", "team": str(team)} for team in range(15)))
    bundle = project.folder / "bundle"
    period = "--from", format_time(NOW - 2 * DAY), "--to", format_time(NOW)
    made = project.run("report", *period, "--bundle", bundle)
    assert made.status == 0, made.err
    assert "15 of the 15 decisions of race C" in (bundle / "findings.json").read_text()
    cells = [json.loads(path.read_text())["cells"] for path in bundle.glob("losses-*.json")]
    assert [[["race", "C"]]] in cells
    assert not any(len(cell) == len(ATTRIBUTES) for of_split in cells for cell in of_split)
    assert run("verify", bundle).status == 0
