"""A folder's standing in figures and sentences."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from fairgauge.sources.folders import names
from fairgauge.sources.folders.faults import WRITTEN_OVER
from fairgauge.sources.folders.ledger import Fault, FaultKind, Ledger

FAULTS: tuple[FaultKind, ...] = "bad", "doubtful", "unfinished", "unfetched"
"""The states that need a person."""
_MOST_REASONS = 5


def figures(ledger: Ledger, waiting: int, passed_over: int) -> dict[str, int]:
    """The number of files in each state. One that was not loaded and is gone is `lost`."""
    kinds = Counter(fault.kind for name, fault in ledger.faults() if name not in ledger.gone)
    return {
        "loaded": len(ledger) - len(ledger.faulty | ledger.gone) + kinds["by_hand"],
        "waiting": waiting,
        "passed_over": passed_over + kinds["stray"],
        "gone": len(ledger.gone - ledger.faulty),
        "lost": len(ledger.gone & ledger.faulty),
        **{kind: kinds[kind] for kind in FAULTS},
    }


def remarks(ledger: Ledger, held_up: Mapping[str, str]) -> tuple[str, ...]:
    """A sentence for each reason why files are lost, or are `held_up` for longer than is usual."""
    lost = defaultdict[tuple[str, bool], list[tuple[str, Fault]]](list)
    for name, fault in sorted(ledger.faults(), key=lambda pair: -pair[1].seen_at):
        if fault.kind in (*FAULTS, "vanished"):
            lost[fault.reason, name in ledger.gone].append((name, fault))
    sentences = [_about_lost(files, is_gone) for (_, is_gone), files in lost.items()]
    by_reason = defaultdict[str, list[str]](list)
    for name, reason in held_up.items():
        by_reason[reason].append(name)
    waits = [f"Waiting for {_listed(files)}: {reason}." for reason, files in by_reason.items()]
    shown = [*sentences[:_MOST_REASONS], *waits[:_MOST_REASONS]]
    if more := sum(map(len, [*lost.values()][_MOST_REASONS:])):
        shown.append(f"{more:,} more could not be loaded; `fairgauge rejected` lists each file.")
    return tuple(shown)


def _about_lost(files: list[tuple[str, Fault]], is_gone: bool) -> str:
    name, fault = files[0]
    sentence = f"Could not load {_listed([name for name, _ in files])}: {fault.reason.rstrip('.')}."
    if rows := sum(fault.rows for _, fault in files):
        about = "About " if any(fault.is_estimate for _, fault in files) else ""
        sentence += f" {about}{rows:,} {'row counts' if rows == 1 else 'rows count'} as lost."
    if is_gone and rows:
        marker = f"_{names.printable(names.last_name(name.partition(WRITTEN_OVER)[0]))}"
        sentence += (
            " The file is gone, and its loss stays. If nothing is missing, put an empty file "
            f"named {marker} in its folder."
        )
    return sentence


def _listed(files: list[str]) -> str:
    first, others = names.printable(files[0]), len(files) - 1
    return f"{first} and {others:,} more" if others else first
