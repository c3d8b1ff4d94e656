"""A polled table's counts end exact, whatever is done to it, or the poller says why not."""

import itertools
import random
import time
import uuid
from collections import Counter
from datetime import UTC, datetime

import pytest

from fairgauge.base.errors import InputError
from fairgauge.counts.events import StaleOffsetError
from fairgauge.read.sql.database import Session
from fairgauge.sources.sql import paging, poll, poller, ranges, seen_rows, taking
from fairgauge.sources.sql.remarks import FIGURES
from support.polled_table import MODEL, PolledTable, counted, row, stamp
from support.project import DAY, NOW, Project

each_database = pytest.mark.each_database
on_servers = pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    """A few dozen rows then take several pages, pieces and runs."""
    monkeypatch.setattr(paging, "PAGE_ROWS", 25)
    monkeypatch.setattr(poll, "LAST_ROWS", 5)
    monkeypatch.setattr(poll, "SMALL_TABLE", 0)
    monkeypatch.setattr(ranges, "ROWS_IN_A_FETCH", 3)
    monkeypatch.setattr(seen_rows, "FULL_RUN", 30)
    monkeypatch.setattr(seen_rows, "_ENTRIES_AT_ONCE", 40)


@pytest.fixture
def table(project, database):
    table = PolledTable(project, database)
    yield table
    table.restart()


@pytest.fixture
def loaded(table):
    """The table with 60 rows, which have been read."""
    table.insert([row(n) for n in range(60)])
    table.poll()
    return table


@pytest.fixture
def fetched(monkeypatch):
    """The number of rows in each piece that is fetched."""
    sizes, stream = [], Session.stream

    def noting(self, statement, size):
        for rows in stream(self, statement, size):
            sizes.append(len(rows))
            yield rows

    monkeypatch.setattr(Session, "stream", noting)
    return sizes


@each_database
def test_rows_are_counted_once_and_an_idle_table_writes_nothing(loaded, fetched):
    token = loaded.poll().token
    fetched.clear()
    progress = loaded.poll()

    assert (progress.token, progress.caught_up_at) == (token, loaded.project.now)
    assert sum(fetched) == 5
    assert loaded.recount().token == loaded.recount().token and sum(fetched) <= 17
    loaded.restart()
    progress = loaded.reconcile()
    assert (progress.remarks, set(progress.figures.values())) == ((), {0})
    assert loaded.is_exact() and loaded.ledger() == {"counted": 60}


@pytest.mark.each_store
def test_a_first_load_is_caught_up_only_at_its_end_and_resumes(table, fetched):
    table.insert([row(n) for n in range(100)])
    for progress in table.poller.poll():
        assert progress.caught_up_at is None
        if counted(table.project).total() > 60:
            break
    table.restart()
    fetched.clear()

    assert table.poll().caught_up_at == table.project.now
    assert sum(fetched) < 60
    assert table.is_exact() and table.ledger() == {"counted": 100}


@on_servers
@pytest.mark.parametrize(("late_by", "catch"), [(200, "poll"), (2000, "recount")])
def test_a_transaction_that_commits_after_later_rows_were_read(loaded, late_by, catch):
    with loaded.database.engine.begin() as slow:
        loaded.insert([row(100, loaded.project.now)], slow)
        for step in range(4):
            first = 200 + 10 * step
            loaded.insert([row(n, loaded.project.now) for n in range(first, first + 10)])
            loaded.poll(after=late_by / 4)
    getattr(loaded, catch)()

    assert loaded.is_exact() and loaded.ledger() == {"counted": 101}


@each_database
def test_many_rows_with_one_stamp_are_not_fetched_at_each_poll(table, fetched):
    table.insert([row(n, updated_at=stamp(NOW - 900)) for n in range(100, 200)])
    table.poll()
    table.insert([row(1, updated_at=stamp(NOW - 900))])
    table.poll()
    fetched.clear()
    table.poll()

    assert not fetched
    assert table.is_exact() and table.ledger() == {"counted": 101}


def test_a_bulk_insert_is_announced_before_its_first_commit_and_then_left_alone(
    loaded, fetched, monkeypatch
):
    monkeypatch.setattr(taking, "BULK_ROWS", 5)
    monkeypatch.setattr(poll, "LONG_END", 20)
    loaded.insert([row(n, loaded.project.now) for n in range(100, 160)])
    steps = [(step, counted(loaded.project).total()) for step in loaded.poller.poll()]

    assert next(total for step, total in steps if step.is_midway) == 60
    assert all(step.is_midway and not step.caught_up_at for step, n in steps if 60 < n < 120)
    assert steps[-1][0].caught_up_at and not steps[-1][0].is_midway
    loaded.poll()
    fetched.clear()
    assert loaded.poll() and not fetched
    loaded.update("id = 'd100'", label=1)
    assert loaded.poll() and loaded.is_exact()


@each_database
def test_a_recount_fetches_only_the_range_of_a_backfill(loaded, fetched):
    loaded.update("id in ('d30', 'd31')", label=1)
    loaded.insert([row(100, NOW - DAY)])
    loaded.poll()
    fetched.clear()
    loaded.recount()

    assert loaded.is_exact() and sum(fetched) < 40


@each_database
def test_an_update_is_a_revision_and_no_delete(loaded):
    loaded.update("id = 'd1'", decision=1, sex="F", label=1)
    loaded.update("id = 'd2'")
    loaded.poll()
    assert loaded.is_exact()
    loaded.update("id = 'd1'", decision=0, label=0, time=stamp(NOW - DAY))
    loaded.poll()

    assert loaded.is_exact() and loaded.reconcile().figures["deleted"] == 0
    assert loaded.ledger() == {"counted": 62}


@each_database
def test_an_update_that_leaves_the_cursor_alone_is_found_even_if_it_is_undone(loaded):
    for label in (0, 1, 0):
        loaded.update("id in ('d1', 'd59')", rises=False, label=label)
        loaded.poll()
        assert counted(loaded.project)["M", 0, label] == 1
        assert loaded.reconcile().figures["changed_in_place"] == 1 and loaded.is_exact()


def test_a_small_table_is_reconciled_at_each_recount(loaded, monkeypatch):
    monkeypatch.setattr(poll, "SMALL_TABLE", 60)
    loaded.update("id = 'd1'", rises=False, label=1)

    assert loaded.recount() and loaded.is_exact()


def test_a_first_label_is_no_correction_but_a_second_is(loaded):
    def repairs():
        return loaded.project.store.database.rows("SELECT kind FROM repairs")

    for label, recorded in ((1, []), (None, []), (0, [("revision",)])):
        loaded.update("id = 'd1'", label=label)
        loaded.poll()
        assert repairs() == recorded
    assert loaded.is_exact()


@each_database
def test_a_label_that_is_set_to_null_stays_counted_and_is_reported(loaded):
    loaded.update("id in ('d1', 'd2', 'd3')", label=1)
    loaded.poll()
    expected = loaded.held()
    loaded.update("id in ('d1', 'd2', 'd4')", label=None)

    assert loaded.reconcile().figures["label_nulled"] == 2 and counted(loaded.project) == expected
    loaded.update("id = 'd1'", label=1)
    assert "set to null: 1." in loaded.reconcile().remarks[0]


def test_a_large_table_without_an_index_is_remarked_on(loaded, monkeypatch):
    monkeypatch.setattr(poller, "LARGE_TABLE", 50)
    assert "No index starts with 'updated_at'" in loaded.poll().remarks[0]

    loaded.database.execute("create index by_cursor on decisions (updated_at)")
    assert loaded.poll().remarks == ()


@each_database
def test_a_delete_hides_no_late_row_and_stays_counted(loaded):
    loaded.insert([row(3, id="late")])
    expected = loaded.held()
    loaded.database.execute("delete from decisions where id = 'd4'")
    progress = loaded.reconcile()

    assert counted(loaded.project) == expected
    assert progress.figures["deleted"] == 1 and "deleted" in progress.remarks[0]
    loaded.restart()
    assert loaded.poll().figures["deleted"] == 1
    loaded.insert([row(4)])
    assert loaded.reconcile().remarks == () and loaded.ledger() == {"counted": 61}


@each_database
def test_null_cursors_are_counted_and_reported(loaded):
    loaded.insert([row(n, updated_at=None) for n in (100, 101)])
    progress = loaded.poll()
    assert loaded.is_exact() and progress.figures["null_cursor"] == 2
    assert "'updated_at' is null: 2" in progress.remarks[0]

    loaded.update("id = 'd100'", label=0)
    loaded.insert([row(102, updated_at=None)])
    assert loaded.poll() and loaded.is_exact()
    loaded.update("updated_at is null", label=1)
    assert loaded.poll().remarks == () and loaded.is_exact()


@each_database
def test_cursors_in_the_far_future_blind_nothing(loaded):
    loaded.insert([row(n, updated_at="9999-12-31 00:00:00") for n in range(100, 110)])
    loaded.insert([row(n, NOW + 400 * DAY) for n in range(110, 120)])
    for number in range(200, 203):
        loaded.poll(after=200)
        loaded.insert([row(number, loaded.project.now)])
    loaded.update("id in ('d100', 'd110')", decision=1, sex="M")
    loaded.poll()

    assert loaded.is_exact()


CURSORS = {
    "bigint": lambda n: 2**60 + n,
    "decimal(30, 10)": lambda n: f"{n / 7:.10f}",
    "float(24)": lambda n: n // 30 / 10 + 0.1,
    "date": lambda n: stamp(NOW + (n // 20 - 9) * DAY)[:10],
    "varchar(40)": lambda n: f"{'aBcDeFgz'[n // 20]}{n:03}",
}


@each_database
@pytest.mark.parametrize("kind", CURSORS)
def test_any_kind_of_cursor(table, kind):
    table.create(updated_at=kind)
    for first, end in ((0, 70), (70, 72), (72, 130)):
        table.insert([row(n, updated_at=CURSORS[kind](n)) for n in range(first, end)])
        table.restart()
        table.poll()
        assert table.is_exact()
    table.update("id = 'd1'", rises=False, updated_at=CURSORS[kind](150), decision=1)
    table.poll()

    assert table.is_exact() and table.reconcile().remarks == ()
    assert table.ledger() == {"counted": 131}


def test_stamps_finer_than_microseconds(table):
    table.insert([row(n, updated_at=f"2026-03-01T10:00:00.000000{n:03}Z") for n in range(60)])
    table.poll()
    table.update("id = 'd1'", False, updated_at="2026-03-01T10:00:00.000000999Z", decision=1)
    table.poll()

    assert table.is_exact()


@each_database
def test_bad_rows_are_lost_once_however_often_they_are_fetched(loaded):
    now = loaded.project.now
    loaded.insert([row(100, now, id=None)] * 20 + [row(101, now, decision=7)])
    for again in (loaded.poll, loaded.poll, loaded.restart, loaded.recount, loaded.reconcile):
        again()

    assert loaded.ledger() == {"counted": 60, "lost": 21}
    assert len(loaded.rejections()) == 21
    assert "[at updated_at 2026-03-02T11:31:00Z]" in loaded.rejections()[0]
    loaded.update("id = 'd101'", decision=1)
    loaded.poll()
    assert loaded.ledger() == {"counted": 61, "lost": 20, "repeats": 1}


def test_mending_the_settings_reads_only_the_rejected_rows_again(loaded):
    loaded.insert([row(100, decision=2)])
    loaded.poll()
    coding = {"positive": [1, 2], "negative": [0]}
    loaded.configure({"hiring": MODEL | {"decision_values": coding}})
    loaded.poll()

    assert loaded.ledger() == {"counted": 61, "repeats": 1}


def test_a_time_that_was_ahead_counts_once_it_has_come(loaded):
    loaded.insert([row(100, time=stamp(NOW + 9000))])
    loaded.poll()
    assert loaded.ledger()["lost"] == 1

    loaded.reconcile()
    assert loaded.is_exact() and "lost" not in loaded.ledger()


def test_a_sealed_bucket_loses_a_new_row_but_no_update(table):
    table.configure(models := {"hiring": MODEL | {"label_wait": "1d"}})
    table.insert([row(n) for n in range(10)])
    table.poll()
    # An unread source would hold up the sealing. The other model's wait keeps its marks.
    table.project.configure(models=models | {"other": MODEL})
    table.project.expire(after=3 * DAY)
    table.configure(models)
    table.update("id = 'd1'", label=1)
    table.insert([row(100, table.project.now)])
    table.poll()
    table.reconcile()

    assert table.ledger() == {"counted": 10, "repeats": 1, "lost": 1}


def outcomes_beside(table, **keys):
    table.database.execute("create table outcomes (id varchar(40), label int, seq int)")
    table.configure(others=[{"name": "outcomes", "table": "outcomes", "cursor": "seq"}], **keys)
    return table.new_poller(1)


@each_database
def test_the_last_of_an_ids_outcomes_stands_even_if_an_earlier_commits_late(table):
    outcomes = outcomes_beside(table)
    table.insert([row(n) for n in range(4)])
    history = [{"id": f"d{n % 4}", "label": n // 4 % 2, "seq": n} for n in range(80)]
    table.database.insert("outcomes", history[:72] + history[76:])
    for _ in itertools.zip_longest(outcomes.poll(), table.poller.poll()):
        pass
    table.database.insert("outcomes", history[72:76])
    table.project.now += DAY
    progress = [*outcomes.poll()][-1]

    assert {label for _, _, label in counted(table.project)} == {1}
    assert progress.remarks == () and table.ledger().keys() <= {"counted", "repeats"}
    before = table.ledger()
    table.project.now += DAY
    assert [*outcomes.poll()] and table.ledger() == before


def test_of_two_tables_the_change_that_is_seen_last_wins(table):
    outcomes = outcomes_beside(table)
    table.insert([row(0)])
    assert table.poll() and [*outcomes.poll()]
    table.update("true", label=0)
    table.poll()
    table.database.insert("outcomes", [{"id": "d0", "label": 1, "seq": 1}])
    table.project.now += 60
    assert [*outcomes.poll()] and counted(table.project) == {("F", 1, 1): 1}

    table.update("true")
    table.poll()
    assert counted(table.project) == {("F", 1, 1): 1}


@each_database
def test_an_id_that_two_decisions_share_is_a_loss_and_no_revision(loaded):
    expected = loaded.held()
    other = {"id": "d1", "decision": 1, "time": stamp(NOW - 60)}
    loaded.insert([row(1, loaded.project.now, **other)])
    loaded.poll()

    assert counted(loaded.project) == expected and loaded.ledger() == {"counted": 60, "lost": 1}


def test_an_id_may_have_several_columns(table):
    table.configure(fields={"id": ["id", "time"]})
    table.insert([row(1), row(1, time=stamp(NOW - 60))])
    table.poll()
    table.update(f"time = '{stamp(NOW - 60)}'", decision=1)
    table.poll()

    assert table.is_exact()


@each_database
@pytest.mark.parametrize("is_serial", [False, True])
def test_a_table_that_begins_again_does_not_overwrite_earlier_decisions(table, is_serial):
    def fill(numbers, time):
        table.create(**{"updated_at": "int"} if is_serial else {})
        cursor = (lambda n: n) if is_serial else lambda n: stamp(time + n)
        table.insert([row(n, time=stamp(time), updated_at=cursor(n)) for n in numbers])
        return table.poll()

    fill(range(120), NOW - DAY)
    expected = table.held()
    progress = fill(range(10), NOW)

    assert counted(table.project) == expected and table.ledger() == {"counted": 120, "lost": 10}
    assert progress.figures["deleted"] == 110


@pytest.mark.parametrize("during_a_poll", [False, True])
def test_a_small_table_that_is_emptied_overwrites_nobody(table, during_a_poll):
    table.insert([row(n) for n in range(3)])
    table.poll()
    expected, steps = table.held(), table.poller.poll()
    table.project.now += DAY
    if during_a_poll:
        while not next(steps).caught_up_at:  # A reconciliation is next.
            pass

    table.database.execute("delete from decisions")
    table.insert([row(n, written=NOW, time=stamp(NOW), decision=1, sex="X") for n in range(2)])
    list(steps)

    assert counted(table.project) == expected and table.ledger() == {"counted": 3, "lost": 2}


def test_the_marks_do_not_grow_with_updates(table):
    table.insert([row(n) for n in range(150)])
    for turn in range(8):
        table.poll()
        table.update(f"length(id) > 2 and rowid % 9 >= {turn}", label=turn % 2)
        table.reconcile()
        if turn % 2:
            table.restart()

    _, runs = table.project.store.source_marks.read("decisions", seen_rows.RUNS)
    sizes = [len(runs[name]) // seen_rows.ENTRY.itemsize for name in sorted(runs)]
    assert sum(sizes) == 150 and min(sizes[:-1]) >= seen_rows.FULL_RUN
    assert table.reconcile().figures == dict.fromkeys(FIGURES, 0) and table.is_exact()


@each_database
def test_a_cursor_that_is_replaced_sets_no_row_back(loaded):
    for change in ("drop column updated_at", "add column updated_at bigint"):
        loaded.database.execute(f"alter table decisions {change}")
    loaded.database.execute("update decisions set updated_at = length(id)")
    loaded.reconcile()
    loaded.update("length(id) = 2", rises=False, updated_at=100, decision=1)

    assert loaded.reconcile().figures == dict.fromkeys(FIGURES, 0) and loaded.is_exact()


def test_next_years_table_does_not_overwrite_this_years(loaded):
    expected = loaded.held()
    loaded.database.execute("create table next as select * from decisions where false")
    loaded.database.insert("next", [row(1, NOW, time=stamp(NOW), decision=1)])
    loaded.configure(table="next")

    assert loaded.poll().remarks == () and loaded.ledger() == {"counted": 60, "lost": 1}
    assert counted(loaded.project) == expected


def test_a_query_that_mends_the_times_moves_the_decisions(loaded):
    columns = "id, datetime(time, '-5 hours') as time, decision, sex, updated_at"
    loaded.configure(query=f"select {columns} from decisions")
    loaded.poll()

    assert set(loaded.project.store.database.rows("SELECT bucket FROM decisions")) == {
        ((NOW - 7 * 3600) // 3600 * 3600,)
    }
    assert loaded.is_exact()


def test_the_id_of_a_deleted_row_is_not_free_for_another_decision(loaded):
    loaded.database.execute("delete from decisions where id = 'd1'")
    loaded.reconcile()
    loaded.insert([row(1, loaded.project.now, time=stamp(loaded.project.now))])

    assert loaded.poll() and loaded.ledger() == {"counted": 60, "lost": 1}


def test_a_table_that_is_rebuilt_with_new_stamps_counts_only_its_changes(loaded):
    loaded.create()
    loaded.insert([row(n, NOW, label=1 if n == 7 else None) for n in range(61)])
    loaded.poll()

    assert loaded.is_exact() and loaded.ledger() == {"counted": 62}


def test_a_restored_table_undoes_no_revision_and_is_reported(loaded):
    loaded.update("id = 'd1'", decision=1)
    loaded.poll()
    expected = loaded.held()
    loaded.create()
    loaded.insert([row(n) for n in range(60)])

    assert loaded.reconcile().figures == dict.fromkeys(FIGURES, 0) | {"set_back": 1}
    assert counted(loaded.project) == expected and loaded.ledger() == {"counted": 61}


@each_database
@pytest.mark.parametrize("column", ["label", "sex", "decision", "updated_at"])
def test_a_column_that_goes_stops_the_source_until_it_is_back(loaded, column):
    loaded.insert([row(100, loaded.project.now, label=1)])
    loaded.database.execute(f"alter table decisions rename column {column} to other")
    with pytest.raises(InputError, match=f"column '{column}'"):
        loaded.poll()
    loaded.database.execute(f"alter table decisions rename column other to {column}")
    loaded.poll()

    assert loaded.is_exact() and loaded.ledger() == {"counted": 61}


@on_servers
def test_columns_that_change_type_count_nothing_twice(loaded):
    for column in ("decision", "time", "updated_at"):
        change = (
            f"alter {column} type" if loaded.database.kind == "postgres" else f"modify {column}"
        )
        loaded.database.execute(f"alter table decisions {change} text")
    loaded.insert([row(100, loaded.project.now), row(101, loaded.project.now, decision="maybe")])

    assert loaded.poll().remarks == () and loaded.ledger() == {"counted": 61, "lost": 1}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("id as ident, time, decision, updated_at", "no column 'id' for the id"),
        ("id, decision, updated_at", "no column 'time' for the time"),
        ("id, time, updated_at", "no column 'decision'"),
        ("id, time, decision, updated_at as updated", "for the cursor; did you mean 'updated'"),
    ],
)
def test_a_column_that_was_never_there_is_named(table, query, message):
    table.configure(query=f"select {query} from decisions")
    with pytest.raises(InputError, match=message):
        table.poll()


def test_an_attribute_that_is_added_later_is_filled_in(table):
    table.configure(query="select id, time, decision, updated_at from decisions")
    table.insert([row(n) for n in range(60)])
    assert "no column 'sex'" in table.poll().remarks[0]

    table.configure()
    assert table.poll().remarks == () and table.is_exact()


@pytest.mark.parametrize(
    "keys",
    [
        {"query": "select * from decisions where id <> 'd1'"},
        {"cursor": "time"},
        {"query": "select id as k, time, decision as d, sex, updated_at from decisions",
         "fields": {"id": "k", "decision": "d"}},
    ],
)  # fmt: skip
def test_changed_settings_count_nothing_twice(loaded, keys):
    loaded.insert([row(100, NOW - DAY)])
    loaded.configure(**keys)

    assert loaded.poll().remarks == () and loaded.reconcile().remarks == ()
    assert loaded.is_exact() and loaded.ledger() == {"counted": 61}


def test_other_ids_are_refused(loaded):
    loaded.configure(fields={"id": ["id", "sex"]})
    with pytest.raises(InputError, match="would count twice"):
        loaded.poll()
    loaded.configure()

    assert loaded.poll() and loaded.ledger() == {"counted": 60}


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_new_password_reads_nothing_again(loaded, fetched):
    loaded.configure(sql=loaded.database.url.replace("PASSW0RD", "other"))
    loaded.poll()

    assert sum(fetched) < 10


def test_a_model_that_is_added_later_gets_its_rows(table):
    table.create(model="text")
    table.insert([row(n, model=("hiring", "loans", "cards")[n % 3]) for n in range(60)])
    table.poll()
    table.configure({"hiring": MODEL, "loans": MODEL})

    assert table.poll().remarks == () and len(table.rejections()) == 40
    assert table.ledger() == table.ledger("loans") == {"counted": 20}


def test_outcomes_for_several_models(table):
    models = {"hiring": MODEL, "loans": MODEL}
    table.create(model="text")
    table.insert([row(n, model=("hiring", "loans")[n % 2]) for n in range(40)])
    table.database.execute("create table outcomes as select id, 1 label, 1 seq from decisions")
    for names in (["hiring"], ["hiring", "loans"]):
        other = {"name": "outcomes", "table": "outcomes", "cursor": "seq", "model": names}
        table.configure(models, [other])
        assert table.poll() and [*table.new_poller(1).poll()]

    for name in models:
        assert {label for _, _, label in counted(table.project, name)} == {1}
    assert table.ledger("loans").keys() <= {"counted", "repeats"}


def test_a_table_of_people_gives_their_attributes(table):
    table.database.execute("create table people as select 'ann' subject, 'F' sex, 1 seq")
    table.configure(
        query="select id, time, decision, updated_at, 'ann' as subject from decisions",
        others=[{"name": "people", "table": "people", "cursor": "seq"}],
    )
    table.insert([row(0)])

    assert table.poll().remarks == () and [*table.new_poller(1).poll()]
    assert table.is_exact()


def test_rows_that_ingest_has_loaded_are_repeats(table, tmp_path):
    rows = [row(n, label=n % 2) for n in range(40)]
    lines = [",".join(rows[0]), *(",".join(map(str, r.values())) for r in rows)]
    (tmp_path / "export.csv").write_text("\n".join(lines))
    assert table.project.run("ingest", tmp_path / "export.csv").status == 0
    table.insert(rows)
    table.poll()

    assert table.is_exact() and table.ledger() == {"counted": 40, "repeats": 40}


@each_database
def test_ids_with_a_time_in_them_are_those_of_ingest(table):
    table.configure({"hiring": MODEL | {"fields": {"id": ["id", "time"]}}})
    table.insert([row(n) for n in range(10)])
    rows = "--sql", table.database.url, "--query", "select * from decisions"
    loading = table.project.run("ingest", *rows)
    table.poll()

    assert loading.status == 0 and table.ledger() == {"counted": 10, "repeats": 10}


KINDS = {
    "values": ({"values": {"apr": {"field": "a", "actual": "b"}}}, "a"),
    "actuals": ({"values": {"apr": {"field": "a", "actual": "b"}}}, "b"),
    "classes": ({"classes": ["0", "1"], "fields": {"decision": "a"}, "favourable": "1"}, "a"),
    "ranks": ({"rank": {"field": "a", "first": 0, "top": 1}}, "a"),
    "scores": ({"threshold": 0.5, "fields": {"score": "a", "decision": "none"}}, "a"),
    "json": ({"attributes": {"race": {"field": "j.race"}}}, "a"),
    "probabilities": ({"attributes": {"race": {"probabilities": {"A": "a", "B": "c"}}}}, "a"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_ends_as_a_fresh_load_would(table, tmp_path, kind):
    settings, changed = KINDS[kind]
    table.create(a="int", b="int")
    columns = "*, 1 - a as c, json_object('race', 'r' || a) as j"
    table.configure({"hiring": MODEL | settings}, query=f"select {columns} from decisions")
    table.insert([row(n, a=n % 2, b=n % 2) for n in range(30)])
    table.poll()
    before = sums(table.project)
    table.update("id in ('d0', 'd2')", **{changed: 1})
    table.poll()

    (tmp_path / "fresh").mkdir()
    fresh = Project(tmp_path / "fresh")
    fresh.configure(models={"hiring": MODEL | settings})
    fresh.run("ingest", "--sql", table.database.url, "--query", f"select {columns} from decisions")
    assert before != sums(table.project) == sums(fresh)
    assert table.ledger() == {"counted": 32}
    fresh.restart()


def sums(project):
    return project.groups(*project.workspace.config.models["hiring"].attributes)


@pytest.mark.parametrize("cursor", ["updated_at", "id"])
def test_erasures_retractions_and_repairs_outlast_any_rereading(table, tmp_path, cursor):
    run, project = table.project.run, table.project
    table.configure(cursor=cursor)
    project.now = time.time() - 61  # The commands go by the real clock.
    ids = [uuid.UUID(int=n * 2**120 + n).hex for n in range(60)]
    rows = [row(n, id=id_) for n, id_ in enumerate(ids)]
    rows[2]["time"] = stamp(NOW - 3 * DAY)
    table.insert(rows)
    table.poll()
    why = "--reason", "test", "--model", "hiring"
    assert run("erase", "--id", ids[54], *why).status == 0
    assert run("retract", "--from", "2026-02-27", "--to", "2026-02-28", *why).status == 0
    (tmp_path / "fix.csv").write_text(f"id,time,decision\n{ids[1]},{rows[1]['time']},1\n")
    assert run("ingest", tmp_path / "fix.csv", "--replace", *why).status == 0
    expected = counted(project)
    assert expected.total() == 58

    table.update(f"id in ('{ids[2]}', '{ids[54]}')", label=1)
    query = "select *, 'v1' as model_version from decisions"
    for name in ("decisions", "renamed"):
        table.configure(
            name=name,
            query=query if name == "decisions" else "select * from decisions",
            cursor=cursor,
        )
        table.reconcile()
        assert counted(project) == expected
    _, marks = project.store.source_marks.read("decisions")
    assert not any(id_.encode() in mark for mark in marks.values() for id_ in ids)


@pytest.mark.parametrize(("where", "left_out"), [((), 57), (("--where", "sex=F"), 27)])
def test_corrected_rows_do_not_pass_for_a_whole_retracted_period(table, where, left_out):
    run, why = table.project.run, ("--reason", "test", "--model", "hiring")
    table.project.now = time.time() - 61  # The commands go by the real clock.
    table.insert([row(n) for n in range(61)])
    table.poll()
    assert run("erase", "--id", "d60", *why).status == 0
    assert run("retract", "--from", "2026-03-02", "--to", "2026-03-03", *where, *why).status == 0
    table.reconcile()
    assert "lost" not in table.ledger()

    table.update("id in ('d2', 'd4', 'd8')", decision=1)
    table.project.now += 60
    for progress in table.poller.poll():
        assert not progress.caught_up_at or table.ledger().get("lost") == left_out
    table.restart()
    table.reconcile()

    assert table.ledger()["lost"] == len(table.rejections()) == left_out
    assert counted(table.project).total() == 60 - left_out
    rows = "--sql", table.database.url, "--table", "decisions"
    assert run("ingest", *rows, "--replace", *why).status == 0
    assert counted(table.project).total() == 60 and "lost" not in table.ledger()


def test_a_second_retraction_clears_what_the_first_left_out(table):
    period = "--from", "2026-03-02", "--to", "2026-03-03", "--reason", "test", "--model", "hiring"
    table.insert([row(n) for n in range(10)])
    for lost in (None, 9, None):
        table.project.now = time.time() - 60
        if lost:
            table.update("id = 'd1'", decision=1)
        table.poll()
        assert table.project.store.database.rows("SELECT sum(n) FROM lost_sums") == [(lost,)]
        assert table.project.run("retract", *period).status == 0


@pytest.mark.parametrize("erased", [("--id", "d7"), ("--subject", "p7")])
def test_an_erased_person_stays_out_of_a_model_that_is_added_later(table, erased):
    table.project.now = time.time() - 61
    table.create(subject="text")
    table.insert([row(n, subject=f"p{n}") for n in range(10)])
    table.poll()
    assert table.project.run("erase", *erased, "--reason", "test").status == 0

    table.configure({"hiring": MODEL, "added": MODEL}, model=["hiring", "added"])
    table.poll()

    assert counted(table.project, "added") == counted(table.project, "hiring")
    assert counted(table.project, "added").total() == 9


def test_the_marks_of_a_removed_source_go_after_label_wait(loaded):
    project, model = loaded.project, MODEL | {"label_wait": "3d"}

    def has_marks_after(name, days):
        loaded.configure({"hiring": model}, name=name)
        project.expire()
        project.expire(after=days * DAY)
        return project.store.source_marks.read("decisions") != (None, {})

    assert has_marks_after("other", 2) and has_marks_after("decisions", 5)
    assert has_marks_after("other", 2) and not has_marks_after("other", 2)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y"])
def test_dates_and_numbers_in_text_are_read_as_ingest_reads_them(table, tmp_path, form):
    def spelt(n):
        day = 1 + n // 5  # The first pages do not show whether the day comes first.
        return row(n, time=datetime(2026, 2, day, tzinfo=UTC).strftime(form), amount=amounts[n])

    amounts = ["1.234", "1,234"] * 40 + ["0,5", "€ 7", "2.000,25", None] * 5
    models = {"hiring": MODEL | {"values": {"amount": {}}}}
    table.create(time="text", amount="text")
    table.insert([*map(spelt, range(100))])
    table.configure(models)
    assert table.poll().caught_up_at
    (tmp_path / "other").mkdir()
    other = Project(tmp_path / "other")
    other.configure(models=models)
    assert other.run("ingest", "--sql", table.database.url, "--table", "decisions").status == 0

    def buckets(project):
        return project.store.database.rows("SELECT DISTINCT bucket FROM counts ORDER BY bucket")

    assert table.project.groups("sex") == other.groups("sex") and table.is_exact()
    assert buckets(table.project) == buckets(other) and "lost" not in table.ledger()
    other.restart()


@pytest.mark.parametrize("is_told", [False, True])
def test_a_date_that_could_start_with_either_is_lost_until_that_is_known(table, is_told):
    table.create(time="text")
    table.insert([row(1, time="03/02/2026")])
    table.poll()
    assert table.ledger() == {"lost": 1} and "`date_format`" in table.rejections()[0]

    if is_told:
        table.configure(date_format="%d/%m/%Y")
    else:
        table.insert([row(2, time="13/02/2026")])
    table.poll()
    (bucket,) = table.project.store.database.rows("SELECT min(bucket) FROM counts")[0]
    assert stamp(bucket).startswith("2026-02-03")
    assert table.is_exact() and "lost" not in table.ledger()


@pytest.mark.parametrize(("kind", "time"), [("text", "130220260930"), ("bigint", 130220260930)])
def test_dates_in_digits_are_not_taken_for_epoch_times(table, kind, time):
    table.create(time=kind)
    table.insert([row(1, time=time)])
    with pytest.raises(InputError, match="`date_format`, such as %d%m%Y%H%M"):
        table.poll()
    assert not table.ledger()

    table.configure(date_format="%d%m%Y%H%M")
    table.poll()
    (bucket,) = table.project.store.database.rows("SELECT min(bucket) FROM counts")[0]
    assert stamp(bucket).startswith("2026-02-13")


def test_a_poller_that_has_lost_the_lead_stores_nothing(table):
    table.insert([row(n) for n in range(60)])
    old = table.new_poller().poll()
    while not counted(table.project):
        next(old)
    table.poll()

    with pytest.raises(StaleOffsetError):
        list(old)
    assert table.is_exact() and table.ledger() == {"counted": 60}


@each_database
def test_any_history_with_polls_cut_off_ends_exact(table):
    chance, project, numbers = (
        random.Random(f"{table.database.kind}1"),
        table.project,
        itertools.count(),
    )
    alive, deleted = [], Counter()

    def insert():
        written = project.now - chance.choice([0, 0, 100, 5000, 9 * DAY])
        cursor = chance.choice([{}, {}, {}, {"updated_at": stamp(written)}, {"updated_at": None}])
        rows = [row(next(numbers), written, **cursor) for _ in range(chance.randint(1, 20))]
        table.insert(rows)
        alive.extend(r["id"] for r in rows)

    def update():
        ids = ", ".join(map(repr, chance.sample(alive, min(3, len(alive)))))
        change = chance.choice(["label", "decision"])
        table.update(f"id in ({ids})", chance.random() < 0.6, **{change: chance.randint(0, 1)})

    def delete():
        table.reconcile()
        id_, before = alive.pop(chance.randrange(len(alive))), table.held()
        table.database.execute(f"delete from decisions where id = '{id_}'")
        deleted.update(before - table.held())

    def poll_in_part():
        project.now += chance.choice([60, 60, 1000, DAY])
        for _ in itertools.islice(table.poller.poll(), chance.randint(1, 12)):
            if chance.random() < 0.2:
                update()
                project.now += 61
        if chance.random() < 0.3:
            table.restart()

    for step in [insert] * 2 + chance.choices(
        [insert, update, delete, poll_in_part], [6, 8, 1, 9], k=45
    ):
        project.now += 1
        step()
    table.poll()
    progress = table.reconcile()

    assert counted(project) == table.held() + deleted
    assert progress.figures["deleted"] == deleted.total()
    assert table.ledger().keys() == {"counted"}
