{{- $ingress := .Values.ingress -}}
{{- if $ingress.enabled -}}
{{- /* Browsers and phones subscribe and send receipts under /v1/public, and pages load the kit from /kit. */ -}}
{{- $paths := list "/v1/public" "/kit" -}}
{{- if eq $ingress.routes "all" -}}
  {{- $paths = list "/" -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "fanfare.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fanfare.labels" . | nindent 4 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if $ingress.tls.enabled }}
  tls:
    - hosts: [{{ quote $ingress.host }}]
      {{- with $ingress.tls.secretName }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          {{- range $paths }}
          - path: {{ . }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "fanfare.fullname" $ }}
                port:
                  name: http
          {{- end }}
{{- end }}
