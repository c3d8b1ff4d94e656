"""A running service remembers counts between evaluations. It must judge as if it did not."""

import random

import numpy as np
import pytest

from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import evaluate
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.records import to_record
from fairgauge.store.stretches import Wanted
from support.project import DAY, HOUR, decisions

RULES = (
    {"min_ratio": 0.8, "window": "16h", "evidence": None, "min_group_size": 5},
    {"name": "tpr", "metric": "tpr", "by": ["race"], "window": "1d", "delay": "5h"}
    | {"max_difference": 0.1, "min_group_size": 2, "min_label_coverage": 0},
    {"name": "drift", "metric": "score_distribution", "window": "6h", "baseline": "12h"}
    | {"max_change": 0.1, "min_group_size": 5},
)


@pytest.mark.each_store
def test_verdicts_follow_every_change_to_old_buckets(project):
    project.configure({"unlabelled": {"after": "10h", "label": 0}})
    project.policy(*RULES)
    project.evaluate()
    chance, workspace, seen = random.Random(1), project.workspace, set()
    for step in range(25):
        project.now += chance.choice([0, 60, HOUR, 3 * HOUR])
        ids = range(step * 80, (step + 1) * 80)
        events = [
            {"id": n, "time": project.now - chance.random() * DAY, "score": chance.random()}
            | {"sex": chance.choice("FM"), "race": chance.choice("AB")}
            for n in ids
        ]
        events += [
            {"id": chance.randrange(ids.stop), "time": project.now}
            | chance.choice([{"label": 0}, {"label": 1}, {"race": "C"}])
            for _ in range(60)
        ]
        project.send(*events[chance.choice([0, 0, 80, 140]) :])
        workspace.erase(None, str(chance.randrange(ids.stop)), None, project.now)
        if step % 6 == 5:
            workspace.store.expiry.step(project.now, retention=14 * HOUR)

        now, (policy,) = project.now, workspace.policies(project.now)
        afresh = workspace.counts(policy.rules, now, now + 1, now)
        right = findings_of(evaluate([policy], workspace.config.models, afresh, now))
        found = workspace.status(None, now)["verdicts"]
        assert found == [to_record(finding) for finding in worst_first(right)]
        seen |= {verdict["rule"] for verdict in found if verdict["status"] != "unknown"}
    assert seen == {"four-fifths", "tpr", "drift"}


@pytest.mark.parametrize("size", [127, 128, 32_768])
def test_sums_do_not_overflow_the_narrow_types_that_buckets_are_kept_in(project, size):
    for hours in (0, 1):
        project.send(*decisions(size, size, sex="F", time=project.now - hours * HOUR))
    wanted = Wanted(frozenset(["sex"]), "outcomes", (0, 2**40))
    (counts,) = project.store.splits.current("hiring", [wanted], [], "a test").values()
    assert np.sum(counts.outcomes[:, 2:]) == 2 * size
