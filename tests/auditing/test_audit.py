"""Audits: against published figures, against Fairlearn, and where other tools go wrong."""

import csv
import io
import math
import re

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from sklearn import metrics

import fairgauge
from fairgauge.config.model import Model
from fairgauge.report.whole_file import ad_hoc_policy, judge_whole
from support.project import COMPAS, run
from support.verdicts import counts_of, row

NYC = {
    "Hispanic or Latino": ("0.841", "0.827"),
    "White": ("1.000", "0.981"),
    "Black or African American": ("0.806", "0.876"),
    "Native Hawaiian or Pacific Islander": ("0.815", "0.898"),
    "Asian": ("0.997", "0.877"),
    "Native American or Alaska Native": ("0.878", "0.789"),
    "Two or More Races": ("0.866", "0.860"),
}


@pytest.fixture
def command(tmp_path):
    def audit(content, *options, name="data.csv"):
        path = tmp_path / name
        text = content if isinstance(content, str) else content.to_csv(index=False)
        path.write_text(text, encoding="utf-8")
        return run("audit", path, *options)

    return audit


def generated(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    score = random.random(rows).round(3)
    return pd.DataFrame(
        {
            "sex": random.choice(["F", "M"], rows),
            "race": random.choice(list("ABCD"), rows, p=[0.6, 0.3, 0.098, 0.002]),
            "score": score,
            "label": (random.random(rows) < score).astype(int),
        }
    )


def sizes(result, *keys):
    return {g["group"].popitem()[1]: [g[k] for k in keys] for g in result.json["groups"]}


@pytest.mark.parametrize(
    ("name", "references"),
    [("majority", []), ("predefined", ["race=Caucasian", "sex=Male", "age_cat=25 - 45"])],
)
def test_aequitas_tables_match_in_every_figure(data, name, references):
    options = [part for reference in references for part in ("--reference", reference)]
    result = run("audit", data / "compas_aequitas.csv", "--format", "aequitas", *options)
    expected = pd.read_csv(data / "expected" / f"aequitas_compas_{name}.csv")
    assert expected.shape == (11, 47)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.out)), expected, rtol=1e-12)


def test_the_named_parities_follow_from_aequitas_disparities(data):
    expected = pd.read_csv(data / "expected" / "aequitas_compas_majority.csv")
    parities = fairgauge.audit(data / "compas_aequitas.csv").parities
    for name, parts in {
        "statistical": ["ppr"],
        "impact": ["pprev"],
        "type_1": ["fdr", "fpr"],
        "type_2": ["for", "fnr"],
        "equalized_odds": ["tpr", "fpr"],
        "supervised": ["fdr", "fpr", "for", "fnr"],
        "unsupervised": ["ppr", "pprev"],
    }.items():
        inside = pd.concat([expected[f"{p}_disparity"].between(0.8, 1.25) for p in parts], axis=1)
        assert list(parities[name] == "ok") == list(inside.all(axis=1)), name


def test_nycs_impact_ratios_match_to_three_places(data):
    options = ("-a", "sex", "-a", "race", "--decision", "selected", "--format", "ll144")

    def ratios(*more):
        page = run("audit", data / "ll144_example.csv", *options, *more).out
        rows = [re.findall(r"<td[^>]*>(.*?)</td>", line) for line in page.split("<tr>")]
        return {(cells[1], cells[0]): cells[-1] for cells in rows if len(cells) == 6}

    expected = {
        (r, s): n for r, pair in NYC.items() for s, n in zip(("Male", "Female"), pair, strict=True)
    }
    assert ratios() == expected
    left_out = {
        key for key, ratio in ratios("--min-group-share", 0.02).items() if ratio != expected[key]
    }
    assert len(left_out) == 3


@pytest.mark.parametrize("seed", range(3))
def test_fairlearn_agrees_wherever_a_rate_is_defined(seed):
    frame = generated(seed=seed)
    theirs = {
        "selection_rate": fairlearn.selection_rate,
        "tpr": fairlearn.true_positive_rate,
        "fpr": fairlearn.false_positive_rate,
        "tnr": fairlearn.true_negative_rate,
        "fnr": fairlearn.false_negative_rate,
        "accuracy": metrics.accuracy_score,
        "precision": lambda truth, said: metrics.precision_score(truth, said, zero_division=0),
    }
    given = {"y_true": frame["label"], "y_pred": (frame["score"] >= 0.5).astype(int)}
    expected = fairlearn.MetricFrame(
        metrics=theirs, sensitive_features=frame[["race", "sex"]], **given
    )
    ours = fairgauge.audit(frame, ["sex,race"], threshold=0.5).groups.set_index("group")
    compared = [
        (ours.loc[",".join(group), name], value)
        for group, rates in expected.by_group.dropna().iterrows()
        for name, value in rates.items()
        if not pd.isna(ours.loc[",".join(group), name])
    ]
    assert len(compared) >= 42
    assert [a for a, _ in compared] == pytest.approx([b for _, b in compared])
    ratio = fairgauge.audit(frame, "sex", threshold=0.5, reference="highest").groups[
        "selection_rate_ratio"
    ]
    assert ratio.min() == pytest.approx(
        fairlearn.demographic_parity_ratio(**given, sensitive_features=frame["sex"])
    )


def test_an_audit_and_the_service_give_the_same_counts_and_verdicts(project, data):
    project.configure(models={"compas": COMPAS | {"expect_decisions_every": "never"}})
    rule = {"model": "compas", "window": "10y", "by": ["race", ["sex", "age_cat"]]}
    project.policy(
        rule | {"min_ratio": 0.8},
        rule | {"name": "odds", "metric": "equalized_odds", "max_difference": 0.1},
        rule | {"name": "each", "metric": "fdr", "by": ["race"], "each": "sex", "max": 0.4},
        rule
        | {"name": "where", "where": {"sex": "male"}, "reference": "overall", "min_ratio": 0.9},
    )
    project.run("ingest", data / "compas_log.csv")
    live = project.run("status", "--at", "2017-01-01", "--format", "json").json["verdicts"]
    audited = project.run(
        "audit", data / "compas_log.csv", "--rules", project.rules, "--format", "json"
    ).json

    def timeless(verdicts):
        blanks = dict.fromkeys(("from", "to", "window", "span", "summary"))
        return sorted((verdict | blanks for verdict in verdicts), key=str)

    assert timeless(audited["verdicts"]) == timeless(live)
    assert {verdict["status"] for verdict in live} == {"ok", "breach", "unknown"}
    served = project.groups("race") + project.groups("sex", "age_cat")
    assert [{key: g[key] for key in served[0]} for g in audited["groups"]] == served
    gate = project.run(
        "audit", data / "compas_log.csv", "--rules", project.rules, "--fail-on-breach"
    )
    assert gate.status == 1


@pytest.mark.parametrize(
    ("rates", "least", "most"),
    [
        ((0.4, 0.32), 0, 0.05),
        ((0.4, 0.4, 0.4, 0.32, 0.32, 0.32), 0, 0.05),
        ((0.4, 0.24), 0.8, 1),
    ],
)
def test_one_look_flags_few_compliant_files_and_most_unfair_ones(rates, least, most):
    rule = {"metric": "selection_rate", "by": ["g"], "reference": "largest", "min_ratio": 0.8}
    policy, random, flagged = ad_hoc_policy([rule]), np.random.default_rng(2), []
    for _ in range(1000):
        people = random.multinomial(1000, np.ones(len(rates)) / len(rates))
        rows = [
            row(random.binomial(n, p), n, g=str(g))
            for g, (n, p) in enumerate(zip(people, rates, strict=True))
        ]
        findings = judge_whole(policy, "m", Model(), counts_of(rows))
        flagged.append(any(finding.status == "breach" for finding in findings))
    assert least <= np.mean(flagged) <= most


def test_the_frame_of_verdicts_marks_those_that_could_not_have_failed():
    frame = pd.DataFrame({"g": ["a"] * 900 + ["b"] * 100, "decision": [0, 1] * 500})
    verdicts = fairgauge.audit(frame, "g", favourable="positive").verdicts
    assert verdicts.query("metric == 'ppr'")["is_check"].tolist() == [False, False]
    assert verdicts.query("is_check")[["metric", "group"]].values.tolist() == [
        ["selection_rate", "b"]
    ]


def test_undefined_rates_stay_undefined_and_never_pass():
    frame = pd.DataFrame(
        {"g": ["a"] * 80 + ["b"] * 80, "decision": [0] * 160, "label": [0] * 120 + [1] * 40}
    )
    result = fairgauge.audit(frame, "g")
    first = result.groups.iloc[0]
    assert [first[key] for key in ("tn", "fp", "fn", "tp")] == [80, 0, 0, 0]
    assert pd.isna(first["tpr"])
    assert list(result.verdicts.query("metric == 'tpr'")["status"]) == ["unknown", "unknown"]
    # Both false positive rates are 0, which is equal; with the undefined half, that is no pass.
    assert list(result.verdicts.query("metric == 'fpr'")["status"]) == ["ok", "ok"]
    assert list(result.parities["equalized_odds"]) == ["unknown", "unknown"]
    assert "Findings" in result.render("html")


def test_a_reference_rate_of_zero_has_no_finite_ratio():
    frame = pd.DataFrame({"g": ["a"] * 90 + ["b"] * 80, "decision": [0] * 130 + [1] * 40})
    result = fairgauge.audit(frame, "g")
    verdict = result.verdicts.iloc[1]
    assert (verdict["status"], pd.isna(verdict["ratio"]), verdict["difference"]) == (
        "breach",
        True,
        0.5,
    )
    assert "no finite ratio" in result.plot_disparity()._repr_svg_()


def test_one_group_or_an_absent_reference_is_unknown_with_the_reason():
    frame = generated()
    for options, reason in (
        ({"where": {"sex": "f"}}, "only one group"),
        ({"reference": {"sex": "X"}}, "sex X"),
    ):
        verdicts = fairgauge.audit(frame, "sex", threshold=0.5, **options).verdicts
        assert (set(verdicts["status"]), verdicts["reason"].str.contains(reason).all()) == (
            {"unknown"},
            True,
        )


@pytest.mark.parametrize(
    ("decisions", "labels", "listed", "options"),
    [
        (("deny", "approve"), (0, 1), "'approve', 'deny'", ["--positive", "Approve"]),
        ((0, 1), (1, 2), "'1', '2'", ["--positive", "2"]),
        ((0, 1), (2, 1), "'1', '2'", ["--positive", "1"]),
        ((0, 1), (-1, 1), "'-1', '1'", ["--positive", "1"]),
        ((2, 1), (1, 2), "'1', '2'", ["--positive", "decision=1", "--positive", "label=2"]),
    ],
)
def test_other_codings_are_an_error_until_the_option_is_given(
    command, decisions, labels, listed, options
):
    pairs = [(1, 1)] * 4 + [(1, 0)] * 3 + [(0, 1)] * 2 + [(0, 0)]
    text = "g,decision,label\n" + "".join(f"a,{decisions[d]},{labels[y]}\n" for d, y in pairs)
    refused = command(text, "-a", "g")
    assert (refused.status, listed in refused.err, "--positive" in refused.err) == (2, True, True)
    assert sizes(
        command(text, "-a", "g", *options, "--format", "json"), "tp", "fp", "fn", "tn"
    ) == {"a": [4, 3, 2, 1]}


def test_a_third_decision_is_never_guessed(command):
    text, options = (
        "g,decision\na,hire\na,reject\na,hold\n",
        ("-a", "g", "--positive", "hire", "--format", "json"),
    )
    assert "'hold', 'reject'; say what each is" in command(text, *options).err
    named = command(text, *options, "--negative", "hold", "--negative", "reject")
    assert sizes(named, "size", "selected") == {"a": [3, 1]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-a", "sex"], "cut it with --threshold"),
        (["-a", "sex", "--decision", "score"], "cut it with --threshold"),
        (["-a", "sx", "--threshold", "0.5"], "no column 'sx'; did you mean 'sex'?"),
        (["--threshold", "0.5"], "name the protected attributes"),
        (["-a", "sex", "--threshold", "half"], "--threshold takes a number or median"),
        (["-a", "sex", "--top-k", "0"], "--top-k takes a whole number"),
        (["-a", "sex", "--threshold", "0.5", "--where", "race=Z"], "no row has race 'Z'"),
        (
            ["-a", "sex", "--threshold", "0.5", "--reference", "race=A"],
            "--reference race: is not in",
        ),
        (["-a", "sex", "--threshold", "0.5", "--min-ratio", "80"], "write 80% as 0.8"),
        (["-a", "score", "--threshold", "0.5", "--bins", "score=2,1"], "must rise"),
        (["-a", "sex", "--threshold", "0.5", "--format", "ll144"], "race or ethnicity"),
    ],
)
def test_mistakes_name_their_fix(command, options, message):
    result = command(generated(100), *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_missing_groups_are_unknown_and_bad_scores_are_rejected_not_negative(command):
    text = "g,score,label\na,0.9,1\n,0.1,NA\nUnknown,0.1,maybe\na,NaN,1\na,inf,0\na,,0\n"
    result = command(text, "-a", "g", "--threshold", 0.5, "--format", "json")
    assert sizes(result, "size", "selected", "labelled") == {"a": [1, 1, 1], "(unknown)": [2, 0, 0]}
    (model,) = result.json["models"]
    assert (model["rows"], model["rejected"], [*model["unreadable_by_reason"].values()]) == (
        6,
        3,
        [1],
    )


def test_cuts_through_ties_do_not_depend_on_row_order_and_say_how_ties_went():
    frame = pd.DataFrame({"g": list("aabbab"), "score": [9, 5, 5, 5, 2, 1]})
    for rows in (frame, frame[::-1], frame.sample(frac=1, random_state=1)):
        result = fairgauge.audit(rows, "g", threshold=["median", 5], top_k=2, top_percent=20)
        assert result.groups.groupby("model")["selected"].agg(list).to_dict() == {
            "score above the median": [1, 0],
            "score >= 5": [2, 2],
            "score top 2": [2, 2],
            "score top 20%": [1, 0],
        }
    assert "All 3 rows tied at 5 are included, so 4 are positive instead of 2." in result.notes[2]


def test_any_kind_of_column_counts_as_its_text_and_attributes_stay_apart():
    codes = pd.Series([1, 1, 0, 0, None], index=[5, 5, 3, 2, 1])
    frame = pd.DataFrame({"decision": [True, False, True, True, False]}, index=codes.index)
    for kind in (
        codes,
        codes.astype("Int64"),
        codes.astype("category"),
        codes.astype("Int64").astype("string"),
    ):
        groups = fairgauge.audit(frame.assign(a=kind, b=kind.iloc[::-1].array), ["a", "b"]).groups
        assert groups[["by", "group", "selected"]].to_numpy().tolist() == [
            ["a", "0", 2], ["a", "1", 1], ["a", "(unknown)", 0],
            ["b", "0", 1], ["b", "1", 1], ["b", "(unknown)", 1],
        ]  # fmt: skip
    truths = fairgauge.audit(frame.assign(a=codes.astype("boolean")), "a").groups
    assert list(truths["group"]) == ["false", "true", "(unknown)"]


def test_models_stand_side_by_side_from_columns_or_from_rows():
    frame = generated().assign(other=lambda f: 1 - f["score"])
    wide = fairgauge.audit(frame, "sex", score=["other", "score"], top_k=100, bins={}).groups
    long = frame.melt(["sex", "label"], ["other", "score"], "model_id", "s")
    long = long.rename(columns={"s": "score", "label": "label_value"})
    pd.testing.assert_frame_equal(fairgauge.audit(long, top_k=100).groups, wide)
    assert list(wide["model"]) == ["other", "other", "score", "score"]


CLEAN = """g,age,score,label,day
Zoë,24.5,0.25,0,2026-01-13
b,25,0.75,1,2026-02-01
b,-1,0.5,,2026-02-02
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("a [1]'.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.tsv", CLEAN.replace(",", "\t").replace("0.75", "0,75").replace("24.5", "24,5")),
        (
            "a.csv",
            "Title\n\n" + CLEAN.replace(",", ";").replace(".", ",").replace("g;age", "G;Age"),
        ),
        ("a.csv", CLEAN + ",,,,\n\n" + CLEAN.splitlines()[0]),
        ("a.csv", CLEAN.replace("0.75", "75%").replace("b,25", ' "b",25')),
        ("a.csv", re.sub(r"2026-(..)-(..)", r"\2/\1/2026", CLEAN)),
        ("a.jsonl", None),
        ("a.parquet", None),
        ("a.xlsx", None),
    ],
)
def test_every_way_of_saving_a_file_audits_alike(tmp_path, name, text):
    path, frame = tmp_path / name, pd.read_csv(io.StringIO(CLEAN))
    if text is not None:
        path.write_text(text, encoding="utf-8", newline="")
    elif name.endswith("parquet"):
        frame.to_parquet(path)
    else:
        frame.to_excel(path) if name.endswith("xlsx") else frame.to_json(
            path, orient="records", lines=True
        )
    for source in (path, frame):
        result = fairgauge.audit(
            source, "age,g", threshold=0.5, bins={"age": [25]}, missing=["-1"], time="day"
        )
        assert result.notes == [
            "3 of 3 rows counted. A score of 0.5 or more is a positive decision."
        ]
        assert result.groups[["group", "selected", "tn", "tp"]].to_numpy().tolist() == [
            ["<25,Zoë", 0, 1, 0], [">=25,b", 1, 0, 1], ["(unknown),b", 1, 0, 0],
        ]  # fmt: skip
        days = result._report.runs[0].by_day.outcomes[:, 0]
        assert sorted(pd.to_datetime(days, unit="s").strftime("%F")) == list(frame["day"])


def test_an_ambiguous_date_asks_for_its_format(command):
    text, options = "g,decision,day\na,1,03/04/2026\n", ("-a", "g", "--time", "day")
    assert "--date-format" in command(text, *options).err
    assert command(text, *options, "--date-format", "%d/%m/%Y").status == 0


@pytest.mark.parametrize("layout", ["csv", "aequitas"])
def test_a_formula_stays_text_in_csv(command, layout):
    text = "@g,decision\n=1+1,1\n=1+1,0\n-2+3,1\n-1,0\n"
    rows = list(csv.reader(io.StringIO(command(text, "-a", "@g", "--format", layout).out)))
    assert {"'@g", "'=1+1", "'-2+3", "-1"} <= {cell for line in rows for cell in line}
    assert [c for line in rows for c in line if c.startswith(("=", "@"))] == []


def test_charts_show_in_notebooks_and_save_as_files(tmp_path):
    frame = generated().assign(day=pd.date_range("2026-01-01", periods=3000, freq="h"))
    frame["sex"] = frame["sex"].replace({"F": "$x^$ <&\x01", "M": "_m"})
    result = fairgauge.audit(frame, ["sex", "race"], threshold=0.5, time="day")
    charts = [
        result.plot_summary(),
        result.plot_disparity("equal_opportunity"),
        result.plot_over_time("fpr", "sex"),
        result.plot_scores("sex"),
        result.plot_thresholds("sex"),
    ]
    assert all("<svg" in chart._repr_svg_() for chart in charts)
    assert all("$x^$ &lt;&amp;" in chart._repr_svg_() for chart in charts[1:4])
    assert all("_m" in chart._repr_svg_() for chart in charts[1:4])
    charts[0].save(tmp_path / "summary.png")
    assert (tmp_path / "summary.png").read_bytes().startswith(b"\x89PNG")

    line = charts[4].figure.axes[0].lines[0]
    rates = (frame["score"] >= 0.3).groupby(frame["sex"]).mean()
    gap = dict(zip(*line.get_data(), strict=True))[0.3]
    assert math.isclose(gap, rates.max() - rates.min())
    with pytest.raises(fairgauge.InputError, match="did you mean 'race'"):
        result.plot_scores("rac")


def test_the_python_interface_is_what_the_docs_say():
    assert fairgauge.__all__ == ["Client", "InputError", "__version__", "audit"]
    assert [getattr(fairgauge, name).__name__ for name in ("audit", "Client")] == [
        "audit",
        "Client",
    ]


def test_a_spreadsheets_total_is_not_a_person_but_a_company_called_total_is(command):
    text = "firm,g,score\nTotal,a,0.9\nAcme,a,\uff10.\uff12\nTotal:,,1.1\n"
    result = command(text, "-a", "g", "--threshold", 0.5, "--format", "json")
    assert sizes(result, "size", "selected") == {"a": [2, 1]}
    assert "the row is a total" in str(result.json["models"])
