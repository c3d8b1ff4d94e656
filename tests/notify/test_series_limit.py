"""/metrics stays small, and says what it leaves out."""

import pytest

from fairgauge.notify.gauges import exposition
from support.servers import samples
from support.shops import CHECKS, COUNTS, open_shops

_ALWAYS = ("limit", "checks", "policy_info", "verdicts_left_out", "alerts_left_out")


@pytest.mark.parametrize("most", [100, 400])
def test_the_worst_groups_are_kept_and_the_rest_are_counted(project, most):
    open_shops(project, max_series_per_rule=most)
    fairness = project.evaluate().fairness
    text = exposition(fairness).decode()
    assert most - 10 < sum(name not in _ALWAYS for name, _, _ in fairness) <= most
    for status, count in COUNTS.items():
        kept = samples(text, "verdict", status=status)
        assert kept
        assert sum(kept + samples(text, "verdicts_left_out", status=status, by="sex")) == count
        assert samples(text, "checks", status=status) == [CHECKS[status]]
    assert sum(samples(text, "alert_firing") + samples(text, "alerts_left_out")) == 60
    kept = {
        labels[3] for name, labels, _ in fairness if (name, labels[-1]) == ("verdict", "breach")
    }
    assert kept == {f"shop=shop-{99 - n}" for n in range(len(kept))}
    assert samples(text, "group_decisions", segment="shop=shop-99", group="F") == [80]


def test_nothing_is_left_out_below_the_limit(project):
    open_shops(project)
    text = exposition(project.evaluate().fairness).decode()
    assert len(samples(text, "verdict")) == len(samples(text, "group_decisions")) == 140
    assert "left_out" not in text


def test_a_limit_too_low_to_be_of_use_is_refused(project):
    project.configure(max_series_per_rule=0)
    result = project.run("status")
    assert (result.status, "max_series_per_rule" in result.err) == (2, True)
