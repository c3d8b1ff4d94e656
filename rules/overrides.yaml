# Overrides: decisions in which a person overrules the model. The model's `decision` is the final
# one, and the attribute `recommendation` holds what the model advised: pass, fail or refer. Map
# your own words with `aliases`, and state `favourable`. To audit a file, give --recommendation.
#
# It shows: whether a group that passed the model is refused more often, and whether a group that
# failed it is accepted less often. Overrides are rare, so the limits are ratios: 2% against 1% is
# a gap of one point, and twice the chance of being refused.
#
# It does not show: why anyone was overruled, whether they were as near the cut-off as others, or
# whether the model itself treats the groups alike. The limits are conventions and come from no law.
schema: 1
policy: overrides
version: "1"
reason: Discretion can undo an even model.
rules:
  - name: refused-despite-passing
    model: "*"
    only_for: {gives: yes_or_no, attributes: recommendation}
    metric: refused_despite_passing
    where: {recommendation: pass}
    by: [sex, race]
    window: 90d
    min_ratio: 0.8

  - name: accepted-despite-failing
    model: "*"
    only_for: {gives: yes_or_no, attributes: recommendation}
    metric: accepted_despite_failing
    where: {recommendation: fail}
    by: [sex, race]
    window: 90d
    min_ratio: 0.8
