{{- define "bucketwright.name" -}}
{{- $default := ternary .Release.Name (printf "%s-bucketwright" .Release.Name) (contains "bucketwright" .Release.Name) }}
{{- .Values.fullnameOverride | default $default | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "bucketwright.selector" -}}
app.kubernetes.io/name: bucketwright
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "bucketwright.labels" -}}
{{ include "bucketwright.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of a namespaced object that is named after the release. */}}
{{- define "bucketwright.metadata" -}}
name: {{ include "bucketwright.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "bucketwright.labels" . | nindent 2 }}
{{- end }}

{{/*
A driver's buckets can't be cleaned up without it or its Secret, and its finalizer would hang an uninstall that removes
the controller too. So Helm, Flux and Argo CD leave both in place.
*/}}
{{- define "bucketwright.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{- end }}

{{/* The ServiceAccounts whose tokens drivers get, as a JSON list. */}}
{{- define "bucketwright.driverAccounts" -}}
{{- $names := .Values.driverServiceAccounts | default list }}
{{- range .Values.drivers }}
{{- with .serviceAccountToken }}
{{- $names = append $names (required "a driver's serviceAccountToken needs a name" .name) }}
{{- end }}
{{- end }}
{{- if has (include "bucketwright.name" .) $names }}
{{- fail "a driver can't have the controller's own ServiceAccount; give it another name" }}
{{- end }}
{{- $names | uniq | toJson }}
{{- end }}
