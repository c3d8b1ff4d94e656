"""The memory of a service whose rules read an attribute with thousands of values."""

import numpy as np

import harness
from fairgauge.base.times import DAY
from harness import new_project, require, show

_RULE = {"by": ["shop"], "evidence": None}
_RULES = [
    _RULE | {"min_ratio": 0.8},
    _RULE | {"name": "gap", "max_difference": 0.05},
    _RULE | {"name": "drift", "metric": "score_distribution", "baseline": "7d", "max_change": 0.1},
]
_DECISIONS_A_SHOP = 200


def memory(scale: float) -> None:
    """The shops' rates differ widely, so that most pairs of them lie past the limits."""
    shops, random = max(2, int(4000 * scale)), np.random.default_rng(1)
    with new_project() as project:
        project.configure({"attributes": {"shop": {"max_values": shops}}, "bucket": "12h"})
        project.policy(*_RULES)
        events = (
            {"id": f"{shop} {n}", "time": project.now - n % 14 * DAY, "shop": shop, "score": score}
            for shop in range(shops)
            for n, score in enumerate(
                random.beta(2 + 2 * shop / shops, 3, _DECISIONS_A_SHOP).tolist()
            )
        )
        harness.fill(project, events)
        project.restart()
        with harness.serving(project) as service:
            service.get("/readyz").raise_for_status()
            scrape, peak = service.get("/metrics").text, harness.megabytes(service)
        statuses = {v["status"] for v in project.workspace.status(None, project.now)["verdicts"]}
        require("A scrape", "fairgauge_verdict{" in scrape, True)
        require("The rules", "unknown" in statuses, False)
    work = f"Peak memory with three rules over {shops:,} groups"
    show(work, f"{peak:.0f} MB")
