{{- /* Status and AccessRecords stay out of these roles: the controller trusts them because tenants can't write them. */ -}}
{{- if .Values.aggregateRoles -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bucketwright.name" . }}-view
  labels:
    {{- include "bucketwright.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims, bucketaccesses, bucketclasses, bucketaccessclasses]
    verbs: [get, list, watch]
  - apiGroups: [objectbucket.io]
    resources: [objectbucketclaims]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bucketwright.name" . }}-edit
  labels:
    {{- include "bucketwright.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclaims, bucketaccesses]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [objectbucket.io]
    resources: [objectbucketclaims]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
{{- with .Values.classReaders }}
---
# Classes are cluster-scoped, so no RoleBinding in a tenant's namespace can show them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bucketwright.name" $ }}-classes
  labels:
    {{- include "bucketwright.labels" $ | nindent 4 }}
rules:
  - apiGroups: [objectstorage.k8s.io]
    resources: [bucketclasses, bucketaccessclasses]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "bucketwright.name" $ }}-classes
  labels:
    {{- include "bucketwright.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "bucketwright.name" $ }}-classes}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
