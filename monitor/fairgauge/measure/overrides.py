"""The rates at which people overrule a model: final decisions against its recommendation.

The recommendation is an attribute, so that a model's label stays free for the real outcome.

Source: fairgauge's own names for two rates, which builds on what lending examiners call high-side
and low-side overrides.

>>> [(rate.name, rate.recommendation) for rate in override_rates("positive")]
[('refused_despite_passing', 'pass'), ('accepted_despite_failing', 'fail')]
"""

from dataclasses import dataclass

from fairgauge.config.model import Favourable, Model
from fairgauge.counts.statistics import DECIDED, SIDES
from fairgauge.measure.rates import RateMetric

RECOMMENDATION = "recommendation"
"""The attribute that holds what the model advised."""
PASS, FAIL, REFER = "pass", "fail", "refer"
"""Its values. A referral leaves the decision to a person, who then overrides nothing."""


@dataclass(frozen=True, kw_only=True)
class OverrideRate(RateMetric):
    """The share of those with one recommendation whose final decision went the other way."""

    def misfit(self, model: Model, of: str | None) -> str | None:
        if model.classes or model.rank:
            return "gives classes or ranks, and an override turns a yes into a no or back"
        if not model.has_direction:
            return "does not say which decision is an acceptance; state `favourable`"
        return None


def override_rates(favourable: Favourable) -> list[OverrideRate]:
    """Both kinds. A group is worse off with more of the first, and with fewer of the second."""
    unfavourable: Favourable = "negative" if favourable == "positive" else "positive"
    return [
        OverrideRate(
            "refused_despite_passing",
            "rate of refusal despite passing the model",
            "people who passed the model",
            hits=SIDES[unfavourable],
            among=DECIDED,
            lower_is_better=True,
            recommendation=PASS,
        ),
        OverrideRate(
            "accepted_despite_failing",
            "rate of acceptance despite failing the model",
            "people who failed the model",
            hits=SIDES[favourable],
            among=DECIDED,
            recommendation=FAIL,
        ),
    ]
