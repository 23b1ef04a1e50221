# docs/deployment.md has an example of each form.

# Required. The image that you built from the Dockerfile and pushed, with its tag or digest.
image: ""
imagePullPolicy: ""
imagePullSecrets: []

# The contents of belay.yaml. It needs `auth`. Write each secret as "${NAME}", and put NAME in one of `secrets`.
config: {}
# Further files of the project, as text by path, such as experts/desk.yaml or mcp-config/ops.json.
files: {}
# ConfigMaps of your own, by what each supplies: a folder such as `experts` or `runbooks`, or the file `belay.yaml`.
configMaps: {}

# The names of Secrets. Each of their keys becomes a variable.
secrets: []
# Further variables, by name. A value is text, or a reference such as { secretKeyRef: { name: openai, key: token } }.
env: {}

# More than one needs `postgres` and `temporal`.
replicas: 1
# The Secret, and the key in it, that hold the postgres:// URL. With no Secret, Belay keeps SQLite on a volume.
postgres:
  secret: ""
  key: url
# The address is host:port. Installations that share a Temporal namespace need different task queues.
temporal:
  address: ""
  namespace: default
  taskQueue: belay

# The volume for SQLite, which must be a disk and not a network file system. `helm uninstall` keeps it.
persistence:
  size: 10Gi
  storageClass: ""
  # ReadWriteOncePod is stricter, if your storage driver has it.
  accessMode: ReadWriteOnce
  existingClaim: ""

# How many milliseconds a shutdown waits for calls in flight. Set it above your slowest write. The grace period follows from it.
drainMs: 60000
# How long a start may take. Belay listens only after it has migrated its database.
startupSeconds: 600
# Runs the pods without the service, so that `belay restore` and `belay end-runs` can be run in one.
maintenance: false

service:
  type: ClusterIP
  port: 8787
  annotations: {}
# A host turns the Ingress on.
ingress:
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# The pod gets a token for the Kubernetes API only if you name an account here.
serviceAccountName: ""
resources:
  requests: { cpu: 100m, memory: 256Mi }
# The pod never runs as root. Where the cluster picks the user, as OpenShift does, set the three numbers to null.
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  # Otherwise every start would open the database and the key file to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
# One with `restartPolicy: Always` is a sidecar, such as a database proxy, and runs until Belay has drained.
initContainers: []
# For files that are secret, such as certificates.
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Without these, replicas prefer different nodes.
topologySpreadConstraints: []
