# Automated employment decision tools in New York City: the categories of Local Law 144
# (6 RCNY 5-301). The attribute `race` should hold the law's race/ethnicity categories. Give the
# model `favourable: positive` if a positive decision is a selection.
#
# It shows: each category's selection rate and its ratio to the highest, for sex, race/ethnicity
# and their intersection. Categories under 2% of the people keep their count and rate but are left
# out of the ratios, as the rule allows. The first rule only reports, because the law sets no pass
# mark. The second borrows the federal four-fifths figure, so that the audit brings no surprise.
#
# It does not show: compliance. The law asks for a bias audit by an independent auditor, and your
# own monitoring is not one.
schema: 1
policy: nyc-ll144
version: "2"
reason: The impact ratios of a Local Law 144 bias audit, between audits.
rules:
  - name: impact-ratios
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race, [sex, race]]
    window: 365d
    reference: highest
    min_group_size: 1
    min_group_share: 0.02

  - name: early-warning
    model: "*"
    only_for: {gives: decisions}
    metric: favourable_rate
    by: [sex, race, [sex, race]]
    window: 90d
    reference: highest
    min_group_share: 0.02
    min_ratio: 0.8
