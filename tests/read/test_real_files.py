"""Kinds of file and frame that people really bring."""

import csv
import gzip
import io
import json
import random

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import fairgauge
from fairgauge.read.formats.kserve import kserve_records
from fairgauge.read.tables import text
from fairgauge.read.tables.table import FileOptions, Table
from fairgauge.send.outcome import Outcome
from fairgauge.send.outgoing import OutgoingFile
from support.project import policy_text

WHEN = ("--time", "2026-01-05")


def selected(result):
    return {g["group"]: (g["selected"], g["size"]) for g in result.groups.to_dict("records")}


def stored(project, attribute="sex"):
    return {g["group"][attribute]: (g["selected"], g["size"]) for g in project.groups(attribute)}


@pytest.mark.parametrize("kind", ["float32", "float16", "Float32", "category", "object"])
def test_a_narrow_number_is_the_number_that_its_digits_say(kind):
    narrow = np.array([0.7, 0.1], np.float16 if kind == "float16" else np.float32)
    column = (
        pd.Series(list(narrow), dtype=kind) if kind == "object" else pd.Series(narrow).astype(kind)
    )
    frame = pd.DataFrame({"score": column, "share": column})
    result = fairgauge.audit(frame, "share", threshold=0.7, bins={"share": [0.7]})
    assert selected(result) == {"<0.7": (0, 1), ">=0.7": (1, 1)}


def test_so_it_is_in_parquet_lists_and_kserves_tensors(project):
    project.configure({"threshold": 0.7, "fields": {"score": "p.1"}})
    scores = pa.array([[0.3, 0.7], [0.9, 0.1], [0.5]], pa.list_(pa.float32()))
    parquet.write_table(pa.table({"p": scores, "sex": [*"FFF"]}), path := project.folder / "a.pq")
    assert "2 accepted" in project.run("ingest", path, *WHEN).out
    assert stored(project) == selected(fairgauge.audit(path, "sex", score="p.1", threshold=0.7))
    assert stored(project) == {"F": (1, 2)}

    tensor = {"name": "p", "shape": [1], "datatype": "FP32", "data": [float(np.float32(0.7))]}
    headers = {"ce-type": "org.kubeflow.serving.inference.response", "ce-id": "r"}
    (record,) = kserve_records(headers, json.dumps({"outputs": [tensor]}).encode())
    assert record["output"] == {"p": 0.7}


def test_a_time_in_an_id_from_parquet_is_written_as_it_always_was(project):
    project.configure({"fields": {"id": ["who", "time"]}})
    times = pd.to_datetime(["2026-01-05 09:30:00.00", "2026-01-05 09:30:10.50"], utc=True)
    pd.DataFrame({"who": 7, "time": times, "decision": 1}).to_parquet(
        path := project.folder / "a.pq"
    )
    project.run("ingest", path)
    written = "2026-01-05 09:30:00+00", "2026-01-05 09:30:10.5+00"
    project.send(*({"who": 7, "time": time, "label": 1} for time in written))
    assert project.groups()[0]["tp"] == 2


def test_whole_numbers_are_codes_once_they_are_explained(project):
    frame = pd.DataFrame({"sex": "F", "action": [1, 2, 2, 4, 5, 8]})
    with pytest.raises(fairgauge.InputError, match="If they are codes"):
        fairgauge.audit(frame, "sex", decision="action")
    with pytest.raises(fairgauge.InputError, match="also holds the decisions '8'"):
        fairgauge.audit(frame, "sex", decision="action", positive=[1, 2], negative=[4, 5])
    codes = {"positive": [1, 2], "negative": [4, 5, 8]}
    project.configure(
        {"attributes": ["sex"], "fields": {"decision": "action"}, "decision_values": codes}
    )
    for options in ({"decision": "action", **codes}, {"config": project.config}):
        assert selected(fairgauge.audit(frame, "sex", **options)) == {"F": (3, 6)}


def test_placeholders_are_unknown_and_doubtful_values_are_named(project):
    values = ["A", "NA", "(NULL)", "\\N", "Ethnicity not available", "#N/A", "Not Provided"]
    frame = pd.DataFrame({"id": range(7), "race": values, "decision": 1})
    result = fairgauge.audit(frame, "race")
    project.send(*frame.to_dict("records"))
    right = {"A": (1, 1), "NA": (1, 1), "(unknown)": (5, 5)}
    assert selected(result) == stored(project, "race") == right
    assert any("race 'NA'" in note and "--missing" in note for note in result.notes)
    assert selected(fairgauge.audit(frame, "race", missing="NA"))["(unknown)"] == (6, 6)

    project.configure({"attributes": {"race": {"missing": []}}})
    assert len(selected(fairgauge.audit(frame, config=project.config))) == 7


def test_versions_that_are_one_number_stay_apart_in_a_filter():
    frame = pd.DataFrame({"model_version": ["1", "1.0", "1.0"], "g": "a", "decision": [0, 1, 1]})
    for version, right in (("1", (0, 1)), ("1.0", (2, 2))):
        assert selected(fairgauge.audit(frame, "g", where={"model_version": version})) == {
            "a": right
        }


def parts(folder, ending):
    for day, sex, decisions in (("05", "F", [1, 0]), ("06", "F", [0]), ("06", "M%2FX", [1, 1])):
        part = folder / f"day=2026-01-{day}" / f"sex={sex}" / f"part-0{ending}"
        part.parent.mkdir(parents=True)
        frame = pd.DataFrame({"decision": decisions})
        if ending == ".json":
            frame.to_json(part, orient="records", lines=True)
        else:
            (frame.to_parquet if "parquet" in ending else frame.to_csv)(part, index=False)
        for name in (f"part-1{ending}", f".part-0{ending}.crc"):
            part.with_name(name).write_bytes(b"\0" * name.endswith("crc"))
    (folder / "_SUCCESS").write_text("{}")
    return folder


@pytest.mark.parametrize("ending", [".snappy.parquet", ".csv.gz", ".json"])
def test_a_folder_of_parts_is_one_table_whose_folders_are_columns(project, ending):
    project.configure({"fields": {"time": "day"}})
    folder, right = parts(project.folder / "out", ending), {"F": (1, 3), "M/X": (2, 2)}
    assert selected(fairgauge.audit(folder, "sex")) == right
    assert selected(fairgauge.audit(folder, "sex", where={"day": "2026-01-05"})) == {"F": (1, 2)}
    assert "5 accepted" in project.run("ingest", folder).out
    assert "5 duplicates" in project.run("ingest", folder).out
    assert stored(project) == right


def test_a_bad_row_in_a_folder_is_named_with_its_part(project):
    folder = parts(project.folder / "out", ".csv")
    (folder / "day=2026-01-05/sex=F/part-2.csv").write_text("decision\n1\nperhaps\n")
    where = "line 3 of day=2026-01-05/sex=F/part-2.csv"
    assert where in fairgauge.audit(folder, "sex").notes[1]
    assert where in project.run("ingest", folder, *WHEN).out


@pytest.mark.parametrize(
    ("name", "message"), [("_delta_log/0.json", "Delta"), ("notes.txt", "of one kind")]
)
def test_a_folder_that_is_not_plain_parts_is_refused(tmp_path, name, message):
    path = parts(tmp_path, ".csv") / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("x")
    with pytest.raises(fairgauge.InputError, match=message):
        fairgauge.audit(tmp_path, "sex")


@pytest.mark.parametrize("name", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
def test_so_is_one_partition_of_a_table_that_keeps_deleted_rows(tmp_path, name):
    path = parts(tmp_path, ".csv") / name
    path.parent.mkdir()
    path.write_text("x")
    with pytest.raises(fairgauge.InputError, match="Delta, Hudi or Iceberg"):
        fairgauge.audit(tmp_path / "day=2026-01-05", "sex")


def test_a_cell_far_from_the_table_is_named_before_the_sheet_is_loaded(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Other")):
        for row in (["sex", "decision"], ["F", 1]):
            sheet.append(row)
    book.active["XFD900000"].number_format = "0.00"  # Only formatted, which costs nothing.
    book["Other"]["CA700000"] = "checked"
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(fairgauge.InputError, match=r"'Other'.*CA700000"):
        fairgauge.audit(path, "sex")
    assert selected(fairgauge.audit(path, "sex", sheet="Sheet")) == {"F": (1, 1)}


def test_a_frames_columns_may_be_numbers():
    frame = pd.DataFrame(
        [[1, 30, 0.9, "a", "2026-01-05", "m"], [0, 50, 0.2, "a", "2026-01-06", "m"]]
    )
    options = {"where": {3: "a"}, "bins": {1: [40]}, "reference": {1: "<40"}, "model_column": 5}
    result = fairgauge.audit(frame, 1, score=2, threshold=0.5, label=0, time=4, **options)
    assert result.groups[["group", "tp", "tn"]].to_numpy().tolist() == [
        ["<40", 1, 0],
        [">=40", 0, 1],
    ]
    assert selected(fairgauge.audit(frame, [3], decision=0)) == {"a": (1, 2)}


def test_a_frames_odd_types_count_as_their_text():
    ages = pd.Series([20, 50, None])
    for column, right in (
        (pd.cut(ages, [0, 40, 99]), [r"(0\, 40]", r"(40\, 99]"]),
        (ages.astype(pd.SparseDtype(float)), ["20", "50"]),
        (ages.astype("int64[pyarrow]"), ["20", "50"]),
        (pd.PeriodIndex(["2026-01", "2026-02", None], freq="M"), ["2026-01", "2026-02"]),
    ):
        result = fairgauge.audit(pd.DataFrame({"g": column, "decision": 1}), "g")
        assert list(selected(result)) == [*right, "(unknown)"]


def test_a_policy_of_drift_rules_says_why_it_cannot_judge_a_frame(tmp_path):
    rule = {"max_change": 0.1, "baseline": "7d"}
    (path := tmp_path / "drift.yaml").write_text(policy_text(rule))
    frame = pd.DataFrame({"sex": ["F"], "decision": [1]})
    for model, message in ((None, "drift rule compares two"), ("hirin", "did you mean 'hiring'")):
        with pytest.raises(fairgauge.InputError, match=message):
            fairgauge.audit(frame, rules=path, model=model)


@pytest.mark.parametrize("run_length", [1, 50, 10**6])
def test_rows_and_lines_do_not_depend_on_where_a_long_file_is_cut(
    tmp_path, monkeypatch, run_length
):
    monkeypatch.setattr(text, "_RUN_LENGTH", run_length)
    chance, content, right = random.Random(0), io.StringIO(), []
    content.write("A title\n\nname,g,n\n")
    for _ in range(300):
        line, odd = content.getvalue().count("\n") + 1, chance.randrange(30)
        if odd < 5:
            content.write(["\n", ",,\n", "name,g,n\n", "Total,,9\n", "a,b\n"][odd])
            right += [(line, None)] * (odd > 2)
        else:
            name = chance.choice(
                ["Zoë", "a,b", 'say "x"', "", "Summer", *["two\n\nlines"] * (odd < 9)]
            )
            quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
            csv.writer(content, quoting=quoting).writerow([name, "g", line])
            right.append((line, {"name": name, "n": str(line)}))
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(content.getvalue().encode()))
    rows = Table(path, ["name", "n"]).rows()
    assert [(line, row if isinstance(row, dict) else None) for line, row in rows] == right


def test_a_key_that_only_the_last_line_has_is_a_column(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_RUN_LENGTH", 20)
    lines = [{"sex": "F", "decision": 1}] * 5 + [{"sex": "F", "decision": 1, "Label": 1}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert fairgauge.audit(path, "sex").groups[["size", "tp"]].to_numpy().tolist() == [[6, 1]]


def test_send_keeps_the_attributes_that_only_another_model_reads(project, tmp_path):
    project.configure(models={"a": {"attributes": ["sex"]}, "b": {"attributes": ["race"]}})
    (path := tmp_path / "a.csv").write_text(
        "id,subject,decision,time,Sex,Race,name\n1,p,1,2026-01-05,,,x\n,p,,,F,B,x\n"
    )
    source = OutgoingFile(path, project.workspace.config.models, ["a"], None, FileOptions())
    sent = [row.event for row in source.rows(Outcome())]
    project.send(*sent, {"model": "b", "id": 1, "subject": "p", "decision": 1})
    assert [g["group"] for g in project.groups("race", model="b")] == [{"race": "B"}]
    assert b"name" not in b"".join(sent)
