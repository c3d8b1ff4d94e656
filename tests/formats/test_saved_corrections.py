"""Corrections that the first release saved with joblib load, and predict what they did then.

The sample holds made-up people, and a model of every class. Its classifiers are all LightGBM's,
which keeps its trees as text. scikit-learn's own change their attributes between versions.
"""

from pathlib import Path

import joblib
import pandas as pd
import pytest

from fairgauge.mitigate import methods

SAMPLE = Path(__file__).parent / "1"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_corrections_of_format_1_predict_what_they_did():
    models = joblib.load(SAMPLE / "corrections.joblib")
    people = pd.read_csv(SAMPLE / "corrections.csv", parse_dates=["applied"])
    assert len(models) == 15 and models.keys() - {"Baseline"} <= {*methods.__all__}
    for name, model in models.items():
        groups = people[["sex", "race"] if "Thresholds" in name else "sex"]
        scores = model.predict_proba(people, sensitive_features=groups)[:, 1]
        decisions = model.predict(people, sensitive_features=groups)
        assert scores == pytest.approx(people[f"{name}.score"].to_numpy(), abs=1e-8), name
        assert decisions.tolist() == people[f"{name}.decision"].tolist(), name
        # A setting that was added since has its default.
        assert model.get_params()["random_state"] == 0
