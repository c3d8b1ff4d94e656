"""`audit --weight`: every figure is weighted and says so, or is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from statsmodels.stats.proportion import confint_proportions_2indep
from statsmodels.stats.weightstats import DescrStatsW

import fairgauge
from support.project import policy_text, run


@pytest.fixture(scope="module")
def sample():
    """Selected White rows weigh more, so the plain rates put Black applicants ahead."""
    random, size = np.random.default_rng(3), 3000
    race = random.choice(["Black", "White"], size)
    decision = (random.random(size) < np.where(race == "Black", 0.4, 0.3)) * 1
    weight = random.lognormal(0, 0.4, size) * np.where((race == "White") & decision, 5, 1)
    return pd.DataFrame(
        {
            "race": race,
            "decision": decision,
            "w": weight.round(3),
            "even": random.uniform(1, 3, size),
            "truth": (random.random(size) < 0.5) * 1,
            "pay": 1e9 + random.normal(decision, 1).round(2),
            "kind": np.where(decision, "yes", random.choice(["no", "later"], size)),
            "town": random.choice(["a", "b"], size),
        }
    )


def audited(frame, **options):
    options = {"weight": "w", "favourable": "positive", "reference": {"race": "White"}} | options
    return json.loads(fairgauge.audit(frame, "race", **options).render("json"))


def black(report, metric="selection_rate", **keys):
    wanted = {"metric": metric, "group": {"race": "Black"}, **keys}
    return next(v for v in report["verdicts"] if wanted.items() <= v.items())


def rows_of(frame, race="Black"):
    return frame[frame.race == race]


def kish(weights):
    return weights.sum() ** 2 / (weights**2).sum()


def test_weights_reverse_the_plain_gap(sample):
    assert black(audited(sample, weight=None))["ratio"] > 1
    report = audited(sample)
    verdict, rows = black(report), rows_of(sample)
    assert (verdict["status"], verdict["weight"], verdict["size"]) == ("breach", "w", len(rows))
    assert verdict["effective_size"] == approx(kish(rows.w))
    assert verdict["count"] is verdict["worse_off"]["people"] is None
    assert "weighted selection rate" in report["disadvantages"][0]["summary"]
    assert all(record["weight"] == "w" for record in report["groups"] + report["parities"])


def test_every_kind_of_figure_is_that_of_statsmodels(sample):
    report = audited(sample, label="truth", value="pay")
    rows, group = rows_of(sample), report["groups"][0]
    deserving, pay = rows[rows.truth == 1], DescrStatsW(rows.pay - 1e9, rows.w)
    rate = DescrStatsW(rows.decision, rows.w).mean
    assert black(report)["value"] == group["selection_rate"] == approx(rate)
    assert black(report, "tpr")["value"] == approx(
        DescrStatsW(deserving.decision, deserving.w).mean
    )
    assert black(report, "mean")["value"] - 1e9 == approx(pay.mean, abs=1e-6)
    assert group["values"]["pay"]["sd"] == approx(pay.std, rel=1e-3)
    assert group["weight_share"] == approx(rows.w.sum() / sample.w.sum())

    report = audited(sample, decision="kind", classes="yes,no,later", favourable="yes")
    assert black(report, **{"class": "yes"})["value"] == approx(rate)
    assert report["groups"][0]["classes"]["yes"]["selection_rate"] == approx(rate)


def test_the_interval_is_on_kishs_size_unless_the_weight_goes_with_the_outcome(sample, tmp_path):
    def on_kishs_size(column):
        sides = [rows_of(sample, race) for race in ("Black", "White")]
        numbers = [
            n
            for rows in sides
            for n in np.array([np.average(rows.decision, weights=rows[column]), 1])
            * kish(rows[column])
        ]
        return confint_proportions_2indep(*numbers, method="newcomb")

    def interval(column):
        return black(audited(sample, weight=column, rules=rules, reference=None))["interval"]

    rules = tmp_path / "p.yaml"
    rule = {"model": "*", "metric": "selection_rate", "by": ["race"], "max_difference": 0.1}
    rules.write_text(policy_text(rule | {"reference": {"race": "White"}}))
    assert interval("even") == approx(on_kishs_size("even"), abs=3e-4)
    # Here the linearised variance is the smaller, and the test does not gain by that.
    assert np.diff(interval("w")) >= np.diff(on_kishs_size("w")) - 1e-12


def test_the_interval_is_no_narrower_than_the_linearised_variance_allows():
    rows = [("Black", 1, 10)] * 40 + [("Black", 0, 1)] * 3600 + [("White", 1, 1)] * 50
    frame = pd.DataFrame(rows, columns=["race", "decision", "w"])
    group, rows = audited(frame)["groups"][0], rows_of(frame)
    error = np.sqrt((rows.w**2 * (rows.decision - 0.1) ** 2).sum()) / rows.w.sum()
    assert error > 2 * np.sqrt(0.1 * 0.9 / group["effective_size"])
    assert np.diff(group["intervals"]["selection_rate"]) == approx(2 * 1.96 * error, rel=0.01)


@pytest.mark.parametrize("scale", [1e-9, 7e12])
def test_the_scale_of_the_weights_changes_nothing(sample, scale):
    before, after = (audited(sample.assign(w=sample.w * s), value="pay") for s in (1, scale))
    for old, new in zip(before["verdicts"], after["verdicts"], strict=True):
        assert (old["status"], old["summary"]) == (new["status"], new["summary"])
        assert old["effective_size"] == approx(new["effective_size"])


def test_a_file_as_people_save_it_gives_the_same(sample, tmp_path):
    spelt = sample.assign(race=sample.race.where(sample.index % 9 > 0, sample.race.str.upper()))
    spelt[["race", "decision", "w"]].to_csv(tmp_path / "s.csv", sep=";", decimal=",", index=False)
    assert black(audited(tmp_path / "s.csv"))["value"] == approx(black(audited(sample))["value"])


def test_rows_that_are_merged_as_they_are_read_keep_their_weights(tmp_path):
    lines = ["Black,1,3", "Black,0,1", "White,1,1", "White,0,1"] * 5000
    (tmp_path / "s.csv").write_text("\n".join(["race,decision,w", *lines]))
    verdict = black(audited(tmp_path / "s.csv"))
    assert (verdict["value"], verdict["effective_size"]) == approx((0.75, 8000))


def test_bad_weights_are_lost_and_a_zero_is_left_out(sample):
    frame = sample.astype({"w": object})
    frame.loc[:5, "w"] = [None, -1, np.inf, "heavy", 1e300, 0]
    report = audited(frame)
    ledger = report["models"][0]["ledger"]
    assert (ledger["lost"], ledger["left_out"], report["complete"]) == (5, 1, False)
    assert black(report)["value"] == approx(black(audited(sample[6:]))["value"])


def test_one_giant_weight_leaves_too_few(sample):
    frame = sample.copy()
    frame.loc[rows_of(frame).index[0], "w"] = 1e6
    verdict = black(audited(frame))
    assert verdict["status"] == "unknown"
    assert (
        "say as much as 1 would, since a few of them have much of the weight" in verdict["reason"]
    )


@pytest.mark.parametrize(
    ("column", "metric", "words"),
    [
        ("decision", "selection_rate", "of the weight of race Black were lost"),
        ("pay", "mean", "of the weight of race Black lost their pay"),
        ("truth", "tpr", "label coverage by weight is too low"),
        ("race", "selection_rate", "are in no named group"),
    ],
)
def test_a_few_missing_rows_with_much_of_the_weight_allow_no_ok(sample, column, metric, words):
    options = {"weight": "even", "label": "truth", "value": "pay", "min_ratio": 0.5}
    frame = sample.assign(pay=sample.pay + (sample.race == "White") * 0.1)
    assert black(audited(frame, **options), metric)["status"] == "ok"
    heavy = rows_of(frame).index[:3]
    frame = frame.astype({column: object})
    frame.loc[heavy, ["even", column]] = [3000 if column == "race" else 90, None]
    verdict = black(audited(frame, **options), metric)
    assert verdict["status"] == "unknown"
    assert words in verdict["reason"]


def test_the_largest_group_and_a_small_share_go_by_weight(sample):
    frame = sample[(sample.race == "Black") | (sample.index < 300)]
    frame = frame.assign(w=np.where(frame.race == "White", 1000, 1))
    assert black(audited(frame, reference=None))["reference"] == {"race": "White"}
    assert "of the weight" in black(audited(frame, min_group_share=0.02))["reason"]


def test_like_for_like_figures_are_those_of_the_population(sample):
    frame = sample.assign(w=sample.w.round() + 1)
    population = frame.loc[frame.index.repeat(frame.w)]
    options = {"control_for": "town", "value": "even"}
    weighted, counted = audited(frame, **options), audited(population, weight=None, **options)
    for metric in ("selection_rate", "mean"):
        for key in ("value", "reference_value", "unadjusted"):
            assert black(weighted, metric)[key] == approx(black(counted, metric)[key])
    assert black(weighted)["status"] == "breach"
    assert black(weighted)["effective_size"] == approx(kish(rows_of(frame).w), rel=0.02)


@pytest.mark.parametrize(("town", "words"), [(None, "town"), ("c", "that the reference lacks")])
def test_much_weight_outside_the_strata_allows_no_ok(sample, town, words):
    frame = sample.copy()
    frame.loc[rows_of(frame).index[:9], ["even", "town"]] = [100, town]
    verdict = black(audited(frame, weight="even", control_for="town", min_ratio=0.5))
    assert "of the weight of race Black" in verdict["reason"] and words in verdict["reason"]


def test_a_gate_holds_the_weighted_gap(sample):
    frame = sample.assign(old=sample.truth)
    report = audited(frame, decision="decision", champion="old", max_change=0.05)
    assert report["gate"][0]["outcome"] == "failed"
    assert black(report)["value"] == black(audited(sample))["value"]
    assert black(report)["worse_off"]["group"] == {"race": "Black"}


def test_each_segment_of_a_policy_has_its_own_weights(sample, tmp_path):
    rule = {"model": "*", "metric": "selection_rate", "by": ["race"], "min_ratio": 0.8}
    (tmp_path / "p.yaml").write_text(policy_text(rule | {"each": ["town"], "reference": "overall"}))
    verdict = black(
        audited(sample, rules=tmp_path / "p.yaml", reference=None), segment={"town": "b"}
    )
    town = sample[sample.town == "b"]
    assert verdict["reference_value"] == approx(np.average(town.decision, weights=town.w))
    assert verdict["status"] == "breach"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--format ll144", "count people"),
        ("--format aequitas", "no place for --weight"),
        ("--score pay --top-percent 10", "not the population's"),
        ("--score pay --threshold median", "not the population's"),
        ("--score pay --decision decision", "--score has no effect"),
        ("--time town", "count rows"),
        ("--stage decision --stage truth", "--stage"),
        ("--rank truth", "ranks"),
        ("--probability sex:F=even --probability sex:M=pay", "by probability"),
        ("--value w", "is also compared"),
        ("--rules auc.yaml --score pay --label truth", "no test under weights"),
    ],
)
def test_what_cannot_be_weighted_is_refused(sample, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    sample[:200].to_csv("s.csv", index=False)
    rule = {"model": "*", "metric": "auc", "by": ["race"], "max_difference": 0.1}
    (tmp_path / "auc.yaml").write_text(policy_text(rule))
    result = run("audit", "s.csv", "-a", "race", "--weight", "w", *options.split())
    assert result.status == 2
    assert words in result.err


def test_charts_that_count_rows_are_refused(sample):
    result = fairgauge.audit(sample, "race", score="even", threshold=2, weight="w")
    with pytest.raises(fairgauge.InputError, match="counts rows"):
        result.plot_scores()
    assert result.plot_disparity().title.startswith("Weighted selection rate")


def test_weights_that_leave_out_a_whole_group_are_refused(sample):
    frame = sample.assign(w=sample["w"].where(sample["race"] == "White", 0))
    with pytest.raises(fairgauge.InputError, match="rows of race 'Black' has a weight above 0"):
        audited(frame)
    assert audited(frame, where={"race": "White"})["complete"]
