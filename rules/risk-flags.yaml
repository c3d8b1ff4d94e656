# Fraud and risk flags, where a positive decision does harm. Give the model `favourable: negative`.
#
# It shows: whether people who did nothing wrong are flagged more often in one group, whether a
# flag is less often right for one group, and whether the scores of a group have shifted, which
# needs no labels and so shows first.
# During a rollout, it also shows whether a group loses ground under the new version.
# A search shows whether an intersection of groups, such as Black women, is worse off than the rest.
#
# It does not show: whether the labels themselves are even-handed. If only flagged cases are looked
# into, the first rule stays `unknown`. If one group is looked into more closely, its labels mislead
# every rule. Where groups differ in how often the label is 1, the first two rules pull against
# each other. The limits are conventions.
schema: 1
policy: risk-flags
version: "2"
reason: Wrong flags should not fall on one group.
rules:
  - name: wrongly-flagged
    model: "*"
    only_for: {gives: yes_or_no, favourable: negative}
    metric: fpr
    by: [sex, race]
    window: 90d
    delay: 30d  # Set this to the time that your labels take.
    min_ratio: 0.8  # At most 1.25 times the lowest group's rate.
    severity: critical
    unknown_for: 45d

  - name: flags-that-were-wrong
    model: "*"
    only_for: {gives: yes_or_no, favourable: negative}
    metric: fdr
    by: [sex, race]
    window: 90d
    delay: 30d
    max_difference: 0.10
    unknown_for: 45d

  - name: scores-shifted
    model: "*"
    only_for: {gives: yes_or_no, favourable: negative}
    metric: score_distribution
    by: [sex, race]
    window: 7d
    baseline: 90d
    max_change: 0.10
    severity: info
    unknown_for: 14d

  - name: new-version-flags
    model: "*"
    only_for: {gives: yes_or_no, favourable: negative}
    metric: selection_rate
    by: [sex, race]
    window: 30d
    baseline: previous_version  # It waits until decisions carry a second model_version.
    max_change: 0.02

  - name: wrongly-flagged-in-subgroups
    model: "*"
    only_for: {gives: yes_or_no, favourable: negative}
    metric: fpr
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 90d
    delay: 30d
    min_ratio: 0.8
    unknown_for: 45d
