{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "fairgauge.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairgauge.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "fairgauge.selectorLabels" . | nindent 6 }}
  policyTypes:
    - Ingress
    {{- if .Values.networkPolicy.egress }}
    - Egress
    {{- end }}
  {{- /* A rule with an empty `from` admits everyone, so without peers there is no rule. */}}
  {{- $peers := .Values.networkPolicy.from }}
  {{- if .Values.spark.enabled }}
    {{- $job := dict "matchLabels" (include "fairgauge.sparkLabels" . | fromYaml) }}
    {{- $peers = append $peers (dict "podSelector" $job) }}
  {{- end }}
  {{- with $peers }}
  ingress:
    - ports:
        - {port: api, protocol: TCP}
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
