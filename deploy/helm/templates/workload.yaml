{{- include "belay.check" . -}}
apiVersion: apps/v1
kind: {{ if .Values.temporal.address }}Deployment{{ else }}StatefulSet{{ end }}
metadata:
  {{- include "belay.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- if .Values.temporal.address }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  progressDeadlineSeconds: {{ add .Values.startupSeconds 300 }}
  {{- else }}
  # Without Temporal a database has one writer. A StatefulSet starts a pod only when the last one is gone, even after
  # an eviction, which a Deployment does not promise.
  serviceName: {{ include "belay.name" . }}
  # With the default policy, a pod that cannot start would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels:
      {{- include "belay.selector" . | nindent 6 }}
  template:
    {{- include "belay.pod" . | nindent 4 }}
