"""A model whose gap opens in one region, at a known time."""

import numpy as np

from support.project import DAY, HOUR

ATTRIBUTES = {"attributes": ["sex", "region"]}
RULE = {"min_ratio": 0.8, "evidence": None, "unknown_for": "never"}


def open_gap(project, regions=("north",), **fields):
    """Ten days up to `project.now`. Gives the time, two days ago, from which women do worse."""
    random, end = np.random.default_rng(3), int(project.now // HOUR * HOUR)
    events, began = [], end - 2 * DAY
    for time in range(end - 10 * DAY, end, 90):
        sex, region = random.choice(["F", "M"]), random.choice(["north", "south"])
        is_hurt = time >= began and sex == "F" and region in regions
        chance = 0.6 - 0.58 / len(regions) * is_hurt
        who = {"sex": sex, "region": region, **fields}
        events.append({"id": str(time), "time": time, "decision": random.random() < chance, **who})
    project.send(*events)
    project.evaluate()
    return began
