"""The methods that an experiment can try, each with the settings that it searches."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import Any, get_args

from optuna import Trial
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.mitigate import methods as m
from fairgauge.mitigate.methods.base import Classifier, MethodStage, PlainModel
from fairgauge.mitigate.methods.estimators import boosting, fresh
from fairgauge.mitigate.methods.gaps import Gap
from fairgauge.mitigate.methods.inputs import check_choice
from fairgauge.read.tables.arguments import many

STAGES: tuple[str, ...] = get_args(MethodStage)


@dataclass(frozen=True)
class Goal:
    """Which gap between the groups to close."""

    metric: Gap = "selection_rate"

    def __post_init__(self) -> None:
        check_choice("the gap to close", self.metric, get_args(Gap))


@dataclass(frozen=True)
class Method:
    """A way to make a model that an experiment can try, with the settings that it searches."""

    name: str
    stage: MethodStage
    needs_attribute: bool
    """Whether its model must be given the group when it predicts."""
    build: Callable[[Trial, Goal, int], Any]
    """Makes an unfitted model from a trial's settings, the goal and a seed. Its `fit`, `predict`
    and `predict_proba` take `sensitive_features`. If it changes its training data, it keeps that
    as `training_data_`: X, y, sensitive_features and weights."""
    first: dict[str, Any] = field(default_factory=dict)
    """The settings of the first trial."""
    warning: str = ""

    def __post_init__(self) -> None:
        # The name is also that of files.
        if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", self.name):
            raise InputError(f"a method's name is written like 'my-method', not {quote(self.name)}")
        check_choice("a method's stage", self.stage, STAGES)

    @property
    def is_built_in(self) -> bool:
        return getattr(self.build, "func", None) is _build


_RANGES: dict[str, tuple[float, float, dict[str, Any]]] = {
    "n_estimators": (100, 250, {"step": 50}),
    "learning_rate": (0.04, 0.15, {"log": True}),
    "num_leaves": (8, 40, {"log": True}),
    "C": (0.01, 100, {"log": True}),
    "min_samples_leaf": (2, 50, {"log": True}),
    "max_features": (0.1, 0.4, {}),
    "strength": (0.1, 1, {}),
    "max_share": (0.005, 0.2, {"log": True}),
    "max_correlation": (0.1, 0.8, {}),
    "max_auc": (0.55, 0.9, {}),
    "penalty": (0.3, 100, {"log": True}),
    "max_difference": (0.003, 0.1, {"log": True}),
    "constraint_weight": (0.1, 0.9, {}),
    "grid_limit": (0.1, 2, {"log": True}),
    "cutoff": (0.3, 0.7, {}),
}
"""Where Optuna looks for each setting. One whose range starts at an int is a whole number."""


def _build(model: Classifier, searched: list[str], trial: Trial, goal: Goal, seed: int) -> Any:
    """A copy of the model with a trial's settings. A setting that it lacks is its estimator's."""
    parameters = model.get_params(deep=False)
    settings: dict[str, Any] = {"metric": goal.metric} if "metric" in parameters else {}
    for name in searched:
        if name != "metric":
            low, high, options = _RANGES[name]
            suggest_one = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            path = name if name in parameters else f"estimator__{name}"
            settings[path] = suggest_one(name, low, high, **options)  # type: ignore[arg-type]
        elif goal.metric == "equalized_odds":
            # One cut-off for each group can level only one of the two rates.
            settings[name] = trial.suggest_categorical(name, ["tpr", "fpr"])
    return clone(model).set_params(**settings, random_state=seed)


def _built_in_method(name: str, model: Classifier, first: dict[str, Any]) -> Method:
    """A built-in method that searches the settings in `first`, starting from those values.

    They are drawn in order, so what a seed gives depends on that order.
    """
    build = partial(_build, model, list(first))
    return Method(name, model.stage, model.needs_attribute, build, first, model.warning)


_TREES = {"n_estimators": 150, "learning_rate": 0.08, "num_leaves": 20}
_FULL, _CLOSE = _TREES | {"strength": 1.0}, _TREES | {"max_difference": 0.01}
_CUT = {"metric": "tpr", "cutoff": 0.5} | _TREES
_BASE, _FOREST = boosting(), RandomForestClassifier()
_BUILT_IN: dict[str, tuple[Classifier, dict[str, Any]]] = {
    "logistic-regression": (PlainModel(LogisticRegression(max_iter=1000)), {"C": 1.0}),
    "random-forest": (PlainModel(_FOREST), {"min_samples_leaf": 5, "max_features": 0.2}),
    "boosting": (PlainModel(_BASE), _TREES),
    "reweighing": (m.Reweighing(_BASE), _FULL),
    "undersampling": (m.PrevalenceSampling(_BASE, strategy="under"), _FULL),
    "oversampling": (m.PrevalenceSampling(_BASE, strategy="over"), _FULL),
    "smote": (m.PrevalenceSampling(_BASE, strategy="smote"), _FULL),
    "data-repair": (m.DataRepair(_BASE), _FULL),
    "label-flipping": (m.LabelFlipping(_BASE), {"max_share": 0.1} | _TREES),
    "massaging": (m.Massaging(_BASE), _FULL),
    "correlation-suppression": (m.CorrelationSuppression(_BASE), {"max_correlation": 0.4} | _TREES),
    "importance-suppression": (m.ImportanceSuppression(_BASE), {"max_auc": 0.75} | _TREES),
    "penalised-logistic-regression": (m.PenalisedLogisticRegression(), {"penalty": 10.0, "C": 1.0}),
    "exponentiated-gradient": (m.ExponentiatedGradient(_BASE), _CLOSE),
    "grid-search": (m.GridSearch(_BASE), _TREES | {"constraint_weight": 0.5, "grid_limit": 1.0}),
    "constrained-boosting": (m.ConstrainedBoosting(), {"max_difference": 0.01} | _TREES),
    "group-thresholds": (m.GroupThresholds(_BASE), _CUT),
    "balanced-group-thresholds": (m.BalancedGroupThresholds(_BASE), _CUT),
    "score-shift": (m.ScoreShift(_BASE), _CLOSE),
}
METHODS = {name: _built_in_method(name, *entry) for name, entry in _BUILT_IN.items()}


def listed(methods: Any) -> list[Any]:
    """One method or several as a list. They may be objects, or names that commas join."""
    if hasattr(methods, "fit"):
        return [methods]
    items: list[Any] = []
    for item in many(methods):
        if isinstance(item, str):
            items += [name.strip() for name in item.split(",")]
        else:
            items.append(item)
    return items


def choose(wanted: Any = None) -> list[Method]:
    """The methods for some names, stages, objects or import paths, each once. None means all."""
    chosen: dict[str, Method] = {}
    for item in METHODS if wanted is None else listed(wanted):
        for method in _named(item) if isinstance(item, str) else [_users_method(item)]:
            if chosen.setdefault(method.name, method) is not method:
                raise InputError(
                    f"two methods are named {quote(method.name)}: wrap yours in a Method with "
                    "another name"
                )
    if not chosen:
        raise InputError("no method was chosen")
    return list(chosen.values())


def _named(name: str) -> list[Method]:
    """The methods that a stage, a built-in name or an import path stands for."""
    if name in STAGES:
        return [method for method in METHODS.values() if method.stage == name]
    if name in METHODS:
        return [METHODS[name]]
    if ":" not in name:
        raise InputError(
            f"there is no method or stage {quote(name)} (one of your own is written "
            f"package.module:Name): {suggest(name, [*STAGES, *METHODS])}"
        )
    try:
        imported = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the method {quote(name)}: {error}") from None
    return [_users_method(imported)]


def _takes_attribute(function: Any) -> bool:
    return "sensitive_features" in inspect.signature(function).parameters


def _users_method(candidate: Any) -> Method:
    """A user's Method as it is, or their model (or its class) as a method with no search."""
    if isinstance(candidate, Method):
        return candidate
    title = getattr(candidate, "__name__", type(candidate).__name__)
    for needed in ("fit", "predict", "predict_proba"):
        if not hasattr(candidate, needed):
            raise InputError(f"{title} is neither a Method nor a model: it has no {needed}")
    try:
        model = candidate() if isinstance(candidate, type) else candidate
    except TypeError as error:
        raise InputError(f"{title} cannot be made without arguments: {error}") from None
    name = "-".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z0-9]+", title)).lower()
    if not _takes_attribute(model.fit):
        if not hasattr(model, "get_params"):
            raise InputError(f"{title}.fit must take sensitive_features")
        return Method(
            name, "baseline", False, lambda trial, goal, seed: PlainModel(model, random_state=seed)
        )
    if not (_takes_attribute(model.predict) and _takes_attribute(model.predict_proba)):
        raise InputError(f"{title}.predict and predict_proba must take sensitive_features")

    def build(trial: Trial, goal: Goal, seed: int) -> Any:
        return fresh(model, seed) if hasattr(model, "get_params") else clone(model, safe=False)

    # Unless a model says otherwise, assume that it reads the attribute that it is handed.
    needs_attribute = bool(getattr(model, "needs_attribute", True))
    stage: MethodStage = getattr(model, "stage", "during")
    return Method(name, stage, needs_attribute, build, warning=getattr(model, "warning", ""))
