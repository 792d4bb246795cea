apiVersion: v1
kind: Service
metadata:
  name: {{ include "fanfare.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fanfare.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "fanfare.selectorLabels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.service.port }}
      targetPort: http
