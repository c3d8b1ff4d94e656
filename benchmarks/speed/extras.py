"""What values and probabilities cost, and that a model without them pays nothing."""

import json
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import harness
from harness import compare, new_project, require
from stream import ATTRIBUTES, MODEL, Event, Stream

Settings = dict[str, Any]
"""Keys of a model, as a user would write them."""
_RACES = ATTRIBUTES["race"]
_PROBABLE = {name: {} for name in ATTRIBUTES} | {"race": {"probabilities": {r: r for r in _RACES}}}


def _write(path: Path, stream: Stream, change: Callable[[Event], Event]) -> Path:
    events = (json.loads(message) for message in stream.messages())
    path.write_bytes(
        msgspec.json.Encoder().encode_lines(change(e) if "score" in e else e for e in events)
    )
    return path


def _ingest(
    path: Path, events: int, model: Settings, sizes: list[int], checkout: str = ""
) -> float:
    with new_project() as project:
        project.configure(model)
        command = [*harness.FAIRGAUGE]
        if checkout:
            command = ["env", f"PYTHONPATH={checkout}/monitor", *command]
        done = harness.run(*command, "ingest", path, "-c", project.config, "--format", "json")
        require("ingest", (done.answer["accepted"], done.answer["rejected"]), (events, 0))
        sizes.append((project.folder / "fairgauge.db").stat().st_size)
    return events / done.seconds


def cost(scale: float) -> None:
    stream, random = Stream(int(1_000_000 * scale)), np.random.default_rng(1)

    def with_probabilities(event: Event) -> Event:
        chances = random.dirichlet([0.11] * len(_RACES)).round(4).tolist()
        del event["attributes"]["race"]
        return event | dict(zip(_RACES, chances, strict=True))

    def without_score(event: Event) -> Event:
        event["decision"] = int(event.pop("score") >= 0.5)
        return event

    with tempfile.TemporaryDirectory() as folder:

        def contender(name: str, change: Callable[[Event], Event], model: Settings) -> Any:
            path = _write(Path(folder, f"{name}.jsonl"), stream, change)
            return partial(_ingest, path, stream.events, MODEL | model)

        plain = contender("plain", dict, {})
        priced = contender(
            "priced", lambda e: e | {"apr": round(random.uniform(3, 30), 2)}, {"values": ["apr"]}
        )
        probable = contender("probable", with_probabilities, {"attributes": _PROBABLE})
        usual, *rates = harness.in_turns(*(partial(c, []) for c in (plain, priced, probable)))
        compare("ingest with one value", rates[0], "without", usual)
        compare("ingest with six probabilities", rates[1], "a recorded race", usual)

        if not (other := os.environ.get("FAIRGAUGE_OTHER_CHECKOUT")):
            return
        for name, ingest in (
            ("scores", plain),
            ("no scores", contender("bare", without_score, {})),
        ):
            sizes: list[int] = []
            ours, theirs = harness.in_turns(partial(ingest, sizes), partial(ingest, sizes, other))
            compare(f"ingest with {name}", ours, "the other checkout", theirs)
            ratio = sizes[0] / sizes[1]
            harness.show("Its store", f"{ratio:.3f} times as large")
