# Candidates ranked for each job or query. The model needs `rank: {field: position, top: 10}`, and an
# event for every candidate who was ranked, not only for those at the top.
#
# It shows: whether a group reaches the top less often, and whether it is placed lower on the whole.
# Exposure counts rank 1 as 1, rank 3 as a half and rank 15 as a quarter.
# During a rollout, it also shows whether a group loses ground under the new version.
# A search shows whether an intersection of groups, such as Black women, is worse off than the rest.
#
# It does not show: whether those placed lower were less suited, or who was left out before the
# ranking. A group that applies where there are more rivals will do worse under a fair ranker; to
# allow for that, add `control_for` with the kind of job. The limits borrow the four-fifths rule,
# which was not written for rankings.
schema: 1
policy: ranking
version: "2"
reason: Who reaches the top, and who is seen.
rules:
  - name: reaching-the-top
    model: "*"
    only_for: {gives: [ranks, decisions]}
    metric: selection_rate
    by: [sex, race]
    window: 30d
    min_ratio: 0.8

  - name: exposure
    model: "*"
    only_for: {gives: ranks}
    metric: exposure
    by: [sex, race]
    window: 30d
    min_ratio: 0.8

  - name: new-version-exposure
    model: "*"
    only_for: {gives: ranks}
    metric: exposure
    by: [sex, race]
    window: 30d
    baseline: previous_version  # It waits until decisions carry a second model_version.
    max_change: 0.05

  - name: reaching-the-top-in-subgroups
    model: "*"
    only_for: {gives: [ranks, decisions]}
    metric: selection_rate
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 30d
    min_ratio: 0.8

  - name: exposure-in-subgroups
    model: "*"
    only_for: {gives: ranks}
    metric: exposure
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 30d
    min_ratio: 0.8
