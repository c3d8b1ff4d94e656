"""An alert speaks of its worst finding, and is explained by that same one."""

from support.project import decisions


def test_of_two_metrics_in_breach_an_alert_gives_the_one_further_past_its_limit(project):
    project.policy({"metric": "equalized_odds", "max_difference": 0.1, "reference": {"sex": "M"}})
    project.send(*decisions(60, 100, sex="F", label=1), *decisions(80, 100, sex="M", label=1))
    project.send(*decisions(70, 100, sex="F", label=0), *decisions(20, 100, sex="M", label=0))
    project.evaluate()
    (alert,) = project.store.alerts.open().values()
    assert [verdict["status"] for verdict in alert.finding.verdicts] == ["breach", "breach"]
    assert alert.finding.verdicts[0]["metric"] == "tpr"
    assert (alert.breach["metric"], alert.breach["summary"]) == ("fpr", alert.finding.summary)
    assert "false positive rate" in alert.finding.summary
