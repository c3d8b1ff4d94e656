# A lender that does not know race and waits a year for outcomes. The model needs scores, `race`
# with `probabilities`, the attribute `grade`, and `values: {apr: {favourable: lower, among:
# positive}}`. A positive decision is an approval, so give it `favourable: positive`. Label 1 means
# "repaid". If it scores the same customers again and again, give it `rescored_every` too.
#
# It shows: whether a group is approved less often or pays more, overall and within a credit grade;
# and, a year before the outcomes, whether its approved borrowers are likely to repay at another rate.
# During a rollout, it also shows whether a group loses ground under the new version.
# A search shows whether an intersection of groups, such as Black women, is worse off than the rest.
#
# It does not show: anyone's race, or whether refused applicants would have repaid. The gaps are too
# small if the probabilities are too sure of themselves, and too large if where people live affects
# the outcome. The repayment rate assumes that a score means what it did a year ago. A grade can
# itself be a proxy. The limits are conventions and come from no lending law.
schema: 1
policy: fair-lending
version: "2"
reason: Approvals, prices and repayment, with race by probability.
rules:
  - name: approval-overall
    model: "*"
    only_for: {gives: decisions, favourable: positive}
    metric: favourable_rate
    by: [sex, race]
    window: 90d
    min_ratio: 0.8
  - name: approval-within-grade
    model: "*"
    only_for: {gives: decisions, favourable: positive, attributes: grade}
    metric: favourable_rate
    by: [sex, race]
    control_for: [grade]
    window: 90d
    min_ratio: 0.9
  - name: price-within-grade
    model: "*"
    only_for: {values: apr, attributes: grade}
    metric: mean
    of: apr
    by: [sex, race]
    control_for: [grade]
    window: 90d
    max_standardized_difference: 0.1
  - name: estimated-repayment-gap
    model: "*"
    only_for: {gives: yes_or_no, favourable: positive}
    metric: precision
    by: [sex, race]
    window: 90d
    estimate_labels: {window: 180d, delay: 365d}
    max_difference: 0.05
    unknown_for: 400d  # Its first outcomes are a year away.
  - name: new-version-approval-overall
    model: "*"
    only_for: {gives: decisions, favourable: positive}
    metric: favourable_rate
    by: [sex, race]
    window: 90d
    baseline: previous_version  # It waits until decisions carry a second model_version.
    max_change: 0.05
  - name: approval-overall-in-subgroups
    model: "*"
    only_for: {gives: decisions, favourable: positive}
    metric: favourable_rate
    # An attribute by probability is not searched, so name two others, such as sex and age.
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 90d
    min_ratio: 0.8
