# A stack to try fairgauge on one machine: docker compose -f deploy/compose.yaml up --build
# Nothing in it asks for a password, so every port is published on loopback only.
name: fairgauge

x-fairgauge: &fairgauge
  build: ..
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-traffic: &traffic
  <<: *fairgauge
  entrypoint: [python, /etc/fairgauge/traffic.py]
  init: true
  volumes: ["./traffic.py:/etc/fairgauge/traffic.py:ro"]

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 24
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topics:
    <<: *traffic
    command: [create-topics, "kafka:9092"]
    depends_on:
      kafka: {condition: service_healthy}

  traffic:
    <<: *traffic
    command: [send, "kafka:9092"]
    depends_on:
      topics: {condition: service_completed_successfully}

  fairgauge:
    <<: *fairgauge
    ports: ["127.0.0.1:8470:8470"]
    # For `sources` in fairgauge.yaml: the variables that they name, and files in ./drops.
    env_file: [{path: sources.env, required: false}]
    # Sources can need much room in /tmp, so it is on disk and not in memory.
    tmpfs: []
    volumes:
      - /tmp
      - ./drops:/data/drops:ro
      - ./fairgauge.yaml:/etc/fairgauge/config/fairgauge.yaml:ro
      - ./rules:/etc/fairgauge/rules:ro
      - store:/var/lib/fairgauge
    depends_on:
      topics: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/fairgauge/prometheus:/etc/prometheus/rules:ro

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro"]

  grafana:
    image: grafana/grafana:12.2.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fairgauge-fairness.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/fairgauge.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/fairgauge.yaml:ro
      - ../helm/fairgauge/dashboards:/etc/grafana/dashboards:ro

volumes:
  kafka:
  store:
