"""A finding is the same after it was stored, and old records still make one."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.ordering import urgency
from fairgauge.policy.evaluate.records import from_record, to_record
from fairgauge.policy.evaluate.sentences import gap_sentence
from policy.test_any_rule import judged, rows, rules

OLD_FINDINGS = sorted((Path(__file__).parents[1] / "formats").glob("*/bundle/findings.json"))


def as_stored(record):
    return json.loads(json.dumps(record))


@settings(max_examples=60)
@given(rules, st.lists(rows, max_size=14))
def test_a_stored_finding_gives_the_same_record_order_and_sentence(rule, counts):
    for finding in findings_of(judged(rule, counts)):
        record = as_stored(to_record(finding))
        read = from_record(record)
        assert as_stored(to_record(read)) == record
        assert urgency(read) == urgency(finding)
        assert gap_sentence(read) == gap_sentence(finding)


@pytest.mark.parametrize("path", OLD_FINDINGS, ids=lambda path: path.parts[-3])
def test_a_record_from_an_earlier_release_keeps_all_that_it_said(path):
    stated = json.loads(path.read_text())
    of_alerts = [verdict for alert in stated["alerts"] for verdict in alert["verdicts"]]
    for record in stated["verdicts"] + of_alerts:
        finding = from_record(record, "critical")
        assert as_stored(to_record(finding)).items() >= record.items()
        assert finding.severity == "critical"
        assert gap_sentence(finding).endswith(".")
