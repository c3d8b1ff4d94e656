"""What it costs in accuracy to close the gaps between the sexes in the UCI Adult data.

Run `python benchmarks/corrections.py`, with adult.csv.gz in the folder that FAIRGAUGE_TEST_DATA
names. With `--against FOLDER`, it times a whole experiment beside the source in another checkout.
It then exits with 1 if the two checkouts find different models best.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import yaml
from sklearn.linear_model import LogisticRegression

from fairgauge.mitigate import ExponentiatedGradient, experiment

SEEDS = (0, 1, 2)
CANDIDATES = ["boosting", "constrained-boosting", "score-shift"]
LIMITS = {"selection_rate": 0.02, "equalized_odds": 0.04}
"""The gap that the policy allows in each metric."""
Json = dict[str, Any]
"""An experiment's `results.json`, or one of its trials."""


def policy(metric: str) -> str:
    rule = {"name": "gap", "model": "*", "metric": metric, "by": ["sex"], "window": "30d"}
    rule |= {"max_difference": LIMITS[metric], "evidence": "observed"}
    head = {"schema": 1, "policy": "adult", "version": "1", "reason": "A benchmark."}
    return yaml.safe_dump(head | {"rules": [rule]})


def measure(data: Path, metric: str, seed: int) -> Iterator[tuple[str, Json | None]]:
    """Each model's trial. The seed sets the split, so all are tested on the same rows."""

    def run(methods: list[Any], size: str) -> Json:
        with TemporaryDirectory() as folder:
            (rules := Path(folder, "policy.yaml")).write_text(policy(metric))
            return experiment(
                data, label="income", positive=">50K", attribute="sex", drop="fnlwgt", missing="?",
                rules=rules, methods=methods, size=size, seed=seed, output=Path(folder, "out"),
                progress=False,
            ).results  # fmt: skip

    def trial(results: Json, name: str | None) -> Json | None:
        return {tried["id"]: tried for tried in results["trials"]}.get(name)

    searched = run(CANDIDATES, "small")
    assert not {"sex", "fnlwgt"} & {*searched["features"]}
    yield "plain boosting", trial(searched, searched["baseline"])
    if searched["nearest"]:
        print(f"  seed {seed}: no trial passed on the validation rows, so the nearest is taken")
    chosen = trial(searched, searched["chosen"] or searched["nearest"])
    assert chosen
    assert not chosen["needs_attribute"]
    yield "an experiment's choice", chosen
    linear = ExponentiatedGradient(LogisticRegression(max_iter=1000), metric=metric)
    for base, method in (("logistic regression", linear), ("boosting", "exponentiated-gradient")):
        results = run([method], "test")
        yield f"exponentiated gradient on {base}", trial(results, "exponentiated-gradient-1")


def report(data: Path, metric: str) -> None:
    """Print each model's accuracy and gap in one metric, by seed and as means."""
    print(f"\n{metric}, under a policy that allows a gap of {LIMITS[metric]}")
    rows, gap = [], f"{metric}_difference"
    for seed in SEEDS:
        for model, trial in measure(data, metric, seed):
            if trial is None:
                print(f"  seed {seed}, {model}: it failed")
                rows.append((model, float("nan"), float("nan")))
                continue
            rows.append((model, trial["test"]["accuracy"], trial["test"][gap]))
            print(
                f"  seed {seed}, {model} ({trial['id']}): {rows[-1][1]:.4f} at {rows[-1][2]:.4f}",
                flush=True,
            )
    figures = pd.DataFrame(rows, columns=["model", "accuracy", "gap"])
    means = figures.groupby("model", sort=False).mean(skipna=False)
    print("\n| Mean on the test rows | accuracy | gap |\n|---|---|---|")
    for row in means.itertuples():
        print(f"| {row.Index} | {row.accuracy:.4f} | {row.gap:.4f} |")


def timed(source: Path, data: Path, size: str) -> tuple[float, Json]:
    """The seconds that the command takes with all methods and its own threads, and its results."""
    code = "from fairgauge.cli.main import main; main()"
    options = [
        "--label=income",
        "--positive=>50K",
        "--attribute=sex",
        "--drop=fnlwgt",
        "--missing=?",
    ]
    command = [sys.executable, "-c", code, "experiment", str(data), *options]
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "OPENBLAS_"))}
    with TemporaryDirectory() as folder:
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(
            [*command, "--size", size, "--output", folder],
            env=settings | {"PYTHONPATH": str(source)},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        seconds, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        busy = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(f"{source}: {seconds:.0f} s, and {busy:.0f} s of processor time", flush=True)
        return seconds, json.loads(Path(folder, "results.json").read_text())


def compare(other: Path, data: Path, size: str) -> bool:
    """Print how this checkout compares with another, and say whether their frontiers agree."""
    seconds, ours = timed(Path(__file__).resolve().parents[1] / "monitor", data, size)
    other_seconds, theirs = timed(other, data, size)
    our_trials = {trial["id"]: trial for trial in ours["trials"]}
    their_trials = {trial["id"]: trial for trial in theirs["trials"]}
    compared = "parameters", "validation", "test"
    alike = {
        name
        for name in our_trials.keys() & their_trials.keys()
        if all(our_trials[name][key] == their_trials[name][key] for key in compared)
    }
    agree = ours["frontier"] == theirs["frontier"] and alike >= {*ours["frontier"]}
    print(f"Share of the other's time: {seconds / other_seconds:.2f}")
    print(f"The frontiers {'agree' if agree else 'DIFFER'}: {ours['frontier']}")
    trials = len(our_trials | their_trials)
    print(f"Trials with the same settings and figures: {len(alike)} of {trials}")
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="another checkout")
    parser.add_argument("--size", default="small", help="of the experiment that is timed")
    arguments = parser.parse_args()
    data = Path(os.environ.get("FAIRGAUGE_TEST_DATA", ""), "adult.csv.gz")
    if not data.is_file():
        parser.error("FAIRGAUGE_TEST_DATA must name the folder that holds adult.csv.gz")
    if arguments.against:
        if not (other := arguments.against.resolve() / "monitor").is_dir():
            parser.error(f"{other}: no such folder")
        return 0 if compare(other, data, arguments.size) else 1
    for metric in LIMITS:
        report(data, metric)
    return 0


if __name__ == "__main__":
    sys.exit(main())
