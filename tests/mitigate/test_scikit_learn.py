"""The corrections are at home in scikit-learn: in its checks, its pipelines and its searches."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fairgauge import InputError
from fairgauge.mitigate import methods as m
from fairgauge.mitigate.methods import base, gaps, repair
from support.applicants import applicants, few_trees

pytestmark = pytest.mark.filterwarnings("ignore:This method", "ignore::Warning:fairlearn.*")

QUICK = {"estimator": GaussianNB(), "n_estimators": 5, "max_iter": 1, "grid_size": 2}


def make(name, **settings):
    model = getattr(m, name)(random_state=0)
    own = model.get_params()
    return model.set_params(**{k: v for k, v in (QUICK | settings).items() if k in own})


@pytest.fixture
def with_groups(monkeypatch):
    """The checks pass no groups, and only a few rows. So groups are made up, of any size."""
    for module in (gaps, repair):
        monkeypatch.setattr(module, "MIN_GROUP_SIZE", 1)
    read, new_rows = base.TrainingRows.read, base.Classifier._new_rows

    def taking_turns(X, y, _):
        return read(X, y, np.arange(len(base.training_frame(X))) // 2 % 2)

    def in_one_group(self, X, _, **more):
        frame, _ = new_rows(self, X, None, **more)
        return frame, np.zeros(len(frame))

    monkeypatch.setattr(base.TrainingRows, "read", taking_turns)
    monkeypatch.setattr(base.Classifier, "_new_rows", in_one_group)


# All the checks take seconds, and they test what the bases do. So one class of each base has them
# all, and the others have those of the interface.
FULLY_CHECKED = {"Reweighing", "DataRepair", "PenalisedLogisticRegression", "GroupThresholds"}
EXPECTED_FAILURES = {
    "DataRepair": dict.fromkeys(
        ("check_transformer_general", "check_transformer_data_not_an_array"),
        "A repair depends on the group, and the check cannot give transform the groups of fit.",
    ),
    "GroupThresholds": {
        "check_classifiers_train": "It decides at each group's cut-off, and not at one half."
    },
}


@pytest.mark.filterwarnings("ignore:.*counts as positive")
@pytest.mark.parametrize("name", m.__all__)
def test_it_passes_the_estimator_checks(with_groups, name):
    expected = EXPECTED_FAILURES.get(name, {})
    results = check_estimator(
        make(name),
        legacy=name in FULLY_CHECKED,
        expected_failed_checks=expected,
        on_skip=None,
    )
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == {*expected}


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("name", ["Reweighing", "DataRepair", "GroupThresholds"])
def test_a_search_over_a_pipeline_routes_the_groups_unasked(routing, name):
    X, y, groups = applicants(2, 400)
    pipeline = make_pipeline(FunctionTransformer(), make(name, estimator=LogisticRegression()))
    search = GridSearchCV(pipeline, {f"{name.lower()}__estimator__C": [1e-6, 1]}, cv=2)
    search.fit(X, y, sensitive_features=groups)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all() and search.best_score_ > 0.66
    decisions = search.best_estimator_.predict(X, sensitive_features=groups)
    assert (decisions == search.best_estimator_[-1].predict(X, sensitive_features=groups)).all()


def test_without_routing_a_search_says_how_to_turn_it_on():
    X, y, groups = applicants(2, 400)
    with pytest.warns(UserWarning, match="enable_metadata_routing=True"):
        cross_val_score(make("GroupThresholds"), X, y, cv=2, params={"sensitive_features": groups})


@pytest.mark.parametrize("name", ["DataRepair", "CorrelationSuppression"])
def test_one_that_changes_features_can_be_an_early_step(routing, name):
    X, y, groups = applicants(2, 400)
    X = X[["skill", "income"]].fillna(0)
    step = make(name, max_correlation=0.2)
    pipeline = make_pipeline(step, LogisticRegression()).fit(X, y, sensitive_features=groups)
    changed = step.transform(X, sensitive_features=groups)
    assert not changed.equals(X)
    expected = LogisticRegression().fit(changed, y).predict_proba(changed)
    assert pipeline.predict_proba(X, sensitive_features=groups) == pytest.approx(expected)


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("name", ["Reweighing", "ExponentiatedGradient", "GridSearch"])
def test_the_weights_reach_the_last_step_of_a_pipeline(name, routed):
    data, plain = applicants(2, 400), LogisticRegression()
    nested = make_pipeline(FunctionTransformer(), make_pipeline(plain))
    with config_context(enable_metadata_routing=routed):
        one, other = (data.fit(make(name, estimator=e, grid_size=4)) for e in (plain, nested))
    assert other.predict_proba(data.X) == pytest.approx(one.predict_proba(data.X))


@pytest.mark.parametrize("name", ["Reweighing", "ExponentiatedGradient", "ScoreShift"])
def test_a_pipeline_that_picks_its_columns_gets_the_frame(name):
    data = applicants(2, 400)
    picker = make_column_transformer((StandardScaler(), ["skill"]), (OneHotEncoder(), ["district"]))
    model = data.fit(make(name, estimator=make_pipeline(picker, LogisticRegression())))
    assert data.accuracy(model.predict(data.X)) > 0.66


def test_lightgbms_own_scores_lead_to_the_models_that_predicting_does():
    data = applicants(2, 400)
    # Inside a pipeline, it is asked like any other classifier.
    one, other = (
        data.fit(make("ExponentiatedGradient", estimator=estimator, max_iter=3))
        for estimator in (few_trees(), make_pipeline(few_trees()))
    )
    assert len(one.predictors_) > 1
    assert one.predict_proba(data.X) == pytest.approx(other.predict_proba(data.X))


@pytest.mark.parametrize("name", ["DataRepair", "GroupThresholds"])
def test_group_columns_are_matched_by_name(name):
    X, y, groups = applicants(2, 600)
    # Both columns hold the same values, so nothing but the names shows a swap.
    both = pd.DataFrame({"sex": groups, "race": groups[::-1]}, X.index)
    model = make(name).fit(X, y, sensitive_features=both)
    swapped, expected = both[["race", "sex"]], model.predict(X, sensitive_features=both)
    assert (model.predict(X, sensitive_features=swapped) == expected).all()
    assert (model.predict(X, sensitive_features=swapped.to_numpy()) != expected).any()
    with pytest.raises(InputError, match="the group column 'race' was there in training"):
        model.predict(X, sensitive_features=both.rename(columns={"race": "age"}))


def test_a_series_in_another_order_is_named_wherever_it_is_given(recwarn):
    X, y, groups = applicants(2, 200)
    y, groups, model = pd.Series(y, X.index), pd.Series(groups, X.index), make("DataRepair")
    model.fit(X, y, sensitive_features=groups).score(X, y, sensitive_features=groups)
    assert not [each for each in recwarn if "index" in str(each.message)]
    for call in (model.correct, model.fit, model.score):
        with pytest.warns(UserWarning, match="the index of y differs from that of X"):
            call(X, y.sort_index(), sensitive_features=groups.to_numpy())
    with pytest.warns(UserWarning, match="the index of sensitive_features differs from that of y"):
        make("Reweighing").correct(X[["skill"]].to_numpy(), y, sensitive_features=groups[::-1])
    for call in (model.predict, model.predict_proba, model.transform):
        with pytest.warns(UserWarning, match="the index of sensitive_features differs"):
            call(X, sensitive_features=groups.sort_index())


def test_other_labels_come_back_as_given_and_the_positive_one_is_named():
    data = applicants(2, 200)
    words = np.array(["no", "yes"])
    with pytest.warns(UserWarning, match="'yes' counts as positive"):
        model = data._replace(y=words[data.y]).fit(make("Massaging"))
    usual = data.fit(make("Massaging"))
    assert (model.predict(data.X) == words[usual.predict(data.X)]).all()
    assert (model.training_data_.y == words[usual.training_data_.y]).all()
