"""Jobs of many parts: half there, without ids, and run again."""

import json
import time
import uuid

import pytest

from fairgauge.sources.folders import commits, names
from support.drops import PLACES, WAIT, Drops, dated, night, shuffled
from support.project import HOUR


@pytest.fixture
def drops(project):
    return Drops(project)


def spark_name(job, number):
    return f"part-{number:05}-{uuid.UUID(int=job * 2**100 + 7)}-c000.snappy.parquet"


def plain_name(job, number):
    return f"part-{number}.parquet"


def write_job(drops, job, rows, parts, name_of=spark_name, folder="day=1"):
    files = [f"{folder}/{name_of(job, number)}" for number in range(parts)]
    for number, name in enumerate(files):
        drops.put(name, rows[number::parts])
    return files


def coarse(rows):
    """Rows as alike as can be: a day, a sex and a decision."""
    return [row | {"time": row["time"][:10]} for row in rows]


@pytest.mark.parametrize(
    "pair",
    [
        ("part-0.parquet", "part-12.parquet"),
        ("part.0.parquet", "part.1.parquet"),
        ("part-r-00000", "part-r-00001"),
        ("000000_0", "000001_0"),
        ("log0000_part_00.parquet", "log0001_part_03.parquet"),
        ("data_0_0_0.csv.gz", "data_0_3_1.csv.gz"),
        ("data_0.parquet", "data_1.parquet"),
        ("log-000000000000.csv", "log-000000000011.csv"),
        (f"{'ab' * 16}-0.parquet", f"{'ab' * 16}-1.parquet"),
        ("log-00000-of-00002.csv", "log-00001-of-00002.csv"),
        (f"sex=F/{spark_name(1, 0)}", f"sex=M/{spark_name(1, 3)}"),
    ],
)
def test_the_parts_of_usual_writers_are_known_by_their_names(pair):
    assert names.job_of(pair[0]) == names.job_of(pair[1]) != ""


def test_exports_that_may_hold_each_other_s_rows_are_not_taken_for_parts():
    exports = "data_1.csv", "data_20260301.parquet", "department-1.csv", "log-202603011200.csv"
    assert [*map(names.job_of, exports)] == [""] * 4


def test_parts_without_ids_are_different_people_even_if_their_bytes_are_equal(drops):
    for number in range(3):
        drops.put(f"part-{number}.csv", coarse(night(1, 40, ids=False)))
    assert drops.settle().remarks == ()
    assert drops.counted() == 120


def test_files_of_one_name_in_different_partitions_are_different_files(drops):
    for days_ago in (1, 2):
        for sex, size in (("F", 40), ("M", 40), ("X", 3)):
            folder = dated(days_ago, "time={}/sex=") + sex
            drops.put(f"{folder}/data.parquet", [{"decision": n % 2} for n in range(size)])
    assert drops.settle().remarks == ()
    assert drops.project.sizes("sex") == {"F": 80, "M": 80, "X": 6}


@pytest.mark.parametrize(
    ("name_of", "kind"), [(spark_name, "with ids"), (spark_name, "coarse"), (plain_name, "fine")]
)
def test_a_job_that_is_run_again_adds_only_its_new_rows(drops, name_of, kind):
    rows = night(1, ids=kind == "with ids")
    rows, files = coarse(rows) if kind == "coarse" else rows, []
    for job, (size, parts) in enumerate([(160, 4), (160, 3), (180, 5), (200, 1), (200, 2)], 1):
        drops.remove(*files)
        drops.poll(1)
        files = write_job(drops, job, shuffled(rows[:size], job), parts, name_of)
        step = drops.settle()
        assert (drops.counted(), drops.lost(), step.remarks) == (size, 0, ())
    write_job(drops, 9, [row | {"sex": "X"} for row in night(1, 30, ids=False)], 2)
    assert drops.settle().remarks == ()
    assert drops.counted() == 230


@pytest.mark.parametrize(("choice", "expected"), [("--replace", 200), ("--add", 400)])
@pytest.mark.parametrize("name_of", [spark_name, plain_name])
def test_a_job_that_is_run_again_with_other_rows_is_lost_until_someone_says(
    drops, name_of, choice, expected
):
    old = write_job(drops, 1, night(1, ids=False), 3, name_of)
    drops.settle()
    drops.remove(*old)
    first, _ = write_job(drops, 2, shuffled(night(1, ids=False, decision=1)), 2, name_of)
    (remark,) = drops.settle().remarks
    assert f"`fairgauge ingest --source drops {first} --replace`" in remark
    assert (drops.counted(), drops.lost()) == (200, 200)
    assert drops.project.run("ingest", "--source", "drops", first, choice).status == 0
    assert drops.poll(1).remarks == ()
    assert (drops.counted(), drops.lost()) == (expected, 0)
    assert drops.total("selected") == (200 if choice == "--replace" else 300)


@pytest.mark.parametrize(("choice", "expected"), [("--replace", 200), ("--add", 400)])
@pytest.mark.parametrize("name", ["a.csv", "region=north/part-0.csv"])
def test_a_plain_ingest_also_settles_an_edited_file_without_ids(drops, name, choice, expected):
    rows = night(1, ids=False)
    drops.put(name, rows[:150])
    drops.settle()
    drops.put(name, rows)
    drops.settle()
    drops.put(name, [rows[0] | {"sex": "X"}, *rows[1:]])
    step = drops.settle()
    assert (step.figures["doubtful"], drops.counted(), drops.lost()) == (1, 200, 200)
    assert drops.poll(1).token == step.token
    assert drops.project.run("ingest", drops.path / name, choice).status == 0
    assert drops.poll(1).remarks == ()
    assert (drops.counted(), drops.lost()) == (expected, 0)


@pytest.mark.parametrize("in_one_poll", [False, True])
@pytest.mark.parametrize(("name_of", "folder"), [(spark_name, "day=1"), (plain_name, "again")])
def test_a_job_that_is_run_again_beside_its_old_parts_counts_once(
    drops, name_of, folder, in_one_poll
):
    rows = night(1, 60, ids=False)
    old = write_job(drops, 1, rows, 4, name_of)
    if not in_one_poll:
        drops.settle()
    write_job(drops, 2, shuffled(rows), 5, name_of, folder)
    assert (drops.settle().remarks, drops.counted()) == ((), 60)
    drops.configure(fields={"label": "outcome"})
    assert (drops.settle().remarks, drops.counted()) == ((), 60)
    drops.remove(*old)
    assert (drops.settle().remarks, drops.counted(), drops.lost()) == ((), 60, 0)


def test_two_jobs_whose_few_kinds_of_row_may_agree_by_chance_both_count(drops):
    for job in (1, 2):
        write_job(drops, job, shuffled(coarse(night(1, 16, ids=False)), job), 2)
    assert (drops.settle().remarks, drops.counted()) == ((), 32)


def test_hours_that_are_compacted_into_their_day_count_once(drops):
    rows = night(1, ids=False)
    hours = [
        write_job(drops, n, rows[50 * n :][:50], 2, folder=f"day=1/hour={n}") for n in range(4)
    ]
    drops.settle()
    drops.remove(*(name for files in hours for name in files))
    write_job(drops, 9, shuffled(rows), 3)
    assert (drops.settle().remarks, drops.counted()) == ((), 200)


def test_parts_that_are_cleared_away_as_later_ones_come_are_no_rerun(drops):
    for job in range(3):
        files = write_job(drops, job, night(3 - job, ids=False), 2)
        assert drops.settle().remarks == ()
        drops.remove(*files)
    assert drops.counted() == 600


def halves(drops, name_of=spark_name):
    """Six good nights, and two parts of a seventh in which only the women are turned down."""
    drops.project.policy({"min_ratio": 0.8})
    for days_ago in range(2, 7):
        drops.put(dated(days_ago), night(days_ago, 40))
    drops.settle()
    assert drops.statuses() == {"ok"}
    men = [row for row in night(1) if row["sex"] == "M"]
    women = [row | {"decision": 0} for row in night(1) if row["sex"] == "F"]
    return [(f"day=7/sex={rows[0]['sex']}/{name_of(1, 0)}", rows) for rows in (men, women)]


@pytest.mark.parametrize("name_of", [spark_name, plain_name])
def test_the_parts_of_a_job_wait_for_each_other(drops, name_of):
    for name, rows in halves(drops, name_of):
        drops.put(name, rows)
        drops.poll(40)
    drops.poll(40)
    assert drops.counted() == 200
    drops.poll(40)
    assert drops.counted() == 400


@pytest.mark.parametrize(("marker", "wait"), [(None, 10), ("first", 10), ("last", 1)])
def test_parts_wait_for_ten_polls_unless_their_job_shows_that_it_has_ended(drops, marker, wait):
    drops.configure(every="1s")
    if marker == "first":
        drops.put("day=1/_SUCCESS", "")
        time.sleep(0.02)  # The disk's clock must have moved.
    write_job(drops, 1, night(1), 2)
    if marker == "last":
        drops.put("day=1/_SUCCESS", "")
    assert (drops.poll().again_in, drops.counted()) == (wait, 0)
    drops.poll(wait)
    assert drops.counted() == 200


def test_nothing_is_ok_between_the_commits_of_a_job(drops, monkeypatch):
    monkeypatch.setattr(commits, "BATCH_ROWS", 1)
    for name, rows in halves(drops):
        drops.put(name, rows)
    drops.put("day=8/late.csv", night(0, 1))
    drops.poll(1)
    seen = [(drops.counted(), drops.statuses()) for _ in drops.stepwise(WAIT)]
    assert (300, {"unknown"}) in seen
    assert (seen[-1][0], "breach" in seen[-1][1]) == (401, True)


def test_nothing_is_ok_while_a_slow_job_without_a_marker_is_half_loaded(drops):
    halves(drops)
    for number in range(10):
        drops.put(f"day=7/part-{number}.csv", night(1)[number::10])
        drops.poll(50)
    assert 200 < drops.counted() < 400
    assert drops.statuses() == {"unknown"}
    drops.poll(WAIT)
    assert (drops.counted(), drops.statuses()) == (400, {"ok"})


def test_nothing_is_ok_while_one_of_two_parts_cannot_be_fetched(drops):
    (name, men), _ = halves(drops, plain_name)
    drops.put(name, men)
    (drops.path / name).with_name("part-1.parquet").symlink_to("/no/such/volume")
    drops.settle()
    assert (drops.counted(), drops.statuses()) == (300, {"unknown"})


def test_a_stream_of_parts_is_read_as_it_goes(drops):
    drops.poll()
    for number in range(14):
        drops.put(f"part-{number}.csv", night(1)[10 * number :][:10])
        step = drops.poll(50)
    assert (drops.counted() >= 50, step.is_midway) == (True, False)
    assert step.caught_up_at > drops.project.now - 8 * 50


@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize("sign", ["_temporary", "_SUCCESS", "marker", "of"])
def test_a_job_that_shows_it_is_unfinished_is_waited_for_and_then_lost(
    project, request, where, sign
):
    drops = Drops(project, request.getfixturevalue("s3") if where == "s3" else None)
    drops.configure(marker="DONE" if sign == "marker" else "auto")
    marker = {"marker": "DONE", "_SUCCESS": "_SUCCESS"}.get(sign)
    drops.put("day=2/part-0.csv", night(2))
    if marker:
        drops.put(f"day=2/{marker}", "yes")
    drops.settle()
    pattern = "day=1/log-{}-of-2.csv" if sign == "of" else "day=1/part-{}.csv"
    if sign == "_temporary":
        drops.put("day=1/_temporary/0/part-1.csv", "id")
    drops.put(pattern.format(0), night(1)[::2])
    before = drops.settle().caught_up_at
    step = drops.poll(10 * WAIT)
    assert (drops.counted(), drops.lost(), step.caught_up_at) == (200, 0, before)
    assert step.remarks[0].startswith(f"Waiting for {pattern.format(0)}: ")
    step = drops.poll(HOUR)
    assert (drops.lost(), step.figures["unfinished"], step.caught_up_at) == (100, 1, project.now)
    assert drops.poll(WAIT).token == step.token
    drops.put(pattern.format(1), night(1)[1::2])
    drops.put(f"day=1/{marker or '_SUCCESS'}", "")
    if sign == "_temporary":
        drops.remove("day=1/_temporary/0/part-1.csv")
    assert drops.settle().remarks == ()
    assert (drops.counted(), drops.lost()) == (400, 0)


def test_a_stream_s_files_are_read_once_its_log_has_them(drops):
    first, second = write_job(drops, 1, night(1), 2)
    for number, name in enumerate((first, second)):
        drops.put(f"_spark_metadata/{number}", "v1\n" + json.dumps({"path": f"file:/out/{name}"}))
        assert drops.settle().caught_up_at == drops.project.now
        assert drops.counted() == 100 * (number + 1)
