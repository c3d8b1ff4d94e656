"""Each correction does what it says, for two groups and for more."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from fairgauge import InputError
from fairgauge.mitigate import methods as m
from fairgauge.mitigate.methods.base import PlainModel
from support.applicants import AMONG, Applicants, applicants

pytestmark = pytest.mark.filterwarnings("ignore:This method", "ignore::Warning:fairlearn.*")

LINEAR = LogisticRegression()
RATES = list(AMONG)


@pytest.fixture(params=[2, 4], ids="{} groups".format)
def groups(request):
    return request.param


@pytest.fixture
def data(groups):
    return applicants(groups, 4000)


@pytest.fixture
def new(groups):
    return applicants(groups, 10000, seed=1)


@cache
def plain(groups):
    return applicants(groups, 4000).fit(PlainModel(LINEAR))


def base_rates(corrected):
    weights = np.ones(len(corrected.y)) if corrected.weights is None else corrected.weights
    sums = pd.DataFrame({"positive": weights * corrected.y, "all": weights})
    sums = sums.groupby(corrected.sensitive_features).sum()
    return (sums["positive"] / sums["all"]).to_numpy()


def scored(data):
    """The same people, known only by another model's score."""
    score = plain(len(set(data.groups))).predict_proba(data.X)[:, 1]
    return data._replace(X=pd.DataFrame({"score": score}))


def test_reweighing_makes_label_and_group_independent(data):
    corrected = data.correct(m.Reweighing())
    assert data.gap(data.y) > 0.25
    assert base_rates(corrected) == pytest.approx(data.y.mean())
    assert corrected.weights.sum() == pytest.approx(len(data.y))


@pytest.mark.parametrize("strategy", ["under", "over", "smote"])
def test_sampling_equalises_base_rates(data, strategy):
    corrected = data.correct(m.PrevalenceSampling(strategy=strategy, random_state=0))
    assert base_rates(corrected) == pytest.approx(data.y.mean(), abs=0.002)
    assert (len(corrected.y) < len(data.y)) == (strategy == "under")
    assert corrected.X.index.is_unique == (strategy == "under")
    parents = data.X.index.get_indexer(corrected.X.index)
    assert (corrected.y == data.y[parents]).all()
    assert (corrected.sensitive_features == data.groups[parents]).all()
    assert corrected.X.equals(data.X.iloc[parents]) == (strategy != "smote")


def test_smote_makes_new_rows_between_old_ones(data):
    grown = data.correct(m.PrevalenceSampling(strategy="smote", random_state=0)).X
    old, made = grown.iloc[: len(data.y)], grown.iloc[len(data.y) :]
    assert old.equals(data.X)
    assert not made["skill"].isin(old["skill"]).any()
    assert made["skill"].between(old["skill"].min(), old["skill"].max()).all()
    assert made["trade"].equals(old.loc[made.index, "trade"])
    assert made["income"].isna().equals(old.loc[made.index, "income"].isna())


@pytest.mark.parametrize("kind", [m.Reweighing, m.PrevalenceSampling, m.Massaging])
def test_half_the_strength_closes_half_the_gap_in_base_rates(kind):
    data = applicants(3)
    corrected = data.correct(kind(LINEAR, strength=0.5, random_state=0))
    assert np.ptp(base_rates(corrected)) == pytest.approx(data.gap(data.y) / 2, abs=0.003)


def test_massaging_equalises_base_rates_by_flipping_the_most_doubtful_labels(data, groups):
    corrected = data.correct(m.Massaging(LINEAR, random_state=0))
    assert base_rates(corrected) == pytest.approx(data.y.mean(), abs=0.002)
    assert abs(corrected.y.sum() - data.y.sum()) <= groups / 2
    assert not (corrected.y > data.y)[data.groups == "a"].any()
    score, were_positive = scored(data).X["score"], (data.groups == "a") & (data.y == 1)
    demoted, kept = (score[were_positive & (corrected.y == label)] for label in (0, 1))
    assert demoted.quantile(0.9) < kept.quantile(0.1)


def test_label_flipping_restores_labels_that_were_spoilt_for_one_group(groups):
    X, _, names = applicants(groups)
    truth = (X["skill"] > 0).to_numpy().astype(int)
    spoilt = (names == "b") & (truth == 1) & (np.arange(len(truth)) % 4 == 0)
    data = Applicants(X[["skill", "trade"]], truth - spoilt, names)
    corrected = data.correct(m.LabelFlipping(LINEAR, min_doubt=0.7, random_state=0))
    flipped = corrected.y != data.y
    assert flipped.sum() > 0.4 * spoilt.sum() and spoilt[flipped].all()
    capped = data.correct(m.LabelFlipping(LINEAR, max_share=0.005, random_state=0))
    assert (capped.y != data.y).sum() == 15


def distances(X, groups):
    """How far the first group is from the last, in a number and in a text."""
    first, last = X[groups == min(groups)], X[groups == max(groups)]
    shares = [part["district"].value_counts(normalize=True) for part in (first, last)]
    apart = ks_2samp(first["income"].dropna(), last["income"].dropna(), method="asymp").statistic
    return np.array([apart, shares[0].sub(shares[1], fill_value=0).abs().sum() / 2])


def test_full_repair_equalises_distributions_and_keeps_ranks(data, new):
    repair = m.DataRepair(random_state=0)
    X = data.correct(repair).X
    assert (distances(data.X, data.groups) > [0.35, 0.75]).all()
    assert (distances(X, data.groups) < [0.005, 0.06]).all()
    repaired = repair.transform(new.X, sensitive_features=new.groups)
    assert (distances(repaired, new.groups) < 0.07).all()
    own = (data.groups == "a") & data.X["income"].notna()
    assert X["income"][own].corr(data.X["income"][own], method="spearman") > 0.9999
    assert X["income"].isna().equals(data.X["income"].isna())


def test_repair_spreads_tied_numbers():
    X, y, groups = applicants()
    tied = Applicants(X.assign(income=X["income"].round().clip(0, 1)), y, groups)
    assert distances(tied.correct(m.DataRepair(random_state=0)).X, groups)[0] < 0.05


def test_repair_can_be_partial_and_spares_other_columns_and_unknown_groups():
    data = applicants()
    half = data.correct(m.DataRepair(strength=0.5, random_state=0)).X
    before = distances(data.X, data.groups)
    assert distances(half, data.groups) == pytest.approx(before / 2, abs=0.04)
    repair = m.DataRepair(columns=["income"], random_state=0)
    assert data.correct(repair).X.drop(columns="income").equals(data.X.drop(columns="income"))
    assert repair.transform(data.X, sensitive_features=[None] * len(data.y)).equals(data.X)


@pytest.mark.parametrize("groups", [3])
@pytest.mark.parametrize(
    ("model", "left"),
    [
        (m.Reweighing(LINEAR), 0.6),
        (m.PrevalenceSampling(LINEAR, random_state=0), 0.6),
        (m.Massaging(LINEAR, random_state=0), 0.5),
        (m.LabelFlipping(LINEAR, random_state=0), 0.75),
        (m.DataRepair(LINEAR, random_state=0), 0.25),
        (m.CorrelationSuppression(LINEAR, max_correlation=0.2), 0.25),
        (m.ImportanceSuppression(LINEAR, max_auc=0.58, random_state=0), 0.25),
    ],
    ids=lambda each: str(each).partition("(")[0],
)
def test_a_model_trained_on_corrected_data_has_a_smaller_gap(data, new, groups, model, left):
    assert new.gap(new.decide(data.fit(model))) < left * new.gap(new.decide(plain(groups)))


def test_correlation_suppression_drops_proxies_and_spares_a_text_with_many_values(data):
    data.X["ticket"] = [f"t{number % 1500}" for number in range(len(data.y))]
    model = m.CorrelationSuppression(max_correlation=0.2)
    assert list(data.correct(model).X) == ["skill", "trade", "applied", "owner", "ticket"]
    assert model.dropped_ == ["income", "district"]
    with pytest.raises(InputError, match="every feature is over"):
        data._replace(X=data.X[["district"]]).fit(model)


def test_importance_suppression_breaks_up_a_pair_that_no_correlation_shows(data):
    # Only together with `owner` does `code` tell who is in the first group.
    code = data.X["owner"] ^ (data.groups == "a")
    data = data._replace(X=data.X[["skill", "trade", "owner"]].assign(code=code))
    assert data.correct(m.CorrelationSuppression(max_correlation=0.1)).X.equals(data.X)
    model = data.fit(m.ImportanceSuppression(LINEAR, random_state=0))
    assert model.dropped_ in (["owner"], ["code"]) and model.auc_ < 0.6
    assert (model.predict(data.X[model.kept_]) == model.predict(data.X)).all()


@pytest.mark.parametrize(
    ("groups", "metric"),
    [(2, "selection_rate"), (2, "tpr"), (3, "fpr"), (4, "equalized_odds")],
)
@pytest.mark.parametrize(
    "model",
    [
        m.PenalisedLogisticRegression(),
        m.ExponentiatedGradient(LINEAR, max_iter=10, random_state=0),
        m.GridSearch(LINEAR),
        m.ConstrainedBoosting(num_leaves=6, random_state=0),
        m.ScoreShift(LINEAR, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_closes_the_gap_on_new_rows_without_the_attribute(data, new, groups, model, metric):
    decisions = data.fit(model.set_params(metric=metric)).predict(new.X)
    before = plain(groups).predict(new.X)
    assert new.gap(before, metric) > 0.12
    assert new.gap(decisions, metric) < 0.4 * new.gap(before, metric)
    assert new.accuracy(decisions) > new.accuracy(before) - 0.07


def test_with_no_penalty_it_is_plain_logistic_regression():
    model = applicants(2, 4000).fit(m.PenalisedLogisticRegression(penalty=0))
    assert model.coef_ == pytest.approx(plain(2).estimator_.coef_, abs=0.02)


@pytest.mark.parametrize("limit", [0.02, 0.15])
def test_constrained_boosting_and_the_shift_close_no_more_than_is_asked(data, limit):
    boosted = data.fit(m.ConstrainedBoosting(max_difference=limit, num_leaves=6, random_state=0))
    assert boosted.gap_ == pytest.approx(data.gap(boosted.predict(data.X)))
    shifted = data.fit(m.ScoreShift(LINEAR, max_difference=limit, random_state=0))
    assert [boosted.gap_, shifted.gap_] == pytest.approx([limit, limit], abs=0.012)


def test_constrained_boosting_warns_where_tied_rows_make_it_swing_past_the_limit():
    frame = pd.read_csv(Path(__file__).parents[2] / "examples/decisions.csv")
    model = m.ConstrainedBoosting(max_difference=0.02, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"a gap of 0\.1\d\d is left"):
        model.fit(frame[["channel", "candidate"]], frame.score >= 0.5, sensitive_features=frame.sex)


def test_the_shift_leaves_a_score_alone_that_is_within_the_limit():
    data = scored(applicants())
    model = data.fit(m.ScoreShift("score", max_difference=0.5, random_state=0))
    assert (model.predict_proba(data.X)[:, 1] == data.X["score"]).all()


def test_the_shift_does_not_widen_error_gaps_that_only_random_draws_could_close():
    random, size = np.random.default_rng(0), 6000
    group, y = random.integers(2, size=(2, size))
    # The score is far better for one group, so no cut-offs give both the same two rates.
    sharpness = np.where(group, 2.5, 1)
    score = 1 / (1 + np.exp(-sharpness * random.normal(sharpness * (y - 0.5))))
    data = Applicants(pd.DataFrame({"score": score, "proxy": group}), y, group)
    decisions = data.fit(m.ScoreShift("score", metric="equalized_odds", random_state=0)).predict(
        data.X
    )
    assert data.gap(decisions, "equalized_odds") <= data.gap(score >= 0.5, "equalized_odds")
    assert data.accuracy(decisions) > 0.75


@pytest.mark.parametrize("metric", RATES)
def test_a_threshold_hits_its_target_rate(data, new, metric):
    given = scored(data)
    model = given.fit(m.GroupThresholds("score", metric=metric, target=0.8))
    assert list(given.rates(given.decide(model), metric)) == pytest.approx(
        [0.8] * len(model.groups_), abs=0.003
    )
    trained = data.fit(m.GroupThresholds(LINEAR, metric=metric, target=0.8, random_state=0))
    assert new.rates(new.decide(trained), metric).between(0.75, 0.85).all()


@pytest.mark.parametrize("target", [0, 1])
def test_a_threshold_can_take_nobody_or_everyone_even_beyond_the_scores_it_saw(target):
    model = scored(applicants()).fit(m.GroupThresholds("score", target=target))
    extremes = pd.DataFrame({"score": [0.0, 1.0]})
    assert list(model.predict(extremes, sensitive_features=["a", "b"])) == [target, target]


def test_with_no_target_every_group_gets_everyones_rate_and_strangers_the_plain_cutoff(data):
    data = scored(data)
    model = data.fit(m.GroupThresholds("score", cutoff=0.6))
    rates = data.rates(data.decide(model)).to_numpy()
    assert rates == pytest.approx((data.X["score"] >= 0.6).mean(), abs=0.002)
    assert model.thresholds_["(unknown)"] == pytest.approx(0.6, abs=0.002)


@pytest.mark.parametrize("metric", RATES)
@pytest.mark.parametrize(
    ("budget", "amount", "spent"),
    [("top_k", 500, 0.125), ("top_percent", 30, 0.3), ("fpr", 0.1, 0.1), ("tpr", 0.8, 0.8)],
)
def test_balanced_thresholds_level_a_rate_within_the_budget(data, metric, budget, amount, spent):
    data = scored(data)
    model = m.BalancedGroupThresholds("score", metric=metric, budget=budget, amount=amount)
    decisions = data.decide(data.fit(model))
    rate = decisions[np.isin(data.y, AMONG.get(budget, [0, 1]))].mean()
    assert rate == pytest.approx(spent, abs=0.0006)
    assert rate >= spent if budget == "tpr" else rate <= spent
    assert data.gap(decisions, metric) < 0.005


def test_tied_scores_keep_to_the_budget_in_any_order_of_rows(data):
    X, y, groups = scored(data)
    X = X.round(2)
    model = m.BalancedGroupThresholds("score", budget="top_k", amount=1000)
    thresholds = Applicants(X[::-1], y[::-1], groups[::-1]).fit(model).thresholds_
    data = Applicants(X, y, groups)
    assert data.fit(model).thresholds_ == thresholds
    assert 950 < data.decide(model).sum() <= 1000
