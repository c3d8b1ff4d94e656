{{- if and .Values.spark.enabled (include "fairgauge.sparkUsers" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fairgauge.fullname" . }}-spark
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairgauge.labels" . | nindent 4 }}
data:
  passwd: |
    {{- include "fairgauge.sparkUsers" . | nindent 4 }}
{{- end }}
