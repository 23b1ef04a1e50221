apiVersion: v1
kind: Service
metadata:
  {{- include "belay.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  # A lone pod whose store has failed still serves reads, deletes and metrics, and no other pod could serve them.
  publishNotReadyAddresses: {{ empty .Values.temporal.address }}
  ports:
    - { name: http, port: {{ int .Values.service.port }}, targetPort: http }
  selector:
    {{- include "belay.selector" . | nindent 4 }}
