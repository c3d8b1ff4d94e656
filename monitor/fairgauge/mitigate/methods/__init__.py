"""The corrections, as scikit-learn classifiers.

Start with base.py, which has the classes that they share, and reweighing.py, the shortest
correction. inputs.py checks what `fit` is given, and gaps.py measures the gaps in training.
"""

from fairgauge.mitigate.methods.constrained import ConstrainedBoosting
from fairgauge.mitigate.methods.penalty import PenalisedLogisticRegression
from fairgauge.mitigate.methods.reductions import ExponentiatedGradient, GridSearch
from fairgauge.mitigate.methods.relabelling import LabelFlipping, Massaging
from fairgauge.mitigate.methods.repair import DataRepair
from fairgauge.mitigate.methods.reweighing import Reweighing
from fairgauge.mitigate.methods.sampling import PrevalenceSampling
from fairgauge.mitigate.methods.shift import ScoreShift
from fairgauge.mitigate.methods.suppression import CorrelationSuppression, ImportanceSuppression
from fairgauge.mitigate.methods.thresholds import BalancedGroupThresholds, GroupThresholds

__all__ = [
    "BalancedGroupThresholds",
    "ConstrainedBoosting",
    "CorrelationSuppression",
    "DataRepair",
    "ExponentiatedGradient",
    "GridSearch",
    "GroupThresholds",
    "ImportanceSuppression",
    "LabelFlipping",
    "Massaging",
    "PenalisedLogisticRegression",
    "PrevalenceSampling",
    "Reweighing",
    "ScoreShift",
]
