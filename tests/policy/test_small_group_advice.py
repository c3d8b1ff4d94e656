"""The advice on small groups holds for later verdicts: short runs of benchmarks/small_groups.py."""

from collections import Counter
from functools import cache

import pytest

from small_groups import CASES, share_judged, tally

STEADY = [name for name in CASES if "The traffic then" not in name]


@cache
def totals(name):
    return tally(CASES[name], trials=1, seed=list(CASES).index(name), longest=180)


@pytest.mark.parametrize("name", STEADY)
def test_a_group_called_too_small_gets_no_verdict_until_it_has_the_advised_window(name):
    assert totals(name)["never, judged"] <= 1
    assert totals(name)["overlooked"] == 0
    assert share_judged(totals(name), "advised") >= 0.8


def test_the_advice_is_seldom_wrong_either_way():
    together = sum(map(totals, STEADY), Counter())
    assert min(together[said] for said in ("never", "at times", "nothing", "advised")) > 50
    assert share_judged(together, "never") < 0.002
    assert share_judged(together, "at times") < 0.5
    assert share_judged(together, "nothing") > 0.95
    assert share_judged(together, "advised") > 0.97
    assert together["needless"] < 0.05 * (together["never"] + together["at times"])


def test_the_simulation_sees_advice_that_fails():
    assert share_judged(totals("The traffic then halves"), "advised") < 0.7
