"""Any order, batching and repetition gives what pandas and scikit-learn compute naively."""

import statistics
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from fairgauge.counts.families import COLUMNS
from fairgauge.counts.score_bins import score_bin
from fairgauge.read.events.records import Posted, RecordReader
from support.project import HOUR, NOW, Project

times = st.integers(0, 3).map(lambda hours: NOW - hours * HOUR)
attributes = st.fixed_dictionaries(
    {"sex": st.sampled_from(["f", "m", None]), "race": st.sampled_from(["a", "b", "c", None])}
)
label = st.fixed_dictionaries(
    {"label": st.sampled_from([0, 1, None])}, optional={"label_time": times}
)
decision = st.fixed_dictionaries(
    {"score": st.sampled_from([0.1, 0.5, 0.9]), "model_version": st.sampled_from(["1", "2"])}
)


@st.composite
def arrivals(draw, events):
    """The events were sent in their order. Some come twice, and any may be held up."""
    sendings = [Posted([event], "test", NOW + 1 + n) for n, event in enumerate(events)]
    repeats = draw(st.lists(st.sampled_from(sendings), max_size=10))
    return draw(st.permutations(sendings + repeats))


def deliver(project, sendings, size):
    reader = RecordReader(project.workspace.config.models)
    for first in range(0, len(sendings), size):
        project.store.intake.commit(reader.read_requests(sendings[first : first + size]), NOW)


@st.composite
def streams(draw):
    events = []
    for id_ in range(draw(st.integers(1, 8))):
        parts = draw(st.lists(label | attributes, max_size=5))
        if id_ == 0 or draw(st.integers(0, 9)):
            parts.append(
                draw(decision) | draw(attributes | st.just({})) | draw(label | st.just({}))
            )
        events += [{"id": id_, "time": draw(times), **part} for part in parts]
    return events, draw(arrivals(events)), draw(st.integers(1, 12))


def naive(events):
    columns = ["id", "time", "score", "model_version", "sex", "race", "label", "label_time"]
    frame = pd.DataFrame(events, columns=columns)
    frame["label_time"] = frame["label_time"].fillna(frame["time"])
    joined = frame.dropna(subset="score").set_index("id")[["time", "score", "model_version"]]
    for name, order in (("sex", "time"), ("race", "time"), ("label", "label_time")):
        in_order = frame.dropna(subset=name).sort_values(order, kind="stable")
        latest = in_order.groupby("id")[name].last()
        joined[name] = latest.astype(object)
    return joined.fillna({"sex": "(unknown)", "race": "(unknown)"})


@pytest.mark.each_store
@settings(max_examples=80)
@given(streams())
def test_the_counts_do_not_depend_on_how_events_arrive(new_store, stream):
    events, arriving, size = stream
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), new_store())
        deliver(project, arriving, size)
        groups = project.groups("model_version", "race", "sex")
        stored = project.full_counts()
        project.restart()

    expected = naive(events)
    cells = dict(list(expected.groupby(["model_version", "race", "sex"])))
    assert {tuple(group["group"].values()) for group in groups} == cells.keys()
    for group in groups:
        rows = cells[tuple(group["group"].values())]
        assert (group["size"], group["selected"]) == (len(rows), (rows["score"] >= 0.5).sum())
        rows = rows.dropna(subset="label")
        assert group["labelled"] == len(rows)
        if len(rows):
            truth, decided = rows["label"].astype(int), (rows["score"] >= 0.5).astype(int)
            matrix = metrics.confusion_matrix(truth, decided, labels=[0, 1]).ravel().tolist()
            assert [group[key] for key in ("tn", "fp", "fn", "tp")] == matrix
            assert group["accuracy"] == pytest.approx((truth == decided).mean())

    scores = pd.DataFrame(stored.scores, columns=COLUMNS["scores"])
    scores["sex"] = [dict(stored.cells[cell]).get("sex", "(unknown)") for cell in scores["cell"]]
    found = scores[scores["n"] != 0].groupby(["bucket", "sex", "bin"])["n"].sum()
    keys = [expected["time"] // HOUR * HOUR, "sex", expected["score"].map(score_bin)]
    assert found.to_dict() == expected.groupby(keys).size().to_dict()
    positive = scores[scores["label_1"] != 0].groupby(["bucket", "sex", "bin"])["label_1"].sum()
    labelled = expected.assign(n=expected["label"] == 1).groupby(keys)["n"].sum()
    assert positive.to_dict() == labelled[labelled > 0].to_dict()


numbers = st.sampled_from([1e9 - 1, 1e9, 1e9 + 1, 1e9 + 0.25, -0.1])
classes = st.sampled_from(["a", "b", "c"])
late = st.fixed_dictionaries({"sold": numbers, "label_time": times}, optional={"label": classes})


@st.composite
def priced_streams(draw):
    events = []
    for id_ in range(draw(st.integers(1, 8))):
        first = {"decision": draw(classes), "price": draw(numbers), "sex": "f"}
        parts = [first, *draw(st.lists(late | attributes, max_size=4))]
        events += [{"id": id_, "time": draw(times), **part} for part in parts]
    return events, draw(arrivals(events)), draw(st.integers(1, 12))


@pytest.mark.each_store
@settings(max_examples=50)
@given(priced_streams())
def test_nor_do_the_sums_of_values_and_classes(new_store, stream):
    events, arriving, size = stream
    model = {"threshold": None, "classes": ["a", "b", "c"], "values": {"price": {"actual": "sold"}}}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), new_store())
        project.configure(model)
        # One more decision is taken out again, which must leave no trace in the sums.
        project.send({"id": "x", "decision": "a", "price": 1e13 / 3, "sold": 0.1, "sex": "f"})
        deliver(project, arriving, size)
        project.workspace.erase(None, "x", None, project.now)
        groups = project.groups("sex")
        project.restart()

    frame = pd.DataFrame(events).reindex(columns=[*events[0], "sold", "label", "label_time"])
    joined = frame.dropna(subset="price").set_index("id")[["decision", "price"]]
    for name, order in (("sex", "time"), ("sold", "label_time"), ("label", "label_time")):
        in_order = frame.dropna(subset=name).sort_values(order, kind="stable")
        latest = in_order.groupby("id")[name].last()
        joined[name] = latest
    assert len(groups) == joined["sex"].nunique()
    for group, (_, rows) in zip(groups, joined.groupby("sex"), strict=True):
        found, errors = group["values"]["price"], (rows["price"] - rows["sold"]).dropna()
        assert (found["count"], found["actuals"]) == (len(rows), len(errors))
        assert found["mean"] == pytest.approx(rows["price"].mean(), rel=1e-12)
        if len(rows) > 1:
            assert found["sd"] == pytest.approx(statistics.stdev(rows["price"]), rel=1e-9)
        if len(errors):
            assert found["mean_absolute_error"] == pytest.approx(errors.abs().mean(), rel=1e-9)
        for name, own in group["classes"].items():
            decided = rows["decision"] == name
            right = decided.sum(), (decided & (rows["label"] == name)).sum()
            assert (own["selected"], own["tp"]) == right
