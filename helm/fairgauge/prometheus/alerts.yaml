# Rules that watch the monitor. Fairness alerts come from fairgauge itself, through its receivers.
#
# Every replica serves the same stored figures, so these take the max over replicas, never the sum.
# The chart replaces the job's name; elsewhere, name the scrape job fairgauge.
groups:
  - name: fairgauge
    rules:
      - alert: FairgaugeDown
        expr: max by (job) (up{job="fairgauge"}) == 0 or absent(up{job="fairgauge"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica can be scraped. Check the pods and the read token.

      - alert: FairgaugeReplicaDown
        expr: up{job="fairgauge"} == 0 and on (job) up{job="fairgauge"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. The other replicas carry on."

      - alert: FairgaugeNotEvaluating
        expr: |
          max by (job) (up{job="fairgauge"}) == 1
          unless
          time() - max by (job) (fairgauge_last_evaluation_timestamp_seconds{job="fairgauge"}) < 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Policies are not being evaluated, so no alert can open. Check the store.

      - alert: FairgaugeNoLeader
        expr: max by (job) (fairgauge_leader{job="fairgauge"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica has taken on the evaluation. Check the store.

      - alert: FairgaugePoliciesRefused
        expr: min by (job) (fairgauge_rules_reload_success{job="fairgauge"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy files are refused and the last good ones still apply. The log says why.

      - alert: FairgaugeConfigurationRefused
        expr: min by (job) (fairgauge_config_reload_success{job="fairgauge"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configuration is refused. The last good one applies, but a restart may fail. The log says why.

      - alert: FairgaugeStoreUnwritable
        expr: min by (job, instance) (fairgauge_store_writable{job="fairgauge"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to the store, and takes no events. Its log says why."

      - alert: FairgaugeCommitsLost
        expr: time() - max by (job) (fairgauge_commits_lost_timestamp_seconds{job="fairgauge"}) < 3600
        labels: {severity: warning}
        annotations:
          summary: The database has lost its last commits, as in a failover. The status page says what to repeat.

      - alert: FairgaugeModelSilent
        expr: |
          time() - max by (job, model) (fairgauge_last_event_timestamp_seconds{job="fairgauge"})
          > (
            max by (job, model) (fairgauge_allowed_silence_seconds{job="fairgauge"})
            or max by (job, model) (fairgauge_last_event_timestamp_seconds{job="fairgauge"}) * 0 + 86400
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has made no decision for longer than it usually pauses."

      - alert: FairgaugeEventsRejected
        expr: |
          max by (job) (rate(fairgauge_events_total{job="fairgauge", result="rejected"}[10m]))
          /
          sum by (job) (max by (job, model, result) (rate(fairgauge_events_total{job="fairgauge"}[10m])))
          > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of events are rejected, and so not counted."

      # By replica, because one that stands by with no partition reports 1 and would hide the rest.
      - alert: FairgaugeKafkaDisconnected
        expr: min by (job, instance) (fairgauge_kafka_connected{job="fairgauge"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is cut off from Kafka. Its log says why."

      # Until the topics have been read to their end once, there is no time to be behind.
      - alert: FairgaugeKafkaNeverCaughtUp
        expr: |
          count by (job) (fairgauge_kafka_connected{job="fairgauge"})
          unless on (job) fairgauge_kafka_caught_up_timestamp_seconds{job="fairgauge"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The topics have never been read to their end. Check that they all exist.

      # A replica that has lost a partition may still report it, so the latest time counts.
      - alert: FairgaugeKafkaStalled
        expr: |
          time() - min by (job, topic) (
            max by (job, topic, partition) (fairgauge_kafka_progress_timestamp_seconds{job="fairgauge"})
          ) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A partition of {{ $labels.topic }} has not advanced for 5 minutes, and is not known to be at its end."

      - alert: FairgaugeKafkaTopicUnreadable
        expr: max by (job, topic) (fairgauge_kafka_topic_readable{job="fairgauge"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The topic {{ $labels.topic }} does not exist, or fairgauge may not see it."

      - alert: FairgaugeKafkaBehind
        expr: |
          time() - max by (job) (fairgauge_kafka_caught_up_timestamp_seconds{job="fairgauge"}) > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The counts are more than 15 minutes behind the topics.

      - alert: FairgaugeSourceFailing
        expr: max by (job, source) (fairgauge_source_readable{job="fairgauge"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The source {{ $labels.source }} cannot be read. The status page says why."

      - alert: FairgaugeSourceNeverCaughtUp
        expr: |
          max by (job, source) (fairgauge_source_info{job="fairgauge"})
          unless on (job, source) fairgauge_source_caught_up_timestamp_seconds{job="fairgauge"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The source {{ $labels.source }} has not been read to its end, so its models are not judged."

      - alert: FairgaugeSourceBehind
        expr: |
          time() - max by (job, source) (fairgauge_source_caught_up_timestamp_seconds{job="fairgauge"})
          > max by (job, source) (fairgauge_source_usual_lag_seconds{job="fairgauge"}) + 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The source {{ $labels.source }} is over 15 minutes further behind than its polls explain."

      # Deleted rows and null cursors are counted, and may be usual for a table.
      - alert: FairgaugeSourceNeedsALook
        expr: |
          max by (job, source, state) (
            fairgauge_source_items{job="fairgauge", state=~"bad|doubtful|unfinished|unfetched|set_back"}
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rows or files of the source {{ $labels.source }} that are {{ $labels.state }}: {{ $value }}. The status page says more."

      - alert: FairgaugeNotificationsStuck
        expr: |
          time()
          - max by (job, receiver) (fairgauge_notification_oldest_waiting_timestamp_seconds{job="fairgauge"})
          > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A message for {{ $labels.receiver }} has waited more than 10 minutes."

      - alert: FairgaugeNotificationsRefused
        expr: max by (job, receiver) (delta(fairgauge_notifications_failed{job="fairgauge"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.receiver }} refused a message for good in the last hour."
