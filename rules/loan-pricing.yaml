# The rate that borrowers are offered. The model needs `values: {apr: {favourable: lower}}` and the
# attribute `grade`. If declined applicants have no rate, add `among: positive` to the value. The
# limits are in standard deviations, so they hold whether 7% is written as 7 or as 0.07.
#
# It shows: whether a group pays more on average, and whether it still does among people with the
# same credit grade.
# A search shows whether an intersection of groups, such as Black women, is worse off than the rest.
#
# It does not show: that a gap is unlawful, or that one which the grade explains is fair. A grade can
# itself be a proxy for the group, so read the two rules together. It sees only those who got an
# offer, and not fees or terms. The limits are conventions and come from no lending law.
schema: 1
policy: loan-pricing
version: "2"
reason: Whether one group pays more, overall and like for like.
rules:
  - name: rate-gap
    model: "*"
    only_for: {values: apr}
    metric: mean
    of: apr
    by: [sex, race]
    window: 90d
    max_standardized_difference: 0.2

  - name: rate-gap-within-grade
    model: "*"
    only_for: {values: apr, attributes: grade}
    metric: mean
    of: apr
    by: [sex, race]
    control_for: [grade]
    window: 90d
    max_standardized_difference: 0.1

  - name: rate-gap-in-subgroups
    model: "*"
    only_for: {values: apr}
    metric: mean
    of: apr
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 90d
    max_standardized_difference: 0.2
