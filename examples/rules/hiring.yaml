schema: 1
policy: hiring-fairness
version: "1"
reason: The four-fifths rule.
rules:
  - name: four-fifths
    model: hiring
    metric: favourable_rate
    by: [sex, race]
    window: 14d
    min_ratio: 0.8
