"""Times one evaluation by any checkout of fairgauge for each line on standard input.

Usage: evaluation_rounds.py CHECKOUT MODELS. The checkout's own benchmark fills its store.
"""

import sys
from pathlib import Path

checkout, count = Path(sys.argv[1]), int(sys.argv[2])
sys.path[:1] = [str(checkout / folder) for folder in ("monitor", "tests", "benchmarks/speed")]

import evaluation  # noqa: E402

models = [f"model-{n}" for n in range(count)]
with evaluation.new_project(models=dict.fromkeys(models, evaluation.MODEL)) as project:
    evaluation._add_history(project, models, 30)
    for _ in sys.stdin:
        print(evaluation._evaluation(project, models), flush=True)
