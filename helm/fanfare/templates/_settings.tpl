{{/*
Writes `table` as TOML, one dotted key to a line, each beginning with `prefix`.
Helm reads every number as a float, which toToml would write as 1000.0. JSON writes it as 1000, and its texts,
lists and booleans are valid TOML too. The schema allows no key that would need quotes.
*/}}
{{- define "fanfare.toml" -}}
{{- range $name, $value := .table -}}
  {{- $key := print $.prefix $name -}}
  {{- if and (kindIs "map" $value) $value -}}
    {{- include "fanfare.toml" (dict "table" $value "prefix" (print $key ".")) -}}
  {{- else -}}
    {{- printf "%s = %s\n" $key (toJson $value) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The settings file: the values' settings, and what the chart adds to them. */}}
{{- define "fanfare.settings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- if eq .Values.store.type "sqlite" -}}
  {{- $_ := set $settings "store" "sqlite:///data/fanfare.db" -}}
{{- end -}}
{{- if .Values.ingress.enabled -}}
  {{- /* An app inherits nothing from the top level, so each one is told about the proxies. */ -}}
  {{- $namedApps := values ($settings.apps | default dict) -}}
  {{- range $app := append $namedApps $settings -}}
    {{- $public := $app.public | default dict -}}
    {{- if not (hasKey $public "proxies") -}}
      {{- $_ := set $public "proxies" $.Values.ingress.proxies -}}
    {{- end -}}
    {{- $_ := set $app "public" $public -}}
  {{- end -}}
{{- end -}}
{{- include "fanfare.toml" (dict "table" $settings "prefix" "") -}}
{{- end -}}

{{/* A running node applies what belongs to an app, so only the other settings need to replace the pods. */}}
{{- define "fanfare.restartChecksum" -}}
{{- $ofService := omit .Values.settings "apps" "api_key_file" "fcm" "webpush" "apns" "public" "webhooks" -}}
{{- toJson $ofService | sha256sum -}}
{{- end -}}

{{/* The longest that a pod takes to stop: the preStop hook, the calls under way, and 5 seconds to record them. */}}
{{- define "fanfare.longestStopSeconds" -}}
{{- $timeout := dig "send" "timeout" "10s" .Values.settings -}}
{{- $amount := regexFind "^[0-9]+" $timeout | atoi -}}
{{- $unit := regexFind "[a-z]+$" $timeout -}}
{{- $unitMilliseconds := get (dict "ms" 1 "s" 1000 "m" 60000) $unit -}}
{{- $timeoutSeconds := divf (mul $amount $unitMilliseconds) 1000 | ceil -}}
{{- add .Values.preStopSeconds $timeoutSeconds 5 -}}
{{- end -}}

{{/* The margin is for closing the store. */}}
{{- define "fanfare.graceSeconds" -}}
{{- $withMargin := add (include "fanfare.longestStopSeconds" .) 5 -}}
{{- .Values.terminationGracePeriodSeconds | default $withMargin | int -}}
{{- end -}}
