policy: fairness
rules:
- by: &id001
  - sex
  evidence: observed
  metric: favourable_rate
  min_group_size: 10
  min_ratio: 0.8
  model: hiring
  name: four-fifths
  window: 7d
- by: *id001
  evidence: observed
  max_difference: 0.5
  metric: mean
  min_group_size: 10
  model: pricing
  name: price
  of: apr
  window: 7d
- by: *id001
  evidence: observed
  metric: favourable_rate
  min_group_size: 10
  min_ratio: 0.8
  model: warehouse
  name: counted
  unknown_for: 1h
  window: 7d
schema: 1
version: '1'
