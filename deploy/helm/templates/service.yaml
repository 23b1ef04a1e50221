apiVersion: v1
kind: Service
metadata:
  {{- include "belay.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  ports:
    - { name: http, port: {{ int .Values.service.port }}, targetPort: http }
  selector:
    {{- include "belay.selector" . | nindent 4 }}
