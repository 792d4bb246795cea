{{- include "fanfare.checks" . -}}
{{- $isSqlite := eq .Values.store.type "sqlite" -}}
{{- $startupSeconds := mul .Values.probes.startup.periodSeconds .Values.probes.startup.failureThreshold -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fanfare.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fanfare.labels" . | nindent 4 }}
  {{- with .Values.deploymentAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ int .Values.replicaCount }}
  # A rollout must not count as failed while the startup probe still allows a migration to go on.
  progressDeadlineSeconds: {{ add $startupSeconds 300 }}
  strategy:
    {{- if or $isSqlite .Values.upgrade.stopAllFirst }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    # No old node stops until a new one is ready, so a release that refuses to start causes no outage.
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
    {{- end }}
  selector:
    matchLabels:
      {{- include "fanfare.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      # The chart's version is left out, so that a new chart alone does not replace the pods.
      labels:
        {{- include "fanfare.selectorLabels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/service-settings: {{ include "fanfare.restartChecksum" . | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "fanfare.serviceAccountName" . | quote }}
      automountServiceAccountToken: false
      # The variables for a Service named fanfare would begin with FANFARE_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "fanfare.graceSeconds" . }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.initContainers }}
      initContainers:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: fanfare
          image: {{ include "fanfare.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config
            - /etc/fanfare/settings/fanfare.toml
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # The image sets this variable, which would override an address in the settings file.
            - name: FANFARE_LISTEN
              value: "{{ .Values.listenAddress }}:8080"
            # On a port of their own, the metrics are out of any ingress's reach.
            - name: FANFARE_METRICS__LISTEN
              value: "{{ .Values.listenAddress }}:9464"
            - name: TMPDIR
              value: /spool
            {{- if not $isSqlite }}
            # The key is named, so that a Secret without it stops the pod with a clear message.
            - name: FANFARE_STORE
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.store.urlSecret.name | default .Values.existingSecret.env | quote }}
                  key: {{ .Values.store.urlSecret.key | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.existingSecret.env }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          ports:
            - name: http
              containerPort: 8080
            - name: metrics
              containerPort: 9464
          # A restart does not bring a database back, so only readiness depends on the store.
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            {{- toYaml .Values.probes.startup | nindent 12 }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            {{- toYaml .Values.probes.liveness | nindent 12 }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            {{- toYaml .Values.probes.readiness | nindent 12 }}
          {{- with .Values.preStopSeconds }}
          lifecycle:
            preStop:
              exec:
                command: [sleep, "{{ int . }}"]
          {{- end }}
          # A node that refuses to start says why in its log, which `kubectl describe` then shows.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          # Whole directories are mounted, because Kubernetes never updates a file that is mounted with subPath.
          volumeMounts:
            - name: settings
              mountPath: /etc/fanfare/settings
              readOnly: true
            {{- if .Values.existingSecret.files }}
            - name: secrets
              mountPath: /etc/fanfare/secrets
              readOnly: true
            {{- end }}
            - name: spool
              mountPath: /spool
            {{- if $isSqlite }}
            - name: data
              mountPath: /data
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap:
            name: {{ include "fanfare.fullname" . }}
        {{- with .Values.existingSecret.files }}
        - name: secrets
          secret:
            secretName: {{ quote . }}
            # This is 0440, which the service reads through fsGroup. YAML's versions disagree on octal numbers.
            defaultMode: 288
        {{- end }}
        - name: spool
          {{- .Values.spoolVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- if $isSqlite }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.store.volume.existingClaim | default (include "fanfare.fullname" .) | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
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
      {{- else if not $isSqlite }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fanfare.selectorLabels" . | nindent 14 }}
      {{- end }}
