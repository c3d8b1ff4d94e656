# Credit decisions, where a positive decision is an approval and label 1 means "repaid". Give the
# model `favourable: positive`. Only approved applicants ever get a label. If you hear only of
# defaults, add `unlabelled: {after: 365d, label: 1, among: positive}`.
#
# It shows: whether a group is approved less often, whether that gap is growing, and whether
# approved borrowers repay at different rates. A group that repays much more often than others may
# be held to a higher bar.
# During a rollout, it also shows whether a group loses ground under the new version.
# A search shows whether an intersection of groups, such as Black women, is worse off than the rest.
#
# It does not show: whether creditworthy people are being refused. Nobody learns if a refused
# applicant would have repaid, so true and false positive rates cannot be measured, and no rule
# here uses them. The limits are conventions and come from no lending law.
schema: 1
policy: lending
version: "2"
reason: What can be measured when only approvals have outcomes.
rules:
  - name: approval-ratio
    model: "*"
    only_for: {gives: decisions, favourable: positive}
    metric: favourable_rate
    by: [sex, race]
    window: 30d
    min_ratio: 0.8

  - name: approval-gap-growing
    model: "*"
    only_for: {gives: decisions, favourable: positive}
    metric: favourable_rate
    by: [sex, race]
    window: 30d
    baseline: 180d
    max_change: 0.05
    direction: adverse
    unknown_for: 60d

  - name: repayment-gap
    model: "*"
    only_for: {gives: yes_or_no, favourable: positive}
    metric: precision
    by: [sex, race]
    window: 180d
    delay: 365d
    max_difference: 0.05
    unknown_for: 400d  # Its first outcomes are a year away.

  - name: new-version-approval
    model: "*"
    only_for: {gives: decisions, favourable: positive}
    metric: favourable_rate
    by: [sex, race]
    window: 30d
    baseline: previous_version  # It waits until decisions carry a second model_version.
    max_change: 0.05

  - name: approval-in-subgroups
    model: "*"
    only_for: {gives: decisions, favourable: positive}
    metric: favourable_rate
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 30d
    min_ratio: 0.8
