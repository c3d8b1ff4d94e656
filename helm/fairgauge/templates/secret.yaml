{{- if not (or .Values.access.existingSecret .Values.access.allowUnauthenticated) }}
{{- /* An upgrade keeps the tokens that clients already hold. */}}
{{- $held := (lookup "v1" "Secret" .Release.Namespace (include "fairgauge.tokenSecret" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "fairgauge.fullname" . }}-tokens
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairgauge.labels" . | nindent 4 }}
type: Opaque
data:
  {{- range include "fairgauge.tokenKeys" . | fromJsonArray }}
  {{ quote . }}: {{ get $held . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
