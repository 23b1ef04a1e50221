{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "belay.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # While PostgreSQL is down no replica is ready, and by default none could then be evicted from a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "belay.selector" . | nindent 6 }}
{{- end }}
