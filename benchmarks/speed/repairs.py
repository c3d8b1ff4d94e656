"""How long a repair holds up intake, and what past erasures cost it."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import msgspec

import harness
from harness import chunks, compare, in_turns, new_project, require, serving, show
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
                show(work, f"an event waited at most {max(waits):.2f} s")


def _rate_after(erased: int, stream: Stream) -> float:
    """Events a second of processor time. All are older than the erasure, so each is looked up."""
    records = [
        record | {"subject": record["id"][::-1]} if "score" in record else record
        for record in map(msgspec.json.decode, stream.messages())
    ]
    with new_project() as project:
        if erased:
            subjects = [f"gone {n}" for n in range(erased)]
            project.workspace.erase(None, None, subjects, time.time())
        start = time.process_time()
        for chunk in chunks(records, 10_000):
            harness.fill(project, chunk)
        seconds = time.process_time() - start
        require("The intake", harness.stored_tally(project), stream.tally())
    return stream.events / seconds


def after_erasures(scale: float) -> None:
    stream = Stream(int(200_000 * scale))
    none, one, many = in_turns(*(partial(_rate_after, n, stream) for n in (0, 1, 100_000)))
    compare("Intake after one erasure", one, "after none", none)
    compare("Intake after 100,000 erasures", many, "after one", one)
