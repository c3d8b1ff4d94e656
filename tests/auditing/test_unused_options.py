"""No option of an audit is ever ignored: one that can have no effect is refused."""

from dataclasses import fields
from inspect import signature

import pandas as pd
import pytest

import fairgauge
from fairgauge.auditing.options import AuditOptions
from support.project import policy_text, run

GATE = "--champion old --decision decision"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"sex": [*"FMFM"], "town": "x", "fee": [3, 4, 5, 6], "kind": [*"abca"]})
    frame.to_csv("fees.csv", index=False)
    frame = frame.assign(decision=[1, 0, 0, 1], old=[1, 1, 0, 0], points=[1, 2, 3, 4])
    frame = frame.assign(gain=[-1, 0, 1, 2], p=0.25, q=0.75)
    frame.to_csv("all.csv", index=False)
    frame.to_parquet("all.parquet")
    frame.assign(label=1).to_csv("labelled.csv", index=False)
    frame[["sex", "fee"]].assign(label=1).to_csv("scored.csv", index=False)
    rule = {"model": "*", "metric": "selection_rate", "min_ratio": 0.8}
    (tmp_path / "p.yaml").write_text(policy_text(rule))
    (tmp_path / "two.yaml").write_text(policy_text(rule | {"by": ["sex", "town"]}))
    probable = "{attributes: {race: {probabilities: {A: p, B: q}}}}"
    (tmp_path / "config.yaml").write_text(f"models: {{m: {probable}}}")
    return lambda line: run("audit", *line.split(), "-a", "sex")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("all.csv --decision kind --classes a,b,c --positive a", "--favourable names"),
        ("all.csv --decision kind --classes a,b,c --negative a", "--negative has no effect"),
        ("all.csv --classes a,b,c --score points --threshold 2", "no cut of scores"),
        ("all.csv --positive hired", "--positive 'hired' has no effect"),
        ("all.csv --positive old=1", "--positive 'old=1' has no effect"),
        ("all.csv --negative 1", "say which is positive with --positive"),
        ("all.csv --score points --threshold 2 --positive 1", "no column of decisions or labels"),
        ("fees.csv --value fee --label kind", "--label has no effect"),
        ("fees.csv --value fee --favourable negative", "--favourable has no effect"),
        ("all.csv --value fee --score points --score old", "--score old has no effect"),
        ("all.csv --max-standardized-difference 0.3", "without a --value"),
        ("all.csv --min-label-coverage 0.5", "without labels"),
        ("all.csv --rules p.yaml --reference best", "--reference does not go with --rules"),
        (
            "all.csv --score points --threshold 2 --rules p.yaml --estimate-labels labelled.csv",
            "--estimate-labels has no effect",
        ),
        (f"all.csv {GATE} --max-change 0.1 --min-ratio 0.9", "--min-ratio has no effect on a gate"),
        (f"all.csv {GATE} --max-change 0.1 --evidence observed", "--evidence has no effect"),
        (f"all.csv {GATE} --max-change 0.1 --value fee", "--value has no effect"),
        (f"all.csv {GATE} --max-change 0.1 --format aequitas", "--champion has no effect"),
        (f"all.csv {GATE} --max-change 5", "for 5 points, write 0.05"),
        (f"all.csv {GATE} --max-change 1 --rules p.yaml", "--max-change: 1 lets everything pass"),
        ("all.csv --decision old --decision decision --model m", "--model has no effect"),
        ("all.csv --config config.yaml --estimator weighted", "unless race is an --attribute"),
        ("all.csv --min-label-coverage 0.5 --format ll144", "no effect on --format ll144"),
        (
            "fees.csv --value fee --score fee --estimate-labels scored.csv",
            "--estimate-labels has no effect without decisions",
        ),
        ("all.csv --first-rank 0", "goes with --rank"),
        ("all.csv --recorded-groups use", "goes with --probability"),
        ("all.csv --control-for town --format ll144", "--control-for has no effect"),
        ("all.csv --reference lowest --format ll144", "--reference has no effect"),
        ("all.csv --min-ratio 0.9 --format aequitas", "--min-ratio has no effect"),
        ("all.csv --chart-format png", "goes with --charts"),
        ("all.csv --sheet one", "--sheet is for a workbook"),
        ("all.parquet --encoding cp1252", "--encoding is for CSV and JSON"),
        ("all.csv --date-format %d/%m/%Y", "--date-format has no effect"),
        ("all.csv --decimal ,", "--decimal has no effect"),
        ("all.csv --real 99", "--real has no effect"),
        ("all.csv --value fee --real points=99", "no such values in a column 'points'"),
        ("all.csv --value fee --missing fees=99", "no such values in a column 'fees'"),
    ],
)
def test_an_option_without_effect_is_refused(command, line, words):
    result = command(line)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("all.csv --rules p.yaml -a town", "No rule is about town"),
        ("all.csv --rules p.yaml --value fee", "No rule is about fee"),
        ("all.csv --rules two.yaml -a sex,town", "No rule is about sex and town together"),
        ("all.csv --value gain --min-ratio 0.9", "its mean is not held to a ratio"),
        ("all.csv --decision decision --score points", "points decides nothing here"),
        ("all.csv --positive yes --negative 0 --missing <=5", "4 of 4 rows counted"),
    ],
)
def test_an_option_with_less_effect_than_it_seems_gets_a_notice(command, line, words):
    assert words in command(line).out


def test_probabilities_are_read_though_no_rule_is_about_them(command):
    probabilities = "--probability", "race:A=p", "--probability", "race:B=q"
    assert (
        "No rule is about race" in run("audit", "all.csv", "--rules", "p.yaml", *probabilities).out
    )


def test_flat_ratios_say_that_they_have_no_control(command):
    assert "here are plain" in command("all.csv --control-for town --format csv").err


def test_every_keyword_is_an_option():
    keywords = {*signature(fairgauge.audit).parameters} - {"data"}
    assert keywords == {field.name for field in fields(AuditOptions)} - {"absent"}


def test_labels_are_not_filled_in_and_scores_are_still_set_against_them(tmp_path):
    model = "{unlabelled: {after: 30d, label: 0}}"
    (config := tmp_path / "config.yaml").write_text(f"models: {{hiring: {model}}}")
    rule = {"metric": "mean_error", "of": "score", "max_difference": 0.1}
    (rules := tmp_path / "policy.yaml").write_text(policy_text(rule))
    frame = pd.DataFrame({"sex": [*"FM"] * 50, "score": [0.25, 0.75] * 50, "label": 0})
    result = fairgauge.audit(frame, threshold=0.5, config=config, rules=rules)
    assert [*result.verdicts["value"]] == [0.25, 0.75]
    assert any("`unlabelled` is not applied" in note for note in result.notes)
