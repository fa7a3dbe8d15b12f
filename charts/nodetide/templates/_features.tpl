{{/* What follows from the values. Each is "true" or empty. */}}

{{- define "nodetide.finishesDrains" -}}
{{- if and .Values.controller.finishDrains .Values.agent.enabled (ne .Values.agent.mode "label") }}true{{ end }}
{{- end }}

{{- define "nodetide.controllerDrains" -}}
{{- $values := .Values.controller }}
{{- if or (include "nodetide.finishesDrains" .) (eq $values.nodeGroups "all") $values.queueUrl }}true{{ end }}
{{- end }}
