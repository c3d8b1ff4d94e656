"""One trial: Optuna proposes settings, a model is trained, and its decisions are measured."""

import csv
import gzip
import io
import json
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import optuna
import pandas as pd
from optuna.distributions import distribution_to_json, json_to_distribution
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError
from fairgauge.mitigate.catalogue import Goal, Method
from fairgauge.mitigate.experiment_records import (
    JudgedPart,
    TrialFigures,
    TrialRecord,
    TrialSetup,
    gap_in,
)
from fairgauge.mitigate.figures import Judge, Part
from fairgauge.mitigate.folder import MODEL, PREDICTIONS, TRAINING
from fairgauge.mitigate.methods.inputs import TrainingData
from fairgauge.report.flat import inert

_RANDOM_TRIALS = 4
"""Before these are done, Optuna's model of the settings has too little to go on."""

PREDICTED = ("row", "label", "score", "decision")
"""The columns of a file of predictions, beside the attributes."""


@dataclass(frozen=True)
class Search:
    """What all trials share: the rows, the judge, the goal and the seed."""

    parts: Mapping[str, Part]
    judge: Judge
    goal: Goal
    seed: int
    attribute_is_feature: bool

    def run(
        self, method: Method, earlier: Sequence[TrialRecord]
    ) -> tuple[TrialRecord, dict[str, bytes]]:
        """The method's next trial and its files.

        It depends on the seed and on `earlier` alone, so a resumed run takes the same path.
        """
        number = len(earlier) + 1
        name = f"{method.name}-{number}"
        seed = zlib.crc32(f"{self.seed} {name}".encode()) % 2**31
        outcome: Mapping[Any, TrialFigures | str]
        threads = threadpool_limits(1 if method.is_built_in else None)
        with threads, _quiet_optuna(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            trial = self._ask(method, earlier, seed)
            try:
                outcome, files = self._train(method, method.build(trial, self.goal, seed))
            except Exception as error:  # Whatever a method does wrong, the others are still tried.
                kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
                outcome, files = {"error": f"{kind}{error}"}, {}
        said = (
            w for w in caught if not issubclass(w.category, (DeprecationWarning, FutureWarning))
        )
        setup = TrialSetup(
            id=name,
            method=method.name,
            stage=method.stage,
            needs_attribute=method.needs_attribute or self.attribute_is_feature,
            warning=method.warning or None,
            parameters=trial.params,
            distributions={k: distribution_to_json(d) for k, d in trial.distributions.items()},
            messages=sorted({str(w.message).strip().partition("\n")[0] for w in said}),
        )
        # As it will be read back after an interruption.
        return json.loads(json.dumps({**setup, **outcome}, default=str)), files

    def _ask(self, method: Method, earlier: Sequence[TrialRecord], seed: int) -> optuna.Trial:
        """Optuna's next trial, from a new study that is told how the earlier ones went."""
        study = optuna.create_study(
            directions=["maximize"] if method.stage == "baseline" else ["maximize", "minimize"],
            sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS),
        )
        for record in earlier:
            if "error" not in record:
                ranges = {k: json_to_distribution(d) for k, d in record["distributions"].items()}
                figures = record["validation"]
                values = [figures["accuracy"], self._gap_to_close(figures)][: len(study.directions)]
                study.add_trial(
                    optuna.trial.create_trial(
                        params=record["parameters"], distributions=ranges, values=values
                    )
                )
        if not earlier:
            study.enqueue_trial(method.first)
        return study.ask()

    def _gap_to_close(self, figures: TrialFigures) -> float:
        """What the search minimises. Under a policy, closing more than it asks is worth nothing."""
        gap = figures["excess"]
        if gap is None:
            gap = gap_in(figures, self.goal.metric)
        return 1.0 if gap is None else float(gap)

    def _train(
        self, method: Method, model: Any
    ) -> tuple[dict[JudgedPart, TrialFigures], dict[str, bytes]]:
        """Fit a model, and return its figures and the files of its trial."""
        train = self.parts["train"]
        # Copies, since a user's method may change what it is given.
        model.fit(
            train.features.copy(), train.labels.copy(), sensitive_features=train.groups.copy()
        )
        if method.is_built_in and len(by := self.judge.groupings[0]) > 1:
            model.group_columns_ = by  # Its groups were these columns, joined in this order.
        figures, files = {}, {}
        for name, file in PREDICTIONS.items():
            part = self.parts[name]
            decisions, scores = _predict(method, model, part)
            figures[name] = self.judge.figures(part.counts(decisions))
            rows = part.attributes.assign(label=part.labels, score=scores, decision=decisions)
            files[file] = _csv(rows.set_axis(rows.index + 1).reset_index(names="row"))
        if (data := getattr(model, "training_data_", None)) is not None:
            files[TRAINING] = _training_file(TrainingData(*data))
        pickled = io.BytesIO()
        joblib.dump(model, pickled, compress=1)
        return figures, files | {MODEL: pickled.getvalue()}


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def _predict(method: Method, model: Any, part: Part) -> tuple[Ints, Any]:
    """A model's decisions and scores. Those of a user's model are checked."""
    features, size = part.features, len(part.labels)
    if method.is_built_in:
        decisions, scores = model.predict_with_proba(features, sensitive_features=part.groups)
        return decisions, scores[:, 1]
    decisions, scores = (
        np.asarray(predict(features.copy(), sensitive_features=part.groups.copy()))
        for predict in (model.predict, model.predict_proba)
    )
    if decisions.shape != (size,) or not np.isin(decisions, (0, 1)).all():
        raise InputError("predict must give 0 or 1 for each row")
    if scores.shape != (size, 2) or not np.isfinite(scores).all():
        raise InputError("predict_proba must give two finite numbers for each row")
    return decisions.astype(np.int64), scores[:, 1]


def _csv(frame: pd.DataFrame) -> bytes:
    """A frame as CSV. Each distinct value is spelt once, which is far quicker than pandas."""
    columns = []
    for _, column in frame.items():
        positions, values = pd.factorize(column)
        spelt = [*map(str, map(inert, values) if column.dtype.kind == "O" else values), ""]
        columns.append(np.array(spelt, dtype=object)[positions].tolist())
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [map(inert, frame), *zip(*columns, strict=True)]
    )
    return text.getvalue().encode(errors="replace")


def _training_file(data: TrainingData) -> bytes:
    frame = pd.DataFrame(data.X).reset_index(drop=True).rename(columns=str)
    added = {"group": data.sensitive_features, "label": data.y, "weight": data.weights}
    for name, values in added.items():
        if values is not None:
            while name in frame:
                name += "_"
            frame[name] = np.asarray(values)
    return gzip.compress(_csv(frame), 1, mtime=0)
