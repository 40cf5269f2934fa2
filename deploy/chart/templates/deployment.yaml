{{- $image := .Values.image -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bucketwright.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "bucketwright.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "bucketwright.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* The emptyDir is only a cache, but would keep the autoscaler from removing the node. */}}
        {{- $annotations := dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "true" }}
        {{- mergeOverwrite $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "bucketwright.name" . }}
      # Otherwise a Service named bucketwright sets BUCKETWRIGHT_* variables.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: bucketwright
          image: {{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - serve
            - --namespace=$(POD_NAMESPACE)
            - {{ printf "--http-addr=%s:8080" (ternary "[::]" "0.0.0.0" .Values.ipv6) | quote }}
            - --cache-dir=/var/cache/bucketwright
            - --driver-dir=/drivers
            - --lease-name={{ include "bucketwright.name" . }}
            - --log-format={{ .Values.log.format }}
            {{- if .Values.requireSignatures }}
            - --require-signatures
            {{- end }}
            {{- with .Values.driverSelector }}
            - {{ printf "--driver-selector=%s" . | quote }}
            {{- end }}
            {{- with .Values.upstreamNamespaces }}
            - --upstream-namespaces={{ join "," . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: RUST_LOG
              value: {{ quote .Values.log.level }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: cache, emptyDir: {sizeLimit: 1Gi}}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "bucketwright.selector" . | nindent 14 }}
      {{- $nodeSelector := dict }}
      {{- with $image.architecture }}
      {{- $nodeSelector = dict "kubernetes.io/arch" . }}
      {{- end }}
      {{- with mergeOverwrite $nodeSelector (.Values.nodeSelector | default dict) }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- /* Only a preference, since the image may have been built for a cluster with no such node. */}}
      {{- if not (or $image.architecture .Values.affinity) }}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if and .Values.podDisruptionBudget (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "bucketwright.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "bucketwright.selector" . | nindent 6 }}
{{- end }}
