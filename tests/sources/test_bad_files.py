"""A file that cannot be loaded is a loss with its name, and holds up no other."""

import gzip
import os

import pytest

from fairgauge.read.events import files
from support.drops import TODAY, WAIT, Drops, as_csv, as_parquet, dated, night
from support.project import DAY, HIRING, HOUR

CUT = as_parquet(night(1))[:300]
BAD_NIGHTS = {
    "cut Parquet": ("{}.parquet", CUT),
    "cut gzip": ("{}.csv.gz", gzip.compress(as_csv(night(1)))[:200]),
    "a page of error": ("{}.csv", "Internal Server Error\n"),
    "a page of error under any name": ("export.csv", "<html>\nBad Gateway\n</html>\n"),
    "no header": ("{}.csv", as_csv(night(1)).partition(b"\n")[2]),
    "a renamed column": ("{}.csv", as_csv(night(1)).replace(b"time", b"when")),
    "another encoding": ("{}.csv", as_csv(night(1, race="Métis")).decode().encode("cp1252")),
    "another format": ("{}.csv.zip", b"PK\3\4"),
    "no date in its name": ("export.parquet", CUT),
}


@pytest.fixture
def drops(project):
    return Drops(project)


def good_week(drops):
    drops.project.policy({"min_ratio": 0.8})
    for days_ago in (6, 5, 4, 3, 2, 0):
        drops.put(dated(days_ago), night(days_ago)[: 200 if days_ago else 90])


@pytest.mark.parametrize("case", BAD_NIGHTS)
def test_one_bad_night_in_a_week_is_never_ok_until_it_is_mended(drops, case):
    pattern, content = BAD_NIGHTS[case]
    name = dated(1, pattern)
    good_week(drops)
    drops.put(name, content)
    step = drops.settle()
    assert (drops.counted(), drops.lost(), drops.statuses()) == (1090, 200, {"unknown"})
    assert (step.figures["bad"], step.caught_up_at) == (1, drops.project.now)
    (remark,) = step.remarks
    assert remark.startswith(f"Could not load {name}: ")
    assert remark.endswith("200 rows count as lost.")
    assert "--" not in remark
    assert "fairgauge-" not in remark
    assert [source for source, _ in drops.rejected()] == [f"file:folder:drops/{name}"]
    drops.restart()
    assert drops.poll(WAIT).token == step.token
    if case == "another format":
        drops.remove(name)
        drops.put(f"_{name}", "")
        name = dated(1)
    drops.put(name, gzip.compress(as_csv(night(1))) if name.endswith(".gz") else night(1))
    assert drops.settle().remarks == ()
    assert (drops.counted(), drops.lost(), drops.statuses()) == (1290, 0, {"ok"})


@pytest.mark.each_store
def test_a_bad_object_is_lost_and_mended_too(project, s3):
    drops = Drops(project, s3)
    drops.put("a.parquet", night(2))
    drops.put("b.parquet", CUT)
    drops.settle()
    assert (drops.counted(), drops.lost()) == (200, 200)
    assert "folder:drops/b.parquet" in project.run("rejected").out
    drops.put("b.parquet", as_parquet(night(1)))
    drops.settle()
    assert (drops.counted(), drops.lost()) == (400, 0)


def test_notes_are_no_loss_and_another_table_loses_only_its_own_rows(drops):
    good_week(drops)
    drops.put(dated(1), night(1))
    drops.put("notes.txt", "Ann is away.\n" * 5000)
    drops.put("regions.csv", "code,name\nn,North\n")
    drops.settle()
    assert (drops.lost(), drops.statuses()) == (1, {"ok"})
    drops.configure(files="2026-*")
    assert (drops.poll(1).remarks, drops.lost()) == ((), 0)


def test_a_first_file_that_is_bad_is_taken_for_one_of_the_model_s_days(drops):
    drops.project.send(*night(2))
    drops.put("a.parquet", CUT)
    drops.settle()
    assert drops.lost() == 200


def test_a_bad_file_of_long_ago_spoils_only_its_own_time(drops):
    good_week(drops)
    drops.put(dated(1), night(1))
    drops.put("b.csv", night(40))
    drops.put(dated(30, "{}.parquet"), CUT)
    drops.put("old.parquet", CUT, modified=TODAY - 20 * DAY)
    drops.settle()
    assert (drops.lost(), drops.statuses()) == (400, {"ok"})
    drops.put("from a wrong clock.parquet", CUT, modified=TODAY - 20 * DAY)
    drops.settle()
    assert drops.statuses() == {"unknown"}


def test_deleting_or_renaming_a_bad_file_leaves_its_loss_and_setting_it_aside_ends_it(drops):
    drops.put("a.parquet", night(2))
    drops.put("b.parquet", CUT)
    drops.settle()
    (drops.path / "b.parquet").rename(drops.path / "c.parquet")
    assert (drops.settle().figures["bad"], drops.lost()) == (1, 200)
    drops.remove("c.parquet")
    assert "put an empty file named _c.parquet" in drops.poll(1).remarks[0]
    assert drops.lost() == 200
    drops.put("_c.parquet", "")
    assert (drops.poll(1).remarks, drops.lost()) == ((), 0)


@pytest.mark.parametrize("bad", [CUT, as_parquet(night(2, decision="maybe"))])
@pytest.mark.parametrize(("next_night", "lost"), [(1, 200), (2, 0)])
def test_the_next_night_s_export_under_the_same_name_mends_nothing(drops, bad, next_night, lost):
    drops.project.now -= 2 * DAY
    for content in (night(3), bad, night(next_night)):
        drops.put("latest.parquet", content)
        step = drops.settle()
        drops.project.now += DAY
    assert (drops.counted(), drops.lost(), step.figures["lost"]) == (400, lost, bool(lost))


def test_a_job_that_is_run_again_mends_its_bad_part(drops):
    drops.put("out/part-0.parquet", night(1)[::2])
    drops.put("out/part-1.parquet", CUT)
    drops.settle()
    drops.remove("out/part-0.parquet", "out/part-1.parquet")
    drops.put("out/part-00000.parquet", night(1))
    assert drops.settle().remarks == ()
    assert (drops.counted(), drops.lost()) == (200, 0)


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("id,time,sex,decision\n1,01/03/2026,F,1\n", {"date_format": "%d/%m/%Y"}),
        ("id,time,sex,decision\n1,2026-03-01,É,1\n".encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
def test_a_refusal_names_the_source_s_key_and_setting_it_loads_the_file(drops, content, keys):
    drops.put("a.csv", content)
    drops.put("b.parquet", night(2))
    assert f"the source's `{next(iter(keys))}`" in drops.settle().remarks[0]
    drops.configure(**keys)
    assert (drops.poll(1).remarks, drops.counted(), drops.lost()) == ((), 201, 0)


def test_a_bad_file_that_is_loaded_by_hand_is_no_loss(drops):
    drops.put("a.csv", "id,time,sex,decision\n1,01/03/2026,F,1\n")
    drops.settle()
    drops.project.run("ingest", drops.path / "a.csv", "--date-format", "%d/%m/%Y")
    assert (drops.poll(1).remarks, drops.counted(), drops.lost()) == ((), 1, 0)
    drops.configure(decimal=".")
    assert (drops.poll(1).remarks, drops.lost()) == ((), 0)


def test_trying_a_bad_file_again_loses_it_no_more_and_wrong_settings_lose_nothing(drops):
    drops.put("a.csv", night(2))
    drops.put("b.parquet", CUT)
    drops.settle()
    drops.configure(fields={"time": "typo"})
    assert (drops.poll(1).figures["bad"], drops.lost()) == (2, 200)
    drops.configure()
    assert (drops.poll(1).figures["bad"], drops.lost()) == (1, 200)


def test_a_loss_is_of_the_models_that_its_rows_name(drops):
    drops.configure(models={"hiring": HIRING, "loans": HIRING, "cards": HIRING})
    rows = night(1, 30, model="hiring", race="é") + night(2, 20, model="loans", race="é")
    drops.put("a.csv", as_csv(rows).decode().encode("cp1252"))
    drops.settle()
    assert [*map(drops.lost, ("hiring", "loans", "cards"))] == [30, 20, 0]


@pytest.mark.parametrize("is_readable", [True, False])
def test_lost_labels_spoil_the_window_of_their_decisions(drops, is_readable):
    drops.configure(hiring={"expect_decisions_every": "never"})
    drops.project.policy(
        {"metric": "tpr", "min_ratio": 0.8, "delay": "30d", "min_label_coverage": 0.5}
    )
    drops.project.send(*(row for days_ago in range(29, 38) for row in night(days_ago)))
    for days_ago in range(37, 31, -1):
        drops.put(
            f"{40 - days_ago}.parquet", [{"id": r["id"], "label": 1} for r in night(days_ago)]
        )
    drops.settle()
    assert drops.statuses() == {"ok"}
    unknown_words = [{"id": row["id"], "label": "repaid"} for row in night(31)]
    drops.put("9.parquet", unknown_words if is_readable else CUT)
    drops.settle()
    assert (drops.lost(), drops.statuses()) == (200, {"unknown"})


def test_a_file_that_cannot_be_fetched_is_waited_for_then_lost_and_still_tried(drops, tmp_path):
    drops.put("a.csv", night(2))
    empty_at = drops.settle().caught_up_at
    (drops.path / "b.csv").symlink_to(tmp_path / "elsewhere.csv")
    step = drops.settle()
    assert (drops.lost(), step.caught_up_at, step.figures["waiting"]) == (0, empty_at, 1)
    step = drops.poll(HOUR)
    assert (drops.lost(), step.caught_up_at, step.figures["unfetched"]) == (
        200,
        drops.project.now,
        1,
    )
    (tmp_path / "elsewhere.csv").write_bytes(as_csv(night(1)))
    assert (drops.settle().remarks, drops.counted(), drops.lost()) == ((), 400, 0)


def test_a_file_that_is_taken_away_before_it_was_read_is_lost_until_it_is_back(drops):
    drops.put(dated(3), night(3))
    drops.settle()
    drops.put(dated(2), night(2))
    drops.put("upload.csv", night(4)[:50])
    drops.poll()
    drops.remove("upload.csv")
    drops.put(dated(4), night(4))
    assert drops.poll(10).remarks == ()
    drops.remove(dated(2))
    drops.put(dated(1), night(1, 300))
    (remark,) = drops.poll(10).remarks
    assert remark.startswith(f"Could not load {dated(2)}: it was removed before")
    assert (drops.poll(2 * DAY).figures["lost"], drops.counted(), drops.lost()) == (1, 700, 201)
    drops.put(dated(2), night(2))
    assert (drops.settle().remarks, drops.counted(), drops.lost()) == ((), 900, 0)


@pytest.mark.parametrize("mended_by", ["rows", "a header", "a new name"])
def test_an_empty_night_is_waited_for_and_then_lost(drops, mended_by):
    drops.put(dated(2), night(2))
    before = drops.settle().caught_up_at
    drops.put(dated(1), "")
    drops.put("day=1/part-0.csv", "")
    drops.settle()
    step = drops.poll(10 * WAIT)
    assert (step.caught_up_at, drops.lost()) == (before, 0)
    assert step.remarks[0].startswith(f"Waiting for {dated(1)}: it is empty")
    step = drops.poll(HOUR)
    assert (drops.lost(), step.figures["unfinished"], drops.poll(1).token) == (200, 1, step.token)
    if mended_by == "a new name":
        (drops.path / dated(1)).rename(drops.path / dated(1, "_{}.csv"))
    else:
        drops.put(dated(1), night(1) if mended_by == "rows" else "id,time,sex,decision\n")
    assert (drops.settle().remarks, drops.lost()) == ((), 0)


def test_a_reader_that_breaks_on_one_file_holds_up_no_other(drops, monkeypatch):
    describe = files.EventFile.describe
    monkeypatch.setattr(
        files.EventFile,
        "describe",
        lambda f, h: 1 / 0 if "a.csv" in str(f.file) else describe(f, h),
    )
    drops.put("a.csv", night(1))
    drops.put("b.csv", night(2))
    assert "(ZeroDivisionError)" in drops.settle().remarks[0]
    assert (drops.counted(), drops.lost()) == (200, 200)


@pytest.mark.each_store
def test_a_name_may_be_any_bytes(drops):
    drops.put(os.fsdecode(b"caf\xe9 100%\n.csv"), night(1, ids=False))
    drops.put(os.fsdecode(b"\xff/part-0.parquet"), CUT)
    step = drops.settle()
    drops.restart()
    assert (drops.poll(1).token, drops.counted(), drops.lost()) == (step.token, 200, 200)
    assert step.remarks[0].startswith("Could not load ?/part-0.parquet")


def test_many_bad_files_make_few_remarks(drops):
    for number in range(30):
        drops.put(f"{number}.csv", f"column_{number}\n1\n")
        drops.put(f"{number}.parquet", CUT)
    step = drops.settle()
    assert (step.figures["bad"], len(drops.rejected())) == (60, 60)
    assert len(step.remarks) <= 6
