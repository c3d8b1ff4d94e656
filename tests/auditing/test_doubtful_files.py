"""Files that could mean two things: the audit asks, and with the answer gives the right figure."""

import numpy as np
import pandas as pd
import pytest

import fairgauge
from fairgauge import InputError


def figures(result, metric, column="value"):
    verdicts = result.verdicts
    return verdicts[verdicts["metric"] == metric].set_index("group")[column].to_dict()


@pytest.fixture
def quotes():
    """Women pay 30 to 39 and men 40 to 49."""
    n = np.arange(200)
    return pd.DataFrame(
        {"sex": np.where(n < 100, "F", "M"), "fee": 30 + n % 10 + 10 * (n >= 100), "years": n % 50}
    ).astype(object)


@pytest.mark.parametrize("code", [9999, -1, "9.999,00 €"])
def test_a_code_among_values_is_asked_about(quotes, code):
    quotes.loc[:9, "fee"] = code
    number = 9999 if isinstance(code, str) else code
    with pytest.raises(InputError, match=f"in 10 rows.*--missing fee={number}.*--real fee="):
        fairgauge.audit(quotes, "sex", value="fee")
    for missing in (number, f"fee={number}", f"Fee={number}.0"):
        result = fairgauge.audit(quotes, "sex", value="fee", missing=missing)
        assert (figures(result, "mean"), result.complete) == ({"F": 34.5, "M": 44.5}, True)
    real = fairgauge.audit(quotes, "sex", value="fee", real=number)
    assert figures(real, "mean")["F"] == pytest.approx(0.9 * 34.5 + 0.1 * number)


def test_a_code_among_scores_or_binned_numbers_is_asked_about(quotes):
    quotes.loc[:9, "years"] = 998
    with pytest.raises(InputError, match="--missing years=998"):
        fairgauge.audit(quotes, "sex", score="years", top_k=20)
    cut = fairgauge.audit(quotes, "sex", score="years", top_k=20, missing=998)
    assert cut.groups["selected"].tolist() == [10, 10]
    options = {"value": "fee", "bins": {"years": [25]}}
    with pytest.raises(InputError, match="--missing years=998"):
        fairgauge.audit(quotes, "years", **options)
    binned = fairgauge.audit(quotes, "years", **options, missing="years=998")
    assert binned.groups["size"].tolist() == [90, 100, 10]
    kept = fairgauge.audit(quotes, "sex", score="years", top_k=20, where={"sex": "M"})
    assert kept.groups["selected"].tolist() == [20]


def test_a_word_for_no_value_leaves_the_other_values_and_the_decisions_judged(quotes):
    quotes["fee"], quotes["decision"] = 30 + quotes.index % 10, quotes.index % 2
    quotes["fee"] = quotes["fee"].astype(object).mask(quotes.index % 100 < 30, "Waived")
    options = {"value": "fee", "favourable": ["lower", "positive"], "missing": "waived"}
    result = fairgauge.audit(quotes, "sex", **options)
    assert figures(result, "mean", "status") == {"F": "ok", "M": "ok"}
    assert figures(result, "selection_rate", "size") == {"F": 100, "M": 100}
    quotes.loc[30:49, "fee"] = None
    blank = fairgauge.audit(quotes, "sex", **options)
    assert figures(blank, "mean", "status")["F"] == "unknown"


def test_an_attribute_s_code_takes_no_ordinary_number_out_of_another_column(quotes):
    quotes["sex"] = quotes["sex"].mask(quotes.index < 10, 35)
    with pytest.raises(InputError, match="from the middle of column fee"):
        fairgauge.audit(quotes, "sex", value="fee", missing=35)
    result = fairgauge.audit(quotes, "sex", value="fee", missing="sex=35")
    assert result.groups["size"].tolist() == [90, 100, 10]


def test_ranks_from_zero_are_asked_about():
    frame = pd.DataFrame({"sex": [*"MFFF"] * 40, "place": [0, 1, 2, 3] * 40})
    with pytest.raises(InputError, match=r"rank 0 in 40 rows.*--first-rank 0"):
        fairgauge.audit(frame, "sex", rank="place", top_k=2)
    result = fairgauge.audit(frame, "sex", rank="place", top_k=2, first_rank=0)
    assert figures(result, "selection_rate") == pytest.approx({"F": 1 / 3, "M": 1})
    assert figures(result, "exposure")["M"] == 1


def test_rankings_whose_ids_differ_in_case_are_two():
    jobs = [f"{letter}{n}" for n in range(30) for letter in "qqQQ"]
    frame = pd.DataFrame({"job": jobs, "sex": [*"MFFM"] * 30, "score": [9, 8, 2, 1] * 30})
    result = fairgauge.audit(frame, "sex", per="job", top_k=1)
    assert figures(result, "selection_rate") == {"F": 0.5, "M": 0.5}
    assert "in 60 rankings" in result.notes[0]


@pytest.fixture
def borrowers():
    random = np.random.default_rng(3)
    frame = pd.DataFrame({"sex": random.choice(["F", "M"], 1500, p=[0.2, 0.8])})
    frame["share"] = random.random(1500).round(2)
    for name in ("years", "rooms", "branch"):
        frame[name] = random.integers(0, 40, 1500)
    return frame.assign(fee=frame["share"] + 0.3 * (frame["sex"] == "F"))


@pytest.mark.parametrize("controls", [["share"], ["years", "rooms"]])
def test_a_measurement_as_a_control_needs_bins(borrowers, controls):
    with pytest.raises(InputError, match=r"--bins (share|years|rooms)="):
        fairgauge.audit(borrowers, "sex", value="fee", control_for=controls)


def test_binned_measurements_and_numbered_categories_are_controls(borrowers):
    bins = {"share": np.arange(1, 10) / 10}
    binned = fairgauge.audit(borrowers, "sex", value="fee", control_for="share", bins=bins)
    assert figures(binned, "mean", "difference")["F"] == pytest.approx(0.3, abs=0.01)
    numbered = fairgauge.audit(borrowers, "sex", value="fee", control_for="branch")
    assert figures(numbered, "mean", "size")["F"] == (borrowers["sex"] == "F").sum()


def test_a_column_that_would_replace_the_probabilities_is_asked_about():
    """Each half is 80% of one group, whose true rates are 0.2 and 0.7."""
    frame = pd.DataFrame({"a": [0.8] * 100 + [0.2] * 100, "origin": ["A"] * 100 + ["B"] * 100})
    frame["b"], frame["decision"] = 1 - frame["a"], [1] * 30 + [0] * 70 + [1] * 60 + [0] * 40
    given = {"probability": {"origin": {"A": "a", "B": "b"}}}
    for rows in (frame, frame.assign(origin=frame["origin"].mask(frame.index % 2 == 0))):
        with pytest.raises(InputError, match=r"likeliest group.*--recorded-groups ignore"):
            fairgauge.audit(rows, **given)
    ignored = fairgauge.audit(frame, **given, recorded_groups="ignore")
    assert figures(ignored, "selection_rate") == pytest.approx({"A": 0.2, "B": 0.7})
    assert (
        "origin is by probability in 200 rows, recorded in 0, and not known in 0." in ignored.notes
    )

    frame["origin"] = ["B"] * 10 + [None] * 190
    mixed = fairgauge.audit(frame, **given)
    assert [group.summary.recorded for group in mixed._report.groups] == [0, 10]
    assert "by probability in 190 rows, recorded in 10" in mixed.render("html")


@pytest.mark.parametrize(
    ("months", "date_format"), [(["2026-03", "2026-01"], "%Y-%m"), ([32026, 12026], "%m%Y")]
)
def test_a_time_that_says_which_row_is_the_latest_must_be_readable(months, date_format):
    frame = pd.DataFrame({"person": "a", "sex": "F", "month": months, "decision": [1, 0]})
    options = {"subject": "person", "time": "month"}
    with pytest.raises(InputError, match=r"line 1 .*--date-format"):
        fairgauge.audit(frame, "sex", **options)
    result = fairgauge.audit(frame, "sex", **options, date_format=date_format)
    assert result.groups["selected"].tolist() == [1]


def test_t_and_f_are_true_and_false_unless_f_is_a_grade():
    frame = pd.DataFrame({"sex": "F", "decision": [*"ttf"], "label": ["T", "f", "\\N"]})
    result = fairgauge.audit(frame, "sex")
    assert (result.groups.loc[0, ["tp", "fp", "size"]].tolist(), result.complete) == (
        [1, 1, 3],
        True,
    )
    frame["decision"] = [*"PPF"]
    with pytest.raises(InputError, match="the decisions are 'F', 'P'"):
        fairgauge.audit(frame, "sex")
    assert fairgauge.audit(frame, "sex", positive="P").groups.loc[0, "selected"] == 2


def test_a_decision_that_is_neither_can_be_left_out():
    frame = pd.DataFrame({"sex": "F", "outcome": ["paid", "paid", "refused", "closed"]})
    options = {"decision": "outcome", "positive": "paid", "negative": "refused"}
    with pytest.raises(InputError, match="--where outcome=paid --where outcome=refused"):
        fairgauge.audit(frame, "sex", **options)
    for way in ({"where": {"outcome": ["paid", "refused"]}}, {"missing": "outcome=closed"}):
        result = fairgauge.audit(frame, "sex", **options, **way)
        assert result.groups.loc[0, ["selected", "size"]].tolist() == [2, 3]
        assert result.complete


@pytest.mark.parametrize("cut", [{"threshold": "median"}, {"top_percent": 30}, {"top_k": 3000}])
def test_the_labelled_file_is_cut_at_the_audited_file_s_score(cut):
    random = np.random.default_rng(5)
    labelled, new = (
        pd.DataFrame({"sex": random.choice(["F", "M"], 12_000), "score": scores})
        for scores in (random.random(12_000), random.uniform(0.4, 1, 12_000))
    )
    labelled["label"] = (random.random(12_000) < labelled["score"]).astype(int)
    result = fairgauge.audit(new, "sex", **cut, estimate_labels=labelled, favourable="positive")
    negatives = 1 - new["score"]
    true_rate = negatives[new["score"] >= result._report.runs[0].threshold].sum() / negatives.sum()
    assert figures(result, "fpr") == pytest.approx({"F": true_rate, "M": true_rate}, abs=0.03)
    assert "unknown" not in figures(result, "fpr", "status").values()


@pytest.mark.parametrize("men", [300, 900])
@pytest.mark.parametrize(("apart", "status"), [(200, "unknown"), (50, "ok")])
def test_a_group_needs_four_fifths_compared_even_as_the_reference(men, apart, status):
    sexes = ["F"] * 400 + ["M"] * men
    together = pd.DataFrame({"sex": sexes, "desk": "main", "decision": [0, 1] * (len(sexes) // 2)})
    refused = pd.DataFrame({"sex": ["F"] * apart, "desk": "annex", "decision": 0})
    verdicts = fairgauge.audit(pd.concat([together, refused]), "sex", control_for="desk").verdicts
    rates = verdicts[verdicts["metric"] == "selection_rate"]
    assert list(rates["status"]) == [status, "ok"]
    if status == "unknown":
        assert "only 400 of 600 decisions of sex F" in rates["reason"].iloc[0]
