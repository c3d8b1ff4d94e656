policy: fairness
rules:
- by: &id001
  - sex
  delay: 2d
  evidence: observed
  max_difference: 0.2
  metric: tpr
  model: hiring
  name: missed
  window: 2d
- by: *id001
  delay: 2d
  estimate_labels:
    delay: 4d
    window: 3d
  evidence: observed
  max_difference: 0.1
  metric: tpr
  model: hiring
  name: estimated
  window: 2d
schema: 1
version: '2'
