"""Groups by probability, estimated labels and rescoring, in a running monitor."""

import random

import numpy as np
import pytest

from fairgauge.notify.gauges import assessment_samples, exposition
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.evaluate.sentences import gap_sentence
from fairgauge.store.scrubbing import scrub
from support.project import DAY, HOUR, NOW, run
from support.stores import contents

RACE = {"probabilities": {"White": "p.w", "Black": "p.b"}}
LENDING = {"attributes": {"race": RACE, "sex": {}}, "values": {"apr": {"among": "some"}}}
BY_RACE = {"by": ["race"], "min_ratio": 0.8, "evidence": None, "reference": {"race": "White"}}
LEARNT = {"metric": "fpr", "estimate_labels": {"window": "20d", "delay": "30d"}, "evidence": None}
LEARNT |= {"max_difference": 0.1, "reference": {"sex": "M"}}


def judged(project, name):
    project.evaluate()
    verdicts = project.workspace.status(None, project.now)["verdicts"]
    return next(verdict for verdict in verdicts if name in verdict["group"].values())


def gauges(project):
    assessments = project.workspace.assess(project.workspace.policies(NOW), NOW, NOW)
    return exposition(s for each in assessments for s in assessment_samples(each)).decode()


def applicants(size=1000):
    """White ones are approved at 0.6 and Black ones at 0.2."""
    return [
        ({"id": f"{b} {n}", "decision": int(n < size * rate), "apr": 7 + b}, {"w": 1 - b, "b": b})
        for b, rate in ((0.25, 0.5), (0.75, 0.3))
        for n in range(size)
    ]


@pytest.mark.each_store
def test_probabilities_may_come_with_the_decision_later_or_in_a_record(project):
    project.configure(LENDING)
    project.policy(BY_RACE)
    events = []
    for n, (decision, p) in enumerate(applicants()):
        id_, wrong = {"id": decision["id"]}, {"p": {"w": 0.5, "b": 0.5}, "time": NOW - DAY}
        events += [
            [decision | {"p": p}],
            [decision | wrong, id_ | {"p": p}],
            [decision | {"subject": n}, {"subject": n, "p": p}],
        ][n % 3]
    random.Random(0).shuffle(events)
    for first in range(0, len(events), 700):
        assert project.send(*events[first : first + 700]).rejections == []
    found = judged(project, "Black")
    assert (found["value"], found["reference_value"]) == pytest.approx((0.2, 0.6))
    assert found["estimates"]["weighted"]["ratio"] == pytest.approx(0.35 / 0.45)
    assert (found["status"], found["effective_size"]) == ("breach", pytest.approx(400))
    black, white = project.groups("race")
    assert (black["size"], black["selected"], black["estimator"]) == (1000, 200, "linear")
    assert (black["values"]["apr"]["mean"], white["values"]["apr"]["mean"]) == pytest.approx((8, 7))
    assert 'estimator="linear"' in gauges(project)


@pytest.mark.each_store
def test_erasure_and_expiry_cover_probabilities(project):
    project.configure(LENDING | {"label_wait": "1d"}, retention="30d")
    project.policy(BY_RACE)
    p, packed = {"w": 0.7311, "b": 0.2689}, b"13f06ab5a"
    project.send({"subject": "s", "p": p}, {"id": 1, "subject": "s", "score": 0.7, "apr": 3})
    assert packed in contents(project)
    project.workspace.erase(None, None, "s", NOW)
    assert packed not in contents(project)

    def sums():
        return project.full_counts().probabilities

    assert not sums()[:, 3:].any()
    project.send({"id": 2, "score": 0.7, "p": p})
    project.expire(3 * DAY)
    scrub(project.store.database)
    assert (packed in contents(project), sums()[:, 3:].any()) == (False, True)
    project.expire(40 * DAY)
    assert not len(sums())


def test_rejected_probabilities_trip_the_guard(project):
    project.configure(LENDING)
    project.policy(BY_RACE | {"min_ratio": 0.1})
    project.send(*(decision | {"p": p} for decision, p in applicants()))
    assert judged(project, "Black")["status"] == "ok"
    project.send(*({"id": n, "decision": 0, "p": {"w": 0.1, "b": 0.7}} for n in range(50)))
    assert "had their probabilities rejected" in judged(project, "Black")["reason"]


def test_silence_is_read_as_a_label_in_estimates_too(project):
    project.configure(LENDING | {"unlabelled": {"after": "2d", "label": 1, "among": "positive"}})
    project.policy(BY_RACE | {"metric": "precision", "delay": "2d"})
    old = [(decision | {"time": NOW - 3 * DAY}, p) for decision, p in applicants()]
    project.send(
        *(d | {"p": p} | ({"label": 0} if n % 10 == 0 else {}) for n, (d, p) in enumerate(old))
    )
    assert judged(project, "Black")["value"] == pytest.approx(0.9)


def scored(sex, days_ago, tilt=0, meaning=1, labelled=True, size=3000):
    chance = np.random.default_rng([days_ago, ord(sex)])
    scores = chance.beta(2 + tilt, 3, size).round(1)
    labels = (chance.random(size) < scores**meaning).tolist()
    return [
        {"id": f"{sex}{days_ago} {n}", "time": NOW - days_ago * DAY, "sex": sex, "score": score}
        | ({"label": labels[n]} if labelled else {})
        for n, score in enumerate(scores.tolist())
    ]


def test_an_estimate_alerts_before_the_labels_and_says_what_it_is(project):
    project.policy(LEARNT)
    truth = scored("F", 1, tilt=2)
    project.send(*scored("F", 40), *scored("M", 40), *scored("M", 1, labelled=False))
    # The first labels to come are all of one kind, and must change nothing.
    project.send(*({k: v for k, v in e.items() if v or k != "label"} for e in truth))
    found, negatives = judged(project, "F"), [e["score"] >= 0.5 for e in truth if not e["label"]]
    assert (found["status"], found["estimated"]) == ("breach", True)
    assert found["value"] == pytest.approx(np.mean(negatives), abs=0.03)
    summary, lead = project.alerts()[0]["summary"], gap_sentence(from_record(found))
    assert "expected negative outcomes" in summary
    assert "is estimated to have been at a disadvantage" in lead
    for text in (summary, lead):
        assert "This is an estimate from scores" in text
        assert "label" not in text
    rates = [line for line in gauges(project).splitlines() if 'metric="fpr"' in line]
    assert all('estimated="true"' in line for line in rates if "fairgauge_limit" not in line)
    period, bundle = ("--from", "2026-02-20", "--to", "2026-03-03"), project.folder / "bundle"
    assert project.run("report", *period, "--bundle", bundle).status == 0
    assert (
        "The estimated false positive rate of the F group" in (bundle / "report.html").read_text()
    )
    assert run("verify", bundle).status == 0


def test_an_estimate_that_has_been_wrong_turns_unknown(project):
    project.policy(LEARNT)
    later = scored("F", 20, meaning=0.4)
    project.send(*scored("F", 40), *scored("M", 40), *({**e, "label": None} for e in later))
    project.send(*scored("F", 1, labelled=False), *scored("M", 1, labelled=False))
    assert judged(project, "F")["status"] == "ok"
    project.send(*later)
    assert "the estimate has been wrong" in judged(project, "F")["reason"]


def test_retention_spares_the_learning_period(project):
    project.configure(retention="10d")
    project.policy(LEARNT | {"estimate_labels": {"from": "2026-01-15", "to": "2026-01-25"}})
    project.send(*(e for sex in "FM" for e in scored(sex, 40) + scored(sex, 1, labelled=False)))
    project.expire(2 * DAY)
    assert judged(project, "F")["status"] == "ok"


def nights(project, count, women=130):
    for night in range(count):
        project.send(
            *(
                {"id": f"{night}{sex}{n}", "subject": f"{sex}{n}", "sex": sex}
                | {"decision": int(n < rate * size), "time": NOW - night * DAY - HOUR}
                for sex, size, rate in (("F", women, 0.3), ("M", 130, 0.46))
                for n in range(size)
            )
        )


def test_the_same_people_every_night_are_one_small_sample(project):
    project.policy({"window": "30d", "min_ratio": 0.8, "evidence": None})
    nights(project, 20)
    assert judged(project, "F")["status"] == "breach"
    assert "Set models.hiring.rescored_every" in project.run("status").out
    project.configure({"rescored_every": "1d"})
    found = judged(project, "F")
    assert (found["status"], found["size"], found["effective_size"]) == ("watch", 2600, 130)
    assert found["interval"][1] > 0.85
    assert project.workspace.status(None, NOW)["notices"] == []


def test_a_few_people_do_not_become_enough_by_coming_back(project):
    project.configure({"rescored_every": "1d"})
    project.policy({"window": "30d", "min_ratio": 0.5})
    nights(project, 20, women=6)
    assert "120, which say as much as 6 would" in judged(project, "F")["reason"]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"where": {"race": "Black"}}, "it can only be in `by`"),
        ({"control_for": ["race"]}, "it can only be in `by`"),
        ({"by": ["race"], "metric": "auc"}, "needs recorded groups"),
        (LEARNT | {"metric": "selection_rate"}, "is for rates that need labels"),
        (LEARNT | {"estimate_labels": {"window": "20d"}}, "delay"),
    ],
)
def test_rules_check_refuses_what_cannot_be_estimated(project, rule, words):
    project.configure(LENDING)
    project.policy(rule)
    assert words in project.run("rules", "check").err
