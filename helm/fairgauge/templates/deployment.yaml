{{- include "fairgauge.validate" . }}
{{- $name := include "fairgauge.fullname" . }}
{{- $rules := include "fairgauge.rulesConfigMap" . }}
{{- $scheme := include "fairgauge.scheme" . | upper }}
{{- $postgresql := .Values.postgresql.existingSecret }}
{{- $otherTokenSecrets := list }}
{{- range .Values.access.tokens }}
  {{- $otherTokenSecrets = append $otherTokenSecrets .existingSecret | compact | uniq | sortAlpha }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fairgauge.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairgauge.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $postgresql }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # The old pod must let go of the volume first.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "fairgauge.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fairgauge.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      # No checksum: the configuration, rules and tokens are read again while running. What is not
      # (the store, TLS and the environment) changes this template by itself.
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      {{- with include "fairgauge.serviceAccountName" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: fairgauge
          image: {{ include "fairgauge.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config=/etc/fairgauge/config/fairgauge.yaml
            - --log-level={{ .Values.logLevel }}
          env:
            - {name: MPLCONFIGDIR, value: /tmp/matplotlib}
            {{- if $postgresql }}
            - name: FAIRGAUGE_STORE
              valueFrom:
                secretKeyRef:
                  name: {{ quote $postgresql }}
                  key: {{ quote .Values.postgresql.urlKey }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: api, containerPort: 8470}
          # Migrations and the first evaluation come before the first answer.
          startupProbe:
            httpGet: {path: /livez, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          # Unlike /healthz it passes while the store is away, which no restart would mend.
          livenessProbe:
            httpGet: {path: /livez, port: api, scheme: {{ $scheme }}}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
          {{- if $postgresql }}
          # Requests still arrive until every node has dropped the endpoint.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.securityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          # No subPath: such a mount never sees a change.
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/fairgauge/config, readOnly: true}
            {{- if $rules }}
            - {name: rules, mountPath: /etc/fairgauge/rules, readOnly: true}
            {{- end }}
            {{- if not .Values.access.allowUnauthenticated }}
            - {name: tokens, mountPath: /etc/fairgauge/tokens, readOnly: true}
            {{- end }}
            {{- range $index, $secret := $otherTokenSecrets }}
            - {name: tokens-{{ $index }}, mountPath: /etc/fairgauge/other-tokens/{{ $secret }}, readOnly: true}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/fairgauge/tls, readOnly: true}
            {{- end }}
            {{- if not $postgresql }}
            - {name: store, mountPath: /var/lib/fairgauge}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: {{ .Values.tmpSizeLimit }}}
        - name: config
          configMap: {name: {{ $name }}-config}
        {{- if $rules }}
        - name: rules
          configMap: {name: {{ quote $rules }}}
        {{- end }}
        {{- if not .Values.access.allowUnauthenticated }}
        - name: tokens
          secret:
            secretName: {{ include "fairgauge.tokenSecret" . | quote }}
            defaultMode: 288  # 0440
        {{- end }}
        {{- range $index, $secret := $otherTokenSecrets }}
        - name: tokens-{{ $index }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 288  # 0440
        {{- end }}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 288  # 0440
        {{- end }}
        {{- if not $postgresql }}
        - name: store
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default $name | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml .Values.topologySpreadConstraints | nindent 8 }}
      {{- else if gt (int .Values.replicas) 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fairgauge.selectorLabels" . | nindent 14 }}
      {{- end }}
