"""A diagnosis as it is published in JSON. An `interval` is the two ends of a 95% range."""

from typing import Literal, NotRequired, TypedDict

Strength = Literal["strong", "moderate", "weak"]


class GroupIntervals(TypedDict):
    """The intervals of a group's rates. None is a rate that is not known."""

    prevalence: list[float] | None
    selection_rate: list[float] | None


class GroupRates(TypedDict):
    """A group's size, base rate, selection rate and mean score."""

    group: str
    size: int
    intervals: GroupIntervals
    prevalence: float | None
    labelled: int
    selection_rate: float | None
    mean_score: float | None


class TellingValue(TypedDict):
    """The value of a proxy, or the range of its values, in which a group most stands out."""

    cells: int
    """How many values or ranges the feature has."""
    where: str
    rows: int
    share: float
    """The group's share of those rows."""
    share_overall: float


class Proxy(TypedDict):
    """How well one feature, or several together, tell a group from the rest."""

    features: list[str]
    group: str
    auc: float
    interval: list[float]
    strength: Strength | None
    """None if the features were not found to reveal the group."""
    how: NotRequired[TellingValue]
    """Only for a single feature that has a `strength`."""
    alone: NotRequired[float]
    """Only for a pair: the AUC of the better of its two features."""


class Proxies(TypedDict):
    """What reveals one attribute. Each list has the clearest first."""

    single: list[Proxy]
    pairs: list[Proxy]
    together: list[Proxy]


class Importance(TypedDict):
    """A feature's mean absolute SHAP value in each group."""

    feature: str
    groups: dict[str, float]


class GapPart(TypedDict):
    """The part of a gap in mean score that one feature accounts for."""

    feature: str
    gap: float
    interval: list[float]
    share: float | None
    """Its share of the whole gap. None unless that gap is beyond chance."""


class ExplainedGap(TypedDict):
    """A group's gap in mean score to the largest group, divided among the features."""

    group: str
    reference: str
    gap: float
    interval: list[float]
    beyond_chance: bool
    features: list[GapPart]
    unexplained: float


class ExplainedModel(TypedDict):
    """What a model leans on, and what drives its gaps."""

    explains: Literal["score", "decision"]
    stand_in_fidelity: float | None
    """For logged outputs: the share of their variance that the stand-in model gets right."""
    rows: int
    importance: list[Importance]
    gaps: list[ExplainedGap]


class ConfidentError(TypedDict):
    """One wrong decision of which the model was sure."""

    group: str
    kind: str
    of: int
    """How many errors of this kind the group has."""
    row: int
    score: float
    features: dict[str, object]


class AttributeDiagnosis(TypedDict):
    """The diagnosis of one attribute, or of one intersection of attributes."""

    by: list[str]
    groups: list[GroupRates]
    features_that_are_the_attribute: list[str]
    proxies: Proxies
    model: ExplainedModel | None
    errors: list[ConfidentError]
    summary: list[str]
    """The findings in words, which `Diagnosis` fills in."""


class DiagnosisRecord(TypedDict):
    """A whole diagnosis."""

    source: str
    rows: int
    seed: int
    notes: list[str]
    attributes: list[AttributeDiagnosis]
