"""Rows that are spelt alike are read as one, and every one of them still counts."""

import json
import random
import tempfile
from collections import Counter

import pyarrow as pa
import pytest

import fairgauge
from fairgauge.read.tables import merging, table, text
from fairgauge.read.tables.numbering import number_texts
from fairgauge.read.tables.table import Table
from support.project import policy_text

VALUES = {
    "sex": ["F", "F", "M", "M", "m ", ""],
    "age": ["20", "50", "50", "x"],
    "score": ["0.2", "0.4", "0.7", "0.7", "0.9", "", "high", "-1"],
    "decision": ["1", "1", "0", "0", "maybe"],
    "label": ["1", "0", ""],
    "price": ["5", "7.5", "", "Exempt"],
    "place": ["1", "2", "3"],
    "day": ["13/01/2026", "14/01/2026", ""],
    "team": ["a", "b"],
    "p": ["0.3", "0.8"],
}
BY_SCORE = {"score": "score", "missing": "score=-1"}


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr(text, "_RUN_LENGTH", 8000)


def write(path, rows, odd_lines=()):
    if path.suffix == ".jsonl":
        lines = [json.dumps({key: value or None for key, value in row.items()}) for row in rows]
    else:
        lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
    for index, line in odd_lines:
        lines.insert(index, line)
    path.write_text("\n".join(lines) + "\n")
    return path


def messy_rows(count=1500):
    chance = random.Random(0)
    kinds = [{name: chance.choice(texts) for name, texts in VALUES.items()} for _ in range(150)]
    kinds = [kind | {"q": f"{1 - float(kind['p']):.1f}"} for kind in kinds]
    return chance.choices(kinds, range(len(kinds)), k=count)


def everything(path, options):
    """An audit's JSON, and the counts behind its charts."""
    result = fairgauge.audit(path, **{"attributes": "sex", "label": "label"} | options)
    charted = [
        (counts.cells, counts.outcomes.tolist(), counts.scores.tolist())
        for run in result._report.runs
        for counts in (run.by_step, run.by_day, run.histogram, run.by_score_order)
        if counts is not None
    ]
    return result.render("json"), charted


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.csv", {"decision": "decision", "time": "day"}),
        ("a.jsonl", {"decision": "decision", "time": "day"}),
        ("a.csv", BY_SCORE | {"threshold": "median", "top_percent": 30, "top_k": 99}),
        ("a.csv", BY_SCORE | {"threshold": 0.5, "where": {"team": "a"}}),
        ("a.csv", {"decision": "decision", "model_column": "team"}),
        ("a.csv", {"decision": "decision", "control_for": "age", "bins": {"age": [40]}}),
        ("a.csv", {"value": "price", "missing": "Exempt"}),
        ("a.csv", {"decision": "team", "classes": "a,b", "label": "team"}),
        ("a.csv", {"rank": "place", "top_k": 1, "label": None}),
        ("a.csv", BY_SCORE | {"per": "team", "top_k": 5}),
        ("a.csv", {"decision": "decision", "subject": "age"}),
        (
            "a.csv",
            {"attributes": "g", "decision": "decision", "probability": ["g:P=p", "g:Q=q"]},
        ),
    ],
)
def test_an_audit_is_the_same_as_if_no_rows_were_merged(tmp_path, monkeypatch, name, options):
    path = write(tmp_path / name, messy_rows(), [(700, "Total,,9"), (701, "")])
    with_merging = everything(path, options)
    monkeypatch.setattr(table, "merged", iter)
    assert with_merging == everything(path, options)


def test_an_auc_is_the_same_as_if_no_rows_were_merged(tmp_path, monkeypatch):
    (rules := tmp_path / "rules.yaml").write_text(policy_text({"metric": "auc", "min_ratio": 0.8}))
    chance = random.Random(0)
    rows = [
        {
            "sex": chance.choice("FM"),
            "score": f"{chance.random() ** 4:.3f}",
            "label": chance.choice("01"),
        }
        for _ in range(3000)
    ]
    path, options = write(tmp_path / "a.csv", rows), {"threshold": 0.5, "rules": rules}
    with_merging = everything(path, options)
    monkeypatch.setattr(table, "merged", iter)
    assert with_merging == everything(path, options)


@pytest.mark.parametrize(
    "limit",
    [{}, {"_MOST_COMBINATIONS": 80}, {"_MOST_VALUE_BYTES": 150}, {"_MOST_KINDS": 10},
     {"_MOST_ROWS": 3000}, {"_ROWS_AT_ONCE": 1}],
    ids=str,
)  # fmt: skip
def test_each_kind_keeps_its_rows_and_its_first_line_at_any_limit(tmp_path, monkeypatch, limit):
    for name, value in limit.items():
        monkeypatch.setattr(merging, name, value)
    chance = random.Random(0)
    # New values keep coming, so the counters have to move.
    rows = [{"a": chance.choice("xyz"), "n": str(chance.randint(0, n // 200))} for n in range(9000)]
    path = write(tmp_path / "a.csv", rows)
    right_lines = {}
    for line, row in enumerate(rows, 2):
        right_lines.setdefault((row["a"], row["n"]), line)

    sizes, lines, positions = Counter(), {}, []
    with tempfile.TemporaryFile() as scratch:
        for batch in Table(path, ["a", "n"], scratch=scratch, merges_rows=True).batches():
            for row, line, size in zip(batch.records(), batch.positions, batch.sizes, strict=True):
                sizes[row["a"], row["n"]] += size
                lines.setdefault((row["a"], row["n"]), line)
                positions.append(line)
    assert sizes == Counter((row["a"], row["n"]) for row in rows)
    assert lines == right_lines
    assert positions == sorted(positions)
    is_cut_short = limit and "_ROWS_AT_ONCE" not in limit
    assert len(sizes) < len(positions) < len(rows) if is_cut_short else len(positions) == len(sizes)


def test_a_loss_names_its_first_line_in_its_own_part_and_counts_every_row(tmp_path):
    good, bad = {"sex": "F", "decision": "1"}, {"sex": "M", "decision": ""}
    write(tmp_path / "1.csv", [good] * 3000)
    write(tmp_path / "2.csv", [good] * 2500 + [bad, good] * 40)
    assert fairgauge.audit(tmp_path, "sex").notes[:2] == [
        "5,540 of 5,580 rows counted.",
        "40 lost: no decision, as on line 2502 of 2.csv. By sex: M (40).",
    ]


def test_a_code_that_repeats_in_identical_rows_is_refused_with_its_count(tmp_path):
    rows = [{"sex": "F", "price": str(price)} for price in [*range(10, 30), *[9999] * 7]]
    with pytest.raises(fairgauge.InputError, match="holds 9999 in 7 rows"):
        fairgauge.audit(write(tmp_path / "a.csv", rows), "sex", value="price")


def test_the_warning_of_repeated_people_counts_identical_rows(tmp_path):
    rows = [{"sex": "F", "decision": "1", "subject": name} for name in ["a", "b"] * 10 + [""] * 3]
    notes = fairgauge.audit(write(tmp_path / "a.csv", rows), "sex").notes
    assert any("23 rows are of 5 subjects" in note for note in notes)


@pytest.mark.parametrize("longest", ["1234567", "12345678", "x" * 40])
def test_texts_that_differ_only_in_length_or_zeros_get_their_own_numbers(longest):
    texts = ["", "\0", "a", "a\0", "é", "日本", longest, longest[:-1] + "\7"]
    numbered = number_texts(pa.array(texts * 2))
    assert numbered.dictionary.to_pylist() == texts
    assert numbered.to_pylist() == texts * 2


@pytest.mark.parametrize("texts", [["1", "0", "\0", "1"], ["", "10"], ["é", ""], ["1"], []])
def test_texts_of_one_byte_each_are_told_from_those_that_only_average_one(texts):
    numbered = number_texts(pa.array(["before", *texts, "after"])[1:-1])
    assert numbered.dictionary.to_pylist() == [*dict.fromkeys(texts)]
    assert numbered.to_pylist() == texts
