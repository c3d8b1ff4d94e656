{{/* They differ from the service's, or its Service would send requests to the job. */}}
{{- define "fairgauge.sparkLabels" -}}
app.kubernetes.io/name: fairgauge-spark
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The Secret with the authority of the service's certificate. Empty if the job needs none. */}}
{{- define "fairgauge.sparkAuthority" -}}
{{- $default := ternary "" .Values.tls.existingSecret (ne .Values.spark.url "") -}}
{{- range .Values.spark.env -}}
  {{- if eq .name "SSL_CERT_FILE" }}{{ $default = "" }}{{ end -}}
{{- end -}}
{{ .Values.spark.authority.existingSecret | default $default }}
{{- end -}}

{{/* The job's /etc/passwd, since Hadoop fails for a user id without a name. Empty for the image's. */}}
{{- define "fairgauge.sparkUsers" -}}
{{- $context := .Values.podSecurityContext -}}
{{- if and .Values.spark.userName $context.runAsUser -}}
root:x:0:0::/root:/usr/sbin/nologin
{{ .Values.spark.userName }}:x:{{ int64 $context.runAsUser }}:{{ int64 $context.runAsGroup }}::/tmp:/usr/sbin/nologin
{{- end -}}
{{- end -}}

{{/* PySpark splits this as a shell would, and gives it to spark-submit. */}}
{{- define "fairgauge.sparkSubmitArguments" -}}
{{- $words := list "--conf" "spark.jars.ivy=/tmp/ivy" "--conf" "spark.ui.showConsoleProgress=false" -}}
{{- with .Values.spark.packages -}}
  {{- $words = concat $words (list "--packages" (join "," .)) -}}
{{- end -}}
{{- range $key, $value := .Values.spark.conf -}}
  {{- $text := ternary $value (toJson $value) (kindIs "string" $value) -}}
  {{- $words = concat $words (list "--conf" (printf "%s=%s" $key $text)) -}}
{{- end -}}
{{- range $words }}'{{ replace "'" "'\"'\"'" . }}' {{ end }}pyspark-shell
{{- end -}}

{{/* The chart's variables, the service's and the job's. Of two with one name, the later stands. */}}
{{- define "fairgauge.sparkEnv" -}}
{{- $env := list
  (dict "name" "FAIRGAUGE_URL" "value" (.Values.spark.url | default (include "fairgauge.url" .)))
  (dict "name" "HOME" "value" "/tmp")
-}}
{{- if .Values.postgresql.existingSecret -}}
  {{- /* The configuration names it, but the job never opens the store. */ -}}
  {{- $env = append $env (dict "name" "FAIRGAUGE_STORE" "value" "postgresql://unused") -}}
{{- end -}}
{{- if not .Values.access.allowUnauthenticated -}}
  {{- $key := dict "name" (include "fairgauge.tokenSecret" .) "key" .Values.access.writeTokenKey -}}
  {{- $env = append $env (dict "name" "FAIRGAUGE_TOKEN" "valueFrom" (dict "secretKeyRef" $key)) -}}
{{- end -}}
{{- if include "fairgauge.sparkAuthority" . -}}
  {{- $env = append $env (dict "name" "SSL_CERT_FILE" "value" "/etc/fairgauge/authority/ca.crt") -}}
{{- end -}}
{{- $latest := dict -}}
{{- $env = concat $env .Values.env .Values.spark.env -}}
{{- range $env }}{{ $_ := set $latest .name . }}{{ end -}}
{{- /* This comes last, so that $(NAME) in spark.conf can stand for any of the others. */ -}}
{{- $submit := dict "name" "PYSPARK_SUBMIT_ARGS" "value" (include "fairgauge.sparkSubmitArguments" .) -}}
{{- $latest = merge $latest (dict $submit.name $submit) -}}
{{- $result := list -}}
{{- range append $env $submit }}{{ $result = append $result (get $latest .name) }}{{ end -}}
{{ toYaml (uniq $result) }}
{{- end -}}
