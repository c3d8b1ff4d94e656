# One replica on a volume, with generated tokens, beside kube-prometheus-stack.
config:
  models:
    hiring:
      threshold: 0.5
      favourable: positive
      attributes:
        sex: {aliases: {F: Female, M: Male}}
rules:
  files:
    hiring.yaml: |
      schema: 1
      policy: hiring-fairness
      version: "1"
      reason: The four-fifths rule.
      rules:
        - {name: four-fifths, model: hiring, metric: favourable_rate, by: [sex], window: 30d,
           min_ratio: 0.8}
serviceMonitor:
  enabled: true
  labels: {release: kube-prometheus-stack}
prometheusRule:
  enabled: true
  labels: {release: kube-prometheus-stack}
dashboards:
  enabled: true
