# Which APIs to install. Switch off one whose CRDs came with upstream COSI or Rook: it is served all the same.
# The two COSI versions share their CRD names, so a cluster has one or the other.
cosi-v1alpha1:
  installCRDs: true
cosi-v1alpha2:
  installCRDs: false
obc:
  installCRDs: false

# BucketDrivers by name. Each entry is a spec, and may also have `metadata`, and `credentials` to make its Secret from.
# Uninstalling keeps both. See ../examples/values.yaml.
drivers: {}
# ServiceAccounts to make for BucketDrivers that have `serviceAccountToken` and are not listed above.
driverServiceAccounts: []

# Classes by name. Each entry is the object without apiVersion, kind and name. One with a `spec` is COSI v1alpha2.
bucketClasses: {}
bucketAccessClasses: {}
storageClasses: {}

image:
  # The name that `cargo xtask image` gives it by default.
  repository: localhost/bucketwright
  # The chart's appVersion if empty.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # amd64 or arm64, as `cargo xtask image` prints it. The pods then run only on such nodes.
  # While this and `affinity` are empty, they prefer amd64 nodes but run on any.
  architecture: ""
imagePullSecrets: []

# Refuse drivers that are neither bundled nor signed.
requireSignatures: false
# Serve only the BucketDrivers that match this label selector.
driverSelector: ""
# While an upstream COSI controller holds a Lease, the controller leaves that API alone. A Lease counts in kube-system, in the
# release's namespace, and in those listed here. List where an upstream controller or sidecar may run, if only admins
# can write there. "*" is every namespace, which lets any tenant halt the API by making a Lease.
upstreamNamespaces: []
# Serve probes and metrics on IPv6 too, for clusters whose pods have no IPv4 address.
ipv6: false
log:
  format: json
  # A filter such as `info,driver=debug`.
  level: info
extraArgs: []
# For HTTPS_PROXY and NO_PROXY, say.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# One leads, and the others stand by with their drivers compiled.
replicas: 2
podDisruptionBudget: true
# A FlowSchema that keeps Lease renewals from queueing behind the controller's other requests on a busy API server.
# It needs Kubernetes 1.29.
flowSchema: false
# Covers the bundled drivers on a node of any size. For many claims or a limit, see "Memory" in docs/performance.md.
resources:
  requests: {cpu: 50m, memory: 128Mi}
# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# The pods also get cluster-autoscaler.kubernetes.io/safe-to-evict: "true", unless it is set here.
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# Let the built-in view, edit and admin roles cover claims and accesses.
aggregateRoles: true
# Who may list the classes and StorageClasses, as the subjects of a ClusterRoleBinding. Empty lets nobody more.
classReaders:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
# A ValidatingAdmissionPolicy with which `kubectl apply` warns of a misspelt option. It refuses nothing.
# It needs Kubernetes 1.30.
admissionPolicy: false

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # Put on all three, for your Prometheus or Grafana to select by.
  labels: {}

# Replaces the release's name in the names of objects.
fullnameOverride: ""
