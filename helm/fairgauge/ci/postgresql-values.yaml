# Three replicas that share PostgreSQL and a consumer group, with closed networking.
replicas: 3
postgresql:
  existingSecret: fairgauge-database
config:
  kafka:
    bootstrap_servers: ${BROKERS}
    topics: [decisions, labels]
    client: librdkafka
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
  - {name: BROKERS, value: "kafka.data.svc:9093"}
  - name: KAFKA_PASSWORD
    valueFrom:
      secretKeyRef: {name: fairgauge-kafka, key: password}
access:
  tokens:
    - {name: hiring-team, models: [hiring], may: [read, act]}
    - {name: fraud-model, models: [fraud], may: [write], existingSecret: fraud, key: token}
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
  packages: [org.apache.hadoop:hadoop-aws:3.5.0]
  conf:
    spark.hadoop.fs.s3a.endpoint.region: eu-west-1
  envFrom:
    - secretRef: {name: s3-keys}  # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
