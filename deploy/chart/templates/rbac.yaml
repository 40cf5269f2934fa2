{{- $name := include "bucketwright.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "bucketwright.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "bucketwright.labels" . | nindent 4 }}
rules:
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketaccesses]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims/status, bucketaccesses/status, buckets/status]
    verbs: [patch]
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclasses, bucketaccessclasses]
    verbs: [get, list, watch]
  - apiGroups: [objectbucket.io]
    resources: [objectbucketclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [objectbucket.io]
    resources: [objectbuckets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [objectbucket.io]
    resources: [objectbucketclaims/status, objectbuckets/status]
    verbs: [patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  # An owner reference that blocks its owner's deletion needs these.
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketaccesses/finalizers]
    verbs: [update]
  - apiGroups: [objectbucket.io]
    resources: [objectbucketclaims/finalizers]
    verbs: [update]
  - apiGroups: [bucketwright.io]
    resources: [bucketdrivers]
    verbs: [get, list, watch, patch]
  - apiGroups: [bucketwright.io]
    resources: [bucketdrivers/status]
    verbs: [patch]
  - apiGroups: [bucketwright.io]
    resources: [accessrecords]
    verbs: [get, list, watch, create, patch, delete]
  # Keys and connection details go into the namespace of each claim.
  - apiGroups: [""]
    resources: [secrets, configmaps, events]
    verbs: [get, list, watch, create, patch, delete]
  # The UID of kube-system identifies the cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # A class can select namespaces by their labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # To learn which APIs are installed, and to retain everything while one is being removed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - accessrecords.bucketwright.io
      - bucketdrivers.bucketwright.io
      - bucketaccessclasses.objectstorage.k8s.io
      - bucketaccesses.objectstorage.k8s.io
      - bucketclaims.objectstorage.k8s.io
      - bucketclasses.objectstorage.k8s.io
      - buckets.objectstorage.k8s.io
      - objectbucketclaims.objectbucket.io
      - objectbuckets.objectbucket.io
    verbs: [get, list, watch]
  # To notice other controllers of the same APIs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "bucketwright.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "bucketwright.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  {{- with include "bucketwright.driverAccounts" . | fromJsonArray }}
  # Drivers sign in to their stores with these tokens.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: {{ toJson . }}
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "bucketwright.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
