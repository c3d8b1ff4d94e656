# Three replicas that share PostgreSQL and a consumer group, with closed networking.
replicas: 3
postgresql:
  existingSecret: fairgauge-database
config:
  kafka:
    bootstrap_servers: kafka.data.svc:9093
    topics: [decisions, labels]
    options:
      security_protocol: SASL_SSL
      sasl_mechanism: SCRAM-SHA-512
      sasl_plain_username: fairgauge
      sasl_plain_password: ${KAFKA_PASSWORD}
      fetch_max_bytes: 20000000
  models:
    hiring: {threshold: 0.5, favourable: positive, attributes: [sex, race]}
    fraud: {threshold: 0.9, favourable: negative, attributes: [sex, race]}
  receivers:
    - {name: alertmanager, kind: alertmanager, url: "http://alertmanager-operated.monitoring.svc:9093"}
env:
  - name: KAFKA_PASSWORD
    valueFrom:
      secretKeyRef: {name: fairgauge-kafka, key: password}
rules:
  existingConfigMap: fairness-policies
serviceMonitor:
  enabled: true
networkPolicy:
  enabled: true
  from:
    - namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: [models, monitoring]}
  egress:
    - to:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: [data, monitoring]}
      ports: [{port: 5432}, {port: 9093}]
spark:
  enabled: true
  image: example.com/fairgauge-spark:1
  args: [--model=hiring, --decisions=s3a://logs/decisions, --state=s3a://logs/state]
