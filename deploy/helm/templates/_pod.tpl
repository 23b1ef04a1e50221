{{- define "belay.pod" -}}
{{- $v := .Values }}
{{- $folders := omit $v.configMaps "belay.yaml" }}
{{- /* A replica that is leaving goes on serving until the proxies have heard that it is. */}}
{{- $pauseSeconds := 5 -}}
metadata:
  labels:
    {{- merge (include "belay.selector" . | fromYaml) $v.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/project" (include "belay.checksum" .)) $v.podAnnotations | toYaml | nindent 4 }}
spec:
  # The pause, the drain, and the 10 s that Belay may need after it.
  terminationGracePeriodSeconds: {{ add $pauseSeconds (div (add $v.drainMs 999) 1000) 10 }}
  # A Service named belay or belay-temporal would add variables that begin with BELAY_.
  enableServiceLinks: false
  # The pod's first process then reaps what a stdio server leaves behind, which Node would not do.
  shareProcessNamespace: true
  automountServiceAccountToken: {{ not (empty $v.serviceAccountName) }}
  {{- range $key, $value := pick $v "serviceAccountName" "imagePullSecrets" "initContainers" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- if and $v.temporal.address (not $v.topologySpreadConstraints) }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "belay.selector" . | nindent 10 }}
  {{- end }}
  securityContext: {{ merge (dict "runAsNonRoot" true) ($v.podSecurityContext | default dict) | toJson }}
  containers:
    - name: belay
      image: {{ quote $v.image }}
      {{- with $v.imagePullPolicy }}
      imagePullPolicy: {{ . }}
      {{- end }}
      # `kubectl describe pod` then shows why a start failed.
      terminationMessagePolicy: FallbackToLogsOnError
      {{- if $v.maintenance }}
      command: [sleep, infinity]
      {{- else }}
      args: [serve]
      startupProbe:
        httpGet: { path: /healthz, port: http }
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: {{ div (add $v.startupSeconds 1) 2 }}
      # It does not ask the store, since a restart would not mend that.
      livenessProbe:
        httpGet: { path: /healthz, port: http }
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      # With a database that has gone silent, /readyz takes 3 s to answer.
      readinessProbe:
        httpGet: { path: /readyz, port: http }
        periodSeconds: 5
        timeoutSeconds: 4
        failureThreshold: 2
      {{- if $v.temporal.address }}
      lifecycle:
        preStop:
          exec: { command: [sleep, {{ quote $pauseSeconds }}] }
      {{- end }}
      {{- end }}
      ports:
        - { name: http, containerPort: 8787 }
      {{- with $v.secrets }}
      envFrom:
        {{- range . }}
        - secretRef: { name: {{ quote . }} }
        {{- end }}
      {{- end }}
      {{- /* npx writes to the home folder, and the image's own is read-only. */}}
      {{- $env := dict "HOME" "/tmp" "BELAY_HOST" "0.0.0.0" "BELAY_PORT" 8787 "BELAY_DRAIN_MS" $v.drainMs }}
      {{- with $v.postgres }}{{ if .secret }}
        {{- $_ := set $env "BELAY_DATABASE_URL" (dict "secretKeyRef" (dict "name" .secret "key" .key)) }}
      {{- end }}{{ end }}
      {{- with $v.temporal }}{{ if .address }}
        {{- $_ := merge $env (dict "BELAY_TEMPORAL_ADDRESS" .address "BELAY_TEMPORAL_NAMESPACE" .namespace "BELAY_TEMPORAL_TASK_QUEUE" .taskQueue) }}
      {{- end }}{{ end }}
      env:
        {{- range $name, $value := mergeOverwrite $env $v.env }}
        - name: {{ quote $name }}
          {{- if kindIs "map" $value }}
          valueFrom: {{ toJson $value }}
          {{- else }}
          {{- /* toJson writes a large number without an exponent. Kubernetes would expand $(NAME), and reads $$ as $. */}}
          value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" | toJson }}
          {{- end }}
        {{- end }}
      resources: {{ toJson $v.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: project, mountPath: /project, readOnly: true }
        {{- range $folder, $_ := $folders }}
        - { name: folder-{{ sha256sum $folder | trunc 8 }}, mountPath: /project/{{ $folder }}, readOnly: true }
        {{- end }}
        - { name: data, mountPath: /project/.belay }
        - { name: tmp, mountPath: /tmp }
        {{- range $v.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - name: project
      projected:
        sources:
          {{- with include "belay.files" . | fromJson }}
          - configMap:
              name: {{ include "belay.name" $ }}
              items:
                {{- range $path, $_ := . }}
                - { key: {{ include "belay.fileKey" $path | quote }}, path: {{ quote $path }} }
                {{- end }}
          {{- end }}
          {{- with get $v.configMaps "belay.yaml" }}
          - configMap:
              name: {{ quote . }}
              items: [{ key: belay.yaml, path: belay.yaml }]
          {{- end }}
    {{- range $folder, $name := $folders }}
    - name: folder-{{ sha256sum $folder | trunc 8 }}
      configMap: { name: {{ quote $name }} }
    {{- end }}
    - name: data
      {{- if $v.postgres.secret }}
      emptyDir: {}
      {{- else }}
      persistentVolumeClaim: { claimName: {{ $v.persistence.existingClaim | default (include "belay.name" .) | quote }} }
      {{- end }}
    - name: tmp
      emptyDir: {}
    {{- range $v.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
