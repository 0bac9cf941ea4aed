{{/* A pod's revision label is this name and 11 more characters, and may have 63. */}}
{{- define "penstock.name" -}}
{{- $name := contains "penstock" .Release.Name | ternary .Release.Name (print .Release.Name "-penstock") -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "penstock.selector" -}}
app.kubernetes.io/name: penstock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "penstock.labels" -}}
{{ include "penstock.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The user's text with the chart's keys in [service]. It is parsed only to be checked, so that
     comments and the order of sources stay. */}}
{{- define "penstock.config" -}}
{{- $text := required "config is empty: pass --set-file config=FILE" .Values.config | trimPrefix "\ufeff" -}}
{{- $parsed := fromToml $text -}}
{{- with $parsed.Error }}{{ fail (print "config: " .) }}{{ end -}}
{{- $service := $parsed.service | default dict -}}
{{- if hasKey $service "shards" }}{{ fail "config: leave out service.shards, and set the chart's value shards" }}{{ end -}}

{{- $keys := printf "shards = %d" (int .Values.shards) -}}
{{- $device := gt (int .Values.gpus) 0 | ternary "cuda" "cpu" -}}
{{- range $key, $value := dict "device" $device "state_dir" "/var/lib/penstock" -}}
  {{- if not (hasKey $service $key) }}{{ $keys = printf "%s\n%s = %q" $keys $key $value }}{{ end -}}
{{- end -}}

{{- $header := `(?m)^[ \t]*\[[ \t]*service[ \t]*\][^\n]*` -}}
{{- if not (hasKey $parsed "service") -}}
  {{- printf "%s\n[service]\n%s\n" $text $keys -}}
{{- else if regexMatch $header $text -}}
  {{- regexReplaceAll $header $text (print "${0}\n" $keys) -}}
{{- else -}}
  {{- fail "config: write the service's keys under a line [service]" -}}
{{- end -}}
{{- end }}

{{/* The name and key of the Secret that a scrape takes the token from, as JSON. Empty if there is no
     token. A ServiceMonitor without it would install well, and then have every scrape refused. */}}
{{- define "penstock.tokenSecret" -}}
{{- $service := (include "penstock.config" . | fromToml).service -}}
{{- $found := dict -}}
{{- range $name := .Values.secrets -}}
  {{- $file := $service.token_file | default "" -}}
  {{- if eq (dir $file) (print "/run/secrets/" $name) }}{{ $found = dict "name" $name "key" (base $file) }}{{ end -}}
{{- end -}}
{{- range .Values.env -}}
  {{- if eq (printf "${%s}" .name) ($service.token | default "") }}{{ $found = dig "valueFrom" "secretKeyRef" dict . }}{{ end -}}
{{- end -}}
{{- $secret := .Values.monitoring.tokenSecret | default $found -}}
{{- if and $secret.name $secret.key -}}
  {{- pick $secret "name" "key" | toJson -}}
{{- else if or $secret $service.token $service.token_file -}}
  {{- fail "/metrics needs the token: set monitoring.tokenSecret.name and monitoring.tokenSecret.key" -}}
{{- end -}}
{{- end }}
