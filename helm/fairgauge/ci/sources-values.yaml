# One replica that polls a table, a bucket and a shared volume.
config:
  sources:
    - {name: decisions, sql: "${WAREHOUSE}", table: decisions, cursor: updated_at, model: loans}
    - {name: scores, folder: "s3://lender-logs/fraud/", every: 5m, model: fraud}
    - {name: exports, folder: /data/exports, every: 10m, model: cards}
  models:
    loans: {favourable: positive, attributes: [sex, race]}
    fraud: {threshold: 0.9, favourable: negative, attributes: [sex, race]}
    cards: {favourable: positive, attributes: [sex, race]}
rules:
  existingConfigMap: fairness-policies
envFrom:
  - secretRef: {name: fairgauge-sources}  # WAREHOUSE, a SQLAlchemy URL
env:
  - {name: AWS_DEFAULT_REGION, value: eu-west-1}
serviceAccount:
  create: true
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/fairgauge-reader
extraVolumes:
  # Without readOnly on the claim, the kubelet would give its files to the pod's fsGroup.
  - {name: exports, persistentVolumeClaim: {claimName: exports, readOnly: true}}
extraVolumeMounts:
  - {name: exports, mountPath: /data/exports, readOnly: true}
tmpSizeLimit: 20Gi
