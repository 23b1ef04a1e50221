{{/* Refuses values that pass the schema but cannot work. */}}
{{- define "belay.check" -}}
{{- $v := .Values }}
{{- if not $v.image }}
  {{- fail "image is not set. Build the Dockerfile, push it, and give its name, such as registry.example.com/belay:0.2.0" }}
{{- end }}
{{- if and (gt (int $v.replicas) 1) (not (and $v.postgres.secret $v.temporal.address)) }}
  {{- fail "more than one replica needs PostgreSQL and Temporal. Set postgres.secret and temporal.address, or replicas: 1" }}
{{- end }}
{{- if and $v.temporal.address (not $v.postgres.secret) }}
  {{- fail "Temporal needs PostgreSQL. Set postgres.secret to the Secret that holds its URL" }}
{{- end }}
{{- if and $v.ingress.tlsSecret (not $v.ingress.host) }}
  {{- fail "ingress.tlsSecret is set, but there is no Ingress without ingress.host" }}
{{- end }}
{{- /* These are not checked in the schema, whose errors would print a secret that was given in place of a name. */}}
{{- range $key, $names := dict "secrets" $v.secrets "postgres.secret" (list $v.postgres.secret) }}
  {{- if not (regexMatch `^[a-z0-9.-]*$` (join "" $names)) }}
    {{- fail (printf "%s takes the name of a Secret, not its contents. Make one with kubectl create secret generic" $key) }}
  {{- end }}
{{- end }}

{{- if hasKey $v.configMaps "belay.yaml" }}
  {{- if values $v.config | compact }}{{ fail "belay.yaml is given both in config and in configMaps. Keep one" }}{{ end }}
{{- else if not (or $v.config.auth (eq (toString $v.config.allowUnauthenticated) "true")) }}
  {{- fail "config.auth is not set, so anyone in the cluster could use your tools. Add a key or OIDC, as docs/deployment.md shows, or set config.allowUnauthenticated: true" }}
{{- end }}

{{- range $path, $text := $v.files }}
  {{- $top := splitList "/" $path | first }}
  {{- if regexMatch `(?i)^belay\.(ya?ml|jsonc?)$` $path }}{{ fail (printf "files has %s. Put its settings under config" $path) }}{{ end }}
  {{- if hasKey $v.configMaps $top }}{{ fail (printf "files has %s, which configMaps.%s would hide. Keep one" $path $top) }}{{ end }}
  {{- if regexMatch `\x{FFFD}|\x00` $text }}{{ fail (printf "%s in files is not UTF-8 text. Save it as UTF-8" $path) }}{{ end }}
{{- end }}

{{- /* The probes, the volume and the grace period depend on these, so only the chart may set them. */}}
{{- $instead := dict
  "config.host" "service" "env.BELAY_HOST" "service"
  "config.port" "service.port" "env.BELAY_PORT" "service.port"
  "config.database" "postgres.secret" "env.BELAY_DATABASE_URL" "postgres.secret"
  "config.drainMs" "drainMs" "env.BELAY_DRAIN_MS" "drainMs"
  "config.temporal.address" "temporal.address" "env.BELAY_TEMPORAL_ADDRESS" "temporal.address"
  "config.temporal.namespace" "temporal.namespace" "env.BELAY_TEMPORAL_NAMESPACE" "temporal.namespace"
  "config.temporal.taskQueue" "temporal.taskQueue" "env.BELAY_TEMPORAL_TASK_QUEUE" "temporal.taskQueue" }}
{{- include "belay.checkSetting" (list "config" $v.config $instead) }}
{{- include "belay.checkSetting" (list "env" $v.env $instead) }}
{{- end }}

{{/* Checks one setting and all below it. It takes the setting's path, its value, and the settings that the chart owns. */}}
{{- define "belay.checkSetting" -}}
{{- $path := index . 0 }}{{ $value := index . 1 }}{{ $instead := index . 2 }}
{{- $isText := not (or (kindIs "map" $value) (kindIs "slice" $value) (empty $value)) }}
{{- /* A URL with a password in it, or that of a Slack webhook, whose path is the secret. */}}
{{- $isSecretUrl := and $isText (regexMatch `^\w+://([^/@:\s]*:[^/@\s]+@|hooks\.slack\.com/)` (toString $value)) }}
{{- if hasKey $instead $path }}
  {{- fail (printf "%s is set by the chart. Remove it, and use the value %s" $path (get $instead $path)) }}
{{- else if or (kindIs "slice" $value) (kindIs "map" $value) }}
  {{- range $key, $inner := $value }}
    {{- include "belay.checkSetting" (list (print $path "." $key) $inner $instead) }}
  {{- end }}
{{- else if and $isText (hasPrefix "env." $path) (or $isSecretUrl (regexMatch `^env\.(\w*_)?(KEY|SECRET|PASSWORD|PGPASSWORD|TOKEN)$` $path)) }}
  {{- fail (printf "%s holds a secret, which Helm would store with the release. Put it in a Secret, and name that in secrets" $path) }}
{{- else if and $isText (or $isSecretUrl (regexMatch `^config\.(.*\.)?(apiKeys\.\d+\.key|secret|secretKey|apiKey|clientSecret|botToken|appToken|[Aa]uthorization|headers\.(?i:(.*-)?(authorization|api-?key|token|secret)))$` $path)) }}
  {{- if not (or (contains ".match." $path) (regexMatch `\$\{|\{(env|file):` (toString $value))) }}
    {{- fail (printf "%s holds a secret, which would be readable in a ConfigMap. Write \"${NAME}\", and put NAME in a Secret that secrets names" $path) }}
  {{- end }}
{{- end }}
{{- end }}
