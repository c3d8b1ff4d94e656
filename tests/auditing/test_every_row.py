"""An audit accounts for every row, and never passes a file of which it lost one."""

import json

import numpy as np
import pandas as pd
import pytest

import fairgauge
from support.project import policy_text, run

STRICT = ("--fail-on", "breach,unknown")


def even_file(rows=2400):
    """Nothing in it differs by sex, so every check passes."""
    n = np.arange(rows) // 2
    return pd.DataFrame(
        {
            "sex": ["F", "M"] * (rows // 2),
            "decision": n % 2,
            "old": n % 2,
            "label": n // 2 % 2,
            "points": n % 2 * 50 + n % 7,
            "fee": 20 + n % 11,
            "paid": 21 + n % 5,
            "place": 1 + n % 4,
            "job": n // 4,
            "band": np.array(["a", "b", "c"])[n % 3],
            "age": 20 + n % 50,
            "day": "2026-01-05",
            "person": np.arange(rows),
        }
    ).astype(object)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rule = {"model": "*", "metric": "selection_rate", "min_ratio": 0.8}
    (tmp_path / "plain.yaml").write_text(policy_text(rule))
    (tmp_path / "within.yaml").write_text(policy_text(rule | {"control_for": "band"}))

    def audit(frame, *options):
        frame.to_csv("rows.csv", index=False)
        return run("audit", "rows.csv", "-a", "sex", *options)

    return audit


def ledger_of(result):
    (model,) = json.loads(result.render("json"))["models"]
    return model["ledger"]


GATE = "--champion old --decision decision --max-change 0.02"


@pytest.mark.parametrize(
    ("options", "column", "cell"),
    [
        ("", "decision", "perhaps"),
        ("", "decision", None),
        ("", "label", "perhaps"),
        ("--rules plain.yaml", "decision", None),
        (GATE, "old", None),
        (f"{GATE} --rules plain.yaml", "decision", "?"),
        ("--score points --threshold 30", "points", "high"),
        ("--score points --threshold 30", "points", None),
        ("--value fee", "fee", "ask"),
        ("--value fee", "fee", None),
        ("--value fee", "decision", None),
        ("--value fee --actual paid", "paid", "later"),
        ("--rank place --top-k 2 --per job", "place", None),
        ("--rank place --top-k 2 --per job", "place", 1.5),
        ("--rank place --top-k 2 --per job", "job", None),
        ("--time day", "day", "soon"),
        ("--control-for band", "band", None),
        ("--rules within.yaml", "band", None),
        ("--control-for age --bins age=40", "age", "old"),
        ("--where age=<40 --bins age=40", "age", "old"),
    ],
)
def test_one_row_that_is_lost_fails_the_audit_and_is_named(command, options, column, cell):
    frame, options = even_file(), [*options.split(), *STRICT]
    if "--value" in options:
        options += ["--favourable", "lower"]
    clean = command(frame, *options, "--favourable", "positive")
    assert (clean.status, "incomplete" in clean.out) == (0, False), clean.err
    frame.loc[6, column] = cell
    damaged = command(frame, *options, "--favourable", "positive")
    assert damaged.status == 1
    assert "as on line 8. By sex: F (1)." in damaged.out
    assert damaged.out.splitlines()[-1].startswith("The audit is incomplete.")
    assert "1 of " in damaged.err


def test_a_torn_line_is_lost_whatever_where_keeps(command, tmp_path):
    (tmp_path / "torn.csv").write_text(even_file().to_csv(index=False) + "F,1\n")
    options = "-a", "sex", "--where", "band=a", "--format", "json"
    ledger = run("audit", "torn.csv", *options).json["models"][0]["ledger"]
    assert [ledger[key] for key in ("rows_in_file", "counted", "left_out", "lost")] == [
        2401, 800, 1600, 1,
    ]  # fmt: skip


def test_the_rarest_of_too_many_groups_are_lost():
    towns = [f"town {n}" for n in range(1003)]
    frame = pd.DataFrame({"town": towns + towns[:1000], "decision": 1})
    result = fairgauge.audit(frame, "town")
    assert (ledger_of(result)["lost"], ledger_of(result)["counted"]) == (3, 2000)
    assert not result.complete
    assert "3 lost: town has more than 1,000 values" in result.notes[1]


def test_what_is_not_known_yet_or_does_not_apply_is_no_loss():
    frame = even_file()
    frame.loc[frame["decision"] == 0, "fee"] = None
    frame.loc[:20, ["label", "paid", "day"]] = None
    frame.loc[:20, "points"] = "NA"
    result = fairgauge.audit(frame, "sex", score="points", value="fee", actual="paid", time="day")
    assert result.complete
    assert "Charts over time lack the 21 rows with no day." in result.notes


def test_a_control_is_needed_only_in_the_rows_that_its_rule_compares(tmp_path):
    frame = even_file()
    frame.loc[frame["decision"] == 0, ["fee", "band"]] = None
    frame.loc[frame["job"] == 0, "band"] = None
    rule = {"model": "*", "metric": "mean", "of": "fee", "control_for": "band", "max_difference": 1}
    (tmp_path / "p.yaml").write_text(policy_text(rule))
    assert ledger_of(fairgauge.audit(frame, rules=tmp_path / "p.yaml"))["lost"] == 4
    (tmp_path / "p.yaml").write_text(policy_text(rule | {"where": {"job": "1"}}))
    assert ledger_of(fairgauge.audit(frame, rules=tmp_path / "p.yaml"))["lost"] == 0


def test_a_small_group_s_loss_leaves_it_unknown_and_the_others_judged():
    frame = even_file(8000)
    frame.loc[:99, "sex"] = "X"
    frame.loc[:19, "decision"] = None
    verdicts = fairgauge.audit(frame, "sex", favourable="positive").verdicts
    rates = verdicts[verdicts["metric"] == "selection_rate"].set_index("group")
    assert rates["status"].to_dict() == {"F": "ok", "M": "ok", "X": "unknown"}
    assert "20 of the 100 decisions of sex X" in rates["reason"]["X"]
    assert "fairgauge rejected" not in rates["reason"]["X"]


def test_a_gate_does_not_pass_a_wide_gap_that_rests_on_part_of_a_group():
    frame = even_file()
    frame.loc[(frame["sex"] == "F") & (frame.index < 1600), ["old", "decision"]] = 0
    options = {"champion": "old", "decision": "decision", "max_change": 0.02, "label": None}
    frame = frame.drop(columns="label")
    assert set(fairgauge.audit(frame, "sex", **options).verdicts["status"]) == {"ok"}
    frame.loc[(frame["sex"] == "F") & (frame.index < 400), ["old", "decision"]] = None
    assert set(fairgauge.audit(frame, "sex", **options).verdicts["status"]) == {"unknown"}


def test_losses_in_the_labelled_file_count_too():
    frame = even_file().drop(columns="decision").rename(columns={"points": "score"})
    labelled = frame.copy()
    labelled.loc[3, "score"] = "n.a."
    result = fairgauge.audit(frame, "sex", threshold=30, estimate_labels=labelled)
    assert "1 of 2,400 rows of the labelled file could not be read" in repr(result)
    assert any(note.startswith("In the labelled file, 1 lost: score") for note in result.notes)


def test_a_row_without_the_time_that_would_place_it_is_lost():
    frame = pd.DataFrame(
        {
            "person": ["a", "a", "b"],
            "sex": ["F", "F", "M"],
            "time": ["2026-01-01", None, None],
            "decision": [0, 1, 1],
        }
    )
    ledger = ledger_of(fairgauge.audit(frame, "sex", subject="person"))
    assert (ledger["counted"], ledger["superseded"], ledger["lost"]) == (2, 0, 1)


@pytest.mark.parametrize("seed", range(12))
def test_the_rows_in_a_file_are_those_counted_superseded_left_out_and_lost(seed):
    random, frame = np.random.default_rng(seed), even_file(300)
    frame["person"] = random.integers(0, 200, len(frame))
    for column, cells in (
        ("decision", [None, "?", "withdrawn"]),
        ("fee", [None, "ask", "Exempt"]),
        ("label", [None, "?"]),
        ("band", [None]),
    ):
        for cell in cells:
            frame.loc[random.random(len(frame)) < 0.04, column] = cell
    has_value, has_control, has_where, has_subject = random.random(4) < 0.5
    result = fairgauge.audit(
        frame,
        "sex",
        missing=["withdrawn", "Exempt"],
        value="fee" if has_value else None,
        control_for="band" if has_control else None,
        where={"place": [1, 2, 3]} if has_where else None,
        subject="person" if has_subject else None,
    )

    wanted = frame[frame["place"] < 4] if has_where else frame
    latest = wanted.drop_duplicates("person", keep="last") if has_subject else wanted
    decided, withdrawn = latest["decision"].isin([0, 1]), latest["decision"] == "withdrawn"
    comparable, left_out = decided, withdrawn
    if has_value:
        priced = pd.to_numeric(latest["fee"], errors="coerce").notna()
        comparable = decided | (priced & (latest["decision"] != "?"))
        left_out = withdrawn & (latest["fee"] == "Exempt")
    counted = comparable & (latest["band"].notna() | (not has_control))
    ledger = ledger_of(result)
    assert {key: ledger[key] for key in ("rows_in_file", "counted", "superseded", "left_out")} == {
        "rows_in_file": 300,
        "counted": counted.sum(),
        "superseded": len(wanted) - len(latest),
        "left_out": len(frame) - len(wanted) + left_out.sum(),
    }
    assert ledger["lost"] == len(latest) - counted.sum() - left_out.sum()
    for entry in ledger["entries"]:
        assert sum(group["rows"] for group in entry["groups"]) == entry["rows"], entry["reason"]
