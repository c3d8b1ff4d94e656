schema: 1
policy: drift
version: "1"
rules:
  - {name: scores-shifted, model: risk, metric: score_distribution, by: [sex], window: 8d,
     baseline: 8d, max_change: 0.10}
