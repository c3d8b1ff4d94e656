policy: fairness
rules:
- by: &id001
  - sex
  control_for:
  - grade
  evidence: observed
  max_difference: 0.5
  metric: mean
  min_group_size: 5
  model: lending
  name: price
  of: apr
  window: 7d
- by:
  - race
  evidence: observed
  metric: favourable_rate
  min_group_size: 5
  min_ratio: 0.5
  model: lending
  name: race
  window: 7d
- by: *id001
  estimate_labels:
    from: '2026-02-20'
    to: '2026-02-25'
  evidence: observed
  max_difference: 0.5
  metric: fpr
  min_group_size: 5
  model: lending
  name: estimate
  window: 1d
- by: *id001
  evidence: observed
  metric: favourable_rate
  min_group_size: 5
  min_ratio: 0.1
  model: triage
  name: classes
  window: 7d
- by: *id001
  evidence: observed
  metric: exposure
  min_group_size: 5
  model: search
  name: seen
  window: 7d
schema: 1
version: '1'
