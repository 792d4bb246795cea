{{- if .Values.metrics.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "fanfare.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fanfare.labels" . | nindent 4 }}
    {{- with .Values.metrics.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- /* A chart cannot read outside its folder, so this file is a copy of grafana/prometheus/alerts.yml. */}}
  {{- .Files.Get "files/alerts.yml" | trim | nindent 2 }}
{{- end }}
