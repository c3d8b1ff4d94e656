"""What holds for every correction: scikit-learn's conventions, untidy frames and bad input."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from fairgauge import InputError
from fairgauge.mitigate import methods as m
from support.applicants import applicants, few_trees

pytestmark = pytest.mark.filterwarnings("ignore:This method", "ignore::Warning:fairlearn.*")

QUICK = {
    "estimator": few_trees().set_params(subsample=0.8, subsample_freq=1),
    "n_estimators": 20,
    "max_iter": 2,
    "grid_size": 3,
    "random_state": 1,
}
every_method = pytest.mark.parametrize("name", m.__all__)


def make(name):
    model = getattr(m, name)()
    return model.set_params(**{k: v for k, v in QUICK.items() if k in model.get_params()})


def small():
    return applicants(3, 600)


@cache
def fitted(name):
    return small().fit(make(name))


def outputs(model, X, groups):
    scores = model.predict_proba(X, sensitive_features=groups)
    return np.column_stack([scores, model.predict(X, sensitive_features=groups)])


@every_method
def test_a_clone_and_a_pickle_decide_as_the_original_does(name):
    model, data, (X, _, groups) = fitted(name), small(), applicants(3, 200, seed=1)
    copy = clone(model)
    with pytest.raises(NotFittedError):
        copy.predict(X, sensitive_features=groups)
    settings = repr(copy.get_params())
    assert data.fit(copy) is copy
    assert repr(copy.get_params()) == settings
    assert not hasattr(getattr(copy, "estimator", None), "classes_")
    assert data.X.equals(small().X) and (data.y == small().y).all()
    for other in (copy, pickle.loads(pickle.dumps(model))):
        assert (outputs(other, X, groups) == outputs(model, X, groups)).all()


@every_method
def test_it_is_a_classifier_that_has_learnt_something(name):
    model, new = fitted(name), applicants(3, 1000, seed=1)
    assert is_classifier(model) and list(model.classes_) == [0, 1]
    assert (model.n_features_in_, list(model.feature_names_in_)) == (6, list(new.X))
    scores = model.predict_proba(new.X, sensitive_features=new.groups)
    assert scores.shape == (1000, 2) and scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1)
    accuracy = model.score(new.X, new.y, sensitive_features=new.groups)
    assert accuracy == new.accuracy(new.decide(model)) > 0.66


@every_method
def test_a_decision_does_not_depend_on_the_other_rows_or_the_order_of_columns(name):
    model, (X, _, groups) = fitted(name), applicants(3, 50, seed=1)
    together = outputs(model, X, groups)
    turned = X.iloc[::-1, ::-1].assign(extra=1).reset_index(drop=True)
    assert np.allclose(outputs(model, turned, groups[::-1]), together[::-1])
    assert np.allclose(outputs(model, X.iloc[7:8], groups[7:8]), together[7:8])
    assert outputs(model, X.iloc[:0], groups[:0]).shape == (0, 3)


@every_method
def test_new_categories_gaps_and_groups_get_a_decision(name):
    X = applicants(3, 4, seed=1).X.assign(
        trade=["pilot", None, "", "nurse"], skill=[np.nan, np.inf, 9, 9], income=None, owner=None
    )
    X.iloc[1, X.columns.get_loc("applied")] = pd.NaT
    got = outputs(fitted(name), X, ["a", None, "new", "b"])
    assert np.isfinite(got).all() and list(got[2:, 2]) == [1, 1]


@every_method
def test_it_trains_on_arrays_with_unknown_and_tiny_groups(name):
    X, y, groups = applicants(2, 600)
    X = np.column_stack([X["skill"], X["income"], X["district"] == "district 0"])
    groups = [None] * 40 + ["lone"] + list(groups[41:])
    model = make(name).fit(X, list(y == 1), sensitive_features=groups)
    assert model.score(X, y, sensitive_features=groups) > 0.66
    with pytest.raises(InputError, match=r"has 4 features, but .* is expecting 3"):
        model.predict(np.ones((600, 4)), sensitive_features=groups)


@every_method
def test_only_a_method_that_says_so_reads_the_attribute(name):
    model, (X, _, groups) = fitted(name), applicants(3, 300, seed=1)
    swapped = (outputs(model, X, groups) != outputs(model, X, groups[::-1])).any()
    assert swapped == model.needs_attribute == ("Thresholds" in name or name == "DataRepair")
    if model.needs_attribute:
        with pytest.raises(InputError, match="pass sensitive_features"):
            model.predict(X)
        with pytest.raises(InputError, match="no group in sensitive_features was there"):
            model.predict(X, sensitive_features=X["trade"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("GroupThresholds", r"2000e-2\(l\) forbids cut-offs"),
        ("BalancedGroupThresholds", r"2000e-2\(l\) forbids cut-offs"),
        ("DataRepair", "legal advice"),
        ("ScoreShift", "legal advice"),
    ],
)
def test_a_method_that_treats_people_by_group_warns_of_the_law(name, words):
    with pytest.warns(UserWarning, match=words) as said:
        model = small().fit(make(name))
    assert [str(each.message) for each in said] == [model.warning]


def test_a_saved_model_holds_no_training_rows():
    model = fitted("Reweighing")
    assert len(model.training_data_.X) == 600
    assert small().X["skill"].to_numpy()[:1].tobytes() not in pickle.dumps(model)


@pytest.mark.parametrize("strategy", ["under", "over", "smote"])
def test_the_seed_decides_the_sample(strategy):
    first, again, other = (
        small().correct(m.PrevalenceSampling(strategy=strategy, random_state=seed)).X
        for seed in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other)


def test_a_search_of_scikit_learn_routes_the_attribute():
    with config_context(enable_metadata_routing=True):
        model = m.GroupThresholds(LogisticRegression(), random_state=0)
        model.set_fit_request(sensitive_features=True).set_score_request(sensitive_features=True)
        grid = {"target": [0.02, 0.45], "estimator__C": [1]}
        search = small().fit(GridSearchCV(model, grid, cv=2, error_score="raise"))
    assert search.best_params_["target"] == 0.45


def test_several_columns_are_an_intersection_and_spelling_does_not_split_a_group():
    X, y, groups = applicants(2, 600)
    groups[::2] = [f" {group.upper()}" for group in groups[::2]]
    both = pd.DataFrame({"group": groups, "owner": X["owner"]})
    data = m.Reweighing().correct(X, y, sensitive_features=both)
    assert set(data.sensitive_features) == {"A,false", "A,true", "B,false", "B,true"}


def test_a_fit_that_fails_leaves_no_model():
    model = small().fit(make("Reweighing"))
    with pytest.raises(InputError):
        small().fit(model.set_params(estimator=KNeighborsClassifier()))
    with pytest.raises(NotFittedError):
        model.predict(small().X)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"X": np.ones(600)}, "must be a table"),
        ({"X": sparse.eye(600)}, "sparse"),
        ({"X": pd.DataFrame(index=range(600))}, "no features"),
        ({"X": pd.DataFrame(np.ones((600, 2)), columns=["x", "x"])}, "two features are named 'x'"),
        ({"y": [0, 1]}, "one label for each of the 600 rows"),
        ({"y": ["no", "yes", "maybe"] * 200}, "y has 3 classes"),
        ({"y": [0, 1, None] * 200}, "a label is missing"),
        ({"y": [1] * 600}, "both positive and negative"),
        ({"groups": None}, "pass sensitive_features"),
        ({"groups": "sex"}, "one group for each of the 600 rows"),
        ({"groups": ["a", None] * 300}, "two groups or more.*only 'a'"),
        ({"groups": np.linspace(18, 80, 600)}, "cut it into bands"),
    ],
)
def test_bad_data_is_refused_by_every_method(change, words):
    data = small()._replace(**change)
    for name in m.__all__:
        with pytest.raises(InputError, match=words):
            data.fit(make(name))


@every_method
def test_every_setting_is_checked(name):
    data = small()
    for setting in getattr(m, name)().get_params():
        with pytest.raises(InputError, match=setting):
            data.fit(make(name).set_params(**{setting: -1}))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (m.Reweighing(LogisticRegression), "must be a scikit-learn classifier"),
        (m.Reweighing(KNeighborsClassifier()), "takes no sample_weight"),
        (m.ExponentiatedGradient(KNeighborsClassifier()), "takes no sample_weight"),
        (m.Reweighing(LinearSVC()), "no predict_proba"),
        (m.GridSearch(LinearSVC()), "no predict_proba"),
        (m.ConstrainedBoosting(metric="equalised_odds"), "did you mean 'equalized_odds'"),
        (m.ConstrainedBoosting(n_estimators=1.5), "whole number"),
        (m.GroupThresholds(metric="equalized_odds"), "choose from 'selection_rate'"),
        (m.GroupThresholds("skil"), "did you mean 'skill'"),
        (m.ScoreShift("skill"), "a score from 0 to 1 in every row"),
        (m.BalancedGroupThresholds(few_trees(), budget="top_k", amount=601), "from 0 to 600"),
        (m.DataRepair(columns=["incom"]), "did you mean 'income'"),
        (m.DataRepair(columns="income"), "a list of names"),
    ],
)
def test_a_bad_setting_is_named(model, words):
    with pytest.raises(InputError, match=words):
        small().fit(model)


@pytest.mark.parametrize("name", ["ConstrainedBoosting", "DataRepair", "GroupThresholds"])
def test_groups_too_small_to_compare_are_refused(name):
    with pytest.raises(InputError, match="two groups with 30 rows each"):
        applicants(2, 50).fit(make(name))
