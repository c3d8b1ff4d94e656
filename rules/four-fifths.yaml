# Hiring and promotion in the United States: the four-fifths rule of 29 CFR 1607.4(D).
# Give the model `favourable: positive` if a positive decision is a selection.
#
# It shows: whether a group is selected at less than four fifths of the rate of the group selected
# most, which enforcement agencies generally take as evidence of adverse impact. The first rule
# gives early warning and allows for chance. The second is the plain arithmetic over a year.
# During a rollout, it also shows whether a group loses ground under the new version.
# A search shows whether an intersection of groups, such as Black women, is worse off than the rest.
#
# It does not show: that a selection is lawful or unlawful. Small numbers may excuse a low ratio,
# and a smaller gap may count when it is significant. It says nothing of whether the procedure is
# related to the job. Apply it to one job at a time: add `each: [job]` if the model serves several.
schema: 1
policy: four-fifths
version: "2"
reason: The four-fifths rule of the Uniform Guidelines on Employee Selection Procedures.
rules:
  - name: four-fifths
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race]
    window: 30d
    reference: highest
    min_ratio: 0.8
    severity: critical

  - name: four-fifths-yearly
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race]
    window: 365d
    reference: highest
    min_ratio: 0.8
    evidence: observed
    for: 7d

  - name: new-version-selection
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race]
    window: 30d
    baseline: previous_version  # It waits until decisions carry a second model_version.
    max_change: 0.05  # Where under a quarter are selected, use a fifth of that rate.

  - name: four-fifths-in-subgroups
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 30d
    min_ratio: 0.8
