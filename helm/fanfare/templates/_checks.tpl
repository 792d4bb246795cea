{{/* Refuses values that the schema cannot judge, or could refuse only without saying what to do. */}}
{{- define "fanfare.checks" -}}
{{- if not .Values.image.repository -}}
  {{- fail "image.repository is required: build Fanfare's Dockerfile, and push the image to your registry" -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
  {{- fail "ingress.host is required with ingress.enabled" -}}
{{- end -}}
{{- include "fanfare.checkStore" . -}}
{{- include "fanfare.checkSettings" . -}}
{{- include "fanfare.checkPod" . -}}
{{- end -}}

{{- define "fanfare.checkStore" -}}
{{- $store := .Values.store -}}
{{- if hasKey .Values.settings "store" -}}
  {{- fail "settings.store is not used: set store.type, and put the URL in the Secret that store.urlSecret names" -}}
{{- end -}}
{{- if eq $store.type "sqlite" -}}
  {{- if gt (int .Values.replicaCount) 1 -}}
    {{- fail "SQLite allows only one node: set replicaCount to 1, or store.type to postgres or mongodb" -}}
  {{- end -}}
  {{- if $store.urlSecret.name -}}
    {{- fail "store.urlSecret is not used with SQLite: set store.type to postgres or mongodb" -}}
  {{- end -}}
{{- else -}}
  {{- if not (or $store.urlSecret.name .Values.existingSecret.env) -}}
    {{- fail (printf "%s needs a Secret with its URL: set store.urlSecret.name or existingSecret.env" $store.type) -}}
  {{- end -}}
  {{- /* The chart cannot see inside a Secret, so it assumes that any source of variables has the key. */ -}}
  {{- if not (or .Values.settings.api_key_file .Values.existingSecret.env .Values.extraEnv) -}}
    {{- fail "a shared store needs an API key: set settings.api_key_file, or FANFARE_API_KEY in existingSecret.env" -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "fanfare.checkSettings" -}}
{{- $secretKeys := `api_key|webpush\.(private_key|old_keys)|apns\.(sandbox_)?key|(public|webhooks\.[^.]+)\.secret` -}}
{{- range $line := splitList "\n" (include "fanfare.settings" .) -}}
  {{- $key := splitList " = " $line | first -}}
  {{- $isSecret := regexMatch (printf `^(apps\.[^.]+\.)?(%s)$` $secretKeys) $key -}}
  {{- $isPastedAccount := and (hasSuffix "fcm.credentials" $key) (contains "{" $line) -}}
  {{- if or $isSecret $isPastedAccount -}}
    {{- $variable := $key | replace "." "__" | upper -}}
    {{- fail (printf "settings.%s is a secret: put it in existingSecret.env, as FANFARE_%s" $key $variable) -}}
  {{- end -}}
  {{- $hasFiles := or $.Values.existingSecret.files $.Values.extraVolumeMounts -}}
  {{- if and (contains `"/etc/fanfare/secrets/` $line) (not $hasFiles) -}}
    {{- fail (printf "settings.%s names a file in /etc/fanfare/secrets: set existingSecret.files" $key) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "fanfare.checkPod" -}}
{{- $longestStop := include "fanfare.longestStopSeconds" . | int -}}
{{- $grace := include "fanfare.graceSeconds" . | int -}}
{{- if le $grace $longestStop -}}
  {{- fail (printf "terminationGracePeriodSeconds must be over %d: preStopSeconds + send.timeout + 5" $longestStop) -}}
{{- end -}}
{{- $valueFor := dict
  "FANFARE_LISTEN" "listenAddress"
  "FANFARE_METRICS__LISTEN" "listenAddress"
  "FANFARE_STORE" "store.urlSecret"
  "FANFARE_SEND__TIMEOUT" "settings.send.timeout"
  "TMPDIR" "spoolVolume"
-}}
{{- range .Values.extraEnv -}}
  {{- if hasKey $valueFor .name -}}
    {{- fail (printf "extraEnv must not set %s, on which the chart depends: use %s" .name (get $valueFor .name)) -}}
  {{- end -}}
{{- end -}}
{{- range $label, $_ := include "fanfare.selectorLabels" . | fromYaml -}}
  {{- if hasKey $.Values.podLabels $label -}}
    {{- fail (printf "podLabels must not set %s, by which the pods are selected" $label) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
