"""What a search of six attributes adds to the lender's live evaluation. See docs/speed.md."""

import time
from contextlib import ExitStack

import numpy as np

import harness
import lender_feeds
from fairgauge.base.times import DAY
from lender_log import (
    DECISIONS_A_DAY,
    MODEL,
    MODEL_NAME,
    RULES,
    UNFAIR_CHANNEL,
    WEIGHTS,
    WRONGED_RACE,
    Log,
)
from support.project import Project

_PLAIN = RULES[0]
_SEARCH = _PLAIN | {
    "name": "search",
    "by": ["sex", "race", "age", "state"],
    "search": {"within": ["channel", "product"]},
}
_HISTORY = 62 * DAY
"""The window, and the one before it, which the guards read."""
_STEP = 15


def added_to_an_evaluation(scale: float) -> None:
    for decisions_a_day in (DECISIONS_A_DAY // 10, DECISIONS_A_DAY):
        log = Log(int(time.time()) // DAY * DAY, max(550, int(decisions_a_day * scale)))
        with ExitStack() as stack:
            projects = [stack.enter_context(harness.new_project()) for _ in range(2)]
            fill(projects[0], log, _PLAIN)
            fill(projects[1], log, _PLAIN, _SEARCH)
            without, with_it = harness.in_turns(*(lambda p=p: evaluate(p) for p in projects))
            found = [
                (a["segment"], a["group"]) for a in projects[1].alerts() if a["rule"] == "search"
            ]
        planted = {"channel": UNFAIR_CHANNEL}, {"race": WRONGED_RACE}
        harness.require("The search", found, [planted])
        harness.show(
            f"a search of six attributes, {30 * log.decisions_a_day:,} decisions in its window",
            f"adds {with_it - without:.2f} s, to {without:.2f} s without it",
        )


def fill(project: Project, log: Log, *rules: dict[str, object]) -> None:
    """Store the log, and let the first evaluations build their sums and explain their alerts."""
    project.configure(models={MODEL_NAME: MODEL})
    project.policy(*rules)
    lender_feeds.as_events(project, log, log.today - _HISTORY, int(project.now))
    for _ in range(3):
        project.evaluate(_STEP)


def evaluate(project: Project) -> float:
    """The seconds of one evaluation, after a decision so rare that its cell is likely new."""
    random = np.random.default_rng(int(project.now))
    rare = {name: str(random.choice([*weights])) for name, weights in WEIGHTS.items()}
    rare |= {"race": "Native", "age": "75+"}
    project.send(rare | {"id": f"at {project.now}", "time": project.now, "score": 0.7})
    return float(project.evaluate(_STEP).seconds)
