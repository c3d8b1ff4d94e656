"""The three questions that an `ok` must answer with a yes, and the guards that ask them.

Label coverage is not among them: it is asked of each group, in `Comparison`.
"""

from fairgauge.policy.evaluate.guards import (
    complete,
    current,
    direction,
    flowing,
    groups,
    learning,
    paired,
    recommended,
    regressed,
    still_lost,
    unread,
    versions,
    weighted,
)
from fairgauge.policy.evaluate.guards.trips import Guard

IS_IT_COMPLETE: tuple[Guard, ...] = (
    complete.lost_in_model,
    complete.lost_in_groups,
    complete.overflow,
    complete.left_out_of_strata,
    complete.unknown_share,
    complete.unknown_strata,
    complete.missing_values,
    recommended.missing_recommendations,
    paired.paired_rows,
    regressed.regressed_rows,
    weighted.lost_weight,
    weighted.blank_weight,
    weighted.weight_out_of_strata,
    complete.expired_period,
    complete.lost_baseline,
    groups.lost_group,
    still_lost.still_lost_group,
    groups.lost_segment,
    groups.lost_reference,
    versions.unsettled_rollout,
    versions.limit_too_coarse,
)
IS_IT_CURRENT: tuple[Guard, ...] = (
    unread.lag,
    unread.labels_assumed_unread,
    current.late_counts,
    current.silent_labels,
    flowing.model_flows,
    flowing.sources_flow,
    flowing.segments_flow,
    flowing.groups_flow,
    learning.unlearnt_version,
)
IS_THE_DIRECTION_KNOWN: tuple[Guard, ...] = (direction.assumed_direction,)
GUARDS = (*IS_IT_COMPLETE, *IS_IT_CURRENT, *IS_THE_DIRECTION_KNOWN)
