"""Every series that /metrics can hold. The table in docs/gauges.md is made from this."""

from typing import Literal, NamedTuple

PREFIX = "fairgauge_"


class Series(NamedTuple):
    """A metric's labels in order, its help text and its type."""

    labels: tuple[str, ...]
    help: str
    kind: Literal["gauge", "counter"] = "gauge"


_GROUP = ("model", "segment", "by", "group", "window", "delay")
_VERDICT = ("policy", "rule", *_GROUP, "metric")
OPTIONAL = ("class", "of", "estimated", "estimator")
"""Labels that come last, and that a series has only where they apply."""
_FIGURE = (*_VERDICT, *OPTIONAL)

CATALOGUE = {
    "group_decisions": Series(_GROUP, "Decisions in the window."),
    "group_outcomes": Series(
        (*_GROUP, "outcome", "class"), "Labelled decisions in the window: tp, fp, tn or fn."
    ),
    "group_rate": Series(
        (*_GROUP, "metric", *OPTIONAL),
        "A rate or an AUC that some rule reads. Absent while it is undefined.",
    ),
    "group_mean": Series(
        (*_GROUP, "metric", *OPTIONAL), "The same for a mean, a mean error or exposure."
    ),
    "disparity_ratio": Series(_FIGURE, "The group's rate or mean over the reference's."),
    "disparity_difference": Series(_FIGURE, "The group's rate or mean minus the reference's."),
    "disparity_standardized_difference": Series(
        _FIGURE, "The gap in means, in everyone's standard deviations."
    ),
    "unadjusted_ratio": Series(_FIGURE, "For a rule with control_for, the ratio without it."),
    "unadjusted_difference": Series(_FIGURE, "The same for the difference."),
    "drift_change": Series(_FIGURE, "How far the gap or value has moved from the baseline."),
    "limit": Series(
        ("policy", "rule", "model", "metric", "kind"),
        "A limit in force. The kind is its key, such as min_ratio.",
    ),
    "verdict": Series(
        (*_VERDICT, "status", *OPTIONAL), "1 for the present status: ok, watch, breach or unknown."
    ),
    "checks": Series(
        ("policy", "rule", "model", "by", "status"),
        "Verdicts that could have failed, left out or not. A reference's own ok is not one.",
    ),
    "alert_firing": Series(
        ("policy", "rule", "model", "segment", "by", "group", "kind", "severity", "excepted"),
        "1 while an alert fires.",
    ),
    "verdicts_left_out": Series(
        ("policy", "rule", "model", "by", "status"),
        "Verdicts with no series because of max_series_per_rule. Absent while there are none.",
    ),
    "alerts_left_out": Series(
        ("policy", "rule", "model", "by", "severity"), "The same for firing alerts."
    ),
    "policy_info": Series(("policy", "version"), "1 for each policy version in force."),
    "events_total": Series(
        ("model", "result"),
        "Events by result: accepted, duplicate, rejected, or kept_out by an erasure or a "
        "retraction. Rejected events have no model.",
        "counter",
    ),
    "ledger_rows": Series(
        ("model", "entry"), "Rows so far: arrived, which is counted + repeats + waiting + lost."
    ),
    "unconfigured_rows": Series(("model",), "Rows that named a model which is not configured."),
    "denied_requests_total": Series(
        ("needs",), "Requests with no token that may read, write or act.", "counter"
    ),
    "rejected_parts_total": Series(
        (), "Events that were kept without an unreadable label, score or attribute.", "counter"
    ),
    "subject_records_total": Series((), "Subject records read.", "counter"),
    "conflicts_total": Series(
        ("model",), "Repeated decisions that differed from the first.", "counter"
    ),
    "waiting_parts": Series(("model",), "Ids with a label or attributes but no decision yet."),
    "unmatched_labels_total": Series(
        ("model",), "Ids dropped after label_wait because no decision came.", "counter"
    ),
    "last_event_timestamp_seconds": Series(
        ("model",), "The newest decision's own time. Labels and late arrivals do not move it."
    ),
    "allowed_silence_seconds": Series(
        ("model",), "How old the newest decision may get: learnt, or expect_decisions_every."
    ),
    "last_evaluation_timestamp_seconds": Series((), "When the rules were last evaluated."),
    "evaluation_duration_seconds": Series((), "How long that took."),
    "leader": Series((), "1 on the replica that evaluates and notifies."),
    "rules_reload_success": Series((), "0 while the policy files on disk are being refused."),
    "config_reload_success": Series((), "0 while the configuration on disk is being refused."),
    "store_writable": Series((), "0 while this replica's writes to the store fail or hang."),
    "commits_lost_timestamp_seconds": Series(
        (), "When the database was last found to have lost commits. Absent if it never was."
    ),
    "kafka_connected": Series((), "1 while the reader is in its group and the broker answers."),
    "kafka_caught_up_timestamp_seconds": Series(
        (), "Everything that the topics held at this time has been counted."
    ),
    "kafka_progress_timestamp_seconds": Series(
        ("topic", "partition"), "When the partition last advanced, or had nothing left to read."
    ),
    "kafka_topic_readable": Series(("topic",), "0 while the topic is missing or is denied."),
    "consumer_lag_messages": Series(("topic", "partition"), "Messages not yet read."),
    "source_info": Series(("source", "kind"), "1 for each polled table or folder."),
    "source_feeds": Series(("source", "model"), "1 for each model that a source names or has fed."),
    "source_readable": Series(
        ("source",), "0 while its polls fail or hang. Absent until one has had a result."
    ),
    "source_caught_up_timestamp_seconds": Series(
        ("source",), "All that it held at this time is counted. Absent until its first load ends."
    ),
    "source_usual_lag_seconds": Series(
        ("source",), "How old that time gets when all is well: every, and a folder's settling."
    ),
    "source_last_success_timestamp_seconds": Series(
        ("source",), "When a poll last ended without an error."
    ),
    "source_items": Series(("source", "state"), "Its rows or files in each notable state."),
    "notifications_waiting": Series(("receiver",), "Messages not yet delivered."),
    "notifications_failed": Series(("receiver",), "Messages that were refused for good."),
    "notification_oldest_waiting_timestamp_seconds": Series(
        ("receiver",), "When the oldest undelivered message was queued."
    ),
    "build_info": Series(("version",), "1, with fairgauge's version."),
}
