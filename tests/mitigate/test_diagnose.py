"""What is planted is found, and noise is not."""

import json
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fairgauge import InputError
from fairgauge.mitigate import GroupThresholds, diagnose
from support.borrowers import borrowers
from support.project import run


@pytest.fixture(scope="module")
def diagnosis():
    return diagnose(borrowers(), "sex", threshold=0.5)


def section(diagnosis):
    return diagnosis.results["attributes"][0]


def found(diagnosis, kind):
    rows = diagnosis.proxies.query("kind == @kind and strength != 'none'")
    return dict(zip(rows["features"], rows["auc"], strict=True))


def test_planted_proxies_are_found_and_no_other_feature_is(diagnosis):
    frame = borrowers()
    assert abs(frame["postcode"].corr(frame["sex"] == "F")) < 0.1
    expected = {("postcode",): 0.9, ("height",): 0.76}
    assert found(diagnosis, "single") == pytest.approx(expected, abs=0.035)
    assert "Proxies for sex: postcode (strong" in " ".join(diagnosis.summary)


@pytest.mark.parametrize("feature", ["postcode", "height"])
def test_the_reason_given_for_a_proxy_can_be_counted_in_the_rows(diagnosis, feature):
    (said,) = (line for line in diagnosis.summary if f"{feature} alone picks" in line)
    where, rows, share, group = re.search(
        r"Where it is (.+) \((\d+) rows\), (\d+%) have sex (\w)", said
    ).groups()
    frame, ends = borrowers(), [float(end) for end in where.split(" to ")]
    inside = frame.loc[frame[feature].between(ends[0], ends[-1]), "sex"] == group
    assert (int(rows), share) == (len(inside), f"{inside.mean():.0%}")
    assert inside.mean() > 0.8


def test_a_pair_is_found_though_neither_half_says_anything(diagnosis):
    pairs = found(diagnosis, "pairs")
    assert pairs.pop(("left", "right")) > 0.9
    assert pairs.keys() <= {("postcode", "height")}
    assert max(found(diagnosis, "together").values()) > 0.97


def test_a_small_groups_proxy_is_found_among_hundreds_of_text_postcodes():
    random, size = np.random.default_rng(1), 6000
    race = random.choice(["a", "b", "c", "tiny"], size, p=[0.6, 0.345, 0.053, 0.002])
    codes = np.where(race == "c", random.integers(10, size=size), random.integers(300, size=size))
    frame = pd.DataFrame({"race": race, "postcode": [f"0{7 * code % 300}" for code in codes]})
    result = diagnose(frame, "race")
    (proxy,) = section(result)["proxies"]["single"]
    assert (proxy["group"], proxy["strength"]) == ("c", "strong")
    assert "Too few rows to compare, in race: tiny." in result.results["notes"]


@pytest.mark.parametrize("seed", range(4))
def test_noise_is_not_found_however_many_values_it_has(seed):
    random, size = np.random.default_rng(seed), 600
    frame = pd.DataFrame(random.normal(size=(size, 10))).add_prefix("number")
    for count in (2, 5, 40, 250):
        frame[f"text{count}"] = [f"v{value}" for value in random.integers(count, size=size)]
    frame["race"] = random.choice(["a", "b", "c"], size, p=[0.6, 0.32, 0.08])
    result = diagnose(frame, "race", seed=seed)
    assert set(result.proxies["strength"]) == {"none"}
    assert result.summary[0] == "No single feature was found to reveal race."


def test_base_rates_count_labelled_rows_and_every_row_is_in_a_group():
    frame = borrowers(400)[["sex", "income", "label"]].astype({"label": float})
    frame.loc[:99, "label"], frame.loc[390:, "sex"] = np.nan, None
    result = diagnose(frame, "sex")
    groups = {group["group"]: group for group in section(result)["groups"]}
    assert (sum(g["size"] for g in groups.values()), groups["(unknown)"]["size"]) == (400, 10)
    women = frame.loc[frame["sex"] == "F", "label"]
    assert (groups["F"]["labelled"], groups["F"]["prevalence"]) == (women.count(), women.mean())
    assert "Only 75% of the rows have a label" in " ".join(result.results["notes"])


def test_the_gap_in_a_log_is_traced_to_the_feature_that_makes_it(diagnosis):
    model = section(diagnosis)["model"]
    (gap,) = model["gaps"]
    means = borrowers().groupby("sex")["score"].mean()
    assert gap["gap"] == pytest.approx(means[gap["group"]] - means[gap["reference"]])
    assert gap["features"][0]["feature"] == "postcode"
    assert gap["features"][0]["share"] > 0.85
    assert model["importance"][0]["feature"] == "income"
    assert model["stand_in_fidelity"] > 0.9


def test_a_gap_that_the_features_do_not_hold_is_said_to_be_unexplained():
    result = diagnose(borrowers()[["sex", "income", "score"]], "sex")
    (gap,) = section(result)["model"]["gaps"]
    assert gap["unexplained"] / gap["gap"] > 0.8
    assert "of it unexplained" in " ".join(result.summary)


def test_the_most_confident_errors_are_each_groups_own(diagnosis):
    frame, errors = borrowers(), pd.DataFrame(section(diagnosis)["errors"])
    assert len(errors) == 12
    for (sex, kind), some in errors.groupby(["group", "kind"]):
        label = int(kind == "false negative")
        own = frame[(frame["sex"] == sex) & (frame["label"] == label)]
        wrong = own["score"][(own["score"] < 0.5) == label]
        assert [*some["score"]] == sorted(wrong, reverse=not label)[:3]
        assert [*wrong[some["row"] - 1]] == [*some["score"]]
        assert {*some["of"]} == {len(wrong)}


class Linear:
    """Its SHAP values are known: each weight times the feature's distance from a mean."""

    feature_names_in_ = ("height", "colour", "income")
    needs_attribute = True

    def predict_proba(self, X, sensitive_features):
        score = 0.01 * X["height"] - 1.2 + 0.05 * X["income"] + 0.1 * (sensitive_features == "M")
        return np.column_stack([1 - score, score])

    def predict(self, X, sensitive_features):
        return self.predict_proba(X, sensitive_features)[:, 1] >= 0.5


def test_a_models_gap_is_divided_exactly_and_the_attribute_takes_its_own_part():
    frame = borrowers(120)
    model = section(diagnose(frame, "sex", estimator=Linear()))["model"]
    (gap,) = model["gaps"]
    means = frame.groupby("sex")[["height", "income"]].mean()
    apart = means.loc[gap["group"]] - means.loc[gap["reference"]]
    assert {part["feature"]: part["gap"] for part in gap["features"]} == pytest.approx(
        {
            "sex (told to the model)": 0.1 if gap["group"] == "M" else -0.1,
            "height": 0.01 * apart["height"],
            "income": 0.05 * apart["income"],
            "colour": 0,
        }
    )
    assert model["importance"][-1] == {"feature": "colour", "groups": {"F": 0, "M": 0}}


def test_the_command_explains_a_saved_pipeline_and_says_if_it_reads_the_attribute(tmp_path):
    frame = borrowers(90)
    encode = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    pipeline = make_pipeline(encode, LogisticRegression())
    joblib.dump(pipeline.fit(frame[["sex", "income"]], frame["label"]), tmp_path / "model.joblib")
    frame.to_csv(tmp_path / "log.csv", index=False)
    result = run(
        "diagnose", tmp_path / "log.csv", "-a", "sex", "--estimator", tmp_path / "model.joblib"
    )
    for expected in ("sex is itself a feature", "What the model leans on", "most confident errors"):
        assert expected in result.out


class Coded(Linear):
    """Its first class is the one that people want."""

    def __init__(self, *classes):
        self.classes_ = np.array(classes)

    def predict_proba(self, X, sensitive_features):
        return super().predict_proba(X, sensitive_features)[:, ::-1]

    def predict(self, X, sensitive_features):
        return self.classes_[self.predict_proba(X, sensitive_features).argmax(axis=1)]


@pytest.mark.parametrize(("good", "bad"), [("approve", "deny"), (1, 2)])
def test_the_class_that_is_named_as_positive_is_explained(good, bad):
    frame = borrowers(90)[["sex", "height", "colour", "income", "label"]]
    frame["decision"] = 1 * Linear().predict(frame, frame["sex"])
    coded = frame.assign(**{c: np.where(frame[c], good, bad) for c in ("label", "decision")})
    for usual, other in ((Linear(), Coded(good, bad)), (None, None)):
        result = diagnose(coded, "sex", estimator=other, positive=good)
        assert section(result) == section(diagnose(frame, "sex", estimator=usual))
    with pytest.raises(InputError, match="gives 'hire' and 'pass'; name one of them"):
        diagnose(coded, "sex", estimator=Coded("hire", "pass"), positive=good)


@pytest.mark.filterwarnings("ignore:This method")
def test_a_correction_gets_its_group_columns_by_name():
    frame = borrowers(200).assign(age=["old", "young"] * 100)
    X, groups = frame[["score"]], frame[["sex", "age"]]
    model = GroupThresholds("score", target=0.5).fit(X, frame["label"], sensitive_features=groups)
    rates = [
        g["selection_rate"] for g in section(diagnose(frame, "sex,age", estimator=model))["groups"]
    ]
    assert rates == pytest.approx([0.5] * 4, abs=0.02)


def test_each_attribute_has_a_section_and_the_seed_repeats_it(tmp_path):
    path = tmp_path / "log.csv"
    borrowers(400).to_csv(path, index=False)
    command = "diagnose", path, "-a", "sex", "-a", "sex,height", "--bins", "height=172"
    assert run(*command, "--output", tmp_path / "found.json").status == 0
    results = json.loads((tmp_path / "found.json").read_text())
    assert [(s["by"], len(s["groups"])) for s in results["attributes"]] == [
        (["sex"], 2),
        (["height", "sex"], 4),
    ]
    assert run(*command, "--format", "json").json == results


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-a sexx", "no column 'sexx'; did you mean 'sex'?"),
        ("-a income", "group numbers with --bins"),
        ("-a postcode", "needs two groups of at least 30 rows"),
        ("-a sex --label colour", "say which is positive with --positive"),
        ("-a sex --score colour", "is not a number"),
        ("-a sex --threshold nan", "--threshold takes a number"),
        ("-a sex --threshold 0.5 --estimator log.csv", "--estimator gives the scores"),
        ("-a sex --estimator log.csv", "not a model saved by joblib or pickle"),
        ("-a sex --estimator absent.joblib", "no such file"),
        ("-a sex --estimator unfitted.joblib", "LogisticRegression failed on the features"),
        ("-a sex --output log.csv", "is an input of this command"),
        ("-a sex --output absent/report.html", "no such folder"),
    ],
)
def test_bad_input_is_refused_by_name(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    borrowers(200).to_csv("log.csv", index=False)
    joblib.dump(LogisticRegression(), "unfitted.joblib")
    result = run("diagnose", "log.csv", *options.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_an_object_that_gives_no_scores_is_refused():
    with pytest.raises(InputError, match="has no predict_proba"):
        diagnose(borrowers(100), "sex", estimator=object())
