"""The demo's lender, who has only probabilities of race and hears late who has repaid."""

import httpx
import numpy as np

from fairgauge.demo.scenario import Event, Scenario

_SHARES = np.array([0.55, 0.25, 0.2])
_FIELDS = ("p_white", "p_black", "p_hispanic")
_BLACK = 1
_POLICY = """\
schema: 1
policy: fair-lending
version: "2026.1"
reason: The demo's policy. Its windows are seconds long, where real ones would be months.
rules:
  - {name: price-within-grade, model: lending, metric: mean, of: apr, by: [race], window: 16s,
     control_for: [grade], reference: {race: White}, max_difference: 0.15}
  - {name: estimated-default-gap, model: lending, metric: fdr, by: [race], window: 16s,
     estimate_labels: {window: 36s, delay: 22s}, reference: {race: White}, max_difference: 0.04}
"""


class Lending(Scenario):
    """A broker starts to bring Black applicants, at a markup and with more risk of default."""

    model_name = "lending"
    policy = _POLICY
    awaited_rules = "price-within-grade", "estimated-default-gap"
    label_seconds = 20
    model_settings = """
    values: {apr: {favourable: lower, among: positive, unit: points}}
    attributes:
      race: {probabilities: {White: p_white, Black: p_black, Hispanic: p_hispanic}}
      grade: {}"""
    opening = "A lender has only probabilities of race, and only its borrowers ever get a label."
    heading = "Black borrowers against White ones, over the last 16 seconds:"
    shift = "The applicants change: many Black ones now come through a broker, who adds a markup."

    def __init__(self) -> None:
        self._random = np.random.default_rng(7)

    def decide(self, ids: list[str], shifted: bool) -> tuple[list[Event], list[Event]]:
        random, size = self._random, len(ids)
        chances = random.dirichlet(0.5 * _SHARES, size)
        race = (random.random((size, 1)) > chances.cumsum(axis=1)).sum(axis=1)
        brokered = shifted & (race == _BLACK) & (random.random(size) < 0.7)
        # The broker's applicants barely pass the threshold, so more of them will default.
        scores = np.where(brokered, random.uniform(0.5, 0.65, size), random.beta(5, 1.6, size))
        grades = np.digitize(scores, [0.85, 0.7, 0.5])
        aprs = 6 + 1.5 * grades + 0.7 * brokered + random.normal(0, 0.4, size)
        repaid = random.random(size) < scores
        decisions, labels = [], []
        for n, id_ in enumerate(ids):
            event = {"id": id_, "score": scores.item(n), "grade": "ABCD"[grades[n]]}
            event |= zip(_FIELDS, chances[n].round(3).tolist(), strict=True)
            if scores[n] >= 0.5:
                event["apr"] = round(aprs.item(n), 2)
                labels.append({"id": id_, "label": repaid.item(n)})
            decisions.append(event)
        return decisions, labels

    def reading(self, client: httpx.Client) -> str:
        verdicts = client.get("/v1/status").json()["verdicts"]
        of_black = [verdict for verdict in verdicts if verdict["group"] == {"race": "Black"}]
        titles = "APR in a grade", "estimated defaults"
        return "   ".join(
            f"{title} {verdict['difference'] or 0:+.2f} {verdict['status']:<7}"
            for title, verdict in zip(titles, of_black, strict=False)
        )
