"""How long a repair holds up intake."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import msgspec

import harness
from harness import new_project, serving, show
from loading import post
from stream import Stream


def hold_up(scale: float) -> None:
    """Single events are posted, one after another, while a command replaces and then retracts."""
    size, ids = int(300_000 * scale), count()
    held = [*Stream(0, size).held()]
    with new_project() as project, ThreadPoolExecutor(1) as pool:
        harness.fill(project, held)
        project.restart()
        corrected = (record | {"score": 1 - record["score"]} for record in held)
        (path := project.folder / "right.jsonl").write_bytes(
            msgspec.json.Encoder().encode_lines(corrected)
        )
        commands = {
            "Replacing": ("ingest", path, "--replace"),
            "Retracting": ("retract", "--model", "hiring", "--from", 1e9, "--to", time.time()),
        }
        with serving(project):
            for name, command in commands.items():
                options = "--reason", "a benchmark", "--config", project.config
                repair, waits = pool.submit(harness.run, *harness.FAIRGAUGE, *command, *options), []
                while not repair.done():
                    start = time.perf_counter()
                    post(project.port, msgspec.json.encode({"id": str(next(ids)), "score": 0.5}))
                    waits.append(time.perf_counter() - start)
                    time.sleep(0.02)
                work = f"{name} {size:,} decisions in {repair.result().seconds:.1f} s"
                show(work, f"an event waited at most {max(waits):.2f} s", "1 s", max(waits) <= 1)
