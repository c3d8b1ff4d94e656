"""The policy `overrides`: refused despite passing, and accepted despite failing."""

import csv
import io
import json

import pandas as pd
import pytest

import fairgauge
from fairgauge import InputError
from support.project import run

# By group: how many passed and were refused all the same, and how many failed and were accepted.
UNEVEN = {"F": (90, 20), "M": (30, 80)}
EVEN = {"F": (40, 40), "M": (40, 40)}
SIZE = 1500


def overrides(counts=UNEVEN, advice=("approve", "decline"), final=(1, 0)):
    rows = []
    for sex, (refused, accepted) in counts.items():
        rows += [(sex, advice[0], final[person < refused]) for person in range(SIZE)]
        rows += [(sex, advice[1], final[person >= accepted]) for person in range(SIZE)]
    return pd.DataFrame(rows, columns=["sex", "engine", "final"])


def audited(frame, **options):
    usual = {"decision": "final", "recommendation": "engine", "favourable": "positive"}
    return fairgauge.audit(frame, "sex", **{"rules": "overrides"} | usual | options)


def breaches(result):
    rows = result.verdicts.query("status == 'breach'")
    return {row.metric: (row.worse_off, round(row.ratio, 2)) for row in rows.itertuples()}


BOTH = {"refused_despite_passing": ("F", 3.0), "accepted_despite_failing": ("F", 0.25)}


@pytest.mark.parametrize(
    ("advice", "final", "options"),
    [
        (("approve", "decline"), (1, 0), {}),
        (("PASS", "Fail"), ("hired", "rejected"), {"positive": "hired"}),
        ((True, False), ("yes", "no"), {}),
        (("A", "D"), ("A", "D"), {"positive": "A"}),
        ((2, 1), ("ok", "out"), {"positive": ["engine=2", "final=ok"]}),
        ((0, 1), (0, 1), {"favourable": "negative"}),
        (("clear", "flag"), (0, 1), {"favourable": "negative"}),
    ],
)
def test_both_kinds_are_against_the_right_group_in_any_spelling(advice, final, options):
    assert breaches(audited(overrides(UNEVEN, advice, final), **options)) == BOTH


def test_the_sentences_speak_of_overrides():
    result = audited(overrides())
    said = " ".join([*result.disadvantages, *result.verdicts["summary"]])
    assert "rate of refusal despite passing the model is 6.0%, against 2.0% for the M" in said
    assert "acceptance despite failing the model of the F group (sex) was 0.25 times" in said
    assert "recommendation pass" not in said


@pytest.mark.parametrize("word", [None, "n/a", "timeout"])
@pytest.mark.parametrize("rows", [slice(0, 19), slice(0, 2 * SIZE - 1)])
def test_missing_recommendations_are_no_ok(word, rows):
    frame = overrides(EVEN | {"F": (60, 40), "X": (40, 40)})
    frame.loc[rows, "engine"] = word  # 20 are under 1% of the group, and a third of its overrides.
    verdicts = audited(frame).verdicts.query("metric == 'refused_despite_passing'")
    assert {*verdicts["status"]} == {"unknown"}
    assert verdicts["reason"].str.contains("of sex F have no recommendation").all()


def test_a_referral_is_no_override_and_is_not_missing():
    frame = pd.concat([overrides(EVEN), overrides(UNEVEN, ("Refer", "review"))])
    assert {*audited(frame).verdicts["status"]} == {"ok"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recommendation": None}, "name its column with --recommendation"),
        ({"recommendation": "final"}, "name their two columns"),
        ({"favourable": None}, "overrides need --favourable"),
        ({"rules": None}, "--recommendation has no effect without --rules overrides"),
        ({"rules": "overides"}, "did you mean .?overrides"),
        ({}, "say what each is with --positive engine=V"),
    ],
)
def test_what_is_missing_is_asked_for(options, message):
    with pytest.raises(InputError, match=message):
        audited(overrides(advice=("A", "D")), **options)


def log(folder, frame):
    times = pd.date_range("2026-01-01", periods=len(frame), freq="10min", tz="UTC")
    shuffled = frame.sample(frac=1, random_state=0).assign(time=times, id=range(len(frame)))
    shuffled.to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


def test_init_sets_up_overrides_for_the_service(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = overrides(final=("approved", "denied"))
    path = log(tmp_path, frame.set_axis(["sex", "model_decision", "final_decision"], axis=1))
    assert "Policy overrides will watch" in run("init", path, "--favourable", "positive").out
    assert run("ingest", path).status == 0
    status = json.loads(run("status", "--at", "2026-02-11T16:00:00Z", "--format", "json").out)
    found = {
        verdict["metric"]: (verdict["worse_off"]["group"]["sex"], round(verdict["ratio"], 2))
        for verdict in status["verdicts"]
        if verdict["policy"] == "overrides" and verdict["status"] == "breach"
    }
    assert found == BOTH


def test_init_does_not_offer_overrides_without_a_recommendation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = log(tmp_path, overrides()[["sex", "final"]].rename(columns={"final": "decision"}))
    printed = run("init", path, "--favourable", "positive", "--policy", "overrides")
    assert printed.status == 2
    assert "has no attribute recommendation" in " ".join(printed.err.split())


def test_the_csv_has_the_rates_and_the_notes_say_what_they_do_not_show():
    result = audited(overrides())
    women = next(csv.DictReader(io.StringIO(result.render("csv"))))
    assert float(women["refused_despite_passing"]) == pytest.approx(90 / SIZE)
    assert float(women["accepted_despite_failing"]) == pytest.approx(20 / SIZE)
    assert "who was overruled, and not why" in " ".join(result.notes)
