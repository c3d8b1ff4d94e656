# An assistant that answers or refuses. The decision is 1 for a refusal, so the model needs
# `favourable: negative`. It also needs `values: {quality: {favourable: higher, among: some}}`, for a
# score that a grader gives some of the answers. Send that score under the request's id, at once or
# later.
#
# It shows: whether one group of users is refused more often, and whether it gets worse answers.
# During a rollout, it also shows whether a group loses ground under the new version.
# A search shows whether an intersection of groups, such as Black women, is worse off than the rest.
#
# It does not show: whether a refusal was right, or whether an answer is biased in what it says.
# Groups ask different things; to compare like with like, add `control_for` with the topic. The
# quality is only as fair as its grader, and as the choice of what is graded. One user's requests
# are not independent, so a few heavy users can raise an alert. The limits are conventions.
schema: 1
policy: llm-assistant
version: "2"
reason: Whether every group is answered as often, and as well.
rules:
  - name: refusal-gap
    model: "*"
    only_for: {gives: yes_or_no, values: quality}
    metric: selection_rate
    by: [sex, race]
    window: 14d
    max_difference: 0.02

  - name: quality-gap
    model: "*"
    only_for: {values: quality}
    metric: mean
    of: quality
    by: [sex, race]
    window: 14d
    max_standardized_difference: 0.2

  - name: new-version-refusals
    model: "*"
    only_for: {gives: yes_or_no, values: quality}
    metric: selection_rate
    by: [sex, race]
    window: 14d
    baseline: previous_version  # It waits until decisions carry a second model_version.
    max_change: 0.02

  - name: refusals-in-subgroups
    model: "*"
    only_for: {gives: yes_or_no, values: quality}
    metric: selection_rate
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 14d
    max_difference: 0.02
