apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fanfare.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fanfare.labels" . | nindent 4 }}
data:
  fanfare.toml: |
    {{- include "fanfare.settings" . | trim | nindent 4 }}
