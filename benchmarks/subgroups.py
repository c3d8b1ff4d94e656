"""The search for subgroups: its false finds and its power, in audits and live. See docs/method.md.

Attributes are correlated with each other and with the channel, and channels differ in base rate.
With FAIRGAUGE_PEERS_PYTHON set, the part `peer` runs AIF360's bias scan on the same rows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.random import Generator

import fairgauge
from fairgauge.base.arrays import Floats
from fairgauge.base.times import DAY, HOUR
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.policy.alerts.backtest import backtest
from fairgauge.policy.evaluate.evaluator import all_verdicts, assess_once
from fairgauge.policy.spec.versions import PolicyFile

ROWS, WINDOW, BUCKET, START = 17_000, 30 * DAY, 6 * HOUR, 20_000 * DAY
# Each value's share in two kinds of applicant, whose mixture makes the attributes correlated.
SHARES = {
    "age": {"18-29": (35, 8), "30-44": (35, 22), "45-61": (22, 38), "62+": (8, 32)},
    "channel": {"branch": (15, 45), "broker": (20, 15), "online": (50, 20), "phone": (15, 20)},
    "marital": {"married": (30, 65), "separated": (10, 20), "single": (60, 15)},
    "race": {
        "Asian": (10, 6), "Black": (20, 8), "Hispanic": (24, 8), "Other": (6, 3), "White": (40, 75)
    },
    "sex": {"F": (42, 62), "M": (58, 38)},
}  # fmt: skip
BASE_RATES = {"branch": 0.8, "broker": 0.6, "online": 0.35, "phone": 0.5}
BY = [name for name in SHARES if name != "channel"]
CELLS = [tuple(zip(SHARES, values, strict=True)) for values in product(*SHARES.values())]
CELL_SHARES = np.mean(
    [np.prod([SHARES[name][value] for name, value in cell], axis=0) for cell in CELLS], axis=1
) / 100 ** len(SHARES)
MODEL = Model.model_validate({"attributes": [*SHARES], "favourable": "positive", "bucket": "6h"})
RULE = {"name": "search", "model": "m", "metric": "favourable_rate", "by": BY, "window": "30d"}
RULE |= {"search": {"within": ["channel"]}, "min_ratio": 0.8}
PLAIN_RULE = {key: value for key, value in RULE.items() if key != "search"} | {"name": "plain"}


def policy_of(*rules: Mapping[str, object]) -> PolicyFile:
    document = {"schema": 1, "policy": "p", "version": "1", "rules": rules}
    return PolicyFile.parse(json.dumps(document), "the benchmark")


POLICY, BESIDE_A_PLAIN_RULE = policy_of(RULE), policy_of(PLAIN_RULE | {"by": ["race"]}, RULE)

Subject = dict[str, str]
SMALL = {"age": "62+", "channel": "broker", "sex": "F"}


class Case(NamedTuple):
    """Some subgroups, whose rate is a multiple of their channel's."""

    name: str
    harmed: list[Subject]
    ratio: float

    @property
    def rates(self) -> Floats:
        rates = []
        for cell in map(dict, CELLS):
            is_harmed = any(subject.items() <= cell.items() for subject in self.harmed)
            rates.append(BASE_RATES[cell["channel"]] * (self.ratio if is_harmed else 1))
        return np.array(rates)

    def is_named_by(self, found: list[Subject]) -> bool:
        return len(found) == len(self.harmed) and all(each in found for each in self.harmed)


NOBODY = Case("nobody is harmed", [], 1)
ON_THE_LIMIT = [
    NOBODY,
    Case("women of 62+ at brokers, on the limit", [SMALL], 0.8),
    Case("all women, on the limit", [{"sex": "F"}], 0.8),
]
PLANTED = [
    Case("women of 62+ at brokers, at 0.4", [SMALL], 0.4),
    Case("Black women in every channel, at 0.5", [{"race": "Black", "sex": "F"}], 0.5),
    Case("Black applicants in every channel, at 0.6", [{"race": "Black"}], 0.6),
    Case("a majority, White applicants, at 0.6", [{"race": "White"}], 0.6),
    Case("two subgroups, at 0.4", [SMALL, {"channel": "branch", "race": "Hispanic"}], 0.4),
]


def drawn(random: Generator, rates: Floats, rows_a_bucket: float) -> Counts:
    """Counts from rates by bucket and cell."""
    people = random.poisson(rows_a_bucket * CELL_SHARES, rates.shape)
    selected = random.binomial(people, rates)
    n = np.stack([people - selected, selected])
    decision, bucket, cell = n.nonzero()
    bucket = START + bucket * BUCKET
    return Counts.from_columns(CELLS, cell=cell, decision=decision, bucket=bucket, n=n[n > 0])


def audited(random: Generator, case: Case) -> list[Subject]:
    counts, policy = drawn(random, case.rates[None], ROWS), POLICY.policy
    verdicts = all_verdicts(assess_once(policy, policy.rules[0], "m", MODEL, counts))
    assert all(verdict.status != "unknown" for verdict in verdicts)
    return [verdict.segment | verdict.group for verdict in verdicts if verdict.status == "breach"]


def alerted(
    random: Generator, case: Case, calm: int, harmful: int, policy: PolicyFile = POLICY
) -> list[tuple[Subject, float]]:
    """The alerts of some calm days and then some of the case, each with its days since those."""
    buckets = [days * DAY // BUCKET for days in (calm, harmful)]
    rates = np.repeat([NOBODY.rates, case.rates], buckets, axis=0)
    counts, onset = drawn(random, rates, ROWS * BUCKET / WINDOW), START + calm * DAY
    alerts = backtest([policy], {"m": MODEL}, {"m": counts}, onset, onset + harmful * DAY)
    breaches = (alert for alert in alerts if alert.key.kind == "breach")
    return [(alert.key.subject, (alert.started_at - onset) / DAY) for alert in breaches]


def in_audits(random: Generator, scale: float) -> Iterator[bool]:
    runs = max(10, int(300 * scale))
    for case in ON_THE_LIMIT:
        false = sum(bool(audited(random, case)) for _ in range(runs))
        print(f"audit, {case.name}: a find in {false} of {runs}", flush=True)
        yield false <= 0.05 * runs + 1
    runs = max(10, int(200 * scale))
    for case in PLANTED:
        found = [audited(random, case) for _ in range(runs)]
        exact, more = (
            sum(map(case.is_named_by, found)),
            sum(len(f) > len(case.harmed) for f in found),
        )
        print(f"audit, {case.name}: named exactly in {exact} of {runs}, too many finds in {more}")
        yield exact >= 0.9 * runs


def live(random: Generator, scale: float) -> Iterator[bool]:
    years = max(1, int(10 * scale))
    for case in ON_THE_LIMIT[1:]:
        false = sum(len(alerted(random, case, 0, 365)) for _ in range(years))
        print(f"live, {case.name}: {false} false alerts in {years} years", flush=True)
        yield false <= years
    runs = max(2, int(30 * scale))
    for case in PLANTED[:4]:
        alerts = [alerted(random, case, 31, 45) for _ in range(runs)]
        exact = sum(case.is_named_by([subject for subject, _ in each]) for each in alerts)
        days = np.median([each[0][1] if each else np.inf for each in alerts])
        print(
            f"live, {case.name}: one alert in {sum(len(each) == 1 for each in alerts)} of {runs}, "
            f"named exactly in {exact}, after a median of {days:.0f} days",
            flush=True,
        )
        yield exact >= runs / 2
    alerts = [alerted(random, PLANTED[2], 31, 45, BESIDE_A_PLAIN_RULE) for _ in range(runs)]
    of_group = [[s for s, _ in each if s.get("race") == "Black"] for each in alerts]
    once = sum(len(each) == 1 for each in of_group)
    print(f"live, {PLANTED[2].name}, beside a plain rule: one alert on them in {once} of {runs}")
    yield once >= 0.8 * runs


def write_rows(random: Generator, case: Case, path: Path) -> None:
    cells = random.choice(len(CELLS), ROWS, p=CELL_SHARES)
    columns = {name: [dict(CELLS[cell])[name] for cell in cells] for name in SHARES}
    approved = (random.random(ROWS) < case.rates[cells]).astype(int)
    pyarrow.csv.write_csv(pa.table({**columns, "approved": approved}), path)


def beside_aif360(random: Generator, scale: float) -> Iterator[bool]:
    """Its threshold is the greatest score in 19 files without harm, which is a test at 5%."""
    if not (python := os.environ.get("FAIRGAUGE_PEERS_PYTHON")):
        print("The bias scan is left out, since FAIRGAUGE_PEERS_PYTHON is not set.")
        return
    with tempfile.TemporaryDirectory() as folder:

        def files(case: Case, runs: int) -> list[Path]:
            paths = [Path(folder, f"{run}.csv") for run in range(runs)]
            for path in paths:
                write_rows(random, case, path)
            return paths

        threshold = max(scan.score for scan in bias_scans(python, files(NOBODY, 19)))
        for case in (*ON_THE_LIMIT[:2], *PLANTED[:3]):
            paths = files(case, runs := max(2, int(20 * scale)))
            ours, theirs = [*map(our_search, paths)], bias_scans(python, paths)
            for name, scans in (("fairgauge", ours), ("AIF360", theirs)):
                found = [scan.found for scan in scans if scan.found and scan.score > threshold]
                print(
                    f"{name}, {case.name}: a find in {len(found)} of {runs}, named exactly in "
                    f"{sum(map(case.is_named_by, found))}, "
                    f"{np.median([scan.seconds for scan in scans]):.2f} s of CPU",
                    flush=True,
                )
    yield True


class Scan(NamedTuple):
    found: list[Subject]
    score: float
    seconds: float


def our_search(path: Path) -> Scan:
    started = time.process_time()
    keywords: Mapping[str, str] = {"decision": "approved", "favourable": "positive"}
    audit = fairgauge.audit(path, BY, search=True, within="channel", charts=False, **keywords)
    verdicts = json.loads(audit.render("json"))["verdicts"]
    found = [
        v["segment"] | v["group"] for v in verdicts if v.get("found") and v["status"] == "breach"
    ]
    # A plain group is reported by the audit's usual check, and the search says so.
    found += [
        left["group"] for v in verdicts for left in v.get("search", {}).get("left_to_rules", ())
    ]
    return Scan(found, np.inf, time.process_time() - started)


def bias_scans(python: str, paths: list[Path]) -> list[Scan]:
    script = Path(__file__).parent / "peers" / "bias_scan.py"
    done = subprocess.run([python, script, *paths], capture_output=True, text=True, check=True)
    return [Scan(*json.loads(line)) for line in done.stdout.splitlines()]


PARTS = {"audit": in_audits, "live": live, "peer": beside_aif360}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the runs, for a trial")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    passed = [
        within_bound
        for seed, (name, part) in enumerate(PARTS.items())
        if name in (arguments.parts or PARTS)
        for within_bound in part(np.random.default_rng(seed), arguments.scale)
    ]
    sys.exit(None if all(passed) else "A figure is outside its bound.")
