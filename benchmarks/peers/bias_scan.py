"""AIF360's bias scan of each CSV file named. A line of JSON has its subset, score and seconds.

It is told each channel's own rate as the expectation, so that base rates are no find for it either.
"""

import json
import sys
import time

import pandas as pd
from aif360.detectors.mdss_detector import bias_scan

PENALTY, RESTARTS = 3.0, 10

for path in sys.argv[1:]:
    started = time.process_time()
    rows = pd.read_csv(path)
    subset, score = bias_scan(
        rows.drop(columns="approved"),
        rows["approved"],
        rows.groupby("channel")["approved"].transform("mean"),
        favorable_value=1,
        overpredicted=True,
        scoring="Bernoulli",
        num_iters=RESTARTS,
        penalty=PENALTY,
    )
    named = {name: " or ".join(sorted(values)) for name, values in subset.items()}
    print(json.dumps([[named] if named else [], score, time.process_time() - started]))
