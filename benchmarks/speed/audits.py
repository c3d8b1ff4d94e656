"""Audits beside Aequitas and Fairlearn, and how soon the command starts."""

import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import fairgauge
import harness
from harness import ROUNDS, require, show
from stream import ATTRIBUTES


def _write(path: Path, rows: int, decimals: int = 4) -> None:
    """Write a log in which every row has its label, since the peers need that."""
    random = np.random.default_rng(0)
    columns = {
        k: pd.Categorical.from_codes(random.integers(len(v), size=rows), v)
        for k, v in ATTRIBUTES.items()
    }
    steps = 10**decimals
    scores, labels = random.integers(steps, size=rows) / steps, random.integers(2, size=rows)
    frame = pd.DataFrame(columns | {"score": scores, "label_value": labels})
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        quickly = {"method": "gzip", "compresslevel": 1} if path.suffix == ".gz" else None
        frame.to_csv(path, index=False, compression=quickly)


def _peer(kind: str, path: Path) -> harness.Run:
    return harness.run(harness.peers_python(), harness.PEERS / "audits.py", kind, path)


def _confusion(groups: list[dict[str, Any]]) -> dict[str, list[int]]:
    return {
        f"{name}={value}": [group[key] for key in ("tn", "fp", "fn", "tp")]
        for group in groups
        for name, value in group["group"].items()
    }


def of_a_file(scale: float) -> None:
    options = [f"--attribute={name}" for name in ATTRIBUTES]
    options += ["--score=score", "--threshold=0.5", "--label=label_value", "--format=json"]
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, "decisions.csv"), rows := int(10_000_000 * scale))
        rounds = [
            (harness.run(*harness.FAIRGAUGE, "audit", path, *options), _peer("file", path))
            for _ in range(ROUNDS)
        ]
        others = {}
        for kind, name in (("gzipped CSV", "decisions.csv.gz"), ("JSON Lines", "decisions.jsonl")):
            _write(path := Path(folder, name), rows)
            others[kind] = [
                harness.run(*harness.FAIRGAUGE, "audit", path, *options) for _ in rounds
            ]
        _write(path := Path(folder, "decisions.csv"), rows, decimals=15)
        unmerged = harness.run(*harness.FAIRGAUGE, "audit", path, *options), _peer("file", path)
    ours, peer = (
        sorted(runs, key=lambda r: r.seconds)[ROUNDS // 2] for runs in zip(*rounds, strict=True)
    )
    require("audit or Aequitas", _confusion(ours.answer["groups"]), peer.answer["counts"])
    speed, memory = peer.seconds / ours.seconds, ours.megabytes / peer.megabytes
    figure = f"{ours.seconds:.1f} s, {speed:.1f} times as fast as Aequitas ({peer.seconds:.1f} s)"
    show(f"audit of {rows:,} rows, whole process", figure)
    figure = f"{ours.megabytes:.0f} MB, {memory:.2f} of Aequitas' ({peer.megabytes:.0f} MB)"
    show("Its peak memory", figure)
    for kind, runs in others.items():
        require(f"audit of {kind}", _confusion(runs[0].answer["groups"]), peer.answer["counts"])
        times = median(run.seconds for run in runs) / ours.seconds
        figure = f"{times:.1f} times as long, in {max(run.megabytes for run in runs):.0f} MB"
        show(f"The same rows as {kind}", figure)
    ours, peer = unmerged
    require("audit of distinct rows", _confusion(ours.answer["groups"]), peer.answer["counts"])
    speed = peer.seconds / ours.seconds
    figure = (
        f"{ours.seconds:.1f} s in {ours.megabytes:.0f} MB, {speed:.1f} times as fast as Aequitas"
    )
    show("As many rows whose scores never repeat", figure)


def of_a_frame(scale: float) -> None:
    """Time the audit of a frame in memory. Fairlearn takes minutes, so it runs once."""
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, "decisions.csv"), rows := int(1_000_000 * scale))
        frame, times = pd.read_csv(path), []
        frame["decision"] = (frame.pop("score") >= 0.5).astype(int)
        for _ in range(5):
            start = time.perf_counter()
            groups = fairgauge.audit(
                frame, attributes=list(ATTRIBUTES), decision="decision", label="label_value"
            ).groups
            times.append(time.perf_counter() - start)
        confusion = {
            f"{row['by']}={row['group']}": [row[key] for key in ("tn", "fp", "fn", "tp")]
            for row in groups.to_dict("records")
        }
        for name in ("Aequitas", "Fairlearn"):
            peer, ours = _peer(name.lower(), path).answer, median(times)
            require(f"fairgauge.audit or {name}", confusion, peer["counts"])
            speed = peer["seconds"] / ours
            figure = f"{ours:.2f} s, {speed:.1f} times as fast as {name} ({peer['seconds']:.2f} s)"
            show(f"fairgauge.audit of {rows:,} rows", figure)


def start_up(scale: float) -> None:
    seconds = median(harness.run(*harness.FAIRGAUGE, "--help").seconds for _ in range(11))
    show("fairgauge --help", f"{seconds:.2f} s")
