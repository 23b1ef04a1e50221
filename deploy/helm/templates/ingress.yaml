{{- with .Values.ingress }}{{ if .host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "belay.metadata" $ | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - { hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }} }
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "belay.name" $ }}, port: { name: http } }
{{- end }}{{ end }}
