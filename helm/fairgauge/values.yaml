# No image is published. Build one from the Dockerfile and push it where your cluster can pull it.
image:
  repository: fairgauge
  tag: ""  # By default, the chart's appVersion.
  digest: ""  # sha256:..., used instead of the tag.
  pullPolicy: IfNotPresent
  pullSecrets: []

fullnameOverride: ""

# More than one needs postgresql.existingSecret.
replicas: 1
logLevel: info

# fairgauge.yaml, less listen, store, rules, access and tls, which the chart sets. ${VAR} reads
# `env` and `envFrom`. A change is picked up without a restart.
config:
  # Give each model `favourable`: positive, or negative for flags that do harm. Left empty, there
  # is one named "model": {threshold: 0.5, favourable: positive, attributes: [sex, race]}.
  models: {}
  # To read topics, with the faster client, which the image has:
  #   kafka: {bootstrap_servers: "kafka.data.svc:9092", topics: [decisions], client: librdkafka}
  # To poll a table or a folder, as in ci/sources-values.yaml:
  #   sources: [{name: decisions, sql: "${WAREHOUSE}", table: decisions, cursor: updated_at}]

# Policies. A change is picked up without a restart. With none, events are counted but not judged.
rules:
  files: {}  # File name: the policy's text.
  existingConfigMap: ""

# The Secret holds the bearer tokens. Unless you name one, the chart generates it.
access:
  existingSecret: ""
  writeTokenKey: write-token
  readTokenKey: read-token
  # More tokens, each for some models. A token is under its name in the Secret above, unless it has
  # an `existingSecret` or a `key`. Such as:
  #   - {name: hiring-team, models: [hiring], may: [read, act]}
  #   - {name: fraud-model, models: [fraud], may: [write], existingSecret: fraud, key: token}
  tokens: []
  allowUnauthenticated: false

tls:
  existingSecret: ""  # Of type kubernetes.io/tls.

# Naming a Secret that holds a postgresql:// URL replaces SQLite and its volume.
postgresql:
  existingSecret: ""
  urlKey: uri

# SQLite's volume. It must be block storage, not NFS. The claim outlives `helm uninstall`.
persistence:
  existingClaim: ""
  storageClass: ""
  size: 10Gi

service:
  type: ClusterIP
  port: 8470
  annotations: {}

# These two need the Prometheus Operator. kube-prometheus-stack selects them by a `release` label.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Runs `fairgauge spark` on a schedule, and posts its counts to this release. See docs/spark.md.
spark:
  enabled: false
  schedule: "*/30 * * * *"
  # A run, with its retries, is ended after this long.
  deadlineSeconds: 21600
  # The service's image has no Java. Build this one from deploy/spark.Dockerfile.
  image: ""
  # Hadoop needs a name for podSecurityContext.runAsUser. Empty leaves that to the image.
  userName: fairgauge
  # Such as [--model=hiring, --decisions=s3a://logs/decisions, --state=s3a://logs/state].
  args: []
  # Spark's --packages, which each run downloads. s3a:// needs org.apache.hadoop:hadoop-aws:3.5.0,
  # and kafka: needs org.apache.spark:spark-sql-kafka-0-10_2.13:4.3.0. Their versions must be those
  # of the image's Hadoop and Spark.
  packages: []
  # Spark's --conf. $(NAME) reads a variable. Keep these two in step with `resources`.
  conf:
    spark.master: local[2]
    spark.driver.memory: 2g
  # By default, this release's Service.
  url: ""
  # Who signed that service's certificate. By default, this key of tls.existingSecret.
  authority:
    existingSecret: ""
    key: ca.crt
  resources:
    requests: {cpu: "2", memory: 4Gi}
  serviceAccountName: ""
  # The job has the service's `env` and `envFrom`, and then these.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

# Made only for several replicas: on a single one it would protect nothing, or block every drain.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Who may connect. Add Prometheus and the model servers if they are in other namespaces.
  from:
    - podSelector: {}
  # Egress rules for the store, brokers, sources and receivers, and for whatever gives out a
  # workload's credentials. DNS is added. Empty leaves egress open.
  egress: []

resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
# Room in /tmp, for the files that are fetched from object stores and for each polled table's record
# of its rows. A pod that uses more is evicted.
tmpSizeLimit: 10Gi
# An existing account. With serviceAccount.create, the new one's name, by default the release's.
serviceAccountName: ""
serviceAccount:
  create: false
  # For workload identity, such as eks.amazonaws.com/role-arn or iam.gke.io/gcp-service-account.
  annotations: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# By default, several replicas prefer different nodes.
topologySpreadConstraints: []
