"""The explanation of an alert about a new version: since when, and what else could be the cause."""

from collections.abc import Iterator

import numpy as np

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period
from fairgauge.measure.mixes import mixes_differ
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.wording import capitalized, format_moment, name_version
from fairgauge.policy.explain.history import History
from fairgauge.policy.explain.sampling import sample_of
from fairgauge.policy.measurement.measurement import Measurement


def rollout_in_words(
    measurement: Measurement, history: History, finding: Finding, most_rows: int
) -> str:
    """When the new version began, and what is known of how the traffic was split."""
    rollout = finding.rollout
    assert rollout is not None and finding.baseline is not None and finding.baseline.period
    new, old = name_version(finding.segment[MODEL_VERSION]), name_version(rollout.previous_version)
    since = format_moment(rollout.since)
    sentences = [f"{new} began to decide around {since}, and is held against {old}"]
    if not rollout.is_order_known:
        sentences = [f"{new} and {old} have both been deciding since {since} or earlier"]
    if not rollout.is_side_by_side:
        sentences.append(
            "they did not serve side by side, so whatever else changed at that time could be the "
            "cause"
        )
    if uneven := [*_uneven(measurement, history, finding, finding.baseline.period, most_rows)]:
        sentences.append(
            f"they served different mixes of {' and '.join(uneven)}, beyond chance, so who was "
            "served may be the cause, and not the version"
        )
        rule = measurement.rule
        if controls := [name for name in uneven if name not in (*finding.by, *rule.control_for)]:
            sentences.append(f"`control_for: [{', '.join(controls)}]` would compare like with like")
    sentences.append(
        "this shows the version to be the cause only if traffic was split at random: people who "
        "differ in a way that is not recorded cannot be told from a version that treats them worse"
    )
    return " ".join(f"{capitalized(sentence)}." for sentence in sentences)


def _uneven(
    measurement: Measurement, history: History, finding: Finding, window: Period, most_rows: int
) -> Iterator[str]:
    """The recorded attributes in whose mix the two versions differ, in the finding's segment."""
    assert finding.rollout is not None
    rule, model = measurement.rule, measurement.model
    versions = finding.segment[MODEL_VERSION], finding.rollout.previous_version
    where = rule.where | {name: (value,) for name, value in finding.segment.items()}
    names = [n for n in measurement.recorded_attributes([*model.attributes]) if n not in rule.each]
    periods = sample_of(history, ["outcomes"], window, model.bucket, most_rows)
    counts = history.read([frozenset((*where, name)) for name in names], ["outcomes"], periods)
    of_versions = [
        Measurement.without_rule(model, where=where | {MODEL_VERSION: (version,)})
        for version in versions
    ]
    for name in names:
        figures = (of_version.figures(counts, [name], *window) for of_version in of_versions)
        people = [dict(zip(each.groups, each.people.tolist(), strict=True)) for each in figures]
        values = [*(people[0] | people[1])]
        new, old = (np.array([of.get(value, 0) for value in values], np.int64) for of in people)
        if mixes_differ(new, old, finding.design_effect or 1):
            yield name
