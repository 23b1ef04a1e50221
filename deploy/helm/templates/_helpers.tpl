{{/* A StatefulSet adds 11 characters to its name in a label, which holds 63. */}}
{{- define "belay.name" -}}
{{ ternary .Release.Name (print .Release.Name "-belay") (contains "belay" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "belay.selector" -}}
app.kubernetes.io/name: belay
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "belay.metadata" -}}
name: {{ include "belay.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "belay.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The address of the Ingress, or nothing. */}}
{{- define "belay.publicUrl" -}}
{{ with .Values.ingress }}{{ if .host }}http{{ if .tlsSecret }}s{{ end }}://{{ .host }}{{ end }}{{ end }}
{{- end }}

{{/* The project's files that come from values, as a JSON map of path to text. */}}
{{- define "belay.files" -}}
{{- $files := deepCopy .Values.files }}
{{- if not (hasKey .Values.configMaps "belay.yaml") }}
  {{- $config := deepCopy .Values.config }}
  {{- with include "belay.publicUrl" . }}
    {{- $_ := set $config "publicUrl" ($config.publicUrl | default .) }}
  {{- end }}
  {{- if not $config.auth }}
    {{- $_ := unset $config "auth" }}
    {{- /* With no authentication, Belay refuses a Host header that it was not told of. */}}
    {{- $name := include "belay.name" . }}
    {{- $full := print $name "." .Release.Namespace }}
    {{- $ours := list $name $full (print $full ".svc") (print $full ".svc.cluster.local") .Values.ingress.host }}
    {{- $_ := set $config "allowedHosts" (concat $ours (toStrings ($config.allowedHosts | default list)) | compact) }}
  {{- end }}
  {{- $_ := set $files "belay.yaml" (toYaml $config) }}
{{- end }}
{{- toJson $files }}
{{- end }}

{{/* A ConfigMap's key cannot hold a slash. The hash keeps a/b.md apart from a_b.md. */}}
{{- define "belay.fileKey" -}}
{{ replace "/" "_" . }}-{{ sha256sum . | trunc 6 }}
{{- end }}

{{/* Changes with the project's files, and so restarts the pods. `lookup` finds nothing under `helm template`. */}}
{{- define "belay.checksum" -}}
{{- $contents := list (include "belay.files" .) }}
{{- range .Values.configMaps }}
  {{- $contents = append $contents (pick (lookup "v1" "ConfigMap" $.Release.Namespace .) "data" "binaryData") }}
{{- end }}
{{- toJson $contents | sha256sum }}
{{- end }}
