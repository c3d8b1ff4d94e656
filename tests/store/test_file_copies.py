"""A file without ids counts its people once, whichever copies of it are loaded, in any order."""

import csv
import itertools
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from fairgauge.base.times import ALL_TIME, format_time
from fairgauge.store.decisions.intake import Intake
from fairgauge.store.decisions.taking_out import TakingOut
from support.project import DAY, NOW
from support.routes import open_routes, serving
from support.stores import sql

START = NOW // DAY * DAY - 5 * DAY


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("fairgauge.workspace.loading.PAUSE_SECONDS", 0)


def log(size, seed=0, start=START, step=60):
    """With a `step` of 0, rows hold so little that many are equal."""
    chance = random.Random(seed)
    return [
        {
            "time": format_time(start + n * step),
            "sex": chance.choice("FM"),
            "decision": chance.randrange(2),
        }
        for n in range(size)
    ]


def write(project, name, rows):
    (path := project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, [*rows[0]])
            writer.writeheader()
            writer.writerows(rows)
    else:
        frame = pd.DataFrame(rows)
        frame["time"] = pd.to_datetime(frame["time"]).dt.tz_localize(None)
        (frame.to_parquet if path.suffix == ".parquet" else frame.to_excel)(path, index=False)
    return path


def load(project, name, rows, *options):
    return project.run("ingest", write(project, name, rows), *options)


def counted(project):
    return {g["group"]["sex"]: (g["size"], g["selected"]) for g in project.groups("sex")}


def counts_of(rows):
    by_sex = {sex: [row["decision"] for row in rows if row["sex"] == sex] for sex in "FM"}
    return {sex: (len(each), sum(each)) for sex, each in by_sex.items() if each}


def flipped(rows, index):
    return [
        *rows[:index],
        rows[index] | {"decision": 1 - rows[index]["decision"]},
        *rows[index + 1 :],
    ]


def assert_asks(result):
    assert result.status == 2
    assert "Nothing was loaded" in result.err


@pytest.mark.each_store
@pytest.mark.parametrize("step", [60, 0], ids=["distinct rows", "equal rows"])
def test_a_file_that_has_grown_adds_its_new_rows_and_a_shorter_copy_none(project, step):
    rows = log(90, step=step)
    results = [
        load(project, "log.csv", rows[:n], "--format", "json").json for n in (40, 90, 60, 40)
    ]
    assert [(r["accepted"], r["duplicates"]) for r in results] == [
        (40, 0),
        (50, 40),
        (0, 60),
        (0, 40),
    ]
    assert counted(project) == counts_of(rows)
    assert project.store.repairs.touching(ALL_TIME) == []


COPIES = {
    "renamed": ("log (1).csv", lambda rows: rows),
    "newest first": ("log.csv", lambda rows: rows[::-1]),
    "sorted by group": ("log.csv", lambda rows: sorted(rows, key=lambda row: row["sex"])),
    "renamed and sorted": ("other.csv", lambda rows: sorted(rows, key=lambda row: row["sex"])),
    "as Parquet": ("log.parquet", lambda rows: rows),
    "as a workbook": ("log.xlsx", lambda rows: rows),
    "saved another way": (
        "log.csv",
        lambda rows: [
            {"Decision": f"{r['decision']}.0", "Sex": r["sex"].lower(), "Note": "x"}
            | {"Time": r["time"].replace("T", " ")[:-1]}
            for r in rows
        ],
    ),
    "the latest days only": ("log.csv", lambda rows: rows[15:]),
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_is_known_however_it_was_saved(project, copy):
    rows, (name, change) = log(90), COPIES[copy]
    load(project, "log.csv", rows[:50])
    result = load(project, name, change(rows))
    assert "were loaded before, from log.csv" in result.err
    assert counted(project) == counts_of(rows)
    assert load(project, name, change(rows), "--format", "json").json["accepted"] == 0


@pytest.mark.parametrize("name", ["log.csv", "log-fixed.csv"])
@pytest.mark.parametrize(
    "edit",
    [lambda rows: flipped(rows, 0), lambda rows: rows[:20] + rows[23:]],
    ids=["cell", "rows"],
)
def test_an_edited_copy_is_refused_and_then_replaces_on_the_record(project, name, edit):
    rows = log(60)
    load(project, "log.csv", rows)
    assert_asks(refusal := load(project, name, edit(rows)))
    assert all(option in refusal.err for option in ("--replace", "--add"))
    assert counted(project) == counts_of(rows)
    assert "Took out" in load(project, name, edit(rows), "--replace", "--reason", "typo").out
    assert counted(project) == counts_of(edit(rows))
    (repair,) = project.store.repairs.touching(ALL_TIME)
    assert (repair["kind"], repair["reason"]) == ("replace", "typo")
    assert "was replaced" in load(project, "log.csv", rows).err
    longer = edit(rows) + log(5, start=START + DAY)
    load(project, name, longer)
    assert counted(project) == counts_of(longer)


def test_namesakes_over_one_period_need_add_and_then_each_goes_its_own_way(project):
    north, south = log(300, 1, step=0), log(40, 2, step=0)
    load(project, "north/log.csv", north[:250])
    assert_asks(load(project, "south/log.csv", south[:30]))
    for rows, options in (
        (south[:30], ["--add"]),
        (south[:30], ["--add"]),
        (north, []),
        (south, []),
    ):
        assert load(project, "log.csv", rows, *options).status == 0
    assert counted(project) == counts_of(north + south)
    load(project, "log.csv", flipped(north, 3), "--replace")
    assert counted(project) == counts_of(flipped(north, 3) + south)


def test_other_files_load_without_a_question(project):
    days = [log(100, day, START + day * DAY) for day in range(3)]
    days[2].append(days[1][0] | {"time": format_time(START + DAY + 1)})
    branches = [log(size, size, step=0) for size in (5, 30, 31, 400)]
    for rows in days:
        assert load(project, "export.csv", rows).status == 0
    for number, rows in enumerate(branches):
        assert load(project, f"branch-{number}.csv", rows).status == 0
    everything = [row for rows in days + branches for row in rows]
    assert counted(project) == counts_of(everything)


@pytest.mark.parametrize("repeated", [0, 1, 5])
def test_a_daily_export_may_reach_a_little_into_the_day_before(project, repeated):
    first, second = log(96, step=900), log(96, 1, START + DAY, 900)
    late = [] if repeated else log(10, 2, START + DAY - 7000, 600)
    load(project, "export.csv", first)
    assert load(project, "export.csv", first[96 - repeated :] + late + second).status == 0
    assert counted(project) == counts_of(first + late + second)


def test_a_folder_and_its_parts_hold_the_same_people(project):
    parts = {name: log(30, n, START + n * DAY) for n, name in enumerate("cadb")}
    load(project, "parts/c.csv", parts["c"])
    load(project, "parts/a.csv", parts["a"])
    for name in "db":
        write(project, f"parts/{name}.csv", parts[name])
        assert (
            project.run("ingest", project.folder / "parts", "--format", "json").json["accepted"]
            == 30
        )
    assert load(project, "parts/d.csv", parts["d"], "--format", "json").json["accepted"] == 0
    assert counted(project) == counts_of([row for rows in parts.values() for row in rows])


def test_a_growing_file_without_times_is_known_under_any_stated_time(project):
    rows = [{"sex": row["sex"], "decision": row["decision"]} for row in log(70)]
    load(project, "log.csv", rows[:40], "--time", format_time(START))
    load(project, "log.csv", rows, "--time", format_time(START + DAY))
    assert counted(project) == counts_of(rows)


def test_a_bad_row_is_lost_once_however_often_the_file_grows_or_is_put_right(project):
    rows = log(60)
    damaged = [*rows[:5], rows[5] | {"decision": ""}, *rows[6:]]
    for size in (40, 60, 60):
        load(project, "log.csv", damaged[:size])
    assert project.store.ledgers.by_model(NOW)["hiring"].lost == 1
    load(project, "log.csv", rows, "--replace")
    assert project.store.ledgers.by_model(NOW)["hiring"].lost == 0
    assert counted(project) == counts_of(rows)


def test_a_total_at_the_end_does_not_hide_that_a_file_has_grown(project):
    rows = log(60)
    for size in (30, 45, 60):
        total = {"time": "Total", "sex": "", "decision": size}
        assert load(project, "log.csv", [*rows[:size], total]).status == 0
    assert counted(project) == counts_of(rows)


@pytest.mark.parametrize(
    ("step", "part"),
    [(3600, slice(24)), (600, slice(24)), (600, slice(90, 190)), (3600, slice(20, 120))],
    ids=["one of some days", "some hours of a day", "the next day", "a window that has moved on"],
)
def test_replace_does_not_take_out_much_more_than_the_file_covers(project, step, part):
    load(project, "log.csv", rows := log(100, step=step))
    result = load(project, "log.csv", flipped(log(190, step=step)[part], 2), "--replace")
    assert_asks(result)
    assert "retract" in result.err
    assert counted(project) == counts_of(rows)


class KilledError(BaseException):
    pass


def killed(monkeypatch, owner, method, run):
    """Runs until the second call of the method."""
    original, calls = getattr(owner, method), itertools.count()

    def once(*arguments):
        if next(calls):
            raise KilledError
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(owner, method, once)
        patch.setattr("fairgauge.read.events.files.BATCH_ROWS", 10)
        patch.setattr("fairgauge.read.events.files._ROWS_IN_A_PIECE", 10)
        patch.setattr("fairgauge.workspace.changed_ids._IDS_AT_ONCE", 1)
        run()


def test_the_next_copy_finishes_a_load_or_a_replacement_that_was_killed(project, monkeypatch):
    rows = log(80)
    killed(monkeypatch, Intake, "commit", lambda: load(project, "log.csv", rows[:50]))
    assert counted(project) == counts_of(rows[:10])
    load(project, "log.csv", rows[:60])
    assert counted(project) == counts_of(rows[:60])
    right = flipped(flipped(rows, 3), 9)
    killed(
        monkeypatch, TakingOut, "take", lambda: load(project, "log.csv", right[:60], "--replace")
    )
    load(project, "log.csv", right)
    assert counted(project) == counts_of(right)


@pytest.mark.each_store
def test_copies_that_load_at_once_count_each_row_once(project, run_apart):
    rows = log(300)
    paths = [write(project, f"{size}/log.csv", rows[:size]) for size in (200, 300, 250)]
    assert project.groups() == []
    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(run_apart, paths)] == [0, 0, 0]
    assert counted(project) == counts_of(rows)


def test_a_load_that_is_overtaken_by_its_replacement_leaves_no_row_behind(project, monkeypatch):
    rows, commit = log(40), Intake.commit

    def after_the_replacement(*arguments):
        monkeypatch.setattr(Intake, "commit", commit)
        load(project, "fixed/log.csv", flipped(rows, 5), "--replace")
        return commit(*arguments)

    monkeypatch.setattr(Intake, "commit", after_the_replacement)
    load(project, "log.csv", rows)
    assert counted(project) == counts_of(flipped(rows, 5))


@pytest.fixture
def run_apart(project):
    def run(path):
        command = [sys.executable, "-m", "fairgauge", "ingest", path, "-c", project.config]
        return subprocess.run(command, capture_output=True, check=False).returncode

    return run


def test_erased_and_retracted_rows_stay_out_of_later_copies(project):
    rows = [row | {"subject": f"p{n}"} for n, row in enumerate(log(100, step=3600))]
    load(project, "log.csv", rows[:60])
    ((erased_id,),) = sql(project, "SELECT id FROM decisions WHERE subject = 'p41'")
    assert project.run("erase", "--subject", "p40").status == 0
    assert project.run("erase", "--id", erased_id).status == 0
    period = "--from", format_time(START), "--to", format_time(START + DAY)
    assert project.run("retract", "--model", "hiring", *period, "--reason", "test rows").status == 0
    for _ in range(2):
        load(project, "log.csv", rows)
        assert counted(project) == counts_of(rows[24:40] + rows[42:])
    load(project, "log.csv", right := flipped(rows, 50)[1:], "--replace")
    assert counted(project) == counts_of(right[:39] + right[41:])


def test_a_corrected_file_loads_into_a_retracted_period_unasked(project):
    load(project, "log.csv", rows := log(60))
    ((last,),) = sql(project, "SELECT id FROM decisions WHERE id LIKE '%:60'")
    project.run("erase", "--id", last)
    period = "--from", format_time(START), "--to", format_time(START + DAY)
    project.run("retract", "--model", "hiring", *period, "--reason", "wrong")
    assert load(project, "log.csv", flipped(rows, 7)).status == 0
    assert counted(project) == counts_of(flipped(rows, 7)[:59])


def retract_from(project, start, *options):
    period = "--from", format_time(start), "--to", format_time(start + DAY)
    result = project.run("retract", "--model", "hiring", *period, "--reason", "wrong", *options)
    assert result.status == 0


def test_an_export_that_grows_after_a_retraction_adds_only_its_new_rows(project):
    start = time.time() - 600
    rows = log(40, start=start, step=1) + log(20, start=start + 1200, step=1)
    load(project, "log.csv", rows[:40])
    retract_from(project, start)
    assert "retracted stay out" in load(project, "log.csv", rows).err
    assert sql(project, "SELECT count(*) FROM decisions") == [(20,)]


@pytest.mark.parametrize("where", [(), ("--where", "sex=F")])
def test_rows_that_a_copy_adds_to_a_retracted_period_never_pass_for_all_of_it(project, where):
    rows, later = log(200), log(60, 1, START + DAY)
    incomplete = [row for row in rows if row["sex"] == "M" or row["decision"] == 0]
    load(project, "log.csv", incomplete)
    retract_from(project, START, *where)
    assert load(project, "log.csv", incomplete + later[:30]).status == 0
    before, path = counted(project), write(project, "log.csv", rows + later)
    with serving(project) as http:
        sent = project.run("send", path, "--url", str(http.base_url))
    for result in (sent, project.run("ingest", path)):
        assert (result.status, "was retracted" in result.err) == (2, True)
    assert counted(project) == before
    project.run("ingest", path, "--replace")
    assert load(project, "log.csv", rows + later + (last := log(9, 2, START + 2 * DAY))).status == 0
    assert counted(project) == counts_of(rows + later + last)


def forget_the_files(project):
    """As a store of format 3 is after its upgrade."""
    for table in ("lineages", "lineage_copies", "lineage_rows"):
        sql(project, f"DELETE FROM {table}")


@pytest.mark.each_store
def test_a_text_file_that_an_earlier_release_loaded_is_known_by_its_first_bytes(project):
    rows = log(90)
    path = write(project, "log.csv", rows[:50])
    path.write_bytes(path.read_bytes().rstrip())
    project.run("ingest", path)
    forget_the_files(project)
    assert load(project, "later.csv", log(30, start=START + DAY)).status == 0
    for size in (70, 90):
        assert load(project, "log.csv", rows[:size]).status == 0
    assert counted(project) == counts_of(rows + log(30, start=START + DAY))


def test_a_file_from_an_earlier_release_is_known_after_most_of_it_was_sealed(project):
    rows = log(100, step=3600)
    load(project, "log.csv", rows[:90])
    forget_the_files(project)
    sql(project, f"UPDATE buckets SET sealed = 2 WHERE bucket < {START + 3 * DAY}")
    sql(project, f"DELETE FROM decisions WHERE bucket < {START + 3 * DAY}")
    load(project, "log.csv", rows)
    assert counted(project) == counts_of(rows)


def test_a_file_that_mended_a_period_under_an_earlier_release_loads_again_unasked(project):
    load(project, "wrong.csv", wrong := log(60))
    retract_from(project, START)
    load(project, "right.csv", right := flipped(wrong, 7))
    forget_the_files(project)
    load(project, "wrong.csv", wrong)
    assert load(project, "right.csv", right).status == 0
    assert counted(project) == counts_of(right)


def test_where_the_store_cannot_tell_what_an_earlier_release_loaded_it_asks(project):
    rows = log(90)
    shutil.copy(write(project, "log.parquet", rows[:50]), old := project.folder / "old.parquet")
    project.run("ingest", old)
    forget_the_files(project)
    assert_asks(load(project, "log.parquet", rows))
    load(project, "log.parquet", rows, "--replace")
    project.run("ingest", old)
    assert counted(project) == counts_of(rows)


def with_ids(rows):
    return [row | {"key": f"k{n}", "customer": f"c{n // 2}-{n}"} for n, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("before", "after"),
    [("id", "key"), ("key", "id"), ("customer", "key"), ("key", ["key", "time"])],
)
@pytest.mark.parametrize("from_release", [False, True])
def test_the_same_file_after_fields_id_changed_needs_replace(project, before, after, from_release):
    rows = with_ids(log(40))
    project.configure({"fields": {"id": before}})
    load(project, "log.csv", rows)
    if from_release:
        forget_the_files(project)
    project.configure({"fields": {"id": after}})
    assert_asks(load(project, "log.csv", rows))
    for options in (["--replace"], []):
        assert load(project, "log.csv", rows, *options).status == 0
        assert counted(project) == counts_of(rows)


def test_a_copy_that_gains_or_loses_its_id_column_is_not_counted_again(project):
    rows = log(40)
    numbered = [row | {"id": n} for n, row in enumerate(rows)]
    load(project, "log.csv", rows)
    ((last,),) = sql(project, "SELECT id FROM decisions WHERE id LIKE '%:40'")
    project.run("erase", "--id", last)
    assert_asks(load(project, "numbered.csv", numbered))
    load(project, "log.csv", numbered, "--replace")
    assert_asks(load(project, "log.csv", rows[:30]))
    assert "retract" in load(project, "log.csv", rows[:30], "--replace").err
    assert counted(project) == counts_of(rows[:39])


def test_send_asks_the_service_and_agrees_with_ingest(project, monkeypatch):
    monkeypatch.setattr("fairgauge.send.earlier_copies.ROWS_IN_A_REQUEST", 25)
    rows, others = log(90), log(30, 1)
    load(project, "log.csv", rows[:40])
    with serving(project) as http:

        def send(rows, *options):
            path = write(project, "log.csv", rows)
            return project.run("send", path, "--url", str(http.base_url), *options)

        assert "30 accepted, 40 duplicates" in send(rows[:70]).out
        assert "0 accepted, 50 duplicates" in send(rows[:50]).out
        assert_asks(send(others))
        assert_asks(send([row | {"id": n} for n, row in enumerate(rows)]))
        assert send(others, "--add").status == 0
    assert load(project, "log.csv", rows, "--format", "json").json["accepted"] == 20
    assert counted(project) == counts_of(rows + others)


@pytest.mark.each_store
def test_a_sender_that_has_forgotten_what_it_sent_to_a_topic_counts_nobody_twice(
    project, cluster, monkeypatch, tmp_path_factory
):
    rows, model = log(200), {"favourable": "positive", "attributes": ["sex"]}
    with open_routes(project, {"hiring": model}, cluster) as routes:

        def send(some, forgetting=True):
            if forgetting:
                monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
            routes.deliver_file("send to a topic", "hiring", write(project, "log.csv", some))
            return sum(project.sizes("sex").values())

        assert [send(rows[:100]), send(rows[:120]), send(rows[:100])] == [100, 120, 120]
        assert [send(rows[:140]), send(rows[:160], forgetting=False)] == [140, 160]
        assert send(log(50, start=START + DAY)) == 210
        assert routes.ledger("hiring").lost == 0
        assert send([*rows[:30], *rows[31:100]]) == 210
        assert routes.ledger("hiring").lost > 0
    assert "--add" in project.run("ingest", write(project, "log.csv", rows)).err
