"""A folder's good files: when they are read, and that each row counts once."""

import gzip
import json
import os
import random
import shutil
import time

import pytest

from fairgauge.base.errors import InputError
from fairgauge.counts.events import StaleOffsetError
from fairgauge.sources.folders import commits, listing, loading
from fairgauge.sources.folders.poller import FolderPoller
from support.drops import PLACES, TODAY, WAIT, Drops, as_csv, as_parquet, dated, night
from support.project import DAY, HIRING, HOUR


@pytest.fixture
def drops(project):
    return Drops(project)


@pytest.fixture(params=PLACES)
def anywhere(project, request):
    return Drops(project, request.getfixturevalue("s3") if request.param == "s3" else None)


def labels(rows, label):
    return [{"id": row["id"], "label": label} for row in rows]


def positives(drops):
    return drops.total("tp") + drops.total("fn")


def test_a_file_is_read_once_it_has_stopped_changing_and_then_never_again(anywhere):
    drops = anywhere
    drops.configure(unchanged_for="1m")
    empty_at = drops.poll().caught_up_at
    drops.put("a.csv", night(1)[:50])
    waiting = drops.poll(10)
    assert (waiting.caught_up_at, waiting.again_in, waiting.figures["waiting"]) == (empty_at, 60, 1)
    drops.put("a.csv", night(1))
    assert drops.poll(WAIT).caught_up_at == empty_at
    assert drops.counted() == 0
    done = drops.poll(WAIT)
    assert (drops.counted(), done.caught_up_at, done.remarks) == (200, drops.project.now, ())
    assert drops.poll(WAIT).token == done.token
    drops.restart()
    assert drops.poll(WAIT).token == done.token


@pytest.mark.parametrize(("every", "wait"), [("1s", 1), ("5s", 5), ("1h", 60)])
def test_a_file_waits_for_one_poll_and_at_most_a_minute(drops, every, wait):
    drops.configure(every=every)
    drops.put("a.csv", night(1))
    assert (drops.poll().again_in, drops.counted()) == (wait, 0)
    drops.poll(wait)
    assert drops.counted() == 200


def test_a_verdict_says_that_files_are_waiting(drops):
    drops.project.policy({"min_ratio": 0.8})
    drops.put("a.csv", night(1))
    drops.poll()
    assert drops.statuses() == {"unknown"}
    assert "files are waiting" in drops.verdicts()[0]["reason"]


def test_what_is_sure_to_be_whole_does_not_wait(anywhere):
    drops = anywhere
    drops.put("a.parquet", night(1))
    drops.put("b.csv", night(2))
    drops.put("c.parquet", as_parquet(night(3))[:-1])
    figures = drops.poll().figures
    assert (figures["loaded"], figures["waiting"]) == ((2, 0) if drops.bucket else (1, 2))


def test_files_that_were_there_long_before_the_source_are_read_at_the_first_poll(drops):
    drops.put("a.csv", night(1))
    drops.put("day=2/part-0.csv", night(2))
    drops.project.now = time.time() + HOUR
    assert drops.poll().figures["loaded"] == 2
    drops.put("b.csv", night(3))  # By the disk's clock, this too is an hour old.
    drops.restart()
    assert drops.poll(1).figures["waiting"] == 1


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz", "a.csv"])
def test_a_file_that_stalls_for_longer_than_a_short_wait_ends_exact(drops, name, has_ids):
    drops.configure(every="1s")
    drops.put(name.replace("a", "before", 1).removesuffix(".gz"), night(5, ids=has_ids))
    rows = night(1, ids=has_ids)
    whole = as_parquet(rows) if name == "a.parquet" else as_csv(rows)
    whole = gzip.compress(whole) if name.endswith(".gz") else whole
    for cut in (0, 4, 30, 700, len(whole) - 3, len(whole)):
        drops.put(name, whole[:cut])
        step = [drops.poll(1), drops.poll(1)][-1]
    assert (drops.counted(), drops.lost(), step.remarks) == (400, 0, ())


def test_restarts_do_not_begin_a_wait_anew(drops):
    drops.put("a.csv", night(1))
    for _ in range(4):
        drops.restart()
        drops.poll(21)
    assert drops.counted() == 200


def test_neither_a_file_s_date_nor_a_step_of_the_clock_says_when_it_is_read(drops):
    drops.put("a.csv", night(1))
    drops.settle()
    drops.put("old.csv", night(2), modified=1)
    drops.put("ahead.csv", night(3), modified=TODAY + 400 * DAY)
    drops.poll(1)
    drops.project.step_clock(HOUR)
    drops.poll(1)
    assert drops.counted() == 200
    drops.project.step_clock(-2 * HOUR)
    drops.restart()
    drops.settle()
    assert drops.counted() == 600


def test_a_multipart_upload_that_is_dated_from_its_start_is_read(project, s3):
    drops, call = Drops(project, s3), s3.client.call_s3
    key = {"Bucket": s3.bucket, "Key": f"{s3.prefix}/slow.csv"}
    key["UploadId"] = call("create_multipart_upload", **key)["UploadId"]
    part = call("upload_part", PartNumber=1, Body=as_csv(night(2)), **key)
    drops.put("quick.csv", night(1))
    assert drops.settle().figures["loaded"] == 1
    parts = {"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
    call("complete_multipart_upload", MultipartUpload=parts, **key)
    drops.settle()
    assert drops.counted() == 400


def test_what_holds_no_data_is_passed_over_and_files_without_an_ending_are_read(anywhere):
    drops, cut = anywhere, as_csv(night(2))[:999]
    for name in (
        "b.csv.tmp",
        "b.csv.part",
        "b.csv.1aF09c3E",
        ".b.csv.crc",
        "_temporary/0/b.csv",
        "~$b.xlsx",
    ):
        drops.put(name, cut)
    drops.put("empty.csv", "")
    drops.put("notes.txt", "Ask Ann about the id\nand the model.\n")
    drops.put("README", b"\xff\x00")
    drops.put("manifest.json", '{"entries": [{"url": "a.csv"}]}')
    if drops.bucket:
        drops.put("day=1/", "")
    drops.put("hive/000000_0", as_parquet(night(1)))
    drops.put("firehose-1", gzip.compress("".join(f"{json.dumps(r)}\n" for r in night(3)).encode()))
    # Last, as a job writes it. A part that is newer than it would be that of a running job.
    drops.put("_SUCCESS", "")
    step = drops.settle()
    assert (drops.counted(), drops.lost(), step.remarks, drops.rejected()) == (400, 0, (), [])
    assert (step.figures["loaded"], step.figures["passed_over"]) == (2, 8)
    assert drops.poll(WAIT).token == step.token


def test_links_are_followed_out_of_the_folder_and_never_in_a_circle(drops, tmp_path):
    drops.put("2026/a.csv", night(1, 5, ids=False))
    (tmp_path / "far").mkdir()
    (tmp_path / "far" / "b.csv").write_bytes(as_csv(night(2)))
    for name, target in {
        "latest": "2026",
        "now.csv": "2026/a.csv",
        "up": "..",
        "far": "../far",
    }.items():
        (drops.path / name).symlink_to(target)
    assert drops.settle().figures["loaded"] == 2
    assert drops.counted() == 205


def test_a_file_that_changes_while_it_is_copied_is_left_for_later(drops, monkeypatch):
    def copy_and_change(source, target):
        shutil.copy(source, target)
        drops.put("a.csv", night(1))

    drops.put("a.csv", night(1, 100, sex="X"))
    drops.poll()
    with monkeypatch.context() as patch:
        patch.setattr(listing, "shutil", type("", (), {"copyfile": copy_and_change}))
        assert drops.poll(WAIT).caught_up_at is None
    drops.settle()
    assert drops.project.sizes("sex") == {"F": 100, "M": 100}


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("last", ["score", "sex", "time", "id"])
def test_a_line_that_was_cut_off_does_not_stay_counted(drops, last, has_ids):
    rows = [
        {"id": f"d{n + 100}", "time": f"2026-03-01T10:{n}:00", "sex": "Female", "score": 0.75}
        for n in range(10, 40)
    ]
    columns = [*(name for name in rows[0] if name != last and (has_ids or name != "id")), last]
    if last == "id" and not has_ids:
        columns[-1] = "ticket"
    whole = as_csv([{name: row.get(name, "t-99") for name in columns} for row in rows])
    line_end = whole.index(b"\n", len(whole) // 2)
    for cut in (
        line_end - {"time": 9, "score": 2}.get(last, 3) - (last == "score"),
        len(whole) - 40,
    ):
        drops.put("a.csv", whole[:cut])
        drops.settle()
    drops.put("a.csv", whole.rstrip())
    step = drops.settle()
    assert (drops.lost(), step.remarks, drops.project.sizes("sex")) == (0, (), {"Female": 30})
    assert drops.total("selected") == 30
    counts = drops.project.full_counts()
    assert {*counts.buckets[counts.statistics.total() > 0].tolist()} == {TODAY - DAY + 10 * HOUR}


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_a_writer_may_stall_anywhere_again_and_again(drops, name, has_ids):
    rows = night(1, 12, ids=has_ids, race="Métis")
    lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    whole = as_csv(rows) if name == "a.csv" else lines.encode()
    for cut in sorted(
        [*random.Random(1).sample(range(1, len(whole)), 8), len(whole) - 5, len(whole)]
    ):
        drops.put(name, whole[:cut])
        step = drops.settle()
    assert (drops.project.sizes("race"), drops.lost(), step.remarks) == ({"Métis": 12}, 0, ())


def test_a_store_that_goes_away_during_a_poll_ends_it(project, s3, monkeypatch):
    drops = Drops(project, s3)
    drops.put("a.csv", night(1))

    def go_away(folder, *_):
        monkeypatch.setattr(listing._StoreFolder, "listing", go_away)
        raise InputError("timed out")

    monkeypatch.setattr(listing._StoreFolder, "fetch", go_away)
    monkeypatch.setattr(loading, "_LONGEST_IN_VAIN", 0)
    with pytest.raises(InputError, match="timed out"):
        drops.poll(WAIT)
    assert drops.lost() == 0


def test_a_label_that_came_while_its_decision_was_cut_off_is_kept(drops):
    whole = b"id,time,sex,score\na,2026-03-01,F,0.75\n"
    drops.put("a.csv", whole[:-3])
    drops.put("labels.csv", [{"id": "a", "label": 1}])
    drops.settle()
    assert drops.total("fn") == 1
    drops.put("a.csv", whole)
    drops.settle()
    assert (drops.total("tp"), drops.total("fn"), drops.lost()) == (1, 0, 0)
    (repair,) = drops.project.run("repairs", "--format", "json").json["repairs"]
    assert (repair["by"], repair["decisions"]) == ("source drops", 1)


def test_a_cut_id_gives_its_label_to_nobody(drops):
    drops.put("a.csv", [{"id": n, "time": TODAY, "sex": "F", "decision": 1} for n in (1, 11, 12)])
    drops.put("labels.csv", "label,id\n0,11\n1,1")
    assert "may be cut off" in drops.settle().remarks[0]
    assert (positives(drops), drops.lost()) == (0, 1)
    drops.put("labels.csv", "label,id\n0,11\n1,12\n0,1\n")
    assert drops.settle().remarks == ()
    assert (positives(drops), drops.total("fp"), drops.lost()) == (1, 2, 0)


def test_a_counter_s_id_that_is_cut_to_the_length_of_the_others_is_not_counted(drops):
    whole = as_csv([{"time": TODAY, "sex": "F", "decision": 1, "id": n} for n in (998, 999, 1000)])
    for content in (whole[:-2], whole):
        drops.put("a.csv", content)
        drops.settle()
    assert (drops.counted(), drops.lost()) == (3, 0)


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_file_that_never_stops_growing_is_read_too_and_holds_up_no_other(drops, has_ids):
    whole = as_csv(night(1, ids=has_ids))
    drops.poll()
    drops.put("other.csv", night(2))
    for minute in range(1, 15):
        drops.put("log.csv", whole[: minute * 333])
        step = drops.poll(WAIT)
        assert step.caught_up_at >= drops.project.now - 6 * WAIT
        assert drops.counted() >= 200 or minute == 1
    assert 250 < drops.counted() < 400
    drops.put("log.csv", whole)
    drops.settle()
    assert (drops.counted(), drops.lost(), drops.rejected()) == (400, 0, [])


def test_labels_change_both_ways_and_an_old_copy_changes_nothing(anywhere):
    drops, rows = anywhere, night(1)
    drops.put("a.csv", rows)
    first = labels(rows[:100], 1) + labels(rows[100:], 0)
    second = labels(rows[:80], 0) + labels(rows[80:], 1)
    for copy, expected in ((first, 100), (second, 120), (first, 120)):
        drops.put("labels.csv", copy, modified=TODAY)  # Its size and time are always the same.
        drops.settle()
        assert (positives(drops), drops.lost()) == (expected, 0)


@pytest.mark.parametrize("pattern", ["labels-{day}.csv", "run={n}/labels.csv", "labels-{n}.csv"])
def test_a_first_load_ends_as_it_would_have_day_by_day(drops, pattern):
    rows = night(20, 12)
    drops.put("z.csv", rows)
    for n in range(12):
        name = pattern.format(day=dated(12 - n, "{}"), n=n)
        drops.put(name, labels(rows[n : n + 1], 1) + labels(rows[n + 1 :], 0), TODAY - n * 7 % 12)
    drops.settle()
    assert (positives(drops), drops.lost()) == (12, 0)


def test_a_file_that_is_fetched_late_keeps_its_turn(drops, tmp_path):
    drops.put("a.csv", rows := night(1))
    drops.put("labels-1.csv", labels(rows, 0))
    drops.put("labels-2.csv", labels(rows, 1))
    drops.poll()
    fetch = listing._LocalFolder.fetch

    def fetch_all_but_one(folder, name, target):
        fetch(folder, name, tmp_path / "a.yaml" / "x" if name == "labels-1.csv" else target)

    (tmp_path / "a.yaml").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listing._LocalFolder, "fetch", fetch_all_but_one)
        step = drops.poll(WAIT)
    assert (step.caught_up_at, drops.lost(), positives(drops)) == (None, 0, 200)
    assert step.remarks[0].startswith("Waiting for labels-1.csv: cannot be read")
    assert drops.poll(1).figures["loaded"] == 3
    assert positives(drops) == 200


def test_corrected_decisions_are_lost_and_named_until_they_are_loaded_by_hand(drops):
    drops.configure(fields={"decision": "outcome"})
    rows = [{"outcome" if k == "decision" else k: v for k, v in row.items()} for row in night(1)]
    drops.put("in/a.csv", rows)
    drops.settle()
    drops.put("in/a.csv", [row | {"outcome": 1} for row in rows])
    drops.settle()
    assert (drops.total("selected"), drops.lost()) == (100, 100)
    ((source, reason),) = drops.rejected()
    assert source == "file:folder:drops/in/a.csv"
    assert "run `fairgauge ingest --source drops in/a.csv --replace`" in reason
    assert drops.project.run("ingest", "--source", "drops", "in/a.csv", "--replace").status == 0
    assert (drops.total("selected"), drops.lost()) == (200, 0)


def test_a_revision_corrects_a_decision_by_itself(drops):
    drops.configure(fields={"revision": "version"})
    for version in (1, 2):
        drops.put("a.csv", night(1, version=version, decision=version - 1))
        drops.settle()
    assert (drops.total("selected"), drops.lost()) == (200, 0)


def test_a_damaged_line_is_lost_once_while_its_file_grows_and_not_once_it_is_mended(drops):
    header, *lines = as_csv(night(1)).splitlines(keepends=True)
    for size in (100, 150):
        drops.put("a.csv", b"".join([header, lines[0], b"###\n", *lines[2:size]]))
        drops.settle()
        assert (drops.counted(), drops.lost()) == (size - 1, 1)
    drops.put("a.csv", night(1))
    drops.settle()
    assert (drops.counted(), drops.lost()) == (200, 0)


@pytest.mark.parametrize("has_ids", [True, False])
def test_files_that_are_moved_copied_compacted_or_deleted_count_once(anywhere, has_ids):
    drops, first, second = anywhere, night(1, ids=has_ids), night(2, ids=has_ids)
    drops.put("a.csv", first)
    drops.put("b.csv", second)
    drops.settle()
    drops.remove("a.csv")
    drops.put("done/renamed.csv", first)
    drops.put("copy of b.csv", second)
    assert drops.settle().figures["loaded"] == 3
    drops.remove("b.csv", "copy of b.csv", "done/renamed.csv")
    drops.put("all.parquet", second + first)
    step = drops.settle()
    assert (drops.counted(), drops.lost(), step.figures["gone"], step.remarks) == (400, 0, 3, ())
    assert drops.poll(36 * DAY).figures["gone"] == 0


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("as_folder", [True, False])
def test_files_that_ingest_has_loaded_count_once(drops, has_ids, as_folder):
    rows = night(1, ids=has_ids)
    names = ["region=a/part-0.csv", "region=a/part-1.csv"]
    for turn, name in enumerate(names):
        drops.put(name, rows[turn::2])
    for path in [drops.path] if as_folder else [drops.path / name for name in names]:
        assert drops.project.run("ingest", path, "--encoding", "utf-8").status == 0
    assert drops.settle().remarks == ()
    assert (drops.counted(), drops.lost()) == (200, 0)


def test_erased_and_retracted_rows_stay_out_when_their_file_grows(drops):
    project, rows = drops.project, night(2) + night(1)
    drops.put("a.csv", rows[:300])
    drops.settle()
    assert project.run("erase", "--id", rows[250]["id"], "--reason", "asked").status == 0
    period = "--model", "hiring", "--from", dated(2, "{}"), "--to", dated(1, "{}")
    assert project.run("retract", *period, "--reason", "a test run").status == 0
    drops.put("a.csv", rows)
    drops.settle()
    assert (drops.counted(), drops.lost()) == (199, 0)


def test_a_change_of_settings_reads_again_just_the_files_that_need_it(drops, monkeypatch):
    read, fetch = [], listing._LocalFolder.fetch
    monkeypatch.setattr(listing._LocalFolder, "fetch", lambda *a: (read.append(a[1]), fetch(*a)))

    def read_after(**keys):
        read.clear()
        drops.configure(**keys)
        drops.poll(1)
        return sorted(read)

    drops.put("hiring.parquet", night(1, model="hiring", outcome=1))
    drops.put("loans.csv", night(2, model="loans"))
    drops.settle()
    assert read_after(hiring={"favourable": "negative"}, every="5m") == []
    assert read_after(encoding="cp1252") == ["loans.csv"]
    both = {"models": {"hiring": HIRING, "loans": HIRING}}
    assert read_after(**both) == ["loans.csv"]
    assert (drops.counted(), drops.counted("loans")) == (200, 200)
    assert len(read_after(**both, fields={"label": "outcome"})) == 2
    assert sum(group["tp"] for group in drops.project.groups("sex", model="hiring")) == 100


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_model_that_is_added_to_a_source_gets_its_rows(drops, has_ids):
    drops.put("part-0.csv", rows := night(1, ids=has_ids, region="north"))
    drops.settle()
    models = {"hiring": HIRING, "loans": HIRING | {"attributes": ["region"]}}
    drops.configure(models=models, model=["hiring", "loans"])
    drops.poll(1)
    drops.put("part-0.csv", rows + night(0, 1, ids=has_ids, region="north"))
    assert drops.settle().remarks == ()
    assert (drops.counted(), drops.counted("loans")) == (201, 201)


def test_a_change_of_the_source_s_id_counts_nobody_twice(drops):
    drops.put("a.csv", [row | {"ticket": f"t{n}"} for n, row in enumerate(night(1))])
    drops.settle()
    drops.configure(fields={"id": "ticket"})
    assert drops.poll(1).figures["doubtful"] == 1
    assert (drops.counted(), drops.lost()) == (200, 0)
    assert drops.project.run("ingest", "--source", "drops", "a.csv", "--replace").status == 0
    assert drops.poll(1).remarks == ()
    assert drops.counted() == 200


def test_subjects_and_patterns_let_two_sources_share_a_folder(drops):
    drops.put("log.csv", [{"id": 1, "time": TODAY, "subject": "ann", "decision": 1}])
    drops.put("people.csv", [{"subject": "ann", "sex": "F", "id": "her own"}])
    for keys in ({"files": "log*"}, {"name": "people", "files": "people.*", "subjects": True}):
        drops.configure(**keys)
        assert drops.settle().figures["loaded"] == 1
    assert drops.project.sizes("sex") == {"F": 1}


@pytest.mark.each_store
def test_a_poller_that_is_stopped_at_any_step_or_has_lost_the_lead_counts_nothing_twice(
    drops, monkeypatch
):
    monkeypatch.setattr(commits, "BATCH_ROWS", 1)
    monkeypatch.setattr(commits, "PAUSE_SECONDS", 0)
    for day in range(1, 5):
        drops.put(f"part-{day}.csv", night(day, ids=day % 2))
    drops.put("bad.parquet", b"PAR1")
    drops.poll()
    next(stalled := drops.stepwise(WAIT))
    while drops.counted() < 600:
        drops.restart()
        steps = drops.stepwise()
        next(steps), next(steps)
    with pytest.raises(StaleOffsetError):
        next(stalled)
    step = drops.poll()
    assert (drops.counted(), drops.lost(), step.figures["loaded"]) == (800, 200, 4)


def test_a_folder_that_is_missing_or_not_mounted_is_an_error(drops, monkeypatch):
    drops.put("a.csv", night(1))
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", lambda path: path.name in ("drops", ""))
        drops.settle()
    drops.remove("a.csv")
    drops.restart()
    with pytest.raises(InputError, match=r"is empty, and nothing is mounted at .*drops any more"):
        drops.poll()
    drops.path.rmdir()
    with pytest.raises(InputError, match="drops: there is no such folder"):
        drops.poll()


def test_a_folder_inside_that_cannot_be_listed_is_an_error_after_the_rest_is_read(
    drops, monkeypatch
):
    def scandir(path, real=os.scandir):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    drops.put("locked/a.csv", night(1))
    drops.put("b.csv", night(2))
    monkeypatch.setattr(os, "scandir", scandir)
    for _ in range(2):
        with pytest.raises(InputError, match="locked: cannot be read: Permission denied"):
            drops.poll(WAIT)
    assert (drops.counted(), drops.steps[-1].caught_up_at) == (200, None)


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
def test_a_table_that_keeps_deleted_rows_is_refused(anywhere, log):
    anywhere.put("t/part-0.parquet", night(1))
    anywhere.put(f"t/{log}", "{}")
    with pytest.raises(InputError, match="/t: is a Delta, Hudi or Iceberg table"):
        anywhere.poll()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"folder": "ftp://127.0.0.1/drops"}, "ftp:// is not read"),
        ({"options": {"anon": True}}, "options: these are for an object store"),
        ({"real": "many"}, "the source's `real` takes a number"),
        ({"encoding": "klingon"}, "is not an encoding"),
    ],
)
def test_a_source_that_could_never_be_read_is_refused_at_once(drops, keys, words):
    drops.configure(**keys)
    workspace = drops.project.workspace
    with pytest.raises(InputError, match=words):
        FolderPoller(workspace.config.sources[0], workspace)


def test_a_store_s_keys_can_be_the_source_s_own(project, s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another's")
    drops = Drops(project, s3)
    drops.configure(options=s3.server.client_options | {"secret": "${LAKE_SECRET}"})
    assert project.run("rejected").status == 0  # It takes no secret to read the store.
    monkeypatch.setenv("LAKE_SECRET", s3.server.client_options["secret"])
    drops.put("a.csv", night(1))
    drops.settle()
    assert drops.counted() == 200
    assert "S3CRET" not in repr(project.workspace.config)
