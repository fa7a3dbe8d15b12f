{{/* What follows from the values. A yes or no is "true" or empty. */}}

{{- define "nodetide.finishesDrains" -}}
{{- if and .Values.controller.finishDrains .Values.agent.enabled (ne .Values.agent.mode "label") }}true{{ end }}
{{- end }}

{{- define "nodetide.controllerDrains" -}}
{{- $values := .Values.controller }}
{{- if or (include "nodetide.finishesDrains" .) (eq $values.nodeGroups "all") $values.queueUrl }}true{{ end }}
{{- end }}

{{/* The agent's mode, with "auto" settled. Flags that shape a drain count only in the process that does it. */}}
{{- define "nodetide.agentMode" -}}
{{- $shaping := pick (.Values.agent.flags | default dict) "delete-local-data" "ignore-daemon-sets" "pod-termination-grace-period" "grace-period" "load-balancer-delay" "volume-detach-timeout" }}
{{- $refusing := pick (.Values.controller.flags | default dict) "delete-local-data" "ignore-daemon-sets" }}
{{- if ne .Values.agent.mode "auto" }}{{ .Values.agent.mode }}
{{- else if and .Values.controller.enabled .Values.controller.finishDrains (not $shaping) (not $refusing) }}mark
{{- else }}drain
{{- end }}
{{- end }}
