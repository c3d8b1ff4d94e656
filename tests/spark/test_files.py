"""Files as people save them give the counts that `ingest` gives, or the refusal that it gives.

A job takes seconds however few its rows, so the files that can share a folder do.
"""

import gzip
import json
import os
import re
import uuid

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import fairgauge
from fairgauge.read.tables.table import FileOptions
from fairgauge.spark import count, job
from fairgauge.spark.inputs import as_inputs
from fairgauge.spark.listing import BLOCK, FILE
from fairgauge.spark.sources import open_source
from fairgauge.spark.typed import Job
from support import logs, saved_files
from support.project import NOW
from support.saved_files import CLEAN

MODEL = saved_files.MODEL | {"threshold": 0.5}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        parquet.write_table(pa.table(content), path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def folder_of(project, files):
    for name, content in files.items():
        write(project.folder / "log" / name, content)
    return project.folder / "log"


def file_options(options):
    names = (name.removeprefix("--").replace("-", "_") for name in options[::2])
    given = dict(zip(names, options[1::2], strict=True))
    return FileOptions(**given | {"real": tuple(given.get("real", "").split())})


def count_both_ways(spark, project, model, path, *options):
    """The number of decisions, once Spark's counts and losses have been found to be `ingest`'s."""
    project.configure(models={"spark": model, "ingest": model})
    loaded = project.run("ingest", path, "--model", "ingest", *options)
    assert loaded.status == 0, loaded.err
    run = job.RunOptions(
        project.config, "spark", (str(path), None, None), file=file_options(options)
    )
    totals = job.run_job(spark, run)
    for stored in (logs.stored_sums, logs.stored_losses):
        # A group is named as it was first spelt, and Spark has no first row.
        ours, right = (
            {repr(key).casefold(): sums for key, sums in stored(project, name).items()}
            for name in ("spark", "ingest")
        )
        assert ours == right
    return totals["decisions"]


def sizes(project, attribute):
    groups = project.groups(attribute, model="spark")
    return {group["group"][attribute]: group["size"] for group in groups}


def with_other_ids(content, number, encoding):
    text = content if isinstance(content, str) else content.decode(encoding)
    return re.sub(r"(?<=[\r\n])(?=[123] ?[,;\t])", f"{number}-", text).encode(encoding)


def _notation(content):
    """One table writes all its dates one way, and all its numbers."""
    signs = {"1/13/26": "month first", "2.000": "decimal comma"} if isinstance(content, str) else {}
    return next((name for sign, name in signs.items() if sign in content), "")


ALIKE = {}
for _content, _options in saved_files.LIKE_A_CLEAN_ONE:
    ALIKE.setdefault((_notation(_content), *_options), []).append(_content)


@pytest.mark.parametrize("kind", ALIKE, ids=" ".join)
def test_files_as_people_save_them(spark, project, kind):
    options = kind[1:]
    encoding = options[1] if "--encoding" in options else "utf-8"
    files = {f"{n}.csv": with_other_ids(text, n, encoding) for n, text in enumerate(ALIKE[kind])}
    if encoding == "utf-16":
        files["big-endian.csv"] = ("\ufeff" + CLEAN).encode("utf-16-be")
    assert count_both_ways(spark, project, MODEL, folder_of(project, files), *options) == 3 * len(
        files
    )


def test_damaged_rows_quoted_line_breaks_and_packed_files_cut_into_blocks(spark, project):
    rows = "".join(f'{n},2026-01-02,0.75,"two\n\nlines",F,900\n' for n in range(400))
    bad = '4,2026-01-01,0.5\n"a"b\nx,,0.5,,M,1\ny,2026-01-01,high,,M,1\nTotal,,9,,,\n'
    text = "id,time,score,note,sex,income\n" + bad + rows
    files = {"a [1]*.csv": text, "b.csv.gz": gzip.compress(with_other_ids(CLEAN, "b", "utf-8"))}
    spark.conf.set("spark.sql.files.maxPartitionBytes", 6000)
    try:
        assert count_both_ways(spark, project, MODEL, folder_of(project, files)) == 403
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert sizes(project, "sex") == {"F": 400, "M": 2, "Zoë": 1}
    assert logs.stored_losses(project, "spark")


@pytest.mark.parametrize("name", saved_files.FILES)
def test_values_in_every_spelling(spark, project, name):
    events = [
        event | {"id": f"{seed}-{event['id']}"}
        for seed in range(4)
        for event in saved_files.spelt_events(seed)[0]
    ]
    saved_files.save(events, project.folder)
    assert count_both_ways(spark, project, saved_files.SPELT_MODEL, project.folder / name) > 900


def test_json_arrays_and_lines_that_differ_in_their_keys(spark, project):
    event = {"time": "2026-01-02", "decision": 1}
    lines = [event | {"id": 1, "sex": "06"}, {"id": 1, "Label": 1}, {"id": 2, "sex": "late"}]
    files = {
        "state=06/a.json": json.dumps([event | {"id": 2}, event | {"id": 3, "sex": 1.0}], indent=1),
        "state=6/b.json": "\n".join([*map(json.dumps, lines), "{broken", "", "7"]),
    }
    model = {"attributes": ["sex", "state"]}
    assert count_both_ways(spark, project, model, folder_of(project, files)) == 3


def test_parquet_files_that_add_respell_and_retype_columns(spark, project):
    def rows(first, **columns):
        time = pa.array([pd.Timestamp("2026-03-01 23:30", tz="Asia/Tokyo")] * 2)
        columns = {"score": pa.array([0.7, 0.1], pa.float32())} | columns
        return {
            "id": [first, first + 1],
            "time": time.cast(pa.timestamp("us", time.type.tz)),
        } | columns

    naive = pa.array([pd.Timestamp("2026-03-01 23:30")] * 2, pa.timestamp("ms"))
    files = {
        "state=06/a [1].parquet": rows(0, note=[1, 2], model_version=[1, 1]),
        "state=06/b.parquet": rows(2, label=[1, 0], note=["x", "y"], model_version=[1.0, 1.0]),
        "state=6.0/2026/c.parquet": rows(4, Label=[1.0, None], score=[0.7, 0.69]),
        "state=N%2FY/d.parquet": rows(6, label=pa.nulls(2), time=naive),
        "state=__HIVE_DEFAULT_PARTITION__/e.parquet": rows(8),
        "state=99/f.parquet": rows(10, state=["CA", "CA"]),
    }
    model = {"threshold": 0.7, "attributes": ["state"]}
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    try:
        assert count_both_ways(spark, project, model, folder_of(project, files)) == 12
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert sizes(project, "state") == {"06": 4, "6": 2, "N/Y": 2, "CA": 2, "(unknown)": 2}
    (everyone,) = project.groups(model="spark")
    assert (everyone["selected"], everyone["labelled"]) == (6, 3)


def test_parquets_type_uuid_is_refused_with_a_way_out(spark, project):
    folder = folder_of(project, {"a.parquet": {"id": pa.array([bytes(16)], pa.uuid())}})
    with pytest.raises(fairgauge.InputError, match="Spark cannot read Parquet's type UUID"):
        job.run_job(spark, job.RunOptions(project.config, None, (str(folder), None, None)))


def test_a_parquet_file_without_the_decisions_column_joins_and_an_empty_one_is_lost(spark, project):
    when = {"time": ["2026-01-02"] * 2}
    # One id may be written in three ways.
    ids = [uuid.uuid5(uuid.NAMESPACE_OID, name) for name in "ab"]
    texts, binary = [*map(str, ids)], [id_.bytes for id_ in ids]
    files = {
        "decisions.parquet": when | {"id": pa.array(binary, pa.binary(16)), "decision": [1, 0]},
        "attributes.parquet": {"id": texts, "sex": ["F", "M"]},
        "labels.parquet": when | {"id": binary, "label": [1, None]},
        "damaged.parquet": when
        | {"id": [3, 4], "sex": ["F", "F"], "decision": pa.nulls(2, "int64")},
    }
    assert count_both_ways(spark, project, {"attributes": ["sex"]}, folder_of(project, files)) == 2
    assert sizes(project, "sex") == {"F": 1, "M": 1}
    assert project.store.ledgers.by_model(NOW)["spark"].lost == 2


@pytest.mark.parametrize("state", [None, "state"])
def test_an_encoding_is_refused_where_no_source_is_text(spark, project, state):
    folder = folder_of(project, {"a.parquet": {"decision": [1]}})
    sources, state = (str(folder), None, None), state and str(project.folder / state)
    run = job.RunOptions(project.config, None, sources, state, file=FileOptions("cp1252"))
    with pytest.raises(fairgauge.InputError, match="--encoding is for CSV and JSON"):
        job.run_job(spark, run)


def test_one_part_settles_how_another_is_read_and_codes_are_left_out(spark, project):
    head = "time;fee;sex\n"
    files = {
        "sure.csv": head + "13/04/2026;1.234,5;F\n13/04/2026;9.999;F\n",
        "doubtful.csv": head + "03/02/2026;1.100;M\n" * 2,
    }
    model = {"attributes": ["sex"], "values": {"fee": {"missing": ["9999"], "among": "some"}}}
    assert count_both_ways(spark, project, model, folder_of(project, files)) == 4
    means = [g["values"]["fee"]["mean"] for g in project.groups("sex", model="spark")]
    assert means == [1234.5, 1100]


def test_so_it_does_in_an_audit_of_a_frame(spark):
    parts = [[("F", "1.234,5")], [("M", "1.100")]]
    one, other = (spark.createDataFrame(rows, "sex string, fee string") for rows in parts)
    groups = fairgauge.audit(one.union(other), "sex", value="fee")._report.describe()["groups"]
    assert [group["values"]["fee"]["mean"] for group in groups] == [1234.5, 1100]


def check(spark, project, source, *options):
    """All that the job does before it counts."""
    found = open_source(spark, str(source))
    checked = Job(project.workspace.config, "hiring", NOW, file_options(options))
    as_inputs(checked, found.read(found.files))


# For these, `ingest` reads the rows and then finds that it could keep none.
NOTHING_KEPT = ("the file is empty", "there are no rows", "a spreadsheet's day number")


@pytest.mark.parametrize(
    ("content", "message"), [case for case in saved_files.MISREAD if case[1] not in NOTHING_KEPT]
)
def test_a_file_that_would_be_misread_is_refused(spark, project, content, message):
    project.configure(MODEL | ({"attributes": {}} if "approve" in message else {}))
    write(project.folder / "log.csv", content)
    message = message.replace("line 2)", "line 2 of log.csv)")
    with pytest.raises(fairgauge.InputError, match=re.escape(message)):
        check(spark, project, project.folder / "log.csv")


def test_what_only_the_whole_folder_shows_is_refused(spark, project):
    project.configure({"attributes": ["sex"], "values": ["fee"]})
    rows = {"time": ["2026-01-02"] * 20, "sex": ["F"] * 20, "decision": [1] * 20}
    files = {
        "label=1/a.parquet": rows | {"fee": [f"{n},5" for n in range(19)] + ["9.999"]},
        "label=2/a.parquet": rows | {"fee": [f"{n},5" for n in range(19)] + ["9.999"]},
    }
    folder = folder_of(project, files)
    with pytest.raises(fairgauge.InputError, match="the decisions: the labels are '1', '2'"):
        check(spark, project, folder)
    (folder / "label=2").rename(folder / "label=0")
    with pytest.raises(fairgauge.InputError, match=r"holds 9999 in 2 rows.*--real fee=9999"):
        check(spark, project, folder)
    check(spark, project, folder, "--real", "fee=9999")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no such file or folder"),
        (["a.csv", "b.parquet"], "of one kind, unlike 'a.csv' and 'b.parquet'"),
        (["a.xlsx"], "save it as CSV"),
        (["a.dat"], "a.dat: not a readable Parquet file"),
        (["a.csv.gz"], "a.csv.gz"),
        (["a.jsonl"], "a.jsonl: the file holds no JSON objects"),
    ],
)
def test_a_file_that_is_not_what_its_name_says_gets_an_error(spark, project, names, message):
    folder = folder_of(project, dict.fromkeys(names, CLEAN))
    with pytest.raises(fairgauge.InputError, match=message):
        job.run_job(spark, job.RunOptions(project.config, None, (str(folder), None, None)))


def test_only_the_folders_below_a_source_are_columns(spark, project):
    files = {f"day=2026-01-0{n}/sex=F/a.parquet": {"decision": [1]} for n in (1, 2, 3)}
    for name, content in files.items():
        write(project.folder / "model=other" / name, content)
    folder = project.folder / "model=other"
    for source in (f"file:{folder}/day=2026-01-0[12]", os.path.relpath(folder)):
        found = open_source(spark, source)
        rows = found.read(found.files[:2]).drop(FILE, BLOCK).toArrow().sort_by("day").to_pylist()
        assert rows == [{"decision": 1, "day": f"2026-01-0{n}", "sex": "F"} for n in (1, 2)]


def test_a_vector_is_refused_with_the_way_to_take_a_number_out_of_it(spark, project):
    from pyspark.ml.functions import array_to_vector, vector_to_array

    project.configure({"fields": {"score": "probability"}, "attributes": ["sex"]})
    frame = spark.sql("SELECT 'F' AS sex, array(0.2D, 0.8D) AS p, '2026-01-02' AS time")
    frame = frame.withColumn("probability", array_to_vector("p"))
    advice = "frame.withColumn('probability', vector_to_array('probability')[1])"
    options = {"score": "probability", "threshold": 0.5}
    with pytest.raises(fairgauge.InputError, match=re.escape(advice)):
        count(frame, config=project.config)
    with pytest.raises(fairgauge.InputError, match=re.escape(advice)):
        fairgauge.audit(frame, "sex", **options)
    frame = frame.withColumn("probability", vector_to_array("probability")[1])
    assert fairgauge.audit(frame, "sex", **options).groups["selected"].tolist() == [1]
