# A first policy for a model whose labels arrive for everyone: gaps of at most 5 points, and
# accuracy of at least 0.80. Give the model `favourable: positive`, or `negative` for flags that do
# harm.
#
# It shows: whether a group gets the favourable decision less often than the group that gets it
# most, whether the model errs more often for one group, and whether it still works overall.
# During a rollout, it also shows whether a group loses ground under the new version.
# A search shows whether an intersection of groups, such as Black women, is worse off than the rest.
#
# It does not show: that the model is fair or lawful. The numbers are conventions and come from no
# statute. Where groups differ in how often the label is 1, no accurate model can meet the first
# two rules together, so keep the one that matches the harm you fear.
schema: 1
policy: starter
version: "2"
reason: A starting point, to be replaced by limits chosen for this model.
rules:
  - name: decision-gap
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race]
    window: 30d
    max_difference: 0.05

  - name: error-gap
    model: "*"
    only_for: {gives: decisions}
    metric: equalized_odds
    by: [sex, race]
    window: 30d
    delay: 14d  # Set this to the time that your labels take.
    max_difference: 0.05

  - name: accuracy-floor
    model: "*"
    only_for: {gives: decisions}
    metric: accuracy
    window: 30d
    delay: 14d
    min: 0.80

  - name: new-version
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race]
    window: 30d
    baseline: previous_version  # It waits until decisions carry a second model_version.
    max_change: 0.05

  - name: decision-gap-in-subgroups
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race]
    search: {depth: 3}  # Add `within: [channel]` to look inside each channel too.
    window: 30d
    max_difference: 0.05
