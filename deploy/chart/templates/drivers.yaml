{{- $labels := include "bucketwright.labels" . | fromYaml }}
{{- $keep := include "bucketwright.keep" . | fromYaml }}
{{- range $name, $driver := .Values.drivers }}
{{- $spec := omit $driver "metadata" "credentials" }}
{{- with $driver.credentials }}
{{- if $driver.secretRef }}
{{- fail (printf "drivers.%s has both credentials and secretRef; keep one" $name) }}
{{- end }}
{{- $secret := printf "%s-credentials" $name }}
{{- $_ := set $spec "secretRef" (dict "name" $secret) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- dict "name" $secret "namespace" $.Release.Namespace "labels" $labels "annotations" $keep | toYaml | nindent 2 }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
---
apiVersion: bucketwright.io/v1alpha1
kind: BucketDriver
metadata:
  {{- $ours := dict "name" $name "labels" $labels "annotations" $keep | deepCopy }}
  {{- merge $ours ($driver.metadata | default dict) | toYaml | nindent 2 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- range include "bucketwright.driverAccounts" . | fromJsonArray }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- dict "name" . "namespace" $.Release.Namespace "labels" $labels | toYaml | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
