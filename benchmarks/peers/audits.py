"""The peers' audits: `audits.py file|aequitas|fairlearn CSV`.

`file` is timed from outside, as a whole process. The others time a frame that is in memory.
"""

import json
import sys
import time
from statistics import median

import pandas as pd

ATTRIBUTES = ["sex", "race", "age"]
Counts = dict[str, list[int]]


def aequitas(frame: pd.DataFrame) -> Counts:
    from aequitas.group import Group

    table, _ = Group().get_crosstabs(frame, attr_cols=ATTRIBUTES)
    return {
        f"{row.attribute_name}={row.attribute_value}": [row.tn, row.fp, row.fn, row.tp]
        for row in table.itertuples()
    }


def fairlearn(frame: pd.DataFrame) -> Counts:
    from fairlearn import metrics

    names = ("count", "selection_rate", "true_positive_rate", "false_positive_rate")
    counts = {}
    for attribute in ATTRIBUTES:
        groups = metrics.MetricFrame(
            metrics={name: getattr(metrics, name) for name in names},
            y_true=frame["label_value"],
            y_pred=frame["score"],
            sensitive_features=frame[attribute],
        ).by_group
        ones = frame.groupby(attribute)["label_value"].sum()
        for group, size, _, tpr, fpr in groups.itertuples():
            zeros = int(size - ones[group])
            tp, fp = round(tpr * ones[group]), round(fpr * zeros)
            counts[f"{attribute}={group}"] = [zeros - fp, fp, int(ones[group]) - tp, tp]
    return counts


kind, rows, times = sys.argv[1], pd.read_csv(sys.argv[2]), []
rows["score"] = (rows["score"] >= 0.5).astype(int)
for _ in range(5 if kind == "aequitas" else 1):
    start = time.perf_counter()
    confusion = fairlearn(rows) if kind == "fairlearn" else aequitas(rows)
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": median(times), "counts": confusion}))
