{{- define "fanfare.name" -}}
{{- .Values.nameOverride | default .Chart.Name -}}
{{- end -}}

{{/* A name has at most 63 characters, and this leaves room for the suffix "-metrics". */}}
{{- define "fanfare.fullname" -}}
{{- $name := include "fanfare.name" . -}}
{{- $fullname := printf "%s-%s" .Release.Name $name -}}
{{- if contains $name .Release.Name -}}
  {{- $fullname = .Release.Name -}}
{{- end -}}
{{- .Values.fullnameOverride | default $fullname | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "fanfare.selectorLabels" -}}
app.kubernetes.io/name: {{ include "fanfare.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "fanfare.labels" -}}
{{ include "fanfare.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "fanfare.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
  {{- .Values.serviceAccount.name | default (include "fanfare.fullname" .) -}}
{{- else -}}
  {{- .Values.serviceAccount.name | default "default" -}}
{{- end -}}
{{- end -}}

{{- define "fanfare.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
  {{- $image.repository }}@{{ $image.digest -}}
{{- else -}}
  {{- $image.repository }}:{{ $image.tag | default .Chart.AppVersion -}}
{{- end -}}
{{- end -}}
