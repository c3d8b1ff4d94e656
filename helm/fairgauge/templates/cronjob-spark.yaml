{{- if .Values.spark.enabled }}
{{- $name := include "fairgauge.fullname" . }}
{{- $spark := .Values.spark }}
{{- $authority := include "fairgauge.sparkAuthority" . }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ printf "%s-spark" ($name | trunc 46 | trimSuffix "-") }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairgauge.labels" . | nindent 4 }}
spec:
  schedule: {{ quote $spark.schedule }}
  # Two runs must not share the state folder.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # A run that hangs would otherwise hold back every later one.
      activeDeadlineSeconds: {{ int64 $spark.deadlineSeconds }}
      template:
        metadata:
          labels:
            {{- toYaml (merge (include "fairgauge.sparkLabels" . | fromYaml) $spark.podLabels) | nindent 12 }}
          {{- with $spark.podAnnotations }}
          annotations:
            {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          {{- with $spark.serviceAccountName }}
          serviceAccountName: {{ quote . }}
          {{- else }}
          automountServiceAccountToken: false
          {{- end }}
          {{- with .Values.image.pullSecrets }}
          imagePullSecrets:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- toYaml .Values.podSecurityContext | nindent 12 }}
          containers:
            - name: spark
              image: {{ required "spark.image must have Java and fairgauge[spark]" $spark.image | quote }}
              command: [fairgauge, spark]
              args:
                - --config=/etc/fairgauge/config/fairgauge.yaml
                {{- range $spark.args }}
                - {{ quote . }}
                {{- end }}
              workingDir: /tmp
              env:
                {{- include "fairgauge.sparkEnv" . | nindent 16 }}
              {{- with concat .Values.envFrom $spark.envFrom }}
              envFrom:
                {{- toYaml . | nindent 16 }}
              {{- end }}
              resources:
                {{- toYaml $spark.resources | nindent 16 }}
              securityContext:
                {{- toYaml .Values.securityContext | nindent 16 }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: config, mountPath: /etc/fairgauge/config, readOnly: true}
                {{- if include "fairgauge.sparkUsers" . }}
                - {name: users, mountPath: /etc/passwd, subPath: passwd, readOnly: true}
                {{- end }}
                {{- if $authority }}
                - {name: authority, mountPath: /etc/fairgauge/authority, readOnly: true}
                {{- end }}
                {{- with $spark.volumeMounts }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
          volumes:
            - {name: tmp, emptyDir: {}}
            - name: config
              configMap: {name: {{ $name }}-config}
            {{- if include "fairgauge.sparkUsers" . }}
            - name: users
              configMap: {name: {{ $name }}-spark}
            {{- end }}
            {{- if $authority }}
            - name: authority
              secret:
                secretName: {{ quote $authority }}
                items: [{key: {{ quote $spark.authority.key }}, path: ca.crt}]
            {{- end }}
            {{- with $spark.volumes }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $spark.nodeSelector }}
          nodeSelector:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $spark.tolerations }}
          tolerations:
            {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}
