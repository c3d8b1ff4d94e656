"""A lender whose race, sex and age all pass, while brokers wrong women of 62 and over."""

import numpy as np
import pandas as pd

HARMED = {"channel": "broker", "sex": "F"}
_SIZE = 6000


def applications(column):
    """Its rows, with one of the outputs `approved`, `action`, `apr` and `rank`."""
    random = np.random.default_rng(1)
    rows = pd.DataFrame({"race": random.choice(["Black", "White"], _SIZE)})
    rows["sex"] = random.choice(["F", "M"], _SIZE)
    rows["age"] = random.choice([30, 50, 70], _SIZE)
    rows["channel"] = random.choice(["branch", "broker", "online"], _SIZE, p=[0.4, 0.2, 0.4])
    is_harmed = rows.eval("sex == 'F' and age >= 62 and channel == 'broker'")
    rate = rows["channel"].map({"branch": 0.8, "broker": 0.7, "online": 0.5})
    is_approved = random.random(_SIZE) < rate * np.where(is_harmed, 0.39, 1)
    outputs = {
        "approved": is_approved.astype(int),
        "action": np.where(is_approved, "approve", random.choice(["refer", "deny"], _SIZE)),
        "apr": (8 - rate + is_harmed * 0.8 + random.normal(size=_SIZE)).round(2),
        "rank": np.where(is_approved, 1, 40),
    }
    return rows.assign(**{column: outputs[column]})
