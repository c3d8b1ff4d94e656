"""What it costs in accuracy to close the gaps between the sexes in the UCI Adult data.

Run `python benchmarks/corrections.py`, with adult.csv.gz in the folder that FAIRGAUGE_TEST_DATA
names. With `--against FOLDER`, it times a whole experiment beside the source in another checkout.
It exits with 1 if fairgauge misses a target.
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
from typing import Any, NamedTuple

import pandas as pd
import yaml
from sklearn.linear_model import LogisticRegression

from fairgauge.mitigate import ExponentiatedGradient, experiment

SEEDS = (0, 1, 2)
CANDIDATES = ["boosting", "constrained-boosting", "score-shift"]
MARGIN = 0.8
"""The share of a target's gap that the policy allows. The most accurate model that passes tends
to be one whose validation gap is small by luck, so its gap on new rows is wider."""
CHOSEN = "fairgauge's choice"
SHARE_OF_TIME = 1 / 3


class Target(NamedTuple):
    metric: str
    gap: float
    accuracy: float


TARGETS = (Target("selection_rate", 0.025, 0.852), Target("equalized_odds", 0.05, 0.865))


def policy(target: Target) -> str:
    rule = {"name": "gap", "model": "*", "metric": target.metric, "by": ["sex"], "window": "30d"}
    rule |= {"max_difference": round(MARGIN * target.gap, 6), "evidence": "observed"}
    head = {"schema": 1, "policy": "adult", "version": "1", "reason": "A benchmark."}
    return yaml.safe_dump(head | {"rules": [rule]})


def measure(data: Path, target: Target, seed: int) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Each model's trial. The seed sets the split, so all are tested on the same rows."""

    def run(methods: list[Any], size: str) -> dict[str, Any]:
        with TemporaryDirectory() as folder:
            (rules := Path(folder, "policy.yaml")).write_text(policy(target))
            return experiment(
                data, label="income", positive=">50K", attribute="sex", drop="fnlwgt", missing="?",
                rules=rules, methods=methods, size=size, seed=seed, output=Path(folder, "out"),
                progress=False,
            ).results  # fmt: skip

    def trial(results: dict[str, Any], name: str | None) -> dict[str, Any] | None:
        return next((each for each in results["trials"] if each["id"] == name), None)

    searched = run(CANDIDATES, "small")
    assert not {"sex", "fnlwgt"} & {*searched["features"]}
    yield "plain boosting", trial(searched, searched["baseline"])
    if searched["nearest"]:
        print(f"  seed {seed}: no trial passed on the validation rows, so the nearest is taken")
    chosen = trial(searched, searched["chosen"] or searched["nearest"])
    assert chosen
    assert not chosen["needs_attribute"]
    yield CHOSEN, chosen
    linear = ExponentiatedGradient(LogisticRegression(max_iter=1000), metric=target.metric)
    for base, method in (("logistic regression", linear), ("boosting", "exponentiated-gradient")):
        results = run([method], "test")
        yield f"exponentiated gradient on {base}", trial(results, "exponentiated-gradient-1")


def report(data: Path, target: Target) -> bool:
    """Prints the figures for one target, and says whether it was met."""
    print(
        f"\n{target.metric}: accuracy at least {target.accuracy} at a gap of {target.gap} or less"
    )
    rows, gap = [], f"{target.metric}_difference"
    for seed in SEEDS:
        for model, trial in measure(data, target, seed):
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
    chosen = means.loc[CHOSEN]
    met = bool(chosen["accuracy"] >= target.accuracy and chosen["gap"] <= target.gap)
    print(f"\nThe target is {'met' if met else 'MISSED'}.")
    return met


def timed(source: Path, data: Path, size: str) -> tuple[float, dict[str, Any]]:
    """The seconds that the command takes with all methods and its own threads, and its results."""
    code = "from fairgauge.cli.main import main; main()"
    options = [
        "--label",
        "income",
        "--positive",
        ">50K",
        "--attribute",
        "sex",
        "--drop",
        "fnlwgt",
        "--missing",
        "?",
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
    """Prints how this checkout compares with another, and says whether the target was met."""
    own = Path(__file__).resolve().parents[1] / "monitor"
    (seconds, ours), (before, theirs) = (timed(source, data, size) for source in (own, other))
    mine, others = ({trial["id"]: trial for trial in each["trials"]} for each in (ours, theirs))
    alike = {
        name
        for name in mine.keys() & others.keys()
        if all(mine[name][key] == others[name][key] for key in ("parameters", "validation", "test"))
    }
    agree = ours["frontier"] == theirs["frontier"] and alike >= {*ours["frontier"]}
    print(f"Share of the other's time: {seconds / before:.2f} (target {SHARE_OF_TIME:.2f})")
    print(f"The frontiers {'agree' if agree else 'DIFFER'}: {ours['frontier']}")
    print(f"Trials with the same settings and figures: {len(alike)} of {len(mine | others)}")
    return agree and seconds / before <= SHARE_OF_TIME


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
    met = [report(data, target) for target in TARGETS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
