{{/* Templates that take a list are called as: include "NAME" (list $ "agent"). */}}

{{- define "nodetide.fullname" -}}
{{- $name := contains "nodetide" .Release.Name | ternary .Release.Name (printf "%s-nodetide" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "nodetide.name" -}}
{{- include "nodetide.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "nodetide.selector" -}}
app.kubernetes.io/name: nodetide
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "nodetide.labels" -}}
{{- $ := first . -}}
{{ include "nodetide.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{- define "nodetide.clusterMetadata" -}}
name: {{ include "nodetide.name" . }}
labels:
  {{- include "nodetide.labels" . | nindent 2 }}
{{- end }}

{{- define "nodetide.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "nodetide.clusterMetadata" . }}
{{- end }}

{{- define "nodetide.serviceAccountName" -}}
{{- (get (first .).Values (last .)).serviceAccount.name | default (include "nodetide.name" .) -}}
{{- end }}

{{- define "nodetide.subjects" -}}
- kind: ServiceAccount
  name: {{ include "nodetide.serviceAccountName" . | quote }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* An admission policy's condition: the request comes from this process. */}}
{{- define "nodetide.isCaller" -}}
{{- $user := printf "system:serviceaccount:%s:%s" (first .).Release.Namespace (include "nodetide.serviceAccountName" .) -}}
- name: caller
  expression: {{ printf "request.userInfo.username == %q" $user | quote }}
{{- end }}
