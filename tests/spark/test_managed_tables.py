"""Rows that a table's own log has deleted, or never committed, are not counted."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

import fairgauge
from fairgauge.spark import job
from fairgauge.spark.sources import open_source
from support.spark import on_the_floor

ROWS = {"id": [1, 2], "time": "2026-01-02", "decision": 1, "sex": "F", "race": "A"}
MARKERS = {
    "_delta_log/00000000000000000000.json": "Delta",
    ".hoodie/hoodie.properties": "Hudi",
    "metadata/v1.metadata.json": "Iceberg",
}


@pytest.mark.parametrize(("marker", "kind"), MARKERS.items())
def test_no_part_of_such_a_table_is_read_as_plain_files(spark, tmp_path, marker, kind):
    table = tmp_path / "lake" / "table"
    for path in (table / marker, part := table / "data/day=1/a.parquet"):
        path.parent.mkdir(parents=True)
    (table / marker).write_text("{}")
    pd.DataFrame(ROWS).to_parquet(part)
    for source in (table, part.parent, part, f"{table}/data/*"):
        with pytest.raises(fairgauge.InputError, match=f"{kind} table"):
            open_source(spark, str(source))
    for source in (table.parent, f"{table.parent}/*"):
        with pytest.raises(fairgauge.InputError, match=f"{kind} table|of one kind"):
            open_source(spark, str(source))
    (beside := tmp_path / "lake" / "plain-1").mkdir()
    shutil.copy(part, beside)
    assert len(open_source(spark, f"{table.parent}/plain-*").files) == 1
    if kind == "Delta":
        with pytest.raises(fairgauge.InputError, match=r"--packages io\.delta:delta-spark"):
            open_source(spark, str(table))


def test_of_a_streams_output_only_what_it_committed_counts(spark, project):
    source, sink = project.folder / "source", project.folder / "out" / "sink"
    source.mkdir()
    pd.DataFrame(ROWS).drop(columns="id").to_parquet(source / "a.parquet")
    stream = spark.readStream.schema(spark.read.parquet(str(source)).schema).parquet(str(source))
    writer = stream.writeStream.option("checkpointLocation", str(project.folder / "checkpoint"))
    writer.partitionBy("sex").trigger(availableNow=True).start(str(sink)).awaitTermination()
    (written,) = sink.glob("sex=F/*.parquet")
    shutil.copy(written, written.with_name("of-a-failed-task.parquet"))

    job.run_job(spark, job.RunOptions(project.config, None, (f"{sink}/", None, None)))
    assert project.sizes("sex") == {"F": 2}
    for folder in (sink, sink.parent):
        assert fairgauge.audit(folder, "sex").groups["size"].tolist() == [2]
    for part in (written.parent, f"{sink}/*", f"{sink.parent}/s*", sink.parent):
        with pytest.raises(fairgauge.InputError, match="the stream's own folder"):
            open_source(spark, str(part))


DELTA = """
import sys
from pathlib import Path
from fairgauge.cli.main import main
from fairgauge.spark.job import RunOptions, run_job
from fairgauge.spark.session import open_session

spark = open_session("local[2]")
print("Spark", spark.version)
spark.read.parquet("rows.parquet").write.format("delta").save("table")
spark.sql(f"DELETE FROM delta.`{sys.argv[1]}/table` WHERE id < 10")
first = RunOptions(Path("fairgauge.yaml"), None, ("table", None, None), "state")
assert run_job(spark, first)["decisions"] == 90
spark.sql(f"DELETE FROM delta.`{sys.argv[1]}/table` WHERE id < 30")
spark.sql(f"UPDATE delta.`{sys.argv[1]}/table` SET decision = 0 WHERE id >= 90")
main(["spark", "--decisions", "table", "--labels", "labels.csv", "--state", "state"])
"""


def test_the_lowest_spark_reads_a_delta_table_as_it_is_now(project, root):
    pd.DataFrame(ROWS | {"id": range(100)}).to_parquet(project.folder / "rows.parquet")
    (project.folder / "labels.csv").write_text("id,label\n1,1\n50,1\n95,1\n")
    floor, environment = on_the_floor(root)
    done = subprocess.run(
        [sys.executable, "-c", DELTA, project.folder],
        env=environment,
        cwd=project.folder,
        capture_output=True,
        text=True,
        timeout=400,
        check=False,
    )
    assert done.stdout.startswith(f"Spark {floor}\nCounted 70 decisions"), done.stderr[-3000:]
    (group,) = project.groups("sex")
    assert [group[key] for key in ("size", "selected", "tp", "fn")] == [70, 60, 1, 1]
