"""What a state keeps, what it deletes, and what it survives."""

import json
import os
import shutil
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import fairgauge
from fairgauge.base.times import parse_time
from fairgauge.spark.state_folder import StateFolder
from fairgauge.spark.state_record import FORMAT, FileStamp, StateRecord
from support.lake import THEN, Lake, labelled, people
from support.project import DAY, HOUR

RELEASE = Path(__file__).parents[1] / "formats" / "3"


@pytest.fixture
def lake(spark, project):
    project.configure({"attributes": {"sex": {}}, "label_wait": "10d"})
    return Lake(spark, project)


def test_it_needs_no_success_files_and_no_one_time_zone(lake, spark):
    settings = {"mapreduce.fileoutputcommitter.marksuccessfuljobs": "false"}
    settings["spark.sql.session.timeZone"] = "Asia/Kathmandu"
    lake.state = lake.folder / "state [1] of 50%"
    first = lake.add("decisions", people("a", 10))
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        lake.run()
    finally:
        for key in settings:
            spark.conf.unset(key)
    assert not [*lake.state.glob("events/*/_SUCCESS")]
    lake.add("decisions", people("b", 1, sex="M"))
    lake.run()
    assert lake.counted() == {"F": 10, "M": 1}
    os.utime(first, (first.stat().st_mtime - HOUR,) * 2)
    with pytest.raises(fairgauge.InputError, match="has changed since it was counted"):
        lake.run()


def test_events_go_after_label_wait_unless_an_open_bucket_needs_them(lake):
    start = THEN - 40 * DAY
    old, lasting = people("old", 5, start), people("lasting", 5, start + HOUR, "M")
    lake.add("decisions", [row | {"subject": "nobody"} for row in old + lasting])
    lake.add("labels", labelled([*lasting, {"id": "unmatched"}], 1))
    lake.add("subjects", [{"subject": "Ada", "sex": "X"}])
    lake.run(now=start + DAY)
    lake.add("decisions", people("straggler", 1, start + HOUR, "M"))
    lake.run(now=start + 9 * DAY)
    lake.run(now=start + 12 * DAY)
    assert "old-0" in lake.in_state(), "one reading of the clock deletes nothing"
    lake.run(now=start + 12 * DAY + HOUR)
    names = ["old-0", "unmatched", "lasting-0", "Ada"]
    assert [name for name in names if name in lake.in_state()] == ["lasting-0", "Ada"]

    by_subject = people("hers", 1, start + HOUR, None, subject="Ada")
    backfill = people("backfill", 2, start - DAY, "Y")
    lake.add("decisions", people("expired", 3, start) + by_subject + backfill)
    assert lake.run(now=start + 13 * DAY)["expired"] == 3
    assert lake.counted("size", "tp") == {"F": (5, 0), "M": (6, 5), "X": (1, 0), "Y": (2, 0)}

    lake.retract(start)
    lake.add("decisions", people("right", 2, start))
    lake.run()
    assert lake.counted()["F"] == 2


def test_rewritten_files_without_ids_do_not_count_twice_and_old_ones_may_be_deleted(lake):
    old, new = (
        [{"time": start + n, "sex": "F", "decision": 1} for n in range(5)]
        for start in (THEN, THEN + 4)
    )
    first = lake.add("decisions", old)
    lake.run()
    first.unlink()
    compacted = lake.add("decisions", old + new)
    with pytest.raises(fairgauge.InputError, match=r"would count twice.*--add"):
        lake.run()
    compacted.unlink()
    lake.add("decisions", new)
    lake.run()
    assert lake.counted() == {"F": 10}


def test_attributes_that_have_waited_a_day_for_their_decision_are_lost(lake):
    lake.add("decisions", people("a", 3))
    lake.add("decisions", [{"id": "b", "time": THEN, "sex": "M"}])
    assert lake.run(now=THEN + HOUR)["rejected"] == 0
    assert lake.run(now=THEN + DAY)["rejected"] == 1


class KilledError(Exception):
    pass


def test_a_run_may_be_killed_before_any_of_its_commits(lake, monkeypatch):
    """The run erases, adds, publishes and expires. Each rerun is killed one commit later."""
    start = THEN - 40 * DAY
    lake.add("decisions", people("old", 5, start))
    lake.run(now=start + DAY)
    recent = people("recent", 5, sex="M")
    lake.add("decisions", recent)
    lake.run()
    lake.erase("--id", "recent-0", "--model", "hiring")
    lake.add("labels", labelled(recent, 1))
    lake.add("more", [{"time": THEN, "sex": "X", "decision": 1}] * 2)
    commit = StateFolder.commit
    for survived in range(3):
        left = iter(range(survived))

        def commit_or_die(folder, record, left=left):
            if next(left, None) is None:
                raise KilledError
            commit(folder, record)

        with monkeypatch.context() as patch, pytest.raises(KilledError):
            patch.setattr(StateFolder, "commit", commit_or_die)
            lake.run("more", "labels")
    lake.run("more", "labels")
    assert lake.counted("size", "tp") == {"F": (5, 0), "M": (4, 4), "X": (2, 0)}
    assert [name for name in ("old-0", "recent-0", "recent-1") if name in lake.in_state()] == [
        "recent-1"
    ]


def with_generation(folder):
    name = folder.new_generation()
    (path := Path(folder.path_of(name).removeprefix("file:"))).mkdir(parents=True)
    (path / "part").touch()
    return StateRecord(FORMAT, "settings", generations={name: 0})


@pytest.mark.parametrize("survived", range(5))
def test_a_commit_may_be_killed_at_any_point(spark, tmp_path, monkeypatch, survived):
    folder = StateFolder(spark, str(tmp_path))
    folder.commit(before := with_generation(folder))
    after, left = with_generation(folder), iter(range(survived))

    def mortal(step):
        def step_or_die(*arguments):
            if next(left, None) is None:
                raise KilledError
            step(*arguments)

        return step_or_die

    for name in ("_write", "_rename", "_delete"):
        monkeypatch.setattr(folder, name, mortal(getattr(folder, name)))
    with pytest.raises(KilledError):
        folder.commit(after)

    folder = StateFolder(spark, str(tmp_path))
    found = folder.read(HOUR)
    assert found == (before if survived < 2 else after)
    folder.commit(found)
    assert [path.parent.name for path in tmp_path.glob("events/*/part")] == [*found.generations]
    assert len([*tmp_path.glob("runs/*")]) == 1


def test_it_deletes_only_what_it_wrote(spark, tmp_path):
    folder = StateFolder(spark, str(tmp_path))
    folder.commit(with_generation(folder))
    others = ["notes.txt", "other/events/1/a", "events/1/a", "events/kept-mine/a", "runs/log/a"]
    for name in others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    folder.commit(StateRecord(FORMAT, "settings"))
    assert [name for name in others if not (tmp_path / name).exists()] == []
    assert not [*tmp_path.glob("events/*/part")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("events/1/a.csv", "id", "give --state an empty folder"),
        ("runs/1/results.json", "{}", "not the record of a state"),
        ("runs/7/record.json", '{"format": 2, "defin', "is damaged"),
        ("runs/7/record.json", '{"format": 99}', "written by a newer fairgauge"),
    ],
)
def test_a_folder_that_is_no_state_is_refused_untouched(lake, name, text, message):
    (path := lake.state / name).parent.mkdir(parents=True)
    path.write_text(text)
    with pytest.raises(fairgauge.InputError, match=message):
        lake.run("decisions")
    assert [each for each in lake.state.rglob("*") if each.is_file()] == [path]


def test_a_state_inside_its_source_is_refused(lake):
    (lake.folder / "decisions").mkdir()
    lake.state = lake.folder / "decisions" / "state"
    with pytest.raises(fairgauge.InputError, match="lies inside a source"):
        lake.run()


def test_of_two_runs_at_once_the_slower_changes_nothing(spark, tmp_path):
    first, second = (StateFolder(spark, str(tmp_path)) for _ in range(2))
    assert (first.read(HOUR), second.read(HOUR)) == (None, None)
    first.commit(record := with_generation(first))
    with pytest.raises(fairgauge.InputError, match="run one at a time"):
        second.commit(StateRecord(FORMAT, "settings"))
    assert second.read(HOUR) == record
    assert [*tmp_path.glob("events/*/part")]


@pytest.fixture
def released(spark, project):
    project.configure(models=yaml.safe_load((RELEASE / "models.yaml").read_text()))
    lake = Lake(spark, project)
    shutil.copytree(RELEASE / "spark", lake.state)
    return lake


def edit_record(lake, **keys):
    (path,) = lake.state.glob("runs/1/part-*")
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def test_a_state_of_format_3_with_binary_ids_is_refused(released):
    (path,) = released.state.glob("events/1/*.parquet")
    events = pq.read_table(path)
    ids = [
        bytes(range(n, n + 16)).decode(errors="backslashreplace")
        for n in range(200, 200 + len(events))
    ]
    pq.write_table(events.set_column(0, "id", pa.array(ids)), path)
    released.add("decisions", people("new", 1))
    with pytest.raises(fairgauge.InputError, match="binary ids as escaped text"):
        released.run(model="warehouse")


def test_the_state_of_format_3_goes_on_where_it_stopped(released):
    """Its job ran with `_SUCCESS` files off, and in a time zone 5:45 hours from UTC."""
    for path in [*released.state.rglob("_SUCCESS")]:
        path.unlink()
    modified = parse_time("2026-03-02T12:00:00.25Z")
    read = released.add("decisions", people("not read again", 1), modified)
    stamp = f"{read.stat().st_size} 2026-03-02 17:45:00.25"
    edit_record(released, progress={str(read.parent): {f"file:{read}": stamp}})
    released.add("labels", [{"id": "s0", "label": 1}])
    released.erase("--id", "s7", "--model", "warehouse")
    assert released.run(model="warehouse")["rejected"] == 1
    assert released.counted("size", "tp", model="warehouse") == {"F": (4, 1), "M": (3, 0)}
    assert "'s7'" not in released.in_state()
    assert not (released.state / "events/1").exists()


def test_a_table_that_format_3_read_as_files_is_followed_too(released, spark):
    edit_record(released, progress={"table:released": {"file:/a": "1 2026-03-02 12:00:00"}})
    rows = people("s", 2, parse_time("2026-03-02T10:00:00Z"))
    spark.createDataFrame(rows).createOrReplaceTempView("released")
    assert released.run("table:released", model="warehouse", now=time.time())["rejected"] == 0
    assert released.counted(model="warehouse") == {"F": 2}


def test_only_a_stamp_of_format_3_may_be_in_another_time_zone():
    hour = HOUR * 10**6
    shifts = [0, hour, hour + 1000, DAY * 10**6]
    for is_local, matches in ((True, [True, True, False, False]), (False, [True] + [False] * 3)):
        stamp = FileStamp(10, 5 * hour, is_local)
        assert [stamp.matches(10, 5 * hour + shift) for shift in shifts] == matches
        assert not stamp.matches(11, 5 * hour)
