{{- define "nodetide.agentPod" -}}
{{- $values := .Values.agent }}
{{- $mode := include "nodetide.agentMode" . }}
{{- $metrics := .Values.monitoring.podMonitor -}}
settings:
  mark-only: {{ eq $mode "mark" }}
  evict-by-taint: {{ eq $mode "mark" }}
  delete-blocked-pods: {{ and .Values.deleteBlockedPods (eq $mode "drain") }}
  label-node: {{ $values.labels }}
  complete-lifecycle-hook: {{ $values.completeLifecycleHook | quote }}
  {{- if eq $mode "label" }}
  enable-spot-interruption-draining: false
  enable-scheduled-event-draining: false
  enable-asg-lifecycle-draining: false
  enable-rebalance-monitoring: false
  enable-rebalance-draining: false
  {{- end }}
  probes-server-port: {{ $values.ports.probes }}
  prometheus-server-port: {{ $values.ports.metrics }}
  {{- if $metrics }}
  enable-prometheus-server: true
  {{- end }}
mounts: {}
spec:
  hostNetwork: {{ $values.hostNetwork }}
  dnsPolicy: {{ $values.hostNetwork | ternary "ClusterFirstWithHostNet" "ClusterFirst" }}
  # Only the agent lifts these again, so they must neither evict it nor keep its successor away.
  tolerations:
    {{- range $values.tolerations }}
    - {{ toJson . }}
    {{- end }}
    - {key: nodetide.io/retiring, operator: Exists}
    - {key: nodetide.io/evicting, operator: Exists}
container:
  ports:
    - {name: probes, containerPort: {{ $values.ports.probes }}}
    {{- if $metrics }}
    - {name: metrics, containerPort: {{ $values.ports.metrics }}}
    {{- end }}
{{- end }}

{{- if .Values.agent.enabled }}
{{- $who := list $ "agent" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nodetide.metadata" $who | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodetide.selector" $who | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.agent.updateStrategy | nindent 4 }}
  template:
    {{- $pod := include "nodetide.agentPod" . | fromYaml }}
    {{- include "nodetide.pod" (set (set $pod "root" $) "process" "agent") | nindent 4 }}
{{- end }}
