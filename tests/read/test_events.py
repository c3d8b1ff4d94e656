"""What events mean, from JSON through to the stored counts."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgauge.base.times import parse_time
from fairgauge.counts.score_bins import bin_edges, coarse_bin, score_bin
from support.project import DAY, NOW, confusion

pytestmark = pytest.mark.each_store


def reasons(receipt):
    return [rejection.reason for rejection in receipt.rejections]


def test_fields_can_be_mapped_to_paths_and_an_id_made_of_several(project):
    fields = {"id": ["shop", "n"], "score": "out.p.1", "label": "truth.y"}
    project.configure({"fields": fields, "attributes": {"sex": {"field": "who.gender"}}})
    receipt = project.send(
        {"shop": "a,b", "n": 17, "out": {"p": [0.5, 0.5]}, "who": {"gender": "F"}},
        {"shop": "a", "n": "b,17", "out": {"p": [0.6, 0.4]}, "who.gender": "M"},
        {"shop": "a,b", "n": "17", "truth": {"y": "Yes"}},
        {"shop": "a", "out": {"p": [0, 1]}},
    )
    assert confusion(project.groups("sex"), "sex") == {"F": (0, 0, 0, 1), "M": (0, 0, 0, 0)}
    assert reasons(receipt) == ["no id in 'n'"]


def test_group_values_match_loosely_and_the_rest_are_unknown_or_overflow(project):
    project.configure({"attributes": {"sex": {"aliases": {"F": "Female"}, "max_values": 4}}})
    values = ["female", " f ", "FEMALE", "Zo\u00eb", "zoe\u0308", 1, "1.0", True, "TRUE", "x", "y"]
    values += [None, "", "Unknown", math.nan]
    project.send(*({"id": n, "decision": 1, "sex": value} for n, value in enumerate(values)))
    assert project.sizes("sex") == {
        "Female": 3, "Zo\u00eb": 2, "1": 2, "true": 2, "(overflow)": 2, "(unknown)": 4,
    }  # fmt: skip


def test_a_bin_holds_its_lower_edge(project):
    project.configure({"attributes": {"age": {"bins": [25, 40]}}})
    ages = [24.9, 25, "39", 40, "NA", "old"]
    receipt = project.send(*({"id": n, "score": 1, "age": age} for n, age in enumerate(ages)))
    assert [*project.sizes("age").items()] == [
        ("<25", 1),
        ("25-40", 2),
        (">=40", 1),
        ("(unknown)", 2),
    ]
    assert reasons(receipt) == ["age 'old' is not a finite number (the rest of the event was kept)"]


def test_attributes_that_share_a_value_are_kept_apart(project):
    project.send({"id": 1, "score": 1, "sex": "Other"}, {"id": 2, "score": 1, "race": "OTHER"})
    assert project.sizes("sex") == {"Other": 1, "(unknown)": 1}
    assert project.sizes("race") == {"OTHER": 1, "(unknown)": 1}


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-01T09:30:00Z",
        "2026-03-01 09:30",
        "2026-03-01t04:30:00-05:00",
        1772357400,
        "1772357400000",
    ],
)
def test_times_in_every_stated_form(time):
    assert parse_time(time) == 1772357400


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"decision": "approve"}, "decision 'approve' is not 1/0"),
        ({"decision": -1}, "decision_values"),
        ({"decision": 0.83}, "decision '0.83' is not"),
        ({"score": math.nan}, "score 'NaN' is not a finite number"),
        ({"score": -math.inf}, "not a finite number"),
        ({"score": 10**400}, "score is longer than 256"),
        ({"score": [1]}, "score a list is not"),
        ({"score": 1, "time": NOW + 3601}, "more than 1 hour ahead"),
        ({"score": 1, "time": "03/04/2026"}, "time '03/04/2026' is not a time"),
        ({"score": 1, "time": 46000}, "is not a time"),
        ({"score": 1, "model": "hireing"}, "did you mean 'hiring'?"),
        ({"score": 1, "id": None}, "no id"),
        ({"score": 1, "id": "a\0"}, "NUL"),
        ({"score": 1, "sex": "x" * 257}, "sex is longer than 256"),
        ({"label": 2}, "label_values"),
        ({"prediction": 1}, "no decision, score, label or attribute"),
    ],
)
def test_what_cannot_be_read_is_rejected_by_name_and_never_guessed(project, event, reason):
    receipt = project.send({"id": "a"} | event, {"id": "b", "decision": 1})
    assert [reason in found for found in reasons(receipt)] == [True]
    assert [(group["size"], group["selected"]) for group in project.groups()] == [(1, 1)]
    assert project.store.health.totals()["", "rejected"] == 1


def test_an_unreadable_subject_does_not_cost_the_decision(project):
    receipt = project.send({"id": 1, "score": 1, "subject": "Re: " * 100})
    assert (receipt.accepted, reasons(receipt)[0][:22]) == (1, "subject is longer than")


def test_scores_without_a_threshold_ask_for_one(project):
    project.configure(models={"hiring": {}})
    assert "set a threshold" in reasons(project.send({"id": 1, "score": 0.7}))[0]


def test_own_values_replace_the_usual_ones_where_they_disagree(project):
    project.configure(
        {
            "decision_values": {"positive": ["approve"], "negative": ["deny"]},
            "label_values": {"positive": [2], "negative": [1]},
        }
    )
    pairs = [("Approve", 2), ("DENY", 1.0), (1, 1), ("deny", 0)]
    receipt = project.send(
        *({"id": n, "decision": d, "label": y} for n, (d, y) in enumerate(pairs))
    )
    (group,) = project.groups()
    assert [group[key] for key in ("size", "tp", "tn", "fp", "fn")] == [4, 1, 1, 1, 0]
    assert [(r.position, r.partial) for r in receipt.rejections] == [(3, True)]


def test_a_label_that_is_not_known_yet_is_no_fault(project):
    labels = [None, "", "NA", math.nan]
    events = [{"id": n, "decision": 0, "label": label} for n, label in enumerate(labels)]
    receipt = project.send(*events, {"id": 0, "label": None})
    assert (receipt.rejections, project.groups()[0]["labelled"]) == ([], 0)


def test_a_repeated_decision_is_ignored_and_a_different_one_is_a_conflict(project):
    project.send({"id": 17, "decision": 1, "score": 0.1})
    project.now += DAY
    receipt = project.send({"id": "17", "decision": 1, "score": 0.1}, {"id": 17.0, "decision": 0})
    assert (receipt.accepted, receipt.duplicates, receipt.conflicts) == (0, 2, 1)
    assert [(group["size"], group["selected"]) for group in project.groups()] == [(1, 1)]


def test_a_late_label_counts_in_the_bucket_of_its_decision(project):
    project.send({"id": 1, "label": 0, "label_time": "2026-02-01"})
    assert (project.groups(), project.store.health.feeds()["hiring"].waiting) == ([], 1)
    project.send({"id": 1, "decision": 1, "time": "2025-06-01T10:59:59Z"})
    project.send({"id": 1, "label": 1, "label_time": "2026-02-02"})
    project.send({"id": 1, "label": 0, "label_time": "2026-01-15"})
    counts = project.full_counts()
    assert counts.outcomes.tolist() == [[parse_time("2025-06-01T10:00"), 0, 0, 0, 0, 0, 1, 0, 0]]
    assert project.store.health.feeds()["hiring"].waiting == 0


def test_silence_is_read_as_a_label_until_a_real_one_comes(project):
    project.configure({"unlabelled": {"after": "30d", "label": 0, "among": "positive"}})
    ages = [(1, 31), (1, 31), (0, 31), (1, 29)]
    project.send(
        *({"id": n, "decision": d, "time": NOW - age * DAY} for n, (d, age) in enumerate(ages))
    )
    project.policy({"metric": "precision", "by": None, "window": "60d"})
    project.evaluate()
    assert project.workspace.status(None, NOW)["verdicts"][0]["counts"]["fp"] == 2
    project.send({"id": 0, "label": 1})
    assert [project.groups()[0][key] for key in ("size", "labelled", "tp", "fp")] == [4, 2, 1, 1]


@given(st.floats(-1e8, 1e8) | st.integers(-2000, 2000).map(lambda n: n / 200) | st.floats(0, 1))
def test_a_score_lies_in_its_bin_and_that_in_its_coarse_bin(score):
    index = score_bin(score)
    low, high = bin_edges(index)
    assert low - 1e-8 * max(1, abs(score)) <= score < high
    assert score_bin(low) == index
    coarse_low, coarse_high = bin_edges(coarse_bin(index))
    assert coarse_low <= low < high <= coarse_high


def test_the_numbers_of_the_bins_never_change():
    bins = {-3: -40, -0.01: -1, 0: 1000, 0.002: 1054, 0.03: 1072, 0.35: 1106, 0.999: 1193, 640: 254}
    assert {score: score_bin(score) for score in bins} == bins
    assert [coarse_bin(score_bin(score)) for score in (0.002, 0.35, 0.999)] == [0, 7, 19]


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9)
    | st.sampled_from(["0001-01-01T00:00+01:00", "9999-12-31", "\ud800", "1e999"])
    | st.sampled_from(["\u0663", 10**30]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("sex"), inner),
    max_leaves=3,
)  # fmt: skip
KEYS = ["id", "model", "model_version", "time", "score", "decision", "label", "label_time", "sex"]
KEYS += ["subject"]
odd_events = st.dictionaries(st.sampled_from([*KEYS, "age", "attributes"]), anything, max_size=2)


@given(
    st.lists(odd_events.map({"id": "a", "score": 1, "label": 1}.__or__) | st.binary(), max_size=20)
)
def test_every_message_is_accounted_for_whatever_it_holds(project, events):
    project.configure({"attributes": {"sex": {}, "age": {"bins": [30]}}})
    receipt = project.send(*events)
    rejected = sum(not rejection.partial for rejection in receipt.rejections)
    assert receipt.accepted + receipt.duplicates + rejected == len(events)
