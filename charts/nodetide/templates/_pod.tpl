{{/* The settings that both processes take from the values, by flag. An empty one is left unset. */}}
{{- define "nodetide.sharedSettings" -}}
aws-region: {{ .Values.awsRegion | quote }}
dry-run: {{ .Values.dryRun }}
enable-probes-server: true
webhook-url: {{ .Values.webhook.url | quote }}
webhook-template-file: {{ if .Values.webhook.templateConfigMap.name }}/etc/nodetide/webhook/template{{ else }}""{{ end }}
{{- end }}

{{/* Helm holds a number from a values file as a float, which plain printing turns into 1e+06. */}}
{{- define "nodetide.text" -}}
{{- kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/*
The pod of either process. Takes a dict:
  root, process   the chart's context, and "agent" or "controller"
  settings        what the values decide, by flag; they become the environment
  mounts          a volume source for each folder under /etc/nodetide
  annotations     more annotations for the pod
  spec, container more fields for the pod's spec and for its container
*/}}
{{- define "nodetide.pod" -}}
{{- $ := .root }}
{{- $who := list $ .process }}
{{- $values := get $.Values .process }}
{{- $settings := mergeOverwrite (include "nodetide.sharedSettings" $ | fromYaml) .settings }}
{{- $mounts := .mounts }}
{{- with $.Values.webhook.templateConfigMap }}
{{- if .name }}
{{- $_ := set $mounts "webhook" (dict "configMap" (dict "name" .name "items" (list (dict "key" .key "path" "template")))) }}
{{- end }}
{{- end -}}
metadata:
  labels:
    {{- include "nodetide.labels" $who | fromYaml | mergeOverwrite ($values.podLabels | default dict | deepCopy) | toYaml | nindent 4 }}
  {{- with merge (.annotations | default dict) ($values.podAnnotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "nodetide.serviceAccountName" $who | quote }}
  # A Service's variables could be taken for settings.
  enableServiceLinks: false
  {{- $placement := pick $values "priorityClassName" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" }}
  {{- range $field, $value := mergeOverwrite (deepCopy $placement) .spec (pick $.Values "imagePullSecrets") }}
  {{- if $value }}
  {{- dict $field $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: {{ .process }}
      {{- with $.Values.image }}
      {{- $version := .digest | empty | ternary (printf ":%s" (.tag | default $.Chart.AppVersion)) (printf "@%s" .digest) }}
      image: {{ print .repository $version | quote }}
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      args:
        - {{ .process }}
        {{- range $flag, $value := mergeOverwrite ($.Values.flags | default dict | deepCopy) ($values.flags | default dict) }}
        {{- if hasKey $settings $flag }}
        {{- fail (printf "The chart sets --%s from its own values, so that the rights match. Remove it from flags, and see values.yaml." $flag) }}
        {{- end }}
        {{- range without (kindIs "slice" $value | ternary $value (list $value)) nil }}
        - {{ printf "--%s=%s" $flag (include "nodetide.text" .) | quote }}
        {{- end }}
        {{- end }}
      env:
        {{- range $name, $field := dict "NODE_NAME" "spec.nodeName" "POD_NAME" "metadata.name" "NAMESPACE" "metadata.namespace" }}
        - name: {{ $name }}
          valueFrom:
            fieldRef: {fieldPath: {{ $field }}}
        {{- end }}
        {{- range $flag, $value := $settings }}
        {{- with include "nodetide.text" $value }}
        {{- $variable := $flag | upper | replace "-" "_" }}
        {{- range $values.extraEnv }}
        {{- if eq (trimPrefix "NODETIDE_" .name) $variable }}
        {{- fail (printf "The chart sets %s from its own values. Remove it from extraEnv, and see values.yaml." $variable) }}
        {{- end }}
        {{- end }}
        - name: {{ $variable }}
          value: {{ quote . }}
        {{- end }}
        {{- end }}
        {{- if $.Values.webhook.urlSecret.name }}
        - name: WEBHOOK_URL
          valueFrom:
            secretKeyRef: {{ toJson $.Values.webhook.urlSecret }}
        {{- end }}
        {{- with $values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- toYaml .container | nindent 6 }}
      startupProbe:
        httpGet: {path: /healthz, port: probes}
        periodSeconds: 2
        failureThreshold: 60
      # Patient, because a busy node is the worst place for a restart.
      livenessProbe:
        httpGet: {path: /healthz, port: probes}
        periodSeconds: 20
        timeoutSeconds: 10
        failureThreshold: 3
      resources:
        {{- toYaml $values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      {{- if or $mounts $values.extraVolumeMounts }}
      volumeMounts:
        {{- range $name, $_ := $mounts }}
        - {name: {{ $name }}, mountPath: /etc/nodetide/{{ $name }}, readOnly: true}
        {{- end }}
        {{- range $values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      {{- end }}
  {{- if or $mounts $values.extraVolumes }}
  volumes:
    {{- range $name, $source := $mounts }}
    - {{ merge (dict "name" $name) $source | toJson }}
    {{- end }}
    {{- range $values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
