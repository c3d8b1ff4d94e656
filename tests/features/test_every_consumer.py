"""Every feature of a rule, in every place that shows it: it agrees with the verdict, or refuses.

`support/features.py` has the data. To add a feature, name it in `FEATURES`; to add a consumer,
write a function under `@consumer`. A refusal that is not in `REFUSALS` fails, and so does one that
is listed there and has ended.
"""

import hashlib
import json
import math
import re
import shutil
import threading
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from unittest import mock

import httpx
import numpy as np
import pytest
from matplotlib.axes import Axes
from pytest import approx

from fairgauge.notify.gauges import exposition
from fairgauge.service.http.server import open_service
from fairgauge.workspace import reporting
from fairgauge.workspace.group_sizes import advise
from support import by_hand
from support.features import (
    BASELINE_END,
    DECOY,
    ONSET,
    START,
    WINDOW,
    WINDOW_END,
    WINDOW_START,
    Feature,
    day,
)
from support.project import DAY, Project, run
from support.servers import samples

FEATURES = [
    "rate",
    "tpr",
    "auc",
    "mean",
    "error",
    "class",
    "top",
    "override",
    "exposure",
    "rate + control",
    "mean + control",
    "class + control",
    "rate + probability",
    "mean + probability",
    "rate + probability + control",
    "tpr + estimated",
    "tpr + estimated + control",
    "tpr + estimated + probability",
    "rate + drift",
    "rate + drift + control",
    "scores + drift",
    "rate + each",
    "rate + each + probability",
    "tpr + delay",
    "tpr + delay + control",
]

_DRIFT = ["rate + drift", "rate + drift + control", "scores + drift"]
_NO_YES_OR_NO = [name for name in FEATURES if Feature(name).kind in ("mean", "error", "class")]
_BY_PROBABILITY = [name for name in FEATURES if "probability" in name and name not in _NO_YES_OR_NO]
REFUSALS = [
    ("explanation", "Only rates and means are explained", ["auc", "scores + drift"]),
    ("local_law_144", "need decisions of yes or no", _NO_YES_OR_NO),
    ("local_law_144", "inferred data", _BY_PROBABILITY),
    ("audit_by_options", "no effect without --rules overrides", ["override"]),
    ("audit_by_policy", "A drift rule compares two periods", _DRIFT),
    ("gate", "A drift rule compares two periods", _DRIFT),
]
"""A consumer, some words of its refusal, and the features that it refuses with them."""

CONSUMERS = {}
_FORESEEN = 0.06
"""How far an estimate from some thousand labels may lie from the true rate."""
BLACK, WHITE = {"race": "Black"}, {"race": "White"}


def consumer(check):
    CONSUMERS[check.__name__] = check
    return check


class RefusedError(Exception):
    """A consumer has said in words that it cannot show a feature."""


def answer(result):
    """A command's output, unless it was refused as bad input."""
    if result.status == 2:
        raise RefusedError(" ".join(result.err.split()))
    assert result.status == 0, result.err
    return result.out


class Scenario:
    """One feature's lender, with its history loaded and judged once."""

    def __init__(self, feature, folder):
        self.feature, self.folder = feature, folder
        self.project = project = Project(folder)
        project.now = START + feature.today * DAY
        project.configure(models={"loans": feature.model})
        project.policy(feature.rule)
        events = feature.logged(feature.rows).reset_index(names="id")
        assert not project.send(*json.loads(events.to_json(orient="records"))).rejections
        self.gauges = exposition(project.evaluate().fairness).decode()
        self.period = "--from", day(feature.today - WINDOW), "--to", day(feature.today)

    def ask(self, *arguments):
        return json.loads(answer(self.project.run(*arguments, "--format", "json")))

    def of_black(self, records):
        """The one verdict or alert that is about the harmed group."""
        subject = self.feature.segment, BLACK
        (record,) = (r for r in records if (r["segment"], r["group"]) == subject)
        return record

    @cached_property
    def verdict(self):
        return self.of_black(self.ask("status", "--at", day(self.feature.today))["verdicts"])

    @property
    def figure(self):
        """The figure that the limit is about."""
        return self.verdict[self.verdict["compared"]]

    @property
    def plain(self):
        """The verdict's figures without any control, which are each group's by itself."""
        return self.verdict.get("unadjusted") or self.verdict

    @cached_property
    def bundle(self):
        """The folder of the latest window's report, and the lines over time that were drawn."""
        with mock.patch.object(Axes, "plot", autospec=True, side_effect=Axes.plot) as plot:
            answer(self.project.run("report", *self.period, "--bundle", self.folder / "bundle"))
        lines = [
            (call.kwargs["label"], call.args[2])
            for call in plot.call_args_list
            if "label" in call.kwargs
            and any(isinstance(x, datetime) for x in np.ravel(call.args[1]))
        ]
        return self.folder / "bundle", lines

    def audit(self, *options, **more_columns):
        """The JSON of an audit of the log of the rule's window."""
        feature = self.feature
        log, days = feature.logged(feature.rows).assign(**more_columns), feature.rows["day"]
        window = log[days.between(WINDOW_START, WINDOW_END - 1)].dropna(axis="columns", how="all")
        window.to_csv(path := self.folder / "audited.csv", index=False)
        if feature.has("estimated"):
            log[days < BASELINE_END].to_csv(self.folder / "labelled.csv", index=False)
            options += "--estimate-labels", self.folder / "labelled.csv"
        return json.loads(answer(run("audit", path, *options, "--format", "json")))

    def assert_same_figures(self, other, *more, tolerance=1e-9):
        for key in ("value", "reference_value", "difference", "reference", *more):
            assert other[key] == approx(self.verdict[key], abs=tolerance), key
        for key in ("control_for", "estimator", "estimated"):
            assert other.get(key) == self.verdict.get(key), key


@pytest.fixture(scope="module", params=FEATURES)
def scenario(request, tmp_path_factory):
    scenario = Scenario(Feature(request.param), tmp_path_factory.mktemp("lender"))
    # Its reports are those of a model with many cells, which have a split for each grouping.
    with mock.patch.object(reporting, "FEW_CELLS", 0):
        yield scenario
    scenario.project.restart()


@consumer
def verdict(scenario):
    """It is a breach with the figure worked out by hand, and each wrong way gives another."""
    feature, verdict = scenario.feature, scenario.verdict
    window, earlier = feature.judged(feature.rows), feature.judged(feature.rows, 0, BASELINE_END)
    assert (verdict["status"], verdict["span"]) == ("breach", verdict["window"])
    if feature.kind == "scores":
        # The scores only fall, so the distance is the largest gap between the two distributions.
        now, before = (rows.query("race == 'Black'")["score"] for rows in (window, earlier))
        gaps = [(now <= cut).mean() - (before <= cut).mean() for cut in np.unique(now)]
        assert verdict["change"] == approx(max(gaps), abs=0.04)
        return

    def gap(rows, **changes):
        value, reference = feature.pair(rows, **changes)
        return value - reference

    tolerance = _FORESEEN if feature.has("estimated") else 1e-3
    stated = verdict["value"], verdict["reference_value"]
    assert stated == approx(feature.pair(window), abs=tolerance)
    baseline = gap(earlier) if feature.has("drift") else 0
    assert scenario.figure == approx(gap(window) - baseline, abs=1.5 * tolerance)

    wrong_ways = {
        "control": lambda: gap(window, control_for=None),
        "probability": lambda: gap(window, estimator="weighted"),
        "estimated": lambda: gap(earlier),
        "drift": lambda: scenario.figure,
        "each": lambda: gap(feature.rows.query(f"day >= {feature.today - WINDOW}")),
        "delay": lambda: gap(feature.judged(feature.rows, feature.today - WINDOW, feature.today)),
    }
    for trait, wrong_gap in wrong_ways.items():
        if feature.has(trait):
            assert wrong_gap() != approx(verdict["difference"], rel=0.15), trait
    if feature.has("control"):  # Without the control, the gap would seem to open on another day.
        stages = pairwise([0, DECOY, ONSET, WINDOW_END])
        gaps = [gap(feature.judged(feature.rows, *days), control_for=None) for days in stages]
        at_decoy, at_onset = np.abs(np.diff(gaps))
        assert at_decoy > at_onset


@consumer
def explanation(scenario):
    """The alert has the verdict's figures, began with the harm, and blames nothing innocent."""
    alert = scenario.of_black(scenario.ask("alerts", "list")["alerts"])
    scenario.assert_same_figures(alert["verdicts"][0], "status")
    explained = scenario.ask("alerts", "explain", alert["id"])
    if explained["began"] is None:
        raise RefusedError(explained["summary"])
    assert (explained["began"], explained["or_earlier"]) == (day(ONSET), False)
    # The harm is the same in merit everywhere, which in a rate can show more in one grade.
    assert all(c["attribute"] == "grade" and c["kind"] == "rate" for c in explained["causes"])


@consumer
def trend(scenario):
    """The harmed group's line ends at the verdict's figure."""
    words = ["Black", *scenario.feature.segment.values()]
    (line,) = (y for label, y in scenario.bundle[1] if all(word in label for word in words))
    assert line[-1] == approx(scenario.figure)


@consumer
def report(scenario):
    folder, _ = scenario.bundle
    reported = scenario.of_black(json.loads((folder / "findings.json").read_text())["verdicts"])
    scenario.assert_same_figures(reported, "status", "change", "from", "to")
    page = re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", (folder / "report.html").read_text())
    roundings = {f"{abs(scenario.figure):.{places}f}" for places in range(2, 7)}
    assert roundings & {*re.findall(r"\d+\.\d+", page)}


@consumer
def bundle(scenario):
    """It verifies, and stops doing so if the verdict's figure is forged, checksums and all."""
    folder, _ = scenario.bundle
    assert "verifies" in answer(run("verify", folder))

    forged = shutil.copytree(folder, folder.with_name("forged"))
    honest = (forged / "findings.json").read_bytes()
    findings = json.loads(honest)
    scenario.of_black(findings["verdicts"])[scenario.verdict["compared"]] *= 0.99
    (forged / "findings.json").write_bytes(false := json.dumps(findings).encode())
    digests = (hashlib.sha256(content).hexdigest() for content in (honest, false))
    (forged / "SHA256SUMS").write_text((forged / "SHA256SUMS").read_text().replace(*digests))
    assert "does not follow from the counts" in run("verify", forged).out


@consumer
def report_from_one_table(scenario):
    """A model with few cells has no splits, and the same figures."""
    folder, _ = scenario.bundle
    assert json.loads((folder / "bundle.json").read_text())["models"]["loans"]["splits"]
    from_splits = json.loads((folder / "findings.json").read_text())
    with mock.patch.object(reporting, "FEW_CELLS", math.inf):
        from_one = scenario.ask("report", *scenario.period)
    for key in ("groups", "verdicts", "unwatched"):
        assert rounded(from_one[key]) == rounded(from_splits[key])


def rounded(records):
    return json.loads(json.dumps(records), parse_float=lambda text: f"{float(text):.9g}")


@consumer
def local_law_144(scenario):
    """The law's rates are of all the period's decisions, with the groups that the verdict has."""
    feature = scenario.feature
    page = answer(scenario.project.run("report", *scenario.period, "--format", "ll144"))
    decided = feature.rows.query(f"day >= {feature.today - WINDOW}")
    rates = by_hand.of_groups(decided, {"metric": "selection_rate"})
    table = page[page.index("Race/ethnicity") : page.index("Intersectional")]
    text = " ".join(re.sub(r"<[^>]+>", " ", table).split())
    for race, (rate, _) in rates.items():
        row = re.search(rf"{race}\b[^%]*?([\d.]+)% \D*([\d.]+)", text)
        assert row, text
        assert (float(row[1]) / 100, float(row[2])) == approx(
            (rate, rate / max(rates.values()).value), abs=0.006
        )


def figure_of_group(feature, group):
    """The rule's figure in a group's record, as `/v1/groups` and an audit give it."""
    metric = feature.rule["metric"]
    if "of" in feature.rule:
        return group["values"]["apr"][metric]
    if "class" in feature.rule:
        return group["classes"]["approve"][metric]
    if metric == "refused_despite_passing":
        return 1 - group["selection_rate"]
    return group["scores"]["auc"] if metric == "auc" else group[metric]


def assert_groups_agree(scenario, groups, has_figure):
    feature = scenario.feature
    kept = feature.segment | feature.rule.get("where", {})
    black, white = (
        next(group for group in groups if group["group"] == kept | race) for race in (BLACK, WHITE)
    )
    assert black.get("estimator") == scenario.verdict.get("estimator")
    assert black["size"] == approx(scenario.verdict["counts"]["size"], abs=1)
    if feature.has("estimated"):  # These are counts, and no estimate passes for one.
        assert (black["labelled"], figure_of_group(feature, black)) == (0, None)
    elif has_figure:
        figures = figure_of_group(feature, black), figure_of_group(feature, white)
        assert figures == approx((scenario.plain["value"], scenario.plain["reference_value"]))


@consumer
def groups_route(scenario):
    scenario.project.restart()
    # The service judges the present, which would change the alerts of the original.
    copy = shutil.copytree(scenario.folder, scenario.folder.with_suffix(".served"))
    query = {key: scenario.verdict[key] for key in ("model", "from", "to")}
    by = ["race", *scenario.feature.segment, *scenario.feature.rule.get("where", ())]
    query |= {"by": by, "scores": "true"}
    with open_service(copy / "fairgauge.yaml") as service:
        thread = threading.Thread(target=service.run)
        thread.start()
        try:
            response = httpx.get(
                f"{service.url}/v1/groups", params=query, trust_env=False, timeout=30
            )
        finally:
            service.stop()
            thread.join()
    if response.status_code == 400:
        raise RefusedError(response.json()["error"])
    assert_groups_agree(scenario, response.json()["groups"], scenario.feature.kind != "scores")


@consumer
def gauges(scenario):
    feature, verdict = scenario.feature, scenario.verdict
    labels = {"group": "Black"}
    if feature.segment:
        labels["segment"] = "branch=north"
    if feature.has("probability"):
        labels["estimator"] = "linear"
    if feature.has("estimated"):
        labels["estimated"] = "true"
    expected = {"drift_change": verdict["change"], "disparity_difference": verdict["difference"]}
    if feature.has("control"):
        expected["unadjusted_difference"] = scenario.plain["difference"]
    if feature.kind != "scores":
        is_mean = feature.kind in ("mean", "error", "exposure")
        expected["group_mean" if is_mean else "group_rate"] = scenario.plain["value"]
    assert samples(scenario.gauges, "verdict", status="breach", **labels) == [1]
    for name, figure in expected.items():
        wanted = [] if figure is None else [approx(figure)]
        assert samples(scenario.gauges, name, **labels) == wanted, name


def _audit_tolerance(feature):
    """An audit sorts a file's scores into bins of its own."""
    return 0.005 if feature.kind == "auc" else 1e-9


@consumer
def audit_by_policy(scenario):
    project, feature = scenario.project, scenario.feature
    options = "--config", project.config, "--rules", project.rules
    audited = scenario.of_black(scenario.audit(*options)["verdicts"])
    scenario.assert_same_figures(audited, "status", tolerance=_audit_tolerance(feature))


@consumer
def audit_by_options(scenario):
    """The default audit has other limits, and no rule on AUC or drift, but the same figures."""
    feature = scenario.feature
    options = [*feature.audit_options, "--reference", "race=White"]
    if feature.has("control"):
        options += ["--control-for", "grade"]
    if feature.has("each"):
        options += ["--where", "branch=north"]
    audit = scenario.audit(*options)
    if feature.has("each"):  # The option `--where` stands in for the segment.
        for record in audit["verdicts"]:
            record["segment"] = feature.segment
        for record in audit["groups"]:
            record["group"] |= feature.segment
    assert_groups_agree(scenario, audit["groups"], has_figure=feature.kind not in ("auc", "scores"))
    if feature.kind not in ("auc", "scores"):
        wanted = [scenario.verdict.get(key) for key in ("metric", "class")]
        alike = [v for v in audit["verdicts"] if [v["metric"], v.get("class")] == wanted]
        scenario.assert_same_figures(scenario.of_black(alike))


@consumer
def gate(scenario):
    """Against a champion that does no harm, the model fails on the verdict's own figures."""
    feature, output = scenario.feature, scenario.feature.output
    current = feature.harmless_rows[output]
    options = "--rules", scenario.project.rules, "--champion", "current", "--max-change", 0.02
    if output == "rank":  # Rankings are gated by the scores that put them in order.
        ranked = "--score", "merit", "--per", "job", "--top-k", 6, "--favourable", "positive"
        columns = {"current": -current, "merit": -feature.rows["rank"]}
        audit = scenario.audit(*ranked, *feature.group_options, *options, **columns)
    else:
        audit = scenario.audit(*feature.audit_options, *options, current=current)
    gated = scenario.of_black(v for v in audit["verdicts"] if v.get("champion"))
    assert gated["status"] == "breach"
    scenario.assert_same_figures(gated, tolerance=_audit_tolerance(feature))
    same_applicants = feature.harmless_rows.assign(label=feature.rows["label"])
    before = gated["baseline"]["value"], gated["baseline"]["reference_value"]
    tolerance = _FORESEEN if feature.has("estimated") else 0.005
    assert before == approx(feature.pair(feature.judged(same_applicants)), abs=tolerance)


@consumer
def group_sizes(scenario):
    """`rules check` has the group's size as the evaluator counts it, in an average window."""
    workspace, now = scenario.project.workspace, scenario.project.now
    (policy,) = workspace.policies(now)
    rule, subject = policy.rules[0], scenario.feature.segment | BLACK
    assert advise(workspace, rule, "loans", now).outlook.small_groups == []

    all_days = rule.model_copy(update={"window": WINDOW_END * DAY})
    (assessment,) = workspace.assess([policy.model_copy(update={"rules": [all_days]})], now, now)
    (reading,) = (v.window for v in assessment.verdicts() if v.segment | v.group == subject)
    size = (
        (reading.unadjusted or reading).estimate.size * rule.window / (reading.end - reading.start)
    )
    demanding = rule.model_copy(update={"min_group_size": int(2 * size)})
    named = advise(workspace, demanding, "loans", now).outlook.small_groups
    (black,) = (group for group in named if group.subject == subject)
    assert black.is_never_judged
    assert black.size == approx(size, rel=0.05)


@pytest.mark.parametrize("name", CONSUMERS)
def test_a_consumer_agrees_with_the_verdict_or_refuses_in_words(scenario, name):
    refusals = {(by, feature): words for by, words, features in REFUSALS for feature in features}
    if words := refusals.get((name, scenario.feature.name)):
        with pytest.raises(RefusedError, match=words):
            CONSUMERS[name](scenario)
    else:
        CONSUMERS[name](scenario)
