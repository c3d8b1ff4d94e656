{{/* Short enough to take a suffix within Kubernetes' 63 characters. */}}
{{- define "fairgauge.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-fairgauge" .Release.Name) (contains "fairgauge" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "fairgauge.selectorLabels" -}}
app.kubernetes.io/name: fairgauge
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "fairgauge.labels" -}}
{{ include "fairgauge.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "fairgauge.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{- define "fairgauge.scheme" -}}
{{ if .Values.tls.existingSecret }}https{{ else }}http{{ end }}
{{- end -}}

{{- define "fairgauge.url" -}}
{{ include "fairgauge.scheme" . }}://{{ include "fairgauge.fullname" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end -}}

{{/* Prometheus' job label. Rules and dashboards tell installations apart by it alone. */}}
{{- define "fairgauge.job" -}}
{{ .Release.Namespace }}/{{ include "fairgauge.fullname" . }}
{{- end -}}

{{/* Empty for the namespace's default account. */}}
{{- define "fairgauge.serviceAccountName" -}}
{{ .Values.serviceAccountName | default (ternary (include "fairgauge.fullname" .) "" .Values.serviceAccount.create) }}
{{- end -}}

{{- define "fairgauge.tokenSecret" -}}
{{ .Values.access.existingSecret | default (printf "%s-tokens" (include "fairgauge.fullname" .)) }}
{{- end -}}

{{/* The keys of that Secret, as JSON. */}}
{{- define "fairgauge.tokenKeys" -}}
{{- $keys := list .Values.access.writeTokenKey .Values.access.readTokenKey -}}
{{- range .Values.access.tokens -}}
  {{- if not .existingSecret }}{{ $keys = append $keys (.key | default .name) }}{{ end -}}
{{- end -}}
{{ toJson $keys }}
{{- end -}}

{{- define "fairgauge.access" -}}
write_token_file: /etc/fairgauge/tokens/{{ .Values.access.writeTokenKey }}
read_token_file: /etc/fairgauge/tokens/{{ .Values.access.readTokenKey }}
{{- with .Values.access.tokens }}
tokens:
  {{- range . }}
  - name: {{ quote .name }}
    token_file: /etc/fairgauge/{{ if .existingSecret }}other-tokens/{{ .existingSecret }}{{ else }}tokens{{ end }}/{{ .key | default .name }}
    models: {{ toJson .models }}
    may: {{ toJson .may }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* Empty if there are no policies. */}}
{{- define "fairgauge.rulesConfigMap" -}}
{{- if .Values.rules.files -}}
{{ include "fairgauge.fullname" . }}-rules
{{- else -}}
{{ .Values.rules.existingConfigMap }}
{{- end -}}
{{- end -}}

{{- define "fairgauge.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $_ := set $config "listen" "0.0.0.0:8470" -}}
{{- $_ = set $config "external_url" ($config.external_url | default (include "fairgauge.url" .)) -}}
{{- if not $config.models -}}
  {{- $_ = set $config "models" (dict "model" (dict "threshold" 0.5 "favourable" "positive" "attributes" (list "sex" "race"))) -}}
{{- end -}}
{{- if .Values.postgresql.existingSecret -}}
  {{- $_ = set $config "store" "${FAIRGAUGE_STORE}" -}}
{{- else -}}
  {{- $_ = set $config "store" "sqlite:////var/lib/fairgauge/fairgauge.db" -}}
{{- end -}}
{{- if include "fairgauge.rulesConfigMap" . -}}
  {{- $_ = set $config "rules" "/etc/fairgauge/rules" -}}
{{- end -}}
{{- if .Values.access.allowUnauthenticated -}}
  {{- $_ = set $config "access" (dict "allow_unauthenticated" true) -}}
{{- else -}}
  {{- $_ = set $config "access" (include "fairgauge.access" . | fromYaml) -}}
{{- end -}}
{{- if .Values.tls.existingSecret -}}
  {{- $_ = set $config "tls" (dict "cert_file" "/etc/fairgauge/tls/tls.crt" "key_file" "/etc/fairgauge/tls/tls.key") -}}
{{- end -}}
{{ toYaml $config }}
{{- end -}}

{{/* Values that contradict each other. The schema could refuse them, but not say why. */}}
{{- define "fairgauge.validate" -}}
{{- if and (gt (int .Values.replicas) 1) (not .Values.postgresql.existingSecret) -}}
  {{- fail "replicas: several replicas cannot share SQLite; set postgresql.existingSecret, or keep one replica" -}}
{{- end -}}
{{- if and .Values.rules.files .Values.rules.existingConfigMap -}}
  {{- fail "rules: set files or existingConfigMap, not both" -}}
{{- end -}}
{{- if and .Values.access.allowUnauthenticated .Values.access.existingSecret -}}
  {{- fail "access: allowUnauthenticated would ignore existingSecret; remove one of them" -}}
{{- end -}}
{{- if eq .Values.access.readTokenKey .Values.access.writeTokenKey -}}
  {{- fail "access: readTokenKey and writeTokenKey must differ, or readers could write" -}}
{{- end -}}
{{- if and .Values.access.allowUnauthenticated .Values.access.tokens -}}
  {{- fail "access: allowUnauthenticated would ignore tokens; remove one of them" -}}
{{- end -}}
{{- $keys := include "fairgauge.tokenKeys" . | fromJsonArray -}}
{{- if ne (len $keys) (len (uniq $keys)) -}}
  {{- fail "access.tokens: two tokens have the same key in the Secret; give each its own name or key" -}}
{{- end -}}
{{- if and .Values.prometheusRule.enabled (not .Values.serviceMonitor.enabled) -}}
  {{- fail "prometheusRule: its rules read the job that the ServiceMonitor names; set serviceMonitor.enabled" -}}
{{- end -}}
{{- if and .Values.serviceAccount.annotations (not .Values.serviceAccount.create) -}}
  {{- fail "serviceAccount: annotations go only on an account that the chart makes; set create" -}}
{{- end -}}
{{- range .Values.config.sources -}}
  {{- $location := regexReplaceAll "\\$\\{\\w+\\}" (toString (.sql | default .folder)) "" -}}
  {{- if regexMatch "://[^/:@]*:[^@]+@" $location -}}
    {{- fail (printf "config.sources: the password of %v would be in a ConfigMap; write ${VAR}, and give VAR from a Secret in env or envFrom" .name) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $_ := include "fairgauge.labels" . | fromYaml -}}
  {{- if hasKey $.Values.podLabels $key -}}
    {{- fail (printf "podLabels: the chart sets %s; remove it" $key) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $instead := dict "listen" "service.port" "store" "postgresql or persistence" "rules" "rules" "access" "access" "tls" "tls" -}}
  {{- if hasKey $.Values.config $key -}}
    {{- fail (printf "config.%s: the chart sets it; use the top-level value %s" $key $instead) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
