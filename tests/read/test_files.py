"""`fairgauge ingest` on files as people save them."""

import gzip
import json

import openpyxl
import pandas as pd
import pytest

from fairgauge.base.times import format_time
from support.project import COMPAS, PROPUBLICA, confusion
from support.saved_files import CLEAN, LIKE_A_CLEAN_ONE, MISREAD, MODEL

EXPECTED = [
    ("2026-01-02", "<1500", "Zoë", [0, 0, 0, 0, 1, 0]),
    ("2026-01-13", ">=1500", "M", [1, 0, 0, 0, 0, 0]),
    ("2026-02-01", "<1500", "M", [0, 0, 0, 0, 0, 1]),
]


def load(project, content, *options, name="log.csv"):
    path = project.folder / name
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return project.run("ingest", path, *options)


def stored(project):
    counts = project.full_counts()
    return [
        (format_time(bucket)[:10], *dict(counts.cells[cell]).values(), outcomes)
        for bucket, cell, *outcomes, _ in counts.outcomes.tolist()
    ]


@pytest.fixture(autouse=True)
def _model(project):
    project.configure(MODEL)


@pytest.mark.parametrize(("content", "options"), LIKE_A_CLEAN_ONE)
def test_a_file_as_people_save_it_counts_like_a_clean_one(project, content, options):
    result = load(project, content, *options)
    assert "3 accepted, 0 duplicates, 0 rejected" in result.out, result
    assert stored(project) == EXPECTED


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl", "a.json", "a [1]*.parquet", "a.xlsx"])
def test_every_format_counts_alike(project, name):
    (project.folder / "clean.csv").write_text(CLEAN)
    frame, path = pd.read_csv(project.folder / "clean.csv"), project.folder / name
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(CLEAN.encode()))
    elif name.endswith(".parquet"):
        nested = frame[["sex", "income"]].to_dict("records")
        times = pd.to_datetime(frame["time"], utc=True)
        frame[["id", "score", "label"]].assign(Time=times, attributes=nested).to_parquet(path)
    elif name.endswith(".xlsx"):
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["this export"]}).to_excel(book, sheet_name="Notes")
            frame.astype({"time": "datetime64[s]"}).to_excel(book, startrow=2, startcol=1)
        assert len(openpyxl.load_workbook(path).sheetnames) == 2
    else:
        frame.to_json(path, orient="records", lines=name.endswith("l"))
    assert load(project, None, name=name).status == 0
    assert stored(project) == EXPECTED


@pytest.mark.parametrize(("content", "message"), MISREAD)
def test_a_file_that_would_be_misread_is_refused_before_anything_is_stored(
    project, content, message
):
    result = load(project, content)
    assert (result.status, stored(project)) == (2, [])
    assert message in result.err


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz", "a.jsonl"])
def test_a_file_that_is_not_what_its_name_says_gets_an_error(project, name):
    result = load(project, CLEAN, name=name)
    assert (result.status, name in result.err) == (2, True)


def test_bad_rows_are_listed_by_line_and_cost_no_neighbour(project):
    bad = [
        "4,2026-01-01,0.5",
        "5,2026-01-01,0.5,M,1,1,extra",
        "6,,0.5,M,1,1",
        "x" * 2**21,
        '"a"b',
        "7,2026-01-01,,M,1,",
    ]
    head, rest = CLEAN.split("\n", 1)
    assert (
        "3 accepted, 0 duplicates, 6 rejected" in load(project, "\n".join([head, *bad, rest])).out
    )
    listed = project.run("rejected", "--format", "json").json["rejected"]
    assert [(e["source"], e["position"]) for e in listed] == [
        ("file:log.csv", n) for n in range(2, 8)
    ]
    assert stored(project) == EXPECTED


def test_a_file_without_ids_or_times_loads_once_when_given_a_time(project):
    content = "decision,sex\n1,F\n1,F\n0,M\n"
    assert "--time" in load(project, content).err
    assert "3 accepted" in load(project, content, "--time", "2026-01-01").out
    assert "3 duplicates" in load(project, content, "--time", "2026-01-01", name="copy.csv").out
    assert project.sizes("sex") == {"F": 2, "M": 1}


def test_labels_can_come_in_a_file_of_their_own(project):
    result = load(project, json.dumps({"id": 3, "label": True}), name="labels.jsonl")
    assert "1 id with no decision yet" in result.out
    load(project, CLEAN)
    assert stored(project)[2][-1] == [0, 0, 0, 0, 1, 0]


def test_compas_gives_propublicas_table(project, data):
    project.configure(models={"compas": COMPAS})
    assert project.run("ingest", data / "compas_log.csv").status == 0
    assert PROPUBLICA.items() <= confusion(project.groups("race"), "race").items()


def test_hartford_loads_as_it_is(project, data, hartford):
    assert hartford == {
        "accepted": 18_642, "duplicates": 0, "conflicts": 0, "rejected": 4, "parts_rejected": 0,
    }  # fmt: skip
    listed = project.run("rejected", "--format", "json").json["rejected"]
    assert [entry["reason"][:17] for entry in listed] == ["no time in 'date'"] * 4
    (everyone,) = project.groups()
    assert [everyone[key] for key in ("size", "selected", "labelled", "tp")] == [
        18_642,
        5213,
        5213,
        85,
    ]
    assert "18,642 duplicates" in project.run("ingest", data / "hartford_stops.csv").out
    assert len(project.run("rejected", "--format", "json").json["rejected"]) == 4


def test_loading_a_label_file_without_times_again_undoes_no_correction(project):
    load(project, CLEAN)
    load(project, "id,label\n3,0\n", name="labels.csv")
    load(project, "id,label\n3,1\n", name="corrections.csv")
    corrected = stored(project)
    assert corrected[2][-1] == [0, 0, 0, 0, 1, 0]
    assert "0 accepted" in load(project, None, name="labels.csv").out
    assert stored(project) == corrected


def test_a_new_file_of_the_same_name_lists_its_own_rejections_and_a_reload_none(project):
    for content in (CLEAN.replace("0.75", "high"), CLEAN.replace("0.75", "low"), None):
        load(project, content)
    reasons = [r["reason"] for r in project.run("rejected", "--format", "json").json["rejected"]]
    assert sorted(reason.split("'")[1] for reason in reasons) == ["high", "low"]


def test_subjects_serve_every_model_and_cannot_be_loaded_for_one(project):
    project.configure(models={"a": {"attributes": {"sex": {}}}, "b": {"attributes": {"race": {}}}})
    people = "subject,sex,race\ns,F,x\n"
    assert "serve every model" in load(project, people, "--subjects", "--model", "a").err
    assert load(project, people, "--subjects").status == 0
    project.send(*({"id": 1, "model": m, "decision": 1, "subject": "s"} for m in "ab"))
    assert [group["group"] for group in project.groups("sex", model="a")] == [{"sex": "F"}]
    assert [group["group"] for group in project.groups("race", model="b")] == [{"race": "x"}]
