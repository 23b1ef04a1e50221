{{- with include "belay.files" . | fromJson }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "belay.metadata" $ | nindent 2 }}
data:
  {{- range $path, $text := . }}
  {{- /* Quoted, because a YAML block would lose the line ends at the end of a file. */}}
  {{ include "belay.fileKey" $path | quote }}: {{ quote $text }}
  {{- end }}
{{- end }}
