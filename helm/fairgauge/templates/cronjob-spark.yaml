{{- if .Values.spark.enabled }}
{{- $name := include "fairgauge.fullname" . }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ printf "%s-spark" ($name | trunc 46 | trimSuffix "-") }}
  labels:
    {{- include "fairgauge.labels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.spark.schedule }}
  # Two runs must not share the state folder.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          {{- with .Values.spark.serviceAccountName }}
          serviceAccountName: {{ quote . }}
          {{- end }}
          {{- with .Values.image.pullSecrets }}
          imagePullSecrets:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- toYaml .Values.podSecurityContext | nindent 12 }}
          containers:
            - name: spark
              image: {{ required "spark.image must have Java and fairgauge[spark]" .Values.spark.image | quote }}
              command: [fairgauge, spark]
              args:
                - --config=/etc/fairgauge/config/fairgauge.yaml
                {{- range .Values.spark.args }}
                - {{ quote . }}
                {{- end }}
              env:
                - name: FAIRGAUGE_URL
                  value: {{ .Values.spark.url | default (printf "%s://%s:%v" (ternary "https" "http" (ne .Values.tls.existingSecret "")) $name .Values.service.port) | quote }}
                {{- if .Values.postgresql.existingSecret }}
                # The configuration names it, but the job never opens the store.
                - {name: FAIRGAUGE_STORE, value: "postgresql://unused"}
                {{- end }}
                {{- if not .Values.access.allowUnauthenticated }}
                - name: FAIRGAUGE_TOKEN
                  valueFrom:
                    secretKeyRef:
                      name: {{ include "fairgauge.tokenSecret" . | quote }}
                      key: {{ quote .Values.access.writeTokenKey }}
                {{- end }}
                {{- with .Values.spark.env }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
              resources:
                {{- toYaml .Values.spark.resources | nindent 16 }}
              securityContext:
                {{- toYaml .Values.securityContext | nindent 16 }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: config, mountPath: /etc/fairgauge/config, readOnly: true}
                {{- with .Values.spark.volumeMounts }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
          volumes:
            - {name: tmp, emptyDir: {}}
            - name: config
              configMap: {name: {{ $name }}-config}
            {{- with .Values.spark.volumes }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
{{- end }}
