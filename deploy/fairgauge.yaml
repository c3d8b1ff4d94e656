listen: 0.0.0.0:8470
external_url: http://127.0.0.1:8470
# Compose publishes the port on loopback only. Anywhere else, set tokens instead.
access: {allow_unauthenticated: true}
store: sqlite:////var/lib/fairgauge/fairgauge.db
rules: /etc/fairgauge/rules
evaluate_every: 5s
retention: 1d
kafka:
  bootstrap_servers: kafka:9092
  topics: [decisions, labels]
  client: librdkafka
models:
  hiring:
    threshold: 0.5
    favourable: positive
    attributes:
      sex: {aliases: {F: Female, M: Male}}
      age: {bins: [30, 45]}
    bucket: 10s
    label_wait: 30m
receivers:
  - {name: alertmanager, kind: alertmanager, url: "http://alertmanager:9093"}
