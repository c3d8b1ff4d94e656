# promtool test rules tests/deploy/alerts.test.yaml. Samples are a minute apart.
rule_files: [../../helm/fairgauge/prometheus/alerts.yaml]
tests:
  - name: Two healthy replicas raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="fairgauge", instance="a"}', values: 1x60}
      - {series: 'up{job="fairgauge", instance="b"}', values: 1x60}
      - {series: 'up{job="another", instance="c"}', values: 0x60}
      - {series: 'fairgauge_leader{job="fairgauge", instance="a"}', values: 1x30 0x30}
      - {series: 'fairgauge_leader{job="fairgauge", instance="b"}', values: 0x32 1x28}
      - {series: 'fairgauge_last_evaluation_timestamp_seconds{job="fairgauge", instance="a"}', values: 0+60x60}
      - {series: 'fairgauge_rules_reload_success{job="fairgauge", instance="a"}', values: 1x60}
      - {series: 'fairgauge_kafka_connected{job="fairgauge", instance="a"}', values: 1x60}
      - {series: 'fairgauge_kafka_caught_up_timestamp_seconds{job="fairgauge", instance="a"}', values: 0+60x60}
      - {series: 'fairgauge_last_event_timestamp_seconds{job="fairgauge", instance="a", model="m"}', values: 0x60}
      - {series: 'fairgauge_events_total{job="fairgauge", instance="a", model="m", result="accepted"}', values: 0+992x60}
      - {series: 'fairgauge_events_total{job="fairgauge", instance="b", model="m", result="accepted"}', values: 0+992x60}
      - {series: 'fairgauge_events_total{job="fairgauge", instance="a", result="rejected"}', values: 0+8x60}
      - {series: 'fairgauge_events_total{job="fairgauge", instance="b", result="rejected"}', values: 0+8x60}
      - {series: 'fairgauge_notification_oldest_waiting_timestamp_seconds{job="fairgauge", instance="a", receiver="ops"}', values: 0+60x60}
      - {series: 'fairgauge_notifications_failed{job="fairgauge", instance="a", receiver="ops"}', values: 3x60}
      # A daily source that was read 20 hours ago, and one that failed for five minutes.
      - {series: 'fairgauge_source_info{job="fairgauge", instance="a", source="daily", kind="table"}', values: 1x60}
      - {series: 'fairgauge_source_usual_lag_seconds{job="fairgauge", instance="a", source="daily"}', values: 86400x60}
      - {series: 'fairgauge_source_caught_up_timestamp_seconds{job="fairgauge", instance="a", source="daily"}', values: -72000x60}
      - {series: 'fairgauge_source_items{job="fairgauge", instance="a", source="daily", state="deleted"}', values: 9x60}
      - {series: 'fairgauge_source_readable{job="fairgauge", instance="a", source="shaky"}', values: 1x20 0x5 1x35}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: One replica goes down, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="fairgauge", instance="a"}', values: 0x40}
      - {series: 'up{job="fairgauge", instance="b"}', values: 1x20 0x20}
    alert_rule_test:
      - {alertname: FairgaugeDown, eval_time: 20m, exp_alerts: []}
      - alertname: FairgaugeReplicaDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: fairgauge, instance: a, severity: warning}
            exp_annotations: {summary: a cannot be scraped. The other replicas carry on.}
      - {alertname: FairgaugeReplicaDown, eval_time: 30m, exp_alerts: []}
      - {alertname: FairgaugeNotEvaluating, eval_time: 30m, exp_alerts: []}
      - alertname: FairgaugeDown
        eval_time: 30m
        exp_alerts: &down
          - exp_labels: {job: fairgauge, severity: critical}
            exp_annotations: {summary: No replica can be scraped. Check the pods and the read token.}

  - name: There is no target at all
    interval: 1m
    alert_rule_test:
      - {alertname: FairgaugeDown, eval_time: 6m, exp_alerts: *down}

  - name: The store goes away after ten minutes
    interval: 1m
    input_series:
      - {series: 'up{job="fairgauge", instance="a"}', values: 1x30}
      - {series: 'fairgauge_leader{job="fairgauge", instance="a"}', values: 1x10 0x20}
      - {series: 'fairgauge_last_evaluation_timestamp_seconds{job="fairgauge", instance="a"}', values: 0+60x10 600x20}
    alert_rule_test:
      - {alertname: FairgaugeNotEvaluating, eval_time: 19m, exp_alerts: []}
      - alertname: FairgaugeNotEvaluating
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: fairgauge, severity: critical}
            exp_annotations: {summary: "Policies are not being evaluated, so no alert can open. Check the store."}
      - alertname: FairgaugeNoLeader
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: fairgauge, severity: warning}
            exp_annotations: {summary: No replica has taken on the evaluation. Check the store.}

  - name: A healthy replica does not hide the other's own faults
    interval: 1m
    input_series:
      - {series: 'fairgauge_rules_reload_success{job="fairgauge", instance="a"}', values: 1x40}
      - {series: 'fairgauge_rules_reload_success{job="fairgauge", instance="b"}', values: 0x40}
      - {series: 'fairgauge_kafka_connected{job="fairgauge", instance="a"}', values: 1x40}
      - {series: 'fairgauge_kafka_connected{job="fairgauge", instance="b"}', values: 0x40}
    alert_rule_test:
      - alertname: FairgaugePoliciesRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: fairgauge, severity: warning}
            exp_annotations: {summary: The policy files are refused and the last good ones still apply. The log says why.}
      - alertname: FairgaugeKafkaDisconnected
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: fairgauge, instance: b, severity: warning}
            exp_annotations: {summary: b is cut off from Kafka. Its log says why.}
      - alertname: FairgaugeKafkaNeverCaughtUp
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: fairgauge, severity: warning}
            exp_annotations: {summary: The topics have never been read to their end. Check that they all exist.}

  - name: One partition stops and one topic goes away, while another partition only changes hands
    interval: 1m
    input_series:
      - {series: 'fairgauge_kafka_progress_timestamp_seconds{job="fairgauge", instance="a", topic="decisions", partition="0"}', values: 0+60x30}
      - {series: 'fairgauge_kafka_progress_timestamp_seconds{job="fairgauge", instance="a", topic="decisions", partition="1"}', values: 0+60x10 600x9 1260+60x9}
      - {series: 'fairgauge_kafka_progress_timestamp_seconds{job="fairgauge", instance="a", topic="labels", partition="0"}', values: 0x30}
      - {series: 'fairgauge_kafka_progress_timestamp_seconds{job="fairgauge", instance="b", topic="labels", partition="0"}', values: 0+60x30}
      - {series: 'fairgauge_kafka_topic_readable{job="fairgauge", instance="a", topic="decisions"}', values: 1x30}
      - {series: 'fairgauge_kafka_topic_readable{job="fairgauge", instance="a", topic="people"}', values: 1x10 0x19}
    alert_rule_test:
      - {alertname: FairgaugeKafkaStalled, eval_time: 15m, exp_alerts: []}
      - alertname: FairgaugeKafkaStalled
        eval_time: 19m
        exp_alerts:
          - exp_labels: {job: fairgauge, topic: decisions, severity: critical}
            exp_annotations: {summary: "A partition of decisions has not advanced for 5 minutes, and is not known to be at its end."}
      - {alertname: FairgaugeKafkaStalled, eval_time: 22m, exp_alerts: []}
      - alertname: FairgaugeKafkaTopicUnreadable
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: fairgauge, topic: people, severity: critical}
            exp_annotations: {summary: "The topic people does not exist, or fairgauge may not see it."}

  - name: What both replicas report raises one alert, with one replica's figure
    interval: 1m
    input_series:
      - {series: 'fairgauge_last_event_timestamp_seconds{job="fairgauge", instance="a", model="m"}', values: -86400x30}
      - {series: 'fairgauge_last_event_timestamp_seconds{job="fairgauge", instance="b", model="m"}', values: -86400x30}
      - {series: 'fairgauge_allowed_silence_seconds{job="fairgauge", instance="a", model="m"}', values: 3600x30}
      - {series: 'fairgauge_last_event_timestamp_seconds{job="fairgauge", instance="a", model="monthly"}', values: -2000000x30}
      - {series: 'fairgauge_allowed_silence_seconds{job="fairgauge", instance="a", model="monthly"}', values: 4000000x30}
      - {series: 'fairgauge_events_total{job="fairgauge", instance="a", model="m", result="accepted"}', values: 0+75x30}
      - {series: 'fairgauge_events_total{job="fairgauge", instance="b", model="m", result="accepted"}', values: 0+75x30}
      - {series: 'fairgauge_events_total{job="fairgauge", instance="a", result="rejected"}', values: 0+25x30}
      - {series: 'fairgauge_events_total{job="fairgauge", instance="b", result="rejected"}', values: 0+25x30}
      - {series: 'fairgauge_kafka_caught_up_timestamp_seconds{job="fairgauge", instance="a"}', values: 60x30}
      - {series: 'fairgauge_kafka_caught_up_timestamp_seconds{job="fairgauge", instance="b"}', values: 60x30}
      - {series: 'fairgauge_notification_oldest_waiting_timestamp_seconds{job="fairgauge", instance="a", receiver="ops"}', values: 60x30}
      - {series: 'fairgauge_notification_oldest_waiting_timestamp_seconds{job="fairgauge", instance="b", receiver="ops"}', values: 60x30}
      - {series: 'fairgauge_notifications_failed{job="fairgauge", instance="a", receiver="ops"}', values: 0x10 1x20}
      - {series: 'fairgauge_notifications_failed{job="fairgauge", instance="b", receiver="ops"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: FairgaugeModelSilent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: fairgauge, model: m, severity: warning}
            exp_annotations: {summary: m has made no decision for longer than it usually pauses.}
      - alertname: FairgaugeEventsRejected
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: fairgauge, severity: warning}
            exp_annotations: {summary: "25% of events are rejected, and so not counted."}
      - alertname: FairgaugeKafkaBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: fairgauge, severity: critical}
            exp_annotations: {summary: The counts are more than 15 minutes behind the topics.}
      - alertname: FairgaugeNotificationsStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: fairgauge, receiver: ops, severity: critical}
            exp_annotations: {summary: A message for ops has waited more than 10 minutes.}
      - alertname: FairgaugeNotificationsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: fairgauge, receiver: ops, severity: warning}
            exp_annotations: {summary: ops refused a message for good in the last hour.}

  - name: One replica refuses its configuration and cannot write, after a failover
    interval: 1m
    input_series:
      - {series: 'fairgauge_config_reload_success{job="fairgauge", instance="a"}', values: 1x70}
      - {series: 'fairgauge_config_reload_success{job="fairgauge", instance="b"}', values: 1 0x9 1x60}
      - {series: 'fairgauge_store_writable{job="fairgauge", instance="a"}', values: 1 0 1x68}
      - {series: 'fairgauge_store_writable{job="fairgauge", instance="b"}', values: 1 0x9 1x60}
      - {series: 'fairgauge_commits_lost_timestamp_seconds{job="fairgauge", instance="a"}', values: _ 60x69}
    alert_rule_test:
      - {alertname: FairgaugeConfigurationRefused, eval_time: 4m, exp_alerts: []}
      - alertname: FairgaugeConfigurationRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: fairgauge, severity: warning}
            exp_annotations: {summary: "The configuration is refused. The last good one applies, but a restart may fail. The log says why."}
      - {alertname: FairgaugeConfigurationRefused, eval_time: 12m, exp_alerts: []}
      - alertname: FairgaugeStoreUnwritable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: fairgauge, instance: b, severity: critical}
            exp_annotations: {summary: "b cannot write to the store, and takes no events. Its log says why."}
      - alertname: FairgaugeCommitsLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: fairgauge, severity: warning}
            exp_annotations: {summary: "The database has lost its last commits, as in a failover. The status page says what to repeat."}
      - {alertname: FairgaugeCommitsLost, eval_time: 65m, exp_alerts: []}

  - name: Of three sources, one goes down, one never loads and one has bad files
    interval: 1m
    input_series:
      - {series: 'fairgauge_source_info{job="fairgauge", instance="a", source="orders", kind="table"}', values: 1x70}
      - {series: 'fairgauge_source_readable{job="fairgauge", instance="a", source="orders"}', values: 1x10 0x60}
      - {series: 'fairgauge_source_usual_lag_seconds{job="fairgauge", instance="a", source="orders"}', values: 60x70}
      - {series: 'fairgauge_source_caught_up_timestamp_seconds{job="fairgauge", instance="a", source="orders"}', values: 0+60x10 600x60}
      - {series: 'fairgauge_source_info{job="fairgauge", instance="b", source="orders", kind="table"}', values: 1x70}
      - {series: 'fairgauge_source_readable{job="fairgauge", instance="b", source="orders"}', values: 1x10 0x60}
      - {series: 'fairgauge_source_usual_lag_seconds{job="fairgauge", instance="b", source="orders"}', values: 60x70}
      - {series: 'fairgauge_source_caught_up_timestamp_seconds{job="fairgauge", instance="b", source="orders"}', values: 0+60x10 600x60}
      - {series: 'fairgauge_source_info{job="fairgauge", instance="a", source="new", kind="table"}', values: 1x70}
      - {series: 'fairgauge_source_items{job="fairgauge", instance="a", source="drops", state="bad"}', values: 2x70}
    alert_rule_test:
      - {alertname: FairgaugeSourceFailing, eval_time: 15m, exp_alerts: []}
      - {alertname: FairgaugeSourceBehind, eval_time: 25m, exp_alerts: []}
      - {alertname: FairgaugeSourceNeverCaughtUp, eval_time: 50m, exp_alerts: []}
      - alertname: FairgaugeSourceFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: fairgauge, source: orders, severity: warning}
            exp_annotations: {summary: "The source orders cannot be read. The status page says why."}
      - alertname: FairgaugeSourceBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: fairgauge, source: orders, severity: critical}
            exp_annotations: {summary: "The source orders is over 15 minutes further behind than its polls explain."}
      - alertname: FairgaugeSourceNeverCaughtUp
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: fairgauge, source: new, severity: warning}
            exp_annotations: {summary: "The source new has not been read to its end, so its models are not judged."}
      - alertname: FairgaugeSourceNeedsALook
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: fairgauge, source: drops, state: bad, severity: warning}
            exp_annotations: {summary: "Rows or files of the source drops that are bad: 2. The status page says more."}
