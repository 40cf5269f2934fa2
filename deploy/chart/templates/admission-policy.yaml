{{- if .Values.admissionPolicy }}
{{ .Files.Get "files/admission-policy.yaml" | replace "bucketwright-options" (printf "%s-options" (include "bucketwright.name" .)) }}
{{- end }}
