"""On Spark Connect, whose sessions have no context and no Java.

The client has a process of its own, since pyspark is one kind of client or the other.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyspark

from fairgauge.spark.session import shard_count
from support.ports import free_port
from support.project import decisions
from support.servers import Process, program
from support.spark import LOOPBACK, QUICK_JAVA

CLIENT = """
import json, sys
import fairgauge, fairgauge.spark
from fairgauge.cli.main import main
from pyspark.sql import SparkSession

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
frame = spark.read.parquet("log")
audited = fairgauge.audit(frame, "sex").groups
counts = fairgauge.spark.count(frame, config="fairgauge.yaml", model="frames")
totals = fairgauge.spark.publish(counts, config="fairgauge.yaml", model="frames")
print(json.dumps([audited["selected"].tolist(), totals["decisions"]]))
command = ["spark", "--master", sys.argv[1], "--model", "job", "--decisions", "log"]
for more in (["--labels", "labels.csv"], ["--labels", "absent"], ["--state", "state"]):
    try:
        main([*command, *more])
    except SystemExit as stop:
        print("exit", stop.code)
"""


def connect_server(folder):
    program("java")
    port = free_port()
    settings = QUICK_JAVA | {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 3,
    }
    command = [Path(pyspark.__file__).parent / "bin/spark-submit", "--master", "local[2]"]
    command += [f"--conf={key}={value}" for key, value in settings.items()]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    server = Process(command, folder / "connect.log", port)
    home = {"SPARK_HOME": str(Path(pyspark.__file__).parent)}
    server.options = {"env": os.environ | LOOPBACK | home, "cwd": folder}
    return server


def test_count_publish_audit_and_the_command(project, owned):
    model = {"attributes": ["sex"]}
    project.configure(models={"frames": model, "job": model})
    rows = pd.DataFrame(decisions(30, 100, sex="F") + decisions(50, 100, sex="M"))
    rows.assign(time="2026-01-13").to_parquet(project.folder / "log", partition_cols=["sex"])
    rows[["id"]].assign(label="yes").to_csv(project.folder / "labels.csv", index=False)
    server = owned(connect_server(project.folder)).start()
    done = subprocess.run(
        [sys.executable, "-c", CLIENT, f"sc://127.0.0.1:{server.port}"],
        cwd=project.folder,
        capture_output=True,
        text=True,
        timeout=400,
        check=False,
    )
    assert done.stdout.splitlines() == [
        json.dumps([[30, 50], 200]),
        "Counted 200 decisions in 1 bucket; 0 rejected.",
        *("exit 0", "exit 2", "exit 2"),
    ], done.stderr[-3000:]
    assert "absent: no such file or folder" in done.stderr
    assert "Spark Connect" in done.stderr.splitlines()[-1]
    assert [group["selected"] for group in project.groups("sex", model="frames")] == [30, 50]
    assert [(g["tp"], g["fn"]) for g in project.groups("sex", model="job")] == [(30, 70), (50, 50)]


def test_shuffle_partitions_may_be_auto():
    """Only Databricks takes that value, so no session here can hold it."""

    class Session:
        def __init__(self, partitions):
            self.conf = {"spark.sql.shuffle.partitions": partitions}

    assert [shard_count(Session(text)) for text in ("auto", "7", "100000")] == [200, 7, 2**16]
