{{- define "nodetide.controllerPod" -}}
{{- $values := .Values.controller }}
{{- $grpc := $values.externalgrpc }}
{{- $tls := and $grpc.enabled $grpc.tlsSecret }}
{{- $kubeconfig := and $values.clusterApi.enabled $values.clusterApi.kubeconfigSecret.name }}
{{- $tags := list }}
{{- range $key, $value := $values.defaultTags }}
{{- $tags = append $tags (printf "%s=%s" $key (include "nodetide.text" $value) | replace "," "\\,") }}
{{- end -}}
settings:
  cluster-name: {{ .Values.clusterName | quote }}
  label-nodes: {{ $values.labels }}
  finish-drains: {{ include "nodetide.finishesDrains" . | empty | not }}
  delete-blocked-pods: {{ and .Values.deleteBlockedPods (include "nodetide.controllerDrains" . | empty | not) }}
  default-tags: {{ join "," $tags | quote }}
  node-group-auto-discovery: {{ join ";" $values.autoDiscovery | quote }}
  {{- if eq $values.nodeGroups "tags" }}
  discovered-engine: None
  {{- end }}
  prices: "{{ if $values.prices }}/etc/nodetide/prices/prices.yaml{{ end }}"
  queue-url: {{ $values.queueUrl | quote }}
  externalgrpc-address: "{{ if $grpc.enabled }}:{{ $values.ports.externalgrpc }}{{ end }}"
  {{- if $tls }}
  externalgrpc-cert-file: /etc/nodetide/externalgrpc/tls.crt
  externalgrpc-key-file: /etc/nodetide/externalgrpc/tls.key
  externalgrpc-client-ca-file: /etc/nodetide/externalgrpc/ca.crt
  {{- else if $grpc.enabled }}
  externalgrpc-insecure: true
  {{- end }}
  cluster-api: {{ $values.clusterApi.enabled }}
  cluster-api-namespace: {{ $values.clusterApi.namespace | quote }}
  management-kubeconfig: "{{ if $kubeconfig }}/etc/nodetide/management/kubeconfig{{ end }}"
  dashboard-address: "{{ if $values.dashboard }}127.0.0.1:{{ $values.ports.dashboard }}{{ else }}off{{ end }}"
  leader-elect: true
  leader-elect-lease-name: ""
  leader-elect-namespace: ""
  probes-server-port: {{ $values.ports.probes }}
  enable-prometheus-server: true
  prometheus-server-port: {{ $values.ports.metrics }}
{{- with $values.prices }}
# The file is read at the start, so a change must restart the pods.
annotations:
  checksum/prices: {{ toYaml . | sha256sum | quote }}
{{- end }}
mounts:
  {{- if $values.prices }}
  prices:
    configMap: {name: {{ (include "nodetide.metadata" (list $ "controller") | fromYaml).name | quote }}}
  {{- end }}
  {{- if $tls }}
  externalgrpc:
    secret: {secretName: {{ quote $tls }}}
  {{- end }}
  {{- if $kubeconfig }}
  management:
    secret:
      secretName: {{ quote $kubeconfig }}
      items: [{key: {{ quote $values.clusterApi.kubeconfigSecret.key }}, path: kubeconfig}]
  {{- end }}
spec:
  terminationGracePeriodSeconds: 15
  {{- if not $values.affinity }}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "nodetide.selector" (list $ "controller") | nindent 16 }}
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 50
          preference:
            matchExpressions:
              - {key: nodetide.io/lifecycle, operator: NotIn, values: [spot, preemptible]}
  {{- end }}
container:
  ports:
    - {name: probes, containerPort: {{ $values.ports.probes }}}
    - {name: metrics, containerPort: {{ $values.ports.metrics }}}
    {{- if $grpc.enabled }}
    - {name: externalgrpc, containerPort: {{ $values.ports.externalgrpc }}}
    {{- end }}
  readinessProbe:
    httpGet: {path: /readyz, port: probes}
    periodSeconds: 5
    timeoutSeconds: 5
{{- end }}

{{- if .Values.controller.enabled }}
{{- $who := list $ "controller" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nodetide.metadata" $who | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "nodetide.selector" $who | nindent 6 }}
  template:
    {{- $pod := include "nodetide.controllerPod" . | fromYaml }}
    {{- include "nodetide.pod" (set (set $pod "root" $) "process" "controller") | nindent 4 }}
{{- end }}
